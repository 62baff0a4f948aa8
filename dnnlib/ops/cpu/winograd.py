"""Convolution by Winograd's method, on tiles of results.

Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". For a 4×4 tile and a pair of channels, a 3×3
filter takes 36 multiplications in place of 144. With a stride of 2, the even and the odd pixels of each axis meet
shorter filters of their own: 3×3 then takes 81, and 4×4 takes 100 in place of 256.

The windows of the source, the weights and the tiles of the result are each transformed into points. Matrix
products of any two of them give the third, so one method serves a convolution and both its gradients.
"""

import functools
import itertools
import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dnnlib.ops.cpu import kernels
from dnnlib.ops.cpu.kernels import Matrix, Transform
from dnnlib.ops.cpu.programs import Lane, Program, planned, vector_width
from dnnlib.ops.cpu.tiles import Tiles

LARGE_SIDE = 60  # from here, 3×3 filters of stride 1 take tiles of 6×6, whose overhang then costs less than they save
BAND_BYTES = 1 << 18  # of the points that a lane works on at a time
FEWEST_TILES = 48  # a band with fewer would spend its time reading the weights
_SKEW = 16  # added to each pitch, so that a tile's points fall into different sets of the cache
# By their number, less the one at infinity. Opposites keep zeros in the transforms, and reciprocals round least.
_NODES = {4: (0, 1, -1, 1 / 2), 5: (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2), 7: (0, 1, -1, 2, -2, 1 / 2, -1 / 2)}
WINDOWS, WEIGHTS, RESULTS = range(3)


class Method(NamedTuple):
    transforms: tuple[Transform, ...]  # of the windows, the weights and the results
    terms: tuple[tuple[int, ...], ...]  # the three points of each product


@functools.cache
def _method(size: int, stride: int, tile: int, flipped: bool) -> Method:
    """Correlation is the transpose of multiplying polynomials: evaluate at the nodes, multiply, and interpolate."""
    taps = -(-size // stride)
    nodes = _NODES[tile + taps - 2]

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(nodes, terms, increasing=True), np.eye(terms)[-1]])

    interpolation, along = np.linalg.inv(evaluation(len(nodes) + 1)).T, []  # one axis's terms
    windows: list[np.ndarray] = []
    weights: dict[tuple[float, ...], int] = {}  # each distinct row, with its point
    for parity, node in itertools.product(range(stride), range(len(nodes) + 1)):
        weight, window = np.zeros(taps * stride), np.zeros((len(nodes) + 1) * stride)
        weight[parity::stride], window[parity::stride] = evaluation(taps)[node], interpolation[node]
        if weight[:size].any():  # a parity with fewer taps has nothing at infinity
            point = weights.setdefault(tuple(weight[:size][:: -1 if flipped else 1]), len(weights))
            along.append((len(windows), point, node))
            windows.append(window[: (tile - 1) * stride + size])
    matrices = [_exact(rows) for rows in (windows, list(weights), evaluation(tile))]
    terms = [
        tuple(y * len(matrix) + x for y, x, matrix in zip(*pair, matrices, strict=True))
        for pair in itertools.product(along, along)
    ]
    return Method(tuple(map(Transform, matrices, (tile * stride, size, tile))), tuple(terms))


def _exact(rows: Any) -> Matrix:
    """Without the inverse's rounding, which would hide its zeros and ones."""
    return tuple(tuple(float(Fraction(value).limit_denominator(10**5)) for value in row) for row in rows)


@functools.cache
def _table(terms: tuple[tuple[int, ...], ...], left: int, right: int, result: int) -> np.ndarray:
    """For `kernels.products`. The cache keeps it alive."""
    ordered = np.array(sorted(terms, key=lambda term: term[result]), np.int64)
    return np.concatenate([[0], np.bincount(ordered[:, result]).cumsum(), ordered[:, [left, right]].ravel()])


class Sweep(NamedTuple):
    """What its program depends on."""

    shape: tuple[int, ...]  # the source's
    weight_shape: tuple[int, ...]  # [source's channels, target's, k, k]
    weight_strides: tuple[int, ...]
    stride: int
    padding: int
    transposed: bool
    convolves: bool
    differentiates: bool

    @property
    def target_shape(self) -> tuple[int, ...]:
        (count, _, *sides), (_, channels, size, _), margin = self.shape, self.weight_shape, 2 * self.padding
        if self.transposed:
            return count, channels, *((side - 1) * self.stride + size - margin for side in sides)
        return count, channels, *((side + margin - size) // self.stride + 1 for side in sides)

    @property
    def gradient_by_source(self) -> bool:
        """Whether the source's channels come first in the weight's memory, and so in its gradient's."""
        return self.weight_strides[0] > self.weight_strides[1]


def sweep(
    x: Tensor, weight: Tensor, stride: int, padding: int, transposed: bool, convolves: bool, partner: Tensor | None
) -> tuple[Any, Any]:
    """Two results from one transform of the channels-last maps x.

    The first, if it `convolves`, is x's convolution with the weight, which may have any layout. The second, if there
    is a `partner`, is the weight's gradient where that is the gradient of the convolution's result.
    """
    ordered = weight if transposed else weight.transpose(0, 1)
    plan = Sweep(x.shape, ordered.shape, ordered.stride(), stride, padding, transposed, convolves, partner is not None)
    if x.shape[1] != len(ordered) or (partner is not None and partner.shape != plan.target_shape):
        raise ValueError(f"maps of {tuple(x.shape)} do not fit a weight of {tuple(weight.shape)}")
    program, y, parts = planned(_Planner, x.dtype, plan), None, None
    if convolves:
        y = torch.empty(plan.target_shape, dtype=x.dtype, device=x.device, memory_format=torch.channels_last)
    if partner is not None:
        outer, inner = ordered.shape[:2] if plan.gradient_by_source else ordered.shape[1::-1]
        parts = x.new_empty(program.lanes, outer, *weight.shape[2:], inner)
    program.run(x, weight, y, partner, parts)
    if parts is None:
        return y, None
    gradient = (parts.sum(0) if len(parts) > 1 else parts[0]).permute(0, 3, 1, 2)
    return y, gradient if plan.gradient_by_source == transposed else gradient.transpose(0, 1)


class _Points(NamedTuple):
    """Room for a matrix at each point: a band's [tiles, channels], or the weights'."""

    role: int
    number: int
    start: int
    pitch: int
    width: int


class _Planner:
    def __init__(self, program: Program, plan: Sweep) -> None:
        self.plan, self.program, size = plan, program, plan.weight_shape[2]
        flipped = plan.transposed and plan.stride == 1  # then it is an ordinary convolution too, whose tiles lie apart
        tile = 6 if plan.stride == 1 and min(plan.shape[2:]) >= LARGE_SIDE else 4
        self.method = _method(size, plan.stride, tile, flipped)
        self.roles = (RESULTS, WINDOWS) if plan.transposed and not flipped else (WINDOWS, RESULTS)  # source, target
        shapes = dict(zip(self.roles, (plan.shape, plan.target_shape), strict=True))
        paddings = {WINDOWS: size - 1 - plan.padding if flipped else plan.padding, RESULTS: 0}
        rows, columns = (-(-side // tile) for side in shapes[RESULTS][2:])
        self.source, self.target = (
            Tiles(self.program, self.method.transforms[role], height, width, channels, paddings[role], rows, columns)
            for role, (_, channels, height, width) in shapes.items()
        )
        self.panel = vector_width(self.target.channels, program.dtype, 2)  # the weights' points lie in strips this wide
        self.weights = self._room(WEIGHTS, self.source.channels * plan.convolves, self.target.channels)
        self.parts = itertools.count()  # of the weight's gradient: each lane has its own
        if plan.convolves:
            program.deal(range(0, self.target.channels, self.panel), self._weight_lane)
        program.deal(range(plan.shape[0] * rows), self._lane)

    def _weight_lane(self, columns: range) -> Lane:
        """It transforms the weights, one strip at a time."""
        (depth, _, size, _), strides = self.plan.weight_shape, self.plan.weight_strides
        strip, pack = self._filters(depth * self.panel), kernels.pack(self.program.dtype, self.panel, strides[1] == 1)
        layout = dict(zip(("depth_stride", "column_stride", "y_stride", "x_stride"), strides, strict=True))
        packed, lines, calls = self.program.scratch(size * size * strip.channels), strip.new_lines(), []
        for column in columns:
            weight = Program.tensor(1) + column * strides[1]
            calls.append(pack(weight=weight, depth=depth, size=size, packed=packed, **layout))
            calls.append(strip.call(packed, range(1), self.weights.start + column * depth, self.weights.pitch, lines))
        return calls

    def _lane(self, own: range) -> Lane:
        plan, source, target, columns = self.plan, self.source, self.target, self.source.columns
        x, _, y, partner, gradients = map(Program.tensor, range(5))
        rows = target.reaching(own) if plan.convolves else own
        tile_bytes = sum(side.points * side.channels for side in (source, target)) * self.program.dtype.itemsize
        band_rows = -(-max(BAND_BYTES // tile_bytes, FEWEST_TILES) // columns)
        bands = [rows[start : start + band_rows] for start in range(0, len(rows), band_rows)]
        ours, theirs = map(self._room, self.roles, [len(bands[0]) * columns] * 2, (source.channels, target.channels))
        our_lines, their_lines, calls, adds = source.new_lines(), target.new_lines(), [], False
        order = 1 if plan.gradient_by_source else -1
        outer, inner = (source.channels, target.channels)[::order]
        total = self._room(WEIGHTS, outer * plan.differentiates, inner)
        for band in bands:
            calls.append(source.call(x, band, ours.start, ours.pitch, our_lines))
            if plan.convolves:
                calls.append(self._multiply(ours, self.weights, theirs, len(band) * columns, source.channels))
                calls.append(target.call(y, band, theirs.start, theirs.pitch, their_lines, own))
            if plan.differentiates and (counted := range(max(band.start, own.start), band.stop)):
                calls.append(target.call(partner, counted, theirs.start, theirs.pitch, their_lines))
                skipped = ours._replace(start=ours.start + (counted.start - band.start) * columns * source.channels)
                left, right = (skipped, theirs)[::order]
                calls.append(self._multiply(left, right, total, outer, len(counted) * columns, adds))
                adds = True
        if plan.differentiates:
            filters, part = self._filters(inner), gradients + next(self.parts) * math.prod(plan.weight_shape)
            calls.append(filters.call(part, range(outer), total.start, total.pitch, filters.new_lines(), range(outer)))
        return calls

    def _room(self, role: int, height: int, width: int) -> _Points:
        count, pitch = len(self.method.transforms[role].matrix) ** 2, height * width + _SKEW
        return _Points(role, count, self.program.scratch(count * pitch), pitch, width)

    def _filters(self, channels: int) -> Tiles:
        """Each filter is a picture of one tile."""
        size = self.plan.weight_shape[2]
        return Tiles(self.program, self.method.transforms[WEIGHTS], size, size, channels, 0, 1, 1)

    def _multiply(
        self, left: _Points, right: _Points, result: _Points, height: int, depth: int, adds: bool = False
    ) -> list[int]:
        dtype, table = self.program.dtype, _table(self.method.terms, left.role, right.role, result.role)
        return kernels.products(dtype, vector_width(result.width, dtype, 2), result.role == WEIGHTS)(
            table=table.ctypes.data,
            sums=result.number,
            left=left.start,
            left_pitch=left.pitch,
            right=right.start,
            right_pitch=right.pitch,
            result=result.start,
            result_pitch=result.pitch,
            height=height,
            width=result.width,
            depth=depth,
            adds=adds,
        )
