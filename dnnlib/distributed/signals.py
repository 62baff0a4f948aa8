"""Turning signals into a request to stop, and ending with one's parent."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from types import FrameType

import psutil

from dnnlib.errors import SteadyGANError

# From terminals, and from schedulers ahead of a time limit. Each would otherwise end the process on the spot.
_NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGALRM", "SIGBREAK"
STOP_SIGNALS = tuple(signal.Signals[name] for name in _NAMES if hasattr(signal, name))
_ECHO_SECONDS = 0.05  # a wrapper such as `timeout` passes on a signal that we have already had


class StopFlag(ctypes.Structure):
    """It may live in shared memory."""

    _fields_ = (
        ("value", ctypes.c_int),  # 0, or the number of the signal that asks for a stop
        ("has_progress", ctypes.c_bool),  # until then, a stop has nothing to wait for
    )


class StoppedAtStart(BaseException):
    """Like KeyboardInterrupt, it can be raised anywhere."""


class StoppedError(SteadyGANError):
    """Work that a stop does not wait for."""


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Only the main thread can set handlers, so in another this does nothing."""
    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if in_main}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def catch_stop_signals(flag: StopFlag) -> contextlib.AbstractContextManager[None]:
    """Record a signal in `flag`. A SIGINT after that raises KeyboardInterrupt."""
    first_at: float | None = None

    def record(number: int, _frame: FrameType | None) -> None:
        nonlocal first_at
        if first_at is not None:
            if number == signal.SIGINT and time.monotonic() - first_at > _ECHO_SECONDS:
                raise KeyboardInterrupt
            return
        flag.value, first_at = flag.value or number, time.monotonic()
        if not flag.has_progress:
            raise StoppedAtStart
        again = "A second Ctrl-C" if number == signal.SIGINT else "Ctrl-C"
        with contextlib.suppress(OSError):  # not print, which a signal can interrupt in mid-call
            os.write(2, f"\nSaving and stopping. {again} stops at once, and skips the save.\n".encode())

    return handling(filter(_is_ours, STOP_SIGNALS), record)


def _is_ours(number: int) -> bool:
    """Not one that `nohup` ignores, or that the program around us has a use for."""
    return number in (signal.SIGINT, signal.SIGTERM) or signal.getsignal(number) == signal.SIG_DFL


@contextlib.contextmanager
def stop_signals_held() -> Iterator[None]:
    """Children started inside begin with the signals held too, until they call `follow_parent`."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def exit_with(pid: int) -> None:
    """From now on, exit at once when that process is gone."""

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def follow_parent(flag: StopFlag | None = None) -> None:
    """For a child: leave stopping to the parent, and exit at once when it is gone, however it went.

    Terminals and schedulers signal every process of a job, and a child that died of that would take
    the step, and the save after it, along.
    """
    for number in STOP_SIGNALS:
        if flag is not None and number != signal.SIGINT and _is_ours(number):
            signal.signal(number, lambda number, _frame: setattr(flag, "value", flag.value or number))
        else:
            signal.signal(number, signal.SIG_IGN)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    if (parent := multiprocessing.parent_process()) and parent.pid:
        exit_with(parent.pid)
