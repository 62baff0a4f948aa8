"""Signs of trouble that need not ruin a run, and what to do about each."""

from dataclasses import dataclass

import numpy as np

from training.augment.ada import HIGH_P
from training.engine.recovery import SETBACKS
from training.report.reader import KIMG, RunView

LASTING_TICKS = 3
SURE_SIGNS = 0.9  # ADA aims at 0.6
# D wins easily against a young generator, and cannot learn by heart what it has hardly seen.
OVERFIT_KIMG, OVERFIT_EPOCHS = 20, 5
_WITH_SIGNS = "stylegan2", "mspie"  # they have R1, and logits whose signs mean real and fake


@dataclass(frozen=True)
class Finding:
    title: str
    evidence: str
    advice: str
    is_ruined: bool = False


def diagnose(run: RunView) -> list[Finding]:
    return [finding for check in (_went_back, _high_p, _overfitting, _skipped) if (finding := check(run))]


def rate_flags(run: RunView) -> str:
    return "--glr" if "settings.network.lr" in run.options else "--glr and --dlr"


def mirroring(run: RunView) -> str:
    return "" if run.options.get("settings.data.mirror") else ", use --mirror=1 (if left and right do not matter)"


def _above_since(run: RunView, name: str, limit: float) -> float | None:
    """The kimg since which the curve has stayed above the limit, if that has lasted."""
    if name not in run.curves:
        return None
    curve = run.curves[name]
    start = np.flatnonzero(curve.values <= limit).max(initial=-1) + 1
    return float(curve.kimg[start]) if len(curve.kimg) - start >= LASTING_TICKS else None


def last_rise(run: RunView, count: str) -> float | None:
    """The kimg of the tick by which a count had reached its newest value; None while it is 0."""
    if not run.latest(count):
        return None
    curve = run.curves[count]
    return float(curve.kimg[np.argmax(curve.values == curve.values[-1])])


def _went_back(run: RunView) -> Finding | None:
    if (last := last_rise(run, SETBACKS)) is None:
        return None
    return Finding(
        "It went back after a collapse",
        f"{run.latest(SETBACKS):.0f} time(s), the last by {last:g} kimg, it returned to a sound state and halved its "
        "learning rates. Snapshots from just before that may be ruined.",
        f"Nothing, if the newest pictures are good. In a new run, lower {rate_flags(run)}.",
    )


def _high_p(run: RunView) -> Finding | None:
    since = _above_since(run, "Progress/augment", HIGH_P)
    if since is None or run.options.get("settings.augment.mode") == "fixed":
        return None
    return Finding(
        "ADA's p is stuck high",
        f"It has been above {HIGH_P} since {since:g} kimg. Turned or tinted pictures may show in the results.",
        f"Add pictures{mirroring(run)}, raise --gamma, or start from a trained network with --init-from.",
    )


def _overfitting(run: RunView) -> Finding | None:
    since = _above_since(run, "Loss/signs/real", SURE_SIGNS)
    kimg, pictures = run.latest(KIMG) or 0, run.number("training_set_kwargs.max_size") or 0
    if since is None or run.recipe not in _WITH_SIGNS or kimg < max(OVERFIT_KIMG, OVERFIT_EPOCHS * pictures / 1000):
        return None
    adapts = run.options.get("settings.augment.mode", "ada") == "ada"
    return Finding(
        "The discriminator is overfitting",
        f"Since {since:g} kimg it has called more than {(1 + SURE_SIGNS) / 2:.0%} of the training pictures real. "
        "It may know them by heart, and then teaches the generator little.",
        f"{'Add' if adapts else 'Use --aug=ada, add'} pictures{mirroring(run)} or raise --gamma. "
        "An earlier snapshot may be better than the newest.",
    )


def _skipped(run: RunView) -> Finding | None:
    if (last := last_rise(run, "Progress/skipped")) is None:
        return None
    total = run.latest("Progress/skipped")
    wider = "" if run.options.get("execution.precision") in ("fp32", "fp64") else ", or use --precision=fp32"
    return Finding(
        "Updates were skipped",
        f"{total:,.0f} update(s) had a gradient that was not finite, the last by {last:g} kimg. "
        "They left the weights untouched.",
        "A few do no harm, and fp16 needs them to find its scale. "
        f"If the count keeps rising, lower {rate_flags(run)}{wider}.",
    )
