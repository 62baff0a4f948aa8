"""A data set as one run sees it: perhaps a subset, perhaps mirrored, with or without its labels, in endless orders."""

import dataclasses
import functools

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import generator
from training.data.shape import PictureSet


class TrainingSet:
    """With N pictures chosen and mirroring on, item N + i is picture i flipped."""

    def __init__(
        self,
        dataset: PictureSet,
        *,
        cond: bool = False,
        mirror: bool = False,
        subset: int | None = None,
        seed: int = 0,
    ) -> None:
        if cond and dataset.labels is None:
            raise SteadyGANError(
                f"--cond needs labels, and {dataset.path} has none. Give --cond=0, or convert the pictures "
                "with `steadygan dataset --labels=folders` or `--labels=FILE.csv`."
            )
        self.dataset, self.mirror = dataset, mirror
        self.shape = dataset.shape if cond else dataclasses.replace(dataset.shape, label_dim=0, class_names=())
        self.chosen = np.arange(len(dataset))
        if subset is not None:  # of accepted data that has shrunk, it takes all
            self.chosen = np.sort(np.random.RandomState(seed).permutation(len(dataset))[:subset])
        if (labels := self.raw_labels(np.arange(len(self.chosen)))) is not None and labels.ndim == 1:
            empty = np.setdiff1d(np.arange(self.shape.label_dim), labels).tolist()
            self.shape = dataclasses.replace(self.shape, empty_classes=tuple(empty))

    def __len__(self) -> int:
        return len(self.chosen) * (2 if self.mirror else 1)

    def span(self, second: bool = False) -> range:
        """The items of the only set, or of one of two unpaired sets."""
        start = self.dataset.second_start
        if start is None:
            return range(len(self))
        return range(start, len(self)) if second else range(start)

    def pictures(self, items: np.ndarray) -> np.ndarray:
        """uint8 [N, H, W, C]."""
        pictures = np.empty((len(items), self.shape.height, self.shape.width, self.shape.channels), np.uint8)
        for row, item in enumerate(items.tolist()):
            flipped, index = divmod(item, len(self.chosen))
            picture = self.dataset.read(int(self.chosen[index]))
            pictures[row] = picture[:, ::-1] if flipped else picture
        return pictures

    def raw_labels(self, items: np.ndarray) -> np.ndarray | None:
        """Class numbers [N] or vectors [N, label_dim]; None if the run is unconditional."""
        if self.dataset.labels is None or not self.shape.label_dim:
            return None
        return self.dataset.labels[self.chosen[items % len(self.chosen)]]

    def labels(self, items: np.ndarray) -> np.ndarray:
        """float32 [N, label_dim]; classes are one-hot."""
        raw = self.raw_labels(items)
        if raw is not None and raw.ndim == 2:
            return raw
        vectors = np.zeros((len(items), self.shape.label_dim), np.float32)
        if raw is not None:
            vectors[np.arange(len(items)), raw] = 1
        return vectors


def stream_items(seed: int, stream: str, size: int, start: int, count: int) -> np.ndarray:
    epochs, offsets = np.divmod(np.arange(start, start + count), size)
    items = np.empty(count, np.int64)
    for epoch in np.unique(epochs).tolist():
        here = epochs == epoch
        items[here] = _permutation(seed, stream, size, epoch)[offsets[here]]
    return items


@functools.lru_cache(maxsize=32)
def _permutation(seed: int, stream: str, size: int, epoch: int) -> np.ndarray:
    return generator(seed, "stream", stream, epoch).permutation(size)
