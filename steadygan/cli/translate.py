"""`steadygan translate`."""

from steadygan.cli import common
from training.inference.picture_options import TranslationOptions


@common.network_command("translate", TranslationOptions)
def command(network: str, options: TranslationOptions) -> None:
    """Apply a pix2pix or CycleGAN network to pictures."""
    from training.inference.translate import translate

    common.say_written(translate(network, options), "picture", options.outdir)
