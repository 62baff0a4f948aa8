"""The (1, 3, 3, 1) filter on channels-last maps. It is symmetric, so each op's gradient is one of these ops."""

from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor

from dnnlib.ops.fused.launch import Tiling, empty_maps, kernel_op
from dnnlib.ops.linear import linear
from dnnlib.ops.modes import channels_last


def blur(x: Tensor, padding: int, gain: float = 1.0) -> Tensor:
    return linear(partial(_blurred, padding, gain), partial(_blurred, 3 - padding, gain), x)


def halve(x: Tensor) -> Tensor:
    return linear(*_halving(x.shape, 1.0), x)


def double(x: Tensor, addend: Tensor | None = None) -> Tensor:
    halved, doubled = _halving((2 * x.shape[2], 2 * x.shape[3]), 4.0)
    if addend is None:
        return linear(doubled, halved, x)
    return linear(doubled, lambda grad: (halved(grad), grad), x, addend)


def with_halved(x: Tensor) -> tuple[Tensor, Tensor]:
    """x and `halve(x)`. Their gradients are added inside the filter, which saves a pass."""
    halved, doubled = _halving(x.shape, 1.0)
    return linear(lambda x: (x, halved(x)), lambda grad, of_halved: doubled(of_halved, grad), x)


def _halving(shape: Sequence[int], gain: float) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    """Of maps with this height and width, and its adjoint."""
    *_, height, width = shape
    return partial(_resampled, height // 2, width // 2, gain), partial(_resampled, height, width, gain)


def _blurred(padding: int, gain: float, x: Tensor) -> Tensor:
    return filter_blur(channels_last(x), None, padding, gain, 0.0)


def _resampled(height: int, width: int, gain: float, x: Tensor, addend: Tensor | None = None) -> Tensor:
    return _filter_resample(channels_last(x), None if addend is None else channels_last(addend), height, width, gain)


@kernel_op
def filter_blur(x: Tensor, bias: Tensor | None, padding: int, gain: float, clamp: float) -> Tensor:
    """With a bias, of the activated x."""
    count, channels, height, width = x.shape
    shape = count, channels, height + 2 * padding - 3, width + 2 * padding - 3
    result, source = empty_maps(x, shape), {"source_height": height, "source_width": width}
    Tiling(*shape).launch("fir.blur", x, bias, result, **source, PADDING=padding, GAIN=gain, CLAMP=clamp)
    return result


@kernel_op
def _filter_resample(x: Tensor, addend: Tensor | None, height: int, width: int, gain: float) -> Tensor:
    shape = *x.shape[:2], height, width
    result, source = empty_maps(x, shape), {"source_height": x.shape[2], "source_width": x.shape[3]}
    Tiling(*shape).launch("fir.resample", x, addend, result, **source, DOUBLES=height > x.shape[2], GAIN=gain)
    return result
