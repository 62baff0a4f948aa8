"""StyleGAN2's settings, as its tensors show them.

State dicts record no arguments, and forks change the defaults of those that a pickle leaves out. What a file does
state wins, so that the check of the layout names any tensor that disagrees with it.
"""

import itertools
from collections.abc import Callable

from dnnlib.settings import Settings
from training.checkpoints.nvidia.network import LARGEST_SIDE, Arrays, Network, Unsupported, shape_of
from training.data.shape import DataShape, doublings

Grid = tuple[int, int]  # rows and columns of the smallest map


def starting_grid(generator: Network, owner: str) -> Grid:
    if generator.shape:
        return 4, 4  # of its discriminator
    _, rows, columns = shape_of(generator.arrays, owner, "synthesis.b4.const", 3)
    return rows, columns


def measure_generator(arrays: Arrays, stated: Settings, owner: str, grid: Grid) -> tuple[Settings, DataShape]:
    count = _count(arrays, lambda index: f"synthesis.b{8 << index}.conv1.weight")
    widths = [shape_of(arrays, owner, f"synthesis.b{4 << index}.conv1.weight", 4)[0] for index in range(count + 1)]
    channels = shape_of(arrays, owner, f"synthesis.b{4 << count}.torgb.weight", 4)[0]
    shape = _pictures(arrays, owner, grid, count, channels)
    w_dim = shape_of(arrays, owner, "synthesis.b4.conv1.affine.weight", 2)[1]
    without_skips = "resnet" if "synthesis.b8.skip.weight" in arrays else "orig"
    measured = {
        "z_dim": shape_of(arrays, owner, "mapping.fc0.weight", 2)[1] - (w_dim if shape.label_dim else 0),
        "w_dim": w_dim,
        "map_depth": _mapping_depth(arrays),
        "connections": "skip" if "synthesis.b4.torgb.weight" in arrays else without_skips,
    }
    return measured | stated | _levels(stated, shape, widths), shape


def measure_discriminator(arrays: Arrays, stated: Settings, owner: str, grid: Grid) -> tuple[Settings, DataShape]:
    """Its tensors tell only the area of its last grid."""
    count = _count(arrays, lambda index: f"b{8 << index}.conv0.weight")
    last, with_deviations, _, _ = shape_of(arrays, owner, "b4.conv.weight", 4)
    widths = [last, *(shape_of(arrays, owner, f"b{8 << index}.conv0.weight", 4)[0] for index in range(count))]
    shape = _pictures(arrays, owner, grid, count, shape_of(arrays, owner, f"b{4 << count}.fromrgb.weight", 4)[1])
    measured = {
        "architecture": "resnet" if "b8.skip.weight" in arrays else "orig",
        "map_depth": _mapping_depth(arrays) if shape.label_dim else 8,
        "mbstd_channels": with_deviations - last,
    }
    return measured | stated | _levels(stated, shape, widths), shape


def _pictures(arrays: Arrays, owner: str, grid: Grid, count: int, channels: int) -> DataShape:
    height, width = (side << count for side in grid)
    if not count or max(width, height) > LARGEST_SIDE:
        raise Unsupported(f"{owner} doubles its grid {count} times, to {width}x{height}")
    has_labels = "mapping.embed.weight" in arrays
    return DataShape(
        width, height, channels, shape_of(arrays, owner, "mapping.embed.weight", 2)[1] if has_labels else 0
    )


def _levels(stated: Settings, shape: DataShape, widths: list[int]) -> Settings:
    """`widths` go up from the starting grid. NVIDIA's rule for them takes that grid for 4×4, whatever its size."""
    cbase, cmax, count = stated.get("cbase", 32768), stated.get("cmax", 512), len(widths) - 1
    if widths != [min(cbase // (4 << index), cmax) for index in range(count + 1)]:
        cbase, cmax = max(width * (4 << index) for index, width in enumerate(widths)), max(widths)
    if doublings(shape.width, shape.height) != count:
        return {"cbase": cbase, "cmax": cmax, "doublings": count}
    side = min(shape.width, shape.height) >> count  # our own rule divides by the true side
    return {"cbase": cbase if side == 4 else cbase // 4 * side, "cmax": cmax, "doublings": None}


def _mapping_depth(arrays: Arrays) -> int:
    return _count(arrays, lambda index: f"mapping.fc{index}.weight")


def _count(arrays: Arrays, name_of: Callable[[int], str]) -> int:
    return next(index for index in itertools.count() if name_of(index) not in arrays)
