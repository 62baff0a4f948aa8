"""The outer loop: steps, ticks, snapshots and stops."""

import contextlib
import dataclasses
import json
import math
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dnnlib.distributed.group import ProcessGroup
from dnnlib.distributed.signals import StoppedError
from dnnlib.errors import first_line
from dnnlib.log import warn
from dnnlib.settings import Settings
from training.data.training_set import TrainingSet
from training.engine.execution import Execution
from training.engine.folder import Pruner, snapshot_name
from training.engine.grids import REALS, UNTRAINED, Grids, grid_name, scheduled_grid
from training.engine.logs import Logs, append_lines, format_duration, keep_records, public_output, show
from training.engine.model import SavedModel
from training.engine.progress import DivergedError
from training.engine.recovery import SETBACKS
from training.engine.snapshot import RunRecord, RunState, Snapshot, Ticks, write_snapshot
from training.engine.statistics import Clock, Summary, single
from training.engine.step import Stepper, validate
from training.engine.stopping import GracePeriod, Undo

_STEP_SECONDS, _VALIDATION_SECONDS, _GRID_SECONDS = 2.0, 1.0, 5.0  # that a stop waits for each
_WEEK_SECONDS = 7 * 86400
_SLOW_SECONDS = 5.0  # work that is over sooner leaves time for a proper estimate
_GRID_IMAGES = 100  # the largest grid costs about as much as training on these
_CHECK_IMAGES = 256  # that pay for the grid of 64 cells which a check for a collapse draws
Notify = Callable[[str, Any], bool]  # gives an event and its value to the callbacks; true asks for a stop


class Observer:
    """Watches a run and changes nothing in it. It may take as long as it likes."""

    # Read on the main process, at the start and after each tick. With one, the run is saved and ends.
    reason_to_stop: str | None = None

    def on_start(self, run: "Run") -> None:
        """On every process, before the first step of each start."""

    def on_step(self) -> None:
        """On every process, after each step."""

    def on_snapshot(self, run: "Run", snapshot: Path) -> None:
        """On every process, after each scheduled snapshot."""

    def on_tick(self, run: "Run") -> None:
        """On the main process, once the tick's logs, grid and snapshot are written."""

    def on_end(self, run: "Run") -> None:
        """On the main process, once the last logs, grid and snapshot are written, however the run ends."""


@dataclass(frozen=True)
class Run:
    stepper: Stepper
    model: SavedModel  # with the live tensors
    record: RunRecord
    execution: Execution
    setup: Settings
    total_images: int
    folder: Path
    logs: Logs
    ticks: Ticks
    observers: Sequence[Observer]
    notify: Notify | None = None
    trace: Path | None = None
    held_out: TrainingSet | None = None


class Loop:
    def __init__(self, run: Run) -> None:
        self.run, self.stepper, self.group = run, run.stepper, run.stepper.group
        self._policy, self._stop = run.logs.policy, self.group.stop
        self._tick_images = round(run.execution.tick * 1000)
        between_grids = min(run.total_images, self._tick_images * run.execution.snap)
        sets = {"fakes": run.stepper.data} | ({"val": run.held_out} if run.held_out else {})
        self._grids = {name: Grids(run.stepper, data, between_grids) for name, data in sets.items()}
        self.clock = Clock(run.ticks.seconds, self.stepper.progress.images)
        self._saved_step, self._saved_at = self.stepper.progress.step, time.monotonic()
        self._drawn_step = self._logged_step = self._saved_step
        self._pruner = Pruner(run.folder) if self.group.is_main else None
        self._undo = Undo(run.stepper)
        self._setup = run.setup  # as it was when the processes last compared theirs
        self._events: list[tuple[str, Any]] = []  # that the callbacks have yet to hear of
        self._snapshot_is_due = self._is_asked_to_stop = self._said_too_long = False
        self._first_step = self._saved_step
        self._skipped = self.stepper.health.skipped
        self._warned: dict[str, int] = {}  # how many ticks in a row each warning has held

    def train(self) -> int:
        """The signal that stopped the run, or 0. An error, too, saves before it is raised."""
        run = self.run
        if self.stepper.is_exhausted:
            return 0
        with contextlib.ExitStack() as stack:
            with self.group.patient():
                stack.enter_context(run.logs.training(run.ticks.next, self.stepper.progress.images, run.total_images))
                if self.group.is_main:
                    self._begin()
                for observer in run.observers:
                    observer.on_start(run)
            try:
                has_no_steps = self.is_complete or (run.execution.patience and self._agree_to_stop())
                signal = 0 if has_no_steps else self._steps()
            except Exception as error:
                traceback.clear_frames(error.__traceback__)  # they may hold the memory that the save needs
                if self.group.is_main and not isinstance(error, DivergedError):
                    self._rescue()
                raise
            with self.group.patient():
                self._end(self.group)
        return signal

    @property
    def is_complete(self) -> bool:
        return self.stepper.progress.images >= self.run.total_images or self.stepper.is_exhausted

    @property
    def reason_to_stop(self) -> str | None:
        return next(filter(None, (observer.reason_to_stop for observer in self.run.observers)), None)

    def _agree_to_stop(self) -> bool:
        return bool(self.group.largest([int(self._is_asked_to_stop or bool(self.reason_to_stop))])[0])

    def _steps(self) -> int:
        grace, minutes = GracePeriod(self._stop, _STEP_SECONDS), self.run.execution.save_minutes
        if not self._policy.allows("times"):  # they would decide which step is saved, and whether a paid one counts
            grace, minutes, self._stop.has_progress = GracePeriod(self._stop, math.inf), 0, True
        self._recover()  # an error in a check saves the step before it
        while True:
            self._step(grace)
            self._recover()
            overdue = 0 < minutes * 60 <= time.monotonic() - self._saved_at
            # All must decide alike. One process may have had to shrink its rounds, or to give up the fused kernels.
            signal, save_is_due, negated, is_stock = self.group.largest(
                [self._stop.value, int(overdue), -self.stepper.round_size, int(not self.stepper.fused)]
            )
            self._setup = self.run.setup | {"round_size": -negated, "kernels": "stock" if is_stock else "fused"}
            complete, ticks = self.is_complete, self.run.ticks
            is_tick = not ticks.next or self.stepper.progress.images >= ticks.images + self._tick_images
            if (complete or is_tick) and self._logged_step != self.stepper.progress.step:
                self._tick(complete, hurried=bool(signal) and not complete)
                (signal,) = self.group.largest([self._stop.value])
            if complete or signal:
                return 0 if complete else signal
            if save_is_due and not self.stepper.health.is_failing:
                with self.group.patient():
                    self._save("timed")
                    self._prune()
                    self._call_back()
            if (is_tick or save_is_due) and self._agree_to_stop():
                return 0

    def _recover(self) -> None:
        stepper, recipe, images = self.stepper, self.stepper.recipe, self.stepper.progress.images
        if recipe.recovery and recipe.recovery.is_due(images):
            grids = Grids(stepper, stepper.data, _CHECK_IMAGES * recipe.preview_passes)
            with self.group.patient():
                seen = self.group.broadcast(grids.resemblance() if self.group.is_main else None)
            recipe.recovery.check(seen, recipe.trained_tensors(), images, self.run.record.data.fingerprint)

    def _rescue(self) -> None:
        """The main process alone: the others may be gone."""
        with _only_warning("the run's last steps could not be saved"):
            if self._undo.take_back():
                self._end(ProcessGroup())

    def _end(self, group: ProcessGroup) -> None:
        """Save, and show the state that is saved. The schedule of ticks and grids stays that of an unbroken run."""
        run, progress = self.run, self.stepper.progress
        self._save("stopped")
        if self._logged_step != progress.step:  # a resumed run takes this tick back, and makes it whole
            with _only_warning("the last tick is not logged"):
                run.logs.tick(*self._summary(group), progress.images)
                self._events.append(("on_tick", run.logs.latest))
        if self._drawn_step != progress.step:
            with _only_warning("the last grid is not drawn"):
                self._draw(GracePeriod(None, _GRID_SECONDS))
        with _only_warning("old snapshots stay"):
            self._prune()
        if self.group.is_main:
            for observer in run.observers:
                observer.on_end(run)
        self._call_back()

    def _begin(self) -> None:
        run, progress = self.run, self.stepper.progress
        if run.trace:
            keep_records(run.trace, lambda line: line["step"] < progress.step)
        if not progress.step or not (run.folder / UNTRAINED).exists():
            if self._policy.allows("real pictures"):
                self._grids["fakes"].save_reals(run.folder / REALS)
            with self._warning_if_slow(_GRID_IMAGES * self.stepper.recipe.preview_passes * self.group.size):
                self._grids["fakes"].save_fakes(run.folder / UNTRAINED)
        # A kill or a stop may have come between the snapshot and its grids.
        was_due = self.is_complete or run.ticks.grid_images == progress.images
        if was_due and (run.folder / snapshot_name(progress.images)).exists():
            self._draw(GracePeriod(self._stop, _GRID_SECONDS), only_missing=True)

    def _step(self, grace: GracePeriod) -> None:
        start, images_before = time.monotonic(), self.stepper.progress.images
        self._undo.begin_step()
        try:
            is_first = self.stepper.progress.step == self._first_step
            step_images = self.stepper.next_step()[1].images - images_before if is_first else math.inf
            with self._warning_if_slow(step_images):
                self.stepper.step(grace.check)
        except StoppedError:  # on every process
            self._undo.take_back()
            return
        self._stop.has_progress = True
        for observer in self.run.observers:
            observer.on_step()
        images = self.stepper.progress.images
        self.run.logs.advance(images)
        step_seconds = self.clock.estimate_once(time.monotonic() - start)
        if step_seconds is not None and images < self.run.total_images:
            per_image = step_seconds / (images - images_before)
            left = per_image * (self.run.total_images - images)
            self.run.logs.say(
                f"At {per_image * 1000:.1f} s per kimg, training will take about {format_duration(left)} more."
            )
            if left > _WEEK_SECONDS:
                self._say_too_long()
        if self.run.trace:
            lines = [json.dumps(line) for lines in self.group.gather(self.stepper.trace) for line in lines]
            if self.group.is_main:
                append_lines(self.run.trace, lines)

    @contextlib.contextmanager
    def _warning_if_slow(self, images: float) -> Iterator[None]:
        """Around first work that is worth `images` of training, and may itself outlast the first minute.

        It may take twice its share of a week. On a GPU, or when compiling, slow first work says nothing of the pace.
        """
        share = _WEEK_SECONDS * images / max(self.run.total_images - self.stepper.progress.images, 1)
        if share > 60 or self.stepper.placement.device.type != "cpu" or self.stepper.compiled:
            yield
            return
        timer = threading.Timer(max(2 * share, _SLOW_SECONDS), self._say_too_long)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def _say_too_long(self) -> None:
        if not self._said_too_long:
            self._said_too_long = True
            warn(
                "at this pace, the run will take over a week. "
                "To fit one into the time that you have, start it with --time, as in --time=2h."
            )

    def _summary(self, group: ProcessGroup) -> tuple[Summary, list[str]]:
        """Of the steps since the last one, with the names that belong in a tick's line."""
        stepper, progress = self.stepper, self.stepper.progress
        self._logged_step = progress.step
        in_line = stepper.recipe.progress_stats(progress)
        if stepper.recipe.recovery:
            in_line[SETBACKS] = stepper.recipe.recovery.setbacks
        if stepper.mechanism and self.group.is_main:
            in_line |= stepper.mechanism.statistics()
        values = {"Progress/tick": self.run.ticks.next, "Progress/kimg": progress.images / 1000, **in_line}
        values["Progress/skipped"] = stepper.health.skipped
        values |= self.clock.end_tick(progress.images, stepper.phase_seconds, stepper.placement.device)
        return stepper.statistics.collect(group) | {name: single(v) for name, v in values.items()}, list(in_line)

    def _tick(self, complete: bool, hurried: bool) -> None:
        run, images = self.run, self.stepper.progress.images
        summary, in_line = self._summary(self.group)
        # While updates are being skipped the run may be beyond rescue, so the snapshot waits for a better tick.
        self._snapshot_is_due |= run.ticks.next % run.execution.snap == 0
        scheduled = complete or (self._snapshot_is_due and not self.stepper.health.is_failing)
        run.ticks.next, run.ticks.images = run.ticks.next + 1, images
        start = time.monotonic()
        with self.group.patient():
            held_out: Summary = {}
            try:
                if run.held_out:
                    with contextlib.suppress(StoppedError), GracePeriod(self._stop, _VALIDATION_SECONDS).in_networks():
                        held_out = validate(self.stepper, run.held_out)
            finally:
                run.logs.tick(summary | held_out, [*in_line, *held_out], images)
            self._warn()
            if scheduled:
                self._scheduled_snapshot(hurried)
            if self.group.is_main and not complete:
                for observer in run.observers:
                    observer.on_tick(run)
            self._events.append(("on_tick", run.logs.latest))  # last, so that it has the metrics
            self._call_back()
        self.clock.end_maintenance(time.monotonic() - start, self.stepper.placement.device)

    def _scheduled_snapshot(self, hurried: bool) -> None:
        run, images = self.run, self.stepper.progress.images
        run.ticks.grid_images, self._snapshot_is_due = images, False
        path = self._save("scheduled")  # first: a grid can take minutes, and a scheduler's SIGKILL does not wait
        self._draw(GracePeriod(self._stop, _GRID_SECONDS))
        if not hurried:
            with GracePeriod(self._stop, 0).in_networks():
                for observer in run.observers:
                    observer.on_snapshot(run, path)
        self._prune()

    def _draw(self, grace: GracePeriod, only_missing: bool = False) -> None:
        folder, images, self._drawn_step = self.run.folder, self.stepper.progress.images, self.stepper.progress.step
        if not self.group.is_main:
            return
        try:
            with grace.in_networks():
                for stem, grids in self._grids.items():
                    is_scheduled = self.run.ticks.grid_images == images
                    path = scheduled_grid(folder, stem, images) if is_scheduled else folder / grid_name(stem, images)
                    if not (only_missing and path.exists()):
                        grids.save_fakes(path)
        except StoppedError:
            with public_output():
                show(f"The last grid is left out: the stop does not wait more than {grace.seconds:g} s for it.")

    def _save(self, reason: str) -> Path:
        run, stepper = self.run, self.stepper
        path = run.folder / snapshot_name(stepper.progress.images)
        if self._pruner and self._saved_step != stepper.progress.step:
            ticks = dataclasses.replace(run.ticks, seconds=self.clock.total_seconds)
            ledger = stepper.mechanism.budget.ledger if stepper.mechanism else None
            state = RunState(run.record, stepper.progress, stepper.health, ticks, self._setup, reason, ledger)
            write_snapshot(path, Snapshot(run.model, self._policy.metadata(state, run.setup)))
            self._pruner.add(path, timed=reason == "timed")
            self._events.append(("on_snapshot", path))
        self._saved_step, self._saved_at = stepper.progress.step, time.monotonic()
        return path

    def _call_back(self) -> None:
        events, self._events = self._events, []
        if self.run.notify and self.group.is_main:
            with public_output():  # they see only what is public, so they may print it
                for event, value in events:
                    self._is_asked_to_stop |= self.run.notify(event, value)

    def _prune(self) -> None:
        if self._pruner and not self.stepper.health.is_failing:
            self._pruner.prune(self.run.execution.keep)

    def _warn(self) -> None:
        skipped, self._skipped = self.stepper.health.skipped - self._skipped, self.stepper.health.skipped
        if skipped:
            warn(f"skipped {skipped} update(s) whose gradient was not finite.")
        self._warned = {text: self._warned.get(text, 0) + 1 for text in self.stepper.recipe.warnings()}
        for text, ticks in self._warned.items():
            if ticks == 2:
                warn(text)


@contextlib.contextmanager
def _only_warning(loss: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        with public_output():
            warn(f"{loss} ({first_line(error)})")
