"""Writing a data set so that nothing is lost: it is built aside, and moved into place once it is whole."""

import contextlib
import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dnnlib.errors import SteadyGANError, describe_os_error
from dnnlib.files import once_released
from training.data.containers import Folder
from training.data.formats import PNG_END, plain_png_start, png_chunk
from training.data.labels import Labels
from training.data.listing import CONVERTED_PICTURE, MANIFEST
from training.data.manifest import FORMAT_VERSION
from training.data.wording import listed

AddFile = Callable[[str, bytes], None]


class Destination:
    """A zip if `path` ends in `.zip`, and otherwise a folder."""

    def __init__(self, path: Path, source: Path, force: bool) -> None:
        self.path = Path(os.path.realpath(path))
        self._is_zip = path.suffix.lower() == ".zip"
        self._force = force
        self.home = self.path if self.path.is_dir() else self.path.parent  # a folder may be a mount point
        source = source.resolve()
        if self.path.exists() and any(self.path.samefile(place) for place in (source, *source.parents)):
            raise SteadyGANError(f"The destination {path} is the source, or contains it. Choose another --dest.")
        self._check_may_write()

    @contextlib.contextmanager
    def writer(self, scratch: Path) -> Iterator[AddFile]:
        """The destination changes only when the block ends without an error."""
        built = scratch / "new"
        with (zip_writer if self._is_zip else _folder_writer)(built) as add:
            yield add
        self._check_may_write()  # hours may have passed
        if self.path.is_dir():
            self._exchange_contents(built, scratch)
        else:
            once_released(built.replace, self.path)

    def _check_may_write(self) -> None:
        if not self.path.exists():
            return
        if not (self.path.is_file() if self._is_zip else self.path.is_dir()):
            raise SteadyGANError(
                f"{self.path} exists, and is not a {'file' if self._is_zip else 'folder'}. Choose another "
                "--dest: a name that ends in .zip gives a zip, and any other a folder."
            )
        if not self._is_zip:
            names = sorted(Folder(self.path).names)
            if foreign := [name for name in names if name != MANIFEST and not CONVERTED_PICTURE.fullmatch(name)]:
                raise SteadyGANError(
                    f"{self.path} holds files that are no part of a converted data set:{listed(foreign, 5)}\n"
                    "Even --force does not delete those. Choose another --dest."
                )
            if not names:
                return
        elif not self.path.stat().st_size:
            return
        if not self._force:
            raise SteadyGANError(f"{self.path} exists. Add --force to replace it, or choose another --dest.")

    def _exchange_contents(self, built: Path, scratch: Path) -> None:
        old = [entry for entry in self.path.iterdir() if re.fullmatch(rf"[0-9]{{5}}|{MANIFEST}", entry.name)]
        moves = [(entry, scratch / f"old-{entry.name}") for entry in old]
        moves += [(entry, self.path / entry.name) for entry in sorted(built.iterdir())]
        begun = []
        try:
            for origin, target in moves:
                begun.append((origin, target))
                once_released(origin.rename, target)
        except BaseException:
            for origin, target in reversed(begun):
                if not os.path.lexists(origin):
                    once_released(target.rename, origin)
            raise


@contextlib.contextmanager
def reporting_failure(destination: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SteadyGANError(f"Cannot write {destination}, which stays as it was: {describe_os_error(error)}") from None
    except MemoryError:
        raise SteadyGANError("Out of memory. Lower --resolution or --workers.") from None


@contextlib.contextmanager
def zip_writer(path: Path) -> Iterator[AddFile]:
    def add(name: str, data: bytes) -> None:
        info = zipfile.ZipInfo(name)  # dated 1980, so that the same input gives the same bytes
        info.create_system, info.external_attr = 3, 0o100644 << 16
        archive.writestr(info, data)

    with path.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            yield add
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def _folder_writer(path: Path) -> Iterator[AddFile]:
    def add(name: str, data: bytes) -> None:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)

    yield add


def encode_plain_png(pixels: np.ndarray) -> bytes:
    height, width, channels = pixels.shape
    rows = np.zeros((height, 1 + width * channels), np.uint8)  # each row begins with its filter, 0
    rows[:, 1:] = pixels.reshape(height, -1)
    return plain_png_start(height, width, channels) + png_chunk(b"IDAT", zlib.compress(rows.data, 0)) + PNG_END


def format_manifest(
    names: Sequence[str],
    labels: Labels | None,
    channels: int,
    source_names: Sequence[str] | None,
    by_position: bool = False,
) -> bytes:
    document: dict[str, Any] = {"labels": None}
    if labels is not None:
        document["labels"] = list(zip(names, labels.values.tolist(), strict=True))
        if labels.class_names:
            document["class_names"] = labels.class_names
    document["steadygan"] = {"version": FORMAT_VERSION, "channels": channels}
    if by_position:
        document["steadygan"]["pair_by_position"] = True
    if source_names is not None:
        document["steadygan"]["source_names"] = dict(zip(names, source_names, strict=True))
    return json.dumps(document).encode()
