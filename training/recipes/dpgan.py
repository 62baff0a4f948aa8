"""A conditional DCGAN made for DP-SGD (Bie, Kamath and Zhang, 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from dnnlib.devices import Placement
from dnnlib.errors import SteadyGANError
from dnnlib.randomness import Inputs
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_LATENT, MAX_UPDATES
from training.engine.phase import Observed, Outcome, Phase
from training.engine.progress import Progress
from training.networks.blocks import Design
from training.networks.layers import Init
from training.networks.levels import BaseNetworkConfig
from training.networks.static import DCGANDiscriminator, DCGANGenerator
from training.recipes.base import GAN, AdamConfig, NormConfig, PerSampleGANConfig, norm_groups
from training.recipes.losses import LOSSES

UPDATE_COUNTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


@dataclass(frozen=True)
class NetworkConfig(BaseNetworkConfig):
    cbase: int = setting(2048, low=1, shape=True)


@dataclass(frozen=True)
class GeneratorConfig(NetworkConfig):
    z_dim: int = setting(128, low=1, high=MAX_LATENT, shape=True)
    norm: Literal["none", "batch"] = setting("none", shape=True)  # G sees no real picture, so either is private


@dataclass(frozen=True)
class DiscriminatorConfig(NetworkConfig):
    updates: int = setting(1, low=1, high=MAX_UPDATES)  # per step, at the least
    needs_privacy: bool = False  # the preset sets it, so that nobody trains it without privacy by mistake


@dataclass(frozen=True)
class PaceConfig:
    accuracy: float = setting(0.6, low=0, high=1)  # of D on fakes, at or below which D gets more updates; 0: never
    decay: float = setting(0.99, low=0, high=1)
    patience: int = setting(200, low=1)  # steps between two changes


@dataclass(frozen=True)
class DPGANConfig(PerSampleGANConfig):
    generator: GeneratorConfig = GeneratorConfig()
    discriminator: DiscriminatorConfig = DiscriminatorConfig()
    norm: NormConfig = NormConfig()
    pace: PaceConfig = PaceConfig()
    adam: AdamConfig = AdamConfig()


class Pace(nn.Module):
    """How many updates D gets per step. Noise slows D down, so it gets more whenever it falls behind G.

    It looks at fakes only, so it costs no privacy. It lives on the host, where the schedule reads it.
    """

    def __init__(self, config: PaceConfig, least: int) -> None:
        super().__init__()
        self.config, self._counts = config, [least, *(updates for updates in UPDATE_COUNTS if updates > least)]
        self.accuracy = nn.Buffer(torch.ones((), dtype=torch.float64, device="cpu"))
        self.rung = nn.Buffer(torch.zeros((), dtype=torch.int64, device="cpu"))  # the index of the present count
        self.steps_on_rung = nn.Buffer(torch.zeros((), dtype=torch.int64, device="cpu"))  # since it changed

    @property
    def updates(self) -> int:
        return self._counts[min(int(self.rung), len(self._counts) - 1)]

    def observe(self, fake_logits: Tensor) -> None:
        config = self.config
        self.accuracy.lerp_((fake_logits < 0).double().mean(), 1 - config.decay)
        self.steps_on_rung.add_(1)
        if config.accuracy and self.accuracy <= config.accuracy and self.steps_on_rung >= config.patience:
            self.rung.add_(1)
            self.steps_on_rung.zero_()


INIT = Init("uniform", 1.5)  # with no norm to restore it, N(0, 0.02) lets a narrow network's signal die out


class DPGAN(GAN):
    config_class = DPGANConfig

    def __init__(self, config: DPGANConfig, shape: DataShape, placement: Placement) -> None:
        if config.discriminator.needs_privacy and not config.is_private:
            raise SteadyGANError(
                "Without --dp-epsilon this run would not be private. Add it, as in --dp-epsilon=10. For a baseline "
                "without privacy, add --set=discriminator.needs_privacy=0."
            )
        super().__init__(config, shape, placement)
        self.modules["pace"] = self.pace = Pace(config.pace, config.discriminator.updates)
        self._objective = objective = self.objective(LOSSES["vanilla"], G_follows=("Gmain",))
        batch, (G, D) = config.training.batch, self.adams(config.adam.betas)
        groups = norm_groups(config.norm.group if config.generator.norm == "batch" else 1)
        self._Gmain = objective.generator_phase(G, batch, loss=self._generator_loss, after=self._after_Gmain, **groups)
        self._Dmain = objective.critic_phase(D, batch, weight=0.5, **groups)  # an open run too, to compare with

    @classmethod
    def make_generator(cls, config: DPGANConfig, shape: DataShape, low_dtype: torch.dtype | None) -> nn.Module:
        G = config.generator
        design = Design(G.cbase, G.cmax, G.norm, config.norm.group, activation_dtype=low_dtype)
        return DCGANGenerator(shape, G.z_dim, design, INIT)

    def make_discriminator(self) -> nn.Module:
        D, low_dtype = self.config.discriminator, self.placement.activation_dtype
        return DCGANDiscriminator(self.shape, Design(D.cbase, D.cmax, activation_dtype=low_dtype), INIT)

    def phases(self, progress: Progress) -> Sequence[Phase]:
        # The loader may look ahead past a change of pace: Dmain reads the same batches in the same order anyway.
        return replace(self._Dmain, repeats=self.pace.updates), self._Gmain

    def progress_stats(self, progress: Progress) -> dict[str, float]:
        return super().progress_stats(progress) | {"Progress/d_updates": self.pace.updates}

    def caveats(self) -> list[str]:
        return [] if self.config.is_private else ["This run is not private. For that, start one with --dp-epsilon."]

    def _generator_loss(self, inputs: Inputs) -> Outcome:
        outcome = self._objective.generator_loss(inputs)
        return replace(outcome, observations={**outcome.observations, "logits": outcome.statistics["Loss/scores/fake"]})

    def _after_Gmain(self, observed: Observed) -> None:
        self.G.update(observed)
        self.pace.observe(observed["logits"])
