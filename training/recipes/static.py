"""GANs whose networks keep their shape throughout a run: DCGAN, LSGAN, WGAN-GP and SNGAN."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from dnnlib.devices import Placement
from dnnlib.errors import SteadyGANError
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_CHANNELS, MAX_LATENT, MAX_UPDATES
from training.engine.phase import Phase
from training.engine.progress import Progress
from training.networks.blocks import Design, Discriminator, Generator, Norm
from training.networks.levels import BaseNetworkConfig
from training.networks.static import ARCHITECTURES, Architecture
from training.recipes.base import GAN, AdamConfig, AveragedConfig, GANConfig, LossConfig, NormConfig, norm_groups
from training.recipes.losses import LOSSES


@dataclass(frozen=True)
class NetworkConfig(BaseNetworkConfig):
    architecture: Architecture = setting("dcgan", shape=True)
    cbase: int = setting(4096, low=1, shape=True)
    cmax: int = setting(1024, low=1, high=MAX_CHANNELS, shape=True)
    norm: Norm = setting("batch", shape=True)
    updates: int = setting(1, low=1, high=MAX_UPDATES)  # per step


@dataclass(frozen=True)
class GeneratorConfig(NetworkConfig):
    z_dim: int = setting(100, low=1, high=MAX_LATENT, shape=True)


@dataclass(frozen=True)
class DiscriminatorConfig(NetworkConfig):
    spectral_norm: bool = setting(False, shape=True)
    warmup_steps: int = setting(0, low=0)  # in which G is not updated


@dataclass(frozen=True)
class StaticConfig(AveragedConfig, GANConfig):
    generator: GeneratorConfig = GeneratorConfig()
    discriminator: DiscriminatorConfig = DiscriminatorConfig()
    loss: LossConfig = LossConfig()
    adam: AdamConfig = AdamConfig()
    norm: NormConfig = NormConfig()


class Static(GAN):
    config_class = StaticConfig

    def __init__(self, config: StaticConfig, shape: DataShape, placement: Placement) -> None:
        G, D, loss = config.generator, config.discriminator, config.loss
        if loss.gradient_penalty and D.norm == "batch":
            raise SteadyGANError(
                "The gradient penalty is on each picture's own gradient, and batch norm in D mixes the pictures. "
                "Use --set=discriminator.norm=layer (or none), or --set=loss.gradient_penalty=0."
            )
        super().__init__(config, shape, placement)
        objective = self.objective(LOSSES[loss.kind], penalties=loss.penalties, G_follows=("Dmain", "Gmain"))
        batch, (G_adam, D_adam) = config.training.batch, self.adams(config.adam.betas)
        groups = norm_groups(config.norm.group if "batch" in (G.norm, D.norm) else 1)
        self.fixed_phases = [
            objective.critic_phase(D_adam, batch, repeats=D.updates, **groups),
            objective.generator_phase(G_adam, batch, repeats=G.updates, **groups),
        ]

    @classmethod
    def make_generator(cls, config: StaticConfig, shape: DataShape, low_dtype: torch.dtype | None) -> Generator:
        G = config.generator
        design = Design(G.cbase, G.cmax, G.norm, config.norm.group, activation_dtype=low_dtype)
        make, _ = ARCHITECTURES[G.architecture]
        return make(shape, G.z_dim, design)

    def make_discriminator(self) -> Discriminator:
        D, logit_bias = self.config.discriminator, not self.config.loss.ignores_offset
        low_dtype = self.placement.activation_dtype
        design = Design(D.cbase, D.cmax, D.norm, self.config.norm.group, D.spectral_norm, logit_bias, low_dtype)
        _, make = ARCHITECTURES[D.architecture]
        return make(self.shape, design)

    def phases(self, progress: Progress) -> Sequence[Phase]:
        return self.fixed_phases[:1] if progress.step < self.config.discriminator.warmup_steps else self.fixed_phases

    def every_phase(self) -> Sequence[Phase]:
        return self.fixed_phases
