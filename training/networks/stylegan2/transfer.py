"""Start values from a network that was trained on other data, or is smaller or narrower."""

import math
import re

import torch
from torch import Tensor

from training.engine.model import SavedModel


def transferred(name: str, live: Tensor, source: SavedModel, z_dim: int) -> Tensor | None:
    """The source's tensor, a version of it that fits, or None."""
    found = source.tensors.get(name)
    if found is None and name.endswith("torgb.weight") and re.sub(r"\.b\d+\.", ".b4.", name) in source.tensors:
        return torch.zeros_like(live)  # where levels add up their pictures, a new one then leaves the sum as it was
    if found is None or found.shape == live.shape:
        return found
    if name.startswith("G") and name.endswith("mapping.fc0.weight"):
        # Labels came or went. The latent's columns stay, rescaled for the new fan-in; labels start mute.
        adapted = found.new_zeros(live.shape)
        adapted[:, :z_dim] = found[:, :z_dim] * math.sqrt(live.shape[1] / found.shape[1])
        return adapted
    if name.endswith(("torgb.weight", "torgb.bias")) and len(found) != len(live):
        found = torch.tensordot(_conversion(len(found), len(live)).to(found), found, 1)
        if found.shape == live.shape:
            return found
    if ".synthesis.b" in name:
        return _widened(name, found, live)
    if name.endswith("fromrgb.weight") and len(found) == len(live):
        old, new = found.shape[1], live.shape[1]
        return (found.flatten(1) @ _conversion(new, old).to(found) * math.sqrt(new / old)).view(live.shape)
    return None


def _widened(name: str, found: Tensor, live: Tensor) -> Tensor | None:
    """New channels keep their random start values, and the old ones ignore them, so the pictures stay the same."""
    channel_axes = 2 if found.ndim == 4 else 0 if name.endswith("noise_const") else 1  # a filter has [out, in, …]
    if found.shape[channel_axes:] != live.shape[channel_axes:] or any(map(int.__gt__, found.shape, live.shape)):
        return None
    if name.endswith(("torgb.weight", "skip.weight")):  # these are divided by their fan-in's root, and not demodulated
        found = found * math.sqrt(live.shape[1] / found.shape[1])
    widened = live.clone()
    widened[: len(found)] = 0
    widened[tuple(map(slice, found.shape))] = found
    return widened


def _conversion(source: int, target: int) -> Tensor:
    """[target, source], between grey, RGB and RGBA. Alpha neither gives nor takes."""
    matrix = torch.zeros(target, source)
    colours = min(target, 3), min(source, 3)
    matrix[: colours[0], : colours[1]] = torch.eye(3) if colours == (3, 3) else 1 / colours[1]
    return matrix
