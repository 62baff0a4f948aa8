"""A small convolutional network that enlarges a picture. It has no noise, so a film does not flicker."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.ops.activation import SLOPE
from dnnlib.ops.modes import channels_last
from training.networks.layers import Conv, Init, contiguous_on_mps

DEPTH = 4  # residual layers at the small size, where they cost least
INNER, LAST = Init("equalised", math.sqrt(2)), Init("equalised", 0.03)  # at first it adds next to nothing


class Enlarger(nn.Module):
    """Adds detail to a bilinear enlargement. `factor` is 2 or 4, and pictures may have any size."""

    def __init__(self, channels: int, width: int, factor: int) -> None:
        super().__init__()
        self.factor, inner, narrow = factor, factor // 2, max(width // 2, 1)
        self.first = Conv(channels, width, 3, init=INNER)
        self.blocks = nn.ModuleList(Conv(width, width, 3, init=INNER) for _ in range(DEPTH))
        self.spread = Conv(width, narrow * inner**2, 3, init=INNER)
        self.refine = Conv(narrow, narrow, 3, init=INNER)
        self.last = Conv(narrow, channels * 4, 3, bias=False, init=LAST)

    def forward(self, small: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """[N, C, H, W] to [N, C, factor × H, factor × W]. The layers compute in `dtype`."""
        x = self.first(channels_last(small.to(dtype or small.dtype)))
        for block in self.blocks:
            x = x.add(block(F.leaky_relu(x, SLOPE)), alpha=0.5)
        x = F.pixel_shuffle(F.leaky_relu(self.spread(x), SLOPE), self.factor // 2)
        detail = F.pixel_shuffle(self.last(F.leaky_relu(self.refine(x), SLOPE)), 2)
        return F.interpolate(contiguous_on_mps(small), scale_factor=self.factor, mode="bilinear") + detail
