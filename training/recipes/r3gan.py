"""R3GAN: each real meets one fake, both have a gradient penalty at every step, and five values follow one cosine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dnnlib.devices import Placement
from dnnlib.randomness import Drawn, Draws, Inputs
from dnnlib.settings import Settings, as_settings, build, setting
from training.augment.augmentation import ScheduledAugmentConfig
from training.data.shape import DataShape
from training.engine.model import SavedModel
from training.engine.phase import Phase, unchanged
from training.engine.progress import Progress
from training.networks.r3gan import Discriminator, Generator, GeneratorConfig, NetworkConfig, transferred
from training.recipes.base import GAN, AveragedConfig, GANConfig, ema_decay, with_input
from training.recipes.gan import Objective
from training.recipes.losses import RELATIVISTIC, Loss
from training.recipes.penalties import R1, R2

BURN_IN_SHARE, HALF_LIFE_SHARE = 0.2, 0.02  # of --kimg


@dataclass(frozen=True)
class LossConfig:
    gamma: float = setting(2.0, low=0)  # at the start


@dataclass(frozen=True)
class AdamConfig:
    beta2: float = setting(0.9, low=0, high=0.999999)  # at the start


@dataclass(frozen=True)
class EmaConfig:
    half_life_kimg: float | None = setting(None, low=0)  # after the burn-in; None: a share of --kimg


@dataclass(frozen=True)
class BurnInConfig:
    burn_in_kimg: float | None = setting(None, low=0)  # None: a share of --kimg
    final_lr_share: float = setting(0.25, low=0, high=1)
    final_gamma_share: float = setting(0.1, low=0, high=1)
    final_beta2: float = setting(0.99, low=0, high=0.999999)


@dataclass(frozen=True)
class R3GANConfig(AveragedConfig, GANConfig):
    generator: GeneratorConfig = GeneratorConfig()
    discriminator: NetworkConfig = NetworkConfig()
    loss: LossConfig = LossConfig()
    adam: AdamConfig = AdamConfig()
    schedule: BurnInConfig = BurnInConfig()
    ema: EmaConfig = EmaConfig()  # type: ignore[assignment]
    augment: ScheduledAugmentConfig = ScheduledAugmentConfig()  # type: ignore[assignment]


@dataclass(frozen=True)
class Values:
    lr_scale: float
    gamma: float
    beta2: float
    half_life_kimg: float
    p: float


def values_at(config: R3GANConfig, images: int) -> Values:
    """For the step that follows this many images."""
    schedule, kimg = config.schedule, config.training.kimg
    burn_in = 1000 * (BURN_IN_SHARE * kimg if schedule.burn_in_kimg is None else schedule.burn_in_kimg)
    half_life = HALF_LIFE_SHARE * kimg if config.ema.half_life_kimg is None else config.ema.half_life_kimg
    left = (1 + math.cos(math.pi * images / burn_in)) / 2 if images < burn_in else 0.0

    def between(start: float, end: float) -> float:
        return end + (start - end) * left

    return Values(
        lr_scale=between(1, schedule.final_lr_share),
        gamma=config.loss.gamma * between(1, schedule.final_gamma_share),
        beta2=between(config.adam.beta2, schedule.final_beta2),
        half_life_kimg=between(0, half_life),
        p=between(0, config.augment.p),
    )


@dataclass(frozen=True)
class DrawAt:
    """A phase's `draw`. Unlike closures, two of these are equal, which the draws that are made early rely on."""

    objective: Objective
    p: float  # of the augmentation
    is_for_G: bool

    def __call__(self, draws: Draws) -> Drawn:
        critics = [replace(one, augmentation=one.augmentation.at(self.p)) for one in self.objective.critics]
        now = replace(self.objective, critics=critics)
        return now.draw_generator(draws) if self.is_for_G else now.draw_critics(draws)


def leads(logits: Inputs) -> Inputs:
    """A relativistic loss leaves the logits' level free, so statistics and ADA go by the lead over the partner."""
    return {"fake": logits["fake"] - logits["real"], "real": logits["real"] - logits["fake"]}


class R3GAN(GAN):
    config_class = R3GANConfig
    has_fused_ops = keeps_ada_state = True
    suits_fp16 = False

    def __init__(self, config: R3GANConfig, shape: DataShape, placement: Placement) -> None:
        super().__init__(config, shape, placement)
        self.follows_length = None in (config.schedule.burn_in_kimg, config.ema.half_life_kimg)
        gamma, batch = config.loss.gamma, config.training.batch
        penalties, replaced = [R1(gamma / 2), R2(gamma / 2)], {penalty.name for penalty in self.plugin.penalties}
        self._weights_by_gamma = tuple(
            f"penalty/{one.name}/weight" for one in penalties if gamma and one.name not in replaced
        )
        shown = unchanged if isinstance(self.plugin.loss, Loss) else leads
        self._objective = self.objective(RELATIVISTIC, penalties=penalties, shown=shown)
        G, D = self.adams((0.0, config.adam.beta2))
        self.fixed_phases = [self._objective.critic_phase(D, batch), self._objective.generator_phase(G, batch)]

    @classmethod
    def make_generator(cls, config: R3GANConfig, shape: DataShape, low_dtype: torch.dtype | None) -> Generator:
        return Generator(config.generator, shape, low_dtype)

    def make_discriminator(self) -> Discriminator:
        """Never in fp16: the gradients inside the penalties are tiny, and no loss scale reaches them."""
        low_dtype = None if self.placement.precision == "fp16" else self.placement.activation_dtype
        return Discriminator(self.config.discriminator, self.shape, low_dtype)

    @classmethod
    def derive(cls, config: R3GANConfig, shape: DataShape) -> Settings:
        """The power law through the paper's two values for FFHQ: 2 at 64 pixels, and 150 at 256."""
        return {"loss.gamma": float(f"{2 * 75 ** math.log(shape.width * shape.height / 64**2, 16):.2g}")}

    def phases(self, progress: Progress) -> Sequence[Phase]:
        now = values_at(self.config, progress.images)
        options: dict[str, Any] = {"lr_scale": now.lr_scale, "betas": (0.0, now.beta2)}
        at = partial(DrawAt, self._objective, now.p)
        D, G = (replace(phase, draw=at(phase.name == "Gmain"), **options) for phase in self.fixed_phases)
        for name in self._weights_by_gamma:
            D = with_input(D, name, now.gamma / 2)
        return [D, G]

    def average_decay(self, before: Progress, after: Progress) -> float:
        half_life_kimg = values_at(self.config, before.images).half_life_kimg
        return ema_decay(after.images - before.images, before.images, half_life_kimg, ramp=0)

    def progress_stats(self, progress: Progress) -> dict[str, float]:
        now, stats = values_at(self.config, progress.images), super().progress_stats(progress)
        if self.config.augment.mode == "scheduled":
            stats = dict.fromkeys(stats, now.p)
        own = {"lr_scale": now.lr_scale, "gamma": now.gamma, "beta2": now.beta2, "ema_kimg": now.half_life_kimg}
        return stats | {f"Progress/{name}": value for name, value in own.items()}

    def caveats(self) -> list[str]:
        if self.placement.precision != "fp16":
            return []
        return ["R3GAN's paper found that fp16 spoils training, so here only G uses it. --precision=fp32 is safer."]

    @classmethod
    def transfer_settings(cls, source: SavedModel) -> Settings:
        checked = as_settings(build(cls.config_class, source.settings))  # a file's lists become tuples, as a flag's do
        return {key: checked[key] for key in super().transfer_settings(source)}

    def transfer_tensors(self, source: SavedModel) -> dict[str, Tensor | None]:
        live, found = self.modules.state_dict(), source.tensors
        return {name: transferred(name, live[name], found.get(name)) for name in super().transfer_tensors(source)}
