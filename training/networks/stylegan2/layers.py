"""Layers that both networks use. Weights are stored at unit variance and scaled when they are used."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.errors import SteadyGANError
from dnnlib.ops.activation import GAIN, SLOPE
from dnnlib.randomness import Key, generator
from training.data.shape import DataShape, doublings

EPSILON = 1e-8
BRANCH_GAIN = math.sqrt(0.5)  # two summed branches keep the variance of one
MOST_DOUBLINGS = 14
LOW_PRECISION_LEVELS = 4  # the largest ones, but never the starting grid


@dataclass(frozen=True)
class Level:
    """One size of feature map."""

    name: str  # b4, b8, …: the side that it has in a square network
    width: int
    height: int
    channels: int
    low_precision: bool

    def dtype(self, low: torch.dtype | None, wide: torch.dtype) -> torch.dtype:
        return low if self.low_precision and low else wide


def levels_of(shape: DataShape, cbase: int, cmax: int, fixed_doublings: int | None = None) -> list[Level]:
    """From the starting grid to the picture's size. With `fixed_doublings`, channels do not depend on that grid."""
    top = fixed_doublings or doublings(shape.width, shape.height)
    if shape.width % (1 << top) or shape.height % (1 << top):
        raise SteadyGANError(
            f"This network doubles its starting grid {top} times, so the pictures' sides must be multiples of "
            f"{1 << top}. They are {shape.width}x{shape.height}."
        )
    levels = []
    for index in range(top + 1):
        width, height = shape.width >> (top - index), shape.height >> (top - index)
        side = 4 << index if fixed_doublings else min(width, height)
        channels = max(1, min(cbase // side, cmax))
        low_precision = index > max(0, top - LOW_PRECISION_LEVELS)
        levels.append(Level(f"b{4 << index}", width, height, channels, low_precision))
    return levels


def conv_weight(inputs: int, outputs: int, kernel: int) -> nn.Parameter:
    layout = torch.channels_last if kernel > 1 else torch.contiguous_format
    return nn.Parameter(torch.empty(outputs, inputs, kernel, kernel, memory_format=layout).zero_())


class Dense(nn.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        activated: bool = False,
        lr_multiplier: float = 1.0,
        bias: float = 0.0,
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(outputs, inputs))
        self.bias = nn.Parameter(torch.full((outputs,), bias))
        self.activated, self.lr_multiplier = activated, lr_multiplier

    def forward(self, x: Tensor) -> Tensor:
        gain = self.lr_multiplier * (GAIN if self.activated else 1.0)
        # Scaling x, not the weights, touches fewer values in both directions.
        x = torch.addmm(self.bias, x * (gain / math.sqrt(x.shape[1])), self.weight.T, beta=gain)
        return F.leaky_relu(x, SLOPE) if self.activated else x


def apply_each(layers: Sequence[Dense], inputs: Tensor) -> list[Tensor]:
    """Layer i's result from inputs[:, i]. They must be plain affine maps. Neighbours of one width share a product."""
    runs = [list(run) for _, run in itertools.groupby(layers, lambda layer: len(layer.bias))]
    parts = (inputs / math.sqrt(inputs.shape[2])).transpose(0, 1).split([len(run) for run in runs])  # [layers, N, in]
    results: list[Tensor] = []
    for run, x in zip(runs, parts, strict=True):
        weights, biases = torch.stack([layer.weight for layer in run]), torch.stack([layer.bias for layer in run])
        results += torch.baddbmm(biases[:, :, None], weights, x.mT).mT.contiguous().unbind()
    return results


class Mapping(nn.Module):
    """From a latent, a label or both to one vector per sample."""

    def __init__(self, z_dim: int, label_dim: int, width: int, depth: int, lr_multiplier: float) -> None:
        super().__init__()
        self.embed = Dense(label_dim, width) if label_dim else None
        self.depth = depth
        for index in range(depth):
            inputs = width if index else z_dim + (width if label_dim else 0)
            self.add_module(f"fc{index}", Dense(inputs, width, activated=True, lr_multiplier=lr_multiplier))

    def forward(self, z: Tensor | None, labels: Tensor | None) -> Tensor:
        parts = [] if z is None else [z]
        if self.embed is not None:
            parts.append(self.embed(labels))
        x = torch.cat([part * torch.rsqrt(part.square().mean(1, keepdim=True) + EPSILON) for part in parts], 1)
        for index in range(self.depth):
            x = getattr(self, f"fc{index}")(x)
        return x


def draw_unit_weights(network: nn.Module, key: Key) -> None:
    for name, tensor in network.state_dict().items():
        owner, _, kind = name.rpartition(".")
        if kind in ("weight", "const", "noise_const"):
            spread = 1 / getattr(network.get_submodule(owner), "lr_multiplier", 1.0)
            tensor.copy_(torch.from_numpy(generator(*key, name).normal(0, spread, tensor.shape)))


def tensors_of(*modules: nn.Module) -> tuple[Tensor, ...]:
    return tuple(tensor for module in modules for tensor in module.state_dict(keep_vars=True).values())
