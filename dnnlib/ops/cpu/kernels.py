"""The compiled kernels that convolutions and filters are made of. Maps are [N, H, W, C], and contiguous."""

from collections.abc import Sequence
from typing import NamedTuple

from dnnlib.ops.cpu.jit import Code, Pointer, Value, Variable, kernel

Matrix = tuple[tuple[float, ...], ...]
ROWS = 6  # of a product at a time. With two registers each, 12 of AVX2's 16 hold sums


class Transform(NamedTuple):
    """Along each axis, a window moves over the maps by `step`, and the matrix [points, window] multiplies it."""

    matrix: Matrix
    step: int


def _combine(
    code: Code,
    matrix: Matrix,
    sources: Sequence[Pointer],
    targets: Sequence[Pointer],
    count: Value | None,
    addends: Sequence[Pointer] = (),
) -> None:
    """Each target is a weighted sum of the sources, plus any addend. All are `count` values long, or one vector."""
    for at in code.range(0, count, code.width) if count else [0]:
        vectors = [source[at] for source in sources]
        for index, (weights, target) in enumerate(zip(matrix, targets, strict=True)):
            total = addends[index][at] if index < len(addends) else None
            for weight, vector in sorted(zip(weights, vectors, strict=True), key=lambda term: term[0] != 1):
                if weight:
                    total = vector * weight if total is None else vector.times_plus(weight, total)
            target[at] = total or code.zeros


def _clear(code: Code, values: Pointer, start: Value | int, stop: Value) -> None:
    for at in code.range(start, stop, code.width):
        values[at] = code.zeros


@kernel
def to_points(
    code: Code,
    transform: Transform,
    is_narrow: bool,  # whether one vector holds all channels
    *,
    maps: Pointer,
    height: Value,
    width: Value,
    channels: Value,
    padding: Value,
    rows: Value,  # of tiles in a picture
    columns: Value,
    first: Value,  # the rows of tiles to take, counted through all pictures
    last: Value,
    points: Pointer,  # [points², tiles, C], with the first axis `pitch` apart
    pitch: Value,
    lines: Pointer,  # room for one padded line of pixels for each point, and one more
    length: Value,  # of such a line
    zeros: Pointer,
) -> None:
    matrix, step = transform
    channels = code.integer(code.width) if is_narrow else channels
    count, window, row_values = len(matrix), len(matrix[0]), width * channels
    for line in code.range(0, count):
        _clear(code, lines + line * length, 0, padding * channels)
        _clear(code, lines + line * length, padding * channels + row_values, length)
    for row in code.range(first, last):
        picture, ys = maps + row // rows * height * row_values, [row % rows * step - padding + y for y in range(window)]
        sources = [((y >= 0) & (y < height)).choose(picture + y * row_values, zeros) for y in ys]
        _combine(code, matrix, sources, [lines + length * y + padding * channels for y in range(count)], row_values)
        for line in code.range(0, count):
            for column in code.range(0, columns):
                pixels = lines + line * length + column * step * channels
                tile = points + line * count * pitch + ((row - first) * columns + column) * channels
                sources = [pixels + channels * x for x in range(window)]
                _combine(
                    code, matrix, sources, [tile + pitch * x for x in range(count)], None if is_narrow else channels
                )


@kernel
def from_points(
    code: Code,
    transform: Transform,
    is_narrow: bool,  # whether one vector holds all channels
    *,
    maps: Pointer,
    height: Value,
    width: Value,
    channels: Value,
    padding: Value,
    rows: Value,
    columns: Value,
    first: Value,
    last: Value,
    points: Pointer,
    pitch: Value,
    lines: Pointer,
    length: Value,
    zeros: Pointer,
    top: Value,  # it writes only these rows of pixels, counted through all pictures
    bottom: Value,
) -> None:
    """The transpose of `to_points`. Where a window overlaps the one before it, it adds to what that one wrote."""
    matrix, step = tuple(zip(*transform.matrix, strict=True)), transform.step
    channels = code.integer(code.width) if is_narrow else channels
    count, window, row_values = len(matrix[0]), len(matrix), width * channels
    overlap, discarded = window - step, lines + length * count
    for row in code.range(first, last):
        for line in code.range(0, count):
            _clear(code, lines + line * length, 0, channels * overlap)
            for column in code.range(0, columns):
                pixels = lines + line * length + column * step * channels
                tile = points + line * count * pitch + ((row - first) * columns + column) * channels
                targets = [pixels + channels * x for x in range(window)]
                _combine(
                    code,
                    matrix,
                    [tile + pitch * x for x in range(count)],
                    targets,
                    None if is_narrow else channels,
                    targets[:overlap],
                )
        targets, addends = [], []
        for offset in range(window):
            y = row % rows * step - padding + offset
            place = row // rows * height + y
            is_own = (y >= 0) & (y < height) & (place >= top) & (place < bottom)
            targets.append(is_own.choose(maps + place * row_values, discarded))
            addends.append((is_own & (row % rows > 0)).choose(targets[-1], zeros))
        sources = [lines + length * y + padding * channels for y in range(count)]
        _combine(code, matrix, sources, targets, row_values, addends[:overlap])


@kernel
def products(
    code: Code,
    is_transposed: bool,
    *,
    table: Value,  # the address of integers: where each sum's terms start, and then each term's two points
    sums: Value,
    left: Pointer,  # [points, height, depth]; if transposed, [points, depth, height]
    left_pitch: Value,
    right: Pointer,  # [points, width / a vector, depth, a vector]; if `left` is transposed, [points, depth, width]
    right_pitch: Value,
    result: Pointer,  # [sums, height, width]
    result_pitch: Value,
    height: Value,
    width: Value,
    depth: Value,
    adds: Value,  # whether to add to the result
) -> None:
    """Each point of the result is a sum of matrix products."""

    def block(point: Value, column: Value, rows: Sequence[Value]) -> None:
        targets = [result + point * result_pitch + row * width + column for row in rows]
        totals = [Variable(code.zeros) for _ in rows]
        for target in targets:
            target.prefetch()
        for term in code.range(code.word(table, point), code.word(table, point + 1)):
            of_left, of_right = (code.word(table, sums + term * 2 + side) for side in (1, 2))
            factors = [left + of_left * left_pitch + (row if is_transposed else row * depth) for row in rows]
            panel = right + of_right * right_pitch + (column if is_transposed else column * depth)
            for k in code.range(0, depth):
                line, along = (panel + k * width, k * height) if is_transposed else (panel + k * code.width, k)
                (line + (code.width if is_transposed else depth * code.width)).prefetch()  # the next panel's
                vector = line[0]
                for total, factor in zip(totals, factors, strict=True):
                    total.set((factor + along).repeated().times_plus(vector, total.get()))
        for _ in code.range(0, adds):
            for total, target in zip(totals, targets, strict=True):
                total.set(total.get() + target[0])
        for total, target in zip(totals, targets, strict=True):
            target[0] = total.get()

    whole = height - height % ROWS
    for point in code.range(0, sums):
        for column in code.range(0, width, code.width):
            for row in code.range(0, whole, ROWS):
                block(point, column, [row + offset for offset in range(ROWS)])
            for row in code.range(whole, height, 2):
                block(point, column, [row, (row + 1 < height).choose(row + 1, row)])


@kernel
def pack(
    code: Code,
    is_dense: bool,  # whether `column_stride` is 1
    *,
    weight: Pointer,  # [depth, a vector, size, size], with these strides
    depth_stride: Value,
    column_stride: Value,
    y_stride: Value,
    x_stride: Value,
    depth: Value,
    size: Value,
    packed: Pointer,  # [size, size, depth, a vector]
) -> None:
    for tap in code.range(0, size * size):
        for k in code.range(0, depth):
            source = weight + tap // size * y_stride + tap % size * x_stride + k * depth_stride
            packed[(tap * depth + k) * code.width] = source[0] if is_dense else source.gathered(column_stride)
