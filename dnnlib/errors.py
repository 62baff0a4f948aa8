"""Failures that a user can cause, and mend."""

import errno
import importlib
from collections.abc import Sequence
from types import ModuleType


class SteadyGANError(Exception):
    """Its message names the cause and the fix, and is shown without a traceback."""


class BadArgumentError(SteadyGANError, TypeError):
    """An argument of the Python API will not do."""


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
