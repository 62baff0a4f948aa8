"""Everything between two convolutions, in one pass over the maps in each direction.

    y       = clamp(leaky_relu(x · scale + Σₖ planesₖ · spreadₖ + bias))
    maps    = y · style + residual
    colours = Σ over the channels of y · to_colours

So it demodulates, adds noise, activates, modulates for the next layer and is toRGB. Without x, it is fromRGB.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from dnnlib.ops.fused import fir
from dnnlib.ops.fused.launch import Tiling, empty_maps, kernel_op
from dnnlib.ops.modes import channels_last, wants_weight_gradients

SLOPE = 0.2
Blur = Literal["none", "before", "after"]
Optionals = Sequence[Tensor | None]


class Operands(NamedTuple):
    x: Any = None  # [N, C, H, W]
    scale: Any = None  # [N, C]
    planes: Any = None  # [N, K, H, W], with K up to 4
    spread: Any = None  # [K, C]; a weight
    bias: Any = None  # [C]; a weight
    style: Any = None  # [N, C]
    to_colours: Any = None  # [colours, N, C]


SUMMED = ("scale", "style", "to_colours", "spread", "bias")  # their gradients, over the pixels


def activate(
    operands: Operands,
    clamp: float,
    dtype: torch.dtype | None,
    *,
    blur: Blur = "none",
    residual: Tensor | None = None,
    passes: Any = None,
) -> tuple[Tensor, Tensor]:
    """The maps in `dtype`, and the colours [N, colours, H, W]. They are None without `dtype`, or `to_colours`.

    A blur "before" is that of a doubling layer: it takes one pixel off x. One "after" prepares a strided
    convolution: it adds one pixel, and goes with x and a bias alone.
    `passes` has the three functions of `_Triton`, for another device.
    """
    return _Activate.apply(passes or _Triton, clamp, dtype, blur, residual, *_laid_out(operands))


def _laid_out(operands: Optionals) -> Operands:
    x, scale, planes, *rest = operands
    small = [None if tensor is None else tensor.contiguous() for tensor in (scale, *rest)]
    if planes is not None and not planes[:1].is_contiguous():  # samples may lie apart, as slices of the noise do
        planes = planes.contiguous()
    return Operands(None if x is None else channels_last(x), small[0], planes, *small[1:])


def _tiling(given: Operands, blur: str) -> Tiling:
    if given.x is None:
        return Tiling(len(given.planes), given.spread.shape[1], *given.planes.shape[2:])
    count, channels, height, width = given.x.shape
    return Tiling(count, channels, height - (blur == "before"), width - (blur == "before"))


def _constants(given: Operands, clamp: float) -> dict[str, Any]:
    return {
        "plane_stride": 0 if given.planes is None else given.planes.stride(0),
        "PLANES": 0 if given.planes is None else given.planes.shape[1],
        "COLOURS": 0 if given.to_colours is None else len(given.to_colours),
        "CLAMP": clamp,
    }


class _Results:
    """The buffers that a kernel fills. Sums come out in parts, one from each program."""

    def __init__(self, given: Operands, blur: str) -> None:
        self.given, self.tiling = given, _tiling(given, blur)
        self._like = given.planes if given.x is None else given.x
        self._wide = torch.promote_types(self._like.dtype, torch.float32)

    def maps(self, dtype: torch.dtype | None) -> Tensor | None:
        size = self.tiling
        return empty_maps(self._like, (size.count, size.channels, size.height, size.width), dtype) if dtype else None

    def stack(self, planes: int) -> Tensor | None:
        size = self.tiling
        shape = size.lane_blocks, size.count, planes, size.height, size.width
        return self._like.new_empty(shape, dtype=self._wide) if planes else None

    def gradients(self, wanted: Operands) -> tuple[list[Tensor | None], dict[str, int]]:
        """Those of x and the planes, and the table of sums; and the line at which each sum starts."""
        lines, size = _lines(self.given, wanted), self.tiling
        shape = sum(lines.values()), size.count, size.patches, size.channels
        starts = {f"{name.upper()}_AT": -1 for name in SUMMED}
        for index, name in enumerate(lines):
            starts[f"{name.upper()}_AT"] = sum(list(lines.values())[:index])
        return [
            self.maps(self.given.x.dtype if wanted.x else None),
            self.stack(self.given.planes.shape[1] if wanted.planes else 0),
            self._like.new_empty(shape, dtype=self._wide) if lines else None,
        ], starts


def _lines(given: Operands, wanted: Operands) -> dict[str, int]:
    stacked = ("spread", "to_colours")
    return {name: len(getattr(given, name)) if name in stacked else 1 for name in SUMMED if getattr(wanted, name)}


def _present(tensors: Optionals) -> list[Tensor]:
    """An op cannot return None."""
    return [tensor for tensor in tensors if tensor is not None]


def _joined(stack: Tensor) -> Tensor:
    return stack.sum(0) if len(stack) > 1 else stack[0]


def _take_gradients(results: list[Tensor], given: Operands, wanted: Operands) -> Operands:
    """From the start of an op's results, with the parts of each sum added up."""
    found = {"x": results.pop(0)} if wanted.x else {}
    if wanted.planes:
        found["planes"] = _joined(results.pop(0))
    if lines := _lines(given, wanted):
        sums = results.pop(0).sum(2).split(list(lines.values()))  # each [lines, N, C]
        for name, total in zip(lines, sums, strict=True):
            found[name] = (total.sum(1) if name in ("spread", "bias") else total).view(getattr(given, name).shape)
    return Operands(**found)


@kernel_op
def _activation(
    operands: Sequence[Tensor | None], residual: Tensor | None, clamp: float, dtype: torch.dtype | None, blur: str
) -> list[Tensor]:
    given = Operands(*operands)
    make, constants = _Results(given, blur), _constants(given, clamp)
    results = [make.maps(dtype), make.stack(constants["COLOURS"])]
    make.tiling.launch("activation.forward", *given, residual, *results, **constants, BLUR_BEFORE=blur == "before")
    return _present(results)


@kernel_op
def _activation_backward(
    operands: Sequence[Tensor | None], grads: Sequence[Tensor | None], wanted: Sequence[bool], clamp: float, blur: str
) -> list[Tensor]:
    given = Operands(*operands)
    make = _Results(given, blur)
    results, starts = make.gradients(Operands(*wanted))
    constants = _constants(given, clamp) | starts | {"BLUR_BEFORE": blur == "before", "BLUR_AFTER": blur == "after"}
    make.tiling.launch("activation.backward", *given, *grads, *results, **constants)
    return _present(results)


@kernel_op
def _activation_second(
    operands: Sequence[Tensor | None],
    grads: Sequence[Tensor | None],
    tangents: Sequence[Tensor | None],
    wanted: Sequence[bool],
    clamp: float,
) -> list[Tensor]:
    """`wanted` is for the operands, then for the two gradients."""
    given, (*of_operands, of_maps, of_colours) = Operands(*operands), wanted
    make, constants = _Results(given, "none"), _constants(given, clamp)
    results, starts = make.gradients(Operands(*of_operands))
    results.append(make.maps(grads[0].dtype if of_maps and grads[0] is not None else None))
    results.append(make.stack(constants["COLOURS"] if of_colours else 0))
    make.tiling.launch("activation.second", *given, *grads, *tangents, *results, **constants, **starts)
    return _present(results)


class _Triton:
    @staticmethod
    def forward(
        given: Operands, residual: Tensor | None, clamp: float, dtype: torch.dtype | None, blur: Blur
    ) -> tuple[Any, Any]:
        if blur == "after":
            return fir.filter_blur(given.x, given.bias, 2, 1.0, clamp), None
        results = _activation(given, residual, clamp, dtype, blur)
        return results[0] if dtype else None, None if given.to_colours is None else _joined(results[-1])

    @staticmethod
    def backward(given: Operands, grads: Optionals, wanted: Operands, clamp: float, blur: Blur) -> Operands:
        return _take_gradients(_activation_backward(given, grads, wanted, clamp, blur), given, wanted)

    @staticmethod
    def second(
        given: Operands, grads: Optionals, tangents: Operands, wanted: Operands, of_grads: Sequence[bool], clamp: float
    ) -> tuple[Any, ...]:
        """The gradients of the operands, and then of the two gradients."""
        results = _activation_second(given, grads, tangents, [*wanted, *of_grads], clamp)
        gradients = _take_gradients(results, given, wanted)
        return *gradients, results[0] if of_grads[0] else None, _joined(results[-1]) if of_grads[1] else None


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        passes: Any,
        clamp: float,
        dtype: torch.dtype | None,
        blur: Blur,
        residual: Tensor | None,
        *operands: Tensor | None,
    ) -> tuple[Tensor | None, Tensor | None]:
        ctx.save_for_backward(*operands)
        ctx.set_materialize_grads(False)
        ctx.passes, ctx.clamp, ctx.blur = passes, clamp, blur
        return passes.forward(
            Operands(*operands), None if residual is None else channels_last(residual), clamp, dtype, blur
        )

    @staticmethod
    def backward(ctx: Any, maps_grad: Tensor | None, colours_grad: Tensor | None) -> tuple[Tensor | None, ...]:
        given, blur, wanted = Operands(*ctx.saved_tensors), ctx.blur, Operands(*ctx.needs_input_grad[5:])
        if not wants_weight_gradients():
            wanted = wanted._replace(spread=False, bias=False)
        residual_grad, gradients = maps_grad if ctx.needs_input_grad[4] else None, Operands()
        if any(wanted) and not (maps_grad is None and colours_grad is None):
            if torch.is_grad_enabled() and blur != "none":  # the second derivative has no filter of its own
                if blur == "before":
                    given = given._replace(x=fir.blur(given.x, 1, 4.0))
                elif maps_grad is not None:
                    maps_grad = fir.blur(maps_grad, 1)
                blur = "none"
            maps_grad = None if maps_grad is None else channels_last(maps_grad)
            colours_grad = None if colours_grad is None else colours_grad.contiguous()
            gradients = Operands(*_Backward.apply(ctx.passes, ctx.clamp, blur, wanted, *given, maps_grad, colours_grad))
            if ctx.blur == "before" and wanted.x:
                gradients = gradients._replace(x=fir.blur(gradients.x, 2, 4.0))
        return None, None, None, None, residual_grad, *gradients


class _Backward(torch.autograd.Function):
    """Its tensors are the operands, then the gradients of the maps and of the colours."""

    @staticmethod
    def forward(
        ctx: Any, passes: Any, clamp: float, blur: Blur, wanted: Operands, *tensors: Tensor | None
    ) -> tuple[Any, ...]:
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        ctx.passes, ctx.clamp = passes, clamp
        return tuple(passes.backward(Operands(*tensors[:-2]), tensors[-2:], wanted, clamp, blur))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        given, grads = Operands(*ctx.saved_tensors[:-2]), ctx.saved_tensors[-2:]
        wanted, moved = Operands(*ctx.needs_input_grad[4:-2]), _laid_out(tangents)
        moved = moved._replace(planes=None if moved.planes is None else moved.planes.contiguous())
        if not _present([moved.scale, moved.spread, moved.style, moved.to_colours]):
            wanted = wanted._replace(x=False, planes=False, bias=False)  # all zero, as in R1
        return (
            None,
            None,
            None,
            None,
            *ctx.passes.second(given, grads, moved, wanted, ctx.needs_input_grad[-2:], ctx.clamp),
        )
