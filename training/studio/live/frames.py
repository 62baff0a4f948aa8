"""Drawing a moment of a performance, as it happens and again for its film."""

from collections import defaultdict

import numpy as np

from training.inference.edit.pose import Keyframe, latent_sampler, pose_of
from training.inference.video.film import Film, Shot
from training.inference.video.keyframes import through_keyframes
from training.networks.interfaces import LatentSampler
from training.studio.live.performance import Moment
from training.studio.networks import Networks
from training.studio.workspace import Workspace


def frame_of(moment: Moment, networks: Networks, space: Workspace) -> np.ndarray:
    """uint8 [H, W, C]. Pictures blend as keyframes do. Two generators have nothing in between, so they dissolve."""
    weights: dict[str, float] = defaultdict(float)
    for part in moment.parts:
        weights[part.snapshot] += part.weight
    frames = [_drawn(latent_sampler(networks.at(snapshot)), moment, space) for snapshot in weights]
    if len(frames) == 1:
        return frames[0]
    return np.average(frames, axis=0, weights=list(weights.values())).round().astype(np.uint8)


def _drawn(G: LatentSampler, moment: Moment, space: Workspace) -> np.ndarray:
    first, *others = moment.parts
    shot, total = Shot(pose_of(G, first.picture, space.directions, space.folder)), first.weight
    for part in others:
        total += part.weight
        ends = [Keyframe(shot.pose, 1), Keyframe(pose_of(G, part.picture, space.directions, space.folder), 1)]
        shot = through_keyframes(G, ends, "linear").shot(part.weight / total, 0)
    return Film(G, 1, lambda _frame, _cell: shot).draw([0])[0]
