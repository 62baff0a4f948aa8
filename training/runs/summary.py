"""What a run says before it starts: its facts, guesses about the data, and flags without effect."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from dnnlib.accumulation import rounds_of, share_of
from dnnlib.log import warn
from dnnlib.settings import Settings
from dnnlib.shell import shell_line
from training.engine.recipe import Recipe
from training.report.page import REPORT_FILE
from training.runs.hardware import device_type
from training.runs.options import SETTING_FLAGS
from training.runs.plan import Plan
from training.runs.request import flag_name, setting_name


def overview(plan: Plan, recipe: Recipe, folder: Path, device: str, round_size: int | None) -> list[str]:
    training, execution = plan.config.training, plan.execution
    sizes = {name: sum(p.numel() for p in optimizer.parameters) for name, optimizer in recipe.optimizers.items()}
    rounds = []
    for phase in recipe.phases(plan.progress):
        share = share_of(phase.batch, phase.group, 0, execution.gpus)
        limit = phase.round_limit(round_size) if round_size else phase.batch
        parts = groupby(len(part) for part in rounds_of(share, phase.group, limit))
        rounds.append(f"{phase.name} " + " + ".join(f"{len(list(same))} x {size}" for size, same in parts))
    chosen = execution.batch_gpu or f"auto ({round_size or 'smaller rounds if memory is short'})"
    paths = filter(None, (plan.data.dataset.path, plan.data.dataset.second_path))
    processes = "1 process" if execution.gpus == 1 else f"{execution.gpus} processes"
    facts = {
        "Run folder": str(folder),
        "Data": f"{' and '.join(map(str, paths))}: {len(plan.data.chosen)} pictures, {plan.data.shape}"
        + (", mirrored" if plan.data.mirror else ""),
        "Recipe": f"{plan.recipe}, preset {plan.record.preset}; trains "
        + ", ".join(f"{name} ({count:,} weights)" for name, count in sizes.items()),
        "Length": f"{training.kimg:g} kimg in batches of {training.batch or 'changing size'}, seed {training.seed}",
        "Device": f"{device}, {processes}, {execution.precision}",
        "Rounds": f"--batch-gpu={chosen}; per process: {', '.join(rounds)}",
    }
    if plan.earlier:
        facts["Resuming"] = f"{plan.weights}, at {plan.progress.images / 1000:g} kimg"
    elif plan.weights:
        facts["Weights"] = str(plan.weights)
    lines = [f"{name + ':':<12}{value}" for name, value in facts.items()]
    return [*_in_brief(plan, folder), "", *lines, *plan.request.notes]


def _in_brief(plan: Plan, folder: Path) -> list[str]:
    """The plan for people, which comes before the details. `--time` says what it has found and chosen."""
    shape, count, used = plan.data.shape, len(plan.data.dataset), len(plan.data.chosen)
    left = plan.config.training.kimg - plan.progress.images / 1000
    lines = list(plan.request.summary)
    if not any(line.startswith("Pictures:") for line in lines):
        lines.insert(0, f"Pictures: {count:,} in the data set, {used:,} used")
    if not any(line.startswith("Finish:") for line in lines):
        lines += [f"Size:     {shape.width}x{shape.height} pixels", f"Finish:   in {left:,.10g} kimg"]
    return [*lines, f"Report:   {folder / REPORT_FILE}"]


def departures(plan: Plan, recipe: Recipe) -> list[str]:
    """What makes a resumed run another computation than an unbroken one, on any set-up."""
    found = [f"{key} has changed" for key in plan.changed if key not in ("training.kimg", "precision")]
    if "training.kimg" in plan.changed and recipe.follows_length:
        found.append("--kimg has moved the learning rates' schedule")
    return [*found, "the data has changed"] if plan.has_new_data else found


def exactness(earlier: Settings, now: Settings, departed: Sequence[str] = ()) -> str:
    """From the snapshot's set-up, this one, and the run's `departures`."""
    changed = [f"{name} was {old}, is {now[name]}" for name, old in earlier.items() if now.get(name, old) != old]
    if changed:
        causes = "; ".join([*changed, *departed])
        return f"From here the result is no longer bit-identical to an unbroken run: {causes}."
    if departed:
        return f"From here the result may differ from an unbroken run's: {'; '.join(departed)}."
    if now["device"] != "cpu" and not now["deterministic"]:
        return "On a GPU, the result is bit-identical to an unbroken run only with --deterministic."
    return "The set-up is unchanged, so this interruption leaves no trace in the weights."


def resume_command(folder: Path) -> str:
    return shell_line(["steadygan", "train", f"--resume={folder.absolute()}"])


class _Switch(NamedTuple):
    """A setting that, at certain values, leaves others without effect."""

    key: str
    off: tuple[Any, ...]
    remedy: str
    dependants: tuple[str, ...]


_ADA_KEYS = ("augment.target", "augment.start_p", "augment.interval", "augment.speed_kimg")
_DIFFAUGMENT_KEYS = ("diffaugment.colour", "diffaugment.shift", "diffaugment.cutout")
_SWITCHES = (
    _Switch("augment.mode", ("ada", "diffaugment", "noaug"), "--aug=fixed", ("augment.p",)),
    _Switch("augment.mode", ("fixed", "scheduled", "diffaugment", "noaug"), "--aug=ada", _ADA_KEYS),
    _Switch("augment.mode", ("diffaugment", "noaug"), "--aug=ada or --aug=fixed", ("augment.pipe",)),
    _Switch("augment.mode", ("ada", "fixed", "scheduled", "noaug"), "--aug=diffaugment", _DIFFAUGMENT_KEYS),
    _Switch("critic.backbone", (None,), "a critic.backbone", ("critic.backbone_weights",)),
    _Switch("loss.gamma", (0,), "a --gamma above 0", ("loss.r1_interval",)),
    _Switch("loss.pl_weight", (0,), "a loss.pl_weight above 0", ("loss.pl_interval", "loss.pl_rate")),
    _Switch("ema.half_life_kimg", (0,), "an ema.half_life_kimg above 0", ("ema.ramp",)),
    _Switch("schedule.decay_share", (0,), "a schedule.decay_share above 0", ("schedule.end_kimg",)),
    _Switch("pace.accuracy", (0,), "a pace.accuracy above 0", ("pace.patience",)),
)


def warn_of(plan: Plan, recipe: Recipe) -> None:
    # The data's notes may name or count pictures, and even whether there are any may have to stay out of the log.
    if plan.policy.allows("notes on the data") or plan.request.dry_run:
        for text in _of_the_data(plan, recipe):
            warn(text)
    for text in (*recipe.caveats(), *_idle_settings(plan, recipe), *_idle_flags(plan, recipe)):
        warn(text, public=True)


def _of_the_data(plan: Plan, recipe: Recipe) -> list[str]:
    dataset = plan.data.dataset
    texts = list(dataset.notes)
    if plan.held_out:
        texts += [f"In --val-data: {text}" for text in plan.held_out.dataset.notes]
    could_choose = recipe.layout == "pictures" and plan.earlier is None
    has_chosen = plan.config.data.cond or "data.cond" in plan.request.settings(recipe.config_class)
    if dataset.has_labels and could_choose and not has_chosen:
        texts.append(f"{dataset.path} has labels, and this run does not use them. --cond=1 does; --cond=0 says no.")
    return texts


def _idle_settings(plan: Plan, recipe: Recipe) -> list[str]:
    given = plan.request.settings(recipe.config_class)
    reasons: dict[str, str] = {}
    for switch in _SWITCHES:
        if switch.key in plan.settings and plan.settings[switch.key] in switch.off:
            reason = f"with {setting_name(switch.key)}={plan.settings[switch.key]}; it needs {switch.remedy}"
            reasons |= dict.fromkeys(switch.dependants, reason)
    reasons |= plan.policy.idle_settings()
    if plan.earlier:
        reasons["augment.start_p"] = "in a resumed run, whose p is in its snapshot"
    if plan.settings.get("norm.group", 1) > 1 and all(phase.group == 1 for phase in recipe.every_phase()):
        reasons["norm.group"] = "in networks without batch norm"
    if plan.config.training.batch:
        reasons["growth.batches"] = "with a --batch for all stages; it needs --batch=0"
    return [f"{setting_name(key)} has no effect {reasons[key]}." for key in given if key in reasons]


def _idle_flags(plan: Plan, recipe: Recipe) -> list[str]:
    request, texts = plan.request, []
    for flag in request.flags:
        keys = [key for key in SETTING_FLAGS[flag] if key in plan.settings]
        if all(key in request.overrides for key in keys):
            texts.append(f"{flag_name(flag)} has no effect, since --set gives {' and '.join(keys)} too.")
    if request.accept_data and request.resume is None:
        texts.append("--accept-data has no effect on a new run.")
    if request.accept_plugin and (request.resume is None or "+" not in plan.recipe):
        texts.append("--accept-plugin has no effect, since no run with a plug-in is resumed.")
    if request.outdir and plan.folder and request.outdir.resolve() != plan.folder.absolute().parent.resolve():
        texts.append("--outdir has no effect, since the run continues in its own folder.")
    if request.execution.get("kernels") == "fused" and not recipe.has_fused_ops:
        texts.append("--kernels=fused has no effect: these networks have no fused kernels.")
    for name in ("allow_tf32", "nobench"):
        if name in request.execution and getattr(plan.execution, name) and device_type(plan.execution) != "cuda":
            texts.append(f"{flag_name(name)} has no effect without CUDA.")
    return texts
