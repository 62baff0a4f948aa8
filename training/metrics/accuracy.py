"""The classification accuracy score: a classifier learns from generated pictures, and is tested on real ones."""

import contextlib
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dnnlib.accumulation import groups_of
from dnnlib.devices import Placement
from dnnlib.distributed.group import ProcessGroup
from dnnlib.switches import tuned
from training.data.shape import DataShape, PictureSet
from training.data.training_set import TrainingSet
from training.engine.config import DataConfig, TrainingConfig
from training.engine.step import Stepper
from training.inference.sampling import to_images
from training.recipes.classifier import Classifier, ClassifierConfig

METHOD = "classifier-1"  # count it up when the same pictures would give another score
BATCH, EPOCHS = 64, 8
LARGEST_SIDE = 64


def reduced(pixels: np.ndarray, shape: DataShape) -> Tensor:
    """uint8 [N, H, W, C] at the data's size, or smaller where that would not fit in memory."""
    scale = min(1.0, LARGEST_SIDE / max(shape.width, shape.height))
    size = max(1, round(shape.height * scale)), max(1, round(shape.width * scale))
    images = F.interpolate(torch.from_numpy(pixels).permute(0, 3, 1, 2).float(), size, mode="area")
    return images.round().to(torch.uint8).permute(0, 2, 3, 1)


class _Generated(PictureSet):
    def __init__(self, pixels: np.ndarray, classes: int) -> None:
        count, height, width, channels = pixels.shape
        self.path, self.name, self.fingerprint = Path(), "generated", ""
        self.shape, self.labels = DataShape(width, height, channels, classes), np.arange(count) % classes
        self._pixels = pixels

    def __len__(self) -> int:
        return len(self._pixels)

    def read(self, index: int) -> np.ndarray:
        return self._pixels[index]


def accuracy_score(generated: Tensor, data: TrainingSet, items: np.ndarray, device: torch.device) -> float:
    """generated: `reduced` pictures whose classes take turns. The share of the real `items` that is put right."""
    fakes = TrainingSet(_Generated(generated.numpy(), data.shape.label_dim), cond=True)
    right = 0
    with tuned(device, deterministic=True, autotune=False, tf32="none"):
        classifier = _trained_on(fakes, Placement(device))
        for rows in groups_of(range(len(items)), BATCH):
            pixels = reduced(data.pictures(items[rows]), data.shape).numpy()
            guesses = classifier.network(to_images(pixels, device)).argmax(1).cpu().numpy()
            right += int((guesses == data.raw_labels(items[rows])).sum())
    return right / len(items)


def _trained_on(data: TrainingSet, placement: Placement) -> Classifier:
    training = TrainingConfig(batch=BATCH, kimg=EPOCHS * len(data) / 1000)
    recipe = Classifier(ClassifierConfig(training, DataConfig(cond=True)), data.shape, placement)
    recipe.initialise()
    with contextlib.closing(Stepper(recipe, data, training.seed, placement, ProcessGroup())) as stepper:
        while stepper.progress.images < training.total_images:
            stepper.step()
    return recipe
