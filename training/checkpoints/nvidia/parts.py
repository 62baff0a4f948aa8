"""From the networks in a file to one model. Only G_ema is essential: any other that will not do is left out."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from dnnlib.errors import SteadyGANError
from dnnlib.restricted_pickle import DamagedPickle, show
from dnnlib.settings import flatten
from training.checkpoints.nvidia import sizes
from training.checkpoints.nvidia.network import Network, Unsupported, checked_config
from training.engine.model import SavedModel
from training.networks import r3gan
from training.networks.stylegan2.discriminator import Discriminator
from training.networks.stylegan2.generator import Generator
from training.networks.stylegan3.generator import Generator as AliasFree
from training.recipes.r3gan import R3GANConfig
from training.recipes.stylegan2 import StyleGAN2Config
from training.recipes.stylegan3 import StyleGAN3Config

EVERY_PART = ("G_ema", "G", "D")
GENERATOR_ONLY = ("G_ema",)
_INSTEAD = {"G": "the average stands in for it", "D": "an untrained one stands in for it"}
_STATE_ONLY = ("generator.w_avg_decay",)  # no weight means anything else under another value
_CLASSES: dict[str, tuple[type, Any, Any]] = {
    "stylegan2": (StyleGAN2Config, Generator, Discriminator),
    "stylegan3": (StyleGAN3Config, AliasFree, Discriminator),
    "r3gan": (R3GANConfig, r3gan.Generator, r3gan.Discriminator),
}

Reader = Callable[[], Network]


@dataclass(frozen=True)
class ForeignModel(SavedModel):
    lacks: tuple[str, ...] = ()  # sentences, on the parts that were asked for and could not be used
    was_clipped: bool = False  # in training, by a recipe of ours that the format cannot name


def assemble(origin: str, readers: Mapping[str, Reader], parts: Collection[str], file_size: int) -> ForeignModel:
    """`readers` has one for each network in the file. G_ema's is called, and those of `parts`."""
    generator, lacks = readers["G_ema"](), []
    grid = sizes.starting_grid(generator, "G_ema")
    average = _model(generator, "G_ema", grid, file_size)
    settings, tensors = {"data.cond": average.shape.label_dim > 0} | average.settings, dict(average.tensors)
    if average.recipe == "r3gan":  # unless the file has its own, D is as wide and as deep as G
        settings |= {f"discriminator.{key}": value for key, value in generator.settings.items() if key != "z_dim"}
    for name in (name for name in _INSTEAD if name in readers and name in parts):
        try:
            _check_belongs(part := _model(readers[name](), name, grid, file_size), name, average)
        except SteadyGANError as error:
            reason = f"It cannot be read: {error.problem}." if isinstance(error, DamagedPickle) else error
            lacks.append(f"The file's {name} is left out, so {_INSTEAD[name]}. {reason}")
        else:
            tensors |= part.tensors
            settings |= part.settings if name == "D" else {}
    return ForeignModel(origin, average.recipe, dict(sorted(settings.items())), average.shape, tensors, tuple(lacks))


def _model(network: Network, owner: str, grid: sizes.Grid, file_size: int) -> SavedModel:
    """`grid` is the average's smallest map, which the others must share."""
    config_class, G, D = _CLASSES[network.recipe]
    section, kind = ("discriminator", D) if owner == "D" else ("generator", G)
    measure = sizes.measure_discriminator if owner == "D" else sizes.measure_generator
    own, shape = network.settings, network.shape
    if shape is None:
        own, shape = measure(network.arrays, own, owner, grid)
    settings = flatten({section: own})
    with torch.device("meta"):
        blank = kind(getattr(checked_config(config_class, settings), section), shape)
    return SavedModel(owner, network.recipe, settings, shape, _own_copies(_matched(network, owner, blank), file_size))


def _check_belongs(part: SavedModel, name: str, average: SavedModel) -> None:
    if part.shape != average.shape:
        raise SteadyGANError(f"It is for {part.shape}, and G_ema for {average.shape}.")
    for key, value in average.settings.items():
        if name == "G" and key not in _STATE_ONLY and part.settings.get(key) != value:
            raise SteadyGANError(f"Its {key} is {part.settings.get(key)}, and that of G_ema {value}.")


def _matched(network: Network, owner: str, blank: nn.Module) -> dict[str, np.ndarray]:
    """The file must have exactly the tensors that our own network has under its settings."""
    unused, arrays = dict(network.arrays), {}
    for name, tensor in blank.state_dict().items():
        shape = tuple(tensor.shape)
        array = unused.pop(name, None)
        if array is None and name.endswith(network.optional):
            array = np.broadcast_to(np.float32(0), shape)
        if array is None:
            raise Unsupported(f"{owner}.{name} is missing")
        if array.shape != shape:
            raise Unsupported(f"{owner}.{name} has shape {list(array.shape)}, where ours has {list(shape)}")
        arrays[f"{owner}.{name}"] = array
    if unused:
        raise Unsupported(f"{owner} has {show(next(iter(unused)))}, which ours does not")
    return arrays


def _own_copies(arrays: Mapping[str, np.ndarray], most_values: int) -> dict[str, torch.Tensor]:
    """In float32. Tensors may share a storage in the file, but not so as to fill the memory."""
    if sum(array.size for array in arrays.values()) > most_values:
        raise DamagedPickle("its tensors are far larger than the file")
    with np.errstate(over="ignore", invalid="ignore"):
        tensors = {name: torch.from_numpy(np.array(array, np.float32, order="C")) for name, array in arrays.items()}
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise SteadyGANError(
                f"{name} holds NaN or infinity: its training has probably diverged. Use an earlier snapshot."
            )
    return tensors
