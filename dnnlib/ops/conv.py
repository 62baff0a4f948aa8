"""Channels-last convolutions whose second derivatives are ordinary convolutions too."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.ops.cpu import patches, programs, sparse
from dnnlib.ops.modes import as_kernel, channels_last, wants_stock_ops, wants_weight_gradients, widened
from dnnlib.shared_cpu import threads_apart

# Where each method starts to win on an AVX2 CPU. Fixed, not timed at run time: a resumed run must round alike.
WINOGRAD_PIXELS, PATCH_CHANNELS = 128, 32  # the pixels are those of the smaller side, for each thread
WINOGRAD_FILTERS = {(3, 1), (3, 2), (4, 2), (5, 2)}  # sizes and strides
MOST_GRADIENT_BYTES = 1 << 26  # each thread has its own sum of a weight's gradient, of four times the weight's size


class Geometry(NamedTuple):
    stride: int
    padding: int
    transposed: bool
    groups: int = 1


def conv2d(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int = 1, padding: int = 0, groups: int = 1
) -> Tensor:
    """weight: [out, in / groups, k, k]. The stride must use up the padded input exactly."""
    if weight.shape[2:] == (1, 1) and stride == 1 and padding == 0 and groups == 1:
        return _pointwise(x, weight.flatten(1), bias)
    if any((side + 2 * padding - k) % stride for side, k in zip(x.shape[2:], weight.shape[2:], strict=True)):
        raise ValueError(f"stride {stride} leaves part of a {tuple(x.shape[2:])} input unused")
    return _convolution(x, weight, bias, Geometry(stride, padding, False, groups))


def conv_transpose2d(x: Tensor, weight: Tensor, stride: int = 1, padding: int = 0) -> Tensor:
    """weight: [in, out, k, k]."""
    return _convolution(x, weight, None, Geometry(stride, padding, True))


def mix_channels(x: Tensor, matrices: Tensor, bias: Tensor) -> Tensor:
    """A 1×1 convolution with each sample's own weights. matrices: [N, in, out]."""
    count, _, height, width = x.shape
    pixels, matrices = widened(x).permute(0, 2, 3, 1).flatten(1, 2), widened(matrices)  # [N, HW, in]
    mixed = torch.baddbmm(widened(bias), pixels, matrices)
    return mixed.to(x.dtype).view(count, height, width, -1).permute(0, 3, 1, 2)


def _pointwise(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    pixels = widened(x).permute(0, 2, 3, 1)  # [N, H, W, in]
    mixed = F.linear(pixels, widened(weight), None if bias is None else widened(bias))
    return mixed.permute(0, 3, 1, 2).to(x.dtype)


def _prepared(tensor: Tensor) -> Tensor:
    return channels_last(widened(tensor))


def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    if wants_stock_ops():
        return _convolve(widened(x), widened(weight), None if bias is None else widened(bias), geometry).to(x.dtype)
    return _Convolution.apply(x, weight, bias, geometry)


class _Convolution(torch.autograd.Function):
    """PyTorch's own double backward swaps batch and channels and convolves with image-sized kernels."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        ctx.geometry = geometry
        wide_x, wide_bias = _prepared(x), None if bias is None else widened(bias)
        if not _suits_winograd(wide_x, weight, geometry):
            return _convolve(wide_x, _prepared(weight), wide_bias, geometry).to(x.dtype)
        y = _sweep(wide_x, weight, geometry, True, None)[0]
        return (y if wide_bias is None else y.add_(wide_bias[:, None, None])).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        back = ctx.geometry._replace(transposed=not ctx.geometry.transposed)
        x_grad = weight_grad = bias_grad = None
        if ctx.needs_input_grad[1] and wants_weight_gradients():
            wide_grad, wide_x = _prepared(grad), _prepared(x)
            sums_fit = 4 * weight.nbytes * torch.get_num_threads() <= max(MOST_GRADIENT_BYTES, 2 * grad.nbytes)
            if sums_fit and _suits_winograd(wide_grad, weight, back):
                x_grad, weight_grad = _sweep(wide_grad, weight, back, ctx.needs_input_grad[0], wide_x)
            else:
                source, result = (wide_x, wide_grad) if back.transposed else (wide_grad, wide_x)
                weight_grad = _weight_gradient(source, result, _prepared(weight), back)
        if ctx.needs_input_grad[2] and wants_weight_gradients():
            bias_grad = grad.sum((0, 2, 3))
        if ctx.needs_input_grad[0] and x_grad is None:
            x_grad = _Convolution.apply(grad, weight, None, back)
        return x_grad, weight_grad, bias_grad, None  # autograd rounds each to its input's type


def _suits_winograd(x: Tensor, weight: Tensor, geometry: Geometry) -> bool:
    size, (stride, padding, transposed, groups) = weight.shape[2], geometry
    if (size, stride) not in WINOGRAD_FILTERS or weight.shape[3] != size or padding >= size or groups > 1:
        return False
    if torch.is_grad_enabled() or not programs.suits(x) or any(side % programs.NARROWEST for side in weight.shape[:2]):
        return False
    return x.numel() // x.shape[1] // (1 if transposed else stride**2) >= WINOGRAD_PIXELS * torch.get_num_threads()


def _sweep(x: Tensor, weight: Tensor, geometry: Geometry, convolves: bool, partner: Tensor | None) -> tuple[Any, Any]:
    from dnnlib.ops.cpu import winograd  # only x86 machines have llvmlite

    return winograd.sweep(x, widened(weight), *geometry[:3], convolves, partner)


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    convolve = F.conv_transpose2d if geometry.transposed else F.conv2d
    return convolve(x, as_kernel(weight), bias, geometry.stride, geometry.padding, groups=geometry.groups)


def _weight_gradient(source: Tensor, result_grad: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    """Of the untransposed convolution from `source` to a result.

    oneDNN's channels-last kernel for this falls to a third of its forward speed once a layer outgrows the cache.
    Our own matrix products stand in for it on a CPU, but they record no graph.
    """
    stride, padding, _, groups = geometry
    pixels, grads, channels = source.permute(0, 2, 3, 1), result_grad.permute(0, 2, 3, 1), min(weight.shape[:2])
    if channels >= PATCH_CHANNELS and groups == 1 and sparse.suits(source) and not torch.is_grad_enabled():
        padded = F.pad(pixels, (0, 0, *[padding] * 4)) if padding else pixels
        return patches.weight_gradient(padded, grads, weight.shape[2], stride).permute(0, 3, 1, 2)
    weight, layout = as_kernel(weight), ([stride] * 2, [padding] * 2, [1, 1], False, [0, 0], groups)
    spins = source.is_cpu and source.dtype.itemsize == 2  # oneDNN has barriers of its own there
    with threads_apart(torch.get_num_threads() if spins else 1):
        return torch.ops.aten.convolution_backward(result_grad, source, weight, None, *layout, [False, True, False])[1]
