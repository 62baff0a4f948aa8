"""Failures that a user can cause, and mend."""

import errno
import importlib
from collections.abc import Sequence
from types import ModuleType

_FULL = (
    *("out of memory", "can't allocate memory", "not enough memory", "bad_alloc"),
    *("ALLOC_FAILED", "ALLOCATION_FAILED"),  # cuBLAS and cuDNN 8; cuDNN 9
    "was unable to find an engine",  # PyTorch's words when no cuDNN plan gets its workspace
)


class SteadyGANError(Exception):
    """Its message names the cause and the fix, and is shown without a traceback."""


class BadArgumentError(SteadyGANError, TypeError):
    """An argument of the Python API will not do."""


def is_out_of_memory(error: BaseException) -> bool:
    """It imports nothing, since PyTorch itself may not have fitted."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    # The first is all that oneDNN says when a ulimit leaves no room for its generated code.
    is_full = str(error) == "could not create a primitive" or any(sign in str(error) for sign in _FULL)
    return isinstance(error, RuntimeError) and is_full


def describe_memory_error(error: BaseException, remedies: Sequence[str] = ()) -> str:
    on_gpu = any(name in str(error) for name in ("CUDA", "CUBLAS", "CUDNN", "MPS"))
    last = "use --device=cpu" if on_gpu else "raise any limit on this process's memory"
    ways = ", ".join([*remedies, "close other programs"])
    return f"Out of {'GPU ' if on_gpu else ''}memory. To make room, {ways}, or {last}."


def describe_os_error(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{place}the disk is full. What was saved before is intact; free some space and try again."
    return f"{place}{error.strerror or error}"


def first_line(error: BaseException) -> str:
    """Libraries' messages may run to pages."""
    return str(error).strip().partition("\n")[0].rstrip(".:") or type(error).__name__


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SteadyGANError(
            f"{purpose} needs the '{extra}' extra ({error}). In the SteadyGAN folder, run: pip install \".[{extra}]\""
        ) from None
