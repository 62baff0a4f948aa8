"""How wide a network is, and the sizes through which it doubles a small grid up to its pictures."""

from dataclasses import dataclass

import torch

from dnnlib.errors import SteadyGANError
from dnnlib.settings import setting
from training.data.shape import DataShape, doublings, nearest_trainable_size
from training.engine.limits import MAX_CHANNELS

MOST_DOUBLINGS = 14
LOW_PRECISION_LEVELS = 4  # the largest ones, but never the starting grid


@dataclass(frozen=True)
class BaseNetworkConfig:
    """What --cbase, --cmax, --glr and --dlr set. A network restates the fields whose defaults differ."""

    cbase: int = setting(16384, low=1, shape=True)
    cmax: int = setting(512, low=1, high=MAX_CHANNELS, shape=True)
    lr: float = setting(0.0002, low=0)

    def channels_at(self, side: int) -> int:
        return max(1, min(self.cbase // max(side, 1), self.cmax))


@dataclass(frozen=True)
class Level:
    """One size of feature map."""

    name: str  # b4, b8, …: the side that it has in a square network
    width: int
    height: int
    channels: int
    low_precision: bool

    @property
    def values(self) -> int:
        return self.channels * self.height * self.width

    def dtype(self, low: torch.dtype | None, wide: torch.dtype) -> torch.dtype:
        return low if self.low_precision and low else wide


def doublings_to(shape: DataShape) -> int:
    if count := doublings(shape.width, shape.height):
        return count
    width, height = nearest_trainable_size(shape.width, shape.height)
    raise SteadyGANError(
        f"This network doubles a small grid, and cannot reach {shape.width}x{shape.height}. Convert the pictures "
        f"with `steadygan dataset --transform=center-crop --resolution={width}x{height}`."
    )


def levels_of(shape: DataShape, cbase: int, cmax: int, fixed_doublings: int | None = None) -> list[Level]:
    """From the starting grid to the picture's size. With `fixed_doublings`, channels do not depend on that grid."""
    top = fixed_doublings or doublings_to(shape)
    if shape.width % (1 << top) or shape.height % (1 << top):
        raise SteadyGANError(
            f"This network doubles its starting grid {top} times, so the pictures' sides must be multiples of "
            f"{1 << top}. They are {shape.width}x{shape.height}."
        )
    levels = []
    for index in range(top + 1):
        width, height = shape.width >> (top - index), shape.height >> (top - index)
        channels = BaseNetworkConfig(cbase, cmax).channels_at(4 << index if fixed_doublings else min(width, height))
        levels.append(Level(f"b{4 << index}", width, height, channels, index > max(0, top - LOW_PRECISION_LEVELS)))
    return levels
