"""CycleGAN's two residual generators."""

from collections import OrderedDict
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_CHANNELS, MAX_LAYERS
from training.networks.interfaces import Translator
from training.networks.layers import SMALL_NORMAL, Conv, ConvTranspose
from training.networks.levels import BaseNetworkConfig
from training.networks.norms import GroupNorm
from training.networks.patchgan import SMALLEST_SIDE, cut_like, extended, width_at


@dataclass(frozen=True)
class GeneratorConfig(BaseNetworkConfig):
    cmax: int = setting(256, low=1, high=MAX_CHANNELS, shape=True)
    blocks: int = setting(9, low=1, high=MAX_LAYERS, shape=True)


def plain_instance_norm(channels: int) -> nn.Module:
    return GroupNorm(channels, channels, affine=False)


class MirroredConv(Conv):
    """Pads by reflection."""

    def __init__(self, inputs: int, outputs: int, kernel: int, *, bias: bool = False) -> None:
        super().__init__(inputs, outputs, kernel, padding=0, bias=bias, init=SMALL_NORMAL)
        self.margin = kernel // 2

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(F.pad(x, [self.margin] * 4, mode="reflect"))


def normalised(conv: Conv | ConvTranspose) -> nn.Module:
    return nn.Sequential(OrderedDict(conv=conv, norm=plain_instance_norm(conv.outputs)))


class Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (normalised(MirroredConv(channels, channels, 3)) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.relu(self.first(x)))


class Generator(nn.Module):
    def __init__(self, config: GeneratorConfig, channels: int, low_dtype: torch.dtype) -> None:
        super().__init__()
        widths = [width_at(level, config) for level in range(3)]
        self.first = normalised(MirroredConv(channels, widths[0], 7))
        self.down = nn.ModuleList(
            normalised(Conv(widths[level], widths[level + 1], 3, 2, bias=False, init=SMALL_NORMAL)) for level in (0, 1)
        )
        self.blocks = nn.Sequential(*(Block(widths[2]) for _ in range(config.blocks)))
        self.up = nn.ModuleList(
            normalised(ConvTranspose(widths[level + 1], widths[level], 3, 2, bias=False, init=SMALL_NORMAL))
            for level in (1, 0)
        )
        self.last = MirroredConv(widths[0], channels, 7, bias=True)
        self.low_dtype = low_dtype

    def forward(self, pictures: Tensor) -> Tensor:
        x = pictures.to(self.low_dtype)
        for layer in (self.first, *self.down):
            x = F.relu(layer(x))
        x = self.blocks(x)
        for layer in self.up:
            x = F.relu(layer(x))
        return self.last(cut_like(x, pictures)).to(pictures.dtype).tanh()  # halving rounded odd sides up


class Generators(Translator):
    """Domain a is --data, and b is --data-b."""

    directions = ("a2b", "b2a")

    def __init__(self, config: GeneratorConfig, shape: DataShape, low_dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.shape = shape
        self.a2b, self.b2a = (Generator(config, shape.channels, low_dtype) for _ in range(2))

    def into(self, domain: str) -> Generator:
        return self.b2a if domain == "a" else self.a2b

    def translate(self, pictures: Tensor, direction: str, seed: int) -> Tensor:
        return cut_like(self.get_submodule(direction)(extended(pictures, SMALLEST_SIDE)), pictures)
