"""StyleGAN2's generator. It is a pure function: noise comes in as an argument."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from dnnlib.devices import like
from dnnlib.ops import fir
from dnnlib.ops.activation import GAIN, activate
from dnnlib.ops.conv import conv2d, conv_transpose2d, mix_channels
from dnnlib.ops.modes import wants_fused_kernels
from dnnlib.randomness import Drawn, Draws, Inputs, Key
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_CHANNELS, MAX_LATENT, MAX_LAYERS
from training.networks.interfaces import FeatureLayer, LatentGenerator, NoiseInput, StyleLayer, StyleSampler
from training.networks.stylegan2.fused import synthesise
from training.networks.stylegan2.layers import (
    BRANCH_GAIN,
    EPSILON,
    MOST_DOUBLINGS,
    Dense,
    Level,
    Mapping,
    conv_weight,
    draw_unit_weights,
    levels_of,
    tensors_of,
)


@dataclass(frozen=True)
class GeneratorConfig:
    z_dim: int = setting(512, low=1, high=MAX_LATENT, shape=True)
    w_dim: int = setting(512, low=1, high=MAX_LATENT, shape=True)
    map_depth: int = setting(8, low=1, high=MAX_LAYERS, shape=True)
    map_lr_multiplier: float = setting(0.01, low=1e-6, shape=True)
    cbase: int = setting(32768, low=1, shape=True)
    cmax: int = setting(512, low=1, high=MAX_CHANNELS, shape=True)
    clamp: float = setting(256.0, low=0, shape=True)  # 0 turns it off
    w_avg_decay: float = setting(0.998, low=0, high=1)
    lr: float = setting(0.002, low=0)
    connections: Literal["skip", "resnet", "orig"] = setting("skip", shape=True)  # NVIDIA's `architecture`
    doublings: int | None = setting(None, low=1, high=MOST_DOUBLINGS, shape=True)  # None: as the size suggests


class StyledConv(nn.Module):
    """Modulate, convolve, demodulate, add noise and bias, activate."""

    noise_const: Tensor

    def __init__(self, config: GeneratorConfig, inputs: int, level: Level, doubles: bool) -> None:
        super().__init__()
        self.weight = conv_weight(inputs, level.channels, 3)
        self.noise_strength = nn.Parameter(torch.zeros(()))
        self.bias = nn.Parameter(torch.zeros(level.channels))
        self.affine = Dense(config.w_dim, inputs, bias=1.0)
        self.register_buffer("noise_const", torch.zeros(level.height, level.width))
        self.doubles, self.clamp = doubles, config.clamp

    def forward(self, x: Tensor, w: Tensor, noise: NoiseInput) -> Tensor:
        styles: Tensor = self.affine(w)  # [N, in]
        weight: Tensor = self.weight  # [out, in, 3, 3]
        if x.dtype == torch.float16:  # demodulation undoes both scalings, which keep the sums in range
            styles = styles / styles.abs().amax(1, keepdim=True)
            weight = weight / (weight.abs().amax((1, 2, 3), keepdim=True) * math.sqrt(weight[0].numel()))
        variance = styles.square() @ weight.square().sum((2, 3)).T  # [N, out]
        scale = (torch.rsqrt(variance + EPSILON) * GAIN).to(x.dtype)[:, :, None, None]

        x = self.convolve(x * styles.to(x.dtype)[:, :, None, None], weight.to(x.dtype))
        added = None
        if isinstance(noise, Tensor) or noise == "const":
            pattern = noise if isinstance(noise, Tensor) else self.noise_const
            added = (self._planes(pattern, *x.shape[2:]) * (self.noise_strength * GAIN)).to(x.dtype)
        return activate(x, (self.bias * GAIN).to(x.dtype), self.clamp, scale=scale, noise=added)

    def _planes(self, pattern: Tensor, height: int, width: int) -> Tensor:
        """[N or 1, 1, height, width]. On a canvas that was extended, the pattern repeats."""
        if not hasattr(self, "noise_const") or self.noise_const.shape == (height, width):
            return pattern.view(-1, 1, height, width)
        planes = pattern.view(-1, 1, *self.noise_const.shape)
        return planes.tile(-(-height // planes.shape[2]), -(-width // planes.shape[3]))[:, :, :height, :width]

    def convolve(self, x: Tensor, weight: Tensor) -> Tensor:
        if self.doubles:
            return fir.blur(conv_transpose2d(x, weight.transpose(0, 1), stride=2), padding=1, gain=4)
        return conv2d(x, weight, padding=1)


class ToImage(nn.Module):
    def __init__(self, config: GeneratorConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = conv_weight(inputs, outputs, 1)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.affine = Dense(config.w_dim, inputs, bias=1.0)
        self.clamp = config.clamp

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        weight = self.weight.flatten(1).T / math.sqrt(x.shape[1])  # [in, out]
        matrices = self.affine(w)[:, :, None] * weight  # [N, in, out]
        image = mix_channels(x, matrices.to(x.dtype), self.bias.to(x.dtype))
        return (image.clamp(-self.clamp, self.clamp) if self.clamp else image).to(w.dtype)


class Shortcut(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = conv_weight(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return fir.double(conv2d(x, (self.weight / math.sqrt(x.shape[1])).to(x.dtype)))


class Block(nn.Module):
    """One level's layers. The first starts from a learned constant; the others double the one below."""

    def __init__(self, config: GeneratorConfig, level: Level, below: Level | None, shape: DataShape) -> None:
        super().__init__()
        self.level = level
        if below is None:
            self.const = nn.Parameter(torch.zeros(level.channels, level.height, level.width))
        else:
            self.conv0 = StyledConv(config, below.channels, level, doubles=True)
        self.conv1 = StyledConv(config, level.channels, level, doubles=False)
        self.draws = config.connections == "skip" or level.width == shape.width
        if self.draws:
            self.torgb = ToImage(config, level.channels, shape.channels)
        self.skip = Shortcut(below.channels, level.channels) if below and config.connections == "resnet" else None
        self.convs = [self.conv1] if below is None else [self.conv0, self.conv1]


class Synthesis(nn.Module):
    def __init__(self, config: GeneratorConfig, shape: DataShape, low_dtype: torch.dtype | None) -> None:
        super().__init__()
        levels = levels_of(shape, config.cbase, config.cmax, config.doublings)
        self.blocks = [
            Block(config, level, below, shape) for level, below in zip(levels, [None, *levels], strict=False)
        ]
        for block in self.blocks:
            self.add_module(block.level.name, block)
        self.low_dtype = low_dtype
        self.can_regroup = config.connections == "skip"  # the others use the fused kernels op by op
        self.noise_sizes = [conv.noise_const.numel() for block in self.blocks for conv in block.convs]
        self.num_ws = len(self.noise_sizes) + 1

    def forward(self, ws: Tensor, noise: NoiseInput = "const") -> Tensor:
        """ws: [N, num_ws, w_dim]; noise: a mode, or N(0, 1) values [N, sum(noise_sizes)]."""
        noises: Iterator[NoiseInput] = (
            iter(noise.split(self.noise_sizes, 1)) if isinstance(noise, Tensor) else itertools.repeat(noise)
        )
        if wants_fused_kernels() and self.can_regroup:
            return synthesise(self, ws, noises)
        remaining = iter(ws.unbind(1))
        w, image = next(remaining), None
        x = self.blocks[0].const[None].contiguous(memory_format=torch.channels_last)
        for block in self.blocks:
            if block.level.low_precision and self.low_dtype:
                x = x.to(self.low_dtype)
            entering = x
            for conv in block.convs:
                x, w = conv(x, w, next(noises)), next(remaining)
            if block.skip is not None:
                x = (x + block.skip(entering)) * BRANCH_GAIN
            if block.draws:
                detail = block.torgb(x, w)  # shares its w with the next block's first layer
                image = detail if image is None else fir.double(image) + detail
        assert image is not None
        return image


class LatentMapping(Mapping):
    w_avg: Tensor

    def __init__(self, config: GeneratorConfig, label_dim: int) -> None:
        super().__init__(config.z_dim, label_dim, config.w_dim, config.map_depth, config.map_lr_multiplier)
        self.register_buffer("w_avg", torch.zeros(config.w_dim))


class Generator(StyleSampler, LatentGenerator):
    """`low_dtype` is for the largest levels. `mixing` is the share of training's fakes that mix two latents."""

    synthesis: Synthesis
    synthesis_class: ClassVar[type[Synthesis]] = Synthesis
    extends = True

    def __init__(
        self, config: GeneratorConfig, shape: DataShape, low_dtype: torch.dtype | None = None, mixing: float = 0.0
    ) -> None:
        super().__init__(shape, config.z_dim)
        self.config, self.mixing = config, mixing
        self.mapping = LatentMapping(config, shape.label_dim)
        self.synthesis = self.synthesis_class(config, shape, low_dtype)
        self.w_dim, self.num_ws, self.noise_size = config.w_dim, self.synthesis.num_ws, sum(self.synthesis.noise_sizes)

    def draw_weights(self, key: Key) -> None:
        draw_unit_weights(self, key)

    def map(self, z: Tensor, labels: Tensor | None = None, truncation: float | Tensor = 1.0) -> Tensor:
        """[N, z_dim] to [N, num_ws, w_dim]."""
        w = self.mapping(z, labels)
        if isinstance(truncation, Tensor) or truncation != 1:
            mean = self.mean_style(labels) if self.mean_style else self.mapping.w_avg
            w = mean + truncation * (w - mean)
        return w[:, None].expand(-1, self.synthesis.num_ws, -1)

    def feature_layers(self) -> list[FeatureLayer]:
        return [FeatureLayer(conv, len(conv.bias)) for block in self.synthesis.blocks for conv in block.convs]

    def style_weights(self) -> list[tuple[int, Tensor]]:
        return list(enumerate(conv.affine.weight for block in self.synthesis.blocks for conv in block.convs))

    def style_layers(self) -> list[StyleLayer]:
        """A toRGB shares its style with the next block, but stays with the maps that it reads. The last has its own."""
        layers: list[StyleLayer] = []
        for block in self.synthesis.blocks:
            owned: list[list[nn.Module]] = [[conv] for conv in block.convs]
            if block.skip is not None:
                owned[-1].append(block.skip)
            if block is self.synthesis.blocks[-1]:
                owned.append([])
            if block.draws:
                owned[-1].append(block.torgb)
            for modules in owned:
                tensors = tensors_of(*modules) + (() if layers else (block.const,))
                layers.append(StyleLayer(min(block.level.width, block.level.height), tensors))
        return layers

    def forward(
        self,
        z: Tensor,
        labels: Tensor | None = None,
        truncation: float | Tensor = 1.0,
        noise: NoiseInput = "const",
    ) -> Tensor:
        return self.synthesis(self.map(z, labels, truncation), noise)

    def draw(self, draws: Draws) -> Drawn:
        drawn = super().draw(draws)
        if self.mixing:
            mixes = draws.uniform("mixes") < self.mixing
            cutoff = np.where(mixes, draws.integers("cutoff", 1, self.num_ws), self.num_ws)
            drawn["second_z"] = draws.normal("second_z", self.z_dim)
            drawn["uses_second"] = np.arange(self.num_ws) >= cutoff[:, None]  # [N, num_ws]
        return drawn

    def mixed_styles(self, inputs: Inputs, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The unmixed w [N, w_dim], and the mixed ones [N, num_ws, w_dim]."""
        if not self.mixing:
            ws = self.map(inputs["z"], labels)
            return ws[:, 0], ws
        w, second = self.mapping(torch.cat([inputs["z"], inputs["second_z"]]), labels.repeat(2, 1)).chunk(2)
        return w, torch.where(inputs["uses_second"][:, :, None], second[:, None], w[:, None])

    def fakes(self, inputs: Inputs, labels: Tensor) -> tuple[Tensor, Inputs]:
        w, ws = self.mixed_styles(inputs, labels)
        return self.synthesis(ws, inputs["layer_noise"]), {"w": w}

    def update(self, observed: Inputs) -> None:
        w_avg = self.mapping.w_avg
        w_avg.lerp_(like(observed["w"].mean(0), w_avg), 1 - self.config.w_avg_decay)
