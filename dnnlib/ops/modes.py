"""Switches that tell the tuned ops which work they may leave out."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class _Modes:
    # Not thread-local: on a GPU, backward runs on another thread.
    fixed_shapes: bool = False
    inputs_only: bool = False
    stock_ops: bool = False
    fused_kernels: bool = False


_modes = _Modes()


@contextlib.contextmanager
def _switched(name: str, on: bool = True) -> Iterator[None]:
    before = getattr(_modes, name)
    setattr(_modes, name, on)
    try:
        yield
    finally:
        setattr(_modes, name, before)


def fixed_shapes() -> contextlib.AbstractContextManager[None]:
    """Take the path that GPUs take, on which no op looks at a value. Tracing needs it."""
    return _switched("fixed_shapes")


def stock_ops() -> contextlib.AbstractContextManager[None]:
    """Make the networks' ops plain PyTorch, as `torch.func` needs: no custom derivative, mutation or look at values."""
    return _switched("stock_ops")


def wants_stock_ops() -> bool:
    return _modes.stock_ops


def fused_kernels(on: bool = True) -> contextlib.AbstractContextManager[None]:
    """Use the Triton kernels, except inside `stock_ops`."""
    return _switched("fused_kernels", on)


def wants_fused_kernels() -> bool:
    return _modes.fused_kernels and not _modes.stock_ops


def is_eager_cpu(tensor: Tensor) -> bool:
    return tensor.is_cpu and not (_modes.fixed_shapes or _modes.stock_ops)


def channels_last(tensor: Tensor) -> Tensor:
    """With stock ops the layout stays as it is, because `vmap` refuses memory formats."""
    return tensor if _modes.stock_ops else tensor.contiguous(memory_format=torch.channels_last)


def as_kernel(weight: Tensor) -> Tensor:
    """From macOS 15, a convolution on `mps` reads its weights as if they were contiguous: pytorch/pytorch#192212."""
    return weight.contiguous() if weight.is_mps else weight


def input_gradient(output: Tensor, source: Tensor) -> Tensor:
    return input_gradients([output], [source])[0]


def input_gradients(outputs: Sequence[Tensor], sources: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """The differentiable gradients of the sum of all outputs; weight gradients on the way are not computed."""
    with _switched("inputs_only"):
        return torch.autograd.grad([output.sum() for output in outputs], sources, create_graph=True)


def wants_weight_gradients() -> bool:
    return not _modes.inputs_only


def widened(tensor: Tensor) -> Tensor:
    """In fp32 if this CPU lacks kernels for the tensor's 16-bit type; its fallbacks are far slower.

    Rounding the result afterwards gives what 16-bit hardware gives, which also sums in fp32.
    """
    lacks_kernels = tensor.dtype.itemsize == 2 and tensor.is_cpu and not _cpu_has_kernels(tensor.dtype)
    return tensor.float() if lacks_kernels else tensor


def widened_for_upsampling(tensor: Tensor) -> Tensor:
    """In fp32 on every CPU: oneDNN's depthwise transposed convolution is some ten times slower in bf16."""
    return tensor.float() if tensor.dtype.itemsize == 2 and is_eager_cpu(tensor) else widened(tensor)


@functools.cache
def _cpu_has_kernels(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    if dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return bool(torch.ops.mkldnn._is_mkldnn_fp16_supported())
