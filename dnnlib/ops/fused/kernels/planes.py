"""Stacks of up to four planes [N, planes, H, W] beside the maps: noise, or a picture's colours.

A stack's values, and the lines of weights that belong to them, are tuples with one entry for each plane.
"""

import triton.language as tl
from triton.language import constexpr, tensor

from dnnlib.ops.fused.kernels.tiles import helper, per_channel, wide


@helper
def read_planes(
    stack: tensor, start: tensor, row: tensor, column: tensor, height: tensor, width: tensor, PLANES: constexpr,
    FP64: constexpr,
) -> tl.tuple:  # fmt: skip
    """Each [COLUMNS, 1]. `start` is the sample's offset."""
    values = ()
    for plane in tl.static_range(PLANES):
        if stack is None:
            value = tl.full(column.shape, 0, tl.float32)
        else:
            value = tl.load(stack + start + (plane * height + row) * width + column, (row >= 0) & (column < width), 0)
        values += (wide(value, FP64),)
    return values


@helper
def read_lines(
    table: tensor, first: tensor, step: tensor, channel: tensor, channels: tensor, PLANES: constexpr, FP64: constexpr
) -> tl.tuple:
    """Each [1, LANES]."""
    lines = ()
    for plane in tl.static_range(PLANES):
        lines += (per_channel(table, first + plane * step, channel, channels, 0, FP64),)
    return lines


@helper
def add_mixed(total: tensor, values: tl.tuple, lines: tl.tuple, PLANES: constexpr) -> tensor:
    for plane in tl.static_range(PLANES):
        total += values[plane] * lines[plane]
    return total


@helper
def repeated(tile: tensor, PLANES: constexpr) -> tl.tuple:
    tiles = ()
    for _ in tl.static_range(PLANES):
        tiles += (tile,)
    return tiles


@helper
def add_to_each(totals: tl.tuple, tile: tensor, factors: tl.tuple, PLANES: constexpr) -> tl.tuple:
    sums = ()
    for plane in tl.static_range(PLANES):
        sums += (totals[plane] + tile * factors[plane],)
    return sums


@helper
def write_planes(
    stacks: tensor, tiles: tl.tuple, sample: tensor, row: tensor, column: tensor, count: tensor, channels: tensor,
    height: tensor, width: tensor, PLANES: constexpr,
) -> None:  # fmt: skip
    """Each tile's sum over its channels. stacks: [blocks of channels, N, planes, H, W]."""
    for plane in tl.static_range(PLANES):
        block = tl.program_id(0) % tl.cdiv(channels, tiles[plane].shape[1])
        start = (((block * count + sample) * PLANES + plane) * height + row) * width
        total = tl.sum(tiles[plane], 1, keep_dims=True)
        tl.store(stacks + start + column, total, (row >= 0) & (column < width))


@helper
def write_sums(
    sums: tensor, tiles: tl.tuple, channel: tensor, channels: tensor, FIRST: constexpr, LINES: constexpr
) -> None:
    """Each tile's sum over its columns, from line FIRST on. sums: [lines, patches of all samples, channels]."""
    if FIRST >= 0:
        for line in tl.static_range(LINES):
            blocks = tl.cdiv(channels, tiles[line].shape[1])
            patch = ((FIRST + line) * (tl.num_programs(0) // blocks) + tl.program_id(0) // blocks).to(tl.int64)
            tl.store(sums + patch * channels + channel, tl.sum(tiles[line], 0, keep_dims=True), channel < channels)
