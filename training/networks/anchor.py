"""What `prints` asks of a frozen backbone: feature maps, a code for each picture, and small heads that judge them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.ops.activation import SLOPE
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_CHANNELS, MAX_SIDE
from training.networks.layers import Conv, Init, Linear, contiguous_on_mps
from training.networks.norms import BatchNorm
from training.networks.pretrained.backbone import PRETRAINED, STRIDES, Backbone

COLOUR_GRID, FEATURE_GRID = 8, 2  # cells along each side of a picture's summary
COLOUR_DEVIATION = 0.4  # of usual photographs; it gives the colours the weight of one feature map
LEAST_VARIANCE = 0.01  # below this, a picture is about as good as empty
PLAIN_STEP = 0.03  # between neighbouring pixels; about 4 of 255 levels
CONDITION_INIT = Init("uniform", 0.1)


@dataclass(frozen=True)
class FeatureCriticConfig:
    backbone: str = setting("mobilenetv3_large_100.ra_in1k", shape=True)  # a name in timm
    backbone_weights: str = setting(PRETRAINED, fixed=True)  # or "random", or a safetensors file
    input_size: int = setting(160, low=32, high=MAX_SIDE, fixed=True)  # the shorter side
    width: int = setting(64, low=2, high=MAX_CHANNELS, shape=True)
    lr: float = setting(0.001, low=0)
    weight: float = setting(1.0, low=0)  # in G's loss
    noise: float = setting(0.0, low=0, high=100, fixed=True)  # the most on the heads' standardised inputs
    fade_steps: int = setting(0, low=0)  # over which the backbone gains its say in G's loss


class Features(nn.Module):
    """The backbone's three coarsest maps, standardised over the training set, and their principal components."""

    def __init__(self, config: FeatureCriticConfig, shape: DataShape, code_dim: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.backbone, self.dtype = Backbone(config.backbone, "critic", config.backbone_weights), dtype
        self.channels = self.backbone.channels[1:]
        zoom, unit = config.input_size / min(shape.width, shape.height), STRIDES[-1]
        self.size = [round(side * zoom / unit) * unit for side in (shape.height, shape.width)]  # for whole pictures
        sizes = [(self.size[0] // stride, self.size[1] // stride) for stride in STRIDES[1:]]
        self.shapes = [(count, *size) for count, size in zip(self.channels, sizes, strict=True)]  # of their maps
        length = shape.channels * COLOUR_GRID**2 + sum(self.channels) * FEATURE_GRID**2
        self.mean = nn.Buffer(torch.zeros(sum(self.channels), 1, 1))
        self.scale = nn.Buffer(torch.ones(sum(self.channels), 1, 1))
        self.centre = nn.Buffer(torch.zeros(length))
        self.axes = nn.Buffer(torch.zeros(length, code_dim))  # all zero until they are fitted
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        moments = zip(self.mean.split(self.channels), self.scale.split(self.channels), strict=True)
        maps = self.backbone(images, self.dtype)[1:]
        return [(x.to(images.dtype) - mean) * scale for x, (mean, scale) in zip(maps, moments, strict=True)]

    def whole(self, images: Tensor) -> list[Tensor]:
        return self(F.interpolate(contiguous_on_mps(images), self.size, mode="bilinear"))

    def summaries(self, images: Tensor) -> Tensor:
        """[N, length]. The colours and each map have about the same variance in all."""
        maps = self.whole(images)
        parts = [_pooled(images, COLOUR_GRID) / COLOUR_DEVIATION, *(_pooled(x, FEATURE_GRID) for x in maps)]
        return torch.cat([part / part.shape[1] ** 0.5 for part in parts], 1)

    def codes(self, images: Tensor) -> Tensor:
        """[N, code_dim]. Over the training set, each value has mean 0 and variance 1."""
        return (self.summaries(images) - self.centre) @ self.axes


def feature_distance(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    """[N]: the mean absolute difference, in which all maps weigh the same."""
    return torch.stack([(a - b).abs().mean((1, 2, 3)) for a, b in zip(first, second, strict=True)]).mean(0)


def emptiness(fakes: Tensor, reals: Tensor) -> Tensor:
    """[N]: the squared error as a share of the real's variance. It counts only as far as the fake has less contrast.

    On a plain background, absolute errors and patches' logits are all content with an empty picture.
    It hardly counts for other pictures, which it would blur.
    """
    own, wanted = (x.detach().var((2, 3)).mean(1) + LEAST_VARIANCE for x in (fakes, reals))
    steps = (reals[:, :, 1:, 1:] - reals[:, :, :-1, :-1]).abs().amax(1)
    plain = (steps < PLAIN_STEP).to(reals.dtype).mean((1, 2))  # a share of the pixels
    weight = plain**4 * (1 - (own / wanted).sqrt()).relu().square()
    return weight * (fakes - reals).square().mean((1, 2, 3)) / wanted


def _pooled(x: Tensor, cells: int) -> Tensor:
    return F.adaptive_avg_pool2d(contiguous_on_mps(x), cells).flatten(1)


class Head(nn.Module):
    """Judges each patch of one map, given the picture's code and label. Without the code, G drops rare subjects."""

    def __init__(self, channels: int, width: int, conditions: int, stride: int, group: int) -> None:
        super().__init__()
        hidden = min(width, 2 * channels)
        self.mix, self.conv = Conv(channels, hidden, 1), Conv(hidden, width, 3, stride, bias=False)
        self.norm = BatchNorm(width, group) if group > 1 else nn.Identity()
        self.logit = Conv(width, 1, 1, bias=False)
        self.embed = Linear(conditions, width, bias=False, init=CONDITION_INIT)

    def forward(self, x: Tensor, conditions: Tensor) -> Tensor:
        x = F.leaky_relu(self.norm(self.conv(F.leaky_relu(self.mix(x), SLOPE))), SLOPE)
        return self.logit(x)[:, 0] + (x * self.embed(conditions)[:, :, None, None]).sum(1)


class FeatureHeads(nn.Module):
    def __init__(self, channels: Sequence[int], width: int, conditions: int, group: int) -> None:
        super().__init__()
        strides = [2] * (len(channels) - 1) + [1]
        self.heads = nn.ModuleList(
            Head(count, width, conditions, stride, group) for count, stride in zip(channels, strides, strict=True)
        )

    def forward(self, maps: Sequence[Tensor], conditions: Tensor) -> list[Tensor]:
        """For each map, logits [N, H, W]."""
        return [head(x, conditions) for head, x in zip(self.heads, maps, strict=True)]
