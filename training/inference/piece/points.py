"""What a piece shows, as vectors that the page can blend without knowing the network.

A point is the styles, flattened. Without styles it is the latent, its length, the truncation and the label.
"""

import itertools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.errors import SteadyGANError
from training.checkpoints.mean_style import classes_in_turn
from training.checkpoints.onnx import NOISE_SEED
from training.inference.edit.pose import Pose
from training.inference.labels import class_label
from training.inference.sampling import fitted, sampling_options, seed_points, truncation_of
from training.networks.interfaces import LatentSampler, SamplingOptions, StyleSampler


def wandering_points(G: LatentSampler, seeds: tuple[int, ...], label: int | str | None, truncation: float) -> Tensor:
    """Without a label, the seeds take the classes in turn, so that a piece visits them all."""
    options = sampling_options(G, truncation=truncation)
    labels = classes_in_turn(G.shape, seeds) if label is None else class_label(G, label).expand(len(seeds), -1)
    poses = map(Pose, seed_points(G, seeds, labels, options), labels, seeds, itertools.repeat(options))
    return torch.stack([point_of(G, pose) for pose in poses])


def point_of(G: LatentSampler, pose: Pose) -> Tensor:
    if any(pose.options.translate or ()) or pose.options.rotate or not all(bend.is_neutral for bend in pose.bends):
        raise SteadyGANError(
            "A piece cannot shift, turn or bend its pictures, and a keyframe does. Undo that in the studio."
        )
    if isinstance(G, StyleSampler):
        return pose.point.flatten()
    return torch.cat([pose.point, torch.tensor([pose.point.norm(), truncation_of(pose.options)]), pose.label])


def image_at(G: LatentSampler, point: Tensor) -> Tensor:
    """[1, C, H, W] from [1, values]. This is what the page runs."""
    if isinstance(G, StyleSampler):
        return G.synthesize(point.view(1, G.num_ws, G.w_dim))
    z, length, truncation, label = point.split([G.z_dim, 1, 1, G.shape.label_dim], 1)
    trunc: Any = truncation if "trunc" in G.accepts else None
    # A blend of normal draws is shorter than the ones that G was trained on.
    return fitted(G.render(F.normalize(z) * length, label, [NOISE_SEED], SamplingOptions(trunc=trunc)), G.shape)
