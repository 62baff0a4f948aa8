"""`steadygan train`, which is also `train.py`, and the commands that take its flags."""

import dataclasses
import json
import sys
import time
from typing import Any

import click

from dnnlib.garbage import loading_for_good
from steadygan.cli.common import Command, flags, stacked
from training.data.convert.options import PictureOptions
from training.engine.execution import Speed, Watching
from training.runs.options import BudgetFlags, Launch, NvidiaFlags, SettingFlags, Subject

WORKLOADS = ("small", "medium", "large")
run_options = stacked(flags(Subject), flags(SettingFlags))
speed_options = stacked(flags(Speed), flags(NvidiaFlags))


@click.command("train", cls=Command)
@flags(Subject)
@flags(BudgetFlags)
@flags(Launch)
@flags(PictureOptions)
@flags(SettingFlags)
@speed_options
@flags(Watching)
def command(**options: Any) -> None:
    """Train a network.

    --batch and --seed define the run; --batch-gpu, --gpus, --workers and interruptions change only its speed.
    The flags from --transform to --film-fps are those of `steadygan dataset`, and need --time.
    """
    started = time.monotonic()  # loading PyTorch counts towards --time
    with loading_for_good():
        from training.runs.timed import train

    ending = train(options, started=started)
    if ending.signal:
        sys.exit(128 + ending.signal)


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
def sweep_command(vary: str | None, values: tuple[str, ...], train_flags: tuple[str, ...]) -> None:
    """Try several values of one setting, and name the winner.

    \b
    steadygan sweep --data=photos/ --time=10m
    steadygan sweep --data=photos.zip --kimg=200 --values=0.1,1,10
    steadygan sweep --data=photos/ --time=10m --vary=glr --values=0.003,0.006,0.012

    TRAIN_FLAGS are those of `steadygan train`, with --time or --kimg for the length of each run. With several GPUs,
    each takes a value. After an interruption, the same command goes on where it was.
    """
    options = command.make_context("steadygan train", list(train_flags)).params

    from training.runs.sweep import sweep

    listed = values[0].split(",") if len(values) == 1 else values
    if signal := sweep(vary, [value.strip() for value in listed], options):
        sys.exit(128 + signal)


@click.command("benchmark", cls=Command)
@click.argument("workloads", nargs=-1, type=click.Choice(WORKLOADS, case_sensitive=False))
@click.option("--resolution", metavar="SIDE|WxH", help="Time made-up pictures of this size, in place of --data.")
@click.option("--seconds", default=10.0, help="Time at least this long. [10]")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each workload.")
@run_options
@speed_options
def benchmark_command(workloads: tuple[str, ...], seconds: float, as_json: bool, **options: Any) -> None:
    """Time the training loop, with augmentation at p = 0.3 if the recipe has any, and then drawing.

    With --data or --resolution it times the training flags given. Otherwise it times the standard workloads (all
    three if none is named), which the flags then modify.
    """
    from training.runs.benchmark import measure

    given = {name: value for name, value in options.items() if value is not None}
    for workload in workloads or (("custom",) if given.keys() & {"data", "resolution"} else WORKLOADS):
        result = measure(workload, given, seconds)
        click.echo(json.dumps(dataclasses.asdict(result)) if as_json else result)
