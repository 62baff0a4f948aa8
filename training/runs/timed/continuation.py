"""Which run a command with `--time` means, and how that run goes on: as it was planned, for longer, or larger."""

import dataclasses
import os
from pathlib import Path

from dnnlib.errors import SteadyGANError
from dnnlib.log import silenced
from dnnlib.settings import Settings, build
from training.checkpoints.published import address_of
from training.data.listing import user_path
from training.engine.folder import read_options, snapshots_in
from training.engine.logs import format_duration, show
from training.engine.policy import Policy
from training.inference.load import BEST, is_safetensors, locate
from training.recipes.registry import recipe_class
from training.runs.launch import make_plan
from training.runs.options import SETTING_FLAGS
from training.runs.outcome import has_ended
from training.runs.plan import check_timeable
from training.runs.preset import DERIVED
from training.runs.request import Request, make_request
from training.runs.timed import growth, record, rule, trial
from training.runs.timed.command import Choice, Command
from training.runs.timed.duration import Clock
from training.runs.timed.following import follow
from training.runs.timed.length import Length
from training.runs.timed.planner import grown_size, plan_for_time
from training.runs.timed.record import SavedRun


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
        choice = plan_for_time(command.with_flags(plain), clock, scratch)
        notes = [f"No saved run in {command.outdir} matches, so a new one starts."] if request.resume else []
        return dataclasses.replace(choice, unsaved=next(iter(made), None)).after({}, *notes).recorded({"time": asked})

    place = locate(request.resume or "")
    run = SavedRun.at(place)
    if clock is None:
        if run is None:
            return Choice(command.plain)
        followed = follow(_in_outdir_of(run, command), run, scratch, must_be_current=False)
        event = {"source": {"data": asked["data"]}} if request.data and followed.pictures else {}
        return dataclasses.replace(followed, event=event).after(command.plain | {"resume": str(place)})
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
    choice = _train_on(command, clock, run, scratch).after({}, *notes)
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
    return follow(command, run, scratch, must_be_current=False).after(flags, *notes)


def _train_on(command: Command, clock: Clock, run: SavedRun, scratch: Path) -> Choice:
    Policy.of(run.model.settings).require("--time")
    if command.request.init_from is not None:
        make_plan(command.request)  # says that the two flags contradict each other
    own_size, given = (run.model.shape.width, run.model.shape.height), run.settings_of(command)
    size = grown_size(run.model, command.size) if command.size else own_size
    followed = follow(command, run, scratch, must_be_current=True)
    if size != own_size or growth.asks_for_width(command, run):
        planner = growth.planner_for(command, clock, run, followed, size, scratch)
        return growth.announced(planner.choose(), run, followed)

    flags = command.plain | {"resume": str(run.place)} | followed.flags
    with silenced():
        plan = make_plan(make_request(flags | trial.LEFT_OUT))
    check_timeable(plan)
    if command.has_length and plan.is_complete:
        return followed.after(flags)
    show("Timing a few steps.")
    cost = trial.run_cost(plan, rule.trial_seconds(clock.seconds), scratch, None if command.has_length else clock)
    if cost is None:
        raise SteadyGANError("This run does not fit in memory. Lower --batch, or close other programs.")
    if growth.may_grow(command, run, followed):
        held = own_size if command.size or "resolution" in run.asked else None
        if grown := growth.planner_for(command, clock, run, followed, held, scratch).grow(cost):
            return growth.announced(grown, run, followed)

    length = Length(command, clock, plan, cost, run.metrics_for(command), len(plan.data))
    steps = length.steps("Give more time, or lower the counts in --metrics.")
    flags = length.fill_in(flags, steps)
    kimg = plan.config.training.kimg if command.has_length else flags["kimg"]
    if restart := {key: value for key, value in _restart(run, kimg).items() if key not in given}:
        flags["set"] = restart | command.request.overrides
    return dataclasses.replace(followed, flags=flags, summary=[*followed.summary, *length.summary(steps)])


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
