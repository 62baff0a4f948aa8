"""The page's charts and tables. A curve whose name is not listed here gets a chart of its own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from training.engine.folder import sign_of
from training.engine.logs import format_duration
from training.engine.policy import EPSILON, SPENT
from training.report.paths import without_folders
from training.report.reader import DISTANCE, HELD_OUT_PREFIX, KIMG, METRICS_PREFIX, VARIETY, Curve, RunView

MOST_POINTS = 300
_TRAINING, _SPEED = "Quality and training", "Speed and memory"
_CLOCKS = {KIMG, "Progress/tick", "Timing/total_sec", "Timing/total_hours", "Timing/total_days", "Timing/sec_per_tick"}
_OWN_OPTIONS = ("recipe", "preset", "data.", "shape.", "settings.", "execution.", "history")


@dataclass(frozen=True)
class Place:
    title: str
    label: str = ""
    hint: str = ""


_SCORES = "The discriminator's output. A gap that keeps widening means that it is winning."
_SIGNS = "1 if the discriminator calls every picture real, −1 if none. In R3GAN, if it ranks each above its partner."
_PLACES = {
    SPENT: Place("Epsilon", hint="How much of its budget the run has spent. Training stops there."),
    VARIETY: Place("Variety", hint="How much a grid's pictures differ from each other; the real ones have 1."),
    DISTANCE: Place(DISTANCE, hint="How far a grid's colours and textures are from the real ones. It ignores shapes."),
    "Loss/G/loss": Place("Losses", "G", "In a healthy run they level off rather than fall to zero."),
    "Loss/D/loss": Place("Losses", "D"),
    "Loss/scores/real": Place("Scores", "real", _SCORES),
    "Loss/scores/fake": Place("Scores", "fake", _SCORES),
    "Loss/signs/real": Place("Signs", "real", _SIGNS),
    "Loss/signs/fake": Place("Signs", "fake", _SIGNS),
    "Progress/augment": Place("Augmentation p", hint="ADA raises it while the discriminator overfits."),
    "Progress/feature_noise": Place("Noise on the critic's features", hint="It rises while the critic overfits."),
    "Loss/G/reg": Place("Regularisers", "G", "The penalties, times their weights."),
    "Loss/D/reg": Place("Regularisers", "D"),
    "Loss/r1_penalty": Place("R1 penalty"),
    "Loss/r2_penalty": Place("R2 penalty"),
    "Loss/pl_penalty": Place("Path length penalty"),
    "Loss/gradient_penalty": Place("Gradient penalty"),
    "Progress/lr_scale": Place("Learning rate", hint="As a share of the one that was set."),
    "Progress/skipped": Place("Skipped updates"),
    "Timing/sec_per_kimg": Place("Seconds per kimg", hint="Maintenance included."),
    "Timing/maintenance_sec": Place("Maintenance", hint="Seconds of each tick spent on grids, snapshots and metrics."),
    "Resources/cpu_mem_gb": Place("Memory, GiB", "CPU"),
    "Resources/peak_gpu_mem_gb": Place("Memory, GiB", "GPU"),
    "Resources/peak_gpu_mem_reserved_gb": Place("Memory, GiB", "GPU reserved"),
}
# A figure of the same name in training and on held-out data shares a chart.
_LABELS = {HELD_OUT_PREFIX: "held out", "Loss/G/": "training", "Loss/": "training", "Progress/": ""}


def sections_of(runs: Sequence[RunView]) -> list[dict[str, Any]]:
    """One run's related curves share a chart. Several runs share each curve's chart, in a colour each."""
    logged = dict.fromkeys(name for run in runs for name in run.curves if name not in _CLOCKS)
    metrics = [name for name in logged if name.startswith((METRICS_PREFIX, HELD_OUT_PREFIX))]
    sections: dict[str, dict[str, dict[str, Any]]] = {_TRAINING: {}, _SPEED: {}}
    for name in dict.fromkeys([*metrics, *_PLACES, *logged]):
        curves = {number: run.curves[name] for number, run in enumerate(runs) if name in run.curves}
        if name not in logged or _is_unused(name, list(curves.values())):
            continue
        place, comparing = _place(name), len(runs) > 1
        title = f"{place.title}: {place.label}" if comparing and place.label else place.title
        section = _SPEED if name.startswith(("Timing/", "Resources/")) else _TRAINING
        empty = {"title": title, "hint": place.hint, "linear": section == _SPEED, "lines": []}
        chart = sections[section].setdefault(title, empty)
        for number, curve in curves.items():
            label, colour = (short_name(runs, number), number) if comparing else (place.label, len(chart["lines"]))
            chart["lines"].append({"label": label, "colour": colour, **_points(name, curve)})
    return [{"title": title, "charts": list(charts.values())} for title, charts in sections.items() if charts]


def short_name(runs: Sequence[RunView], number: int) -> str:
    """The folder's number, where that tells the runs apart."""
    prefixes = [run.name.partition("-")[0][:12] for run in runs]
    return prefixes[number] if len(set(prefixes)) == len(runs) else f"run {number + 1}"


def _place(name: str) -> Place:
    if name in _PLACES:
        return _PLACES[name]
    if name.startswith("Timing/"):
        return Place("Milliseconds per phase", name.removeprefix("Timing/"))
    for prefix, label in _LABELS.items():
        if name.startswith(prefix):
            words = name.removeprefix(prefix).replace("_", " ")
            return Place(words[:1].upper() + words[1:], label)
    if name.startswith(METRICS_PREFIX):
        result = name.removeprefix(METRICS_PREFIX)
        return Place(result, hint=f"{way.capitalize()}." if (way := _direction(result)) else "")
    return Place(name)


def _direction(result: str) -> str:
    """Which way is better; empty for a result that we do not know."""
    if result.startswith("is") and result.endswith("_std"):
        return "the score's spread: neither way is better"
    if result.startswith("mem") and result.endswith("_ratio"):
        return "about 1 is best: copies give less, poor pictures more"
    if sign_of(result) < 0 or result.startswith(("ppl", "mem")):
        return "lower is better"
    return "higher is better" if sign_of(result) or result.startswith(("eqt", "eqr")) else ""


def _is_unused(name: str, curves: Sequence[Curve]) -> bool:
    return name.startswith(("Progress/", "Resources/")) and not any(curve.values.any() for curve in curves)


def _points(name: str, curve: Curve) -> dict[str, list[float]]:
    if name.startswith("Timing/") and len(curve.kimg) > 1:  # the first tick is one step of warming up
        curve = Curve(curve.kimg[1:], curve.values[1:])
    curve = curve.thinned(MOST_POINTS)
    scale = 10 ** (4 - np.floor(np.log10(np.abs(curve.values).clip(1e-20))))  # five digits
    return {"x": curve.kimg.round(3).tolist(), "y": (np.round(curve.values * scale) / scale).tolist()}


def facts_of(run: RunView) -> list[tuple[str, str]]:
    kimg, total = run.latest(KIMG) or 0, run.number("total_kimg")
    facts = [("Progress", f"{kimg:g} of {total:g} kimg" if total else f"{kimg:g} kimg")]
    if (seconds := run.latest("Timing/total_sec")) is not None:
        facts.append(("Trained for", format_duration(seconds)))
    speed = run.curves.get("Timing/sec_per_kimg")
    if speed and len(speed.values) > 1:  # the first tick is one step of warming up
        pace = float(speed.values[1:][-50:].mean())
        facts.append(("Speed", f"{pace:.1f} s/kimg"))
        if total and kimg < total:
            facts.append(("Time left", f"about {format_duration(pace * (total - kimg))}"))
    if (spent := run.latest(SPENT)) is not None and (budget := run.number(f"settings.{EPSILON}")):
        facts.append(("Epsilon", f"{spent:.4g} of {budget:g}"))
    for name in run.curves:
        if name.startswith(HELD_OUT_PREFIX):
            facts.append((f"Held-out {name.removeprefix(HELD_OUT_PREFIX)}", f"{run.latest(name):.4g}"))
    for name in run.curves:
        if name.startswith(METRICS_PREFIX):
            result = name.removeprefix(METRICS_PREFIX)
            way = f" ({way})" if (way := _direction(result)) else ""
            facts.append((f"Newest {result}{way}", f"{run.latest(name):.4g}"))
    return facts


def settings_of(runs: Sequence[RunView]) -> list[dict[str, Any]]:
    """A row for each setting, with a value for each run."""
    tables = [_settings(run) for run in runs]
    names = dict.fromkeys(name for table in tables for name in table)
    return [{"name": name, "values": [table.get(name, "") for table in tables]} for name in names]


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _settings(run: RunView) -> dict[str, str]:
    ours = "recipe" in run.options  # then the other options repeat these, under NVIDIA's names
    return {
        name.removeprefix("settings."): _text(without_folders(value, run))
        for name, value in run.options.items()
        if not ours or name.startswith(_OWN_OPTIONS)
    }
