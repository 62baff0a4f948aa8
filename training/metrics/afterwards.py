"""Metrics of a saved network, or of all in a run."""

import dataclasses
import json
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from dnnlib.devices import check_card, choose_device
from dnnlib.distributed.group import ProcessGroup
from dnnlib.distributed.launch import run_processes
from dnnlib.errors import SteadyGANError
from dnnlib.log import warn, warning_instead, write_line
from dnnlib.settings import build
from training.checkpoints.nvidia.parts import GENERATOR_ONLY
from training.checkpoints.nvidia.reader import read_training_data
from training.data.dataset import Dataset, open_dataset
from training.data.shape import DataShape
from training.data.training_set import TrainingSet
from training.engine.folder import (
    CONDITIONS,
    OPTIONS_FILE,
    Ranking,
    Score,
    kimg_in_name,
    read_options,
    snapshots_in,
    takes_results,
)
from training.engine.logs import Record, format_duration, show
from training.engine.policy import OUTSIDE_GUARANTEE, Policy
from training.engine.snapshot import Snapshot
from training.inference.load import BEST, is_safetensors, locate, read_network
from training.inference.outputs import check_outputs, is_marked
from training.metrics.distances import picture_name
from training.metrics.evaluator import Evaluator, MetricResult
from training.metrics.features import MetricError, MetricGroup
from training.metrics.names import DEFAULT_RANKING, Metric, check_applicable, first_ranking, parse_metrics, with_ranking
from training.metrics.options import MetricOptions
from training.metrics.records import append_record, make_record, read_records, save_picture
from training.recipes.plugins import with_plugin
from training.recipes.registry import loader_of

_PEER_SECONDS = 1800


def measure_network(network: str, options: MetricOptions) -> None:
    """Prints a JSON line for each metric, and adds it to the network's run folder, if that takes results."""
    whole, names, data, gpus = locate(network) if options.all else None, options.metrics, options.data, options.gpus
    if whole and not whole.is_dir():
        raise SteadyGANError(f"--all scores a run's folder, and {whole} is none.")
    if names is None:
        names = with_ranking(read_options(whole).get("metrics") or ()) if whole else ("fid50k_full",)
    metrics = parse_metrics(name for name in names if name.lower() not in ("", "none"))
    device = choose_device(options.device)
    present = {"cuda": torch.cuda.device_count(), "mps": 1}.get(device, gpus)
    if gpus > present:
        raise SteadyGANError(f"Only {present} {device} device(s) are here, too few for --gpus={gpus}.")
    path, snapshot = read_network(network, GENERATOR_ONLY)
    if not metrics:
        warn("no metric was named, so there is nothing to measure.")
        return
    check_applicable(metrics, snapshot.model)
    needs_data = snapshot.model.shape.label_dim or any(metric.uses_reals for metric in metrics)
    if not (policy := Policy.of(snapshot.model.settings)).allows("metrics"):
        if data is not None:
            warn(OUTSIDE_GUARANTEE)
        elif reading := [metric.label for metric in metrics if metric.uses_reals]:
            policy.require("scores", reading[0])
        needs_data = needs_data and data is not None
    folder = _own_run(path, snapshot) or Path()
    paths = snapshots_in(whole) if whole else [path]
    pictures = [folder / picture_name(m.label, each) for m in metrics if m.kind == "mem" for each in paths]
    check_outputs(pictures, is_marked, options.force)
    training_set = _training_set(path, snapshot, data, options.mirror) if needs_data else None
    if training_set and any(metric.kind == "cas" for metric in metrics):
        _check_class_names(training_set, snapshot.model.shape)
    work = with_plugin(
        snapshot.model.recipe, partial(_work, paths, whole, metrics, training_set, device, options.verbose)
    )
    del snapshot  # each process reads its own
    run_processes(gpus, work)


def _own_run(path: Path, snapshot: Snapshot) -> Path | None:
    """The run folder that results are added to."""
    is_open = Policy.of(snapshot.model.settings).allows("metrics") and takes_results(path.parent)
    return path.parent if (path.parent / OPTIONS_FILE).is_file() and is_open else None


def _training_set(path: Path, snapshot: Snapshot, data: str | None, mirror: bool | None) -> TrainingSet:
    shape, settings = snapshot.model.shape, snapshot.model.settings
    cond = bool(shape.label_dim)
    if data is not None:
        return TrainingSet(_open_matching(data, shape), cond=cond, mirror=bool(mirror))
    if not is_safetensors(path) and (named := read_training_data(path)):
        dataset = _open_matching(named.path, shape, recorded=True)
        subset = named.most if named.most and named.most < len(dataset) else None
        return TrainingSet(dataset, cond=cond, mirror=named.mirror if mirror is None else mirror, subset=subset)
    if snapshot.run is None:
        need = "the labels are drawn from it" if cond else "the metric compares with it"
        raise SteadyGANError(f"{path} does not name a data set, and {need}. Give one with --data.")
    recorded = snapshot.run.record.data
    dataset = _open_matching(recorded.path, shape, recorded=True)
    if dataset.fingerprint != recorded.fingerprint:
        warn(f"{recorded.path} has changed since training. It is used as it is now.")
    config = build(loader_of(snapshot.model).config_class, settings)
    mirror = config.data.mirror if mirror is None else mirror
    return TrainingSet(dataset, cond=cond, mirror=mirror, subset=config.data.subset, seed=config.training.seed)


def _open_matching(data: str, shape: DataShape, recorded: bool = False) -> Dataset:
    if recorded and not Path(data).exists():
        raise SteadyGANError(f"The run's data set {data} is not there. Give its place with --data.")
    dataset = open_dataset(data, labels=bool(shape.label_dim))
    if dataclasses.replace(dataset.shape, class_names=shape.class_names) != shape:
        raise SteadyGANError(f"{dataset.path} is {dataset.shape}, but the network makes {shape}. They must agree.")
    return dataset


def _check_class_names(data: TrainingSet, shape: DataShape) -> None:
    for number, (real, made) in enumerate(zip(data.shape.class_names, shape.class_names, strict=False)):
        if real != made:
            raise SteadyGANError(
                f"Class {number} is {real!r} in {data.dataset.path}, and {made!r} in the network. "
                "cas needs the same classes in both."
            )


def _work(
    paths: Sequence[Path],
    whole: Path | None,
    metrics: Sequence[Metric],
    data: TrainingSet | None,
    kind: str,
    verbose: bool,
    group: ProcessGroup,
) -> None:
    device = torch.device(kind, group.local_rank) if kind == "cuda" else torch.device(kind)
    if kind == "cuda":
        check_card(group.local_rank)
        torch.cuda.set_device(device)
    group.use_device(device, _PEER_SECONDS)
    failures = []
    with group.patient():
        shared = MetricGroup(group, device, verbose)
        evaluator = Evaluator(metrics, data, shared)
        with shared.attempt():
            records = shared.from_main(lambda: _earlier_records(whole, evaluator) if whole else [])
        known = {(record.get("snapshot_pkl"), record.get("metric")) for record in records}
        lacking = {path: [metric for metric in metrics if (path.name, metric.label) not in known] for path in paths}
        lacking, start = {path: missing for path, missing in lacking.items() if missing}, time.monotonic()
        for done, (path, missing) in enumerate(lacking.items()):
            if verbose and group.is_main:
                left = format_duration((time.monotonic() - start) / max(done, 1) * (len(lacking) - done))
                write_line(
                    f"Scoring {path.name}, {done + 1} of {len(lacking)}{f'; about {left} left' * bool(done)}.",
                    sys.stderr,
                )
            try:
                with shared.attempt():
                    snapshot = read_network(path, GENERATOR_ONLY)[1]
            except MetricError as error:  # the others are still worth having
                failures.append(str(error))
                continue
            for metric, result in evaluator.evaluate(snapshot.model, missing):
                if isinstance(result, MetricError):
                    failures.append(f"{path.name}: {result}" if whole else str(result))
                elif group.is_main:
                    records.append(_publish(metric, result, path, snapshot, group.size))
    if whole and group.is_main:
        _name_best(whole, first_ranking(metrics), records)
    if failures and group.is_main:
        raise SteadyGANError("\n".join(failures))


def _earlier_records(folder: Path, evaluator: Evaluator) -> list[Record]:
    """Those that measuring again would only repeat."""
    return [
        record
        for metric in evaluator.metrics
        for record in read_records(folder, metric)
        if all(record.get(key) == evaluator.conditions(metric)[key] for key in CONDITIONS)
    ]


def _publish(metric: Metric, result: MetricResult, path: Path, snapshot: Snapshot, processes: int) -> Record:
    run = _own_run(path, snapshot)
    kimg = snapshot.run.progress.images / 1000 if snapshot.run else kimg_in_name(path.name)
    record = make_record(metric, result, path.name if run else str(path), kimg, processes)
    record["afterwards"] = True
    with warning_instead("{}."):  # somebody else's run folder, say
        save_picture(record, result, run or Path())
        if run:
            append_record(record, run)
    show(json.dumps(record))
    return record


def _name_best(folder: Path, metric: Metric | None, records: Sequence[Record]) -> None:
    if metric is None:
        warn(f"these metrics rank nothing. To find the best snapshot, use one such as {DEFAULT_RANKING}.")
        return
    scores = filter(None, (Score.of(record, folder) for record in records))
    if best := min((s for s in scores if s.metric == metric.label and s.snapshot.is_file()), default=None):
        winner = Ranking(folder).winner()
        if winner and winner.snapshot != best.snapshot:
            warn(f"{BEST} goes by other scores, and stands for {winner}.")
        write_line(f"The best snapshot is {best.snapshot}: {best} ({best.direction}).", sys.stderr)
