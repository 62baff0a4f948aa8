"""The options and batches of sampling, and images to pixels as NVIDIA's tools round them."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.images import Sheet
from training.data.shape import DataShape
from training.inference.canvas import drawn_shape, extended, on_canvas
from training.inference.options import LARGEST_SIDE, Fit
from training.networks.interfaces import LatentSampler, NoiseMode, Sampler, SamplingOptions, StyleSampler, Translator

T = TypeVar("T")
BATCH_PIXELS = 1 << 18
MOST_PIXELS = 1 << 28  # of a picture, or of a grid of them
_NEEDS: dict[object, str] = {
    Sampler: "a network that makes pictures from seeds",
    LatentSampler: "a network whose picture follows from one latent vector",
    StyleSampler: "a generator that has styles",
    Translator: "a network that turns pictures into pictures",
}


def required(kind: Callable[..., T], network: object, user: str) -> T:
    """`user` is the command or flag that needs a network of this kind. The error names the commands that do apply."""
    if isinstance(network, cast(type, kind)):
        return cast(T, network)
    if isinstance(network, Translator):
        use = "It turns pictures into pictures: use `steadygan translate`, and `train --val-data` to measure it."
    else:
        video = "video" if isinstance(network, LatentSampler) else "video --timelapse"
        use = f"These work with it: `steadygan generate`, `{video}`, and `export`."
    raise SteadyGANError(f"{user} needs {_NEEDS[kind]}, and this network is not one. {use}")


def sampling_options(
    G: Sampler,
    size: tuple[int, int] | None = None,
    steps: int | None = None,
    truncation: float = 1.0,
    noise_mode: NoiseMode = "const",
    translate: tuple[float, float] = (0.0, 0.0),
    rotate: float = 0.0,
    fit: Fit | None = None,
) -> SamplingOptions:
    """Refuses what this network would not follow. A flag that asks for no change, such as --rotate=0, always passes."""
    trunc, shift = None if truncation == 1 else truncation, translate if any(translate) else None
    options = SamplingOptions(size, steps, trunc, noise_mode, shift, rotate or None, fit=fit)
    taken = ["size", *G.accepts, *["noise_mode"] * (isinstance(G, StyleSampler) and G.noise_size > 0)]
    for name, value in vars(options).items():
        if value != getattr(SamplingOptions, name) and name not in (*taken, "fit"):
            flag, *own = ("--" + each.replace("_", "-") for each in dict.fromkeys([name, *taken]))
            raise SteadyGANError(f"{flag} does not apply to this network, which takes {', '.join(own)}. Leave it out.")
    _check_canvas(G, size, fit)
    return options


def _check_canvas(G: Sampler, size: tuple[int, int] | None, fit: Fit | None) -> None:
    draws_any_size = "size" in G.accepts
    if fit and (not size or draws_any_size):
        reason = "This network draws at any --size" if size else "No --size was given"
        raise SteadyGANError(f"{reason}, so --fit does not apply. Leave it out.")
    if fit == "extend" and not G.extends:
        raise SteadyGANError("This network cannot extend its canvas. Leave out --fit to crop.")
    if size and max(size) > LARGEST_SIDE and not draws_any_size:
        raise SteadyGANError(f"--size is at most {LARGEST_SIDE:,} pixels a side for this network, not {max(size):,}.")
    if size and size[0] * size[1] > MOST_PIXELS:
        raise SteadyGANError(
            f"A picture of {size[0]}x{size[1]} is too large: the limit is {MOST_PIXELS:,} pixels. "
            "Give a smaller --size."
        )


def fitted(images: Tensor, shape: DataShape) -> Tensor:
    """A network that is still growing makes smaller pictures than its data has."""
    size = shape.height, shape.width
    return images if images.shape[2:] == size else F.interpolate(images, size)


def batch_size(shape: DataShape) -> int:
    return min(max(BATCH_PIXELS // (shape.width * shape.height), 1), 64)


def batches(count: int, shape: DataShape) -> Iterator[slice]:
    size = batch_size(shape)
    return (slice(start, start + size) for start in range(0, count, size))


@torch.no_grad()
def sample(G: Sampler, seeds: Sequence[int], labels: Tensor, options: SamplingOptions) -> Iterator[Tensor]:
    """Images as the network draws them, a batch at a time. labels: [1, label_dim] for all seeds, or a row for each."""
    labels = labels.expand(len(seeds), -1)
    for rows in batches(len(seeds), drawn_shape(G, options)):
        with extended(G, options):
            images = G.sample(seeds[rows], labels[rows], options)
        yield images


@torch.no_grad()
def seed_styles(G: StyleSampler, seeds: Sequence[int], label: Tensor, truncation: float) -> Tensor:
    """[N, num_ws, w_dim], all under one label [1, label_dim]."""
    return G.map(G.latents(seeds), label.expand(len(seeds), -1), truncation)


def seed_points(G: LatentSampler, seeds: Sequence[int], labels: Tensor, options: SamplingOptions) -> Tensor:
    """Their styles, or their latents if the network has none. labels: [1 or N, label_dim]."""
    return seed_styles(G, seeds, labels, truncation_of(options)) if isinstance(G, StyleSampler) else G.latents(seeds)


def truncation_of(options: SamplingOptions) -> float:
    return 1.0 if options.trunc is None else options.trunc


def blank_grid(shape: DataShape, cells: int, columns: int) -> Sheet:
    if cells > (most := MOST_PIXELS // (shape.width * shape.height)):
        raise SteadyGANError(f"A grid of {cells:,} pictures of this size is too large. Ask for at most {most:,}.")
    return Sheet(cells, columns, shape.height, shape.width, shape.channels)


def square_columns(cells: int) -> int:
    return math.ceil(math.sqrt(cells))


def to_images(pictures: np.ndarray, device: torch.device) -> Tensor:
    """uint8 [N, H, W, C] to [N, C, H, W] in −1 … 1."""
    return torch.from_numpy(pictures).to(device).permute(0, 3, 1, 2) / 127.5 - 1


def to_canvas(images: Tensor, size: tuple[int, int] | None) -> Iterator[np.ndarray]:
    """As `to_pixels`, and then at that size. One at a time, since a canvas may be far larger than what was drawn."""
    if images.sum().isnan():  # they would be saved as black
        raise SteadyGANError("The network draws values that are no numbers. Try an earlier snapshot.")
    return (on_canvas(picture, size) for picture in to_pixels(images))


def to_pixels(images: Tensor) -> np.ndarray:
    """[N, C, H, W] in −1 … 1 to uint8 [N, H, W, C]."""
    levels = (images * 127.5 + 128).clamp(0, 255).to(torch.uint8)
    return levels.permute(0, 2, 3, 1).contiguous().cpu().numpy()  # Pillow is slow to gather a strided array
