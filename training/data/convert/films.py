"""Frames of films, as a player shows them. ffmpeg decodes, and only one frame is held at a time."""

import math
import re
import subprocess
import tempfile
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from dnnlib.errors import SteadyGANError
from dnnlib.ffmpeg import file_input, find_ffmpeg
from dnnlib.log import warn
from training.data.formats import BadPictureError, check_pixel_count
from training.data.geometry import Size
from training.data.wording import printable

HIGHEST_DEFAULT_RATE, DEFAULT_FRAMES = 10, 3000  # frames a second; frames of all films together
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf"  # no playlists, which name other files
_SQUARE_PIXELS = "scale='iw*max(sar,1)':'ih/min(sar,1)'"  # the narrow side of a pixel grows, so no detail is lost
# From HDR to linear light with white at 1, to sRGB's primaries, and with the highlights rolled off.
_TONE_MAPPING = "zscale=t=linear:npl=203,format=gbrpf32le,zscale=p=bt709,tonemap=mobius:desat=0,zscale=t=iec61966-2-1"
_THUMBNAIL, _SAME_LEVELS = (32, 32), 10  # a cell of the thumbnail averages a camera's noise away
_REMEMBERED = 256  # frames, so that a loop or a slide that returns is noticed too


class Film(NamedTuple):
    path: Path
    size: Size  # upright, in square pixels
    seconds: float
    fps: float
    description: str  # ffmpeg's line about the stream

    def frame_count(self, rate: float) -> int:
        """An estimate, since headers round the length, and the sound may go on for longer."""
        return max(1, math.ceil(self.seconds * min(rate, self.fps) - 0.01))


def default_rate(films: Collection[Film]) -> float:
    """One rate for all, so that each film counts by its length."""
    return min(HIGHEST_DEFAULT_RATE, DEFAULT_FRAMES / max(sum(film.seconds for film in films), 1))


def open_film(path: Path) -> Film:
    """Decodes only the first frame."""
    first = _run(
        path, "-frames:v", "1", "-vf", _SQUARE_PIXELS, "-f", "image2pipe", "-c:v", "pgm", "-pix_fmt", "gray", "-"
    )
    log = first.stderr.decode(errors="replace")
    streams = re.findall(r"(?m)^ *Stream #0:.*?: Video: (?!.*attached pic)(.*)", log.partition("\nOutput #0")[0])
    if not (streams and (header := re.match(rb"P5\s(\d+) (\d+)", first.stdout))):
        has_sound_only = not streams and "Audio: " in log
        raise BadPictureError("it has only sound" if has_sound_only else "it is truncated, damaged, or not a film")
    check_pixel_count(*(size := (int(header[1]), int(header[2]))))
    lengths = re.findall(r"(?m)^ *Duration: (\d+):(\d+):([\d.]+)", log)
    if not lengths:  # a browser's recording states none, so its packets are counted through
        lengths = re.findall(rb"time=(\d+):(\d+):([\d.]+)", _run(path, "-c", "copy", "-f", "null", "-").stderr)
    hours, minutes, seconds = map(float, lengths[-1]) if lengths else (0, 0, 0)
    fps = re.search(r"([\d.]+) (?:fps|tbr)", streams[0])
    return Film(path, size, 3600 * hours + 60 * minutes + seconds, float(fps[1]) if fps else 30, streams[0])


def frames_of(film: Film, name: str, rate: float, size: Size) -> Iterator[Image.Image]:
    """The first frame in each 1 / `rate` of a second, resized to `size`."""
    flags = ["-loglevel", "error", "-vf", _filters(film, rate, size), "-fps_mode", "passthrough"]
    command = _command(film.path, *flags, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process:
        assert process.stdout is not None
        try:
            while len(data := process.stdout.read(3 * size[0] * size[1])) == 3 * size[0] * size[1]:
                yield Image.frombytes("RGB", size, data)
            process.wait()
        finally:
            process.kill()
        log.seek(0)
        reason = re.sub(r"\[.*?\] ", "", log.readline().decode(errors="replace")).strip()  # the rest follow from it
    if process.returncode < 0:
        raise SteadyGANError(f"ffmpeg was ended by signal {-process.returncode} while it read {printable(name)}.")
    if process.returncode:
        raise BadPictureError(f"ffmpeg cannot decode it ({reason})")
    if reason:
        warn(printable(f"{name} is damaged or cut short, and the frames that can be read are used ({reason})."))


def worth_keeping(
    frames: Iterable[Image.Image], crop: tuple[int, int, int, int], left_out: Counter[str]
) -> Iterator[tuple[int, Image.Image]]:
    """With their numbers. Frames are judged by the part `crop`; a small change anywhere in it makes one new."""
    left, top, width, height = crop
    recent: deque[np.ndarray] = deque(maxlen=_REMEMBERED)
    for number, frame in enumerate(frames):
        thumbnail = frame.resize(_THUMBNAIL, Image.Resampling.BOX, (left, top, left + width, top + height))
        cells = np.asarray(thumbnail, np.int16).reshape(-1, 3)
        if np.ptp(cells, axis=0).max() <= _SAME_LEVELS:
            left_out["blank frames"] += 1
        elif any(np.abs(cells - earlier).max() <= _SAME_LEVELS for earlier in reversed(recent)):
            left_out["near-duplicate frames"] += 1
        else:
            recent.append(cells)
            yield number, frame


def _filters(film: Film, rate: float, size: Size) -> str:
    """ffmpeg has turned the frames upright before these."""
    slot, last_slot = (f"floor({time}*{rate:.9g}+0.001)" for time in ("t", "prev_selected_t"))
    filters = [f"select='isnan(prev_selected_t)+not(eq({slot},{last_slot}))'", f"scale={size[0]}:{size[1]}"]
    filters[-1] += ":flags=lanczos+accurate_rnd+full_chroma_int"
    if re.search("(top|bottom) (coded )?first", film.description):
        filters.insert(0, "yadif")
    if re.search("smpte2084|arib-std-b67", film.description):
        filters += ["format=yuv444p16le", _TONE_MAPPING]
    elif min(film.size) > 576 and not re.search(r"bt\d|smpte|yuvj", film.description):
        filters[-1] += ":in_color_matrix=bt709"  # as players take HD that does not say
    return ",".join(filters)


def _command(path: Path, *flags: str) -> list[str]:
    try:
        program = find_ffmpeg("Reading a film")
    except SteadyGANError as error:
        raise BadPictureError(f"{error}. To leave films out, give --film-fps=0") from None
    return [program, "-nostdin", "-format_whitelist", _CONTAINERS, *file_input(path), "-map", "0:V:0", *flags]


def _run(path: Path, *flags: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(_command(path, *flags), capture_output=True)
