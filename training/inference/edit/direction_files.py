"""Files of directions. Ours hold [K, num_ws, w_dim] under `directions`, and K `names`."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.marks import marked_write
from training.inference.arrays import load_array, read_array
from training.inference.edit.pose import Directions
from training.networks.interfaces import Sampler, StyleSampler


def write_directions(path: Path, directions: Directions) -> None:
    with marked_write(path, "zip") as file:
        vectors = torch.stack(list(directions.values())).cpu().numpy()
        np.savez_compressed(file, directions=vectors, names=np.array(list(directions)))


def _members(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except zipfile.BadZipFile:
        return []


def read_directions(paths: Iterable[Path], G: Sampler) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for path in dict.fromkeys(paths):
        if not isinstance(G, StyleSampler):
            raise SteadyGANError("Directions need a generator that has styles, and this has none.")
        for name, vector in _read(path, G):
            if name in found:
                raise SteadyGANError(f"Two directions are named {name!r}, one in {path}. Find it with another --name.")
            found[name] = vector
    return found


def _read(path: Path, G: StyleSampler) -> Iterable[tuple[str, Tensor]]:
    """Another tool's file holds one direction, or several without names; they are called after the file."""
    values = read_array(path, ("directions", "direction", "w"))
    layers = values.shape[-2] if values.ndim == 3 or values.shape == (G.num_ws, G.w_dim) else 1
    if not (1 <= values.ndim <= 3 and values.size and values.shape[-1] == G.w_dim and layers in (1, G.num_ws)):
        raise SteadyGANError(
            f"The array in {path} has shape {list(values.shape)}, and this network's directions are "
            f"[{G.w_dim}] or [{G.num_ws}, {G.w_dim}] each. Use the network that they were found in."
        )
    vectors = torch.from_numpy(values.reshape(-1, layers, G.w_dim)).to(G.device).expand(-1, G.num_ws, -1)
    if "names.npy" in _members(path):
        names = [str(name) for name in load_array(path, ("names",)).flatten()]
    else:
        names = [path.stem] if len(vectors) == 1 else [f"{path.stem}-{index}" for index in range(len(vectors))]
    if len(names) != len(vectors):
        raise SteadyGANError(f"{path} has {len(vectors)} directions and {len(names)} names.")
    return zip(names, vectors, strict=True)
