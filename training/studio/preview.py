"""Pictures for the screen. They have the canvas's shape, and the browser does any enlarging."""

import numpy as np
from torch import Tensor

from training.inference.edit.pose import draw_poses
from training.inference.sampling import to_canvas
from training.inference.video.film import Shot
from training.networks.interfaces import LatentSampler


def previewed(image: Tensor, size: tuple[int, int] | None) -> np.ndarray:
    """[1, C, H, W] to uint8 [H, W, C]."""
    if size:
        scale = min(1, image.shape[3] / size[0], image.shape[2] / size[1])
        size = max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)
    return next(to_canvas(image, size))


def image_of_shot(G: LatentSampler, shot: Shot) -> Tensor:
    image = draw_poses(G, [shot.pose])
    return image.lerp(draw_poses(G, [shot.fade]), shot.share) if shot.fade else image
