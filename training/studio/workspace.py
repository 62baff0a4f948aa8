"""The studio's folder, and the file in it that holds the work."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from training.engine.snapshot import Snapshot, read_snapshot
from training.inference.edit.direction_files import read_directions, write_directions
from training.inference.edit.directions import find_directions
from training.inference.edit.pose import Directions, file_within
from training.inference.edit.spec import PictureSpec
from training.inference.edit.work import WORK_FILE, KeptGenerator, Origin, Work, read_work, write_work
from training.inference.export import export_snapshot
from training.inference.export_options import ExportOptions
from training.networks.interfaces import StyleSampler
from training.studio.jobs import explain
from training.studio.networks import MissingSnapshotError, Networks


def chosen(work: Work) -> tuple[Any, ...]:
    """The entries that each hold a picture, and the snapshot at which it was chosen."""
    return *work.favourites, *work.timeline.keyframes, *work.live.scenes


def snapshots_needed(work: Work) -> set[str]:
    return {each.snapshot for each in (*chosen(work), *work.projections, *work.films, *work.origins) if each.snapshot}


class Workspace:
    def __init__(self, folder: Path, networks: Networks) -> None:
        self.folder, self._networks, self.lock, G = folder, networks, threading.RLock(), networks.first
        self.directions: dict[str, Tensor] = {}
        self.file_of: dict[str, str] = {}  # each direction's
        is_new, first_class = not (folder / WORK_FILE).exists(), next(iter(networks.classes), None)
        work = Work(picture=PictureSpec(label=first_class)) if is_new else read_work(folder / WORK_FILE)
        self.current = 0, work  # a revision and its work, read together
        faults = []
        for file in work.directions:
            try:
                self._offer(file, read_directions([file_within(folder, file)], G))
            except (SteadyGANError, OSError) as error:
                faults.append(explain(error))
        networks.offer(folder, work.generators)
        if work.network not in ("", networks.source):  # perhaps only moved, or tuned
            made_with = f"The work in {folder} was made with {work.network}"
            if faults or not self._fits(work):
                raise SteadyGANError(f"{made_with}, and does not fit this network. Give another --outdir.")
            if any(each.snapshot is None for each in chosen(work)):
                warn(f"{made_with}. With other weights, the pictures that name no snapshot change.")
        else:
            work = self._with_snapshots(work, ())
        for fault in faults:
            warn(f"Some directions are left out. {fault}")
        self.current = 0, work
        stays = work.snapshot if networks.features()["isRun"] and work.network == networks.source else None
        snapshot = networks.named(None) if networks.is_best else stays
        self.change(lambda _: {"network": networks.source, "snapshot": snapshot})
        if is_new and isinstance(G, StyleSampler):  # only looking at a downloaded network should not copy it
            self.add_directions("pca", find_directions(G), networks.named(None) if networks.may_be_pruned else None)

    @property
    def work(self) -> Work:
        return self.current[1]

    def change(self, fields: Callable[[Work], dict], revision: int | None = None) -> bool:
        """Saves first, so that what the page sees is on disk. With a `revision` that is out of date, does nothing."""
        with self.lock:
            number, before = self.current
            if revision not in (None, number):
                return False
            work = self._with_snapshots(replace(before, **fields(before)), set(chosen(before)))
            work = self._keeping(work, snapshots_needed(work))
            write_work(self.folder / WORK_FILE, work)
            self._networks.offer(self.folder, work.generators)
            self.current = number + 1, work
            return True

    def keep(self, snapshot: str) -> None:
        self.change(lambda work: {"generators": self._keeping(work, [snapshot]).generators})

    def unused(self, kind: str) -> str:
        """A name such as film-003, with which no file here begins."""
        work = self.work  # a listed file that is missing may yet be put back
        entries: tuple[Any, ...] = *work.films, *work.recordings
        listed = *work.directions, *(each.styles for each in work.projections), *(each.file for each in entries)
        taken = {name.partition(".")[0] for name in (*listed, *(path.name for path in self.folder.iterdir()))}
        return next(name for number in itertools.count(1) if (name := f"{kind}-{number:03d}") not in taken)

    def add_directions(self, kind: str, directions: Directions, snapshot: str | None) -> None:
        with self.lock:
            self._check_new(directions)
            name = f"{self.unused(kind)}.npz"
            write_directions(self.folder / name, directions)
            origin = [Origin(name, snapshot)] if snapshot else []
            self.change(lambda work: {"directions": (*work.directions, name), "origins": (*work.origins, *origin)})
            self._offer(name, directions)

    def _fits(self, work: Work) -> bool:
        shape, kept = self._networks.first.shape, (self.folder / each.file for each in work.generators)
        shapes = [read_snapshot(path, tensors=False).model.shape for path in kept if path.is_file()]
        if shapes:
            return all(each == shape for each in shapes)
        return self._networks.is_label(work.picture.label)

    def _with_snapshots(self, work: Work, spared: Collection[object]) -> Work:
        """An entry that names no snapshot gets the one with which it is drawn now."""
        if all(each.snapshot or each in spared for each in chosen(work)):
            return work
        newest, shown = self._networks.newest(), self._networks.offered(work.snapshot)

        def named(entries: Iterable[Any], snapshot: str | None) -> tuple[Any, ...]:
            return tuple(e if e.snapshot or e in spared else replace(e, snapshot=snapshot) for e in entries)

        timeline = replace(work.timeline, keyframes=named(work.timeline.keyframes, shown))
        live = replace(work.live, scenes=named(work.live.scenes, newest))
        return replace(work, favourites=named(work.favourites, newest), timeline=timeline, live=live)

    def _keeping(self, work: Work, snapshots: Iterable[str]) -> Work:
        """Copies each generator that has no copy yet. The page tells of one that has gone already."""
        kept = {each.snapshot: each for each in work.generators}
        for snapshot in sorted(snapshots):
            if snapshot not in kept or not (self.folder / kept[snapshot].file).is_file():
                with contextlib.suppress(MissingSnapshotError):
                    loaded = self._networks.load(snapshot)
                    if not (self.folder / (file := f"generator-{loaded.checksum}.safetensors")).exists():
                        export_snapshot(Snapshot(loaded.model, None), ExportOptions(output=self.folder / file))
                    kept[snapshot] = KeptGenerator(snapshot, file, loaded.checksum)
        return replace(work, generators=tuple(kept.values()))

    def _offer(self, file: str, directions: Directions) -> None:
        self._check_new(directions)
        # Replaced and not changed, since other threads read them.
        self.file_of = self.file_of | dict.fromkeys(directions, file)
        self.directions = self.directions | dict(directions)

    def _check_new(self, directions: Directions) -> None:
        if taken := self.directions.keys() & directions.keys():
            where = " in the trash" * any(each.name == min(taken) for each in self.work.trash)
            raise SteadyGANError(f"There is a direction named {min(taken)!r}{where} already. Choose another name.")
