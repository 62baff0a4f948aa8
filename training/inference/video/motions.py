"""The motion that the options ask for. Its length is known before any of its styles are computed."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import BadArgumentError, SteadyGANError
from training.inference.arrays import read_styles
from training.inference.edit.pose import Pose
from training.inference.edit.timeline import read_timeline
from training.inference.generate import square_columns
from training.inference.labels import class_label
from training.inference.sampling import sampling_options
from training.inference.video import seeds
from training.inference.video.curves import Loop, Pace
from training.inference.video.film import Film, Shot
from training.inference.video.keyframes import MOST_KEYFRAMES, path_through, through_keyframes
from training.inference.video.options import DIAMETERS, EASING, FPS, ORBIT_FRAMES, W_FRAMES, FilmOptions
from training.networks.interfaces import LatentSampler, SamplingOptions, StyleSampler


@dataclass(frozen=True)
class Motion:
    count: int
    film: Callable[[], Film]
    size: tuple[int, int] | None = None  # of a cell, if that is not the network's own
    fps: float = FPS


def grid_of(options: FilmOptions) -> tuple[int, int]:
    """Circles and noise loops have a cell for each seed."""
    if options.grid or not options.seeds or options.motion == "walk":
        return options.grid or (1, 1)
    columns = square_columns(len(options.seeds))
    columns = next(count for count in range(columns, len(options.seeds) + 1) if len(options.seeds) % count == 0)
    return columns, len(options.seeds) // columns


def motion_of(G: LatentSampler, options: FilmOptions, truncation: float) -> Motion:
    if options.timeline:
        return _of_timeline(G, options.timeline, options)
    if options.keyframes is not None:
        return _of_styles(G, options.keyframes, options)
    assert options.seeds
    sampling = sampling_options(G, options.size, options.steps, truncation, fit=options.fit)
    return (_of_walk if options.motion == "walk" else _of_orbits)(G, options.seeds, sampling, options)


def _of_walk(G: LatentSampler, given: Sequence[int], sampling: SamplingOptions, options: FilmOptions) -> Motion:
    labels = _class_labels(G, options.classes) if options.classes else class_label(G, options.label)
    dealt = seeds.deal_seeds(given, math.prod(grid_of(options)), options.num_keyframes, options.shuffle_seed)
    stops = options.num_keyframes or max(dealt.shape[1], len(labels))
    if options.classes:  # the shorter of the two lists is repeated
        seeds.check_keyframes(len(dealt) * stops, "fewer --classes, or a smaller --grid")
        dealt = dealt.take(np.arange(stops), axis=1, mode="wrap")
        labels = labels.repeat(math.ceil(stops / len(labels)), 1)[:stops]
    return _through(G, dealt, partial(seeds.seed_points, G, dealt, labels, sampling), labels, sampling, options)


def _through(
    G: LatentSampler,
    dealt: np.ndarray,
    points: Callable[[], Tensor],
    labels: Tensor,
    sampling: SamplingOptions,
    options: FilmOptions,
) -> Motion:
    """Evenly spaced keyframes for every cell. dealt: [cells, keyframes]; points: [keyframes, cells, ...]."""
    stops, frames, easing = dealt.shape[1], options.w_frames or W_FRAMES, options.easing or EASING
    if stops == 1 and options.sweep is not None:  # the sweep's two ends are then the keyframes
        frames *= 2

    def film() -> Film:
        path, pace = path_through(G, points(), easing), Pace([frames] * stops, easing)
        classes, noise_seeds = Loop(labels.cpu().numpy(), easing), dealt[:, 0].tolist()  # fixed, or noise would flicker

        def shot(frame: float, cell: int) -> Shot:
            time = pace.time(frame)
            return Shot(Pose(path(time, cell), torch.from_numpy(classes.at(time)).float(), noise_seeds[cell], sampling))

        return Film(G, pace.length, shot, grid_of(options))

    return Motion(stops * frames, film, sampling.size)


def _class_labels(G: LatentSampler, classes: Sequence[int | str]) -> Tensor:
    """[N, label_dim]. `2-5` stands for the learned classes of those numbers, unless a class has that name."""
    if not G.shape.label_dim:
        raise SteadyGANError("--classes needs a conditional network, and this one has no classes. Leave it out.")
    wanted: list[int | str] = []
    empty = set(G.shape.empty_classes)
    for entry in classes:
        match = re.fullmatch(r"(\d{1,10})-(\d{1,10})", str(entry)) if entry not in G.shape.class_names else None
        if match and int(match[1]) <= int(match[2]) < G.shape.label_dim:
            wanted += [each for each in range(int(match[1]), int(match[2]) + 1) if each not in empty]
        else:
            wanted.append(entry)
        seeds.check_keyframes(len(wanted), "fewer --classes")
    labels = [class_label(G, each) for each in wanted]
    if len(labels) < 2:
        raise SteadyGANError("--classes needs two or more classes to morph between. For one, use --class.")
    return torch.cat(labels)


def _of_orbits(G: LatentSampler, given: Sequence[int], sampling: SamplingOptions, options: FilmOptions) -> Motion:
    (columns, rows), orbit = grid_of(options), seeds.circle if options.motion == "circle" else seeds.noise_loop
    if columns * rows != len(given):
        raise SteadyGANError(
            f"--motion={options.motion} has one seed in each cell, but {len(given)} do not fill {columns}x{rows}."
        )
    diameter = options.diameter or DIAMETERS[options.motion]
    knots = seeds.noise_knots(diameter) if options.motion == "noise" else 1
    seeds.check_keyframes(len(given) * knots, "fewer seeds, or a smaller --diameter")
    path, label = partial(orbit, diameter=diameter), class_label(G, options.label)
    film = partial(seeds.seed_orbits, G, given, path, label, sampling, (columns, rows), ORBIT_FRAMES)
    return Motion(ORBIT_FRAMES, film, sampling.size)


def _of_styles(G: LatentSampler, source: Path | Tensor | np.ndarray, options: FilmOptions) -> Motion:
    if not isinstance(G, StyleSampler):
        raise SteadyGANError("These --keyframes are styles, and this network has none. Give --seeds.")
    ws = read_styles(source, G) if isinstance(source, Path) else _given_styles(source)
    if ws.shape[1:] != (G.num_ws, G.w_dim) or not len(ws):
        raise SteadyGANError(f"keyframes must have shape [N, {G.num_ws}, {G.w_dim}], not {list(ws.shape)}.")
    cells = math.prod(grid_of(options))
    dealt = seeds.deal_seeds(range(len(ws)), cells, options.num_keyframes, options.shuffle_seed, "pictures")
    seeds.check_keyframes(dealt.size, "fewer, since each has a style for every layer", MOST_KEYFRAMES // G.num_ws)
    sampling, label = sampling_options(G, options.size, fit=options.fit), torch.zeros(1, G.shape.label_dim)
    return _through(G, dealt, lambda: ws.cpu()[torch.from_numpy(dealt.T)], label, sampling, options)


def _given_styles(ws: Tensor | np.ndarray) -> Tensor:
    if isinstance(ws, np.ndarray) and ws.dtype.kind == "f":
        ws = torch.from_numpy(ws.astype(np.float32))
    if not (isinstance(ws, Tensor) and ws.is_floating_point() and ws.float().isfinite().all()):
        raise BadArgumentError("keyframes must hold finite floating-point numbers.")
    return ws.detach().float()


def _of_timeline(G: LatentSampler, path: Path, options: FilmOptions) -> Motion:
    timeline = read_timeline(path, G, options.size, options.fit)
    keyframes = [replace(keyframe, frames=options.w_frames or keyframe.frames) for keyframe in timeline.keyframes]
    film = through_keyframes(G, keyframes, options.easing or timeline.easing)
    return Motion(len(film), lambda: film, keyframes[0].pose.options.size, timeline.fps)
