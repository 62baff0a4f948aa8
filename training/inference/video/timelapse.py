"""A run's progress as a video: of the grids that it saved, or of chosen seeds at each of its snapshots."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from dnnlib.errors import SteadyGANError
from dnnlib.images import tile, to_pillow
from dnnlib.options import user_path
from training.data.decode import read_picture
from training.data.shape import DataShape
from training.engine.folder import snapshots_in
from training.engine.grids import UNTRAINED, Size, layout_of, numbered_grids
from training.engine.model import SavedModel
from training.engine.snapshot import read_snapshot
from training.inference.canvas import output_shape
from training.inference.labels import class_label
from training.inference.load import read_network, sampler_of, torch_device, trained_of
from training.inference.outputs import check_outputs, is_marked
from training.inference.sampling import fitted, sample, sampling_options, square_columns, to_canvas
from training.inference.video.encode import check_video, files_of, write_video
from training.inference.video.options import TIMELAPSE_FPS, VideoOptions

SCREEN = 1920, 1080  # saved grids reach 8K, which few players manage


def write_timelapse(source: str, options: VideoOptions) -> int:
    """Returns the number of frames."""
    run, seeds, grid, output = user_path(source), options.seeds, options.grid, options.output
    if not run.is_dir():
        raise SteadyGANError(f"A time-lapse needs a run folder, and {run} is not a folder.")
    newest, target = read_network(run)[1].model, torch_device(options.device)
    if seeds is None:
        trained_of(newest, target)  # says so if the recipe makes no pictures
        sources = _two_or_more(_grids_in(run), "fakes*.png grids", run)
        size, frames = _of_grids(sources, newest.shape, grid)
    else:
        G = sampler_of(newest, target, "A time-lapse of --seeds")
        sampling = sampling_options(G, options.size, options.steps, options.truncation, fit=options.fit)
        label = class_label(G, options.label)
        shape, sources = output_shape(G, sampling), _two_or_more(snapshots_in(run), "snapshots", run)
        columns, rows = _seed_cells(len(seeds), grid)

        def frame(snapshot: Path) -> np.ndarray:
            batches = sample(sampler_of(_model_like(newest, snapshot), target), seeds, label, sampling)
            grown = batches if sampling.size else (fitted(images, shape) for images in batches)
            return tile(np.stack([each for images in grown for each in to_canvas(images, sampling.size)]), columns)

        size, frames = (columns * shape.width, rows * shape.height), map(frame, sources)
    check_video(output, len(sources), *size)
    check_outputs(files_of(output, len(sources)), is_marked, options.force, sources)
    write_video(output, frames, len(sources), options.fps or TIMELAPSE_FPS)
    return len(sources)


def _grids_in(run: Path) -> list[Path]:
    """Oldest first."""
    names = [path.name for path in run.iterdir()]
    return [run / name for name in [UNTRAINED] * (UNTRAINED in names) + [n for _, n in numbered_grids(names, "fakes")]]


def _two_or_more(sources: list[Path], kind: str, run: Path) -> list[Path]:
    if len(sources) < 2:
        raise SteadyGANError(f"A time-lapse needs two or more {kind}, and {run} has {len(sources)}.")
    return sources


def _model_like(newest: SavedModel, snapshot: Path) -> SavedModel:
    model = read_snapshot(snapshot).model
    if model.shape != newest.shape:
        raise SteadyGANError(f"{snapshot} is for {model.shape}, but the run's newest snapshot for {newest.shape}.")
    return model


def _of_grids(grids: list[Path], shape: DataShape, wanted: Size | None) -> tuple[Size, Iterator[np.ndarray]]:
    """The top left part that all grids have, since a resumed run may have changed their layout.

    Cells may grow during a run; all are shown as large as the newest.
    """
    layouts, cells = zip(*(_layout_and_cell(path, shape) for path in grids), strict=True)
    columns, rows = map(min, zip(*layouts, strict=True))
    width, height = cells[-1]
    shown = wanted or (max(1, min(columns, SCREEN[0] // width)), max(1, min(rows, SCREEN[1] // height)))
    if shown[0] > columns or shown[1] > rows:
        raise SteadyGANError(f"The run's grids have {columns}x{rows} cells, too few for {shown[0]}x{shown[1]}.")
    size = shown[0] * width, shown[1] * height

    def frame(path: Path, cell: Size) -> np.ndarray:
        corner = read_picture(path, shape.channels)[: shown[1] * cell[1], : shown[0] * cell[0]]
        return np.atleast_3d(np.array(to_pillow(corner).resize(size, Image.Resampling.NEAREST)))

    return size, map(frame, grids, cells)


def _layout_and_cell(path: Path, shape: DataShape) -> tuple[Size, Size]:
    try:
        with PngImageFile(path) as grid:
            columns, rows = layout_of(grid, (shape.width, shape.height))
            return (columns, rows), (grid.width // columns, grid.height // rows)
    except (OSError, SyntaxError) as error:  # Pillow raises both
        raise SteadyGANError(f"Cannot read {path}: {error}.") from None


def _seed_cells(count: int, wanted: tuple[int, int] | None) -> tuple[int, int]:
    if wanted and wanted[0] * wanted[1] != count:
        raise SteadyGANError(
            f"A time-lapse shows one seed in each cell, but {count} do not fill {wanted[0]}x{wanted[1]}."
        )
    return wanted or (square_columns(count), math.ceil(count / square_columns(count)))
