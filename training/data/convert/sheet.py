"""A contact sheet of a data set."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from dnnlib.errors import SteadyGANError
from dnnlib.files import atomic_write
from dnnlib.images import to_pillow
from training.data.dataset import Dataset
from training.data.listing import user_path

_SHEET_COLUMNS = _SHEET_ROWS = 16
_TILE_SIDE, _GAP = 128, 2
_SHEET_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def check_sheet_path(given: str | Path, inputs: Sequence[str], force: bool) -> Path:
    """`inputs` are sources and data sets, which must not gain a picture."""
    path = user_path(given)
    if path.suffix.lower() not in _SHEET_FORMATS:
        raise SteadyGANError(f"--sheet needs a name that ends in .png, .jpg or .webp, not {path.name!r}.")
    for place in inputs:
        if path.resolve().is_relative_to(user_path(place).resolve()):
            raise SteadyGANError(f"{path} would be one of the pictures in {place}. Choose a --sheet outside it.")
    if not path.parent.is_dir():
        raise SteadyGANError(f"The folder {path.parent} does not exist. Choose another --sheet.")
    if path.exists() and path.stat().st_size and not force:
        raise SteadyGANError(f"{path} exists. Add --force to replace it, or choose another --sheet.")
    return path


def write_contact_sheet(dataset: Dataset, path: Path) -> None:
    """Pictures from all over the data set; with classes, a row for each. Transparency shows as chequers."""
    rows = _choose_rows(dataset)
    scale = _TILE_SIDE / max(dataset.shape.size)
    scale = min(math.floor(scale), 2) if scale >= 1 else scale
    width, height = (max(1, round(side * scale)) for side in dataset.shape.size)
    squares = (np.indices((height, width)) // 8).sum(axis=0) % 2
    chequers = Image.fromarray((255 - 50 * squares).astype(np.uint8)).convert("RGBA")
    size = (max(map(len, rows)) * (width + _GAP) + _GAP, len(rows) * (height + _GAP) + _GAP)
    sheet = Image.new("RGB", size, "grey")
    for row, indices in enumerate(rows):
        for column, index in enumerate(indices):
            tile = to_pillow(dataset.read(index)).convert("RGBA")
            tile = tile.resize((width, height), Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.LANCZOS)
            corner = (_GAP + column * (width + _GAP), _GAP + row * (height + _GAP))
            sheet.paste(Image.alpha_composite(chequers, tile), corner)
    with atomic_write(path) as file:
        sheet.save(file, _SHEET_FORMATS[path.suffix.lower()])


def _choose_rows(dataset: Dataset) -> list[list[int]]:
    labels = dataset.labels
    if labels is not None and labels.ndim == 1 and len(classes := np.unique(labels)) > 1:
        return [_spread(np.flatnonzero(labels == label), _SHEET_COLUMNS) for label in _spread(classes, _SHEET_ROWS)]
    chosen = _spread(np.arange(len(dataset)), _SHEET_COLUMNS * _SHEET_ROWS)
    columns = math.ceil(math.sqrt(len(chosen)))
    return [chosen[start : start + columns] for start in range(0, len(chosen), columns)]


def _spread(items: np.ndarray, most: int) -> list[int]:
    count = min(len(items), most)
    return [int(items[step * len(items) // count]) for step in range(count)]
