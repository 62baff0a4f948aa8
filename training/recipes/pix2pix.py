"""pix2pix: translation learned from pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from dnnlib.devices import Placement
from dnnlib.randomness import Inputs, Noise, under
from dnnlib.settings import Settings, setting
from training.augment.jitter import Jitter, JitterConfig
from training.data.shape import DataShape
from training.engine.cells import Cells
from training.engine.phase import LATENTS, REALS, Outcome, Phase
from training.networks.interfaces import Half
from training.networks.norms import instance_norm
from training.networks.patchgan import DiscriminatorConfig, PatchDiscriminator, check_size, halvings, suitable_levels
from training.networks.pix2pix import GeneratorConfig, UNet
from training.recipes.base import GAN, GANConfig
from training.recipes.gan import Critic, Stateless
from training.recipes.losses import LOSSES, per_sample

BETAS = (0.5, 0.999)


@dataclass(frozen=True)
class PairsConfig:
    source: Half = setting("left", fixed=True)  # of two folders, --data is the left


@dataclass(frozen=True)
class LossConfig:
    l1_weight: float = setting(100.0, low=0)


@dataclass(frozen=True)
class Pix2PixConfig(GANConfig):
    pairs: PairsConfig = PairsConfig()
    generator: GeneratorConfig = GeneratorConfig()
    discriminator: DiscriminatorConfig = DiscriminatorConfig()
    loss: LossConfig = LossConfig()
    jitter: JitterConfig = JitterConfig()


def halves(pairs: Tensor, source_half: Half) -> tuple[Tensor, Tensor]:
    """Side-by-side pairs to sources and targets."""
    left, right = pairs.chunk(2, 3)
    return (left, right) if source_half == "left" else (right, left)


class PairCritic(Critic):
    """D sees the source beside the picture, and both get the same augmentation."""

    def view(self, images: Tensor, labels: Tensor, inputs: Inputs, side: str) -> Inputs:
        drawn = under(side, inputs)
        pair = [self.augmentation(half, drawn) for half in (inputs["source"], images)]
        return {"images": torch.cat(pair, 1), "labels": labels}


class Pix2Pix(GAN):
    config_class = Pix2PixConfig
    layout = "pairs"
    replaceable = ()
    keys_by_path = True

    def __init__(self, config: Pix2PixConfig, shape: DataShape, placement: Placement) -> None:
        super().__init__(config, shape, placement)
        self.shape = half = self.G.shape
        self._jitter, self._noise = Jitter(config.jitter, half), Noise((self.G.noise_size(half.height, half.width),))
        critics = [PairCritic(self.D, self.add_augmentation()), *self.further_critics()]
        translation = Stateless(lambda draws: {LATENTS: self._noise, **self._jitter.draw(draws)}, self._translated)
        self._objective = self.objective(LOSSES["vanilla"].with_halved_D(), translation, critics, prepare=self._prepare)
        G, D = self.adams(BETAS)
        batch = config.training.batch
        self.fixed_phases = [
            self._objective.critic_phase(D, batch, reads=(REALS,)),
            self._objective.generator_phase(G, batch, reads=(REALS,), loss=self._generator_loss, replays="Dmain"),
        ]

    @classmethod
    def make_generator(cls, config: Pix2PixConfig, shape: DataShape, low_dtype: torch.dtype | None) -> nn.Module:
        return UNet(config.generator, _half(shape), config.pairs.source, low_dtype or torch.float32)

    def make_discriminator(self) -> nn.Module:
        stacked = replace(self.G.shape, channels=2 * self.shape.channels)
        return PatchDiscriminator(self.config.discriminator, stacked, instance_norm, self.placement.activation_dtype)

    @classmethod
    def derive(cls, config: Pix2PixConfig, shape: DataShape) -> Settings:
        half = _half(shape)
        return {"generator.levels": halvings(half), "discriminator.levels": suitable_levels(half)}

    def validation(self) -> Sequence[Phase]:
        return [Phase("pairs", self.optimizers["G"], 1, lambda _: {LATENTS: self._noise}, self._held_out, (REALS,))]

    def preview(self, cells: Cells) -> Tensor:
        """Source, translation and target."""
        sources, targets = halves(cells.pictures(), self.G.source_half)
        return torch.cat([sources, self.G(sources, cells.latents(*self._noise.shape)), targets], 3)

    def _translated(self, inputs: Inputs, labels: Tensor) -> Tensor:
        return self.G(inputs["source"], inputs[LATENTS])

    def _prepare(self, inputs: Inputs) -> Inputs:
        stacked = torch.cat(halves(inputs["real"], self.G.source_half), 1)  # so that both are moved alike
        sources, targets = self._jitter.apply(stacked, inputs).chunk(2, 1)
        return {**inputs, "source": sources, "real": targets}

    def _generator_loss(self, inputs: Inputs) -> Outcome:
        adversarial, l1 = self._terms(inputs)
        loss = adversarial + self.config.loss.l1_weight * l1
        return Outcome(loss, {"Loss/G/adversarial": adversarial, "Loss/G/l1": l1, "Loss/G/loss": loss})

    def _held_out(self, inputs: Inputs) -> Outcome:
        sources, targets = halves(inputs["real"], self.G.source_half)
        adversarial, l1 = self._terms({**inputs, "source": sources, "real": targets})
        return Outcome(l1, {"Validation/adversarial": adversarial, "Validation/l1": l1})

    def _terms(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        fakes = self._translated(inputs, inputs["real_labels"])
        return self._objective.adversarial(fakes, inputs).loss, per_sample((fakes - inputs["real"]).abs())


def _half(pair: DataShape) -> DataShape:
    half = replace(pair, width=pair.width // 2)
    check_size(half)
    return half
