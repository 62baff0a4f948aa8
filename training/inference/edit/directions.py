"""Finding directions in W. Each is [num_ws, w_dim], and is zero in the styles that it leaves alone."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.options import checked
from dnnlib.randomness import generator
from training.checkpoints.mean_style import classes_in_turn
from training.inference.edit.pose import style_mask
from training.inference.options import Name
from training.inference.picture_options import DIRECTIONS
from training.networks.interfaces import StyleSampler

PAIRS = 5_000


def find_directions(
    G: StyleSampler,
    method: str | None = None,
    count: int | None = None,
    styles: Sequence[int] | None = None,
    label: Tensor | None = None,
    name: str | None = None,
) -> dict[str, Tensor]:
    """The strongest first. Each is as long as the standard deviation of w along it.

    `pca` is GANSpace's method (Härkönen et al.), and `sefa` that of Shen and Zhou.
    """
    method, count = method or "pca", count or min(DIRECTIONS, G.w_dim)
    if count > G.w_dim:
        raise SteadyGANError(f"This network has at most {G.w_dim} directions, not {count}.")
    mask, covariance = style_mask(G, styles, "--styles"), _covariance(G, label)
    axes = torch.linalg.eigh(covariance if method == "pca" else _sensitivity(G, mask)).eigenvectors.T.flip(0)[:count]
    signs = axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()  # an eigenvector's own is arbitrary
    deviations = ((axes @ covariance) * axes).sum(1, keepdim=True).clamp(min=0).sqrt()
    vectors = (axes * signs * deviations).float().to(G.device)
    return {f"{name or method}-{index}": vector * mask for index, vector in enumerate(vectors)}


def direction_between(
    G: StyleSampler, start: Tensor, end: Tensor, styles: Sequence[int] | None = None, name: str = "direction"
) -> dict[str, Tensor]:
    """From the mean of one set of styles [N, num_ws, w_dim] to that of another."""
    vector = (end.mean(0) - start.mean(0)) * style_mask(G, styles, "--styles")
    if vector.abs().max() <= 1e-6 * end.abs().max():
        raise SteadyGANError("The two sets have the same mean, so no direction leads from one to the other.")
    return {checked("A name", name, Name): vector}


@torch.no_grad()
def _covariance(G: StyleSampler, label: Tensor | None) -> Tensor:
    """Of w within a class, since the class has a control of its own. Without a label, over all classes alike."""
    z = torch.from_numpy(generator("directions").standard_normal((2, PAIRS, G.z_dim))).float().to(G.device)
    labels = classes_in_turn(G.shape, range(PAIRS)).to(G.device) if label is None else label.expand(PAIRS, -1)
    differences = (G.map(z[0], labels)[:, 0] - G.map(z[1], labels)[:, 0]).cpu().double()  # each pair shares its class
    if not differences.isfinite().all():
        raise SteadyGANError("This network's styles are not finite numbers. Use an earlier snapshot.")
    return differences.T @ differences / (2 * PAIRS)


def _sensitivity(G: StyleSampler, mask: Tensor) -> Tensor:
    """AᵀA, for the layers' affine weights A. Its rows get unit length, so that no channel outweighs the others."""
    weights = [weight for style, weight in G.style_weights() if mask[style]]
    if not weights:
        raise SteadyGANError("No convolution of this network takes those styles. Choose other --styles, or pca.")
    rows = F.normalize(torch.cat(weights).cpu().double())
    return rows.T @ rows
