"""Progressive growing of GANs (Karras, Aila, Laine and Lehtinen, 2018): a pair of phases for each stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.devices import Placement
from dnnlib.options import SettingError
from dnnlib.randomness import Inputs
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.config import TrainingConfig
from training.engine.limits import MAX_BATCH, MAX_LATENT
from training.engine.phase import LATENTS, Phase
from training.engine.progress import Progress
from training.networks.blocks import Design
from training.networks.layers import enlarged
from training.networks.levels import BaseNetworkConfig, doublings_to
from training.networks.pggan import Discriminator, Generator
from training.recipes.base import GAN, AdamConfig, AveragedConfig, GANConfig, LossConfig, with_input
from training.recipes.gan import Critic, Stateless
from training.recipes.losses import LOSSES, LossName

T = TypeVar("T")
FADE = "fade"  # an input that is absent outside a fade


@dataclass(frozen=True)
class StagedTrainingConfig(TrainingConfig):
    batch: int = setting(0, low=0, high=MAX_BATCH)  # 0: by stage


@dataclass(frozen=True)
class NetworkConfig(BaseNetworkConfig):
    lr: float = setting(0.001, low=0)


@dataclass(frozen=True)
class GeneratorConfig(NetworkConfig):
    z_dim: int = setting(512, low=1, high=MAX_LATENT, shape=True)


@dataclass(frozen=True)
class DiscriminatorConfig(NetworkConfig):
    mbstd_group: int = setting(4, low=1)


@dataclass(frozen=True)
class GrowthConfig:
    """The lists go by stage, and their last value serves all later stages."""

    fade_kimg: float = setting(600.0, low=0, fixed=True)
    stable_kimg: float = setting(600.0, low=0, fixed=True)
    batches: tuple[int, ...] = setting((512, 256, 128, 64, 32), high=MAX_BATCH)
    lr_scales: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0, 1.0, 1.5, 2.0, 3.0)

    def __post_init__(self) -> None:
        for name, values in (("batches", self.batches), ("lr_scales", self.lr_scales)):
            if not values or min(values) <= 0:
                raise SettingError(f"growth.{name}", f"must be one or more numbers above 0, not {list(values)}.")


@dataclass(frozen=True)
class CriticLossConfig(LossConfig):
    kind: LossName = setting("wgan", fixed=True)
    gradient_penalty: float = setting(10.0, low=0)
    drift: float = setting(0.0005, low=0, fixed=True)


@dataclass(frozen=True)
class PGGANConfig(AveragedConfig, GANConfig):
    training: StagedTrainingConfig = StagedTrainingConfig()
    generator: GeneratorConfig = GeneratorConfig()
    discriminator: DiscriminatorConfig = DiscriminatorConfig()
    growth: GrowthConfig = GrowthConfig()
    loss: CriticLossConfig = CriticLossConfig()
    adam: AdamConfig = AdamConfig()


class Growth(NamedTuple):
    stage: int  # doublings of the starting grid
    fade: float  # the weight of the stage's new layers; 1 once they are faded in


def growth_at(images: int, config: GrowthConfig, last_stage: int) -> Growth:
    """Stage 0 is stable throughout. Each later one fades in first, and the last never ends."""
    fade, stable = round(config.fade_kimg * 1000), round(config.stable_kimg * 1000)
    if images < stable:
        return Growth(0, 1.0)
    stage = min(1 + (images - stable) // (fade + stable), last_stage) if fade + stable else last_stage
    into_stage = images - stable - (stage - 1) * (fade + stable)
    return Growth(stage, into_stage / fade if into_stage < fade else 1.0)


def of_stage(values: Sequence[T], stage: int) -> T:
    return values[min(stage, len(values) - 1)]


def reals_at_stage(reals: Tensor, halvings: int, fade: Tensor | None) -> Tensor:
    """Faded as G's pictures are, or D could tell the two apart by their sharpness."""
    reals = F.avg_pool2d(reals, 1 << halvings) if halvings else reals
    return reals if fade is None else enlarged(F.avg_pool2d(reals, 2)).lerp(reals, fade)


def with_fade(phase: Phase, fade: float) -> Phase:
    return with_input(phase, FADE, np.full((1, 1, 1), fade)) if fade < 1 else phase


@dataclass(frozen=True)
class StageCritic(Critic):
    stage: int = 0

    def view(self, images: Tensor, labels: Tensor, inputs: Inputs, side: str) -> Inputs:
        return {**inputs, **super().view(images, labels, inputs, side)}

    def judge(self, view: Inputs) -> Tensor:
        return self.D(view["images"], view["labels"], self.stage, view.get(FADE))


class PGGAN(GAN):
    config_class = PGGANConfig
    replaceable = ()

    def __init__(self, config: PGGANConfig, shape: DataShape, placement: Placement) -> None:
        super().__init__(config, shape, placement)
        self.last_stage = doublings_to(shape)
        augmentation, further = self.add_augmentation(), self.further_critics()
        self.adams(config.adam.betas)
        self._stages = [
            self._list_phases(stage, [StageCritic(self.D, augmentation, stage=stage), *further])
            for stage in range(self.last_stage + 1)
        ]

    @classmethod
    def make_generator(cls, config: PGGANConfig, shape: DataShape, low_dtype: torch.dtype | None) -> nn.Module:
        G = config.generator
        return Generator(shape, G.z_dim, Design(G.cbase, G.cmax, activation_dtype=low_dtype))

    def make_discriminator(self) -> nn.Module:
        D, logit_bias = self.config.discriminator, not self.config.loss.ignores_offset
        design = Design(D.cbase, D.cmax, logit_bias=logit_bias, activation_dtype=self.placement.activation_dtype)
        return Discriminator(self.shape, design, D.mbstd_group)

    def initialise(self) -> None:
        self._record(self._growth(0))
        super().initialise()

    def phases(self, progress: Progress) -> Sequence[Phase]:
        stage, fade = self._growth(progress.images)
        return [with_fade(phase, fade) for phase in self._stages[stage]]

    def every_phase(self) -> Sequence[Phase]:
        """Each stage in its fade, when it needs the most memory."""
        return [with_fade(phase, 0.5) if stage else phase for stage, own in enumerate(self._stages) for phase in own]

    def finish_step(self, before: Progress, after: Progress) -> None:
        growth = self._growth(after.images)
        if growth.stage != self._growth(before.images).stage:
            for optimizer in self.optimizers.values():
                optimizer.reset()
        self._record(growth)
        super().finish_step(before, after)

    def progress_stats(self, progress: Progress) -> dict[str, float]:
        stage, fade = self._growth(progress.images)
        return super().progress_stats(progress) | {"Progress/width": self._size(stage)[0], "Progress/fade": fade}

    def caveats(self) -> list[str]:
        stage, fade = self._growth(self.config.training.total_images)
        if (stage, fade) == (self.last_stage, 1):
            return []
        width, height = self._size(stage)
        needed = self.last_stage * (self.config.growth.stable_kimg + self.config.growth.fade_kimg)
        return [
            f"This run will end {'while fading in' if fade < 1 else 'at'} {width}x{height}: growing to the full size "
            f"takes {needed:g} kimg. Raise --kimg, or start anew with lower growth.fade_kimg and growth.stable_kimg."
        ]

    def _growth(self, images: int) -> Growth:
        return growth_at(images, self.config.growth, self.last_stage)

    def _size(self, stage: int) -> tuple[int, int]:
        return self.shape.width >> (self.last_stage - stage), self.shape.height >> (self.last_stage - stage)

    def _record(self, growth: Growth) -> None:
        """G_ema copies G's buffers when it is next updated."""
        self.G.stage.fill_(growth.stage)
        self.G.fade.fill_(growth.fade)

    def _list_phases(self, stage: int, critics: list[Critic]) -> list[Phase]:
        def shrink_reals(inputs: Inputs) -> Inputs:
            if "real" not in inputs:
                return inputs
            return {**inputs, "real": reals_at_stage(inputs["real"], self.last_stage - stage, inputs.get(FADE))}

        def fakes(inputs: Inputs, labels: Tensor) -> Tensor:
            return self.G.at_stage(inputs[LATENTS], labels, stage, inputs.get(FADE))

        config, loss, (width, height) = self.config, self.config.loss, self._size(stage)
        G, shape = Stateless(self.G.draw, fakes), replace(self.shape, width=width, height=height)
        objective = self.objective(LOSSES[loss.kind], G, critics, loss.penalties, shape=shape, prepare=shrink_reals)
        batch = config.training.batch or of_stage(config.growth.batches, stage)
        lr_scale = of_stage(config.growth.lr_scales, stage)
        options = {"group": config.discriminator.mbstd_group, "group_setting": "--mbstd-group", "lr_scale": lr_scale}
        return [
            objective.critic_phase(self.optimizers["D"], batch, **options),
            objective.generator_phase(self.optimizers["G"], batch, **options),
        ]
