"""Stopping in mid-work: giving up what is slow, and taking back a step so that snapshots hold whole steps only."""

import copy
import time
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils.hooks import RemovableHandle

from dnnlib.distributed.signals import StopFlag, StoppedError
from dnnlib.memory import free_bytes
from dnnlib.optimizer import Optimizer
from training.engine.step import Stepper

_ROOM = 8  # a card holds a copy only if it has this many times its size to spare


class GracePeriod:
    """Runs out `seconds` after it first sees a stop. Without a flag, the run is stopping already."""

    def __init__(self, stop: StopFlag | None, seconds: float) -> None:
        self._stop, self.seconds = stop, seconds
        self._deadline: float | None = None

    def check(self) -> None:
        if self._stop is None or self._stop.value:
            self._deadline = self._deadline or time.monotonic() + self.seconds
            if time.monotonic() >= self._deadline:
                raise StoppedError("the run is being stopped")

    def in_networks(self) -> RemovableHandle:
        """In a `with`, checks before every layer of every network: one call of a diffusion sampler can take minutes."""
        return register_module_forward_pre_hook(lambda _module, _inputs: self.check())


class _Copy:
    def __init__(self, tensors: Iterable[Tensor], device: torch.device) -> None:
        live = [tensor.detach() for tensor in tensors]
        on_host = device.type == "cuda" and free_bytes(device) < _ROOM * sum(tensor.nbytes for tensor in live)
        kinds = {(tensor.device, tensor.dtype) for tensor in live}  # each is copied in one launch
        self._live = [[tensor for tensor in live if (tensor.device, tensor.dtype) == kind] for kind in kinds]
        self._kept = [[t.to("cpu" if on_host else t.device, copy=True) for t in part] for part in self._live]

    def keep(self) -> None:
        for kept, live in zip(self._kept, self._live, strict=True):
            torch._foreach_copy_(kept, live)

    def restore(self) -> None:
        for kept, live in zip(self._kept, self._live, strict=True):
            torch._foreach_copy_(live, kept)


class Undo:
    """Copies what all but the last of a step's updates change. Once that one is applied, nothing is left to fail."""

    def __init__(self, stepper: Stepper) -> None:
        self._stepper, self._first_step = stepper, stepper.progress.step
        self._copies: dict[Optimizer | None, _Copy] = {}  # under None, the running state
        self._step: int | None = None  # that was last begun

    def begin_step(self) -> None:
        stepper = self._stepper
        updates = stepper.next_step()[0]
        changed = dict.fromkeys([None, *(update.phase.optimizer for update in updates[:-1])])
        # The first step follows none that is unsaved. After it, the card's free memory shows what the rounds leave.
        copies = [] if stepper.progress.step == self._first_step else [self._copy_of(owner) for owner in changed]
        for each in copies:
            each.keep()
        self._counters = copy.deepcopy((stepper.health, stepper.statistics))
        self._step, self._updates, self._kept = stepper.progress.step, len(updates), copies

    def take_back(self) -> bool:
        """Whether the run is now as its last finished step left it, and that step is one of this start's."""
        stepper = self._stepper
        if self._step == stepper.progress.step:
            if stepper.updates_applied == self._updates:
                return False
            for each in self._kept:
                each.restore()
            (stepper.health, stepper.statistics), stepper.updates_applied = self._counters, 0
        return stepper.progress.step != self._first_step

    def _copy_of(self, owner: Optimizer | None) -> _Copy:
        if owner not in self._copies:
            if owner is None:
                state = self._stepper.recipe.modules.state_dict(keep_vars=True).values()
                tensors = [tensor for tensor in state if not isinstance(tensor, nn.Parameter)]
            else:
                tensors = [*owner.parameters, *owner.state().values()]
            self._copies[owner] = _Copy(tensors, self._stepper.placement.device)
        return self._copies[owner]
