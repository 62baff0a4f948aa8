"""The compiled kernels that convolutions and filters are made of. Maps are [N, H, W, C], and contiguous."""

from collections.abc import Iterator, Sequence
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
def transform_tiles(
    code: Code,
    transform: Transform,
    is_narrow: bool,  # whether one vector holds all channels
    is_transposed: bool,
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
    top: Value,  # it writes only these rows of pixels, counted through all pictures
    bottom: Value,
) -> None:
    """From maps to points; or if transposed, back. Then a window adds to what the one before it wrote."""
    (matrix, step), transposed = transform, tuple(zip(*transform.matrix, strict=True))
    channels = code.integer(code.width) if is_narrow else channels
    count, window, row_values = len(matrix), len(matrix[0]), width * channels
    overlap, pixel_values = window - step, None if is_narrow else channels
    unpadded = [lines + length * y + padding * channels for y in range(count)]

    def across(row: Value, line: Value) -> Iterator[tuple[list[Pointer], list[Pointer]]]:
        """Each tile's window on one line, and its points."""
        for column in code.range(0, columns):
            pixels = lines + line * length + column * step * channels
            tile = points + line * count * pitch + ((row - first) * columns + column) * channels
            yield [pixels + channels * x for x in range(window)], [tile + pitch * x for x in range(count)]

    def down(row: Value) -> Iterator[tuple[Value, Value]]:
        """Each row of pixels in the windows, and whether the picture has it."""
        for y in (row % rows * step - padding + offset for offset in range(window)):
            yield row // rows * height + y, (y >= 0) & (y < height)

    def read(row: Value) -> None:
        sources = [exists.choose(maps + place * row_values, zeros) for place, exists in down(row)]
        _combine(code, matrix, sources, unpadded, row_values)
        for line in code.range(0, count):
            for pixels, own in across(row, line):
                _combine(code, matrix, pixels, own, pixel_values)

    def write(row: Value) -> None:
        for line in code.range(0, count):
            _clear(code, lines + line * length, 0, channels * overlap)
            for pixels, own in across(row, line):
                _combine(code, transposed, own, pixels, pixel_values, pixels[:overlap])
        targets, addends, discarded = [], [], lines + length * count
        for place, exists in down(row):
            is_own = exists & (place >= top) & (place < bottom)
            targets.append(is_own.choose(maps + place * row_values, discarded))
            addends.append((is_own & (row % rows > 0)).choose(targets[-1], zeros))
        _combine(code, transposed, unpadded, targets, row_values, addends[:overlap])

    for line in () if is_transposed else code.range(0, count):
        _clear(code, lines + line * length, 0, padding * channels)
        _clear(code, lines + line * length, padding * channels + row_values, length)
    for row in code.range(first, last):
        (write if is_transposed else read)(row)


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
