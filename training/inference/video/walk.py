"""A looping film from its options to its file: the motion, then its timing and effects."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.options import from_arguments
from training.checkpoints.nvidia.parts import GENERATOR_ONLY
from training.inference.load import not_applicable, read_network, sampler_of, torch_device
from training.inference.outputs import check_outputs, is_marked
from training.inference.sampling import output_shape
from training.inference.video import effects
from training.inference.video.curves import Loop
from training.inference.video.encode import check_name_and_size, check_video, exact_rate, fastest_rate, write_video
from training.inference.video.film import Film
from training.inference.video.motions import grid_of, motion_of
from training.inference.video.options import EASING, FilmOptions, VideoOptions
from training.inference.video.sound import levels_of, progress_of, read_sound
from training.networks.interfaces import LatentSampler, MovableSampler, Sampler, SamplingOptions, StyleSampler

_NEED = "A walk needs a network whose picture follows from one latent vector"


def write_walk(source: str, options: VideoOptions) -> int:
    model = read_network(source, GENERATOR_ONLY)[1].model
    G = sampler_of(model, torch_device(options.device), "`video`")
    if not isinstance(G, LatentSampler):
        raise not_applicable(_NEED, model, G)
    return write_film(G, options.output, options)


def make_film(G: Sampler, **options: Any) -> Film:
    """The frames that `write_film` would write, from the fields of FilmOptions."""
    return _film_and_fps(G, from_arguments(FilmOptions, options), lambda *_: None)[0]


def write_film(G: Sampler, output: Path, options: FilmOptions) -> int:
    """Returns the number of frames."""
    check_outputs([output], is_marked, options.force, options.inputs)
    columns, rows = grid_of(options)

    def frame_size(cell: tuple[int, int] | None) -> tuple[int, int]:
        shape = output_shape(G, SamplingOptions(cell))
        return columns * shape.width, rows * shape.height

    check_name_and_size(output, *frame_size(options.size))
    film, fps = _film_and_fps(
        G, options, lambda count, cell: check_video(output, count, *frame_size(cell)), fastest_rate(output)
    )
    write_video(output, film, len(film), fps, options.sound)
    return len(film)


def _film_and_fps(
    G: Sampler, options: FilmOptions, check: Callable[[int, tuple[int, int] | None], None], fastest: float = math.inf
) -> tuple[Film, float]:
    """`check` is given the number of frames and a cell's size before the work starts."""
    if not isinstance(G, LatentSampler):
        raise SteadyGANError(f"{_NEED}, and this network is not one.")
    if options.steady and not isinstance(G, MovableSampler):
        raise SteadyGANError("--steady is for StyleGAN3, whose pictures drift. This network's do not, so leave it out.")
    if options.loop_noise and not (isinstance(G, StyleSampler) and G.noise_size):
        raise SteadyGANError("--loop-noise is for StyleGAN2's layer noise, which this network lacks. Leave it out.")
    motion = motion_of(G, options)
    fps = float(exact_rate(min(options.fps or motion.fps, fastest)))
    levels = levels_of(read_sound(options.sound), fps, options.follow or "loudness") if options.sound else None
    count = (options.frames or motion.count) if levels is None else len(levels)
    check(count, motion.size)

    film = motion.film()
    if levels is not None:
        film = effects.retimed(film, progress_of(levels) * len(film))
    elif options.frames:
        film = effects.retimed(film, np.arange(count) * len(film) / count)
    if options.sweep is not None:
        film = effects.truncated(film, _sweep(options.truncation, options.sweep, count, levels, options.easing))
    if options.steady:
        film = effects.steadied(film)
    return effects.with_looping_noise(film) if options.loop_noise else film, fps


def _sweep(
    start: float, end: float, count: int, levels: np.ndarray | None, easing: str | None
) -> Callable[[float], float]:
    """Each frame's truncation: as far towards `end` as the sound's level, or else there and back once."""
    if levels is not None:
        return lambda frame: start + (end - start) * float(levels[int(frame)])
    loop = Loop(np.array([[start], [end]]), easing or EASING)
    return lambda frame: loop.at(2 * frame / count).item()
