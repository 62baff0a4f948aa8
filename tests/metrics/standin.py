"""A feature network that needs no extra, and work for other processes, which import it from here."""

import torch
import torch.nn.functional as F
from torch import nn

from training.data.dataset import open_dataset
from training.data.training_set import TrainingSet
from training.inference.load import read_network
from training.metrics import distances, evaluator
from training.metrics.features import MetricGroup
from training.metrics.names import parse_metrics
from training.networks.pretrained.features import FeatureNetwork, to_rgb
from training.runs.launch import make_plan
from training.runs.request import make_request
from training.runs.worker import work

EVERY_KIND = "fid40_full,kid40,is40,fd40,kd40,pr40,mem40,ppl2_wend_20,ppl_zfull_20"


class Thumbnail(nn.Module):
    """A projection of the picture at 2×2. The name chooses the weights."""

    pictures_seen = 0

    def __init__(self, name):
        super().__init__()
        random = torch.Generator().manual_seed(sum(name.encode()))
        self.register_buffer("weight", torch.randn(12, 6, generator=random))
        self.name = name

    def forward(self, images):
        Thumbnail.pictures_seen += len(images)
        if self.name == "broken":
            raise RuntimeError("a wheel came off")
        return F.adaptive_avg_pool2d(to_rgb((images + 1) / 2), 2).flatten(1) @ self.weight


def load_standin(family, name):
    return FeatureNetwork(name or family, Thumbnail(name or family), classifier=torch.eye(6))


def train_with_scores(options, scores, group):
    """For a process of its own. fd gives `scores` in turn. Each process's folder and signal."""
    evaluator.load_network, distances.frechet_distance = load_standin, lambda *_: scores.pop(0)
    plan = group.broadcast(make_plan(make_request(options)) if group.is_main else None)
    ending = work(plan, None, group)
    return group.gather((ending.folder, ending.signal))


def measure(run, data, names, group):
    """Each metric's results, or its error's text. The network `fails-on-N` does so on process N."""

    def load(family, name):
        return load_standin(family, "broken" if name == f"fails-on-{group.rank}" else name)

    before, evaluator.load_network = evaluator.load_network, load
    try:
        training_set = TrainingSet(open_dataset(data), cond=True, mirror=True)
        judge = evaluator.Evaluator(
            parse_metrics(names.split(",")), training_set, MetricGroup(group, torch.device("cpu"))
        )
        outcomes = judge.evaluate(read_network(run)[1].model)
        return group.gather({metric.label: getattr(outcome, "values", str(outcome)) for metric, outcome in outcomes})
    finally:
        evaluator.load_network = before
