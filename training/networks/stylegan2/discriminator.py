"""StyleGAN2's discriminator."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from dnnlib.errors import SteadyGANError
from dnnlib.ops import fir
from dnnlib.ops.activation import GAIN, activate, activate_fused, has_kernel
from dnnlib.ops.conv import conv2d
from dnnlib.ops.fused.activation import Operands
from dnnlib.ops.modes import channels_last, wants_fused_kernels
from dnnlib.ops.weights import scaled
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_CHANNELS, MAX_LAYERS
from training.networks.layers import minibatch_stddev
from training.networks.levels import MOST_DOUBLINGS, BaseNetworkConfig, Level, levels_of
from training.networks.stylegan2.layers import BRANCH_GAIN, Dense, Mapping, conv_weight, draw_unit_weights


@dataclass(frozen=True)
class DiscriminatorConfig(BaseNetworkConfig):
    architecture: Literal["resnet", "orig"] = setting("resnet", shape=True)
    map_depth: int = setting(8, low=0, high=MAX_LAYERS, shape=True)  # of the label's mapping
    map_lr_multiplier: float = setting(0.01, low=1e-6, shape=True)
    cbase: int = setting(32768, low=1, shape=True)
    clamp: float = setting(256.0, low=0, shape=True)
    mbstd_group: int = setting(4, low=1)
    freezed: int = setting(0, low=0, fixed=True)
    lr: float = setting(0.002, low=0)
    mbstd_channels: int = setting(1, low=1, high=MAX_CHANNELS, shape=True)
    doublings: int | None = setting(None, low=1, high=MOST_DOUBLINGS, shape=True)  # None: as the size suggests


Weights = dict[Tensor, Tensor]  # from each parameter to its value with its gain, in the type in which it is used


class Conv(nn.Module):
    """Convolution, bias and activation. One that `blurs` filters its result for the next, which has a `stride` of 2."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        clamp: float,
        *,
        blurs: bool = False,
        stride: int = 1,
        gain: float = 1.0,
    ) -> None:
        super().__init__()
        self.weight = conv_weight(inputs, outputs, kernel)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.blurs, self.stride = blurs, stride
        self.clamp, self.bias_gain = clamp * gain, GAIN * gain
        self.weight_gain = self.bias_gain / math.sqrt(inputs * kernel * kernel)

    def forward(self, x: Tensor, weights: Weights, dtype: torch.dtype, residual: Tensor | None = None) -> Tensor:
        """The result is in `dtype`. A residual is added to it, unless it `blurs`."""
        weight, bias, reads_picture = weights[self.weight], weights[self.bias], self.weight.shape[2] == 1
        geometry = self.stride, weight.shape[2] // 2 if self.stride == 1 else 0
        # The CPU's kernel cannot change a picture's type.
        if has_kernel(x, len(weight)) and (wants_fused_kernels() or not reads_picture or dtype == x.dtype):
            if reads_picture:  # then the kernel mixes the channels too
                operands = Operands(planes=x, spread=weight.flatten(1).T, bias=bias)
            else:
                operands = Operands(conv2d(x, weight, None, *geometry), bias=bias)
            return activate_fused(operands, self.clamp, dtype, "after" if self.blurs else "none", residual)[0]
        x = channels_last(x).to(dtype) if reads_picture else x
        y = activate(conv2d(x, weight.to(x.dtype), bias.to(x.dtype), *geometry), clamp=self.clamp, overwrite=True)
        return (fir.blur(y, padding=2) if self.blurs else y if residual is None else y + residual).to(dtype)


class Shortcut(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = conv_weight(inputs, outputs, 1)
        self.weight_gain = BRANCH_GAIN / math.sqrt(inputs)


class Block(nn.Module):
    """From one level to the one below. Layers are registered in the order that `--freezed` counts."""

    def __init__(self, config: DiscriminatorConfig, level: Level, below: Level, image_channels: int) -> None:
        super().__init__()
        residual = config.architecture == "resnet"
        self.level = level
        self.fromrgb = Conv(image_channels, level.channels, 1, config.clamp) if image_channels else None
        self.conv0 = Conv(level.channels, level.channels, 3, config.clamp, blurs=True)
        gain = BRANCH_GAIN if residual else 1.0
        self.conv1 = Conv(level.channels, below.channels, 3, config.clamp, stride=2, gain=gain)
        self.skip = Shortcut(level.channels, below.channels) if residual else None

    def forward(self, x: Tensor, weights: Weights, dtype: torch.dtype, next_dtype: torch.dtype) -> Tensor:
        if self.fromrgb is not None:
            x = self.fromrgb(x, weights, dtype)
        shortcut = None
        if self.skip is not None:
            x, halved = fir.with_halved(x)
            shortcut = conv2d(halved, weights[self.skip.weight])
        return self.conv1(self.conv0(x, weights, dtype), weights, next_dtype, shortcut)


class Head(nn.Module):
    def __init__(self, config: DiscriminatorConfig, level: Level, outputs: int) -> None:
        super().__init__()
        self.group, self.parts = config.mbstd_group, config.mbstd_channels
        if level.channels % self.parts:
            raise SteadyGANError(
                f"discriminator.mbstd_channels must divide the {level.channels} channels of D's last map, "
                f"and {self.parts} does not."
            )
        self.conv = Conv(level.channels + self.parts, level.channels, 3, config.clamp)
        self.fc = Dense(level.channels * level.height * level.width, level.channels, activated=True)
        self.out = Dense(level.channels, outputs)

    def forward(self, x: Tensor, weights: Weights) -> Tensor:
        return self.out(self.fc(self.features(self.conv(self._with_deviations(x), weights, x.dtype))))

    def features(self, x: Tensor) -> Tensor:
        return x.flatten(1)

    def _with_deviations(self, x: Tensor) -> Tensor:
        """One further channel for each equal part of the channels."""
        if self.parts == 1:
            return minibatch_stddev(x, self.group)
        deviations = [minibatch_stddev(part, self.group)[:, -1:] for part in x.chunk(self.parts, 1)]
        return channels_last(torch.cat([x, *deviations], 1))


class Discriminator(nn.Module):
    """`low_dtype` is for the largest levels."""

    draw_weights = draw_unit_weights

    def __init__(self, config: DiscriminatorConfig, shape: DataShape, low_dtype: torch.dtype | None = None) -> None:
        super().__init__()
        levels = levels_of(shape, config.cbase, config.cmax, config.doublings)[::-1]
        self.blocks = [
            Block(config, level, below, shape.channels if level is levels[0] else 0)
            for level, below in itertools.pairwise(levels)
        ]
        for block in self.blocks:
            self.add_module(block.level.name, block)
        width = levels[-1].channels
        self.mapping = (
            Mapping(0, shape.label_dim, width, config.map_depth, config.map_lr_multiplier) if shape.label_dim else None
        )
        self.b4 = Head(config, levels[-1], width if shape.label_dim else 1)
        self.low_dtype = low_dtype

    def freezable_layers(self) -> list[nn.Module]:
        return [layer for block in self.blocks for layer in block.children()]

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        """One logit per picture: [N]."""
        return self.of_each([images], [labels])[0]

    def of_each(self, images: Sequence[Tensor], labels: Sequence[Tensor | None]) -> list[Tensor]:
        """The logits of several batches. Only the head couples samples, so a GPU takes them together up to there."""
        wide = images[0].dtype
        dtypes = [*(block.level.dtype(self.low_dtype, wide) for block in self.blocks), wide]
        weights = self._weights(dtypes)

        def maps_of(x: Tensor) -> Tensor:
            for block, (dtype, next_dtype) in zip(self.blocks, itertools.pairwise(dtypes), strict=True):
                x = block(x, weights, dtype, next_dtype)
            return x

        if wants_fused_kernels() and len(images) > 1:
            maps: Iterable[Tensor] = maps_of(torch.cat(list(images))).split([len(batch) for batch in images])
        else:
            maps = map(maps_of, images)
        return [self._logits(self.b4(x, weights), own) for x, own in zip(maps, labels, strict=True)]

    def _weights(self, dtypes: Sequence[torch.dtype]) -> Weights:
        """`dtypes` are the blocks', and last the head's. Biases and fromRGB's weight stay in that one."""
        uses: dict[Tensor, tuple[float, torch.dtype]] = {}
        for block, dtype in zip([*self.blocks, self.b4], dtypes, strict=True):
            for name, layer in block.named_children():
                if isinstance(layer, Conv | Shortcut):
                    uses[layer.weight] = layer.weight_gain, dtypes[-1] if name == "fromrgb" else dtype
                if isinstance(layer, Conv):
                    uses[layer.bias] = layer.bias_gain, dtypes[-1]
        return dict(zip(uses, scaled([(tensor, *use) for tensor, use in uses.items()]), strict=True))

    def _logits(self, features: Tensor, labels: Tensor | None) -> Tensor:
        if self.mapping is None:
            return features[:, 0]
        return (features * self.mapping(None, labels)).sum(1) / math.sqrt(features.shape[1])
