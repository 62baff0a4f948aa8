"""The phase in which an enlarger learns to restore crops of the photographs from small, grainy copies.

It goes by pixels and edges alone. A classifier's features would teach it a grid, and a critic would teach it speckle.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.optimizer import Optimizer
from dnnlib.randomness import Drawn, Draws, Inputs, Noise
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.phase import REALS, Outcome, Phase
from training.networks.enlarger import Enlarger
from training.networks.layers import contiguous_on_mps, shrunk
from training.recipes.losses import per_sample

CROP = 24  # pixels a side, before enlarging
COLOUR_NOISE = 0.5  # beside 1 for the noise that all channels share
GRID_WEIGHT, GRID_CELLS = 5.0, 4


@dataclass(frozen=True)
class EnlargingConfig:
    lr: float = setting(0.02, low=0)
    every: int = setting(3, low=1)  # steps
    noise: float = setting(0.02, low=0, high=1)  # its largest deviation
    sharpness: float = setting(2.0, low=0)  # weighs the edges' strength; pixels alone ask for a blur


@dataclass(frozen=True)
class Enlarging:
    enlarger: Enlarger
    config: EnlargingConfig
    shape: DataShape  # of the photographs
    dtype: torch.dtype

    def phase(self, optimizer: Optimizer, batch: int) -> Phase:
        return Phase("Enlarge", optimizer, batch, self.draw, self.loss, (REALS,), every=self.config.every)

    def draw(self, draws: Draws) -> Drawn:
        side = min(CROP * self.enlarger.factor, self.shape.width, self.shape.height)
        small = side // self.enlarger.factor
        return {
            "rows": draws.integers("top", 0, self.shape.height - side + 1)[:, None] + np.arange(side),
            "columns": draws.integers("left", 0, self.shape.width - side + 1)[:, None] + np.arange(side),
            "level": draws.uniform("level", 1, 1, 1) * self.config.noise,
            "noise": Noise((1 + self.shape.channels, small, small)),
        }

    def loss(self, inputs: Inputs) -> Outcome:
        strips = inputs["real"].take_along_dim(inputs["rows"][:, None, :, None], 2)
        crops = strips.take_along_dim(inputs["columns"][:, None, None, :], 3)
        grain = inputs["noise"][:, :1] + COLOUR_NOISE * inputs["noise"][:, 1:]
        restored = self.enlarger(shrunk(crops, self.enlarger.factor) + inputs["level"] * grain, self.dtype)
        # Averaged over 3×3 pixels, so that an edge may be sharp even where its exact place is unknown.
        edges = F.avg_pool2d(contiguous_on_mps(_slope(restored) - _slope(crops)), 3, 1)
        # The cheapest way to more edges is a grid. That is the error which stays when neighbouring cells are averaged.
        error = restored - crops
        grid = F.avg_pool2d(F.pixel_unshuffle(error, self.enlarger.factor).contiguous(), GRID_CELLS)
        loss = per_sample(error.abs()) + self.config.sharpness * per_sample(edges.abs())
        loss = loss + GRID_WEIGHT * per_sample(grid.abs())
        return Outcome(loss, {"Loss/enlarger/loss": loss})


def _slope(images: Tensor) -> Tensor:
    """[N, 1, H − 1, W − 1]: the length of the gradient."""
    corner = images[:, :, 1:, 1:]
    squares = (corner - images[:, :, :-1, 1:]).square() + (corner - images[:, :, 1:, :-1]).square()
    return (squares.mean(1, keepdim=True) + 1e-5).sqrt()
