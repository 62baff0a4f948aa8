"""A zip or a folder of pictures of one size, ready for training."""

import functools
import hashlib
import json
import zlib
from collections import Counter
from pathlib import Path

import numpy as np

from dnnlib.errors import SteadyGANError, describe_os_error
from dnnlib.garbage import collection_paused
from dnnlib.log import warn
from training.data.appearance import visible_background
from training.data.archives import Zip, is_npz, is_zip
from training.data.colour import WHITE
from training.data.containers import HIDDEN, Container, Folder
from training.data.decode import Header, channels_needed, decode, to_array
from training.data.formats import BadPictureError, attempt, decode_plain_png
from training.data.inspection import (
    HEAD_BYTES,
    check_picture,
    describe_sizes,
    extents,
    measure_scale,
    suitable_size,
    warn_of_losses,
)
from training.data.labels import Labels
from training.data.levels import Scale, own_scale
from training.data.listing import Listing, user_path
from training.data.manifest import bundled_labels, offers_labels, read_manifest
from training.data.shape import DataShape, PictureSet
from training.data.wording import collected_warnings, command_line, counted, listed, tally, with_progress

FULLY_READ_FOLDER_BYTES = 2 << 30  # of a larger folder, the fingerprint sees each file's size and both ends
_TRIAL_PICTURES, _TRIAL_PIXELS = 256, 16_000_000
_NEVER_PICTURES = {HIDDEN, "no extension", ".txt", ".md", ".json", ".jsonl", ".csv", ".tsv", ".xml", ".xmp", ".yaml"}


class Dataset(PictureSet):
    def __init__(self, listing: Listing, with_labels: bool) -> None:
        manifest = read_manifest(listing)
        headers, checksums = _scan(listing, converted=manifest.channels is not None)
        labels = bundled_labels(listing, manifest, range(len(headers)), None) if with_labels else None
        labels = labels and labels.settled(None)
        channels = manifest.channels or channels_needed(list(set(headers)), WHITE)
        shape = DataShape(*headers[0][:2], channels, *((labels.dim, labels.class_names) if labels else ()))
        self.has_labels = labels is not None if with_labels else bool(manifest.entries) or offers_labels(listing)
        self.path = listing.container.path
        self.name = self.path.name if isinstance(listing.container, Folder) else self.path.stem
        self.shape, self.labels = shape, labels.values if labels else None
        advice = f"To choose the range, convert them:\n  {_conversion(self.path, [])} --range={{range}}"
        self.scale = measure_scale(dict(enumerate(headers)), listing.contents, advice)
        self.fingerprint = _fingerprint(checksums, shape, labels, self.scale)
        self.ignored = listing.ignored  # files that are no pictures, counted by kind
        self.original_names = np.array(manifest.original_names(listing) or listing.names, object)
        self.pairs_by_position = manifest.pair_by_position
        self.crcs = checksums[:, 1].copy()
        self._container = listing.container
        self._members = np.array(listing.members, np.int64)
        self._deep_members = self._members[[header.depth != "plain" for header in headers]]
        self._crc_is_whole = np.full(len(self), _is_read_fully(listing))
        _check_losses(self, listing, headers)
        trials = min(len(self), _TRIAL_PICTURES, max(1, _TRIAL_PIXELS // (shape.width * shape.height)))
        for trial in range(trials):  # headers do not show every fault
            self.read(trial * len(self) // trials)

    @property
    def couples_pictures(self) -> bool:
        """This decodes the deep pictures."""
        each = extents(lambda members: map(self._container.read, members), self._deep_members.tolist())
        return any(own_scale(one).range_for(one.white) != self.scale.range_for(one.white) for one in each)

    def __len__(self) -> int:
        return len(self._members)

    def file_name(self, index: int) -> str:
        return self._container.names[self._members[index]]

    def read(self, index: int) -> np.ndarray:
        try:
            data = self._container.read(int(self._members[index]))
            if isinstance(self._container, Folder):  # a zip checks its members itself
                self._check_unchanged(index, data)
            pixels = decode_plain_png(data, self.shape.height, self.shape.width, self.shape.channels)
            if pixels is None:
                pixels = to_array(decode(data, self.shape.channels, scale=self.scale).image)
            if pixels.shape != (self.shape.height, self.shape.width, self.shape.channels):
                raise BadPictureError("its size is not that of the others")
        except BadPictureError as error:
            raise _unreadable(self.path, {self.file_name(index): error}) from None
        return pixels

    def _check_unchanged(self, index: int, data: bytes) -> None:
        """Of a large folder only each file's ends are known at first, and all of it once it has been read."""
        crc = zlib.crc32(data)
        if crc == self.crcs[index]:
            return
        ends = data[:HEAD_BYTES] + data[-HEAD_BYTES:]
        if not self._crc_is_whole[index] and zlib.crc32(ends) == self.crcs[index]:
            self.crcs[index], self._crc_is_whole[index] = crc, True
        elif crc != self.crcs[index]:  # another thread may just have stored it
            raise BadPictureError("it has changed since the data set was opened")


@collection_paused()  # listing makes a million objects and no cycles
def open_dataset(path: str | Path, labels: bool = True) -> Dataset:
    """Checks the pictures before a run starts. Without `labels`, a broken label file does no harm."""
    with collected_warnings() as notes:
        dataset = Dataset(Listing(_open_container(path)), labels)
    dataset.notes = tuple(notes)
    return dataset


def _check_losses(dataset: Dataset, listing: Listing, headers: list[Header]) -> None:
    if dataset.shape.channels != 4 and visible_background(dict(enumerate(headers)), listing.contents) != WHITE:
        raise SteadyGANError(
            f"The pictures in {dataset.path} are light artwork on transparency, which would vanish on white. "
            f"Give --time, or convert them, which chooses a darker background:\n  {_conversion(dataset.path, [])}"
        )
    alpha_advice = f"To keep it, convert the pictures:\n  {_conversion(dataset.path, ['--channels=4'])}"
    warn_of_losses(listing.names, headers, None if dataset.shape.channels == 4 else alpha_advice)
    if others := Counter({kind: count for kind, count in listing.ignored.items() if kind not in _NEVER_PICTURES}):
        warn(f"Some files in {dataset.path} are not read as pictures: {tally(others)}.")


def _is_read_fully(listing: Listing) -> bool:
    sizes = (listing.container.sizes[member] for member in listing.members)
    return isinstance(listing.container, Folder) and sum(sizes) <= FULLY_READ_FOLDER_BYTES


def _open_container(given: str | Path) -> Container:
    if not str(given):
        raise SteadyGANError("The path of the data set is empty. Name a zip or a folder of pictures.")
    path = user_path(given)
    try:
        if path.is_dir():
            return Folder(path)
        if not path.exists():
            raise SteadyGANError(f"The data set {path} does not exist. Name a zip or a folder of pictures.")
        if path.is_file() and is_zip(path) and not is_npz(archive := Zip(path)):
            return archive
    except OSError as error:
        raise SteadyGANError(f"Cannot read {describe_os_error(error)}") from None
    raise SteadyGANError(
        f"{path} is neither a zip nor a folder of pictures. If it is a film, or a tar, NumPy, IDX or Parquet file, "
        "convert it first:\n  " + _conversion(path, [])
    )


def _scan(listing: Listing, converted: bool) -> tuple[list[Header], np.ndarray]:
    """Each picture's header, and its size in bytes with a checksum."""
    container = listing.container
    sizes = [container.sizes[member] for member in listing.members]
    recorded = container.recorded_crcs() if isinstance(container, Zip) else None
    # The files of a zip that our tool wrote are equally long, so its index shows any that came later.
    alike = converted and recorded is not None and len(set(sizes)) == 1
    check = functools.partial(check_picture, container, read_all=_is_read_fully(listing))
    headers, crcs, bad = [], [], {}
    for member in with_progress("Checking", listing.members[:1] if alike else listing.members):
        if isinstance(result := attempt(check, member), BadPictureError):
            bad[container.names[member]] = result
        else:
            headers.append(result[0])
            crcs.append(result[1])
    if bad:
        raise _unreadable(container.path, bad)
    if len(set(shapes := [header[:2] for header in headers])) > 1:
        raise SteadyGANError(
            f"The pictures in {container.path} differ in size:{describe_sizes(listing.names, shapes)}\n"
            "Make a data set of one size, and use that:\n  "
            + _conversion(container.path, ["--resolution={}x{}".format(*suitable_size(shapes))])
        )
    checksums = np.column_stack([sizes, crcs if recorded is None else recorded[listing.members]])
    return headers * len(sizes) if alike else headers, checksums.astype("<i8")


def _fingerprint(checksums: np.ndarray, shape: DataShape, labels: Labels | None, scale: Scale) -> str:
    # Snapshots store this: a change here stops old runs from resuming. Renaming a class does not.
    digest = hashlib.sha256(json.dumps([shape.width, shape.height, shape.channels, shape.label_dim]).encode())
    digest.update(checksums.tobytes())
    if scale.found:  # a run that read these files at their stated depth saw other pictures
        digest.update(str(scale.found).encode())
    if labels is not None:
        digest.update(labels.values.astype(labels.values.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()[:32]


def _unreadable(path: Path, bad: dict[str, BadPictureError]) -> SteadyGANError:
    causes = [f"{name}: {error}" for name, error in bad.items()]
    return SteadyGANError(
        f"{counted(len(bad), 'picture')} in {path} cannot be read:{listed(causes)}\n"
        "Restore, replace or remove them, or make a data set without them:\n  "
        + _conversion(path, ["--skip-bad"])
        + "\nUnless they are restored as they were, resuming a run that has trained on them needs --accept-data."
    )


def _conversion(path: Path, flags: list[str]) -> str:
    return command_line("dataset", [f"--source={path}", f"--dest={path.stem}-converted.zip", *flags])
