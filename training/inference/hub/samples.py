"""The card's grid: the first seeds, unchosen and untruncated."""

import numpy as np

from dnnlib.images import tile
from training.checkpoints.mean_style import classes_in_turn, learned_classes
from training.inference.sampling import fitted, sample, to_pixels, with_progress
from training.networks.interfaces import Sampler, SamplingOptions

_GRID_SIDE = 1024  # pixels, roughly
_FEWEST_COLUMNS, _MOST_COLUMNS = 2, 8


def draw_samples(G: Sampler) -> tuple[np.ndarray, str]:
    """The grid, and its caption. A conditional network gets a row for each of its first classes."""
    shape = G.shape
    columns = min(max(_GRID_SIDE // max(shape.width, shape.height), _FEWEST_COLUMNS), _MOST_COLUMNS)
    shown = learned_classes(shape)[: 2 * columns]
    rows = len(shown) or columns
    count = rows * columns
    labels = classes_in_turn(shape, range(rows)).to(G.device).repeat_interleave(columns, 0)
    batches = sample(G, range(count), labels, SamplingOptions())
    pictures = (picture for images in batches for picture in to_pixels(fitted(images, shape)))
    order = f"with a row for each class from {shown[0]} to {shown[-1]}" if shown else "row by row"
    caption = f"Seeds 0 to {count - 1}, {order}, without truncation."
    return tile(np.stack([*with_progress(pictures, count)]), columns), caption
