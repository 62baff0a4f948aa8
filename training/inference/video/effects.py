"""Changes that apply to any film, each giving another film."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from training.inference.edit.bending import check_bends
from training.inference.edit.pose import Directions, Pose, edited
from training.inference.sampling import seed_styles
from training.inference.video.film import Film, Shot
from training.inference.video.options import DrivenBend, DrivenEdit
from training.networks.interfaces import StyleSampler


def retimed(film: Film, moments: np.ndarray) -> Film:
    """Frame i shows what the film did at `moments[i]`, in its own frames."""
    return replace(film, count=len(moments), shot=lambda frame, cell: film.shot(float(moments[int(frame)]), cell))


def mixed(film: Film, other: Film, mask: Tensor) -> Film:
    """The styles that `mask` [num_ws, 1] chooses are those of `other`."""

    def change(pose: Pose, frame: float, cell: int) -> Pose:
        return replace(pose, point=torch.where(chosen, other.shot(frame, cell).pose.point.cpu(), pose.point.cpu()))

    chosen = mask.cpu()
    return _reposed(film, change)


def changed(
    film: Film,
    edits: Sequence[DrivenEdit],
    bends: Sequence[DrivenBend],
    directions: Directions,
    levels: Mapping[str, np.ndarray],
) -> Film:
    """A change that names a band has its whole amount at that band's full level, and none in its silence."""
    G = film.G
    check_bends(G, bends)
    origin = torch.zeros(1, 1, device=G.device)
    steps = [(edited(G, origin, [edit], directions).cpu(), edit.band) for edit in edits if isinstance(G, StyleSampler)]

    def change(pose: Pose, frame: float, _cell: int) -> Pose:
        def level(band: str | None) -> float:
            return float(np.clip(levels[band][int(frame)], 0, 1)) if band else 1.0

        point = sum((level(band) * step for step, band in steps), pose.point.cpu())
        more = (bend.with_amount(bend.neutral + level(bend.band) * (bend.amount - bend.neutral)) for bend in bends)
        return replace(pose, point=point, bends=(*pose.bends, *more))

    return _reposed(film, change)


def truncated(film: Film, means: Film | None, amount: Callable[[float], float]) -> Film:
    """Gives each frame of an untruncated film a truncation of its own.

    For a network with styles, `means` is the same film at truncation 0: each class has a mean of its own.
    """

    def towards_mean(pose: Pose, frame: float, cell: int) -> Pose:
        assert means is not None
        return replace(pose, point=means.shot(frame, cell).pose.point.cpu().lerp(pose.point.cpu(), amount(frame)))

    if means is not None:
        return _reposed(film, towards_mean)
    return _reposed(film, lambda pose, at, _: replace(pose, options=replace(pose.options, trunc=amount(at))))


def steadied(film: Film) -> Film:
    """For StyleGAN3, whose first style alone shifts and turns the picture."""
    assert isinstance(film.G, StyleSampler)
    label = film.shot(0, 0).pose.label[None].to(film.G.device)
    mean = seed_styles(film.G, [0], label, truncation=0.0)[:, 0].cpu()
    return _reposed(film, lambda pose, *_: replace(pose, point=torch.cat([mean, pose.point[1:].cpu()])))


def with_looping_noise(film: Film) -> Film:
    """StyleGAN2's layer noise goes once round a circle, from that of `--noise-mode=random`."""

    def shot(frame: float, cell: int) -> Shot:
        pose = replace(film.shot(frame, cell).pose, seed=seeds[cell])
        return Shot(pose, noise_angle=2 * math.pi * frame / film.count)

    seeds = [film.shot(0, cell).pose.seed for cell in range(math.prod(film.grid))]
    return replace(film, shot=shot)


def _reposed(film: Film, change: Callable[[Pose, float, int], Pose]) -> Film:
    def shot(frame: float, cell: int) -> Shot:
        old = film.shot(frame, cell)
        return replace(
            old, pose=change(old.pose, frame, cell), fade=change(old.fade, frame, cell) if old.fade else None
        )

    return replace(film, shot=shot)
