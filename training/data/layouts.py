"""What `--data` and `--data-b` hold, which depends on the recipe."""

import dataclasses
import hashlib
import posixpath
from pathlib import Path
from typing import Literal

import numpy as np

from dnnlib.errors import SteadyGANError
from training.data.dataset import Dataset, open_dataset
from training.data.decode import picture_file, read_header, read_picture
from training.data.inspection import measure_scale, warn_of_losses
from training.data.listing import is_numbered, user_path
from training.data.shape import DataShape, PictureSet
from training.data.wording import collected_warnings, listed

Layout = Literal["pictures", "one picture", "pairs", "two sets"]


def open_layout(layout: Layout, path: str, second_path: str | None, labels: bool, flag: str = "--data") -> PictureSet:
    if second_path is not None and layout in ("pictures", "one picture"):
        raise SteadyGANError(f"{flag}-b does not apply to this recipe, which reads one data set.")
    if layout == "one picture":
        return OnePicture(user_path(path))
    if layout == "two sets" and second_path is None:
        raise SteadyGANError(f"This recipe translates between two data sets. Name the second with {flag}-b.")
    first = open_dataset(path, labels=labels)
    if second_path is not None:
        return (Pairs if layout == "pairs" else TwoSets)(first, open_dataset(second_path, labels=False))
    if layout == "pairs" and first.shape.width % 2:
        raise SteadyGANError(
            f"The pictures in {first.path} are {first.shape.width} pixels wide, so they are no side-by-side pairs. "
            f"For two matching folders, add {flag}-b."
        )
    if layout == "pairs":
        first.notes += (
            f"Each picture in {first.path} is taken for a pair, side by side, with halves of "
            f"{first.shape.width // 2}x{first.shape.height}. For two matching folders, add {flag}-b.",
        )
    return first


class OnePicture(PictureSet):
    def __init__(self, path: Path) -> None:
        if path.is_dir() or path.suffix.lower() == ".zip":
            raise SteadyGANError(f"This recipe learns from one picture. Name a picture file, not {path}.")
        self._pixels = read_picture(path)
        height, width, channels = self._pixels.shape
        self.path, self.name, self.shape = path.absolute(), path.stem, DataShape(width, height, channels)
        self.fingerprint = _digest(str(self.shape).encode() + self._pixels.tobytes())
        with picture_file(path) as data, collected_warnings() as notes:
            header = read_header(data)
            measure_scale({0: header}, lambda _: [data], "To choose the range, save it with 8 bits.")
            warn_of_losses([path.name], [header], "For another colour, flatten it first.")
        self.notes = tuple(notes)

    def __len__(self) -> int:
        return 1

    def read(self, index: int) -> np.ndarray:
        return self._pixels


class _Joined(PictureSet):
    """Two sets of one size. If only one is grey, it is read as colour."""

    def __init__(self, first: Dataset, second: Dataset) -> None:
        if first.shape.size != second.shape.size or {first.shape.channels, second.shape.channels} in ({1, 4}, {3, 4}):
            raise SteadyGANError(
                f"{first.path} holds {first.shape} and {second.path} holds {second.shape}. "
                "Convert both with the same `steadygan dataset --resolution` and --channels."
            )
        self._first, self._second = first, second
        self.path, self.second_path, self.name = first.path, second.path, f"{first.name}-{second.name}"
        self.shape = DataShape(*first.shape.size, max(first.shape.channels, second.shape.channels))
        self.fingerprint = _digest(f"{first.fingerprint} {second.fingerprint}".encode())
        for part in (first, second):
            self.notes += tuple(note if str(part.path) in note else f"In {part.path}: {note}" for note in part.notes)
        if first.shape.channels != second.shape.channels:
            grey = first if first.shape.channels == 1 else second
            self.notes += (f"{grey.path} is grey, and is read as RGB like the other set.",)

    def _read(self, part: Dataset, index: int) -> np.ndarray:
        return part.read(index).repeat(self.shape.channels // part.shape.channels, 2)


class TwoSets(_Joined):
    """The second set's pictures follow the first's."""

    def __init__(self, first: Dataset, second: Dataset) -> None:
        super().__init__(first, second)
        self.second_start = len(first)

    def __len__(self) -> int:
        return len(self._first) + len(self._second)

    def read(self, index: int) -> np.ndarray:
        count = len(self._first)
        return self._read(self._first, index) if index < count else self._read(self._second, index - count)


class Pairs(_Joined):
    """Files of the same name, side by side: the first set's on the left."""

    def __init__(self, first: Dataset, second: Dataset) -> None:
        super().__init__(first, second)
        self.shape = dataclasses.replace(self.shape, width=2 * self.shape.width)
        by_position = first.pairs_by_position or second.pairs_by_position
        self._partners = np.array((_partners_by_position if by_position else _partners_by_name)(first, second))
        self.fingerprint = _digest(self.fingerprint.encode() + self._partners.astype("<i8").tobytes())

    def __len__(self) -> int:
        return len(self._first)

    def read(self, index: int) -> np.ndarray:
        halves = self._read(self._first, index), self._read(self._second, int(self._partners[index]))
        return np.concatenate(halves, 1)


def _partners_by_name(first: Dataset, second: Dataset) -> list[int]:
    left, right = _indices_by_stem(first), _indices_by_stem(second)
    by_order = "If both are in the same order, convert one of them with `steadygan dataset --pair-by-position`."
    if nameless := [part for part in (first, second) if is_numbered(part.original_names)]:
        raise SteadyGANError(f"The pictures in {nameless[0].path} have numbers, and no names to pair by. {by_order}")
    for own, other, holder, lacking in ((left, right, first, second), (right, left, second, first)):
        if alone := [holder.original_names[index] for stem, index in own.items() if stem not in other]:
            raise SteadyGANError(
                f"{len(alone)} of the pictures in {holder.path} have no partner of the same name in "
                f"{lacking.path}:{listed(alone, 5)}" + f"\n{by_order}" * (len(alone) == len(own))
            )
    return [right[stem] for stem in left]


def _partners_by_position(first: Dataset, second: Dataset) -> list[int]:
    """A converted picture's number is its place in the source, so a picture that was skipped shifts no pair."""
    stored = [[part.file_name(index) for index in range(len(part))] for part in (first, second)]
    places = [[name[-12:] for name in names] if all(map(is_numbered, stored)) else len(names) for names in stored]
    if places[0] != places[1]:
        raise SteadyGANError(
            f"{first.path} and {second.path} cannot be paired by position, since one lacks pictures that the other "
            f"has: they hold {len(first):,} and {len(second):,}."
        )
    return list(range(len(first)))


def _indices_by_stem(dataset: Dataset) -> dict[str, int]:
    """Endings may differ, as with photographs in JPEG and their label maps in PNG."""
    indices: dict[str, int] = {}
    for index, name in enumerate(dataset.original_names):
        earlier = indices.setdefault(posixpath.splitext(name)[0], index)
        if earlier != index:
            raise SteadyGANError(
                f"{dataset.original_names[earlier]} and {name} in {dataset.path} differ only in "
                "their endings, so their partner is unclear. Rename or remove one."
            )
    return indices


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
