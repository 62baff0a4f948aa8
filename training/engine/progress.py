"""How far a run has come, the pure schedule that takes it one step further, and the updates that it skipped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import Key
from training.data.training_set import TrainingSet, stream_items
from training.engine.phase import Phase, Read

MOST_SKIPS_IN_A_ROW = 25
FIRST_SCALE, SMALLEST_SCALE, LARGEST_SCALE = 16.0, 2.0**-8, 256.0
CLEAN_UPDATES_TO_GROW = 500


@dataclass(frozen=True)
class Progress:
    step: int = 0
    images: int = 0
    streams: Mapping[str, int] = field(default_factory=dict)  # positions; --batch may change on the way


@dataclass(frozen=True)
class Update:
    """One run of one phase: a batch, and an optimiser step."""

    phase: Phase
    key: Key  # of all its random draws
    seed: int
    streams: Mapping[str, int]  # where each stream stands before it

    def items(self, read: Read, positions: range, data: TrainingSet) -> np.ndarray:
        """The data set's items at these positions of the batch."""
        stream, span = stream_name(self.phase, read), data.span(read.second)
        start = self.streams.get(stream, 0) + positions.start
        return span.start + stream_items(self.seed, stream, len(span), start, len(positions))


def stream_name(phase: Phase, read: Read) -> str:
    return f"{phase.replays or phase.name}/{read.name}"


def schedule(phases: Sequence[Phase], progress: Progress, seed: int) -> tuple[list[Update], Progress]:
    """The updates of the next step, and the progress after them."""
    updates: list[Update] = []
    images, streams = progress.images, dict(progress.streams)
    for phase in phases:
        for repeat in range(phase.repeats if progress.step % phase.every == 0 else 0):
            images += phase.batch if phase.counts_images else 0
            if phase.replays:
                original = next(update for update in reversed(updates) if update.phase.name == phase.replays)
                updates.append(replace(original, phase=phase))
                continue
            updates.append(Update(phase, (seed, progress.step, phase.name, repeat), seed, dict(streams)))
            for stream in (stream_name(phase, read) for read in phase.reads):
                streams[stream] = streams.get(stream, 0) + phase.batch
    return updates, Progress(progress.step + 1, images, streams)


class DivergedError(SteadyGANError):
    """The weights are probably beyond rescue, so they are not saved."""


@dataclass
class PhaseHealth:
    skipped: int = 0
    skipped_in_a_row: int = 0
    # fp16 only. It multiplies each sample's loss, so it means the same however the batch is split.
    loss_scale: float = FIRST_SCALE
    clean_updates: int = 0


@dataclass
class Health:
    phases: dict[str, PhaseHealth] = field(default_factory=dict)

    @property
    def skipped(self) -> int:
        return sum(phase.skipped for phase in self.phases.values())

    @property
    def is_failing(self) -> bool:
        return any(phase.skipped_in_a_row for phase in self.phases.values())

    def of(self, phase: str) -> PhaseHealth:
        return self.phases.setdefault(phase, PhaseHealth())

    def record(self, name: str, finite: bool) -> None:
        phase = self.of(name)
        if finite:
            phase.skipped_in_a_row, phase.clean_updates = 0, phase.clean_updates + 1
            if phase.clean_updates % CLEAN_UPDATES_TO_GROW == 0:
                phase.loss_scale = min(phase.loss_scale * 2, LARGEST_SCALE)
            return
        phase.skipped += 1
        phase.skipped_in_a_row += 1
        phase.loss_scale, phase.clean_updates = max(phase.loss_scale / 2, SMALLEST_SCALE), 0
        if phase.skipped_in_a_row >= MOST_SKIPS_IN_A_ROW:
            raise DivergedError(
                f"{name}'s gradient was not finite {phase.skipped_in_a_row} times in a row, so the run stops. "
                "Try lower learning rates, or, if it ran in 16 bits, --precision=fp32."
            )
