"""A new run for a duration: survey the pictures, time a few steps, convert, and choose."""

from dataclasses import replace
from functools import partial

from dnnlib.errors import SteadyGANError
from dnnlib.log import silenced, warn
from dnnlib.settings import keys_of
from training.checkpoints.nvidia.parts import GENERATOR_ONLY
from training.data.convert.found import survey
from training.data.geometry import Size
from training.data.shape import is_trainable_size, nearest_trainable_size
from training.engine.logs import show
from training.engine.model import SavedModel
from training.engine.policy import Policy
from training.inference.load import read_network
from training.metrics.names import parse_metrics
from training.recipes.base import Generative
from training.recipes.registry import base_name, recipe_class
from training.runs.benchmark import write_noise_pictures
from training.runs.launch import make_plan
from training.runs.options import SETTING_FLAGS
from training.runs.plan import Plan, cannot_time, check_timeable
from training.runs.preset import load_preset, stated_config
from training.runs.timed import default, rule, trial
from training.runs.timed.command import Command
from training.runs.timed.length import Length
from training.runs.timed.pictures import with_data
from training.runs.timed.rule import Cost, Tier
from training.runs.transfer import can_grow, preset_for

_AS_IT_IS = Tier(0, 0, {})  # for a network from --init-from
RECOVERY = "training.recovery_kimg"
_RECOVERED, _FEWEST_RECOVERED_STEPS, _CHECKS = ("prints", "quick"), 2000, 10  # a shorter run loses little to a collapse


def plan_for_time(command: Command) -> Command:
    if command.request.cfg is not None or command.request.init_from is not None:
        return Planner(command).choose()
    if default.suits_command(command.request, command.clock.seconds):
        large = Planner(command.with_flags(cfg=default.LARGE))
        if default.suits_pictures(large.found, command.size):
            if not (lack := default.missing_backbone()):
                return large.choose()
            warn(f"this run trains {default.SMALL}, which makes smaller pictures than {default.LARGE}. {lack}")
        command = replace(command, found=large.found)
    return Planner(command.with_flags(cfg=default.SMALL)).choose()


class Planner:
    """Making one checks the request and reads the pictures' headers. Only `choose` writes outside `scratch`."""

    def __init__(self, command: Command) -> None:
        request = command.request
        self._source = None if request.init_from is None else read_network(request.init_from, GENERATOR_ONLY)[1].model
        if request.cfg is None and self._source:
            command = command.with_flags(cfg=command.plain.get("plugin") or preset_for(self._source))
        self._command, self._request, self._clock = command, command.request, command.clock
        self._preset = load_preset(self._request.cfg or "")
        recipe, self._is_prints = recipe_class(self._preset.recipe), base_name(self._preset.recipe) == "prints"
        self._keys, self._given = keys_of(recipe.config_class), request.settings(recipe.config_class)
        self._config = stated_config(self._preset.recipe, self._preset.settings | self._given)
        Policy.of(self._preset.settings | self._given).require("--time")
        if recipe.layout != "pictures" or not issubclass(recipe, Generative):
            raise cannot_time(self._preset.recipe, "it does not learn to generate from one set of pictures")
        if request.execution.get("val_data"):
            raise SteadyGANError("--time cannot plan for --val-data. Leave one of them out.")
        if request.data is None:
            raise SteadyGANError("--data is missing. Name a folder or an archive of pictures, or a film.")
        parse_metrics(request.execution.get("metrics", ()))
        self._size = self._checked_size(command.size)
        cond, subset = self._config.data.cond, self._config.data.subset
        self.found = command.found or survey(request.data, command.picture_flags, command.scratch, cond)
        count = len(self.found.sizes)
        if subset and subset > count:
            raise SteadyGANError(f"--subset={subset} is more than the {count} pictures in {request.data}.")
        self._count = subset or count

    def choose(self) -> Command:
        """A network from --init-from stays as it is, unless the command asks for a larger one."""
        show("Timing a few steps.")
        if self._source and self._size in (None, self._source.shape.size):
            self._size = self._source.shape.size
            return self._choice(*self._highest([_AS_IT_IS]))
        return self._choice(*self._highest(rule.tiers_for(self._preset.recipe, self._size)))

    def grow(self, cost: Cost) -> Command | None:
        """None unless the time buys a larger or wider network than that of --init-from, whose cost this is."""
        tiers = [tier for tier in rule.tiers_for(self._preset.recipe, None) if self._is_larger(tier)]
        tier, cost = self._highest([_AS_IT_IS, *tiers], cost)
        return None if tier is _AS_IT_IS else self._choice(tier, cost)

    def _choice(self, tier: Tier, cost: Cost) -> Command:
        reals = self._count * (2 if self._config.data.mirror else 1)
        if self._is_prints:
            cost = replace(cost, start=cost.start + rule.CODE_SECONDS * min(reals, rule.MOST_CODED))
        plan, metrics = self._plan(tier, cost.batch), self._request.execution.get("metrics")
        length = Length(self._command, plan, cost, metrics, reals)
        length.steps("Give more time, or lower --resolution, the width or the counts in --metrics.")
        command = with_data(self._at(tier, cost.batch), self.found, cost.size)
        command = length.fill_in(command, "The pictures are converted now, so the same command has more time left.")
        kimg = self._config.training.kimg if self._command.has_length else command.plain["kimg"]
        is_long = 1000 * kimg / cost.batch >= _FEWEST_RECOVERED_STEPS
        if is_long and base_name(self._preset.recipe) in _RECOVERED and self._is_open(RECOVERY):
            return command.with_flags(set={RECOVERY: round(kimg / _CHECKS, 3)} | command.request.overrides)
        return command

    def _highest(self, tiers: list[Tier], first_cost: Cost | None = None) -> tuple[Tier, Cost]:
        """The highest tier that the time affords. With `first_cost`, the first tier is not timed."""

        def measure(tier: Tier, seconds: float) -> Cost | None:
            if first_cost and tier is tiers[0]:
                return first_cost
            batch = self._config.training.batch
            if self._is_open("batch"):
                batch = min(batch, rule.BATCH)
                if self._is_prints:
                    batch = max(batch, rule.PRINTS_GROUP * self._request.execution.get("gpus", 1))
            while (cost := trial.run_cost(self._plan(tier, batch), seconds, self._command.scratch, limit)) is None:
                batch //= 2
                if batch < rule.SMALLEST_BATCH or not self._is_open("batch"):
                    break
            return cost

        limit, kimg = (None, self._config.training.kimg) if self._command.has_length else (self._clock, 0)
        briefly = partial(measure, seconds=min(self._clock.seconds * rule.TIER_SHARE, rule.LONGEST_TIER_SECONDS))
        tier, cost = rule.highest_affordable(tiers, self._clock.left, kimg, briefly)
        seconds = rule.trial_seconds(self._clock.seconds)
        return tier, (measure(tier, seconds) if cost.step < seconds else None) or cost

    def _is_open(self, flag: str) -> bool:
        return any(key in self._keys and key not in self._given for key in SETTING_FLAGS.get(flag, (flag,)))

    def _checked_size(self, size: Size | None) -> Size | None:
        if size and self._source:
            return grown_size(self._source, size)
        if size and not is_trainable_size(*size):
            width, height = nearest_trainable_size(*size)
            raise SteadyGANError(
                f"The trainer cannot take {size[0]}x{size[1]}. The nearest is --resolution={width}x{height}."
            )
        return size

    def _size_at(self, tier: Tier) -> Size:
        if self._size:
            return self._size
        size = rule.size_for(tier.side, self.found.sizes)
        return size if self._source is None else rule.doubled_within(self._source.shape.size, min(size))

    def _widths(self, tier: Tier) -> dict[str, tuple[int, int]]:
        """For each of the tier's flags and keys that the user has left open: its value, and that of --init-from."""
        known = self._source.settings if self._source else {}
        keys = {name: SETTING_FLAGS.get(name, (name,)) for name in tier.settings if self._is_open(name)}
        return {name: (tier.settings[name], max(known.get(key, 0) for key in keys[name])) for name in keys}

    def _is_larger(self, tier: Tier) -> bool:
        assert self._source is not None
        return self._size_at(tier) != self._source.shape.size or any(
            new > old for new, old in self._widths(tier).values()
        )

    def _at(self, tier: Tier, batch: int) -> Command:
        widths = {name: new for name, (new, old) in self._widths(tier).items() if new > old}
        flags = {name: widths.pop(name) for name in SETTING_FLAGS if name in widths}
        flags |= {"batch": batch} if self._is_open("batch") else {}
        return self._command.with_flags(**flags, set=widths | self._request.overrides or None)

    def _plan(self, tier: Tier, batch: int) -> Plan:
        """Of the run on made-up pictures, which also finds what is wrong with the user's flags."""
        size = self._size_at(tier)
        data = self._command.scratch / f"noise-{size[0]}x{size[1]}.zip"
        if not data.exists():
            write_noise_pictures(data, *size, self.found.channels, self.found.labels)
        request = self._at(tier, batch).with_flags(**trial.LEFT_OUT, data=data, metrics=(), patience=0).request
        overrides = request.overrides | {"data.subset": None}
        if getattr(getattr(self._config, "augment", None), "mode", None) == "ada":
            overrides |= {"augment.start_p": 0.3}  # left to itself, a new run's p would stay near 0
        if "discriminator.warmup_steps" in self._keys:  # they leave G out, and would make a step look cheap
            overrides |= {"discriminator.warmup_steps": 0}
        with silenced():
            plan = make_plan(replace(request, overrides=overrides))
        check_timeable(plan)
        return plan


def grown_size(model: SavedModel, asked: Size) -> Size:
    """The size that --resolution means for a trained network. A single number is the shorter side."""
    own = model.shape.size
    size = rule.doubled_within(own, min(asked)) if can_grow(base_name(model.recipe)) else own
    if asked not in (size, (min(size), min(size))):
        doubled = f", or double it, as in --resolution={2 * own[0]}x{2 * own[1]}" * can_grow(base_name(model.recipe))
        raise SteadyGANError(
            f"A trained network takes the size from the file, which has {model.shape}. Leave --resolution out{doubled}."
        )
    return size
