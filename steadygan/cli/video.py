"""`steadygan video`."""

from steadygan.cli import common
from training.inference.video.options import VideoOptions


@common.network_command("video", VideoOptions)
def command(network: str, options: VideoOptions) -> None:
    """Make a video that loops through seeds or keyframes, or a time-lapse of a run."""
    from training.inference.load import load_sampler
    from training.inference.video.timelapse import write_timelapse
    from training.inference.video.walk import write_film

    if options.timelapse:
        count = write_timelapse(network, options)
    else:
        count = write_film(load_sampler(network, options.device, "`video`"), options.output, options)
    common.say_written(count, "frame", options.output)
