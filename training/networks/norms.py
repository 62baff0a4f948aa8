"""Normalisation whose result does not depend on the split, and which changes no state when it runs."""

import contextlib
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.devices import like
from dnnlib.randomness import Inputs, Key, generator
from training.networks.layers import contiguous_on_mps

EPSILON, MOMENTUM = 1e-5, 0.1
_OBSERVED = "batch_norm"


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


class _Affine(nn.Module):
    """Gains start from N(1, gain_spread)."""

    def __init__(self, channels: int, affine: bool, gain_spread: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels)) if affine else None
        self.bias = nn.Parameter(torch.zeros(channels)) if affine else None
        self.gain_spread = gain_spread

    def draw_weights(self, key: Key) -> None:
        if self.weight is not None:
            self.weight.copy_(torch.from_numpy(generator(*key).normal(1, self.gain_spread, self.weight.shape)))


class BatchNorm(_Affine):
    """Over each contiguous `group` of samples, which must be the phase's group too.

    With `tracked` it has running statistics, and uses them after `eval()`: see `observing`.
    """

    def __init__(
        self, channels: int, group: int, *, affine: bool = True, tracked: bool = False, gain_spread: float = 0.0
    ) -> None:
        super().__init__(channels, affine, gain_spread)
        self.group = group
        self.running_mean = nn.Buffer(torch.zeros(channels)) if tracked else None
        self.running_var = nn.Buffer(torch.ones(channels)) if tracked else None
        self.moments: list[Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        x = contiguous_on_mps(x)
        if self.running_mean is not None and not self.training:
            y = F.batch_norm(_wide(x), self.running_mean, self.running_var, self.weight, self.bias, eps=EPSILON)
            return y.to(x.dtype)
        parts = []
        for members in _wide(x).split(self.group) if len(x) > self.group else [_wide(x)]:
            y, mean, inverse_deviation = torch.native_batch_norm(
                members, self.weight, self.bias, None, None, True, 0.0, EPSILON
            )
            parts.append(y.to(x.dtype))
            if self.moments is not None:
                variance = inverse_deviation.detach() ** -2 - EPSILON
                self.moments.append(torch.cat([mean.detach(), variance]).expand(len(members), -1))
        return torch.cat(parts) if len(parts) > 1 else parts[0]


class GroupNorm(_Affine):
    """Within each sample. As many groups as channels make it an instance norm; one makes it a layer norm."""

    def __init__(self, channels: int, groups: int, *, affine: bool = True, gain_spread: float = 0.0) -> None:
        super().__init__(channels, affine, gain_spread)
        self.groups = groups

    def forward(self, x: Tensor) -> Tensor:
        return F.group_norm(_wide(x).contiguous(), self.groups, self.weight, self.bias, EPSILON).to(x.dtype)


def _tracked(network: nn.Module) -> list[BatchNorm]:
    return [norm for norm in network.modules() if isinstance(norm, BatchNorm) and norm.running_mean is not None]


@contextlib.contextmanager
def observing(network: nn.Module) -> Iterator[dict[str, Tensor]]:
    """Around one forward pass. Afterwards the dictionary holds observations for `update_running_statistics`."""
    norms = _tracked(network)
    observations: dict[str, Tensor] = {}
    moments: list[list[Tensor]] = [[] for _ in norms]
    try:
        for norm, own in zip(norms, moments, strict=True):
            norm.moments = own
        yield observations
    finally:
        for norm in norms:
            norm.moments = None
    if norms:
        observations[_OBSERVED] = torch.cat([torch.cat(own) for own in moments], 1)  # [N, 2 × all channels]


def update_running_statistics(network: nn.Module, observed: Inputs) -> None:
    """The variance is that of the whole batch: within the groups, plus between them."""
    start = 0
    for norm in _tracked(network):
        assert norm.running_mean is not None and norm.running_var is not None
        width = 2 * len(norm.running_mean)
        means, variances = observed[_OBSERVED][:, start : start + width].chunk(2, 1)
        norm.running_mean.lerp_(like(means.mean(0), norm.running_mean), MOMENTUM)
        norm.running_var.lerp_(like(variances.mean(0) + means.var(0, correction=0), norm.running_var), MOMENTUM)
        start += width


def instance_norm(channels: int) -> nn.Module:
    """Batch norm as it acts at batch 1."""
    return GroupNorm(channels, channels, gain_spread=0.02)
