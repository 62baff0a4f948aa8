"""How a grid of fakes compares with the real pictures, judged from pixels alone, so that it needs no network."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

Size = tuple[int, int]  # width and height, or columns and rows
ALL_CLIPPED, FAR, LOW_VARIETY, HEALTHY_VARIETY = 0.92, 0.6, 0.25, 0.5
SIDES = 32, 16, 8  # cells are shrunk to each of these; at the last, layout and colour count, and layer noise does not
FEWEST_CELLS, MOST_CELLS = 4, 256
_PATCH_SIDE, _DIRECTIONS, _MOST_PATCHES = 3, 32, 4096
_QUANTILES = np.linspace(0.02, 0.98, 49)


@dataclass(frozen=True)
class Resemblance:
    """A figure is None where there are too few real pictures to give it."""

    difference: float  # from a fake to the most similar other one, in grey levels
    clipped: float  # the share of values that are 0 or 255, counting only what the reals' share leaves
    distance: float | None = None  # between the fakes' patches and the reals', in the reals' standard deviations
    variety: float | None = None  # `difference`, as a share of the reals'
    nearness: float | None = None  # the median distance to the nearest real picture; another real one has about 1

    @property
    def is_sound(self) -> bool:
        return (self.variety or 0) >= HEALTHY_VARIETY and self.clipped < ALL_CLIPPED / 2 and (self.distance or 0) < FAR

    @property
    def is_ruined(self) -> bool:
        """A healthy young generator may look so too."""
        is_alike = self.variety is not None and self.variety < LOW_VARIETY
        return is_alike or self.clipped >= ALL_CLIPPED or (self.distance or 0) >= 1.25 * FAR


class Sample:
    """The cells of a grid, as [N, H, W, C] at each of a few small sizes."""

    def __init__(self, grid: Image.Image, layout: Size, reals: "Sample | None" = None) -> None:
        """A growing network's early cells are enlarged to the size of the `reals`."""
        columns, rows = layout
        self.size: Size = reals.size if reals else (grid.width // columns, grid.height // rows)
        self.levels: list[np.ndarray] = []
        for width, height in dict.fromkeys((min(self.size[0], side), min(self.size[1], side)) for side in SIDES):
            grid = grid.resize((columns * width, rows * height), Image.Resampling.BOX)
            cells = np.asarray(grid).reshape(rows, height, columns, width, -1).swapaxes(1, 2)
            self.levels.append(cells.reshape(rows * columns, height, width, -1))
        self.medium = self.levels[-2:][0]

    @cached_property
    def clipped(self) -> float:
        return float(np.mean((self.levels[0] == 0) | (self.levels[0] == 255)))

    @cached_property
    def different(self) -> list[int]:
        """Where each picture is first seen: a small data set repeats in its grid."""
        return sorted(np.unique(self.levels[-1], axis=0, return_index=True)[1].tolist())

    @cached_property
    def projections(self) -> np.ndarray:
        """[level, direction, quantile]"""
        return np.stack([_projected_patches(level) for level in self.levels])

    @cached_property
    def with_mirror_images(self) -> np.ndarray:
        cells = self.medium[self.different]
        return np.concatenate([cells, cells[:, :, ::-1]])

    @cached_property
    def spacing(self) -> float:
        """The median distance from a picture to the nearest that is neither itself nor its mirror image."""
        distances = _distances(self.medium[self.different[:MOST_CELLS]], self.with_mirror_images)
        is_same = distances < 0.5
        distances[is_same | np.roll(is_same, len(self.different), 1)] = np.inf
        return float(np.median(distances.min(1)))


def resemblance(fakes: Sample, reals: Sample | None) -> Resemblance | None:
    sketches = fakes.levels[-1]
    if len(sketches) < FEWEST_CELLS:
        return None
    if reals is None or reals.levels[-1].shape[1:] != sketches.shape[1:]:
        return Resemblance(_difference(sketches[:MOST_CELLS]), fakes.clipped)
    clipped = max(fakes.clipped - reals.clipped, 0) / max(1 - reals.clipped, 0.1)
    # The sliced Wasserstein distance between patches at several scales, after Karras et al. (2018).
    gaps = np.abs(fakes.projections - reals.projections).mean(2)
    distance = float((gaps / (reals.projections.std(2) + 1)).mean())
    # The same cells are taken from both grids, so that counts and classes match.
    chosen = [position for position in reals.different if position < len(sketches)][:MOST_CELLS]
    if len(chosen) < FEWEST_CELLS:
        return Resemblance(_difference(sketches[:MOST_CELLS]), clipped, distance)
    difference = _difference(sketches[chosen])
    some = fakes.medium[:: -(-len(sketches) // MOST_CELLS)]
    nearness = float(np.median(_distances(some, reals.with_mirror_images).min(1))) / reals.spacing
    variety = difference / _difference(reals.levels[-1][chosen])
    return Resemblance(difference, clipped, distance, variety, nearness if np.isfinite(reals.spacing) else None)


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[first, second]: the root mean square of the difference."""
    x, y = (cells.reshape(len(cells), -1).astype(np.float64) for cells in (first, second))
    return np.sqrt((np.square(x).sum(1)[:, None] + np.square(y).sum(1) - 2 * x @ y.T) / x.shape[1])  # exact: integers


def _difference(cells: np.ndarray) -> float:
    # The spread of all cells would not do: it stays high when they are copies of a few different pictures.
    distances = _distances(cells, cells)
    np.fill_diagonal(distances, np.inf)
    return float(distances.min(1).mean())


def _projected_patches(cells: np.ndarray) -> np.ndarray:
    """[direction, quantile]. Every other direction sees only detail, which colour would drown."""
    random, window = np.random.default_rng(0), tuple(min(_PATCH_SIDE, length) for length in cells.shape[1:3])
    patches = np.lib.stride_tricks.sliding_window_view(cells, window, (1, 2))  # type: ignore[call-overload]
    directions = random.standard_normal((_DIRECTIONS, *patches.shape[3:]), np.float32)  # [direction, C, h, w]
    directions[::2] -= directions[::2].mean((2, 3), keepdims=True)
    count = int(np.prod(patches.shape[:3]))
    chosen = np.arange(count) if count <= _MOST_PATCHES else random.integers(count, size=_MOST_PATCHES)
    values = patches[np.unravel_index(chosen, patches.shape[:3])].reshape(len(chosen), -1).astype(np.float32)
    return np.sort(directions.reshape(_DIRECTIONS, -1) @ values.T)[:, (_QUANTILES * len(chosen)).astype(int)]
