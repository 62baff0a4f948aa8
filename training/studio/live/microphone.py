"""A microphone's level, bands and onsets, as signals from 0 to 1."""

import math

import numpy as np

from training.inference.video.sound import BANDS

SOURCES = tuple(f"mic {name}" for name in ("level", *BANDS, "onsets"))
WINDOW = 2048  # samples, which is 43 ms at 48 kHz
_QUIETEST = 0.01  # of full scale. The gain stops here, so that a silent room's hiss stays low
_WEAKEST_BAND = 0.1  # of the whole; likewise
_PEAK_SECONDS, _USUAL_FLUX_SECONDS, _RELEASE_SECONDS = 15, 0.5, 0.1


class Microphone:
    """Each level is relative to its recent peak, so a quiet room and a loud one both use the whole range."""

    def __init__(self, rate: int) -> None:
        self.rate, self._taper = rate, np.hanning(WINDOW)
        hertz = np.fft.rfftfreq(WINDOW, 1 / rate)
        audible = hertz >= 20  # a cheap microphone adds a constant
        self._bands = audible & np.array(
            [(low <= hertz) & (hertz < high) for low, high in ((0, rate), *BANDS.values())]
        )
        self._window, self._spectrum = np.zeros(WINDOW), np.zeros(len(hertz))
        self._peaks, self._usual_flux, self._onset = np.zeros(len(self._bands)), 0.0, 0.0

    def signals(self, block: np.ndarray) -> dict[str, float]:
        """block: the next int16 samples [N, 2]."""
        seconds = len(block) / self.rate
        self._window = np.concatenate([self._window, block.mean(1) / 32768])[-WINDOW:]
        # Scaled so that a band's norm is the root mean square of its part of the sound.
        spectrum = np.abs(np.fft.rfft(self._window * self._taper)) * math.sqrt(2 / WINDOW / (self._taper**2).sum())
        levels = np.sqrt((self._bands * spectrum**2).sum(1))
        self._peaks = np.maximum(levels, self._peaks * math.exp(-seconds / _PEAK_SECONDS))
        full = np.maximum(self._peaks, max(_QUIETEST, _WEAKEST_BAND * self._peaks[0]))

        flux = float(np.linalg.norm((spectrum - self._spectrum).clip(0)))
        is_onset = flux > max(3 * self._usual_flux, 0.1 * full[0])
        self._onset = 1.0 if is_onset else self._onset * math.exp(-seconds / _RELEASE_SECONDS)
        self._usual_flux += (flux - self._usual_flux) * (1 - math.exp(-seconds / _USUAL_FLUX_SECONDS))
        self._spectrum = spectrum
        return dict(zip(SOURCES, [*(levels / full).tolist(), self._onset], strict=True))
