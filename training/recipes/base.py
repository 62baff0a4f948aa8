"""What recipes share: their settings, a generator with its average, and a GAN's critics."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from dnnlib.adam import Adam
from dnnlib.devices import Placement
from dnnlib.errors import SteadyGANError
from dnnlib.randomness import Drawn, Draws, generator
from dnnlib.settings import setting
from training.augment.ada import HIGH_P
from training.augment.augmentation import Augmentation, AugmentConfig, Mode
from training.augment.diffaugment import DiffAugmentConfig
from training.data.shape import DataShape
from training.engine.cells import Cells
from training.engine.config import RunConfig
from training.engine.model import SavedModel, restore
from training.engine.phase import Phase
from training.engine.policy import PrivateRunConfig
from training.engine.progress import Progress
from training.engine.recipe import Recipe
from training.networks.interfaces import SamplingOptions
from training.networks.layers import init_weights
from training.networks.projected import CriticConfig, Heads, Projector
from training.networks.stylegan2.transfer import transferred
from training.recipes.gan import Critic, Generator, Objective, ProjectedCritic
from training.recipes.losses import Loss, LossName, PairedLoss
from training.recipes.penalties import Drift, Gradient, Penalty
from training.recipes.plugins import Factory, Plugin, PluginGenerator, check_penalty, check_per_sample
from training.recipes.private import PrivateObjective

Module = TypeVar("Module", bound=nn.Module)
NORM_GROUP_SETTING = "--set=norm.group"


@dataclass(frozen=True)
class NormConfig:
    group: int = setting(8, low=1)  # samples that a batch norm sees together


@dataclass(frozen=True)
class EmaConfig:
    half_life_kimg: float = setting(10.0, low=0)  # 0: no averaging
    ramp: float = setting(0.05, low=0)  # the half-life is at most this share of the images seen; 0: no ramp


@dataclass(frozen=True)
class AdamConfig:
    beta1: float = setting(0.5, low=0, high=0.9999, fixed=True)  # at 0, Adam keeps no first moment
    beta2: float = setting(0.999, low=0, high=0.999999)

    @property
    def betas(self) -> tuple[float, float]:
        return self.beta1, self.beta2


@dataclass(frozen=True)
class ScheduleConfig:
    end_kimg: float | None = setting(None, low=0.001)  # where the learning rates reach 0; None: at --kimg
    decay_share: float = setting(0.5, low=0, high=1)  # of the way there

    def follows_length(self, kimg: float) -> bool:
        """Raises SteadyGANError if the run would outlast the schedule."""
        if self.end_kimg is not None and self.end_kimg < kimg and self.decay_share:
            raise SteadyGANError(
                f"The learning rates reach 0 at schedule.end_kimg={self.end_kimg:g}, before --kimg={kimg:g}. "
                "Raise it, or let it follow --kimg with --set=schedule.end_kimg=auto."
            )
        return self.end_kimg is None and self.decay_share > 0

    def lr_scale(self, images: int, kimg: float) -> float:
        end = 1000 * (self.end_kimg or kimg)
        left, decay = max(end - images, 0), self.decay_share * end
        return left / decay if left < decay else 1.0


@dataclass(frozen=True)
class LossConfig:
    kind: LossName = setting("vanilla", fixed=True)
    gradient_penalty: float = setting(0.0, low=0)
    drift: float = setting(0.0, low=0, fixed=True)  # weighs the squared logits of reals and of fakes

    @property
    def ignores_offset(self) -> bool:
        """Whether adding a constant to all logits leaves D's loss as it is."""
        return self.kind == "wgan" and not self.drift

    @property
    def penalties(self) -> list[Penalty]:
        return [Gradient(self.gradient_penalty), Drift(self.drift)]


@dataclass(frozen=True)
class OptionalAugmentConfig(AugmentConfig):
    mode: Mode = setting("noaug", fixed=True)  # the snapshot holds ADA's state only in a run that uses it


@dataclass(frozen=True)
class AveragedConfig(RunConfig):
    ema: EmaConfig = EmaConfig()


@dataclass(frozen=True)
class GANConfig(RunConfig):
    augment: OptionalAugmentConfig = OptionalAugmentConfig()
    diffaugment: DiffAugmentConfig = DiffAugmentConfig()
    critic: CriticConfig = CriticConfig()


@dataclass(frozen=True)
class PerSampleGANConfig(AveragedConfig, GANConfig, PrivateRunConfig):
    """Of a GAN whose D can judge each picture alone, so that it can train privately."""


@dataclass(frozen=True)
class _WithInput:
    """A phase's `draw`. Unlike closures, two of these are equal, which the draws that are made early rely on."""

    draw: Callable[[Draws], Drawn]
    name: str
    values: tuple[float, ...]
    shape: tuple[int, ...]

    def __call__(self, draws: Draws) -> Drawn:
        return self.draw(draws) | {self.name: np.tile(self.values, draws.count).reshape(draws.count, *self.shape)}


def with_input(phase: Phase, name: str, value: float | np.ndarray) -> Phase:
    """Gives each sample a schedule's value as a draw, so that the loss stays the same function from step to step."""
    constant = name, tuple(np.ravel(value).astype(float)), np.shape(value)
    records = phase.records and replace(phase.records, draw=_WithInput(phase.records.draw, *constant))
    return replace(phase, draw=_WithInput(phase.draw, *constant), records=records)


def ema_decay(step_images: int, images_seen: int, half_life_kimg: float, ramp: float) -> float:
    half_life = half_life_kimg * 1000
    if ramp:
        half_life = min(half_life, ramp * images_seen)
    return 0.5 ** (step_images / half_life) if half_life else 0.0


def norm_groups(size: int) -> dict[str, Any]:
    """For the options of a phase whose batch norms couple this many samples."""
    return {"group": size, "group_setting": NORM_GROUP_SETTING}


class Generative(Recipe):
    """A recipe with a generator `G`, and its moving average `G_ema` if the config is an AveragedConfig."""

    config_class: ClassVar[type[RunConfig]] = AveragedConfig
    plugin: ClassVar[Plugin] = Plugin("none")
    can_grow = False  # whether --init-from can start a larger or wider G that draws what its source drew
    adapts_tensors = False  # whether --init-from fits tensors of other shapes, by StyleGAN2's rules
    suits_fp16 = True  # if not, --precision=auto takes fp32 on the cards that lack bf16
    keys_by_path = False  # whether a start value's key is its layer's whole path, or the network's name and the rest
    fixed_phases: Sequence[Phase]  # for a recipe without stages or schedules
    G: Any
    G_ema: Any

    def __init__(self, config: Any, shape: DataShape, placement: Placement) -> None:
        self.config, self.shape, self.placement = config, shape, placement
        self.modules, self.optimizers = nn.ModuleDict(), {}
        self.G, self._averaged = self._add_generator("G"), isinstance(config, AveragedConfig)
        if self._averaged:
            self.G_ema = self._add_generator("G_ema").eval()
            self._weights = [[weight.detach() for weight in G.parameters()] for G in (self.G_ema, self.G)]
            self._buffers = [list(G.buffers()) for G in (self.G_ema, self.G)]

    @classmethod
    def make_generator(cls, config: Any, shape: DataShape, low_dtype: torch.dtype | None) -> nn.Module:
        """Blank. Without `low_dtype`, it computes in its weights' type."""
        raise NotImplementedError

    @classmethod
    def load_generator(cls, config: Any, model: SavedModel) -> Any:
        if cls.plugin.generator:
            G: nn.Module = PluginGenerator(_seeded(cls.plugin.generator, model.shape), model.shape)
        else:
            G = cls.make_generator(config, model.shape, None)
        restore(G.state_dict(prefix="G_ema." if isinstance(config, AveragedConfig) else "G."), model.tensors)
        return G.eval()  # batch norm then uses its running statistics

    def add_blank(self, name: str, make: Callable[[], Module]) -> Module:
        """One of our networks, which `initialise` or a snapshot fills."""
        with self.placement.device:
            self.modules[name] = network = make()
        return network.to(self.placement.dtype)

    def add(self, name: str, make: Factory) -> nn.Module:
        """A plug-in's network, which draws its own start values."""
        self.modules[name] = network = _seeded(make, self.shape, self.config.training.seed, name)
        return network.to(self.placement.device, self.placement.dtype)

    def adam(self, name: str, network: nn.Module, lr: float, betas: tuple[float, float]) -> Adam:
        self.optimizers[name] = adam = Adam(self._trained(name, network), lr, betas)
        return adam

    def initialise(self) -> None:
        networks = {(): self.modules} if self.keys_by_path else {(name,): each for name, each in self.modules.items()}
        for key, network in networks.items():
            if key != ("G_ema",):
                init_weights(network, self.config.training.seed, *key)
        if self._averaged:
            self.G_ema.load_state_dict(self.G.state_dict())

    def phases(self, progress: Progress) -> Sequence[Phase]:
        return self.fixed_phases

    def finish_step(self, before: Progress, after: Progress) -> None:
        """Weights are averaged; buffers are copied."""
        if self._averaged:
            torch._foreach_lerp_(self._weights[0], self._weights[1], 1 - self.average_decay(before, after))
            if self._buffers[0]:
                torch._foreach_copy_(self._buffers[0], self._buffers[1])

    def average_decay(self, before: Progress, after: Progress) -> float:
        ema = self.config.ema
        return ema_decay(after.images - before.images, before.images, ema.half_life_kimg, ema.ramp)

    def preview(self, cells: Cells) -> Tensor:
        return self.G_ema.render(cells.latents(self.G.z_dim), cells.labels, cells.numbers, SamplingOptions())

    def transfer_tensors(self, source: SavedModel) -> dict[str, Tensor | None]:
        if not self.adapts_tensors:
            return super().transfer_tensors(source)
        return {name: transferred(name, live, source, self.G.z_dim) for name, live in self.modules.state_dict().items()}

    def _add_generator(self, name: str) -> nn.Module:
        make, shape = self.plugin.generator, self.shape
        if make is None:
            return self.add_blank(
                name, lambda: self.make_generator(self.config, shape, self.placement.activation_dtype)
            )
        if self.placement.device.type == "meta" and name == "G":  # while a run is planned
            G = PluginGenerator(_seeded(make, shape), shape)
            check_per_sample("The plug-in's generator", G, _made_up(shape, G.z_dim))
        return self.add(name, lambda shape: PluginGenerator(make(shape), shape))

    def _trained(self, name: str, network: nn.Module) -> dict[str, Tensor]:
        return {key: weight for key, weight in network.named_parameters() if weight.requires_grad}


class GAN(Generative):
    """An optimiser whose name starts with D also trains the further critics, so it is made after them."""

    replaceable: ClassVar[tuple[str, ...]] = ("generator", "D")  # by a plug-in, beside the loss
    keeps_ada_state = False  # even while ADA is off
    is_lazy = False  # whether it lists `lazy_phases`; if not, every penalty is in D's own loss

    def __init__(self, config: Any, shape: DataShape, placement: Placement) -> None:
        super().__init__(config, shape, placement)
        self._adaptive: dict[str, Augmentation] = {}
        self._objective_class = Objective
        if isinstance(config, PrivateRunConfig) and config.is_private:
            self._objective_class, self.is_lazy = PrivateObjective, False
        own = self.plugin.critics.get("D")
        self.D: Any = self._add_critic("D", own) if own else self.add_blank("D", self.make_discriminator)

    def make_discriminator(self) -> nn.Module:
        raise NotImplementedError

    def adams(self, betas: tuple[float, float]) -> tuple[Adam, Adam]:
        """G's and D's, at the learning rates of their sections."""
        G = self.adam("G", self.G, self.config.generator.lr, betas)
        return G, self.adam("D", self.D, self.config.discriminator.lr, betas)

    def add_augmentation(self, name: str = "") -> Augmentation:
        augmentation, key = Augmentation(self.config.augment, self.config.diffaugment), "augment"
        if self.config.augment.mode == "ada" or self.keeps_ada_state:
            key += f"_{name}" if name else ""
            self.modules[key] = self._adaptive[key] = augmentation
        return augmentation

    def further_critics(self, suffix: str = "") -> list[Critic]:
        """A plug-in's, and the pretrained one."""
        critics = [
            Critic(self._add_critic(f"critic_{name}{suffix}", make), self.add_augmentation(name + suffix), name)
            for name, make in self.plugin.critics.items()
            if name != "D"
        ]
        if self.config.critic.backbone is None:
            return critics
        design, dtype = self.config.critic.as_discriminator(self.shape), self.placement.activation_dtype
        make = partial(Projector, design, self.shape, dtype, section="critic", weights=design.backbone_weights)
        projector = self.add_blank(f"pretrained{suffix}", make)
        heads = self.add_blank(f"critic_pretrained{suffix}", lambda: Heads(design, self.shape, 1))
        augmentation = self.add_augmentation(f"pretrained{suffix}")
        return [*critics, ProjectedCritic(heads, augmentation, "pretrained", projector=projector)]

    def objective(
        self,
        loss: Loss | PairedLoss,
        G: Generator | None = None,
        critics: Sequence[Critic] | None = None,
        penalties: Sequence[Penalty] = (),
        suffix: str = "",  # tells the state of one objective's penalties from another's
        **options: Any,
    ) -> Objective:
        """By default of this recipe's G and D, at the data's size. A plug-in's loss wins; its penalties add."""
        critics = critics or [Critic(self.D, self.add_augmentation()), *self.further_critics()]
        options.setdefault("shape", self.shape)
        critics = [replace(critic, penalties=self._penalties(critic, penalties, suffix)) for critic in critics]
        return self._objective_class(G or self.G, self.plugin.loss or loss, critics, **options)

    def steering(self) -> list[float]:
        return [augmentation.probability for augmentation in self._adaptive.values()]

    def progress_stats(self, progress: Progress) -> dict[str, float]:
        return {f"Progress/{name}": augmentation.probability for name, augmentation in self._adaptive.items()}

    def warnings(self) -> list[str]:
        if self.config.augment.mode != "ada" or max(self.steering()) <= HIGH_P:
            return []
        stronger = ", a higher --gamma" if hasattr(getattr(self.config, "loss", None), "gamma") else ""
        return [
            f"ADA's p stays above {HIGH_P}: D overfits, and augmentations may show in the results. "
            f"More pictures, --mirror=1{stronger} or --init-from help."
        ]

    def transfer_tensors(self, source: SavedModel) -> dict[str, Tensor | None]:
        """Running state belongs to the source's data, and a pretrained critic to the source's backbone."""
        values = super().transfer_tensors(source)
        own = "augment", "path_length.", "pools.", "penalty_", "pretrained", "critic_pretrained"
        return {name: value for name, value in values.items() if not name.startswith(own)}

    def _penalties(self, critic: Critic, own: Sequence[Penalty], suffix: str) -> list[Penalty]:
        """This critic's copies. A plug-in's penalty replaces the recipe's of the same name."""
        if self.placement.device.type == "meta":  # while a run is planned
            for penalty in self.plugin.penalties:
                check_penalty(penalty, self.shape)
        copies = []
        for penalty in {penalty.name: penalty for penalty in (*own, *self.plugin.penalties)}.values():
            if not penalty.weight or (penalty.differentiates and not critic.has_gradient_penalties):
                continue
            key = "_".join(filter(None, ("penalty", penalty.name, critic.name))) + suffix
            made: Any = self.modules[key] if key in self.modules else copy.deepcopy(penalty)  # stages share it
            if made.state_dict():
                self.modules[key] = made
            made.interval = penalty.interval if self.is_lazy else None
            copies.append(made.to(self.placement.device, self.placement.dtype))
        return copies

    def _add_critic(self, name: str, make: Factory) -> nn.Module:
        shape = self.shape
        if self.placement.device.type == "meta":  # while a run is planned
            batch = _made_up(shape, shape.channels, shape.height, shape.width)
            check_per_sample(f"The plug-in's critic {name.removeprefix('critic_')}", _seeded(make, shape), batch)
        return self.add(name, make)

    def _trained(self, name: str, network: nn.Module) -> dict[str, Tensor]:
        further = nn.ModuleDict({key: D for key, D in self.modules.items() if key.startswith("critic_")})
        trained = partial(super()._trained, name)
        return trained(network) | (trained(further) if name.startswith("D") else {})


def _seeded(make: Factory, shape: DataShape, *key: int | str) -> nn.Module:
    """On the CPU, with PyTorch's global generator set by the key, and put back afterwards."""
    with torch.device("cpu"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(generator("plugin", *key).integers(2**32)))
        return make(shape)


def _made_up(shape: DataShape, *size: int) -> tuple[Tensor, Tensor]:
    """Three samples of this size, and their labels."""
    values = torch.from_numpy(generator("check").uniform(-1, 1, (3, *size))).float()
    return values, torch.eye(3, shape.label_dim)
