"""The filtered leaky ReLU against a plain twin, which inserts the zeros and stores everything."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dnnlib.ops import filtered
from dnnlib.ops.filtered import filtered_activation
from dnnlib.ops.lowpass import Filters, lowpass


def plain(x, scale, bias, style, filters, clamp):
    def filtered_by(x, taps):
        taps = torch.tensor(np.outer(taps, taps) if taps.ndim == 1 else taps)
        return F.conv2d(x.flatten(0, 1)[:, None], taps[None, None])[:, 0].unflatten(0, x.shape[:2])

    up, x = filters.up_factor, x * scale[:, :, None, None] + bias[:, None, None]
    stuffed = x.new_zeros(*x.shape[:2], (x.shape[2] - 1) * up + 1, (x.shape[3] - 1) * up + 1)
    stuffed[:, :, ::up, ::up] = x * up**2
    fine = F.leaky_relu(filtered_by(F.pad(stuffed, [len(filters.up) - 1 - filters.crop] * 4), filters.up), 0.2)
    fine = fine.clamp(-clamp, clamp) if clamp else fine
    y = filtered_by(fine, filters.down)[:, :, :: filters.down_factor, :: filters.down_factor]
    return y * style[:, :, None, None], y.square().mean((1, 2, 3))


def operands(*size):
    random = torch.Generator().manual_seed(0)
    return [
        torch.randn(shape, generator=random).double().requires_grad_()
        for shape in (size, size[:2], size[1:2], size[:2])
    ]


def filters_of(up, down, crop, radial=False):
    up_taps, down_taps = (6 * factor if factor > 1 else 1 for factor in (up, down))
    return Filters(lowpass(up_taps, 0.4 / up, 0.1), lowpass(down_taps, 0.4 / down, 0.1, radial), up, down, crop)


@pytest.mark.parametrize("clamp", [0, 0.25])
@pytest.mark.parametrize("geometry", [(2, 2, 2), (2, 2, 0, True), (4, 2, 29), (4, 2, 25, True), (1, 1, 1)], ids=str)
def test_value_and_gradients(geometry, clamp, monkeypatch):
    monkeypatch.setattr(filtered, "PART_VALUES", 4000)
    inputs, filters = operands(3, 2, 14, 17), filters_of(*geometry)
    ours, theirs = (op(*inputs, filters, clamp) for op in (filtered_activation, plain))
    assert ours[0].shape[2:] == tuple(map(filters.output_size, (14, 17)))
    gradients = [torch.autograd.grad(y.sin().sum(), inputs) for y, _ in (ours, theirs)]
    torch.testing.assert_close((ours, gradients[0]), (theirs, gradients[1]), rtol=0, atol=1e-12)


def test_the_upsampled_map_is_not_kept_for_the_backward_pass():
    inputs, sizes = operands(1, 2, 14, 17), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
        filtered_activation(*inputs, filters_of(2, 2, 2), 256)
    assert max(sizes) == inputs[0].numel()


@pytest.mark.parametrize("radial", [False, True])
def test_a_filter_passes_its_band_and_stops_the_rest(radial):
    taps = lowpass(24, 0.15, 0.08, radial)
    response = abs(np.fft.rfft(taps.sum(0) if radial else taps, 100))
    assert response[:7] == pytest.approx(1, abs=0.01) and response[24:].max() < 0.003
