"""A film: what each cell shows at each moment, drawn on demand and in any order."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.images import tile
from training.data.shape import DataShape
from training.inference.canvas import drawn_shape, extended, output_shape
from training.inference.edit.bending import bent
from training.inference.edit.pose import Pose, draw_poses
from training.inference.sampling import batch_size, to_canvas
from training.networks.interfaces import LatentSampler, StyleSampler


@dataclass(frozen=True)
class Shot:
    """One cell of one frame."""

    pose: Pose
    fade: Pose | None = None  # the same pose under the next keyframe's layer noise
    share: float = 0.0  # of `fade` in the picture
    noise_angle: float | None = None  # radians along a circle of layer noise, which replaces the pose's


@dataclass(frozen=True)
class Film:
    """A loop of `count` frames. Iterating gives them all, one [H, W, C] at a time."""

    G: LatentSampler
    count: int
    shot: Callable[[float, int], Shot]  # of a frame, which may have a fraction, and a cell
    grid: tuple[int, int] = (1, 1)  # columns, rows

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[np.ndarray]:
        return self._frames(range(self.count))

    @property
    def cell_shape(self) -> DataShape:
        return output_shape(self.G, self.shot(0, 0).pose.options)

    def draw(self, frames: Sequence[int]) -> np.ndarray:
        """uint8 [N, H, W, C]."""
        if not len(frames) or not all(0 <= frame < self.count for frame in frames):
            raise SteadyGANError(f"Ask for one or more of this film's frames, which are 0 to {self.count - 1}.")
        return np.stack(list(self._frames(frames)))

    def _frames(self, frames: Iterable[int]) -> Iterator[np.ndarray]:
        cells = math.prod(self.grid)
        shots = (self.shot(frame, cell) for frame in frames for cell in range(cells))
        options = self.shot(0, 0).pose.options
        batches = _batches(shots, batch_size(drawn_shape(self.G, options)))
        pictures = (picture for batch in batches for picture in to_canvas(_images(self.G, batch), options.size))
        return pictures if cells == 1 else (tile(np.stack(frame), self.grid[0]) for frame in _batches(pictures, cells))


def _batches(items: Iterator, size: int) -> Iterator[list]:
    while batch := list(itertools.islice(items, size)):
        yield batch


@torch.no_grad()
def _images(G: LatentSampler, shots: Sequence[Shot]) -> Tensor:
    if isinstance(G, StyleSampler) and shots[0].noise_angle is not None:
        return _under_turning_noise(G, shots)
    images = draw_poses(G, [shot.pose for shot in shots])
    if fades := {row: shot.fade for row, shot in enumerate(shots) if shot.fade}:
        for row, other in zip(fades, draw_poses(G, list(fades.values())), strict=True):
            images[row].lerp_(other, shots[row].share)
    return images


def _under_turning_noise(G: StyleSampler, shots: Sequence[Shot]) -> Tensor:
    """cos · a + sin · b is as strong as either draw, where a plain blend would be weaker."""
    seeds = [shot.pose.seed for shot in shots]
    first, second = (G.noise(seeds, purpose, G.noise_size) for purpose in (None, "noise_loop"))
    angles = torch.tensor([[shot.noise_angle] for shot in shots]).to(first)
    ws = torch.stack([shot.pose.point for shot in shots]).to(G.device)
    with extended(G, shots[0].pose.options), bent(G, [shot.pose.bends for shot in shots]):
        return G.synthesis(ws, angles.cos() * first + angles.sin() * second)
