"""`steadygan mix`."""

import click

from steadygan.cli import common
from training.inference.picture_options import MixOptions


@common.network_command("mix", MixOptions)
def command(network: str, options: MixOptions) -> None:
    """Mix the styles of some seeds with those of others."""
    from training.inference.load import load_generator
    from training.inference.mix import mix

    mix(load_generator(network, options.device, "`mix`"), options)
    click.echo(f"Wrote {options.outdir / 'grid.png'}, and each of its pictures beside it")
