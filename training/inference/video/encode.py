"""Frames to an MP4, GIF or WebP file."""

import contextlib
import itertools
import math
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image

from dnnlib.errors import SteadyGANError, import_extra
from dnnlib.images import to_pillow
from dnnlib.log import warn
from dnnlib.marks import Container, marked_write
from training.data.colour import WHITE, with_channels
from training.inference.generate import with_progress
from training.inference.video.options import MOST_FRAMES

SUFFIXES = (".mp4", ".gif", ".webp")
LONGEST_SIDE = 16_383  # WebP's limit, and one below x264's
MOST_PIXELS_IN_MEMORY = 1 << 29  # Pillow holds a whole animation at once
FASTEST_GIF = 50  # frames per second; browsers slow shorter delays down to a tenth of a second


def find_ffmpeg(purpose: str = "Writing MP4") -> str:
    try:
        return str(import_extra("imageio_ffmpeg", "video", purpose).get_ffmpeg_exe())
    except RuntimeError as error:  # on platforms for which its wheel has no binary
        raise SteadyGANError(f"{purpose} needs ffmpeg: {error}") from None


def file_input(path: Path) -> list[str]:
    """ffmpeg's flags for a user's file. Its name is never read as a flag or a URL, and a playlist fetches nothing."""
    return ["-protocol_whitelist", "file", "-i", f"file:{path}"]


def fastest_rate(path: Path) -> float:
    return FASTEST_GIF if path.suffix.lower() == ".gif" else math.inf


def exact_rate(fps: float) -> Fraction:
    """23.976, 29.97 and their like stand for NTSC's rates, which an editor's timeline expects exactly."""
    rates = (Fraction(whole * 1000, 1001) for whole in (24, 30, 48, 60, 120, 240))
    return next((rate for rate in rates if abs(rate - fps) < 0.005), Fraction(fps).limit_denominator(1000))


def check_name_and_size(path: Path, width: int, height: int) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise SteadyGANError(f"The name of a video must end in .mp4, .gif or .webp, and {path.name!r} does not.")
    if max(width, height) > LONGEST_SIDE:
        raise SteadyGANError(
            f"Frames of {width}x{height} are over {LONGEST_SIDE} pixels a side. Use a smaller --grid or --size."
        )


def check_video(path: Path, count: int, width: int, height: int) -> None:
    """Whatever can be known to fail before any frame is drawn."""
    check_name_and_size(path, width, height)
    suffix = path.suffix.lower()
    if suffix != ".mp4" and count * width * height > MOST_PIXELS_IN_MEMORY:
        raise SteadyGANError(
            f"{count} frames of {width}x{height} are too many for a {suffix} file, which is built in memory. "
            "Write an .mp4 file, or fewer frames."
        )
    if count > MOST_FRAMES:
        raise SteadyGANError(
            f"{count:,} frames are over the limit of {MOST_FRAMES:,}. Give fewer seeds, keyframes or --w-frames."
        )
    if suffix == ".mp4":
        find_ffmpeg()


def write_video(path: Path, frames: Iterable[np.ndarray], count: int, fps: float, sound: Path | None = None) -> None:
    """`count` frames [H, W, C] of one size, which `check_video` has passed."""
    suffix = path.suffix.lower()
    images = (to_pillow(frame) for frame in with_progress(frames, count, "frame"))
    first = next(images)
    if first.mode == "RGBA" and suffix != ".webp":
        warn(f"{path.name} shows the pictures on white; only .webp keeps transparency.")
    if sound and suffix != ".mp4":
        warn(f"{path.name} is silent; only .mp4 keeps the sound.")
    images_to_save: Iterator[Image.Image] = itertools.chain([first], images)
    if suffix != ".webp":
        images_to_save = (with_channels(image, 3, WHITE) for image in images_to_save)

    path.parent.mkdir(parents=True, exist_ok=True)
    with marked_write(path, cast(Container, suffix[1:])) as file:
        if suffix == ".mp4":
            _encode_mp4(file.name, images_to_save, first.size, fps, sound)
            return
        options: dict[str, Any]
        if suffix == ".gif":
            options = {"format": "GIF", "duration": _durations(count, min(fps, FASTEST_GIF), unit_ms=10)}
        else:
            options = {"format": "WEBP", "duration": _durations(count, fps, unit_ms=1), "quality": 90}
        next(images_to_save).save(file, save_all=True, append_images=images_to_save, loop=0, **options)


def _durations(count: int, fps: float, unit_ms: int) -> list[int]:
    """Rounding the moments, not their differences, keeps the length of the whole."""
    moments = np.rint(np.arange(count + 1) * 1000 / fps / unit_ms).astype(int) * unit_ms
    return list(np.diff(moments).tolist())


def _sound_flags(sound: Path) -> list[str]:
    return [
        *file_input(sound),
        *("-map", "0:v", "-map", "1:a:0", "-map_metadata", "-1", "-map_chapters", "-1"),
        # From the first sample on, as the motion was measured. Mono made stereo would lose 3 dB.
        *("-af", "asetpts=N/SR/TB,aformat=channel_layouts=mono|stereo"),
        *("-c:a", "aac", "-b:a", "192k"),
    ]


def _encode_mp4(
    destination: str, images: Iterable[Image.Image], size: tuple[int, int], fps: float, sound: Path | None
) -> None:
    """imageio-ffmpeg supplies the program only: its own writer ignores the exit status, and so a full disk."""
    command = [
        *(find_ffmpeg(), "-loglevel", "error", "-y"),
        *(
            "-f",
            "rawvideo",
            "-pix_fmt",
            "rgb24",
            "-s",
            f"{size[0]}x{size[1]}",
            "-r",
            str(exact_rate(fps)),
            "-i",
            "pipe:0",
        ),
        *(_sound_flags(sound) if sound else ()),
        # 4:2:0 needs even sides. Players guess the colours of an untagged video from its size.
        *("-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2,scale=out_color_matrix=bt709:flags=accurate_rnd"),
        *("-pix_fmt", "yuv420p", "-colorspace", "bt709"),
        *("-c:v", "libx264", "-crf", "16", "-movflags", "+faststart"),
        *("-f", "mp4", f"file:{destination}"),  # the prefix keeps a name from being read as a flag or a URL
    ]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log)
        assert process.stdin is not None
        try:
            for image in images:
                try:
                    process.stdin.write(image.tobytes())
                except OSError:  # it gave up, and its status and log say why; on Windows this is no BrokenPipeError
                    break
            with contextlib.suppress(OSError):
                process.stdin.close()
            process.wait()
        finally:
            process.kill()
            process.wait()
        if process.returncode:
            log.seek(0)
            reason = log.readline().decode(errors="replace").strip()  # the rest are its consequences
            raise SteadyGANError(f"ffmpeg failed with status {process.returncode}, and no video was saved. {reason}")
