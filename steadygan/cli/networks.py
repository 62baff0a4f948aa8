"""The commands that list, describe, blend and export networks."""

import click

from steadygan.cli.common import Command, network_command
from training.inference.blend.shares import BlendOptions
from training.inference.export_options import ExportOptions


@click.command("networks", cls=Command)
def networks_command() -> None:
    """List the published networks that have a name.

    A name works with --network, --init-from and --resume, and is downloaded on first use.
    So is any hf://owner/repo[/file] on the Hugging Face hub.
    """
    from training.checkpoints.published import published_networks

    rows = [("Name", "Pictures", "--cfg", "Licence")]
    rows += [(each.name, f"{each.side}x{each.side}", each.cfg, each.licence) for each in published_networks()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@click.command("inspect", cls=Command)
@click.argument("network", metavar="RUN|FILE|URL|NAME")
def inspect_command(network: str) -> None:
    """Show a network's recipe, shape, progress and settings."""
    from training.inference.describe import describe_network

    click.echo(describe_network(network))


@network_command("blend", BlendOptions)
def blend_command(network: str, options: BlendOptions) -> None:
    """Make one generator from the weights of two."""
    from training.inference.blend.weights import blend_files

    parts = blend_files(network, options)
    width = max(map(len, parts))
    click.echo(f"{'':{width}}  --network  --other")
    for name, share in parts.items():
        click.echo(f"{name:{width}}  {1 - share:9.0%}  {share:7.0%}")
    click.echo(f"Wrote {options.output}")


@network_command("export", ExportOptions)
def export_command(network: str, options: ExportOptions) -> None:
    """Save a network for sharing, or for other programs."""
    from training.inference.export import export

    for path in export(network, options):
        click.echo(f"Wrote {click.format_filename(path)} ({path.stat().st_size / 1e6:,.1f} MB)")
