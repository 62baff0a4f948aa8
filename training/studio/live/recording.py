"""A performance on disk: a line of JSON for each frame's moment, and a WAV file of what the microphone heard.

Both grow as it goes, so a crash loses only the last instant.
"""

import contextlib
import math
import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dnnlib.errors import SteadyGANError
from training.inference.edit.work import json_line, parsed
from training.studio.live.performance import Moment

LONGEST_SECONDS = 3600
# Seconds by which the sound may be out of step. It arrives late when the browser is busy, and then catches up.
_MOST_BEHIND, _MOST_AHEAD = 1, 0.06


def sound_of(moments: Path) -> Path:
    return moments.with_suffix(".wav")


def read_moments(path: Path) -> Iterator[Moment]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):  # cut short by a crash
                return
            try:
                yield parsed(Moment, line)
            except SteadyGANError as error:
                raise SteadyGANError(f"Cannot read line {number} of {path}. {error}") from None


class Recorder:
    def __init__(self, path: Path, fps: float) -> None:
        self.path, self.fps, self._frames = path, fps, 0
        self._files = contextlib.ExitStack()
        self._moments = self._files.enter_context(path.open("xb", buffering=0))
        self._sound: wave.Wave_write | None = None
        self._is_hearing, self._last_line = False, b""

    @property
    def seconds(self) -> float:
        return self._frames / self.fps

    def add(self, moment: Moment) -> None:
        self._last_line = json_line(moment).encode()
        self._moments.write(self._last_line)
        self._frames += 1

    def add_sound(self, block: np.ndarray, rate: int, late: float = 0.0) -> None:
        """block: int16 [N, 2], which ends now. That is `late` seconds after the end of the last frame."""
        if self._sound is None:
            file = self._files.enter_context(sound_of(self.path).open("xb"))
            self._sound = self._files.enter_context(wave.open(file, "wb"))  # noqa: SIM115
            self._sound.setparams((2, 2, rate, 0, "NONE", ""))
        if rate != (own := self._sound.getframerate()):  # another device has taken over
            times = np.arange(round(len(block) * own / rate)) * rate / own
            block = np.stack([np.interp(times, np.arange(len(block)), side) for side in block.T], 1).astype("<i2")
        behind = self.seconds + late - (self._sound.tell() + len(block)) / own
        if behind > (_MOST_BEHIND if self._is_hearing else 0):
            self._add_silence(self._sound, behind)
        if behind > -_MOST_AHEAD:
            self._sound.writeframes(block.tobytes())
        self._is_hearing = True

    def pause_sound(self) -> None:
        self._is_hearing = False

    def close(self) -> None:
        with self._files:
            if self._sound:
                heard = self._sound.tell() / self._sound.getframerate()
                missing = max(math.ceil(heard * self.fps) - self._frames, 0)  # so that both end together
                self._moments.write(self._last_line * missing)
                self._add_silence(self._sound, self.seconds + missing / self.fps - heard)

    @staticmethod
    def _add_silence(sound: wave.Wave_write, seconds: float) -> None:
        missing, rate = round(seconds * sound.getframerate()), sound.getframerate()
        for done in range(0, missing, rate):
            sound.writeframes(bytes(4 * min(rate, missing - done)))
