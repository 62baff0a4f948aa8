"""The record through which a recipe tells the engine what to compute."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor

from dnnlib.optimizer import Optimizer
from dnnlib.randomness import Drawn, Draws, Inputs

Observed = Mapping[str, Tensor]  # a whole batch's observations, on the host and in batch order
LATENTS = "z"  # the input that --trace hashes


@dataclass(frozen=True)
class Read:
    """A stream of the data set that belongs to one phase.

    The loss receives `<name>_labels`, and with pictures `<name>` (in −1 … 1) and `<name>_indices`.
    """

    name: str
    pictures: bool = True
    second: bool = False  # from the second of two unpaired sets


REALS, FAKE_LABELS = Read("real"), Read("fake", pictures=False)


@dataclass(frozen=True)
class Outcome:
    """All values are per sample."""

    loss: Tensor
    statistics: Mapping[str, Tensor] = field(default_factory=dict)  # for the logs
    observations: Mapping[str, Tensor] = field(default_factory=dict)  # for `Phase.after`


def unchanged(inputs: Inputs) -> Inputs:
    return inputs


def no_draws(draws: Draws) -> Drawn:
    return {}


@dataclass(frozen=True)
class Records:
    """The part of a phase's loss that sees real pictures under a budget: a Poisson sample, read as `REALS`.

    It is added to the phase's own batch, and each example's gradient, in both, is clipped. Both losses then run
    under `torch.func.vmap`, on one sample at a time. This part's statistics and observations are dropped.
    """

    draw: Callable[[Draws], Drawn]
    loss: Callable[[Inputs], Outcome]
    prepare: Callable[[Inputs], Inputs] = unchanged  # must keep the samples apart


@dataclass(frozen=True)
class Phase:
    name: str
    optimizer: Optimizer
    batch: int
    draw: Callable[[Draws], Drawn]  # once for the whole batch, before any round
    # A pure function of one round's inputs, the weights and the state. --compile traces each such function once,
    # so whatever changes from step to step, such as a fade, must come in through `draw`.
    loss: Callable[[Inputs], Outcome]
    reads: tuple[Read, ...] = ()
    group: int = 1  # samples that the loss couples, and that therefore stay in one round
    group_setting: str = ""  # what a user changes to get smaller groups
    every: int = 1
    repeats: int = 1
    weight: float = 1.0  # multiplies the mean gradient
    lr_scale: float = 1.0  # multiplies the optimiser's learning rate
    betas: tuple[float, float] | None = None  # in place of the optimiser's own
    eps: float | None = None
    round_share: float = 1.0  # below 1, for a phase that needs more memory per sample than the others
    counts_images: bool = False  # whether its batch advances kimg
    replays: str = ""  # an earlier phase of this step, whose draws and reads this one gets again
    prepare: Callable[[Inputs], Inputs] = unchanged  # turns a round's inputs into the loss's, without gradients
    records: Records | None = None
    after: Callable[[Observed], None] | None = None  # updates running state in place

    def round_limit(self, round_size: int) -> int:
        return max(int(round_size * self.round_share), 1)
