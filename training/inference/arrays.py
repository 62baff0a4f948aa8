"""Users' .npy and .npz files. Our files of styles hold [N, num_ws, w_dim] under `w`, as NVIDIA's projector writes."""

import sys
import tokenize
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.marks import marked_write
from dnnlib.signatures import HEAD_BYTES, TORCH_SAVE, kind_of_file
from training.networks.interfaces import StyleSampler

_SAVE_AGAIN = "Save the numbers alone, with numpy.save."
ARRAY_NAMES = ("w", "ws", "dlatents", "latents", "latent")


def read_array(path: Path, names: Sequence[str]) -> np.ndarray:
    """As `load_array`, in finite float32."""
    values = load_array(path, names)
    with np.errstate(over="ignore"):
        if values.dtype.kind in "fiub" and np.isfinite(values := values.astype(np.float32)).all():
            return values
    raise SteadyGANError(f"{path} holds values that are not finite real numbers.")


def load_array(path: Path, names: Sequence[str]) -> np.ndarray:
    """Of an .npz file, the first of `names` that it has, or the array that was given no name."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    kind = kind_of_file(head)
    if kind == TORCH_SAVE or not head.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        raise SteadyGANError(f"{path} is {kind + ', and ' if kind else ''}no .npz file or .npy file. {_SAVE_AGAIN}")
    try:
        return _load(path, names)
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, tokenize.TokenError) as error:
        if "allow_pickle" in str(error):
            raise SteadyGANError(
                f"{path} is no {path.suffix} file of numbers, but of Python objects. {_SAVE_AGAIN}"
            ) from None
        raise SteadyGANError(f"{path} is damaged or cut short ({error}).") from None


def _load(path: Path, names: Sequence[str]) -> np.ndarray:
    with path.open("rb") as file:
        content = np.load(file, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        for name in (*names, "arr_0"):
            if name in content:
                return np.asarray(content[name])
    found = ", ".join(map(repr, content.files[:5])) or "nothing"
    raise SteadyGANError(f"{path} has no array named {names[0]!r}. It holds {found}.")


def write_styles(path: Path, ws: Tensor, names: Sequence[str], source: str = "") -> None:
    """`names` says which picture each row stands for. `source` is for the file's mark."""
    with marked_write(path, "zip", source) as file:
        np.savez(file, w=ws.cpu().numpy(), names=np.array(names))


def read_styles(path: Path, G: StyleSampler) -> Tensor:
    """[N, num_ws, w_dim]. A single style serves all layers."""
    values, num_ws, w_dim = read_array(path, ARRAY_NAMES), G.num_ws, G.w_dim
    layers = 0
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
            f"[pictures, {num_ws}, {w_dim}], [{num_ws}, {w_dim}] or [pictures, {w_dim}]. "
            "Use the network that the pictures were projected into."
        )
    if values.ndim == 2 and len(values) > 1:
        meaning = "the layers of one picture" if layers > 1 else f"a picture each, as this network has {num_ws} layers"
        print(f"Note: the {len(values)} rows of {path} are taken for {meaning}.", file=sys.stderr)
    return torch.from_numpy(values.reshape(-1, layers, w_dim)).to(G.device).expand(-1, num_ws, -1)
