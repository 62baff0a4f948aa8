"""A looping film from its options to its file: the motion, then its timing and effects."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from dnnlib.errors import SteadyGANError
from training.inference.edit.pose import style_mask
from training.inference.outputs import check_outputs, is_marked
from training.inference.sampling import required
from training.inference.video import effects
from training.inference.video.curves import Loop
from training.inference.video.encode import check_video, fastest_rate, files_of, write_video
from training.inference.video.ffmpeg import exact_rate
from training.inference.video.film import Film
from training.inference.video.motions import motion_of
from training.inference.video.options import EASING, FilmOptions
from training.inference.video.sound import levels_of, progress_of, read_sound
from training.networks.interfaces import LatentSampler, Sampler, StyleSampler


def write_film(G: Sampler, output: Path, options: FilmOptions) -> int:
    """Returns the number of frames."""
    film = film_of(required(LatentSampler, G, "A walk"), options, fastest_rate(output))
    check_video(output, len(film), *film.size)
    inputs = [path for path in (options.keyframes, options.sound) if isinstance(path, Path)]
    check_outputs(files_of(output, len(film)), is_marked, options.force, inputs)
    write_video(output, film, len(film), film.fps, options.sound)
    return len(film)


def film_of(G: LatentSampler, options: FilmOptions, fastest: float = math.inf) -> Film:
    """Nothing is drawn until it is asked for."""
    if options.sweep is not None and "trunc" not in G.accepts:
        raise SteadyGANError("--sweep changes the truncation, and this network has none. Leave it out.")
    motion = motion_of(G, options, options.truncation if options.sweep is None else 1.0)  # a sweep truncates later
    fps = float(exact_rate(min(options.fps or motion.fps, fastest)))
    levels = _levels(options, fps)
    if levels:
        count = len(levels["sound"])
    elif options.seconds:
        count = max(round(options.seconds * fps), 1)
    else:
        count = options.frames or motion.count

    film = _timed(replace(motion, fps=fps), count, levels, options)
    if options.sweep is not None:
        means = _timed(motion_of(G, options, 0.0), count, levels, options) if isinstance(G, StyleSampler) else None
        sweep = _sweep(options.truncation, options.sweep, count, levels.get("sound"), options.easing)
        film = effects.truncated(film, means, sweep)
    if options.edit or options.bend:
        film = effects.changed(film, options, levels)
    if options.steady:
        film = effects.steadied(film)
    return effects.with_looping_noise(film) if options.loop_noise else film


def _levels(options: FilmOptions, fps: float) -> dict[str, np.ndarray]:
    """Each frame's level in the whole sound, and in each band that drives something. Empty without a sound."""
    if not options.sound:
        return {}
    samples, bands = read_sound(options.sound), {"sound", *options.band_styles, *options.driving_bands}
    return {band: levels_of(samples, fps, options.follow or "loudness", band) for band in bands}


def _timed(film: Film, count: int, levels: Mapping[str, np.ndarray], options: FilmOptions) -> Film:
    """Once round the loop in `count` frames: evenly, or at the speed of the sound."""
    if not levels:
        return film if count == len(film) else effects.retimed(film, count, lambda frame: frame / count)
    paced = {band: effects.retimed(film, count, progress_of(level).item) for band, level in levels.items()}
    whole = paced["sound"]
    for band, styles in options.band_styles.items():
        G = required(StyleSampler, film.G, f"--{band}")
        whole = effects.mixed(whole, paced[band], style_mask(G, styles, f"--{band}"))
    return whole


def _sweep(
    start: float, end: float, count: int, levels: np.ndarray | None, easing: str | None
) -> Callable[[float], float]:
    """Each frame's truncation: as far towards `end` as the sound's level, or else there and back once."""
    if levels is not None:
        return lambda frame: start + (end - start) * float(levels[int(frame)])
    loop = Loop(np.array([[start], [end]]), easing or EASING)
    return lambda frame: loop.at(2 * frame / count).item()
