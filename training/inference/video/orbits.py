"""Closed paths in Z, which leave a latent and return to it."""

import math
from collections.abc import Callable

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import generator
from training.inference.video.curves import Loop

Orbit = Callable[[float], np.ndarray]  # a latent for each share of a whole turn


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
