"""`steadygan demo`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import click

from dnnlib.options import Option
from dnnlib.shell import shell_line
from steadygan.cli.common import Command, flags
from training.inference.options import Device


@dataclass(frozen=True, kw_only=True)
class DemoOptions:
    outdir: Annotated[Path, Option("Where the run goes.", metavar="DIR")] = Path("runs")
    kimg: Annotated[float, Option("Length, in thousands of real pictures.", low=0.001)] = 48
    device: Device = "auto"


@click.command("demo", cls=Command)
@flags(DemoOptions, "options")
def command(options: DemoOptions) -> None:
    """Train on 5,000 Fashion-MNIST pictures (by Zalando) for a few minutes."""
    from training.runs.demo import run_demo

    ending = run_demo(Path(__file__).parents[1] / "demo_data", **vars(options))
    if ending.signal:
        sys.exit(128 + ending.signal)
    words = [f"--network={ending.folder}", "--class=7", "--seeds=0-15", "--grid", "--outdir=out"]
    click.echo(f"\nFor more sneakers: {shell_line(['steadygan', 'generate', *words])}")
    click.echo(f"The result, one class to a row: {max(ending.folder.glob('fakes[0-9]*.png')).absolute()}")
