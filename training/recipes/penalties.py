"""Penalties: terms that join a critic's loss. A side is "real" or "fake"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torch import Tensor, nn

from dnnlib.ops.modes import input_gradient
from dnnlib.randomness import Drawn, Draws, Inputs, under
from training.data.shape import DataShape
from training.recipes.losses import per_sample

SIDES = ("fake", "real")
_EPSILON = 1e-12  # keeps the root's derivative finite at 0


@dataclass(frozen=True)
class Scores:
    """What one critic makes of a round. The first three go by side."""

    pictures: Inputs  # before augmentation
    logits: Inputs
    gradients: Inputs  # of each picture's mean logit, by that picture
    judge: Callable[[Tensor], Tensor]  # other pictures' logits, with the reals' labels and augmentation
    drawn: Inputs


class Penalty(nn.Module):
    """Each critic has its own copy, whose buffers are running state."""

    sides: tuple[str, ...] = SIDES  # whose pictures and logits it reads
    gradient_at: tuple[str, ...] = ()  # the sides at which it reads D's gradient, which one pass gives to all
    is_paired = False  # whether each fake must have its real's class

    def __init__(self, weight: float = 1.0, interval: int | None = None) -> None:
        """With an `interval` of N it is lazy: it has its own update in every N-th step, at N times its weight."""
        super().__init__()
        self.name, self.weight, self.interval = type(self).__name__.lower(), weight, interval

    @property
    def differentiates(self) -> bool:
        return bool(self.gradient_at)

    @property
    def has_state(self) -> bool:
        return type(self).update is not Penalty.update

    def draw(self, draws: Draws, shape: DataShape) -> Drawn:
        return {}

    def forward(self, scores: Scores) -> Tensor:
        """Unweighted: [N], or [N, ...], of which each sample's mean counts."""
        raise NotImplementedError

    def update(self, logits: Inputs) -> None:
        """After each of D's main updates, with the whole batch's logits [N] by side."""


class R1(Penalty):
    """|∇D|² at the reals. Its weight is half of gamma."""

    sides = gradient_at = ("real",)

    def forward(self, scores: Scores) -> Tensor:
        return scores.gradients[self.sides[0]].square().sum((1, 2, 3))


class R2(R1):
    sides = gradient_at = ("fake",)


class Gradient(Penalty):
    """WGAN-GP's (|∇D| − 1)², at a random point between each real and its fake."""

    is_paired = differentiates = True

    def __init__(self, weight: float, *, per_pixel: bool = False) -> None:
        super().__init__(weight)
        self.per_pixel = per_pixel

    def draw(self, draws: Draws, shape: DataShape) -> Drawn:
        return {"blend": draws.uniform("blend", 1, 1, 1)}

    def forward(self, scores: Scores) -> Tensor:
        between = watched(scores.pictures["real"].lerp(scores.pictures["fake"], scores.drawn["blend"]))
        squares = input_gradient(scores.judge(between), between).square().sum(1 if self.per_pixel else (1, 2, 3))
        return ((squares + _EPSILON).sqrt() - 1).square()


class Drift(Penalty):
    """Keeps logits near 0, where the Wasserstein loss would let them wander."""

    def forward(self, scores: Scores) -> Tensor:
        return scores.logits["real"].square() + scores.logits["fake"].square()


def watched(images: Tensor) -> Tensor:
    """To differentiate by. A view, since the benchmark's FLOP counter fails on a module whose input is a leaf."""
    return images.detach().requires_grad_().view_as(images)


def penalty_figures(penalties: Sequence[Penalty], scores: Scores) -> dict[str, Tensor]:
    """Each one's value [N], and their weighted sum under "D/reg". An input `penalty/NAME/weight` replaces a weight."""
    figures: dict[str, Tensor] = {}
    for penalty in penalties:
        drawn = under(f"penalty/{penalty.name}", scores.drawn)
        figures[f"{penalty.name}_penalty"] = values = per_sample(penalty(replace(scores, drawn=drawn)))
        weighted = values * drawn.get("weight", penalty.weight)
        figures["D/reg"] = figures["D/reg"] + weighted if "D/reg" in figures else weighted
    return figures
