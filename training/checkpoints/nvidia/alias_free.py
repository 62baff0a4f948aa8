"""StyleGAN3's generator in a pickle: its arguments as our settings, and the filters that those call for."""

from collections.abc import Iterator

import numpy as np

from dnnlib.settings import Settings, flatten
from training.checkpoints.nvidia.network import Network, Options, Unsupported, checked_config, square_shape
from training.data.shape import DataShape
from training.networks.stylegan3.config import GeneratorConfig, bands_of, filters_between
from training.recipes.stylegan3 import StyleGAN3Config

FILTER_TOLERANCE = 1e-6  # files round the taps to float32
# Our settings that are plain arguments of theirs: each one's name there, and stylegan3's default.
ARGUMENTS: dict[str, tuple[str, float]] = {
    "layers": ("num_layers", 14),
    "critical_layers": ("num_critical", 2),
    "first_cutoff": ("first_cutoff", 2.0),
    "first_stopband": ("first_stopband", 2**2.1),
    "last_stopband": ("last_stopband_rel", 2**0.3),
    "margin": ("margin_size", 10),
    "output_scale": ("output_scale", 0.25),
    "kernel": ("conv_kernel", 3),
    "filter_size": ("filter_size", 6),
    "oversampling": ("lrelu_upsampling", 2),
}


def read_generator(arguments: Options, arrays: dict[str, np.ndarray]) -> Network:
    """`arguments` has only those that were passed. We design the filters, so the file's must be the same."""
    settings = _settings(arguments)
    shape = square_shape(arguments.whole("img_resolution"), arguments.whole("img_channels"), arguments.whole("c_dim"))
    config = checked_config(StyleGAN3Config, flatten({"generator": settings})).generator
    for name, ours in designed_filters(config, shape):
        if f"{name.rpartition('.')[0]}.weight" not in arrays:
            break  # the check of the layout says so
        theirs = arrays.pop(name, np.ones(1))  # a single tap is stored as None
        if theirs.shape != ours.shape or not np.allclose(theirs, ours, rtol=0, atol=FILTER_TOLERANCE):
            raise Unsupported(f"{arguments.owner}.{name} is not the filter that its settings call for")
    return Network(settings, arrays, recipe="stylegan3", shape=shape)


def designed_filters(config: GeneratorConfig, shape: DataShape) -> Iterator[tuple[str, np.ndarray]]:
    """Under the names of their buffers."""
    *bands, _ = bands_of(config, shape)
    for source, band in zip([bands[0], *bands], bands, strict=False):
        filters = filters_between(config, source, band)
        yield f"synthesis.{band.name}.up_filter", filters.up
        yield f"synthesis.{band.name}.down_filter", filters.down


def _settings(arguments: Options) -> Settings:
    plain = {
        ours: arguments.whole(theirs, default) if isinstance(default, int) else arguments.real(theirs, default)
        for ours, (theirs, default) in ARGUMENTS.items()
    }
    mapping = arguments.section("mapping_kwargs")
    cbase, cmax = arguments.whole("channel_base", 32768), arguments.whole("channel_max", 512)
    # For config R the trainer doubles --cbase and --cmax. Halved again, they agree with those flags.
    widening = 2 if plain["kernel"] == 1 and cbase % 2 == cmax % 2 == 0 else 1
    return plain | {
        "z_dim": arguments.whole("z_dim"),
        "w_dim": arguments.whole("w_dim"),
        "map_depth": mapping.whole("num_layers", 2),
        "map_lr_multiplier": mapping.real("lr_multiplier", 0.01),
        "cbase": cbase // widening,
        "cmax": cmax // widening,
        "widening": widening,
        "radial": bool(arguments.choice("use_radial_filters", False, True)),
        "clamp": arguments.clamp() if "conv_clamp" in arguments.values else 256.0,
        "w_avg_decay": mapping.real("w_avg_beta", 0.998),
    }
