"""From the networks in a file to one model. Only G_ema is essential: any other that will not do is left out."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from dnnlib.errors import SteadyGANError
from dnnlib.options import SettingError
from dnnlib.restricted_pickle import DamagedPickle, show
from dnnlib.settings import Settings, build, flatten
from training.checkpoints.nvidia import alias_free, sizes
from training.checkpoints.nvidia.network import Network, Unsupported
from training.engine.model import SavedModel
from training.networks.stylegan2.discriminator import Discriminator
from training.networks.stylegan2.generator import Generator
from training.networks.stylegan3.generator import Generator as AliasFree
from training.recipes.stylegan2 import StyleGAN2Config
from training.recipes.stylegan3 import StyleGAN3Config

EVERY_PART = ("G_ema", "G", "D")
GENERATOR_ONLY = ("G_ema",)
_INSTEAD = {"G": "the average stands in for it", "D": "an untrained one stands in for it"}
_STATE_ONLY = ("generator.w_avg_decay",)  # no weight means anything else under another value

Reader = Callable[[], Network]


@dataclass(frozen=True)
class ForeignModel(SavedModel):
    lacks: tuple[str, ...] = ()  # sentences, on the parts that were asked for and could not be used


def assemble(
    origin: str, read: Callable[[str], SavedModel], held: Collection[str], parts: Collection[str]
) -> ForeignModel:
    """`read` gives a network by its name. It is asked for G_ema, and for those of `parts` that the file holds."""
    average, lacks = read("G_ema"), []
    settings, tensors = {"data.cond": average.shape.label_dim > 0} | average.settings, dict(average.tensors)
    for name in (name for name in _INSTEAD if name in held and name in parts):
        try:
            _check_belongs(part := read(name), name, average)
        except SteadyGANError as error:
            reason = f"It cannot be read: {error.problem}." if isinstance(error, DamagedPickle) else error
            lacks.append(f"The file's {name} is left out, so {_INSTEAD[name]}. {reason}")
        else:
            tensors |= part.tensors
            settings |= part.settings if name == "D" else {}
    return ForeignModel(origin, average.recipe, dict(sorted(settings.items())), average.shape, tensors, tuple(lacks))


def assemble_stylegan(
    origin: str, readers: Mapping[str, Reader], parts: Collection[str], file_size: int
) -> ForeignModel:
    average = readers["G_ema"]()

    def read(name: str) -> SavedModel:
        if name == "D":
            return _discriminator(readers[name](), sizes.starting_grid(average, "G_ema"), file_size)
        return _generator(average if name == "G_ema" else readers[name](), name, file_size)

    return assemble(origin, read, readers, parts)


def _generator(network: Network, owner: str, file_size: int) -> SavedModel:
    measured, shape = (
        (network.settings, network.alias_free) if network.alias_free else sizes.measure_generator(network, owner)
    )
    settings = flatten({"generator": measured})
    config = checked_config(StyleGAN3Config if network.alias_free else StyleGAN2Config, settings).generator
    if network.alias_free:
        network = alias_free.without_filters(network, owner, config, shape)
    with torch.device("meta"):
        blank = (AliasFree if network.alias_free else Generator)(config, shape)
    recipe = "stylegan3" if network.alias_free else "stylegan2"
    return SavedModel(owner, recipe, settings, shape, own_copies(_matched(network, owner, blank), file_size))


def _discriminator(network: Network, grid: sizes.Grid, file_size: int) -> SavedModel:
    measured, shape = sizes.measure_discriminator(network, "D", grid)
    settings = flatten({"discriminator": measured})
    with torch.device("meta"):
        blank = Discriminator(checked_config(StyleGAN2Config, settings).discriminator, shape)
    return SavedModel("D", "stylegan2", settings, shape, own_copies(_matched(network, "D", blank), file_size))


def checked_config(config_class: type, settings: Settings) -> Any:
    try:
        return build(config_class, settings)
    except SettingError as error:
        raise Unsupported(str(error).rstrip(".")) from None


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


def own_copies(arrays: Mapping[str, np.ndarray], most_values: int) -> dict[str, torch.Tensor]:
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
