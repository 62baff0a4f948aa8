"""Long work on a thread of its own, with progress, which can be cancelled."""

import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from dnnlib.errors import SteadyGANError, describe_memory_error, describe_os_error, is_out_of_memory

T = TypeVar("T")


class _CancelledError(Exception):
    pass


def explain(error: BaseException) -> str:
    """For the page. What nobody expected also goes to the terminal."""
    if isinstance(error, SteadyGANError):
        return str(error)
    if isinstance(error, OSError):
        return describe_os_error(error)
    if is_out_of_memory(error):
        return describe_memory_error(error)
    traceback.print_exception(error)
    return f"The studio met a fault of its own ({type(error).__name__}). Its terminal has the details."


class Job:
    def __init__(self, number: int, kind: str, total: int, work: Callable[["Job"], str]) -> None:
        """`work` returns the name of the file that it made."""
        self._facts = {"number": number, "kind": kind, "total": total}
        self._done, self._end = 0, {"state": "running"}
        self._cancelled = threading.Event()
        self.preview: Callable[[], np.ndarray] | None = None
        self._thread = threading.Thread(target=self._run, args=(work,))
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._end["state"] == "running"

    def counted(self, steps: Iterable[T]) -> Iterator[T]:
        for step in steps:
            if self._cancelled.is_set():
                raise _CancelledError
            self._done += 1
            yield step

    def cancel(self) -> None:
        self._cancelled.set()

    def wait(self) -> None:
        self._thread.join()

    def status(self) -> dict[str, Any]:
        return self._facts | {"done": self._done} | self._end

    def _run(self, work: Callable[["Job"], str]) -> None:
        try:
            self._end = {"state": "done", "result": work(self)}
        except _CancelledError:
            self._end = {"state": "cancelled"}
        except Exception as error:
            self._end = {"state": "failed", "message": explain(error)}
