"""The generated pictures that metrics look at. They are the same for every snapshot, batch and process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import Noise, generator
from training.data.shape import DataShape
from training.data.training_set import TrainingSet
from training.inference.sampling import fitted, to_images, to_pixels
from training.networks.interfaces import Sampler, SamplingOptions, StyleSampler

_BATCH_PIXELS = 1 << 22
STEP = 1e-4


def batch_size(shape: DataShape, device: torch.device) -> int:
    """Small pictures are enlarged for the feature network, so they allow no larger batch."""
    return max(min(_BATCH_PIXELS // (shape.width * shape.height), 64) // (1 if device.type == "cuda" else 4), 1)


@dataclass(frozen=True)
class Fakes:
    """Sample i is a pure function of i. It has a training picture's label; without data, the classes take turns."""

    G: Sampler
    data: TrainingSet | None

    @property
    def shape(self) -> DataShape:
        return self.data.shape if self.data else self.G.shape

    def labels(self, samples: Sequence[int]) -> Tensor:
        classes = self.G.shape.label_dim
        if classes and self.data:
            items = [generator("metrics", "label", sample).integers(len(self.data.chosen)) for sample in samples]
            vectors = self.data.labels(np.array(items))
        else:
            vectors = np.array(samples)[:, None] % max(classes, 1) == np.arange(classes)
        return torch.from_numpy(vectors).to(self.G.device, torch.float32)

    def images(self, samples: Sequence[int]) -> Tensor:
        """Sample i is what `generate` makes of seed i."""
        return self.G.sample(samples, self.labels(samples), SamplingOptions())

    def pixels(self, samples: Sequence[int]) -> np.ndarray:
        """uint8 [N, H, W, C], as they would be saved."""
        images = self.images(samples)
        if not images.isfinite().all():  # rounding would hide it
            raise SteadyGANError("the generator gives values that are not finite")
        return to_pixels(fitted(images, self.shape))

    def features(self, network: Callable[[Tensor], Tensor], samples: Sequence[int]) -> Tensor:
        return network(to_images(self.pixels(samples), self.G.device))


class StyleFakes(Fakes):
    """No truncation, and random layer noise."""

    G: StyleSampler

    def latents(self, samples: Sequence[int], purpose: str = "z") -> Tensor:
        z = [generator("metrics", purpose, sample).standard_normal(self.G.z_dim) for sample in samples]
        return torch.from_numpy(np.stack(z)).float().to(self.G.device)

    def noise(self, samples: Sequence[int]) -> Tensor:
        each = [range(sample, sample + 1) for sample in samples]
        request = Noise((self.G.noise_size,))
        return request.draw(("metrics", "noise"), each, self.G.device, torch.float32)

    def images(self, samples: Sequence[int]) -> Tensor:
        return self.G.synthesis(self.G.map(self.latents(samples), self.labels(samples)), self.noise(samples))


def path_lengths(fakes: StyleFakes, embed: Callable[[Tensor], Tensor], path: str, samples: Sequence[int]) -> Tensor:
    """PPL [N]: the perceptual distance across one small step, over the step squared. `path` is as in `ppl_zfull`."""
    G, labels, noise = fakes.G, fakes.labels(samples), fakes.noise(samples)
    start, end = fakes.latents(samples), fakes.latents(samples, "path end")
    along = [generator("metrics", "along", sample).random() if path.endswith("full") else 0.0 for sample in samples]
    embeddings = []
    for step in (0, STEP):
        t = torch.tensor(along, device=start.device)[:, None] + step  # [N, 1]
        if path.startswith("_z"):
            ws = G.map(_slerp(start, end, t), labels)
        else:
            ws = G.map(start, labels).lerp(G.map(end, labels), t[:, None])
        images = G.synthesis(ws, noise)
        embeddings.append(embed(images if path.startswith("2") else _face(images)))
    return (embeddings[1] - embeddings[0]).square().sum(1) / STEP**2


def _slerp(start: Tensor, end: Tensor, t: Tensor) -> Tensor:
    """At constant speed. The length is left free, since the mapping network normalises it."""
    start, end = start / start.norm(dim=1, keepdim=True), end / end.norm(dim=1, keepdim=True)
    angle = (start * end).sum(1, keepdim=True).clamp(-1, 1).acos()
    # sin(t·angle) / sin(angle), up to a common factor; sinc stays finite at an angle of 0
    return (1 - t) * torch.sinc((1 - t) * angle / torch.pi) * start + t * torch.sinc(t * angle / torch.pi) * end


def _face(images: Tensor) -> Tensor:
    """The first StyleGAN paper's variants look only at where an aligned portrait has its face."""
    height, width = images.shape[2:]
    return images[:, :, 3 * height // 8 : 7 * height // 8, width // 4 : 3 * width // 4]


def trimmed_mean(lengths: Tensor) -> float:
    """Without the lowest and the highest percent."""
    trim = int(0.01 * (len(lengths) - 1))
    return float(np.sort(lengths.double().numpy())[trim : len(lengths) - trim].mean())
