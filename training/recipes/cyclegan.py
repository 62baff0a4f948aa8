"""CycleGAN: translation between two unpaired sets. A sample is one picture of each domain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from dnnlib.devices import Placement, like
from dnnlib.randomness import Drawn, Draws, Inputs, prefixed, under
from dnnlib.settings import Settings, setting
from training.augment.jitter import Jitter, JitterConfig
from training.data.shape import DataShape
from training.engine.cells import Cells
from training.engine.limits import MAX_POOL
from training.engine.phase import REALS, Observed, Outcome, Phase, Read, no_draws
from training.engine.progress import Progress
from training.networks.cyclegan import GeneratorConfig, Generators, plain_instance_norm
from training.networks.patchgan import DiscriminatorConfig, PatchDiscriminator, check_size, halvings, suitable_levels
from training.recipes.base import GAN, GANConfig, ScheduleConfig
from training.recipes.gan import Critic
from training.recipes.losses import LOSSES, per_sample

NOWHERE = -1
BETAS = (0.5, 0.999)
OTHER = {"a": "b", "b": "a"}
READS = {"a": REALS, "b": Read("real_b", second=True)}


@dataclass(frozen=True)
class LossConfig:
    cycle_weight: float = setting(10.0, low=0)
    identity_weight: float = setting(5.0, low=0)


@dataclass(frozen=True)
class PoolConfig:
    size: int = setting(50, low=0, high=MAX_POOL, fixed=True)  # past fakes of each domain; 0: none


@dataclass(frozen=True)
class CycleGANConfig(GANConfig):
    generator: GeneratorConfig = GeneratorConfig()
    discriminator: DiscriminatorConfig = DiscriminatorConfig()
    loss: LossConfig = LossConfig()
    pool: PoolConfig = PoolConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    jitter: JitterConfig = JitterConfig()


class Pool(nn.Module):
    """Past fakes, which D keeps seeing so that it does not forget them.

    A whole batch reads the pool as it stood before, and is written afterwards; so the split does not matter.
    """

    def __init__(self, size: int, shape: DataShape) -> None:
        super().__init__()
        self.pictures = nn.Buffer(torch.zeros(size, shape.channels, shape.height, shape.width))
        self.filled = nn.Buffer(torch.zeros((), dtype=torch.int64))

    def draw(self, draws: Draws) -> Drawn:
        return {
            "position": np.arange(draws.count),
            "swaps": draws.uniform("swaps") < 0.5,
            "slot": draws.integers("slot", 0, len(self.pictures)),
        }

    def exchange(self, fakes: Tensor, drawn: Inputs) -> tuple[Tensor, Tensor]:
        """What D sees in place of these fakes, and the slot [N] that each of them will take."""
        free_slot = self.filled + drawn["position"]
        fills = free_slot < len(self.pictures)
        swaps = ~fills & drawn["swaps"] & (drawn["slot"] < self.filled)  # this batch may be the one to fill that slot
        shown = torch.where(swaps[:, None, None, None], self.pictures[drawn["slot"]], fakes)
        return shown, torch.where(fills, free_slot, torch.where(swaps, drawn["slot"], NOWHERE))

    def store(self, fakes: Tensor, slots: Tensor) -> None:
        """In batch order: of two fakes for one slot, the later stays."""
        for fake, slot in zip(fakes, slots.tolist(), strict=True):
            if slot != NOWHERE:
                self.pictures[slot].copy_(like(fake, self.pictures))
        self.filled.add_(len(fakes)).clamp_(max=len(self.pictures))


@dataclass(frozen=True)
class PooledTranslation:
    """The generator of one domain's objective."""

    G: nn.Module
    pool: Pool | None
    jitter: Jitter

    def draw(self, draws: Draws) -> Drawn:
        return self.jitter.draw(draws) | (self.pool.draw(draws) if self.pool else {})

    def fakes(self, inputs: Inputs, labels: Tensor) -> tuple[Tensor, Inputs]:
        fakes = self.G(inputs["source"])
        if self.pool is None:
            return fakes, {}
        shown, slots = self.pool.exchange(fakes, inputs)
        return shown, {"fakes": fakes, "slots": slots}

    def update(self, observed: Observed) -> None:
        if self.pool:
            self.pool.store(observed["fakes"], observed["slots"])


class CycleGAN(GAN):
    """Each domain has an objective, whose inputs are under the domain's name."""

    config_class = CycleGANConfig
    layout = "two sets"
    replaceable = ()
    keys_by_path = True

    def __init__(self, config: CycleGANConfig, shape: DataShape, placement: Placement) -> None:
        check_size(shape)
        super().__init__(config, shape, placement)
        self.follows_length = config.schedule.follows_length(config.training.kimg)
        self._jitter, size = Jitter(config.jitter, shape), config.pool.size
        pools = self.add_blank("pools", lambda: nn.ModuleDict({domain: Pool(size, shape) for domain in OTHER if size}))
        self._objectives = {
            domain: self.objective(
                LOSSES["lsgan"].with_halved_D(),
                PooledTranslation(self.G.into(domain), getattr(pools, domain, None), self._jitter),
                [Critic(self.D[domain], self.add_augmentation(domain)), *self.further_critics(f"_{domain}")],
                suffix=f"_{domain}",
                G_follows=("Dmain",),
            )
            for domain in OTHER
        }
        G, D = self.adams(BETAS)
        phase = partial(
            Phase, batch=config.training.batch, draw=self._draw, reads=tuple(READS.values()), prepare=self._prepare
        )
        self.fixed_phases = [
            phase("Dmain", D, loss=self._critic_loss, counts_images=True, after=self._after_critics),
            phase("Gmain", G, loss=self._generator_loss, replays="Dmain"),
        ]

    @classmethod
    def make_generator(cls, config: CycleGANConfig, shape: DataShape, low_dtype: torch.dtype | None) -> nn.Module:
        return Generators(config.generator, shape, low_dtype or torch.float32)

    def make_discriminator(self) -> nn.Module:
        arguments = self.config.discriminator, self.shape, plain_instance_norm, self.placement.activation_dtype
        return nn.ModuleDict({domain: PatchDiscriminator(*arguments) for domain in OTHER})

    @classmethod
    def derive(cls, config: CycleGANConfig, shape: DataShape) -> Settings:
        blocks = 3 * min(max(halvings(shape) - 5, 1), 3)  # the paper has 6 at 128 pixels, and 9 from 256 up
        return {"generator.blocks": blocks, "discriminator.levels": suitable_levels(shape)}

    def phases(self, progress: Progress) -> Sequence[Phase]:
        return [replace(phase, lr_scale=self._lr_scale(progress)) for phase in self.fixed_phases]

    def validation(self) -> Sequence[Phase]:
        return [
            Phase(domain, self.optimizers["G"], 1, no_draws, partial(self._held_out, domain), (read,))
            for domain, read in READS.items()
        ]

    def preview(self, cells: Cells) -> Tensor:
        """For each domain in turn: a picture, its translation, and the way back."""
        strip = []
        for domain, read in READS.items():
            reals = cells.pictures(read.second)
            fakes = self.G.into(OTHER[domain])(reals)
            strip += [reals, fakes, self.G.into(domain)(fakes)]
        return torch.cat(strip, 3)

    def progress_stats(self, progress: Progress) -> dict[str, float]:
        return super().progress_stats(progress) | {"Progress/lr_scale": self._lr_scale(progress)}

    def _draw(self, draws: Draws) -> Drawn:
        a, b = (prefixed(domain, own.draw_critics(draws.within(domain))) for domain, own in self._objectives.items())
        return a | b

    def _prepare(self, inputs: Inputs) -> Inputs:
        prepared = dict(inputs)
        for domain, read in READS.items():
            reals = self._jitter.apply(inputs[read.name], under(domain, inputs))
            prepared[f"{domain}/real"] = prepared[f"{OTHER[domain]}/source"] = reals
            prepared[f"{domain}/real_labels"] = inputs["real_labels"]
        return prepared

    def _critic_loss(self, inputs: Inputs) -> Outcome:
        a, b = (objective.critic_loss(under(domain, inputs)) for domain, objective in self._objectives.items())
        loss, observations = a.loss + b.loss, prefixed("a", a.observations) | prefixed("b", b.observations)
        return Outcome(loss, _averaged(a.statistics, b.statistics) | {"Loss/D/loss": loss}, observations)

    def _after_critics(self, observed: Observed) -> None:
        for domain, objective in self._objectives.items():
            objective.after_critics(under(domain, observed))

    def _generator_loss(self, inputs: Inputs) -> Outcome:
        a, b = (self._terms(domain, under(other, inputs)) for domain, other in OTHER.items())
        config = self.config.loss
        weights = {"adversarial": 1.0, "cycle": config.cycle_weight, "identity": config.identity_weight}
        loss = torch.stack([weights[name] * (a[name] + b[name]) for name in a]).sum(0)
        return Outcome(loss, prefixed("Loss/G", _averaged(a, b)) | {"Loss/G/loss": loss})

    def _held_out(self, domain: str, inputs: Inputs) -> Outcome:
        name = READS[domain].name
        terms = self._terms(domain, {"source": inputs[name], "real_labels": inputs[f"{name}_labels"]})
        return Outcome(terms["cycle"], {f"Validation/{name}_{domain}": term for name, term in terms.items()})

    def _terms(self, domain: str, inputs: Inputs) -> dict[str, Tensor]:
        """The generators' unweighted losses [N] on one domain's pictures: the sources in the other's inputs."""
        reals, objective, back = inputs["source"], self._objectives[OTHER[domain]], self.G.into(domain)
        fakes, terms = self.G.into(OTHER[domain])(reals), {}
        if "real" in inputs or not objective.is_paired:  # held-out sets are read one at a time
            terms["adversarial"] = objective.adversarial(fakes, inputs).loss
        terms["cycle"] = per_sample((back(fakes) - reals).abs())
        if self.config.loss.identity_weight:
            terms["identity"] = per_sample((back(reals) - reals).abs())
        return terms

    def _lr_scale(self, progress: Progress) -> float:
        return self.config.schedule.lr_scale(progress.images, self.config.training.kimg)


def _averaged(a: Inputs, b: Inputs) -> dict[str, Tensor]:
    return {name: (a[name] + b[name]) / 2 for name in a}
