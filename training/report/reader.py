"""Everything that the page shows of one run folder, read a little at a time as its files grow."""

import contextlib
import fnmatch
import json
import os
from array import array
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.settings import flatten
from training.engine.folder import METRIC_FILES, OPTIONS_FILE, Ranking, Score, images_of, kimg_of
from training.engine.grids import Size
from training.engine.logs import CONTINUED, LOG_FILE, STATS_FILE, GrowingFile, Record
from training.report.gallery import Gallery, Grid

KIMG = "Progress/kimg"
METRICS_PREFIX, HELD_OUT_PREFIX = "Metrics/", "Validation/"
VARIETY, DISTANCE = "Variety", "Patch distance"


@dataclass(frozen=True)
class Curve:
    kimg: np.ndarray
    values: np.ndarray

    def thinned(self, most_points: int) -> "Curve":
        """Means of neighbouring points. The first and the last stay as they are."""
        count = len(self.kimg)
        if count <= most_points:
            return self
        starts = np.append(0, np.linspace(1, count - 1, most_points - 1).astype(int))
        sizes = np.diff(starts, append=count)
        return Curve(np.add.reduceat(self.kimg, starts) / sizes, np.add.reduceat(self.values, starts) / sizes)

    def last_at_each_kimg(self) -> "Curve":
        kimg, positions = np.unique(self.kimg[::-1], return_index=True)
        return Curve(kimg, self.values[::-1][positions])


Points = dict[str, "array[float]"]  # for each name, kimg and value in turn


def is_number(value: Any) -> bool:
    # The bound also leaves out NaN, and whatever would overflow in a sum.
    return isinstance(value, int | float) and abs(value) < 1e300


def _add_points(points: Points, record: Record) -> None:
    """From a metric's line, or a tick's."""
    if "results" in record:
        kimg, values = kimg_of(record), {METRICS_PREFIX + name: value for name, value in record["results"].items()}
    else:
        values = {name: entry.get("mean") for name, entry in record.items() if isinstance(entry, dict)}
        kimg = values[KIMG]
    for name, value in values.items():
        if is_number(kimg) and is_number(value):
            points.setdefault(name, array("d")).extend((kimg, value))


@dataclass(frozen=True)
class RunView:
    name: str
    options: dict[str, Any]  # flat: "settings.loss.gamma"
    curves: dict[str, Curve]
    reals: Grid | None
    fakes: list[Grid]
    held_out: list[Grid]
    files: Collection[str]
    log: list[str]
    folder: Path
    best: Score | None
    best_grid: Grid | None

    @property
    def recipe(self) -> str:
        return _recipe_of(self.options)

    def has_snapshot_by(self, kimg: float) -> bool:
        """False if --keep, or a user, has left only later ones."""
        saved = [images for name in self.files if (images := images_of(Path(name))) is not None]
        return not saved or min(saved) <= round(kimg * 1000)

    def latest(self, name: str) -> float | None:
        return float(self.curves[name].values[-1]) if name in self.curves else None

    def number(self, option: str) -> float | None:
        value = self.options.get(option)
        return value if is_number(value) else None


class RunReader:
    """Reading again costs only what is new in the folder."""

    def __init__(self, folder: Path, remembered: Iterable[Grid] = ()) -> None:
        self._folder = folder
        self._files: dict[str, GrowingFile[Points]] = {}
        options = _read_options(folder / OPTIONS_FILE)
        self._gallery = Gallery(folder, _recipe_of(options), _cell_size(options), remembered)
        self._ranking = Ranking(folder)

    def read(self) -> RunView:
        options = _read_options(self._folder / OPTIONS_FILE)
        names = os.listdir(self._folder)  # noqa: PTH208 (a Path for each of 10,000 files is slow)
        curves = self._curves(STATS_FILE)
        last_kimg = curves[KIMG].values[-1] if KIMG in curves else 0.0
        best = None
        with contextlib.suppress(OSError):  # the rest of the page is still worth having
            best = self._ranking.winner()
        reals, fakes, held_out, grid = self._gallery.read(names, last_kimg, best.kimg if best else None)
        for name in sorted(fnmatch.filter(names, METRIC_FILES)):
            curves |= {result: curve.last_at_each_kimg() for result, curve in self._curves(name).items()}
        for name, figure in ((VARIETY, "variety"), (DISTANCE, "distance")):
            values = [(grid.kimg, getattr(grid.resemblance, figure, None)) for grid in fakes]
            if points := [point for point in values if point[1] is not None]:
                curves[name] = Curve(*np.array(points).T).last_at_each_kimg()
        folder, log = self._folder.resolve(), _read_log(self._folder / LOG_FILE)
        return RunView(folder.name, options, curves, reals, fakes, held_out, names, log, folder, best, grid)

    def _curves(self, file: str) -> dict[str, Curve]:
        with contextlib.suppress(OSError):  # the rest of the page is still worth having
            points = self._files.setdefault(file, GrowingFile(self._folder / file, dict, _add_points)).read()
            return {name: Curve(*np.array(each).reshape(-1, 2).T) for name, each in points.items()}
        return {}


def _read_options(path: Path) -> dict[str, Any]:
    try:
        options = json.loads(path.read_bytes())
    except ValueError as error:
        raise SteadyGANError(f"{path} is damaged: {error}.") from None
    if not isinstance(options, dict):
        raise SteadyGANError(f"{path} is damaged: it holds no options.")
    return flatten(options)


def _read_log(path: Path) -> list[str]:
    """A warning of several lines becomes one."""
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8", errors="replace").replace("\n" + CONTINUED, " ").splitlines()
    return []


def _recipe_of(options: dict[str, Any]) -> str:
    """Without a plug-in's name. NVIDIA's folders name none."""
    return str(options.get("recipe", "stylegan2")).partition("+")[0]


def _cell_size(options: dict[str, Any]) -> Size | None:
    side = options.get("training_set_kwargs.resolution", 0)
    width, height = options.get("shape.width", side), options.get("shape.height", side)
    return (width, height) if all(isinstance(length, int) and length > 0 for length in (width, height)) else None
