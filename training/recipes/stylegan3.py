"""StyleGAN3: the alias-free generator, with no mixing or path length, and a blur that fades in front of D."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from dnnlib.devices import Placement
from dnnlib.randomness import Inputs
from dnnlib.settings import Settings, setting
from training.augment.augmentation import AugmentConfig
from training.augment.blur import blur, blur_taps
from training.data.shape import DataShape
from training.engine.model import SavedModel
from training.engine.phase import Phase
from training.engine.progress import Progress
from training.networks.stylegan2.discriminator import DiscriminatorConfig
from training.networks.stylegan2.transfer import transferred
from training.networks.stylegan3.config import GeneratorConfig
from training.networks.stylegan3.generator import Generator
from training.recipes.base import PerSampleGANConfig, with_input
from training.recipes.gan import Critic
from training.recipes.stylegan import R1Config, StyleGAN

LONGEST_FADE = 0.2  # by default, as a share of --kimg


@dataclass(frozen=True)
class BlurConfig:
    sigma: float = setting(0.0, low=0, high=100)  # in pixels, at the start
    fade_kimg: float = setting(200.0, low=0.001)


@dataclass(frozen=True)
class StyleGAN3Config(PerSampleGANConfig):
    generator: GeneratorConfig = GeneratorConfig()
    discriminator: DiscriminatorConfig = DiscriminatorConfig()
    loss: R1Config = R1Config()
    blur: BlurConfig = BlurConfig()
    augment: AugmentConfig = AugmentConfig()  # type: ignore[assignment]


class BlurredCritic(Critic):
    def view(self, images: Tensor, labels: Tensor, inputs: Inputs, side: str) -> Inputs:
        return super().view(blur(images, inputs["blur"]) if "blur" in inputs else images, labels, inputs, side)


class StyleGAN3(StyleGAN):
    config_class = StyleGAN3Config
    has_filtered_ops = True

    def __init__(self, config: StyleGAN3Config, shape: DataShape, placement: Placement) -> None:
        super().__init__(config, shape, placement)
        critics = [BlurredCritic(self.D, self.add_augmentation()), *self.further_critics()]
        self.add_optimizers(None)
        self.fixed_phases = self.adversarial_phases(self.G, critics)

    @classmethod
    def make_generator(cls, config: Any, shape: DataShape, low_dtype: torch.dtype | None) -> Generator:
        return Generator(config.generator, shape, low_dtype)

    @classmethod
    def derive(cls, config: StyleGAN3Config, shape: DataShape) -> Settings:
        batch = config.training.batch
        return {
            "loss.gamma": shape.width * shape.height / (1024 * batch),
            "ema.half_life_kimg": 10 * batch / 32,
            "blur.fade_kimg": max(min(200 * batch / 32, LONGEST_FADE * config.training.kimg), 0.001),
        }

    def phases(self, progress: Progress) -> Sequence[Phase]:
        sigma, widest = self._sigma(progress), self.config.blur.sigma
        if 3 * sigma < 1:  # a single tap
            return self.fixed_phases
        return [with_input(phase, "blur", blur_taps(sigma, widest)) for phase in self.fixed_phases]

    def progress_stats(self, progress: Progress) -> dict[str, float]:
        blurred = {"Progress/blur_sigma": self._sigma(progress)} if self.config.blur.sigma else {}
        return super().progress_stats(progress) | blurred

    def caveats(self) -> list[str]:
        fade = self.config.blur.fade_kimg
        if not self.config.blur.sigma or fade < self.config.training.kimg:
            return []
        return [f"The blur fades over {fade:g} kimg, so D never sees a sharp picture. Lower --set=blur.fade_kimg."]

    @classmethod
    def transfer_settings(cls, source: SavedModel) -> Settings:
        return super().transfer_settings(source) | {"blur.sigma": 0.0}

    def transfer_tensors(self, source: SavedModel) -> dict[str, Tensor | None]:
        def by_place(name: str) -> str:
            """A layer's name holds its size and width, which follow the picture's."""
            return re.sub(r"\.(L\d+)_\d+_\d+\.", r".\1.", name).replace(f".L{self.config.generator.layers}.", ".torgb.")

        live = self.modules.state_dict()
        placed = replace(source, tensors={by_place(name): tensor for name, tensor in source.tensors.items()})
        names = super().transfer_tensors(source)
        return {name: transferred(by_place(name), live[name], placed, self.G.z_dim) for name in names}

    def _sigma(self, progress: Progress) -> float:
        return self.config.blur.sigma * max(1 - progress.images / (1000 * self.config.blur.fade_kimg), 0)
