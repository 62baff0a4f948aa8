"""Choosing a device and a precision."""

from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from dnnlib.cards import card_problem, has_cuda
from dnnlib.errors import SteadyGANError
from dnnlib.log import warn

Nest = TypeVar("Nest")
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "fp64": torch.float64}


@dataclass(frozen=True)
class Placement:
    device: torch.device
    precision: str = "fp32"

    @property
    def dtype(self) -> torch.dtype:
        """Of weights, state, draws and reductions."""
        return torch.promote_types(DTYPES[self.precision], torch.float32)

    @property
    def activation_dtype(self) -> torch.dtype:
        return DTYPES[self.precision]


def choose_device(wanted: str | None) -> str:
    """A device type. None and "auto" take the best one at hand, and warn of a card that they pass over."""
    present: dict[str, Any] = {"cuda": has_cuda, "mps": torch.backends.mps.is_available, "cpu": torch.cpu.is_available}
    if wanted is None or wanted == "auto":
        if problem := card_problem():
            warn(f"this runs on the CPU, which is far slower. {problem}", public=True)
            return "cpu"
        return next(name for name, is_present in present.items() if is_present())
    if wanted not in present:
        raise SteadyGANError(f"The device must be auto, cpu, cuda or mps, not {wanted!r}.")
    if wanted == "cuda":
        check_card(0)
    if not present[wanted]():
        raise SteadyGANError(f"PyTorch {torch.__version__} finds no {wanted} device here. Use --device=cpu.")
    return wanted


def check_card(index: int) -> None:
    if problem := card_problem(index):
        raise SteadyGANError(problem)


def choose_precision(device_type: str) -> str:
    if device_type == "cuda":
        capability = torch.cuda.get_device_capability()
        return "bf16" if capability >= (8, 0) else "fp16" if capability >= (7, 0) else "fp32"
    return "bf16" if device_type == "cpu" and _cpu_has_bf16() else "fp32"


def _cpu_has_bf16() -> bool:
    # oneDNN also offers bf16 on older AVX-512 chips, but emulates it there.
    if not torch.backends.mkldnn.is_available():
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return bool(torch.cpu._is_avx512_bf16_supported())


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"cuda ({torch.cuda.get_device_name(device)})"
    threads = torch.get_num_threads()
    return f"cpu ({threads} thread{'s' * (threads > 1)} per process)" if device.type == "cpu" else device.type


def synchronize(device: torch.device) -> None:
    if device.type in ("cuda", "mps"):
        torch.accelerator.synchronize(device)


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """From the host. A plain copy to a CUDA card would wait for all the work that is queued there."""
    if device.type == "cuda":
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def like(values: Tensor, other: Tensor) -> Tensor:
    """From the host to the other's type and device."""
    return to_device(values.to(other.dtype), other.device)


def to_host(nest: Nest, device: torch.device) -> Nest:
    """Every tensor in some tuples and dictionaries, for a single wait."""
    queued = device.type == "cuda"
    copies = tree_map_only(Tensor, lambda values: values.to("cpu", non_blocking=queued), nest)
    if queued:
        synchronize(device)
    return copies
