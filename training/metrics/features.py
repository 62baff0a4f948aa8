"""Extracting features on several processes. Those of real pictures are cached, by the data and the network."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor
from tqdm import tqdm

from dnnlib.accumulation import groups_of, share_of
from dnnlib.distributed.group import ProcessGroup
from dnnlib.distributed.watch import PeerError
from dnnlib.errors import SteadyGANError, describe_os_error, is_out_of_memory
from dnnlib.files import atomic_write, cache_folder
from dnnlib.log import warning_instead
from dnnlib.randomness import generator
from training.data.loading import PictureLoader
from training.data.training_set import TrainingSet
from training.inference.sampling import to_images
from training.metrics.fakes import batch_size
from training.metrics.names import Metric
from training.networks.pretrained.features import FeatureNetwork
from training.recipes.classifier import check_classes

T = TypeVar("T")
PART_SIZE = 16384  # pictures per file; an interrupted pass keeps the files that it finished
_CACHE_FORMAT = 1  # raise it when the same picture and weights would give other features
_GPU_WORKERS = 3
_MOST = {"kid": 1_000_000, "kd": 1_000_000, "pr": 200_000}  # these hold every real feature in memory
_MOST_TESTED = 50_000


class MetricError(SteadyGANError):
    """Raised on every process at once, so all may carry on."""


@dataclass(frozen=True)
class MetricGroup:
    """The processes that share a metric's work, so that a failure on one is a failure on all and none waits."""

    processes: ProcessGroup
    device: torch.device
    verbose: bool = True

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """All enter this together, and inside it they talk through this class alone.

        A process that fails says so in one last exchange. Wherever the others are, their next exchange
        meets it, and there always is one: the one at the end.
        """
        try:
            yield
        except (MetricError, PeerError):
            raise
        except Exception as error:
            self._exchange(None, _describe(error))
        self._exchange(None)

    def from_main(self, work: Callable[[], T]) -> T:
        """Only the main process works; all get the result."""
        return self._exchange(work() if self.processes.is_main else None)[0]

    def rows(self, count: int, batch: int, title: str, work: Callable[[list[range]], Iterable[Tensor]]) -> Tensor:
        """One row for each of `count` positions. `work` gives a tensor for each batch of this process.

        The batches are the same for any number of processes, so each row is the same computation.
        """
        share = share_of(count, batch, self.processes.rank, self.processes.size)
        hidden = None if self.verbose and self.processes.is_main else True
        parts = []
        with tqdm(desc=title, total=count, unit="picture", disable=hidden, leave=False) as bar:
            for part in work(groups_of(share, batch)):
                parts.append(part.to("cpu", copy=True))  # a view would keep a network's whole output alive
                bar.update(min(len(part) * self.processes.size, count - bar.n))
        shares = self._exchange(torch.cat(parts) if parts else None)
        rows = torch.cat([rows for rows in shares if rows is not None])
        if not rows.isfinite().all():
            raise SteadyGANError("a network gave values that are not finite")
        return rows

    def _exchange(self, value: Any, failure: str | None = None) -> list[Any]:
        values, failures = zip(*self.processes.gather((value, failure)), strict=True)
        if any(failures):
            raise MetricError(next(filter(None, failures)))
        return list(values)


def _describe(error: Exception) -> str:
    if is_out_of_memory(error):
        return "it ran out of memory. Close other programs, or choose a smaller count or feature network"
    if isinstance(error, OSError):
        return describe_os_error(error)
    return str(error) if isinstance(error, SteadyGANError) else f"{type(error).__name__}: {error}"


class Reals:
    def __init__(self, metric: Metric, data: TrainingSet) -> None:
        if metric.kind == "cas":
            check_classes(data, metric.label)
            data = TrainingSet(data.dataset, cond=True)
        elif metric.full:
            data = TrainingSet(data.dataset)
        count = _MOST.get(metric.kind, len(data)) if metric.full or metric.kind == "mem" else metric.count
        count = _MOST_TESTED if metric.kind == "cas" else count
        # Not the first ones: a data set is often sorted by class.
        items = np.sort(generator("metrics", "reals").permutation(len(data))[:count])
        least = metric.neighbour + 1 if metric.kind == "pr" else 2
        if len(items) < least:
            raise SteadyGANError(f"{metric.label} needs {least} real pictures or more, and there are {len(items)}.")
        self.data, self.items = data, items

    def features(self, network: FeatureNetwork, group: MetricGroup) -> Iterator[Tensor]:
        """In parts [n, D], on every process. Only the main one uses the cache; others may be on other machines."""
        for start in range(0, len(self.items), PART_SIZE):
            items = self.items[start : start + PART_SIZE]
            path = self._cache_path(items, network)
            features = group.from_main(partial(_read, path))
            if features is None:
                title = f"Real pictures, from {start:,} of {len(self.items):,}" if start else "Real pictures"
                batch = batch_size(self.data.shape, group.device)
                features = group.rows(len(items), batch, title, partial(self._extract, items, network, group))
                if group.processes.is_main:
                    _write(path, features)
            yield features

    def _cache_path(self, items: np.ndarray, network: FeatureNetwork) -> Path:
        flipped, places = np.divmod(items, len(self.data.chosen))
        digest = hashlib.sha256(f"{_CACHE_FORMAT} {self.data.dataset.fingerprint} {network.digest}".encode())
        digest.update((2 * self.data.chosen[places] + flipped).astype("<i8").tobytes())
        return cache_folder("features") / f"{digest.hexdigest()[:32]}.safetensors"

    def _extract(
        self, items: np.ndarray, network: FeatureNetwork, group: MetricGroup, batches: list[range]
    ) -> Iterator[Tensor]:
        requests = [items[batch.start : batch.stop] for batch in batches]
        workers = _GPU_WORKERS if group.device.type == "cuda" else 0
        with contextlib.closing(PictureLoader(self.data, requests, workers, False, 0)) as loader:
            for request in requests:
                yield network.module(to_images(loader.take(len(request))[1].numpy(), group.device))


def _read(path: Path) -> Tensor | None:
    """None if the file is missing or damaged."""
    with contextlib.suppress(OSError, ValueError, safetensors.SafetensorError):
        ((checksum, features),) = safetensors.torch.load(path.read_bytes()).items()
        if checksum == _checksum(features):
            return features
    return None


def _write(path: Path, features: Tensor) -> None:
    with warning_instead("the real features are not cached ({}). Set STEADYGAN_CACHE to a writable folder."):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(safetensors.torch.save({_checksum(features): features}))


def _checksum(features: Tensor) -> str:
    return hashlib.sha256(features.numpy().tobytes()).hexdigest()
