"""What a conversion did, or what a data set holds, in words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dnnlib.log import warn
from training.data.dataset import Dataset
from training.data.shape import DataShape, is_trainable_size, nearest_trainable_size
from training.data.wording import counted, listed, tally


class Report(NamedTuple):
    count: int
    has_labels: bool
    summary: list[str]
    warnings: list[str]  # they have been shown


def warn_of(names: Sequence[str], remark: str, most: int = 5) -> None:
    if names:
        warn(f"{counted(len(names), 'picture')} {remark}:{listed(names, most)}")


def describe_contents(count: int, shape: DataShape, labels: np.ndarray | None, ignored: Counter[str]) -> list[str]:
    lines = [f"Pictures: {count:,}, {DataShape(shape.width, shape.height, shape.channels)}"]
    if labels is None:
        lines.append("Labels:   none")
    elif labels.ndim == 2:
        lines.append(f"Labels:   vectors of {counted(shape.label_dim, 'number')}")
    else:
        sizes = np.bincount(labels, minlength=shape.label_dim).tolist()
        names = shape.class_names or [""] * shape.label_dim
        titles = [f"{number} = {name}" if name else str(number) for number, name in enumerate(names)]
        classes = tally(Counter(dict(zip(titles, sizes, strict=True))), most=20, by_count=False)
        lines.append(f"Labels:   {counted(shape.label_dim, 'class', 'classes')}: {classes}")
        if 0 in sizes:
            empty = counted(sizes.count(0), "class has", "classes have")
            lines.append(f"          {empty} no pictures; class numbers count from 0")
        for group in lookalike_names(shape.class_names)[:10]:
            warn(f"{' and '.join(map(repr, group))} look alike, but are separate classes.")
    if ignored:
        lines.append(f"Ignored:  {counted(ignored.total(), 'other file')}: {tally(ignored)}")
    return lines


def summarise(dataset: Dataset) -> list[str]:
    return describe_contents(len(dataset), dataset.shape, dataset.labels, dataset.ignored)


def describe(dataset: Dataset) -> str:
    for note in dataset.notes:
        warn(note)
    text = "\n  ".join([str(dataset.path), *summarise(dataset), f"Fingerprint: {dataset.fingerprint}"])
    if not is_trainable_size(*(size := (dataset.shape.width, dataset.shape.height))):
        width, height = nearest_trainable_size(*size)
        text += f"\nThe trainer cannot take this size. The nearest that it can take is {width}x{height}."
    return text


def lookalike_names(class_names: Sequence[str]) -> list[list[str]]:
    """Names that differ only in case, width or punctuation. They stay apart, since `a` and `A` may be meant."""
    groups: dict[str, list[str]] = {}
    for name in class_names:
        key = re.sub(r"[\s_.,-]", "", unicodedata.normalize("NFKC", name).casefold())
        groups.setdefault(key, []).append(name)
    return [group for group in groups.values() if len(group) > 1]
