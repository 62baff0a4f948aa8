"""DDPM's denoiser. It is a pure function: dropout's noise comes in as an argument."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.ops.modes import channels_last, widened
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_BLOCKS_PER_LEVEL, MAX_CHANNELS, MAX_LAYERS
from training.networks.layers import ZEROS, Conv, Linear
from training.networks.levels import BaseNetworkConfig, doublings_to
from training.networks.norms import EPSILON, GroupNorm

_GROUPS, _SMALLEST_GROUP, _LONGEST_PERIOD = 32, 4, 10_000


@dataclass(frozen=True)
class NetworkConfig(BaseNetworkConfig):
    cbase: int = setting(4096, low=1, shape=True)
    cmax: int = setting(256, low=2, high=MAX_CHANNELS, shape=True)
    blocks: int = setting(3, low=1, high=MAX_BLOCKS_PER_LEVEL, shape=True)  # the way up has one more
    attention_levels: int = setting(2, low=0, high=MAX_LAYERS, shape=True)  # those just above the smallest
    heads: int = setting(4, low=1, shape=True)
    dropout: float = setting(0.3, low=0, high=0.99)
    lr: float = setting(0.0001, low=0)


class Norm(GroupNorm):
    """Narrow layers get fewer groups: a group of one channel would erase its mean, and the bias before it."""

    def __init__(self, channels: int) -> None:
        most = min(_GROUPS, max(1, channels // _SMALLEST_GROUP))
        super().__init__(channels, next(groups for groups in range(most, 0, -1) if channels % groups == 0))

    def forward(self, x: Tensor) -> Tensor:
        """Stays channels-last, which spares two copies, and activations that mix layouts."""
        assert self.weight is not None
        return F.group_norm(x.to(self.weight.dtype), self.groups, self.weight, self.bias, EPSILON).to(x.dtype)


class Embedding(nn.Module):
    """From the time, and the label if there is one, to the vector that steers every block."""

    def __init__(self, width: int, label_dim: int) -> None:
        super().__init__()
        self.frequencies, self.outputs = math.ceil(width / 2), 4 * width
        self.fc0 = Linear(2 * self.frequencies, self.outputs)
        self.fc1 = Linear(self.outputs, self.outputs)
        self.label = Linear(label_dim, self.outputs, bias=False) if label_dim else None

    def forward(self, times: Tensor, labels: Tensor) -> Tensor:
        exponents = torch.arange(self.frequencies, device=times.device, dtype=times.dtype) / self.frequencies
        angles = times[:, None] * _LONGEST_PERIOD**-exponents
        vector = self.fc1(F.silu(self.fc0(torch.cat([angles.cos(), angles.sin()], 1))))
        return F.silu(vector if self.label is None else vector + self.label(labels))


class Attention(nn.Module):
    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = math.gcd(heads, channels)
        self.norm = Norm(channels)
        self.query = Linear(channels, channels)
        self.key = Linear(channels, channels, bias=False)  # the softmax would cancel it
        self.value = Linear(channels, channels)
        self.out = Linear(channels, channels, init=ZEROS)

    def forward(self, x: Tensor) -> Tensor:
        pixels = self.norm(x).flatten(2).transpose(1, 2)  # [N, HW, C]
        query, key, value = (
            widened(layer(pixels)).unflatten(2, (self.heads, -1)).transpose(1, 2)  # [N, heads, HW, C / heads]
            for layer in (self.query, self.key, self.value)
        )
        mixed = F.scaled_dot_product_attention(query, key, value).to(x.dtype).transpose(1, 2).flatten(2)
        return x + self.out(mixed).unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)


class Block(nn.Module):
    """A residual block, followed by attention if it has any heads."""

    def __init__(self, inputs: int, outputs: int, embedding: int, heads: int) -> None:
        super().__init__()
        self.norm0, self.conv0 = Norm(inputs), Conv(inputs, outputs, 3)
        self.affine = Linear(embedding, 2 * outputs)
        self.norm1, self.conv1 = Norm(outputs), Conv(outputs, outputs, 3, init=ZEROS)
        self.skip = Conv(inputs, outputs, 1) if inputs != outputs else None
        self.attention = Attention(outputs, heads) if heads else None

    def forward(self, x: Tensor, embedding: Tensor, mask: Tensor | None) -> Tensor:
        """mask: dropout's factors, [N, H × W × outputs]."""
        scale, shift = self.affine(embedding).to(x.dtype)[:, :, None, None].chunk(2, 1)
        y = self.norm1(self.conv0(F.silu(self.norm0(x))))
        y = F.silu(torch.addcmul(shift, y, 1 + scale))
        if mask is not None:
            y = y * mask.unflatten(1, (*y.shape[2:], -1)).permute(0, 3, 1, 2)
        y = self.conv1(y) + (x if self.skip is None else self.skip(x))
        return y if self.attention is None else self.attention(y)


class Level(nn.Module):
    """The blocks at one size, and the convolution that leads to the next size, if any."""

    def __init__(self, blocks: list[Block], resample: Conv | None) -> None:
        super().__init__()
        self.blocks, self.resample = nn.ModuleList(blocks), resample


def level_widths(config: NetworkConfig, shape: DataShape) -> list[int]:
    """From the picture's size down: 1, 2, 3, … times the first level's channels."""
    first = max(2, config.channels_at(min(shape.width, shape.height)))
    return [min(first * (depth + 1), config.cmax) for depth in range(doublings_to(shape) + 1)]


class UNet(nn.Module):
    def __init__(self, config: NetworkConfig, shape: DataShape, low_dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.shape, self.dropout, self.low_dtype = shape, config.dropout, low_dtype
        widths = level_widths(config, shape)
        bottom = len(widths) - 1
        self.embedding = Embedding(widths[0], shape.label_dim)
        self.mask_sizes: list[int] = []  # in the order in which the blocks run

        def block(inputs: int, depth: int, attends: bool) -> Block:
            self.mask_sizes.append(widths[depth] * (shape.width >> depth) * (shape.height >> depth))
            return Block(inputs, widths[depth], self.embedding.outputs, config.heads if attends else 0)

        attending = range(bottom - config.attention_levels, bottom)
        self.stem = Conv(shape.channels, widths[0], 3)
        self.down, skips = nn.ModuleList(), [widths[0]]
        for depth, width in enumerate(widths):
            blocks = [block(width if index else skips[-1], depth, depth in attending) for index in range(config.blocks)]
            self.down.append(Level(blocks, Conv(width, width, 3, stride=2) if depth < bottom else None))
            skips += [width] * (config.blocks + (depth < bottom))
        self.middle = nn.ModuleList(block(widths[-1], bottom, attends) for attends in (True, False))
        self.up = nn.ModuleList()
        for depth, width in reversed(list(enumerate(widths))):
            arriving = [widths[min(depth + 1, bottom)], *[width] * config.blocks]
            blocks = [block(inputs + skips.pop(), depth, depth in attending) for inputs in arriving]
            self.up.append(Level(blocks, Conv(width, width, 3) if depth else None))
        self.norm, self.out = Norm(widths[0]), Conv(widths[0], 2 * shape.channels, 3, init=ZEROS)

    def forward(
        self, noisy: Tensor, times: Tensor, labels: Tensor, dropout_noise: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The predicted noise, and where the log variance lies: 0 is the posterior's, 1 is beta's.

        times: [N] in 0 … 1000; dropout_noise: N(0, 1) values [N, sum(mask_sizes)].
        """
        embedding = self.embedding(times, labels)
        x = channels_last(self.stem(noisy.to(self.low_dtype or noisy.dtype)))
        masks, skips = self.dropout_masks(dropout_noise, x.dtype), [x]
        for level in cast(Iterable[Level], self.down):
            for block in level.blocks:
                skips.append(x := block(x, embedding, next(masks)))
            if level.resample is not None:
                skips.append(x := level.resample(x))
        for block in self.middle:
            x = block(x, embedding, next(masks))
        for level in cast(Iterable[Level], self.up):
            for block in level.blocks:
                x = block(torch.cat([x, skips.pop()], 1), embedding, next(masks))
            if level.resample is not None:
                x = level.resample(F.interpolate(x, scale_factor=2.0))
        # Sampling multiplies the predicted noise by large factors, so the last layer stays wide.
        noise, v = self.out(F.silu(self.norm(x.to(noisy.dtype)))).chunk(2, 1)
        return noise, (v + 1) / 2

    def dropout_masks(self, noise: Tensor | None, dtype: torch.dtype) -> Iterator[Tensor | None]:
        if noise is None:
            return itertools.repeat(None)
        kept = noise > NormalDist().inv_cdf(self.dropout)
        return iter((kept.to(dtype) / (1 - self.dropout)).split(self.mask_sizes, 1))
