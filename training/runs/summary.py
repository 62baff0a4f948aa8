"""What a run says before it starts: its facts, guesses about the data, and caveats."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from dnnlib.accumulation import rounds_of, share_of
from dnnlib.log import warn
from dnnlib.settings import Settings
from dnnlib.shell import shell_line
from training.report.page import REPORT_FILE
from training.runs.plan import Plan


def overview(plan: Plan, folder: Path, device: str, round_size: int | None) -> list[str]:
    training, execution = plan.config.training, plan.execution
    sizes = {name: sum(p.numel() for p in optimizer.parameters) for name, optimizer in plan.blank.optimizers.items()}
    rounds = []
    for phase in plan.blank.phases(plan.progress):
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


def departures(plan: Plan) -> list[str]:
    """What makes a resumed run another computation than an unbroken one, on any set-up."""
    found = [f"{key} has changed" for key in plan.changed if key not in ("training.kimg", "precision")]
    if "training.kimg" in plan.changed and plan.blank.follows_length:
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


def warn_of(plan: Plan) -> None:
    # The data's notes may name or count pictures, and even whether there are any may have to stay out of the log.
    if plan.policy.allows("notes on the data") or plan.request.dry_run:
        for text in _of_the_data(plan):
            warn(text)
    for text in plan.blank.caveats():
        warn(text, public=True)


def _of_the_data(plan: Plan) -> list[str]:
    dataset = plan.data.dataset
    texts = list(dataset.notes)
    if plan.held_out:
        texts += [f"In --val-data: {text}" for text in plan.held_out.dataset.notes]
    could_choose = plan.blank.layout == "pictures" and plan.earlier is None
    has_chosen = plan.config.data.cond or "data.cond" in plan.request.settings(plan.blank.config_class)
    if dataset.has_labels and could_choose and not has_chosen:
        texts.append(f"{dataset.path} has labels, and this run does not use them. --cond=1 does; --cond=0 says no.")
    return texts
