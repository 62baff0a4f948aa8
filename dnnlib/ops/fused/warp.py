"""An affine warp of endlessly mirrored pictures: double the resolution, sample bilinearly, halve it."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dnnlib.ops.fused.launch import blocks, kernel_op, launch
from dnnlib.ops.linear import linear
from dnnlib.ops.separable import resampling_matrix

Taps = tuple[float, ...]
PRODUCT_TILE, SAMPLE_TILE = (8, 128), (16, 32)


def suits(images: Tensor) -> bool:
    """Otherwise a quarter turn lands between pixels, and is no exact move."""
    return (images.shape[2] - images.shape[3]) % 2 == 0 and min(images.shape[2:]) > 1


def warp(images: Tensor, maps: Tensor, general: Tensor, up_taps: Taps, down_taps: Taps) -> Tensor:
    """maps [N, 2, 3] take a position in the result to its place in the picture, both from the centre.

    Samples that are not `general` [N] only move whole pixels, and skip the filters.
    """
    warped = functools.partial(_warped, maps.contiguous(), general.contiguous(), up_taps, down_taps)
    return linear(functools.partial(warped, False), functools.partial(warped, True), images)


def _warped(maps: Tensor, general: Tensor, up: Taps, down: Taps, adjoint: bool, x: Tensor) -> Tensor:
    x, margin, sides = x.contiguous(), len(down) // 2 - 1, x.shape[2:]
    period = [4 * (side - 1) for side in sides]  # of the mirrored picture, in fine samples
    lattice = [2 * (side + margin) for side in sides]
    doubling = [(side, up, fine, margin + 1, 2, 1) for side, fine in zip(sides, period, strict=True)]
    halving = [(fine, down, side, 0, 1, 2) for side, fine in zip(sides, lattice, strict=True)]
    centre = [(side - 1) / 2 for side in sides]

    y = x
    for axis in (1, 0):  # the vertical pass reads whole rows, so it gets the larger picture
        tables = _tables((halving if adjoint else doubling)[axis], adjoint, x.dtype, x.device)
        y = _warp_filter(y, general, *tables, axis == 0)
    origin = [size / 2 - 1 for size in lattice]
    y = _warp_sample(y, maps, general, None, period if adjoint else lattice, origin, centre, adjoint)
    for axis in (0, 1):
        tables = _tables((doubling if adjoint else halving)[axis], adjoint, x.dtype, x.device)
        y = _warp_filter(y, general, *tables, axis == 0)
    return _warp_sample(x, maps, general, y, sides, centre, centre, adjoint)


@functools.cache
def _tables(
    resampling: tuple[Any, ...], transposed: bool, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Each result's source indices and weights, both [terms, results]. Spare terms have weight 0."""
    matrix = resampling_matrix(*resampling)
    results, sources, values = matrix.by_result(transposed)
    terms = np.arange(len(results)) - results.searchsorted(results)
    shape = terms.max() + 1, matrix.shape[transposed]
    indices, weights = np.zeros(shape, np.int32), np.zeros(shape)
    indices[terms, results], weights[terms, results] = sources, values
    return torch.from_numpy(indices).to(device), torch.from_numpy(weights).to(device, dtype)


def _launch(kernel: str, tile: tuple[int, int], x: Tensor, *arguments: Any, size: Sequence[int], **rest: Any) -> Tensor:
    result = x.new_empty(*x.shape[:2], *size)
    programs = x.shape[0] * x.shape[1] * blocks(size[0], tile[0]) * blocks(size[1], tile[1])
    sizes = dict(
        zip(("channels", "source_height", "source_width", "height", "width"), (*x.shape[1:], *size), strict=True)
    )
    launch(kernel, programs, x, *arguments, result, **rest, **sizes, ROWS=tile[0], COLUMNS=tile[1])
    return result


@kernel_op
def _warp_filter(x: Tensor, general: Tensor, indices: Tensor, weights: Tensor, vertical: bool) -> Tensor:
    terms, length = indices.shape
    size = (length, x.shape[3]) if vertical else (x.shape[2], length)
    return _launch(
        "warp.sparse_product", PRODUCT_TILE, x, general, indices, weights, size=size, TERMS=terms, VERTICAL=vertical
    )


@kernel_op
def _warp_sample(
    x: Tensor,
    maps: Tensor,
    general: Tensor,
    otherwise: Tensor | None,
    size: Sequence[int],
    origin: Sequence[float],
    centre: Sequence[float],
    adjoint: bool,
) -> Tensor:
    """Of the general samples' fine pictures; or, given those samples' results as `otherwise`, of the others."""
    places = {"origin_y": origin[0], "origin_x": origin[1], "centre_y": centre[0], "centre_x": centre[1]}
    kernel = "warp.scatter" if adjoint else "warp.sample"
    return _launch(kernel, SAMPLE_TILE, x, maps, general, otherwise, size=size, **places, FINE=otherwise is None)
