"""Projected GAN (Sauer et al., 2021), with the generator of FastGAN or of StyleGAN2."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dnnlib.devices import Placement
from dnnlib.errors import SteadyGANError
from dnnlib.options import SettingError
from dnnlib.settings import Settings, setting
from training.augment.augmentation import Mode
from training.data.shape import DataShape
from training.data.training_set import TrainingSet
from training.engine.model import SavedModel
from training.networks.fastgan import FastGAN, GeneratorConfig
from training.networks.pretrained.backbone import TRANSFERRED
from training.networks.projected import DiscriminatorConfig, Heads, Projector
from training.networks.stylegan2.generator import Generator
from training.recipes.base import GAN, NormConfig, OptionalAugmentConfig, PerSampleGANConfig, norm_groups
from training.recipes.gan import ProjectedCritic
from training.recipes.losses import LOSSES

# FastGAN has no use for these.
STYLE_SETTINGS = ("w_dim", "map_depth", "map_lr_multiplier", "clamp", "w_avg_decay", "connections", "doublings")
BETAS = (0.0, 0.99)
_BACKBONE = "projector.backbone."


@dataclass(frozen=True)
class AugmentConfig(OptionalAugmentConfig):
    mode: Mode = setting("diffaugment", fixed=True)


@dataclass(frozen=True)
class ProjectedConfig(PerSampleGANConfig):
    generator: GeneratorConfig = GeneratorConfig()
    discriminator: DiscriminatorConfig = DiscriminatorConfig()
    norm: NormConfig = NormConfig()
    augment: AugmentConfig = AugmentConfig()


class Projected(GAN):
    config_class = ProjectedConfig
    replaceable = ("generator",)
    adapts_tensors = True

    def __init__(self, config: ProjectedConfig, shape: DataShape, placement: Placement) -> None:
        super().__init__(config, shape, placement)
        self.projector = self.add_blank(
            "projector", lambda: Projector(config.discriminator, shape, placement.activation_dtype)
        )
        self.has_fused_ops = isinstance(self.G, Generator)
        self._awaits_backbone = False  # a resumed run has it in its snapshot

        critics = [ProjectedCritic(self.D, self.add_augmentation(), projector=self.projector), *self.further_critics()]
        objective = self.objective(LOSSES["hinge"], critics=critics, G_follows=("Gmain",))
        has_batch_norm = isinstance(self.G, FastGAN) or config.discriminator.norm == "batch"
        batch, (G, D) = config.training.batch, self.adams(BETAS)
        groups = norm_groups(config.norm.group if has_batch_norm else 1)
        self.fixed_phases = [objective.generator_phase(G, batch, **groups), objective.critic_phase(D, batch, **groups)]

    @classmethod
    def make_generator(cls, config: ProjectedConfig, shape: DataShape, low_dtype: torch.dtype | None) -> nn.Module:
        if config.generator.architecture == "stylegan2":
            return Generator(config.generator, shape, low_dtype)
        for name in STYLE_SETTINGS:
            if getattr(config.generator, name) != getattr(GeneratorConfig(), name):
                raise SettingError(f"generator.{name}", "applies to --cfg=projected-stylegan2 only. Leave it out.")
        return FastGAN(config.generator, shape, config.norm.group, low_dtype)

    def make_discriminator(self) -> nn.Module:
        return Heads(self.config.discriminator, self.shape, self.config.norm.group)

    @classmethod
    def derive(cls, config: ProjectedConfig, shape: DataShape) -> Settings:
        return {"ema.half_life_kimg": 10 * config.training.batch / 32}

    def initialise(self) -> None:
        seed, weights = self.config.training.seed, self.config.discriminator.backbone_weights
        self._awaits_backbone = weights == TRANSFERRED
        if not self._awaits_backbone:
            self.projector.backbone.load(weights, seed)
        super().initialise()

    def init_from_data(self, data: TrainingSet) -> None:
        if self._awaits_backbone:
            raise SteadyGANError(
                f"discriminator.backbone_weights={TRANSFERRED} needs --init-from with a whole snapshot. Leave it out."
            )

    @classmethod
    def transfer_settings(cls, source: SavedModel) -> Settings:
        settings = super().transfer_settings(source) | {"ema.ramp": 0.0}
        has_backbone = any(name.startswith(_BACKBONE) for name in source.tensors)  # an exported generator has none
        return settings | {"discriminator.backbone_weights": TRANSFERRED} if has_backbone else settings

    def transfer_tensors(self, source: SavedModel) -> dict[str, Tensor | None]:
        values = super().transfer_tensors(source)
        if not self._awaits_backbone:
            return {name: value for name, value in values.items() if not name.startswith(_BACKBONE)}
        self._awaits_backbone = any(value is None for name, value in values.items() if name.startswith(_BACKBONE))
        return values
