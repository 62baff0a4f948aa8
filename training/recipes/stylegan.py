"""What StyleGAN2 and StyleGAN3 share: the discriminator, lazy R1, ADA and the rules of a transfer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import nn

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import Inputs
from dnnlib.settings import Settings, setting
from training.engine.model import SavedModel
from training.engine.phase import Phase, unchanged
from training.networks.interfaces import LatentGenerator
from training.networks.stylegan2.discriminator import Discriminator
from training.recipes.base import GAN
from training.recipes.gan import Critic, lazy_phases
from training.recipes.losses import LOSSES
from training.recipes.penalties import R1


@dataclass(frozen=True)
class R1Config:
    gamma: float = setting(10.0, low=0)
    r1_interval: int = setting(16, low=1)


class StyleGAN(GAN):
    has_fused_ops = keeps_ada_state = is_lazy = adapts_tensors = True

    def make_discriminator(self) -> nn.Module:
        return Discriminator(self.config.discriminator, self.shape, self.placement.activation_dtype)

    @classmethod
    def transfer_settings(cls, source: SavedModel) -> Settings:
        settings = super().transfer_settings(source)
        if not source.shape.label_dim:  # then the source's D has no mapping to take after
            settings = {key: value for key, value in settings.items() if not key.startswith("discriminator.map_")}
        return settings | {"ema.ramp": 0.0, "augment.speed_kimg": 100.0}

    def add_optimizers(self, G_interval: int | None) -> None:
        """`G_interval` is that of G's regulariser, if it has one."""
        self._freeze(self.config.discriminator.freezed)
        self._lazy_adam("G", self.config.generator.lr, G_interval)
        has_Dreg = self.is_lazy and self.config.loss.gamma > 0
        self._lazy_adam("D", self.config.discriminator.lr, self.config.loss.r1_interval if has_Dreg else None)

    def adversarial_phases(
        self, G: LatentGenerator, critics: Sequence[Critic], prepare: Callable[[Inputs], Inputs] = unchanged
    ) -> list[Phase]:
        """Gmain, Dmain and any Dreg."""
        batch, loss, adam = self.config.training.batch, self.config.loss, self.optimizers
        r1 = R1(loss.gamma / 2, loss.r1_interval)
        objective = self.objective(
            LOSSES["vanilla"], G, critics, [r1], shape=G.shape, G_follows=("Dmain",), prepare=prepare
        )
        groups = {"group": self.config.discriminator.mbstd_group, "group_setting": "--mbstd-group"}
        return [
            objective.generator_phase(adam["G"], batch, **groups),
            objective.critic_phase(adam["D"], batch, **groups),
            *lazy_phases(objective, adam["D"], batch, **groups),
        ]

    def _freeze(self, count: int) -> None:
        layers = self.D.freezable_layers() if isinstance(self.D, Discriminator) else []
        if count > len(layers):
            raise SteadyGANError(f"--freezed={count} is more than the {len(layers)} layers that D can freeze.")
        for layer in layers[:count]:
            layer.requires_grad_(False)

    def _lazy_adam(self, name: str, lr: float, interval: int | None) -> None:
        """A regulariser adds one update to every `interval`; slowing Adam to match keeps its pace per step."""
        pace = interval / (interval + 1) if interval else 1.0
        self.adam(name, self.modules[name], lr * pace, (0.0, 0.99**pace))
