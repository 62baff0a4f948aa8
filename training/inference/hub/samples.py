"""The card's grid: the first seeds, unchosen and untruncated."""

from typing import NamedTuple

import numpy as np

from dnnlib.images import tile
from training.checkpoints.mean_style import classes_in_turn, learned_classes
from training.inference.sampling import fitted, sample, to_pixels, with_progress
from training.networks.interfaces import Sampler, SamplingOptions

_GRID_SIDE = 1024  # pixels, roughly
_FEWEST_COLUMNS, _MOST_COLUMNS = 2, 8


class Samples(NamedTuple):
    picture: np.ndarray
    columns: int
    rows: int


def draw_samples(G: Sampler) -> Samples:
    """A conditional network gets a row for each of its first classes."""
    shape = G.shape
    columns = min(max(_GRID_SIDE // max(shape.width, shape.height), _FEWEST_COLUMNS), _MOST_COLUMNS)
    rows = min(len(learned_classes(shape)), 2 * columns) or columns
    count = rows * columns
    labels = classes_in_turn(shape, range(rows)).to(G.device).repeat_interleave(columns, 0)
    batches = sample(G, range(count), labels, SamplingOptions())
    pictures = (picture for images in batches for picture in to_pixels(fitted(images, shape)))
    return Samples(tile(np.stack([*with_progress(pictures, count)]), columns), columns, rows)
