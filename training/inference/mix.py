"""Style mixing: some of one seed's styles in place of another's."""

from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor

from dnnlib.images import save_png
from training.inference.edit.pose import coarse_styles, style_mask
from training.inference.generate import GRID_FILE, blank_grid, render, with_progress
from training.inference.labels import class_label
from training.inference.outputs import check_outputs, is_marked
from training.inference.picture_options import MixOptions
from training.inference.sampling import sampling_options, seed_styles
from training.networks.interfaces import StyleSampler


def mix(G: StyleSampler, options: MixOptions) -> None:
    """Writes `<row>-<column>.png` with `styles` from the column's seed, `<seed>-<seed>.png`, and `grid.png`."""
    rows, columns, outdir = options.rows, options.cols, options.outdir
    sheet = blank_grid(G.shape, (len(rows) + 1) * (len(columns) + 1), len(columns) + 1)
    from_column = style_mask(G, options.styles or coarse_styles(G), "--styles")
    label, sampling = class_label(G, options.label), sampling_options(G, noise_mode=options.noise_mode)
    cells = [(column, column) for column in columns]  # the grid, row by row, without its corner
    cells += [(row, column) for row in rows for column in (row, *columns)]
    places = defaultdict(list)
    for place, pair in enumerate(cells, 1):
        places[pair].append(place)
    pairs = list(places)

    def path_of(pair: tuple[int, int]) -> Path:
        return outdir / f"{pair[0]}-{pair[1]}.png"

    check_outputs([outdir / GRID_FILE, *map(path_of, pairs)], is_marked, options.force)
    seeds = list(dict.fromkeys([*rows, *columns]))
    ws = dict(zip(seeds, seed_styles(G, seeds, label, options.truncation), strict=True))

    def mixed(batch: slice) -> Tensor:
        return torch.stack([torch.where(from_column, ws[column], ws[row]) for row, column in pairs[batch]])

    outdir.mkdir(parents=True, exist_ok=True)
    rendered = with_progress(render(G, [row for row, _ in pairs], mixed, sampling), len(pairs))
    for pair, picture in zip(pairs, rendered, strict=True):
        save_png(picture, path_of(pair))
        for place in places[pair]:
            sheet.put(place, picture)
    save_png(sheet.picture, outdir / GRID_FILE)
