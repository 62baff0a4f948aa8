"""Blending two saved networks, and the command's files."""

import dataclasses
from pathlib import Path

import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from dnnlib.marks import digest
from training.checkpoints.lineage import derived
from training.checkpoints.nvidia.parts import GENERATOR_ONLY
from training.engine.model import SavedModel
from training.inference.blend.parents import Parent, check_alike, kinship
from training.inference.blend.shares import BlendOptions, Mix
from training.inference.load import read_network, weights_digest
from training.inference.outputs import check_export_name, check_outputs, made_from, write_generator

LEAST_KINSHIP = 0.15


def blend_files(first: str | Path, options: BlendOptions) -> dict[str, float]:
    """Writes the blend as an exported generator, and says what it is made of."""
    output = options.output
    if output.suffix.lower() != ".safetensors":
        raise SteadyGANError("--output must end in .safetensors. `steadygan export` makes other formats from that.")
    check_export_name(output)
    paths, snapshots = zip(*(read_network(name, GENERATOR_ONLY) for name in (first, options.other)), strict=True)
    source = digest(*sorted(weights_digest(snapshot.model) for snapshot in snapshots))
    check_outputs([output], made_from(source), options.force, paths)
    model, parts = blend(snapshots[0].model, snapshots[1].model, options)
    write_generator(output, model, source)
    return parts


def blend(first_model: SavedModel, second_model: SavedModel, mix: Mix) -> tuple[SavedModel, dict[str, float]]:
    """A generator that shares no memory with its parents, and the second network's share of each part."""
    first, second = Parent.of(first_model), Parent.of(second_model)
    check_alike(first, second)
    parts = _parts(first, mix)
    of_mapping, *of_layers = parts.values()
    if first.model.shape.label_dim != second.model.shape.label_dim and of_mapping not in (0, 1):
        raise SteadyGANError(
            "These networks have different labels, so their mapping networks cannot be mixed. "
            "Give --mapping=0 for that of the first, or --mapping=1 for that of the second."
        )
    if len(set(parts.values())) > 1 or 0 < of_mapping < 1:
        _warn_if_unrelated(first, second)
    # Labels belong to the mapping, so its main parent also gives the recipe and the settings.
    main = second if of_mapping > 0.5 else first
    shares = dict.fromkeys(main.tensors, of_mapping)
    for (_, names), share in zip(first.layers, of_layers, strict=False):
        shares |= dict.fromkeys(names, share)
    tensors = {name: _mixed(name, first, second, share) for name, share in shares.items()}
    return derived(dataclasses.replace(main.model, tensors=tensors), first_model, second_model), parts


def _parts(parent: Parent, mix: Mix) -> dict[str, float]:
    """The first stands for all tensors that are in no layer. Any others are the layers."""
    if len(mix.ratio) == 1 and mix.mapping is None:  # so the network needs no layers
        return {"all weights": mix.ratio[0]}
    if not parent.layers:
        raise SteadyGANError(
            f"These {parent.model.recipe} networks have no layers with styles, so they take a single --ratio only."
        )
    resolutions = [resolution for resolution, _ in parent.layers]
    shares = mix.of_layers(resolutions)
    layers = {f"layer {index}, {resolutions[index]} pixels": share for index, share in enumerate(shares)}
    return {"mapping": shares[0] if mix.mapping is None else mix.mapping} | layers


def _mixed(name: str, first: Parent, second: Parent, share: float) -> Tensor:
    nearer = (second if share > 0.5 else first).tensors[name]
    if share in (0, 1) or not nearer.is_floating_point():
        return nearer.clone()
    return torch.lerp(first.tensors[name], second.tensors[name], share)


def _warn_if_unrelated(first: Parent, second: Parent) -> None:
    if (found := kinship(first, second)) < LEAST_KINSHIP:
        warn(
            f"these networks look unrelated (their weights correlate at {found:.2f}), so the blend will "
            "probably draw nothing useful. Train one from the other with --init-from."
        )
