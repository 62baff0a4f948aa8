"""From a request and a duration to plain flags: survey the pictures, time a few steps, convert, and choose."""

import dataclasses
import math
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from dnnlib.errors import SteadyGANError
from dnnlib.log import silenced, warn
from dnnlib.settings import build, keys_of
from training.checkpoints.nvidia.parts import GENERATOR_ONLY
from training.data.convert.options import ConvertOptions
from training.data.convert.tool import convert
from training.data.geometry import Size
from training.engine.execution import Execution
from training.engine.logs import format_duration, show
from training.engine.policy import Policy
from training.inference.load import read_network
from training.metrics.names import parse_metrics
from training.recipes.base import Generative
from training.recipes.registry import base_name, recipe_class
from training.runs.benchmark import write_noise_pictures
from training.runs.launch import make_plan
from training.runs.options import SETTING_FLAGS
from training.runs.plan import DEFAULT_OUTDIR, Plan
from training.runs.preset import DERIVED, load_preset
from training.runs.request import Request
from training.runs.timed import rule, trial
from training.runs.timed.photographs import survey
from training.runs.timed.rule import Cost, Scoring, Tier


@dataclass(frozen=True)
class Choice:
    flags: dict[str, Any]  # by their Python names; beside `data`, only those that the user left open
    size: Size
    conversion: ConvertOptions | None  # as a real run makes it
    notes: list[str]


class Planner:
    """Making one checks the request and reads the pictures' headers. Only `choose` writes outside `scratch`."""

    def __init__(self, request: Request, seconds: float, started: float, scratch: Path) -> None:
        self.request = request = dataclasses.replace(request, cfg=request.cfg or rule.PRESET, resume=None)
        self.seconds, self._end, self._scratch = seconds, started + seconds, scratch
        self._preset = load_preset(request.cfg or "")
        recipe = recipe_class(self._preset.recipe)
        self._keys, self._given = keys_of(recipe.config_class), request.settings(recipe.config_class)
        settings = {key: value for key, value in (self._preset.settings | self._given).items() if value != DERIVED}
        Policy.of(settings).require("--time")
        if recipe.layout != "pictures" or not issubclass(recipe, Generative):
            raise self._cannot_plan("it does not learn to generate from one set of pictures")
        if request.execution.get("val_data"):
            raise SteadyGANError("--time cannot plan for --val-data. Leave one of them out.")
        if request.data is None:
            raise SteadyGANError("--data is missing. Name a folder or an archive of pictures.")
        self._config = build(recipe.config_class, settings)
        self._execution = build(Execution, request.execution)
        self._metrics = parse_metrics(self._execution.metrics)
        self.photographs = survey(request.data, self._config.data.cond, scratch)
        subset, count = self._config.data.subset, len(self.photographs.sizes)
        if subset and subset > count:
            raise SteadyGANError(f"--subset={subset} is more than the {count} pictures in {request.data}.")
        self._count = subset or count

    def choose(self, size: Size | None) -> Choice:
        """`size` is that of --resolution."""
        with silenced():
            tier, cost = self._timed_tier(self._size_of_source(size))
            plan, flags = self._plan(tier, cost.size, cost.batch), self._flags(tier, cost.batch)
        notes, is_ready = [], self.photographs.is_ready(cost.size)
        if not is_ready and self.photographs.are_files and self._is_open("mirror"):
            flags["mirror"] = True
            notes.append("Mirrored copies double the pictures. If left and right matter, as in text, give --mirror=0.")
        scoring = self._scoring(plan, cost, self._count * (2 if flags.get("mirror", self._config.data.mirror) else 1))
        if scoring.metric:
            flags["metrics"] = scoring.metric
        trial.release_card()
        self._steps(cost, scoring, "Give more time, or lower --resolution, the width or the counts in --metrics.")

        conversion = None if is_ready else self.photographs.conversion(cost.size, self._outdir)
        flags["data"] = self.request.data if conversion is None else str(self.converted(cost.size))
        steps = self._steps(cost, scoring, "The pictures are converted now, so the same command has more time left.")
        tick, snap = (self.request.execution.get(name) for name in ("tick", "snap"))
        schedule = rule.schedule(steps, cost.batch, scoring.previews, tick, snap)
        flags |= {name: value for name, value in schedule.items() if self._is_open(name)}
        summary = (
            f"For {format_duration(self.seconds)}: {cost.size[0]}x{cost.size[1]} pixels, and {steps:,} steps of "
            f"{cost.batch} pictures at {1000 * cost.step:,.0f} ms each."
        )
        return Choice(flags, cost.size, conversion, [summary, *notes, *filter(None, [scoring.note])])

    def converted(self, size: Size) -> Path:
        """Made only if it is missing, and in a dry run only in the scratch folder."""
        options = self.photographs.conversion(size, self._outdir)
        if not Path(options.dest).exists():
            if self.request.dry_run:
                options = self.photographs.conversion(size, self._scratch)
            show(f"Converting {len(self.photographs.sizes):,} pictures to {size[0]}x{size[1]}.")
            for warning in convert(options).unsaid_warnings():
                warn(warning)
        return Path(options.dest)

    @property
    def _outdir(self) -> Path:
        return (self.request.outdir or DEFAULT_OUTDIR).absolute()

    @property
    def _seconds_left(self) -> float:
        return self._end - time.monotonic()

    def _is_open(self, flag: str) -> bool:
        if flag not in SETTING_FLAGS:
            return flag not in self.request.execution
        return any(key in self._keys and key not in self._given for key in SETTING_FLAGS[flag])

    def _size_of_source(self, size: Size | None) -> Size | None:
        if self.request.init_from is None:
            return size
        shape = read_network(self.request.init_from, GENERATOR_ONLY)[1].model.shape
        if size not in (None, (shape.width, shape.height)):
            raise SteadyGANError(
                f"--init-from takes the size from the file, which has {shape}. Leave --resolution out."
            )
        return shape.width, shape.height

    def _timed_tier(self, size: Size | None) -> tuple[Tier, Cost]:
        def measure(tier: Tier, seconds: float) -> Cost | None:
            tier_size = size or rule.size_for(tier.side, self.photographs.sizes)
            batch = self._config.training.batch
            if self._is_open("batch"):
                batch = min(batch, rule.BATCH)
            while (cost := trial.run_cost(self._plan(tier, tier_size, batch), seconds, self._scratch)) is None:
                batch //= 2
                if batch < rule.SMALLEST_BATCH or not self._is_open("batch"):
                    break
            return cost

        show("Timing a few steps.")
        tiers = rule.TIERS[:1] if self.request.init_from else rule.tiers_for(size)
        briefly = partial(measure, seconds=min(self.seconds * rule.TIER_SHARE, rule.LONGEST_TIER_SECONDS))
        kimg = 0 if self._is_open("kimg") else self._config.training.kimg
        tier, cost = rule.highest_affordable(tiers, self._seconds_left, kimg, briefly)
        return tier, measure(tier, min(self.seconds * rule.TRIAL_SHARE, rule.LONGEST_TRIAL_SECONDS)) or cost

    def _flags(self, tier: Tier, batch: int) -> dict[str, Any]:
        flags = {"batch": batch}
        if base_name(self._preset.recipe) in rule.TIERED_RECIPES and self.request.init_from is None:
            flags |= {"cbase": tier.cbase, "cmax": tier.cmax}
        return {name: value for name, value in flags.items() if self._is_open(name)}

    def _plan(self, tier: Tier, size: Size, batch: int) -> Plan:
        """Of the run on made-up pictures, which also finds what is wrong with the user's flags."""
        data = self._scratch / f"noise-{size[0]}x{size[1]}.zip"
        if not data.exists():
            write_noise_pictures(data, *size, self.photographs.channels, self.photographs.labels)
        overrides = self.request.overrides | {"data.subset": None}
        if getattr(getattr(self._config, "augment", None), "mode", None) == "ada":
            overrides |= {"augment.start_p": 0.3}  # left to itself, a new run's p would stay near 0
        if "discriminator.warmup_steps" in self._keys:  # they leave G out, and would make a step look cheap
            overrides |= {"discriminator.warmup_steps": 0}
        left_out = ("compile", "metrics", "patience")  # compiling would take minutes for each tier
        execution = {name: value for name, value in self.request.execution.items() if name not in left_out}
        flags = self.request.flags | self._flags(tier, batch)
        changes: dict[str, Any] = {"flags": flags, "overrides": overrides, "execution": execution}
        plan = make_plan(dataclasses.replace(self.request, data=str(data), trace=None, **changes))
        recipe = plan.build_recipe()
        if len(recipe.every_phase()) > len(recipe.phases(plan.progress)) or not plan.config.training.batch:
            raise self._cannot_plan("its sizes, and so the cost of its steps, change as it goes")
        if recipe.preview_passes > 1:
            raise self._cannot_plan("each of its pictures takes many passes through the network")
        return plan

    def _cannot_plan(self, reason: str) -> SteadyGANError:
        return SteadyGANError(f"--time cannot plan a {self._preset.recipe} run: {reason}. Give --kimg instead.")

    def _scoring(self, plan: Plan, cost: Cost, reals: int) -> Scoring:
        previews = None
        if not self._is_open("tick") and not self._is_open("snap"):
            kimg = self._seconds_left / cost.step * cost.batch / 1000
            kimg = kimg if self._is_open("kimg") else self._config.training.kimg
            previews = max(math.ceil(kimg / max(self._execution.tick, cost.batch / 1000) / self._execution.snap), 1)
        if self._is_open("metrics"):
            backbones = [plan.settings.get(key) or "" for key in ("critic.backbone", "discriminator.backbone")]
            measure = partial(trial.feature_seconds, plan, "pooled")
            return rule.choose_scoring(self.seconds, cost, reals, backbones, previews, measure)
        real_seconds = score_seconds = 0.0
        for metric in self._metrics:
            features = 0.0 if metric.kind == "cas" else trial.feature_seconds(plan, *metric.network_key)
            if metric.uses_reals:
                real_seconds += features * (reals if metric.full or metric.kind == "mem" else min(reals, metric.count))
            score_seconds += (features + cost.picture) * metric.count * (2 if metric.kind == "ppl" else 1)
        return rule.given_scoring(self.seconds, real_seconds, score_seconds, previews)

    def _steps(self, cost: Cost, scoring: Scoring, remedy: str) -> int:
        if not self._is_open("kimg"):
            return math.ceil(self._config.training.total_images / cost.batch)
        steps = rule.affordable_steps(self._seconds_left, cost, scoring)
        if not steps:
            raise SteadyGANError(f"{format_duration(self.seconds)} leaves no time to train. {remedy}")
        return steps
