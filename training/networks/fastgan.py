"""FastGAN's generator (Liu et al., 2021). It is a pure function: noise comes in as an argument."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_CHANNELS, MAX_LATENT, MAX_LAYERS
from training.networks.interfaces import FeatureLayer, LatentGenerator
from training.networks.layers import Conv, DoublingConv, Init, Linear, contiguous_on_mps
from training.networks.levels import doublings_to
from training.networks.norms import BatchNorm
from training.networks.stylegan2 import generator as stylegan2

CLASS_DIM = 256
SKIP = 4  # the first four levels each excite the one this far above: 4 → 64 pixels, up to 32 → 512


@dataclass(frozen=True)
class GeneratorConfig(stylegan2.GeneratorConfig):
    architecture: Literal["fastgan", "fastgan_lite", "stylegan2"] = setting("fastgan", shape=True)
    z_dim: int = setting(256, low=1, high=MAX_LATENT, shape=True)
    w_dim: int = setting(128, low=1, high=MAX_LATENT, shape=True)
    map_depth: int = setting(2, low=1, high=MAX_LAYERS, shape=True)
    cbase: int = setting(16384, low=1, shape=True)
    cmax: int = setting(2048, low=1, high=MAX_CHANNELS, shape=True)
    lr: float = setting(0.0002, low=0)


class GatedConv(nn.Module):
    """Convolve to twice the width, add noise, normalise, and gate one half by the other."""

    def __init__(self, inputs: int, outputs: int, doubles: bool, group: int, noisy: bool, conditional: bool) -> None:
        super().__init__()
        conv = DoublingConv if doubles else partial(Conv, kernel=3)
        self.conv = conv(inputs, 2 * outputs, bias=False, spectral=True)
        self.noise_strength = nn.Parameter(torch.zeros(())) if noisy else None
        self.norm = BatchNorm(2 * outputs, group, affine=not conditional, tracked=True)
        if conditional:
            self.class_gain = Linear(CLASS_DIM, 2 * outputs, bias=False, spectral=True)
            self.class_bias = Linear(CLASS_DIM, 2 * outputs, bias=False, spectral=True)

    def forward(self, x: Tensor, classes: Tensor | None, noises: Iterator[Tensor]) -> Tensor:
        x = self.conv(x)
        if self.noise_strength is not None:
            x = x + (next(noises).view(-1, 1, *x.shape[2:]) * self.noise_strength).to(x.dtype)
        x = self.norm(x)
        if classes is not None:
            x = x * (1 + self.class_gain(classes)[:, :, None, None]) + self.class_bias(classes)[:, :, None, None]
        return _gated(x)


class Excitation(nn.Module):
    """From a small map, a factor in 0 … 1 for each channel of a large one."""

    def __init__(self, inputs: int, outputs: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.rows = grid[0]
        self.squeeze = Linear(inputs * grid[0] * grid[1], outputs, bias=False, spectral=True)
        self.excite = Linear(outputs, outputs, bias=False, spectral=True)

    def forward(self, small: Tensor) -> Tensor:
        pooled = F.avg_pool2d(contiguous_on_mps(small), small.shape[2] // self.rows).permute(0, 2, 3, 1).flatten(1)
        return self.excite(F.silu(self.squeeze(pooled))).sigmoid()[:, :, None, None]


class FastGAN(LatentGenerator):
    """In training mode, its batch norms couple each `group` of samples."""

    def __init__(
        self, config: GeneratorConfig, shape: DataShape, group: int, low_dtype: torch.dtype | None = None
    ) -> None:
        super().__init__(shape, config.z_dim)
        self.low_dtype = low_dtype
        top = doublings_to(shape)
        full, conditional = config.architecture == "fastgan", shape.label_dim > 0
        self.grid = rows, columns = shape.height >> top, shape.width >> top
        sides = [4 << level for level in range(top + 1)]  # as in a square network
        widths = [config.channels_at(side if side >= 64 else 2 * side) for side in sides]

        self.embed = Linear(shape.label_dim, CLASS_DIM, bias=False, init=Init("normal")) if conditional else None
        self.start = Linear(config.z_dim, rows * columns * 2 * widths[0], bias=False, spectral=True)
        self.start_norm = BatchNorm(2 * widths[0], group, tracked=True)
        self.blocks = nn.ModuleList(
            nn.ModuleList(
                GatedConv(inputs, width, index == 0, group, full, conditional)
                for index, inputs in enumerate((below, width) if full else (below,))
            )
            for below, width in itertools.pairwise(widths)
        )
        self.skips = nn.ModuleList(
            Excitation(small, large, self.grid) for small, large in zip(widths[:SKIP], widths[SKIP:], strict=False)
        )
        self.torgb = Conv(widths[-1], shape.channels, 3, spectral=True)
        self.noise_sizes = [rows * columns * 4**level for level in range(1, top + 1) for _ in range(2 * full)]
        self.noise_size = sum(self.noise_sizes)

    def feature_layers(self) -> list[FeatureLayer]:
        return [FeatureLayer(one, one.conv.outputs // 2) for one in self.modules() if isinstance(one, GatedConv)]

    def forward(self, z: Tensor, labels: Tensor, noise: Tensor | None = None) -> Tensor:
        """noise: N(0, 1) values [N, noise_size]. The light form takes none."""
        dtype = self.low_dtype or z.dtype
        noises = iter(() if noise is None else noise.split(self.noise_sizes, 1))
        classes = None if self.embed is None else self.embed(labels.to(dtype))
        x = self.start((F.normalize(z) * self.z_dim**0.5).to(dtype))
        x = _gated(self.start_norm(x.view(z.shape[0], *self.grid, -1).permute(0, 3, 1, 2)))
        factors = {}
        for level, block in enumerate(self.blocks):
            if level < len(self.skips):
                factors[level + SKIP] = self.skips[level](x)
            for layer in block.children():
                x = layer(x, classes, noises)
            if level + 1 in factors:
                x = x * factors[level + 1]
        return self.torgb(x).to(z.dtype)


def _gated(x: Tensor) -> Tensor:
    return F.glu(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)  # along the last axis, so that it stays channels-last
