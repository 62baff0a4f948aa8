"""Pictures as a viewer shows them: upright, in sRGB, the first frame. Every command reads them here."""

import contextlib
import functools
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from dnnlib.errors import SteadyGANError, describe_os_error, import_extra
from training.data import formats
from training.data.colour import WHITE, Colour, Depth, depth_of, is_grey, stored_values, to_srgb, with_channels
from training.data.formats import BadPictureError
from training.data.levels import Extent, Scale, extent_of, own_scale

# Pillow's own limit would refuse the photographs of a 200-megapixel phone.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, formats.MAX_PIXELS)

_NOT_DAMAGE = re.compile(r"too large|too much|not available|not supported|unsupported|unimplemented", re.IGNORECASE)

# EXIF orientation: how to turn the picture, and whether its stored origin ends up right, and below.
_TURNS = {
    2: (Image.Transpose.FLIP_LEFT_RIGHT, True, False),
    3: (Image.Transpose.ROTATE_180, True, True),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, False, True),
    5: (Image.Transpose.TRANSPOSE, False, False),
    6: (Image.Transpose.ROTATE_270, True, False),
    7: (Image.Transpose.TRANSVERSE, True, True),
    8: (Image.Transpose.ROTATE_90, False, True),
}


class Header(NamedTuple):
    """What is known of a picture before it is decoded. The size is the upright one."""

    width: int
    height: int
    grey: bool
    transparent: bool
    depth: Depth = "plain"
    more_frames: bool = False


class Decoded(NamedTuple):
    """Point (x, y) of the full-size picture is at (left + x / reduction, top + y / reduction) in `image`."""

    image: Image.Image
    reduction: int = 1
    left: float = 0
    top: float = 0


def read_picture(path: str | Path, channels: int | None = None, background: Colour = WHITE) -> np.ndarray:
    """One picture file as uint8 [height, width, channels]. By default grey has one channel, colour three."""
    with picture_file(path) as data:
        channels = channels or channels_needed([read_header(data)], background)
        return to_array(decode(data, channels, background).image)


@contextlib.contextmanager
def picture_file(path: str | Path) -> Iterator[bytes]:
    """Its bytes. Errors within the block get its name."""
    file = Path(path).expanduser()
    try:
        formats.check_file_size(file.stat().st_size)
        yield file.read_bytes()
    except BadPictureError as error:
        raise SteadyGANError(f"Cannot read {file}: {error}.") from None
    except OSError as error:
        raise SteadyGANError(f"Cannot read {describe_os_error(error)}") from None


def channels_needed(headers: list[Header], background: Colour) -> int:
    tinted = len(set(background)) > 1
    return 1 if all(header.grey and not (header.transparent and tinted) for header in headers) else 3


def read_header(data: bytes) -> Header:
    with _opened(data) as image:
        width, height = image.size[::-1] if _orientation(image) >= 5 else image.size
        return Header(width, height, is_grey(image), image.has_transparency_data, depth_of(image), _has_more(image))


def read_extent(data: bytes) -> Extent:
    """Of a picture that is not plain."""
    with _opened(data) as image:
        return extent_of(*stored_values(image))


def decode(
    data: bytes, channels: int, background: Colour = WHITE, may_reduce_by: float = 1, scale: Scale | None = None
) -> Decoded:
    """A JPEG may come out at a half, a quarter or an eighth of its size, which is much quicker.

    Without the `scale` of its set, a deep picture gets one of its own.
    """
    with _opened(data) as opened:
        scale = scale or (Scale() if depth_of(opened) == "plain" else own_scale(read_extent(data)))
        orientation = _orientation(opened)
        width, height = opened.size
        reduction = 1
        if may_reduce_by >= 2 and opened.format in ("JPEG", "MPO"):
            wanted = max(factor for factor in (2, 4, 8) if factor <= may_reduce_by)
            if draft := opened.draft(None, (max(width // wanted, 1), max(height // wanted, 1))):
                reduction = round(width / draft[1][2])
        image = with_channels(to_srgb(opened, scale), channels, background)
    if orientation not in _TURNS:
        return Decoded(image, reduction)
    turn, origin_right, origin_below = _TURNS[orientation]
    if orientation >= 5:
        width, height = height, width
    image = image.transpose(turn)
    # A reduced JPEG is rounded up to whole pixels, and turning moves that surplus to other edges.
    left = image.width - width / reduction if origin_right else 0
    top = image.height - height / reduction if origin_below else 0
    return Decoded(image, reduction, left, top)


def to_array(image: Image.Image) -> np.ndarray:
    return np.array(image).reshape(image.height, image.width, -1)


@contextlib.contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    if not data:
        raise BadPictureError("the file is empty")
    try:
        if is_heif := formats.HEIF_SIGNATURE.match(data) and b"avif" not in data[8:40]:
            _register_heif()
        image = Image.open(io.BytesIO(data), formats=["HEIF"] if is_heif else formats.PILLOW_FORMATS)
        formats.check_pixel_count(*image.size)
        yield image
    except SteadyGANError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise BadPictureError(f"it is over the limit of {formats.MAX_PIXELS // 10**6} million pixels") from None
    except UnidentifiedImageError:
        if _is_tiff_of_unknown_pixels(data):
            raise BadPictureError(
                "TIFFs with its kind of pixels, such as float colour, 64 bits or extra bands, cannot be read; "
                "save such pictures as one .npy array, and convert that"
            ) from None
        if formats.SIGNATURE.match(data):
            raise BadPictureError("it is truncated, damaged, or a rare variant of its format") from None
        if data.startswith(b"version https://git-lfs"):
            raise BadPictureError("it is a Git LFS pointer; `git lfs pull` fetches the picture") from None
        raise BadPictureError("its content is not a picture in a supported format") from None
    except MemoryError:
        raise BadPictureError("there is not enough memory to decode it") from None
    except Exception as error:  # on damaged files, decoders raise nearly every type there is
        if isinstance(error, NotImplementedError) or _NOT_DAMAGE.search(str(error)):
            raise BadPictureError(f"Pillow does not decode this variant of its format ({error})") from None
        raise BadPictureError(f"it is truncated or damaged ({str(error).strip()})") from None


def _is_tiff_of_unknown_pixels(data: bytes) -> bool:
    try:
        TiffImagePlugin.TiffImageFile(io.BytesIO(data))
    except Exception as error:
        return "unknown pixel mode" in str(error) or "samples per pixel" in str(error)
    return False


def _has_more(image: Image.Image) -> bool:
    """A camera's JPEG may hold a preview or a gain map too, and a Photoshop file layers. Those are no loss."""
    try:
        return image.format not in ("MPO", "PSD") and bool(getattr(image, "is_animated", False))
    except Exception:  # a GIF has to look for its second frame, and only the first one matters
        return True


@functools.cache
def _register_heif() -> None:
    import_extra("pillow_heif", "heic", "Reading HEIC pictures").register_heif_opener()


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        # The base method, since PNG's own decodes all pixels to look behind them, where viewers do not.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except Exception:  # viewers show a picture whose EXIF block is damaged
        return 1
    return int(value) if value in _TURNS else 1


# Pillow's remarks on odd metadata name no file, and what matters is reported with the name.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg|Png)ImagePlugin")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
