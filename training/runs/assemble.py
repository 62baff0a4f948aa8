"""From a plan to one process's networks and stepper, ready for the first step."""

import contextlib
import os
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from time import perf_counter

import torch

from dnnlib.devices import Placement, synchronize
from dnnlib.distributed.group import ProcessGroup
from dnnlib.errors import SteadyGANError, first_line, is_out_of_memory
from dnnlib.log import warn
from dnnlib.ops.fused.check import cases, check, filtered_cases
from dnnlib.ops.modes import fused_kernels
from dnnlib.settings import Settings
from dnnlib.switches import tuned
from training.augment.geometry import warp_case
from training.data.training_set import TrainingSet
from training.engine.inputs import sample_inputs
from training.engine.model import restore
from training.engine.recipe import Recipe
from training.engine.rounds import Trainables, fitting_round_size, run_round
from training.engine.step import Stepper
from training.inference.load import read_network
from training.runs.hardware import loader_workers, process_device
from training.runs.plan import Plan
from training.runs.transfer import start_values

INTERPRETED_SIZES = {"count": 2, "channels": 1, "height": 2, "width": 4}  # a row takes it a hundredth of a second
_AMPERE = (8, 0)  # on older cards some fused kernels spill registers, and may lose to stock ops
_TIMED_SAMPLES, _TIMED_ROUNDS = 8, 4  # the first round compiles and autotunes
_MARGIN = 1.1  # within this, the fused kernels stay, since they need less memory


@contextlib.contextmanager
def assembled(plan: Plan, group: ProcessGroup, note: Callable[[str], None]) -> Iterator[Stepper]:
    execution = plan.execution
    device = process_device(execution, group.local_rank)
    group.use_device(device, execution.timeout)
    placement, earlier = Placement(device, execution.precision or "fp32"), plan.earlier
    switches = tuned(device, deterministic=execution.deterministic, autotune=not execution.nobench, tf32=execution.tf32)
    with switches, _explaining_memory():
        with group.patient():
            recipe = plan.build_recipe(device)
            if group.is_main:  # other machines need not see the file
                _load_weights(plan, recipe, note)
                if earlier is None or plan.has_new_data:
                    recipe.init_from_data(plan.data)
            group.copy_from_main(list(recipe.tensors().values()))
            fused = recipe.has_fused_ops and _wants_fused(plan, recipe, placement, group)
            with fused_kernels(fused):
                round_size = _stated_round_size(plan) or fitting_round_size(recipe, plan.data, placement, group)
            compiled = execution.compile and _can_compile(device, note)
        stepper = Stepper(
            recipe,
            plan.data,
            plan.config.training.seed,
            placement,
            group,
            progress=plan.progress,
            health=earlier.health if earlier else None,
            round_size=round_size,
            may_shrink=execution.batch_gpu is None,
            fused=fused,
            compiled=compiled,
            graphed=device.type == "cuda",
            mechanism=plan.budget.mechanism(plan.data, recipe.modules, placement, group) if plan.budget else None,
            traced=plan.request.trace is not None,
            workers=loader_workers(execution, device),
            timeout_seconds=execution.timeout,
        )
        with contextlib.closing(stepper):
            yield stepper


@contextlib.contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise SteadyGANError(
            "Out of memory outside a training round. Try half the --batch-gpu, or a narrower new run (--cbase, --cmax)."
        ) from None


def setup_of(plan: Plan, stepper: Stepper) -> Settings:
    """What decides the order of summation, and so the last bits of the weights."""
    device, execution = stepper.placement.device, plan.execution
    setup = {
        "device": device.type,
        "torch": str(torch.__version__),
        "precision": execution.precision,
        "processes": stepper.group.size,
        "round_size": stepper.round_size,
        "kernels": "fused" if stepper.fused else "stock",
        "compiled": stepper.compiled,
    }
    if device.type == "cpu":
        return setup | {"threads": torch.get_num_threads(), "vectors": torch.backends.cpu.get_cpu_capability()}
    card = {"card": torch.cuda.get_device_name(device)} if device.type == "cuda" else {}  # cuDNN chooses by it
    return setup | card | {"deterministic": execution.deterministic, "tf32": execution.tf32}


def _load_weights(plan: Plan, recipe: Recipe, note: Callable[[str], None]) -> None:
    if plan.earlier is None:
        recipe.initialise()
    if plan.weights is None:
        return
    source = read_network(plan.weights)[1].model
    if plan.earlier is not None:
        restore(recipe.tensors(), source.tensors)
        return
    live = recipe.tensors()
    values, report = start_values(recipe, plan.data.shape, source)
    for name, value in values.items():
        if value is not None:
            live[name].copy_(value)
    for line in report:
        note(line)


def _stated_round_size(plan: Plan) -> int | None:
    if plan.execution.batch_gpu is None and plan.earlier and "batch_gpu" not in plan.request.execution:
        return plan.earlier.setup["round_size"]
    return plan.execution.batch_gpu


def _can_compile(device: torch.device, note: Callable[[str], None]) -> bool:
    try:
        torch.compile(lambda x: x.sin() + 1, dynamic=False)(torch.ones(8, device=device))
    except Exception as error:  # the kinds differ by platform and version
        warn(f"--compile found no working compiler, so the run goes on without it ({first_line(error)})", public=True)
        return False
    note("Compiling each phase when it first runs; that takes minutes.")
    return True


def _wants_fused(plan: Plan, recipe: Recipe, placement: Placement, group: ProcessGroup) -> bool:
    """The same on every process. Only `--kernels=fused` on this command line makes a failure an error."""
    asked, device = plan.execution.kernels, placement.device.type
    if plan.earlier and "kernels" not in plan.request.execution:
        if plan.earlier.setup["device"] == device:
            asked = plan.earlier.setup.get("kernels", "stock")
        elif asked == "fused":  # not for the interpreter, which nobody asked for
            asked = None
    if asked == "stock" or (asked is None and device != "cuda"):
        return False
    problem = next(filter(None, group.gather(_obstacle_to_fused(recipe, placement, asked == "fused"))), None)
    if problem and plan.request.execution.get("kernels") == "fused":
        raise SteadyGANError(f"--kernels=fused cannot run here: {problem}. Use --kernels=stock.")
    if problem:
        warn(f"the run uses stock ops, which are slower than the fused kernels: {problem}.", public=True)
    if problem or asked == "fused" or plan.execution.deterministic:  # a timing could differ between two such runs
        return not problem
    slower = next(filter(None, group.gather(why_stock_is_faster(recipe, plan.data, placement))), None)
    if slower:
        warn(f"the run uses stock ops: {slower}.", public=True)
    return not slower


def _obstacle_to_fused(recipe: Recipe, placement: Placement, insisted: bool) -> str | None:
    interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    if placement.device.type == "mps":
        return "Triton does not serve Apple's GPUs"
    if find_spec("triton") is None:
        return "Triton is not installed (pip install triton; on Windows, triton-windows)"
    if placement.device.type == "cpu" and not interpreted:
        return "a CPU needs Triton's interpreter, which is for checks only (set TRITON_INTERPRET=1)"
    if interpreted and not insisted:
        return "TRITON_INTERPRET is set, and the interpreter is for checks only"
    try:
        sizes = INTERPRETED_SIZES if interpreted else {}
        for case in cases(**sizes) + (filtered_cases(**sizes) if recipe.has_filtered_ops else []):
            check(case, placement.device, placement.activation_dtype)
        check(warp_case(**sizes), placement.device, placement.dtype)
    except Exception as error:  # Triton's kinds differ by platform and version
        return first_line(error)
    return None


def why_stock_is_faster(recipe: Recipe, data: TrainingSet, placement: Placement) -> str | None:
    """Times a round of the first phase both ways. Losses are pure, so this leaves no mark on the run."""
    if placement.device.type != "cuda" or torch.cuda.get_device_capability(placement.device) >= _AMPERE:
        return None
    try:
        fused, stock = (_round_seconds(recipe, data, placement, on) for on in (True, False))
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return None
    if fused <= _MARGIN * stock:
        return None
    return f"on this card a round takes {fused * 1000:.0f} ms with the fused kernels, and {stock * 1000:.0f} ms without"


def _round_seconds(recipe: Recipe, data: TrainingSet, placement: Placement, fused: bool) -> float:
    phase, seconds = recipe.every_phase()[0], []
    Trainables(recipe.modules).select(phase)
    scale = torch.ones((), dtype=placement.dtype, device=placement.device)
    with fused_kernels(fused):
        inputs = sample_inputs(phase, min(phase.batch, max(phase.group, _TIMED_SAMPLES)), data, placement)
        for _ in range(_TIMED_ROUNDS):
            synchronize(placement.device)
            start = perf_counter()
            run_round(phase, inputs, scale)
            synchronize(placement.device)
            seconds.append(perf_counter() - start)
    return min(seconds)
