"""Whether two generators have one architecture, and whether one was trained from the other."""

import statistics
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.settings import Settings, as_settings, build, tagged
from training.engine.model import SavedModel
from training.inference.load import generator_tensors, trained_of
from training.networks.interfaces import StyleSampler
from training.recipes.registry import base_name, loader_of

# Tensors show what these do, and several values may give the same ones. A pickle records only the tensors.
_SHOWN_BY_TENSORS = ("cbase", "cmax", "widening", "doublings")
_HARMLESS = ("clamp",)  # NVIDIA's older networks have none, and those tuned from them do
_GROWTH = ("stage", "scales_trained")  # which layers of a growing network are in use


@dataclass(frozen=True)
class Parent:
    model: SavedModel
    tensors: dict[str, Tensor]  # the generator's, in fp32
    has_styles: bool
    layers: list[tuple[int, list[str]]]  # each one's resolution, and the names of its tensors

    @classmethod
    def of(cls, model: SavedModel) -> "Parent":
        network = trained_of(model)
        own = generator_tensors(model)
        if not isinstance(network, StyleSampler):
            return cls(model, own, False, [])
        prefix = next(iter(own)).partition(".")[0] + "."
        names = {id(tensor): name for name, tensor in network.state_dict(prefix=prefix, keep_vars=True).items()}
        layers = [(each.resolution, [names[id(tensor)] for tensor in each.tensors]) for each in network.style_layers()]
        return cls(model, own, True, layers)

    def layer_tensors(self) -> dict[str, Tensor]:
        return {name: self.tensors[name] for _, names in self.layers for name in names}

    def design(self) -> Settings:
        config_class = loader_of(self.model).config_class
        settings = as_settings(build(config_class, self.model.settings))
        keys = [key for key in tagged(config_class, "shape") if not key.startswith(("discriminator.", "data."))]
        return {key: settings[key] for key in keys if not key.endswith(_HARMLESS)}


def check_alike(first: Parent, second: Parent) -> None:
    if difference := _difference(first, second):
        raise SteadyGANError(
            f"These networks cannot be blended: {difference}. A network blends with one that was trained from it "
            "with --init-from, on pictures of the same size and channels, and with the same generator settings."
        )


def _difference(first: Parent, second: Parent) -> str | None:
    shapes = [replace(each.model.shape, class_names=(), empty_classes=()) for each in (first, second)]
    # In a network with layers, labels reach only the mapping, which a blend can take whole from one parent.
    only_layers = bool(first.layers and second.layers) and shapes[0].label_dim != shapes[1].label_dim
    if shapes[0] != (replace(shapes[1], label_dim=shapes[0].label_dim) if only_layers else shapes[1]):
        return f"the first makes {shapes[0]}, and the second {shapes[1]}"
    recipes = [base_name(each.model.recipe) for each in (first, second)]
    shared_generator = first.has_styles and second.has_styles and "stylegan3" not in recipes
    if recipes[0] != recipes[1] and not shared_generator:
        return f"the first is a {recipes[0]} network, and the second a {recipes[1]} one"
    tensor = _tensor_difference(*(each.layer_tensors() if only_layers else each.tensors for each in (first, second)))
    ours, theirs = first.design(), second.design()
    settings = [
        f"{key} is {value} in the first and {theirs[key]} in the second"
        for key, value in ours.items()
        if theirs.get(key, value) != value and (tensor or not key.endswith(_SHOWN_BY_TENSORS))
    ]
    return "; ".join([*settings, tensor] if tensor else settings) or None


def _tensor_difference(first: dict[str, Tensor], second: dict[str, Tensor]) -> str | None:
    for name in first | second:
        if name not in first or name not in second:
            return f"only the {'first' if name in first else 'second'} has the tensor {name}"
        ours, theirs = first[name], second[name]
        if ours.shape != theirs.shape:
            return f"{name} has shape {list(ours.shape)} in the first and {list(theirs.shape)} in the second"
        if name.rpartition(".")[2] in _GROWTH and not torch.equal(ours, theirs):
            return f"they have grown to different stages, as {name} shows"
    return None


def kinship(first: Parent, second: Parent) -> float:
    """The median correlation of their weight matrices: near 0 for networks that were trained apart."""
    same_labels = first.model.shape.label_dim == second.model.shape.label_dim
    correlations = [
        torch.corrcoef(torch.stack([ours.flatten(), second.tensors[name].flatten()]))[0, 1]
        for name, ours in (first.tensors if same_labels else first.layer_tensors()).items()
        if name.endswith("weight") and ours.ndim > 1 and ours.numel() > 1
    ]
    return statistics.median([float(each) for each in correlations if each.isfinite()] or [1.0])
