"""Drawing a moment of a performance, as it happens and again for its film."""

from collections import defaultdict

import torch
from torch import Tensor

from training.inference.edit.pose import Keyframe, draw_poses, latent_sampler, pose_of
from training.inference.video.keyframes import through_keyframes
from training.networks.interfaces import LatentSampler
from training.studio.live.performance import Moment
from training.studio.networks import Networks
from training.studio.workspace import Workspace


def image_of_moment(moment: Moment, networks: Networks, space: Workspace) -> Tensor:
    """[1, C, H, W]. Pictures blend as keyframes do. Two generators have nothing in between, so they dissolve."""
    weights: dict[str, float] = defaultdict(float)
    for part in moment.parts:
        weights[part.snapshot] += part.weight
    images = [weight * _drawn(latent_sampler(networks.at(name)), moment, space) for name, weight in weights.items()]
    return torch.stack(images).sum(0) / sum(weights.values())


def _drawn(G: LatentSampler, moment: Moment, space: Workspace) -> Tensor:
    first, *others = moment.parts
    pose, total = pose_of(G, first.picture, space.directions, space.folder), first.weight
    for part in others:
        total += part.weight
        ends = [Keyframe(pose, 1), Keyframe(pose_of(G, part.picture, space.directions, space.folder), 1)]
        pose = through_keyframes(G, ends, "linear").pose(part.weight / total, 0)
    return draw_poses(G, [pose])
