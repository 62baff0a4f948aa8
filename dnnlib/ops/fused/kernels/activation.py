"""The activation with its neighbours, and its two derivatives. `dnnlib/ops/fused/activation.py` has the formulas.

An operand that is None counts as 0, or as 1 if it is a factor. A result that is None is not computed. The sums over
pixels go to lines of one table: `…_AT` is a sum's first line, or −1. With a blur, the three rows before a patch
only fill the filter; their `row` is −1, where nothing is read or written.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from dnnlib.ops.fused.kernels.planes import (
    add_mixed,
    add_to_each,
    read_lines,
    read_planes,
    repeated,
    write_planes,
    write_sums,
)
from dnnlib.ops.fused.kernels.tiles import (
    SIZES,
    activated,
    gated,
    per_channel,
    place,
    read,
    read_filtered,
    taps,
    write,
)


@triton.jit(do_not_specialize=SIZES)
def forward(
    x: tensor, scale: tensor, planes: tensor, spread: tensor, bias: tensor, style: tensor, to_colours: tensor,
    residual: tensor, maps: tensor, colours: tensor, plane_stride: tensor, count: tensor, channels: tensor,
    height: tensor, width: tensor, PLANES: constexpr, COLOURS: constexpr, CLAMP: constexpr, BLUR_BEFORE: constexpr,
    ROWS: constexpr, COLUMNS: constexpr, LANES: constexpr, STAGES: constexpr, FP64: constexpr,
) -> None:  # fmt: skip
    sample, first, end, column, channel = place(channels, height, width, ROWS, COLUMNS, LANES)
    d = per_channel(scale, sample, channel, channels, 1, FP64)
    b = per_channel(bias, 0, channel, channels, 0, FP64)
    s = per_channel(style, sample, channel, channels, 1, FP64)
    A = read_lines(spread, 0, 1, channel, channels, PLANES, FP64)
    M = read_lines(to_colours, sample, count, channel, channels, COLOURS, FP64)
    zero = tl.zeros((COLUMNS, LANES), d.dtype)
    oldest, older, old = zero, zero, zero
    for step in tl.range(first - (3 if BLUR_BEFORE else 0), end, num_stages=STAGES):
        row = tl.where(step < first, -1, step)
        if BLUR_BEFORE:
            new = read_filtered(x, sample, step + 2, column - 1, channel, channels, height + 1, width + 1, FP64)
            t = taps(oldest, older, old, new) * (1 / 16)
            oldest, older, old = older, old, new
        else:
            t = read(x, sample, row, column, channel, channels, height, width, FP64)
        v = read_planes(planes, sample * plane_stride, row, column, height, width, PLANES, FP64)
        y = activated(add_mixed(t * d + b, v, A, PLANES), CLAMP)
        added = read(residual, sample, row, column, channel, channels, height, width, FP64)
        write(maps, y * s + added, sample, row, column, channel, channels, height, width)
        if colours is not None:
            parts = add_to_each(repeated(zero, COLOURS), y, M, COLOURS)
            write_planes(colours, parts, sample, row, column, count, channels, height, width, COLOURS)


@triton.jit(do_not_specialize=SIZES)
def backward(
    x: tensor, scale: tensor, planes: tensor, spread: tensor, bias: tensor, style: tensor, to_colours: tensor,
    maps_grad: tensor, colours_grad: tensor, x_grad: tensor, planes_grad: tensor, sums: tensor, plane_stride: tensor,
    count: tensor, channels: tensor, height: tensor, width: tensor, SCALE_AT: constexpr, SPREAD_AT: constexpr,
    BIAS_AT: constexpr, STYLE_AT: constexpr, TO_COLOURS_AT: constexpr, PLANES: constexpr, COLOURS: constexpr,
    CLAMP: constexpr, BLUR_BEFORE: constexpr, BLUR_AFTER: constexpr, ROWS: constexpr, COLUMNS: constexpr,
    LANES: constexpr, STAGES: constexpr, FP64: constexpr,
) -> None:  # fmt: skip
    """It activates again, which is cheaper than reading y. `x_grad` is that of the blurred x."""
    sample, first, end, column, channel = place(channels, height, width, ROWS, COLUMNS, LANES)
    d = per_channel(scale, sample, channel, channels, 1, FP64)
    b = per_channel(bias, 0, channel, channels, 0, FP64)
    s = per_channel(style, sample, channel, channels, 1, FP64)
    A = read_lines(spread, 0, 1, channel, channels, PLANES, FP64)
    M = read_lines(to_colours, sample, count, channel, channels, COLOURS, FP64)
    zero = tl.zeros((COLUMNS, LANES), d.dtype)
    oldest, older, old, d_sum, b_sum, s_sum = zero, zero, zero, zero, zero, zero
    A_sums, M_sums = repeated(zero, PLANES), repeated(zero, COLOURS)
    stack = sample * COLOURS * height * width
    for step in tl.range(first - (3 if BLUR_BEFORE or BLUR_AFTER else 0), end, num_stages=STAGES):
        row = tl.where(step < first, -1, step)
        t = read(None if BLUR_BEFORE else x, sample, row, column, channel, channels, height, width, FP64)
        g = read(None if BLUR_AFTER else maps_grad, sample, row, column, channel, channels, height, width, FP64)
        if BLUR_BEFORE or BLUR_AFTER:
            larger = x if BLUR_BEFORE else maps_grad
            new = read_filtered(larger, sample, step + 2, column - 1, channel, channels, height + 1, width + 1, FP64)
            blurred = taps(oldest, older, old, new)
            oldest, older, old = older, old, new
            if BLUR_BEFORE:
                t = blurred * (1 / 16)
            else:
                g = tl.where((row >= 0) & (column < width), blurred * (1 / 64), 0)
        v = read_planes(planes, sample * plane_stride, row, column, height, width, PLANES, FP64)
        G = read_planes(colours_grad, stack, row, column, height, width, COLOURS, FP64)
        y = activated(add_mixed(t * d + b, v, A, PLANES), CLAMP)
        p_grad = gated(add_mixed(g * s, G, M, COLOURS), y, CLAMP)
        write(x_grad, p_grad * d, sample, row, column, channel, channels, height, width)
        if planes_grad is not None:
            parts = add_to_each(repeated(zero, PLANES), p_grad, A, PLANES)
            write_planes(planes_grad, parts, sample, row, column, count, channels, height, width, PLANES)
        d_sum += p_grad * t
        b_sum += p_grad
        s_sum += g * y
        A_sums = add_to_each(A_sums, p_grad, v, PLANES)
        M_sums = add_to_each(M_sums, y, G, COLOURS)
    write_sums(sums, (d_sum,), channel, channels, SCALE_AT, 1)
    write_sums(sums, A_sums, channel, channels, SPREAD_AT, PLANES)
    write_sums(sums, (b_sum,), channel, channels, BIAS_AT, 1)
    write_sums(sums, (s_sum,), channel, channels, STYLE_AT, 1)
    write_sums(sums, M_sums, channel, channels, TO_COLOURS_AT, COLOURS)


@triton.jit(do_not_specialize=SIZES)
def second(
    x: tensor, scale: tensor, planes: tensor, spread: tensor, bias: tensor, style: tensor, to_colours: tensor,
    maps_grad: tensor, colours_grad: tensor, x_dot: tensor, scale_dot: tensor, planes_dot: tensor, spread_dot: tensor,
    bias_dot: tensor, style_dot: tensor, to_colours_dot: tensor, x_grad: tensor, planes_grad: tensor, sums: tensor,
    maps_dot: tensor, colours_dot: tensor, plane_stride: tensor, count: tensor, channels: tensor, height: tensor,
    width: tensor, SCALE_AT: constexpr, SPREAD_AT: constexpr, BIAS_AT: constexpr, STYLE_AT: constexpr,
    TO_COLOURS_AT: constexpr, PLANES: constexpr, COLOURS: constexpr, CLAMP: constexpr, ROWS: constexpr,
    COLUMNS: constexpr, LANES: constexpr, STAGES: constexpr, FP64: constexpr,
) -> None:  # fmt: skip
    """How the results of `forward` and `backward` change as the operands move along `…_dot`, by the product rule.

    The Hessian is symmetric, so that is also the gradient of `backward`.
    """
    sample, first, end, column, channel = place(channels, height, width, ROWS, COLUMNS, LANES)
    d = per_channel(scale, sample, channel, channels, 1, FP64)
    b = per_channel(bias, 0, channel, channels, 0, FP64)
    s = per_channel(style, sample, channel, channels, 1, FP64)
    A = read_lines(spread, 0, 1, channel, channels, PLANES, FP64)
    M = read_lines(to_colours, sample, count, channel, channels, COLOURS, FP64)
    d_dot = per_channel(scale_dot, sample, channel, channels, 0, FP64)
    b_dot = per_channel(bias_dot, 0, channel, channels, 0, FP64)
    s_dot = per_channel(style_dot, sample, channel, channels, 0, FP64)
    A_dot = read_lines(spread_dot, 0, 1, channel, channels, PLANES, FP64)
    M_dot = read_lines(to_colours_dot, sample, count, channel, channels, COLOURS, FP64)
    zero = tl.zeros((COLUMNS, LANES), d.dtype)
    d_sum, b_sum, s_sum = zero, zero, zero
    A_sums, M_sums = repeated(zero, PLANES), repeated(zero, COLOURS)
    pixels = sample * height * width
    for row in tl.range(first, end, num_stages=STAGES):
        t = read(x, sample, row, column, channel, channels, height, width, FP64)
        t_dot = read(x_dot, sample, row, column, channel, channels, height, width, FP64)
        g = read(maps_grad, sample, row, column, channel, channels, height, width, FP64)
        v = read_planes(planes, sample * plane_stride, row, column, height, width, PLANES, FP64)
        v_dot = read_planes(planes_dot, pixels * PLANES, row, column, height, width, PLANES, FP64)
        G = read_planes(colours_grad, pixels * COLOURS, row, column, height, width, COLOURS, FP64)
        y = activated(add_mixed(t * d + b, v, A, PLANES), CLAMP)
        p_dot = add_mixed(add_mixed(t_dot * d + t * d_dot + b_dot, v_dot, A, PLANES), v, A_dot, PLANES)
        y_dot = gated(p_dot, y, CLAMP)
        p_grad = gated(add_mixed(g * s, G, M, COLOURS), y, CLAMP)
        p_grad_dot = gated(add_mixed(g * s_dot, G, M_dot, COLOURS), y, CLAMP)
        write(maps_dot, y_dot * s + y * s_dot, sample, row, column, channel, channels, height, width)
        write(x_grad, p_grad_dot * d + p_grad * d_dot, sample, row, column, channel, channels, height, width)
        if colours_dot is not None:
            colours = add_to_each(add_to_each(repeated(zero, COLOURS), y_dot, M, COLOURS), y, M_dot, COLOURS)
            write_planes(colours_dot, colours, sample, row, column, count, channels, height, width, COLOURS)
        if planes_grad is not None:
            parts = add_to_each(add_to_each(repeated(zero, PLANES), p_grad_dot, A, PLANES), p_grad, A_dot, PLANES)
            write_planes(planes_grad, parts, sample, row, column, count, channels, height, width, PLANES)
        d_sum += p_grad_dot * t + p_grad * t_dot
        b_sum += p_grad_dot
        s_sum += g * y_dot
        A_sums = add_to_each(add_to_each(A_sums, p_grad_dot, v, PLANES), p_grad, v_dot, PLANES)
        M_sums = add_to_each(M_sums, y_dot, G, COLOURS)
    write_sums(sums, (d_sum,), channel, channels, SCALE_AT, 1)
    write_sums(sums, A_sums, channel, channels, SPREAD_AT, PLANES)
    write_sums(sums, (b_sum,), channel, channels, BIAS_AT, 1)
    write_sums(sums, (s_sum,), channel, channels, STYLE_AT, 1)
    write_sums(sums, M_sums, channel, channels, TO_COLOURS_AT, COLOURS)
