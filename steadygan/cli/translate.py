"""`steadygan translate`."""

import click

from steadygan.cli import common
from training.inference.picture_options import TranslationOptions


@click.command("translate", cls=common.Command)
@common.network_option
@common.flags(TranslationOptions, "options")
def command(network: str, options: TranslationOptions) -> None:
    """Apply a pix2pix or CycleGAN network to pictures."""
    with common.loading_to_draw():
        from training.inference.translate import translate

    common.say_written(translate(network, options), "picture", options.outdir)
