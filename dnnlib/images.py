"""Laying out and saving 8-bit pictures, held as arrays [H, W, C]."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from dnnlib.marks import marked_write


def tile(pictures: np.ndarray, columns: int) -> np.ndarray:
    """[N, H, W, C] to one picture, row by row; spare cells are black."""
    count, height, width, channels = pictures.shape
    cells = np.pad(pictures, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    rows = cells.reshape(-1, columns, height, width, channels).swapaxes(1, 2)  # [rows, H, columns, W, C]
    return rows.reshape(-1, columns * width, channels)


class Sheet:
    """As `tile`, but filled one cell at a time, so that a large one is in memory only once."""

    def __init__(self, cells: int, columns: int, height: int, width: int, channels: int) -> None:
        self._columns = columns
        self._cells = np.zeros((-(-cells // columns), height, columns, width, channels), np.uint8)
        self.picture = self._cells.reshape(-1, columns * width, channels)

    def put(self, cell: int, picture: np.ndarray) -> None:
        self._cells[cell // self._columns, :, cell % self._columns] = picture


def to_pillow(picture: np.ndarray) -> Image.Image:
    return Image.fromarray(picture[..., 0] if picture.shape[-1] == 1 else picture)


def save_png(
    picture: np.ndarray, path: Path, notes: Mapping[str, str] | None = None, dpi: float | None = None, source: str = ""
) -> None:
    """`source` is for the file's mark."""
    info = PngInfo()
    info.add(b"sRGB", b"\0")  # with perceptual rendering
    for key, text in (notes or {}).items():
        info.add_text(key, text)
    with marked_write(path, "png", source) as file:
        # For pictures, run-length coding is both quicker and smaller than zlib's usual search.
        quick = {"compress_level": 1, "compress_type": zlib.Z_RLE}
        to_pillow(picture).save(file, "PNG", pnginfo=info, dpi=dpi and (dpi, dpi), **quick)
