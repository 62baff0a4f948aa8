"""How a picture is cropped, resized and padded to the size of a data set."""

import math
from dataclasses import dataclass

from PIL import Image

from training.data.decode import Decoded

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class Fit:
    """The part `crop` is resized to `size`, and centred on `canvas`."""

    crop: tuple[int, int, int, int]  # left, top, width, height
    size: Size
    canvas: Size

    @property
    def shrinkage(self) -> float:
        """Below 1 if the picture is enlarged along either side."""
        return min(self.crop[2] / self.size[0], self.crop[3] / self.size[1])

    def loss(self, source: Size, transform: str | None) -> float:
        """The share of the canvas that is padding, or else of the picture that is cut off or squeezed away."""
        if transform == "pad":
            return 1 - math.prod(self.size) / math.prod(self.canvas)
        kept = _largest_inside(source, like=self.size)
        return 1 - math.prod(kept) / math.prod(source)


def canvas_size(target: Size, transform: str | None) -> Size:
    return (target[0], target[0]) if transform == "center-crop-wide" else target


def plan_fit(source: Size, target: Size, transform: str | None, zoom: int | None = None) -> Fit | None:
    """None for a picture that `center-crop-wide` leaves out as too small. `zoom` is the side of a cell of pixel art."""
    width, height = source
    if transform == "stretch":
        return Fit((0, 0, *source), target, target)
    if transform == "pad":
        if zoom and (factor := min(target[0] * zoom // width, target[1] * zoom // height)):  # so that cells stay equal
            return Fit((0, 0, *source), (max(1, width * factor // zoom), max(1, height * factor // zoom)), target)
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
