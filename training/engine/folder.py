"""A run's folder: its name, its options, the snapshots in it, and which of them is the best."""

import contextlib
import heapq
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dnnlib.errors import SteadyGANError
from dnnlib.files import is_on_drive, remove
from dnnlib.log import warn, warning_instead
from training.engine.logs import GrowingFile, Record
from training.engine.policy import Policy
from training.engine.snapshot import MALFORMED, DamagedSnapshotError, Snapshot, read_snapshot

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
    return sorted((path for path in folder.iterdir() if images_of(path) is not None), key=lambda p: images_of(p) or 0)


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
    return sorted((path for path in outdir.glob("[0-9]*") if path.is_dir()), key=lambda path: (_number(path), path))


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
            return folder
        except FileExistsError:
            if not folder.is_dir():  # a folder was another trainer's, a moment sooner: take the next number
                raise


def sign_of(metric: str) -> int:
    """1 if a higher score is better, −1 if a lower one is, and 0 if the metric ranks nothing."""
    return _SIGNS.get(_letters(metric), 0)


def _letters(metric: str) -> str:
    return re.split(r"[^a-z]", metric, maxsplit=1)[0]


def kimg_of(record: Record) -> Any:
    """Of a line in a metric's file; None if it does not tell."""
    return record["kimg"] if record.get("kimg") is not None else kimg_in_name(record["snapshot_pkl"])


def kimg_in_name(snapshot: str) -> float | None:
    """All that NVIDIA's trainers record of a pickle's age."""
    return float(named[1]) if (named := re.search(r"snapshot-(\d+)\.pkl", snapshot)) else None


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
        with contextlib.suppress(*MALFORMED):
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


_Heaps = dict[tuple[Any, ...], list[Score]]  # one for each set of comparable scores


class Ranking:
    """A folder's snapshots by their scores. Each line is read once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[Path, GrowingFile[_Heaps]] = {}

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

        return min(self._current_heaps(), key=precedence, default=[None])[0]

    def _add(self, heaps: _Heaps, record: Record) -> None:
        if score := Score.of(record, self._folder):
            heapq.heappush(heaps.setdefault((score.metric, *score.conditions), []), score)

    def _current_heaps(self) -> Iterator[list[Score]]:
        for path in self._folder.glob(METRIC_FILES):
            for heap in self._files.setdefault(path, GrowingFile(path, dict, self._add)).read().values():
                while heap and not heap[0].snapshot.is_file():
                    heapq.heappop(heap)
                if heap:
                    yield heap


class Pruner:
    """Remembers a folder's snapshots and scores, so that a save reads no file twice."""

    def __init__(self, folder: Path) -> None:
        # Drive uploads in the background, so the newest may yet be lost with the machine.
        self._needed = 2 if is_on_drive(folder) else 1
        self._ranking = Ranking(folder)
        self._timed: dict[Path, bool | None] = dict.fromkeys(snapshots_in(folder))  # oldest first; None until read

    def add(self, path: Path, timed: bool) -> None:
        self._timed[path] = timed

    def prune(self, keep: int | None) -> None:
        """Remove timed saves that a later snapshot has replaced, then all but the newest `keep`. The best stay."""
        for path in [path for path, timed in self._timed.items() if timed is None]:
            with warning_instead(_STAYS, public=True):
                self._timed[path] = _is_timed(path)
        needed = list(self._timed)[-self._needed :]
        with warning_instead("old snapshots stay, since their scores are out of reach ({}).", public=True):
            for path in self._surplus(keep):
                if path not in needed:
                    with warning_instead(_STAYS, public=True):
                        remove(path)
                        del self._timed[path]

    def _surplus(self, keep: int | None) -> list[Path]:
        earlier = list(self._timed.items())[:-1]
        replaced = [path for path, timed in earlier if timed]
        # A user may have taken some away.
        lasting = [path for path, timed in earlier if timed is False and os.path.lexists(path)] if keep else []
        best = self._ranking.best() if replaced or lasting else ()
        replaced, lasting = ([path for path in paths if path not in best] for paths in (replaced, lasting))
        return replaced + lasting[: max(len(lasting) + 1 - (keep or 0), 0)]


def _is_timed(path: Path) -> bool:
    with contextlib.suppress(SteadyGANError, FileNotFoundError):
        run = read_snapshot(path, tensors=False).run
        return run is not None and run.reason == "timed"
    return False
