"""Improved DDPM. The noise's squared error trains the mean, and the variational bound the variance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dnnlib.devices import Placement
from dnnlib.randomness import Drawn, Draws, Inputs, Noise
from dnnlib.settings import Settings, setting
from training.data.shape import DataShape
from training.engine.cells import Cells
from training.engine.limits import MAX_DIFFUSION_STEPS
from training.engine.model import SavedModel
from training.engine.phase import LATENTS, REALS, Outcome, Phase
from training.networks.diffusion import DiffusionSampler, NoiseSchedule, cosine_schedule, denoise
from training.networks.unet import NetworkConfig, UNet
from training.recipes.base import AveragedConfig, Generative
from training.recipes.losses import per_sample

_BOUND_WEIGHT = 0.001  # of the whole bound, which is T times one step's term
_HALF_BIN, _SMALLEST_MASS = 1 / 255, 1e-12
# The loss is a mean over pixels, and each block ends in a layer that starts at zero. At the engine's loss scale alone,
# most gradients would be too small for fp16.
_FP16_GAIN = 1024.0


@dataclass(frozen=True)
class DiffusionConfig:
    steps: int = setting(4000, low=2, high=MAX_DIFFUSION_STEPS, fixed=True)


@dataclass(frozen=True)
class PreviewConfig:
    steps: int = setting(20, low=2, high=MAX_DIFFUSION_STEPS)


@dataclass(frozen=True)
class DDPMConfig(AveragedConfig):
    network: NetworkConfig = NetworkConfig()
    diffusion: DiffusionConfig = DiffusionConfig()
    preview: PreviewConfig = PreviewConfig()


class HybridLoss:
    def __init__(
        self, network: UNet, schedule: NoiseSchedule, section: str, *, dropout: bool, gain: float = 1.0
    ) -> None:
        """`gain` multiplies the loss, but not its statistics."""
        self.network, self.schedule, self.section, self.gain = network, schedule, section, gain
        self.dropout = dropout and network.dropout > 0

    def draw(self, draws: Draws) -> Drawn:
        schedule, shape = self.schedule, self.network.shape
        steps = draws.integers("step", 0, len(schedule))
        coefficients = {
            "signal": schedule.sqrt_alphas_cumprod,
            "spread": schedule.sqrt_one_minus_alphas_cumprod,
            "log_variance": schedule.posterior_log_variance,
            "log_range": schedule.log_range,
            "mean_per_noise": schedule.posterior_mean_coef1
            * schedule.sqrt_one_minus_alphas_cumprod
            / schedule.sqrt_alphas_cumprod,
        }
        drawn: Drawn = {name: values[steps, None, None, None] for name, values in coefficients.items()}
        drawn |= {"times": schedule.timesteps[steps], "is_first": steps == 0}
        drawn[LATENTS] = Noise((shape.channels, shape.height, shape.width))
        if self.dropout:
            drawn["dropout"] = Noise((sum(self.network.mask_sizes),))
        return drawn

    def loss(self, inputs: Inputs) -> Outcome:
        clean, noise = inputs["real"], inputs[LATENTS]
        noisy = inputs["signal"] * clean + inputs["spread"] * noise
        predicted, fraction = self.network(noisy, inputs["times"], inputs["real_labels"], inputs.get("dropout"))
        error = predicted - noise

        # Both come from differences, not from the means and variances, which nearly cancel.
        miss = inputs["mean_per_noise"] * error.detach()  # the true mean less the predicted one
        excess = fraction * inputs["log_range"]  # the predicted log variance less the true one
        precision = torch.exp(-0.5 * (inputs["log_variance"] + excess))
        divergence = 0.5 * (excess + torch.expm1(-excess) + (miss * precision).square())
        surprise = -bin_mass(clean, miss, precision).clamp_min(_SMALLEST_MASS).log()
        bits = torch.where(inputs["is_first"], per_sample(surprise), per_sample(divergence)) / math.log(2)

        squared_error, bound = per_sample(error.square()), len(self.schedule) * bits
        loss = squared_error + _BOUND_WEIGHT * bound
        statistics = {"loss": loss, "mse": squared_error, "bits_per_dim": bound}
        return Outcome(loss * self.gain, {f"{self.section}/{name}": values for name, values in statistics.items()})


def bin_mass(clean: Tensor, miss: Tensor, precision: Tensor) -> Tensor:
    """What a normal distribution around `clean − miss` gives to each 8-bit value. Black and white take the tails."""

    def below(offset: Tensor) -> Tensor:
        return 0.5 * torch.erfc(-offset * precision * math.sqrt(0.5))

    near = -miss.abs()  # by symmetry; the lower tail is the exact one
    inner = below(near + _HALF_BIN) - below(near - _HALF_BIN)
    outer = below(_HALF_BIN - miss * clean.sign())
    return torch.where(clean.abs() > 1 - _HALF_BIN, outer, inner)


class DDPM(Generative):
    config_class = DDPMConfig

    def __init__(self, config: DDPMConfig, shape: DataShape, placement: Placement) -> None:
        super().__init__(config, shape, placement)
        optimizer = self.adam("G", self.G, config.network.lr, (0.9, 0.999))

        schedule, batch = cosine_schedule(config.diffusion.steps), config.training.batch
        self.preview_passes = min(config.preview.steps, len(schedule))
        self._preview_schedule = schedule.strided(self.preview_passes)
        # Not on a CPU, where a snapshot must resume into the run that it always did.
        gain = _FP16_GAIN if placement.precision == "fp16" and placement.device.type != "cpu" else 1.0
        training = HybridLoss(self.G, schedule, "Loss", dropout=True, gain=gain)
        held_out = HybridLoss(self.G_ema, schedule, "Validation", dropout=False)
        denoising = Phase(
            "denoise", optimizer, batch, training.draw, training.loss, (REALS,), weight=1 / gain, counts_images=True
        )
        self.fixed_phases = [denoising]
        self._held_out = Phase("held_out", optimizer, batch, held_out.draw, held_out.loss, (REALS,))

    @classmethod
    def derive(cls, config: DDPMConfig, shape: DataShape) -> Settings:
        side = min(shape.width, shape.height)
        return {"network.cbase": 128 * side, "network.cmax": 256 if side < 64 else 512}

    @classmethod
    def make_generator(cls, config: DDPMConfig, shape: DataShape, low_dtype: torch.dtype | None) -> UNet:
        return UNet(config.network, shape, low_dtype)

    @classmethod
    def load_generator(cls, config: DDPMConfig, model: SavedModel) -> DiffusionSampler:
        return DiffusionSampler(super().load_generator(config, model), cosine_schedule(config.diffusion.steps))

    def validation(self) -> Sequence[Phase]:
        return [self._held_out]

    def preview(self, cells: Cells) -> Tensor:
        shape = self.G.shape
        draws = cells.latents(self.preview_passes, shape.channels, shape.height, shape.width)
        return denoise(self.G_ema, self._preview_schedule, cells.labels, lambda index: draws[:, index])
