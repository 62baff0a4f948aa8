"""Comparing sets of feature vectors [N, D]: by their moments, in fp64, and by nearest neighbours, block by block."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.images import tile
from dnnlib.randomness import generator
from training.data.training_set import TrainingSet
from training.metrics.fakes import Fakes

BLOCK = 4096  # rows at a time
KERNEL_SUBSETS, KERNEL_SUBSET_SIZE = 100, 1000
Gaussian = tuple[Tensor, Tensor]  # mean [D] and covariance [D, D]
COPY_RATIO = 1 / 3
ROWS, NEIGHBOURS = 12, 5
_SPACING_SAMPLES, _SPACING_CANDIDATES = 4096, 16
_SAME_PICTURE = 1e-4  # a distance, relative to the features' length, that only rounding explains
_SMALLEST_CELL = 96


def fit_gaussian(parts: Iterable[Tensor], device: torch.device) -> Gaussian:
    """It holds one part at a time, so the set may be larger than memory."""
    count, origin, sums, products = 0, None, torch.zeros(()), torch.zeros(())
    for part in parts:
        for block in part.split(BLOCK):
            block = block.to(device, torch.float64)
            origin = block.mean(0) if origin is None else origin  # sums about it do not cancel
            block = block - origin
            count, sums, products = count + len(block), sums + block.sum(0), products + block.T @ block
    assert origin is not None
    return origin + sums / count, (products - torch.outer(sums, sums) / count) / (count - 1)


def frechet_distance(first: Gaussian, second: Gaussian) -> float:
    """|m₁ − m₂|² + tr(C₁ + C₂ − 2 √(C₁C₂)), which is what the literature calls the distance."""
    (mean_1, covariance_1), (mean_2, covariance_2) = first, second
    # With C₁ = R Rᵀ, C₁C₂ has the eigenvalues of Rᵀ C₂ R. That is symmetric, so singular cases stay real.
    variances, axes = torch.linalg.eigh(covariance_1)
    root = axes * variances.clamp(min=0).sqrt()
    shared = torch.linalg.eigvalsh(root.T @ covariance_2 @ root).clamp(min=0).sqrt().sum()
    distance = (mean_1 - mean_2).square().sum() + covariance_1.trace() + covariance_2.trace() - 2 * shared
    return float(distance.clamp(min=0))


def kernel_distance(first: Tensor, second: Tensor, random: np.random.Generator, device: torch.device) -> float:
    """The unbiased squared MMD under the kernel (x·y / D + 1)³, averaged over random subsets."""
    size = min(len(first), len(second), KERNEL_SUBSET_SIZE)
    estimates = []
    for _ in range(1 if len(first) == len(second) == size else KERNEL_SUBSETS):
        x, y = (
            features[random.choice(len(features), size, replace=False)].to(device, torch.float64)
            for features in (first, second)
        )
        within = sum(_kernel(rows, rows).fill_diagonal_(0).sum() for rows in (x, y))
        estimates.append(float(within / (size * (size - 1)) - 2 * _kernel(x, y).mean()))
    return float(np.mean(estimates))


def _kernel(x: Tensor, y: Tensor) -> Tensor:
    return (x @ y.T / x.shape[1] + 1) ** 3


def inception_score(logits: Tensor, splits: int) -> tuple[float, float]:
    """Mean and standard deviation, over the splits, of exp(entropy of the mean − mean entropy)."""
    scores = []
    for split in range(splits):
        probabilities = logits[split * len(logits) // splits : (split + 1) * len(logits) // splits].double().softmax(1)
        information = torch.special.entr(probabilities.mean(0)).sum() - torch.special.entr(probabilities).sum(1).mean()
        scores.append(float(information.exp()))
    return float(np.mean(scores)), float(np.std(scores))


def _distances(queries: Tensor, points: Tensor) -> Iterator[tuple[int, Tensor]]:
    """For each block of points: its start, and the distances [queries, block] on the queries' device."""
    origin = points[:BLOCK].mean(0).to(queries.device)  # cdist subtracts squares, which rounds worse far from 0
    for start in range(0, len(points), BLOCK):
        yield start, torch.cdist(queries - origin, points[start : start + BLOCK].to(queries.device) - origin)


def nearest(queries: Tensor, points: Tensor, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Distances and indices [queries, count] of the closest points, closest first."""
    all_distances, all_indices = [], []
    for block in queries.split(BLOCK):
        block = block.to(device)
        best, indices = block[:, :0], torch.zeros(len(block), 0, dtype=torch.int64, device=device)
        for start, distances in _distances(block, points):
            values, places = distances.topk(min(count, distances.shape[1]), largest=False)
            best, order = torch.cat([best, values], 1).sort(stable=True)
            best, indices = best[:, :count], torch.cat([indices, places + start], 1).gather(1, order[:, :count])
        all_distances.append(best.cpu())
        all_indices.append(indices.cpu())
    return torch.cat(all_distances), torch.cat(all_indices)


def manifold_coverage(queries: Tensor, points: Tensor, neighbour: int, device: torch.device) -> float:
    """The share of queries inside some point's ball, which reaches to that point's `neighbour`-th neighbour.

    Precision, if the points are real and the queries generated; recall the other way round.
    """
    radii = nearest(points, points, neighbour + 1, device)[0][:, -1].to(device)  # the closest is the point itself
    covered = 0
    for block in queries.split(BLOCK):
        inside = torch.zeros(len(block), dtype=torch.bool, device=device)
        for start, distances in _distances(block.to(device), points):
            inside |= (distances <= radii[start : start + BLOCK]).any(1)
        covered += int(inside.sum())
    return covered / len(queries)


@dataclass(frozen=True)
class Matches:
    """Memorisation: whether fakes lie closer to the training pictures than those lie to each other."""

    ratios: Tensor  # [fakes]: the distance to the nearest training picture, over the training set's spacing
    items: Tensor  # [fakes, NEIGHBOURS]: the nearest training pictures

    @property
    def closest(self) -> list[int]:
        return self.ratios.argsort(stable=True)[:ROWS].tolist()

    def results(self) -> dict[str, float]:
        copies = (self.ratios < COPY_RATIO).double().mean()
        return {"_ratio": float(np.median(self.ratios.numpy())), "_copies": float(copies)}

    def listing(self, data: TrainingSet) -> list[dict[str, object]]:
        """The picture's rows, with the file of each one's nearest training picture."""
        rows: list[dict[str, object]] = []
        for sample in self.closest:
            flipped, place = divmod(int(self.items[sample, 0]), len(data.chosen))
            name = data.dataset.file_name(int(data.chosen[place]))
            rows.append({"file": name, "mirrored": bool(flipped), "ratio": float(self.ratios[sample])})
        return rows

    def picture(self, fakes: Fakes, data: TrainingSet) -> np.ndarray:
        """In each row a generated picture, a white gap, then its nearest training pictures."""
        generated = np.concatenate([fakes.pixels([sample])[0] for sample in self.closest])
        neighbours = tile(data.pictures(self.items[self.closest].flatten().numpy()), self.items.shape[1])
        gap = np.full((len(generated), max(data.shape.width // 8, 1), data.shape.channels), 255, np.uint8)
        zoom = max(_SMALLEST_CELL // max(data.shape.width, data.shape.height), 1)
        return np.concatenate([generated, gap, neighbours], 1).repeat(zoom, 0).repeat(zoom, 1)


def picture_name(label: str, snapshot: str | Path) -> str:
    return f"nearest-{label}-{Path(snapshot).stem.removeprefix('network-snapshot-')}.png"


def match(fakes: Tensor, reals: Tensor, pictures: int, device: torch.device) -> Matches:
    """Real features beyond the first `pictures` are those of their mirror images."""
    distances, items = nearest(fakes, reals, NEIGHBOURS, device)
    return Matches(distances[:, 0] / _spacing(reals, pictures, device), items)


def _spacing(reals: Tensor, pictures: int, device: torch.device) -> float:
    """The median distance from a training picture to the nearest that is neither its mirror nor a duplicate."""
    chosen = torch.from_numpy(generator("metrics", "spacing").permutation(pictures)[:_SPACING_SAMPLES])
    own = reals[chosen]
    mirrored = reals[chosen + pictures] if len(reals) > pictures else own
    tolerance = _SAME_PICTURE * own.norm(dim=1)
    spacings = torch.full((len(chosen),), torch.inf)
    for items in nearest(own, reals, _SPACING_CANDIDATES, device)[1].unbind(1):
        distances = (reals[items] - own).norm(dim=1)  # the search's own values are too rough near 0
        differs = (distances > tolerance) & ((reals[items] - mirrored).norm(dim=1) > tolerance)
        spacings = torch.where(differs, spacings.minimum(distances), spacings)
    if not spacings.isfinite().any():
        raise SteadyGANError("the training pictures are all duplicates, so there is no spacing to compare with")
    return float(np.median(spacings[spacings.isfinite()].numpy()))
