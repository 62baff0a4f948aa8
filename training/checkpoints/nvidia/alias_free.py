"""StyleGAN3's generator in a pickle: its arguments as our settings, and the filters that those call for."""

import dataclasses

import numpy as np

from dnnlib.settings import Settings
from training.checkpoints.nvidia.network import Network, Options, Unsupported, square_shape
from training.data.shape import DataShape
from training.networks.stylegan3.config import GeneratorConfig, bands_of, filters_between

FILTER_TOLERANCE = 1e-6  # files round the taps to float32


def read_generator(arguments: Options, arrays: dict[str, np.ndarray]) -> Network:
    """`arguments` has only those that were passed. The defaults are stylegan3's."""
    mapping = arguments.section("mapping_kwargs")
    kernel = arguments.whole("conv_kernel", 3)
    cbase, cmax = arguments.whole("channel_base", 32768), arguments.whole("channel_max", 512)
    # For config R the trainer doubles --cbase and --cmax. Halved again, they agree with those flags.
    widening = 2 if kernel == 1 and cbase % 2 == cmax % 2 == 0 else 1
    settings: Settings = {
        "z_dim": arguments.whole("z_dim"),
        "w_dim": arguments.whole("w_dim"),
        "map_depth": mapping.whole("num_layers", 2),
        "map_lr_multiplier": mapping.real("lr_multiplier", 0.01),
        "cbase": cbase // widening,
        "cmax": cmax // widening,
        "widening": widening,
        "layers": arguments.whole("num_layers", 14),
        "critical_layers": arguments.whole("num_critical", 2),
        "first_cutoff": arguments.real("first_cutoff", 2),
        "first_stopband": arguments.real("first_stopband", 2**2.1),
        "last_stopband": arguments.real("last_stopband_rel", 2**0.3),
        "margin": arguments.whole("margin_size", 10),
        "output_scale": arguments.real("output_scale", 0.25),
        "kernel": kernel,
        "filter_size": arguments.whole("filter_size", 6),
        "oversampling": arguments.whole("lrelu_upsampling", 2),
        "radial": bool(arguments.choice("use_radial_filters", False, True)),
        "clamp": arguments.clamp() if "conv_clamp" in arguments.values else 256.0,
        "w_avg_decay": mapping.real("w_avg_beta", 0.998),
    }
    shape = square_shape(arguments.whole("img_resolution"), arguments.whole("img_channels"), arguments.whole("c_dim"))
    return Network(settings, arrays, alias_free=shape)


def without_filters(network: Network, owner: str, config: GeneratorConfig, shape: DataShape) -> Network:
    """We design the filters from the settings, so the file's must be the same."""
    arrays, bands = dict(network.arrays), bands_of(config, shape)[:-1]
    for source, band in zip([bands[0], *bands], bands, strict=False):
        if f"synthesis.{band.name}.weight" not in arrays:
            break  # the check of the layout says so
        filters = filters_between(config, source, band)
        for kind, ours in (("up_filter", filters.up), ("down_filter", filters.down)):
            name = f"synthesis.{band.name}.{kind}"
            theirs = arrays.pop(name, np.ones(1))  # a single tap is stored as None
            if theirs.shape != ours.shape or not np.allclose(theirs, ours, rtol=0, atol=FILTER_TOLERANCE):
                raise Unsupported(f"{owner}.{name} is not the filter that its settings call for")
    return dataclasses.replace(network, arrays=arrays)
