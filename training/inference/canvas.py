"""Any network's pictures on a canvas of any size: extended where the network can, then cropped and resized."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from dnnlib.images import to_pillow
from training.data.shape import DataShape
from training.networks.interfaces import Sampler, SamplingOptions

MOST_EXTENSION = 4  # times the network's own side; it bounds the memory, and the rest is cropped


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
    if not (options.size and G.extends) or options.fit != "extend":
        return 1, 1
    wider = options.size[0] * G.shape.height / (options.size[1] * G.shape.width)
    return min(max(wider, 1), MOST_EXTENSION), min(max(1 / wider, 1), MOST_EXTENSION)


@contextlib.contextmanager
def replacing_output(module: nn.Module, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Only for this thread, since the studio draws with one network on several."""
    thread = threading.get_ident()
    with module.register_forward_hook(lambda _, __, maps: change(maps) if threading.get_ident() == thread else None):
        yield


def extended(G: Sampler, options: SamplingOptions) -> contextlib.AbstractContextManager[None]:
    """While this is open, the network draws in about the shape of the canvas."""
    across, down = _extension(G, options)
    if across == down:
        return contextlib.nullcontext()
    return replacing_output(
        G.feature_layers()[0].module, lambda maps: _lengthened(_lengthened(maps, 3, across), 2, down)
    )


def _lengthened(maps: Tensor, axis: int, factor: float) -> Tensor:
    """Repeats the inner rows or columns. The outer ones stay outside, where the network has learned to draw edges."""
    length = maps.shape[axis]
    if length < 3:
        return maps
    inner = 1 + torch.arange(round(length * factor) - 2) % (length - 2)
    order = torch.cat([torch.tensor([0]), inner, torch.tensor([length - 1])])
    return maps.index_select(axis, order.to(maps.device))


def on_canvas(picture: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    """uint8 [H, W, C]. The largest middle part that has the canvas's shape fills it, so nothing is stretched."""
    if size in (None, picture.shape[1::-1]):
        return picture
    assert size
    return np.atleast_3d(np.asarray(ImageOps.fit(to_pillow(picture), size, Image.Resampling.LANCZOS)))
