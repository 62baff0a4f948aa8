"""A looping film from its options to its file: the motion, then its timing and effects."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.options import from_arguments
from training.checkpoints.nvidia.parts import GENERATOR_ONLY
from training.inference.canvas import output_shape
from training.inference.edit.direction_files import read_directions
from training.inference.edit.pose import style_mask
from training.inference.load import not_applicable, read_network, sampler_of, torch_device
from training.inference.outputs import check_outputs, is_marked
from training.inference.video import effects
from training.inference.video.curves import Loop
from training.inference.video.encode import check_name_and_size, check_video, fastest_rate, files_of, write_video
from training.inference.video.ffmpeg import exact_rate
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
    columns, rows = grid_of(options)

    def frame_size(cell: tuple[int, int] | None) -> tuple[int, int]:
        shape = output_shape(G, SamplingOptions(cell))
        return columns * shape.width, rows * shape.height

    def check(count: int, cell: tuple[int, int] | None) -> None:
        check_video(output, count, *frame_size(cell))
        check_outputs(files_of(output, count), is_marked, options.force, options.inputs)

    check_name_and_size(output, *frame_size(options.size))
    film, fps = _film_and_fps(G, options, check, fastest_rate(output))
    write_video(output, film, len(film), fps, options.sound)
    return len(film)


def _film_and_fps(
    G: Sampler, options: FilmOptions, check: Callable[[int, tuple[int, int] | None], None], fastest: float = math.inf
) -> tuple[Film, float]:
    """`check` is given the number of frames and a cell's size before the work starts."""
    if not isinstance(G, LatentSampler):
        raise SteadyGANError(f"{_NEED}, and this network is not one.")
    _check_network(G, options)
    motion = motion_of(G, options, options.truncation if options.sweep is None else 1.0)  # a sweep truncates later
    fps = float(exact_rate(min(options.fps or motion.fps, fastest)))
    levels = _levels(options, fps)
    if levels:
        count = len(levels["sound"])
    elif options.seconds:
        count = max(round(options.seconds * fps), 1)
    else:
        count = options.frames or motion.count
    check(count, motion.size)

    film = _timed(motion.film(), count, levels, options)
    if options.sweep is not None:
        means = (
            _timed(motion_of(G, options, 0.0).film(), count, levels, options) if isinstance(G, StyleSampler) else None
        )
        sweep = _sweep(options.truncation, options.sweep, count, levels.get("sound"), options.easing)
        film = effects.truncated(film, means, sweep)
    if options.edit or options.bend:
        film = effects.changed(film, options.edit, options.bend, read_directions(options.directions, G), levels)
    if options.steady:
        film = effects.steadied(film)
    return effects.with_looping_noise(film) if options.loop_noise else film, fps


def _check_network(G: LatentSampler, options: FilmOptions) -> None:
    if options.steady and not isinstance(G, MovableSampler):
        raise SteadyGANError("--steady is for StyleGAN3, whose pictures drift. This network's do not, so leave it out.")
    if options.loop_noise and not (isinstance(G, StyleSampler) and G.noise_size):
        raise SteadyGANError("--loop-noise is for StyleGAN2's layer noise, which this network lacks. Leave it out.")
    if options.sweep is not None and "trunc" not in G.accepts:
        raise SteadyGANError("--sweep changes the truncation, and this network has none. Leave it out.")
    if (options.edit or options.band_styles) and not isinstance(G, StyleSampler):
        raise SteadyGANError(
            "--edit, --bass, --middle and --treble need a generator that has styles, and this has none."
        )


def _levels(options: FilmOptions, fps: float) -> dict[str, np.ndarray]:
    """Each frame's level in the whole sound, and in each band that drives something. Empty without a sound."""
    if not options.sound:
        return {}
    samples, bands = read_sound(options.sound), {"sound", *options.band_styles, *options.driving_bands}
    return {band: levels_of(samples, fps, options.follow or "loudness", band) for band in bands}


def _timed(film: Film, count: int, levels: Mapping[str, np.ndarray], options: FilmOptions) -> Film:
    """Once round the loop in `count` frames: evenly, or at the speed of the sound."""
    if not levels:
        return film if count == len(film) else effects.retimed(film, np.arange(count) * len(film) / count)
    paced = {band: effects.retimed(film, progress_of(level) * len(film)) for band, level in levels.items()}
    whole = paced["sound"]
    for band, styles in options.band_styles.items():
        assert isinstance(film.G, StyleSampler)
        whole = effects.mixed(whole, paced[band], style_mask(film.G, styles, f"--{band}"))
    return whole


def _sweep(
    start: float, end: float, count: int, levels: np.ndarray | None, easing: str | None
) -> Callable[[float], float]:
    """Each frame's truncation: as far towards `end` as the sound's level, or else there and back once."""
    if levels is not None:
        return lambda frame: start + (end - start) * float(levels[int(frame)])
    loop = Loop(np.array([[start], [end]]), easing or EASING)
    return lambda frame: loop.at(2 * frame / count).item()
