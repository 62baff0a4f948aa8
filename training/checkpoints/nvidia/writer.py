"""A pickle for NVIDIA's tools: each module is its attributes and the source of its class, which their loader runs."""

import inspect
import io
import pickle
import re
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from dnnlib.settings import build
from training.checkpoints import portable, portable_alias_free
from training.checkpoints.convert import check_plain, config_of, portable_discriminator, portable_generator
from training.checkpoints.lineage import as_note
from training.checkpoints.mean_style import MeanStyle, exported_tensors
from training.checkpoints.nvidia.pytorch import MODULE
from training.data.shape import DataShape
from training.engine.model import SavedModel
from training.networks.interfaces import StyleSampler
from training.networks.layers import init_weights
from training.networks.stylegan2.discriminator import Discriminator, DiscriminatorConfig
from training.recipes.registry import base_name
from training.recipes.stylegan2 import StyleGAN2Config
from training.recipes.stylegan3 import StyleGAN3Config

PERSISTENCE_VERSION = 6
PROTOCOL = 3  # has no frames, so a name in it can be exchanged for one of another length
_CONFIGS: dict[str, Any] = {"stylegan2": StyleGAN2Config, "stylegan3": StyleGAN3Config}


def pickle_bytes(model: SavedModel, network: StyleSampler) -> bytes:
    """For any recipe that trains the generator of StyleGAN2 or 3."""
    shape, tensors, generator = model.shape, model.tensors, config_of(network)
    has_other_D = "D.b4.out.weight" not in tensors and any(name.startswith("D.") for name in tensors)
    if base_name(model.recipe) in _CONFIGS and not has_other_D:
        config = build(_CONFIGS[base_name(model.recipe)], model.settings)
        discriminator, seed, lack = config.discriminator, config.training.seed, "this file holds a generator only"
        if "D.b4.out.weight" not in tensors:  # the untrained one may as well be plain
            discriminator = replace(discriminator, mbstd_channels=1, doublings=None)
        check_plain(discriminator, "discriminator", "To leave D out, export as safetensors, and that as a pickle.")
    else:
        discriminator, seed = DiscriminatorConfig(cbase=generator.cbase, cmax=generator.cmax), 0
        lack = f"NVIDIA's tools cannot hold the discriminator of the recipe {model.recipe}"
        tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith("D.")}
    _check_representable(min(generator.cbase, discriminator.cbase), shape)
    G = G_ema = portable_generator(generator, shape, exported_tensors(network))
    if shape.label_dim and isinstance(network.mean_style, MeanStyle):
        G_ema.mapping.mean_latents = network.mean_style.latents()
        G_ema.mapping.class_means = network.mean_style(torch.eye(shape.label_dim))
    if any(name.startswith("G.") for name in tensors):
        G = portable_generator(generator, shape, tensors, "G.")
    if not any(name.startswith("D.") for name in tensors):
        warn(f"{lack}, so the pickle's D is untrained.")
        untrained = Discriminator(discriminator, shape)
        init_weights(untrained, seed, "D")
        tensors = untrained.state_dict(prefix="D.")
    D = portable_discriminator(discriminator, shape, tensors, "D.")

    content = io.BytesIO()
    contents = {"G": G, "D": D, "G_ema": G_ema, "augment_pipe": None, "training_set_kwargs": None}
    _Pickler(content).dump(contents | as_note(model))
    # Python pickles only functions that it can import. This name comes once, before the first tensor.
    ours, theirs = (
        pickle.GLOBAL + "{}\n{}\n".format(*name.rsplit(".", 1)).encode()
        for name in (f"{__name__}.{_rebuild.__name__}", MODULE)
    )
    return content.getvalue().replace(ours, theirs, 1)


def _check_representable(cbase: int, shape: DataShape) -> None:
    if shape.width != shape.height or shape.width.bit_count() != 1:
        reason = f"are square with a power of two for a side, and this one is {shape.width}x{shape.height}"
    elif cbase < shape.width:
        reason = f"need a --cbase of at least the picture's side, {shape.width}"
    else:
        return
    raise SteadyGANError(f"The networks of NVIDIA's tools {reason}. Export it as onnx or safetensors.")


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, PROTOCOL, fix_imports=False)
        # The second file goes on where the first ends, so it imports nothing from it.
        sequel = re.sub(r"(?m)^from (__future__|training)\b.*\n", "", inspect.getsource(portable_alias_free))
        self._source = f"{inspect.getsource(portable)}\n\n{sequel}"  # one object, and so stored once

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, nn.Module):
            return NotImplemented
        description = {
            "type": "class",
            "version": PERSISTENCE_VERSION,
            "module_src": self._source,
            "class_name": type(value).__name__,
            "state": vars(value),
        }
        return _rebuild, (description,)


def _rebuild(description: dict[str, Any]) -> None:
    """Only its name is used, to mark the place for that of NVIDIA's function."""
