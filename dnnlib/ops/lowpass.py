"""Kaiser-windowed low-pass filters, and the pair of them that stands around a filtered activation."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Filters:
    """Symmetric, and each sums to 1. What is derived from a pair is cached by identity, so build each once."""

    up: np.ndarray  # [taps], for both axes
    down: np.ndarray  # [taps], or [taps, taps] if it is radial
    up_factor: int
    down_factor: int
    crop: int  # of the upsampled map, on each side

    def output_size(self, size: int) -> int:
        fine = (size - 1) * self.up_factor + len(self.up) - 2 * self.crop
        return (fine - len(self.down)) // self.down_factor + 1


def lowpass(taps: int, cutoff: float, half_width: float, radial: bool = False) -> np.ndarray:
    """Frequencies are in cycles per sample. A radial filter needs an even number of taps."""
    if taps == 1:
        return np.ones(1)
    window = np.kaiser(taps, _kaiser_alpha(2.285 * (taps - 1) * math.pi * 4 * half_width + 7.95))
    x = np.arange(taps) - (taps - 1) / 2
    if radial:
        radius = np.hypot(x, x[:, None])
        values = _bessel_j1(2 * math.pi * cutoff * radius) / radius * np.outer(window, window)
    else:
        values = np.sinc(2 * cutoff * x) * window
    return values / values.sum()


def _kaiser_alpha(attenuation_db: float) -> float:
    if attenuation_db > 50:
        return 0.1102 * (attenuation_db - 8.7)
    excess = max(attenuation_db - 21, 0)
    return 0.5842 * excess**0.4 + 0.07886 * excess


def _bessel_j1(x: np.ndarray) -> np.ndarray:
    """Bessel's integral at 64 midpoints is exact in fp64; torch's own function has only six digits near x = 5."""
    angles = (np.arange(64) + 0.5) * (math.pi / 64)
    return np.cos(angles - x[..., None] * np.sin(angles)).mean(-1)
