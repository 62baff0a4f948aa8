"""From whatever a file stores, at any bit depth, to the 8-bit sRGB that a viewer shows."""

import functools
import io
import re
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageCms

from training.data.levels import Scale, to_8_bits

Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)
MODE_OF_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}

Depth = Literal["plain", "stated", "unstated"]  # of the deep ones, whether the file says which value is white

_TIFF_BITS, _TIFF_PHOTOMETRIC, _TIFF_SAMPLE_FORMAT = 258, 262, 339
_DEEP_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}


def is_grey(image: Image.Image) -> bool:
    """Whether the file can hold only greys. It needs no pixels."""
    if image.mode in ("P", "PA") and image.palette is not None:
        layout, entries = image.palette.getdata()
        holder = Image.new("P", (1, 1))
        holder.putpalette(entries, layout)
        palette = holder.getpalette("RGB") or []
        return palette[0::3] == palette[1::3] == palette[2::3]
    return image.mode in ("1", "L", "LA", "La", "F") or image.mode.startswith("I")


def to_srgb(image: Image.Image, scale: Scale) -> Image.Image:
    """Decode a newly opened file into mode L, LA, RGB or RGBA."""
    stored_as = raw_mode(image) if image.format == "PNG" else ""
    grey = is_grey(image)
    # Of 16-bit colour Pillow keeps the high bytes, which is all that its own range needs.
    deep = stored_values(image) if depth_of(image) != "plain" and (grey or scale.chosen or scale.found) else None
    image.load()
    profile = image.info.get("icc_profile")
    if deep is not None:
        image = _scale_to_8_bits(image, *deep, scale)
    elif image.mode in ("1", "L", "RGB") and "transparency" in image.info:
        image = _key_out(image, stored_as)
    elif image.mode == "LAB":
        return ImageCms.applyTransform(image, _lab_transform()) or image
    elif image.mode not in ("L", "LA", "RGB", "RGBA", "CMYK"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    if isinstance(profile, bytes):
        image = _apply_profile(image, profile)
    mode = ("L" if grey else "RGB") + ("A" if image.mode.endswith("A") else "")
    return image if image.mode == mode else image.convert(mode)


def with_channels(image: Image.Image, channels: int, background: Colour) -> Image.Image:
    """Takes a result of `to_srgb`. With fewer than four channels, `background` shows through."""
    if channels != 4 and image.mode.endswith("A"):
        canvas = Image.new("RGB", image.size, background)
        canvas.paste(image.convert("RGBA"), mask=image.getchannel("A"))
        image = canvas
    mode = MODE_OF_CHANNELS[channels]
    return image if image.mode == mode else image.convert(mode)


def _key_out(image: Image.Image, stored_as: str) -> Image.Image:
    """One colour is transparent. A PNG names it at the file's own depth, whereas the pixels have 8 bits."""
    key = np.atleast_1d(image.info["transparency"])
    key = key >> 8 if stored_as == "RGB;16B" else key * {"L;2": 85, "L;4": 17}.get(stored_as, 1)
    if image.mode == "1":  # Pillow versions differ on whether white is 1 or 255 here
        image, key = image.convert("L"), (key > 0) * 255
    pixels = np.atleast_3d(np.asarray(image))
    alpha = (pixels != key).any(axis=2).astype(np.uint8) * 255
    return Image.fromarray(np.dstack([pixels, alpha]))


def _scale_to_8_bits(image: Image.Image, values: np.ndarray, white: int | None, scale: Scale) -> Image.Image:
    pixels = to_8_bits(values, scale.range_for(white))
    if getattr(image, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == 0:  # white is zero; Pillow heeds that only up to 8 bits
        pixels = 255 - pixels
    if image.mode == "RGBA":
        pixels = np.dstack([pixels, np.asarray(image.getchannel("A"))])
    elif "transparency" in image.info:
        opaque = (np.atleast_3d(values) != image.info["transparency"]).any(axis=2)
        pixels = np.dstack([pixels, opaque.astype(np.uint8) * 255])
    return Image.fromarray(pixels)


def _apply_profile(image: Image.Image, profile: bytes) -> Image.Image:
    mode = image.mode.removesuffix("A")
    transform = _transform_to_srgb(profile, mode)
    if transform is None:
        return image
    result = transform.apply(image if image.mode == mode else image.convert(mode))
    if image.mode != mode:
        result.putalpha(image.getchannel("A"))
    return result


@functools.lru_cache(maxsize=32)
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is sRGB already, and for a broken one, which viewers pass over too."""
    try:
        transform = _build_transform(ImageCms.ImageCmsProfile(io.BytesIO(profile)), mode)
    except (OSError, ImageCms.PyCMSError):
        return None
    if mode == "CMYK":
        return transform
    levels = np.linspace(0, 255, 16).astype(np.uint8)
    probe = Image.fromarray(np.stack(np.meshgrid(levels, levels, levels), -1).reshape(64, 64, 3)).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"), int)
    return transform if np.abs(change).max() > 1 else None


@functools.cache
def _lab_transform() -> ImageCms.ImageCmsTransform:
    return _build_transform(ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")), "LAB")


def _build_transform(profile: ImageCms.ImageCmsProfile, mode: str) -> ImageCms.ImageCmsTransform:
    flags = ImageCms.Flags.NOCACHE  # lets threads share the transform
    if mode == "L":
        flags |= ImageCms.Flags.NOOPTIMIZE  # the optimised tables are too coarse for dark greys
    return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)


def depth_of(image: Image.Image) -> Depth:
    """Of a newly opened file. It needs no pixels."""
    if image.mode == "F" or _is_signed(image) or _bits(image) == 32:
        return "unstated"
    return "stated" if image.mode.startswith("I") or _DEEP_COLOUR.fullmatch(raw_mode(image)) else "plain"


def stored_values(image: Image.Image) -> tuple[np.ndarray, int | None]:
    """Decodes a newly opened deep file, without its alpha. Also gives the value of white, if the file states it."""
    if image.mode.startswith("RGB"):
        low = _low_bytes(image)
        return (np.asarray(image).astype(np.uint16) << 8 | low)[..., :3], 65535
    values = np.asarray(image)
    if depth_of(image) == "stated":
        return values, 2 ** _bits(image) - 1
    if image.mode == "L":  # Pillow heeds neither the sign of bytes, nor the lack of one in 32 bits
        return values.view(np.int8), None
    return values.view(np.uint32) if image.mode == "I" and not _is_signed(image) else values, None


def raw_mode(image: Image.Image) -> str:
    """Pillow's name for how a PNG or a TIFF stores its pixels. Decoding forgets it."""
    tiles = getattr(image, "tile", None)
    if not tiles or image.format not in ("PNG", "TIFF"):
        return ""
    return str(tiles[0].args if image.format == "PNG" else tiles[0].args[0])


def _low_bytes(image: Any) -> np.ndarray:
    """Pillow keeps the high byte of 16-bit colour. Told the opposite byte order, it keeps the low one."""
    stored = raw_mode(image)
    swapped = stored[:-1] + _OTHER_BYTE[stored[-1]]
    twin: Any = Image.open(io.BytesIO(image.fp.getvalue()), formats=[image.format])
    twin.tile = [
        tile._replace(args=swapped if image.format == "PNG" else (swapped, *tile.args[1:])) for tile in twin.tile
    ]
    return np.asarray(twin)


def _bits(image: Image.Image) -> int:
    return getattr(image, "tag_v2", {}).get(_TIFF_BITS, (16,))[0]


def _is_signed(image: Image.Image) -> bool:
    return getattr(image, "tag_v2", {}).get(_TIFF_SAMPLE_FORMAT, (1,))[0] == 2
