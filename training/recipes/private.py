"""The GAN objective of a private run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.ops.modes import input_gradient, wants_stock_ops
from dnnlib.optimizer import Optimizer
from dnnlib.randomness import Drawn, Draws, Inputs, prefixed, under
from training.engine.phase import FAKE_LABELS, Outcome, Phase, Records
from training.recipes.gan import Critic, Objective, penalties_of, summed
from training.recipes.losses import PairedLoss, per_sample
from training.recipes.penalties import Penalty, Scores, penalty_figures, watched


@dataclass(frozen=True, eq=False)
class PrivateObjective(Objective):
    """D judges fakes and reals apart, and each penalty is inside one picture's own loss, which is clipped."""

    def __post_init__(self) -> None:
        if isinstance(self.loss, PairedLoss):
            raise SteadyGANError("A private run judges reals and fakes apart, so it cannot have a paired loss.")
        for penalty in penalties_of(self.critics):
            if len(penalty.sides) != 1 or penalty.has_state:
                raise SteadyGANError(
                    f"A private run cannot have the penalty {penalty.name}. Its penalties must read either the reals "
                    "or the fakes, and keep no running state."
                )

    def critic_phase(self, optimizer: Optimizer, batch: int, **options: Any) -> Phase:
        draw_reals, draw_fakes = (partial(self._draw_side, side) for side in ("real", "fake"))
        phase = Phase("Dmain", optimizer, batch, draw_fakes, partial(self._side_loss, "fake"), (FAKE_LABELS,))
        records = Records(draw_reals, partial(self._side_loss, "real"), self._view_reals)
        # The weight gives the mean over as many fakes as expected reals.
        phase = replace(phase, weight=0.5, counts_images=True, prepare=self._view_fakes, after=self.after_critics)
        return replace(phase, records=records, **options)

    def _draw_side(self, side: str, draws: Draws) -> Drawn:
        return self.draw((side,), _of_side(penalties_of(self.critics), side), draws)

    def _view_fakes(self, inputs: Inputs) -> Inputs:
        fakes, observations = self.fakes(inputs, "Dmain")
        return {**self._views(fakes, inputs, "fake"), **prefixed("observed", observations)}

    def _view_reals(self, inputs: Inputs) -> Inputs:
        return self._views(inputs["real"], inputs, "real")

    def _views(self, images: Tensor, inputs: Inputs, side: str) -> Inputs:
        """No trained weight of D has a part in them, so they are made outside `vmap`."""
        views = prefixed("penalty", under("penalty", inputs))
        for critic in self.critics:
            views |= prefixed(critic.key("view"), critic.view(images, inputs[f"{side}_labels"], inputs, side))
        return views

    def _side_loss(self, side: str, views: Inputs) -> Outcome:
        outcomes = [self._critic_side_loss(critic, side, views) for critic in self.critics]
        return summed(outcomes, under("observed", views))

    def _critic_side_loss(self, critic: Critic, side: str, views: Inputs) -> Outcome:
        view, penalties = under(critic.key("view"), views), _of_side(critic.penalties, side)

        def judge(images: Tensor) -> Tensor:
            return critic.judge({**view, "images": images})

        if any(penalty.gradient_at for penalty in penalties):
            logits, gradient = _with_gradient(judge, view["images"])
            gradients = {side: gradient}
        else:
            logits, gradients = critic.judge(view), {}
        pictures = {side: view["images"]} if "images" in view else {}  # a projected critic's view holds maps
        loss = per_sample(getattr(self.loss, side)(logits))
        figures = penalty_figures(penalties, Scores(pictures, {side: logits}, gradients, judge, views))
        total = loss + figures["D/reg"] if figures else loss
        return critic.outcome(total, {"D/loss": loss}, fake=logits) if side == "fake" else Outcome(total)


def _with_gradient(judge: Callable[[Tensor], Tensor], images: Tensor) -> tuple[Tensor, Tensor]:
    if not wants_stock_ops():  # in the memory probe, whose hooks `torch.func` refuses
        logits = judge(images := watched(images))
        return logits, input_gradient(per_sample(logits), images)
    logits, pull_back = torch.func.vjp(judge, images)[:2]  # `vmap` has no `autograd.grad`
    return logits, pull_back(torch.ones_like(logits) / logits[0].numel())[0]


def _of_side(penalties: Sequence[Penalty], side: str) -> list[Penalty]:
    return [penalty for penalty in penalties if side in penalty.sides]
