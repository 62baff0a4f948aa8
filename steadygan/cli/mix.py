"""`steadygan mix`."""

import click

from steadygan.cli import common
from training.inference.picture_options import MixOptions


@click.command("mix", cls=common.Command)
@common.network_option
@common.flags(MixOptions, "options")
def command(network: str, options: MixOptions) -> None:
    """Mix the styles of some seeds with those of others."""
    with common.loading_to_draw():
        from training.inference.load import load_generator
        from training.inference.mix import mix

    mix(load_generator(network, options.device, "`mix`"), options)
    click.echo(f"Wrote {options.outdir / 'grid.png'}, and each of its pictures beside it")
