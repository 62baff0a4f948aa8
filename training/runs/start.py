"""Planning from a whole command line: a new run, a transfer, or the run that `--resume=latest` finds for it."""

import dataclasses
import os
from pathlib import Path

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from dnnlib.settings import Settings, as_settings, build, tagged
from dnnlib.shell import shell_line
from training.data.shape import DataShape
from training.engine.folder import images_of, numbered_folders, read_options, snapshots_in
from training.engine.policy import DELTA, Policy, enforced
from training.engine.snapshot import RunRecord
from training.inference.load import read_network
from training.recipes.plugins import plugin_digest
from training.recipes.registry import recipe_class
from training.runs.hardware import settle_execution
from training.runs.plan import DEFAULT_OUTDIR, Plan, data_record, open_data, training_set
from training.runs.preset import DEFAULT_PRESET, load_preset, resolve, stated_config
from training.runs.request import Request
from training.runs.resume import plan_resumed_run
from training.runs.transfer import taken_settings


def plan_new_run(request: Request, launched: int | None) -> Plan:
    """What the command line describes."""
    if request.data is None and request.resume == "latest":
        raise SteadyGANError("--data is missing. --resume=latest needs the whole command that starts the run.")
    if request.data is None:
        raise SteadyGANError("--data is missing. Name a zip or a folder of pictures, or --resume a run.")
    preset = load_preset(request.cfg or DEFAULT_PRESET)
    execution = settle_execution(request.execution, {}, launched, recipe_class(preset.recipe))
    given = request.settings(recipe_class(preset.recipe).config_class)
    weights, source = read_network(request.init_from) if request.init_from is not None else (None, None)
    taken, notes = taken_settings(preset, source.model, given, execution.precision) if source else ({}, [])
    settings, digest = preset.settings | taken | given, plugin_digest(preset.recipe)
    events = weights and {"init_from": str(weights.absolute())}, request.origin, digest and {"plugin": digest}
    history = [{"images": 0, **event} for event in events if event]

    stated = stated_config(preset.recipe, settings)
    data = training_set(open_data(preset.recipe, stated, request.data, request.data_b), stated)
    settings = resolve(preset.recipe, settings, data.shape, stated)
    settings = enforced(preset.recipe, settings, len(data.dataset), notes.append)
    record = RunRecord(preset.name, request.desc or "", data_record(data, settings), as_settings(execution), history)
    plan = Plan(request, preset.recipe, settings, data, record, execution, request.outdir or DEFAULT_OUTDIR)
    sources = source.model.sources if source else ()
    return dataclasses.replace(plan.noting(*notes), folder=request.unsaved, weights=weights, sources=sources)


def plan_latest_run(request: Request, launched: int | None) -> Plan:
    """The newest run that this same command line could have started, or else a new one."""
    # The network behind --init-from is read only if it is needed: by now it may be gone.
    wanted = plan_new_run(dataclasses.replace(request, init_from=None), launched)
    notes, unsaved = [], None
    on_other_data: dict[Path, Settings] = {}  # saved runs that match in all else, newest first
    for folder in reversed(numbered_folders(wanted.outdir)):
        options = read_options(folder)
        if not {"recipe", "data", "desc"} <= options.keys():
            continue
        differences = _differences(wanted, options, request)
        if not _has_same_data(wanted, options):
            if not differences and not unsaved and snapshots_in(folder):
                on_other_data[folder] = options
            differences.insert(0, f"other data ({options['data']['name']})")
        if differences:
            notes.append(f"  {folder.name} differs: {'; '.join(differences)}")
        elif snapshots_in(folder):
            return plan_resumed_run(request, folder, launched, wanted.data.dataset)
        else:
            unsaved = unsaved or folder

    # A run whose data has changed in place goes on with --accept-data, and is not abandoned without it.
    if twin := next((folder for folder, options in on_other_data.items() if _has_same_place(wanted, options)), None):
        fits = _has_same_shape(wanted, on_other_data[twin])
        if fits and (request.accept_data or not _is_finished(wanted, twin)):
            return plan_resumed_run(request, twin, launched, wanted.data.dataset)
        cause = "is finished" if fits else "cannot go on with data of another shape"
        warn(f"{wanted.record.data.path} has changed since {twin.name} used it. That run {cause}.")
    else:
        notes += _left_behind(wanted, on_other_data)
    plan = wanted if request.init_from is None else plan_new_run(request, launched)
    if unsaved:
        plan = dataclasses.replace(plan, folder=unsaved)
        return plan.noting(f"{unsaved} ended before its first snapshot, so it starts again.")
    return plan.noting(f"No run in {plan.outdir} matches, so a new one starts.", *notes)


def _left_behind(wanted: Plan, runs: dict[Path, Settings]) -> list[str]:
    """What a new run must say of the newest that it might be mistaken for."""
    for folder, options in runs.items():
        refusal = Policy.of(options["settings"]).refusal("other data")
        if _has_same_shape(wanted, options) and not _is_finished(wanted, folder) and not refusal:
            flags = shell_line([f"--resume={folder}", "--accept-data"])
            advice = f"{folder.name} trained on {options['data']['path']}. To continue it on this data, give {flags}."
            if wanted.request.accept_data:  # a changed copy, or other pictures altogether: only the user knows
                raise SteadyGANError(f"{advice} To start a new run, leave out --accept-data.")
            return [advice]
    return []


def _differences(wanted: Plan, options: Settings, request: Request) -> list[str]:
    """In all but the data."""
    if options["recipe"] != wanted.recipe:
        return [f"recipe is {options['recipe']}, not {wanted.recipe}"]
    config_class = recipe_class(wanted.recipe).config_class
    keys, given = tagged(config_class, "shape"), request.settings(config_class)
    if request.init_from is not None and any("init_from" in event for event in options.get("history", ())):
        keys = [key for key in keys if key in given]  # the file decided the rest
    theirs = as_settings(build(config_class, options["settings"]))  # keys that its version lacked take their defaults
    pairs = {key: (theirs[key], wanted.settings[key]) for key in keys + tagged(config_class, "fixed")}
    if DELTA not in given and options["data"]["count"] != wanted.record.data.count:
        pairs.pop(DELTA, None)  # its default follows the count
    pairs["--desc"] = (options["desc"], wanted.record.desc)
    return [f"{name} is {old!r}, not {new!r}" for name, (old, new) in pairs.items() if old != new]


def _has_same_data(wanted: Plan, options: Settings) -> bool:
    ours = dataclasses.asdict(wanted.record.data)
    marks = ["fingerprint"] if ours["fingerprint"] else ["fingerprint", "name", "count"]  # a policy may withhold it
    return all(options["data"][mark] == ours[mark] for mark in marks)


def _has_same_place(wanted: Plan, options: Settings) -> bool:
    ours = wanted.record.data.path, wanted.record.data.second_path
    theirs = options["data"]["path"], options["data"].get("second_path")
    return [*map(os.path.realpath, filter(None, ours))] == [*map(os.path.realpath, filter(None, theirs))]


def _has_same_shape(wanted: Plan, options: Settings) -> bool:
    return str(DataShape(**options["shape"])) == str(wanted.data.shape)  # whatever the classes are called


def _is_finished(wanted: Plan, folder: Path) -> bool:
    return (images_of(snapshots_in(folder)[-1]) or 0) >= wanted.config.training.total_images
