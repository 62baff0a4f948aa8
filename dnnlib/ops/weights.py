"""Getting weights ready for use, in few launches and few passes over them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dnnlib.ops.cpu import programs
from dnnlib.ops.modes import is_eager_cpu, wants_stock_ops


def scaled(uses: Sequence[tuple[Tensor, float, torch.dtype]]) -> list[Tensor]:
    """Each tensor times its gain, in its type."""
    if wants_stock_ops():
        return [(tensor * gain).to(dtype) for tensor, gain, dtype in uses]
    tensors, gains, dtypes = zip(*uses, strict=True)
    return list(_Scaled.apply(gains, dtypes, *tensors))


class _Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gains: Sequence[float], dtypes: Sequence[torch.dtype], *tensors: Tensor) -> tuple[Any, ...]:
        ctx.gains, ctx.dtypes = gains, [tensor.dtype for tensor in tensors]
        ctx.set_materialize_grads(False)
        wide = _cast(tensors, [torch.promote_types(dtype, torch.float32) for dtype in ctx.dtypes])
        results = _cast(torch._foreach_mul(wide, gains), dtypes)
        ctx.mark_non_differentiable(
            *(r for r, needed in zip(results, ctx.needs_input_grad[2:], strict=True) if not needed)
        )
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        uses = [use for use in zip(grads, ctx.gains, ctx.dtypes, strict=True) if use[0] is not None]
        found = iter(scaled(uses) if uses else ())  # type: ignore[arg-type]
        return None, None, *(None if grad is None else next(found) for grad in grads)


def _cast(tensors: Sequence[Tensor], dtypes: Sequence[torch.dtype]) -> list[Tensor]:
    results, copies = list(tensors), defaultdict(list)
    for index, (tensor, dtype) in enumerate(zip(tensors, dtypes, strict=True)):
        if tensor.dtype != dtype:
            results[index] = torch.empty_like(tensor, dtype=dtype)
            copies[tensor.dtype, dtype].append(index)
    for alike in copies.values():
        torch._foreach_copy_([results[index] for index in alike], [tensors[index] for index in alike])
    return results


def with_squares(weight: Tensor, dtype: torch.dtype, transposed: bool) -> tuple[Tensor, Tensor]:
    """A weight [out, in, k, k] as its convolution reads it, and its sums of squares [out, in]."""
    if not wants_stock_ops():
        return _WithSquares.apply(weight, dtype, transposed)
    return (weight.transpose(0, 1) if transposed else weight).to(dtype), weight.square().sum((2, 3))


class _WithSquares(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, dtype: torch.dtype, transposed: bool) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(weight)
        ctx.transposed = transposed
        ordered = weight.transpose(0, 1) if transposed else weight.view_as(weight)
        if programs.suits(weight):
            from dnnlib.ops.cpu.squares import sum_squares  # only x86 machines have llvmlite

            return ordered.to(dtype), sum_squares(weight)
        if is_eager_cpu(weight):  # its convolutions take any layout, and its `vector_norm` is slow
            return ordered.to(dtype), weight.square().sum((2, 3))
        squares = torch.linalg.vector_norm(weight, dim=(2, 3)).square_()
        return ordered.to(dtype).contiguous(memory_format=torch.channels_last), squares

    @staticmethod
    def backward(ctx: Any, grad: Tensor, squares_grad: Tensor) -> tuple[Tensor | None, ...]:
        (weight,) = ctx.saved_tensors
        grad = grad.transpose(0, 1) if ctx.transposed else grad
        total = None if torch.is_grad_enabled() else torch.empty_like(weight)  # in the weight's layout
        return torch.addcmul(grad, weight, squares_grad[:, :, None, None], value=2, out=total), None, None
