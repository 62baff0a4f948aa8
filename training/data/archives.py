"""Zip files, and what tar files share with them. Nothing is ever extracted under a name that the archive chose."""

import contextlib
import functools
import io
import lzma
import os
import posixpath
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.shared_file import SharedFile
from training.data.containers import HIDDEN, HIDDEN_START, Container
from training.data.formats import BadPictureError

DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, struct.error)
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_LONGEST_LINK_CHAIN = 8
_CHUNK = 1 << 20


def starts_with(path: Path, start: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(start)) == start


def is_zip(path: Path) -> bool:
    return starts_with(path, b"PK") or path.suffix.lower() == ".zip" or zipfile.is_zipfile(path)


def is_npz(container: Container) -> bool:
    return (
        isinstance(container, Zip)
        and bool(container.names)
        and all(name.endswith(".npy") and "/" not in name for name in container.names)
        and (container.path.suffix.lower() != ".zip" or len(container.names) == 1)
    )


class Place(NamedTuple):
    offset: int  # -1 for a link whose target is not in the archive
    size: int
    packed_size: int = 0
    method: int = zipfile.ZIP_STORED
    flags: int = 0
    crc: int = 0


class Archive(Container):
    def _index(self, files: dict[str, Place], links: dict[str, str]) -> None:
        _follow_links(files, links)
        places = []
        hidden = set()
        for name, place in files.items():
            if start := HIDDEN_START.match(name):
                hidden.add(start[0])  # a folder counts once, as on disk
            else:
                self._add(name, place.size)
                places.append(place)
        if hidden:
            self.ignored[HIDDEN] = len(hidden)
        self._places = np.array(places, np.int64)  # an array stays shared between forked loaders

    def on_disk(self, member: int, spare: Path) -> Path:
        with spare.open("wb") as copy, reporting_damage(self.path):
            copy.writelines(self._chunks(member))
        return spare

    def _chunks(self, member: int) -> Iterator[bytes]:
        return (self.read_part(member, start, _CHUNK) for start in range(0, self._place(member).size, _CHUNK))

    def _place(self, member: int) -> Place:
        place = Place(*self._places[member].tolist())
        if place.offset < 0:
            raise BadPictureError("it is a link to something outside the archive")
        return place


class Zip(Archive):
    """`zipfile` reads the index, once. A `ZipFile` in each loader worker would cost a kilobyte for each member."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = SharedFile(path)
        self._file.open()
        self._stamp = stamp_of(path)
        if self._file.read(0, 2) != b"PK" and not zipfile.is_zipfile(path):
            cause = "is no zip, whatever its name says" if self._stamp[0] else "is empty"
            raise SteadyGANError(f"{path} {cause}. If it was downloaded, check that the download worked.")
        files, links = {}, {}
        with reporting_damage(path), zipfile.ZipFile(path) as archive:
            for info in archive.infolist():
                name = _zip_name(info)
                if name.endswith("/"):
                    continue
                if info.flag_bits & _ENCRYPTED:
                    raise SteadyGANError(f"{path} is protected by a password. Unpack it, and use the folder.")
                name = member_path(name)
                if stat.S_ISLNK(info.external_attr >> 16) and info.file_size < 4096:
                    links[name] = link_target(name, os.fsdecode(archive.read(info)))
                else:
                    packing = info.compress_size, info.compress_type, info.flag_bits
                    files[name] = Place(info.header_offset, info.file_size, *packing, info.CRC)
        self._index(files, links)

    def is_seekable(self, member: int) -> bool:
        return self._place(member).method == zipfile.ZIP_STORED

    def recorded_crcs(self) -> np.ndarray:
        """The CRC-32 of each file, which is known without reading it."""
        return self._places[:, Place._fields.index("crc")]

    def _read_part(self, member: int, start: int, count: int) -> bytes:
        place = self._place(member)
        try:
            offset = self._start_of(place)
            if place.method == zipfile.ZIP_STORED:
                data = self._file.read(offset + start, min(count, place.size - start))
            else:
                data = self._unpack(place, offset, start + count)[start:]
            if start == 0 and count >= place.size and zlib.crc32(data) != place.crc:
                raise zipfile.BadZipFile("wrong checksum")
        except DAMAGE as error:
            if stamp_of(self.path) != self._stamp:
                raise BadPictureError("the zip has changed since it was opened") from None
            raise BadPictureError(f"the zip is damaged there ({error})") from None
        except NotImplementedError:
            raise SteadyGANError(
                f"{self.path} uses a compression that Python cannot read "
                f"({zipfile.compressor_names.get(place.method, place.method)}). "  # type: ignore[attr-defined]
                "Unpack it, and use the folder."
            ) from None
        return data

    def _unpack(self, place: Place, offset: int, count: int) -> bytes:
        # A start needs only a start of the packed bytes, though bzip2 needs a whole block of them.
        enough = 2 * count + (4096 if place.method == zipfile.ZIP_DEFLATED else 1 << 20)
        packed = self._file.read(offset, min(place.packed_size, enough))
        with _unpacker(place, io.BytesIO(packed)) as stream:
            return stream.read(count)

    def _chunks(self, member: int) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(self._start_of(place := self._place(member)))
            yield from iter(functools.partial(_unpacker(place, file).read, _CHUNK), b"")

    def _start_of(self, place: Place) -> int:
        magic, name_size, extra_size = _LOCAL_HEADER.unpack(self._file.read(place.offset, _LOCAL_HEADER.size))
        if magic != b"PK\x03\x04":
            raise zipfile.BadZipFile("no file begins where its index says")
        return place.offset + _LOCAL_HEADER.size + name_size + extra_size


def _unpacker(place: Place, packed: BinaryIO) -> zipfile.ZipExtFile:
    info = zipfile.ZipInfo("member")
    info.compress_type, info.flag_bits, info.CRC = place.method, place.flags, place.crc
    info.compress_size, info.file_size = place.packed_size, place.size
    return zipfile.ZipExtFile(packed, "r", info)


def stamp_of(path: Path) -> list[int]:
    """It changes when the file is written."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


@contextlib.contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, OSError, UnicodeDecodeError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno:  # gzip and bz2 report damage with no number
            raise
        if isinstance(error, NotImplementedError) or "multiple disks" in str(error):
            raise SteadyGANError(f"Python cannot read {path} ({error}). Unpack it, and use the folder.") from None
        raise SteadyGANError(f"{path} is truncated or damaged ({error}). Copy or download it again.") from None


def _zip_name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not name.isascii() and not info.flag_bits & _UTF8_NAME:
        with contextlib.suppress(UnicodeError):  # macOS and many Unix tools write UTF-8 without saying so
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def member_path(name: str) -> str:
    if name.startswith((".", "/")) or "/." in name or "//" in name:
        return "/".join(part for part in name.split("/") if part not in ("", ".", ".."))
    return name


def link_target(name: str, target: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(name), target))


def _follow_links(files: dict[str, Place], links: dict[str, str]) -> None:
    """Enter each link as the file, or the files of the folder, that it leads to."""
    folder_links = []
    for name, target in links.items():
        for _ in range(_LONGEST_LINK_CHAIN):
            target = links.get(target, target)
        if target in files:
            files[name] = files[target]
        elif target != "." and not name.startswith(f"{target}/"):
            folder_links.append((name, target))
    if not folder_links:
        return
    contents: dict[str, list[str]] = {target: [] for _, target in folder_links}
    for name in files:
        folder = name
        while folder := folder.rpartition("/")[0]:
            if folder in contents:
                contents[folder].append(name)
    for name, target in folder_links:
        files.update({name + inner[len(target) :]: files[inner] for inner in contents[target]})
        if not contents[target]:
            files[name] = Place(-1, 0)
