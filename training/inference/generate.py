"""Pictures from seeds or styles."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from dnnlib.errors import SteadyGANError
from dnnlib.images import Sheet, save_png
from training.data.shape import DataShape
from training.inference.arrays import read_styles
from training.inference.background import save_each
from training.inference.canvas import drawn_shape, output_shape
from training.inference.edit.bending import check_bends
from training.inference.edit.direction_files import read_directions
from training.inference.edit.pose import Editor
from training.inference.labels import class_label
from training.inference.load import load_generator, load_sampler
from training.inference.outputs import check_outputs, is_marked
from training.inference.picture_options import GenerateOptions
from training.inference.realism import best_seeds
from training.inference.sampling import MOST_PIXELS, batches, sampling_options, to_canvas, to_pixels
from training.networks.interfaces import Sampler, SamplingOptions, StyleSampler

GRID_FILE = "grid.png"
PNG_THREADS = 4  # they mostly wait for the disk
_PLAIN = SamplingOptions()


@torch.no_grad()
def render(
    G: StyleSampler, noise_seeds: Sequence[int], styles: Callable[[slice], Tensor], options: SamplingOptions = _PLAIN
) -> Iterator[np.ndarray]:
    """One picture [H, W, C] per noise seed. `styles` gives [N, num_ws, w_dim] for one batch of them at a time."""
    for batch in batches(len(noise_seeds), G.shape):
        yield from to_pixels(G.render_styles(styles(batch), noise_seeds[batch], options))


def with_progress(pictures: Iterable[np.ndarray], count: int, unit: str = "picture") -> Iterable[np.ndarray]:
    return tqdm(pictures, total=count, unit=unit, disable=None, leave=False)


def blank_grid(shape: DataShape, cells: int, columns: int) -> Sheet:
    if cells > (most := MOST_PIXELS // (shape.width * shape.height)):
        raise SteadyGANError(f"A grid of {cells:,} pictures of this size is too large. Ask for at most {most:,}.")
    return Sheet(cells, columns, shape.height, shape.width, shape.channels)


def square_columns(cells: int) -> int:
    return math.ceil(math.sqrt(cells))


def generate(network: str, options: GenerateOptions) -> Sequence[int]:
    """Writes `seed0007.png` and so on, or `proj00.png` for a file of styles, and gives the numbers in those names."""
    G: Sampler
    numbers: Sequence[int]
    if options.projected_w:
        G = load_generator(network, options.device, "--projected-w")
        ws = read_styles(options.projected_w, G)
        numbers, pattern = range(len(ws)), "proj{:02d}.png"
    else:
        G, ws = load_sampler(network, options.device, "`generate`"), None
        numbers, pattern = options.seeds or (), "seed{:04d}.png"
    moves = options.noise_mode, options.translate, options.rotate
    sampling = sampling_options(G, options.size, options.steps, options.truncation, *moves, options.fit)
    check_bends(G, options.bends)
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
            images = editor.images(numbers[rows], None if ws is None else ws[rows])
            options.outdir.mkdir(parents=True, exist_ok=True)  # only now: the network may have refused an option
            yield from to_canvas(images, sampling.size)

    def save(cell: int, picture: np.ndarray) -> None:
        save_png(picture, options.outdir / pattern.format(numbers[cell]), dpi=options.dpi)
        if sheet:
            sheet.put(cell, picture)

    save_each(with_progress(pictures(), len(numbers)), save, PNG_THREADS)
    if sheet:
        save_png(sheet.picture, options.outdir / GRID_FILE, dpi=options.dpi)
    return numbers
