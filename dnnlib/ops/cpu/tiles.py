"""Maps as overlapping tiles, each of which a separable transform turns into points. A filter has one point a tile."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dnnlib.ops.cpu import kernels
from dnnlib.ops.cpu.kernels import Transform
from dnnlib.ops.cpu.programs import Lane, Program, planned, vector_width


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

    def call(self, maps: int, rows: range, points: int, pitch: int, lines: int, own: range | None = None) -> list[int]:
        """From these rows to their points; or, given the lane's `own` rows, back.

        The lane must then have written those of `reaching(own)` that come before these.
        """
        dtype, zeros = self.program.dtype, self.program.zeros(self.length)
        width = vector_width(self.channels, dtype, 2 if self.points == 1 or self.channels <= 16 else 1)
        compiled = kernels.transform_tiles(dtype, width, self.transform, width == self.channels, own is not None)
        top, bottom = map(self._first_pixel_row, (own.start, own.stop)) if own else (0, 0)
        places = {"maps": maps, "points": points, "pitch": pitch, "lines": lines, "zeros": zeros, "length": self.length}
        return compiled(**vars(self), **places, first=rows.start, last=rows.stop, top=top, bottom=bottom)

    def reaching(self, own: range) -> range:
        """The rows whose windows reach a lane's pixels: its own, and the one before them if windows overlap."""
        overlaps = len(self.transform.matrix[0]) > self.transform.step and own.start % self.rows > 0
        return range(own.start - overlaps, own.stop)

    def _first_pixel_row(self, row: int) -> int:
        picture, within = divmod(row, self.rows)
        return picture * self.height + max(within * self.transform.step - self.padding, 0)


def fir(x: Tensor, taps: tuple[float, ...], stride: int, padding: int, transposed: bool) -> Tensor:
    """Along both axes of channels-last maps. A transposed filter's windows may overlap by at most the stride."""
    count, channels, *sides = x.shape
    if transposed:
        others = [(side - 1) * stride + len(taps) - 2 * padding for side in sides]
    else:
        others = [(side + 2 * padding - len(taps)) // stride + 1 for side in sides]
    y = torch.empty(count, channels, *others, dtype=x.dtype, device=x.device, memory_format=torch.channels_last)
    maps, points = (y, x) if transposed else (x, y)
    program = planned(_plan_fir, x.dtype, maps.shape, points.shape, Transform((taps,), stride), padding, transposed)
    program.run(maps, points)
    return y


def _plan_fir(
    program: Program, shape: torch.Size, tiled: torch.Size, transform: Transform, padding: int, transposed: bool
) -> None:
    count, channels, rows, columns = tiled
    tiles = Tiles(program, transform, shape[2], shape[3], channels, padding, rows, columns)

    def lane(own: range) -> Lane:
        taken = tiles.reaching(own) if transposed else own
        points = Program.tensor(1) + taken.start * columns * channels
        return [tiles.call(Program.tensor(0), taken, points, 0, tiles.new_lines(), own if transposed else None)]

    program.deal(range(count * rows), lane)
