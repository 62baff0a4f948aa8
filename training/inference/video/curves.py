"""Closed curves, through values or from a latent and back to it, and the pace at which a film follows them."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import generator

Orbit = Callable[[float], np.ndarray]  # a latent for each share of a whole turn


class Loop:
    """A closed curve through values [keyframes, ...], which it reaches at the times 0, 1, 2, …

    `spline` is the periodic cubic spline. The others go straight: `linear` evenly, `smooth` from rest to rest.
    """

    def __init__(self, keyframes: np.ndarray, easing: str = "spline") -> None:
        self._easing, self._controls = easing, keyframes.astype(np.float64)
        if easing == "spline":
            # At a keyframe the curve is (c[k − 1] + 4 c[k] + c[k + 1]) / 6: a circular convolution, undone by dividing.
            count = len(keyframes)
            response = (4 + 2 * np.cos(2 * np.pi * np.fft.rfftfreq(count))) / 6
            self._controls = np.fft.irfft(np.fft.rfft(self._controls.T) / response, count).T

    def at(self, time: float, cell: int | slice = slice(None)) -> np.ndarray:
        """`cell` indexes the second axis of the keyframes."""
        before, t = divmod(time, 1)
        nearest = (int(before) + np.arange(-1, 3)) % len(self._controls)
        return np.tensordot(self._weights(t), self._controls[nearest, cell], 1)

    def _weights(self, t: float) -> np.ndarray:
        if self._easing == "spline":
            s = 1 - t
            return np.array([s**3, 4 - 6 * t**2 + 3 * t**3, 4 - 6 * s**2 + 3 * s**3, t**3]) / 6
        share = eased(t, self._easing)
        return np.array([0, 1 - share, share, 0])


def eased(t: float, easing: str) -> float:
    """From 0 to 1 as `t` goes from 0 to 1, and never beyond."""
    return t if easing == "linear" else t * t * (3 - 2 * t)


class Pace:
    """Turns frames into a Loop's time, given the frames from each keyframe to the next."""

    def __init__(self, frames: Sequence[int], easing: str) -> None:
        self._frames, self._easing = np.array(frames), easing
        self._starts = np.cumsum(self._frames) - self._frames
        self.length = int(self._frames.sum())

    def time(self, frame: float) -> float:
        index = int(np.searchsorted(self._starts, frame, side="right")) - 1
        before, own, after = self._frames.take([index - 1, index, index + 1], mode="wrap").tolist()
        t = (frame - int(self._starts[index])) / own
        if self._easing == "spline":
            # Neighbours share one speed at their keyframe. A spline over uneven times would overshoot instead.
            first, last = 2 * own / (before + own), 2 * own / (own + after)
            t += t * (1 - t) * ((first - 1) * (1 - t) - (last - 1) * t)
        return index + t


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
