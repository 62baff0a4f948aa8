"""`steadygan sweep`."""

import sys

import click

from steadygan.cli import train
from steadygan.cli.common import Command


@click.command("sweep", cls=Command, context_settings={"ignore_unknown_options": True})
@click.option(
    "--vary",
    metavar="FLAG|SECTION.KEY",
    help="A flag of train, or a key of --set. [gamma if the recipe uses it, else glr]",
)
@click.option(
    "--values",
    metavar="VALUE,...",
    multiple=True,
    help="What to try. For values that hold commas, give the flag once for each. "
    "[the recipe's own, a third of it, and three times as much]",
)
@click.argument("train_flags", nargs=-1, type=click.UNPROCESSED)
def command(vary: str | None, values: tuple[str, ...], train_flags: tuple[str, ...]) -> None:
    """Try several values of one setting, and name the winner.

    \b
    steadygan sweep --data=photos/ --time=10m
    steadygan sweep --data=photos.zip --kimg=200 --values=0.1,1,10
    steadygan sweep --data=photos/ --time=10m --vary=glr --values=0.003,0.006,0.012

    TRAIN_FLAGS are those of `steadygan train`, with --time or --kimg for the length of each run. With several GPUs,
    each takes a value. After an interruption, the same command goes on where it was.
    """
    options = train.command.make_context("steadygan train", list(train_flags)).params

    from training.runs.sweep import sweep

    listed = values[0].split(",") if len(values) == 1 else values
    if signal := sweep(vary, [value.strip() for value in listed], options):
        sys.exit(128 + signal)
