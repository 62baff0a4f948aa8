"""The studio's folder, and the file in it that holds the work."""

import dataclasses
import itertools
import threading
from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from training.inference.edit.direction_files import read_directions, write_directions
from training.inference.edit.directions import find_directions
from training.inference.edit.pose import Directions, file_within
from training.inference.edit.spec import PictureSpec
from training.inference.edit.work import Work, read_work, write_work
from training.networks.interfaces import Sampler, StyleSampler
from training.studio.jobs import explain
from training.studio.networks import Networks

WORK_FILE = "studio.json"


class Workspace:
    def __init__(self, folder: Path, networks: Networks) -> None:
        self.folder, self._lock, G = folder, threading.RLock(), networks.first
        self.directions: dict[str, Tensor] = {}
        self.file_of: dict[str, str] = {}  # each direction's
        labels = networks.features()["classes"] or [None]
        is_new = not (folder / WORK_FILE).exists()
        work = Work(picture=PictureSpec(label=labels[0])) if is_new else read_work(folder / WORK_FILE)
        faults = [fault for name in work.directions if (fault := self._load_directions(name, G))]
        if work.network not in ("", networks.source):  # perhaps only moved, or tuned
            made_with = f"The work in {folder} was made with {work.network}"
            if faults or work.picture.label not in labels:
                raise SteadyGANError(f"{made_with}, and does not fit this network. Give another --outdir.")
            warn(f"{made_with}. With other weights its pictures change.")
        for fault in faults:
            warn(f"Some directions are left out. {fault}")
        self.current = 0, work  # a revision and its work, read together
        self.change(lambda _: {"network": networks.source, "snapshot": networks.chosen_snapshot or work.snapshot})
        if not work.directions and isinstance(G, StyleSampler):
            self.add_directions("pca", find_directions(G))

    @property
    def work(self) -> Work:
        return self.current[1]

    def change(self, fields: Callable[[Work], dict], revision: int | None = None) -> bool:
        """Saves first, so that what the page sees is on disk. With a `revision` that is out of date, does nothing."""
        with self._lock:
            number, work = self.current
            if revision not in (None, number):
                return False
            work = dataclasses.replace(work, **fields(work))
            write_work(self.folder / WORK_FILE, work)
            self.current = number + 1, work
            return True

    def unused(self, kind: str) -> str:
        """A name such as film-003, with which no file here begins."""
        work = self.work  # a listed file that is missing may yet be put back
        listed = *work.directions, *(each.styles for each in work.projections), *(film.file for film in work.films)
        taken = {name.partition(".")[0] for name in (*listed, *(path.name for path in self.folder.iterdir()))}
        return next(name for number in itertools.count(1) if (name := f"{kind}-{number:03d}") not in taken)

    def add_directions(self, kind: str, directions: Directions) -> None:
        with self._lock:
            self._check_new(directions)
            name = f"{self.unused(kind)}.npz"
            write_directions(self.folder / name, directions)
            self.change(lambda work: {"directions": (*work.directions, name)})
            self._offer(name, directions)

    def _load_directions(self, file: str, G: Sampler) -> str | None:
        """Says what kept them out, if anything did."""
        try:
            self._offer(file, read_directions([file_within(self.folder, file)], G))
        except (SteadyGANError, OSError) as error:
            return explain(error)
        return None

    def _offer(self, file: str, directions: Directions) -> None:
        self._check_new(directions)
        # Replaced and not changed, since other threads read them.
        self.file_of = self.file_of | dict.fromkeys(directions, file)
        self.directions = self.directions | dict(directions)

    def _check_new(self, directions: Directions) -> None:
        if taken := self.directions.keys() & directions.keys():
            raise SteadyGANError(f"There is a direction named {min(taken)!r} already. Choose another name.")
