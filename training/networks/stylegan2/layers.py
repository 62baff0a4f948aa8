"""Layers that both networks use. Weights are stored at unit variance and scaled when they are used."""

import itertools
import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.ops.activation import GAIN, SLOPE
from dnnlib.randomness import Key, generator

EPSILON = 1e-8
BRANCH_GAIN = math.sqrt(0.5)  # two summed branches keep the variance of one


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
