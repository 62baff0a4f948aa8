"""Choosing the most realistic of several seeds.

A generator makes the shapes that it has learned again and again, and each of its failures in a way of its own. So a
picture counts as realistic if a classifier's features put it near others from the same generator. That needs no
discriminator and no data.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import generator
from training.data.wording import with_progress
from training.inference.options import LARGEST_SEED
from training.inference.picture_options import MOST_CANDIDATES
from training.inference.sampling import sample
from training.networks.interfaces import Sampler, SamplingOptions
from training.networks.pretrained.perceptual import load_perceptual

REFERENCES, NEIGHBOURS = 256, 5


class Realism:
    """Scores one generator's pictures under one label [1, label_dim]. Making it draws REFERENCES pictures."""

    def __init__(self, G: Sampler, describe: Callable[[Tensor], Tensor], label: Tensor, options: SamplingOptions):
        self.G, self.describe, self.label, self.options = G, describe, label, options
        seeds = generator("realism").integers(LARGEST_SEED + 1, size=REFERENCES).tolist()
        self.references = self._features(seeds)

    def scores(self, seeds: Sequence[int]) -> Tensor:
        """[N], on the CPU; higher is better. A seed's score does not depend on the others."""
        scores = []
        for start in range(0, len(seeds), REFERENCES):
            distances = torch.cdist(self._features(seeds[start : start + REFERENCES]), self.references)
            scores.append(-distances.topk(NEIGHBOURS, largest=False).values.mean(1))
        return torch.cat(scores).nan_to_num(-torch.inf)

    @torch.no_grad()
    def _features(self, seeds: Sequence[int]) -> Tensor:
        """Of the pictures as they would be saved. In fp64, since `cdist` subtracts large squares."""
        batches = sample(self.G, seeds, self.label, self.options)
        return torch.cat([self.describe(images.clamp(-1, 1)).cpu().double() for images in batches])


def best_seeds(
    G: Sampler, seeds: Sequence[int], best_of: int, label: Tensor, options: SamplingOptions, features: str | None = None
) -> list[int]:
    """For each seed s, the most realistic of the seeds from s × best_of to (s + 1) × best_of − 1.

    label: [1, label_dim]. `features` names a convolutional timm model, as for `project`.
    """
    if best_of == 1:
        return list(seeds)
    if (count := len(seeds) * best_of) > MOST_CANDIDATES:
        raise SteadyGANError(
            f"That would score {count:,} seeds, and the limit is {MOST_CANDIDATES:,}. "
            "Give fewer --seeds or a smaller --best-of."
        )
    if max(seeds) > (largest := (LARGEST_SEED + 1) // best_of - 1):
        raise SteadyGANError(f"With --best-of={best_of}, a seed must be from 0 to {largest:,}, not {max(seeds)}.")
    realism = Realism(G, load_perceptual(features, G.device).pooled, label, options)
    kept = []
    groups = torch.tensor(seeds).mul(best_of).split(max(REFERENCES // best_of, 1))
    for firsts in with_progress("Choosing", groups, unit=" groups"):
        scores = realism.scores((firsts[:, None] + torch.arange(best_of)).flatten().tolist())
        kept += (firsts + scores.view(-1, best_of).argmax(1)).tolist()
    return kept
