"""Our networks as the portable ones."""

from collections.abc import Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from dnnlib.errors import SteadyGANError
from training.checkpoints import portable
from training.checkpoints.nvidia.alias_free import ARGUMENTS, designed_filters
from training.checkpoints.portable_alias_free import AliasFreeGenerator
from training.data.shape import DataShape, doublings
from training.engine.model import restore
from training.networks.interfaces import StyleSampler
from training.networks.stylegan2.discriminator import DiscriminatorConfig
from training.networks.stylegan2.generator import Generator, GeneratorConfig
from training.networks.stylegan3.config import GeneratorConfig as AliasFreeConfig
from training.networks.stylegan3.generator import Generator as AliasFree

Network = TypeVar("Network", bound=nn.Module)
# What portable.py, which is behind NVIDIA's pickles, and rosinality's classes take for granted.
_PLAIN = {"connections": "skip", "doublings": None, "mbstd_channels": 1}


def config_of(G: StyleSampler) -> GeneratorConfig | AliasFreeConfig:
    """A subclass may have further layers, such as an enlarger, which these formats would silently drop."""
    if not isinstance(G, Generator | AliasFree) or not _has_only_stylegans_tensors(G):
        raise SteadyGANError(
            "This format holds the plain generators of StyleGAN2 and 3 only, and this network has other layers, "
            "such as an enlarger. Export it as safetensors, as onnx, or as a piece (.html)."
        )
    check_plain(G.config, "generator", "Export it as safetensors or onnx.")
    return G.config


def check_plain(config: object, section: str, remedy: str) -> None:
    for key, plain in _PLAIN.items():
        if (value := getattr(config, key, plain)) != plain:
            raise SteadyGANError(f"This format cannot hold a network with {section}.{key}={value}. {remedy}")


def _has_only_stylegans_tensors(G: Generator | AliasFree) -> bool:
    with torch.device("meta"):
        plain = Generator(G.config, G.shape) if isinstance(G, Generator) else AliasFree(G.config, G.shape)
    return plain.state_dict().keys() == G.state_dict().keys()


def portable_generator(
    config: GeneratorConfig | AliasFreeConfig, shape: DataShape, tensors: Mapping[str, Tensor], prefix: str = ""
) -> portable.Generator:
    arguments: dict[str, Any] = _shared_arguments(config, shape) | {"z_dim": config.z_dim, "w_dim": config.w_dim}
    arguments["mapping_kwargs"]["w_avg_beta"] = config.w_avg_decay
    count = doublings(shape.width, shape.height)
    if (grid := (shape.height >> count, shape.width >> count)) != (4, 4):
        arguments["grid"] = grid
    if isinstance(config, GeneratorConfig):
        return _filled(portable.Generator, arguments, tensors, prefix)
    arguments |= {theirs: getattr(config, ours) for ours, (theirs, _) in ARGUMENTS.items()}
    arguments["use_radial_filters"] = config.radial
    arguments |= {"channel_base": config.cbase * config.widening, "channel_max": config.cmax * config.widening}
    filters = {prefix + name: torch.tensor(taps) for name, taps in designed_filters(config, shape)}
    return _filled(AliasFreeGenerator, arguments, {**tensors, **filters}, prefix)


def portable_discriminator(
    config: DiscriminatorConfig, shape: DataShape, tensors: Mapping[str, Tensor], prefix: str = ""
) -> portable.Discriminator:
    arguments = _shared_arguments(config, shape) | {
        "architecture": config.architecture,
        "block_kwargs": {"freeze_layers": 0},
        "epilogue_kwargs": {"mbstd_group_size": config.mbstd_group},
    }
    return _filled(portable.Discriminator, arguments, tensors, prefix)


def _shared_arguments(
    config: GeneratorConfig | AliasFreeConfig | DiscriminatorConfig, shape: DataShape
) -> dict[str, Any]:
    """As stylegan3 names them. None is left to a default, since those differ between NVIDIA's trainers."""
    return {
        "c_dim": shape.label_dim,
        "img_resolution": 4 << doublings(shape.width, shape.height),
        "img_channels": shape.channels,
        "channel_base": config.cbase,
        "channel_max": config.cmax,
        "conv_clamp": config.clamp or None,
        "num_fp16_res": 0,
        "mapping_kwargs": {"num_layers": config.map_depth, "lr_multiplier": config.map_lr_multiplier},
    }


def _filled(kind: type[Network], arguments: dict[str, Any], tensors: Mapping[str, Tensor], prefix: str) -> Network:
    network = kind(**arguments).requires_grad_(False).eval()
    live = network.state_dict(prefix=prefix)
    restore({name: tensor for name, tensor in live.items() if not name.endswith(".resample_filter")}, tensors)
    vars(network).update(_init_args=(), _init_kwargs=arguments)  # NVIDIA's loader shows them as `init_kwargs`
    return network
