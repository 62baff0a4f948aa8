"""The flavours that stylegan2-ada-pytorch and stylegan3 write: a tree of modules, each with its attributes.

Settings come from the layers' attributes where possible, since those hold each flavour's defaults.
"""

from typing import Any

from dnnlib.restricted_pickle import Call, DamagedPickle, expect, show
from dnnlib.settings import Settings
from training.checkpoints.nvidia import alias_free
from training.checkpoints.nvidia.network import (
    NOISE,
    Network,
    Options,
    Tree,
    Unsupported,
    without_filters,
)

MODULE = "torch_utils.persistence._reconstruct_persistent_obj"


def origin_of(generator: Any) -> str:
    """Only the later trainer's layers record their sizes, and only it has alias-free networks."""
    tree = Tree(generator, "G_ema", _attributes)
    is_later = tree.having("in_features") or "synthesis.input" in tree.modules
    return f"NVIDIA pickle ({'stylegan3' if is_later else 'stylegan2-ada-pytorch'})"


def read_generator(value: Any, name: str) -> Network:
    tree = Tree(value, name, _attributes)
    _check_activations(tree)
    if "synthesis.input" in tree.modules:
        network = alias_free.read_generator(tree.module("").section("_init_kwargs"), tree.arrays)
        _check_clamps(tree, network.settings["clamp"])
        return network
    mapping, first_layer = tree.module("mapping"), tree.module("synthesis.b4.conv1")
    connections = tree.module("synthesis.b4").choice("architecture", "skip", "resnet", "orig")
    for block in tree.having("architecture").values():
        block.choice("architecture", connections)
    arguments = tree.module("").section("_init_kwargs")
    if "synthesis_kwargs" in arguments.values:  # the older flavour nests them
        arguments = arguments.section("synthesis_kwargs")
    settings = {
        "connections": connections,
        "map_depth": mapping.whole("num_layers"),
        "map_lr_multiplier": tree.module("mapping.fc0").real("bias_gain"),
        "w_avg_decay": mapping.real("w_avg_beta"),
        "clamp": first_layer.clamp(),
        **_widths(arguments),
    }
    _check_clamps(tree, settings["clamp"])
    has_noise = first_layer.choice("use_noise", True, False)
    return Network(settings, without_filters(tree.arrays, name), () if has_noise else NOISE)


def read_discriminator(value: Any, name: str) -> Network:
    tree = Tree(value, name, _attributes)
    _check_activations(tree)
    arguments, minibatch_std = tree.module("").section("_init_kwargs"), tree.modules.get("b4.mbstd")
    architecture = tree.module("b4").choice("architecture", "resnet", "orig")
    if minibatch_std is None:
        raise Unsupported(f"{name} has no minibatch standard deviation layer")
    mapping = arguments.section("mapping_kwargs")  # without labels there are no such layers to ask
    settings = {
        "architecture": architecture,
        "map_depth": mapping.whole("num_layers", 8),
        "map_lr_multiplier": mapping.real("lr_multiplier", 0.01),
        "clamp": tree.module("b4.conv").clamp(),
        "freezed": arguments.section("block_kwargs").whole("freeze_layers", 0),
        "mbstd_channels": minibatch_std.whole("num_channels", 1),
        **minibatch_std.mbstd_group("group_size"),
        **_widths(arguments),
    }
    _check_clamps(tree, settings["clamp"])
    return Network(settings, without_filters(tree.arrays, name))


def _attributes(value: Any, name: str) -> Options:
    call = expect(value, Call, name)
    if call.name != MODULE or len(call.args) != 1:
        raise DamagedPickle(f"{name} is {show(call)}")
    return Options(Options(call.args[0], name).get("state"), name)


def _widths(arguments: Options) -> Settings:
    return {"cbase": arguments.whole("channel_base", 32768), "cmax": arguments.whole("channel_max", 512)}


def _check_activations(tree: Tree) -> None:
    for path, layer in tree.having("activation").items():
        is_linear = path.rpartition(".")[2] in ("affine", "embed", "skip", "out")
        layer.choice("activation", "linear" if is_linear else "lrelu")


def _check_clamps(tree: Tree, clamp: float) -> None:
    for path, layer in tree.having("conv_clamp").items():
        layer.choice("conv_clamp", None if path.endswith(".skip") else clamp or None)
