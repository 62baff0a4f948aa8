"""Films that pass through given pictures."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.errors import SteadyGANError
from training.inference.edit.pose import Directions, Pose, pose_of
from training.inference.edit.spec import Bend
from training.inference.edit.work import TimelineSpec
from training.inference.sampling import truncation_of
from training.inference.video.curves import Loop, Pace, eased
from training.inference.video.film import Film
from training.networks.interfaces import LatentSampler, SamplingOptions, StyleSampler

MOST_KEYFRAMES = 250_000  # over all cells; the splines take about 20 KB for each
MOST_BENDS = 256  # different ones in a timeline


def path_through(G: LatentSampler, points: Tensor, easing: str) -> Callable[[float, int], Tensor]:
    """A cell's point at a Loop's time. points: [keyframes, cells, 1 or num_ws, w_dim], or [keyframes, cells, z_dim]."""
    points = points.detach().cpu()
    loop = Loop(points.numpy(), easing)
    if isinstance(G, StyleSampler):
        return lambda time, cell: torch.from_numpy(loop.at(time, cell)).float().expand(G.num_ws, -1)

    # A blend of normal draws is shorter than the ones that G was trained on, so the length has a curve of its own.
    lengths = Loop(points.norm(dim=2, keepdim=True).numpy(), easing)

    def latent(time: float, cell: int) -> Tensor:
        direction, length = (torch.from_numpy(curve.at(time, cell)) for curve in (loop, lengths))
        return (F.normalize(direction, dim=0) * length).float()

    return latent


def keyframes_of(
    G: LatentSampler, timeline: TimelineSpec, directions: Directions, folder: Path
) -> tuple[list[Pose], list[int]]:
    """Of a studio's file in `folder`: the poses, and the frames from each to the next."""
    if not timeline.keyframes:
        raise SteadyGANError("The timeline has no keyframes. Add some pictures to it in the studio.")
    poses = [pose_of(G, each.picture, directions, folder) for each in timeline.keyframes]
    return poses, [max(int(each.seconds * timeline.fps + 0.5), 1) for each in timeline.keyframes]


def through_keyframes(G: LatentSampler, poses: Sequence[Pose], frames: Sequence[int], easing: str) -> Film:
    """A loop that shows each pose, and takes its `frames` to reach the next. Nothing is drawn until it is asked for."""
    if len(poses) > (most := MOST_KEYFRAMES // (G.num_ws if isinstance(G, StyleSampler) else 1)):
        raise SteadyGANError(f"A film of this network has up to {most:,} keyframes, and there are {len(poses):,}.")
    if len({(pose.options.size, pose.options.fit) for pose in poses}) > 1:
        raise SteadyGANError("The keyframes differ in size, and a film has only one. Give them all the same.")
    pace = Pace(frames, easing)
    path = path_through(G, torch.stack([pose.point.cpu() for pose in poses])[:, None], easing)
    labels = Loop(np.stack([pose.label.detach().cpu().numpy() for pose in poses]), easing)
    options = _options_through([pose.options for pose in poses], easing)
    bends = _bends_through([pose.bends for pose in poses], easing)
    has_seeded_noise = not isinstance(G, StyleSampler) and getattr(G, "noise_size", True)

    def pose(frame: float, _cell: int) -> Pose:
        time = pace.time(frame)
        index, t = divmod(time, 1)
        last, coming = poses[int(index) % len(poses)], poses[(int(index) + 1) % len(poses)]
        if not t:
            return replace(last, point=last.point.cpu(), label=last.label.cpu())
        # Two seeds have nothing in between, so the pictures under their noises are blended.
        fade = (coming.seed, eased(t, easing)) if has_seeded_noise and coming.seed != last.seed else None
        label = torch.from_numpy(labels.at(time)).float()
        return Pose(path(time, 0), label, last.seed, options(time, last.options), bends(time), fade)

    return Film(G, pace.length, pose, poses[0].options.size)


def _options_through(
    keyframes: Sequence[SamplingOptions], easing: str
) -> Callable[[float, SamplingOptions], SamplingOptions]:
    """Options that never change are left alone, so that frames can still share a batch."""
    rows = [[truncation_of(own), own.rotate or 0, *(own.translate or (0, 0))] for own in keyframes]
    values = np.array(rows, np.float64)
    loop, changes = Loop(values, easing), np.ptp(values, axis=0) > 0

    def at(time: float, options: SamplingOptions) -> SamplingOptions:
        trunc, rotate, x, y = loop.at(time).tolist()
        if changes[0]:
            options = replace(options, trunc=trunc)
        if changes[1:].any():
            options = replace(options, rotate=rotate, translate=(x, y))
        return options

    return at


def _bends_through(keyframes: Sequence[Sequence[Bend]], easing: str) -> Callable[[float], tuple[Bend, ...]]:
    """Bends of the same kind, layer and channels are one, and it is neutral at a keyframe that lacks it."""
    amounts: list[dict[tuple[Bend, int], float]] = [{} for _ in keyframes]
    for own, bends in zip(amounts, keyframes, strict=True):
        repeats: Counter[Bend] = Counter()
        for bend in bends:
            repeats[neutral := bend.with_amount(bend.neutral)] += 1
            own[neutral, repeats[neutral]] = bend.amount
    if not (keys := list(dict.fromkeys(key for own in amounts for key in own))):
        return lambda _: ()
    if len(keys) > MOST_BENDS:
        raise SteadyGANError(f"The keyframes have {len(keys):,} different bends, and the limit is {MOST_BENDS}.")
    loop = Loop(np.array([[own.get(key, key[0].neutral) for key in keys] for own in amounts]), easing)
    return lambda time: tuple(
        bend.with_amount(amount) for (bend, _), amount in zip(keys, loop.at(time).tolist(), strict=True)
    )
