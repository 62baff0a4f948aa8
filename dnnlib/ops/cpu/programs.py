"""Lists of compiled kernels' calls, which are planned once for a shape, and run on PyTorch's own threads.

Work is dealt into lanes, one for each thread. A lane makes all its calls without waiting for another, so the values
that it writes are still in its own core's cache when it reads them.
"""

import ctypes
import functools
import math
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dnnlib.ops.modes import is_eager_cpu

INSTRUCTION_SETS = {"AVX2": ("x86-64-v3", 32), "AVX512": ("x86-64-v4", 64)}  # LLVM's name, and a register's bytes
OFFSET_BITS = 48  # a pointer in a call is its buffer's number, followed by this many bits of offset
CALL_WORDS = 20
NARROWEST = 8  # channels come in multiples of this
FEWEST_VALUES = 1 << 15  # smaller maps would not repay the compiling
Lane = list[list[int]]
_kept = threading.local()


@functools.cache
def is_available() -> bool:
    return torch.backends.cpu.get_cpu_capability() in INSTRUCTION_SETS and torch.__version__ >= "2.10"


def suits(x: Tensor, channels: int | None = None) -> bool:
    """Whether the compiled kernels take these maps [N, C, H, W], or such maps with that many channels."""
    if not is_eager_cpu(x) or x.dtype.itemsize == 2 or not is_available():
        return False
    channels = channels or x.shape[1]
    return channels % NARROWEST == 0 and x.numel() // x.shape[1] * channels >= FEWEST_VALUES


@functools.cache
def _parallel_for() -> Any:
    """From PyTorch's stable C interface, which has it from version 2.10."""
    library = next(path for path in Path(torch.__file__).with_name("lib").glob("*torch_cpu.*") if path.suffix != ".lib")
    function = ctypes.CDLL(str(library)).torch_parallel_for
    function.argtypes = [ctypes.c_int64] * 3 + [ctypes.c_void_p] * 2
    return function


def vector_width(channels: int, dtype: torch.dtype, registers: int = 1) -> int:
    """The most channels that fit into this many registers, and divide them all."""
    return math.gcd(
        channels, registers * INSTRUCTION_SETS[torch.backends.cpu.get_cpu_capability()][1] // dtype.itemsize
    )


class Program:
    """A pointer is an integer here, to which a number of values may be added."""

    def __init__(self, dtype: torch.dtype, threads: int) -> None:
        self.dtype, self.threads = dtype, threads
        self._tables: list[np.ndarray] = []
        self._scratch, self._zeros = 0, np.zeros(0)

    @staticmethod
    def tensor(index: int) -> int:
        """One of those that `run` is given."""
        return (2 + index) << OFFSET_BITS

    def scratch(self, size: int) -> int:
        start, self._scratch = self._scratch, self._scratch + -(-size // 16) * 16  # whole cache lines
        return start

    def zeros(self, size: int) -> int:
        if size > len(self._zeros):
            self._zeros = np.zeros(size)
        return 1 << OFFSET_BITS

    def deal(self, work: range, lane: Callable[[range], Lane]) -> None:
        """Each thread gets the calls for an even part of the work. They start when all earlier calls have ended."""
        parts = min(self.threads, len(work))
        lanes = [lane(work[part * len(work) // parts : (part + 1) * len(work) // parts]) for part in range(parts)]
        table = np.zeros((len(lanes), max(map(len, lanes)), CALL_WORDS), np.int64)
        for lines, calls in zip(table, lanes, strict=True):
            for line, call in zip(lines, calls, strict=False):
                line[: len(call)] = call
        self._tables.append(table)

    @property
    def lanes(self) -> int:
        """Of the work that was dealt last."""
        return len(self._tables[-1])

    def run(self, *tensors: Tensor | None) -> None:
        """They must have the shapes and strides that the program was planned for."""
        from dnnlib.ops.cpu.jit import runner

        assert all(tensor is None or (tensor.is_cpu and tensor.dtype == self.dtype) for tensor in tensors)
        buffers = [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
        starts = [self._room().data_ptr(), self._zeros.ctypes.data, *buffers]
        for table in self._tables:
            context = (ctypes.c_int64 * (2 + len(starts)))(table.ctypes.data, table.shape[1], *starts)
            _parallel_for()(0, len(table), 1, runner(), context)

    def _room(self) -> Tensor:
        """Kept for the thread's next program: blocks this large, of changing sizes, would leave gaps in the heap."""
        size = self._scratch * self.dtype.itemsize
        if not hasattr(_kept, "room") or _kept.room.numel() < size:
            _kept.room = torch.empty(size, dtype=torch.uint8, device="cpu")
        return _kept.room


def planned(plan: Callable[..., object], dtype: torch.dtype, *key: Hashable) -> Program:
    """As `plan(program, *key)` fills it, which it does once for each key, type and number of threads."""
    return _planned(plan, dtype, torch.get_num_threads(), key)


@functools.lru_cache(1024)
def _planned(plan: Callable[..., object], dtype: torch.dtype, threads: int, key: tuple[Hashable, ...]) -> Program:
    plan(program := Program(dtype, threads), *key)
    return program
