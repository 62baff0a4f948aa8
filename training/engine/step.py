"""The training step, and losses on held-out data. Only this module weights, accumulates, reduces and steps."""

import contextlib
import copy
import dataclasses
import hashlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dnnlib.accumulation import Gradients, GradientSum, groups_of, rounds_of, share_of
from dnnlib.devices import Placement, to_host
from dnnlib.distributed.group import ProcessGroup
from dnnlib.errors import SteadyGANError, first_line, is_out_of_memory
from dnnlib.log import warn
from dnnlib.ops.modes import fused_kernels
from dnnlib.optimizer import Optimizer
from dnnlib.randomness import Inputs
from training.data.loading import PictureLoader
from training.data.training_set import TrainingSet
from training.engine.inputs import Share, taker
from training.engine.logs import public_output, show
from training.engine.phase import LATENTS, Phase
from training.engine.privacy.mechanism import Mechanism
from training.engine.progress import Health, Progress, Update, schedule, stream_name
from training.engine.recipe import Recipe
from training.engine.rounds import (
    CompiledRounds,
    GraphedRounds,
    RunRound,
    Trainables,
    run_round,
    without_spilling,
)
from training.engine.statistics import Statistics, Summary

PerSample = dict[str, Tensor]
_VALIDATION_CHUNK = 64  # fixed, so that the draws, and with them the figures, do not depend on the split


class _FusedRoundError(RuntimeError):
    """A round failed while the fused kernels were on. Each variant compiles on first use, so that can happen late."""


class Stepper:
    """One process's part of the training. It starts its loader, so `close` it."""

    def __init__(
        self,
        recipe: Recipe,
        data: TrainingSet,
        seed: int,
        placement: Placement,
        group: ProcessGroup,
        *,
        progress: Progress | None = None,
        health: Health | None = None,
        round_size: int | None = None,
        may_shrink: bool = False,  # whether rounds get smaller when memory runs out
        fused: bool = False,
        compiled: bool = False,
        graphed: bool = False,
        mechanism: Mechanism | None = None,  # for phases that have records
        traced: bool = False,
        workers: int = 0,
        timeout_seconds: float = 0,
    ) -> None:
        self.recipe, self.data, self.seed, self.placement, self.group = recipe, data, seed, placement, group
        self.progress, self.health = progress or Progress(), copy.deepcopy(health) or Health()
        self.round_size = round_size or max(phase.batch for phase in recipe.every_phase())
        self.fused, self.compiled, self.mechanism = fused, compiled, mechanism
        self.updates_applied = 0  # of the step under way, counting one that is being applied
        self.trace: list[dict[str, Any]] = []  # of the latest step
        self.statistics = Statistics()
        self.phase_seconds: dict[str, float] = {}  # of each phase's latest update
        self.trainables = Trainables(recipe.modules)
        self._may_shrink, self._graphed, self._traced = may_shrink, graphed, traced
        self._run_round = self._round_runner()
        self._sums: dict[Optimizer, GradientSum] = {}
        self._ahead: tuple[Update, object, Share | None] | None = None  # with the steering that it was drawn under
        self._exits = contextlib.ExitStack()
        self._exits.enter_context(without_spilling(placement.device))
        pin = placement.device.type == "cuda"
        self._loader = PictureLoader(data, self._requests(self.progress), workers, pin, timeout_seconds)

    def close(self) -> None:
        self._loader.close()
        self._exits.close()

    @property
    def draws_ahead(self) -> bool:
        """Whether the host makes the next update's draws while the device computes."""
        return self.placement.device.type != "cpu"

    @property
    def is_exhausted(self) -> bool:
        """Whether the next step would pass the budget."""
        return self.mechanism is not None and not self.mechanism.budget.covers(self.next_step()[0])

    def step(self, before_round: Callable[[], None] = lambda: None) -> None:
        """`before_round` may raise, to abandon the step."""
        updates, after = self.next_step()
        if self.mechanism:
            self.mechanism.charge(updates)
        self._before_round, self.trace = before_round, []
        following = [*updates[1:], *self.next_step(after)[0]] if self.draws_ahead else []
        for index, update in enumerate(updates):
            start = time.perf_counter()
            with torch.profiler.record_function(update.phase.name):
                self._run(update, following[index] if index < len(following) else None)
            self.phase_seconds[update.phase.name] = time.perf_counter() - start
        self.recipe.finish_step(self.progress, after)
        self.progress, self.updates_applied = after, 0

    def positions(self, phase: Phase) -> range:
        return share_of(phase.batch, phase.group, self.group.rank, self.group.size)

    def next_step(self, progress: Progress | None = None) -> tuple[list[Update], Progress]:
        """The updates that follow `progress`, or else the run's own, and the progress after them."""
        progress = progress or self.progress
        return schedule(self.recipe.phases(progress), progress, self.seed)

    def _round_runner(self) -> RunRound:
        run: RunRound = CompiledRounds() if self.compiled else run_round
        return GraphedRounds(run) if self._graphed else run

    def _requests(self, progress: Progress) -> Iterator[np.ndarray]:
        """The pictures that this process will ask for, in order and without end."""
        phases = self.recipe.every_phase()
        if not any(read.pictures and self.positions(phase) for phase in phases for read in phase.reads):
            return
        while True:
            updates, progress = self.next_step(progress)
            requests = [
                update.items(read, positions, self.data)
                for update in updates
                for read in update.phase.reads
                if read.pictures and (positions := self.positions(update.phase))
            ]
            yield from requests or [np.empty(0, np.int64)]  # or the loader would look ahead through a whole stage

    def _share(self, update: Update) -> Share | None:
        if self._ahead and self._ahead[:2] == (update, self.recipe.steering()):
            return self._ahead[2]
        positions = self.positions(update.phase)
        return Share(update, positions, self.data, self._loader.take, self.placement) if positions else None

    def _run(self, update: Update, following: Update | None) -> None:
        phase = update.phase
        if phase.optimizer not in self._sums:
            self._sums[phase.optimizer] = GradientSum(phase.optimizer.parameters)
        total = self._sums[phase.optimizer]
        # A loss scale would react to the records' gradients before they have their noise.
        scaled = self.placement.precision == "fp16" and not phase.records
        scale = self.health.of(phase.name).loss_scale if scaled else 1.0
        first_time = phase.name not in self.phase_seconds  # compiling and autotuning take their time
        failure = None
        with self.group.patient() if first_time else contextlib.nullcontext():
            try:
                statistics, observations = self._sum_gradients(update, total, scale)
            except Exception as error:  # the sum tells the others, so that none is left waiting on its card
                failure, statistics, observations = error, {}, {}
                total.flat.fill_(torch.nan)

        self.group.sum(total.flat)
        if phase.records and self.mechanism:
            self.mechanism.add_noise(total.flat)
        total.average(phase.batch * scale, phase.weight)
        finite = total.is_finite()  # of the reduced gradient, so every process decides alike
        if following:
            self._ahead = following, self.recipe.steering(), self._share(following)
        finite, statistics, observations = to_host((finite, statistics, observations), self.placement.device)
        if not finite:
            self.group.raise_together(failure)
        on_host = {name: values.numpy() for name, values in observations.items()}
        shares = self.group.gather(on_host) if finite and phase.after else []
        self.updates_applied += 1  # nothing below waits for another process
        self.health.record(phase.name, bool(finite))
        if not finite:
            return
        slowing = self.recipe.recovery.lr_scale if self.recipe.recovery else 1.0
        phase.optimizer.step(total.gradients, phase.lr_scale * slowing, phase.betas, phase.eps)
        self.statistics.add(statistics)
        if phase.after:
            phase.after(_joined([{name: torch.from_numpy(v) for name, v in share.items()} for share in shares]))

    def _sum_gradients(self, update: Update, total: GradientSum, scale: float) -> tuple[PerSample, PerSample]:
        """This process's part. Rounds involve no other process and change no state, so one can redo them alone."""
        phase, shares = update.phase, [self._share(update)]
        mechanism = self.mechanism if phase.records else None
        assert mechanism or not phase.records
        self.trainables.select(phase)
        if mechanism:
            shares.append(mechanism.sample(phase))
        fused_failure = None
        while True:
            total.clear()
            run, results = mechanism.run_round if mechanism else self._run_round, []
            try:
                with fused_kernels(self.fused):
                    for share in shares:
                        results.append(self._accumulate(share, run, total, scale) if share else ({}, {}))
                break
            except (RuntimeError, MemoryError) as error:
                is_full, cause = is_out_of_memory(error), first_line(error)
                if not is_full and not isinstance(error, _FusedRoundError):
                    raise
            # Outside the handler, whose traceback keeps the failed round's tensors alive.
            assert share is not None
            if is_full:
                self._shrink(share.update.phase, len(self._rounds(share)[0]), cause)
            else:  # what was compiled or recorded holds the fused kernels
                fused_failure, self.fused, self._run_round = cause, False, self._round_runner()
        if fused_failure:  # only now is it known that they were to blame
            with public_output():
                warn(f"a fused kernel failed in {phase.name}, so the run goes on with stock ops ({fused_failure})")
        return results[0]  # of the records' share, nothing is kept but its clipped gradients

    def _rounds(self, share: Share) -> list[range]:
        phase = share.update.phase
        return rounds_of(share.positions, phase.group, phase.round_limit(self.round_size))

    def _accumulate(self, share: Share, run: RunRound, total: GradientSum, scale: float) -> tuple[PerSample, PerSample]:
        phase = share.update.phase
        scale_tensor = torch.full((), scale, dtype=self.placement.dtype, device=self.placement.device)
        trace: list[dict[str, Any]] = []

        def one_round(positions: range) -> tuple[Gradients, tuple[PerSample, PerSample]]:
            self._before_round()
            inputs = share.round(positions)
            if self._traced:
                place = {"step": self.progress.step, "phase": phase.name, "rank": self.group.rank, "round": len(trace)}
                trace.append(place | describe_round(phase, inputs))
            try:
                result = run(phase, inputs, scale_tensor)
            except Exception as error:  # Triton's kinds differ by platform and version
                if not self.fused or isinstance(error, SteadyGANError) or is_out_of_memory(error):
                    raise
                raise _FusedRoundError(first_line(error)) from error
            return result.gradients, (result.statistics, result.observations)

        kept = total.add_rounds(self._rounds(share), one_round)
        self.trace += trace
        return _joined([statistics for statistics, _ in kept]), _joined([observed for _, observed in kept])

    def _shrink(self, phase: Phase, failed: int, cause: str) -> None:
        problem = f"Out of memory in {phase.name}, with {failed} {'sample' if failed == 1 else 'samples'} in a round."
        if failed <= phase.group:
            advice = "a narrower new run (--cbase, --cmax)"
            if failed > 1:
                advice = f"--batch-gpu={failed // 2} with {phase.group_setting}={failed // 2}, or {advice}"
            raise SteadyGANError(f"{problem} Try {advice}. PyTorch said: {cause}")  # it may not be memory at all
        smaller = max(int(failed / phase.round_share) // 2 // phase.group, 1) * phase.group
        if not self._may_shrink:
            raise SteadyGANError(f"{problem} Try --batch-gpu={smaller}; the run stays the same.")
        self.round_size = smaller
        if self.placement.device.type == "cuda":
            torch.cuda.empty_cache()
        show(f"Process {self.group.rank} ran out of memory, and goes on with rounds of {smaller}.")


def _joined(parts: Sequence[Mapping[str, Tensor]]) -> PerSample:
    parts = [part for part in parts if part]
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]} if parts else {}


def describe_round(phase: Phase, inputs: Inputs) -> dict[str, Any]:
    """What `--trace` records, taken from the tensors that the loss receives."""
    latents = list(inputs[LATENTS].cpu().numpy()) if LATENTS in inputs else []
    indices = [inputs[f"{read.name}_indices"].tolist() for read in phase.reads if read.pictures]
    return {
        "real_indices": [index for part in indices for index in part],
        "latent_hashes": [hashlib.blake2b(latent.tobytes(), digest_size=8).hexdigest() for latent in latents],
    }


@torch.no_grad()
def validate(stepper: Stepper, data: TrainingSet) -> Summary:
    """On every process at once. Each picture counts once, with the same draws every time."""
    statistics, failure = Statistics(), None
    try:
        _add_own_part(stepper, data, statistics)
    except Exception as error:
        failure = error
    stepper.group.raise_together(failure)
    return statistics.collect(stepper.group)


def _add_own_part(stepper: Stepper, data: TrainingSet, statistics: Statistics) -> None:
    group = stepper.group
    for phase in stepper.recipe.validation():
        (read,) = phase.reads
        for chunk in groups_of(range(len(data.span(read.second))), _VALIDATION_CHUNK)[group.rank :: group.size]:
            part, positions = dataclasses.replace(phase, batch=len(chunk), group=1), range(len(chunk))
            key = (stepper.seed, "validation", phase.name, chunk.start)
            update = Update(part, key, stepper.seed, {stream_name(phase, read): chunk.start})
            items = update.items(read, positions, data)
            share = Share(update, positions, data, taker(items, data.pictures(items)), stepper.placement)
            for members in groups_of(positions, stepper.round_size):
                statistics.add(phase.loss(phase.prepare(share.round(members))).statistics)
