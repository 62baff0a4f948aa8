"""What a conversion did, or what a data set holds, in words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dnnlib.log import warn
from training.data.dataset import Dataset, open_dataset
from training.data.shape import DataShape, is_trainable_size, nearest_trainable_size
from training.data.wording import counted, listed, printable, tally


@dataclass(frozen=True)
class Report:
    has_labels: bool
    summary: list[str]
    warnings: list[str]  # they have been shown


def warn_of(names: Sequence[str], remark: str, most: int = 5) -> None:
    if names:
        warn(f"{counted(len(names), 'picture')} {remark}:{listed(names, most)}")


def describe_contents(count: int, shape: DataShape, labels: np.ndarray | None, ignored: Counter[str]) -> list[str]:
    lines = [f"Data set: {counted(count, 'picture')} of {DataShape(shape.width, shape.height, shape.channels)}"]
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
    if ignored:
        lines.append(f"Ignored:  {counted(ignored.total(), 'other file')}: {tally(ignored)}")
    return lines


def describe_counts(used: int, left_out: Counter[str]) -> str:
    causes = f": {tally(left_out)}" if left_out else ""
    return f"Pictures: {used + left_out.total():,} found, {used:,} used, {left_out.total():,} left out{causes}"


def describe_fitting(transform: str | None, losses: Sequence[float]) -> str:
    """`losses` has, for each picture, the share of it that is cut off or of its canvas that is padding."""
    changed = [loss for loss in losses if loss >= 0.005]
    if not changed:
        return "Fitted:   every picture is whole, and keeps its shape"
    some, extent = counted(len(changed), "picture"), f"{np.mean(changed):.0%} on average and {max(changed):.0%} at most"
    if transform == "pad":
        return f"Fitted:   {some} padded, by {extent} of the area"
    if transform == "stretch":
        return f"Fitted:   {some} stretched, so that one side shrinks by {extent}"
    return f"Fitted:   {some} cropped about the centre, losing {extent}; --transform=pad keeps all"


def describe_changes(old_path: str | Path, new_path: str | Path) -> str:
    """How two converted sets differ, by their pictures' source names. Empty if they hold the same."""
    old, new = _contents(open_dataset(old_path)), _contents(open_dataset(new_path))
    both = [name for name in new if name in old]
    kinds = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "changed": [name for name in both if old[name][0] != new[name][0]],
        "labelled differently": [name for name in both if old[name][1] != new[name][1]],
    }
    parts = []
    for kind, names in kinds.items():
        if names:
            example = "such as " * (len(names) > 1) + printable(names[0])
            parts.append(f"{counted(len(names), 'picture was', 'pictures were')} {kind} ({example})")
    return ", ".join(parts)


def _contents(dataset: Dataset) -> dict[str, tuple[int, Any]]:
    """The checksum and the label of each picture."""
    labels: list[Any] = [None] * len(dataset) if dataset.labels is None else dataset.labels.tolist()
    if dataset.shape.class_names:
        labels = [dataset.shape.class_names[number] for number in labels]
    return dict(zip(dataset.original_names, zip(dataset.crcs.tolist(), labels, strict=True), strict=True))


def summarise(dataset: Dataset) -> list[str]:
    return describe_contents(len(dataset), dataset.shape, dataset.labels, dataset.ignored)


def describe(dataset: Dataset) -> str:
    for note in dataset.notes:
        warn(note)
    text = "\n  ".join([str(dataset.path), *summarise(dataset), f"Fingerprint: {dataset.fingerprint}"])
    if not is_trainable_size(*dataset.shape.size):
        width, height = nearest_trainable_size(*dataset.shape.size)
        text += f"\nThe trainer cannot take this size. The nearest that it can take is {width}x{height}."
    return text
