"""The two formats of `torch.save`. In both, the pickle refers by key to storages that lie outside it."""

import contextlib
import functools
import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.restricted_pickle.arrays import ARRAY_NAMES, DICT_CLASSES, STORAGE_TYPES, Storages, as_array, read_stream
from dnnlib.restricted_pickle.parser import PERSISTENT_ID, parse
from dnnlib.restricted_pickle.values import DamagedPickle, UnusualPickle, show

MOST_EXPANSION = 10  # torch.save compresses nothing, and weights that were zipped again hardly shrink
_NAMES = ARRAY_NAMES | {PERSISTENT_ID, *STORAGE_TYPES}
# RuntimeError is for encrypted members, and ValueError for offsets and names that make no sense.
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError, OSError


@dataclass(frozen=True)
class TorchFile:
    contents: Any
    storages: Storages

    def array(self, value: Any, what: str) -> np.ndarray:
        return as_array(value, what, self.storages)


@contextlib.contextmanager
def open_torch_file(path: Path, allowed: Collection[str]) -> Iterator[TorchFile]:
    """`allowed` names further classes, as for `parse`. Of a zip, only the storages that are asked for are read."""
    names = _NAMES | set(allowed)
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            with _reported_as_damage():
                archive = zipfile.ZipFile(file)
            yield _from_zip(archive, path.stat().st_size, names)
        else:
            data = path.read_bytes()
            yield TorchFile(*read_stream(memoryview(data), data, names))


def _from_zip(archive: zipfile.ZipFile, file_size: int, names: Collection[str]) -> TorchFile:
    members = {info.filename.partition("/")[2]: info for info in archive.infolist()}  # all are in one folder
    if sum(info.file_size for info in members.values()) > MOST_EXPANSION * file_size:
        raise SteadyGANError(f"It would unpack to over {MOST_EXPANSION} times its size, as no checkpoint does.")
    if "constants.pkl" in members:
        raise SteadyGANError("This is a TorchScript program. Give the checkpoint that it was made from.")

    @functools.cache
    def read(name: str) -> bytes:
        if name not in members:
            raise DamagedPickle(f"its archive lacks {show(name)}")
        if members[name].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack without bound
            raise UnusualPickle(f"{show(name)} is compressed in a way that PyTorch cannot read")
        with _reported_as_damage(), archive.open(members[name]) as member:
            return member.read(members[name].file_size)

    if "byteorder" in members and read("byteorder") != b"little":
        raise UnusualPickle("its numbers are not little-endian")
    return TorchFile(parse(read("data.pkl"), names, DICT_CLASSES)[0], lambda key: read(f"data/{key}"))


@contextlib.contextmanager
def _reported_as_damage() -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        raise DamagedPickle(f"its archive is cut short or garbled ({show(str(error))})") from None
