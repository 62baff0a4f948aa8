"""How long a run of known cost trains, and how it is scored: --kimg, --metrics, --tick and --snap."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from dnnlib.errors import SteadyGANError
from training.data.wording import counted
from training.engine.logs import format_duration
from training.metrics.names import parse_metrics
from training.runs.plan import Plan
from training.runs.request import Options
from training.runs.timed import rule, trial
from training.runs.timed.command import Command
from training.runs.timed.rule import Cost, Scoring

_CENTURY = 100 * 365 * 86400  # seconds; a --kimg that means "never" would end beyond the calendar


class Length:
    """Making one times the feature networks. `metrics` is None if they are ours to choose, for `reals` pictures."""

    def __init__(self, command: Command, plan: Plan, cost: Cost, metrics: Sequence[str] | None, reals: int) -> None:
        self._clock, self._cost, self._done = command.clock, cost, plan.progress.images
        self._given = command.request.execution
        self._images = plan.config.training.total_images - self._done if command.has_length else None
        self._scoring = self._choose_scoring(plan, metrics, reals)
        trial.release_card()

    def steps(self, remedy: str) -> int:
        """In the time that is left now."""
        if self._images is not None:
            return math.ceil(self._images / self._cost.batch)
        if steps := rule.affordable_steps(self._clock.left, self._cost, self._scoring):
            return steps
        raise SteadyGANError(f"{format_duration(self._clock.seconds)} leaves no time to train. {remedy}")

    def fill_in(self, command: Command, remedy: str) -> Command:
        """With the flags that it leaves open, and the rest of the plan."""
        steps, batch, scoring = self.steps(remedy), self._cost.batch, self._scoring
        chosen: Options = rule.schedule(steps, batch, scoring.previews, *map(self._given.get, ("tick", "snap")))
        kimg = (self._done + steps * batch) / 1000 if self._images is None else None
        flags = chosen | {"kimg": kimg, "metrics": scoring.metric} | command.plain
        return replace(command, summary=[*command.summary, *self._summary(steps)]).with_flags(**flags)

    def _summary(self, steps: int) -> list[str]:
        cost, scoring = self._cost, self._scoring
        seconds = self._clock.left
        if self._images is not None:
            seconds = steps * cost.step + scoring.real_seconds + scoring.previews * scoring.score_seconds
        end = datetime.now().astimezone() + timedelta(seconds=min(seconds, _CENTURY))
        day = "" if end.date() == datetime.now().astimezone().date() else f" on {end:%A, %d %B}"
        return [
            f"Size:     {cost.size[0]}x{cost.size[1]} pixels, and {counted(steps, 'step')} of {cost.batch} pictures "
            f"at {1000 * cost.step:,.0f} ms each",
            *([f"Scores:   {scoring.note}"] if scoring.note else []),
            f"Finish:   at about {end:%H:%M}{day}, in {format_duration(seconds)}",
        ]

    def _choose_scoring(self, plan: Plan, metrics: Sequence[str] | None, reals: int) -> Scoring:
        cost, seconds, previews = self._cost, self._clock.seconds, None
        if {"tick", "snap"} <= self._given.keys():
            images = self._clock.left / cost.step * cost.batch if self._images is None else self._images
            previews = max(math.ceil(images / max(1000 * self._given["tick"], cost.batch) / self._given["snap"]), 1)
        if metrics is None:
            backbones = [value or "" for key, value in plan.settings.items() if key.endswith(".backbone")]
            measure = partial(trial.feature_seconds, plan, "pooled")
            return rule.choose_scoring(seconds, cost, reals, backbones, previews, measure)
        real_seconds = score_seconds = 0.0
        for metric in parse_metrics(metrics):
            features = 0.0 if metric.kind == "cas" else trial.feature_seconds(plan, *metric.network_key)
            if metric.uses_reals:
                real_seconds += features * (reals if metric.full or metric.kind == "mem" else min(reals, metric.count))
            score_seconds += (features + cost.picture) * metric.count * (2 if metric.kind == "ppl" else 1)
        return rule.given_scoring(seconds, real_seconds, score_seconds, previews)
