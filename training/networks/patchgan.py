"""The discriminator that gives one logit for each patch, and the sizes of the networks that translate."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.errors import SteadyGANError
from dnnlib.ops.activation import SLOPE
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_LAYERS
from training.networks.layers import SMALL_NORMAL, Conv, PerSampleCritic
from training.networks.levels import BaseNetworkConfig

PAPER_SIDE, SMALLEST_SIDE = 256, 16
_SMALLEST_MAP = 4  # each of the two last convolutions takes one row and one column off


def width_at(level: int, config: BaseNetworkConfig) -> int:
    """As for the papers' size, whatever the data's: weights then carry over from one size to another."""
    return config.channels_at(PAPER_SIDE >> level)


def halvings(shape: DataShape) -> int:
    """From the shorter side down to one pixel."""
    return min(shape.width, shape.height).bit_length() - 1


def check_size(shape: DataShape) -> None:
    if min(shape.width, shape.height) < SMALLEST_SIDE:
        raise SteadyGANError(
            f"Translation needs pictures of at least {SMALLEST_SIDE} pixels a side, and these have "
            f"{shape.width}x{shape.height}. Enlarge them with `steadygan dataset --resolution`."
        )


def extended(pictures: Tensor, side: int) -> Tensor:
    """To at least this size, by repeating the last row and column. A norm needs several pixels at every level."""
    below, right = (max(side - present, 0) for present in pictures.shape[2:])
    return F.pad(pictures, (0, right, 0, below), mode="replicate")


def cut_like(x: Tensor, model: Tensor) -> Tensor:
    return x[:, :, : model.shape[2], : model.shape[3]]


@dataclass(frozen=True)
class DiscriminatorConfig(BaseNetworkConfig):
    # Halvings: 1, 2 and 3 give patches of 16, 34 and 70 pixels.
    levels: int = setting(3, low=1, high=MAX_LAYERS, shape=True)


def suitable_levels(shape: DataShape) -> int:
    """The papers' three from 128 pixels up. Below, fewer, or a patch would be the whole picture."""
    return min(max(halvings(shape) - 4, 1), 3)


class PatchDiscriminator(PerSampleCritic):
    def __init__(
        self, config: DiscriminatorConfig, shape: DataShape, norm: Callable[[int], nn.Module], low_dtype: torch.dtype
    ) -> None:
        super().__init__()
        if min(shape.width, shape.height) >> config.levels < _SMALLEST_MAP:
            raise SteadyGANError(
                f"discriminator.levels={config.levels} halves {shape.width}x{shape.height} pictures too often. "
                f"Use --set=discriminator.levels={halvings(shape) - 2} or fewer."
            )
        widths = [width_at(level, config) for level in range(config.levels + 1)]
        self.first = Conv(shape.channels, widths[0], 4, 2, init=SMALL_NORMAL)
        self.convs = nn.ModuleList(
            Conv(inputs, outputs, 4, 2 if level < config.levels else 1, bias=False, init=SMALL_NORMAL)
            for level, (inputs, outputs) in enumerate(pairwise(widths), 1)
        )
        self.norms = nn.ModuleList(map(norm, widths[1:]))
        self.last = Conv(widths[-1], 1, 4, init=SMALL_NORMAL)
        self.low_dtype = low_dtype

    def forward(self, pictures: Tensor, labels: Tensor | None = None) -> Tensor:
        """Logits [N, 1, h, w]."""
        x = F.leaky_relu(self.first(pictures.to(self.low_dtype)), SLOPE)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = F.leaky_relu(norm(conv(x)), SLOPE)
        return self.last(x).to(pictures.dtype)
