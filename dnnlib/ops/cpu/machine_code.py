"""From LLVM's instructions to code that this process can call. It is kept on disk, so only a first use compiles."""

import contextlib
import functools
import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import torch
from llvmlite import binding

from dnnlib.errors import SteadyGANError
from dnnlib.files import atomic_write, cache_folder
from dnnlib.ops.cpu.programs import INSTRUCTION_SETS

_DIGEST_BYTES = 32
_lock = threading.Lock()


def function_address(key: object, write: Callable[[str], str]) -> int:
    """`write` gives the instructions of a function with the name that it is given. `key` says which they are."""
    with _lock:
        machine, engine, origin = _compiler()
        name = "kernel_" + hashlib.sha256(f"{origin} {key!r}".encode()).hexdigest()[:32]
        if not engine.get_function_address(name):
            path = cache_folder("kernels") / name
            code = _read(path)
            if code is None:
                _keep(path, code := _compile(write(name), machine))
            engine.add_object_file(binding.ObjectFileRef.from_data(code))
            engine.finalize_object()
        return int(engine.get_function_address(name))


@functools.cache
def _compiler() -> tuple[Any, Any, str]:
    """With all else that machine code depends on: the target, LLVM's version, and the source of the ops."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    cpu = INSTRUCTION_SETS[torch.backends.cpu.get_cpu_capability()][0]
    machine = binding.Target.from_default_triple().create_target_machine(cpu, opt=2, jit=True)
    source = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))
    origin = f"{machine.triple} {cpu} {llvmlite.__version__} {source.hexdigest()}"
    return machine, binding.create_mcjit_compiler(binding.parse_assembly(""), machine), origin


def _compile(instructions: str, machine: Any) -> bytes:
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()  # puts variables into registers; the kernels need no other pass
    with (
        binding.parse_assembly(instructions) as module,
        binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()) as builder,
    ):
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        passes.run(module, builder)
        return bytes(machine.emit_object(module))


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
