"""Splitting a batch into groups, shares and rounds, and adding up the rounds' gradients."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

Gradients = Sequence[Tensor | None]  # one for each parameter; None where the loss does not use it
Round = TypeVar("Round")
Kept = TypeVar("Kept")


def groups_of(positions: range, group: int) -> list[range]:
    """Contiguous groups; the last may be smaller."""
    return [positions[start : start + group] for start in range(0, len(positions), group)]


def share_of(batch: int, group: int, rank: int, processes: int) -> range:
    """The positions of one process: whole groups, dealt as evenly as they go. It may be empty."""
    each, spare = divmod(-(-batch // group), processes)
    first, last = (n * each + min(n, spare) for n in (rank, rank + 1))
    return range(min(first * group, batch), min(last * group, batch))


def rounds_of(share: range, group: int, limit: int) -> list[range]:
    """Whole groups, packed in order into rounds of at most `limit` samples (or of one group)."""
    rounds: list[range] = []
    for members in groups_of(share, group):
        if rounds and len(rounds[-1]) + len(members) <= limit:
            rounds[-1] = range(rounds[-1].start, members.stop)
        else:
            rounds.append(members)
    return rounds


class Accumulator:
    """Each parameter's sum of gradients, dense or sparse. It is None until a round has used the parameter."""

    def __init__(self) -> None:
        self.sums: list[Tensor | None] = []

    def add(self, gradients: Gradients, weight: float = 1.0) -> None:
        self.sums += [None] * (len(gradients) - len(self.sums))
        totals, parts = [], []
        for index, (total, part) in enumerate(zip(self.sums, gradients, strict=True)):
            if part is None:
                continue
            if total is None or total.is_sparse or part.is_sparse:
                self.sums[index] = _new_sum(total, part, weight)
            elif total.stride() != part.stride() or total.dtype != part.dtype:  # it would split the one launch below
                total.add_(part.detach(), alpha=weight)
            else:
                totals.append(total)
                parts.append(part)
        if totals:
            with torch.no_grad():
                torch._foreach_add_(totals, parts, alpha=weight)

    def add_rounds(self, rounds: Iterable[Round], compute: Callable[[Round], tuple[Gradients, Kept]]) -> list[Kept]:
        """`compute` gives the gradients of a round's summed losses, and whatever is to be kept of the round."""
        kept = []
        for each in rounds:
            gradients, result = compute(each)
            self.add(gradients)
            kept.append(result)
            del gradients  # or they would sit in memory through the next round
        return kept

    def average(self, count: float, weight: float = 1.0) -> None:
        """Turns sums over `count` samples into their means, times `weight`."""
        for total in self.sums:
            if total is not None:
                total.mul_(weight / count)


def _new_sum(total: Tensor | None, part: Tensor, weight: float) -> Tensor:
    """In fp32 at least: a 16-bit sum would lose the later rounds."""
    part = part.detach().to(torch.promote_types(part.dtype, torch.float32)) * weight
    if total is not None:
        part = part + total if total.is_sparse else total + part  # a dense term must come first
    return part.coalesce() if part.is_sparse else part


class GradientSum(Accumulator):
    """Gradients in one flat buffer, so that reducing, scaling and checking them are one call each.

    A parameter that the loss does not use has a gradient of zero.
    """

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        sizes = [parameter.numel() for parameter in parameters]
        self.flat = parameters[0].new_zeros(sum(sizes))
        self.gradients = [
            part.as_strided(parameter.shape, parameter.stride())  # fused optimisers need equal layouts
            for part, parameter in zip(self.flat.split(sizes), parameters, strict=True)
        ]
        self.sums = list(self.gradients)

    def clear(self) -> None:
        self.flat.zero_()

    def average(self, count: float, weight: float = 1.0) -> None:
        self.flat.mul_(weight / count)

    def is_finite(self) -> Tensor:
        """Of the squares too: one that overflowed would freeze its weight in Adam for good."""
        return self.flat.dot(self.flat).isfinite()
