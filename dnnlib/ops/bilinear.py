"""Bilinear sampling at fixed positions, differentiable in the picture to any order."""

from functools import partial

import torch
from torch import Tensor

from dnnlib.ops.linear import linear

_BILINEAR, _ZEROS = 0, 0  # aten's codes for the interpolation and the padding


def sample(x: Tensor, grid: Tensor) -> Tensor:
    """grid: [N, H, W, 2] of (x, y), where ±1 are the centres of the edge pixels."""
    return linear(partial(_sample, grid), partial(_scatter, grid, x.shape), x)


def _sample(grid: Tensor, x: Tensor) -> Tensor:
    return torch.grid_sampler_2d(x, grid, _BILINEAR, _ZEROS, True)  # cuDNN's sampler cannot be compiled


def _scatter(grid: Tensor, shape: torch.Size, grad: Tensor) -> Tensor:
    if grad.device.type == "mps" or (not grad.is_cpu and torch.are_deterministic_algorithms_enabled()):
        return scatter_by_index(grad, grid, shape)  # the kernel below is missing there, or uses atomics
    unread = grad.new_zeros(()).expand(shape)
    return torch.ops.aten.grid_sampler_2d_backward(grad, unread, grid, _BILINEAR, _ZEROS, True, [True, False])[0]


def scatter_by_index(grad: Tensor, grid: Tensor, shape: torch.Size) -> Tensor:
    """The adjoint of `sample`, from ops that have deterministic forms on every device."""
    count, channels, height, width = shape
    x, y = (grid[..., 0] + 1) * ((width - 1) / 2), (grid[..., 1] + 1) * ((height - 1) / 2)  # [N, H, W]
    first_pixel = torch.arange(count, device=grad.device).view(-1, 1, 1) * (height * width)
    total = grad.new_zeros(count * height * width, channels)
    for row in (y.floor(), y.floor() + 1):
        for column in (x.floor(), x.floor() + 1):
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            weight = (1 - (y - row).abs()) * (1 - (x - column).abs()) * inside
            pixel = first_pixel + (row.long() * width + column.long()) * inside
            total.index_add_(0, pixel.flatten(), (grad.permute(0, 2, 3, 1) * weight[..., None]).flatten(0, 2))
    return total.view(count, height, width, channels).permute(0, 3, 1, 2)
