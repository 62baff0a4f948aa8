"""Gradient descent on styles, with the schedule of the StyleGAN2 paper's projector."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from dnnlib.randomness import generator
from training.checkpoints.mean_style import classes_in_turn
from training.inference.project.options import Space
from training.inference.sampling import batch_size
from training.networks.interfaces import StyleSampler

MOST_AT_ONCE = 16  # each picture keeps its activations for backward, and its styles of every step for the video
START_SAMPLES = 10_000
PEAK_LR, RISE, FALL = 0.1, 0.05, 0.25  # the last two are shares of all steps
JITTER, JITTER_END = 0.05, 0.75


def learning_rate(progress: float, peak: float = PEAK_LR) -> float:
    falling = min((1 - progress) / FALL, 1.0)
    return peak * min(progress / RISE, 1.0) * math.sin(falling * math.pi / 2) ** 2


def jitter(progress: float) -> float:
    """As a share of the styles' spread. It shakes the search out of poor minima early on."""
    return JITTER * max(1 - progress / JITTER_END, 0.0) ** 2


@dataclass(frozen=True)
class Start:
    mean: Tensor  # [w_dim]
    spread: float  # the RMS distance of a style from the mean

    @classmethod
    @torch.no_grad()
    def measure(cls, G: StyleSampler, label: Tensor | None) -> "Start":
        """Under one label [1, label_dim], or else under all classes alike."""
        z = torch.from_numpy(generator("project", "start").standard_normal((START_SAMPLES, G.z_dim)))
        labels = classes_in_turn(G.shape, range(START_SAMPLES)) if label is None else label.expand(START_SAMPLES, -1)
        w = G.map(z.float().to(G.device), labels.to(G.device))[:, 0]
        return cls(w.mean(0), float(w.var(0, correction=0).sum().sqrt()))


@dataclass(frozen=True)
class Search:
    """Layer noise stays the network's constant one, so that the styles alone reproduce the result."""

    G: StyleSampler
    embed: Callable[[Tensor], Tensor]  # images to vectors whose squared distance is the loss
    start: Start
    space: Space
    num_steps: int
    seed: int

    @property
    def batch_size(self) -> int:
        return min(batch_size(self.G.shape), MOST_AT_ONCE)

    def path(self, targets: Tensor) -> Iterator[Tensor]:
        """targets: [N, C, H, W]. Styles [N, num_ws, w_dim] at the start, and after each step.

        Adam treats each value apart and all pictures get the same jitter, so none depends on the others.
        """
        num_ws = self.G.num_ws
        with torch.no_grad():
            wanted = self.embed(targets)
        w = self.start.mean.repeat(len(targets), num_ws if self.space == "w+" else 1, 1).requires_grad_()
        adam = torch.optim.Adam([w])
        yield w.detach().clone().expand(-1, num_ws, -1)
        for step in range(self.num_steps):
            progress = (step + 0.5) / self.num_steps
            shake = generator(self.seed, "project", step).normal(0, self.start.spread * jitter(progress), w.shape[1:])
            with torch.enable_grad():
                ws = (w + torch.from_numpy(shake).to(w)).expand(-1, num_ws, -1)
                (w.grad,) = torch.autograd.grad(self._distances(self.G.synthesize(ws), wanted).sum(), w)
            adam.param_groups[0]["lr"] = learning_rate(progress)
            adam.step()
            yield w.detach().clone().expand(-1, num_ws, -1)

    @torch.no_grad()
    def distances(self, ws: Tensor, targets: Tensor) -> list[float]:
        return self._distances(self.G.synthesize(ws), self.embed(targets)).tolist()

    def _distances(self, images: Tensor, wanted: Tensor) -> Tensor:
        return (self.embed(images) - wanted).square().sum(1)
