"""Films that pass through given pictures."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.errors import SteadyGANError
from training.inference.edit.pose import Keyframe, Pose
from training.inference.edit.spec import Bend
from training.inference.video.curves import Loop, Pace, eased
from training.inference.video.film import Film, Shot
from training.networks.interfaces import LatentGenerator, LatentSampler, SamplingOptions, StyleSampler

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


def through_keyframes(G: LatentSampler, keyframes: Sequence[Keyframe], easing: str) -> Film:
    """A loop that shows each keyframe's picture at its first frame. Nothing is drawn until it is asked for."""
    _check(G, keyframes)
    poses, pace = [keyframe.pose for keyframe in keyframes], Pace([keyframe.frames for keyframe in keyframes], easing)
    path = path_through(G, torch.stack([pose.point.cpu() for pose in poses])[:, None], easing)
    labels = Loop(np.stack([pose.label.detach().cpu().numpy() for pose in poses]), easing)
    options = _options_through([pose.options for pose in poses], easing)
    bends = _bends_through([pose.bends for pose in poses], easing)

    def shot(frame: float, _cell: int) -> Shot:
        time = pace.time(frame)
        index, t = divmod(time, 1)
        last, coming = poses[int(index) % len(poses)], poses[(int(index) + 1) % len(poses)]
        if not t:
            return Shot(replace(last, point=last.point.cpu(), label=last.label.cpu()))
        label = torch.from_numpy(labels.at(time)).float()
        pose = Pose(path(time, 0), label, last.seed, options(time, last.options), bends(time))
        if _same_noise(G, last, coming):
            return Shot(pose)
        # Networks take layer noise by seed or mode, which have nothing in between, so two pictures are blended.
        fade = replace(pose, seed=coming.seed, options=options(time, coming.options))
        return Shot(pose, fade, eased(t, easing))

    return Film(G, pace.length, shot)


def _options_through(
    keyframes: Sequence[SamplingOptions], easing: str
) -> Callable[[float, SamplingOptions], SamplingOptions]:
    """Options that never change are left alone, so that frames can still share a batch."""
    rows = [[1 if own.trunc is None else own.trunc, own.rotate or 0, *(own.translate or (0, 0))] for own in keyframes]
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


def _same_noise(G: LatentSampler, first: Pose, second: Pose) -> bool:
    if not isinstance(G, StyleSampler):
        return first.seed == second.seed or (isinstance(G, LatentGenerator) and not G.noise_size)
    mode = first.options.noise_mode
    return not G.noise_size or (mode == second.options.noise_mode and (mode != "random" or first.seed == second.seed))


def _check(G: LatentSampler, keyframes: Sequence[Keyframe]) -> None:
    most = MOST_KEYFRAMES // (G.num_ws if isinstance(G, StyleSampler) else 1)
    if not 1 <= len(keyframes) <= most:
        raise SteadyGANError(f"A film of this network needs 1 to {most:,} keyframes, and there are {len(keyframes):,}.")
    if min(keyframe.frames for keyframe in keyframes) < 1:
        raise SteadyGANError("Each keyframe needs at least one frame.")
    if len({(keyframe.pose.options.size, keyframe.pose.options.fit) for keyframe in keyframes}) > 1:
        raise SteadyGANError("The keyframes differ in size, and a film has only one. Give them all the same.")
