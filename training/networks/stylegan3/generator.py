"""Fourier features, then layers that never alias. So the picture moves as a whole when the features do."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.devices import like
from dnnlib.ops.activation import GAIN
from dnnlib.ops.conv import conv2d
from dnnlib.ops.filtered import filtered_activation, mean_square
from dnnlib.ops.modes import wants_fused_kernels
from dnnlib.randomness import Inputs, Key, generator
from training.data.shape import DataShape
from training.networks.interfaces import FeatureLayer, MovableSampler, NoiseInput, StyleLayer
from training.networks.stylegan2.generator import MappedGenerator
from training.networks.stylegan2.layers import EPSILON, Dense, tensors_of
from training.networks.stylegan3.config import Band, GeneratorConfig, bands_of, filters_between


class FourierInput(nn.Module):
    """Waves of fixed frequencies, which the first style turns and shifts."""

    def __init__(self, w_dim: int, band: Band) -> None:
        super().__init__()
        self.band = band
        self.weight = nn.Parameter(torch.zeros(band.channels, band.channels))
        self.affine = Dense(w_dim, 4)
        self.transform = nn.Buffer(torch.zeros(3, 3))  # from a pixel's place (x, y, 1) to the place that it shows
        self.freqs = nn.Buffer(torch.zeros(band.channels, 2))  # [C, 2]
        self.phases = nn.Buffer(torch.zeros(band.channels))  # in cycles

    def draw_weights(self, key: Key) -> None:
        area, turn, phase = torch.from_numpy(generator(*key).random((3, self.band.channels)))
        self.freqs.copy_(torch.view_as_real(torch.polar(self.band.cutoff * area.sqrt(), math.tau * turn)))
        self.phases.copy_(phase - 0.5)
        self.transform.copy_(torch.eye(3))
        self.affine.weight.zero_()
        self.affine.bias.copy_(torch.tensor([1, 0, 0, 0]))

    def forward(self, w: Tensor, transform: Tensor | None = None) -> Tensor:
        band, transform = self.band, self.transform if transform is None else transform
        pose = self.affine(w)
        pose = pose / torch.linalg.vector_norm(pose[:, :2], dim=1, keepdim=True)
        (cos, sin), shift = pose[:, :2, None].unbind(1), pose[:, 2:]
        across, down = self.freqs.unbind(1)
        turned = torch.stack([cos * across + sin * down, cos * down - sin * across], 2)  # [N, C, 2]
        phases = self.phases + (turned * (transform[:2, 2] - shift)[:, None]).sum(2)
        freqs = turned @ transform[:2, :2]
        excess = (torch.linalg.vector_norm(freqs, dim=2) - band.cutoff) / (band.rate / 2 - band.cutoff)
        gains = (1 - excess).clamp(0, 1) / math.sqrt(band.channels)  # a zoom fades what would alias

        x, y = (
            (torch.arange(n, device=w.device).to(w.dtype) + (1 - n) / 2) / band.rate for n in (band.width, band.height)
        )
        columns = (x[:, None] * freqs[:, None, :, 0] + phases[:, None]) * math.tau  # [N, W, C]
        rows = y[:, None] * freqs[:, None, :, 1] * math.tau
        waves = torch.sin(rows[:, :, None] + columns[:, None]) * gains[:, None, None]  # [N, H, W, C]
        return F.linear(waves, self.weight).permute(0, 3, 1, 2)


class _Modulated(nn.Module):
    """Its input is divided by the root of a running mean square."""

    def __init__(self, config: GeneratorConfig, source: Band, band: Band, kernel: int) -> None:
        super().__init__()
        self.band, self.clamp = band, config.clamp
        self.weight = nn.Parameter(torch.zeros(band.channels, source.channels, kernel, kernel))
        self.bias = nn.Parameter(torch.zeros(band.channels))
        self.affine = Dense(config.w_dim, source.channels, bias=1.0)
        self.magnitude_ema = nn.Buffer(torch.ones(()))


class Layer(_Modulated):
    def __init__(self, config: GeneratorConfig, source: Band, band: Band) -> None:
        super().__init__(config, source, band, config.kernel)
        self.filters = filters_between(config, source, band)
        self.maps = nn.Identity()  # for hooks

    def styles(self, w: Tensor) -> Tensor:
        """[N, in]. Demodulation undoes their scaling and the weight's, which keep 16-bit sums in range."""
        styles = self.affine(w)
        return styles * (styles.square().mean(1, keepdim=True) * self.magnitude_ema).rsqrt()

    def forward(self, x: Tensor, styles: Tensor, next_styles: Tensor) -> tuple[Tensor, Tensor]:
        """x is modulated already, and so is the result. With it comes its mean square [N] before that."""
        weight = self.weight / torch.linalg.vector_norm(self.weight, dim=(1, 2, 3), keepdim=True)
        variance = (styles.square() * self.magnitude_ema) @ weight.square().sum((2, 3)).T  # [N, out]
        scale = torch.rsqrt(variance + EPSILON / weight[0].numel())
        x = _convolve(x, weight)
        x, magnitude = filtered_activation(x, scale * GAIN, self.bias * GAIN, next_styles, self.filters, self.clamp)
        return self.maps(x), magnitude


class ToImage(_Modulated):
    def styles(self, w: Tensor) -> Tensor:
        return self.affine(w) * (self.magnitude_ema * self.weight.shape[1]).rsqrt()

    def forward(self, x: Tensor) -> Tensor:
        image = _convolve(x, self.weight).to(self.bias.dtype) + self.bias[:, None, None]
        return image.clamp(-self.clamp, self.clamp) if self.clamp else image


def _convolve(x: Tensor, weight: Tensor) -> Tensor:
    convolve = F.conv2d if wants_fused_kernels() else conv2d  # the kernel reads planes, not channels-last maps
    return convolve(x, weight.to(x.dtype), padding=weight.shape[2] - 1)


class Synthesis(nn.Module):
    def __init__(self, config: GeneratorConfig, shape: DataShape, low_dtype: torch.dtype | None) -> None:
        super().__init__()
        *bands, picture = bands_of(config, shape)
        self.input = FourierInput(config.w_dim, bands[0])
        self.layers: list[Layer | ToImage] = [
            *(Layer(config, source, band) for source, band in zip([bands[0], *bands], bands, strict=False)),
            ToImage(config, bands[-1], picture, kernel=1),
        ]
        for layer in self.layers:
            self.add_module(layer.band.name, layer)
        self.low_dtype, self.output_scale = low_dtype, config.output_scale

    def forward(self, ws: Tensor, noise: NoiseInput = "const") -> Tensor:
        """ws: [N, layers + 2, w_dim]. There is no noise."""
        return self.observed(ws)[0]

    def observed(self, ws: Tensor, transform: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The images, and the mean square of each layer's input [N, layers + 1]."""
        first, *rest = ws.unbind(1)
        styles = [layer.styles(w) for layer, w in zip(self.layers, rest, strict=True)]
        x = self.input(first, transform)
        magnitudes, x = [mean_square(x, ws.dtype)], x * styles[0][:, :, None, None]
        x = x.contiguous() if wants_fused_kernels() else x
        for layer, own, following in zip(self.layers, styles, styles[1:], strict=False):
            dtype = self.low_dtype if layer.band.low_precision and self.low_dtype else ws.dtype
            x, magnitude = layer(x.to(dtype), own, following)
            magnitudes.append(magnitude)
        return self.layers[-1](x) * self.output_scale, torch.stack(magnitudes, 1)


class Generator(MovableSampler, MappedGenerator):
    """`low_dtype` is for the layers with the highest rates."""

    synthesis: Synthesis
    noise_size = 0

    def __init__(self, config: GeneratorConfig, shape: DataShape, low_dtype: torch.dtype | None = None) -> None:
        super().__init__(config, shape)
        self.synthesis, self.num_ws = Synthesis(config, shape, low_dtype), config.layers + 2

    def feature_layers(self) -> list[FeatureLayer]:
        return [
            FeatureLayer(layer.maps, len(layer.bias)) for layer in self.synthesis.layers if isinstance(layer, Layer)
        ]

    def style_weights(self) -> list[tuple[int, Tensor]]:
        return list(enumerate((layer.affine.weight for layer in self.synthesis.layers[:-1]), 1))

    def synthesis_parameters(self) -> list[nn.Parameter]:
        """Not the Fourier input's: a small change there turns and shifts every picture."""
        return [weight for layer in self.synthesis.layers for weight in layer.parameters()]

    def style_layers(self) -> list[StyleLayer]:
        """A layer's running magnitude is that of its input, so it goes with the layer before."""
        first, layers = self.synthesis.input, self.synthesis.layers
        bands = [first.band, *(layer.band for layer in layers)]
        owned = [tensors_of(first), *(tuple(layer.parameters()) for layer in layers)]
        magnitudes = [*((layer.magnitude_ema,) for layer in layers), ()]
        scale = 2 * min(self.shape.width, self.shape.height) / bands[-1].rate
        return [
            StyleLayer(round(band.cutoff * scale), own + magnitude)
            for band, own, magnitude in zip(bands, owned, magnitudes, strict=True)
        ]

    def moved(self, ws: Tensor, translate: tuple[float, float], rotate: float) -> Tensor:
        side = self.synthesis.layers[-1].band.rate
        x, y = translate[0] * self.shape.width / side, translate[1] * self.shape.height / side
        cos, sin = math.cos(math.radians(rotate)), math.sin(math.radians(rotate))
        inverse = [[cos, -sin, sin * y - cos * x], [sin, cos, -sin * x - cos * y], [0, 0, 1]]
        return self.synthesis.observed(ws, like(torch.tensor(inverse, dtype=torch.float64), ws))[0]

    def fakes(self, inputs: Inputs, labels: Tensor) -> tuple[Tensor, Inputs]:
        w = self.mapping(inputs["z"], labels)
        images, magnitudes = self.synthesis.observed(w[:, None].expand(-1, self.num_ws, -1))
        return images, {"w": w, "magnitudes": magnitudes}

    def update(self, observed: Inputs) -> None:
        """The magnitudes are held through each phase, so a fake does not depend on the others in its round."""
        super().update(observed)
        magnitudes = observed["magnitudes"]
        decay = 0.5 ** (len(magnitudes) / (1000 * self.config.magnitude_half_life_kimg))
        running: list[Tensor] = [layer.magnitude_ema for layer in self.synthesis.layers]
        torch._foreach_lerp_(running, like(magnitudes.mean(0), running[0]).unbind(), 1 - decay)
