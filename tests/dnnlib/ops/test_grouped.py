import contextlib

import pytest
import torch
import torch.nn.functional as F

from dnnlib.ops.conv import conv2d
from dnnlib.ops.modes import input_gradient, stock_ops


def grouped_conv2d(x, weight):
    return conv2d(x, weight, padding=weight.shape[2] // 2, groups=x.shape[1] // weight.shape[1])


def value_and_derivatives(convolve, x, weight):
    y = convolve(x, weight)
    slope = input_gradient(y.sin(), x)
    first = torch.autograd.grad(y.sin().sum(), (x, weight), retain_graph=True)
    return y, *first, *torch.autograd.grad(slope.square().sum(), (x, weight))


@pytest.mark.parametrize("mode", [contextlib.nullcontext, stock_ops])
@pytest.mark.parametrize(
    ("inputs", "outputs", "groups", "kernel"), [(6, 9, 3, 3), (4, 4, 4, 3), (4, 2, 1, 3), (4, 6, 2, 1)]
)
def test_it_is_its_plain_twin(mode, inputs, outputs, groups, kernel):
    random = torch.Generator().manual_seed(0)
    x, weight = (
        torch.randn(shape, dtype=torch.float64, generator=random).requires_grad_()
        for shape in ((2, inputs, 5, 4), (outputs, inputs // groups, kernel, kernel))
    )
    plain = value_and_derivatives(lambda x, weight: F.conv2d(x, weight, None, 1, kernel // 2, 1, groups), x, weight)
    with mode():
        torch.testing.assert_close(value_and_derivatives(grouped_conv2d, x, weight), plain, rtol=1e-10, atol=1e-10)
