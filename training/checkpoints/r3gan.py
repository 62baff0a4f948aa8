"""R3GAN's pickles: ordinary modules, named by class. The tensors' shapes give the whole architecture."""

import itertools
from collections.abc import Iterator
from typing import Any

from dnnlib.restricted_pickle import Call, expect, show
from dnnlib.settings import Settings
from training.checkpoints.nvidia.network import Arrays, Entry, Network, Options, Tree, Unsupported, renamed, shape_of
from training.data.shape import DataShape
from training.engine.limits import MAX_SIDE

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

_EMBEDDING = "EmbeddingLayer.weight"
_FROM_PICTURE, _TO_PICTURE = "ExtractionLayer.Layer.weight", "AggregationLayer.Layer.weight"
_IN_A_BLOCK = {  # our names, and theirs
    "widen.weight": "LinearLayer1.Layer.weight",
    "widen.bias": "NonLinearity1.Bias",
    "filter.weight": "LinearLayer2.Layer.weight",
    "filter.bias": "NonLinearity2.Bias",
    "narrow.weight": "LinearLayer3.Layer.weight",
}


def is_network(value: Any) -> bool:
    """NVIDIA's trainers use the same class names, for modules with other children."""
    match value:
        case Call(name, _, {"_modules": {"Model": _}}):
            return name in _WRAPPERS
    return False


def read_network(wrapper: Any, name: str) -> Network:
    if not is_network(wrapper):
        raise Unsupported(f"{name} is {show(wrapper)}")
    owner, is_D = f"{name}.Model", name == "D"
    arrays = Tree(wrapper.state["_modules"]["Model"], owner, _attributes).arrays
    stages = list(itertools.takewhile(bool, (_blocks_of(arrays, stage, is_D) for stage in itertools.count())))
    stages, side = stages[::-1] if is_D else stages, 2 << len(stages)  # each one's blocks, from 4×4 up
    if not 8 <= side <= MAX_SIDE:
        raise Unsupported(f"{name} has {len(stages)} stage(s) of blocks, for a side outside 8 to {MAX_SIDE}")
    widths, groups = (
        tuple(shape_of(arrays, owner, f"{first}.{_IN_A_BLOCK[layer]}", 4)[1] for first, *_ in stages)
        for layer in ("widen.weight", "filter.weight")
    )
    settings: Settings = {
        "cbase": widths[-1] * side,  # for the further stages of a run on larger pictures
        "cmax": max(widths),
        "widths": widths,
        "blocks": tuple(map(len, stages)),
        "group_channels": groups,
    }
    embedding, classes = shape_of(arrays, owner, _EMBEDDING, 2) if _EMBEDDING in arrays else (0, 0)
    if is_D:
        channels = shape_of(arrays, owner, _FROM_PICTURE, 4)[1]
    else:
        channels = shape_of(arrays, owner, _TO_PICTURE, 4)[0]
        settings["z_dim"] = shape_of(arrays, owner, "MainLayers.0.Layers.0.LinearLayer.weight", 2)[1] - embedding
    if channels not in (1, 3, 4):
        raise Unsupported(f"its pictures have {channels} channels")
    shape = DataShape(side, side, channels, classes)
    return Network(settings, renamed(arrays, owner, _entries(stages, is_D)), recipe="r3gan", shape=shape)


def _blocks_of(arrays: Arrays, stage: int, is_D: bool) -> list[str]:
    """Their prefixes. A stage of D ends with a layer that is no block, and one of G starts with it."""
    prefixes = (f"MainLayers.{stage}.Layers.{index}" for index in itertools.count(0 if is_D else 1))
    return list(itertools.takewhile(lambda at: f"{at}.{_IN_A_BLOCK['widen.weight']}" in arrays, prefixes))


def _entries(stages: list[list[str]], is_D: bool) -> Iterator[Entry]:
    """Every tensor that the network may have."""
    yield Entry(_EMBEDDING, "embed.weight")
    yield Entry(_FROM_PICTURE, "from_picture.weight")
    yield Entry(_TO_PICTURE, "to_picture.weight")
    for stage, blocks in enumerate(stages):
        other = f"{blocks[0].rpartition('.')[0]}.{len(blocks) if is_D else 0}"  # the layer that is no block
        if stage:
            yield Entry(f"{other}.LinearLayer.Layer.weight", f"stages.{stage}.link.weight")
            yield Entry(f"{other}.Resampler.Kernel")
        else:
            yield Entry(f"{other}.Basis", "grid.weight")
            yield Entry(f"{other}.Basis.weight", "grid.weight", (1,))  # in D, a depthwise kernel
            yield Entry(f"{other}.LinearLayer.weight", "out.weight" if is_D else "factors.weight")
        for index, prefix in enumerate(blocks):
            for ours, theirs in _IN_A_BLOCK.items():
                yield Entry(f"{prefix}.{theirs}", f"stages.{stage}.blocks.{index}.{ours}")


def _attributes(module: Any, name: str) -> Options:
    return Options(expect(module, Call, name).state, name)
