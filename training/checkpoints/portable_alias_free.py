"""StyleGAN3's generator in stock PyTorch, under the rules of `portable.py`, whose text precedes this in a pickle.

Its filters are buffers, and start blank like the weights.
"""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from training.checkpoints.portable import EPSILON, FullyConnectedLayer, Generator, _activated, _blank, _clamped


class SynthesisInput(nn.Module):
    """Programs move the picture by writing into `transform`."""

    transform: Tensor
    freqs: Tensor
    phases: Tensor

    def __init__(self, w_dim: int, channels: int, size: list[int], sampling_rate: int, bandwidth: float) -> None:
        super().__init__()
        self.weight, self.affine = _blank(channels, channels), FullyConnectedLayer(w_dim, 4)
        self.register_buffer("transform", torch.eye(3))
        self.register_buffer("freqs", torch.zeros(channels, 2))
        self.register_buffer("phases", torch.zeros(channels))
        self.channels, self.size, self.sampling_rate, self.bandwidth = channels, size, sampling_rate, bandwidth

    def forward(self, w: Tensor) -> Tensor:
        pose = self.affine(w)[:, :, None]
        cos, sin, left, up = (pose / (pose[:, :2] ** 2).sum(1, keepdim=True).sqrt()).unbind(1)  # each [N, 1]
        fx, fy = cos * self.freqs[:, 0] + sin * self.freqs[:, 1], cos * self.freqs[:, 1] - sin * self.freqs[:, 0]
        per_x, per_y, start = (fx * self.transform[0, k] + fy * self.transform[1, k] for k in range(3))  # [N, C]
        start = start + self.phases - fx * left - fy * up
        nyquist = self.sampling_rate / 2
        gain = ((nyquist - (per_x**2 + per_y**2).sqrt()) / (nyquist - self.bandwidth)).clamp(0, 1)
        x, y = ((torch.arange(n, device=w.device).float() + (1 - n) / 2) / self.sampling_rate for n in self.size)
        cycles = per_x[:, :, None, None] * x + per_y[:, :, None, None] * y[:, None] + start[:, :, None, None]
        waves = torch.sin(2 * math.pi * cycles) * gain[:, :, None, None]
        return F.conv2d(waves, self.weight[:, :, None, None] * self.channels**-0.5)


class AliasFreeLayer(nn.Module):
    """Without `resampling`, it is toRGB."""

    magnitude_ema: Tensor
    up_filter: Any
    down_filter: Any

    def __init__(
        self, w_dim: int, inputs: int, outputs: int, kernel: int, clamp: float | None, resampling: dict[str, int] | None
    ) -> None:
        super().__init__()
        self.weight, self.bias = _blank(outputs, inputs, kernel, kernel), _blank(outputs)
        self.affine = FullyConnectedLayer(w_dim, inputs)
        self.register_buffer("magnitude_ema", torch.ones(()))
        for side, axes in (("up", 1), ("down", 2 if resampling and resampling["radial"] else 1)):
            taps = resampling[f"{side}_taps"] if resampling else 1
            self.register_buffer(f"{side}_filter", torch.zeros([taps] * axes) if taps > 1 else None)
        self.in_channels, self.out_channels, self.conv_kernel, self.conv_clamp = inputs, outputs, kernel, clamp
        self.resampling, self.is_torgb = resampling, resampling is None

    def forward(self, x: Tensor, w: Tensor, **_hints: Any) -> Tensor:
        style, weight = self.affine(w), self.weight
        x = x * (style / self.magnitude_ema.sqrt())[:, :, None, None]
        if self.resampling is None:
            return _clamped(F.conv2d(x, weight * self.in_channels**-0.5, self.bias), self.conv_clamp)
        # Epsilon is meant for a style and filters whose root mean square is 1.
        floor = EPSILON * (style * style).mean(1, keepdim=True) * (weight * weight).mean((1, 2, 3))
        variance = F.linear(style * style, (weight * weight).sum((2, 3))) + floor
        x = F.conv2d(x, weight, padding=self.conv_kernel - 1) / variance.sqrt()[:, :, None, None]
        x = x + self.bias[:, None, None]

        up, down, crop = (self.resampling[key] for key in ("up", "down", "crop"))
        groups = self.out_channels
        if self.up_filter is None:
            x = F.pad(x, [-crop] * 4)
        else:
            row = (self.up_filter * up).repeat(groups, 1, 1, 1)
            x = F.conv_transpose2d(x, row, stride=(1, up), padding=(0, crop), groups=groups)
            x = F.conv_transpose2d(x, row.transpose(2, 3), stride=(up, 1), padding=(crop, 0), groups=groups)
        x = _clamped(_activated(x), self.conv_clamp)
        if self.down_filter is None:
            return x
        taps = self.down_filter.repeat(groups, 1, 1, 1)
        if self.down_filter.ndim == 2:
            return F.conv2d(x, taps, stride=down, groups=groups)
        x = F.conv2d(x, taps.transpose(2, 3), stride=(down, 1), groups=groups)
        return F.conv2d(x, taps, stride=(1, down), groups=groups)


class AliasFreeSynthesis(nn.Module):
    """`grid` is the height and width that stand in for 4×4, as in StyleGAN2's."""

    def __init__(
        self,
        w_dim: int,
        img_resolution: int,
        img_channels: int,
        channel_base: int = 32768,
        channel_max: int = 512,
        num_layers: int = 14,
        num_critical: int = 2,
        first_cutoff: float = 2,
        first_stopband: float = 2**2.1,
        last_stopband_rel: float = 2**0.3,
        margin_size: int = 10,
        output_scale: float = 0.25,
        conv_kernel: int = 3,
        filter_size: int = 6,
        lrelu_upsampling: int = 2,
        use_radial_filters: bool = False,
        conv_clamp: float | None = 256,
        grid: tuple[int, int] = (4, 4),
        **_hints: Any,
    ) -> None:
        super().__init__()
        self.w_dim, self.img_resolution, self.img_channels = w_dim, img_resolution, img_channels
        self.num_layers, self.num_critical, self.num_ws = num_layers, num_critical, num_layers + 2
        self.margin_size, self.output_scale, self.layer_names = margin_size, output_scale, []
        for index in range(num_layers + 1):
            share, nyquist = min(index / (num_layers - num_critical), 1), img_resolution / 2
            cutoff = first_cutoff * (nyquist / first_cutoff) ** share
            stopband = first_stopband * (last_stopband_rel * nyquist / first_stopband) ** share
            rate = 2 ** math.ceil(math.log2(min(2 * stopband, img_resolution)))
            side = rate + (2 * margin_size if index < num_layers - 1 else 0)
            width = max(1, round(min(channel_base / (2 * cutoff), channel_max)))
            if index == 0:
                size = [length * rate // 4 + 2 * margin_size for length in grid[::-1]]
                self.input = SynthesisInput(w_dim, width, size, rate, cutoff)
                inputs, in_rate, in_side = width, rate, side
            if index < num_layers:
                up, down = lrelu_upsampling * rate // in_rate, lrelu_upsampling
                up_taps, down_taps = (factor * filter_size if factor > 1 else 1 for factor in (up, down))
                crop = ((in_side + conv_kernel - 2) * up + up_taps - (side - 1) * down - down_taps) // 2
                resampling = {"up": up, "down": down, "up_taps": up_taps, "down_taps": down_taps, "crop": crop}
                resampling["radial"] = use_radial_filters and share < 1
                layer = AliasFreeLayer(w_dim, inputs, width, conv_kernel, conv_clamp, resampling)
            else:
                layer = AliasFreeLayer(w_dim, inputs, img_channels, 1, conv_clamp, None)
            self.layer_names.append(f"L{index}_{side}_{layer.out_channels}")
            self.add_module(self.layer_names[-1], layer)
            inputs, in_rate, in_side = width, rate, side

    def forward(self, ws: Tensor, _noise: Any = None, **_hints: Any) -> Tensor:
        if tuple(ws.shape[1:]) != (self.num_ws, self.w_dim):
            raise ValueError(f"ws must have shape [N, {self.num_ws}, {self.w_dim}], not {list(ws.shape)}")
        x = self.input(ws[:, 0].float())
        for index, name in enumerate(self.layer_names, 1):
            x = getattr(self, name)(x, ws[:, index].float())
        return x * self.output_scale


class AliasFreeGenerator(Generator):
    synthesis_class = AliasFreeSynthesis
