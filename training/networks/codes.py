"""Fitting the pictures' codes, and the generator's prior over them, to a training set."""

from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.accumulation import groups_of
from dnnlib.randomness import generator
from training.data.training_set import TrainingSet
from training.networks.anchor import Features
from training.networks.layers import shrunk
from training.networks.prints import Prior

MOST_PICTURES, MOST_FOR_MOMENTS, AT_ONCE = 1024, 128, 32  # the first bounds the cost at some seconds
KMEANS_STEPS = 20
SMALLEST_DEVIATION = 1e-3  # below this, an axis is rounding noise
PICTURES_PER_CLUSTER, FEWEST_IN_CLUSTER = 8, 5  # on average and in each; a smaller cluster would ask G for copies
REACH = 0.8  # along a cluster's directions, in deviations; further out, G has few photographs to go by


@torch.no_grad()
def fit_codes(features: Features, prior: Prior, data: TrainingSet, factor: int, noise: np.ndarray) -> None:
    """Features that were fitted before stay, since G has learned their codes. The prior follows the new pictures.

    `factor` is the enlarger's, and `noise` [code_dim] is the share of noise in the codes that G is given.
    """
    items = generator("codes").permutation(len(data))[:MOST_PICTURES]

    def pictures(rows: range) -> Tensor:
        pixels = torch.from_numpy(data.pictures(items[rows.start : rows.stop])).permute(0, 3, 1, 2)
        return shrunk(pixels.to(features.mean) / 127.5 - 1, factor)

    is_new = not features.axes.cpu().any()
    if is_new:
        _standardise(features, map(features.whole, pictures(range(MOST_FOR_MOMENTS)).split(AT_ONCE)))
    batches = map(pictures, groups_of(range(len(items)), AT_ONCE))
    summaries = torch.cat([features.summaries(batch).cpu() for batch in batches]).double()
    if is_new:
        features.centre.copy_(summaries.mean(0).to(features.centre.dtype))
        features.axes.copy_(_whitening(summaries, features.axes.shape[1]).to(features.axes.dtype))
    axes = features.axes.cpu().double()
    codes = (summaries - features.centre.cpu()) @ axes
    # Clusters go by the components' own sizes, in which the first ones count most.
    count = min(len(prior.centres), max(len(codes) // PICTURES_PER_CLUSTER, 1))
    members = F.one_hot(_kmeans(codes / axes.norm(dim=0).clamp(min=1e-9), count), len(prior.centres)).double()
    centres = members.T @ codes / members.sum(0).clamp(min=1)[:, None]
    kept = torch.from_numpy(1 - noise**2)
    labels = torch.from_numpy(data.labels(items)).double().relu() if data.shape.label_dim else torch.ones(1, 1)
    shares = labels.double().expand(len(codes), -1).T @ members + 1e-3 * members.mean(0)  # for a label without pictures
    offsets = codes - members @ centres
    if prior.directions is not None:
        directions, offsets = _directions(offsets, members, prior.directions.shape[1])
        prior.directions.copy_((REACH * directions * kept.sqrt()).to(prior.directions.dtype))
    spread = (offsets.square().mean(0) * kept + 1 - kept).sqrt()
    for buffer, values in ((prior.centres, centres * kept.sqrt()), (prior.spread, spread), (prior.shares, shares)):
        buffer.copy_(values.to(buffer.dtype))


def _standardise(features: Features, batches: Iterable[list[Tensor]]) -> None:
    features.mean.zero_()  # a transfer may have brought another set's
    features.scale.fill_(1)
    maps = [torch.cat(level) for level in zip(*batches, strict=True)]
    # A channel that hardly varies is not blown up.
    deviations = [x.std((0, 2, 3), correction=0) + 0.1 * x.std(correction=0) + 1e-6 for x in maps]
    features.mean.copy_(torch.cat([x.mean((0, 2, 3)) for x in maps])[:, None, None])
    features.scale.copy_(1 / torch.cat(deviations)[:, None, None])


def _whitening(rows: Tensor, count: int) -> Tensor:
    """[length, count]: the principal axes, divided by their deviations. Those that the rows lack are zero."""
    axes, deviations = _principal_axes(rows - rows.mean(0), count)
    return axes.T / deviations.clamp(min=SMALLEST_DEVIATION)


def _directions(offsets: Tensor, members: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """[clusters, count, code_dim], each one deviation long, and the part of the offsets that they leave."""
    directions, left = offsets.new_zeros(members.shape[1], count, offsets.shape[1]), offsets.clone()
    for cluster, is_member in enumerate(members.T.bool()):
        if is_member.any():
            axes, deviations = _principal_axes(offsets[is_member], count)
            directions[cluster] = axes * deviations[:, None]
            left[is_member] -= offsets[is_member] @ axes.T @ axes
    return directions, left


def _principal_axes(centred: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Unit axes [count, length], and the deviation along each."""
    variances, mixtures = (each.flip(-1)[..., :count] for each in torch.linalg.eigh(centred @ centred.T / len(centred)))
    signs = mixtures.gather(0, mixtures.abs().argmax(0, keepdim=True)).sign()  # rounding must not choose them
    deviations, missing = variances.relu().sqrt(), count - len(variances)
    axes = F.normalize((mixtures * signs).T @ centred) * (deviations > SMALLEST_DEVIATION)[:, None]
    return F.pad(axes, (0, 0, 0, missing)), F.pad(deviations, (0, missing))


def _kmeans(points: Tensor, count: int) -> Tensor:
    """Each point's cluster. The points are in random order, so the first ones serve as a start."""
    centres = points[:count]
    for _ in range(KMEANS_STEPS):
        members = F.one_hot(torch.cdist(points, centres).argmin(1), count).to(points)
        centres = members.T @ points / members.sum(0).clamp(min=1)[:, None]
    clusters = members.argmax(1)
    left = clusters.unique()
    while len(left) > 1 and (sizes := clusters.bincount(minlength=count)[left]).min() < FEWEST_IN_CLUSTER:
        left = left[left != left[sizes.argmin()]]
        clusters = left[torch.cdist(points, centres[left]).argmin(1)]
    return clusters
