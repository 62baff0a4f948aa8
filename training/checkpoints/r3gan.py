"""R3GAN's pickles: ordinary modules, named by class. The tensors' shapes give the whole architecture."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from dnnlib.errors import SteadyGANError
from dnnlib.restricted_pickle import Call, expect, show
from dnnlib.settings import Settings, flatten
from training.checkpoints.nvidia.network import Options, Tree, Unsupported, check_filter
from training.checkpoints.nvidia.parts import checked_config, own_copies
from training.data.shape import DataShape
from training.engine.limits import MAX_SIDE
from training.engine.model import SavedModel
from training.networks.r3gan import Discriminator, Generator
from training.recipes.r3gan import R3GANConfig

Arrays = dict[str, np.ndarray]

# Until November 2024, the modules had the second name of each pair.
_WRAPPERS = frozenset(
    f"training.{module}.{name}"
    for module in ("networks", "networks_baseline")
    for name in ("Generator", "Discriminator")
)
_PACKAGES = ("R3GAN", "BaselineGAN")
_LAYERS = (
    *("Generator", "GeneratorStage", "GenerativeBasis", "UpsampleLayer", "ResidualBlock", "Convolution"),
    *("Discriminator", "DiscriminatorStage", "DiscriminativeBasis", "DownsampleLayer"),
)
_OPS = ("Resamplers.InterpolativeUpsampler", "Resamplers.InterpolativeDownsampler", "FusedOperators.BiasedActivation")
NAMES: frozenset[str] = _WRAPPERS | {
    *(f"{package}.Networks.{name}" for package in _PACKAGES for name in _LAYERS),
    *(f"{package}.{op}{kind}" for package in _PACKAGES for op in _OPS for kind in ("CUDA", "Reference")),
    *(f"torch.nn.modules.{name}" for name in ("conv.Conv2d", "linear.Linear", "container.ModuleList")),
    *("torch.float32", "torch.bfloat16"),
}

_IN_A_BLOCK = {  # our names, and theirs
    "widen.weight": "LinearLayer1.Layer.weight",
    "widen.bias": "NonLinearity1.Bias",
    "filter.weight": "LinearLayer2.Layer.weight",
    "filter.bias": "NonLinearity2.Bias",
    "narrow.weight": "LinearLayer3.Layer.weight",
}


def recognises(contents: Any) -> bool:
    return isinstance(contents, dict) and any(_is_wrapper(contents.get(name)) for name in ("G_ema", "G", "D"))


def read_model(contents: Any, file_size: int) -> SavedModel:
    """G and D are taken if they are there."""
    if contents.get("G_ema") is None:
        raise SteadyGANError("This R3GAN pickle lacks G_ema, the averaged generator.")
    found = {name: _Network(name, contents[name]) for name in ("G_ema", "G", "D") if contents.get(name) is not None}
    average = found["G_ema"]
    shape, z_dim = _data_shape(average)
    sections = {"generator": average.settings() | {"z_dim": z_dim}, "discriminator": found.get("D", average).settings()}
    settings = flatten(sections) | {"data.cond": shape.label_dim > 0}
    config = checked_config(R3GANConfig, settings)
    with torch.device("meta"):
        G, D = Generator(config.generator, shape), Discriminator(config.discriminator, shape)
    arrays: Arrays = {}
    for name, network in found.items():
        if len(network.blocks) != len(average.blocks):
            raise Unsupported(f"{name} has {len(network.blocks)} stages, and G_ema has {len(average.blocks)}")
        arrays |= network.renamed((D if name == "D" else G).state_dict())
    tensors = own_copies(arrays, 2 * file_size)  # G is sometimes G_ema itself
    return SavedModel("R3GAN pickle", "r3gan", settings, shape, tensors)


def _is_wrapper(value: Any) -> bool:
    """NVIDIA's trainers use the same class names, for modules with other children."""
    match value:
        case Call(name, _, {"_modules": {"Model": _}}):
            return name in _WRAPPERS
    return False


class _Network:
    """The tensors of one network, under the file's names less `Model.`, and where its stages lie among them."""

    def __init__(self, name: str, wrapper: Any) -> None:
        if not _is_wrapper(wrapper):
            raise Unsupported(f"{name} is {show(wrapper)}")
        self.name, self.arrays = name, Tree(wrapper.state["_modules"]["Model"], f"{name}.Model", _attributes).arrays
        stages = list(itertools.takewhile(bool, map(self._blocks_of, itertools.count())))
        self.blocks = stages[::-1] if name == "D" else stages  # each stage's prefixes, from 4×4 up
        if not 8 <= self.side <= MAX_SIDE:
            raise Unsupported(f"{name} has {len(stages)} stage(s) of blocks, for a side outside 8 to {MAX_SIDE}")

    @property
    def side(self) -> int:
        return 2 << len(self.blocks)

    def array(self, name: str) -> np.ndarray:
        if name not in self.arrays:
            raise Unsupported(f"{self.name}.Model.{name} is missing")
        return self.arrays[name]

    def matrix_shape(self, name: str) -> tuple[int, int]:
        """A weight's outputs and inputs."""
        shape = self.array(name).shape
        if len(shape) < 2 or 0 in shape:
            raise Unsupported(f"{self.name}.Model.{name} has shape {list(shape)}")
        return shape[0], shape[1]

    def settings(self) -> Settings:
        widths, groups = (
            tuple(self.matrix_shape(f"{first}.{_IN_A_BLOCK[layer]}")[1] for first, *_ in self.blocks)
            for layer in ("widen.weight", "filter.weight")
        )
        return {
            "cbase": widths[-1] * self.side,  # for the further stages of a run on larger pictures
            "cmax": max(widths),
            "widths": widths,
            "blocks": tuple(map(len, self.blocks)),
            "group_channels": groups,
        }

    def renamed(self, wanted: Mapping[str, torch.Tensor]) -> Arrays:
        """Under a snapshot's names. `wanted` has the tensors of our network with these settings."""
        theirs, arrays = dict(self._names()), {}
        for ours, blank in wanted.items():
            array, shape = self.array(theirs[ours]), list(blank.shape)
            if self.name == "D" and ours == "grid.weight":
                shape.insert(1, 1)  # a depthwise kernel
            if list(array.shape) != shape:
                place = f"{self.name}.Model.{theirs[ours]}"
                raise Unsupported(f"{place} has shape {list(array.shape)}, where ours has {shape}")
            arrays[f"{self.name}.{ours}"] = array.reshape(blank.shape)
        for name in sorted(self.arrays.keys() - {theirs[ours] for ours in wanted}):
            if not name.endswith(".Resampler.Kernel"):
                raise Unsupported(f"{self.name} has {show(name)}, which ours does not")
            check_filter(self.arrays[name], f"{self.name}.Model.{name}")
        return arrays

    def _blocks_of(self, stage: int) -> list[str]:
        """A stage of D ends with a layer that is no block, and one of G starts with it."""
        prefixes = (f"MainLayers.{stage}.Layers.{index}" for index in itertools.count(0 if self.name == "D" else 1))
        return list(itertools.takewhile(lambda at: f"{at}.{_IN_A_BLOCK['widen.weight']}" in self.arrays, prefixes))

    def _names(self) -> Iterator[tuple[str, str]]:
        """Ours and theirs, of every tensor that the network may have."""
        is_D = self.name == "D"
        yield "embed.weight", "EmbeddingLayer.weight"
        yield "from_picture.weight", "ExtractionLayer.Layer.weight"
        yield "to_picture.weight", "AggregationLayer.Layer.weight"
        for stage, blocks in enumerate(self.blocks):
            other = f"{blocks[0].rpartition('.')[0]}.{len(blocks) if is_D else 0}"  # the layer that is no block
            if stage:
                yield f"stages.{stage}.link.weight", f"{other}.LinearLayer.Layer.weight"
            else:
                yield "grid.weight", f"{other}.Basis.weight" if is_D else f"{other}.Basis"
                yield "out.weight" if is_D else "factors.weight", f"{other}.LinearLayer.weight"
            for index, prefix in enumerate(blocks):
                for ours, theirs in _IN_A_BLOCK.items():
                    yield f"stages.{stage}.blocks.{index}.{ours}", f"{prefix}.{theirs}"


def _attributes(module: Any, name: str) -> Options:
    return Options(expect(module, Call, name).state, name)


def _data_shape(G: _Network) -> tuple[DataShape, int]:
    """And the latent's width."""
    channels, _ = G.matrix_shape("AggregationLayer.Layer.weight")
    if channels not in (1, 3, 4):
        raise Unsupported(f"its pictures have {channels} channels")
    embedding, classes = G.matrix_shape("EmbeddingLayer.weight") if "EmbeddingLayer.weight" in G.arrays else (0, 0)
    _, code = G.matrix_shape("MainLayers.0.Layers.0.LinearLayer.weight")
    return DataShape(G.side, G.side, channels, classes), code - embedding
