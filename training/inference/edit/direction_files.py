"""Files of directions. Ours hold [K, num_ws, w_dim] under `directions`, and K `names`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.marks import marked_write
from training.inference.arrays import as_styles, finite_floats, load_arrays, wanted_arrays
from training.inference.edit.pose import Directions
from training.inference.sampling import required
from training.networks.interfaces import Sampler, StyleSampler

_NAMES = ("directions", "direction", "w", "eigvec", "comp")


def write_directions(path: Path, directions: Directions) -> None:
    with marked_write(path, "zip") as file:
        vectors = torch.stack(list(directions.values())).cpu().numpy()
        np.savez_compressed(file, directions=vectors, names=np.array(list(directions)))


def read_directions(paths: Iterable[Path], G: Sampler) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for path in dict.fromkeys(paths):
        for name, vector in _read(path, required(StyleSampler, G, "A direction")):
            if name in found:
                raise SteadyGANError(f"Two directions are named {name!r}, one in {path}. Find it with another --name.")
            found[name] = vector
    return found


def _read(path: Path, G: StyleSampler) -> Iterator[tuple[str, Tensor]]:
    """Another tool's file may hold an array for each name. Directions without names are called after the file."""
    arrays = load_arrays(path)
    if not any(key in ("", "arr_0", "0", *_NAMES) for key in arrays):
        for name, values in arrays.items():
            yield from _numbered(name, as_styles(path, finite_floats(path, values), G))
        return
    wanted = wanted_arrays(path, arrays, _NAMES)
    # rosinality's closed-form factorisation keeps a direction in each column.
    vectors = torch.cat([as_styles(path, values.T if key == "eigvec" else values, G) for key, values in wanted.items()])
    if "names" not in arrays:
        yield from _numbered(path.stem, vectors)
    elif len(names := [str(name) for name in arrays["names"].flatten()]) == len(vectors):
        yield from zip(names, vectors, strict=True)
    else:
        raise SteadyGANError(f"{path} has {len(vectors)} directions and {len(names)} names.")


def _numbered(name: str, vectors: Tensor) -> Iterator[tuple[str, Tensor]]:
    return ((name if len(vectors) == 1 else f"{name}-{index}", vector) for index, vector in enumerate(vectors))
