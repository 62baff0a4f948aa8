"""`steadygan metrics`."""

import click

from steadygan.cli.common import Command, flags, network_option
from training.metrics.options import MetricOptions


@click.command("metrics", cls=Command)
@network_option
@flags(MetricOptions, "options")
def command(network: str, options: MetricOptions) -> None:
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
