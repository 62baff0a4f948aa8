"""Taking a request from planning to its end, in as many processes as it calls for."""

import contextlib
import dataclasses
import json
from functools import partial
from pathlib import Path
from typing import Any

from dnnlib import log
from dnnlib.distributed.group import ProcessGroup
from dnnlib.distributed.launch import new_stop_flag, run_processes
from dnnlib.distributed.signals import StoppedAtStart, catch_stop_signals
from dnnlib.distributed.torchrun import join_torchrun, started_by_torchrun
from dnnlib.errors import SteadyGANError
from dnnlib.files import lock_folder, remove_leftovers
from training.engine.execution import Execution
from training.engine.folder import next_folder, numbered_folders
from training.engine.logs import show
from training.engine.loop import Notify
from training.inference.load import is_safetensors, locate, read_network
from training.metrics.names import DEFAULT_RANKING, first_ranking, parse_metrics
from training.metrics.records import missing_scores, out_of_patience
from training.recipes.plugins import with_plugin
from training.runs.callbacks import Callbacks
from training.runs.hardware import device_type
from training.runs.idle import refuse_idle_flags
from training.runs.outcome import has_ended, how_to_train_on
from training.runs.plan import Plan, check_limits, check_split, open_data, open_held_out, options_of, training_set
from training.runs.privacy import with_budget
from training.runs.request import Request, naming_flags
from training.runs.resume import plan_resumed_run
from training.runs.start import plan_latest_run, plan_new_run
from training.runs.summary import overview, warn_of
from training.runs.transfer import start_values
from training.runs.worker import Ending, work


@log.holding()
def train(request: Request, callbacks: Any = ()) -> Ending:
    listeners = Callbacks(callbacks)
    if started_by_torchrun():
        timeout = request.execution.get("timeout", Execution.timeout)  # a resumed run's own is not known yet
        with join_torchrun(timeout) as group, listeners.serving(processes=1) as notify:
            ending = _train(_shared_plan(request, group), group, notify)
    else:
        plan = make_plan(request)
        with listeners.serving(plan.execution.gpus) as notify:
            ending = _train(plan, ProcessGroup(), notify)
    if listeners.error is not None:
        raise listeners.error
    return ending


def make_plan(request: Request, launched: int | None = None) -> Plan:
    """Writes nothing. `launched` is the number of processes, if torchrun chose it."""
    with naming_flags():
        if request.resume is None:
            plan = plan_new_run(request, launched)
        elif request.resume == "latest":
            plan = plan_latest_run(request, launched)
        else:
            plan = _plan_from(request, locate(request.resume), launched)
    if request.plugin and request.plugin != plan.recipe.partition("+")[2]:
        raise SteadyGANError(
            f"This run does not use the plug-in {request.plugin}. To start one that does, name it in --cfg."
        )
    subset, dataset = plan.config.data.subset, plan.data.dataset
    if subset and subset > len(dataset) and not plan.earlier:  # a resumed run's data may have shrunk
        raise SteadyGANError(f"--subset={subset} is more than the {len(dataset)} pictures in {dataset.path}.")
    check_split(plan)
    check_limits(plan)
    if held_out := open_held_out(plan):
        plan = dataclasses.replace(plan, held_out=held_out)
    plan = with_budget(plan)
    metrics = parse_metrics(plan.execution.metrics)  # so that a dry run refuses a wrong name too
    if plan.execution.patience and not first_ranking(metrics):
        raise SteadyGANError(
            f"--patience needs a metric that ranks snapshots. Add --metrics={DEFAULT_RANKING}, or give --patience=0."
        )
    refuse_idle_flags(plan)
    return plan


def _plan_from(request: Request, source: Path, launched: int | None) -> Plan:
    if request.init_from is not None:
        raise SteadyGANError("--resume continues a run and --init-from starts one. Give one, or --resume=latest.")
    if not source.exists():
        raise SteadyGANError(
            f"--resume: {source} does not exist. "
            "Name a run folder, a file, an https URL, `latest`, or one of those that `steadygan networks` lists."
        )
    if source.is_dir() or is_safetensors(source):
        return plan_resumed_run(request, source, launched)
    if request.data is None:
        raise SteadyGANError(f"{source} is no snapshot of ours, so a new run starts from it, and needs --data.")
    plan = plan_new_run(dataclasses.replace(request, resume=None, init_from=str(source)), launched)
    return plan.noting("This file holds no run of ours to continue, so --resume acts as --init-from: a new run.")


def _shared_plan(request: Request, group: ProcessGroup) -> Plan:
    """The main process plans; the others may be on machines that see no run folder, and other paths."""
    planned: Any = None  # a plan, or why there is none
    with group.patient():
        if group.is_main:
            try:
                planned = make_plan(request, group.size)
            except SteadyGANError as error:
                planned = SteadyGANError(str(error))
        planned = group.broadcast(planned)
        if isinstance(planned, Plan) and group.rank >= group.local_size:
            planned = _with_own_data(planned, request, group.rank)
    if isinstance(planned, SteadyGANError):
        raise planned
    return planned


def _with_own_data(planned: Plan, request: Request, rank: int) -> Plan:
    paths = request.data or planned.record.data.path, request.data_b or planned.record.data.second_path
    dataset = open_data(planned.recipe, planned.config, *paths)
    if dataset.fingerprint != planned.data.dataset.fingerprint:
        raise SteadyGANError(f"{dataset.path} on process {rank} differs from the main process's data.")
    return dataclasses.replace(planned, data=training_set(dataset, planned.config), held_out=open_held_out(planned))


def _train(plan: Plan, group: ProcessGroup, notify: Notify | None) -> Ending:
    folder = plan.folder or next_folder(plan.outdir, plan.description)
    with group.patient():  # the others may not see the folder
        lines = group.broadcast(_instead_of_training(plan, folder) if group.is_main else [])
    if lines:
        if group.is_main:
            show("\n".join(lines))
        return Ending(plan.weights.parent if plan.is_complete and plan.weights else folder)
    stop = new_stop_flag()
    try:
        with catch_stop_signals(stop):
            if started_by_torchrun():
                group.stop = stop
                return work(plan, notify, group)
            job = with_plugin(plan.recipe, partial(work, plan, notify))
            return run_processes(plan.execution.gpus, job, stop, timeout_seconds=plan.execution.timeout)
    except StoppedAtStart:
        if group.is_main:
            show("\nStopped before a step was finished, so there is nothing new to save.")
        return Ending(folder, stop.value)


def _tidy(plan: Plan) -> None:
    """After trainers that were killed, here or in the other folders of --outdir."""
    remove_leftovers(plan.outdir)
    for folder in numbered_folders(plan.outdir):
        if (folder / ".lock").exists():
            with contextlib.suppress(SteadyGANError, OSError), lock_folder(folder, patience_seconds=0):
                pass  # taking the lock sweeps the folder, and releasing it removes the lock's own file


def _lost_its_ending(plan: Plan) -> bool:
    """Whether a kill or a stop came after the last snapshot. A start with no steps makes up the scores and the rest."""
    if plan.changed or not plan.folder or not plan.weights:
        return False
    unscored = missing_scores(plan.weights, parse_metrics(plan.execution.metrics))
    return bool(unscored) or not has_ended(plan.folder, plan.progress.images)


def _instead_of_training(plan: Plan, folder: Path) -> list[str]:
    """What to say if there is nothing to train, and otherwise nothing."""
    if not plan.request.dry_run:
        _tidy(plan)
    if plan.is_exhausted:
        return [*plan.notes, f"{plan.weights} belongs to a run that has used up its privacy budget, so it is finished."]
    if plan.is_complete and (plan.request.dry_run or not _lost_its_ending(plan)):
        done = f"{plan.weights} has reached {plan.progress.images / 1000:g} kimg, so the run is finished."
        return [*plan.request.notes, *plan.notes, done, *how_to_train_on(plan, plan.folder or plan.weights or folder)]
    if plan.request.dry_run:
        return _dry_run(plan, folder)
    if plan.execution.patience and plan.folder and not plan.is_complete:
        reason = out_of_patience(folder, plan.execution, plan.progress.images, plan.record.data.fingerprint)
        return [*plan.notes, reason] if reason else []
    return []


def _dry_run(plan: Plan, folder: Path) -> list[str]:
    warn_of(plan)
    transfer: list[str] = []
    if plan.weights and not plan.earlier:
        _, transfer = start_values(plan.blank, plan.data.shape, read_network(plan.weights)[1].model)
    return [
        json.dumps(options_of(plan, folder), indent=2),
        *overview(plan, folder, device_type(plan.execution), plan.execution.batch_gpu),
        *plan.notes,
        *transfer,
        "This was a dry run: nothing was written.",
    ]
