"""A command's input pictures: finding them, naming their results, and saying what will be done to them."""

import contextlib
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from dnnlib.errors import SteadyGANError
from training.data import formats
from training.data.containers import Folder
from training.data.decode import Header, read_header
from training.data.listing import Listing


def find_pictures(source: Path, outdir: Path) -> dict[Path, str]:
    """Each picture, and the name of its result without an ending. Where only the endings differ, they stay."""
    if not source.exists():
        raise SteadyGANError(f"{source} does not exist. Name a picture, or a folder of pictures.")
    if not source.is_dir():
        return {source: _stem(source.name)}
    within = outdir.resolve().is_relative_to(source.resolve())
    names = Listing(Folder(source, outdir.resolve() if within else None)).names
    uses = Counter(_folded(_stem(name)) for name in names)
    results = {name: _stem(name) if uses[_folded(_stem(name))] == 1 else name for name in names}
    owners: dict[str, str] = {}
    for name, result in results.items():
        if (owner := owners.setdefault(_folded(result), name)) != name:
            raise SteadyGANError(f"The results for {owner} and {name} could not be told apart by name. Rename one.")
    return {source / name: result for name, result in results.items()}


def _stem(name: str) -> str:
    suffix = formats.suffix_of(name)
    return name[: -len(suffix)] if formats.is_picture_suffix(suffix) else name


def _folded(name: str) -> str:
    """Many file systems tell neither case nor the forms of an accent apart."""
    return unicodedata.normalize("NFC", name).casefold()


def headers_of(paths: Iterable[Path]) -> dict[Path, Header]:
    """Of those that can be read. The others are reported when they are decoded."""
    headers = {}
    for path in paths:
        with contextlib.suppress(SteadyGANError, OSError):
            formats.check_file_size(path.stat().st_size)
            headers[path] = read_header(path.read_bytes())
    return headers


def announce_changes(
    headers: dict[Path, Header], channels: int, of_geometry: Callable[[Header], Collection[str]]
) -> None:
    """One line for each kind of change. `of_geometry` gives the words that follow "will be"."""
    changed = defaultdict(list)
    for path, header in headers.items():
        for change in (*_of_colour(header, channels), *of_geometry(header)):
            changed[change].append(path)
    for change, (first, *others) in changed.items():
        subject = f"{first} and {len(others):,} more" if others else first
        print(f"Note: {subject} will be {change}.", file=sys.stderr, flush=True)


def _of_colour(header: Header, channels: int) -> Iterator[str]:
    if header.transparent and channels != 4:
        yield "flattened onto white where transparent, since the network has no alpha channel"
    if header.more_frames:
        yield "read from the first frame only"
    if not header.grey and channels == 1:
        yield "turned grey, since the network has no colour"
