"""A film: what each cell shows at each moment, drawn on demand and in any order."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from dnnlib.images import tile
from training.inference.edit.pose import Pose, pictures_of
from training.inference.video.options import FPS
from training.networks.interfaces import LatentSampler


@dataclass(frozen=True)
class Film:
    """A loop of `count` frames. Iterating gives them all, one [H, W, C] at a time."""

    G: LatentSampler
    count: int
    pose: Callable[[float, int], Pose]  # of a frame, which may have a fraction, and a cell
    canvas: tuple[int, int] | None  # of a cell, if that is not the network's own
    grid: tuple[int, int] = (1, 1)  # columns, rows
    fps: float = FPS

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[np.ndarray]:
        cells = range(math.prod(self.grid))
        pictures = pictures_of(self.G, (self.pose(frame, cell) for frame in range(self.count) for cell in cells))
        if len(cells) == 1:
            return pictures
        return (tile(np.stack([next(pictures) for _ in cells]), self.grid[0]) for _ in range(self.count))

    @property
    def size(self) -> tuple[int, int]:
        width, height = self.canvas or (self.G.shape.width, self.G.shape.height)
        return self.grid[0] * width, self.grid[1] * height
