"""Long separable filters on pictures with few channels, as products with small banded matrices.

Convolution kernels need many channels to fill their vectors; a matrix product does not. The rows that
each block of output needs are gathered first, which also does the padding. On a CPU, resampling is one sparse
product for each axis.
"""

import functools
import math

import numpy as np
import torch
from torch import Tensor

from dnnlib.ops.cpu import sparse

BLOCK = 32  # output rows per matrix product


def reflect(positions: Tensor, size: int) -> Tensor:
    """Fold any position into 0 … size − 1, as mirrors at both edge pixels would."""
    period = max(2 * (size - 1), 1)
    folded = positions.remainder(period)
    return torch.minimum(folded, period - folded)


def resample(
    x: Tensor, taps: tuple[float, ...], size: tuple[int, int], offset: int, up: int = 1, down: int = 1
) -> Tensor:
    """Along both last axes, y[m] = Σₖ x[k]·taps[k·up − m·down + offset], with x reflected without end."""
    if down > up:  # transposing costs least while the picture is small
        rows = _resample_rows(x, taps, size[0], offset, up, down)
        return _resample_rows(rows.mT, taps, size[1], offset, up, down).mT
    columns = _resample_rows(x.transpose(-1, -2), taps, size[1], offset, up, down)
    return _resample_rows(columns.transpose(-1, -2), taps, size[0], offset, up, down)


def _resample_rows(x: Tensor, taps: tuple[float, ...], size: int, offset: int, up: int, down: int) -> Tensor:
    if sparse.suits(x):
        return sparse.multiply(resampling_matrix(x.shape[-2], taps, size, offset, up, down), x, -2)
    rows, matrix = _blocks(x.shape[-2], taps, size, offset, up, down, x.dtype, x.device)
    windows = x.index_select(-2, rows.flatten()).unflatten(-2, rows.shape)  # [..., blocks, window, W]
    return (matrix @ windows).flatten(-3, -2)[..., :size, :]


@functools.cache
def resampling_matrix(
    source_size: int, taps: tuple[float, ...], size: int, offset: int, up: int, down: int
) -> sparse.Matrix:
    fine = np.arange(len(taps)) + np.arange(size)[:, None] * down - offset  # k·up, for each m and tap
    row, tap = (fine % up == 0).nonzero()
    column = reflect(torch.from_numpy(fine[row, tap] // up), source_size).numpy()
    return sparse.Matrix((size, source_size), np.stack([row, column]), np.take(taps, tap))


@functools.cache
def _blocks(
    source_size: int,
    taps: tuple[float, ...],
    size: int,
    offset: int,
    up: int,
    down: int,
    dtype: torch.dtype,
    device: torch.device,
) -> tuple[Tensor, Tensor]:
    """The source rows of each block [blocks, window], and the matrix [block, window] that all share."""
    count = math.ceil(size / BLOCK)
    block = math.ceil(size / count / up) * up
    window = np.arange(-(offset // up), ((block - 1) * down - offset + len(taps) - 1) // up + 1)
    tap = window * up - np.arange(block)[:, None] * down + offset
    matrix = np.where((tap >= 0) & (tap < len(taps)), np.take(taps, tap, mode="clip"), 0.0)
    rows = torch.from_numpy(window + np.arange(count)[:, None] * (block * down // up))
    return reflect(rows, source_size).to(device), torch.from_numpy(matrix).to(device, dtype)


def filter_each(x: Tensor, kernels: Tensor) -> Tensor:
    """Correlate both axes of x [N, C, H, W] with each sample's own odd kernel [N, K], reflecting at edges."""
    length = kernels.shape[1]
    for _ in range(2):
        size = x.shape[-2]
        block = min(size, BLOCK)
        window = torch.arange(block + length - 1, device=x.device)
        rows = window + torch.arange(0, size, block, device=x.device)[:, None] - length // 2
        tap = window - window[:block, None]
        matrices = kernels[:, tap.clamp(0, length - 1)] * ((tap >= 0) & (tap < length))  # [N, block, window]
        windows = x.index_select(-2, reflect(rows, size).flatten()).unflatten(-2, rows.shape)
        x = (matrices[:, None, None] @ windows).flatten(-3, -2)[..., :size, :].transpose(-1, -2)
    return x
