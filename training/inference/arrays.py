"""Users' files of arrays, from NumPy or `torch.save`.

Our files of styles hold [N, num_ws, w_dim] under `w`, as NVIDIA's projector writes.
"""

import itertools
import re
import sys
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.marks import marked_write
from dnnlib.restricted_pickle import is_tensor, open_torch_file
from dnnlib.signatures import HEAD_BYTES, TORCH_SAVE, kind_of_file
from training.checkpoints.state_dicts import ALLOWED_NAMES
from training.networks.interfaces import StyleSampler

STYLE_NAMES = ("w", "ws", "dlatents", "latents", "latent")
MOST_ARRAYS = 100_000
_SAVE_AGAIN = "Save the numbers alone, with numpy.save."
_UNNAMED = re.compile(r"|(arr_)?\d+|.*\.(png|jpe?g|webp)", re.IGNORECASE)  # or named after its picture
_COMPANIONS = ("z", "mean", "w_avg", "latent_avg")  # tools save these beside their results, in the same shape


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """By name, in the file's order. A lone array's name is empty, and a nested one's is as in `a.png/latent`."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if (kind := kind_of_file(head)) == TORCH_SAVE:
        return _of_torch_file(path)
    if not head.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        raise SteadyGANError(f"{path} is {kind + ', and ' if kind else ''}no .npz, .npy or .pt file. {_SAVE_AGAIN}")
    try:
        return _of_numpy_file(path)
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, tokenize.TokenError) as error:
        if "allow_pickle" in str(error):
            raise SteadyGANError(
                f"{path} is no {path.suffix} file of numbers, but of Python objects. {_SAVE_AGAIN}"
            ) from None
        raise SteadyGANError(f"{path} is damaged or cut short ({error}).") from None


def _of_numpy_file(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        content = np.load(file, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return {"": content}
        arrays = {}
        for name in content.files:
            try:
                arrays[name] = np.asarray(content[name])
            except ValueError as error:  # a tool may keep its settings beside the numbers, as Python objects
                if "allow_pickle" not in str(error) or name in STYLE_NAMES or _UNNAMED.fullmatch(name):
                    raise
        return arrays


def _of_torch_file(path: Path) -> dict[str, np.ndarray]:
    def entries(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
        yield "/".join(keys), value
        if isinstance(value, dict | list | tuple) and len(keys) < 2:
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from entries(item, (*keys, str(key)))

    try:
        with open_torch_file(path, ALLOWED_NAMES) as file:
            if len(found := list(itertools.islice(entries(file.contents, ()), MOST_ARRAYS + 1))) > MOST_ARRAYS:
                raise SteadyGANError(f"It has over {MOST_ARRAYS:,} entries.")
            return {name: file.array(value, name or "its tensor") for name, value in found if is_tensor(value)}
    except SteadyGANError as error:
        raise SteadyGANError(f"Cannot read {path}. {error}") from None


def wanted_arrays(path: Path, arrays: Mapping[str, np.ndarray], names: Sequence[str]) -> dict[str, np.ndarray]:
    """Those under the first of `names` that the file has, or else those without a name. In finite float32."""
    own_names = {key: key.rpartition("/")[2] for key in arrays}
    name = next((name for name in names if name in own_names.values()), None)
    wanted = {key: arrays[key] for key, own in own_names.items() if (own == name if name else _UNNAMED.fullmatch(own))}
    if not wanted:
        found = ", ".join(map(repr, list(arrays)[:5])) or "nothing"
        raise SteadyGANError(f"{path} has no array named {names[0]!r}. It holds {found}.")
    key, first = next(iter(wanted.items()))
    for other, values in arrays.items():
        is_alike = (values.ndim, values.shape[-1:], values.dtype.kind) == (first.ndim, first.shape[-1:], "f")
        if is_alike and other not in wanted and own_names[other] not in _COMPANIONS:
            raise SteadyGANError(f"{path} holds both {key!r} and {other!r}, and either may be meant. {_SAVE_AGAIN}")
    return {key: finite_floats(path, values) for key, values in wanted.items()}


def finite_floats(path: Path, values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        if values.dtype.kind in "fiub" and np.isfinite(values := values.astype(np.float32)).all():
            return values
    raise SteadyGANError(f"{path} holds values that are not finite real numbers.")


def write_styles(path: Path, ws: Tensor, names: Sequence[str], source: str = "") -> None:
    """`names` says which picture each row stands for. `source` is for the file's mark."""
    with marked_write(path, "zip", source) as file:
        np.savez(file, w=ws.cpu().numpy(), names=np.array(names))


def read_styles(path: Path, G: StyleSampler) -> Tensor:
    """[N, num_ws, w_dim], from all the file's arrays of styles. A single style serves all layers."""
    arrays = wanted_arrays(path, load_arrays(path), STYLE_NAMES).values()
    styles = [as_styles(path, values, G) for values in arrays]
    if len(arrays) == 1 and (values := next(iter(arrays))).ndim == 2 and len(values) > 1:
        meaning = "the layers of one picture" if len(styles[0]) == 1 else f"a picture each: there are {G.num_ws} layers"
        print(f"Note: the {len(values)} rows of {path} are taken for {meaning}.", file=sys.stderr)
    return torch.cat(styles)


def as_styles(path: Path, values: np.ndarray, G: StyleSampler) -> Tensor:
    """[N, num_ws, w_dim], of pictures or of directions."""
    num_ws, w_dim, layers = G.num_ws, G.w_dim, 0
    match values.shape:
        case (_,):
            layers = 1
        case (rows, _):
            layers = num_ws if rows == num_ws else 1
        case (_, rows, _) | (_, 1, rows, _):
            layers = rows
    if layers not in (1, num_ws) or values.shape[-1] != w_dim or not values.size:
        raise SteadyGANError(
            f"The array in {path} has shape {list(values.shape)}, and this network takes "
            f"[N, {num_ws}, {w_dim}], [{num_ws}, {w_dim}] or [N, {w_dim}]. Use the network that it was made with."
        )
    return torch.from_numpy(values.reshape(-1, layers, w_dim)).to(G.device).expand(-1, num_ws, -1)
