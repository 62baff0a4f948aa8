"""How much happens in a sound file at each frame of a film."""

import math
import struct
import subprocess
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dnnlib.errors import SteadyGANError
from dnnlib.ffmpeg import file_input, find_ffmpeg

LONGEST_SECONDS = 3600
RATE = 22_050  # samples a second
_WINDOW, _HOP = 512, 128  # samples; 23 ms resolves a drum's beat, whatever the frame rate
_WINDOWS_AT_ONCE = 4096
BANDS = {"bass": (0, 250), "middle": (250, 4000), "treble": (4000, RATE)}  # in Hz
_FAINTEST_BAND = 0.03  # of the whole sound, or what only leaks from another band would count as loud
_AU_HEADER = 32  # bytes
_RELEASE_SECONDS = 0.1  # a beat fades over some frames, or the picture would twitch
_RESTING_SPEED = 0.05  # of the speed at full level, so that silence is no freeze


def read_sound(path: Path) -> np.ndarray:
    """The first sound track of any file that ffmpeg reads, as int16 [samples, channels] at RATE.

    The channels stay apart, since what is out of phase would cancel in their sum.
    """
    if not path.is_file():
        raise SteadyGANError(f"The sound {path} {'is no file' if path.exists() else 'does not exist'}.")
    command = [
        *(find_ffmpeg("Reading sound"), "-loglevel", "error", "-nostdin", *file_input(path), "-map", "0:a:0"),
        *("-af", "asetpts=N/SR/TB", "-t", str(LONGEST_SECONDS + 1), "-ar", str(RATE)),
        *("-map_metadata", "-1", "-c:a", "pcm_s16be", "-f", "au", "-"),
    ]
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode or len(result.stdout) <= _AU_HEADER:
        reason = result.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise SteadyGANError(
            f"{path} holds no sound that ffmpeg can read. Give a file such as a WAV, MP3 or FLAC. {reason}".strip()
        )
    _, start, _, _, _, channels = struct.unpack_from(">6I", result.stdout)
    samples = np.frombuffer(result.stdout, ">i2", offset=start).reshape(-1, channels)
    if len(samples) > LONGEST_SECONDS * RATE:
        raise SteadyGANError(f"{path} is longer than the limit of {LONGEST_SECONDS // 60} minutes. Cut it first.")
    if not samples.any():
        raise SteadyGANError(f"{path} is silent, so there is nothing to follow.")
    return samples


def levels_of(samples: np.ndarray, fps: float, follow: str, band: str = "sound") -> np.ndarray:
    """From 0 to 1, for as many frames as cover the sound. Its end leads into its start, as in a loop.

    `band` is one of BANDS, or "sound" for all of them.
    """
    count = math.ceil(len(samples) * fps / RATE)
    silence = max(math.ceil(count * RATE / fps) - len(samples), 0)
    squares = sum(_strengths(np.pad(channel, (0, silence)), follow, band) ** 2 for channel in samples.T)
    levels, whole = map(_released, np.sqrt(squares))
    # One crash should not make the rest look quiet, nor long silences make everything look loud.
    full = max(np.percentile(levels, 98), levels.max() / 4, _FAINTEST_BAND * whole.max(), 1e-12)
    totals = np.concatenate([[0], np.cumsum((levels / full).clip(0, 1))])
    edges = np.linspace(0, len(levels), count + 1)
    return np.diff(np.interp(edges, np.arange(len(totals)), totals)) / np.diff(edges)  # each frame's mean


def progress_of(levels: np.ndarray) -> np.ndarray:
    """The share of a loop that lies behind each frame, if speed follows the level. The last step completes it."""
    speeds = _RESTING_SPEED + (1 - _RESTING_SPEED) * levels
    return (np.cumsum(speeds) - speeds) / speeds.sum()


def _strengths(samples: np.ndarray, follow: str, band: str) -> np.ndarray:
    """[2, hops], of the band and of the whole: the root mean square, or the spectrum's rise since the hop before."""
    windows = sliding_window_view(np.pad(samples, (_WINDOW // 2 + _HOP, _WINDOW // 2), "wrap"), _WINDOW)[::_HOP]
    frequencies, (low, high) = np.fft.rfftfreq(_WINDOW, 1 / RATE), BANDS.get(band, (0, RATE))
    weights = np.stack([(low <= frequencies) & (frequencies < high), np.ones_like(frequencies)], 1)  # [bins, 2]
    parts = []
    for start in range(1, len(windows), _WINDOWS_AT_ONCE):
        spectra = np.abs(np.fft.rfft(windows[start - 1 : start + _WINDOWS_AT_ONCE] * np.hanning(_WINDOW)))
        if follow == "loudness":
            parts.append(np.sqrt(np.square(spectra[1:]) @ weights))
        else:
            parts.append(np.diff(spectra, axis=0).clip(0) @ weights)
    strengths = np.concatenate(parts).T
    # Held notes and hiss flicker in the spectrum all the time, and only what stands out of that is an onset.
    return strengths if follow == "loudness" else (strengths - np.median(strengths, 1, keepdims=True)).clip(0)


def _released(strengths: np.ndarray) -> np.ndarray:
    decay = np.exp(-np.arange(len(strengths)) * _HOP / RATE / _RELEASE_SECONDS)
    return np.fft.irfft(np.fft.rfft(strengths) * np.fft.rfft(decay), len(strengths))
