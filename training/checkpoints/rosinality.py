"""The names and shapes in rosinality/stylegan2-pytorch's state dicts. Its values are ours, with no flip or scale."""

from collections.abc import Iterator

import numpy as np

from training.checkpoints.nvidia.network import LARGEST_SIDE, Entry, Network, renamed

GENERATOR_MARK, DISCRIMINATOR_MARK = "input.input", "final_linear.1.weight"
MAP_LR_MULTIPLIER = 0.01
CBASE, CMAX = 16384, 512  # at a channel_multiplier of 1
UPSAMPLING_GAIN = 4.0  # in the stored filters that double a map


def generator_entries(doublings: int, map_depth: int) -> Iterator[Entry]:
    for index in range(map_depth):
        yield from _dense(f"style.{index + 1}", f"mapping.fc{index}")
    yield Entry(GENERATOR_MARK, "synthesis.b4.const", (0,))
    yield from _styled("conv1", "synthesis.b4.conv1", 0)
    yield from _to_rgb("to_rgb1", "synthesis.b4.torgb")
    for index in range(doublings):
        block = f"synthesis.b{8 << index}"
        yield from _styled(f"convs.{2 * index}", f"{block}.conv0", 2 * index + 1)
        yield Entry(f"convs.{2 * index}.conv.blur.kernel", gain=UPSAMPLING_GAIN)
        yield from _styled(f"convs.{2 * index + 1}", f"{block}.conv1", 2 * index + 2)
        yield from _to_rgb(f"to_rgbs.{index}", f"{block}.torgb")
        yield Entry(f"to_rgbs.{index}.upsample.kernel", gain=UPSAMPLING_GAIN)


def discriminator_entries(doublings: int) -> Iterator[Entry]:
    yield from _conv("convs.0", 0, f"b{4 << doublings}.fromrgb")
    for index in range(doublings):
        theirs, ours = f"convs.{index + 1}", f"b{4 << doublings - index}"
        yield from _conv(f"{theirs}.conv1", 0, f"{ours}.conv0")
        yield from _conv(f"{theirs}.conv2", 1, f"{ours}.conv1")
        yield Entry(f"{theirs}.skip.1.weight", f"{ours}.skip.weight")
        yield from (Entry(f"{theirs}.{layer}.0.kernel") for layer in ("conv2", "skip"))
    yield from _conv("final_conv", 0, "b4.conv")
    yield from _dense("final_linear.0", "b4.fc")
    yield from _dense("final_linear.1", "b4.out")


def read_network(arrays: dict[str, np.ndarray], owner: str, multiplier: int) -> Network:
    """A generator's mean style and, in early files, its noise maps are not among the arrays."""
    layer = "convs.{}.conv1.0.weight" if owner == "D" else "to_rgbs.{}.conv.weight"
    doublings = sum(layer.format(index) in arrays for index in range(LARGEST_SIDE.bit_length()))
    map_depth = sum(name.startswith("style.") and name.endswith(".weight") for name in arrays)
    entries = discriminator_entries(doublings) if owner == "D" else generator_entries(doublings, map_depth)
    settings = {"map_lr_multiplier": MAP_LR_MULTIPLIER, "clamp": 0.0, "cbase": CBASE * multiplier, "cmax": CMAX}
    return Network(settings, renamed(arrays, owner, entries), optional=("mapping.w_avg", ".noise_const"))


def _dense(theirs: str, ours: str) -> Iterator[Entry]:
    yield from (Entry(f"{theirs}.{leaf}", f"{ours}.{leaf}") for leaf in ("weight", "bias"))


def _conv(theirs: str, position: int, ours: str) -> Iterator[Entry]:
    """The bias belongs to the activation, which comes next in their sequence."""
    yield Entry(f"{theirs}.{position}.weight", f"{ours}.weight")
    yield Entry(f"{theirs}.{position + 1}.bias", f"{ours}.bias")


def _styled(theirs: str, ours: str, noise_index: int) -> Iterator[Entry]:
    yield Entry(f"{theirs}.conv.weight", f"{ours}.weight", (0,))
    yield from _dense(f"{theirs}.conv.modulation", f"{ours}.affine")
    yield Entry(f"{theirs}.noise.weight", f"{ours}.noise_strength", (0,))
    yield Entry(f"{theirs}.activate.bias", f"{ours}.bias")
    yield Entry(f"noises.noise_{noise_index}", f"{ours}.noise_const", (0, 1))


def _to_rgb(theirs: str, ours: str) -> Iterator[Entry]:
    yield Entry(f"{theirs}.conv.weight", f"{ours}.weight", (0,))
    yield from _dense(f"{theirs}.conv.modulation", f"{ours}.affine")
    yield Entry(f"{theirs}.bias", f"{ours}.bias", (0, 2, 3))
