"""What comes between two convolutions: scale, noise, bias, leaky ReLU and clamp, and the steps that fuse with them."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.ops import fir
from dnnlib.ops.conv import mix_channels
from dnnlib.ops.cpu import programs
from dnnlib.ops.fused import activation as fused
from dnnlib.ops.modes import is_eager_cpu, wants_fused_kernels, wants_stock_ops, wants_weight_gradients

SLOPE = fused.SLOPE
GAIN = math.sqrt(2)  # keeps the variance; callers fold it into their weights and biases


class Readers(NamedTuple):
    """What is made of a layer's result."""

    dtype: torch.dtype | None  # of its maps; None if nothing reads them
    style: Tensor | None = None  # [N, C], by which they are multiplied
    to_colours: Tensor | None = None  # [colours, N, C]
    colour_bias: Any = None  # [colours]

    def read(self, y: Tensor) -> tuple[Any, Any]:
        """The maps, and the colours [N, colours, H, W]. What is not asked for is None."""
        maps = colours = None
        if self.dtype:
            maps = y.to(self.dtype)
            maps = maps if self.style is None else maps * self.style.to(self.dtype)[:, :, None, None]
        if self.to_colours is not None:
            matrices = self.to_colours.permute(1, 2, 0).to(y.dtype)
            colours = mix_channels(y, matrices, self.colour_bias.to(y.dtype)).to(self.to_colours.dtype)
        return maps, colours


def activate(
    x: Tensor,
    bias: Tensor | None = None,
    clamp: float = 0.0,
    *,
    scale: Tensor | None = None,
    noise: Tensor | None = None,
    overwrite: bool = False,
) -> Tensor:
    """Of x · scale + noise + bias. x: [N, C, H, W]; scale: [N, C, 1, 1]; noise: [N or 1, 1, H, W]; bias: [C].

    A clamp of 0 is none. `overwrite` promises that nothing reads x again, not even a backward pass.
    """
    if wants_fused_kernels() and scale is None and noise is None:
        return activate_fused(fused.Operands(x, bias=bias), clamp, x.dtype)[0]
    if not wants_stock_ops():
        return _Activate.apply(x, scale, noise, bias, clamp, overwrite and is_eager_cpu(x))
    x = x if scale is None else x * scale
    x = x if noise is None else x + noise
    y = F.leaky_relu(x if bias is None else x + bias.view(-1, 1, 1), SLOPE)
    return y.clamp(-clamp, clamp) if clamp else y


def has_kernel(x: Tensor, channels: int | None = None) -> bool:
    """Whether `activate_fused` takes these maps, or such maps with that many channels."""
    return wants_fused_kernels() or programs.suits(x, channels)


def activate_fused(
    operands: fused.Operands,
    clamp: float,
    dtype: torch.dtype | None,
    blur: fused.Blur = "none",
    residual: Tensor | None = None,
) -> tuple[Any, Any]:
    """By Triton's kernels, or else by the CPU's compiled ones, which neither filter nor change the type."""
    if wants_fused_kernels():
        return fused.activate(operands, clamp, dtype, blur=blur, residual=residual)
    from dnnlib.ops.cpu.activation import kernels  # only x86 machines have llvmlite

    if blur == "before":
        operands = operands._replace(x=fir.blur(operands.x, padding=1, gain=4))
    maps, colours = fused.activate(operands, clamp, dtype, residual=residual, kernels=kernels)
    return dtype and (fir.blur(maps, padding=2) if blur == "after" else maps).to(dtype), colours


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        scale: Tensor | None,
        noise: Tensor | None,
        bias: Tensor | None,
        clamp: float,
        overwrite: bool,
    ) -> Tensor:
        shift = None if bias is None else bias.view(-1, 1, 1)
        if scale is not None:
            y = x * scale if shift is None else torch.addcmul(shift, x, scale)
        else:
            y = x if shift is None else x + shift
        if noise is not None:
            y = x + noise if y is x else y.add_(noise)
        if y is x and overwrite:
            y = x.data  # hidden from autograd, which would copy the gradient of a view that was changed
        y = F.leaky_relu(y, SLOPE, inplace=y is not x)
        # Rounded as the clamp rounds it, so that backward recognises the clamped values.
        ctx.clamp = clamp if y.dtype.itemsize > 2 else _rounded(clamp, y.dtype)
        if clamp and is_eager_cpu(y) and _is_within(y, ctx.clamp):
            ctx.clamp = 0  # the usual case, and it saves backward a pass
        if ctx.clamp:
            y.clamp_(-ctx.clamp, ctx.clamp)
        ctx.save_for_backward(y, x if ctx.needs_input_grad[1] else None, scale)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        y, x, scale = ctx.saved_tensors
        y = y.detach()  # the slope is piecewise constant: nothing flows back into y
        grad = torch.ops.aten.leaky_relu_backward(grad, y, SLOPE, True)
        if ctx.clamp:
            grad = torch.ops.aten.hardtanh_backward(grad, y, -ctx.clamp, ctx.clamp)
        wants_noise, wants_bias = (needed and wants_weight_gradients() for needed in ctx.needs_input_grad[2:4])
        noise_grad = grad.sum(1, keepdim=True) if wants_noise else None
        bias_grad = grad.sum((0, 2, 3)) if wants_bias else None
        scale_grad = None if x is None else (grad * x).sum((2, 3), keepdim=True)
        if scale is not None:
            grad = grad * scale if torch.is_grad_enabled() else grad.mul_(scale)
        return grad, scale_grad, noise_grad, bias_grad, None, None


def _is_within(y: Tensor, limit: float) -> bool:
    lowest, highest = torch.aminmax(y.permute(0, 2, 3, 1))  # in memory order, or it would copy
    return -limit < lowest.item() and highest.item() < limit


def _rounded(value: float, dtype: torch.dtype) -> float:
    spacing = torch.finfo(dtype).eps * 2.0 ** (math.frexp(value)[1] - 1)
    return round(value / spacing) * spacing
