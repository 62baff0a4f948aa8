"""What every source offers; picture files in a folder, a zip or a tar; and labels that are given apart from them."""

import abc
import bz2
import contextlib
import gzip
import io
import lzma
import re
import shutil
import tarfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from dnnlib.shared_file import SharedFile
from training.data.archives import DAMAGE, Archive, Place, link_target, member_path, reporting_damage, starts_with
from training.data.containers import Container
from training.data.convert.films import Film, open_film
from training.data.decode import Header, read_header
from training.data.formats import MAX_FILE_BYTES, BadPictureError, attempt
from training.data.inspection import measure_scale, member_header
from training.data.label_tables import holds_records, label_text, parse_table
from training.data.labels import Labels, PictureFinder, assign_labels, number_classes, tidy_name
from training.data.levels import Range, Scale
from training.data.listing import Listing
from training.data.manifest import bundled_labels, offers_labels, parse_manifest, read_manifest
from training.data.wording import counted, listed, with_progress

_SPLIT = re.compile(r"(train(ing)?|val(id|idation)?|test(ing)?|dev|eval)([ _-]?(set|data|images))?", re.IGNORECASE)
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}


class Source(abc.ABC):
    has_columns = False  # whether --label-column can choose among its own labels
    offers_labels = False  # whether it is meant to have labels, even if they cannot be read
    own_labels: Labels | None = None  # of all pictures, unless `labels` reads them when asked
    channels: int | None = None  # if it states them
    original_names: list[str] | None = None  # for the data set to keep, so that pictures can be paired by them
    range_advice = "To choose the range, give it as in --range={range}"
    alpha_advice = "--channels=4 keeps it, and --background chooses the colour."

    def __init__(self, names: list[str]) -> None:
        self.names = names  # one for each picture or film, in order
        self.wrapper = ""  # the folders that hold all pictures, as "a/b/"
        self.ignored: Counter[str] = Counter()
        self.films: dict[int, Film] = {}  # by index; `headers` finds them, and `contents` is not asked for them

    @abc.abstractmethod
    def contents(self, indices: Sequence[int]) -> Iterator[bytes | BadPictureError]:
        """The picture files at these ascending indices."""

    def headers(self, count: int) -> Iterator[Header | BadPictureError]:
        return (attempt(read_header, content) for content in self.contents(range(count)))

    def labels(self, indices: Sequence[int], column: str | None) -> Labels | None:
        """The labels that come with the source."""
        return self.own_labels and self.own_labels.select(indices)

    def choose_scale(self, headers: Mapping[int, Header], chosen: Range | None) -> Scale:
        """For decoding the pictures at these indices."""
        if chosen is None:
            return measure_scale(headers, self.contents, self.range_advice)
        plain = sum(header.depth == "plain" for header in headers.values())
        if plain == len(headers):
            raise SteadyGANError("--range is for float, signed, 16-bit and 32-bit pictures. These have 8 bits.")
        if plain:
            warn(f"--range does not apply to the {plain:,} of the pictures that have 8 bits.")
        return Scale(chosen)


class PictureFiles(Source):
    def __init__(self, container: Container, scratch: Path, with_films: bool) -> None:
        self._listing, self._scratch = Listing(container, with_films), scratch
        super().__init__(self._listing.names)
        self.wrapper, self.ignored = self._listing.wrapper, self._listing.ignored
        self.has_columns, self._manifest = bool(self._listing.metadata), read_manifest(self._listing)
        self.offers_labels = offers_labels(self._listing)
        self.channels, self.original_names = self._manifest.channels, self._manifest.original_names(self._listing)

    def contents(self, indices: Sequence[int]) -> Iterator[bytes | BadPictureError]:
        return self._listing.contents(indices)

    def headers(self, count: int) -> Iterator[Header | BadPictureError]:
        return (attempt(self._header, index) for index in range(count))

    def _header(self, index: int) -> Header:
        container, member = self._listing.container, self._listing.members[index]
        if member not in self._listing.films:
            return member_header(container, member)
        self.films[index] = open_film(container.on_disk(member, self._scratch / f"film-{index}"))
        return Header(*self.films[index].size, grey=False, transparent=False)

    def labels(self, indices: Sequence[int], column: str | None) -> Labels | None:
        return bundled_labels(self._listing, self._manifest, indices, column)


class Tar(Archive):
    """Members are copied to the file `spool` first, since a compressed tar can be read only in order."""

    def __init__(self, path: Path, spool: Path) -> None:
        super().__init__(path)
        files, links = {}, {}
        with reporting_damage(path), tarfile.open(path) as archive, spool.open("wb") as copy:
            compressed = not isinstance(archive.fileobj, io.BufferedReader)
            for info in with_progress("Unpacking", archive, unit=" files"):
                name = member_path(info.name)
                if info.issym() or info.islnk():
                    links[name] = link_target(name if info.issym() else "", info.linkname)
                elif info.isfile() and info.size > MAX_FILE_BYTES and compressed:
                    raise SteadyGANError(  # even to pass over it would mean to unpack it
                        f"{name} in {path} has {info.size:,} bytes, and the limit for one file is "
                        f"{MAX_FILE_BYTES:,}. Unpack the archive, and use the folder."
                    )
                elif info.isfile():
                    files[name] = Place(copy.tell() if compressed else info.offset_data, info.size)
                    if compressed and (content := archive.extractfile(info)):
                        shutil.copyfileobj(content, copy)
            _check_tar_end(archive)
        self._file = SharedFile(spool if compressed else path)
        self._file.open()
        self._index(files, links)

    def _read_part(self, member: int, start: int, count: int) -> bytes:
        place = self._place(member)
        return self._file.read(place.offset + start, min(count, place.size - start))


def _check_tar_end(archive: tarfile.TarFile) -> None:
    """tarfile takes a cut or a damaged header for the end, and stops before the compressor's checksum."""
    stream: Any = archive.fileobj
    if stream.tell() != archive.offset + tarfile.BLOCKSIZE:
        raise EOFError("its end is missing")
    while rest := stream.read(1 << 20):
        if rest.strip(b"\0"):
            raise EOFError("data follows what looks like its end")


def is_tar(path: Path) -> bool:
    """Raises for a compressed file that is damaged, since a tar that is cut short early looks like no tar at all."""
    with contextlib.suppress(*DAMAGE), tarfile.open(path) as archive:
        return archive.next() is not None
    for start, unpack in _UNPACKERS.items():
        if starts_with(path, start):
            with reporting_damage(path), unpack(path) as stream:
                stream.read(tarfile.RECORDSIZE)
    return False


def read_label_file(path: Path, column: str | None, source: Source, indices: Sequence[int]) -> Labels:
    if not path.is_file():
        raise SteadyGANError(f"There is no file {path}. --labels takes folders, none, or a CSV, JSON or JSONL file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise SteadyGANError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes for one file.")
    finder, origin = PictureFinder(source.names, ["", source.wrapper]), str(path)
    with label_text(path.read_bytes(), origin) as text:
        if path.suffix.lower() != ".json" or holds_records(text):
            return assign_labels(parse_table(text, finder, column, origin), finder, indices, origin)
        if column is not None:
            raise SteadyGANError(f"{path} has no columns. Leave out --label-column.")
        manifest = parse_manifest(text.encode(), origin)
        return assign_labels(manifest.entries, finder, indices, origin, manifest.class_names)


def labels_from_folders(pictures: Sequence[str], wrapper: str) -> Labels:
    """The class is the first folder in which the paths differ, past the folders of a split such as `train`."""
    inner = [name[len(wrapper) :] for name in pictures]
    if all(name.count("/") > 1 and _SPLIT.fullmatch(name.partition("/")[0]) for name in inner):
        inner = [name.partition("/")[2] for name in inner]
    if wrapper and not any("/" in name for name in inner):
        return number_classes([tidy_name(wrapper.split("/")[-2])] * len(pictures), "The source")
    if loose := [name for name, rest in zip(pictures, inner, strict=True) if "/" not in rest]:
        raise SteadyGANError(
            f"--labels=folders finds no class folder for {counted(len(loose), 'picture')}:{listed(loose)}\n"
            "Move each into the folder of its class."
        )
    return number_classes([tidy_name(name.partition("/")[0]) for name in inner], "The source")
