"""Planning the continuation of a run, perhaps with other settings or, under `--accept-data`, other pictures."""

import dataclasses
from pathlib import Path

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from dnnlib.settings import Settings, as_settings, build, tagged
from dnnlib.shell import shell_line
from training.checkpoints.lineage import traced
from training.data.shape import DataShape, PictureSet
from training.data.training_set import TrainingSet
from training.engine.config import RunConfig
from training.engine.folder import OPTIONS_FILE, newest_intact, snapshots_in
from training.engine.model import SavedModel
from training.engine.policy import EPSILON, Policy, enforced
from training.engine.snapshot import DataRecord, RunRecord, read_snapshot
from training.recipes.plugins import plugin_digest
from training.recipes.registry import recipe_class
from training.runs.hardware import settle_execution
from training.runs.plan import DEFAULT_OUTDIR, Plan, data_record, open_data, training_set
from training.runs.preset import load_preset, preset_names, resolve, stated_config
from training.runs.request import Request, setting_name


def plan_resumed_run(request: Request, source: Path, launched: int | None, dataset: PictureSet | None = None) -> Plan:
    """`source` is a run folder or a snapshot; `dataset` saves opening the data again."""
    notes: list[str] = []
    folder = source if source.is_dir() else source.parent
    seen = snapshots_in(folder)
    path, snapshot = newest_intact(folder) if source.is_dir() else (source, read_snapshot(source))
    if snapshot.run is None:
        advice = (
            "Start a new run from it with --init-from." if _can_transfer(snapshot.model) else "Name a run's folder."
        )
        raise SteadyGANError(f"{path} holds a generator only. {advice}")
    earlier, model = snapshot.run, traced(snapshot, path).model

    config, settings, changes = _changed_settings(request, model, earlier.record, notes)
    execution = settle_execution(request.execution, earlier.record.execution, launched, recipe_class(model.recipe))
    if execution.precision != earlier.record.execution["precision"]:
        changes["precision"] = [earlier.record.execution["precision"], execution.precision]
    notes += [f"Changed: {key} from {old} to {new}." for key, (old, new) in changes.items()]
    if dataset is None:
        dataset = _reopened(request, earlier.record.data, model.recipe, config)
    data = training_set(dataset, config)
    event: Settings = request.origin | ({"changes": changes} if changes else {})
    changed = tuple(changes)
    recorded = next((each["plugin"] for each in reversed(earlier.record.history) if "plugin" in each), None)
    if (digest := plugin_digest(model.recipe)) != recorded:
        event["plugin"] = digest
        changed += ("the plug-in",) if recorded else ()  # older runs have none
        if recorded and not request.accept_plugin:
            raise SteadyGANError(
                f"The code of the plug-in {model.recipe.partition('+')[2]} has changed since this run was saved. "
                "Give the earlier version, or add --accept-plugin to go on with this one."
            )
    known, found = earlier.record.data, data_record(data, settings)
    # Without a fingerprint, only the count and the shape tell.
    has_new_data = found.fingerprint != known.fingerprint or found.count != known.count
    has_new_data |= str(data.shape) != str(model.shape)
    if has_new_data:
        _check_data_change(data, known, model, path, request.accept_data)
        notes.append(_describe_data_change(data, known, model))
        event["accepted_data"] = [dataclasses.asdict(known), dataclasses.asdict(found)]

    in_run = (folder / OPTIONS_FILE).exists()
    continues = source.is_dir()
    if in_run and path in seen and not continues:  # only the newest snapshot continues its run; others fork it
        continues = path == seen[-1] or newest_intact(folder)[0] == path
    if not continues:
        event["forked_from"] = str(path.absolute())
    record = dataclasses.replace(
        earlier.record,
        desc=earlier.record.desc if request.desc is None else request.desc,
        data=found,
        execution=as_settings(execution),
        history=earlier.record.history + ([{"images": earlier.progress.images, **event}] if event else []),
    )
    outdir = request.outdir or (folder.absolute().parent if in_run else DEFAULT_OUTDIR)
    plan = Plan(request, model.recipe, settings, data, record, execution, outdir, tuple(notes), sources=model.sources)
    plan = dataclasses.replace(plan, weights=path, earlier=earlier, changed=changed, has_new_data=has_new_data)
    return dataclasses.replace(plan, folder=folder, snapshots_seen=tuple(seen)) if continues else plan


def _can_transfer(source: SavedModel) -> bool:
    """Whether --init-from takes it."""
    try:
        recipe_class(source.recipe).transfer_settings(source)
    except SteadyGANError:
        return False
    return True


def _changed_settings(
    request: Request, model: SavedModel, record: RunRecord, notes: list[str]
) -> tuple[RunConfig, Settings, Settings]:
    """The stated config, all settings from here on, and [before, after] for those that change."""
    config_class = recipe_class(model.recipe).config_class
    given = request.settings(config_class)
    if request.cfg is not None and not (request.cfg == record.preset and request.cfg in preset_names()):
        preset = load_preset(request.cfg)
        if preset.recipe != model.recipe:
            raise SteadyGANError(f"This is a {model.recipe} run, and --cfg={request.cfg} trains {preset.recipe}.")
        # A transfer replaced some of the preset's values; giving the same preset again must not undo that.
        transferred = record.started_from is not None
        skipped = recipe_class(model.recipe).transfer_settings(model) if transferred else {}
        given = {key: v for key, v in preset.stated.items() if key not in skipped} | given

    before = as_settings(build(config_class, model.settings))
    config = stated_config(model.recipe, before | given)
    after = resolve(model.recipe, before | given, model.shape, config)
    if not Policy.of(before).allows("other settings"):
        after = enforced(model.recipe, after, record.data.count, notes.append)
    changes = {key: [before[key], after[key]] for key in after if after[key] != before[key]}
    for key in tagged(config_class, "shape") + tagged(config_class, "fixed"):
        if key in changes:
            raise _unchangeable(request, model, key, *changes[key])
    return config, after, changes


def _unchangeable(request: Request, model: SavedModel, key: str, old: object, new: object) -> SteadyGANError:
    config_class = recipe_class(model.recipe).config_class
    culprit = "it" if key in request.settings(config_class) else "--cfg"
    would_be_refused = key == EPSILON and old is None  # such weights have seen the data openly
    keeps_weights = key not in tagged(config_class, "shape") and _can_transfer(model) and not would_be_refused
    anew = "start a new run from these weights with --init-from" if keeps_weights else "start a new run"
    return SteadyGANError(
        f"{setting_name(key)} cannot change when a run is resumed: {key} is {old}, not {new}. "
        f"Leave {culprit} out, or {anew}."
    )


def _reopened(request: Request, record: DataRecord, recipe: str, config: RunConfig) -> PictureSet:
    for flag, given, known in (("--data", request.data, record.path), ("--data-b", request.data_b, record.second_path)):
        if given is None and known is not None and not Path(known).exists():
            raise SteadyGANError(f"The run's data set is no longer at {known}. Say where it is with {flag}.")
    path = record.path if request.data is None else request.data
    return open_data(recipe, config, path, request.data_b or record.second_path)


def _check_data_change(data: TrainingSet, known: DataRecord, model: SavedModel, snapshot: Path, accepted: bool) -> None:
    obstacle = _obstacle(data.shape, model)
    if accepted and not obstacle:
        return
    paths = " with ".join(map(str, filter(None, (data.dataset.path, data.dataset.second_path))))
    anew = "To start a new run, leave out --resume"
    if _can_transfer(model):
        anew += f"; {shell_line([f'--init-from={snapshot}'])} gives it these weights"
    raise SteadyGANError(
        f"{paths} ({len(data.dataset)} pictures) is not the data that this run trained on "
        f"({known.name}, {known.count} pictures): "
        + (obstacle or "its pictures, their order or their labels differ. To go on with it, add --accept-data.")
        + f" {anew}."
    )


def _obstacle(shape: DataShape, model: SavedModel) -> str | None:
    """Why the run cannot go on with data of this shape."""
    if str(shape) != str(model.shape):
        return f"it holds {shape}, and the networks are built for {model.shape}."
    if reason := Policy.of(model.settings).refusal("other data"):
        return reason
    numbers = {name: number for number, name in enumerate(model.shape.class_names)}
    for number, name in enumerate(shape.class_names):
        if numbers.get(name, number) != number:
            return f"{name!r} is class {number} there, and the networks have learnt it as class {numbers[name]}."
    return None


def _describe_data_change(data: TrainingSet, known: DataRecord, model: SavedModel) -> str:
    count = len(data.dataset)
    names = zip(model.shape.class_names, data.shape.class_names, strict=False)  # either may have numbers only
    if renamed := [f"{old!r} is now {new!r}" for old, new in names if old != new]:
        warn(f"classes keep what they have learnt, under other names: {', '.join(renamed)}.")
    subset = model.settings.get("data.subset")
    if subset is not None and subset > count:
        warn(f"--subset={subset} is more than there are now, so the run uses all {count} pictures.")
    elif subset is not None and count != known.count:
        warn(f"--subset picks by place among all pictures, so it now picks other ones: {subset} of {count}.")
    return f"Changed: the data, from {known.name} ({known.count} pictures) to {data.dataset.name} ({count} pictures)."
