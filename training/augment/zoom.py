"""A random shift and zoom, and a change of size, in one bicubic step. Edges are mirrored."""

import numpy as np
import torch
from torch import Tensor

from dnnlib.randomness import Drawn, Draws, Inputs
from training.data.shape import DataShape

KEYS = -0.75  # the cubic filter's slope at a distance of 1, as in PyTorch


def draw_zoom(draws: Draws, shift: float, zoom: float, shape: DataShape, size: list[int]) -> Drawn:
    """Where each row and column of a picture of this size, [height, width], comes from. Both limits are shares.

    Before the shift, half of the crops lie at an edge. Otherwise edges would seldom be seen, and G would leave a frame.
    """
    drawn: Drawn = {}
    seen = 1 - zoom * draws.uniform("zoom", 1)
    for axis, side, count in (("rows", shape.height, size[0]), ("columns", shape.width, size[1])):
        place, offset = np.hsplit(2 * draws.uniform(axis, 2) - 1, 2)
        middle = 0.5 + (1 - seen) / 2 * np.clip(2 * place, -1, 1) + shift * offset
        sources = side * (middle + seen * ((np.arange(count) + 0.5) / count - 0.5)) - 0.5
        drawn[axis] = side - 1 - np.abs(side - 1 - np.abs(sources))
    return drawn


def zoom(images: Tensor, drawn: Inputs) -> Tensor:
    """As two matrix products, whose gradients need no scattered sums."""
    rows, columns = _weights(drawn["rows"], images.shape[2]), _weights(drawn["columns"], images.shape[3])
    wide = (images.flatten(1, 2) @ columns.mT).unflatten(1, images.shape[1:3]).permute(0, 2, 3, 1)  # [N, H, W, C]
    return (rows @ wide.flatten(2)).unflatten(2, wide.shape[2:]).permute(0, 3, 1, 2)


def _weights(sources: Tensor, side: int) -> Tensor:
    """[N, count, side]. The filter widens as the picture shrinks, so that no pixel is skipped.

    A bilinear filter would hide the finest detail from a critic, and G would overdraw it.
    """
    t = (sources[:, :, None] - torch.arange(side, device=sources.device)).abs() / max(side / sources.shape[1], 1)
    near, far = ((KEYS + 2) * t - KEYS - 3) * t * t + 1, KEYS * (t - 1) * (2 - t).relu().square()
    weights = torch.where(t < 1, near, far)
    return weights / weights.sum(2, keepdim=True)
