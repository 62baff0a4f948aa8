"""Frames to an MP4, ProRes, GIF or WebP file, or to numbered PNG files."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.ffmpeg import find_ffmpeg
from dnnlib.files import once_released, remove, scratch_folder
from dnnlib.images import save_png, to_pillow
from dnnlib.log import warn
from dnnlib.marks import marked_write
from training.data.colour import WHITE, with_channels
from training.data.wording import with_progress
from training.inference.background import PNG_THREADS, save_each
from training.inference.outputs import is_marked
from training.inference.video.ffmpeg import CODECS, PURPOSE, encode
from training.inference.video.options import MOST_FRAMES

ANIMATIONS = (".gif", ".webp")
LONGEST_SIDE = 16_383  # WebP's limit, and one below x264's
MOST_PIXELS_IN_MEMORY = 1 << 29  # Pillow holds a whole animation at once
FASTEST_GIF = 50  # frames per second; browsers slow shorter delays down to a tenth of a second
_NUMBERED = re.compile(r"([^%]*)%(0[1-9])?d([^%]*\.png)", re.IGNORECASE)


def fastest_rate(path: Path) -> float:
    return FASTEST_GIF if path.suffix.lower() == ".gif" else math.inf


def files_of(path: Path, count: int) -> Iterator[Path]:
    """Those that a video of `count` frames is written to."""
    if not (name := _NUMBERED.fullmatch(path.name)):
        return iter([path])
    return (path.with_name(f"{name[1]}{index:{name[2] or ''}d}{name[3]}") for index in range(count))


def check_video(path: Path, count: int, width: int, height: int) -> None:
    """Whatever can be known to fail before any frame is drawn."""
    if (suffix := path.suffix.lower()) not in (*CODECS, *ANIMATIONS) and not _NUMBERED.fullmatch(path.name):
        raise SteadyGANError(
            f"The name of a video must end in .mp4, .mov, .gif or .webp, or number its frames as %04d.png does; "
            f"{path.name!r} does neither."
        )
    if max(width, height) > LONGEST_SIDE:
        raise SteadyGANError(
            f"Frames of {width}x{height} are over {LONGEST_SIDE} pixels a side. Use a smaller --grid or --size."
        )
    if suffix in ANIMATIONS and count * width * height > MOST_PIXELS_IN_MEMORY:
        raise SteadyGANError(
            f"{count} frames of {width}x{height} are too many for a {suffix} file, which is built in memory. "
            "Write an .mp4 file, or fewer frames."
        )
    if count > MOST_FRAMES:
        raise SteadyGANError(
            f"{count:,} frames are over the limit of {MOST_FRAMES:,}. Give fewer seeds, --w-frames or --seconds."
        )
    if suffix in CODECS:
        find_ffmpeg(PURPOSE)


def write_video(path: Path, frames: Iterable[np.ndarray], count: int, fps: float, sound: Path | None = None) -> None:
    """`count` frames [H, W, C] of one size, which `check_video` has passed."""
    suffix, frames = path.suffix.lower(), iter(with_progress("Drawing", frames, count, " frames"))
    height, width, channels = (first := next(frames)).shape
    frames = itertools.chain([first], frames)
    keeps_alpha = channels == 4 and suffix not in (".mp4", ".gif")
    if channels == 4 and not keeps_alpha:
        warn(f"{path.name} shows the pictures on white. A .mov, a .webp and numbered frames keep transparency.")
    if sound and suffix not in CODECS:
        warn(f"{path.name} is silent; only .mp4 and .mov keep the sound.")
    if suffix == ".png":
        _write_numbered(path, frames, count)
        return
    if channels != 3 and not keeps_alpha:
        frames = (np.asarray(with_channels(to_pillow(frame), 3, WHITE)) for frame in frames)
    if suffix in ANIMATIONS:
        _write_animation(path, frames, count, min(fps, fastest_rate(path)))
    else:
        encode(path, frames, (height, width, 4 if keeps_alpha else 3), fps, sound)


def _write_numbered(pattern: Path, frames: Iterable[np.ndarray], count: int) -> None:
    """An editor takes all the numbers that it finds for one film, so no frame of an earlier one may stay among them."""
    with scratch_folder(pattern.parent) as scratch:
        save_each(frames, lambda index, frame: save_png(frame, scratch / str(index)), PNG_THREADS)
        paths = files_of(pattern, MOST_FRAMES)
        for index, path in zip(range(count), paths, strict=False):
            once_released((scratch / str(index)).replace, path)
        for path in itertools.takewhile(Path.is_file, paths):
            if not is_marked(path):
                warn(f"{path} is not of this film, and was left alone. An editor may take it for a further frame.")
                break
            remove(path)


def _write_animation(path: Path, frames: Iterable[np.ndarray], count: int, fps: float) -> None:
    is_gif, images = path.suffix.lower() == ".gif", map(to_pillow, frames)
    unit_ms = 10 if is_gif else 1
    # Rounding the moments, not their differences, keeps the length of the whole.
    moments = np.rint(np.arange(count + 1) * 1000 / fps / unit_ms).astype(int) * unit_ms
    options: dict[str, Any] = {"format": "GIF"} if is_gif else {"format": "WEBP", "quality": 90}
    with marked_write(path, "gif" if is_gif else "webp") as file:
        next(images).save(
            file, save_all=True, append_images=images, duration=np.diff(moments).tolist(), loop=0, **options
        )
