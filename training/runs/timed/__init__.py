"""`--time`: a duration becomes plain flags, before the run is planned as any other."""

import atexit
import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from dnnlib import log
from dnnlib.distributed.torchrun import started_by_torchrun
from dnnlib.errors import SteadyGANError
from dnnlib.files import scratch_folder
from training.engine.logs import show
from training.runs import launch
from training.runs.callbacks import Callbacks
from training.runs.request import make_request, naming_flags
from training.runs.timed import continuation, rule
from training.runs.timed.command import Choice, Command, Options
from training.runs.timed.duration import Clock
from training.runs.worker import Ending


def planned_flags(options: Mapping[str, Any]) -> Options:
    """Train's options by their Python names, with plain flags in place of `time` and those that go with it.

    A dry run's converted data set is a temporary one, which lasts until this process ends.
    """
    command = Command.of(options)
    if command.clock is None:
        return command.plain
    with contextlib.ExitStack() as stack:
        choice = _choose(command, stack)
        show("\n".join([*choice.summary, *choice.notes]))
        if command.request.dry_run:
            atexit.register(stack.pop_all().close)
    return choice.flags


@log.holding()
def train(options: Mapping[str, Any], callbacks: Any = (), started: float | None = None) -> Ending:
    """Any run, with `time` or without. `started` is when the time began to count, by `time.monotonic`."""
    command = Command.of(options, started)
    Callbacks(callbacks)  # refuses wrong ones before anything is written
    if command.clock is None and (started_by_torchrun() or not continuation.names_timed_run(command.request)):
        return launch.train(command.request, callbacks)
    if command.clock and not command.has_length:
        callbacks = [*callbacks, _Deadline(command.clock)]
    with contextlib.ExitStack() as stack:
        choice = _choose(command, stack)
        request = dataclasses.replace(
            make_request(choice.flags),
            summary=tuple(choice.summary),
            notes=tuple(choice.notes),
            origin=choice.event,
            unsaved=choice.unsaved,
        )
        if not request.dry_run:
            stack.close()
        return launch.train(request, callbacks)


@dataclasses.dataclass(frozen=True)
class _Deadline:
    """For a machine that has become slower since it was timed."""

    clock: Clock

    def on_tick(self, stats: object) -> bool:
        is_late = self.clock.elapsed > rule.DEADLINE_SHARE * self.clock.seconds
        if is_late:
            show("The time is up.")
        return is_late


def _choose(command: Command, stack: contextlib.ExitStack) -> Choice:
    if started_by_torchrun():
        raise SteadyGANError(
            "--time does not work under torchrun, whose processes would each choose for themselves. Run this "
            "command once without torchrun, with --gpus and --dry-run, and use the commands that it prints."
        )
    with naming_flags():
        return continuation.choose(command, stack.enter_context(scratch_folder()))
