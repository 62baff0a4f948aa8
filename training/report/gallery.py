"""The grids that the page shows, as thumbnails and with their figures. Each is decoded once: that can take a second."""

import base64
import contextlib
import io
import os
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from training.engine.grids import REALS, UNREADABLE, UNTRAINED, Size, grid_name, layout_of, numbered_grids
from training.engine.resemblance import Resemblance, Sample, resemblance

MOST_GRIDS = 24
MOST_COLUMNS, MOST_ROWS = 16, 10
WIDTH, HEIGHT = 1152, 720  # pixels at most
SMALLEST_CELL = 144  # pixels; large pictures give up cells before they shrink below this
MOST_BYTES = 120_000
_LOSSLESS_PIXELS = 512 * 320  # the page enlarges these, and JPEG's blocks would pass for the generator's
# A translator's cell is a strip of so many pictures. Then come the places of a fake, and of a real one of its kind.
_STRIPS = {"pix2pix": (3, 1, 2), "cyclegan": (6, 1, 3)}
# These learn from no one set of pictures, and their grids show real ones: SinGAN's first cell is a reconstruction.
WITHOUT_A_SET = *_STRIPS, "singan"


@dataclass(frozen=True)
class Grid:
    name: str
    stamp: str  # changes with the file
    kimg: float
    picture: str | None  # None for a grid with real pictures, which the page only links to
    width: int
    corner: Size  # the part that the page shows
    resemblance: Resemblance | None  # of fakes


def spread(count: int, most: int) -> list[int]:
    """Even steps, and the last. Steps only ever double, so a growing run never returns to a grid it has left out."""
    step = 1
    while count - 1 > step * (most - 1):
        step *= 2
    return [*range(0, count - 1, step), count - 1] if count else []


class Gallery:
    def __init__(self, folder: Path, recipe: str, cell: Size | None, remembered: Iterable[Grid] = ()) -> None:
        """`cell` is the size of the data set's pictures."""
        self._folder, self._recipe, self._cell = folder, recipe, cell
        self._known = {grid.stamp: grid for grid in remembered}
        self._reals: Sample | None = None

    def read(
        self, names: Collection[str], last_kimg: float, best_kimg: float | None
    ) -> tuple[Grid | None, list[Grid], list[Grid], Grid | None]:
        """The reals, fakes, held-out grids and best grid."""

        def series(stem: str, first: list[tuple[int, str]]) -> list[Grid]:
            kept = grids_until(names, stem, last_kimg)
            chosen = first + [kept[position] for position in spread(len(kept), MOST_GRIDS)]
            return [grid for images, name in chosen if (grid := self._grid(name, images / 1000))]

        reals, fakes, held_out = self._grid(REALS, 0), series("fakes", [(0, UNTRAINED)]), series("val", [])
        self._known |= {grid.stamp: grid for grid in fakes}
        best = None if best_kimg is None else self._grid_at(round(best_kimg * 1000), names)
        self._known = {grid.stamp: grid for grid in [reals, *fakes, *held_out, best] if grid}
        return reals, fakes, held_out, best

    def _grid_at(self, images: int, names: Collection[str]) -> Grid | None:
        exact, whole = grid_name("fakes", images), grid_name("fakes", images, exact=False)
        return self._grid(exact, images / 1000) if exact in names else self._grid(whole, images // 1000)

    def _grid(self, name: str, kimg: float) -> Grid | None:
        """None if the file is missing or damaged."""
        try:
            stamp = _stamp(self._folder / name)
            if stamp in self._known:
                return self._known[stamp]
            image, layout = _decode(self._folder / name, self._cell)
        except UNREADABLE:
            return None
        if name == REALS:
            self._reals = Sample(image, layout)
        corner, size = _corner(image, layout)
        is_generated = name.startswith("fakes")
        picture = _thumbnail(image, corner, size) if is_generated and self._recipe not in WITHOUT_A_SET else None
        measured = self._resemblance(image, layout) if is_generated else None
        return Grid(name, stamp, kimg, picture, image.width, corner, measured)

    def _resemblance(self, image: Image.Image, layout: Size) -> Resemblance | None:
        if self._recipe in _STRIPS:
            count, *places = _STRIPS[self._recipe]
            if image.width // layout[0] % count:
                return None
            fakes, reals = (_panels(image, layout, place, count) for place in places)
            return resemblance(fakes, reals)
        if self._reals is None:
            with contextlib.suppress(*UNREADABLE):
                self._reals = Sample(*_decode(self._folder / REALS, self._cell))
        return resemblance(Sample(image, layout, self._reals), self._reals)


def grids_until(names: Collection[str], stem: str, kimg: float) -> list[tuple[int, str]]:
    """Later ones are from an attempt that was undone."""
    return [entry for entry in numbered_grids(names, stem) if entry[0] <= round(kimg * 1000)]


def _stamp(path: Path) -> str:
    """From its content, since a file's time would tell how fast the run went. A PNG ends in checksums of it all."""
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1024, 0))
        return f"{path.name} {size} {zlib.crc32(file.read())}"


def _panels(image: Image.Image, layout: Size, place: int, count: int) -> Sample:
    """From each cell, one of the `count` pictures in its strip."""
    pixels = np.asarray(image)
    chosen = pixels.reshape(image.height, layout[0], count, -1, *pixels.shape[2:])[:, :, place]
    return Sample(Image.fromarray(chosen.reshape(image.height, -1, *pixels.shape[2:])), layout)


def _decode(path: Path, cell: Size | None) -> tuple[Image.Image, Size]:
    """The picture, and its columns and rows."""
    with PngImageFile(path) as file:  # Image.open refuses the grids of very large pictures
        file.load()
        return file if file.mode in ("L", "RGB") else file.convert("RGB"), layout_of(file, cell)


def _corner(grid: Image.Image, layout: Size) -> tuple[Size, Size]:
    """The size of the top left part that the page shows: in the file, and as a thumbnail."""
    cell_width, cell_height = grid.width // layout[0], grid.height // layout[1]
    scale = min(1.0, SMALLEST_CELL / min(cell_width, cell_height), WIDTH / cell_width, HEIGHT / cell_height)
    width, height = max(1, round(cell_width * scale)), max(1, round(cell_height * scale))
    columns, rows = min(layout[0], MOST_COLUMNS, WIDTH // width), min(layout[1], MOST_ROWS, HEIGHT // height)
    return (columns * cell_width, rows * cell_height), (columns * width, rows * height)


def _thumbnail(grid: Image.Image, corner: Size, size: Size) -> str:
    """As a `data:` address."""
    picture = grid.resize(size, Image.Resampling.HAMMING, (0, 0, *corner))
    attempts = [("png", 0)] if picture.width * picture.height <= _LOSSLESS_PIXELS else []
    for kind, quality in [*attempts, *(("jpeg", quality) for quality in (92, 80, 65, 50, 30, 15, 5))]:
        content = io.BytesIO()
        picture.save(content, kind, quality=quality)
        if content.tell() <= MOST_BYTES:
            break
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
