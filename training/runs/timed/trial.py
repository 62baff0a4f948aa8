"""Timing the parts of a run. Nothing of it is kept."""

import dataclasses
import gc
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from dnnlib.devices import synchronize
from dnnlib.distributed.group import ProcessGroup
from dnnlib.distributed.launch import run_processes
from dnnlib.errors import SteadyGANError
from dnnlib.log import silenced
from dnnlib.memory import free_bytes
from dnnlib.switches import tuned
from training.engine.grids import Grids, grid_layout
from training.engine.logs import format_duration
from training.engine.model import SavedModel
from training.engine.rounds import samples_that_fit
from training.engine.snapshot import Snapshot, write_snapshot
from training.engine.step import Stepper
from training.metrics.evaluator import load_network
from training.metrics.fakes import batch_size
from training.metrics.names import Family
from training.recipes.plugins import with_plugin
from training.runs.assemble import assembled
from training.runs.hardware import process_device
from training.runs.plan import Plan
from training.runs.timed.command import Clock
from training.runs.timed.rule import Cost

LEFT_OUT = {"compile": False, "trace": None}  # flags; compiling would take minutes
_GRID_IMAGES = 256  # between grids; it gives a grid of about 64 cells
_SMALL_BATCH, _BATCH_FACTOR = 256, 8
_LONGEST_CYCLE, _SLOW_STEP_SECONDS = 64, 5.0
_LINEAR_SECONDS = 0.3  # a step of this length grows in proportion to its batch


def run_cost(plan: Plan, seconds: float, scratch: Path, limit: Clock | None) -> Cost | None:
    """From about `seconds` of steps. None if a group of samples does not fit in memory.

    A run whose single step would outlast `limit` is refused, at the latest when that runs out.
    """
    batch, smaller = plan.config.training.batch, _SMALL_BATCH
    while limit and smaller < batch:  # merely reading a huge batch could take longer than there is
        cost = _cost(dataclasses.replace(plan, settings=plan.settings | {"training.batch": smaller}), 0, scratch, limit)
        if cost is None or cost.step >= _LINEAR_SECONDS:
            _check_time(limit, needed=cost.step * batch / smaller if cost else 0)
            break
        smaller *= _BATCH_FACTOR
    return _cost(plan, seconds, scratch, limit)


def _check_time(limit: Clock | None, needed: float = 0) -> None:
    if limit and limit.left < needed:
        raise SteadyGANError(
            f"{format_duration(limit.seconds)} leaves no time to train: a step of this run takes too long. "
            "Give more time, or lower --batch, --resolution or the width."
        )


def _cost(plan: Plan, seconds: float, scratch: Path, limit: Clock | None) -> Cost | None:
    work = with_plugin(plan.recipe, partial(_run_cost, plan, seconds, scratch, limit, time.time()))
    release_card()
    try:
        return run_processes(plan.execution.gpus, work, timeout_seconds=plan.execution.timeout)
    except SteadyGANError as error:
        if "Out of memory" not in str(error):
            raise
        return None


def release_card() -> None:
    """What an earlier trial has left in PyTorch's cache would count as taken."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def _run_cost(
    plan: Plan, seconds: float, scratch: Path, limit: Clock | None, started: float, group: ProcessGroup
) -> Cost | None:
    shape, batch = plan.data.shape, plan.config.training.batch
    with silenced(), assembled(plan, group, lambda note: None) as stepper:
        if not all(group.gather(_fits(stepper))):
            return None
        images, elapsed, warming = time_steps(stepper, seconds, partial(_check_time, limit))
        if not group.is_main:
            return None
        stepped = time.time()
        Grids(stepper, plan.data, _GRID_IMAGES).save_fakes(scratch / "grid.png")
        drawn = time.time()
        model = SavedModel("a trial", plan.recipe, plan.settings, shape, stepper.recipe.tensors())
        write_snapshot(scratch / "snapshot.safetensors", Snapshot(model, None))
        return Cost(
            size=(shape.width, shape.height),
            batch=batch,
            step=elapsed / images * batch,  # a recipe may read several batches in one step
            start=stepped - started - elapsed - warming,
            picture=(drawn - stepped) / math.prod(grid_layout(shape.width, shape.height, _GRID_IMAGES)),
            snapshot=time.time() - drawn,
        )


def time_steps(stepper: Stepper, seconds: float, check: Callable[[], None]) -> tuple[int, float, float]:
    """Images and their seconds, after a warm-up; and what of the warm-up a run would spend on ordinary steps.

    It times whole cycles, in which lazy phases have their true share, unless a cycle is far longer than `seconds`.
    """
    cycle = min(math.lcm(*(phase.every for phase in stepper.recipe.phases(stepper.progress))), _LONGEST_CYCLE)
    on_cpu, first, start = stepper.placement.device.type == "cpu", stepper.progress, time.perf_counter()

    def has_lasted(length: float) -> bool:
        return bool(stepper.group.largest([int(time.perf_counter() - start >= length)])[0])

    with register_module_forward_pre_hook(lambda _module, _inputs: check()):  # one round may take minutes
        stepper.step()
    if on_cpu and has_lasted(max(seconds, _SLOW_STEP_SECONDS)):  # beside so long a step, warming up is nothing
        return stepper.progress.images - first.images, time.perf_counter() - start, 0.0
    for _ in range(0 if on_cpu else 2 * cycle):  # a CUDA graph is recorded on a later call than its first
        stepper.step(check)
    warming_images, first, start = stepper.progress.images - first.images, stepper.progress, time.perf_counter()
    while True:
        stepper.step(check)
        is_whole = (stepper.progress.step - first.step) % cycle == 0
        if has_lasted(seconds if is_whole else 2 * seconds + _SLOW_STEP_SECONDS):
            break
    synchronize(stepper.placement.device)
    images, elapsed = stepper.progress.images - first.images, time.perf_counter() - start
    return images, elapsed, elapsed / images * warming_images


def _fits(stepper: Stepper) -> bool:
    """An estimate, since on a CPU a process that takes too much is killed."""
    free = free_bytes(stepper.placement.device, stepper.group.local_size)
    for phase in stepper.recipe.every_phase():
        stepper.trainables.select(phase)
        if samples_that_fit(phase, stepper.data, stepper.placement, free) < min(phase.group, phase.batch):
            return False
    return True


def feature_seconds(plan: Plan, family: Family, name: str | None) -> float:
    """For one picture. Raises SteadyGANError if the extra or the network's weights are missing."""
    device, shape = process_device(plan.execution, 0), plan.data.shape
    network = load_network(family, name).module.to(device)
    images = torch.zeros(batch_size(shape, device), shape.channels, shape.height, shape.width, device=device)
    with torch.no_grad(), tuned(device, deterministic=False, autotune=False, tf32="none"):
        network(images[:1] if device.type == "cpu" else images)  # a GPU prepares its kernels for each size
        synchronize(device)
        start = time.perf_counter()
        network(images)
        synchronize(device)
    sharing = plan.execution.gpus if device.type == "cuda" else 1  # processes on a CPU share these same cores
    return (time.perf_counter() - start) / len(images) / sharing
