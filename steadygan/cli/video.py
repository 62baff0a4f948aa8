"""`steadygan video`."""

import click

from steadygan.cli import common
from training.inference.video.options import VideoOptions


@click.command("video", cls=common.Command)
@common.network_option
@common.flags(VideoOptions, "options")
def command(network: str, options: VideoOptions) -> None:
    """Make a video that loops through seeds or keyframes, or a time-lapse of a run."""
    with common.loading_to_draw():
        from training.inference.load import load_sampler
        from training.inference.video.timelapse import write_timelapse
        from training.inference.video.walk import write_film

    if options.timelapse:
        count = write_timelapse(network, options)
    else:
        count = write_film(load_sampler(network, options.device, "`video`"), options.output, options)
    common.say_written(count, "frame", options.output)
