"""StyleGAN2's generator. It is a pure function: noise comes in as an argument."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.devices import like
from dnnlib.ops import fir
from dnnlib.ops.activation import GAIN, Readers, activate, activate_fused, has_kernel
from dnnlib.ops.conv import conv2d, conv_transpose2d
from dnnlib.ops.fused.activation import Operands
from dnnlib.ops.weights import scaled, with_squares
from dnnlib.randomness import Drawn, Draws, Inputs
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_LATENT, MAX_LAYERS
from training.networks.interfaces import FeatureLayer, LatentGenerator, NoiseInput, StyleLayer, StyleSampler
from training.networks.levels import MOST_DOUBLINGS, BaseNetworkConfig, Level, levels_of
from training.networks.stylegan2.layers import (
    BRANCH_GAIN,
    EPSILON,
    Dense,
    Mapping,
    apply_each,
    conv_weight,
    draw_unit_weights,
    tensors_of,
)


@dataclass(frozen=True)
class MappedConfig(BaseNetworkConfig):
    """What StyleGAN3 shares."""

    z_dim: int = setting(512, low=1, high=MAX_LATENT, shape=True)
    w_dim: int = setting(512, low=1, high=MAX_LATENT, shape=True)
    map_depth: int = setting(8, low=1, high=MAX_LAYERS, shape=True)
    map_lr_multiplier: float = setting(0.01, low=1e-6, shape=True)
    cbase: int = setting(32768, low=1, shape=True)
    clamp: float = setting(256.0, low=0, shape=True)  # 0 turns it off
    w_avg_decay: float = setting(0.998, low=0, high=1)
    lr: float = setting(0.002, low=0)


@dataclass(frozen=True)
class GeneratorConfig(MappedConfig):
    connections: Literal["skip", "resnet", "orig"] = setting("skip", shape=True)  # NVIDIA's `architecture`
    doublings: int | None = setting(None, low=1, high=MOST_DOUBLINGS, shape=True)  # None: as the size suggests


class StyledConv(nn.Module):
    """Convolve, demodulate, add noise and bias, activate. The layer before it has modulated its input."""

    def __init__(self, config: GeneratorConfig, inputs: int, level: Level, doubles: bool) -> None:
        super().__init__()
        self.weight = conv_weight(inputs, level.channels, 3)
        self.noise_strength = nn.Parameter(torch.zeros(()))
        self.bias = nn.Parameter(torch.zeros(level.channels))
        self.affine = Dense(config.w_dim, inputs, bias=1.0)
        self.noise_const = nn.Buffer(torch.zeros(level.height, level.width))
        self.maps = nn.Identity()  # for hooks on its result
        self.doubles, self.clamp = doubles, config.clamp

    def forward(
        self, x: Tensor, styles: Tensor, noise: NoiseInput, strength: Tensor, bias: Tensor, readers: Readers
    ) -> tuple[Any, Any]:
        """styles: [N, in]. The noise's strength and the bias have the activation's gain in them."""
        weight: Tensor = self.weight  # [out, in, 3, 3]
        if x.dtype == torch.float16:  # with filters of length 1, no sum of clamped values overflows
            weight = weight / torch.linalg.vector_norm(weight.detach(), dim=(1, 2, 3), keepdim=True)
        weight, squares = with_squares(weight, x.dtype, self.doubles)
        x = self.convolve(x, weight)
        scale = torch.rsqrt((styles * styles) @ squares.T + EPSILON) * GAIN  # [N, out]
        planes = self._planes(noise, x.shape[2] - self.doubles, x.shape[3] - self.doubles)
        if not has_kernel(x):
            x = fir.blur(x, padding=1, gain=4) if self.doubles else x
            added = None if planes is None else (planes * strength).to(x.dtype)
            factor = scale.to(x.dtype)[:, :, None, None]
            return readers.read(activate(x, bias.to(x.dtype), self.clamp, scale=factor, noise=added))
        operands = Operands(x, scale, bias=bias, style=readers.style, to_colours=readers.to_colours)
        if planes is not None:
            planes = planes.to(bias.dtype).expand(len(x), -1, -1, -1)
            operands = operands._replace(planes=planes, spread=strength.expand(1, len(bias)))
        maps, colours = activate_fused(operands, self.clamp, readers.dtype, "before" if self.doubles else "none")
        return maps, None if colours is None else colours + readers.colour_bias[:, None, None]

    def convolve(self, x: Tensor, weight: Tensor) -> Tensor:
        return conv_transpose2d(x, weight, stride=2) if self.doubles else conv2d(x, weight, padding=1)

    def _planes(self, noise: NoiseInput, height: int, width: int) -> Tensor | None:
        """[N or 1, 1, height, width]. On a canvas that was extended, the pattern repeats."""
        if not isinstance(noise, Tensor) and noise == "none":
            return None
        pattern = noise if isinstance(noise, Tensor) else self.noise_const
        if not hasattr(self, "noise_const") or self.noise_const.shape == (height, width):
            return pattern.view(-1, 1, height, width)
        planes = pattern.view(-1, 1, *self.noise_const.shape)
        return planes.tile(-(-height // planes.shape[2]), -(-width // planes.shape[3]))[:, :, :height, :width]


class ToImage(nn.Module):
    """The layer before it mixes the channels, by this one's weights, styles and bias."""

    def __init__(self, config: GeneratorConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = conv_weight(inputs, outputs, 1)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.affine = Dense(config.w_dim, inputs, bias=1.0)
        self.clamp = config.clamp

    def forward(self, colours: Tensor, below: Tensor | None) -> Tensor:
        """The picture so far, given the one of the level below."""
        detail = F.hardtanh(colours, -self.clamp, self.clamp) if self.clamp else colours
        return detail if below is None else fir.add_doubled(detail, below)


class Shortcut(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = conv_weight(inputs, outputs, 1)

    def forward(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return fir.double(conv2d(x.to(dtype), (self.weight / math.sqrt(x.shape[1])).to(dtype)))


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
        self.is_residual = config.connections == "resnet"
        self.noise_sizes = [conv.noise_const.numel() for block in self.blocks for conv in block.convs]
        self.num_ws = len(self.noise_sizes) + 1

    def forward(self, ws: Tensor, noise: NoiseInput = "const") -> Tensor:
        """ws: [N, num_ws, w_dim]; noise: a mode, or N(0, 1) values [N, sum(noise_sizes)]."""
        layers = [(block, conv) for block in self.blocks for conv in block.convs]
        noises = noise.split(self.noise_sizes, 1) if isinstance(noise, Tensor) else [noise] * len(layers)
        strengths = scaled([(conv.noise_strength, GAIN, ws.dtype) for _, conv in layers])
        biases = scaled([(conv.bias, GAIN, ws.dtype) for _, conv in layers])
        styles, readers = self._modulations(ws)

        x, image, entering = self.start(ws) * styles[0][:, :, None, None], None, None
        for index, (block, conv) in enumerate(layers):
            arguments = x, styles[index], noises[index], strengths[index], biases[index]
            if self.is_residual or conv.maps._forward_hooks:  # these need the unmodulated result
                y = conv.maps(conv(*arguments, Readers(x.dtype))[0])
                if conv is block.conv1:
                    y = entering = y if block.skip is None else (y + block.skip(entering, y.dtype)) * BRANCH_GAIN
                x, colours = readers[index].read(y)
            else:
                x, colours = conv(*arguments, readers[index])
            if colours is not None:
                image = block.torgb(colours, image)
        assert image is not None
        return image

    def start(self, ws: Tensor) -> Tensor:
        """The first maps, [1, C, H, W]."""
        return self.blocks[0].const[None]

    def _modulations(self, ws: Tensor) -> tuple[list[Tensor], list[Readers]]:
        """Each layer's styles, and what reads its result: the next layer, and after a block's last one its toRGB."""
        convs = [conv for block in self.blocks for conv in block.convs]
        dtypes = [block.level.dtype(self.low_dtype, ws.dtype) for block in self.blocks for _ in block.convs]
        styles = apply_each([conv.affine for conv in convs], ws[:, :-1])
        styles = [_within_one(s) if dtype == torch.float16 else s for s, dtype in zip(styles, dtypes, strict=True)]
        readers = [*map(Readers, dtypes[1:], styles[1:]), Readers(None)]
        drawing = [block.torgb for block in self.blocks if block.draws]  # all blocks', or the last one's
        first = len(convs) + 1 - 2 * len(drawing)  # the layer that the first of them reads
        weights = scaled([(torgb.weight, 1 / math.sqrt(torgb.weight.shape[1]), ws.dtype) for torgb in drawing])
        own = apply_each([torgb.affine for torgb in drawing], ws[:, first + 1 :: 2])  # each has the next layer's w
        for index, torgb, weight, style in zip(itertools.count(first, 2), drawing, weights, own):
            to_colours = weight.flatten(1)[:, None] * style
            bias = torgb.bias.view(-1)  # the benchmark's FLOP counter fails on a module whose input is a leaf
            readers[index] = readers[index]._replace(to_colours=to_colours, colour_bias=bias)
        return styles, readers


def _within_one(styles: Tensor) -> Tensor:
    """For fp16's range. Demodulation undoes it, so the factor needs no gradient."""
    return styles / torch.linalg.vector_norm(styles.detach(), math.inf, 1, keepdim=True)


class LatentMapping(Mapping):
    def __init__(self, config: MappedConfig, label_dim: int) -> None:
        super().__init__(config.z_dim, label_dim, config.w_dim, config.map_depth, config.map_lr_multiplier)
        self.w_avg = nn.Buffer(torch.zeros(config.w_dim))


class MappedGenerator(StyleSampler, LatentGenerator):
    """What StyleGAN3 shares: the mapping, its running mean, and truncation."""

    draw_weights = draw_unit_weights

    def __init__(self, config: Any, shape: DataShape) -> None:
        super().__init__(shape, config.z_dim)
        self.config, self.w_dim, self.mapping = config, config.w_dim, LatentMapping(config, shape.label_dim)

    def map(self, z: Tensor, labels: Tensor | None = None, truncation: float | Tensor = 1.0) -> Tensor:
        """[N, z_dim] to [N, num_ws, w_dim]."""
        w = self.mapping(z, labels)
        if isinstance(truncation, Tensor) or truncation != 1:
            mean = self.mean_style(labels) if self.mean_style else self.mapping.w_avg
            w = mean + truncation * (w - mean)
        return w[:, None].expand(-1, self.num_ws, -1)

    def forward(
        self, z: Tensor, labels: Tensor | None = None, truncation: float | Tensor = 1.0, noise: NoiseInput = "const"
    ) -> Tensor:
        return self.synthesis(self.map(z, labels, truncation), noise)

    def update(self, observed: Inputs) -> None:
        w_avg = self.mapping.w_avg
        w_avg.lerp_(like(observed["w"].mean(0), w_avg), 1 - self.config.w_avg_decay)


class Generator(MappedGenerator):
    """`low_dtype` is for the largest levels. `mixing` is the share of training's fakes that mix two latents."""

    synthesis: Synthesis
    synthesis_class: ClassVar[type[Synthesis]] = Synthesis
    extends = True

    def __init__(
        self, config: GeneratorConfig, shape: DataShape, low_dtype: torch.dtype | None = None, mixing: float = 0.0
    ) -> None:
        super().__init__(config, shape)
        self.synthesis, self.mixing = self.synthesis_class(config, shape, low_dtype), mixing
        self.num_ws, self.noise_size = self.synthesis.num_ws, sum(self.synthesis.noise_sizes)

    def feature_layers(self) -> list[FeatureLayer]:
        return [FeatureLayer(conv.maps, len(conv.bias)) for block in self.synthesis.blocks for conv in block.convs]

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
