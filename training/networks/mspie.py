"""MS-PIE: StyleGAN2's networks, on a starting grid of any size that tells each cell where it lies."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.errors import SteadyGANError
from dnnlib.ops.conv import conv2d
from dnnlib.randomness import generator
from dnnlib.settings import setting
from training.data.shape import SMALLEST_GRID_SIDE, DataShape
from training.engine.limits import MAX_SIDE
from training.networks.interfaces import FeatureLayer, LatentSampler, SamplingOptions
from training.networks.levels import Level
from training.networks.stylegan2.discriminator import Discriminator, DiscriminatorConfig, Head
from training.networks.stylegan2.generator import Generator, GeneratorConfig, StyledConv, Synthesis

EncodingName = Literal["constant", "coordinates", "resized-sinusoids", "sinusoids"]
FEWEST_CELLS = 2  # D pools its last grid to 2×2
_CENTRE, _BASE = 100, 10_000


@dataclass(frozen=True)
class ScalesConfig:
    encoding: EncodingName = setting("sinusoids", shape=True)
    grids: tuple[int, ...] = setting((4, 6, 8), high=MAX_SIDE, fixed=True)  # cells along the grid's shorter side
    probabilities: tuple[float, ...] = (0.5, 0.25, 0.25)  # one per grid; only their ratios matter
    cell: int | None = setting(None, low=2, high=MAX_SIDE, fixed=True)  # pixels; None: the largest grid fits the data


class Sizes:
    def __init__(self, config: ScalesConfig, data: DataShape) -> None:
        _check_lists(config)
        self.data, self.cell = data, _cell_of(config, data)
        short = min(data.width, data.height)
        self.trained = [
            self.of_grid(round(grid * data.width / short), round(grid * data.height / short)) for grid in config.grids
        ]
        self.base = self.of_grid(SMALLEST_GRID_SIDE, SMALLEST_GRID_SIDE)  # gives the networks their depth and widths
        self._probabilities = [weight / sum(config.probabilities) for weight in config.probabilities]

    def of_grid(self, columns: int, rows: int) -> DataShape:
        return replace(self.data, width=columns * self.cell, height=rows * self.cell)

    def at_step(self, seed: int, step: int) -> DataShape:
        return self.trained[generator(seed, "size", step).choice(len(self.trained), p=self._probabilities)]


def _check_lists(config: ScalesConfig) -> None:
    grids, weights = config.grids, config.probabilities
    if not grids or min(grids) < FEWEST_CELLS or len(set(grids)) < len(grids):
        raise SteadyGANError(f"scales.grids must be different numbers of at least {FEWEST_CELLS}, not {list(grids)}.")
    if len(weights) != len(grids) or min(weights) < 0 or not sum(weights):
        raise SteadyGANError(
            f"scales.probabilities needs one number for each of the {len(grids)} in scales.grids, none negative "
            f"and not all 0. It is {list(weights)}."
        )


def _cell_of(config: ScalesConfig, data: DataShape) -> int:
    """A power of two, such that the data's size is one of those trained."""
    if config.cell and config.cell.bit_count() != 1:
        raise SteadyGANError(f"scales.cell must be a power of two, not {config.cell}.")
    short, grids = min(data.width, data.height), config.grids if config.cell else [max(config.grids)]
    cells = [config.cell] if config.cell else [2 << doublings for doublings in range(short.bit_length())]
    grid, cell = min(((grid, cell) for grid in grids for cell in cells), key=lambda p: abs(p[0] * p[1] - short))
    width, height = (round(grid * side / short) * cell for side in (data.width, data.height))
    if (width, height) != (data.width, data.height):
        raise SteadyGANError(
            f"{data.width}x{data.height} is not a whole number of cells with {' or '.join(map(str, grids))} on the "
            f"shorter side, where a cell is {config.cell or 'a power of two'} pixels wide. Convert the pictures with "
            f"`steadygan dataset --transform=center-crop --resolution={width}x{height}`, or change scales.grids."
        )
    return cell


def resized(maps: Tensor, height: int, width: int) -> Tensor:
    if maps.shape[2:] == (height, width):
        return maps
    return F.interpolate(maps, (height, width), mode="bilinear", align_corners=True)


class Encoding(nn.Module):
    def __init__(self, name: EncodingName, channels: int) -> None:
        super().__init__()
        self.name = name
        self.channels = {"constant": channels, "coordinates": 2}.get(name, 4 * math.ceil(channels / 4))
        if name == "constant":
            self.const = nn.Parameter(torch.zeros(channels, SMALLEST_GRID_SIDE, SMALLEST_GRID_SIDE))

    def forward(self, rows: int, columns: int, like: Tensor) -> Tensor:
        """[1, channels, rows, columns], of the type and on the device of `like`."""
        if self.name == "constant":
            return resized(self.const[None], rows, columns)
        made = (SMALLEST_GRID_SIDE, SMALLEST_GRID_SIDE) if self.name == "resized-sinusoids" else (rows, columns)
        down, across = (self._along(count, like) for count in made)
        halves = torch.broadcast_tensors(across[:, None, :], down[:, :, None])
        return resized(torch.cat(halves)[None], rows, columns)

    def _along(self, count: int, like: Tensor) -> Tensor:
        """[channels / 2, count] for one axis."""
        if self.name == "coordinates":
            return torch.linspace(-1, 1, count, device=like.device, dtype=like.dtype)[None]
        positions = torch.arange(count, device=like.device, dtype=like.dtype) + (_CENTRE - (count - 1) / 2)
        frequencies = _BASE ** -torch.linspace(0, 1, self.channels // 4, device=like.device, dtype=like.dtype)
        angles = frequencies[:, None] * positions
        return torch.cat([angles.sin(), angles.cos()])


class ConvThenDouble(StyledConv):
    def convolve(self, x: Tensor, weight: Tensor) -> Tensor:
        return resized(conv2d(x, weight, padding=1), 2 * x.shape[2], 2 * x.shape[3])


class EncodedSynthesis(Synthesis):
    def __init__(
        self, config: GeneratorConfig, encoding: EncodingName, base: DataShape, low_dtype: torch.dtype | None
    ) -> None:
        super().__init__(config, base, low_dtype)
        first = self.blocks[0]
        self.encoding, self.grid = Encoding(encoding, first.level.channels), (first.level.height, first.level.width)
        del first.const
        first.conv1 = first.convs[0] = StyledConv(config, self.encoding.channels, first.level, doubles=False)
        for below, block in zip(self.blocks, self.blocks[1:], strict=False):
            block.conv0 = block.convs[0] = ConvThenDouble(config, below.level.channels, block.level, doubles=False)
        for block in self.blocks:
            for conv in block.convs:
                del conv.noise_const  # it would fit one size only

    def at(self, size: DataShape) -> Self:
        view, doublings = copy.copy(self), len(self.blocks) - 1
        view.grid = rows, columns = size.height >> doublings, size.width >> doublings
        view.noise_sizes = [rows * columns * 4**index for index, block in enumerate(self.blocks) for _ in block.convs]
        return view

    def start(self, ws: Tensor) -> Tensor:
        return self.encoding(*self.grid, like=ws)


class EncodedGenerator(Generator):
    """It makes pictures of the base size; `at` gives the same network for another."""

    synthesis: EncodedSynthesis

    def __init__(
        self,
        config: GeneratorConfig,
        encoding: EncodingName,
        base: DataShape,
        low_dtype: torch.dtype | None,
        mixing: float,
    ) -> None:
        super().__init__(config, base, low_dtype, mixing)
        self.synthesis = EncodedSynthesis(config, encoding, base, low_dtype)

    def at(self, size: DataShape) -> Self:
        """A view: it shares every layer with this one, and can stand in wherever a generator of one size is wanted."""
        view = copy.copy(self)
        view.shape, view._modules = size, self._modules | {"synthesis": self.synthesis.at(size)}
        view.noise_size = sum(view.synthesis.noise_sizes)
        return view


def quadrant_means(x: Tensor) -> Tensor:
    """Adaptive average pooling to 2×2, whose own kernel has no deterministic gradient on a GPU."""
    for axis in (2, 3):
        half = math.ceil(x.shape[axis] / 2)
        x = torch.stack([x.narrow(axis, start, half).mean(axis) for start in (0, x.shape[axis] - half)], axis)
    return x


class PooledHead(Head):
    def features(self, x: Tensor) -> Tensor:
        return quadrant_means(x).flatten(1)


class PooledDiscriminator(Discriminator):
    def __init__(self, config: DiscriminatorConfig, base: DataShape, low_dtype: torch.dtype | None = None) -> None:
        super().__init__(config, base, low_dtype)
        outputs, channels = self.b4.out.weight.shape
        self.b4 = PooledHead(config, Level("b4", 2, 2, channels, low_precision=False), outputs)


class MultiScaleSampler(LatentSampler):
    accepts = ("size", "trunc")

    def __init__(self, network: EncodedGenerator, sizes: Sizes) -> None:
        super().__init__()
        self.network, self.sizes = network, sizes
        self.shape, self.z_dim = sizes.data, network.z_dim

    def render(self, z: Tensor, labels: Tensor, seeds: Sequence[int], options: SamplingOptions) -> Tensor:
        network = self.network.at(self._shape_for(*options.size) if options.size else self.shape)
        noise = self.noise(seeds, "layer_noise", network.noise_size)
        return network(z, labels, 1.0 if options.trunc is None else options.trunc, noise)

    def feature_layers(self) -> list[FeatureLayer]:
        return self.network.feature_layers()

    def _shape_for(self, width: int, height: int) -> DataShape:
        cell = self.sizes.cell
        if width % cell or height % cell or min(width, height) < FEWEST_CELLS * cell:
            trained = ", ".join(f"{size.width}x{size.height}" for size in self.sizes.trained)
            raise SteadyGANError(
                f"This network cannot make {width}x{height}. Each side must be a multiple of {cell}, "
                f"from {FEWEST_CELLS * cell} up. It was trained at {trained}."
            )
        return self.sizes.of_grid(width // cell, height // cell)
