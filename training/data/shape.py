"""What training needs of pictures, wherever they come from, and the sizes that networks can be built for."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from training.data.levels import Scale

SMALLEST_GRID_SIDE = 4
LARGEST_GRID_AREA = 160  # 16×10; the discriminator's dense layer grows with this area


@dataclass(frozen=True)
class DataShape:
    width: int
    height: int
    channels: int
    label_dim: int = 0  # the number of classes, or the length of a label vector
    class_names: tuple[str, ...] = ()  # empty when classes are only numbers
    empty_classes: Sequence[int] = field(default=(), compare=False)  # those of which a run has no picture

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def __str__(self) -> str:
        colour = {1: "grey", 3: "RGB", 4: "RGBA"}.get(self.channels, f"{self.channels} channels")
        return f"{self.width}x{self.height} {colour}" + (f", {self.label_dim} classes" if self.label_dim else "")


def doublings(width: int, height: int) -> int:
    """How often a small starting grid is doubled to reach this size; 0 if no such grid exists."""
    count = 0
    while width % 2 == height % 2 == 0 and min(width, height) >= 2 * SMALLEST_GRID_SIDE:
        width, height, count = width // 2, height // 2, count + 1
    return count if width * height <= LARGEST_GRID_AREA else 0


def is_trainable_size(width: int, height: int) -> bool:
    return doublings(width, height) > 0


def trainable_sizes(longest: int) -> list[tuple[int, int]]:
    """At least all whose sides are up to twice `longest`."""
    sides = range(SMALLEST_GRID_SIDE, LARGEST_GRID_AREA // SMALLEST_GRID_SIDE + 1)
    grids = [(columns, rows) for columns in sides for rows in sides if columns * rows <= LARGEST_GRID_AREA]
    return [
        (columns << count, rows << count) for columns, rows in grids for count in range(1, max(longest, 4).bit_length())
    ]


@functools.lru_cache(maxsize=1024)
def trainable_size_around(width: int, height: int) -> tuple[int, int]:
    """The smallest that holds a picture of this size."""
    sizes = trainable_sizes(max(width, height))
    return min((size for size in sizes if size[0] >= width and size[1] >= height), key=math.prod)


def nearest_trainable_size(width: int, height: int) -> tuple[int, int]:
    """The closest (width, height); a change of aspect ratio weighs more than a change of scale."""

    def distance(size: tuple[int, int]) -> float:
        across, down = math.log(size[0] / width), math.log(size[1] / height)
        return abs(across) + abs(down) + abs(across - down)

    return min(trainable_sizes(max(width, height)), key=distance)


class PictureSet(ABC):
    """Pictures of one size. Can be pickled, and read from several threads and processes."""

    path: Path
    name: str
    shape: DataShape
    fingerprint: str  # of content, order and labels
    labels: np.ndarray | None = None  # int64 [N], or float32 [N, D]
    has_labels: bool = False  # whether the source offers any, even if they were not read
    scale: Scale = Scale()  # the ranges that were found for pictures of more than 8 bits
    second_path: Path | None = None  # --data-b
    second_start: int | None = None  # where an unpaired second set begins
    notes: tuple[str, ...] = ()  # guesses and losses in reading it, to be said before a run starts

    @property
    def couples_pictures(self) -> bool:
        """Whether one picture's values set the scale of others."""
        return False

    @abstractmethod
    def __len__(self) -> int: ...

    def file_name(self, index: int) -> str:
        return self.path.name

    @abstractmethod
    def read(self, index: int) -> np.ndarray:
        """uint8 [height, width, channels]"""
