"""How a picture is cropped, resized and padded to the size of a data set."""

import math
from dataclasses import dataclass

from PIL import Image

from training.data.decode import Decoded

_NOTICEABLE_STRETCH = 1.02

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class Fit:
    """The part `crop` is resized to `size`, and centred on `canvas`."""

    crop: tuple[int, int, int, int]  # left, top, width, height
    size: Size
    canvas: Size
    stretched: bool = False

    @property
    def shrinkage(self) -> float:
        """Below 1 if the picture is enlarged along either side."""
        return min(self.crop[2] / self.size[0], self.crop[3] / self.size[1])


def canvas_size(target: Size, transform: str | None) -> Size:
    return (target[0], target[0]) if transform == "center-crop-wide" else target


def plan_fit(source: Size, target: Size, transform: str | None) -> Fit | None:
    """None for a picture that `center-crop-wide` leaves out as too small."""
    width, height = source
    excess_width = width * target[1] / (height * target[0])  # above 1 if wider than the target
    if transform is None:
        return Fit((0, 0, *source), target, target, max(excess_width, 1 / excess_width) > _NOTICEABLE_STRETCH)
    if transform == "pad":
        return Fit((0, 0, *source), _largest_inside(target, like=source), target)
    if transform == "center-crop-wide" and (width < target[0] or round(target[0] * height / width) < target[1]):
        return None
    kept = _largest_inside(source, like=target)
    return Fit(((width - kept[0]) // 2, (height - kept[1]) // 2, *kept), target, canvas_size(target, transform))


def apply_fit(decoded: Decoded, fit: Fit, resize_filter: str, border: tuple[int, ...]) -> Image.Image:
    """`border` is the RGBA colour around a picture that does not fill its canvas."""
    image, reduction, left, top = decoded
    left, top = left + fit.crop[0] / reduction, top + fit.crop[1] / reduction
    right, bottom = left + fit.crop[2] / reduction, top + fit.crop[3] / reduction
    # Cropping first keeps the filter from seeing beyond the edge.
    whole = (math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))
    if whole != (0, 0, *image.size):
        image = image.crop(whole)
    if image.size != fit.size:
        box = (left - whole[0], top - whole[1], right - whole[0], bottom - whole[1])
        image = image.resize(fit.size, Image.Resampling[resize_filter.upper()], box)
    if fit.size == fit.canvas:
        return image
    canvas = Image.new("RGBA", fit.canvas, border)
    canvas = canvas if image.mode == "RGBA" else canvas.convert(image.mode)
    canvas.paste(image, ((fit.canvas[0] - fit.size[0]) // 2, (fit.canvas[1] - fit.size[1]) // 2))
    return canvas


def _largest_inside(bounds: Size, like: Size) -> Size:
    if bounds[0] * like[1] > bounds[1] * like[0]:
        return max(1, round(bounds[1] * like[0] / like[1])), bounds[1]
    return bounds[0], max(1, round(bounds[0] * like[1] / like[0]))
