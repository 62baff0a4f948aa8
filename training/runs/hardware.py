"""Settling where and how a run executes."""

import dataclasses

import torch

from dnnlib.devices import check_card, choose_device, choose_precision
from dnnlib.errors import SteadyGANError
from dnnlib.log import silenced, warn
from dnnlib.settings import Settings, build
from training.engine.execution import Execution

MAX_LOCAL_PROCESSES = 1024  # trainers and their loaders
LONGEST_WAIT_SECONDS = 2_000_000.0  # systems count a wait's milliseconds in 32 bits


def settle_execution(given: Settings, earlier: Settings, launched: int | None, recipe: type = object) -> Execution:
    """`earlier` is a resumed run's; `launched` is the number of processes, if torchrun chose it.

    The result names a precision. Its device and workers stay as they were asked for, because a resumed
    run inherits them, perhaps on another machine.
    """
    execution = build(Execution, earlier | given)
    if execution.precision == "fp64" and execution.device == "mps":
        raise SteadyGANError("Apple's mps device has no fp64: use --device=cpu, or another --precision.")
    device = _chosen_device(execution)
    precision = execution.precision or choose_precision(device)
    if precision == "fp16" and not (execution.precision or getattr(recipe, "suits_fp16", True)):
        precision = "fp32"
    if device == "cuda" and precision == "bf16" and choose_precision(device) != "bf16":
        raise SteadyGANError(f"{torch.cuda.get_device_name()} has no bf16. Use --precision=auto.")

    gpus = launched or execution.gpus
    present = torch.cuda.device_count() if device == "cuda" else 1 if device == "mps" else gpus
    if launched and "gpus" in given and execution.gpus != launched:
        raise SteadyGANError(f"torchrun started {launched} processes, not --gpus={execution.gpus}. Leave --gpus out.")
    if not launched and gpus > present:
        if "gpus" in given:
            raise SteadyGANError(f"--gpus={gpus}, but there are {present} on {device}. Use --gpus={present}.")
        gpus = present
    processes = gpus * (1 + loader_workers(execution, torch.device(device)))
    if not launched and processes > MAX_LOCAL_PROCESSES:
        raise SteadyGANError(
            f"--gpus and --workers would start {processes:,} processes on this machine, and the limit is "
            f"{MAX_LOCAL_PROCESSES:,}. Lower one of them."
        )
    timeout = min(execution.timeout, LONGEST_WAIT_SECONDS)
    return dataclasses.replace(execution, gpus=gpus, precision=precision, timeout=timeout)  # type: ignore[arg-type]


def device_type(execution: Execution) -> str:
    with silenced():  # planning has said it all, and the processes of a run would each repeat it
        return _chosen_device(execution)


def _chosen_device(execution: Execution) -> str:
    chosen = choose_device(execution.device)
    if chosen == "mps" and execution.precision == "fp64":
        warn("Apple's mps device has no fp64, so this runs on the CPU.", public=True)
        return "cpu"
    return chosen


def process_device(execution: Execution, local_rank: int) -> torch.device:
    kind = device_type(execution)
    if kind != "cuda":
        return torch.device(kind)
    if local_rank >= torch.cuda.device_count():
        raise SteadyGANError(f"This machine has {torch.cuda.device_count()} GPUs; start no more processes on it.")
    check_card(local_rank)
    torch.cuda.set_device(local_rank)
    return torch.device(kind, local_rank)


def loader_workers(execution: Execution, device: torch.device) -> int:
    if execution.workers is not None:
        return execution.workers
    return 0 if device.type == "cpu" else 3  # on a CPU they would only take cores from the networks
