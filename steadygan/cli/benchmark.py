"""`steadygan benchmark`."""

import dataclasses
import json
from typing import Any

import click

from steadygan.cli.common import Command
from steadygan.cli.train import run_options, speed_options

WORKLOADS = ("small", "medium", "large")


@click.command("benchmark", cls=Command)
@click.argument("workloads", nargs=-1, type=click.Choice(WORKLOADS, case_sensitive=False))
@click.option("--resolution", metavar="SIDE|WxH", help="Time made-up pictures of this size, in place of --data.")
@click.option("--seconds", default=10.0, help="Time at least this long. [10]")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each workload.")
@run_options
@speed_options
def command(workloads: tuple[str, ...], seconds: float, as_json: bool, **options: Any) -> None:
    """Time the training loop, with augmentation at p = 0.3 if the recipe has any, and then drawing.

    With --data or --resolution it times the training flags given. Otherwise it times the standard workloads (all
    three if none is named), which the flags then modify.
    """
    from training.runs.benchmark import measure

    given = {name: value for name, value in options.items() if value is not None}
    for workload in workloads or (("custom",) if given.keys() & {"data", "resolution"} else WORKLOADS):
        result = measure(workload, given, seconds)
        click.echo(json.dumps(dataclasses.asdict(result)) if as_json else result)
