"""What `--class` says, as a network's label: a class by name or number, or a vector."""

import difflib
import re
import unicodedata

import numpy as np
import torch
from torch import Tensor

from dnnlib.download import local_file
from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from training.data.shape import DataShape
from training.inference.arrays import load_arrays, wanted_arrays
from training.networks.interfaces import Sampler

LARGEST_VALUE = 1e12  # its square is far from overflowing fp32


def class_label(G: Sampler, wanted: int | str | None) -> Tensor:
    """[1, label_dim]; empty for an unconditional network."""
    shape = G.shape
    if not shape.label_dim:
        if wanted is not None:
            raise SteadyGANError("--class does not apply to this network, which has no classes. Leave it out.")
        return torch.zeros(1, 0, device=G.device)
    if wanted is None:
        raise SteadyGANError(f"This network is conditional: choose one of {_choices(shape)} with --class.{_or(shape)}")
    if (index := _class_index(shape, wanted)) is None:
        vector = _vector(shape, wanted)
    else:
        vector = np.arange(shape.label_dim) == index
        if shape.label_dim == 1 and wanted == "0" and not shape.class_names:
            warn("--class=0 is the first class, whose label is 1. For the value, write 0.0.")
    if empty := [number for number in shape.empty_classes if vector[number]]:
        raise SteadyGANError(f"Class {empty[0]} had no pictures in training, so this network cannot draw it.")
    return torch.from_numpy(vector.astype(np.float32))[None].to(G.device)


def _class_index(shape: DataShape, wanted: int | str) -> int | None:
    """A name wins over a number, since classes may be named by numbers, such as years."""
    if isinstance(wanted, str) and wanted in shape.class_names:
        return shape.class_names.index(wanted)
    composed = [unicodedata.normalize("NFC", name) for name in shape.class_names]  # macOS may store accents apart
    if isinstance(wanted, str) and (name := unicodedata.normalize("NFC", wanted)) in composed:
        return composed.index(name)
    if re.fullmatch(r"\d{1,20}", str(wanted)) and int(wanted) < shape.label_dim:
        return int(wanted)
    return None


def _vector(shape: DataShape, wanted: int | str) -> np.ndarray:
    text = str(wanted)
    if text.lower().endswith((".npy", ".npz", ".pt")):
        path = local_file(text)
        vector = np.concatenate([*wanted_arrays(path, load_arrays(path), ("c", "label")).values()], axis=None)
    else:
        try:
            vector = np.array([float(word) for word in text.strip("[]() ").replace(",", " ").split()])
        except ValueError:
            raise _no_such_class(shape, wanted) from None
        if len(vector) < 2 and (shape.label_dim > 1 or shape.class_names):
            raise _no_such_class(shape, wanted)
    if len(vector) != shape.label_dim:
        raise SteadyGANError(f"This network's labels have {shape.label_dim} values, and this one has {len(vector)}.")
    if not (np.abs(vector) <= LARGEST_VALUE).all():
        raise SteadyGANError(f"A label's values must be numbers within ±{LARGEST_VALUE:g}.")
    return vector


def _no_such_class(shape: DataShape, wanted: int | str) -> SteadyGANError:
    close = difflib.get_close_matches(str(wanted), shape.class_names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else _or(shape)
    return SteadyGANError(f"This network has no class {wanted!r}. It has {_choices(shape)}.{hint}")


def _choices(shape: DataShape) -> str:
    names = ", ".join(shape.class_names[:20]) + (", …" if len(shape.class_names) > 20 else "")
    return f"the classes 0 to {shape.label_dim - 1}" + (f" ({names})" if names else "")


def _or(shape: DataShape) -> str:
    """A snapshot does not record whether nameless labels were classes or vectors."""
    if shape.class_names:
        return ""
    return f" If it learned from label vectors, give {shape.label_dim} values with commas between."
