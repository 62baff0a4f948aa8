"""What the static GANs and PGGAN are made of."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.ops.activation import SLOPE
from dnnlib.ops.modes import channels_last
from training.data.shape import DataShape
from training.networks.interfaces import FeatureLayer, LatentGenerator
from training.networks.layers import Conv, Init, Layer, Linear
from training.networks.levels import Level, levels_of
from training.networks.norms import BatchNorm, GroupNorm

Norm = Literal["batch", "layer", "none"]


@dataclass(frozen=True)
class Design:
    """The choices that every architecture leaves open."""

    cbase: int
    cmax: int
    norm: Norm = "none"
    group: int = 8  # of batch norm
    spectral: bool = False  # for D
    logit_bias: bool = True  # for D; the Wasserstein loss gives it no gradient
    activation_dtype: torch.dtype | None = None  # None: that of the inputs

    @property
    def bias(self) -> bool:
        """Whether a layer before the norm has one."""
        return self.norm != "batch"

    def levels(self, shape: DataShape) -> list[Level]:
        return levels_of(shape, self.cbase, self.cmax)

    def make_norm(self, channels: int, tracked: bool = False, **options: Any) -> nn.Module:
        if self.norm == "batch":
            return BatchNorm(channels, self.group, tracked=tracked, **options)
        if self.norm == "layer":
            return GroupNorm(channels, 1, **options)
        return nn.Identity()


class Unit(nn.Module):
    """A layer, its norm, and a ReLU with this slope below zero."""

    def __init__(self, layer: Layer, norm: nn.Module | None = None, slope: float = SLOPE) -> None:
        super().__init__()
        self.layer, self.norm, self.slope = layer, norm or nn.Identity(), slope

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.layer(x))
        return F.leaky_relu(x, self.slope) if self.slope else F.relu(x)


class Stem(Linear):
    """From vectors to the first feature maps."""

    def __init__(self, inputs: int, level: Level, **options: Any) -> None:
        super().__init__(inputs, level.values, **options)
        self.level, self.channels = level, level.channels

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).unflatten(1, (self.level.height, self.level.width, -1)).permute(0, 3, 1, 2)


def flattened(x: Tensor) -> Tensor:
    """[N, C, H, W] to [N, HWC], which copies nothing in channels-last."""
    return x.permute(0, 2, 3, 1).flatten(1)


def with_labels(z: Tensor, labels: Tensor) -> Tensor:
    """A one-hot label gets the length of z. At length 1, G would long overlook it."""
    return torch.cat([z, labels.to(z.dtype) * math.sqrt(z.shape[1])], 1)


class ProjectionHead(nn.Module):
    """From features [N, F] to logits [N]. With labels, it adds the features' projection on the label's vector."""

    def __init__(self, features: int, label_dim: int, design: Design, init: Init) -> None:
        super().__init__()
        self.logit = Linear(features, 1, bias=design.logit_bias, init=init, spectral=design.spectral)
        self.projection = (
            Linear(features, label_dim, bias=False, init=init, spectral=design.spectral) if label_dim else None
        )

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        logits = self.logit(features)[:, 0]
        return logits if self.projection is None else logits + (self.projection(features) * labels).sum(1)


class Generator(LatentGenerator):
    """By default the labels are joined to z, and `layers` turn that into a picture before its tanh."""

    def __init__(self, shape: DataShape, z_dim: int, design: Design) -> None:
        super().__init__(shape, z_dim)
        self.design, self.layers = design, nn.Sequential()

    def add_unit(self, layer: Layer, gain_spread: float = 0.0) -> None:
        self.layers.append(Unit(layer, self.design.make_norm(layer.channels, tracked=True, gain_spread=gain_spread), 0))

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        """z: [N, z_dim]; labels: [N, label_dim], where label_dim may be 0."""
        return self.paint(z.to(self.design.activation_dtype or z.dtype), labels).to(z.dtype).tanh()

    def paint(self, z: Tensor, labels: Tensor) -> Tensor:
        return self.layers(with_labels(z, labels))

    def feature_layers(self) -> list[FeatureLayer]:
        return [FeatureLayer(unit, unit.layer.channels) for unit in self.layers if isinstance(unit, Unit)]


class Discriminator(nn.Module):
    """`layers` turn a picture into the features that `verdict`, as snapshots name the head, judges."""

    verdict: ProjectionHead

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design, self.layers = design, nn.Sequential()

    def add_unit(self, inputs: int, outputs: int, kernel: int, gain_spread: float = 0.0, **options: Any) -> None:
        """A convolution. The one that reads the picture has no norm."""
        design, is_first = self.design, not self.layers
        conv = Conv(inputs, outputs, kernel, bias=is_first or design.bias, spectral=design.spectral, **options)
        self.layers.append(Unit(conv, None if is_first else design.make_norm(outputs, gain_spread=gain_spread)))

    def forward(self, pictures: Tensor, labels: Tensor) -> Tensor:
        """One logit per picture: [N]."""
        x = self.layers(channels_last(pictures.to(self.design.activation_dtype or pictures.dtype)))
        return self.verdict(self.features(x.to(pictures.dtype)), labels)

    def features(self, x: Tensor) -> Tensor:
        return flattened(x)
