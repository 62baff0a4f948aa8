"""How a run went, with the evidence and what to do. docs/report.md says which runs the limits were fitted to."""

import re

import numpy as np

from training.engine.folder import sign_of, takes_results
from training.engine.recovery import SETBACKS
from training.engine.resemblance import ALL_CLIPPED, FAR, HEALTHY_VARIETY, LOW_VARIETY, Resemblance
from training.report.diagnosis import Finding, last_rise, mirroring, rate_flags
from training.report.gallery import WITHOUT_A_SET
from training.report.reader import DISTANCE, KIMG, METRICS_PREFIX, Curve, RunView

# Ages are in steps. Healthy young generators can be grey, garish or all alike, so some signs count only later.
FEWEST_STEPS, SETTLED_STEPS, LONG_STEPS = 20, 500, 10_000
NO_VARIETY, HEALTHY_DISTANCE = 0.12, 0.3
FOOLED_LOGITS, EXPLODED_LOGITS = 0.2, 100  # between the mean scores of reals and fakes
FROZEN_SHARE = 1e-4  # of G's learning rate
NO_DIFFERENCE = 2.0  # grey levels, where there are no reals to compare with
MANY_COPIES, LOW_RATIO = 0.01, 0.75  # of `mem`; new real pictures give about 0 and 1
NEAR, SHARP = 0.6, 0.2  # a blur is near to every picture, so nearness counts only at a small patch distance
FEW_PICTURES, MANY_PASSES = 16, 100
SCORE_GAIN, SCORE_LOSS = 0.03, 0.15  # as shares of a score
PATCH_GAIN, PATCH_LOSS = 0.02, 0.1  # of the patch distance, which differs by about 0.02 between healthy grids
_NO_END = "Nothing shows that it has stopped."


def summarise(run: RunView) -> Finding | None:
    """None for a run that makes no pictures, or has taken no step."""
    if run.recipe == "classifier" or not (run.fakes or KIMG in run.curves):
        return None
    checks = _not_finite, _diverged, _broken_discriminator, _collapsed, _copying, _by_scores
    return next(filter(None, (check(run) for check in checks)), None) or _by_grids(run)


def _steps(run: RunView, kimg: float) -> float:
    return kimg * 1000 / (run.number("batch_size") or 32)


def _measured(run: RunView) -> list[tuple[float, Resemblance]]:
    """The grids that have figures, with their kimg. The untrained one comes first."""
    return [(grid.kimg, grid.resemblance) for grid in run.fakes if grid.resemblance]


def _start_over(run: RunView) -> str:
    """From the last grid that was healthy, if a snapshot of that time is left."""
    healthy = [
        kimg
        for kimg, grid in _measured(run)
        if _steps(run, kimg) >= FEWEST_STEPS
        and (grid.variety or 0) >= HEALTHY_VARIETY
        and grid.clipped < ALL_CLIPPED / 2
    ]
    if healthy and run.has_snapshot_by(healthy[-1]):
        return f"Go back to a snapshot from {healthy[-1]:g} kimg or before"
    return "Start again"


def _not_finite(run: RunView) -> Finding | None:
    if not run.log or not re.match(r"Error: .* gradient was not finite", run.log[-1]):
        return None
    advice = f"{_start_over(run)}, with lower learning rates ({rate_flags(run)})."
    return Finding("Diverged", "It stopped because its gradients were no longer finite.", advice, True)


def _broken_discriminator(run: RunView) -> Finding | None:
    """One that learns scores the reals above the fakes, or at worst cannot tell them apart."""
    kimg, rate = run.latest(KIMG) or 0, run.number("settings.discriminator.lr")
    if _steps(run, kimg) < FEWEST_STEPS:
        return None
    useless, higher = "The generator only learns to fool it.", "Start again with a higher --dlr."
    if rate is not None and rate <= FROZEN_SHARE * (run.number("settings.generator.lr") or 0):
        return Finding(
            "Diverged", f"At a learning rate of {rate:g}, the discriminator is frozen. {useless}", higher, True
        )
    real, fake = (run.curves.get(f"Loss/scores/{side}") for side in ("real", "fake"))
    if real is None or fake is None:
        return None
    ticks, ours, theirs = np.intersect1d(real.kimg, fake.kimg, return_indices=True)
    leads = real.values[ours] - fake.values[theirs]
    if not len(late := leads[ticks >= kimg * 2 / 3]):
        return None
    if late.max() < 0 and late.mean() < min(leads[0], 0) - FOOLED_LOGITS:  # its random start may be wrong too
        evidence = (
            f"Over the last third of the run, the discriminator scored the fakes {-late.mean():.2g} above the reals."
        )
        return Finding("Diverged", f"{evidence} {useless}", higher, True)
    is_wasserstein = run.recipe in ("pggan", "singan") or run.options.get("settings.loss.kind") == "wgan"
    if late.min() > EXPLODED_LOGITS and not is_wasserstein:  # whose scores grow with the pictures' size
        evidence = f"The discriminator scores the reals {late.mean():,.0f} above the fakes, where a few are usual."
        return Finding("Diverged", evidence, "Start again with a lower --dlr.", True)
    return None


def _diverged(run: RunView) -> Finding | None:
    if not (grids := _measured(run)):
        return None
    (kimg, newest), first = grids[-1], grids[0][1]
    age, distance = _steps(run, kimg), newest.distance or 0
    clipped = [at for at, grid in grids if grid.clipped >= ALL_CLIPPED and (grid.distance or FAR) >= FAR]
    clipped = [at for at in clipped if at >= (last_rise(run, SETBACKS) or 0)]  # it has gone back on the others
    may_be_young = first.clipped > ALL_CLIPPED / 1.5 and age < SETTLED_STEPS  # diffusion starts as clipped noise
    has_recovered = newest.clipped < ALL_CLIPPED and distance < HEALTHY_DISTANCE
    has_left = distance > 1.25 * max(first.distance or 0, FAR) and age >= FEWEST_STEPS
    is_closing_in = distance < 0.9 * min((grid.distance or 0 for _, grid in grids[:-1]), default=0)
    if clipped and not may_be_young and not has_recovered:
        evidence = f"At {clipped[-1]:g} kimg, nearly all of its pixels were at the ends of the colour range."
    elif has_left or (distance >= FAR and age >= (LONG_STEPS if is_closing_in else SETTLED_STEPS)):
        evidence = (
            f"At {kimg:g} kimg, its colours and textures are far from the real ones: their distance is "
            f"{distance:.2f}, where healthy runs come below {HEALTHY_DISTANCE}."
        )
    else:
        return None
    return Finding("Diverged", evidence, f"{_start_over(run)}, with lower learning rates ({rate_flags(run)}).", True)


def _collapsed(run: RunView) -> Finding | None:
    if not (grids := _measured(run)) or run.recipe == "singan":  # whose early scales are rightly alike
        return None
    (kimg, newest), age = grids[-1], _steps(run, grids[-1][0])
    if newest.variety is None:
        has_collapsed = newest.difference < NO_DIFFERENCE and age >= SETTLED_STEPS
        figure = f"they differ by {newest.difference:.1f} grey levels"
    else:
        had_variety = any((grid.variety or 0) >= HEALTHY_VARIETY for _, grid in grids)
        # A generator that never had variety may still be finding it, so it is given longer.
        if newest.variety < NO_VARIETY:
            has_collapsed = age >= (FEWEST_STEPS if had_variety else SETTLED_STEPS)
        else:
            has_collapsed = newest.variety < LOW_VARIETY and age >= (SETTLED_STEPS if had_variety else LONG_STEPS)
        figure = f"they have {newest.variety:.0%} of the real ones' variety"
    if not has_collapsed:
        return None
    gamma = "a higher --gamma or " if run.number("settings.loss.gamma") or "recipe" not in run.options else ""
    advice = f"{_start_over(run)}, with {gamma}lower learning rates ({rate_flags(run)})."
    return Finding("Collapsed", f"At {kimg:g} kimg its pictures look alike: {figure}.", advice, True)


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
    evidence = None if run.recipe in WITHOUT_A_SET else _copies_by_metric(run) or _copies_by_grid(run)
    advice = (
        f"Add pictures{mirroring(run)}, or use an earlier snapshot. Other scores reward copying, so do not go by them."
    )
    return Finding("Copying its training pictures", evidence, advice, True) if evidence else None


def _copies_by_metric(run: RunView) -> str | None:
    measured = memorisation(run)
    copying = [kimg for kimg, (copies, ratio) in measured.items() if copies >= MANY_COPIES or ratio < LOW_RATIO]
    best = run.best.kimg if run.best and run.best.kimg in copying else None
    if best is None and max(measured, default=None) not in copying:
        return None
    kimg = max(copying) if best is None else best
    return (
        f"At {kimg:.10g} kimg{'' if best is None else ', the best snapshot'}, {measured[kimg][0]:.1%} of its pictures "
        f"are near copies, and their median distance to the training pictures is {measured[kimg][1]:.2f}, where new "
        "real ones have about 1. nearest-mem*.png in the run's folder shows them."
    )


def _copies_by_grid(run: RunView) -> str | None:
    for kimg, grid in _measured(run)[-1:]:
        if kimg not in memorisation(run) and (grid.nearness or 1) < NEAR and (grid.distance or 0) < SHARP:
            return (
                f"At {kimg:g} kimg, the median distance from its pictures to the nearest training picture is "
                f"{grid.nearness:.2f}, where new real ones have about 1."
            )
    count, seen = run.number("training_set_kwargs.max_size"), (run.latest(KIMG) or 0) * 1000
    if count and count <= FEW_PICTURES and seen >= MANY_PASSES * count:
        return (
            f"It has seen each of only {count:g} pictures {seen / count:,.0f} times, and can only learn them by heart."
        )
    return None


def _train_on(run: RunView) -> str:
    if not takes_results(run.folder):
        return "Let it use its whole budget. A longer run must be a new one, with a higher --kimg."
    return "Train on. For a finished run, give --resume with its folder, and more --time or a higher --kimg."


def _enough(run: RunView) -> str:
    return (
        f"More of the same will gain little. For better pictures, add data{mirroring(run)}, or train a wider network."
    )


def _by_scores(run: RunView) -> Finding | None:
    """By the metric that names the best snapshot, if it has scored the run up to its newest third."""
    curve = run.best and run.curves.get(METRICS_PREFIX + run.best.metric)
    if not run.best or not curve or len(curve.kimg) < 2 or curve.kimg[-1] < (run.latest(KIMG) or 0) * 2 / 3:
        return None
    metric, costs = run.best.metric, -sign_of(run.best.metric) * curve.values  # lower is better
    best, earlier = int(costs.argmin()), _best_of_earlier(Curve(curve.kimg, costs))
    size = max(abs(costs[best]), 0.05 * np.ptp(costs))  # a kernel distance ends near 0

    def since(position: int) -> str:
        start, end = (f"{curve.values[each]:.4g} at {curve.kimg[each]:g} kimg" for each in (position, -1))
        return f"{metric} ({run.best and run.best.direction}) went from {start} to {end}."

    if costs[-1] - costs[best] > SCORE_LOSS * size and _steps(run, curve.kimg[-1]) >= SETTLED_STEPS:
        return Finding(
            "Past its best", since(best), f"Use the best snapshot, by adding :best to the folder. {_enough(run)}"
        )
    if costs[earlier] - costs[earlier + 1 :].min() > SCORE_GAIN * size:
        return Finding("Still improving", since(earlier), _train_on(run))
    if _steps(run, curve.kimg[-1]) >= SETTLED_STEPS:
        return Finding("Levelled off", since(earlier), _enough(run))
    return None


def _best_of_earlier(costs: Curve) -> int:
    """The position of the lowest point before the last third, or else of the first."""
    count = int(np.clip(np.searchsorted(costs.kimg, costs.kimg[-1] * 2 / 3, "right"), 1, len(costs.kimg) - 1))
    return int(costs.values[:count].argmin())


def _by_grids(run: RunView) -> Finding:
    """The patch distance settles long before shapes do, so it shows an end to progress only in a long run."""
    curve, kimg = run.curves.get(DISTANCE), run.latest(KIMG) or 0
    age = _steps(run, kimg)
    to_be_sure = "`steadygan metrics --all` judges shapes too." if run.recipe not in WITHOUT_A_SET else ""
    if curve is not None and len(curve.kimg) > 1:
        values, best = curve.values, int(curve.values.argmin())

        def since(position: int) -> str:
            start, end = (f"{values[each]:.2f} at {curve.kimg[each]:g} kimg" for each in (position, -1))
            return f"The distance of its colours and textures from the real ones went from {start} to {end}."

        if age >= SETTLED_STEPS and values[-2:].min() > values[best] + PATCH_LOSS:
            advice = f"Compare the grids, and use a snapshot from about {curve.kimg[best]:g} kimg. {to_be_sure}"
            return Finding("Past its best", since(best), advice.strip())
        earlier = _best_of_earlier(curve)
        if age >= LONG_STEPS and values[earlier] - values[earlier + 1 :].min() < PATCH_GAIN:
            advice = f"Compare the last grids, and train on only if their shapes still get better. {to_be_sure}"
            return Finding("Levelled off", since(earlier), advice.strip())
        if age >= FEWEST_STEPS and values[0] - values[-1] > PATCH_GAIN:
            return Finding("Still improving", f"{since(0)} {_NO_END}", _train_on(run))
        if age >= SETTLED_STEPS:
            advice = "Compare the first grid with the last. If they are alike, try other learning rates."
            return Finding("Levelled off", since(0), f"{advice} {to_be_sure}".strip())
    if age < SETTLED_STEPS:
        return Finding(
            "Too early to tell", f"After {age:.0f} step(s), it is most likely still improving.", _train_on(run)
        )
    evidence = (
        "Nothing shows that it has gone wrong, but without real pictures to compare with, its progress is unknown."
    )
    return Finding("Probably still improving", evidence, f"Compare the grids. {_train_on(run)}")
