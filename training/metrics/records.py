"""`metric-<name>.jsonl`, with one line for each result, the observer that writes it during a run, and `--patience`."""

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path

from dnnlib.images import save_png
from dnnlib.log import warn, warning_instead
from dnnlib.shell import shell_line
from training.engine.execution import Execution
from training.engine.folder import METRIC_FILES, Score
from training.engine.logs import GrowingFile, Record, append_lines, format_duration, keep_records
from training.engine.loop import Observer, Run
from training.engine.model import SavedModel
from training.engine.step import Stepper
from training.metrics.distances import picture_name
from training.metrics.evaluator import Evaluator, MetricResult
from training.metrics.features import MetricError, MetricGroup
from training.metrics.names import Metric, check_applicable, first_ranking, parse_metrics

_OUT_OF_REACH = "the metrics' files are out of reach: {}. Training goes on."


def make_record(metric: Metric, result: MetricResult, snapshot: str, kimg: float | None, processes: int) -> Record:
    return {
        "results": result.values,
        "metric": metric.label,
        "total_time": result.seconds,
        "total_time_str": format_duration(result.seconds),
        "num_gpus": processes,
        "snapshot_pkl": snapshot,
        "timestamp": time.time(),
        "kimg": kimg,
        **result.details,
    }


def save_picture(record: Record, result: MetricResult, folder: Path) -> None:
    """If the metric drew one. The record then names it."""
    if result.picture is not None:
        record["picture"] = picture_name(record["metric"], record["snapshot_pkl"])
        save_png(result.picture, folder / record["picture"])


def append_record(record: Record, folder: Path) -> None:
    path, lines = folder / f"metric-{record['metric']}.jsonl", [json.dumps(record)]
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            if file.read() != b"\n":  # a line that was cut short would spoil this one too
                lines.insert(0, "")
    append_lines(path, lines)


def read_records(folder: Path, metric: Metric) -> list[Record]:
    return GrowingFile[list[Record]](folder / f"metric-{metric.label}.jsonl", list, list.append).read()


def read_scores(folder: Path, metric: Metric) -> list[Score]:
    """In the order in which they were measured."""
    return [score for record in read_records(folder, metric) if (score := Score.of(record, folder))]


def missing_scores(snapshot: Path, metrics: Sequence[Metric], scheduled_only: bool = False) -> list[Metric]:
    """With `scheduled_only`, a result of `steadygan metrics` does not count."""

    def counts(record: Record) -> bool:
        return record.get("snapshot_pkl") == snapshot.name and not (scheduled_only and "afterwards" in record)

    return [metric for metric in metrics if not any(map(counts, read_records(snapshot.parent, metric)))]


def out_of_patience(folder: Path, execution: Execution, images: int, fingerprint: str) -> str | None:
    """Why the run stops at `images`, if it does. It follows from the folder alone, so interruptions do not matter."""
    metric, patience = first_ranking(parse_metrics(execution.metrics)), execution.patience
    if not patience or metric is None:
        return None
    # Scores from `steadygan metrics` would count the snapshots that interruptions leave.
    scores = [s for s in read_scores(folder, metric) if not s.afterwards and round(s.kimg * 1000) <= images]
    scores = [s for s in scores if s.conditions == scores[-1].conditions and s.is_of_data(fingerprint)]
    if len(scores) <= patience:
        return None
    best = min(scores, key=lambda score: (score.rank[0], score.kimg))  # a tie is no gain
    since = sum(score.kimg > best.kimg for score in scores)
    if since < patience:
        return None
    command = shell_line(["steadygan", "train", f"--resume={folder.absolute()}", "--patience=0"])
    return (
        f"Stopped at {images / 1000:.10g} kimg, and saved: {since} score(s) in a row brought no gain on {best}. "
        f"To train on, raise --patience or turn it off: {command}"
    )


class MetricObserver(Observer):
    """Without names it needs no extra."""

    def __init__(
        self, names: Sequence[str], stepper: Stepper, model: SavedModel, *, from_scratch: bool, resumed: Path | None
    ) -> None:
        """On every process at once. Raises SteadyGANError if a name, an extra or a network's weights are amiss.

        `resumed` is the scheduled snapshot that the run goes on from, in its own folder.
        """
        metrics = parse_metrics(names)
        check_applicable(metrics, model)
        self._evaluator = Evaluator(metrics, stepper.data, MetricGroup(stepper.group, stepper.placement.device))
        self._from_scratch, self._resumed = from_scratch, resumed

    def on_start(self, run: Run) -> None:
        """Makes up the scores that a stop or a kill cut short, which `RUN:best`, --keep and --patience go by."""
        missing: list[Metric] = []
        if run.stepper.group.is_main:
            with warning_instead(_OUT_OF_REACH):
                images = run.stepper.progress.images
                for path in run.folder.glob(METRIC_FILES):  # a resumed run is about to make the later snapshots again
                    keep_records(path, lambda record: round((record["kimg"] or 0) * 1000) <= images)
                if self._resumed:
                    missing = missing_scores(self._resumed, self._evaluator.metrics, bool(run.execution.patience))
        if self._resumed:
            self._measure(run, self._resumed, run.stepper.group.broadcast(missing))

    def on_snapshot(self, run: Run, snapshot: Path) -> None:
        self._measure(run, snapshot, self._evaluator.metrics)

    def _measure(self, run: Run, snapshot: Path, metrics: Sequence[Metric]) -> None:
        if self._from_scratch and run.ticks.next == 1 and run.stepper.progress.images < run.total_images:
            return  # tick 0: one step away from random weights
        group = run.stepper.group
        for metric, result in self._evaluator.evaluate(run.model, metrics):
            if isinstance(result, MetricError):
                if any(group.largest([group.stop.value])):
                    run.logs.say(f"The stop does not wait for {metric.label}; it is made up when the run is resumed.")
                    return
                warn(f"{str(result).rstrip('.')}. Training goes on.")
            elif group.is_main:
                with warning_instead(_OUT_OF_REACH):
                    _publish(run, metric, result, snapshot)
        if group.is_main:
            with warning_instead(_OUT_OF_REACH):
                images, fingerprint = run.stepper.progress.images, run.record.data.fingerprint
                self.reason_to_stop = out_of_patience(run.folder, run.execution, images, fingerprint)


def _publish(run: Run, metric: Metric, result: MetricResult, snapshot: Path) -> None:
    images = run.stepper.progress.images
    record = make_record(metric, result, snapshot.name, images / 1000, run.stepper.group.size)
    figures = "  ".join(f"{name} {value:.5g}" for name, value in result.values.items())
    run.logs.say(f"{figures}  ({record['network']}, {record['total_time_str']})")
    run.logs.scalars({f"Metrics/{name}": value for name, value in result.values.items()}, images)
    with warning_instead(_OUT_OF_REACH):
        save_picture(record, result, run.folder)
    append_record(record, run.folder)
