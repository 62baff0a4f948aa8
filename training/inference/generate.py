"""Pictures from seeds or styles."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from dnnlib.images import save_png
from training.data.wording import with_progress
from training.inference.arrays import read_styles
from training.inference.background import PNG_THREADS, save_each
from training.inference.canvas import drawn_shape, output_shape
from training.inference.edit.direction_files import read_directions
from training.inference.edit.pose import Editor
from training.inference.labels import class_label
from training.inference.load import load_sampler
from training.inference.outputs import check_outputs, is_marked
from training.inference.picture_options import GenerateOptions
from training.inference.realism import best_seeds
from training.inference.sampling import (
    batches,
    blank_grid,
    required,
    sampling_options,
    square_columns,
    to_canvas,
)
from training.networks.interfaces import StyleSampler

GRID_FILE = "grid.png"


def generate(network: str, options: GenerateOptions) -> Sequence[int]:
    """Writes `seed0007.png` and so on, or `proj00.png` for a file of styles, and gives the numbers in those names."""
    G, ws, pattern = load_sampler(network, options.device, "`generate`"), None, "seed{:04d}.png"
    numbers: Sequence[int] = options.seeds or ()
    if options.projected_w:
        ws = read_styles(options.projected_w, required(StyleSampler, G, "--projected-w"))
        numbers, pattern = range(len(ws)), "proj{:02d}.png"
    moves = options.noise_mode, options.translate, options.rotate
    sampling = sampling_options(G, options.size, options.steps, options.truncation, *moves, options.fit)
    needs_label = ws is None or options.uses_other_seeds
    label = class_label(G, options.label) if needs_label else torch.zeros(1, G.shape.label_dim, device=G.device)
    editor = Editor(G, label, sampling, options, read_directions(options.directions, G))
    sheet = blank_grid(output_shape(G, sampling), len(numbers), square_columns(len(numbers))) if options.grid else None
    if sheet:
        check_outputs([options.outdir / GRID_FILE], is_marked, options.force)
    if options.best_of:
        numbers = best_seeds(G, numbers, options.best_of, label, sampling, options.features)
    check_outputs((options.outdir / pattern.format(number) for number in numbers), is_marked, options.force)

    def pictures() -> Iterator[np.ndarray]:
        for rows in batches(len(numbers), drawn_shape(G, sampling)):
            yield from to_canvas(editor.images(numbers[rows], None if ws is None else ws[rows]), sampling.size)

    def save(cell: int, picture: np.ndarray) -> None:
        save_png(picture, options.outdir / pattern.format(numbers[cell]), dpi=options.dpi)
        if sheet:
            sheet.put(cell, picture)

    save_each(with_progress("Drawing", pictures(), len(numbers)), save, PNG_THREADS)
    if sheet:
        save_png(sheet.picture, options.outdir / GRID_FILE, dpi=options.dpi)
    return numbers
