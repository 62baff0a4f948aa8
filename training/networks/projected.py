"""Projected GAN's discriminator: a frozen projector, and a small trained head for each of its four maps."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.errors import SteadyGANError
from dnnlib.ops.activation import SLOPE
from dnnlib.options import is_word
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_SIDE
from training.networks.layers import Conv, Init, Linear, shrunk
from training.networks.levels import BaseNetworkConfig
from training.networks.norms import BatchNorm, GroupNorm
from training.networks.pretrained.backbone import PRETRAINED, RANDOM, STRIDES, TRANSFERRED, Backbone

SMALLEST_AUTO_SIZE = 224
EMBEDDING_DIM, CLASS_DIM = 128, 64
PATCH = 4  # cells of the last grid behind one logit, along each side
GROUP_CHANNELS = 16  # that a group norm sees together, where the width is a multiple of it


@dataclass(frozen=True)
class DiscriminatorConfig(BaseNetworkConfig):
    backbone: str = setting("tf_efficientnet_lite0", shape=True)  # a name in timm
    backbone_weights: str = setting(PRETRAINED, fixed=True)  # one of the three words above, or a safetensors file
    # The shorter side. None: the data's, but at least 224.
    input_size: int | None = setting(None, low=32, high=MAX_SIDE, fixed=True)
    separable: bool = setting(False, shape=True)
    norm: Literal["batch", "group"] = setting("batch", fixed=True)

    def __post_init__(self) -> None:
        for word in (PRETRAINED, RANDOM, TRANSFERRED):
            if is_word(self.backbone_weights, word):
                object.__setattr__(self, "backbone_weights", word)


@dataclass(frozen=True)
class CriticConfig:
    backbone: str | None = setting(None, fixed=True)  # a name in timm; None: no pretrained critic
    backbone_weights: str = setting(PRETRAINED, fixed=True)  # or "random", or a safetensors file

    def as_discriminator(self, shape: DataShape) -> DiscriminatorConfig:
        """Light heads that keep samples apart. The backbone sees the pictures at 64 to 224 pixels."""
        size = min(max(min(shape.width, shape.height) // STRIDES[-1] * STRIDES[-1], 64), SMALLEST_AUTO_SIZE)
        return DiscriminatorConfig(**vars(self), input_size=size, norm="group", cbase=4096)


def scale_widths(config: DiscriminatorConfig) -> list[int]:
    """The channels at each of the backbone's strides; by default 64, 128, 256 and 512."""
    return [config.channels_at(1024 // stride) for stride in STRIDES]


def map_widths(config: DiscriminatorConfig) -> list[int]:
    """Scale mixing doubles each map, and gives it the next finer one's width."""
    widths = scale_widths(config)
    return [widths[0], *widths[:-1]]


def input_size(config: DiscriminatorConfig, shape: DataShape) -> tuple[int, int]:
    """The (height, width) at which the backbone sees pictures."""
    unit, shorter = STRIDES[-1], min(shape.width, shape.height)
    if config.input_size and config.input_size % unit:
        raise SteadyGANError(f"discriminator.input_size must be a multiple of {unit}, not {config.input_size}.")
    scale = (config.input_size or max(shorter, SMALLEST_AUTO_SIZE)) / shorter
    return round(shape.height * scale / unit) * unit, round(shape.width * scale / unit) * unit


class Projector(nn.Module):
    """The backbone, then random mixing across channels (CCM) and across scales (CSM)."""

    def __init__(self, config: DiscriminatorConfig, shape: DataShape, dtype: torch.dtype, **backbone: str) -> None:
        """`backbone` are the options of `Backbone`."""
        super().__init__()
        self.size, self.dtype = input_size(config, shape), dtype
        self.backbone = Backbone(config.backbone, **backbone)
        widths = scale_widths(config)
        self.ccm = nn.ModuleList(Conv(*pair, 1) for pair in zip(self.backbone.channels, widths, strict=True))
        self.csm = nn.ModuleList(Conv(*pair, 1) for pair in zip(widths, map_widths(config), strict=True))
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Maps at strides 2, 4, 8 and 16. It keeps the samples apart."""
        images = shrunk(images, images.shape[2] // self.size[0])  # or bilinear shrinking would skip pixels
        if images.shape[2:] != self.size:
            images = F.interpolate(images, self.size, mode="bilinear")
        maps: list[Tensor] = []
        for features, ccm, csm in reversed(
            list(zip(self.backbone(images, self.dtype), self.ccm, self.csm, strict=True))
        ):
            x = ccm(features) + maps[0] if maps else ccm(features)
            # A 1×1 convolution commutes with the doubling, and costs a quarter before it.
            maps.insert(0, F.interpolate(csm(x), scale_factor=2, mode="bilinear", align_corners=True))
        return maps


class Down(nn.Module):
    def __init__(self, config: DiscriminatorConfig, inputs: int, outputs: int, group: int) -> None:
        super().__init__()
        self.depthwise = Conv(inputs, inputs, 3, groups=inputs, bias=False, spectral=True) if config.separable else None
        kernel, stride = (1, 1) if config.separable else (4, 2)
        self.conv = Conv(inputs, outputs, kernel, stride, bias=False, spectral=True)
        groups = 1 if outputs % GROUP_CHANNELS else outputs // GROUP_CHANNELS
        self.norm = BatchNorm(outputs, group) if config.norm == "batch" else GroupNorm(outputs, groups)

    def forward(self, x: Tensor) -> Tensor:
        if self.depthwise is None:
            return F.leaky_relu(self.norm(self.conv(x)), SLOPE)
        return F.avg_pool2d(F.leaky_relu(self.norm(self.conv(self.depthwise(x))), SLOPE), 2)


class Head(nn.Module):
    def __init__(self, config: DiscriminatorConfig, shape: DataShape, widths: Sequence[int], group: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(Down(config, *pair, group) for pair in itertools.pairwise(widths)))
        kernel = min(PATCH, min(input_size(config, shape)) // STRIDES[-1])
        self.out = Conv(widths[-1], CLASS_DIM if shape.label_dim else 1, kernel, padding=0, bias=False, spectral=True)
        self.conditional = bool(shape.label_dim)
        if self.conditional:
            self.embed = Linear(shape.label_dim, EMBEDDING_DIM, bias=False, init=Init("normal"))
            self.project = Linear(EMBEDDING_DIM, CLASS_DIM, init=Init("equalised", math.sqrt(2)))

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        """Logits [N, patches], in the labels' type."""
        patches = self.out(self.blocks(x)).flatten(2).to(labels.dtype)  # [N, 1 or CLASS_DIM, patches]
        if self.conditional:
            classes = F.leaky_relu(self.project(self.embed(labels)), SLOPE)
            patches = patches * classes[:, :, None] / math.sqrt(CLASS_DIM)
        return patches.sum(1)


class Heads(nn.Module):
    """All end on the backbone's coarsest grid, so finer maps get more blocks."""

    def __init__(self, config: DiscriminatorConfig, shape: DataShape, group: int) -> None:
        super().__init__()
        widths = scale_widths(config)
        self.heads = nn.ModuleList(
            Head(config, shape, [inputs, *widths[index:]], group) for index, inputs in enumerate(map_widths(config))
        )

    def forward(self, maps: Sequence[Tensor], labels: Tensor) -> Tensor:
        """Logits [N, all heads' patches]."""
        return torch.cat([head(x, labels) for head, x in zip(self.heads, maps, strict=True)], 1)
