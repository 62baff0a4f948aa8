"""The fused activation's three passes, as one compiled kernel. `fused/activation.py` has the formula.

The backward pass's own backward pass is, by the symmetry of second derivatives, the change of the other two passes'
results along its tangents. So the same code computes it, on dual numbers.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from dnnlib.ops.cpu.jit import Code, Value, Variable, kernel
from dnnlib.ops.cpu.programs import Program, planned, vector_width
from dnnlib.ops.fused.activation import SLOPE, Operands, Pass

CHUNK = 1024  # pixels. Each chunk has its own sums, so they stay accurate, and do not depend on the threads
_TANGENTS = [f"t_{name}" for name in Operands._fields]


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
    outputs: tuple[str, ...]  # whole maps and planes, and last any table of sums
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
    buffers = {name: code.tensor(index) for index, name in enumerate((*variant.inputs, *variant.outputs))}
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
        sums = code.tensor(len(buffers) - 1) + chunk * len(variant.sums) * channels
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
                at, own = (sample * pixels + pixel) * channels + channel, sample * channels + channel
                x, d_maps = load("x", at), load("d_maps", at)
                scale, style = (load(name, own, code.zeros.like(1)) for name in ("scale", "style"))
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
                for name in ("maps", "d_x"):
                    if name in variant.outputs:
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


def _plan(program: Program, variant: _Variant, size: tuple[int, ...], plane_stride: int) -> None:
    count, channels, pixels = size[0], size[1], size[2] * size[3]
    compiled = _activation(program.dtype, vector_width(channels, program.dtype), variant)
    sizes = {"count": count, "pixels": pixels, "channels": channels, "plane_stride": plane_stride}
    program.deal(range(count * -(-pixels // CHUNK)), lambda own: [compiled(first=own.start, last=own.stop, **sizes)])


def kernels(work: Pass) -> list[Tensor]:
    """They neither blur nor change the type."""
    (count, channels, height, width), (planes, colours), given = work.size, work.depths, work.given
    names = ["residual"] if work.name == "forward" else ["d_maps", "d_colours", *_TANGENTS]
    named = given._asdict() | dict(zip(names, work.further, strict=False))
    inputs = {name: tensor for name, tensor in named.items() if tensor is not None}
    pixels, each = count * height * width, count * channels
    values = dict.fromkeys(("x", "residual", "d_maps"), pixels * channels) | {"scale": each, "style": each}
    values |= {"planes": pixels * planes, "spread": planes * channels, "bias": channels}
    values |= {"to_colours": colours * each, "d_colours": colours * pixels}
    for name, tensor in inputs.items():
        if tensor.numel() != values[name.removeprefix("t_")]:  # the kernel would read past it
            raise ValueError(f"the {name} of {tuple(tensor.shape)} does not fit the maps")

    buffers = work.buffers(1, chunks := -(-height * width // CHUNK))
    table = tuple((name, k) for name, number in work.lines.items() for k in range(number))
    if table:  # each chunk's lines lie together
        buffers["sums"] = buffers["sums"].view(count, chunks, -1, channels).movedim(2, 0)
    variant = _Variant(tuple(inputs), tuple(buffers), table, planes, colours, work.clamp, work.name == "second")
    dtype, stride = next(iter(inputs.values())).dtype, given.planes.stride(0) if planes else 0
    planned(_plan, dtype, variant, work.size, stride).run(*inputs.values(), *buffers.values())
    return list(buffers.values())
