"""A run's folder: its name, its options, the snapshots in it, and which of them is the best."""

import bisect
import contextlib
import heapq
import json
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dnnlib.errors import SteadyGANError
from dnnlib.files import is_on_drive, remove
from dnnlib.log import warn, warning_instead
from training.engine.logs import GrowingFile
from training.engine.policy import Policy
from training.engine.snapshot import DamagedSnapshotError, Snapshot, read_snapshot

OPTIONS_FILE = "training_options.json"
METRIC_FILES = "metric-*.jsonl"
CONDITIONS = "network_digest", "data_fingerprint", "mirror", "num_real"  # results compare only where these agree
# 1 where higher is better. Path length and memorisation rank nothing: a useless generator does well at both.
_SIGNS = {"fid": -1, "kid": -1, "fd": -1, "kd": -1, "is": 1, "cas": 1, "pr": 1}
_STAYS = "an old snapshot stays until the next save ({})."
_SNAPSHOT_NAME = re.compile(r"network-snapshot-(\d+)\.(\d{3})\.safetensors")


def read_options(folder: Path) -> dict[str, Any]:
    """Empty unless the folder is a run of ours."""
    try:
        options = json.loads((folder / OPTIONS_FILE).read_bytes())
    except (OSError, ValueError):
        return {}
    return options if isinstance(options, dict) and isinstance(options.get("settings"), dict) else {}


def policy_of(folder: Path) -> Policy:
    """Of the run in the folder. Any other folder has the policy that allows everything."""
    return Policy.of(read_options(folder).get("settings", {}))


def takes_results(folder: Path) -> bool:
    """Whether anything but its trainer may write there."""
    return policy_of(folder).allows("results")


def snapshot_name(images: int) -> str:
    """kimg with three decimals: every step has a name of its own."""
    return f"network-snapshot-{images // 1000:06d}.{images % 1000:03d}.safetensors"


def images_of(snapshot: Path) -> int | None:
    """What `snapshot_name` was given; None for any other name."""
    match = _SNAPSHOT_NAME.fullmatch(snapshot.name)
    return int(match[1] + match[2]) if match else None


def snapshots_in(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((path for path in folder.iterdir() if images_of(path) is not None), key=_age)


def newest_intact(folder: Path) -> tuple[Path, Snapshot]:
    paths = snapshots_in(folder)
    for path in reversed(paths):
        try:
            return path, read_snapshot(path)
        except DamagedSnapshotError as error:
            warn(f"{error} Looking for an earlier snapshot.", public=True)
    runs = [run for run in numbered_folders(folder) if snapshots_in(run)]
    hint = f" It holds runs; name one, such as {runs[-1]}." if runs else ""
    raise SteadyGANError(f"{folder} has no intact snapshot." if paths else f"{folder} has no snapshot.{hint}")


def numbered_folders(outdir: Path) -> list[Path]:
    """Oldest first."""
    folders = [path for path in outdir.iterdir() if path.is_dir()] if outdir.is_dir() else []
    return sorted((path for path in folders if re.match(r"[0-9]", path.name)), key=lambda p: (_number(p), p))


def _number(folder: Path) -> int:
    return int(re.split(r"[^0-9]", folder.name, maxsplit=1)[0])


def next_folder(outdir: Path, description: str) -> Path:
    earlier = numbered_folders(outdir)
    safe = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", description).encode(errors="replace")[:200]
    return outdir / f"{_number(earlier[-1]) + 1 if earlier else 0:05d}-{safe.decode(errors='ignore').rstrip('. ')}"


def create_folder(outdir: Path, description: str) -> Path:
    outdir.mkdir(parents=True, exist_ok=True)
    while True:
        folder = next_folder(outdir, description)
        try:
            folder.mkdir()
        except FileExistsError:
            if not folder.is_dir():  # a folder was another trainer's, a moment sooner: take the next number
                raise
        else:
            return folder


def sign_of(metric: str) -> int:
    """1 if a higher score is better, −1 if a lower one is, and 0 if the metric ranks nothing."""
    return _SIGNS.get(_letters(metric), 0)


def _letters(metric: str) -> str:
    return re.split(r"[^a-z]", metric, maxsplit=1)[0]


def kimg_of(record: Mapping[str, Any]) -> Any:
    """Of a line in a metric's file; None if it does not tell."""
    if record.get("kimg") is not None:
        return record["kimg"]
    named = re.search(r"snapshot-(\d+)", record["snapshot_pkl"])  # all that NVIDIA's trainers record
    return int(named[1]) if named else None


@dataclass(frozen=True, order=True)
class Score:
    """The one figure by which a result ranks its snapshot. The best sorts first, and the newer wins a tie."""

    rank: tuple[float, float]
    snapshot: Path
    metric: str
    value: float
    kimg: float
    conditions: tuple[Any, ...]
    afterwards: bool  # from `steadygan metrics`, and not from the run's schedule

    @classmethod
    def of(cls, record: Any, folder: Path) -> "Score | None":
        """None for a metric that ranks nothing, and for a line of somebody else's."""
        with contextlib.suppress(ValueError, AttributeError, KeyError, TypeError, OverflowError):
            metric, kimg = record["metric"], float(kimg_of(record) or 0)
            value, sign = _figure(metric, record["results"]), sign_of(metric)
            if sign and math.isfinite(value + kimg):
                conditions = tuple(str(record.get(key)) for key in CONDITIONS)
                snapshot = folder / Path(record["snapshot_pkl"]).name
                return cls((-sign * value, -kimg), snapshot, metric, value, kimg, conditions, "afterwards" in record)
        return None

    def is_of_data(self, fingerprint: str | None) -> bool:
        """True too if the metric reads no real pictures."""
        return self.conditions[CONDITIONS.index("data_fingerprint")] in (fingerprint, str(None))

    @property
    def direction(self) -> str:
        return f"{'higher' if sign_of(self.metric) > 0 else 'lower'} is better"

    def __str__(self) -> str:
        return f"{self.metric} {self.value:.5g} at {self.kimg:.10g} kimg"


def _figure(metric: str, results: Mapping[str, float]) -> float:
    if _letters(metric) == "pr":
        precision, recall = results[f"{metric}_precision"], results[f"{metric}_recall"]
        return 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return float(results[f"{metric}_mean" if _letters(metric) == "is" else metric])


class Ranking:
    """A folder's snapshots by their scores. Each line is read once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[Path, GrowingFile] = {}
        self._heaps: dict[Path, dict[tuple[Any, ...], list[Score]]] = {}  # one for each set of comparable scores

    def best(self) -> set[Path]:
        """Of those that still exist: the best by each metric that ranks them."""
        return {heap[0].snapshot for heap in self._current_heaps()}

    def winner(self) -> Score | None:
        """What `RUN:best` stands for: the best by the first of the run's metrics that has scores.

        Failing that, by the metric with the most. Scores on the run's own data come before others.
        """
        options = read_options(self._folder)
        named = [str(name).strip().lower().partition(":")[0] for name in options.get("metrics") or ()]
        fingerprint = options.get("data", {}).get("fingerprint")

        def precedence(heap: list[Score]) -> tuple[Any, ...]:
            name, count = heap[0].metric.partition("-")[0], len({score.snapshot for score in heap})
            return [*named, name].index(name), not heap[0].is_of_data(fingerprint), -count, heap[0].metric

        heaps = self._current_heaps()
        return min(heaps, key=precedence)[0] if heaps else None

    def _current_heaps(self) -> list[list[Score]]:
        current: list[list[Score]] = []
        for path in self._folder.glob(METRIC_FILES):
            heaps = self._heaps.setdefault(path, {})
            for record in self._files.setdefault(path, GrowingFile(path)).new_records(heaps.clear):
                if score := Score.of(record, self._folder):
                    heapq.heappush(heaps.setdefault((score.metric, *score.conditions), []), score)
            for heap in heaps.values():
                while heap and not heap[0].snapshot.is_file():
                    heapq.heappop(heap)
            current += filter(None, heaps.values())
        return current


class Pruner:
    """Remembers which snapshots a folder has, so that a save costs the same however many there are."""

    def __init__(self, folder: Path) -> None:
        self._is_on_drive = is_on_drive(folder)
        self._unread = snapshots_in(folder)  # whether they are timed is not known yet
        self._newest = self._unread[-2:]
        self._timed: list[Path] = []
        self._lasting: list[Path] = []  # oldest first

    def add(self, path: Path, timed: bool) -> None:
        (self._timed if timed else self._lasting).append(path)
        self._newest = [*self._newest[-1:], path]

    def prune(self, keep: int | None, spared: Callable[[], Collection[Path]]) -> None:
        """Remove timed saves that a later snapshot has replaced, then all but the newest `keep`."""
        self._read_headers()
        # Drive uploads in the background, so the newest may yet be lost with the machine.
        needed = self._newest if self._is_on_drive else self._newest[-1:]
        crowded = keep is not None and len(self._lasting) >= keep
        if not crowded and set(self._timed) <= set(needed):
            return
        staying = {*spared(), *self._newest[-1:]}
        surplus = [path for path in self._timed if path not in staying]
        if keep and crowded:
            self._lasting = [path for path in self._lasting if os.path.lexists(path)]  # a user may have taken some
            earlier = [path for path in self._lasting if path not in staying]
            surplus += earlier[: max(len(earlier) + 1 - keep, 0)]
        for path in surplus:
            if path not in needed:
                with warning_instead(_STAYS, public=True):
                    remove(path)
                    (self._timed if path in self._timed else self._lasting).remove(path)

    def _read_headers(self) -> None:
        for path in list(self._unread):
            with warning_instead(_STAYS, public=True):
                with contextlib.suppress(FileNotFoundError):
                    bisect.insort(self._timed if _is_timed(path) else self._lasting, path, key=_age)
                self._unread.remove(path)


def _age(snapshot: Path) -> int:
    return images_of(snapshot) or 0


def _is_timed(path: Path) -> bool:
    with contextlib.suppress(SteadyGANError):
        run = read_snapshot(path, tensors=False).run
        return run is not None and run.reason == "timed"
    return False
