"""Network bending (Broad et al.): changing a layer's feature maps while the network draws."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.errors import SteadyGANError
from training.inference.canvas import replacing_output
from training.inference.edit.spec import BENDS, Bend
from training.networks.interfaces import Sampler


def check_bends(G: Sampler, bends: Sequence[Bend]) -> None:
    layers = G.feature_layers() if bends else []
    for bend in bends:
        if not layers:
            raise SteadyGANError("--bend does not apply to this network, which has no layers to bend. Leave it out.")
        if bend.layer >= len(layers):
            raise SteadyGANError(f"--bend names layer {bend.layer}, but this network has 0 to {len(layers) - 1}.")
        if (last := max(bend.channels or [0])) >= (count := layers[bend.layer].channels):
            raise SteadyGANError(f"--bend names channel {last}, but layer {bend.layer} has 0 to {count - 1}.")


@contextlib.contextmanager
def bent(G: Sampler, bends: Sequence[Sequence[Bend]]) -> Iterator[None]:
    """While this is open, the network draws one batch, and each of its pictures gets its own bends."""
    with contextlib.ExitStack() as hooks:
        for layer in {bend.layer for own in bends for bend in own}:
            here = [[bend for bend in own if bend.layer == layer and not bend.is_neutral] for own in bends]
            hooks.enter_context(replacing_output(G.feature_layers()[layer].module, partial(_bent_maps, here)))
        yield


def _bent_maps(bends: Sequence[Sequence[Bend]], maps: Tensor) -> Tensor:
    groups = [(own, len(list(rows))) for own, rows in itertools.groupby(bends)]
    parts = list(maps.split([count for _, count in groups]))
    for index, (own, _) in enumerate(groups):
        # In a fixed order, so that a film does not jump where two keyframes list them differently.
        for bend in sorted(own, key=lambda bend: list(BENDS).index(bend.kind)):
            changed = _changed(parts[index].float(), bend).to(maps.dtype)
            if bend.channels is not None:
                chosen = torch.isin(torch.arange(maps.shape[1]), torch.tensor(bend.channels, dtype=torch.int64))
                changed = torch.where(chosen.to(maps.device)[:, None, None], changed, parts[index])
            parts[index] = changed
    return torch.empty_like(maps).copy_(torch.cat(parts))  # in the layout that the next layer expects


def _changed(maps: Tensor, bend: Bend) -> Tensor:
    amount = bend.amount
    if bend.kind == "mute":
        return maps * (1 - amount)
    if bend.kind == "invert":
        return maps.lerp(2 * maps.mean((2, 3), keepdim=True) - maps, amount)
    if bend.kind == "threshold":
        return maps * (maps.abs() >= amount * maps.abs().amax((2, 3), keepdim=True))
    # Each matrix says where a point of the result comes from, in coordinates that run from −1 to 1 on both axes.
    cos, sin, aspect = math.cos(math.radians(amount)), math.sin(math.radians(amount)), maps.shape[3] / maps.shape[2]
    match bend.kind:
        case "scale":
            matrix = [[1 / amount, 0, 0], [0, 1 / amount, 0]]
        case "turn":
            matrix = [[cos, -sin / aspect, 0], [sin * aspect, cos, 0]]
        case "shift-x":
            matrix = [[1, 0, -2 * amount], [0, 1, 0]]
        case _:
            matrix = [[1, 0, 0], [0, 1, -2 * amount]]
    grid = F.affine_grid(torch.tensor([matrix], dtype=torch.float32), [1, *maps.shape[1:]], align_corners=False)
    grid = grid.to(maps.device).expand(len(maps), -1, -1, -1)
    return F.grid_sample(maps, grid, padding_mode="reflection", align_corners=False)
