"""SinGAN: a pyramid of small GANs that learns from one picture. Each scale has its own optimisers and phases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dnnlib.devices import Placement
from dnnlib.errors import SteadyGANError
from dnnlib.randomness import Inputs, Noise
from dnnlib.settings import Settings, setting
from training.data.shape import DataShape
from training.data.training_set import TrainingSet
from training.engine.cells import Cells
from training.engine.inputs import to_unit_range
from training.engine.model import SavedModel
from training.engine.phase import LATENTS, Outcome, Phase
from training.engine.progress import Progress
from training.networks import singan
from training.networks.singan import NetworkConfig, PyramidConfig, enlarged, pyramid_sizes
from training.recipes.base import GAN, GANConfig
from training.recipes.gan import Critic, Stateless
from training.recipes.losses import LOSSES
from training.recipes.penalties import Gradient

BETAS, SLOW_LR_SCALE = (0.5, 0.999), 0.1


@dataclass(frozen=True)
class LossConfig:
    penalty_weight: float = setting(0.1, low=0)
    reconstruction_weight: float = setting(10.0, low=0)
    noise_weight: float = setting(0.1, low=0)  # times the error that the coarser scales leave


@dataclass(frozen=True)
class ScheduleConfig:
    scale_kimg: float = setting(6.0, low=0.001, fixed=True)  # counts the updates of D, times --batch
    slow_share: float = setting(0.2, low=0, high=1)  # the end of each scale, which has a tenth of the learning rates

    @property
    def scale_images(self) -> int:
        return round(self.scale_kimg * 1000)


@dataclass(frozen=True)
class SinGANConfig(GANConfig):
    pyramid: PyramidConfig = PyramidConfig()
    generator: NetworkConfig = NetworkConfig()
    discriminator: NetworkConfig = NetworkConfig()
    loss: LossConfig = LossConfig()
    schedule: ScheduleConfig = ScheduleConfig()


class SinGAN(GAN):
    config_class = SinGANConfig
    layout = "one picture"
    replaceable = ()
    keys_by_path = True

    def __init__(self, config: SinGANConfig, shape: DataShape, placement: Placement) -> None:
        step_images = config.training.batch * config.discriminator.repeats
        if step_images > config.schedule.scale_images:
            raise SteadyGANError(
                f"One step counts {step_images} pictures, and a scale lasts for {config.schedule.scale_images}, so "
                "scales would be left out. Lower --batch, or start a run with a higher schedule.scale_kimg."
            )
        super().__init__(config, shape, placement)
        self.shape = self.G.shape
        levels = (singan.Level(shape.channels, size) for size in self.G.sizes)
        self.levels: list[Any] = list(self.add_blank("pyramid", lambda: _by_scale(levels)).values())
        augmentation, further = self.add_augmentation(), self.further_critics()
        self._stages = [
            self._stage(scale, [Critic(D, augmentation), *further]) for scale, D in enumerate(self.D.values())
        ]

    @classmethod
    def make_generator(cls, config: SinGANConfig, shape: DataShape, low_dtype: torch.dtype | None) -> nn.Module:
        return singan.Generator(config.generator, config.pyramid, shape, low_dtype or torch.float32)

    def make_discriminator(self) -> nn.Module:
        channels, low_dtype = self.shape.channels, self.placement.activation_dtype
        widths = [singan.scale_width(scale, self.config.discriminator) for scale in range(len(self.G.sizes))]
        return _by_scale([singan.Stack(channels, width, 1, low_dtype, last_bias=False) for width in widths])

    @classmethod
    def derive(cls, config: SinGANConfig, shape: DataShape) -> Settings:
        return {"training.kimg": len(pyramid_sizes(config.pyramid, shape)) * config.schedule.scale_images / 1000}

    @classmethod
    def transfer_settings(cls, source: SavedModel) -> Settings:
        raise SteadyGANError(
            "--init-from does not apply to singan: each scale starts from the one below it, and belongs to one "
            "picture. Leave it out, or continue that run with --resume."
        )

    def init_from_data(self, data: TrainingSet) -> None:
        picture = to_unit_range(torch.from_numpy(data.pictures(np.arange(1))), torch.float64)
        for level in self.levels:
            level.take(picture)

    def phases(self, progress: Progress) -> Sequence[Phase]:
        scale, schedule = self._scale_at(progress.images), self.config.schedule
        left = (scale + 1) * schedule.scale_images - progress.images
        lr_scale = SLOW_LR_SCALE if left <= round(schedule.slow_share * schedule.scale_images) else 1.0
        return [replace(phase, lr_scale=lr_scale) for phase in self._stages[scale]]

    def every_phase(self) -> Sequence[Phase]:
        return [phase for stage in self._stages for phase in stage]

    @torch.no_grad()
    def finish_step(self, before: Progress, after: Progress) -> None:
        scale = self._scale_at(before.images)
        self.G.scales_trained.fill_(scale + 1)
        if self._scale_at(after.images) > scale:
            self._begin(scale + 1)

    def preview(self, cells: Cells) -> Tensor:
        """The reconstruction in the first cell, and samples in the others."""
        scale = int(self.G.scales_trained) - 1
        sizes = self.G.sizes[: scale + 1]
        pictures = self.G(cells.latents(self.G.noise_size(sizes)), sizes)
        if cells.numbers[0] == 0:
            pictures[:1] = self.G.reconstruct(scale, self.levels[scale].base)
        return enlarged(pictures, self.G.sizes[-1])

    def progress_stats(self, progress: Progress) -> dict[str, float]:
        scale = self._scale_at(progress.images)
        own = {"Progress/scale": scale, "Progress/noise_weight": float(self.G.refiners[scale].noise_weight)}
        return super().progress_stats(progress) | own

    def caveats(self) -> list[str]:
        kimg, whole = self.config.training.kimg, len(self.levels) * self.config.schedule.scale_images
        if self.config.training.total_images >= whole:
            return []
        return [
            f"--kimg={kimg:g} ends before the pyramid's {len(self.levels)} scales are done, at {whole / 1000:g} kimg. "
            "For a shorter run of all scales, start one with a lower schedule.scale_kimg, and without --kimg."
        ]

    def _scale_at(self, images: int) -> int:
        return min(images // self.config.schedule.scale_images, len(self.levels) - 1)

    def _begin(self, scale: int) -> None:
        level, refiner = self.levels[scale], self.G.refiners[scale]
        level.base.copy_(enlarged(self.G.reconstruct(scale - 1, self.levels[scale - 1].base), self.G.sizes[scale]))
        refiner.noise_weight.copy_(self.config.loss.noise_weight * (level.base - level.real).square().mean().sqrt())
        refiner.stack.inherit(self.G.refiners[scale - 1].stack)
        self.D[f"scale{scale}"].inherit(self.D[f"scale{scale - 1}"])

    def _stage(self, scale: int, critics: list[Critic]) -> list[Phase]:
        config, level, (height, width) = self.config, self.levels[scale], self.G.sizes[scale]

        def add_picture(inputs: Inputs) -> Inputs:
            z = inputs[LATENTS]
            return {**inputs, "real": level.real.expand(len(z), -1, -1, -1), "real_labels": z[:, :0]}

        def generator_loss(inputs: Inputs) -> Outcome:
            adversarial = objective.generator_loss(inputs).loss
            error = (self.G.reconstruct(scale, level.base) - level.real).square().mean().expand_as(adversarial)
            loss = adversarial + config.loss.reconstruction_weight * error
            return Outcome(loss, {"Loss/G/reconstruction": error, "Loss/G/loss": loss})

        sizes, shape = self.G.sizes[: scale + 1], replace(self.shape, width=width, height=height)
        noise, penalty = Noise((self.G.noise_size(sizes),)), Gradient(config.loss.penalty_weight, per_pixel=True)
        pyramid = Stateless(lambda _: {LATENTS: noise}, lambda inputs, _: self.G(inputs[LATENTS], sizes))
        objective = self.objective(LOSSES["wgan"], pyramid, critics, [penalty], shape=shape, prepare=add_picture)
        G = self.adam(f"G{scale}", self.G.refiners[scale], config.generator.lr, BETAS)
        D = self.adam(f"D{scale}", critics[0].D, config.discriminator.lr, BETAS)
        batch = config.training.batch
        return [
            objective.critic_phase(D, batch, reads=(), repeats=config.discriminator.repeats),
            objective.generator_phase(G, batch, reads=(), repeats=config.generator.repeats, loss=generator_loss),
        ]


def _by_scale(modules: Iterable[nn.Module]) -> nn.ModuleDict:
    return nn.ModuleDict({f"scale{scale}": module for scale, module in enumerate(modules)})
