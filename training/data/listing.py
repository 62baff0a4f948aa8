"""The pictures of a folder or an archive, in one order whichever of the two it is, and without our own output."""

import contextlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from dnnlib import options
from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from training.data import formats
from training.data.containers import Container
from training.data.formats import BadPictureError
from training.data.wording import listed, tally

_METADATA = ("metadata.csv", "metadata.jsonl")  # as in a Hugging Face image folder
_LIVE_PHOTO_BYTES = 10 << 20
MANIFEST = "dataset.json"
RUN_MARK = "training_options.json"  # every run's folder has one
CONVERTED_PICTURE = re.compile(r"[0-9]{5}/img[0-9]{8}\.png")


def user_path(given: str | Path) -> Path:
    """Absolute, with `~` expanded. A link keeps its name, unless `..` needs it resolved."""
    path = options.user_path(given).absolute()
    return path.resolve() if ".." in path.parts else path


class Listing:
    """Our own output is left out, unless it has the only pictures."""

    def __init__(self, container: Container, with_films: bool = False) -> None:
        self.container, self._with_films = container, with_films
        self.films: set[int] = set()  # among the members
        runs, converted = _own_folders(container)
        for own in dict.fromkeys([(*runs, *converted), tuple(runs), ()]):
            self.members, others = self._sort_out(without=own)
            if self.members:
                break
        if own:
            warn(f"SteadyGAN's own output in {container.path} is not read:{listed(sorted(own), 3)}")
        self.ignored: Counter[str] = container.ignored.copy()
        self.metadata: dict[str, int] = {}  # by folder
        manifests = {}
        for member in others:
            name = container.names[member]
            leaf = name.rpartition("/")[2]
            if leaf in _METADATA and name.removesuffix(leaf) not in self.metadata:
                self.metadata[name.removesuffix(leaf)] = member
                continue
            self.ignored[formats.suffix_of(name) or "no extension"] += 1
            if leaf.lower() == MANIFEST:
                manifests[name.removesuffix(leaf)] = member
        if not self.members:
            held = Counter(formats.suffix_of(container.names[member]) for member in self.metadata.values())
            found = f" It holds only: {tally(self.ignored + held)}." if self.ignored or held else " It is empty."
            arrays = " The dataset tool also takes one .npy or .npz file of pictures."
            films = " Films need converting, with --time or the dataset tool, and a --film-fps above 0."
            raise SteadyGANError(
                f"There are no pictures in {container.path}.{found} "
                "Name a folder or an archive of PNG, JPEG, WebP, TIFF, BMP, GIF, AVIF or HEIC files."
                + (arrays if self.ignored.keys() & {".npy", ".npz"} else "")
                + (films if any(map(formats.FILM_SUFFIX.fullmatch, self.ignored)) else "")
            )
        self.members.sort(key=lambda member: _sort_key(container.names[member]))
        self.names = [container.names[member] for member in self.members]

        shared = os.path.commonprefix([min(self.names), max(self.names)])  # noqa: RUF071 (cut at a slash next)
        self.wrapper = shared[: shared.rfind("/") + 1]  # the folders that hold all pictures, as "a/b/"
        self.manifest_folder = max(filter(self.wrapper.startswith, manifests), key=len, default="")
        self.manifest = manifests.get(self.manifest_folder)
        if self.manifest is not None:
            self.ignored -= Counter([".json"])

    def contents(self, indices: Iterable[int]) -> Iterator[bytes | BadPictureError]:
        return (formats.attempt(self.container.read, self.members[index]) for index in indices)

    def _sort_out(self, without: tuple[str, ...]) -> tuple[list[int], list[int]]:
        """The pictures, and the other files."""
        names = self.container.names
        files = [member for member, name in enumerate(names) if not name.startswith(without)]
        pictures = set(filter(self._is_picture, files))
        if self._with_films:
            stills = {names[member].rpartition(".")[0] for member in pictures}
            films = (at for at in files if at not in pictures and is_film(names[at]))
            self.films = {at for at in films if not self._is_live_photo(at, stills)}
        chosen = pictures | self.films
        chosen = chosen or {at for at in files if formats.RARE_SUFFIX.fullmatch(formats.suffix_of(names[at]))}
        return sorted(chosen), [member for member in files if member not in chosen]

    def _is_live_photo(self, member: int, stills: set[str]) -> bool:
        """A phone saves a few seconds around a photograph under the same name, and they would only repeat it."""
        stem, _, suffix = self.container.names[member].rpartition(".")
        return stem in stills and suffix.lower() == "mov" and self.container.sizes[member] < _LIVE_PHOTO_BYTES

    def _is_picture(self, member: int) -> bool:
        if formats.is_picture_suffix(suffix := formats.suffix_of(self.container.names[member])):
            return True
        if formats.RAW_SUFFIX.fullmatch(suffix) or self.container.sizes[member] > formats.MAX_FILE_BYTES:
            return False
        try:
            return bool(formats.SIGNATURE.match(self.container.read_part(member, 0, formats.SIGNATURE_BYTES)))
        except BadPictureError:
            return False


def is_film(name: str) -> bool:
    return formats.FILM_SUFFIX.fullmatch(formats.suffix_of(name)) is not None


def natural_order(name: str) -> tuple[list[int | str], str]:
    """A key that sorts `9` before `10`, and case aside."""
    pieces = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def _sort_key(name: str) -> tuple[str, str]:
    """Folder by folder, and alike however the system stores accents."""
    return unicodedata.normalize("NFC", name).replace("/", "\0"), name


def _own_folders(container: Container) -> tuple[list[str], list[str]]:
    """The folders of runs, and of converted data sets, as "a/b/". The container's top is what the user named."""
    runs = [name.removesuffix(RUN_MARK) for name in container.names if name.endswith(f"/{RUN_MARK}")]
    manifests = {at: name for at, name in enumerate(container.names) if name.endswith(f"/{MANIFEST}")}
    return runs, [name.removesuffix(MANIFEST) for at, name in manifests.items() if _is_ours(container, at)]


def is_numbered(names: Iterable[str]) -> bool:
    """Whether these are the names that a dataset tool gives, ours or NVIDIA's."""
    return all(CONVERTED_PICTURE.fullmatch("/".join(name.split("/")[-2:])) for name in names)


def _is_ours(container: Container, member: int) -> bool:
    with contextlib.suppress(BadPictureError):
        return b'"steadygan": {"version"' in container.read(member)
    return False
