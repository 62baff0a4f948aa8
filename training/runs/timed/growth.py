"""A run that grows: a larger or wider network starts from a trained one, and keeps all else."""

import dataclasses
from pathlib import Path

from dnnlib.errors import SteadyGANError
from dnnlib.settings import Settings, tagged
from training.engine.execution import Execution
from training.recipes.registry import recipe_class
from training.runs.options import SETTING_FLAGS
from training.runs.preset import load_preset, resolve
from training.runs.request import Request, make_request
from training.runs.timed.command import Choice, Command, Options
from training.runs.timed.duration import Clock
from training.runs.timed.planner import Planner
from training.runs.timed.record import SavedRun
from training.runs.transfer import WIDTHS, can_grow, preset_for

_OF_RESUMING = ("resume", "accept_data", "plugin", "accept_plugin")
_LENGTH_KEYS = ("training.kimg", "schedule.restart_kimg", "schedule.end_kimg")


def asks_for_width(command: Command, run: SavedRun) -> bool:
    """A value that is no number is refused later, when the run is planned."""
    widths = {key: str(value).strip() for key, value in run.settings_of(command).items() if key in WIDTHS}
    is_wider = any(text.isdecimal() and float(text) > run.model.settings[key] for key, text in widths.items())
    return is_wider and can_grow(run.model.recipe)


def may_grow(command: Command, run: SavedRun, followed: Choice) -> bool:
    """Unasked, only a network grows that `--time` has designed."""
    is_ours = "seconds" in run.asked and "init_from" not in run.asked
    return is_ours and not command.has_length and followed.pictures is not None and can_grow(run.model.recipe)


def planner_for(
    command: Command, clock: Clock, run: SavedRun, followed: Choice, size: tuple[int, int] | None, scratch: Path
) -> Planner:
    """Of a new run that starts from this one's weights, with its pictures, settings and way of executing."""
    if followed.pictures is None:
        raise SteadyGANError("A run grows from its original pictures. Say where they are with --data.")
    inherited = {name: value for name, value in run.state.record.execution.items() if name not in ("tick", "snap")}
    plain: Options = {name: value for name, value in inherited.items() if value != getattr(Execution, name)}
    plain |= {"metrics": run.metrics_for(command), "desc": run.state.record.desc or None}
    if plain["metrics"] == ():
        plain["metrics"] = "none"
    cfg = command.plain.get("cfg") or command.plain.get("plugin") or preset_for(run.model, run.state.record.preset)
    plain |= {name: value for name, value in command.plain.items() if name not in _OF_RESUMING}
    plain |= {"cfg": cfg, "data": str(followed.pictures.found.path), "outdir": command.outdir}
    plain |= {"init_from": str(run.snapshot)}
    given = run.settings_of(command)
    own = {key: value for key, value in _own_settings(run, make_request({"cfg": cfg})).items() if key not in given}
    plain = {name: value for name, value in plain.items() if value is not None}
    grown = command.with_flags(plain | {"set": own | command.request.overrides})
    return Planner(dataclasses.replace(grown, size=size), clock, scratch, followed.pictures)


def _own_settings(run: SavedRun, request: Request) -> Settings:
    """What a grown run would not get from its preset or its parent's file, and what `--time` must not choose anew."""
    settings, preset = run.model.settings, load_preset(request.cfg or "")
    from_file = tagged(recipe_class(run.model.recipe).config_class, "shape")
    same_run = {key: settings[key] for key in (*from_file, "training.kimg", "training.batch")}
    usual = resolve(run.model.recipe, preset.settings | same_run, run.model.shape)
    named = {key for name in run.asked for key in SETTING_FLAGS.get(name, (name,))}
    if "seconds" not in run.asked:
        named.add("training.batch")
    held = named & {*WIDTHS, "training.batch"}
    return {key: v for key, v in settings.items() if key in held or (v != usual[key] and key not in _LENGTH_KEYS)}


def announced(choice: Choice, run: SavedRun, followed: Choice) -> Choice:
    note = f"Growing:  a new run starts from {run.snapshot}, which stays as it is"
    return dataclasses.replace(choice, summary=[note, *choice.summary]).after({}, *followed.notes)
