"""Signs that a run is going wrong, and what to do about each."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from training.augment.ada import HIGH_P
from training.report.reader import KIMG, METRICS_PREFIX, VARIETY, RunReader, RunView

LASTING_TICKS = 3
SURE_SIGNS = 0.9  # ADA aims at 0.6
# D wins easily against a young generator, and cannot learn by heart what it has hardly seen.
OVERFIT_KIMG, OVERFIT_EPOCHS = 20, 5
LOW_VARIETY, HEALTHY_VARIETY = 0.25, 0.5
MANY_COPIES, LOW_RATIO = 0.01, 0.75  # new real pictures give about 0 and 1
YOUNG_KIMG = 100  # until then, a generator may simply not have found its variety yet


@dataclass(frozen=True)
class Finding:
    title: str
    evidence: str
    advice: str


def diagnose(run: RunView) -> list[Finding]:
    return [finding for check in (_copying, _collapse, _high_p, _overfitting, _skipped) if (finding := check(run))]


def summary_lines(folder: Path) -> list[str]:
    """How the run in `folder` went, for the terminal."""
    return [f"{each.title}. {each.evidence} {each.advice}" for each in diagnose(RunReader(folder).read())]


def memorisation(run: RunView) -> dict[float, tuple[float, float]]:
    """From kimg to the share of copies and the ratio: the worst of each, if several `mem` metrics have run."""
    found: dict[float, tuple[float, float]] = {}
    for name, curve in run.curves.items():
        if named := re.fullmatch(rf"{METRICS_PREFIX}mem\d.*_(copies|ratio)", name):
            for kimg, value in zip(curve.kimg.tolist(), curve.values.tolist(), strict=True):
                copies, ratio = found.get(kimg, (0.0, np.inf))
                found[kimg] = (max(copies, value), ratio) if named[1] == "copies" else (copies, min(ratio, value))
    return found


def _copying(run: RunView) -> Finding | None:
    measured = memorisation(run)
    copying = [kimg for kimg, (copies, ratio) in measured.items() if copies >= MANY_COPIES or ratio < LOW_RATIO]
    is_best = run.best is not None and run.best.kimg in copying
    if not is_best and max(measured, default=None) not in copying:
        return None
    kimg = run.best.kimg if run.best and is_best else max(copying)
    copies, ratio = measured[kimg]
    return Finding(
        f"The {'best snapshot' if is_best else 'generator'} may be copying training pictures",
        f"At {kimg:.10g} kimg, {copies:.1%} of its pictures are near copies. Their median distance to the training "
        f"pictures is {ratio:.2f}, where new real ones have about 1. Other metrics reward copying.",
        f"Look at nearest-mem*.png in the run's folder. Use an earlier snapshot, or add pictures{_mirroring(run)}.",
    )


def _has_stylegan2_loss(run: RunView) -> bool:
    """With R1, and with logits whose signs mean real and fake. NVIDIA's folders name no recipe."""
    return run.options.get("recipe", "stylegan2") in ("stylegan2", "mspie")


def _rate_flags(run: RunView) -> str:
    return "--glr" if "settings.network.lr" in run.options else "--glr and --dlr"


def _mirroring(run: RunView) -> str:
    return "" if run.options.get("settings.data.mirror") else ", use --mirror=1"


def _above_since(run: RunView, name: str, limit: float) -> float | None:
    """The kimg since which the curve has stayed above the limit, if that has lasted."""
    if name not in run.curves:
        return None
    curve = run.curves[name]
    start = np.flatnonzero(curve.values <= limit).max(initial=-1) + 1
    return float(curve.kimg[start]) if len(curve.kimg) - start >= LASTING_TICKS else None


def _collapse(run: RunView) -> Finding | None:
    curve = run.curves.get(VARIETY)
    if curve is None or curve.values[-1] >= LOW_VARIETY:
        return None
    healthy = curve.kimg[(curve.values >= HEALTHY_VARIETY) & (curve.kimg >= 1)]  # random weights give varied blots
    if not len(healthy) and curve.kimg[-1] < YOUNG_KIMG:
        return None
    can_go_back = len(healthy) and run.has_snapshot_by(healthy[-1])
    start = f"Go back to a snapshot from {healthy[-1]:g} kimg or before" if can_go_back else "Start again"
    gamma = "a higher --gamma or " if _has_stylegan2_loss(run) else ""
    return Finding(
        "The generator may have collapsed",
        f"The pictures in the newest grid look alike: they have {curve.values[-1]:.0%} of the real ones' variety.",
        f"{start}, with {gamma}lower learning rates ({_rate_flags(run)}).",
    )


def _high_p(run: RunView) -> Finding | None:
    since = _above_since(run, "Progress/augment", HIGH_P)
    if since is None or run.options.get("settings.augment.mode") == "fixed":
        return None
    return Finding(
        "ADA's p is stuck high",
        f"It has been above {HIGH_P} since {since:g} kimg. Turned or tinted pictures may show in the results.",
        f"Add pictures{_mirroring(run)}, raise --gamma, or start from a trained network with --init-from.",
    )


def _overfitting(run: RunView) -> Finding | None:
    since = _above_since(run, "Loss/signs/real", SURE_SIGNS)
    kimg, pictures = run.latest(KIMG) or 0, run.number("training_set_kwargs.max_size") or 0
    if since is None or not _has_stylegan2_loss(run) or kimg < max(OVERFIT_KIMG, OVERFIT_EPOCHS * pictures / 1000):
        return None
    adapts = run.options.get("settings.augment.mode", "ada") == "ada"
    return Finding(
        "The discriminator is overfitting",
        f"Since {since:g} kimg it has called more than {(1 + SURE_SIGNS) / 2:.0%} of the training pictures real. "
        "It may know them by heart, and then teaches the generator little.",
        f"{'Add' if adapts else 'Use --aug=ada, add'} pictures{_mirroring(run)} or raise --gamma. "
        "An earlier snapshot may be better than the newest.",
    )


def _skipped(run: RunView) -> Finding | None:
    curve = run.curves.get("Progress/skipped")
    if curve is None or not curve.values[-1]:
        return None
    total = curve.values[-1]
    last = curve.kimg[np.argmax(curve.values == total)]
    wider = "" if run.options.get("execution.precision") in ("fp32", "fp64") else ", or use --precision=fp32"
    return Finding(
        "Updates were skipped",
        f"{total:,.0f} update(s) had a gradient that was not finite, the last by {last:g} kimg. "
        "They left the weights untouched.",
        "A few do no harm, and fp16 needs them to find its scale. "
        f"If the count keeps rising, lower {_rate_flags(run)}{wider}.",
    )
