"""`steadygan blend`."""

import click

from steadygan.cli import common
from training.inference.blend.shares import BlendOptions


@common.network_command("blend", BlendOptions)
def command(network: str, options: BlendOptions) -> None:
    """Make one generator from the weights of two."""
    from training.inference.blend.weights import blend_files

    parts = blend_files(network, options)
    width = max(map(len, parts))
    click.echo(f"{'':{width}}  --network  --other")
    for name, share in parts.items():
        click.echo(f"{name:{width}}  {1 - share:9.0%}  {share:7.0%}")
    click.echo(f"Wrote {options.output}")
