"""Noise on the feature maps that a critic's heads judge, as strong as it must be to keep them unsure.

Against heads that win outright, G tends to draw the same blemish into most pictures.
"""

from collections.abc import Sequence

from torch import Tensor

from dnnlib.randomness import Drawn, Draws, Inputs, Noise
from training.augment.augmentation import Augmentation, AugmentConfig
from training.augment.diffaugment import DiffAugmentConfig

ADAPTATION = AugmentConfig(target=0.7, speed_kimg=16)
PICTURES = 3  # of a sample: a real one and two fakes


class FeatureNoise(Augmentation):
    """ADA's p is the share of the `strongest` deviation."""

    def __init__(self, strongest: float, shapes: Sequence[tuple[int, int, int]]) -> None:
        super().__init__(ADAPTATION, DiffAugmentConfig())
        self.strongest, self.shapes = strongest, shapes

    def draw_noise(self, draws: Draws) -> Drawn:
        noises = {str(index): Noise((PICTURES, *shape)) for index, shape in enumerate(self.shapes)}
        return {"level": draws.uniform("level", 1, 1, 1) * self.probability * self.strongest, **noises}


def add_noise(maps: Sequence[Tensor], drawn: Inputs) -> Sequence[Tensor]:
    """maps: [PICTURES × N, C, H, W], with all samples' first picture first. Without draws, it changes nothing."""
    if not drawn:
        return maps
    levels = drawn["level"].repeat(PICTURES, 1, 1, 1)
    return [x.addcmul(drawn[str(index)].transpose(0, 1).flatten(0, 1), levels) for index, x in enumerate(maps)]
