"""Computing metrics. Every process makes the same calls; they share the pictures, and the main one compares."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dnnlib.randomness import generator
from dnnlib.switches import tuned
from training.data.training_set import TrainingSet
from training.engine.model import SavedModel
from training.inference.load import sampler_of
from training.metrics import accuracy, distances, equivariance
from training.metrics.fakes import Fakes, StyleFakes, batch_size, path_lengths, trimmed_mean
from training.metrics.features import MetricError, MetricGroup, Reals
from training.metrics.names import SCORE_SPLITS, Family, Metric
from training.networks.interfaces import StyleSampler
from training.networks.pretrained import perceptual
from training.networks.pretrained.features import FeatureNetwork
from training.networks.pretrained.inception import load_inception
from training.networks.pretrained.pooled import load_pooled

# What a result names, as network and digest, where no feature network is loaded.
_WITHOUT_NETWORK = {"classifier": ("classifier", accuracy.METHOD), "equivariance": ("pixels", "pixels")}


@dataclass
class MetricResult:
    values: dict[str, float]
    details: dict[str, Any] = field(default_factory=dict)  # what was measured on what
    picture: np.ndarray | None = None
    seconds: float = 0.0


def load_network(family: Family, name: str | None) -> FeatureNetwork:
    if family == "inception":
        return load_inception(name)
    if family == "pooled":
        assert name is not None
        return load_pooled(name)
    return FeatureNetwork(name or perceptual.DEFAULT_NETWORK, perceptual.load_perceptual(name, "cpu"))


class Evaluator:
    """Making one checks the data and loads every network, so that nothing is found missing later."""

    def __init__(self, metrics: Sequence[Metric], data: TrainingSet | None, group: MetricGroup) -> None:
        self.metrics, self.data, self.group = metrics, data, group
        self._networks: dict[tuple[Family, str | None], FeatureNetwork] = {}
        with group.attempt():
            self._reals = {metric: Reals(metric, data) for metric in metrics if data and metric.uses_reals}
            group.from_main(self._load_networks)  # first, so that it alone downloads
            self._load_networks()

    def _load_networks(self) -> None:
        for metric in self.metrics:
            if metric.family not in _WITHOUT_NETWORK and metric.network_key not in self._networks:
                self._networks[metric.network_key] = load_network(*metric.network_key)

    def conditions(self, metric: Metric) -> dict[str, Any]:
        """What is measured on what."""
        network, reals = self._networks.get(metric.network_key), self._reals.get(metric)
        name, digest = (network.name, network.digest) if network else _WITHOUT_NETWORK[metric.family]
        return {
            "network": name,
            "network_digest": digest,
            "num_generated": metric.count,
            "num_real": len(reals.items) if reals else 0,
            "data_fingerprint": reals.data.dataset.fingerprint if reals else None,
            "mirror": reals.data.mirror if reals else None,
        }

    def evaluate(
        self, model: SavedModel, only: Sequence[Metric] | None = None
    ) -> Iterator[tuple[Metric, MetricResult | MetricError]]:
        """The same results on every process."""
        generated: dict[tuple[str, int], Tensor] = {}  # so that fid50k, kid50k and is50k make one pass
        for metric in self.metrics if only is None else only:
            network, start = self._networks.get(metric.network_key), time.monotonic()
            result: MetricResult | MetricError
            try:
                with self.group.attempt(), _on_device(network, self.group.device):
                    result = self._measure(metric, model, generated)
                result.values = {metric.label + suffix: value for suffix, value in result.values.items()}
                result.details, result.seconds = self.conditions(metric) | result.details, time.monotonic() - start
            except MetricError as error:
                result = MetricError(f"{metric.label} failed: {error}")
            if self.group.device.type == "cuda":
                torch.cuda.empty_cache()
            yield metric, result

    def _measure(self, metric: Metric, model: SavedModel, generated: dict[tuple[str, int], Tensor]) -> MetricResult:
        """The values are named by their suffixes."""
        # A copy in fp32: the live weights are out of reach, and the result is that of the saved snapshot.
        group, network, reals = self.group, self._networks.get(metric.network_key), self._reals.get(metric)
        G = sampler_of(model, group.device)
        fakes = (StyleFakes if isinstance(G, StyleSampler) else Fakes)(G, None if metric.kind == "cas" else self.data)

        def each_batch(work: Callable[[range], Tensor], size: int = batch_size(fakes.shape, group.device)) -> Tensor:
            return group.rows(metric.count, size, metric.label, partial(map, work))

        if metric.family == "equivariance":
            assert isinstance(fakes, StyleFakes)
            errors = each_batch(partial(equivariance.squared_errors, fakes, metric.variant), equivariance.GROUP)
            return MetricResult({"": equivariance.psnr(errors)})
        if network is None:
            assert reals is not None
            pixels = each_batch(lambda batch: accuracy.reduced(fakes.pixels(batch), reals.data.shape))
            score = group.from_main(lambda: accuracy.accuracy_score(pixels, reals.data, reals.items, group.device))
            return MetricResult({"": score})
        if metric.kind == "ppl":
            assert isinstance(fakes, StyleFakes)
            lengths = each_batch(partial(path_lengths, fakes, network.module, metric.variant))
            return MetricResult({"": trimmed_mean(lengths)})
        key = network.digest, metric.count
        if key not in generated:
            generated[key] = each_batch(partial(fakes.features, network.module))
        if reals is None:
            return group.from_main(lambda: _inception_score(network, generated[key]))
        real_parts = reals.features(network, group)
        if not group.processes.is_main:
            for _ in real_parts:  # does this process's share of them, and keeps nothing
                pass
        device = group.device if group.device.type == "cuda" else torch.device("cpu")  # mps has no fp64
        return group.from_main(lambda: _comparison(metric, generated[key], real_parts, fakes, device))


def _inception_score(network: FeatureNetwork, generated: Tensor) -> MetricResult:
    assert network.classifier is not None
    mean, deviation = distances.inception_score(generated @ network.classifier.T, SCORE_SPLITS)
    return MetricResult({"_mean": mean, "_std": deviation})


def _comparison(
    metric: Metric, generated: Tensor, real_parts: Iterator[Tensor], fakes: Fakes, device: torch.device
) -> MetricResult:
    if metric.kind in ("fid", "fd"):
        gaussians = distances.fit_gaussian(real_parts, device), distances.fit_gaussian([generated], device)
        return MetricResult({"": distances.frechet_distance(*gaussians)})
    real = torch.cat(list(real_parts))
    if metric.kind in ("kid", "kd"):
        return MetricResult({"": distances.kernel_distance(generated, real, generator("metrics", "subsets"), device)})
    if metric.kind == "pr":
        precision = distances.manifold_coverage(generated, real, metric.neighbour, device)
        recall = distances.manifold_coverage(real, generated, metric.neighbour, device)
        return MetricResult({"_precision": precision, "_recall": recall})
    assert fakes.data is not None
    matches = distances.match(generated, real, len(fakes.data.chosen), device)
    return MetricResult(matches.results(), {"closest": matches.listing(fakes.data)}, matches.picture(fakes, fakes.data))


@contextlib.contextmanager
def _on_device(network: FeatureNetwork | None, device: torch.device) -> Iterator[None]:
    """Between metrics the network waits on the CPU, so training has the memory that it would have without."""
    module = network.module if network else torch.nn.Identity()
    deterministic = torch.are_deterministic_algorithms_enabled()
    # TF32's rounding is larger than the step of a path length.
    with torch.no_grad(), tuned(device, deterministic=deterministic, autotune=False, tf32="none"):
        try:
            module.to(device)
            yield
        finally:
            module.cpu()
