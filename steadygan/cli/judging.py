"""The commands that score and compare runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import click

from dnnlib.options import Option
from steadygan.cli.common import Command, flags, network_option
from training.inference.options import Force
from training.metrics.options import MetricOptions


@click.command("metrics", cls=Command)
@network_option
@flags(MetricOptions, "options")
def metrics_command(network: str, options: MetricOptions) -> None:
    """Measure how good a trained network is.

    \b
    fid50k_full  kid50k  is50k   FID, KID and Inception Score
    fd2k  kd2k                   Fréchet and kernel distance on DINOv2
    pr50k3                       precision and recall
    ppl2_wend                    perceptual path length
    mem1k                        memorisation, with a picture of the nearest training images
    cas10k                       accuracy on --data of a classifier that learns from generated pictures
    eqt50k_int  eqt50k_frac      how well StyleGAN3 follows shifts, by whole pixels or any amount
    eqr50k                       how well it follows rotations

    Any count works, as in fid2k or fd500. NAME:NETWORK chooses the feature network, by hub name or folder.
    """
    from training.metrics.afterwards import measure_network

    measure_network(network, options)


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    output: Annotated[
        Path | None, Option("Where to write.", default="RUN/report.html for one run, else comparison.html")
    ] = None
    force: Force = False


@click.command("report", cls=Command)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@flags(ReportOptions, "options")
def report_command(runs: tuple[Path, ...], options: ReportOptions) -> None:
    """Compare runs on one page: curves, pictures, settings and warnings.

    RUN is a run's folder, or a folder of runs.
    """
    from training.report.page import write_report

    click.echo(f"Wrote {click.format_filename(write_report(runs, options.output, options.force))}")
