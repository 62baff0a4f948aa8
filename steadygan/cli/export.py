"""`steadygan export`."""

import click

from steadygan.cli import common
from training.inference.export_options import ExportOptions


@common.network_command("export", ExportOptions)
def command(network: str, options: ExportOptions) -> None:
    """Save a network for sharing, or for other programs."""
    from training.inference.export import export

    for path in export(network, options):
        click.echo(f"Wrote {click.format_filename(path)} ({path.stat().st_size / 1e6:,.1f} MB)")
