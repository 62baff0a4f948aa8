"""Any network's pictures on a canvas of any size: extended where the network can, then cropped and resized."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from dnnlib.accumulation import groups_of
from dnnlib.images import to_pillow
from training.data.shape import DataShape
from training.networks.interfaces import Sampler, SamplingOptions

STRIP_PIXELS = 1 << 22
# In multiples of the network's own side. Less is not worth changing the picture for, and more takes much memory.
LEAST_EXTENSION, MOST_EXTENSION = 1.1, 4
_CHANGES: ContextVar[tuple[object, ...]] = ContextVar("changes", default=())


def output_shape(G: Sampler, options: SamplingOptions) -> DataShape:
    width, height = options.size or (G.shape.width, G.shape.height)
    return dataclasses.replace(G.shape, width=width, height=height)


def drawn_shape(G: Sampler, options: SamplingOptions) -> DataShape:
    """About the size at which the network itself draws."""
    if "size" in G.accepts:
        return output_shape(G, options)
    across, down = _extension(G, options)
    return dataclasses.replace(G.shape, width=round(G.shape.width * across), height=round(G.shape.height * down))


def _extension(G: Sampler, options: SamplingOptions) -> tuple[float, float]:
    if not (options.size and G.extends) or options.fit == "crop":
        return 1, 1
    wider = options.size[0] * G.shape.height / (options.size[1] * G.shape.width)
    across, down = (min(factor, MOST_EXTENSION) if factor > LEAST_EXTENSION else 1 for factor in (wider, 1 / wider))
    return across, down


@contextlib.contextmanager
def replacing_output(module: nn.Module, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Only in this context, since the studio draws with one network on several threads."""
    token = _CHANGES.set((*_CHANGES.get(), change))
    try:
        with module.register_forward_hook(lambda _, __, maps: change(maps) if change in _CHANGES.get() else None):
            yield
    finally:
        _CHANGES.reset(token)


def extended(G: Sampler, options: SamplingOptions) -> contextlib.AbstractContextManager[None]:
    """While this is open, the network draws in about the shape of the canvas."""
    across, down = _extension(G, options)
    if across == down:
        return contextlib.nullcontext()
    return replacing_output(
        G.feature_layers()[0].module, lambda maps: _lengthened(_lengthened(maps, 3, across), 2, down)
    )


def _lengthened(maps: Tensor, axis: int, factor: float) -> Tensor:
    """The maps stay whole in the middle, and their two outermost rows or columns take turns on either side.

    So each edge meets the opposite edge, and only the surroundings go on. Repeating inner ones smears the subject.
    """
    length = maps.shape[axis]
    outwards = [(length - 1) * (step % 2) for step in range(math.ceil(length * (factor - 1) / 2))]
    order = torch.tensor([*(length - 1 - each for each in reversed(outwards)), *range(length), *outwards])
    return maps.index_select(axis, order.to(maps.device))


def on_canvas(picture: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    """uint8 [H, W, C]. The largest middle part that has the canvas's shape fills it, so nothing is stretched."""
    height, width, channels = picture.shape
    if size is None or size == (width, height):
        return picture
    scale = min(width / size[0], height / size[1])  # of the picture's pixels in one of the canvas's
    left, top = max(width - scale * size[0], 0) / 2, max(height - scale * size[1], 0) / 2
    lanczos, canvas = Image.Resampling.LANCZOS, np.empty((size[1], size[0], channels), np.uint8)
    image = to_pillow(picture)
    weighted = image.convert("RGBa") if channels == 4 else image  # so that hidden colours do not bleed
    widened = weighted.resize((size[0], height), lanczos, (left, 0, width - left, height))
    for rows in groups_of(range(size[1]), max(STRIP_PIXELS // size[0], 1)):  # at once, it would take three copies
        box = 0, top + scale * rows.start, size[0], min(top + scale * rows.stop, height)
        strip = widened.resize((size[0], len(rows)), lanczos, box).convert(image.mode)
        canvas[rows.start : rows.stop] = np.atleast_3d(np.asarray(strip))
    return canvas
