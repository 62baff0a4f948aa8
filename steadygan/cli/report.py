"""`steadygan report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import click

from dnnlib.options import Option
from steadygan.cli.common import Command, flags
from training.inference.options import Force


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    output: Annotated[
        Path | None, Option("Where to write.", default="RUN/report.html for one run, else comparison.html")
    ] = None
    force: Force = False


@click.command("report", cls=Command)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@flags(ReportOptions, "options")
def command(runs: tuple[Path, ...], options: ReportOptions) -> None:
    """Compare runs on one page: curves, pictures, settings and warnings.

    RUN is a run's folder, or a folder of runs.
    """
    from training.report.page import write_report

    click.echo(f"Wrote {click.format_filename(write_report(runs, options.output, options.force))}")
