"""Convolutions and linear layers. Weights stay wide, and each layer computes in its input's type."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.ops.conv import conv2d, conv_transpose2d
from dnnlib.ops.modes import as_kernel, widened
from dnnlib.randomness import Key, generator

_FIRST_POWER_STEPS = 10


@dataclass(frozen=True)
class Init:
    """`gain` is the spread for "normal", and otherwise multiplies the scheme's usual one.

    "uniform" is PyTorch's default, and "scaled" is N(0, 1 / fan-in). "equalised" stores N(0, 1), and multiplies by
    gain / √fan-in at each use.
    """

    scheme: Literal["uniform", "normal", "scaled", "xavier", "equalised"] = "uniform"
    gain: float = 1.0


DEFAULT_INIT, SMALL_NORMAL, ZEROS = Init(), Init("normal", 0.02), Init("normal", 0.0)


class Layer(nn.Module):
    """Leave the bias out before a batch or instance norm: its gradient there is rounding noise.

    With `spectral`, the weight is divided by an estimate of its largest singular value, which only
    `advance_spectral_norms` improves. Subclasses pass these `options` on.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        outputs: int,
        *,
        bias: bool = True,
        init: Init = DEFAULT_INIT,
        spectral: bool = False,
    ) -> None:
        super().__init__()
        layout = torch.channels_last if len(shape) == 4 and 1 not in shape else torch.contiguous_format
        self.weight = nn.Parameter(torch.empty(shape, memory_format=layout).zero_())
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.u = nn.Buffer(torch.zeros(outputs)) if spectral else None
        self.init, self.outputs, self.fan_in = init, outputs, math.prod(shape) // outputs
        self.channels = outputs  # of its result

    def draw_weights(self, key: Key) -> None:
        random = generator(*key)
        scheme, gain, shape = self.init.scheme, self.init.gain, self.weight.shape
        if scheme in (spreads := {"normal": gain, "scaled": gain / math.sqrt(self.fan_in), "equalised": 1}):
            values = random.normal(0, spreads[scheme], shape)
        else:
            fans = (shape[0] + shape[1]) * math.prod(shape[2:]) / 6 if scheme == "xavier" else self.fan_in
            values = random.uniform(-1, 1, shape) * (gain / math.sqrt(fans))
        self.weight.copy_(torch.from_numpy(values))
        if self.bias is not None and scheme == "uniform":
            self.bias.copy_(torch.from_numpy(random.uniform(-1, 1, self.outputs) / math.sqrt(self.fan_in)))
        if self.u is not None:
            self.u.copy_(torch.from_numpy(random.standard_normal(self.outputs)))
            for _ in range(_FIRST_POWER_STEPS):
                self.advance()

    def advance(self) -> None:
        if self.u is not None:
            matrix = self._matrix()
            self.u.copy_(F.normalize(matrix @ F.normalize(self.u @ matrix, dim=0), dim=0))

    def _matrix(self) -> Tensor:
        """[outputs, fan-in], in the order in which it is stored."""
        return self.weight.movedim(1, -1).flatten(1)

    def _cast(self, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
        weight: Tensor = self.weight
        if self.u is not None:
            weight = weight / (self.u @ self._matrix()).norm()
        elif self.init.scheme == "equalised":
            weight = weight * (self.init.gain / math.sqrt(self.fan_in))
        return as_kernel(weight.to(dtype)), None if self.bias is None else self.bias.to(dtype)


class Linear(Layer):
    def __init__(self, inputs: int, outputs: int, **options: Any) -> None:
        super().__init__((outputs, inputs), outputs, **options)

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self._cast(x.dtype)
        return F.linear(widened(x), widened(weight), None if bias is None else widened(bias)).to(x.dtype)


class Conv(Layer):
    """The default padding keeps the size, or divides it by the stride."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        stride: int = 1,
        padding: int | None = None,
        *,
        groups: int = 1,
        **options: Any,
    ) -> None:
        super().__init__((outputs, inputs // groups, kernel, kernel), outputs, **options)
        self.stride, self.padding, self.groups = stride, (kernel - 1) // 2 if padding is None else padding, groups

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self._cast(x.dtype)
        padding = self.padding
        below, right = ((side + 2 * padding - weight.shape[2]) % self.stride for side in x.shape[2:])
        if below or right:  # the stride leaves these rows and columns unread, and `conv2d` takes none such
            x, padding = F.pad(x, (padding, padding - right, padding, padding - below)), 0
        return conv2d(x, weight, bias, self.stride, padding, self.groups)


class ConvTranspose(Layer):
    """It multiplies the size by the stride."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, **options: Any) -> None:
        super().__init__((inputs, outputs, kernel, kernel), outputs, **options)
        self.stride, self.padding = stride, (kernel - 1) // 2
        self.extra = stride + 2 * self.padding - kernel

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self._cast(x.dtype)
        if self.extra:
            y = F.conv_transpose2d(widened(x), widened(weight), None, self.stride, self.padding, self.extra).to(x.dtype)
        else:
            y = conv_transpose2d(x, weight, self.stride, self.padding)
        return y if bias is None else y + bias[:, None, None]

    def _matrix(self) -> Tensor:
        return self.weight.movedim(1, -1).flatten(0, 2).T


@torch.no_grad()
def init_weights(network: nn.Module, *key: int | str) -> None:
    """Calls `draw_weights` on each module that has it, so that start values follow from the key and names alone."""
    for name, module in network.named_modules():
        if (method := getattr(module, "draw_weights", None)) is not None:
            method((*key, name) if name else key)


@torch.no_grad()
def advance_spectral_norms(network: nn.Module) -> None:
    """One step of the power iteration. Call it once after a whole batch, so that the split does not matter."""
    for module in network.modules():
        if isinstance(module, Layer):
            module.advance()


class _Resampling(Layer):
    def __init__(self, inputs: int, outputs: int, **options: Any) -> None:
        super().__init__((outputs, inputs, 3, 3), outputs, **options)

    def _spread(self) -> Tensor:
        """The kernel, convolved with a 2×2 box of ones: [out, in, 4, 4]."""
        weight, _ = self._cast(self.weight.dtype)
        padded = F.pad(weight, (1, 1, 1, 1))
        rows = padded[:, :, 1:] + padded[:, :, :-1]
        return rows[..., 1:] + rows[..., :-1]


class DoublingConv(_Resampling):
    """Repeats each pixel 2×2 times, then convolves."""

    def forward(self, x: Tensor) -> Tensor:
        y = conv_transpose2d(x, self._spread().flip(2, 3).transpose(0, 1).to(x.dtype), 2, 1)
        return y if self.bias is None else y + self.bias.to(x.dtype)[:, None, None]


class HalvingConv(_Resampling):
    """Convolves, then averages each 2×2 pixels."""

    def forward(self, x: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.to(x.dtype)
        return conv2d(x, (self._spread() / 4).to(x.dtype), bias, 2, 1)


class PerSampleCritic(nn.Module):
    """Nothing in it couples pictures, so one pass serves several batches."""

    def of_each(self, images: Sequence[Tensor], labels: Sequence[Tensor]) -> Sequence[Tensor]:
        return self(torch.cat(list(images)), torch.cat(list(labels))).split([len(batch) for batch in images])


def enlarged(x: Tensor, factor: int = 2) -> Tensor:
    return F.interpolate(x, scale_factor=factor) if factor > 1 else x


def shrunk(x: Tensor, factor: int = 2) -> Tensor:
    return F.avg_pool2d(contiguous_on_mps(x), factor) if factor > 1 else x


def contiguous_on_mps(x: Tensor) -> Tensor:
    # `contiguous()` would leave the strides of a grey picture, and the kernels go by those.
    return x.clone(memory_format=torch.contiguous_format) if x.is_mps else x


def minibatch_stddev(x: Tensor, group: int) -> Tensor:
    """Appends one channel: how much each contiguous group's members differ. The last group may be smaller."""
    count, _, height, width = x.shape
    whole = count - count % group
    deviations = []
    for part, size in ((x[:whole], group), (x[whole:], count - whole)):
        if part.shape[0]:
            members = part.unflatten(0, (-1, size))  # [groups, size, C, H, W]
            variance = (members - members.mean(1, keepdim=True)).square().mean(1)
            deviation = (variance + 1e-8).sqrt().mean((1, 2, 3))
            deviations.append(deviation[:, None].expand(-1, size).flatten())
    channel = torch.cat(deviations).view(-1, 1, 1, 1).expand(-1, height, width, 1)
    return torch.cat([x.permute(0, 2, 3, 1), channel], 3).permute(0, 3, 1, 2)
