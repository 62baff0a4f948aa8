"""Maps as overlapping tiles, each of which a separable transform turns into points. A filter has one point a tile."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from dnnlib.ops.cpu import kernels
from dnnlib.ops.cpu.jit import Kernel
from dnnlib.ops.cpu.kernels import Transform
from dnnlib.ops.cpu.programs import Program, even_parts, vector_width


@dataclass(frozen=True)
class Tiles:
    """Rows of tiles are counted through all pictures."""

    program: Program
    transform: Transform
    height: int
    width: int
    channels: int
    padding: int
    rows: int  # of tiles in a picture
    columns: int

    @property
    def points(self) -> int:
        return len(self.transform.matrix) ** 2

    @property
    def length(self) -> int:
        """Of a padded line of pixels."""
        covered = (self.columns - 1) * self.transform.step + len(self.transform.matrix[0])
        return max(covered, self.padding + self.width) * self.channels

    def new_lines(self) -> int:
        """The room that one lane's calls need."""
        return self.program.scratch((len(self.transform.matrix) + 1) * self.length)

    def read(self, maps: int, rows: range, points: int, pitch: int, lines: int) -> list[int]:
        return self._call(
            kernels.to_points, maps=maps, first=rows.start, last=rows.stop, points=points, pitch=pitch, lines=lines
        )

    def write(self, maps: int, rows: range, points: int, pitch: int, lines: int, own: range) -> list[int]:
        """`own` is the lane's rows. It must have written those of `reaching(own)` that come before these."""
        top, bottom = (self._first_pixel_row(row) for row in (own.start, own.stop))
        places = {"maps": maps, "points": points, "pitch": pitch, "lines": lines, "top": top, "bottom": bottom}
        return self._call(kernels.from_points, first=rows.start, last=rows.stop, **places)

    def reaching(self, own: range) -> range:
        """The rows whose windows reach a lane's pixels: its own, and the one before them if windows overlap."""
        overlaps = len(self.transform.matrix[0]) > self.transform.step and own.start % self.rows > 0
        return range(own.start - overlaps, own.stop)

    def _first_pixel_row(self, row: int) -> int:
        picture, within = divmod(row, self.rows)
        return picture * self.height + max(within * self.transform.step - self.padding, 0)

    def _call(self, kernel: Callable[..., Kernel], **arguments: int) -> list[int]:
        dtype, sizes = (
            self.program.dtype,
            vars(self) | {"length": self.length, "zeros": self.program.zeros(self.length)},
        )
        width = vector_width(self.channels, dtype, 2 if self.points == 1 or self.channels <= 16 else 1)
        return kernel(dtype, width, self.transform, width == self.channels)(**sizes | arguments)


def fir(x: Tensor, taps: tuple[float, ...], stride: int, padding: int, transposed: bool) -> Tensor:
    """Along both axes of channels-last maps. A transposed filter's windows may overlap by at most the stride."""
    count, channels, *sides = x.shape
    if transposed:
        others = [(side - 1) * stride + len(taps) - 2 * padding for side in sides]
    else:
        others = [(side + 2 * padding - len(taps)) // stride + 1 for side in sides]
    y = torch.empty(count, channels, *others, dtype=x.dtype, device=x.device, memory_format=torch.channels_last)
    maps, points = (y, x) if transposed else (x, y)
    program = _fir(
        maps.shape, points.shape, x.dtype, Transform((taps,), stride), padding, transposed, torch.get_num_threads()
    )
    program.run(maps, points)
    return y


@functools.lru_cache(256)
def _fir(
    shape: torch.Size,
    tiled: torch.Size,
    dtype: torch.dtype,
    transform: Transform,
    padding: int,
    transposed: bool,
    threads: int,
) -> Program:
    program, (count, channels, rows, columns) = Program(dtype), tiled
    tiles, (maps, points) = (
        Tiles(program, transform, shape[2], shape[3], channels, padding, rows, columns),
        map(Program.tensor, range(2)),
    )
    lanes = []
    for own in even_parts(range(count * rows), threads):
        taken = tiles.reaching(own) if transposed else own
        arguments = maps, taken, points + taken.start * columns * channels, 0, tiles.new_lines()
        lanes.append([tiles.write(*arguments, own) if transposed else tiles.read(*arguments)])
    program.add(lanes)
    return program
