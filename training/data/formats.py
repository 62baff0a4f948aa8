"""Which files are pictures, and how large one may be.

Our own data sets hold plain PNGs: 8 bits, unfiltered and uncompressed, so that reading is mostly a copy.
"""

import functools
import re
import struct
import zlib
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from dnnlib.errors import SteadyGANError

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 1 << 30
SIGNATURE_BYTES = 32

# A list rather than all that Pillow knows, since some of its plug-ins start other programs.
PILLOW_FORMATS = (
    *("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "JPEG2000", "PPM", "QOI"),
    *("DDS", "ICO", "PSD", "SGI", "SUN", "XBM", "XPM"),
    *("TGA", "DIB", "PCX"),  # last, since other files may begin as these do
)

_PICTURE_SUFFIX = re.compile(
    r"\.(a?png|jpe?g|jpe|jfif|mpo|webp|tiff?|bmp|gif|avifs?|hei[cf]s?|hif|jp2|j2k|p[bgpn]m|qoi|tga)"
)
# Beside ordinary pictures, these are rather icons, textures or the originals of those pictures.
RARE_SUFFIX = re.compile(r"\.(bw|dds|dib|ico|pcx|pfm|psd|ras|rgba?|sgi|x[bp]m|j2c|jp[cfx])")
FILM_SUFFIX = re.compile(r"\.(mp4|m4v|mov|mkv|webm|avi|m2?ts|mpe?g|wmv|flv|3gp|ogv|mxf|vob)")
# Camera raw files begin as TIFF does, but Pillow would see only their thumbnails.
RAW_SUFFIX = re.compile(r"\.(3fr|arw|cr2|dng|erf|iiq|kdc|mef|mos|nef|nrw|pef|sr2|srf|srw)")
HEIF_SIGNATURE = re.compile(rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)", re.DOTALL)
SIGNATURE = re.compile(
    rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|RIFF....WEBP|II[*+]\x00|MM\x00[*+]|GIF8[79]a"
    rb"|BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00|....ftypavi[fs]|\x00\x00\x00\x0cjP  |"
    + HEIF_SIGNATURE.pattern,
    re.DOTALL,
)
Item = TypeVar("Item")
Result = TypeVar("Result")
PNG_START = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPE = {1: 0, 3: 2, 4: 6}


class BadPictureError(SteadyGANError):
    """One picture cannot be used. The message gives the cause; whoever knows the file's name adds it."""


def attempt(work: Callable[[Item], Result], item: Item | BadPictureError) -> Result | BadPictureError:
    """Returns the error of a bad picture, or passes an earlier one on, so that one run can name them all."""
    if isinstance(item, BadPictureError):
        return item
    try:
        return work(item)
    except BadPictureError as error:
        return BadPictureError(*error.args)  # the traceback of the original holds the whole file in memory


def suffix_of(name: str) -> str:
    """In lower case, with its dot. pathlib is too slow for a million names."""
    dot = name.rfind(".")
    return name[dot:].lower() if dot > name.rfind("/") else ""


@functools.lru_cache(maxsize=256)
def is_picture_suffix(suffix: str) -> bool:
    return _PICTURE_SUFFIX.fullmatch(suffix) is not None


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise BadPictureError(f"it has {size:,} bytes, and the limit for one file is {MAX_FILE_BYTES:,}")


def check_pixel_count(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadPictureError(f"it is {width}x{height}, and the limit is {MAX_PIXELS // 1_000_000} million pixels")


def png_chunk(kind: bytes, body: bytes) -> bytes:
    return b"".join([struct.pack(">I", len(body)), kind, body, struct.pack(">I", zlib.crc32(kind + body))])


PNG_END = png_chunk(b"IEND", b"")


def plain_png_start(height: int, width: int, channels: int) -> bytes:
    return PNG_START + png_chunk(b"IHDR", struct.pack(">IIBB3x", width, height, 8, _COLOUR_TYPE[channels]))


def decode_plain_png(data: bytes, height: int, width: int, channels: int) -> np.ndarray | None:
    """Several times quicker than Pillow. None unless `data` is an intact plain PNG of this shape."""
    start = plain_png_start(height, width, channels)
    body = memoryview(data)[len(start) + 8 : -len(PNG_END) - 4]
    if not data.startswith(start + struct.pack(">I", len(body)) + b"IDAT"):
        return None
    size = height * (1 + width * channels)
    if len(body) < size:  # compressed, so most likely filtered too
        return None
    try:
        rows = np.frombuffer(zlib.decompress(body, bufsize=size), np.uint8).reshape(height, size // height)
    except (zlib.error, ValueError):
        return None
    return None if rows[:, 0].any() else rows[:, 1:].copy().reshape(height, width, channels)
