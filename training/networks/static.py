"""The networks of DCGAN, LSGAN, WGAN-GP and SNGAN."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch.nn.functional as F
from torch import Tensor, nn

from training.data.shape import DataShape
from training.networks.blocks import Design, Discriminator, Generator, ProjectionHead, Stem, Unit, flattened
from training.networks.interfaces import FeatureLayer
from training.networks.layers import (
    DEFAULT_INIT,
    SMALL_NORMAL,
    ZEROS,
    Conv,
    ConvTranspose,
    DoublingConv,
    HalvingConv,
    Init,
    Linear,
    enlarged,
    shrunk,
)
from training.networks.levels import Level

GAIN_SPREAD = 0.02


class DCGANGenerator(Generator):
    def __init__(self, shape: DataShape, z_dim: int, design: Design, init: Init = SMALL_NORMAL) -> None:
        super().__init__(shape, z_dim, design)
        levels = design.levels(shape)[:-1]
        options: dict[str, Any] = {"bias": design.bias, "init": init}
        self.add_unit(Stem(z_dim + shape.label_dim, levels[0], **options), GAIN_SPREAD)
        for below, level in itertools.pairwise(levels):
            self.add_unit(ConvTranspose(below.channels, level.channels, 4, 2, **options), GAIN_SPREAD)
        self.layers.append(ConvTranspose(levels[-1].channels, shape.channels, 4, 2, init=init))


class DCGANDiscriminator(Discriminator):
    """Without batch norm it keeps samples apart, and runs under `torch.func.vmap` within `stock_ops`."""

    def __init__(self, shape: DataShape, design: Design, init: Init = SMALL_NORMAL) -> None:
        super().__init__(design)
        levels = design.levels(shape)[-2::-1]
        for inputs, outputs in itertools.pairwise([shape.channels, *(level.channels for level in levels)]):
            self.add_unit(inputs, outputs, 4, GAIN_SPREAD, stride=2, init=init)
        self.verdict = ProjectionHead(levels[-1].values, shape.label_dim, design, init)


def _levels(shape: DataShape, design: Design) -> list[Level]:
    """These networks start one size above the others, at 8×8, unless that is the pictures' size."""
    levels = design.levels(shape)
    return levels[1:] if len(levels) > 2 else levels


class LSGANGenerator(Generator):
    def __init__(self, shape: DataShape, z_dim: int, design: Design) -> None:
        super().__init__(shape, z_dim, design)
        levels = _levels(shape, design)
        conv = partial(ConvTranspose, kernel=3, bias=design.bias, init=SMALL_NORMAL)
        self.add_unit(Stem(z_dim + shape.label_dim, levels[0], init=SMALL_NORMAL))
        for below, level in itertools.pairwise(levels):
            self.add_unit(conv(below.channels, level.channels, stride=2))
            if level not in levels[-2:]:
                self.add_unit(conv(level.channels, level.channels))
        self.layers.append(ConvTranspose(levels[-1].channels, shape.channels, 3, init=SMALL_NORMAL))


class LSGANDiscriminator(Discriminator):
    def __init__(self, shape: DataShape, design: Design) -> None:
        super().__init__(design)
        levels = _levels(shape, design)[-2::-1]
        for inputs, outputs in itertools.pairwise([shape.channels, *(level.channels for level in levels)]):
            self.add_unit(inputs, outputs, 5, stride=2, init=SMALL_NORMAL)
        self.verdict = ProjectionHead(levels[-1].values, shape.label_dim, design, SMALL_NORMAL)


class WGANGPGenerator(Generator):
    def __init__(self, shape: DataShape, z_dim: int, design: Design) -> None:
        super().__init__(shape, z_dim, design)
        levels = design.levels(shape)
        self.add_unit(Stem(z_dim + shape.label_dim, levels[0]))
        for index, level in enumerate(levels):
            if index:
                self.add_unit(DoublingConv(levels[index - 1].channels, level.channels, bias=design.bias))
            self.add_unit(Conv(level.channels, level.channels, 3, bias=design.bias))
        self.layers.append(Conv(levels[-1].channels, shape.channels, 1))


class Halving(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return shrunk(x)


class WGANGPDiscriminator(Discriminator):
    def __init__(self, shape: DataShape, design: Design) -> None:
        super().__init__(design)
        levels = design.levels(shape)[::-1]
        self.add_unit(shape.channels, levels[0].channels, 1)
        for above, level in itertools.pairwise(levels):
            self.add_unit(above.channels, above.channels, 3)
            self.add_unit(above.channels, level.channels, 3)
            self.layers.append(Halving())
        grid = levels[-1]
        self.dense = Unit(Linear(grid.values, grid.channels, spectral=design.spectral))
        self.verdict = ProjectionHead(grid.channels, shape.label_dim, design, DEFAULT_INIT)

    def features(self, x: Tensor) -> Tensor:
        return self.dense(flattened(x))


XAVIER, BEFORE_RELU = Init("xavier"), Init("xavier", math.sqrt(2))
SMALL_LEVELS = 4  # up to 32×32, D stops halving at 8×8


class ConditionalNorm(nn.Module):
    """With labels, they give the norm's gain and bias."""

    def __init__(self, channels: int, label_dim: int, design: Design) -> None:
        super().__init__()
        self.norm = design.make_norm(channels, tracked=True, affine=not label_dim)
        self.affine = Linear(label_dim, 2 * channels, bias=False, init=ZEROS) if label_dim else None

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        x = self.norm(x)
        if self.affine is None:
            return x
        gain, bias = self.affine(labels)[:, :, None, None].chunk(2, 1)  # [N, C, 1, 1] each
        return bias.to(x.dtype).addcmul(x, (1 + gain).to(x.dtype))


class GeneratorBlock(nn.Module):
    """Shortcuts carry a bias unchanged to the next norm, so under batch norm no layer here has one."""

    def __init__(self, inputs: int, outputs: int, label_dim: int, design: Design) -> None:
        super().__init__()
        self.norm0 = ConditionalNorm(inputs, label_dim, design)
        self.conv0 = DoublingConv(inputs, outputs, bias=design.bias, init=BEFORE_RELU)
        self.norm1 = ConditionalNorm(outputs, label_dim, design)
        self.conv1 = Conv(outputs, outputs, 3, bias=design.bias, init=BEFORE_RELU)
        self.skip = Conv(inputs, outputs, 1, bias=False, init=XAVIER)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        y = self.conv0(F.relu(self.norm0(x, labels)))
        return self.conv1(F.relu(self.norm1(y, labels))) + enlarged(self.skip(x))


class SNGANGenerator(Generator):
    def __init__(self, shape: DataShape, z_dim: int, design: Design) -> None:
        super().__init__(shape, z_dim, design)
        levels = design.levels(shape)
        self.stem = Stem(z_dim, levels[0], init=XAVIER)
        self.blocks = nn.ModuleList(
            GeneratorBlock(below.channels, level.channels, shape.label_dim, design)
            for below, level in itertools.pairwise(levels)
        )
        self.norm = design.make_norm(levels[-1].channels, tracked=True)
        self.out = Conv(levels[-1].channels, shape.channels, 3, init=XAVIER)

    def paint(self, z: Tensor, labels: Tensor) -> Tensor:
        x = self.stem(z)
        for block in self.blocks:
            x = block(x, labels)
        return self.out(F.relu(self.norm(x)))

    def feature_layers(self) -> list[FeatureLayer]:
        return [FeatureLayer(block, block.skip.outputs) for block in self.blocks if isinstance(block, GeneratorBlock)]


class DiscriminatorBlock(nn.Module):
    """The first block gets the picture itself, and does not rectify it."""

    def __init__(self, inputs: int, outputs: int, design: Design, *, halves: bool, first: bool) -> None:
        super().__init__()
        self.halves, self.first = halves, first
        hidden, spectral = outputs if first else inputs, design.spectral
        conv = Conv(inputs, hidden, 3, bias=design.bias, init=BEFORE_RELU, spectral=spectral)
        self.conv0 = Unit(conv, design.make_norm(hidden), 0)
        second = HalvingConv if halves else partial(Conv, kernel=3)
        self.conv1 = second(hidden, outputs, init=BEFORE_RELU, spectral=spectral)
        self.skip = Conv(inputs, outputs, 1, bias=False, init=XAVIER, spectral=spectral) if halves else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv1(self.conv0(x if self.first else F.relu(x)))
        return y + self.skip(shrunk(x) if self.halves else x)


class SNGANDiscriminator(Discriminator):
    def __init__(self, shape: DataShape, design: Design) -> None:
        super().__init__(design)
        levels = design.levels(shape)
        stop = 1 if 2 < len(levels) <= SMALL_LEVELS else 0
        widths = [shape.channels, *(level.channels for level in reversed(levels[stop:-1]))]
        for inputs, outputs in itertools.pairwise(widths):
            self.layers.append(DiscriminatorBlock(inputs, outputs, design, halves=True, first=not self.layers))
        for _ in range(1 + stop):
            self.layers.append(DiscriminatorBlock(widths[-1], widths[-1], design, halves=False, first=False))
        self.verdict = ProjectionHead(widths[-1], shape.label_dim, design, XAVIER)

    def features(self, x: Tensor) -> Tensor:
        return F.relu(x).sum((2, 3))


Architecture = Literal["dcgan", "lsgan", "wgan-gp", "sngan"]
ARCHITECTURES: dict[Architecture, tuple[Callable[..., Generator], Callable[..., Discriminator]]] = {
    "dcgan": (DCGANGenerator, DCGANDiscriminator),
    "lsgan": (LSGANGenerator, LSGANDiscriminator),
    "wgan-gp": (WGANGPGenerator, WGANGPDiscriminator),
    "sngan": (SNGANGenerator, SNGANDiscriminator),
}
