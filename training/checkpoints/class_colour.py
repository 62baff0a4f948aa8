"""Keeping a class's colour under truncation.

A generator that clips its pictures in training gets no gradient from beyond black or white. So a rare class near either
end can have many of its styles out there, and then its mean style draws a picture that is far from the class's average.
"""

import contextvars

import torch
from torch import Tensor

from training.networks.interfaces import StyleSampler

PICTURES = 64  # from which a class's average colour is measured
TOLERANCE = 8 / 127.5  # 8 levels, which is about twice the error of that average for a varied class
FARTHEST = 0.25  # as a share of the styles' spread
_STEPS, _DAMPING = 8, 0.5
_BATCH_PIXELS = 1 << 18


def with_class_colour(G: StyleSampler, mean: Tensor, styles: Tensor) -> Tensor:
    """`mean` [w_dim], or a style near it if its picture lacks the average colour of `styles` [PICTURES, w_dim]."""
    colours, own = _colours(G, styles), _colours(G, mean[None])[0]
    gap = colours.mean(0) - own
    # The correction sets in gradually, so that rounding cannot make two devices disagree about it.
    share = (gap.abs().max() / TOLERANCE - 1).clamp(0, 1)
    if not share > 0:
        return mean
    # By ridge regression, how the class's own styles change with their colour: [channels, w_dim].
    x, y = colours - colours.mean(0), (styles - styles.mean(0)).cpu()
    slope = torch.linalg.solve(x.T @ x + len(x) * TOLERANCE**2 * torch.eye(len(own)), x.T @ y)
    goal, reach = own + share * gap, FARTHEST * float(y.std(0).norm())
    shift, colour = torch.zeros(1, G.w_dim), own
    for _ in range(_STEPS):
        shift = (shift + _DAMPING * (goal - colour) @ slope).renorm(2, 0, reach)
        colour = _colours(G, mean + shift.to(mean))[0]
    return mean + shift[0].to(mean) if (goal - colour).norm() < (goal - own).norm() else mean


def _colours(G: StyleSampler, styles: Tensor) -> Tensor:
    """[N, channels], on the CPU: each picture's average, as it would be saved."""
    batches = styles[:, None].expand(-1, G.num_ws, -1).split(max(_BATCH_PIXELS // (G.shape.width * G.shape.height), 1))
    plain = contextvars.Context()  # the caller may be in the middle of drawing with bends, or on a wider canvas
    return torch.cat([plain.run(G.synthesize, ws).clamp(-1, 1).mean((2, 3)) for ws in batches]).cpu()
