"""What a run's folder records of one snapshot's quality."""

import contextlib
import math
from pathlib import Path
from typing import Any, NamedTuple

from training.engine.folder import CONDITIONS, METRIC_FILES
from training.engine.logs import GrowingFile
from training.engine.snapshot import Snapshot


class Result(NamedTuple):
    name: str
    value: float
    features: str  # the network behind the metric; empty if unknown, or if its name may be a local path
    generated: int | None
    real: int | None
    is_of_other_data: bool


def results_of(snapshot: Snapshot, path: Path | None) -> list[Result]:
    """Of equal measurements the newest counts."""
    if path is None:
        return []
    fingerprint = snapshot.run.record.data.fingerprint if snapshot.run else None
    found: dict[tuple[str, ...], Result] = {}
    for file in sorted(path.parent.glob(METRIC_FILES)):
        for record in GrowingFile(file, list[Any], list.append).read():
            with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError, OverflowError):  # a damaged one
                if Path(record["snapshot_pkl"]).name == path.name:
                    conditions = [str(record.get(key)) for key in CONDITIONS]
                    found |= {(result.name, *conditions): result for result in _results(record, fingerprint)}
    return list(found.values())


def _results(record: dict[str, Any], fingerprint: str | None) -> list[Result]:
    # A label has a hyphen only if the user chose the feature network, and then ends in that network's name.
    features = "" if "-" in record["metric"] else str(record.get("network") or "")
    generated, real = (int(record[key]) if record.get(key) else None for key in ("num_generated", "num_real"))
    is_of_other_data = bool(fingerprint) and record.get("data_fingerprint") not in (None, fingerprint)
    values = {name: float(value) for name, value in record["results"].items()}
    return [
        Result(name, value, features, generated, real, is_of_other_data)
        for name, value in values.items()
        if math.isfinite(value)
    ]
