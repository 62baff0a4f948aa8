"""What a metric's name asks for, and which networks it applies to."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from dnnlib.errors import SteadyGANError
from training.engine.folder import sign_of
from training.engine.model import SavedModel
from training.inference.load import sampler_of
from training.networks.interfaces import MovableSampler, StyleSampler
from training.recipes.registry import loader_of

Family = Literal["inception", "pooled", "perceptual", "classifier", "equivariance"]
DINOV2, VGG16 = "facebook/dinov2-small", "timm/vgg16.tv_in1k"
SCORE_SPLITS = 10
DEFAULT_RANKING = "fd2k"  # for commands that must rank, and were given no metric
_TAKES_NO_NETWORK = {"classifier": "trains a classifier of its own", "equivariance": "compares pixels"}
_NEIGHBOUR = 3
_LARGEST_COUNT = 10_000_000
_LEAST_MOVED_SIDE = 16  # the filters that move a picture use up 6 pixels at each border


@dataclass(frozen=True)
class Kind:
    pattern: str
    family: Family
    network: str | None = None  # None leaves the choice to the family's loader
    least: int = 2  # generated pictures
    uses_reals: bool = True
    count: int = 50_000  # where the name may leave it out


_COUNT = r"(?P<count>[0-9]{1,9})(?P<thousand>k)?"
_FULL = "(?P<full>_full)?"
KINDS = {
    "fid": Kind(f"fid{_COUNT}{_FULL}", "inception"),
    "kid": Kind(f"kid{_COUNT}{_FULL}", "inception"),
    "is": Kind(f"is{_COUNT}", "inception", least=2 * SCORE_SPLITS, uses_reals=False),
    "fd": Kind(f"fd{_COUNT}{_FULL}", "pooled", DINOV2),
    "kd": Kind(f"kd{_COUNT}{_FULL}", "pooled", DINOV2),
    "pr": Kind(f"pr{_COUNT}(?:(?<=k)(?P<neighbour>[1-9][0-9]?))?{_FULL}", "pooled", VGG16),
    "mem": Kind(f"mem{_COUNT}", "pooled", DINOV2),
    "ppl": Kind(f"ppl(?P<variant>2_wend|_[zw](?:full|end))(?:_{_COUNT})?", "perceptual", uses_reals=False),
    "cas": Kind(f"cas(?:{_COUNT})?", "classifier", count=10_000),
    "eqt": Kind(f"eqt{_COUNT}(?P<variant>_int|_frac)", "equivariance", least=1, uses_reals=False),
    "eqr": Kind(f"eqr{_COUNT}", "equivariance", least=1, uses_reals=False),
}


@dataclass(frozen=True)
class Metric:
    label: str  # names its file and its results
    kind: str
    count: int  # of generated pictures, or of pairs of them
    network: str | None
    full: bool  # against every picture of the data set, unmirrored
    neighbour: int  # pr: the one that sets each radius
    variant: str  # the part of the name that says which paths (ppl) or shifts (eqt)
    family: Family
    uses_reals: bool

    @property
    def network_key(self) -> tuple[Family, str | None]:
        return self.family, self.network


def parse_metric(text: str) -> Metric:
    """`NAME` or `NAME:NETWORK`."""
    name, colon, network = text.strip().partition(":")
    name = name.lower()
    kind = re.split("[^a-z]", name)[0]
    match = re.fullmatch(KINDS[kind].pattern, name) if kind in KINDS else None
    if not match or (colon and not network):
        raise SteadyGANError(
            f"There is no metric {text!r}. Names look like fid50k_full, kid10k, is50k, pr50k3, ppl2_wend, "
            "fd2k, kd500, mem1k, cas10k, eqt50k_int, eqt50k_frac, eqr50k or fd2k:facebook/dinov2-large, "
            "with any count."
        )
    rule, parts = KINDS[kind], match.groupdict()
    if network and rule.family in _TAKES_NO_NETWORK:
        raise SteadyGANError(f"{name} {_TAKES_NO_NETWORK[rule.family]}, and takes no network. Leave out :{network}.")
    count = int(parts["count"] or rule.count) * (1000 if parts["thousand"] else 1)
    neighbour = int(parts.get("neighbour") or _NEIGHBOUR)
    least = neighbour + 1 if kind == "pr" else rule.least
    if not least <= count <= _LARGEST_COUNT:
        raise SteadyGANError(f"The count in {name} must be from {least} to {_LARGEST_COUNT:,}.")
    label = name
    if network and network != rule.network and rule.family != "inception":  # there it only locates the weights
        tail = re.split(r"[/\\]", network.rstrip("/\\"))[-1]
        label += "-" + re.sub(r"[^A-Za-z0-9._-]", "_", tail)[-80:]
    full, variant = bool(parts.get("full")), parts.get("variant") or ""
    return Metric(label, kind, count, network or rule.network, full, neighbour, variant, rule.family, rule.uses_reals)


def parse_metrics(names: Iterable[str]) -> list[Metric]:
    metrics: dict[str, Metric] = {}
    for metric in map(parse_metric, names):
        if metrics.setdefault(metric.label, metric) != metric:
            raise SteadyGANError(f"Two different metrics would both be called {metric.label}. Ask for one of them.")
    return list(metrics.values())


def first_ranking(metrics: Iterable[Metric]) -> Metric | None:
    return next((metric for metric in metrics if sign_of(metric.label)), None)


def with_ranking(names: Sequence[str]) -> tuple[str, ...]:
    """These metrics, and one that ranks if they do not."""
    return tuple(names) if first_ranking(parse_metrics(names)) else (*names, DEFAULT_RANKING)


def check_applicable(metrics: Sequence[Metric], model: SavedModel) -> None:
    """The weights may be untrained."""
    if not metrics:
        return
    G = sampler_of(model, torch.device("cpu"), f"The metric {metrics[0].label}")
    layout, classes = loader_of(model).layout, model.shape.label_dim
    for metric in metrics:
        if metric.uses_reals and layout != "pictures":
            raise SteadyGANError(
                f"{metric.label} compares with a set of real pictures, and {model.recipe} learns from {layout}. "
                "Of the metrics, only the Inception Score (as in is1k) applies."
            )
        if metric.kind == "cas" and classes < 2:
            raise SteadyGANError(
                f"{metric.label} needs a network that was trained with --cond=1, on two or more classes. "
                "Use a metric that looks at pictures alone, such as fd2k."
            )
        if metric.kind == "cas" and metric.count < classes:
            raise SteadyGANError(
                f"{metric.label} makes fewer pictures than there are classes ({classes}). Ask for more."
            )
        if metric.kind == "ppl" and not isinstance(G, StyleSampler):
            raise SteadyGANError(
                f"{metric.label} follows the styles of StyleGAN's generator, which this {model.recipe} network "
                "is not. Use a metric that looks at pictures alone, such as fd2k or is1k."
            )
        if metric.family == "equivariance" and not isinstance(G, MovableSampler):
            raise SteadyGANError(
                f"{metric.label} needs an alias-free generator (--cfg=stylegan3-t or stylegan3-r), which can move a "
                f"picture as it draws it. This {model.recipe} network cannot, so leave the metric out."
            )
        if metric.family == "equivariance" and min(model.shape.width, model.shape.height) < _LEAST_MOVED_SIDE:
            raise SteadyGANError(
                f"{metric.label} needs sides of {_LEAST_MOVED_SIDE} pixels or more, "
                f"and this network makes {model.shape}."
            )
