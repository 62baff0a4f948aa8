"""R3GAN's two mirrored residual networks: no styles, noise or norms, and weights that are used as they are stored.

Both count their stages from the starting grid up, so a stage keeps its name at any size of picture.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Tensor, nn

from dnnlib.ops.activation import SLOPE, activate
from dnnlib.ops.conv import conv2d
from dnnlib.ops.fir import double, halve
from dnnlib.ops.modes import channels_last
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_BLOCKS_PER_LEVEL, MAX_CHANNELS, MAX_LATENT
from training.networks.interfaces import FeatureLayer, LatentGenerator, SamplingOptions
from training.networks.layers import Conv, Init, Layer, Linear, PerSampleCritic
from training.networks.levels import BaseNetworkConfig, Level, levels_of

EXPANSION = 2  # a block is this much wider inside


@dataclass(frozen=True)
class NetworkConfig(BaseNetworkConfig):
    """Lists go by stage, from the starting grid up. The learning rate is the one at the start."""

    cbase: int = setting(24576, low=1, shape=True)
    cmax: int = setting(768, low=1, high=MAX_CHANNELS, shape=True)
    widths: tuple[int, ...] = setting((), low=1, high=MAX_CHANNELS, shape=True)  # further stages follow cbase and cmax
    # In these two, the last value serves all further stages.
    blocks: tuple[int, ...] = setting((2,), low=1, high=MAX_BLOCKS_PER_LEVEL, shape=True)
    group_channels: tuple[int, ...] = setting((16,), low=1, high=MAX_CHANNELS, shape=True)  # at most


@dataclass(frozen=True)
class GeneratorConfig(NetworkConfig):
    z_dim: int = setting(64, low=1, high=MAX_LATENT, shape=True)  # a label's embedding is as wide


def _linear(inputs: int, outputs: int, gain: float = 1.0) -> Linear:
    return Linear(inputs, outputs, bias=False, init=Init("scaled", gain))


def _pointwise(inputs: int, outputs: int, gain: float = 1.0) -> Conv:
    return Conv(inputs, outputs, 1, bias=False, init=Init("scaled", gain))


def _grid(level: Level, init: Init) -> Layer:
    """One weight for each value of the starting grid: [C, H, W]."""
    return Layer((level.channels, level.height, level.width), level.channels, bias=False, init=init)


class ActivatedConv(Conv):
    def __init__(self, inputs: int, outputs: int, kernel: int, group_channels: int, gain: float) -> None:
        super().__init__(inputs, outputs, kernel, groups=inputs // group_channels, init=Init("scaled", gain))

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self._cast(x.dtype)
        return activate(conv2d(x, weight, padding=self.padding, groups=self.groups), bias)


class Block(nn.Module):
    """It starts as the identity. `depth` counts the whole network's blocks, and damps their first steps to match."""

    def __init__(self, width: int, most_in_group: int, depth: int) -> None:
        super().__init__()
        inner, gain = EXPANSION * width, math.sqrt(2 / (1 + SLOPE**2)) / depth**0.25
        group_channels = next(count for count in range(min(most_in_group, inner), 0, -1) if inner % count == 0)
        self.widen = ActivatedConv(width, inner, 1, width, gain)
        self.filter = ActivatedConv(inner, inner, 3, group_channels, gain)
        self.narrow = _pointwise(inner, width, 0.0)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.narrow(self.filter(self.widen(x)))


class Stage(nn.Module):
    """The blocks at one size. `link` changes the width to or from the next smaller stage's, at the smaller size."""

    def __init__(self, blocks: Sequence[Block], link: nn.Module, dtype: torch.dtype | None) -> None:
        super().__init__()
        self.blocks, self.link, self.dtype = nn.Sequential(*blocks), link, dtype


def _stages(
    config: NetworkConfig, shape: DataShape, low_dtype: torch.dtype | None, *, upwards: bool
) -> tuple[Sequence[Stage], list[Level]]:
    levels, stages = levels_of(shape, config.cbase, config.cmax), nn.ModuleList()
    for index, width in enumerate(config.widths[: len(levels)]):
        levels[index] = replace(levels[index], channels=width)
    blocks, groups = _for_each(config.blocks, len(levels), 2), _for_each(config.group_channels, len(levels), 16)
    for index, level in enumerate(levels):
        below, width = levels[max(index - 1, 0)].channels, level.channels
        link = nn.Identity() if below == width else _pointwise(below, width) if upwards else _pointwise(width, below)
        own = [Block(width, groups[index], sum(blocks)) for _ in range(blocks[index])]
        stages.append(Stage(own, link, low_dtype if level.low_precision else None))
    return cast(Sequence[Stage], stages), levels


def _for_each(values: Sequence[int], count: int, default: int) -> list[int]:
    return [*values, *[values[-1] if values else default] * count][:count]


class Generator(LatentGenerator):
    accepts = ("trunc",)

    def __init__(self, config: GeneratorConfig, shape: DataShape, low_dtype: torch.dtype | None = None) -> None:
        super().__init__(shape, config.z_dim)
        self.stages, (first, *_, last) = _stages(config, shape, low_dtype, upwards=True)
        self.embed = _linear(shape.label_dim, self.z_dim) if shape.label_dim else None
        self.factors = _linear(self.z_dim * (2 if shape.label_dim else 1), first.channels)
        self.grid = _grid(first, Init("normal"))
        self.to_picture = _pointwise(last.channels, shape.channels)

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        code = z if self.embed is None else torch.cat([z, self.embed(labels)], 1)
        x = channels_last(self.factors(code)[:, :, None, None] * self.grid.weight)
        first, *rest = self.stages
        x = first.blocks(x)
        for stage in rest:
            x = stage.blocks(double(stage.link(x.to(stage.dtype or z.dtype))))
        return self.to_picture(x).to(z.dtype)

    def feature_layers(self) -> list[FeatureLayer]:
        blocks = [block for block in self.modules() if isinstance(block, Block)]
        return [FeatureLayer(block, block.narrow.outputs) for block in blocks]

    def render(self, z: Tensor, labels: Tensor, seeds: Sequence[int], options: SamplingOptions) -> Tensor:
        """There is no average style to draw towards, so truncation shrinks the latent."""
        return self(z if options.trunc is None else z * options.trunc, labels)


class Discriminator(PerSampleCritic):
    """It has no last bias, which would cancel between a real and its fake."""

    def __init__(self, config: NetworkConfig, shape: DataShape, low_dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.stages, (first, *_, last) = _stages(config, shape, low_dtype, upwards=False)
        self.from_picture = _pointwise(shape.channels, last.channels)
        self.grid = _grid(first, Init("scaled"))
        self.out = _linear(first.channels, first.channels if shape.label_dim else 1)
        self.embed = (
            _linear(shape.label_dim, first.channels, 1 / math.sqrt(first.channels)) if shape.label_dim else None
        )

    def forward(self, pictures: Tensor, labels: Tensor) -> Tensor:
        last, *rest = self.stages
        x = self.from_picture(channels_last(pictures.to(rest[-1].dtype or pictures.dtype)))
        for stage in reversed(rest):
            x = stage.link(halve(stage.blocks(x.to(stage.dtype or pictures.dtype))))
        x = last.blocks(x.to(pictures.dtype))
        features = self.out((x * self.grid.weight).sum((2, 3)))  # [N, C], or [N, 1] without labels
        return features[:, 0] if self.embed is None else (features * self.embed(labels)).sum(1)


def transferred(name: str, live: Tensor, found: Tensor | None) -> Tensor | None:
    """For --init-from: the source's tensor of this name, a version of it that fits, or None."""
    if found is None or found.shape == live.shape:
        return found
    if name.endswith(".factors.weight") and len(found) == len(live):
        # Labels came or went. The latent's columns stay, and labels start mute.
        adapted, z_dim = found.new_zeros(live.shape), min(found.shape[1], live.shape[1])
        adapted[:, :z_dim] = found[:, :z_dim]
        return adapted
    # From colour to grey: G gives the mean of its colours, and D sees the grey in all three.
    if name.endswith(".to_picture.weight") and found.shape == (3, *live.shape[1:]) and len(live) == 1:
        return found.mean(0, keepdim=True)
    if name.endswith(".from_picture.weight") and found.shape[:2] == (len(live), 3) and live.shape[1] == 1:
        return found.sum(1, keepdim=True)
    return None
