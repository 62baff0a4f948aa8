"""Which run a command with `--time` means, and how that run goes on: as it was planned, for longer, or larger."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path

from dnnlib.errors import SteadyGANError
from dnnlib.log import silenced
from dnnlib.settings import Settings, as_settings, build, tagged
from training.checkpoints.published import address_of
from training.data.listing import user_path
from training.engine.execution import Execution
from training.engine.folder import newest_intact, read_options, snapshots_in
from training.engine.logs import format_duration, show
from training.engine.model import SavedModel
from training.engine.policy import Policy
from training.engine.snapshot import RunState, read_snapshot
from training.inference.load import BEST, is_safetensors, locate
from training.recipes.registry import recipe_class
from training.runs.launch import make_plan
from training.runs.options import SETTING_FLAGS
from training.runs.outcome import has_ended
from training.runs.plan import check_timeable
from training.runs.preset import DERIVED, load_preset, resolve
from training.runs.request import Request, make_request
from training.runs.timed import record, rule, trial
from training.runs.timed.command import Choice, Command, Options
from training.runs.timed.duration import Clock
from training.runs.timed.following import Followed, follow
from training.runs.timed.length import Length
from training.runs.timed.planner import Planner, grown_size
from training.runs.transfer import WIDTHS, can_grow, preset_for

_OF_RESUMING = ("resume", "accept_data", "plugin", "accept_plugin")
_LENGTH_KEYS = ("training.kimg", "schedule.restart_kimg", "schedule.end_kimg")


@dataclass(frozen=True)
class SavedRun:
    place: Path  # for --resume: a run's folder, or a snapshot
    snapshot: Path
    model: SavedModel
    state: RunState

    @classmethod
    def at(cls, place: Path) -> "SavedRun | None":
        """None for what holds no run of ours."""
        if not place.is_dir() and not (place.exists() and is_safetensors(place)):
            return None
        path, snapshot = newest_intact(place) if place.is_dir() else (place, read_snapshot(place))
        if snapshot.run is None:
            return None
        config = build(recipe_class(snapshot.model.recipe).config_class, snapshot.model.settings)
        model = dataclasses.replace(snapshot.model, settings=as_settings(config), tensors={})
        return cls(place, path, model, snapshot.run)

    @property
    def asked(self) -> Settings:
        return record.all_asked(self.state.record.history)


def names_timed_run(request: Request) -> bool:
    """Whether --resume names a run that `--time` has planned, or one of its snapshots."""
    if request.resume in (None, "latest"):
        return False
    path = user_path((request.resume or "").removesuffix(BEST))
    return bool(record.last_timed(read_options(path if path.is_dir() else path.parent).get("history", ())))


def choose(command: Command, scratch: Path) -> Choice:
    request, clock, asked = command.request, command.clock, record.asked_for(command)
    if request.resume in (None, "latest"):
        assert clock is not None
        made = list(record.folders_made_by(asked, command.outdir)) if request.resume else []
        if run := _newest_saved(made):
            note = f"This command started {run.place.name}, so it keeps the flags that --time chose then."
            return _as_planned(command, run, scratch, note)
        plain = {name: value for name, value in command.plain.items() if name != "resume"}
        choice = Planner(command.with_flags(plain), clock, scratch).choose()
        notes = [f"No saved run in {command.outdir} matches, so a new one starts."] if request.resume else []
        choice = dataclasses.replace(choice, notes=[*notes, *choice.notes], unsaved=next(iter(made), None))
        return choice.recorded({"time": asked})

    place = locate(request.resume or "")
    run = SavedRun.at(place)
    if clock is None:
        if run is None:
            return Choice(command.plain)
        followed = follow(_in_outdir_of(run, command), run.model, run.state.record, scratch, must_be_current=False)
        event = {"source": {"data": asked["data"]}} if request.data and followed.pictures else {}
        return Choice(command.plain | {"resume": str(place)} | followed.flags, followed.summary, followed.notes, event)
    if run is None:
        return _from_file(command, place, scratch)

    command = _in_outdir_of(run, command)
    made = list(record.folders_made_by(asked, command.outdir))
    notes = []
    if child := _newest_saved(made):
        notes, run = [f"This command has made {child.place.name} of {place.name}, so that run goes on."], child
    # A command that names a snapshot has left newer ones beside it, if it was cut short.
    newest = _newest_saved([run.place.parent]) if run.place.is_file() and read_options(run.place.parent) else run
    if newest and record.is_same(asked, record.last_timed(newest.state.record.history)) and not _is_over(newest):
        note = f"This command was cut short, so it finishes the {format_duration(clock.seconds)} that it planned then."
        return _as_planned(command, newest, scratch, *notes, note)
    choice = _train_on(command, clock, run, scratch)
    choice = dataclasses.replace(choice, notes=[*notes, *choice.notes])
    if "init_from" not in choice.flags:
        return choice.recorded({"time": asked})
    unsaved = next((folder for folder in made if not snapshots_in(folder)), None)
    return dataclasses.replace(choice, unsaved=unsaved).recorded({"earlier": run.asked, "time": asked})


def _newest_saved(folders: list[Path]) -> SavedRun | None:
    return next((SavedRun.at(folder) for folder in folders if snapshots_in(folder)), None)


def _is_over(run: SavedRun) -> bool:
    """A command that was killed after its last snapshot still has a score to finish, and adds no time."""
    is_complete = run.state.progress.images >= round(1000 * run.model.settings["training.kimg"])
    return is_complete and has_ended(run.snapshot.parent, run.state.progress.images)


def _in_outdir_of(run: SavedRun, command: Command) -> Command:
    """Converted sets and grown runs go beside the run. The flags stay as they were given."""
    if command.request.outdir or not read_options(run.snapshot.parent):
        return command
    request = dataclasses.replace(command.request, outdir=run.snapshot.parent.absolute().parent)
    return dataclasses.replace(command, request=request)


def _from_file(command: Command, path: Path, scratch: Path) -> Choice:
    """As without `--time`, another program's file is taken for --init-from."""
    if not path.exists() or is_safetensors(path) or command.request.init_from or not command.request.data:
        make_plan(command.request)  # says what is wrong
    plain = {name: value for name, value in command.plain.items() if name != "resume"}
    return choose(command.with_flags(plain | {"init_from": address_of(os.fspath(command.plain["resume"]))}), scratch)


def _as_planned(command: Command, run: SavedRun, scratch: Path, *notes: str) -> Choice:
    """The snapshot holds all that defines the run. Only its length may be given again."""
    request = command.request
    defining = {"data", "cfg", "init_from", "set", *SETTING_FLAGS}
    flags = {name: value for name, value in command.plain.items() if name not in defining} | {"resume": str(run.place)}
    if command.has_length:
        flags["kimg"] = request.overrides.get("training.kimg", request.flags.get("kimg"))
    followed = follow(command, run.model, run.state.record, scratch, must_be_current=False)
    return Choice(flags | followed.flags, followed.summary, [*notes, *followed.notes])


def _train_on(command: Command, clock: Clock, run: SavedRun, scratch: Path) -> Choice:
    Policy.of(run.model.settings).require("--time")
    if command.request.init_from is not None:
        make_plan(command.request)  # says that the two flags contradict each other
    own_size, given = (run.model.shape.width, run.model.shape.height), _given_settings(command, run)
    size = grown_size(run.model, command.size) if command.size else own_size
    followed = follow(command, run.model, run.state.record, scratch, must_be_current=True)
    wider = any(_exceeds(given[key], run.model.settings[key]) for key in WIDTHS if key in given)
    if size != own_size or (wider and can_grow(run.model.recipe)):
        return _grown(_planner_of_growth(command, clock, run, followed, size, scratch).choose(), run, followed)

    flags = command.plain | {"resume": str(run.place)} | followed.flags
    with silenced():
        plan = make_plan(dataclasses.replace(make_request(flags | {"compile": False}), trace=None))
    check_timeable(plan)
    if command.has_length and plan.is_complete:
        return Choice(flags, followed.summary, followed.notes)
    show("Timing a few steps.")
    cost = trial.run_cost(plan, rule.trial_seconds(clock.seconds), scratch, None if command.has_length else clock)
    if cost is None:
        raise SteadyGANError("This run does not fit in memory. Lower --batch, or close other programs.")
    if _may_grow(command, run, followed):
        held = own_size if command.size or "resolution" in run.asked else None
        if grown := _planner_of_growth(command, clock, run, followed, held, scratch).grow(cost):
            return _grown(grown, run, followed)

    length = Length(command, clock, plan, cost, _kept_metrics(command, run), len(plan.data))
    steps = length.steps("Give more time, or lower the counts in --metrics.")
    flags = length.fill_in(flags, steps)
    kimg = plan.config.training.kimg if command.has_length else flags["kimg"]
    if restart := {key: value for key, value in _restart(run, kimg).items() if key not in given}:
        flags["set"] = restart | command.request.overrides
    return Choice(flags, [*followed.summary, *length.summary(steps)], followed.notes, conversion=followed.conversion)


def _given_settings(command: Command, run: SavedRun) -> Settings:
    return command.request.settings(recipe_class(run.model.recipe).config_class)


def _exceeds(given: object, width: int) -> bool:
    return str(given).strip().isdecimal() and float(str(given)) > width


def _kept_metrics(command: Command, run: SavedRun) -> tuple[str, ...] | None:
    """Scores compare only by the same metric. None if `--time` left the run unscored, and may choose again."""
    kept = command.request.execution.get("metrics", tuple(run.state.record.execution["metrics"]))
    commands = [line for event in run.state.record.history for line in event.get("commands", ())]
    was_open = commands and not any("--metrics=" in line for line in commands)
    return None if was_open and not kept and "metrics" not in command.request.execution else kept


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


def _may_grow(command: Command, run: SavedRun, followed: Followed) -> bool:
    """Unasked, only a network grows that `--time` has designed."""
    is_ours = "seconds" in run.asked and "init_from" not in run.asked
    return is_ours and not command.has_length and followed.pictures is not None and can_grow(run.model.recipe)


def _planner_of_growth(
    command: Command, clock: Clock, run: SavedRun, followed: Followed, size: tuple[int, int] | None, scratch: Path
) -> Planner:
    """Of a new run that starts from this one's weights, with its pictures, settings and way of executing."""
    if followed.pictures is None:
        raise SteadyGANError("A run grows from its original pictures. Say where they are with --data.")
    inherited = {name: value for name, value in run.state.record.execution.items() if name not in ("tick", "snap")}
    plain: Options = {name: value for name, value in inherited.items() if value != getattr(Execution, name)}
    plain |= {"metrics": _kept_metrics(command, run), "desc": run.state.record.desc or None}
    if plain["metrics"] == ():
        plain["metrics"] = "none"
    cfg = command.plain.get("cfg") or command.plain.get("plugin") or preset_for(run.model, run.state.record.preset)
    plain |= {name: value for name, value in command.plain.items() if name not in _OF_RESUMING}
    plain |= {"cfg": cfg, "data": str(followed.pictures.found.path), "outdir": command.outdir}
    plain |= {"init_from": str(run.snapshot)}
    given = _given_settings(command, run)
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
    held = {"data.mirror", *(named & {*WIDTHS, "training.batch"})}
    return {key: v for key, v in settings.items() if key in held or (v != usual[key] and key not in _LENGTH_KEYS)}


def _grown(choice: Choice, run: SavedRun, followed: Followed) -> Choice:
    note = f"Growing:  a new run starts from {run.snapshot}, which stays as it is"
    return dataclasses.replace(choice, summary=[note, *choice.summary], notes=[*followed.notes, *choice.notes])
