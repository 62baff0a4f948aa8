"""A plain convolutional network. It has no batch norm, so samples never meet."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_CHANNELS
from training.networks.layers import Conv, Init, Linear, contiguous_on_mps
from training.networks.levels import BaseNetworkConfig

LAST_SIDE = 4


@dataclass(frozen=True)
class NetworkConfig(BaseNetworkConfig):
    cbase: int = setting(512, low=1, shape=True)
    cmax: int = setting(128, low=1, high=MAX_CHANNELS, shape=True)
    lr: float = setting(0.003, low=0)


_BEFORE_RELU = Init("uniform", math.sqrt(6))  # keeps the activations' spread from layer to layer


class Network(nn.Module):
    """Convolves and halves until no side is above 4, then has two dense layers."""

    def __init__(self, config: NetworkConfig, shape: DataShape, dtype: torch.dtype) -> None:
        super().__init__()
        self.convs, self.dtype = nn.ModuleList(), dtype
        channels, width, height = shape.channels, shape.width, shape.height
        while (side := max(width, height)) > LAST_SIDE:
            inputs, channels = channels, config.channels_at(side)
            self.convs.append(Conv(inputs, channels, 3, init=_BEFORE_RELU))
            width, height = math.ceil(width / 2), math.ceil(height / 2)
        features = config.channels_at(LAST_SIDE)
        self.hidden = Linear(channels * width * height, features, init=_BEFORE_RELU)
        self.output = Linear(features, shape.label_dim)

    def forward(self, images: Tensor) -> Tensor:
        """[N, C, H, W] in −1 … 1, to logits [N, classes]."""
        x = images.to(self.dtype, memory_format=torch.channels_last)
        for conv in self.convs:
            x = F.max_pool2d(contiguous_on_mps(conv(x)), 2, ceil_mode=True).relu()
        return self.output(self.hidden(x.flatten(1)).relu()).to(images.dtype)
