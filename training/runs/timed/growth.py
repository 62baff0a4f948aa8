"""A run that grows: a larger or wider network starts from a trained one, and keeps all else."""

from dataclasses import replace

from dnnlib.errors import SteadyGANError
from dnnlib.settings import Settings, as_settings, tagged
from training.data.geometry import Size
from training.engine.execution import Execution
from training.recipes.registry import recipe_class
from training.runs.idle import idle_settings
from training.runs.options import SETTING_FLAGS
from training.runs.preset import load_preset, resolve, stated_config
from training.runs.timed.command import Command
from training.runs.timed.planner import RECOVERY
from training.runs.timed.record import SavedRun
from training.runs.transfer import WIDTHS, can_grow, preset_for

_OF_RESUMING = ("resume", "accept_data", "plugin", "accept_plugin")
_LENGTH_KEYS = ("training.kimg", "schedule.restart_kimg", "schedule.end_kimg", RECOVERY)


def asks_for_width(command: Command, run: SavedRun) -> bool:
    """A value that is no number is refused later, when the run is planned."""
    widths = {key: str(value).strip() for key, value in run.settings_of(command).items() if key in WIDTHS}
    is_wider = any(text.isdecimal() and float(text) > run.model.settings[key] for key, text in widths.items())
    return is_wider and can_grow(run.model.recipe)


def may_grow(command: Command, run: SavedRun) -> bool:
    """Unasked, only a network grows that `--time` has designed."""
    is_ours = "seconds" in run.asked and "init_from" not in run.asked
    return is_ours and not command.has_length and command.found is not None and can_grow(run.model.recipe)


def new_run(command: Command, run: SavedRun, size: Size | None) -> Command:
    """The command for one that starts from this run's weights, with its pictures, settings and way of executing."""
    if command.found is None:
        raise SteadyGANError("A run grows from its original pictures. Say where they are with --data.")
    record, metrics = run.state.record, run.metrics_for(command)
    inherited = {name: value for name, value in record.execution.items() if value != getattr(Execution, name)}
    inherited |= {"metrics": "none" if metrics == () else metrics, "desc": record.desc or None}
    flags = inherited | {"tick": None, "snap": None} | command.plain | dict.fromkeys(_OF_RESUMING)
    flags["cfg"] = command.plain.get("cfg") or command.plain.get("plugin") or preset_for(run.model, record.preset)
    flags |= {"data": str(command.found.path), "outdir": command.outdir, "init_from": str(run.snapshot)}
    own, given = _own_settings(run, command.with_flags(**flags).request.cfg or ""), run.settings_of(command)
    idle = idle_settings(as_settings(stated_config(run.model.recipe, run.model.settings | given)))
    flags["set"] = {key: value for key, value in own.items() if key not in given | idle} | command.request.overrides
    summary = [f"Growing:  a new run starts from {run.snapshot}, which stays as it is"]
    return replace(command, size=size, summary=summary, conversion=None, warnings=()).with_flags(**flags)


def _own_settings(run: SavedRun, cfg: str) -> Settings:
    """What a grown run would not get from its preset or its parent's file, and what `--time` must not choose anew."""
    settings, preset = run.model.settings, load_preset(cfg)
    from_file = tagged(recipe_class(run.model.recipe).config_class, "shape")
    same_run = {key: settings[key] for key in (*from_file, "training.kimg", "training.batch")}
    usual = resolve(run.model.recipe, preset.settings | same_run, run.model.shape)
    named = {key for name in run.asked for key in SETTING_FLAGS.get(name, (name,))}
    if "seconds" not in run.asked:
        named |= {"training.batch", RECOVERY} if settings[RECOVERY] else {"training.batch"}
    held = named & {*WIDTHS, "training.batch", RECOVERY}
    return {key: v for key, v in settings.items() if key in held or (v != usual[key] and key not in _LENGTH_KEYS)}
