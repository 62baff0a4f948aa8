"""The steps of DP-SGD: charge, sample, clip, add noise. Sampling and noise are cryptographically random."""

import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from dnnlib import secure_noise
from dnnlib.devices import Placement
from dnnlib.distributed.group import ProcessGroup
from dnnlib.errors import SteadyGANError
from dnnlib.ops.modes import stock_ops
from dnnlib.randomness import Inputs
from training.data.shape import PictureSet
from training.data.training_set import TrainingSet
from training.engine.inputs import Share, taker
from training.engine.phase import REALS, Outcome, Phase
from training.engine.policy import SPENT, Policy
from training.engine.privacy.accounting import Ledger, epsilon_spent, note_data, read_ledger
from training.engine.progress import Update
from training.engine.rounds import RoundResult, prepared

PerSample = dict[str, Tensor]
_BITS = 53


class PrivateSet(TrainingSet):
    """Only its size and shape are public. It shows no picture, and its labels are uniform stand-ins."""

    def __init__(self, dataset: PictureSet, *, cond: bool, mirror: bool) -> None:
        super().__init__(dataset, cond=cond, mirror=mirror)
        if re.fullmatch(r"data-[0-9a-f]{16}", dataset.name):  # the copy that an ordinary run made of an array
            Policy(is_private=True).require("arrays")
        if cond and dataset.labels is not None and dataset.labels.ndim > 1:
            raise SteadyGANError(
                "A private run draws its fakes' labels from a public list of classes, and "
                f"{dataset.path} has label vectors. Give --cond=0, or give each picture a class."
            )
        if dataset.couples_pictures:  # one picture would then move every gradient, and not only its own
            raise SteadyGANError(
                f"The pictures in {dataset.path} state no range, and a private run must not measure one from them. "
                "Convert them with `steadygan dataset --range=LOW,HIGH`, giving a range that is public knowledge."
            )
        self.secret = TrainingSet(dataset, cond=cond, mirror=mirror)  # for the privacy mechanism alone

    def pictures(self, items: np.ndarray) -> np.ndarray:
        raise SteadyGANError("This would read real pictures without noise, which a private run never does.")

    def raw_labels(self, items: np.ndarray) -> np.ndarray | None:
        return items % self.shape.label_dim if self.shape.label_dim else None


class _Loss(nn.Module):
    """`functional_call` swaps a module's weights for the length of a call; this makes a loss such a module."""

    def __init__(self, networks: nn.Module, loss: Callable[[Inputs], Outcome]) -> None:
        super().__init__()
        self.networks, self._loss = networks, loss

    def forward(self, inputs: Inputs) -> Outcome:
        return self._loss(inputs)


def per_sample_gradients(networks: nn.Module, phase: Phase, inputs: Inputs) -> RoundResult:
    """Each gradient is [N, *weight's shape]."""
    module = _Loss(networks, phase.loss)
    names = {id(weight): name for name, weight in module.named_parameters()}
    weights = {names[id(weight)]: weight.detach() for weight in phase.optimizer.parameters}

    def of_one(weights: PerSample, sample: PerSample) -> tuple[Tensor, tuple[PerSample, ...]]:
        outcome = torch.func.functional_call(module, weights, ({name: v[None] for name, v in sample.items()},))
        values = (outcome.statistics, outcome.observations)
        return outcome.loss.sum(), tuple({name: v[0].detach() for name, v in part.items()} for part in values)

    samples = dict(prepared(phase, inputs))
    with stock_ops(), torch.no_grad():  # `grad` records what it needs by itself
        gradients, values = torch.func.vmap(torch.func.grad(of_one, has_aux=True), (None, 0))(weights, samples)
    return RoundResult(list(gradients.values()), *values)


def clipped_sum(gradients: list[Tensor], clip_norm: float) -> list[Tensor]:
    """An example's gradients for all weights count as one vector. One that is not finite counts as zero."""
    norms = torch.stack([part.reshape(len(part), -1).norm(dim=1) for part in gradients]).norm(dim=0)  # [N]
    finite = norms.isfinite()
    factors = torch.where(finite, clip_norm / norms.clamp(min=clip_norm), 0)
    is_clean = finite.is_cpu and finite.all()  # to look would stall a GPU
    return [torch.tensordot(factors, part if is_clean else part.nan_to_num(), 1) for part in gradients]


def _bernoulli(count: int, probability: float) -> np.ndarray:
    bits = np.frombuffer(secrets.token_bytes(8 * count), np.uint64) >> np.uint64(64 - _BITS)
    return bits < np.uint64(probability * 2**_BITS)


@dataclass(frozen=True)
class Budget:
    ledger: Ledger
    sample_rate: float
    steps_left: int
    clip_norm: float

    def covers(self, updates: Sequence[Update]) -> bool:
        return self.charged(updates).steps_left >= 0

    def charged(self, updates: Sequence[Update]) -> "Budget":
        steps = sum(update.phase.records is not None for update in updates)
        return replace(self, ledger=self.ledger.charged(self.sample_rate, steps), steps_left=self.steps_left - steps)

    def is_outdated(self, folder: Path) -> bool:
        """Whether another trainer has spent more since this was worked out."""
        ledger = read_ledger(folder)
        return ledger is not None and ledger.steps > self.ledger.steps

    def mechanism(
        self, data: TrainingSet, networks: nn.Module, placement: Placement, group: ProcessGroup
    ) -> "Mechanism":
        return Mechanism(self, data, networks, placement, group)


@dataclass
class Mechanism:
    budget: Budget
    data: TrainingSet
    networks: nn.Module
    placement: Placement
    group: ProcessGroup

    def keep_ledger_in(self, folder: Path) -> None:
        """And note, outside that folder, which pictures it is for."""
        ledger = replace(self.budget.ledger, folder=str(folder.absolute()), has_data_note=True)
        self.budget = replace(self.budget, ledger=ledger)
        if self.group.is_main:
            note_data(ledger, self.data.dataset.fingerprint)

    def statistics(self) -> dict[str, float]:
        return {SPENT: epsilon_spent(self.budget.ledger)}

    def charge(self, updates: Sequence[Update]) -> None:
        """Before they run, so that no kill can leave a step uncounted."""
        assert self.budget.covers(updates) and self.budget.ledger.folder
        self.budget = self.budget.charged(updates)
        if self.group.is_main:
            self.budget.ledger.write()

    def sample(self, phase: Phase) -> Share | None:
        """This process's part of a Poisson sample; None if that is empty. Each record belongs to one process."""
        assert phase.records is not None and isinstance(self.data, PrivateSet)
        data = self.data.secret
        own = np.arange(self.group.rank, len(data.chosen), self.group.size)
        items = own[_bernoulli(len(own), self.budget.sample_rate)]
        if not len(items):
            return None
        if data.mirror:  # a flipped picture is the same record
            items = items + len(data.chosen) * _bernoulli(len(items), 0.5)
        records = phase.records
        part = Phase(phase.name, phase.optimizer, len(items), records.draw, records.loss, (REALS,))
        part = replace(part, round_share=phase.round_share, prepare=records.prepare)
        update = Update(part, (secrets.token_hex(32),), 0, {})
        return Share(update, range(len(items)), data, taker(items, data.pictures(items)), self.placement)

    def run_round(self, phase: Phase, inputs: Inputs, scale: Tensor) -> RoundResult:
        each = per_sample_gradients(self.networks, phase, inputs)
        gradients = [gradient for gradient in each.gradients if gradient is not None]
        return each._replace(gradients=[*clipped_sum(gradients, self.budget.clip_norm)])

    def add_noise(self, total: Tensor) -> None:
        """To the sum over all processes: a share that joined it later would show in its last bits."""
        if self.group.is_main:
            secure_noise.add_noise(total, self.budget.ledger.noise_multiplier * self.budget.clip_norm)
        else:
            total.zero_()
        self.group.sum(total)
