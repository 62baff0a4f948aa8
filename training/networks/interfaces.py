"""What inference, metrics and the GAN objective ask of a network. Images are [N, C, H, W] in −1 … 1."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from dnnlib.randomness import Drawn, Draws, Inputs, Noise
from training.data.shape import DataShape
from training.networks.layers import advance_spectral_norms
from training.networks.norms import observing, update_running_statistics

NoiseMode = Literal["const", "random", "none"]
NoiseInput = Tensor | Literal["const", "none"]
Half = Literal["left", "right"]


@dataclass(frozen=True)
class SamplingOptions:
    """Named as the flags of `generate` are. None leaves the choice to the network."""

    size: tuple[int, int] | None = None  # width, height
    steps: int | None = None
    trunc: float | None = None
    noise_mode: NoiseMode = "const"  # for a StyleSampler
    translate: tuple[float, float] | None = None
    rotate: float | None = None
    fit: Literal["extend", "crop"] | None = None  # how inference fills a canvas of another shape; networks ignore it


@dataclass(frozen=True)
class StyleLayer:
    """The part of a generator that one style steers."""

    resolution: int  # of the detail that it can hold, in pixels along the picture's shorter side
    tensors: tuple[Tensor, ...]  # its parameters and buffers


@dataclass(frozen=True)
class FeatureLayer:
    module: nn.Module  # called once for each batch of pictures; its output is feature maps [N, channels, H, W]
    channels: int


class Network(nn.Module):
    shape: DataShape  # of the pictures that it makes, unless told otherwise

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


class Translator(Network, ABC):
    """Turns pictures into pictures."""

    directions: ClassVar[tuple[str, ...]]  # the first is the default
    source_half: Half | None = None  # if it learned from side-by-side pairs

    @abstractmethod
    def translate(self, pictures: Tensor, direction: str, seed: int) -> Tensor: ...


class Sampler(Network, ABC):
    """Makes pictures from seeds. A picture never depends on the others in its batch."""

    accepts: ClassVar[tuple[str, ...]] = ()  # which options apply, beside noise_mode
    extends: ClassVar[bool] = False  # whether the picture grows if a hook returns larger maps from the first layer

    @abstractmethod
    def sample(self, seeds: Sequence[int], labels: Tensor, options: SamplingOptions) -> Tensor:
        """labels: [N, label_dim]. Raises SteadyGANError if an option's value will not do."""

    def feature_layers(self) -> list[FeatureLayer]:
        """Coarsest first. A forward hook may replace a layer's output. Empty if the network has no such layers."""
        return []

    def noise(self, seeds: Sequence[int], purpose: str | None, *shape: int) -> Tensor:
        """N(0, 1) values [N, *shape] that follow each seed."""
        key = ("generate", purpose) if purpose else ("generate",)
        return Noise(shape).draw(key, [range(seed, seed + 1) for seed in seeds], self.device, torch.float32)


class LatentSampler(Sampler):
    """A picture follows from one latent vector, so pictures can be interpolated."""

    z_dim: int

    @abstractmethod
    def render(self, z: Tensor, labels: Tensor, seeds: Sequence[int], options: SamplingOptions) -> Tensor:
        """z: [N, z_dim]. The seeds are for any further noise."""

    def latents(self, seeds: Sequence[int]) -> Tensor:
        """As NVIDIA's tools draw them."""
        random, z = np.random.RandomState(0), np.empty((len(seeds), self.z_dim))
        for row, seed in enumerate(seeds):
            random.seed(seed)  # far quicker than making a new one
            z[row] = random.standard_normal(self.z_dim)
        return torch.from_numpy(z).float().to(self.device)

    def sample(self, seeds: Sequence[int], labels: Tensor, options: SamplingOptions) -> Tensor:
        return self.render(self.latents(seeds), labels, seeds, options)


class StyleSampler(LatentSampler):
    """Maps a latent to styles [N, num_ws, w_dim], which can be mixed, truncated and searched for."""

    accepts: ClassVar[tuple[str, ...]] = ("trunc",)
    w_dim: int
    num_ws: int
    noise_size: int
    synthesis: Callable[[Tensor, NoiseInput], Tensor]  # styles, and a mode or N(0, 1) values [N, noise_size]
    # Where it is set, `map` truncates towards this in place of its running mean: from labels to [N or 1, w_dim].
    mean_style: Callable[[Tensor | None], Tensor] | None = None

    @abstractmethod
    def map(self, z: Tensor, labels: Tensor | None = None, truncation: float | Tensor = 1.0) -> Tensor: ...

    def style_weights(self) -> list[tuple[int, Tensor]]:
        """For each modulated convolution but those that draw colours: its style's index, and [channels, w_dim]."""
        return []

    def style_layers(self) -> list[StyleLayer]:
        """One for each style. Together they hold every tensor but the mapping's. Empty if it has no such order."""
        return []

    def synthesis_parameters(self) -> list[nn.Parameter]:
        """The weights after the styles that may be tuned to a picture."""
        return list(self.synthesis.parameters()) if isinstance(self.synthesis, nn.Module) else []

    def synthesize(self, ws: Tensor, mode: NoiseMode = "const", seeds: Sequence[int] = ()) -> Tensor:
        """Random noise follows each picture's seed, so the same command gives the same pictures."""
        return self.synthesis(ws, self.noise(seeds, None, self.noise_size) if mode == "random" else mode)

    def synthesize_with_unclipped(self, ws: Tensor) -> tuple[Tensor, Tensor]:
        """What `synthesize` draws, and the same before the network clips it, if it does."""
        images = self.synthesize(ws)
        return images, images

    def render(self, z: Tensor, labels: Tensor, seeds: Sequence[int], options: SamplingOptions) -> Tensor:
        return self.render_styles(self.map(z, labels, 1.0 if options.trunc is None else options.trunc), seeds, options)

    def render_styles(self, ws: Tensor, seeds: Sequence[int], options: SamplingOptions) -> Tensor:
        return self.synthesize(ws, options.noise_mode, seeds)


class MovableSampler(StyleSampler):
    """Its first style places a plane of waves, so a picture can be shifted and turned as it is drawn."""

    accepts = ("trunc", "translate", "rotate")

    @abstractmethod
    def moved(self, ws: Tensor, translate: tuple[float, float], rotate: float) -> Tensor:
        """Turned anticlockwise about the centre, in degrees, then shifted right and down, in widths and heights."""

    def render_styles(self, ws: Tensor, seeds: Sequence[int], options: SamplingOptions) -> Tensor:
        if options.translate is None and options.rotate is None:
            return self.synthesize(ws)
        return self.moved(ws, options.translate or (0.0, 0.0), options.rotate or 0.0)


class LatentGenerator(LatentSampler):
    """A generator that a GAN can train. It needs only `forward(z, labels)`; label_dim may be 0."""

    noise_size = 0  # if set, `forward` also takes N(0, 1) values [N, noise_size]

    def __init__(self, shape: DataShape, z_dim: int) -> None:
        super().__init__()
        self.shape, self.z_dim = shape, z_dim

    def draw(self, draws: Draws) -> Drawn:
        noise: Drawn = {"layer_noise": Noise((self.noise_size,))} if self.noise_size else {}
        return {"z": draws.normal("z", self.z_dim)} | noise

    def fakes(self, inputs: Inputs, labels: Tensor) -> tuple[Tensor, Inputs]:
        """Images from what `draw` gave, and each sample's observations for `update`."""
        noise = [inputs["layer_noise"]] if self.noise_size else []
        with observing(self) as observations:
            images = self(inputs["z"], labels, *noise)
        return images, observations

    def update(self, observed: Inputs) -> None:
        """Moves the running state, by a whole batch's observations."""
        update_running_statistics(self, observed)
        advance_spectral_norms(self)

    def render(self, z: Tensor, labels: Tensor, seeds: Sequence[int], options: SamplingOptions) -> Tensor:
        noise = [self.noise(seeds, "layer_noise", self.noise_size).to(z.dtype)] if self.noise_size else []
        return self(z, labels, *noise)
