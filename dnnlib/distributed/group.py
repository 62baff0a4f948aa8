"""The processes of one job, and what they do together. With one process, every call is trivial."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from dnnlib import log
from dnnlib.distributed.signals import StopFlag, StoppedError
from dnnlib.distributed.watch import PeerError, Watch, silence_of
from dnnlib.errors import SteadyGANError, first_line

T = TypeVar("T")
_WITHOUT_LIMIT = timedelta(days=30)
_WARM_UP_VALUES = (1, 2**23)  # NCCL has other algorithms, with buffers of their own, for large messages
_SAVE_SECONDS = 30  # for a save that is under way when another process is lost


class ProcessGroup:
    """Control messages always travel over gloo; gradients on a GPU over NCCL, where PyTorch has it."""

    def __init__(self, stop: StopFlag | None = None) -> None:
        self.rank, self.size, self.local_rank, self.local_size = 0, 1, 0, 1
        self.stop = stop or StopFlag()  # the launcher puts in the one that signals reach

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def use_device(self, device: torch.device, timeout_seconds: float) -> None:
        """From here on, a process that keeps the others waiting this long ends the job."""

    def sum(self, tensor: Tensor) -> None:
        """In place."""

    def largest(self, values: Sequence[int]) -> list[int]:
        return [max(each) for each in zip(*self.gather(values), strict=True)]

    def gather(self, value: T) -> list[T]:
        """Every process's value, in rank order, on every process."""
        return [value]

    def broadcast(self, value: T) -> T:
        """The main process's value."""
        return value

    def copy_from_main(self, tensors: Sequence[Tensor]) -> None:
        """In place."""

    def raise_together(self, failure: Exception | None) -> None:
        """If any process has a failure, all raise."""
        causes = self.gather(failure and (isinstance(failure, StoppedError), str(failure)))
        if failure:
            raise failure
        for rank, cause in enumerate(causes):
            if cause:
                is_stop, text = cause
                raise StoppedError(text) if is_stop else PeerError(f"Process {rank} failed: {text}")

    def patient(self) -> contextlib.AbstractContextManager[None]:
        """All enter this together. Inside, slow work never trips the timeout; a frozen process still does."""
        return contextlib.nullcontext()


class _JoinedGroup(ProcessGroup):
    def __init__(self, watch: Watch, local_rank: int, local_size: int) -> None:
        super().__init__()
        self.rank, self.size, self.local_rank, self.local_size = watch.rank, watch.size, local_rank, local_size
        self._watch, self._timeout = watch, _WITHOUT_LIMIT
        self._control: Any = dist.group.WORLD  # has no time limit
        self._heartbeats: Any = None
        self._gradients: Any = None
        self._lost: PeerError | None = None  # what the heartbeats have found

    def limit_waiting(self, timeout_seconds: float) -> None:
        if self._timeout != (limit := timedelta(seconds=timeout_seconds)):
            self._timeout = limit
            with self._watching_peers():
                self._control, self._heartbeats = (dist.new_group(timeout=limit) for _ in range(2))

    def use_device(self, device: torch.device, timeout_seconds: float) -> None:
        with self._watch.meeting(timeout_seconds):
            self.limit_waiting(timeout_seconds)
        kinds = self.gather(device.type)
        if "cuda" in kinds and "cpu" in kinds:
            raise SteadyGANError(
                f"Process {kinds.index('cpu')} has no usable card, and others have. --device=cuda shows why."
            )
        if device.type == "cuda":
            with self._watch.meeting(timeout_seconds), self._watching_peers():
                self._connect_cards(device)

    def _connect_cards(self, device: torch.device) -> None:
        backend = "nccl" if dist.is_nccl_available() else "gloo"  # Windows has no NCCL
        self._gradients = dist.new_group(timeout=self._timeout, backend=backend)
        # NCCL takes its memory at the first collective, which must not come after free memory is measured.
        for count in _WARM_UP_VALUES:
            values = torch.zeros(count, device=device)
            dist.all_reduce(values, group=self._gradients)
            values[0].item()  # waits for it

    def sum(self, tensor: Tensor) -> None:
        with self._watching_peers():
            dist.all_reduce(tensor, group=self._gradients if tensor.is_cuda else self._control)

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        with self._watching_peers():
            dist.all_gather_object(values, value, group=self._control)
        return values

    def broadcast(self, value: T) -> T:
        values = [value]
        with self._watching_peers():
            dist.broadcast_object_list(values, src=0, group=self._control)
        return values[0]

    def copy_from_main(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            on_host = tensor.detach().cpu().contiguous()
            with self._watching_peers():
                dist.broadcast(on_host, src=0, group=self._control)
            tensor.detach().copy_(on_host)

    @contextlib.contextmanager
    def patient(self) -> Iterator[None]:
        if self._control is dist.group.WORLD:
            yield
            return
        done, abandoned, ended = threading.Event(), threading.Event(), threading.Event()
        strict, self._control = self._control, dist.group.WORLD
        threading.Thread(target=self._send_heartbeats, args=(done, abandoned, ended), daemon=True).start()
        try:
            yield
            done.set()
            ended.wait()
        finally:
            self._control = strict
            abandoned.set()
            done.set()
        if self._lost:
            raise self._lost

    def _send_heartbeats(self, done: threading.Event, abandoned: threading.Event, ended: threading.Event) -> None:
        """Meet the other processes' heartbeats, well within the timeout, until all are done."""
        busy = torch.ones(1)
        while busy.item():
            busy.fill_(not done.wait(min(1.0, self._timeout.total_seconds() / 4)))
            if abandoned.is_set():
                return
            try:
                dist.all_reduce(busy, group=self._heartbeats)
            except RuntimeError as error:
                if not abandoned.is_set():
                    self._lost = self._peer_error(error)
                break
        ended.set()
        # The main thread may be deep in its work, or wait without a limit, and cannot be interrupted.
        if self._lost and not abandoned.wait(_SAVE_SECONDS if self.is_main and self.stop.has_progress else 1):
            self._watch.give_up(self._lost)

    @contextlib.contextmanager
    def _watching_peers(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise self._peer_error(error) from None

    def _peer_error(self, error: RuntimeError) -> PeerError:
        silent = self._watch.roll_call()  # whatever the error: those who wait for a third process must be heard
        if failure := self._watch.posted_failure():
            return PeerError(failure)
        if "timed out" in str(error).lower() or "timeout" in str(error).lower():
            return silence_of(silent, self._timeout.total_seconds())
        return PeerError(f"Lost contact with another process ({first_line(error)})")


@contextlib.contextmanager
def join(
    store: dist.Store, watch: Watch, local_rank: int, local_size: int, timeout_seconds: float
) -> Iterator[ProcessGroup]:
    if watch.size == 1:
        yield ProcessGroup()
        return
    with watch.meeting(timeout_seconds):
        dist.init_process_group("gloo", store=store, rank=watch.rank, world_size=watch.size, timeout=_WITHOUT_LIMIT)
        group = _JoinedGroup(watch, local_rank, local_size)
        group.limit_waiting(timeout_seconds)
    try:
        with log.only(lambda message: group.is_main):  # the others would repeat its warnings
            yield group
    except PeerError:
        raise
    except Exception as error:
        watch.post_failure(f"Process {watch.rank} failed: {error}")
        raise
    dist.destroy_process_group()  # not after a failure, when it could wait for a process that is gone
