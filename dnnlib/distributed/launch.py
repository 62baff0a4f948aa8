"""Running one function in several processes on this machine."""

import contextlib
import gc
import multiprocessing
import multiprocessing.connection
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

import psutil
import torch
import torch.distributed as dist

from dnnlib import log
from dnnlib.distributed.group import ProcessGroup, join
from dnnlib.distributed.signals import StopFlag, follow_parent, stop_signals_held
from dnnlib.distributed.watch import DEFAULT_TIMEOUT_SECONDS, PeerError, Watch, silence_of
from dnnlib.errors import SteadyGANError, describe_os_error
from dnnlib.files import scratch_folder

T = TypeVar("T")
_LOOPBACK = {"linux": "lo", "darwin": "lo0"}
_CAUSE_SECONDS = 2  # how long a PeerError waits for the error behind it
_SAVE_SECONDS = 120  # how long a failure waits for the main process to save
_POLL_SECONDS = 0.25


def new_stop_flag() -> StopFlag:
    return multiprocessing.RawValue(StopFlag)


def run_processes(
    count: int,
    work: Callable[[ProcessGroup], T],
    stop: StopFlag | None = None,
    *,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    always_spawn: bool = False,
) -> T:
    """The main process's result. If one fails, all are ended and its error is raised.

    `work` must be picklable. `stop` becomes the group's, and also records a signal that reaches only a child.
    """
    stop = stop or new_stop_flag()
    if count == 1 and not always_spawn:
        return work(ProcessGroup(stop))
    context = multiprocessing.get_context("spawn")  # neither CUDA nor OpenMP survives a fork
    threads = max(1, torch.get_num_threads() // count)
    children: list[BaseProcess] = []
    reports = []
    with scratch_folder() as folder, contextlib.ExitStack() as endings:
        job = pickle.dumps((work, log.held(), threads, folder, multiprocessing.get_start_method(), timeout_seconds))
        if sys.platform != "win32":
            with stop_signals_held():  # or a closed terminal would end it
                resource_tracker.ensure_running()  # starting it later would release the signals held below
        endings.callback(_end_all, children)
        with stop_signals_held():
            for rank in range(count):
                report, child_end = context.Pipe()
                child = context.Process(target=_child, args=(rank, count, stop, child_end))
                child.start()
                child_end.close()
                children.append(child)
                reports.append(report)
                # As an argument, a large plan would make `start` wait for a child that may never read it.
                threading.Thread(target=_send, args=(report, job), daemon=True).start()
        result = _Supervisor(children, reports, timeout_seconds).result(stop)
        for started in children:
            started.join(10)
        return result


def _end_all(children: list[BaseProcess]) -> None:
    for child in children:
        child.kill()
    for child in children:
        child.join()


def _send(pipe: Any, content: bytes) -> None:
    with contextlib.suppress(OSError):  # the supervisor notices a child's death
        pipe.send_bytes(content)


class _Supervisor:
    def __init__(self, children: list[BaseProcess], reports: list[Any], timeout_seconds: float) -> None:
        self._children, self._timeout_seconds = children, timeout_seconds
        self._waiting = dict(enumerate(reports))
        self._result: Any = None
        self._errors: list[Exception] = []
        self._suspended_seconds = [0.0] * len(children)

    def result(self, stop: StopFlag) -> Any:
        self._wait(lambda: bool(self._errors))
        self._wait(lambda: bool(self._causes()), _CAUSE_SECONDS)
        if not self._errors:
            return self._result
        main_hangs = any(isinstance(error, PeerError) and 0 in error.silent for error in self._errors)
        if stop.has_progress and 0 in self._waiting and not main_hangs:
            self._waiting = {0: self._waiting[0]}
            for child in self._children[1:]:
                child.kill()  # which frees the main process, wherever it waits for them
            self._wait(lambda: False, _SAVE_SECONDS)
        raise (self._causes() or self._errors)[0]

    def _causes(self) -> list[Exception]:
        return [error for error in self._errors if not isinstance(error, PeerError) or error.silent]

    def _wait(self, is_enough: Callable[[], bool], seconds: float = float("inf")) -> None:
        deadline = time.monotonic() + seconds
        while self._waiting and not is_enough() and time.monotonic() < deadline:
            ready = multiprocessing.connection.wait(self._waiting.values(), _POLL_SECONDS)
            for rank, report in list(self._waiting.items()):
                if report in ready:
                    self._receive(rank)
                else:
                    self._check_suspended(rank)

    def _receive(self, rank: int) -> None:
        try:
            result, error = self._waiting.pop(rank).recv()
        except (EOFError, OSError):
            result, error = None, _death_of(self._children[rank], rank)
        if error is not None:
            self._errors.append(error)
        elif rank == 0:
            self._result = result

    def _check_suspended(self, rank: int) -> None:
        """The others would notice too, unless they are frozen as well, or it holds the lock of their store."""
        with contextlib.suppress(psutil.Error):
            suspended = psutil.Process(self._children[rank].pid).status() == psutil.STATUS_STOPPED
            self._suspended_seconds[rank] = self._suspended_seconds[rank] + _POLL_SECONDS if suspended else 0.0
        if self._suspended_seconds[rank] > self._timeout_seconds:
            del self._waiting[rank]
            self._errors.append(silence_of([rank], self._timeout_seconds))


def _death_of(child: BaseProcess, rank: int) -> SteadyGANError:
    child.join(5)
    code = child.exitcode or 0
    if code >= 0:
        return SteadyGANError(f"Process {rank} ended unexpectedly, with status {code}.")
    name = signal.Signals(-code).name
    hint = " If the machine ran out of memory, lower --batch-gpu or --gpus." if name == "SIGKILL" else ""
    return SteadyGANError(f"Process {rank} was killed by {name}.{hint}")


def _child(rank: int, count: int, stop: StopFlag, report: Any) -> None:
    follow_parent(stop)
    if sys.platform in _LOOPBACK:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", _LOOPBACK[sys.platform])
    try:
        work, held, threads, folder, start_method, timeout_seconds = pickle.loads(report.recv_bytes())
        multiprocessing.set_start_method(start_method, force=True)  # for this child's own loader workers
        torch.set_num_threads(threads)
        store = dist.FileStore(str(folder / "store"), count)
        gc.freeze()  # all that is loaded stays, so neither collections nor the exit need visit it
        watch = Watch(store, rank, count, lambda error: report.send((None, error)))
        with join(store, watch, rank, count, timeout_seconds) as group, log.holding(held):
            group.stop = stop
            result = work(group)
    except SteadyGANError as error:
        report.send((None, error if isinstance(error, PeerError) else SteadyGANError(str(error))))
    except OSError as error:
        report.send((None, SteadyGANError(f"Process {rank} failed: {describe_os_error(error)}")))
    except Exception:
        report.send((None, RuntimeError(f"Process {rank} failed:\n{traceback.format_exc()}")))
    else:
        report.send((result if rank == 0 else None, None))
        return
    time.sleep(2 * _SAVE_SECONDS)  # until the parent ends all at once; leaving first would set off the others' alarms
