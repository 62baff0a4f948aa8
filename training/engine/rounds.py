"""One round, from its inputs to gradients: eager, compiled or as a CUDA graph. And how large it may be."""

import contextlib
import gc
import platform
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from dnnlib.accumulation import share_of
from dnnlib.devices import Placement
from dnnlib.distributed.group import ProcessGroup
from dnnlib.errors import first_line, is_out_of_memory
from dnnlib.log import warn
from dnnlib.memory import free_bytes
from dnnlib.ops.modes import fixed_shapes, fused_kernels, wants_fused_kernels
from dnnlib.randomness import Inputs
from training.data.training_set import TrainingSet
from training.engine.inputs import sample_inputs
from training.engine.phase import Phase
from training.engine.recipe import Recipe

# Graphs keep their memory, where previews and metrics cannot use it. Rounds that need more than this share of the
# card keep it busy anyway.
LARGEST_SHARE = 1 / 3
# Backward needs gradients and workspace beside what forward saved, and allocators leave gaps.
PEAK_PER_SAVED_BYTE = 2.5
_SPILL_MARGIN = 0.95  # of the free memory; libraries allocate some behind PyTorch's back


class RoundResult(NamedTuple):
    gradients: list[Tensor | None]  # of the summed losses times the scale
    statistics: dict[str, Tensor]
    observations: dict[str, Tensor]


RunRound = Callable[[Phase, Inputs, Tensor], RoundResult]


class Trainables:
    """Keeps gradients on for one optimiser's parameters only, so that no others are computed."""

    def __init__(self, modules: nn.Module) -> None:
        modules.requires_grad_(False)
        self._active: list[Tensor] = []

    def select(self, phase: Phase) -> None:
        if phase.optimizer.parameters is not self._active:
            for parameter in self._active:
                parameter.requires_grad_(False)
            self._active = phase.optimizer.parameters
            for parameter in self._active:
                parameter.requires_grad_(True)


@torch.no_grad()
def prepared(phase: Phase, inputs: Inputs) -> Inputs:
    return phase.prepare(inputs)


@torch.enable_grad()
def run_round(phase: Phase, inputs: Inputs, scale: Tensor) -> RoundResult:
    outcome = phase.loss(prepared(phase, inputs))
    gradients = torch.autograd.grad(outcome.loss.sum() * scale, phase.optimizer.parameters, allow_unused=True)
    return RoundResult(
        list(gradients),
        {name: values.detach() for name, values in outcome.statistics.items()},
        {name: values.detach() for name, values in outcome.observations.items()},
    )


def signature(phase: Phase, inputs: Inputs) -> Hashable:
    """Rounds that share it launch the same kernels on the same weights."""
    return phase.loss, phase.prepare, phase.optimizer, *((name, values.shape) for name, values in inputs.items())


class CompiledRounds:
    """`torch.compile` refuses double backward, so it is given a trace of the loss and its gradients."""

    def __init__(self) -> None:
        self._graphs: dict[Hashable, Callable[..., Any] | None] = {}  # None where compiling has failed

    def __call__(self, phase: Phase, inputs: Inputs, scale: Tensor) -> RoundResult:
        key = signature(phase, inputs)
        if key not in self._graphs:
            try:
                graph = torch.no_grad()(torch.compile(trace_round(phase, inputs, scale), dynamic=False))
                result = RoundResult(*graph(dict(inputs), scale))  # the first call compiles
                self._graphs[key] = graph
                return result
            except Exception as error:  # the kinds differ by platform and version
                if is_out_of_memory(error):
                    raise
                warn(f"{phase.name} cannot be compiled, so it runs as it is ({first_line(error)})", public=True)
                self._graphs[key] = None
        compiled = self._graphs[key]
        return run_round(phase, inputs, scale) if compiled is None else RoundResult(*compiled(dict(inputs), scale))


def trace_round(phase: Phase, inputs: Inputs, scale: Tensor) -> torch.fx.GraphModule:
    """Weights and state enter the graph by reference, so it follows their updates."""
    from torch.fx.experimental.proxy_tensor import make_fx

    def whole_round(inputs: Inputs, scale: Tensor) -> tuple[Any, ...]:
        return tuple(run_round(phase, inputs, scale))

    with fixed_shapes():
        whole_round(inputs, scale)  # fills the ops' caches, which a trace would otherwise record filling
        return make_fx(whole_round)(dict(inputs), scale)


@dataclass
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: Inputs
    scale: Tensor
    result: RoundResult

    def replay(self, inputs: Inputs, scale: Tensor) -> RoundResult:
        torch._foreach_copy_([self.scale, *self.inputs.values()], [scale, *inputs.values()])
        self.graph.replay()
        gradients, *values = self.result  # the next replay overwrites them; the gradients are used up before that
        return RoundResult(gradients, *({name: v.clone() for name, v in group.items()} for group in values))


class GraphedRounds:
    """A small round takes longer to launch than to compute. A CUDA graph replays `run`'s kernels, to the bit."""

    def __init__(self, run: RunRound) -> None:
        self._run, self._gave_up = run, False
        self._seen: set[Hashable] = set()
        self.recordings: dict[Hashable, _Recording] = {}

    def __call__(self, phase: Phase, inputs: Inputs, scale: Tensor) -> RoundResult:
        key = signature(phase, inputs)
        # The first round of a kind compiles, autotunes and fills caches, which a graph cannot hold.
        if key in self._seen and key not in self.recordings and not self._gave_up:
            self._try_recording(key, phase, inputs, scale)
        self._seen.add(key)
        if key in self.recordings:
            return self.recordings[key].replay(inputs, scale)
        try:
            return self._run(phase, inputs, scale)
        except RuntimeError as error:
            if is_out_of_memory(error):
                self.recordings.clear()
            raise

    def _try_recording(self, key: Hashable, phase: Phase, inputs: Inputs, scale: Tensor) -> None:
        # Tested first: a recording that runs out of memory leaves PyTorch's allocator in a bad state.
        held = torch.cuda.memory_reserved(scale.device)
        if held <= LARGEST_SHARE * (held + free_bytes(scale.device)):
            try:
                self.recordings[key] = self._record(phase, inputs, scale)
                return
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    warn(f"{phase.name} cannot be a CUDA graph, which costs speed ({first_line(error)})", public=True)
        self._gave_up = True
        self.recordings.clear()
        torch.cuda.empty_cache()

    def _record(self, phase: Phase, inputs: Inputs, scale: Tensor) -> _Recording:
        inputs, scale = {name: values.clone() for name, values in inputs.items()}, scale.clone()
        pool = next((other.graph.pool() for other in self.recordings.values()), None)  # they never run at once
        graph = torch.cuda.CUDAGraph()
        gc.collect()  # or it might free an older graph in mid-recording
        # The loader's thread pins memory meanwhile. After a failure, `graph` alone would not restore the stream.
        with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, pool, None, "thread_local"):
            return _Recording(graph, inputs, scale, self._run(phase, inputs, scale))


@contextlib.contextmanager
def without_spilling(device: torch.device) -> Iterator[None]:
    """On Windows and WSL, a full card spills into main memory, and a run crawls. With a limit, PyTorch raises."""
    system = platform.uname()
    if device.type != "cuda" or not (system.system == "Windows" or "microsoft" in system.release.lower()):
        yield
        return
    free, total = torch.cuda.mem_get_info(device)
    limit = torch.cuda.memory_reserved(device) + _SPILL_MARGIN * free
    torch.cuda.set_per_process_memory_fraction(min(limit / total, 1.0), device)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device)


def fitting_round_size(recipe: Recipe, data: TrainingSet, placement: Placement, group: ProcessGroup) -> int:
    """`--batch-gpu=auto`, alike on all processes. A CPU gives no second chance: one that takes too much is killed."""
    phases, trainables = recipe.every_phase(), Trainables(recipe.modules)
    shares = [len(share_of(phase.batch, phase.group, 0, group.size)) for phase in phases]  # the largest
    smallest, limit = max(min(phase.group, phase.batch) for phase in phases), max(shares)
    free = free_bytes(placement.device, group.local_size)
    for phase, share in zip(phases, shares, strict=True):
        trainables.select(phase)
        if share > smallest and (fitting := samples_that_fit(phase, data, placement, free, share)) < share:
            limit = min(limit, max(int(fitting / phase.round_share) // smallest, 1) * smallest)
    return min(group.gather(limit))


def samples_that_fit(phase: Phase, data: TrainingSet, placement: Placement, free: int, wanted: int = 0) -> int:
    """If the `wanted` number fits with ease, it is the answer, which saves a second pass."""
    try:
        one = _saved_bytes(phase, 1, data, placement) * PEAK_PER_SAVED_BYTE
        if wanted and wanted * one <= free:
            return wanted
        two = _saved_bytes(phase, 2, data, placement) * PEAK_PER_SAVED_BYTE
    except Exception as error:
        if is_out_of_memory(error):
            return 0
        if not wants_fused_kernels():
            raise
        with fused_kernels(False):  # the first step will meet the same failure, and go on with these
            return samples_that_fit(phase, data, placement, free, wanted)
    return 1 + int((free - one) / max(two - one, 1))


def _saved_bytes(phase: Phase, count: int, data: TrainingSet, placement: Placement) -> int:
    """What the loss keeps for backward. Losses are pure, so calling one leaves no mark on the run."""
    sizes: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        sizes[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()  # the tensor itself would tie the graph into a cycle

    inputs = sample_inputs(phase, count, data, placement)
    with torch.enable_grad(), saved_tensors_hooks(note, lambda tensor: tensor):
        phase.loss(prepared(phase, inputs))
    if phase.records:  # each example has gradients of its own, and the records' loss may hold a penalty
        return 3 * sum(sizes.values()) + count * sum(weight.nbytes for weight in phase.optimizer.parameters)
    return sum(sizes.values())
