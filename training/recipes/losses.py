"""Adversarial losses. Logits are [N], or [N, ...] for patches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

LossName = Literal["vanilla", "lsgan", "wgan", "hinge"]


@dataclass(frozen=True)
class Loss:
    """What D minimises on reals and on fakes, and what G minimises on fakes. Each gives a value for each logit."""

    real: Callable[[Tensor], Tensor]
    fake: Callable[[Tensor], Tensor]
    generator: Callable[[Tensor], Tensor]

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return self.real(real) + self.fake(fake)

    def with_halved_D(self) -> "Loss":
        return Loss(lambda x: self.real(x) / 2, lambda x: self.fake(x) / 2, self.generator)


@dataclass(frozen=True)
class PairedLoss:
    """Functions of (real logits, fake logits), in which each real meets one fake of its own class."""

    discriminator: Callable[[Tensor, Tensor], Tensor]
    generator: Callable[[Tensor, Tensor], Tensor]


LOSSES: dict[LossName, Loss] = {
    "vanilla": Loss(lambda x: F.softplus(-x), F.softplus, lambda x: F.softplus(-x)),
    "lsgan": Loss(lambda x: (x - 1).square(), torch.square, lambda x: (x - 1).square()),
    "wgan": Loss(torch.neg, lambda x: x, torch.neg),
    "hinge": Loss(lambda x: F.relu(1 - x), lambda x: F.relu(1 + x), torch.neg),
}
RELATIVISTIC = PairedLoss(lambda real, fake: F.softplus(fake - real), lambda real, fake: F.softplus(real - fake))


def per_sample(values: Tensor) -> Tensor:
    """[N, ...] to each sample's mean [N]."""
    return values.flatten(1).mean(1) if values.ndim > 1 else values
