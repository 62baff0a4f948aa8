"""A checkpoint for rosinality/stylegan2-pytorch, and for the editing tools that are built on its classes."""

import dataclasses
import io
import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from dnnlib.ops.activation import GAIN, SLOPE
from dnnlib.settings import build
from training.checkpoints import rosinality
from training.checkpoints.convert import check_plain, config_of
from training.checkpoints.lineage import as_note
from training.checkpoints.mean_style import exported_tensors
from training.checkpoints.nvidia.network import FILTER, Entry
from training.data.shape import DataShape, doublings
from training.engine.model import SavedModel
from training.networks.interfaces import StyleSampler
from training.networks.levels import levels_of
from training.networks.stylegan2.discriminator import DiscriminatorConfig
from training.networks.stylegan2.generator import Generator, GeneratorConfig
from training.recipes.registry import base_name
from training.recipes.stylegan2 import StyleGAN2Config

LARGEST_SIDE = 1024
SCRIPTS_MAP_DEPTH = 8  # their classes take any, but their scripts and the tools pass this one
CLAMP_SEEDS = range(4)
Tensors = dict[str, Tensor]


def rosinality_bytes(model: SavedModel, G: StyleSampler, with_discriminator: bool, force: bool) -> bytes:
    """With D it has all that their `train.py --ckpt` reads."""
    if not isinstance(config_of(G), GeneratorConfig) or not isinstance(G, Generator):
        raise _cannot_hold(f"this is a {model.recipe} network, and they have StyleGAN2's generator only")
    _check_generator(G.config, G.shape)
    count, depth = doublings(G.shape.width, G.shape.height), G.config.map_depth
    if depth % 2 == 0:  # layers can be added in pairs
        depth = max(depth, SCRIPTS_MAP_DEPTH)
    multiplier = _multiplier(G.config, G.shape, "G", (2, 1))
    entries = list(rosinality.generator_entries(count, depth))
    average = _their_names(_with_their_mapping(G.state_dict(), G.config, depth), entries)
    contents: dict[str, Any] = {"g_ema": average, "latent_avg": exported_tensors(G)["mapping.w_avg"]}
    if with_discriminator:
        _multiplier(_discriminator_of(model), G.shape, "D", (multiplier,))
        trained, D_entries = _under("G.", model) or G.state_dict(), list(rosinality.discriminator_entries(count))
        contents["g"] = _their_names(_with_their_mapping(trained, G.config, depth), entries)
        contents["d"] = _their_names(_under("D.", model), D_entries)
        contents |= {"g_optim": _fresh_adam(entries, 4), "d_optim": _fresh_adam(D_entries, 16)}
    _check_clamp(G, force)
    arguments = f"size={G.shape.width}, style_dim={G.w_dim}, n_mlp={depth}, channel_multiplier={multiplier}"
    print(f"Note: rosinality's Generator({arguments}) loads this file.", file=sys.stderr)
    content = io.BytesIO()
    torch.save(contents | as_note(model), content)
    return content.getvalue()


def _cannot_hold(reason: str, remedy: str = "Export it as safetensors.") -> SteadyGANError:
    return SteadyGANError(f"rosinality's classes cannot hold this network: {reason}. {remedy}")


def _check_generator(config: GeneratorConfig, shape: DataShape) -> None:
    if shape != DataShape(shape.width, shape.width, 3) or shape.width.bit_count() != 1 or shape.width > LARGEST_SIDE:
        raise _cannot_hold(
            f"it is for {shape}, and they draw RGB without classes, at a square power of two up to {LARGEST_SIDE}"
        )
    if config.z_dim != config.w_dim:
        raise _cannot_hold(f"its z_dim is {config.z_dim} and its w_dim {config.w_dim}, and they have one size for both")


def _discriminator_of(model: SavedModel) -> DiscriminatorConfig:
    remedy = "Leave out --discriminator."
    if base_name(model.recipe) != "stylegan2" or "D.b4.out.weight" not in model.tensors:
        raise SteadyGANError(f"This file has no StyleGAN2 discriminator that can be read. {remedy}")
    config = build(StyleGAN2Config, model.settings).discriminator
    check_plain(config, "discriminator", remedy)
    if config.architecture != "resnet":
        raise _cannot_hold(f"its discriminator.architecture is {config.architecture}", remedy)
    return config


def _multiplier(
    config: GeneratorConfig | DiscriminatorConfig, shape: DataShape, name: str, among: Iterable[int]
) -> int:
    """Their one setting for the widths."""

    def widths(cbase: int, cmax: int) -> list[int]:
        return [level.channels for level in levels_of(shape, cbase, cmax)]

    for multiplier in among:
        if widths(config.cbase, config.cmax) == widths(multiplier * rosinality.CBASE, rosinality.CMAX):
            return multiplier
    cbases = " or ".join(str(multiplier * rosinality.CBASE) for multiplier in among)
    reason = f"its {name} has cbase {config.cbase} and cmax {config.cmax}"
    raise _cannot_hold(reason, f"They need the widths of --cbase={cbases} with --cmax={rosinality.CMAX}.")


def _with_their_mapping(tensors: Tensors, config: GeneratorConfig, depth: int) -> Tensors:
    """The same function, at their learning-rate multiplier and with `depth` layers."""
    scale = config.map_lr_multiplier / rosinality.MAP_LR_MULTIPLIER
    tensors = {name: value * scale if name.startswith("mapping.fc") else value for name, value in tensors.items()}
    # Two layers that each negate their input give either sign the slope once, so together they are linear.
    negation = -math.sqrt(config.w_dim / SLOPE) / (GAIN * rosinality.MAP_LR_MULTIPLIER)
    for index in range(config.map_depth, depth):
        tensors[f"mapping.fc{index}.weight"] = negation * torch.eye(config.w_dim)
        tensors[f"mapping.fc{index}.bias"] = torch.zeros(config.w_dim)
    return tensors


def _under(prefix: str, model: SavedModel) -> Tensors:
    return {name.removeprefix(prefix): value for name, value in model.tensors.items() if name.startswith(prefix)}


def _their_names(tensors: Tensors, entries: Iterable[Entry]) -> Tensors:
    renamed = {}
    for entry in entries:
        value = FILTER * entry.gain if entry.ours is None else tensors[entry.ours].contiguous().numpy()
        renamed[entry.theirs] = torch.tensor(np.expand_dims(value, entry.units), dtype=torch.float32)
    return renamed


def _fresh_adam(entries: Iterable[Entry], interval: int) -> dict[str, Any]:
    """No moments yet. Loading it replaces their flags' values, so it has those flags' defaults."""
    count = sum(entry.ours is not None and not entry.ours.endswith(".noise_const") for entry in entries)
    pace = interval / (interval + 1)
    group = {"lr": 0.002 * pace, "betas": (0.0, 0.99**pace), "eps": 1e-8, "weight_decay": 0, "amsgrad": False}
    return {"state": {}, "param_groups": [group | {"params": list(range(count))}]}


@torch.no_grad()
def _check_clamp(G: Generator, force: bool) -> None:
    """Their layers have no clamp. Ours is there for fp16's sake, and some trained networks reach it."""
    if not G.config.clamp:
        return
    unclamped = type(G)(dataclasses.replace(G.config, clamp=0.0), G.shape)
    unclamped.load_state_dict(G.state_dict())
    gaps = ((G(z).clamp(-1, 1) - unclamped(z).clamp(-1, 1)).abs().max() for z in G.latents(CLAMP_SEEDS).split(1))
    if (levels := 127.5 * float(max(gaps))) > 1:
        fault = (
            f"it reaches its clamp, which their layers lack, so there the pictures of {len(CLAMP_SEEDS)} seeds "
            f"differ from ours by up to {levels:.0f} levels of 255"
        )
        if not force:
            raise _cannot_hold(fault, "To export it all the same, add --force.")
        warn(f"rosinality's classes draw this network otherwise: {fault}.")
