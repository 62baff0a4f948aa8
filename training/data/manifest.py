"""What lies among the pictures: `dataset.json`, as docs/datasets.md specifies it, or Hugging Face's metadata."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from training.data.colour import MODE_OF_CHANNELS
from training.data.formats import BadPictureError
from training.data.label_tables import label_text, parse_table
from training.data.labels import Labels, PictureFinder, assign_labels, tidy_name
from training.data.listing import Listing, is_numbered

FORMAT_VERSION = 1
_EXAMPLE = '{"labels": [["cats/1.png", 0], ["dogs/2.png", 1]]}'
_LABEL_COLUMN = "label"  # Hugging Face's; any other may as well hold captions or boxes
_LABEL_TITLE = re.compile(rb'(^|[,;\t"])label([,;\t"\r]|$)', re.IGNORECASE)


class _NewerFormatError(SteadyGANError):
    """Unlike a broken label, this stops even those who use no labels."""


@dataclass(frozen=True)
class Manifest:
    origin: str = ""
    entries: Sequence[tuple[str, Any]] = ()  # path and label
    class_names: tuple[str, ...] = ()
    channels: int | None = None
    source_names: Mapping[str, str] = field(default_factory=dict)  # what each picture was called before conversion
    pair_by_position: bool = False
    fault: str = ""  # why it cannot be read, which matters only to those who want its labels

    def original_names(self, listing: Listing) -> list[str] | None:
        """Before any conversion, and without the folders that hold all pictures. None if they are mere numbers."""
        if not is_numbered(listing.names):
            return [unicodedata.normalize("NFC", name.removeprefix(listing.wrapper)) for name in listing.names]
        names = [self.source_names.get(name.removeprefix(listing.manifest_folder), "") for name in listing.names]
        return names if all(names) else None


class _Object(list[tuple[str, Any]]):
    """A JSON object as its pairs, because a dict would hide a picture that is labelled twice."""


def read_manifest(listing: Listing) -> Manifest:
    if listing.manifest is None:
        return Manifest()
    try:
        data, origin = _read_file(listing, listing.manifest)
        if not data.isascii():  # the ones that tools write are, and may be large
            with label_text(data, origin) as text:
                data = text.encode()
        return parse_manifest(data, origin)
    except _NewerFormatError:
        raise
    except SteadyGANError as error:
        return Manifest(fault=str(error))


def _read_file(listing: Listing, member: int) -> tuple[bytes, str]:
    """Its bytes, and its path for messages."""
    origin = str(listing.container.path / listing.container.names[member])
    try:
        return listing.container.read(member), origin
    except BadPictureError as error:
        raise SteadyGANError(f"Cannot read {origin}: {error}.") from None


def parse_manifest(data: bytes, origin: str) -> Manifest:
    try:
        document = json.loads(data, object_pairs_hook=_Object)
    except (ValueError, RecursionError) as error:
        cause = error if data.strip() else "it is empty"
        raise SteadyGANError(f"{origin} is not valid JSON ({cause}). It should look like {_EXAMPLE}") from None
    if not isinstance(document, _Object) or "labels" not in dict(document):
        raise SteadyGANError(f'{origin} has no "labels". It should look like {_EXAMPLE}')
    if sum(key == "labels" for key, _ in document) > 1:
        raise SteadyGANError(f'{origin} has "labels" twice. Merge the two lists.')
    fields = dict(document)
    ours = dict(fields["steadygan"]) if isinstance(fields.get("steadygan"), _Object) else {}
    if ours.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise _NewerFormatError(f"{origin} is of format version {ours['version']}. Update SteadyGAN to read it.")
    channels = ours.get("channels")
    if channels is not None and (type(channels) is not int or channels not in MODE_OF_CHANNELS):
        raise SteadyGANError(f'{origin}: "channels" must be 1, 3 or 4, not {channels!r}.')
    entries, class_names = _entries(fields["labels"], origin), _class_names(fields.get("class_names"), origin)
    pairs = ours["source_names"] if isinstance(ours.get("source_names"), _Object) else []
    names = {path: name for path, name in pairs if type(name) is str}
    return Manifest(origin, entries, class_names, channels, names, ours.get("pair_by_position") is True)


def _entries(labels: Any, origin: str) -> Sequence[tuple[str, Any]]:
    if labels is None or isinstance(labels, _Object):
        return labels or ()
    for entry in labels if isinstance(labels, list) else [None]:
        if type(entry) is not list or len(entry) != 2 or not isinstance(entry[0], str):
            found = f", but one is {entry!r:.80}" if isinstance(labels, list) else ""
            raise SteadyGANError(
                f'{origin}: "labels" must be a list of [path, label] pairs{found}. It should look like {_EXAMPLE}'
            )
    return labels


def _class_names(names: Any, origin: str) -> tuple[str, ...]:
    if names is None:
        return ()
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        tidied = tuple(map(tidy_name, names))
        if len(set(tidied)) == len(tidied):
            return tidied
    raise SteadyGANError(f'{origin}: "class_names" must be a list of different names, such as ["cat", "dog"].')


def offers_labels(listing: Listing) -> bool:
    """Judged by the first line of one file, which has the titles."""
    for member in listing.metadata.values():
        with contextlib.suppress(BadPictureError):
            return _LABEL_TITLE.search(listing.container.read_part(member, 0, 1 << 16).partition(b"\n")[0]) is not None
    return False


def bundled_labels(listing: Listing, manifest: Manifest, indices: Sequence[int], column: str | None) -> Labels | None:
    """Without a `column`, `dataset.json` comes first, and the metadata's faults are only warnings: nobody named it."""
    if manifest.fault and column is None:
        raise SteadyGANError(manifest.fault)
    if manifest.entries and column is None:
        finder = PictureFinder(listing.names, [listing.manifest_folder, "", listing.wrapper])
        return assign_labels(manifest.entries, finder, indices, manifest.origin, manifest.class_names)
    try:
        return _read_metadata(listing, indices, column or _LABEL_COLUMN) if listing.metadata else None
    except SteadyGANError as error:
        if column is not None:
            raise
        warn(f"No labels were taken from the metadata. {error}")
        return None


def _read_metadata(listing: Listing, indices: Sequence[int], column: str) -> Labels:
    """Each split has a file of its own, whose paths begin at its folder."""
    entries: list[tuple[str, Any]] = []
    for folder, member in listing.metadata.items():
        data, origin = _read_file(listing, member)
        finder = PictureFinder([name for name in listing.names if name.startswith(folder)], [folder])
        with label_text(data, origin) as text:
            rows = parse_table(text, finder, column, origin) if finder.pictures else []
        for written, label in rows:
            match = finder.find(written)
            entries.append((finder.pictures[match.picture] if match and match.picture >= 0 else written, label))
    if len(listing.metadata) > 1:
        origin = f"The metadata in {listing.container.path}"
    return assign_labels(entries, PictureFinder(listing.names), indices, origin)
