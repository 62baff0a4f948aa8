"""Derivatives of any order for a linear op: it and its adjoint are each other's gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def linear(function: Callable[..., Any], adjoint: Callable[..., Any], *tensors: Tensor) -> Any:
    """`function(*tensors)`. Each of the two takes tensors like the other's results, and neither records a graph."""
    return _Linear.apply(function, adjoint, *tensors)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], adjoint: Callable[..., Any], *tensors: Tensor) -> Any:
        ctx.reversed = adjoint, function
        return function(*tensors)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        found = linear(*ctx.reversed, *grads)
        return None, None, *(found if isinstance(found, tuple) else [found])
