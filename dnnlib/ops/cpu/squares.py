"""The sum of squares of each filter, which demodulation needs anew in every pass."""

import torch
from torch import Tensor

from dnnlib.ops.cpu.jit import Code, Pointer, Value, Variable, kernel
from dnnlib.ops.cpu.programs import Lane, Program, planned, vector_width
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
    planned(_plan, weight.dtype, weight.shape).run(weight, sums)
    return sums


def _plan(program: Program, shape: torch.Size) -> None:
    (outputs, inputs), taps = shape[:2], shape[2] * shape[3]
    compiled = _squares(program.dtype, vector_width(inputs, program.dtype, 4))

    def lane(own: range) -> Lane:
        weight, sums = Program.tensor(0) + own.start * taps * inputs, Program.tensor(1) + own.start * inputs
        return [compiled(weight=weight, outputs=len(own), taps=taps, inputs=inputs, sums=sums)]

    program.deal(range(outputs), lane)
