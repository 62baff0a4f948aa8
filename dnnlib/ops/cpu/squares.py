"""The sum of squares of each filter, which demodulation needs anew in every pass."""

import functools

import torch
from torch import Tensor

from dnnlib.ops.cpu.jit import Code, Pointer, Value, Variable, kernel
from dnnlib.ops.cpu.programs import Program, even_parts, vector_width
from dnnlib.ops.modes import channels_last


@kernel
def _squares(code: Code, *, weight: Pointer, outputs: Value, taps: Value, inputs: Value, sums: Pointer) -> None:
    """From [outputs, taps, inputs] to [outputs, inputs]."""
    for output in code.range(0, outputs):
        for at in code.range(0, inputs, code.width):
            total = Variable(code.zeros)
            for tap in code.range(0, taps):
                vector = weight[(output * taps + tap) * inputs + at]
                total.set(vector.times_plus(vector, total.get()))
            sums[output * inputs + at] = total.get()


def sum_squares(weight: Tensor) -> Tensor:
    """Of each filter of a weight [out, in, k, k]."""
    weight, sums = channels_last(weight), weight.new_empty(weight.shape[:2])
    _program(weight.shape, weight.dtype, torch.get_num_threads()).run(weight, sums)
    return sums


@functools.lru_cache(256)
def _program(shape: torch.Size, dtype: torch.dtype, threads: int) -> Program:
    program, (outputs, inputs), taps = Program(dtype), shape[:2], shape[2] * shape[3]
    compiled, lanes = _squares(dtype, vector_width(inputs, dtype, 4)), []
    for own in even_parts(range(outputs), threads):
        weight, sums = Program.tensor(0) + own.start * taps * inputs, Program.tensor(1) + own.start * inputs
        lanes.append([compiled(weight=weight, outputs=len(own), taps=taps, inputs=inputs, sums=sums)])
    program.add(lanes)
    return program
