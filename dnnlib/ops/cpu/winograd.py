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
from dnnlib.ops.cpu.programs import Lane, Program, even_parts, vector_width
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
    """All that its program depends on."""

    shape: tuple[int, ...]  # the source's
    weight_shape: tuple[int, ...]  # [source's channels, target's, k, k]
    weight_strides: tuple[int, ...]
    stride: int
    padding: int
    transposed: bool
    convolves: bool
    differentiates: bool
    dtype: torch.dtype
    threads: int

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
) -> tuple[Tensor | None, Tensor | None]:
    """Two results from one transform of the channels-last maps x.

    The first, if it `convolves`, is x's convolution with the weight, which may have any layout. The second, if there
    is a `partner`, is the weight's gradient where that is the gradient of the convolution's result.
    """
    ordered = weight if transposed else weight.transpose(0, 1)
    wanted = convolves, partner is not None
    plan = Sweep(
        x.shape, ordered.shape, ordered.stride(), stride, padding, transposed, *wanted, x.dtype, torch.get_num_threads()
    )
    if x.shape[1] != len(ordered) or (partner is not None and partner.shape != plan.target_shape):
        raise ValueError(f"maps of {tuple(x.shape)} do not fit a weight of {tuple(weight.shape)}")
    program, lanes = _program(plan)
    y = parts = None
    if convolves:
        y = torch.empty(plan.target_shape, dtype=x.dtype, device=x.device, memory_format=torch.channels_last)
    if partner is not None:
        outer, inner = ordered.shape[:2] if plan.gradient_by_source else ordered.shape[1::-1]
        parts = x.new_empty(lanes, outer, *weight.shape[2:], inner)
    program.run(x, weight, y, partner, parts)
    if parts is None:
        return y, None
    gradient = (parts.sum(0) if lanes > 1 else parts[0]).permute(0, 3, 1, 2)
    return y, gradient if plan.gradient_by_source == transposed else gradient.transpose(0, 1)


@functools.lru_cache(256)
def _program(plan: Sweep) -> tuple[Program, int]:
    """With its number of lanes."""
    planner = _Planner(plan)
    if plan.convolves:
        planner.program.add(planner.weight_lanes())
    parts = even_parts(range(plan.shape[0] * planner.source.rows), plan.threads)
    planner.program.add([planner.lane(index, own) for index, own in enumerate(parts)])
    return planner.program, len(parts)


class _Planner:
    def __init__(self, plan: Sweep) -> None:
        self.plan, self.program, size = plan, Program(plan.dtype), plan.weight_shape[2]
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
        self.panel = vector_width(self.target.channels, plan.dtype, 2)  # the weights' points lie in strips this wide
        self.weight_pitch = self.source.channels * self.target.channels + _SKEW
        self.weight_values = len(self.method.transforms[WEIGHTS].matrix) ** 2 * self.weight_pitch
        self.weight_points = self.program.scratch(self.weight_values * plan.convolves)

    def weight_lanes(self) -> list[Lane]:
        """They transform the weights, one strip at a time."""
        (depth, _, size, _), strides = self.plan.weight_shape, self.plan.weight_strides
        strip, pack = self._filters(depth * self.panel), kernels.pack(self.plan.dtype, self.panel, strides[1] == 1)
        layout = dict(zip(("depth_stride", "column_stride", "y_stride", "x_stride"), strides, strict=True))
        lanes: list[Lane] = []
        for own in even_parts(range(0, self.target.channels, self.panel), self.plan.threads):
            packed, lines = self.program.scratch(size * size * strip.channels), strip.new_lines()
            lanes.append([])
            for column in own:
                weight = Program.tensor(1) + column * strides[1]
                lanes[-1].append(pack(weight=weight, depth=depth, size=size, packed=packed, **layout))
                lanes[-1].append(
                    strip.read(packed, range(1), self.weight_points + column * depth, self.weight_pitch, lines)
                )
        return lanes

    def lane(self, index: int, own: range) -> Lane:
        plan, program, source, target, columns = self.plan, self.program, self.source, self.target, self.source.columns
        x, _, y, partner, gradients = map(Program.tensor, range(5))
        rows = target.reaching(own) if plan.convolves else own
        tile_bytes = sum(side.points * side.channels for side in (source, target)) * plan.dtype.itemsize
        band_rows = -(-max(BAND_BYTES // tile_bytes, FEWEST_TILES) // columns)
        bands = [rows[start : start + band_rows] for start in range(0, len(rows), band_rows)]
        ours, theirs = (_Points.new(side, len(bands[0]) * columns) for side in (source, target))
        total, calls, adds = program.scratch(self.weight_values * plan.differentiates), [], False
        for band in bands:
            calls.append(source.read(x, band, *ours.place))
            if plan.convolves:
                calls.append(self._convolve(ours, theirs, len(band) * columns))
                calls.append(target.write(y, band, *theirs.place, own))
            if plan.differentiates and (counted := range(max(band.start, own.start), band.stop)):
                calls.append(target.read(partner, counted, *theirs.place))
                skipped = ours._replace(start=ours.start + (counted.start - band.start) * columns * source.channels)
                calls.append(self._differentiate(skipped, theirs, len(counted) * columns, total, adds))
                adds = True
        if plan.differentiates:
            outer, inner = (source, target) if plan.gradient_by_source else (target, source)
            filters, every = self._filters(inner.channels), range(outer.channels)
            part = gradients + index * math.prod(plan.weight_shape)
            calls.append(filters.write(part, every, total, self.weight_pitch, filters.new_lines(), every))
        return calls

    def _filters(self, channels: int) -> Tiles:
        """Each filter is a picture of one tile."""
        size = self.plan.weight_shape[2]
        return Tiles(self.program, self.method.transforms[WEIGHTS], size, size, channels, 0, 1, 1)

    def _convolve(self, source: "_Points", target: "_Points", tiles: int) -> list[int]:
        table = _table(self.method.terms, self.roles[0], WEIGHTS, self.roles[1])
        return kernels.products(self.plan.dtype, self.panel, False)(
            table=table.ctypes.data,
            sums=self.target.points,
            left=source.start,
            left_pitch=source.pitch,
            right=self.weight_points,
            right_pitch=self.weight_pitch,
            result=target.start,
            result_pitch=target.pitch,
            height=tiles,
            width=target.channels,
            depth=source.channels,
            adds=False,
        )

    def _differentiate(self, source: "_Points", target: "_Points", tiles: int, total: int, adds: bool) -> list[int]:
        order = 1 if self.plan.gradient_by_source else -1
        (left, right), (of_left, of_right) = (source, target)[::order], self.roles[::order]
        return kernels.products(self.plan.dtype, vector_width(right.channels, self.plan.dtype, 2), True)(
            table=_table(self.method.terms, of_left, of_right, WEIGHTS).ctypes.data,
            sums=self.weight_values // self.weight_pitch,
            left=left.start,
            left_pitch=left.pitch,
            right=right.start,
            right_pitch=right.pitch,
            result=total,
            result_pitch=self.weight_pitch,
            height=left.channels,
            width=right.channels,
            depth=tiles,
            adds=adds,
        )


class _Points(NamedTuple):
    """One lane's room for a band: [points, tiles, channels]."""

    start: int
    pitch: int
    lines: int
    channels: int

    @classmethod
    def new(cls, side: Tiles, tiles: int) -> "_Points":
        pitch = tiles * side.channels + _SKEW
        return cls(side.program.scratch(side.points * pitch), pitch, side.new_lines(), side.channels)

    @property
    def place(self) -> tuple[int, int, int]:
        return self.start, self.pitch, self.lines
