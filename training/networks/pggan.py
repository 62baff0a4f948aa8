"""PGGAN's networks. They hold every stage's layers from the start.

A `fade` is the newest layers' weight, as [N, 1, 1, 1] or a scalar. None leaves out the older path.
"""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.ops.activation import SLOPE
from dnnlib.ops.modes import channels_last
from training.data.shape import DataShape
from training.networks.blocks import Design, ProjectionHead, Stem, Unit, flattened, with_labels
from training.networks.interfaces import FeatureLayer, LatentGenerator
from training.networks.layers import Conv, DoublingConv, HalvingConv, Init, Linear, enlarged, minibatch_stddev, shrunk

HIDDEN, OUTPUT = Init("equalised", math.sqrt(2)), Init("equalised")
EPSILON = 1e-8


def pixel_norm(x: Tensor) -> Tensor:
    """Gives each pixel's channels, or each vector, a mean square of 1."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return (wide * (wide.square().mean(1, keepdim=True) + EPSILON).rsqrt()).to(x.dtype)


class GeneratorBlock(nn.Module):
    def __init__(self, entry: nn.Module, channels: int) -> None:
        super().__init__()
        self.conv0, self.conv1 = entry, Conv(channels, channels, 3, init=HIDDEN)

    def forward(self, x: Tensor) -> Tensor:
        for layer in (self.conv0, self.conv1):
            x = pixel_norm(F.leaky_relu(layer(x), SLOPE))
        return x


class Generator(LatentGenerator):
    """The buffers say how far it has grown, so that its tensors alone are enough to generate."""

    def __init__(self, shape: DataShape, z_dim: int, design: Design) -> None:
        super().__init__(shape, z_dim)
        levels, self.activation_dtype = design.levels(shape), design.activation_dtype
        stem = Stem(z_dim + shape.label_dim, levels[0], init=HIDDEN)
        self.blocks = nn.ModuleList([GeneratorBlock(stem, levels[0].channels)])
        for below, level in itertools.pairwise(levels):
            doubling = DoublingConv(below.channels, level.channels, init=HIDDEN)
            self.blocks.append(GeneratorBlock(doubling, level.channels))
        self.to_picture = nn.ModuleList(Conv(level.channels, shape.channels, 1, init=OUTPUT) for level in levels)
        self.stage = nn.Buffer(torch.zeros(()))
        self.fade = nn.Buffer(torch.ones(()))

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        """At the stage in the buffers, and enlarged to the full size."""
        stage = int(self.stage)
        pictures = self.at_stage(z, labels, stage, self.fade if self.fade < 1 else None)
        return enlarged(pictures, 1 << (len(self.blocks) - 1 - stage))

    def feature_layers(self) -> list[FeatureLayer]:
        grown = [block for block in self.blocks[: int(self.stage) + 1].children() if isinstance(block, GeneratorBlock)]
        return [FeatureLayer(block, block.conv1.outputs) for block in grown]

    def at_stage(self, z: Tensor, labels: Tensor, stage: int, fade: Tensor | None) -> Tensor:
        x = with_labels(pixel_norm(z), labels).to(self.activation_dtype or z.dtype)
        for block in itertools.islice(self.blocks, stage):
            x = block(x)
        pictures = self.to_picture[stage](self.blocks[stage](x)).to(z.dtype)
        return pictures if fade is None else enlarged(self.to_picture[stage - 1](x).to(z.dtype)).lerp(pictures, fade)


class Discriminator(nn.Module):
    """`blocks[s]` leads from stage s + 1 down to stage s."""

    def __init__(self, shape: DataShape, design: Design, mbstd_group: int) -> None:
        super().__init__()
        levels, self.activation_dtype, self.mbstd_group = design.levels(shape), design.activation_dtype, mbstd_group
        self.from_picture = nn.ModuleList(
            Unit(Conv(shape.channels, level.channels, 1, init=HIDDEN)) for level in levels
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(
                Unit(Conv(level.channels, level.channels, 3, init=HIDDEN)),
                Unit(HalvingConv(level.channels, below.channels, init=HIDDEN)),
            )
            for below, level in itertools.pairwise(levels)
        )
        grid = levels[0]
        self.conv = Unit(Conv(grid.channels + 1, grid.channels, 3, init=HIDDEN))
        self.dense = Unit(Linear(grid.values, grid.channels, init=HIDDEN))
        self.verdict = ProjectionHead(grid.channels, shape.label_dim, design, OUTPUT)

    def forward(self, pictures: Tensor, labels: Tensor, stage: int, fade: Tensor | None) -> Tensor:
        """Pictures of the stage's size, to logits [N]."""
        narrow = channels_last(pictures.to(self.activation_dtype or pictures.dtype))
        x = self.from_picture[stage](narrow)
        for below in reversed(range(stage)):
            x = self.blocks[below](x)
            if fade is not None and below == stage - 1:
                x = self.from_picture[below](shrunk(narrow)).lerp(x, fade.to(x.dtype))
        x = self.conv(minibatch_stddev(x.to(pictures.dtype), self.mbstd_group))
        return self.verdict(self.dense(flattened(x)), labels)
