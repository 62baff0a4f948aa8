"""What a critic's pictures go through: ADA, with its p adapted or fixed, or DiffAugment."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from dnnlib.randomness import Drawn, Draws, Inputs
from dnnlib.settings import setting
from training.augment.ada import PIPES, R3GAN_SHARES, augment, draw_augmentation
from training.augment.diffaugment import DiffAugmentConfig, diffaugment, draw_diffaugment
from training.augment.transforms import TransformDraws
from training.data.shape import DataShape

Mode = Literal["ada", "fixed", "diffaugment", "noaug"]
Pipe = Literal["blit", "geom", "color", "filter", "noise", "cutout", "bg", "bgc", "bgcf", "bgcfn", "bgcfnc"]


@dataclass(frozen=True)
class AugmentConfig:
    mode: Mode = "ada"
    pipe: Pipe = "bgc"
    p: float = setting(0.2, low=0, high=1)  # in mode fixed
    start_p: float = setting(0.0, low=0, high=1)  # in mode ada
    target: float = setting(0.6, low=0, high=1)
    interval: int = setting(4, low=1)  # steps between moves of p
    speed_kimg: float = setting(500.0, low=0.001)  # p needs this long to go from 0 to 1


@dataclass(frozen=True)
class ScheduledAugmentConfig(AugmentConfig):
    """For a recipe whose schedule takes p from 0 to `p`, through `Augmentation.at`."""

    mode: Literal["scheduled", Mode] = "scheduled"  # type: ignore[assignment]
    pipe: Literal["r3gan", Pipe] = "r3gan"  # type: ignore[assignment]
    p: float = setting(0.3, low=0, high=1)


class Augmentation(nn.Module):
    """ADA moves p so that the mean sign of D's scores on real pictures meets the target.

    Its state stays on the host in fp64: draws read it, and a move can be as small as 1e-5.
    """

    def __init__(self, config: AugmentConfig, diffaugment: DiffAugmentConfig) -> None:
        super().__init__()
        self.config, self.diffaugment = config, diffaugment
        self.p = nn.Buffer(torch.tensor(config.start_p, dtype=torch.float64, device="cpu"))
        # Since the last move: steps, pictures, sum of signs.
        self.tally = nn.Buffer(torch.zeros(3, dtype=torch.float64, device="cpu"))

    @property
    def probability(self) -> float:
        return {"ada": float(self.p), "fixed": self.config.p}.get(self.config.mode, 0.0)

    def at(self, p: float) -> "Augmentation":
        """What draws for a step at which the schedule gives this p. Only the mode scheduled heeds it."""
        mode: str = self.config.mode
        return Augmentation(replace(self.config, mode="fixed", p=p), self.diffaugment) if mode == "scheduled" else self

    def draw(self, draws: Draws, shape: DataShape) -> Drawn:
        if self.config.mode == "diffaugment":
            return {**draw_diffaugment(draws, self.diffaugment, shape)}
        pipe: str = self.config.pipe
        shares = R3GAN_SHARES if pipe == "r3gan" else dict.fromkeys(PIPES[pipe], 1.0)
        transforms = frozenset() if self.config.mode == "noaug" else shares.keys()
        return draw_augmentation(TransformDraws(draws, transforms, self.probability, shares=shares), shape)

    def forward(self, images: Tensor, drawn: Inputs) -> Tensor:
        """Without draws, as for held-out pictures, it changes nothing."""
        return (diffaugment if drawn and self.config.mode == "diffaugment" else augment)(images, drawn)

    def observe(self, real_signs: Tensor) -> None:
        if self.config.mode != "ada":
            self.p.fill_(self.probability)  # where ADA starts if a resumed run turns it on
            return
        self.tally.add_(self.tally.new_tensor([1, len(real_signs), float(real_signs.sum())]))
        steps, pictures, signs = self.tally.tolist()
        if steps >= self.config.interval:
            direction = 1 if signs / pictures > self.config.target else -1
            self.p.add_(direction * pictures / (self.config.speed_kimg * 1000)).clamp_(0, 1)
            self.tally.zero_()
