"""Style mixing: some of one seed's styles in place of another's."""

import torch

from dnnlib.images import save_png
from training.data.wording import with_progress
from training.inference.edit.pose import Pose, coarse_styles, pictures_of, style_mask
from training.inference.generate import GRID_FILE
from training.inference.labels import class_label
from training.inference.outputs import check_outputs, is_marked
from training.inference.picture_options import MixOptions
from training.inference.sampling import blank_grid, sampling_options, seed_styles
from training.networks.interfaces import StyleSampler


def mix(G: StyleSampler, options: MixOptions) -> None:
    """Writes `<row>-<column>.png` with `styles` from the column's seed, `<seed>-<seed>.png`, and `grid.png`."""
    rows, columns, outdir = options.rows, options.cols, options.outdir
    sheet = blank_grid(G.shape, (len(rows) + 1) * (len(columns) + 1), len(columns) + 1)
    from_column = style_mask(G, options.styles or coarse_styles(G), "--styles")
    label, sampling = class_label(G, options.label), sampling_options(G, noise_mode=options.noise_mode)
    cells = [(column, column) for column in columns]  # the grid, row by row, without its corner
    cells += [(row, column) for row in rows for column in (row, *columns)]
    paths = [outdir / f"{row}-{column}.png" for row, column in cells]
    check_outputs([outdir / GRID_FILE, *paths], is_marked, options.force)
    seeds = list(dict.fromkeys([*rows, *columns]))
    ws = dict(zip(seeds, seed_styles(G, seeds, label, options.truncation), strict=True))
    poses = (Pose(torch.where(from_column, ws[column], ws[row]), seed=row, options=sampling) for row, column in cells)
    for cell, picture in enumerate(with_progress("Drawing", pictures_of(G, poses), len(cells))):
        save_png(picture, paths[cell])
        sheet.put(cell + 1, picture)
    save_png(sheet.picture, outdir / GRID_FILE)
