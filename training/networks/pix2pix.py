"""pix2pix's U-Net."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.errors import SteadyGANError
from dnnlib.ops.activation import SLOPE
from dnnlib.randomness import Noise
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_LAYERS
from training.networks.interfaces import Half, Translator
from training.networks.layers import SMALL_NORMAL, Conv, ConvTranspose
from training.networks.levels import BaseNetworkConfig
from training.networks.norms import instance_norm
from training.networks.patchgan import cut_like, extended, halvings, width_at

_DROPOUT_LEVELS, _FIRST_DROPOUT_LEVEL = 3, 2  # a shallow network spares its two finest levels


@dataclass(frozen=True)
class GeneratorConfig(BaseNetworkConfig):
    levels: int = setting(8, low=2, high=MAX_LAYERS, shape=True)  # halvings
    dropout: float = setting(0.5, low=0, high=0.95)


class Level(nn.Module):
    """The way down to half the size, and the way back up."""

    def __init__(self, outer: int, inner: int, *, outermost: bool, innermost: bool) -> None:
        super().__init__()
        plain = outermost or innermost
        self.down = Conv(outer, inner, 4, 2, bias=plain, init=SMALL_NORMAL)
        self.down_norm = nn.Identity() if plain else instance_norm(inner)
        self.up = ConvTranspose(inner if innermost else 2 * inner, outer, 4, 2, bias=outermost, init=SMALL_NORMAL)
        self.up_norm = nn.Identity() if outermost else instance_norm(outer)

    def descend(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        even = F.pad(x, (0, width % 2, 0, height % 2)) if height % 2 or width % 2 else x
        return self.down_norm(self.down(even))

    def ascend(self, x: Tensor, above: Tensor) -> Tensor:
        return self.up_norm(cut_like(self.up(F.relu(x)), above))


class UNet(Translator):
    directions = ("a2b",)
    source_half: Half

    def __init__(
        self, config: GeneratorConfig, shape: DataShape, source_half: Half, low_dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        if config.levels > halvings(shape):
            raise SteadyGANError(
                f"The generator's {config.levels} levels need pictures of {2**config.levels} pixels a side, and these "
                f"have {shape.width}x{shape.height}. Enlarge them, or start anew with "
                f"--set=generator.levels={halvings(shape)}."
            )
        self.shape, self.source_half, self.dropout, self.low_dtype = shape, source_half, config.dropout, low_dtype
        widths, last = [shape.channels, *(width_at(level, config) for level in range(config.levels))], config.levels - 1
        self.levels = [
            Level(widths[level], widths[level + 1], outermost=level == 0, innermost=level == last)
            for level in range(config.levels)
        ]
        for number, level in enumerate(self.levels):
            self.add_module(f"level{number}", level)
        dropping = range(max(last - _DROPOUT_LEVELS, _FIRST_DROPOUT_LEVEL), last) if config.dropout else ()
        self._dropped_widths = {level: widths[level] for level in dropping}

    def mask_sizes(self, height: int, width: int) -> dict[int, int]:
        """How many values dropout needs at each of its levels."""
        return {
            level: channels * math.ceil(height / 2**level) * math.ceil(width / 2**level)
            for level, channels in self._dropped_widths.items()
        }

    def noise_size(self, height: int, width: int) -> int:
        return sum(self.mask_sizes(height, width).values()) or 1  # a draw cannot be empty

    def forward(self, pictures: Tensor, noise: Tensor) -> Tensor:
        """noise: N(0, 1) values [N, noise_size], from which the dropout masks are made."""
        sizes = self.mask_sizes(*pictures.shape[2:])
        masks = dict(zip(sizes, noise.split(list(sizes.values()), 1), strict=True)) if sizes else {}
        skips = [pictures.to(self.low_dtype)]
        for number, level in enumerate(self.levels):
            skips.append(level.descend(F.leaky_relu(skips[-1], SLOPE) if number else skips[-1]))
        x = skips.pop()
        for number, level in reversed(list(enumerate(self.levels))):
            x = level.ascend(x, skips[number])
            if number in masks:
                kept = masks[number].reshape(x.shape) > NormalDist().inv_cdf(self.dropout)
                x = x * kept / (1 - self.dropout)
            x = torch.cat([skips[number], x], 1) if number else x
        return x.to(pictures.dtype).tanh()

    def translate(self, pictures: Tensor, direction: str, seed: int) -> Tensor:
        """Dropout stays on, as in the paper. Its masks follow from the seed and the size alone."""
        padded = extended(pictures, 2 ** len(self.levels))
        request = Noise((self.noise_size(*padded.shape[2:]),))
        noise = request.draw(("translate", seed), [range(1)], pictures.device, pictures.dtype)
        return cut_like(self(padded, noise.expand(pictures.shape[0], -1)), pictures)
