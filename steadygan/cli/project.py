"""`steadygan project`."""

import click

from steadygan.cli import common
from training.inference.project.options import ProjectOptions


@common.network_command("project", ProjectOptions)
def command(network: str, options: ProjectOptions) -> None:
    """Find the styles with which a network draws a picture."""
    from training.inference.project.results import TUNED_FILE, project

    for name, start, final, tuned in project(network, options):
        if tuned is None:
            click.echo(f"{click.format_filename(name)}: distance {start:.4g} at the start, {final:.4g} at the end")
        else:
            click.echo(f"{click.format_filename(name)}: distance {final:.4g} before tuning, {tuned:.4g} after")
    click.echo(f"Wrote the results to {options.outdir}")
    if options.tune:
        click.echo(f"To draw them again, give --network={options.outdir / TUNED_FILE}")
