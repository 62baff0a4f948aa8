"""The motion that the options ask for: through seeds, about each, through styles, or along a timeline."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import BadArgumentError, SteadyGANError
from training.inference.arrays import read_styles
from training.inference.edit.direction_files import read_directions
from training.inference.edit.pose import Pose, file_within
from training.inference.edit.work import read_work
from training.inference.labels import class_label
from training.inference.sampling import required, sampling_options, seed_points, square_columns, truncation_of
from training.inference.video.curves import Loop, Pace, circle, noise_knots, noise_loop
from training.inference.video.film import Film
from training.inference.video.keyframes import MOST_KEYFRAMES, keyframes_of, path_through, through_keyframes
from training.inference.video.options import DIAMETERS, EASING, ORBIT_FRAMES, W_FRAMES, FilmOptions
from training.networks.interfaces import LatentSampler, SamplingOptions, StyleSampler


def grid_of(options: FilmOptions) -> tuple[int, int]:
    """Circles and noise loops have a cell for each seed."""
    if options.grid or not options.seeds or options.motion == "walk":
        return options.grid or (1, 1)
    columns = square_columns(len(options.seeds))
    columns = next(count for count in range(columns, len(options.seeds) + 1) if len(options.seeds) % count == 0)
    return columns, len(options.seeds) // columns


def motion_of(G: LatentSampler, options: FilmOptions, truncation: float) -> Film:
    if options.timeline:
        return _of_timeline(G, options.timeline, options)
    if options.keyframes is not None:
        return _of_styles(required(StyleSampler, G, "A file of --keyframes"), options.keyframes, options)
    assert options.seeds
    sampling = sampling_options(G, options.size, options.steps, truncation, fit=options.fit)
    return (_of_walk if options.motion == "walk" else _of_orbits)(G, options.seeds, sampling, options)


def deal_seeds(
    seeds: Sequence[int], cells: int, keyframes: int | None, shuffle_seed: int | None, noun: str = "seeds"
) -> np.ndarray:
    """[cells, keyframes]."""
    if keyframes is None:
        if len(seeds) % cells:
            raise SteadyGANError(
                f"{len(seeds)} {noun} cannot be shared evenly among {cells} cells. Give a multiple of {cells} {noun}, "
                "or --num-keyframes."
            )
        keyframes = len(seeds) // cells
    _check_keyframes(cells * keyframes, f"fewer {noun}, or a smaller --num-keyframes or --grid")
    dealt = np.resize(np.array(seeds, np.int64), cells * keyframes)
    if shuffle_seed is not None:
        np.random.RandomState(shuffle_seed).shuffle(dealt)
    return dealt.reshape(cells, keyframes)


def _check_keyframes(count: int, remedy: str, most: int = MOST_KEYFRAMES) -> None:
    if count > most:
        raise SteadyGANError(f"{count:,} keyframes over all cells are above the limit of {most:,}. Give {remedy}.")


def _of_walk(G: LatentSampler, given: Sequence[int], sampling: SamplingOptions, options: FilmOptions) -> Film:
    labels = _class_labels(G, options.classes) if options.classes else class_label(G, options.label)
    dealt = deal_seeds(given, math.prod(grid_of(options)), options.num_keyframes, options.shuffle_seed)
    stops = options.num_keyframes or max(dealt.shape[1], len(labels))
    if options.classes:  # the shorter of the two lists is repeated
        _check_keyframes(len(dealt) * stops, "fewer --classes, or a smaller --grid")
        dealt = dealt.take(np.arange(stops), axis=1, mode="wrap")
        labels = labels.repeat(math.ceil(stops / len(labels)), 1)[:stops]

    def points() -> Tensor:  # classes blend in W too: the mapping has never seen a blend of labels
        cells = (seed_points(G, each.tolist(), labels, sampling) for each in dealt)
        return torch.stack([each[:, :1] if isinstance(G, StyleSampler) else each for each in cells], 1)

    return _through(G, dealt, points, labels, sampling, options)


def _through(
    G: LatentSampler,
    dealt: np.ndarray,
    points: Callable[[], Tensor],
    labels: Tensor,
    sampling: SamplingOptions,
    options: FilmOptions,
) -> Film:
    """Evenly spaced keyframes for every cell. dealt: [cells, keyframes]; points: [keyframes, cells, ...]."""
    stops, frames, easing = dealt.shape[1], options.w_frames or W_FRAMES, options.easing or EASING
    if stops == 1 and options.sweep is not None:  # the sweep's two ends are then the keyframes
        frames *= 2
    path = cache(lambda: path_through(G, points(), easing))  # so that a film that is too long is refused at once
    pace, classes = Pace([frames] * stops, easing), Loop(labels.cpu().numpy(), easing)
    noise_seeds = dealt[:, 0].tolist()  # fixed, or noise would flicker

    def pose(frame: float, cell: int) -> Pose:
        time = pace.time(frame)
        return Pose(path()(time, cell), torch.from_numpy(classes.at(time)).float(), noise_seeds[cell], sampling)

    return Film(G, pace.length, pose, sampling.size, grid_of(options))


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
        _check_keyframes(len(wanted), "fewer --classes")
    labels = [class_label(G, each) for each in wanted]
    if len(labels) < 2:
        raise SteadyGANError("--classes needs two or more classes to morph between. For one, use --class.")
    return torch.cat(labels)


def _of_orbits(G: LatentSampler, given: Sequence[int], sampling: SamplingOptions, options: FilmOptions) -> Film:
    (columns, rows), orbit = grid_of(options), circle if options.motion == "circle" else noise_loop
    if columns * rows != len(given):
        raise SteadyGANError(
            f"--motion={options.motion} has one seed in each cell, but {len(given)} do not fill {columns}x{rows}."
        )
    diameter = options.diameter or DIAMETERS[options.motion]
    knots = noise_knots(diameter) if options.motion == "noise" else 1
    _check_keyframes(len(given) * knots, "fewer seeds, or a smaller --diameter")
    label, latents = class_label(G, options.label), G.latents(given).cpu().double().numpy()
    paths = [orbit(z, seed, diameter) for z, seed in zip(latents, given, strict=True)]

    def pose(frame: float, cell: int) -> Pose:
        point = torch.from_numpy(paths[cell](frame / ORBIT_FRAMES)).float()
        if isinstance(G, StyleSampler):
            point = G.map(point[None].to(G.device), label, truncation_of(sampling))[0]
        return Pose(point, label[0], given[cell], sampling)

    return Film(G, ORBIT_FRAMES, pose, sampling.size, (columns, rows))


def _of_styles(G: StyleSampler, source: Path | Tensor | np.ndarray, options: FilmOptions) -> Film:
    ws = read_styles(source, G) if isinstance(source, Path) else _given_styles(source)
    if ws.shape[1:] != (G.num_ws, G.w_dim) or not len(ws):
        raise SteadyGANError(f"keyframes must have shape [N, {G.num_ws}, {G.w_dim}], not {list(ws.shape)}.")
    cells = math.prod(grid_of(options))
    dealt = deal_seeds(range(len(ws)), cells, options.num_keyframes, options.shuffle_seed, "pictures")
    _check_keyframes(dealt.size, "fewer, since each has a style for every layer", MOST_KEYFRAMES // G.num_ws)
    sampling, label = sampling_options(G, options.size, fit=options.fit), torch.zeros(1, G.shape.label_dim)
    return _through(G, dealt, lambda: ws.cpu()[torch.from_numpy(dealt.T)], label, sampling, options)


def _given_styles(ws: Tensor | np.ndarray) -> Tensor:
    if isinstance(ws, np.ndarray) and ws.dtype.kind == "f":
        ws = torch.from_numpy(ws.astype(np.float32))
    if not (isinstance(ws, Tensor) and ws.is_floating_point() and ws.float().isfinite().all()):
        raise BadArgumentError("keyframes must hold finite floating-point numbers.")
    return ws.detach().float()


def _of_timeline(G: LatentSampler, path: Path, options: FilmOptions) -> Film:
    work, folder = read_work(path), path.parent
    needed = work.directions if any(each.picture.edits for each in work.timeline.keyframes) else ()
    canvas = {name: value for name in ("size", "fit") if (value := getattr(options, name))}
    specs = tuple(replace(each, picture=replace(each.picture, **canvas)) for each in work.timeline.keyframes)
    directions = read_directions([file_within(folder, name) for name in needed], G)
    poses, frames = keyframes_of(G, replace(work.timeline, keyframes=specs), directions, folder)
    frames = [options.w_frames or count for count in frames]
    return replace(through_keyframes(G, poses, frames, options.easing or work.timeline.easing), fps=work.timeline.fps)
