"""StyleGAN2-ADA, and MS-PIE, which takes the same phases at a size that each step draws."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dnnlib.devices import Placement, like
from dnnlib.errors import SteadyGANError
from dnnlib.ops.modes import input_gradient
from dnnlib.randomness import Drawn, Draws, Inputs, Noise
from dnnlib.settings import Settings, setting
from training.augment.augmentation import AugmentConfig
from training.data.shape import DataShape
from training.engine.cells import Cells
from training.engine.model import SavedModel
from training.engine.phase import FAKE_LABELS, Observed, Outcome, Phase, unchanged
from training.engine.progress import Progress
from training.networks import mspie
from training.networks.stylegan2.discriminator import DiscriminatorConfig
from training.networks.stylegan2.generator import Generator, GeneratorConfig
from training.recipes.base import PerSampleGANConfig
from training.recipes.gan import Critic
from training.recipes.stylegan import R1Config, StyleGAN


@dataclass(frozen=True)
class LossConfig(R1Config):
    pl_weight: float = setting(2.0, low=0)
    pl_interval: int = setting(4, low=1)
    pl_rate: float = setting(0.01, low=0, high=1)
    mixing: float = setting(0.9, low=0, high=1)


@dataclass(frozen=True)
class StyleGAN2Config(PerSampleGANConfig):
    generator: GeneratorConfig = GeneratorConfig()
    discriminator: DiscriminatorConfig = DiscriminatorConfig()
    loss: LossConfig = LossConfig()
    augment: AugmentConfig = AugmentConfig()  # type: ignore[assignment]


@dataclass(frozen=True)
class MSPIEConfig(StyleGAN2Config):
    scales: mspie.ScalesConfig = mspie.ScalesConfig()


class PathLength(nn.Module):
    """The path-length penalty, and the running mean that it pulls towards."""

    def __init__(self, config: LossConfig) -> None:
        super().__init__()
        self.config = config
        self.mean = nn.Buffer(torch.zeros(()))

    def draw(self, G: Generator, draws: Draws) -> Drawn:
        return G.draw(draws) | {"direction": Noise((G.shape.channels, G.shape.height, G.shape.width))}

    def penalty(self, G: Generator, inputs: Inputs) -> Outcome:
        _, ws = G.mixed_styles(inputs, inputs["fake_labels"])
        images = G.synthesis(ws, inputs["layer_noise"])
        direction = inputs["direction"] / math.sqrt(images.shape[2] * images.shape[3])
        lengths = input_gradient(images * direction, ws).square().sum(2).mean(1).sqrt()
        penalty = (lengths - self.mean).square()
        loss = self.config.pl_weight * penalty
        return Outcome(loss, {"Loss/pl_penalty": penalty, "Loss/G/reg": loss}, {"lengths": lengths})

    def update(self, observed: Observed) -> None:
        self.mean.lerp_(like(observed["lengths"].mean(), self.mean), self.config.pl_rate)


class StyleGAN2(StyleGAN):
    config_class = StyleGAN2Config
    can_grow = True

    def __init__(self, config: StyleGAN2Config, shape: DataShape, placement: Placement) -> None:
        super().__init__(config, shape, placement)
        self.path_length = self.add_blank("path_length", lambda: PathLength(config.loss))
        self.critics = [Critic(self.D, self.add_augmentation()), *self.further_critics()]
        loss = config.loss
        self._has_Greg = loss.pl_weight > 0 and not self.plugin.generator  # whose styles, if any, are unknown
        self.add_optimizers(loss.pl_interval if self._has_Greg else None)
        self.fixed_phases = self._list_phases(self.G)

    @classmethod
    def make_generator(cls, config: Any, shape: DataShape, low_dtype: torch.dtype | None) -> Generator:
        return Generator(config.generator, shape, low_dtype, config.loss.mixing)

    @classmethod
    def derive(cls, config: StyleGAN2Config, shape: DataShape) -> Settings:
        pixels, batch = shape.width * shape.height, config.training.batch
        cbase, lr = 32768 if pixels >= 512**2 else 16384, 0.002 if pixels >= 1024**2 else 0.0025
        return {
            "generator.cbase": cbase,
            "discriminator.cbase": cbase,
            "generator.lr": lr,
            "discriminator.lr": lr,
            "loss.gamma": 0.0002 * pixels / batch,
            "ema.half_life_kimg": 10 * batch / 32,
        }

    def _list_phases(self, G: Generator, prepare: Callable[[Inputs], Inputs] = unchanged) -> list[Phase]:
        Gmain, *of_D = self.adversarial_phases(G, self.critics, prepare)
        if not self._has_Greg:
            return [Gmain, *of_D]
        batch, interval, own = math.ceil(self.config.training.batch / 2), self.config.loss.pl_interval, self.path_length
        Greg = Phase("Greg", Gmain.optimizer, batch, partial(own.draw, G), partial(own.penalty, G), (FAKE_LABELS,))
        return [Gmain, replace(Greg, every=interval, weight=interval, round_share=0.5, after=own.update), *of_D]


class MSPIE(StyleGAN2):
    config_class = MSPIEConfig
    can_grow = False
    replaceable = ("D",)

    def __init__(self, config: MSPIEConfig, shape: DataShape, placement: Placement) -> None:
        self.sizes = mspie.Sizes(config.scales, shape)
        super().__init__(config, shape, placement)
        self._phases_at = {
            size: self._list_phases(self.G.at(size), partial(_resize_reals, size)) for size in self.sizes.trained
        }

    @classmethod
    def make_generator(cls, config: Any, shape: DataShape, low_dtype: torch.dtype | None) -> Generator:
        G, D = config.generator, config.discriminator
        if (G.connections, G.doublings, D.doublings, D.mbstd_channels) != ("skip", None, None, 1):
            raise SteadyGANError("MS-PIE has its own layers. Leave out connections, doublings and mbstd_channels.")
        base = mspie.Sizes(config.scales, shape).base
        return mspie.EncodedGenerator(config.generator, config.scales.encoding, base, low_dtype, config.loss.mixing)

    def make_discriminator(self) -> nn.Module:
        return mspie.PooledDiscriminator(self.config.discriminator, self.sizes.base, self.placement.activation_dtype)

    @classmethod
    def load_generator(cls, config: Any, model: SavedModel) -> mspie.MultiScaleSampler:
        return mspie.MultiScaleSampler(super().load_generator(config, model), mspie.Sizes(config.scales, model.shape))

    def phases(self, progress: Progress) -> Sequence[Phase]:
        return self._phases_at[self.sizes.at_step(self.config.training.seed, progress.step)]

    def every_phase(self) -> Sequence[Phase]:
        return [phase for phases in self._phases_at.values() for phase in phases]

    def preview(self, cells: Cells) -> Tensor:
        G = self.G_ema.at(self.shape)
        z, noise = cells.latents(G.z_dim + G.noise_size).split([G.z_dim, G.noise_size], 1)
        return G(z, cells.labels, noise=noise)


def _resize_reals(size: DataShape, inputs: Inputs) -> Inputs:
    return {**inputs, "real": mspie.resized(inputs["real"], size.height, size.width)} if "real" in inputs else inputs
