"""`--time`: a duration becomes plain flags, before the run is planned as any other."""

import atexit
import contextlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from dnnlib import log
from dnnlib.distributed.torchrun import started_by_torchrun
from dnnlib.errors import SteadyGANError
from dnnlib.files import scratch_folder
from training.engine.logs import show
from training.runs import launch
from training.runs.callbacks import Callbacks
from training.runs.request import Options, naming_flags
from training.runs.timed import continuation, rule
from training.runs.timed.command import Clock, Command
from training.runs.worker import Ending


def planned_flags(options: Mapping[str, Any]) -> Options:
    """Train's options by their Python names, with plain flags in place of `time` and those that go with it."""
    command = Command.of(options)
    if command.clock.seconds:
        with contextlib.ExitStack() as stack:
            command = _choose(command, stack)
            atexit.register(stack.pop_all().close)  # a dry run's converted data set lasts until this process ends
        show("\n".join([*command.summary, *command.notes]))
    return command.plain


@log.holding()
def train(options: Mapping[str, Any], callbacks: Any = (), started: float | None = None) -> Ending:
    """Any run, with `time` or without. `started` is when the time began to count, by `time.monotonic`."""
    command = Command.of(options, started)
    Callbacks(callbacks)  # refuses wrong ones before anything is written
    if command.clock.seconds and not command.has_length:
        callbacks = [*callbacks, partial(_is_late, command.clock)]
    with contextlib.ExitStack() as stack:
        if command.clock.seconds or (continuation.names_timed_run(command.request) and not started_by_torchrun()):
            command = _choose(command, stack)
        return launch.train(command.request, callbacks)


def _is_late(clock: Clock, stats: object) -> bool:
    """For a machine that has become slower since it was timed."""
    is_late = clock.elapsed > rule.DEADLINE_SHARE * clock.seconds
    if is_late:
        show("The time is up.")
    return is_late


def _choose(command: Command, stack: contextlib.ExitStack) -> Command:
    """A dry run converts into the scratch folder, which then stays for as long as `stack` does."""
    if started_by_torchrun():
        raise SteadyGANError(
            "--time does not work under torchrun, whose processes would each choose for themselves. Run this "
            "command once without torchrun, with --gpus and --dry-run, and use the commands that it prints."
        )
    with naming_flags():
        command = continuation.choose(replace(command, scratch=stack.enter_context(scratch_folder())))
    if not command.request.dry_run:
        stack.close()
    for text in command.warnings:
        log.warn(text)
    return command
