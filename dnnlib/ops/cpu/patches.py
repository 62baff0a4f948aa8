"""A picture's patches as a view, worked through in parts that stay in a CPU's cache. Tensors are [N, H, W, C]."""

from collections.abc import Iterator

from torch import Tensor

BAND_VALUES = 1 << 21
FEWEST_PATCHES = 128  # a band with fewer would spend its time reading the weights


def bands(patches: Tensor) -> Iterator[tuple[slice, slice]]:
    """Indices into the first two axes: several whole pictures, or some rows of one."""
    count, rows, columns, size, _, channels = patches.shape
    wanted_rows = max(max(BAND_VALUES // (size * size * channels), FEWEST_PATCHES) // columns, 1)
    pictures, parts = max(wanted_rows // rows, 1), -(-rows // wanted_rows)
    for first in range(0, count, pictures):
        for part in range(parts):
            yield slice(first, first + pictures), slice(part * rows // parts, (part + 1) * rows // parts)


def weight_gradient(x: Tensor, result_grad: Tensor, size: int, stride: int) -> Tensor:
    """Of an unpadded convolution, as matrix products with copied patches: [out, size, size, in]."""
    patches = x.unfold(1, size, stride).unfold(2, size, stride).movedim(3, -1)  # [N, rows, columns, size, size, C]
    outputs = result_grad.shape[3]
    total = x.new_zeros(outputs, size * size * x.shape[3])
    for band in bands(patches):
        total.addmm_(result_grad[band].reshape(-1, outputs).T, patches[band].reshape(-1, total.shape[1]))
    return total.view(outputs, size, size, -1)
