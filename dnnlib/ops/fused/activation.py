"""Everything between two convolutions, in one pass over the maps in each direction.

    y       = clamp(leaky_relu(x · scale + Σₖ planesₖ · spreadₖ + bias))
    maps    = y · style + residual
    colours = Σ over the channels of y · to_colours

So it demodulates, adds noise, activates, modulates for the next layer and is toRGB. Without x, it is fromRGB.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, compress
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


class Pass(NamedTuple):
    """What one kernel reads, and what is asked of it."""

    name: str  # forward, backward or second
    given: Operands
    further: Optionals  # the residual; or the gradients of the maps and the colours, and then any tangents
    wanted: Operands  # whose gradients
    dtype: torch.dtype | None  # of the maps, if they are wanted
    mixes: bool  # whether the colours are
    clamp: float
    blur: str

    @property
    def size(self) -> tuple[int, int, int, int]:
        """Of y."""
        x, planes, margin = self.given.x, self.given.planes, self.blur == "before"
        if x is None:
            return len(planes), self.given.spread.shape[1], planes.shape[2], planes.shape[3]
        return len(x), x.shape[1], x.shape[2] - margin, x.shape[3] - margin

    @property
    def depths(self) -> tuple[int, ...]:
        """The numbers of planes and of colours."""
        return tuple(0 if part is None else len(part) for part in (self.given.spread, self.given.to_colours))

    @property
    def lines(self) -> dict[str, int]:
        """How many each wanted sum has in the table of sums."""
        stacked = dict(zip(("spread", "to_colours"), self.depths, strict=True))
        return {name: stacked.get(name, 1) for name in SUMMED if getattr(self.wanted, name)}

    @property
    def outputs(self) -> list[str]:
        asked = self.dtype, self.mixes, self.wanted.x, self.wanted.planes, self.lines
        return list(compress(("maps", "colours", "d_x", "d_planes", "sums"), asked))

    def buffers(self, channel_parts: int, pixel_parts: int) -> dict[str, Tensor]:
        """For the `outputs`. A kernel leaves its sums over channels, and over pixels, in this many parts."""
        (count, channels, *sides), (planes, colours) = self.size, self.depths
        like = self.given.planes if self.given.x is None else self.given.x
        wide = torch.float64 if like.dtype == torch.float64 else torch.float32
        partial_sums = {
            "colours": (channel_parts, count, colours, *sides),
            "d_planes": (channel_parts, count, planes, *sides),
            "sums": (sum(self.lines.values()), count, pixel_parts, channels),
        }
        return {
            name: like.new_empty(partial_sums[name], dtype=wide)
            if name in partial_sums
            else empty_maps(like, self.size, self.dtype if name == "maps" else None)
            for name in self.outputs
        }

    def run(self, kernels: "Kernels") -> tuple[Any, ...]:
        """The operands' gradients, the maps and the colours, with the parts of each sum added up."""
        found = dict(zip((name.removeprefix("d_") for name in self.outputs), kernels(self), strict=True))
        for name in found.keys() & {"colours", "planes"}:
            found[name] = found[name].sum(0) if len(found[name]) > 1 else found[name][0]
        if lines := self.lines:
            for name, total in zip(lines, found["sums"].sum(2).split(list(lines.values())), strict=True):
                shape = getattr(self.given, name).shape  # and `total` is [lines, N, C]
                found[name] = (total.sum(1) if name in ("spread", "bias") else total).reshape(shape)
        return tuple(map(found.get, (*Operands._fields, "maps", "colours")))


Kernels = Callable[[Pass], Sequence[Tensor]]  # fills the `buffers` of a pass


def activate(
    operands: Operands,
    clamp: float,
    dtype: torch.dtype | None,
    *,
    blur: Blur = "none",
    residual: Tensor | None = None,
    kernels: Kernels | None = None,
) -> tuple[Tensor, Tensor]:
    """The maps in `dtype`, and the colours [N, colours, H, W]. They are None without `dtype`, or `to_colours`.

    A blur "before" is that of a doubling layer: it takes one pixel off x. One "after" prepares a strided
    convolution: it adds one pixel, and goes with x and a bias alone.
    The `kernels` are Triton's by default.
    """
    return _Activate.apply(kernels or _by_triton, clamp, dtype, blur, residual, *_laid_out(operands))


def _laid_out(operands: Optionals) -> Operands:
    x, scale, planes, *rest = operands
    small = [None if tensor is None else tensor.contiguous() for tensor in (scale, *rest)]
    if planes is not None and not planes[:1].is_contiguous():  # samples may lie apart, as slices of the noise do
        planes = planes.contiguous()
    return Operands(None if x is None else channels_last(x), small[0], planes, *small[1:])


def _by_triton(work: Pass) -> Sequence[Tensor]:
    if (work.name, work.blur) == ("forward", "after"):
        return [fir.filter_blur(work.given.x, work.given.bias, 2, 1.0, work.clamp)]
    return _activation(work.name, work.given, work.further, list(map(bool, work.wanted)), *work[4:])


@kernel_op
def _activation(
    name: str,
    given: Sequence[Tensor | None],
    further: Sequence[Tensor | None],
    wanted: Sequence[bool],
    dtype: torch.dtype | None,
    mixes: bool,
    clamp: float,
    blur: str,
) -> list[Tensor]:
    work = Pass(name, Operands(*given), further, Operands(*wanted), dtype, mixes, clamp, blur)
    tiling, lines, (planes, colours) = Tiling(*work.size), work.lines, work.depths
    buffers = work.buffers(tiling.lane_blocks, tiling.patches)
    first_lines = dict(zip(lines, accumulate(lines.values(), initial=0), strict=False))
    starts = {f"{name.upper()}_AT": first_lines.get(name, -1) for name in SUMMED}
    values, gradients = ["maps", "colours"], ["d_x", "d_planes", "sums"]
    before: dict[str, int] = {"BLUR_BEFORE": blur == "before"}
    outputs, constants = {
        "forward": (values, before),
        "backward": (gradients, starts | before | {"BLUR_AFTER": blur == "after"}),
        "second": (gradients + values, starts),
    }[name]
    tensors, stride = (*given, *further, *map(buffers.get, outputs)), work.given.planes.stride(0) if planes else 0
    tiling.launch(f"activation.{name}", *tensors, stride, PLANES=planes, COLOURS=colours, CLAMP=clamp, **constants)
    return list(buffers.values())


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        kernels: Kernels,
        clamp: float,
        dtype: torch.dtype | None,
        blur: Blur,
        residual: Tensor | None,
        *operands: Tensor | None,
    ) -> tuple[Any, ...]:
        ctx.save_for_backward(*operands)
        ctx.set_materialize_grads(False)
        ctx.kernels, ctx.clamp, ctx.blur = kernels, clamp, blur
        given, further = Operands(*operands), [None if residual is None else channels_last(residual)]
        mixes = given.to_colours is not None
        return Pass("forward", given, further, Operands(), dtype, mixes, clamp, blur).run(kernels)[-2:]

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
            grads = maps_grad, None if colours_grad is None else colours_grad.contiguous()
            gradients = Operands(*_Backward.apply(ctx.kernels, ctx.clamp, blur, wanted, *given, *grads))
            if ctx.blur == "before" and wanted.x:
                gradients = gradients._replace(x=fir.blur(gradients.x, 2, 4.0))
        return None, None, None, None, residual_grad, *gradients


class _Backward(torch.autograd.Function):
    """Its tensors are the operands, then the gradients of the maps and of the colours."""

    @staticmethod
    def forward(
        ctx: Any, kernels: Kernels, clamp: float, blur: Blur, wanted: Operands, *tensors: Tensor | None
    ) -> tuple[Any, ...]:
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        ctx.kernels, ctx.clamp = kernels, clamp
        given, grads = Operands(*tensors[:-2]), tensors[-2:]
        return Pass("backward", given, grads, wanted, None, False, clamp, blur).run(kernels)[:-2]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        given, grads = Operands(*ctx.saved_tensors[:-2]), ctx.saved_tensors[-2:]
        wanted, moved = Operands(*ctx.needs_input_grad[4:-2]), _laid_out(tangents)
        moved = moved._replace(planes=None if moved.planes is None else moved.planes.contiguous())
        if all(tangent is None for tangent in (moved.scale, moved.spread, moved.style, moved.to_colours)):
            wanted = wanted._replace(x=False, planes=False, bias=False)  # all zero, as in R1
        dtype, mixes = grads[0].dtype if ctx.needs_input_grad[-2] else None, ctx.needs_input_grad[-1]
        work = Pass("second", given, [*grads, *moved], wanted, dtype, mixes, ctx.clamp, "none")
        return None, None, None, None, *work.run(ctx.kernels)
