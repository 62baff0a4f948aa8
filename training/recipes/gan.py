"""The one GAN objective: a generator, a loss, and a list of critics with their penalties.

It makes the phases Gmain, Dmain and Dreg. Their order, groups and frequency are each recipe's to choose.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor, nn

from dnnlib.devices import like
from dnnlib.ops.modes import input_gradients
from dnnlib.optimizer import Optimizer
from dnnlib.randomness import Drawn, Draws, Inputs, prefixed, under
from training.augment.augmentation import Augmentation
from training.data.shape import DataShape
from training.engine.phase import FAKE_LABELS, REALS, Observed, Outcome, Phase, Read, unchanged
from training.networks.layers import advance_spectral_norms
from training.networks.projected import Projector
from training.recipes.losses import Loss, PairedLoss, per_sample
from training.recipes.penalties import SIDES, Penalty, Scores, penalty_figures, watched


class Generator(Protocol):
    """The three duties of `LatentGenerator`."""

    def draw(self, draws: Draws, /) -> Drawn: ...

    def fakes(self, inputs: Inputs, labels: Tensor) -> tuple[Tensor, Inputs]: ...

    def update(self, observed: Observed) -> None: ...


@dataclass(frozen=True)
class Stateless:
    """A generator without running state."""

    draw: Callable[[Draws], Drawn]
    images: Callable[[Inputs, Tensor], Tensor]  # from a round's inputs and labels

    def fakes(self, inputs: Inputs, labels: Tensor) -> tuple[Tensor, Inputs]:
        return self.images(inputs, labels), {}

    def update(self, observed: Observed) -> None: ...


@dataclass(frozen=True)
class Critic:
    """An augmentation, a D and its penalties. A side is "real" or "fake"."""

    D: nn.Module
    augmentation: Augmentation
    name: str = ""  # keys its draws and statistics; a GAN's own critic has none
    penalties: Sequence[Penalty] = ()
    has_gradient_penalties: ClassVar[bool] = True

    def draw(self, draws: Draws, side: str, shape: DataShape) -> Drawn:
        return prefixed(self.key(side), self.augmentation.draw(draws.within(self.key(side)), shape))

    def view(self, images: Tensor, labels: Tensor, inputs: Inputs, side: str) -> Inputs:
        """All that `judge` needs. No trained weight may have a part in it."""
        return {"images": self.augmentation(images, under(self.key(side), inputs)), "labels": labels}

    def judge(self, view: Inputs) -> Tensor:
        return self.D(view["images"], view["labels"])

    def logits(self, pictures: Inputs, inputs: Inputs) -> dict[str, Tensor]:
        """By side, as the pictures are."""
        views = [self.view(images, _labels(inputs, side), inputs, side) for side, images in pictures.items()]
        of_each: Any = getattr(self.D, "of_each", None)  # one pass, where D knows how
        if of_each and len(views) > 1:
            each = of_each([view["images"] for view in views], [view["labels"] for view in views])
        else:
            each = map(self.judge, views)
        return dict(zip(pictures, each, strict=True))

    def scores(self, pictures: Inputs, inputs: Inputs, penalties: Sequence[Penalty]) -> Scores:
        """One pass gives the logits and the gradients of all sides at which a penalty wants one."""
        wanted = {side for penalty in penalties for side in penalty.gradient_at}
        sources = {side: watched(images) for side, images in pictures.items() if side in wanted}
        logits = self.logits(sources, inputs)
        gradients = input_gradients([*map(per_sample, logits.values())], [*sources.values()]) if sources else ()
        logits |= self.logits({side: images for side, images in pictures.items() if side not in wanted}, inputs)

        def judge(images: Tensor) -> Tensor:
            return self.logits({"real": images}, inputs)["real"]

        return Scores(pictures, logits, dict(zip(sources, gradients, strict=True)), judge, inputs)

    def observations(self, logits: Inputs, real_scores: Tensor) -> dict[str, Tensor]:
        """What `update` needs."""
        observed = {"real_signs": per_sample(real_scores.sign())}
        if any(penalty.has_state for penalty in self.penalties):
            observed |= {f"logits/{side}": per_sample(values) for side, values in logits.items()}
        return {self.key(name): values for name, values in observed.items()}

    def update(self, observed: Observed) -> None:
        advance_spectral_norms(self.D)
        if self.key("real_signs") in observed:
            self.augmentation.observe(observed[self.key("real_signs")])
        for penalty in (penalty for penalty in self.penalties if penalty.has_state):
            weight = next(self.D.parameters())
            penalty.update({side: like(observed[self.key(f"logits/{side}")], weight) for side in SIDES})

    def key(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name

    def outcome(self, loss: Tensor, figures: Inputs, **logits: Tensor) -> Outcome:
        """With statistics under the names that the report draws."""
        statistics = dict(figures)
        for side, values in logits.items():
            statistics |= {f"scores/{side}": per_sample(values), f"signs/{side}": per_sample(values.detach().sign())}
        return Outcome(loss, {f"Loss/{self.key(name)}": values for name, values in statistics.items()})


@dataclass(frozen=True, kw_only=True)
class ProjectedCritic(Critic):
    """Its D judges a frozen projector's maps. Alpha is seen where a random colour shows through."""

    projector: Projector
    has_gradient_penalties = False  # they would differentiate the backbone twice

    def draw(self, draws: Draws, side: str, shape: DataShape) -> Drawn:
        if shape.channels < 4:
            return super().draw(draws, side, shape)
        backdrop = draws.within(self.key(side)).uniform("backdrop", 3, 1, 1) * 2 - 1
        return super().draw(draws, side, replace(shape, channels=3)) | {self.key(f"{side}/backdrop"): backdrop}

    def view(self, images: Tensor, labels: Tensor, inputs: Inputs, side: str) -> Inputs:
        if images.shape[1] == 4:
            images = inputs[self.key(f"{side}/backdrop")].lerp(images[:, :3], (images[:, 3:] + 1) / 2)
        maps = self.projector(super().view(images, labels, inputs, side)["images"])
        return {f"map{index}": x for index, x in enumerate(maps)} | {"labels": labels}

    def judge(self, view: Inputs) -> Tensor:
        return self.D([view[f"map{index}"] for index in range(len(view) - 1)], view["labels"])


@dataclass(frozen=True, eq=False)
class Objective:
    """Its losses are sums over the critics. The `options` of a phase replace its fields."""

    G: Generator
    loss: Loss | PairedLoss
    critics: Sequence[Critic]
    shape: DataShape  # of the pictures that the critics see
    G_follows: tuple[str, ...] = ()  # the phases after which G's running state moves
    prepare: Callable[[Inputs], Inputs] = unchanged
    shown: Callable[[Inputs], Inputs] = unchanged  # from logits by side to what statistics and ADA go by

    @property
    def is_paired(self) -> bool:
        return isinstance(self.loss, PairedLoss)

    def generator_phase(self, optimizer: Optimizer, batch: int, **options: Any) -> Phase:
        reads, after = (REALS if self.is_paired else FAKE_LABELS,), self.G.update if "Gmain" in self.G_follows else None
        phase = Phase("Gmain", optimizer, batch, self.draw_generator, self.generator_loss, reads, after=after)
        return replace(phase, prepare=self.prepare, **options)

    def critic_phase(self, optimizer: Optimizer, batch: int, **options: Any) -> Phase:
        reads = _reads(SIDES, self.is_paired, penalties_of(self.critics))
        phase = Phase("Dmain", optimizer, batch, self.draw_critics, self.critic_loss, reads, after=self.after_critics)
        return replace(phase, prepare=self.prepare, counts_images=True, **options)

    def draw(self, sides: Sequence[str], penalties: Sequence[Penalty], draws: Draws) -> Drawn:
        each = [self.G.draw(draws)] if "fake" in sides else []
        each += [critic.draw(draws, side, self.shape) for critic in self.critics for side in sides]
        each += [prefixed(f"penalty/{penalty.name}", penalty.draw(draws, self.shape)) for penalty in penalties]
        return {name: values for drawn in each for name, values in drawn.items()}

    def draw_generator(self, draws: Draws) -> Drawn:
        return self.draw(SIDES if self.is_paired else ("fake",), (), draws)

    def draw_critics(self, draws: Draws) -> Drawn:
        return self.draw(SIDES, penalties_of(self.critics), draws)

    def fakes(self, inputs: Inputs, phase: str) -> tuple[Tensor, Inputs]:
        fakes, observations = self.G.fakes(inputs, _labels(inputs, "fake"))
        return fakes, observations if phase in self.G_follows else {}

    def generator_loss(self, inputs: Inputs) -> Outcome:
        fakes, observations = self.fakes(inputs, "Gmain")
        return replace(self.adversarial(fakes, inputs), observations=observations)

    def adversarial(self, fakes: Tensor, inputs: Inputs) -> Outcome:
        """G's loss on these fakes."""
        outcomes = []
        for critic in self.critics:
            logits = critic.logits({"fake": fakes}, inputs)  # apart from the reals, which need no backward pass
            logits |= critic.logits({"real": inputs["real"]}, inputs) if self.is_paired else {}
            loss = per_sample(self.loss.generator(*reversed(logits.values())))
            outcomes.append(critic.outcome(loss, {"G/loss": loss}, fake=self.shown(logits)["fake"]))
        return summed(outcomes)

    def critic_loss(self, inputs: Inputs) -> Outcome:
        with torch.no_grad():
            fakes, observations = self.fakes(inputs, "Dmain")
        outcomes = []
        for critic in self.critics:
            penalties = penalties_of([critic])
            scores = critic.scores({"fake": fakes, "real": inputs["real"]}, inputs, penalties)
            loss = per_sample(self.loss.discriminator(scores.logits["real"], scores.logits["fake"]))
            figures, shown = penalty_figures(penalties, scores), self.shown(scores.logits)
            outcome = critic.outcome(loss + figures["D/reg"] if figures else loss, {"D/loss": loss} | figures, **shown)
            outcomes.append(replace(outcome, observations=critic.observations(scores.logits, shown["real"])))
        return summed(outcomes, observations)

    def after_critics(self, observed: Observed) -> None:
        if "Dmain" in self.G_follows:
            self.G.update(observed)
        for critic in self.critics:
            critic.update(observed)


def lazy_phases(objective: Objective, optimizer: Optimizer, batch: int, **options: Any) -> list[Phase]:
    """The penalties of one interval share a phase. The first is named Dreg, and others after their interval: Dreg8."""
    intervals = dict.fromkeys(penalty.interval for critic in objective.critics for penalty in critic.penalties)
    phases: list[Phase] = []
    for interval in filter(None, intervals):
        penalties = penalties_of(objective.critics, interval)
        name = f"Dreg{interval if phases else ''}"
        sides = [side for side in SIDES if any(side in penalty.sides for penalty in penalties)]
        draw, loss = partial(objective.draw, sides, penalties), partial(_lazy_loss, objective, interval, sides)
        phase = Phase(name, optimizer, batch, draw, loss, _reads(sides, False, penalties), prepare=objective.prepare)
        phases.append(replace(phase, every=interval, weight=interval, **options))
    return phases


def _lazy_loss(objective: Objective, interval: int, sides: Sequence[str], inputs: Inputs) -> Outcome:
    with torch.no_grad():
        pictures = {side: inputs["real"] if side == "real" else objective.fakes(inputs, "Dreg")[0] for side in sides}
    outcomes = []
    for critic in objective.critics:
        if penalties := penalties_of([critic], interval):
            scores = critic.scores(pictures, inputs, penalties)
            figures = penalty_figures(penalties, scores)
            outcomes.append(critic.outcome(figures["D/reg"], figures, **scores.logits))
    return summed(outcomes)


def penalties_of(critics: Sequence[Critic], interval: int | None = None) -> list[Penalty]:
    """By default those in D's own loss."""
    return [penalty for critic in critics for penalty in critic.penalties if penalty.interval == interval]


def summed(outcomes: Iterable[Outcome], observations: Inputs | None = None) -> Outcome:
    first, *rest = each = list(outcomes)
    return Outcome(
        sum((outcome.loss for outcome in rest), first.loss),
        {name: values for outcome in each for name, values in outcome.statistics.items()},
        {name: values for outcome in each for name, values in outcome.observations.items()} | dict(observations or {}),
    )


def _reads(sides: Sequence[str], is_paired: bool, penalties: Sequence[Penalty]) -> tuple[Read, ...]:
    """A phase that sets each real against a fake reads no labels for the fakes: the two must be of one class."""
    if is_paired or any(penalty.is_paired for penalty in penalties):
        return (REALS,)
    return tuple(REALS if side == "real" else FAKE_LABELS for side in sides)


def _labels(inputs: Inputs, side: str) -> Tensor:
    return inputs["fake_labels" if side == "fake" and "fake_labels" in inputs else "real_labels"]
