"""Pivotal tuning (Roich et al., 2021): the styles that a search found stay, and the weights move to the picture."""

import copy
import dataclasses
import math
from collections.abc import Callable, Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import generator
from training.checkpoints.lineage import derived
from training.checkpoints.mean_style import classes_in_turn
from training.engine.model import SavedModel
from training.inference.project.options import Tuning
from training.inference.project.search import learning_rate
from training.inference.sampling import batch_size
from training.networks.interfaces import StyleSampler

MOST_TARGETS = 64
MOST_AT_ONCE = 4
PIXEL_WEIGHT = 20.0
RATE, FULL_RATE_DEPTH = 0.08, 9  # the second is in convolutions

Embed = Callable[[Tensor], Tensor]


def check_tunable(G: StyleSampler) -> None:
    if not G.synthesis_parameters():
        raise SteadyGANError("Tuning needs a generator that has styles, and weights that draw them.")


def check_count(count: int) -> None:
    if not 1 <= count <= MOST_TARGETS:
        raise SteadyGANError(f"One network is tuned to between 1 and {MOST_TARGETS} pictures, and these are {count:,}.")


def tune(
    G: StyleSampler,
    embed: Embed,
    pivots: Tensor,
    targets: Tensor,
    tuning: Tuning,
    progress: Callable[[range], Iterable[int]] = iter,
) -> StyleSampler:
    """A copy of G that draws `targets` [N, C, H, W], in −1 … 1, from the styles `pivots` [N, num_ws, w_dim].

    `embed` is the search's. `progress` wraps the steps, as tqdm does.
    """
    check_tunable(G)
    check_count(len(targets))
    if len(pivots) != len(targets):
        raise SteadyGANError(f"There are {len(targets)} pictures, and styles for {len(pivots)}.")
    tuned = copy.deepcopy(G)
    weights = [weight.requires_grad_() for weight in tuned.synthesis_parameters()]
    adam, peak = torch.optim.Adam(weights, betas=(0.9, 0.99)), tuning.lr or _rate_for(G)
    at_once = min(batch_size(G.shape), MOST_AT_ONCE)
    for step in progress(range(tuning.num_steps)):
        adam.param_groups[0]["lr"] = learning_rate((step + 0.5) / tuning.num_steps, peak)
        for row in range(0, len(targets), at_once):
            ws, wanted = (each[row : row + at_once].detach().to(G.device, torch.float32) for each in (pivots, targets))
            adam.zero_grad()
            with torch.enable_grad():
                _loss(tuned, embed, ws, wanted).backward(inputs=weights)
                if tuning.locality:
                    others = _other_styles(G, at_once, generator(tuning.seed, "tune", step, row))
                    (tuning.locality * _drift(G, tuned, others)).backward(inputs=weights)
            adam.step()
    adam.zero_grad()
    if not all(weight.isfinite().all() for weight in weights):
        raise SteadyGANError("Tuning diverged. Give it a lower learning rate.")
    return tuned.requires_grad_(False)


def tuned_model(model: SavedModel, tuned: StyleSampler) -> SavedModel:
    """What to save of `tuned`, which was made from the generator of `model`."""
    tensors = {name: tensor.cpu() for name, tensor in tuned.state_dict(prefix="G_ema.").items()}
    return derived(dataclasses.replace(model, tensors=tensors), model)


def _rate_for(G: StyleSampler) -> float:
    """A step's effect on the picture grows with a network's width and with its depth."""
    widths = [len(weight) for _, weight in G.style_weights()] or [G.w_dim]
    return RATE / math.sqrt(max(widths)) * min(FULL_RATE_DEPTH / len(widths), 1) ** 3


def _loss(G: StyleSampler, embed: Embed, ws: Tensor, wanted: Tensor) -> Tensor:
    """Features alone leave colours free to drift, so pixels count too."""
    with torch.no_grad():
        features = embed(wanted)
    images, unclipped = G.synthesize_with_unclipped(ws)
    return (embed(images) - features).square().sum(1).mean() + _pixel_loss(images, unclipped, wanted)


def _drift(G: StyleSampler, tuned: StyleSampler, ws: Tensor) -> Tensor:
    """In pixels alone. On a few pictures the features' gradient is so noisy that it adds to the drift."""
    with torch.no_grad():
        before = G.synthesize(ws)
    return _pixel_loss(*tuned.synthesize_with_unclipped(ws), before)


def _pixel_loss(images: Tensor, unclipped: Tensor, wanted: Tensor) -> Tensor:
    """A pixel that is clipped and wrong still gets a gradient."""
    return PIXEL_WEIGHT * F.mse_loss(images.detach() + (unclipped - unclipped.detach()), wanted)


@torch.no_grad()
def _other_styles(G: StyleSampler, count: int, random: np.random.Generator) -> Tensor:
    """Of any class."""
    z = torch.from_numpy(random.standard_normal((count, G.z_dim))).float().to(G.device)
    return G.map(z, classes_in_turn(G.shape, random.integers(1 << 30, size=count).tolist()).to(z))
