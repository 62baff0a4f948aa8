"""SinGAN's pyramid: each scale's generator and discriminator, and all generators as one network of any size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.errors import SteadyGANError
from dnnlib.ops.activation import SLOPE
from dnnlib.randomness import Key, generator
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_CHANNELS, MAX_UPDATES
from training.networks.interfaces import Sampler, SamplingOptions
from training.networks.layers import SMALL_NORMAL, Conv
from training.networks.levels import BaseNetworkConfig
from training.networks.norms import instance_norm

Size = tuple[int, int]  # height, width
LAYERS = 5  # each takes one pixel off every edge
_FIRST_DIVISOR, _SCALES_PER_DOUBLING = 512, 4


@dataclass(frozen=True)
class PyramidConfig:
    min_side: int = setting(25, low=12, shape=True)  # the coarsest scale's shorter side; D takes 10 pixels off
    max_side: int = setting(250, low=12, shape=True)  # the finest scale's longer side, unless the picture is smaller
    ratio: float = setting(0.75, low=0.1, high=0.95, shape=True)  # of neighbouring scales, at least


@dataclass(frozen=True)
class NetworkConfig(BaseNetworkConfig):
    cmax: int = setting(128, low=1, high=MAX_CHANNELS, shape=True)
    lr: float = setting(0.0005, low=0)
    repeats: int = setting(3, low=1, high=MAX_UPDATES)  # updates in each step


def pyramid_sizes(config: PyramidConfig, shape: DataShape) -> list[Size]:
    """The ratio is raised as far as it takes to meet both ends."""
    shorter, longer = sorted((shape.height, shape.width))
    if shorter < config.min_side:
        raise SteadyGANError(
            f"The picture is {shape.width}x{shape.height}, and the coarsest scale needs {config.min_side} pixels a "
            "side. Enlarge it, or lower pyramid.min_side with --set."
        )
    finest, coarsest = min(config.max_side / longer, 1), config.min_side / shorter
    if finest < coarsest:
        raise SteadyGANError(
            f"At pyramid.max_side={config.max_side}, the {shape.width}x{shape.height} picture's shorter side falls "
            f"below pyramid.min_side={config.min_side}. Use --set=pyramid.max_side={math.ceil(longer * coarsest)} "
            "or more."
        )
    steps = math.ceil(math.log(coarsest / finest, config.ratio) - 1e-9)  # rounding must not add a scale
    zooms = [finest * (coarsest / finest) ** (step / max(steps, 1)) for step in range(steps, -1, -1)]
    return [(round(shape.height * zoom), round(shape.width * zoom)) for zoom in zooms]


def enlarged(pictures: Tensor, size: Size) -> Tensor:
    return F.interpolate(pictures, size, mode="bicubic")


class Level(nn.Module):
    def __init__(self, channels: int, size: Size) -> None:
        super().__init__()
        self.real = nn.Buffer(torch.zeros(1, channels, *size))
        # The coarser scales' reconstruction, enlarged; they are frozen, so it is worked out once.
        self.base = nn.Buffer(torch.zeros(1, channels, *size))

    def take(self, picture: Tensor) -> None:
        self.real.copy_(F.interpolate(picture, self.real.shape[2:], mode="bicubic", antialias=True).clamp(-1, 1))


def scale_width(scale: int, config: NetworkConfig) -> int:
    """Unlike other networks, these grow wider with the picture."""
    return config.channels_at(_FIRST_DIVISOR >> (scale // _SCALES_PER_DOUBLING))


class Stack(nn.Module):
    """Unpadded 3×3 convolutions."""

    def __init__(self, inputs: int, width: int, outputs: int, low_dtype: torch.dtype, *, last_bias: bool) -> None:
        super().__init__()
        widths = [inputs, *[width] * (LAYERS - 1)]
        self.convs = nn.ModuleList(
            Conv(*pair, 3, padding=0, bias=False, init=SMALL_NORMAL) for pair in pairwise(widths)
        )
        self.norms = nn.ModuleList(map(instance_norm, widths[1:]))
        self.last = Conv(width, outputs, 3, padding=0, bias=last_bias, init=SMALL_NORMAL)
        self.width, self.low_dtype = width, low_dtype

    def forward(self, pictures: Tensor, labels: Tensor | None = None) -> Tensor:
        x = pictures.to(self.low_dtype)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = F.leaky_relu(norm(conv(x)), SLOPE)
        return self.last(x).to(pictures.dtype)

    def inherit(self, coarser: "Stack") -> None:
        if coarser.width == self.width:
            self.load_state_dict(coarser.state_dict())


class Refiner(nn.Module):
    """Adds one scale's detail to an enlarged picture."""

    def __init__(self, channels: int, width: int, low_dtype: torch.dtype) -> None:
        super().__init__()
        self.stack = Stack(channels, width, channels, low_dtype, last_bias=True)
        self.noise_weight = nn.Buffer(torch.ones(()))

    def forward(self, base: Tensor, noise: Tensor | None) -> Tensor:
        noisy = base if noise is None else base + self.noise_weight * noise
        return base + self.stack(F.pad(noisy, [LAYERS] * 4)).tanh()


class Generator(Sampler):
    accepts = ("size",)

    def __init__(
        self, config: NetworkConfig, pyramid: PyramidConfig, picture: DataShape, low_dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.sizes = pyramid_sizes(pyramid, picture)
        height, width = self.sizes[-1]
        self.shape = DataShape(width, height, picture.channels)
        self.refiners = [
            Refiner(picture.channels, scale_width(scale, config), low_dtype) for scale in range(len(self.sizes))
        ]
        for scale, refiner in enumerate(self.refiners):
            self.add_module(f"scale{scale}", refiner)
        # The noise from which the coarsest scale reconstructs the picture.
        self.fixed_noise = nn.Buffer(torch.zeros(1, 1, *self.sizes[0]))
        self.scales_trained = nn.Buffer(torch.ones((), dtype=torch.int64))  # the one in training included

    def draw_weights(self, key: Key) -> None:
        self.fixed_noise.copy_(torch.from_numpy(generator(*key).standard_normal(self.fixed_noise.shape)))

    def noise_shapes(self, sizes: Sequence[Size]) -> list[tuple[int, int, int]]:
        return [(self.shape.channels if scale else 1, *size) for scale, size in enumerate(sizes)]

    def noise_size(self, sizes: Sequence[Size]) -> int:
        return sum(map(math.prod, self.noise_shapes(sizes)))

    def forward(self, z: Tensor, sizes: Sequence[Size]) -> Tensor:
        """Through the first scales, at these sizes. z: [N, noise_size]."""
        shapes = self.noise_shapes(sizes)
        noises = z.split([math.prod(shape) for shape in shapes], 1)
        pictures = z.new_zeros(len(z), self.shape.channels, *sizes[0])
        for scale, (noise, shape) in enumerate(zip(noises, shapes, strict=True)):
            base = enlarged(pictures, sizes[scale]) if scale else pictures
            pictures = self.refiners[scale](base, noise.unflatten(1, shape))
        return pictures

    def reconstruct(self, scale: int, base: Tensor) -> Tensor:
        """base: what the coarser scales have reconstructed."""
        return self.refiners[scale](base, None if scale else self.fixed_noise)

    def sample(self, seeds: Sequence[int], labels: Tensor, options: SamplingOptions) -> Tensor:
        """Every scale grows in proportion, so a larger picture holds more patches, and not larger ones."""
        width, height = options.size or (self.shape.width, self.shape.height)
        sizes = [
            (max(round(rows * height / self.shape.height), 1), max(round(columns * width / self.shape.width), 1))
            for rows, columns in self.sizes[: int(self.scales_trained)]
        ]
        pictures = self(self.noise(seeds, "z", self.noise_size(sizes)), sizes)
        return enlarged(pictures, (height, width)).clamp(-1, 1)  # an unfinished pyramid stops short of the size
