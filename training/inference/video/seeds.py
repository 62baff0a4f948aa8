"""Films made of seeds: a walk from one to the next, or a loop about each."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import generator
from training.inference.edit.pose import Pose
from training.inference.sampling import seed_styles
from training.inference.video.curves import Loop
from training.inference.video.film import Film, Shot
from training.inference.video.keyframes import MOST_KEYFRAMES
from training.networks.interfaces import LatentSampler, SamplingOptions, StyleSampler

Grid = tuple[int, int]
Orbit = Callable[[float], np.ndarray]  # a latent for each share of a whole turn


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
    check_keyframes(cells * keyframes, f"fewer {noun}, or a smaller --num-keyframes or --grid")
    dealt = np.resize(np.array(seeds, np.int64), cells * keyframes)
    if shuffle_seed is not None:
        np.random.RandomState(shuffle_seed).shuffle(dealt)
    return dealt.reshape(cells, keyframes)


def check_keyframes(count: int, remedy: str, most: int = MOST_KEYFRAMES) -> None:
    if count > most:
        raise SteadyGANError(f"{count:,} keyframes over all cells are above the limit of {most:,}. Give {remedy}.")


def seed_points(G: LatentSampler, dealt: np.ndarray, labels: Tensor, options: SamplingOptions) -> Tensor:
    """[keyframes, cells, ...]. dealt: [cells, keyframes]; labels: [1 or keyframes, label_dim]."""
    if isinstance(G, StyleSampler):  # classes blend in W too: the mapping has never seen a blend of labels
        return torch.stack([seed_styles(G, each.tolist(), labels, _truncation(options))[:, :1] for each in dealt], 1)
    return torch.stack([G.latents(each.tolist()) for each in dealt], 1)


def circle(z: np.ndarray, seed: int, diameter: float) -> Orbit:
    """Through z, on the sphere of its length. `diameter` is in such lengths, so 2 reaches the opposite side."""
    if len(z) < 3:
        raise SteadyGANError(f"A circle needs latents of 3 or more values, not {len(z)}. Use --motion=noise.")
    length, radius = np.linalg.norm(z), diameter / 2
    first, second = np.linalg.qr(np.stack([z, *generator(seed, "circle").standard_normal((2, len(z)))], 1))[0].T[1:]
    outwards = radius * z - math.sqrt(1 - radius**2) * length * first  # from the circle's centre to z, of z's length

    def at(turn: float) -> np.ndarray:
        angle = 2 * math.pi * turn
        return z + radius * ((math.cos(angle) - 1) * outwards + math.sin(angle) * length * second)

    return at


def noise_knots(diameter: float) -> int:
    """Two for each unit of the way round are enough for a spline to follow the noise."""
    return 8 + math.ceil(2 * math.pi * diameter)


def noise_loop(z: np.ndarray, seed: int, diameter: float) -> Orbit:
    """Each value of the latent is read along a circle in smooth Gaussian noise, whose hills are about 1 wide."""
    count = noise_knots(diameter)
    chords = diameter * np.sin(np.pi * np.arange(count) / count)
    likeness = np.exp(-(chords**2) / 2)  # the correlation of each knot with the first
    white = generator(seed, "noise_loop").standard_normal((len(z), count))
    knots = np.fft.irfft(np.fft.rfft(white) * np.sqrt(np.fft.rfft(likeness).real.clip(0)), count).T
    loop = Loop(knots + likeness[:, None] * (z - knots[0]))  # the same noise, given that it starts at z

    def at(turn: float) -> np.ndarray:
        point = loop.at(turn * count)
        return point * (np.linalg.norm(z) / np.linalg.norm(point))

    return at


def seed_orbits(
    G: LatentSampler,
    seeds: Sequence[int],
    orbit: Callable[[np.ndarray, int], Orbit],
    label: Tensor,
    options: SamplingOptions,
    grid: Grid,
    count: int,
) -> Film:
    """Each cell leaves its seed's picture and returns to it, along a path in Z. label: [1, label_dim]."""
    latents = G.latents(seeds).cpu().double().numpy()
    orbits = [orbit(z, seed) for z, seed in zip(latents, seeds, strict=True)]

    @torch.no_grad()
    def shot(frame: float, cell: int) -> Shot:
        point = torch.from_numpy(orbits[cell](frame / count)).float()
        if isinstance(G, StyleSampler):
            point = G.map(point[None].to(G.device), label, _truncation(options))[0]
        return Shot(Pose(point, label[0], seeds[cell], options))

    return Film(G, count, shot, grid)


def _truncation(options: SamplingOptions) -> float:
    return 1.0 if options.trunc is None else options.trunc
