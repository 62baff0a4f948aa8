"""The generators that a studio draws with: its network, the other snapshots of its run, and the copies that it kept."""

import dataclasses
import functools
import hashlib
import os
import re
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from dnnlib.errors import SteadyGANError
from training.checkpoints.mean_style import learned_classes
from training.checkpoints.nvidia.parts import GENERATOR_ONLY
from training.engine.folder import images_of, snapshots_in
from training.engine.model import SavedModel
from training.engine.snapshot import DamagedSnapshotError
from training.inference.edit.pose import file_within
from training.inference.edit.spec import BENDS
from training.inference.edit.work import KeptGenerator
from training.inference.load import (
    BEST,
    generator_tensors,
    locate,
    read_generator,
    read_network,
    sampler_of,
    torch_device,
)
from training.inference.options import LARGEST_SIDE
from training.networks.interfaces import LatentSampler, Sampler, StyleSampler
from training.recipes.plugins import plugin_file

_IN_MEMORY = 3  # the one on the page, and the two of a fade
_VECTOR = re.compile(r"[-+.\deE,\s\[\]()]+")


class MissingSnapshotError(SteadyGANError):
    pass


@dataclass(frozen=True)
class Loaded:
    G: Sampler
    model: SavedModel  # so that a copy can be kept even if the file has gone by then
    checksum: str


class Networks:
    """A snapshot goes by its file's name. None stands for the one that the studio was started with."""

    def __init__(self, source: str, device: str | None) -> None:
        found, self._device = locate(source), torch_device(device)
        self._path, snapshot = read_network(found, GENERATOR_ONLY)
        self._first = self._loaded_from(self._path, snapshot.model)
        self.first, self.plugin = self._first.G, plugin_file(snapshot.model.recipe)
        self.is_best = source.endswith(BEST) and found.name != Path(source).name
        self.may_be_pruned = images_of(self._path) is not None
        self._run = self._path.parent.absolute() if self.may_be_pruned and (found.is_dir() or self.is_best) else None
        is_local = os.path.lexists(os.path.expanduser(source))  # noqa: PTH111 (pathlib fails on an unknown ~user)
        self.source = str(self._run or (found.absolute() if is_local else source))  # the same from any folder
        self.name = Path(self.source).name
        # Reading the run passed over these already.
        later = [each for each in self._paths() if not self.is_best and _kimg(each.name) > _kimg(self._path.name)]
        self._damaged = {_version(each) for each in later}
        self._kept: dict[str, KeptGenerator] = {}
        self._folder, self._lock = Path(), threading.Lock()
        self._loaded: WeakValueDictionary[str, Loaded] = WeakValueDictionary()  # for as long as a job holds one, too
        self._recent: deque[Loaded] = deque(maxlen=_IN_MEMORY)

    @functools.cached_property
    def classes(self) -> list[str]:
        """As --class takes them. A nameless label of one value is a quantity, and no class."""
        shape = self.first.shape
        names = shape.class_names or (["1.0"] if shape.label_dim == 1 else list(map(str, range(shape.label_dim))))
        return [names[index] for index in learned_classes(shape)]

    def is_label(self, label: str | None) -> bool:
        """A class or some numbers, where --class would also take a file or a URL."""
        if label is None or not self.classes:
            return label is None and not self.classes
        return label in self.classes or _VECTOR.fullmatch(label) is not None

    def offer(self, folder: Path, kept: Iterable[KeptGenerator]) -> None:
        self._folder, self._kept = folder, {each.snapshot: each for each in kept if (folder / each.file).is_file()}

    def snapshots(self) -> list[dict[str, Any]]:
        """Oldest first."""
        return [{"name": name, "kimg": _kimg(name)} for name in sorted(self._kept | self._own(), key=_kimg)]

    def newest(self) -> str:
        return next(reversed(self._own()), self.named(None))

    def offered(self, snapshot: str | None) -> str:
        """That one, or the newest if it has gone."""
        is_there = snapshot and (snapshot in self._kept or snapshot in self._loaded or snapshot in self._own())
        return snapshot if snapshot and is_there else self.newest()

    def named(self, snapshot: str | None) -> str:
        return snapshot or self._name_of(self._path.name, self._first.checksum)

    def at(self, snapshot: str | None) -> Sampler:
        return self.load(snapshot).G

    def load(self, snapshot: str | None) -> Loaded:
        if snapshot is None or snapshot == self.named(None):
            return self._first
        with self._lock:
            self._loaded[snapshot] = loaded = self._loaded.get(snapshot) or self._read(snapshot)
            if all(each is not loaded for each in self._recent):
                self._recent.append(loaded)
            return loaded

    def source_at(self, snapshot: str | None) -> str:
        """For a command. It names the kept copy of a snapshot, since that lasts."""
        name = self.named(snapshot)
        if name in self._kept and (self.may_be_pruned or name != self.named(None)):
            return str(self._folder / self._kept[name].file)
        return str(self._run / name.partition("#")[0]) if self._run else self.source

    def features(self) -> dict[str, Any]:
        """What the page offers controls for."""
        G, shape = self.first, self.first.shape
        return {
            "name": self.name,
            "isRun": self._run is not None,
            "width": shape.width,
            "height": shape.height,
            "largestSide": LARGEST_SIDE,
            "classes": self.classes,
            "labelSize": shape.label_dim,
            "layers": [layer.channels for layer in G.feature_layers()],
            "bends": BENDS,
            "extends": G.extends and "size" not in G.accepts,
            "styles": G.num_ws if isinstance(G, StyleSampler) else 0,
            "latent": isinstance(G, LatentSampler),
            "truncation": "trunc" in G.accepts,
            "movable": "translate" in G.accepts,
        }

    def _paths(self) -> list[Path]:
        return snapshots_in(self._run) if self._run and self._run.is_dir() else []

    def _own(self) -> dict[str, Path]:
        if not self._run:
            return {self.named(None): self._path}
        paths = [path for path in self._paths() if not self._damaged or _version(path) not in self._damaged]
        return {
            self._name_of(path.name, _checksum(path)) if path.name in self._kept else path.name: path for path in paths
        }

    def _name_of(self, file: str, checksum: str) -> str:
        """A kept generator holds on to its name. Other weights under that name get one of their own."""
        same = (name for name, kept in self._kept.items() if kept.checksum == checksum)
        return next(same, f"{file}#{checksum[:8]}" if file in self._kept else file)

    def _read(self, snapshot: str) -> Loaded:
        kept = self._kept.get(snapshot)
        path = file_within(self._folder, kept.file) if kept else self._own().get(snapshot)
        if path is None:
            raise MissingSnapshotError(f"There is no snapshot {snapshot!r:.80}. The trainer may have removed it.")
        try:
            return self._loaded_from(path, read_generator(path))
        except DamagedSnapshotError as error:
            self._damaged.add(_version(path))
            raise MissingSnapshotError(f"{error} The studio passes over it.") from None

    def _loaded_from(self, path: Path, model: SavedModel) -> Loaded:
        # Tensors map their file, and Windows would not let the trainer remove it.
        alone = dataclasses.replace(model, tensors={name: t.clone() for name, t in generator_tensors(model).items()})
        return Loaded(sampler_of(model, self._device, "`explore`"), alone, _checksum(path))


def _kimg(snapshot: str) -> float:
    return (images_of(Path(snapshot.partition("#")[0])) or 0) / 1000


def _version(path: Path) -> tuple[str, int, int]:
    """A snapshot that is still being copied gets another try once it has grown."""
    try:
        return path.name, (status := path.stat()).st_size, status.st_mtime_ns
    except FileNotFoundError:
        return path.name, 0, 0


def _checksum(path: Path) -> str:
    try:
        return _checksum_at(path, _version(path))
    except FileNotFoundError:  # pruned this very moment
        return os.urandom(8).hex()


@functools.lru_cache(1000)
def _checksum_at(path: Path, _version: object) -> str:
    """A snapshot's header holds a checksum of all the rest, so its first MiB will do."""
    with path.open("rb") as file:
        is_snapshot = images_of(path) is not None
        digest = hashlib.sha256(file.read(1 << 20)) if is_snapshot else hashlib.file_digest(file, "sha256")
    return digest.hexdigest()[:16]
