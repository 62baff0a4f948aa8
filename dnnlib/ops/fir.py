"""Low-pass filtering and 2× resampling with the (1, 3, 3, 1) filter and zero padding."""

from functools import cache, partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.ops.cpu import programs, sparse
from dnnlib.ops.fused import fir as fused
from dnnlib.ops.linear import linear
from dnnlib.ops.modes import channels_last, wants_fused_kernels, wants_stock_ops, widened, widened_for_upsampling

TAPS = (1, 3, 3, 1)
LONGEST_DENSE_SIDE = 128  # up to here, plain matrix products double a planar picture fastest
MOST_SPARSE_VALUES = 3 << 20  # beyond the cache, a second pass costs memory and gains no time


def blur(x: Tensor, padding: int, gain: float = 1.0) -> Tensor:
    return fused.blur(x, padding, gain) if wants_fused_kernels() else _filter(x, 1, padding, False, gain)


def halve(x: Tensor) -> Tensor:
    return fused.halve(x) if wants_fused_kernels() else _filter(x, 2, 1, False, 1.0)


def double(x: Tensor) -> Tensor:
    return fused.double(x) if wants_fused_kernels() else _filter(x, 2, 1, True, 4.0)


def with_halved(x: Tensor) -> tuple[Tensor, Tensor]:
    """x and `halve(x)`, for a residual block."""
    return fused.with_halved(x) if wants_fused_kernels() else (x, halve(x))


def add_doubled(detail: Tensor, picture: Tensor) -> Tensor:
    """For the few channels of a picture."""
    if wants_fused_kernels():  # as planes of one channel, so that channels-last is planar
        return fused.double(picture.flatten(0, 1)[:, None], detail.flatten(0, 1)[:, None]).view(detail.shape)
    if sparse.suits(picture) and max(picture.shape[2:]) <= LONGEST_DENSE_SIDE:
        down, across = (_doubling(side, picture.dtype) for side in picture.shape[2:])
        planes = picture.flatten(0, 1) @ across.T
        return torch.baddbmm(detail.flatten(0, 1), down.expand(len(planes), -1, -1), planes).view(detail.shape)
    return double(picture) + detail


@cache
@torch.inference_mode(False)
def _doubling(side: int, dtype: torch.dtype) -> Tensor:
    """[2 · side, side]."""
    return torch.from_numpy(_dense(2 * side, 2, 1, 4.0).T.copy()).to(dtype)


def _filter(x: Tensor, stride: int, padding: int, transposed: bool, gain: float) -> Tensor:
    """The filter is symmetric, so its adjoint is another of these."""
    if wants_stock_ops():
        return _convolve(stride, padding, transposed, gain, x)
    adjoint = (1, len(TAPS) - 1 - padding, False) if stride == 1 else (stride, padding, not transposed)
    return linear(partial(_fastest, stride, padding, transposed, gain), partial(_fastest, *adjoint, gain), x)


def _fastest(stride: int, padding: int, transposed: bool, gain: float, x: Tensor) -> Tensor:
    wide = _widened(x, transposed)
    if programs.suits(wide):
        from dnnlib.ops.cpu import tiles  # only x86 machines have llvmlite

        taps = tuple(tap * gain**0.5 / sum(TAPS) for tap in TAPS)
        return tiles.fir(channels_last(wide), taps, stride, padding, transposed).to(x.dtype)
    is_small = x.numel() * (stride**2 if transposed else 1) <= MOST_SPARSE_VALUES
    method = _multiply if is_small and sparse.suits(wide) else _convolve
    return method(stride, padding, transposed, gain, wide).to(x.dtype)


def _widened(x: Tensor, transposed: bool) -> Tensor:
    return widened_for_upsampling(x) if transposed else widened(x)


def _multiply(stride: int, padding: int, transposed: bool, gain: float, x: Tensor) -> Tensor:
    """One axis at a time, which halves the arithmetic."""
    pixels = x.permute(0, 2, 3, 1)
    for axis in (2, 1) if transposed else (1, 2):  # the longer rows while the picture is larger
        size = pixels.shape[axis] * (stride if transposed else 1)
        pixels = sparse.multiply(_matrix(size, stride, padding, gain), pixels, axis, transposed)
    return pixels.permute(0, 3, 1, 2).detach()


@cache
def _matrix(size: int, stride: int, padding: int, gain: float) -> sparse.Matrix:
    dense = _dense(size, stride, padding, gain)
    return sparse.Matrix(dense.shape, np.stack(dense.nonzero()), dense[dense != 0])


def _dense(size: int, stride: int, padding: int, gain: float) -> np.ndarray:
    """The filter along one axis: [results, size]."""
    tap = np.arange(size) + padding - stride * np.arange((size + 2 * padding - len(TAPS)) // stride + 1)[:, None]
    return np.take(TAPS, tap, mode="clip") * ((tap >= 0) & (tap < len(TAPS))) * (gain**0.5 / sum(TAPS))


def _convolve(stride: int, padding: int, transposed: bool, gain: float, x: Tensor) -> Tensor:
    wide, channels = channels_last(_widened(x, transposed)), x.shape[1]
    convolve = F.conv_transpose2d if transposed else F.conv2d
    # A tensor made inside a `torch.func` transform must not outlive it in the cache.
    kernel = (_kernel.__wrapped__ if wants_stock_ops() else _kernel)(channels, gain, wide.dtype, x.device)
    return convolve(wide, kernel, stride=stride, padding=padding, groups=channels).to(x.dtype)


@cache
def _kernel(channels: int, gain: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    taps = torch.tensor(TAPS, dtype=torch.float64) / sum(TAPS)
    return (taps.outer(taps) * gain).repeat(channels, 1, 1, 1).to(device, dtype)
