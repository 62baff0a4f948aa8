"""Running ffmpeg.

imageio-ffmpeg supplies the program only: its own writer ignores the exit status, and so a full disk.
"""

import contextlib
import itertools
import subprocess
import tempfile
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.ffmpeg import file_input, find_ffmpeg
from dnnlib.marks import marked_write
from training.inference.background import save_each

PURPOSE = "Writing MP4 or ProRes"
# For each suffix, the flags for pictures and for sound. ProRes 422 would blur the colours of small pictures.
CODECS = {
    ".mp4": ("-f mp4 -c:v libx264 -crf 16", "-c:a aac -b:a 192k"),
    ".mov": ("-f mov -c:v prores_ks -profile:v 4444 -vendor apl0", "-c:a pcm_s24le"),
}


def exact_rate(fps: float) -> Fraction:
    """23.976, 29.97 and their like stand for NTSC's rates, which an editor's timeline expects exactly."""
    rates = (Fraction(whole * 1000, 1001) for whole in (24, 30, 48, 60, 120, 240))
    return next((rate for rate in rates if abs(rate - fps) < 0.005), Fraction(fps).limit_denominator(1000))


def encode(path: Path, frames: Iterable[np.ndarray], shape: tuple[int, ...], fps: float, sound: Path | None) -> None:
    """frames: RGB of this shape [H, W, C], or RGBA for a .mov."""
    suffix = path.suffix.lower()
    (picture_flags, sound_flags), (height, width, channels) = CODECS[suffix], shape
    # 4:2:0 needs even sides, so the last row or column is repeated.
    pixels, right, bottom = "yuv420p", width % 2, height % 2
    if suffix == ".mov":
        pixels, right, bottom = "yuva444p10le" if channels == 4 else "yuv444p10le", 0, 0
    filters = [
        f"scale=out_color_matrix=bt709:out_range=tv:flags=accurate_rnd,format={pixels}",
        "setparams=range=tv:colorspace=bt709:color_primaries=bt709:color_trc=bt709",  # without tags, players guess
    ]
    command = [
        *(find_ffmpeg(PURPOSE), "-loglevel", "error", "-y"),
        *("-f", "rawvideo", "-pix_fmt", "rgba" if channels == 4 else "rgb24"),
        *("-s", f"{width + right}x{height + bottom}", "-r", str(exact_rate(fps)), "-i", "pipe:0"),
        *(_sound_input(sound) + sound_flags.split() if sound else ()),
        *("-vf", ",".join(filters), *picture_flags.split(), "-movflags", "+faststart+write_colr"),
    ]
    if right or bottom:
        frames = (np.pad(frame, [(0, bottom), (0, right), (0, 0)], "edge") for frame in frames)
    with marked_write(path, "mp4") as file:
        _run([*command, f"file:{file.name}"], frames)  # the prefix keeps a name from being read as a flag or a URL


def _sound_input(sound: Path) -> list[str]:
    return [
        *file_input(sound),
        *("-map", "0:v", "-map", "1:a:0", "-map_metadata", "-1", "-map_chapters", "-1"),
        # From the first sample on, as the motion was measured. Mono made stereo would lose 3 dB.
        *("-af", "asetpts=N/SR/TB,aformat=channel_layouts=mono|stereo"),
    ]


def _run(command: list[str], frames: Iterable[np.ndarray]) -> None:
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log)
        pipe = process.stdin
        assert pipe is not None

        def send(_: int, frame: np.ndarray) -> None:
            with contextlib.suppress(OSError):  # ffmpeg has given up; on Windows, that is no BrokenPipeError
                pipe.write(np.ascontiguousarray(frame).data)

        try:
            save_each(itertools.takewhile(lambda _: process.poll() is None, frames), send)
        except BaseException:
            process.kill()
            raise
        finally:
            with contextlib.suppress(OSError):
                pipe.close()
            process.wait()
        if process.returncode:
            log.seek(0)
            reason = log.readline().decode(errors="replace").strip()  # the rest are its consequences
            raise SteadyGANError(f"ffmpeg failed with status {process.returncode}, and no video was saved. {reason}")
