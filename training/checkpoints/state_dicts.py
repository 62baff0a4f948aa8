"""StyleGAN2's networks in a `torch.save` file, under rosinality's names or NVIDIA's.

Programs choose their own keys (`g_ema`, `state_dict` with `decoder.` inside, or none at all), so a network is found
by a tensor that only it has.
"""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import generator
from dnnlib.restricted_pickle import Call, TorchFile, is_tensor, open_torch_file, show
from training.checkpoints import rosinality
from training.checkpoints.lineage import of_foreign_file
from training.checkpoints.nvidia import foreign
from training.checkpoints.nvidia.network import Network, Unsupported, without_filters
from training.checkpoints.nvidia.parts import EVERY_PART, assemble
from training.engine.model import SavedModel, restore
from training.networks.stylegan2.layers import Mapping

# What training scripts keep beside their weights. Protocol 2 spells bytes and sets as calls.
ALLOWED_NAMES = (
    *("argparse.Namespace", "pathlib.PosixPath", "pathlib.WindowsPath", "torch.device", "torch.Size"),
    *("_codecs.encode", "__builtin__.set", "builtins.set"),
)
MOST_ENTRIES, DEEPEST = 100_000, 2  # bound the walk of a cyclic file
MEAN_STYLE_SAMPLES = 4096
_NVIDIA_DEFAULTS = {"map_lr_multiplier": 0.01, "clamp": 256.0}  # of their trainers; a state dict records neither
_ALIAS_FREE_MARK = "synthesis.input.freqs"


class _Place(NamedTuple):
    prefix: str
    is_generator: bool
    is_rosinality: bool


_MARKS = {
    rosinality.GENERATOR_MARK: (True, True),
    rosinality.DISCRIMINATOR_MARK: (False, True),
    "synthesis.b4.const": (True, False),
    "b4.out.weight": (False, False),
}


def read_state_dicts(path: Path, parts: Collection[str] = EVERY_PART) -> SavedModel:
    with foreign.errors_about(path), open_torch_file(path, ALLOWED_NAMES) as file:
        tensors = _flattened(file.contents)
        places = _places(tensors)
        if "G_ema" not in places:
            raise foreign.explain_contents(file.contents, "torch.save file")
        readers = {name: partial(_network, file, tensors, place, name) for name, place in places.items()}
        names = "rosinality's" if places["G_ema"].is_rosinality else "NVIDIA's"
        model = assemble(f"torch.save file ({names} names)", readers, parts, path.stat().st_size)
    for owner in ("G_ema", "G"):
        if f"{owner}.mapping.w_avg" in model.tensors and places[owner].is_rosinality:
            _complete(model, owner)
    return of_foreign_file(model, file.contents)


def _flattened(contents: Any) -> dict[str, Call]:
    """Every tensor in the nested dicts, by its keys joined with dots."""
    tensors, tables, entries = {}, [("", contents, 0)] if isinstance(contents, dict) else [], 0
    while tables:
        prefix, table, depth = tables.pop()
        if (entries := entries + len(table)) > MOST_ENTRIES:
            raise Unsupported(f"the file has more than {MOST_ENTRIES:,} entries")
        for key, value in table.items():
            if is_tensor(value):
                tensors[f"{prefix}{key}"] = value
            elif isinstance(value, dict) and depth < DEEPEST:
                tables.append((f"{prefix}{key}.", value, depth + 1))
    return tensors


def _places(tensors: dict[str, Call]) -> dict[str, _Place]:
    found = [
        _Place(name.removesuffix(mark), *kind)
        for name in tensors
        for mark, kind in _MARKS.items()
        if f".{name}".endswith(f".{mark}")
    ]
    generators, critics = ([place for place in found if place.is_generator == wanted] for wanted in (True, False))
    if not generators and any(name.endswith(_ALIAS_FREE_MARK) for name in tensors):
        raise SteadyGANError("This is StyleGAN3's state dict, which lacks the network's settings. Give its pickle.")
    averages = [place for place in generators if "ema" in place.prefix.lower()] or generators
    if len(averages) > 1:
        listed = ", ".join(show(place.prefix.rstrip(".")) for place in averages[:4])
        raise SteadyGANError(f"It holds several generators: {listed}. Save the one to use in a file of its own.")
    others = [place for place in generators if place not in averages]
    return {
        name: places[0] for name, places in {"G_ema": averages, "G": others, "D": critics}.items() if len(places) == 1
    }


def _network(file: TorchFile, tensors: dict[str, Call], place: _Place, owner: str) -> Network:
    own = {name.removeprefix(place.prefix): value for name, value in tensors.items() if name.startswith(place.prefix)}
    arrays = {name: file.array(value, f"{show(name)} of {owner}") for name, value in own.items()}
    if not place.is_rosinality:
        return Network(dict(_NVIDIA_DEFAULTS), without_filters(arrays, owner))
    arrays.pop("latent_avg", None)  # beside the weights of a bare state dict
    network = rosinality.read_network(arrays, owner, _multiplier(file.contents))
    if place.is_generator:
        network.arrays.update(_stored_mean(file, tensors))
    return network


def _multiplier(contents: dict[Any, Any]) -> int:
    """A small network's tensors do not show it, but it decides the widths of any levels that a transfer adds."""
    match contents:
        case {"args": Call(state={"channel_multiplier": 1})}:
            return 1
    return 2


def _stored_mean(file: TorchFile, tensors: dict[str, Call]) -> dict[str, np.ndarray]:
    """Encoders repeat it for every layer."""
    if "latent_avg" not in tensors:
        return {}
    rows = np.atleast_2d(file.array(tensors["latent_avg"], "latent_avg"))
    return {"mapping.w_avg": rows[0]} if rows.ndim == 2 and rows.size and (rows == rows[0]).all() else {}


@torch.no_grad()
def _complete(model: SavedModel, owner: str) -> None:
    """Fills the mean style and the noise maps where the file had none, in the same way each time."""
    for name, tensor in model.tensors.items():
        if name.startswith(f"{owner}.") and name.endswith(".noise_const") and not tensor.any():
            tensor.copy_(torch.from_numpy(generator("noise", name.removeprefix(owner)).normal(size=tensor.shape)))
    w_avg = model.tensors[f"{owner}.mapping.w_avg"]
    if not w_avg.any():
        z_dim, depth = model.settings["generator.z_dim"], model.settings["generator.map_depth"]
        mapping = Mapping(z_dim, 0, len(w_avg), depth, rosinality.MAP_LR_MULTIPLIER)
        restore(mapping.state_dict(prefix=f"{owner}.mapping."), model.tensors)
        z = generator("mean style").standard_normal((MEAN_STYLE_SAMPLES, z_dim), np.float32)
        w_avg.copy_(mapping(torch.from_numpy(z), None).mean(0))
