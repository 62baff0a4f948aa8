"""What each process of a run does."""

import contextlib
import dataclasses
import json
import warnings
from dataclasses import dataclass
from pathlib import Path

from torch.profiler import profile, schedule

from dnnlib.devices import describe
from dnnlib.distributed.group import ProcessGroup
from dnnlib.errors import SteadyGANError
from dnnlib.files import lock_folder, once_released, write_text
from dnnlib.log import warn
from training.data.loading import explaining_dead_workers
from training.engine.folder import OPTIONS_FILE, create_folder, images_of, next_folder, numbered_folders, snapshots_in
from training.engine.logs import Logs, append_lines, format_duration, show
from training.engine.loop import Loop, Notify, Observer, Run
from training.engine.model import SavedModel
from training.engine.progress import DivergedError
from training.engine.snapshot import Ticks
from training.engine.step import Stepper
from training.metrics.records import MetricObserver
from training.report.page import ReportWriter
from training.runs.assemble import assembled, setup_of
from training.runs.outcome import closing_lines, finished, how_to_train_on
from training.runs.plan import Plan, options_of
from training.runs.summary import departures, exactness, overview, resume_command, warn_of

PROFILED_STEPS = 5  # the first of a new run has all phases, and the last shows Greg once warm


@dataclass(frozen=True)
class Ending:
    folder: Path
    signal: int = 0  # that stopped the run early


def work(plan: Plan, notify: Notify | None, group: ProcessGroup) -> Ending:
    notes = list(plan.notes)
    with contextlib.ExitStack() as stack:
        if group.is_main and plan.folder:
            stack.enter_context(lock_folder(plan.folder))
            _reclaim(plan, plan.folder, notes)
        stepper = stack.enter_context(assembled(plan, group, notes.append))
        shape, tensors = plan.data.shape, stepper.recipe.tensors()
        model = SavedModel("a running trainer", plan.recipe, plan.settings, shape, tensors, sources=plan.sources)
        with group.patient():
            observers = observers_for(plan, stepper, model)
            folder = group.broadcast(_open_folder(plan, stack) if group.is_main else Path())
        logs, setup = Logs(folder if group.is_main else None, plan.policy), setup_of(plan, stepper)
        if stepper.mechanism:
            stepper.mechanism.keep_ledger_in(folder)
        elif plan.earlier:
            notes.append(exactness({"kernels": "stock"} | plan.earlier.setup, setup, departures(plan)))
        if group.is_main:
            options = options_of(plan, folder) | {"batch_gpu": setup["round_size"], "kernels": setup["kernels"]}
            write_text(folder / OPTIONS_FILE, json.dumps(options, indent=2) + "\n")
        device = describe(stepper.placement.device) + (", fused kernels" if stepper.fused else "")
        for line in overview(plan, folder, device, stepper.round_size) + notes:
            logs.say(line, public=True)  # no picture has been drawn yet
        warn_of(plan)
        if plan.request.profile and group.is_main:
            observers.append(_Profiler(stack, folder / "profile.json", logs))

        ticks = dataclasses.replace(plan.earlier.ticks) if plan.earlier else Ticks()
        total = plan.config.training.total_images
        run = Run(stepper, model, plan.record, plan.execution, setup, total, folder, logs, ticks, observers)
        return _train(plan, dataclasses.replace(run, notify=notify, trace=plan.request.trace, held_out=plan.held_out))


def _reclaim(plan: Plan, folder: Path, notes: list[str]) -> None:
    has_spent_since = plan.budget and plan.budget.is_outdated(folder)
    if tuple(snapshots_in(folder)) != plan.snapshots_seen or has_spent_since:
        raise SteadyGANError(f"Another trainer has just written to {folder}. Run the same command again.")
    # Whatever is newer than the snapshot in use is damaged. It keeps its content, under another name.
    newer = [path for path in plan.snapshots_seen if (images_of(path) or 0) > plan.progress.images]
    for damaged in newer:
        aside = once_released(damaged.replace, damaged.with_name(f"{damaged.name}.damaged"))
        notes.append(f"Set aside as {aside.name}")


def _open_folder(plan: Plan, stack: contextlib.ExitStack) -> Path:
    if trace := plan.request.trace:
        append_lines(trace, [])  # shows that it can be written
        if trace.is_file():
            with trace.open("rb") as file:
                if not b'{"step"'.startswith(file.read(7)):
                    raise SteadyGANError(f"--trace would replace {trace}, which is no trace. Name another file.")
    if plan.folder:
        return plan.folder
    # A kill may have come between making a folder for this run and writing to it.
    description = next_folder(plan.outdir, plan.description).name.partition("-")[2]
    namesakes = (each for each in numbered_folders(plan.outdir) if each.name.partition("-")[2] == description)
    empty = [each for each in namesakes if not any(each.glob("[!.]*"))]
    while True:
        folder = empty.pop() if empty else create_folder(plan.outdir, plan.description)
        with contextlib.suppress(SteadyGANError):  # the same command, started at the same moment, has taken it
            stack.enter_context(lock_folder(folder, patience_seconds=0))
            return folder


def _train(plan: Plan, run: Run) -> Ending:
    loop, logs, is_main = Loop(run), run.logs, run.stepper.group.is_main
    try:
        with explaining_dead_workers():
            signal = loop.train()
    except Exception as error:
        if is_main:
            with contextlib.suppress(SteadyGANError, OSError):
                show(_what_is_saved(run, diverged=isinstance(error, DivergedError)))
                if isinstance(error, SteadyGANError) and logs.policy.allows("errors"):  # one may name a picture
                    append_lines(run.folder / "log.txt", [f"Error: {error}"])
        raise
    if loop.is_complete and not signal:
        took = f" in {format_duration(loop.clock.total_seconds)}" if logs.policy.allows("times") else ""
        why = ", at the end of its budget" if run.stepper.is_exhausted else ""
        logs.say(f"{finished(run.stepper.progress.images)}{took}{why}: {run.folder}", public=True)
        if is_main:
            lines = closing_lines(plan, run.folder) + how_to_train_on(plan, run.folder)
            logs.say("\n".join(lines), public=True)
    elif loop.reason_to_stop and not signal:
        logs.say("\n".join([*closing_lines(plan, run.folder), loop.reason_to_stop]))
    elif is_main:
        with contextlib.suppress(SteadyGANError):  # the stop went well, even if the log is out of reach
            logs.say(_what_is_saved(run), public=True)
    return Ending(run.folder, signal)


def _what_is_saved(run: Run, diverged: bool = False) -> str:
    snapshots = snapshots_in(run.folder)
    if not snapshots:
        return "The run ended before its first snapshot, so there is nothing to continue from."
    images = images_of(snapshots[-1]) or 0
    saved = "Saved at" if images == run.stepper.progress.images else "The newest snapshot is from"
    how = ", add other settings to" if diverged else ""
    return f"{saved} {images / 1000:.10g} kimg. To continue{how}:\n  {resume_command(run.folder)}"


def observers_for(plan: Plan, stepper: Stepper, model: SavedModel) -> list[Observer]:
    """On every process, before the run folder exists, so an error here leaves nothing behind."""
    from_scratch = plan.record.started_from is None
    resumed = plan.weights if plan.folder and plan.earlier and plan.earlier.reason == "scheduled" else None
    metrics = MetricObserver(plan.execution.metrics, stepper, model, from_scratch=from_scratch, resumed=resumed)
    return [metrics, ReportWriter()]  # the report comes last, since it reads what the others write


class _Profiler(Observer):
    """`--profile`: a PyTorch trace of a few steps, for Perfetto or chrome://tracing."""

    def __init__(self, stack: contextlib.ExitStack, path: Path, logs: Logs) -> None:
        def save(profiler: profile) -> None:
            try:
                profiler.export_chrome_trace(str(path))
                logs.say(f"Wrote a profile of the first steps to {path}")
            except (OSError, RuntimeError) as error:
                warn(f"{path} cannot be written ({error}).")

        with warnings.catch_warnings(action="ignore"):  # about the missing warm-up
            steps = schedule(wait=0, warmup=0, active=PROFILED_STEPS, repeat=1)
        self._profiler = stack.enter_context(profile(schedule=steps, on_trace_ready=save, record_shapes=True))

    def on_step(self) -> None:
        self._profiler.step()
