"""Small pictures in little time: StyleGAN2's generator against DCGAN's discriminator, with Muon and no penalty."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from dnnlib.adam import Adam
from dnnlib.devices import Placement
from dnnlib.muon import Muon
from dnnlib.optimizer import Combined, Optimizer
from dnnlib.randomness import Drawn, Draws, Inputs, Noise, prefixed, under
from dnnlib.settings import Settings, setting
from training.augment.shift import draw_shift, shift
from training.data.shape import DataShape
from training.data.training_set import TrainingSet
from training.engine.limits import MAX_CHANNELS
from training.engine.phase import Phase
from training.engine.progress import Progress
from training.networks.blocks import Design
from training.networks.quick import QuickDiscriminator, QuickGenerator
from training.networks.stylegan2.generator import GeneratorConfig
from training.recipes.base import (
    GAN,
    AdamConfig,
    AveragedConfig,
    GANConfig,
    Generative,
    NormConfig,
    ScheduleConfig,
    norm_groups,
    with_input,
)
from training.recipes.gan import Critic
from training.recipes.losses import LOSSES

# Shares of a network's learning rate. At the full rate, noise strengths wander and leave speckles.
RATES = {"filters": 1.0, "others": 0.6, "styles": 0.3, "noise": 0.05}


@dataclass(frozen=True)
class DiscriminatorConfig:
    cbase: int = setting(256, low=1, shape=True)
    cmax: int = setting(64, low=1, high=MAX_CHANNELS, shape=True)
    lr: float = setting(0.001, low=0)
    noise: float = setting(0.1, low=0, high=10)  # on the pictures that it sees; it fades with the learning rates
    shift: float = setting(0.0625, low=0, high=0.5)  # at most, as a share of each side
    shift_epochs: float = setting(20.0, low=0)  # a run with fewer passes over the data has no shifts


@dataclass(frozen=True)
class WarmScheduleConfig(ScheduleConfig):
    warmup_steps: int = setting(30, low=0)
    restart_kimg: float = setting(0.0, low=0)  # where a run that trains on warms up again


@dataclass(frozen=True)
class QuickConfig(AveragedConfig, GANConfig):
    generator: GeneratorConfig = GeneratorConfig()
    discriminator: DiscriminatorConfig = DiscriminatorConfig()
    adam: AdamConfig = AdamConfig()
    norm: NormConfig = NormConfig()
    schedule: WarmScheduleConfig = WarmScheduleConfig()


class Shifts(nn.Module):
    """They keep D from learning the pictures by heart, and slow down a run in which it could not anyway."""

    def __init__(self, config: QuickConfig) -> None:
        super().__init__()
        self.config = config
        # How many are in the training set; on the host, where draws read it.
        self.pictures = nn.Buffer(torch.zeros((), dtype=torch.int64, device="cpu"))

    def draw(self, draws: Draws, shape: DataShape) -> Drawn:
        D, kimg = self.config.discriminator, self.config.schedule.end_kimg or self.config.training.kimg
        repeats = 1000 * kimg >= D.shift_epochs * int(self.pictures)
        return draw_shift(draws, D.shift, shape) if D.shift and repeats else {}


@dataclass(frozen=True, kw_only=True)
class QuickCritic(Critic):
    """Instance noise hides the fine detail that would tell D the answer before G has any shapes."""

    shifts: Shifts

    def draw(self, draws: Draws, side: str, shape: DataShape) -> Drawn:
        shifts = prefixed(f"shift/{side}", self.shifts.draw(draws.within(f"shift/{side}"), shape))
        noise = Noise((shape.channels, shape.height, shape.width))
        return super().draw(draws, side, shape) | shifts | {f"noise/{side}": noise}

    def view(self, images: Tensor, labels: Tensor, inputs: Inputs, side: str) -> Inputs:
        view = super().view(shift(images, under(f"shift/{side}", inputs)), labels, inputs, side)
        noisy = view["images"].addcmul(inputs[f"noise/{side}"], inputs["noise/level"][:, None, None, None])
        return {**view, "images": noisy}


class MuonRecipe(Generative):
    """What prints shares: Muon beside Adam, at rates that follow a WarmScheduleConfig."""

    has_fused_ops = can_grow = adapts_tensors = True

    def muon_and_adam(self, name: str, weights: Mapping[str, Tensor], lr: float) -> Optimizer:
        adam = self.config.adam
        parts: dict[str, Optimizer] = {}
        for kind, share in RATES.items():
            if own := {key: weight for key, weight in weights.items() if _kind_of(key, weight) == kind}:
                rate = lr * share
                parts[kind] = Muon(own, rate, adam.beta1) if kind == "filters" else Adam(own, rate, adam.betas)
        self.optimizers[name] = optimizer = Combined(parts)
        return optimizer

    def lr_scale(self, progress: Progress) -> float:
        """The share of the learning rates."""
        schedule, training = self.config.schedule, self.config.training
        since_restart = progress.images - round(1000 * schedule.restart_kimg)
        steps = since_restart // training.batch if schedule.restart_kimg and since_restart >= 0 else progress.step
        return min((steps + 1) / max(schedule.warmup_steps, 1), 1.0) * schedule.lr_scale(progress.images, training.kimg)

    def progress_stats(self, progress: Progress) -> dict[str, float]:
        return super().progress_stats(progress) | {"Progress/lr_scale": self.lr_scale(progress)}


class Quick(MuonRecipe, GAN):
    config_class = QuickConfig

    def __init__(self, config: QuickConfig, shape: DataShape, placement: Placement) -> None:
        super().__init__(config, shape, placement)
        shifts_follow = config.schedule.end_kimg is None and config.discriminator.shift > 0
        self.follows_length = config.schedule.follows_length(config.training.kimg) or shifts_follow
        self.modules["augment_shifts"] = self.shifts = Shifts(config)
        critics = [QuickCritic(self.D, self.add_augmentation(), shifts=self.shifts), *self.further_critics()]
        objective = self.objective(LOSSES["vanilla"], critics=critics, G_follows=("Dmain",))
        batch, groups = config.training.batch, norm_groups(config.norm.group)
        D = self.muon_and_adam("D", self._trained("D", self.D), config.discriminator.lr)
        G = self.muon_and_adam("G", self._trained("G", self.G), config.generator.lr)
        self.fixed_phases = [objective.critic_phase(D, batch, **groups), objective.generator_phase(G, batch, **groups)]

    @classmethod
    def make_generator(cls, config: QuickConfig, shape: DataShape, low_dtype: torch.dtype | None) -> nn.Module:
        return QuickGenerator(config.generator, shape, low_dtype)

    def make_discriminator(self) -> nn.Module:
        D, group, low_dtype = self.config.discriminator, self.config.norm.group, self.placement.activation_dtype
        # --cbase and --cmax name G's widths. D has no layer at the full size, so it can afford more. Its first
        # filters read 16 values a channel, and with fewer filters than values it is blind to some textures.
        cbase = D.cbase * (2 if self.shape.channels == 1 else 4)
        return QuickDiscriminator(self.shape, Design(cbase, 2 * D.cmax, "batch", group, activation_dtype=low_dtype))

    @classmethod
    def derive(cls, config: QuickConfig, shape: DataShape) -> Settings:
        return {
            "ema.half_life_kimg": config.training.kimg / 25,
            "discriminator.lr": 0.0007 if shape.channels == 1 else 0.001,
            "discriminator.noise": 0.15 / shape.channels,
        }

    def init_from_data(self, data: TrainingSet) -> None:
        self.shifts.pictures.fill_(len(data))

    def phases(self, progress: Progress) -> Sequence[Phase]:
        scale = self.lr_scale(progress)
        level = self.config.discriminator.noise * scale
        return [with_input(replace(phase, lr_scale=scale), "noise/level", level) for phase in self.fixed_phases]


def _kind_of(name: str, weight: Tensor) -> str:
    if weight.ndim == 4 and weight.shape[2] > 1 and weight.shape[1] > 4:  # not those that read or write colours
        return "filters"
    return "styles" if ".affine." in name else "noise" if name.endswith("noise_strength") else "others"
