"""Changes that apply to any film, each giving another film."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from training.inference.edit.bending import check_bends
from training.inference.edit.direction_files import read_directions
from training.inference.edit.pose import Pose, edited
from training.inference.sampling import required, seed_styles
from training.inference.video.film import Film
from training.inference.video.options import FilmOptions
from training.networks.interfaces import MovableSampler, StyleSampler


def retimed(film: Film, count: int, share_at: Callable[[int], float]) -> Film:
    """`share_at` says how much of the loop lies behind each of the new frames."""
    return replace(film, count=count, pose=lambda frame, cell: film.pose(share_at(int(frame)) * film.count, cell))


def mixed(film: Film, other: Film, mask: Tensor) -> Film:
    """The styles that `mask` [num_ws, 1] chooses are those of `other`."""
    return _moved(film, lambda point, *at: torch.where(mask.cpu(), other.pose(*at).point.cpu(), point))


def changed(film: Film, options: FilmOptions, levels: Mapping[str, np.ndarray]) -> Film:
    """A change that names a band has its whole amount at that band's full level, and none in its silence."""
    G, edits, bends = film.G, options.edit, options.bend
    directions = read_directions(options.directions, G)
    check_bends(G, bends)
    origin = torch.zeros(1, 1, device=G.device)
    steps = [
        (edited(required(StyleSampler, G, "--edit"), origin, [edit], directions).cpu(), edit.band) for edit in edits
    ]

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
    if means is not None:
        return _moved(film, lambda point, frame, cell: means.pose(frame, cell).point.cpu().lerp(point, amount(frame)))
    return _reposed(film, lambda pose, at, _: replace(pose, options=replace(pose.options, trunc=amount(at))))


def steadied(film: Film) -> Film:
    """For StyleGAN3, whose first style alone shifts and turns the picture."""
    if not isinstance(G := film.G, MovableSampler):
        raise SteadyGANError("--steady is for StyleGAN3, whose pictures drift. This network's do not, so leave it out.")
    mean = seed_styles(G, [0], film.pose(0, 0).label[None].to(G.device), truncation=0.0)[:, 0].cpu()
    return _moved(film, lambda point, *_: torch.cat([mean, point[1:]]))


def with_looping_noise(film: Film) -> Film:
    """StyleGAN2's layer noise goes once round a circle, from that of `--noise-mode=random`."""
    if not (isinstance(film.G, StyleSampler) and film.G.noise_size):
        raise SteadyGANError("--loop-noise is for StyleGAN2's layer noise, which this network lacks. Leave it out.")
    seeds, step = [film.pose(0, cell).seed for cell in range(math.prod(film.grid))], 2 * math.pi / film.count
    return _reposed(film, lambda pose, frame, cell: replace(pose, seed=seeds[cell], noise_angle=step * frame))


def _moved(film: Film, move: Callable[[Tensor, float, int], Tensor]) -> Film:
    return _reposed(film, lambda pose, frame, cell: replace(pose, point=move(pose.point.cpu(), frame, cell)))


def _reposed(film: Film, change: Callable[[Pose, float, int], Pose]) -> Film:
    return replace(film, pose=lambda frame, cell: change(film.pose(frame, cell), frame, cell))
