"""StyleGAN2 in stock PyTorch, under the names and arguments that programs built on NVIDIA's pickles expect.

Part of SteadyGAN, under the MIT licence. Exported pickles embed this whole file,
so it imports nothing but torch and keeps to the syntax of Python 3.7. Networks are built with blank weights.
They always compute in fp32, and `**_hints` takes the switches that only choose a precision or a kernel elsewhere.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EPSILON = 1e-8


def _blank(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))


def _clamped(x: Tensor, limit: float | None) -> Tensor:
    return x if limit is None else x.clamp(-limit, limit)


def _activated(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.2) * 2**0.5


def _unit_rms(x: Tensor) -> Tensor:
    return x / ((x * x).mean(1, keepdim=True) + EPSILON).sqrt()


def _sides(top: int) -> list[int]:
    return [1 << power for power in range(2, top.bit_length())]


class _Resampling(nn.Module):
    """Holds the low-pass filter, which loaders that copy tensors by name look for on every block and convolution."""

    resample_filter: Tensor

    def __init__(self) -> None:
        super().__init__()
        taps = torch.tensor([1.0, 3.0, 3.0, 1.0]) / 8
        self.register_buffer("resample_filter", taps[:, None] * taps)

    def _per_channel(self, channels: int, gain: float = 1.0) -> Tensor:
        return (self.resample_filter * gain).repeat(channels, 1, 1, 1)


class FullyConnectedLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int, activation: str = "linear", multiplier: float = 1.0) -> None:
        super().__init__()
        self.weight, self.bias = _blank(outputs, inputs), _blank(outputs)
        self.in_features, self.out_features, self.activation = inputs, outputs, activation
        self.weight_gain, self.bias_gain = multiplier * inputs**-0.5, multiplier

    def forward(self, x: Tensor) -> Tensor:
        y = F.linear(x * self.weight_gain, self.weight, self.bias * self.bias_gain)
        return y if self.activation == "linear" else _activated(y)


class _Embedding(nn.Module):
    """From a latent, a label or both to one vector [N, w_dim]."""

    def __init__(self, z_dim: int, c_dim: int, w_dim: int, num_layers: int = 8, lr_multiplier: float = 0.01) -> None:
        super().__init__()
        self.z_dim, self.c_dim, self.w_dim, self.num_layers = z_dim, c_dim, w_dim, num_layers
        inputs = z_dim
        if c_dim:
            self.embed = FullyConnectedLayer(c_dim, w_dim)
            inputs += w_dim
        for depth in range(num_layers):
            self.add_module(f"fc{depth}", FullyConnectedLayer(inputs, w_dim, "lrelu", lr_multiplier))
            inputs = w_dim

    def vector(self, z: Any, c: Any) -> Tensor:
        parts = [z.float()] if self.z_dim else []  # callers pass NumPy's float64
        parts += [self.embed(c.float())] if self.c_dim else []
        w = torch.cat([_unit_rms(part) for part in parts], 1)
        for depth in range(self.num_layers):
            w = getattr(self, f"fc{depth}")(w)
        return w


class MappingNetwork(_Embedding):
    w_avg: Tensor
    mean_latents: Any = None  # where given, each label's own mean is measured on them and on their negatives
    class_means: Any = None  # [c_dim, w_dim]; they take its place for a label that is one class

    def __init__(self, num_ws: int, *sizes: int, w_avg_beta: float = 0.998, **layers: Any) -> None:
        super().__init__(*sizes, **layers)
        self.num_ws, self.w_avg_beta = num_ws, w_avg_beta
        self.register_buffer("w_avg", torch.zeros(self.w_dim))

    def forward(
        self, z: Tensor, c: Any, truncation_psi: Any = 1, truncation_cutoff: int | None = None, **_hints: Any
    ) -> Tensor:
        """[N, num_ws, w_dim]. Truncation applies to the styles before the cut-off."""
        plain = self.vector(z, c)[:, None]
        mean = self.w_avg
        if self.mean_latents is not None and torch.as_tensor(truncation_psi).ne(1).any():
            zs = torch.cat([self.mean_latents, -self.mean_latents]).to(plain.device)
            mean = torch.stack([self.vector(zs, label.expand(len(zs), -1)).mean(0, keepdim=True) for label in c])
            for row, label in enumerate(c):
                if label.max() == label.abs().sum() == 1:
                    mean[row] = self.class_means[int(label.argmax())]
        truncated = plain + (truncation_psi - 1) * (plain - mean)
        leading = len(range(self.num_ws)[:truncation_cutoff])
        return torch.cat([truncated] * leading + [plain] * (self.num_ws - leading), 1)


class SynthesisLayer(_Resampling):
    noise_const: Tensor

    def __init__(self, inputs: int, outputs: int, w_dim: int, size: list[int], up: int, clamp: float | None) -> None:
        super().__init__()
        self.weight, self.noise_strength, self.bias = _blank(outputs, inputs, 3, 3), _blank(), _blank(outputs)
        self.affine = FullyConnectedLayer(w_dim, inputs)
        self.register_buffer("noise_const", torch.zeros(size))
        self.in_channels, self.out_channels, self.resolution, self.up = inputs, outputs, min(size), up
        self.conv_clamp, self.use_noise = clamp, True

    def forward(self, x: Tensor, w: Tensor, noise_mode: str = "random", **_hints: Any) -> Tensor:
        style = self.affine(w)  # [N, in]
        variance = F.linear(style * style, (self.weight * self.weight).sum((2, 3)))  # [N, out]
        x = x * style[:, :, None, None]
        if self.up == 1:
            x = F.conv2d(x, self.weight, padding=1)
        else:
            x = F.conv_transpose2d(x, self.weight.transpose(0, 1), stride=2)
            x = F.conv2d(x, self._per_channel(self.out_channels, gain=4), padding=1, groups=self.out_channels)
        x = x / (variance + EPSILON).sqrt()[:, :, None, None]
        if noise_mode not in ("const", "random", "none"):
            raise ValueError(f"noise_mode must be 'const', 'random' or 'none', not {noise_mode!r}")
        if self.use_noise and noise_mode != "none":
            # Callers seed random noise through torch.manual_seed, so it has to come from the global generator.
            x = x + self.noise_strength * (self.noise_const if noise_mode == "const" else torch.randn_like(x[:, :1]))
        return _clamped(_activated(x + self.bias[:, None, None]), self.conv_clamp)


class ToRGBLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int, w_dim: int, clamp: float | None) -> None:
        super().__init__()
        self.weight, self.bias = _blank(outputs, inputs, 1, 1), _blank(outputs)
        self.affine = FullyConnectedLayer(w_dim, inputs)
        self.in_channels, self.out_channels, self.weight_gain, self.conv_clamp = inputs, outputs, inputs**-0.5, clamp

    def forward(self, x: Tensor, w: Tensor, **_hints: Any) -> Tensor:
        style = self.affine(w)[:, :, None, None] * self.weight_gain
        return _clamped(F.conv2d(x * style, self.weight, self.bias), self.conv_clamp)


class SynthesisBlock(_Resampling):
    """With no inputs it is the first block, and starts from a constant."""

    def __init__(self, inputs: int, width: int, colours: int, w_dim: int, size: list[int], clamp: float | None) -> None:
        super().__init__()
        if inputs:
            self.conv0 = SynthesisLayer(inputs, width, w_dim, size, 2, clamp)
        else:
            self.const = _blank(width, *size)
        self.conv1 = SynthesisLayer(width, width, w_dim, size, 1, clamp)
        self.torgb = ToRGBLayer(width, colours, w_dim, clamp)
        self.in_channels, self.img_channels, self.resolution = inputs, colours, min(size)
        self.architecture, self.num_conv, self.num_torgb = "skip", 2 if inputs else 1, 1

    def forward(self, x: Any, img: Tensor | None, ws: Tensor, **options: Any) -> tuple[Tensor, Tensor]:
        """ws: [N, num_conv + 1, w_dim]. Gives the features and the picture so far."""
        x = self.conv0(x, ws[:, 0], **options) if self.in_channels else self.const[None]
        x = self.conv1(x, ws[:, self.num_conv - 1], **options)
        detail = self.torgb(x, ws[:, self.num_conv])
        if img is None:
            return x, detail
        kernel = self._per_channel(self.img_channels, gain=4)
        return x, detail + F.conv_transpose2d(img, kernel, stride=2, padding=1, groups=self.img_channels)


class SynthesisNetwork(nn.Module):
    """`grid` is the height and width that stand in for 4×4; `img_resolution` is then only the top block's name."""

    def __init__(
        self,
        w_dim: int,
        img_resolution: int,
        img_channels: int,
        channel_base: int = 32768,
        channel_max: int = 512,
        conv_clamp: float | None = 256,
        grid: tuple[int, int] = (4, 4),
        **_hints: Any,
    ) -> None:
        super().__init__()
        self.w_dim, self.img_resolution, self.img_channels = w_dim, img_resolution, img_channels
        self.block_resolutions = _sides(img_resolution)
        self.num_ws = 2 * len(self.block_resolutions)
        inputs = 0
        for side in self.block_resolutions:
            size = [length * side // 4 for length in grid]
            width = max(1, min(channel_base // min(size), channel_max))
            self.add_module(f"b{side}", SynthesisBlock(inputs, width, img_channels, w_dim, size, conv_clamp))
            inputs = width

    def forward(self, ws: Tensor, **options: Any) -> Tensor:
        if tuple(ws.shape[1:]) != (self.num_ws, self.w_dim):
            raise ValueError(f"ws must have shape [N, {self.num_ws}, {self.w_dim}], not {list(ws.shape)}")
        state: tuple[Any, Any] = None, None
        for index, side in enumerate(self.block_resolutions):
            # A block's last style is also the next one's first.
            state = getattr(self, f"b{side}")(*state, ws[:, max(2 * index - 1, 0) : 2 * index + 2].float(), **options)
        return state[1]


class Generator(nn.Module):
    synthesis_class: Any = SynthesisNetwork

    def __init__(
        self,
        z_dim: int,
        c_dim: int,
        w_dim: int,
        img_resolution: int,
        img_channels: int,
        mapping_kwargs: dict[str, Any] | None = None,
        **layout: Any,
    ) -> None:
        super().__init__()
        layout.update(layout.pop("synthesis_kwargs", {}))  # where stylegan2-ada-pytorch's tools put them
        self.synthesis = self.synthesis_class(w_dim, img_resolution, img_channels, **layout)
        self.mapping = MappingNetwork(self.synthesis.num_ws, z_dim, c_dim, w_dim, **(mapping_kwargs or {}))
        self.z_dim, self.c_dim, self.w_dim, self.num_ws = z_dim, c_dim, w_dim, self.synthesis.num_ws
        self.img_resolution, self.img_channels = img_resolution, img_channels

    def forward(
        self, z: Tensor, c: Any, truncation_psi: Any = 1, truncation_cutoff: int | None = None, **options: Any
    ) -> Tensor:
        return self.synthesis(self.mapping(z, c, truncation_psi, truncation_cutoff), **options)


class Conv2dLayer(_Resampling):
    def __init__(self, inputs: int, outputs: int, kernel: int, clamp: float | None, down: int = 1) -> None:
        super().__init__()
        self.weight, self.bias = _blank(outputs, inputs, kernel, kernel), _blank(outputs)
        self.in_channels, self.conv_clamp, self.down = inputs, clamp, down
        self.weight_gain, self.padding = inputs**-0.5 / kernel, kernel // 2 if down == 1 else 0

    def forward(self, x: Tensor) -> Tensor:
        if self.down > 1:
            x = F.conv2d(x, self._per_channel(self.in_channels), padding=2, groups=self.in_channels)
        x = F.conv2d(x, self.weight * self.weight_gain, self.bias, self.down, self.padding)
        return _clamped(_activated(x), self.conv_clamp)


class SkipLayer(_Resampling):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.in_channels = _blank(outputs, inputs, 1, 1), inputs

    def forward(self, x: Tensor) -> Tensor:
        halved = F.conv2d(x, self._per_channel(self.in_channels), stride=2, padding=1, groups=self.in_channels)
        return F.conv2d(halved, self.weight * self.in_channels**-0.5)


class DiscriminatorBlock(_Resampling):
    """With `colours` it is the first block, and takes the picture."""

    def __init__(self, colours: int, width: int, outputs: int, architecture: str, clamp: float | None) -> None:
        super().__init__()
        self.fromrgb = Conv2dLayer(colours, width, 1, clamp) if colours else None
        self.conv0 = Conv2dLayer(width, width, 3, clamp)
        self.conv1 = Conv2dLayer(width, outputs, 3, clamp, down=2)
        self.skip = SkipLayer(width, outputs) if architecture == "resnet" else None

    def forward(self, x: Tensor) -> Tensor:
        x = x if self.fromrgb is None else self.fromrgb(x)
        y = self.conv1(self.conv0(x))
        return y if self.skip is None else (y + self.skip(x)) * 0.5**0.5


class MinibatchStdLayer(nn.Module):
    """NVIDIA's tools interleave the groups: with 3 of them, the first is samples 0, 3, 6 and so on."""

    def __init__(self, group_size: int) -> None:
        super().__init__()
        self.group_size = group_size

    def forward(self, x: Tensor) -> Tensor:
        members = min(self.group_size, len(x))
        if len(x) % members:
            raise ValueError(f"a batch of {len(x)} does not divide into groups of {members}")
        deviation = (torch.stack(x.chunk(members)).var(0, unbiased=False) + EPSILON).sqrt()  # [groups, C, H, W]
        each = torch.cat([deviation.mean((1, 2, 3), keepdim=True)] * members)
        return torch.cat([x, each.expand_as(x[:, :1])], 1)


class DiscriminatorEpilogue(nn.Module):
    def __init__(
        self, width: int, outputs: int, architecture: str, clamp: float | None, mbstd_group_size: int = 4
    ) -> None:
        super().__init__()
        self.mbstd = MinibatchStdLayer(mbstd_group_size)
        self.conv = Conv2dLayer(width + 1, width, 3, clamp)
        self.fc = FullyConnectedLayer(16 * width, width, "lrelu")
        self.out = FullyConnectedLayer(width, outputs)
        self.architecture = architecture

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.fc(self.conv(self.mbstd(x)).flatten(1)))


class LabelMapping(_Embedding):
    def forward(self, z: Any, c: Tensor) -> Tensor:
        return self.vector(z, c)


class Discriminator(nn.Module):
    def __init__(
        self,
        c_dim: int,
        img_resolution: int,
        img_channels: int,
        architecture: str = "resnet",
        channel_base: int = 32768,
        channel_max: int = 512,
        conv_clamp: float | None = 256,
        mapping_kwargs: dict[str, Any] | None = None,
        epilogue_kwargs: dict[str, Any] | None = None,
        **_hints: Any,
    ) -> None:
        super().__init__()
        self.c_dim, self.img_resolution, self.img_channels = c_dim, img_resolution, img_channels
        self.block_resolutions = _sides(img_resolution)[:0:-1]
        widths = {side: min(channel_base // side, channel_max) for side in _sides(img_resolution)}
        for side in self.block_resolutions:
            colours = img_channels if side == img_resolution else 0
            block = DiscriminatorBlock(colours, widths[side], widths[side // 2], architecture, conv_clamp)
            self.add_module(f"b{side}", block)
        self.mapping = LabelMapping(0, c_dim, widths[4], **(mapping_kwargs or {})) if c_dim else None
        outputs = widths[4] if c_dim else 1
        self.b4 = DiscriminatorEpilogue(widths[4], outputs, architecture, conv_clamp, **(epilogue_kwargs or {}))

    def forward(self, img: Tensor, c: Any, **_hints: Any) -> Tensor:
        """Logits [N, 1]."""
        x = img.float()
        for side in [*self.block_resolutions, 4]:
            x = getattr(self, f"b{side}")(x)
        return x if self.mapping is None else (x * self.mapping(None, c)).sum(1, keepdim=True) * x.shape[1] ** -0.5
