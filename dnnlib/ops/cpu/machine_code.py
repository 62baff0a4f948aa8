"""From LLVM's instructions to code that this process can call. It is kept on disk, so only a first use compiles.

LLVM would take 60 MiB of this process for good, so it runs in one of its own, and only while there is work for it.
"""

import contextlib
import ctypes
import functools
import hashlib
import json
import mmap
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import llvmlite
import torch

from dnnlib.errors import SteadyGANError
from dnnlib.files import atomic_write, cache_folder
from dnnlib.ops.cpu.programs import INSTRUCTION_SETS

IDLE_SECONDS = 2.0  # after which the compiler ends
_DIGEST_BYTES = 32
_lock = threading.Lock()
_pages: list[mmap.mmap] = []  # they must outlive every call
_compilers: dict[int, tuple["subprocess.Popen[str]", threading.Timer]] = {}  # by process, since a fork needs its own


def function_address(key: object, write: Callable[[], str]) -> int:
    """`write` gives the instructions of one function, named `kernel`. `key` says which they are."""
    cpu = INSTRUCTION_SETS[torch.backends.cpu.get_cpu_capability()][0]
    path = cache_folder("kernels") / hashlib.sha256(f"{_origin()} {cpu} {key!r}".encode()).hexdigest()[:32]
    if (code := _read(path)) is None:
        _keep(path, code := _compile(write(), cpu))
    return _executable(code)


@functools.cache
def _origin() -> str:
    """What else machine code depends on: the system, LLVM's version, and the source of the ops."""
    source = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))
    return f"{sys.platform} {llvmlite.__version__} {source.hexdigest()}"


def _compile(instructions: str, cpu: str) -> bytes:
    with _lock:
        # Taken off the list while it works: after an interruption, its answer must not pass for another kernel's.
        compiler = _compilers.pop(os.getpid())[0] if os.getpid() in _compilers else _start_compiler(cpu)
        assert compiler.stdin and compiler.stdout
        print(json.dumps(instructions), file=compiler.stdin, flush=True)
        if not (answer := compiler.stdout.readline()).endswith("\n"):
            raise SteadyGANError("A CPU kernel did not compile. ATEN_CPU_CAPABILITY=default runs without them.")
        timer = threading.Timer(IDLE_SECONDS, _end_compiler)
        timer.daemon, _compilers[os.getpid()] = True, (compiler, timer)
        timer.start()
    return bytes.fromhex(answer)


def _start_compiler(cpu: str) -> "subprocess.Popen[str]":
    """Out of Ctrl-C's reach, since the step that waits for it must finish. It ends when its input does."""
    return subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("compiler.py")), cpu],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _end_compiler() -> None:
    with _lock:
        compiler, timer = _compilers.get(os.getpid(), (None, None))
        if compiler and timer is threading.current_thread():  # otherwise there has been more work since
            del _compilers[os.getpid()]
            compiler.kill()
            compiler.communicate()


def _executable(code: bytes) -> int:
    """The address of a copy that can be run, and no longer written."""
    if sys.platform == "win32":
        system, committed, writable, runnable = ctypes.WinDLL("kernel32"), 0x3000, 0x04, 0x20
        system.VirtualAlloc.restype = ctypes.c_void_p
        start = system.VirtualAlloc(None, len(code), committed, writable)
        ctypes.memmove(start, code, len(code))
        is_allowed = system.VirtualProtect(ctypes.c_void_p(start), len(code), runnable, ctypes.byref(ctypes.c_ulong()))
    else:
        _pages.append(page := mmap.mmap(-1, len(code), mmap.MAP_PRIVATE))
        page.write(code)
        start = ctypes.addressof(ctypes.c_char.from_buffer(page))
        is_allowed = not ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), len(code), mmap.PROT_READ | mmap.PROT_EXEC)
    if not is_allowed:
        raise SteadyGANError("This system forbids compiled CPU kernels. ATEN_CPU_CAPABILITY=default runs without them.")
    return int(start)


def _read(path: Path) -> bytes | None:
    """None if it is missing or damaged."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == _digest(path, stored[_DIGEST_BYTES:]):
            return stored[_DIGEST_BYTES:]
    return None


def _keep(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError, SteadyGANError):  # then the next process compiles it again
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(_digest(path, code) + code)


def _digest(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()
