"""Which run a command with `--time` means, and how that run goes on: as it was planned, for longer, or larger."""

from dataclasses import replace
from pathlib import Path

from dnnlib.errors import SteadyGANError
from dnnlib.log import silenced
from dnnlib.settings import Settings, as_settings, build, tagged
from training.data.geometry import Size
from training.data.listing import user_path
from training.engine.execution import Execution
from training.engine.folder import read_options, snapshots_in
from training.engine.logs import format_duration, show
from training.engine.policy import Policy
from training.inference.load import BEST, is_safetensors, locate
from training.recipes.registry import recipe_class
from training.runs.idle import idle_settings
from training.runs.launch import make_plan
from training.runs.options import SETTING_FLAGS
from training.runs.outcome import has_ended
from training.runs.plan import check_timeable
from training.runs.preset import DERIVED, load_preset, resolve, stated_config
from training.runs.request import Request
from training.runs.timed import record, rule, trial
from training.runs.timed.command import Command
from training.runs.timed.length import Length
from training.runs.timed.pictures import follow
from training.runs.timed.planner import RECOVERY, Planner, grown_size, plan_for_time
from training.runs.timed.record import SavedRun
from training.runs.transfer import WIDTHS, can_grow, preset_for

_OF_RESUMING = ("resume", "accept_data", "plugin", "accept_plugin")
_LENGTH_KEYS = ("training.kimg", "schedule.restart_kimg", "schedule.end_kimg", RECOVERY)


def names_timed_run(request: Request) -> bool:
    """Whether --resume names a run that `--time` has planned, or one of its snapshots."""
    if request.resume in (None, "latest"):
        return False
    path = user_path((request.resume or "").removesuffix(BEST))
    return bool(record.last_timed(read_options(path if path.is_dir() else path.parent).get("history", ())))


def choose(command: Command) -> Command:
    request, asked = command.request, record.asked_for(command)
    if request.resume is None or request.resume == "latest":
        made = list(record.folders_made_by(asked, command.outdir)) if request.resume else []
        if run := _newest_saved(made):
            note = f"This command started {run.place.name}, so it keeps the flags that --time chose then."
            return _as_planned(command.noting(note), run)
        if request.resume:
            command = command.noting(f"No saved run in {command.outdir} matches, so a new one starts.")
            command = command.with_flags(resume=None, accept_data=None, accept_plugin=None)
        command = plan_for_time(command)
        return replace(command, unsaved=next(iter(made), None)).recorded({"time": asked})

    place = locate(request.resume)
    if (run := SavedRun.at(place)) is None:
        return _from_file(command, place) if command.clock.seconds else command
    if read_options(run.snapshot.parent):
        command = replace(command, home=run.snapshot.parent.absolute().parent)
    if not command.clock.seconds:
        command = follow(command.with_flags(resume=str(place)), run, must_be_current=False)
        return replace(command, event={"source": {"data": asked["data"]}} if request.data and command.found else {})

    made = list(record.folders_made_by(asked, command.outdir))
    if child := _newest_saved(made):
        command = command.noting(f"This command has made {child.place.name} of {place.name}, so that run goes on.")
        run = child
    # A command that names a snapshot has left newer ones beside it, if it was cut short.
    newest = _newest_saved([run.place.parent]) if run.place.is_file() and read_options(run.place.parent) else run
    if newest and record.is_same(asked, record.last_timed(newest.state.record.history)) and not _is_over(newest):
        planned = format_duration(command.clock.seconds)
        note = f"This command was cut short, so it finishes the {planned} that it planned then."
        return _as_planned(command.noting(note), newest)
    command = _train_on(command.with_flags(resume=str(run.place)), run)
    if command.request.init_from is None:
        return command.recorded({"time": asked})
    unsaved = next((folder for folder in made if not snapshots_in(folder)), None)
    return replace(command, unsaved=unsaved).recorded({"earlier": run.asked, "time": asked})


def _newest_saved(folders: list[Path]) -> SavedRun | None:
    return next((SavedRun.at(folder) for folder in folders if snapshots_in(folder)), None)


def _is_over(run: SavedRun) -> bool:
    """A command that was killed after its last snapshot still has a score to finish, and adds no time."""
    is_complete = run.state.progress.images >= round(1000 * run.model.settings["training.kimg"])
    return is_complete and has_ended(run.snapshot.parent, run.state.progress.images)


def _from_file(command: Command, path: Path) -> Command:
    """As without `--time`, another program's file is taken for --init-from."""
    if not path.exists() or is_safetensors(path) or command.request.init_from or not command.request.data:
        make_plan(command.request)  # says what is wrong
    return choose(command.with_flags(resume=None, init_from=command.request.resume))


def _as_planned(command: Command, run: SavedRun) -> Command:
    """The snapshot holds all that defines the run. Only its length may be given again."""
    kimg = command.request.overrides.get("training.kimg", command.request.flags.get("kimg"))
    command = command.with_flags(**dict.fromkeys(("cfg", "init_from", "set", *SETTING_FLAGS)))
    return follow(command.with_flags(resume=str(run.place), kimg=kimg), run, must_be_current=False)


def _train_on(command: Command, run: SavedRun) -> Command:
    Policy.of(run.model.settings).require("--time")
    if command.request.init_from is not None:
        make_plan(command.request)  # says that the two flags contradict each other
    own_size, given = run.model.shape.size, run.settings_of(command)
    size = grown_size(run.model, command.size) if command.size else own_size
    command = follow(command, run, must_be_current=True)
    if size != own_size or _asks_for_width(command, run):
        return Planner(_grown_run(command, run, size)).choose()

    with silenced():
        plan = make_plan(command.with_flags(**trial.LEFT_OUT).request)
    check_timeable(plan)
    if command.has_length and plan.is_complete:
        return command
    show("Timing a few steps.")
    limit = None if command.has_length else command.clock
    cost = trial.run_cost(plan, rule.trial_seconds(command.clock.seconds), command.scratch, limit)
    if cost is None:
        raise SteadyGANError("This run does not fit in memory. Lower --batch, or close other programs.")
    if _may_grow(command, run):
        held = own_size if command.size or "resolution" in run.asked else None
        if grown := Planner(_grown_run(command, run, held)).grow(cost):
            return grown

    length = Length(command, plan, cost, run.metrics_for(command), len(plan.data))
    longer = length.fill_in(command, "Give more time, or lower the counts in --metrics.")
    kimg = plan.config.training.kimg if command.has_length else longer.plain["kimg"]
    restart = {key: value for key, value in _restart(run, kimg).items() if key not in given}
    return longer.with_flags(set=restart | command.request.overrides or None)


def _restart(run: SavedRun, kimg: float) -> Settings:
    """After a new warm-up, the run follows the schedules that one run of the whole length would have."""
    settings, recipe = run.model.settings, recipe_class(run.model.recipe)
    if kimg == settings["training.kimg"]:
        return {}
    lengths = settings, settings | {"training.kimg": kimg}
    old, new = (recipe.derive(build(recipe.config_class, each), run.model.shape) for each in lengths)
    changes: Settings = {key: DERIVED for key in old if settings.get(key) == old[key] != new[key]}
    if "schedule.restart_kimg" in settings:
        changes["schedule.restart_kimg"] = run.state.progress.images / 1000
    if (settings.get("schedule.end_kimg") or kimg) < kimg:
        changes["schedule.end_kimg"] = DERIVED
    return changes


def _asks_for_width(command: Command, run: SavedRun) -> bool:
    """A value that is no number is refused later, when the run is planned."""
    widths = {key: str(value).strip() for key, value in run.settings_of(command).items() if key in WIDTHS}
    is_wider = any(text.isdecimal() and float(text) > run.model.settings[key] for key, text in widths.items())
    return is_wider and can_grow(run.model.recipe)


def _may_grow(command: Command, run: SavedRun) -> bool:
    """Unasked, only a network grows that `--time` has designed."""
    is_ours = "seconds" in run.asked and "init_from" not in run.asked
    return is_ours and not command.has_length and command.found is not None and can_grow(run.model.recipe)


def _grown_run(command: Command, run: SavedRun, size: Size | None) -> Command:
    """The command for a larger or wider run from this one's weights, with its pictures, settings and execution."""
    if command.found is None:
        raise SteadyGANError("A run grows from its original pictures. Say where they are with --data.")
    earlier, metrics = run.state.record, run.metrics_for(command)
    inherited = {name: value for name, value in earlier.execution.items() if value != getattr(Execution, name)}
    inherited |= {"metrics": "none" if metrics == () else metrics, "desc": earlier.desc or None}
    flags = inherited | {"tick": None, "snap": None} | command.plain | dict.fromkeys(_OF_RESUMING)
    flags["cfg"] = command.plain.get("cfg") or command.plain.get("plugin") or preset_for(run.model, earlier.preset)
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
