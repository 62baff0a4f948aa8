"""The alias-free generator's settings, and the bands, sizes and filters that follow from them.

Lengths are in sides of a square picture, so a rate is pixels per side and a frequency is cycles per side. Any other
picture is a window of another size on the same plane.
"""

import functools
import math
from dataclasses import dataclass

from dnnlib.errors import SteadyGANError
from dnnlib.ops.lowpass import Filters, lowpass
from dnnlib.settings import setting
from training.data.shape import DataShape
from training.engine.limits import MAX_LAYERS, MAX_SIDE
from training.networks.levels import doublings_to
from training.networks.stylegan2.generator import MappedConfig

LOW_PRECISION_RATES = 4  # the highest ones


@dataclass(frozen=True)
class GeneratorConfig(MappedConfig):
    map_depth: int = setting(2, low=1, high=MAX_LAYERS, shape=True)
    widening: int = setting(1, low=1, high=16, shape=True)  # multiplies cbase and cmax
    layers: int = setting(14, low=2, high=MAX_LAYERS, shape=True)  # before toRGB
    critical_layers: int = setting(2, low=1, high=MAX_LAYERS, shape=True)  # the last ones, which may alias
    first_cutoff: float = setting(2.0, low=0.01, high=MAX_SIDE, shape=True)
    first_stopband: float = setting(2**2.1, low=2, high=MAX_SIDE, shape=True)
    last_stopband: float = setting(2**0.3, low=1, high=16, shape=True)  # as a multiple of the last cutoff
    margin: int = setting(10, low=0, high=256, shape=True)  # pixels kept around the picture
    output_scale: float = setting(0.25, low=1e-6, shape=True)
    kernel: int = setting(3, low=1, high=7, shape=True)
    filter_size: int = setting(6, low=1, high=12, shape=True)  # taps for each unit of a resampling factor
    oversampling: int = setting(2, low=1, high=4, shape=True)  # around the activation
    radial: bool = setting(False, shape=True)
    magnitude_half_life_kimg: float = setting(20.0, low=0.001)
    lr: float = setting(0.0025, low=0)


@dataclass(frozen=True)
class Band:
    """A layer's output. The Fourier features have the first layer's band."""

    name: str  # L<index>_<side of a square network's map>_<channels>
    cutoff: float
    half_width: float  # of the transition to the stopband
    rate: int
    margin: int
    width: int
    height: int
    channels: int
    low_precision: bool
    radial: bool  # whether its down filter is


def bands_of(config: GeneratorConfig, shape: DataShape) -> list[Band]:
    """The last is toRGB's."""
    side, rising = 4 << doublings_to(shape), config.layers - config.critical_layers
    _check(config, side)
    bands = []
    for index in range(config.layers + 1):
        share = min(index / rising, 1)
        cutoff = config.first_cutoff * (side / 2 / config.first_cutoff) ** share
        stopband = config.first_stopband * (config.last_stopband * side / 2 / config.first_stopband) ** share
        rate = 1 << math.ceil(math.log2(min(2 * stopband, side)))
        margin = config.margin if index < config.layers - 1 else 0
        channels = max(1, round(config.widening * min(config.cbase / (2 * cutoff), config.cmax)))
        channels = channels if index < config.layers else shape.channels
        width, height = (length * rate // side + 2 * margin for length in (shape.width, shape.height))
        name, half_width = f"L{index}_{rate + 2 * margin}_{channels}", max(stopband, rate / 2) - cutoff
        low_precision, radial = rate << LOW_PRECISION_RATES > side, config.radial and index < rising
        bands.append(Band(name, cutoff, half_width, rate, margin, width, height, channels, low_precision, radial))
    return bands


@functools.cache
def filters_between(config: GeneratorConfig, source: Band, band: Band) -> Filters:
    """The activation runs at a rate above both bands'. All grids share their centre."""
    rate = config.oversampling * band.rate
    up, down = rate // source.rate, rate // band.rate
    up_taps, down_taps = (config.filter_size * factor if factor > 1 else 1 for factor in (up, down))
    spare = (source.width + config.kernel - 2) * up + up_taps - (band.width - 1) * down - down_taps
    up_filter = lowpass(up_taps, source.cutoff / rate, source.half_width / rate)
    down_filter = lowpass(down_taps, band.cutoff / rate, band.half_width / rate, band.radial)
    return Filters(up_filter, down_filter, up, down, spare // 2)


def _check(config: GeneratorConfig, side: int) -> None:
    if config.critical_layers >= config.layers:
        raise SteadyGANError(f"generator.layers must be above generator.critical_layers, {config.critical_layers}.")
    if config.first_cutoff >= (most := min(config.first_stopband, side / 2)):
        raise SteadyGANError(f"generator.first_cutoff must be below {most:g}: the first stopband, and half the side.")
    if config.kernel % 2 == 0:
        raise SteadyGANError(f"generator.kernel must be odd, not {config.kernel}.")
    if config.oversampling == 3:
        raise SteadyGANError("generator.oversampling must be 1, 2 or 4.")
