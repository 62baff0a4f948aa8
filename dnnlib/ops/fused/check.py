"""Each fused op beside the stock ops that it replaces, in its value and both derivatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.ops import fir
from dnnlib.ops.activation import activate
from dnnlib.ops.filtered import filtered_activation
from dnnlib.ops.fused import activation as fused
from dnnlib.ops.fused import fir as fused_fir
from dnnlib.ops.lowpass import Filters, lowpass
from dnnlib.ops.modes import fused_kernels, input_gradient, wants_fused_kernels
from dnnlib.randomness import generator

# Of the error's length beside the value's. Second derivatives pass through several roundings.
TOLERANCES = {torch.float64: 1e-11, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}
CLAMP = 4.0  # some values reach it
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    """`function` takes the maps, in the type under test, and then the other inputs. It heeds `fused_kernels`."""

    name: str
    function: Callable[..., Sequence[Tensor | None]]
    maps: Sequence[Shape]
    others: Sequence[Shape] = ()
    has_second_derivative: bool = True


def cases(count: int = 2, channels: int = 80, height: int = 6, width: int = 18) -> list[Case]:
    maps, larger = (count, channels, height, width), (count, channels, height + 1, width + 1)
    even = (count, channels, height + height % 2, width + width % 2)
    each, bias = (count, channels), (channels,)
    styled = [each, (count, 1, height, width), (1, channels), bias, each]
    picture = (count, 3, height, width)
    return [
        Case("blur", lambda x: [fir.blur(x, 1, 4.0)], [larger]),
        Case("doubling", _doubled, [maps, (count, channels, 2 * height, 2 * width)]),
        Case("halving", fir.with_halved, [even]),
        Case("doubling layer", partial(_layer, "before"), [larger], styled),
        Case("layer with toRGB", partial(_layer, "none"), [maps], [*styled, (3, *each)]),
        Case("activation and blur", lambda x, b: _layer("after", x, bias=b), [maps], [bias]),
        Case("residual", lambda x, r, b: _layer("none", x, bias=b, residual=r), [maps, maps], [bias]),
        Case("fromRGB", partial(_layer, "none", None, None), [], [picture, (3, channels), bias]),
    ]


def filtered_cases(count: int = 2, channels: int = 10, height: int = 30, width: int = 48) -> list[Case]:
    """StyleGAN3's. The taps of the up filters are quarters, so that upsampling rounds nothing."""
    half = np.array([1, 0, -1, 1, 2, 2, 0, 1, 0, -1, 1, 2]) / 4
    short, long = np.concatenate([half[:6], half[5::-1]]), np.concatenate([half, half[::-1]])
    filters = {
        "filtered activation": Filters(short / 2, lowpass(12, 0.1, 0.1), 2, 2, 2),
        "radial doubling activation": Filters(long / 4, lowpass(12, 0.1, 0.1, radial=True), 4, 2, 7),
    }
    maps, others = [(count, channels, height + 2, width + 2)], [(count, channels), (channels,), (count, channels)]
    return [
        Case(name, partial(filtered_activation, filters=pair, clamp=CLAMP), maps, others, False)
        for name, pair in filters.items()
    ]


def _doubled(x: Tensor, addend: Tensor) -> list[Tensor]:
    return [fused_fir.double(x, addend) if wants_fused_kernels() else fir.double(x) + addend]


def _layer(
    blur: fused.Blur, *operands: Tensor | None, bias: Tensor | None = None, residual: Tensor | None = None
) -> Sequence[Tensor | None]:
    given = fused.Operands(*operands) if bias is None else fused.Operands(*operands)._replace(bias=bias)
    if wants_fused_kernels():
        dtype = (given.planes if given.x is None else given.x).dtype
        return fused.activate(given, CLAMP, dtype, blur=blur, residual=residual)
    x: Any = 0 if given.x is None else fir.blur(given.x, 1, 4.0) if blur == "before" else given.x
    x = x if given.scale is None else x * given.scale[:, :, None, None]
    x = x if given.planes is None else x + torch.einsum("nkhw,kc->nchw", given.planes, given.spread)
    y = activate(x, given.bias, CLAMP)
    maps = fir.blur(y, 2) if blur == "after" else y if given.style is None else y * given.style[:, :, None, None]
    colours = None if given.to_colours is None else torch.einsum("nchw,knc->nkhw", y, given.to_colours)
    return maps if residual is None else maps + residual, colours


def check(case: Case, device: torch.device, dtype: torch.dtype) -> None:
    """The twin runs in fp64. The inputs are multiples of 1/8, so that no rounding moves a value across a kink."""
    random = generator("check", case.name)
    maps = [torch.from_numpy(random.integers(-2, 3, shape)).to(device, dtype) for shape in case.maps]
    wide = torch.promote_types(dtype, torch.float32)
    inputs = maps + [torch.from_numpy(random.integers(-12, 13, shape) / 8).to(device, wide) for shape in case.others]
    with fused_kernels():
        found = derivatives(case, inputs)
    with fused_kernels(False):
        expected = derivatives(case, [tensor.double() for tensor in inputs])
    errors = [
        (ours - theirs).norm() / theirs.norm().clamp(min=1e-30) for ours, theirs in zip(found, expected, strict=True)
    ]
    error = float(torch.stack(errors).max())
    if not error <= TOLERANCES[dtype]:
        raise SteadyGANError(f"the {case.name} kernel differs from its stock twin by {error:.1e}")


@torch.enable_grad()
def derivatives(case: Case, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The values; a loss's gradients as in a main phase; and those of its gradients' lengths, as in a penalty."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    values = [value for value in case.function(*inputs) if value is not None]
    weights = [torch.from_numpy(generator("weights").random(value.shape)).to(value.device) for value in values]
    loss = torch.stack([(value.square() * weight).sum() for value, weight in zip(values, weights, strict=True)]).sum()
    first = torch.autograd.grad(loss, inputs, retain_graph=True)
    if not case.has_second_derivative:
        return [tensor.detach() for tensor in (*values, *first)]
    second: list[Tensor] = []
    for inner in (torch.autograd.grad(loss, inputs, create_graph=True), [input_gradient(loss, inputs[0])]):
        # Weighted so that its gradients are about 1 at any size, where fp16 is exact enough.
        penalty = torch.stack([gradient.double().norm() * gradient.numel() ** 0.5 for gradient in inner]).sum()
        second += torch.autograd.grad(penalty, inputs, retain_graph=True)
    return [tensor.detach() for tensor in (*values, *first, *second)]
