"""Planning from a whole command line: a new run, a transfer, or the run that `--resume=latest` finds for it."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from dnnlib.settings import as_settings, build, tagged
from dnnlib.shell import shell_line
from training.data.shape import DataShape
from training.engine.folder import images_of, numbered_folders, read_options, snapshots_in
from training.engine.model import Source
from training.engine.policy import DELTA, Policy, enforced
from training.engine.snapshot import RunRecord
from training.inference.load import lacks_of, read_network
from training.recipes.plugins import plugin_digest
from training.recipes.registry import recipe_class
from training.runs.hardware import settle_execution
from training.runs.plan import DEFAULT_OUTDIR, Plan, data_record, open_data, training_set
from training.runs.preset import DEFAULT_PRESET, load_preset, resolve, stated_config
from training.runs.request import Request
from training.runs.resume import plan_resumed_run
from training.runs.transfer import CLAMPS, overruled, taken_settings

_FP16_CLAMP = 256.0
Options = dict[str, Any]


def plan_new_run(request: Request, launched: int | None) -> Plan:
    """What the command line describes."""
    if request.data is None and request.resume == "latest":
        raise SteadyGANError("--data is missing. --resume=latest needs the whole command that starts the run.")
    if request.data is None:
        raise SteadyGANError("--data is missing. Name a zip or a folder of pictures, or --resume a run.")
    notes: list[str] = []
    execution = settle_execution(request.execution, {}, launched)
    preset = load_preset(request.cfg or DEFAULT_PRESET)
    recipe = recipe_class(preset.recipe)
    given = request.settings(recipe.config_class)
    settings, weights, history = preset.settings, None, []
    sources: tuple[Source, ...] = ()
    if request.init_from is not None:
        weights, source = read_network(request.init_from)
        sources = source.model.sources
        taken = taken_settings(preset, source.model, given)
        settings = settings | taken
        notes += overruled(preset, taken, given)
        for lack in lacks_of(source.model):
            warn(lack, public=True)
        unclamped = [key for key in CLAMPS if taken.get(key) == 0 and key not in given]
        if unclamped and execution.precision == "fp16":
            settings |= dict.fromkeys(unclamped, _FP16_CLAMP)
            notes.append(
                f"The source network has no clamp, and fp16 may overflow without one, so this run sets "
                f"{' and '.join(unclamped)} to {_FP16_CLAMP:g}. --set chooses another value, or 0 for none."
            )
        history.append({"images": 0, "init_from": str(weights.absolute())})
    if request.origin:
        history.append({"images": 0, **request.origin})
    if digest := plugin_digest(preset.recipe):
        history.append({"images": 0, "plugin": digest})
    settings = settings | given

    stated = stated_config(preset.recipe, settings)
    data = training_set(open_data(preset.recipe, stated, request.data, request.data_b), stated)
    settings = resolve(preset.recipe, settings, data.shape, stated)
    settings = enforced(preset.recipe, settings, len(data.dataset), notes.append)
    record = RunRecord(preset.name, request.desc or "", data_record(data, settings), as_settings(execution), history)
    outdir = request.outdir or DEFAULT_OUTDIR
    return Plan(
        request,
        preset.recipe,
        settings,
        data,
        record,
        execution,
        outdir,
        tuple(notes),
        folder=request.unsaved,
        weights=weights,
        sources=sources,
    )


def plan_latest_run(request: Request, launched: int | None) -> Plan:
    """The newest run that this same command line could have started, or else a new one."""
    # The network behind --init-from is read only if it is needed: by now it may be gone.
    wanted = plan_new_run(dataclasses.replace(request, init_from=None), launched)
    notes, unsaved = [], None
    on_other_data: dict[Path, Options] = {}  # saved runs that match in all else, newest first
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

    changed = _run_whose_data_changed(wanted, on_other_data)
    if changed:
        return plan_resumed_run(request, changed, launched, wanted.data.dataset)
    notes += _left_behind(wanted, on_other_data)
    plan = wanted if request.init_from is None else plan_new_run(request, launched)
    if unsaved:
        plan = dataclasses.replace(plan, folder=unsaved)
        return plan.noting(f"{unsaved} ended before its first snapshot, so it starts again.")
    return plan.noting(f"No run in {plan.outdir} matches, so a new one starts.", *notes)


def _run_whose_data_changed(wanted: Plan, runs: dict[Path, Options]) -> Path | None:
    """The run to continue with --accept-data, and to refuse to abandon without it."""
    for folder, options in runs.items():
        if _has_same_place(wanted, options):
            is_wanted = wanted.request.accept_data or not _is_finished(wanted, folder)
            return folder if is_wanted and _has_same_shape(wanted, options) else None
    return None


def _left_behind(wanted: Plan, runs: dict[Path, Options]) -> list[str]:
    """What a new run must say of the newest that it might be mistaken for."""
    for folder, options in runs.items():
        if _has_same_place(wanted, options):
            cause = "is finished" if _has_same_shape(wanted, options) else "cannot go on with data of another shape"
            warn(f"{wanted.record.data.path} has changed since {folder.name} used it. That run {cause}.")
            return []
    for folder, options in runs.items():
        refusal = Policy.of(options["settings"]).refusal("other data")
        if _has_same_shape(wanted, options) and not _is_finished(wanted, folder) and not refusal:
            flags = shell_line([f"--resume={folder}", "--accept-data"])
            advice = f"{folder.name} trained on {options['data']['path']}. To continue it on this data, give {flags}."
            if wanted.request.accept_data:  # a changed copy, or other pictures altogether: only the user knows
                raise SteadyGANError(f"{advice} To start a new run, leave out --accept-data.")
            return [advice]
    return []


def _differences(wanted: Plan, options: Options, request: Request) -> list[str]:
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


def _has_same_data(wanted: Plan, options: Options) -> bool:
    ours = dataclasses.asdict(wanted.record.data)
    marks = ["fingerprint"] if ours["fingerprint"] else ["fingerprint", "name", "count"]  # a policy may withhold it
    return all(options["data"][mark] == ours[mark] for mark in marks)


def _has_same_place(wanted: Plan, options: Options) -> bool:
    ours = wanted.record.data.path, wanted.record.data.second_path
    theirs = options["data"]["path"], options["data"].get("second_path")
    return [*map(os.path.realpath, filter(None, ours))] == [*map(os.path.realpath, filter(None, theirs))]


def _has_same_shape(wanted: Plan, options: Options) -> bool:
    return str(DataShape(**options["shape"])) == str(wanted.data.shape)  # whatever the classes are called


def _is_finished(wanted: Plan, folder: Path) -> bool:
    return (images_of(snapshots_in(folder)[-1]) or 0) >= wanted.config.training.total_images
