"""The picture grids in a run's folder."""

import contextlib
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from PIL.PngImagePlugin import PngImageFile

from dnnlib.accumulation import groups_of
from dnnlib.images import save_png, tile, to_pillow
from dnnlib.randomness import generator
from training.data.training_set import TrainingSet
from training.engine.cells import Cells
from training.engine.resemblance import Resemblance, Sample, Size, resemblance
from training.engine.step import Stepper

LARGEST_GRID = 7680, 4320  # pixels; an 8K screen
_CHEAP_PIXELS, _ENOUGH_CELLS = 80 * 80, 64
REALS, UNTRAINED = "reals.png", "fakes_init.png"
UNREADABLE = OSError, SyntaxError  # Pillow raises both


def grid_layout(width: int, height: int, images_between_grids: int) -> tuple[int, int]:
    """Columns and rows. A preview costs about a tenth of a training image, so short runs get small grids."""
    columns, rows = min(max(LARGEST_GRID[0] // width, 7), 32), min(max(LARGEST_GRID[1] // height, 4), 32)
    affordable = images_between_grids / 4
    # Writing and reading a grid cost more the larger its pictures are. The run's summary needs a few dozen.
    cells = max(affordable / max(width * height / _CHEAP_PIXELS, 1), min(affordable, _ENOUGH_CELLS))
    shrink = min(1.0, math.sqrt(cells / (columns * rows)))
    return max(2, int(columns * shrink)), max(2, int(rows * shrink))


def grid_name(stem: str, images: int, exact: bool = True) -> str:
    return f"{stem}{images // 1000:06d}{f'_{images % 1000:03d}' * exact}.png"


def scheduled_grid(folder: Path, stem: str, images: int) -> Path:
    """Named by its whole kimg, unless an earlier grid has that name."""
    path = folder / grid_name(stem, images, exact=False)
    with contextlib.suppress(*UNREADABLE), PngImageFile(path) as grid:
        if int(grid.info.get("images", -1)) < images:
            return folder / grid_name(stem, images)
    return path


def _choose_items(data: TrainingSet, seed: int, columns: int, rows: int) -> np.ndarray:
    """Each cell's item. With classes, each row shows one, and all rounds through them are whole."""
    order = generator(seed, "grid").permutation(len(data.span()))
    labels = data.raw_labels(order)
    if labels is None or labels.ndim > 1:
        return np.resize(order, columns * rows)
    classes = np.unique(labels)[:rows]
    repeats = rows // len(classes)
    by_class = [np.resize(order[labels == label], (repeats, columns)) for label in classes]
    return np.stack(by_class, 1).flatten()  # [repeats, class, column]


class Grids:
    def __init__(self, stepper: Stepper, data: TrainingSet, images_between_grids: int) -> None:
        self._stepper, self._data = stepper, data
        affordable = images_between_grids // stepper.recipe.preview_passes
        self._columns, rows = grid_layout(data.shape.width, data.shape.height, affordable)
        if stepper.recipe.layout != "pictures":  # a cell is then a strip of several large pictures
            self._columns, rows = 2, min(rows, 6)
        self._items = _choose_items(self._data, stepper.seed, self._columns, rows)

    def save_reals(self, path: Path) -> None:
        if len(self._data) == 1:
            save_png(self._data.pictures(self._items[:1])[0], path)
        else:
            self._save(path, lambda cells: self._data.pictures(self._items[cells]))

    def save_fakes(self, path: Path) -> None:
        self._save(path, self._fakes)

    def resemblance(self) -> Resemblance | None:
        """Of the fakes as they are now, with no file written."""
        if not (parts := self._in_rounds(self._fakes)):
            return None
        layout = self._columns, len(self._items) // self._columns
        reals = Sample(to_pillow(tile(self._data.pictures(self._items), self._columns)), layout)
        return resemblance(Sample(to_pillow(tile(np.concatenate(parts), self._columns)), layout, reals), reals)

    @torch.no_grad()
    def _fakes(self, cells: range) -> np.ndarray | None:
        stepper = self._stepper
        images = stepper.recipe.preview(Cells(cells, self._items[cells], self._data, stepper.seed, stepper.placement))
        if images is None:
            return None
        return ((images + 1) * 127.5).round().clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1).cpu().numpy()

    def _in_rounds(self, pictures: Callable[[range], np.ndarray | None]) -> list[np.ndarray]:
        rounds = groups_of(range(len(self._items)), self._stepper.round_size)
        return [part for part in map(pictures, rounds) if part is not None]

    def _save(self, path: Path, pictures: Callable[[range], np.ndarray | None]) -> None:
        if parts := self._in_rounds(pictures):
            height, width = parts[0].shape[1:3]
            notes = {"cell": f"{width}x{height}", "images": str(self._stepper.progress.images)}
            save_png(tile(np.concatenate(parts), self._columns), path, notes)


def numbered_grids(names: Iterable[str], stem: str) -> list[tuple[int, str]]:
    """Each one's images seen, and its name; oldest first. `stem` is fakes or val."""
    matches = map(re.compile(stem + r"([0-9]+)(?:_([0-9]{3}))?\.png").fullmatch, names)
    found = [(int(match[1] + (match[2] or "000")), bool(match[2]), match[0]) for match in matches if match]
    return [(images, name) for images, _, name in sorted(found)]


def layout_of(grid: PngImageFile, usual_cell: Size | None) -> Size:
    """Columns and rows. Our grids name their cells' size; where that is unknown, the grid counts as one cell."""
    named = re.fullmatch(r"([1-9][0-9]{0,5})x([1-9][0-9]{0,5})", str(grid.info.get("cell")))
    cell = (int(named[1]), int(named[2])) if named else usual_cell
    if not cell or grid.width % cell[0] or grid.height % cell[1]:
        return 1, 1
    return grid.width // cell[0], grid.height // cell[1]
