"""`steadygan directions`: a file of them, and a sheet that shows each one."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from dnnlib.images import save_png
from training.checkpoints.mean_style import learned_classes
from training.data.wording import with_progress
from training.inference.edit.direction_files import write_directions
from training.inference.edit.directions import direction_between, find_directions
from training.inference.edit.pose import Directions, Pose, pictures_of
from training.inference.labels import class_label
from training.inference.outputs import check_outputs, is_marked
from training.inference.picture_options import DirectionOptions
from training.inference.sampling import blank_grid, seed_styles
from training.networks.interfaces import StyleSampler

DEVIATIONS = (-3, -2, -1, 0, 1, 2, 3)
DISTANCES = (-1.5, -1, -0.5, 0, 0.5, 1, 1.5)  # between two sets


def save_directions(G: StyleSampler, options: DirectionOptions) -> list[str]:
    """Returns the directions' names."""
    output, styles, name = options.output, options.styles, options.name
    check_outputs([output, output.with_suffix(".png")], is_marked, options.force)
    of_all_classes = options.label is None and G.shape.label_dim and not options.start
    label = class_label(G, learned_classes(G.shape)[0] if of_all_classes else options.label)
    if options.start and options.end:
        start, end = (seed_styles(G, seeds, label, options.truncation) for seeds in (options.start, options.end))
        directions = direction_between(G, start, end, styles, name or output.stem)
    else:
        directions = find_directions(G, options.method, options.count, styles, None if of_all_classes else label, name)
    ws = seed_styles(G, [options.seed], label, options.truncation)[0]
    sheet = draw_sheet(G, ws, directions, DISTANCES if options.start else DEVIATIONS)
    write_directions(output, directions)
    save_png(sheet, output.with_suffix(".png"))
    return list(directions)


def draw_sheet(G: StyleSampler, ws: Tensor, directions: Directions, amounts: Sequence[float]) -> np.ndarray:
    """A row for each direction, with its name on the left and the amounts along the top."""
    cells = len(directions) * len(amounts)
    grid = blank_grid(G.shape, cells, len(amounts))
    poses = (Pose(ws + amount * vector) for vector in directions.values() for amount in amounts)
    for cell, picture in enumerate(with_progress("Drawing", pictures_of(G, poses), cells)):
        grid.put(cell, picture)

    height, width, channels = G.shape.height, G.shape.width, G.shape.channels
    size = max(10, min(height, width) // 8)
    font = ImageFont.load_default(size)
    left, top = int(max(font.getlength(name[:24]) for name in directions)) + size, 2 * size
    lettering = Image.new("L", (left + len(amounts) * width, top + len(directions) * height), 255)
    pen = ImageDraw.Draw(lettering)
    for row, name in enumerate(directions):
        pen.text((size / 2, top + (row + 0.5) * height), name[:24], 0, font, "lm")
    for column, amount in enumerate(amounts):
        pen.text((left + (column + 0.5) * width, size), f"{amount:g}", 0, font, "mm")
    sheet = np.repeat(np.array(lettering)[..., None], channels, 2)
    sheet[..., 3:] = 255
    sheet[top:, left:] = grid.picture
    return sheet
