"""The fused activation's three passes, as one compiled kernel. `fused/activation.py` has the formula.

The backward pass's own backward pass is, by the symmetry of second derivatives, the change of the other two passes'
results along its tangents. So the same code computes it, on dual numbers.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dnnlib.ops.cpu.jit import Code, Value, Variable, kernel
from dnnlib.ops.cpu.programs import Program, even_parts, vector_width
from dnnlib.ops.fused.activation import SLOPE, SUMMED, Operands

CHUNK = 1024  # pixels. Each chunk has its own sums, so they stay accurate, and do not depend on the threads


class _Dual(NamedTuple):
    """A vector and its tangent. None stands for zero."""

    value: Any = None
    tangent: Any = None

    def __add__(self, other: "_Dual") -> "_Dual":  # type: ignore[override]
        return _Dual(*(a + b if a and b else a or b for a, b in zip(self, other, strict=True)))

    def __mul__(self, other: "_Dual") -> "_Dual":  # type: ignore[override]
        value, first, second = (
            a and b and a * b
            for a, b in ((self.value, other.value), (self.value, other.tangent), (self.tangent, other.value))
        )
        return _Dual(value, first) + _Dual(None, second)


class _Variant(NamedTuple):
    """All that the compiled code depends on. A tangent's name starts with t_, and a gradient's with d_."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]  # whole maps and planes; the table of sums comes after them
    sums: tuple[tuple[str, int], ...]  # each line of that table: an operand, and the plane or colour
    planes: int
    colours: int
    clamp: float
    is_second: bool


@kernel
def _activation(
    code: Code,
    variant: _Variant,
    *,
    first: Value,
    last: Value,
    count: Value,
    pixels: Value,
    channels: Value,
    plane_stride: Value,
) -> None:
    """For the chunks from `first` to `last`, counted through all samples."""
    buffers = {name: code.tensor(index) for index, name in enumerate((*variant.inputs, *variant.outputs, "sums"))}
    chunks = (pixels + (CHUNK - 1)) // CHUNK

    def load(name: str, at: Value, absent: Value | None = None) -> _Dual:
        value, tangent = (buffers[key][at] if key in variant.inputs else None for key in (name, f"t_{name}"))
        return _Dual(value or absent, tangent)

    def load_plane(name: str, at: Value, tangent_at: Value | None = None) -> _Dual:
        places = (name, at), (f"t_{name}", tangent_at)
        return _Dual(*((buffers[key] + place).repeated() if key in variant.inputs else None for key, place in places))

    def result(dual: _Dual) -> Value:
        return dual[variant.is_second] or code.zeros

    for chunk in code.range(first, last):
        sample, start = chunk // chunks, chunk % chunks * CHUNK
        sums = buffers["sums"] + chunk * len(variant.sums) * channels
        for at in code.range(0, channels * len(variant.sums), code.width):
            sums[at] = code.zeros
        for pixel in code.range(start, (start + CHUNK < pixels).choose(start + CHUNK, pixels)):
            plane_at, colour_at = (
                [(sample * n + k) * pixels + pixel for k in range(n)] for n in (variant.planes, variant.colours)
            )
            planes = [
                load_plane("planes", sample * plane_stride + pixels * k + pixel, at) for k, at in enumerate(plane_at)
            ]
            d_colours = [load_plane("d_colours", at) for at in colour_at]
            places = {"colours": colour_at, "d_planes": plane_at}
            across = {name: [Variable(code.zeros) for _ in places[name]] for name in places if name in variant.outputs}
            for channel in code.range(0, channels, code.width):
                at, own, one = (
                    (sample * pixels + pixel) * channels + channel,
                    sample * channels + channel,
                    code.zeros.like(1),
                )
                x, scale, style, d_maps = (
                    load("x", at),
                    load("scale", own, one),
                    load("style", own, one),
                    load("d_maps", at),
                )
                spread = [load("spread", channels * k + channel) for k in range(variant.planes)]
                to_colours = [load("to_colours", count * channels * k + own) for k in range(variant.colours)]

                y, slope = _activated(x * scale + _dot(planes, spread) + load("bias", channel), variant.clamp)
                grad = (d_maps * style + _dot(d_colours, to_colours)) * slope
                found = {
                    "maps": [y * style + load("residual", at)],
                    "colours": [y * weight for weight in to_colours],
                    "d_x": [grad * scale],
                    "d_planes": [grad * weight for weight in spread],
                    "scale": [grad * x],
                    "style": [d_maps * y],
                    "to_colours": [d_colour * y for d_colour in d_colours],
                    "spread": [grad * plane for plane in planes],
                    "bias": [grad],
                }
                for name in variant.outputs:
                    if name not in across:
                        buffers[name][at] = result(found[name][0])
                for name, totals in across.items():
                    for total, term in zip(totals, found[name], strict=True):
                        total.set(total.get() + result(term))
                for line, (name, k) in enumerate(variant.sums):
                    sums[channels * line + channel] += result(found[name][k])
            for name, totals in across.items():
                for total, at in zip(totals, places[name], strict=True):
                    (buffers[name] + at).store_sum(total.get())


def _dot(left: Sequence[_Dual], right: Sequence[_Dual]) -> _Dual:
    return sum(map(_Dual.__mul__, left, right), _Dual())


def _activated(x: _Dual, clamp: float) -> tuple[_Dual, _Dual]:
    """With its slope. A NaN stays one."""
    slope = (x.value > 0).choose(x.value.like(1), SLOPE)
    y = x.value * slope
    if clamp:
        slope = ((y > -clamp) & (y < clamp)).choose(slope, 0)
        y = (y > clamp).choose(y.like(clamp), (y < -clamp).choose(y.like(-clamp), y))
    return _Dual(y, x.tangent and x.tangent * slope), _Dual(slope)


@functools.lru_cache(512)
def _program(variant: _Variant, dtype: torch.dtype, threads: int, **sizes: int) -> Program:
    program, compiled = Program(dtype), _activation(dtype, vector_width(sizes["channels"], dtype), variant)
    chunks = range(sizes["count"] * -(-sizes["pixels"] // CHUNK))
    program.add([[compiled(first=own.start, last=own.stop, **sizes)] for own in even_parts(chunks, threads)])
    return program


def _run(
    given: Operands, clamp: float, further: Mapping[str, Tensor | None], asked: Mapping[str, bool], wanted: Operands
) -> dict[str, Tensor]:
    """The results that are `asked` for, and the `wanted` operands' gradients under those operands' names."""
    like = given.planes if given.x is None else given.x
    count, _, height, width = like.shape
    channels = given.spread.shape[1] if given.x is None else given.x.shape[1]
    planes, colours = (0 if part is None else len(part) for part in (given.spread, given.to_colours))
    depths = {"maps": channels, "d_x": channels, "colours": colours, "d_planes": planes}
    outputs = {
        name: torch.empty(
            count,
            depths[name],
            height,
            width,
            dtype=like.dtype,
            device=like.device,
            memory_format=torch.channels_last if name in ("maps", "d_x") else None,
        )
        for name, is_asked in {**asked, "d_x": wanted.x, "d_planes": wanted.planes}.items()
        if is_asked
    }
    lines = {name: {"spread": planes, "to_colours": colours}.get(name, 1) for name in SUMMED if getattr(wanted, name)}
    sums = like.new_empty(count, -(-height * width // CHUNK), sum(lines.values()), channels)
    inputs = {name: tensor for name, tensor in {**given._asdict(), **further}.items() if tensor is not None}
    pixels, each = count * height * width, count * channels
    values = dict.fromkeys(("x", "residual", "d_maps"), pixels * channels) | {"scale": each, "style": each}
    values |= {"planes": pixels * planes, "spread": planes * channels, "bias": channels}
    values |= {"to_colours": colours * each, "d_colours": colours * pixels}
    if wrong := [name for name, tensor in inputs.items() if tensor.numel() != values[name.removeprefix("t_")]]:
        raise ValueError(
            f"the {wrong[0]} of {tuple(inputs[wrong[0]].shape)} does not fit the maps"
        )  # the kernel would read past it

    table = tuple((name, k) for name, number in lines.items() for k in range(number))
    variant, plane_stride = (
        _Variant(tuple(inputs), tuple(outputs), table, planes, colours, clamp, "t_x" in further),
        given.planes.stride(0) if planes else 0,
    )
    program = _program(
        variant,
        like.dtype,
        torch.get_num_threads(),
        count=count,
        pixels=height * width,
        channels=channels,
        plane_stride=plane_stride,
    )
    program.run(*inputs.values(), *outputs.values(), sums)

    found = {name.removeprefix("d_"): tensor for name, tensor in outputs.items()}
    for name, total in zip(
        lines, sums.sum(1).transpose(0, 1).split(list(lines.values())) if lines else (), strict=True
    ):
        found[name] = (total.sum(1) if name in ("spread", "bias") else total).reshape(getattr(given, name).shape)
    return found


def forward(
    given: Operands, residual: Tensor | None, clamp: float, dtype: torch.dtype | None, blur: str
) -> tuple[Any, Any]:
    found = _run(
        given, clamp, {"residual": residual}, {"maps": bool(dtype), "colours": given.to_colours is not None}, Operands()
    )
    return found.get("maps"), found.get("colours")


def backward(given: Operands, grads: Sequence[Tensor | None], wanted: Operands, clamp: float, blur: str) -> Operands:
    return Operands(**_run(given, clamp, {"d_maps": grads[0], "d_colours": grads[1]}, {}, wanted))


def second(
    given: Operands,
    grads: Sequence[Tensor | None],
    tangents: Operands,
    wanted: Operands,
    of_grads: Sequence[bool],
    clamp: float,
) -> tuple[Any, ...]:
    further = {"d_maps": grads[0], "d_colours": grads[1]} | {
        f"t_{name}": tensor for name, tensor in tangents._asdict().items()
    }
    found = _run(given, clamp, further, {"maps": of_grads[0], "colours": of_grads[1]}, wanted)
    return tuple(map(found.get, (*Operands._fields, "maps", "colours")))
