"""Planning a private run: what it changes, refuses and inherits."""

import dataclasses
import math
import secrets
from pathlib import Path

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from training.engine.policy import CLIP_NORM, DELTA, EPSILON, Policy
from training.engine.privacy import accounting
from training.engine.privacy.accounting import LEDGER_FILE, Ledger, data_note_path, latest_ledger, read_ledger
from training.engine.privacy.mechanism import Budget
from training.engine.progress import schedule
from training.engine.snapshot import Snapshot, read_snapshot
from training.inference.load import is_safetensors
from training.runs.plan import Plan

_MOST_UPDATES_PER_STEP = 10_000  # how far the last step may reach beyond --kimg


def with_budget(plan: Plan) -> Plan:
    parent = read_snapshot(plan.weights, tensors=False) if plan.weights and is_safetensors(plan.weights) else None
    has_private_parent = parent is not None and Policy.of(parent.model.settings).is_private
    if not plan.policy.is_private:
        if has_private_parent and parent and parent.run:
            warn("these weights come from a private run, and this run is not private.")
        return plan
    inherited = _inherited_ledger(plan.weights, parent) if plan.weights and parent and has_private_parent else None
    if plan.weights and not inherited:
        _refuse_open_weights(plan, parent)
        warn("the guarantee holds only if the --init-from weights never saw these pictures.", public=True)
    _refuse_leaks(plan)
    epsilon, delta, clip_norm = (plan.settings[key] for key in (EPSILON, DELTA, CLIP_NORM))
    batch, records = plan.config.training.batch, len(plan.data.chosen)
    if batch > records:
        raise SteadyGANError(f"A private run cannot draw --batch={batch} from {records} pictures. Lower it.")
    rate, steps = batch / records, math.ceil((plan.config.training.total_images - plan.progress.images) / batch)

    if plan.earlier:
        assert inherited is not None
        ledger = inherited
    elif plan.folder and (unsaved := read_ledger(plan.folder)):  # it ended before its first snapshot
        ledger = unsaved
    else:
        blank = Ledger(secrets.token_hex(8), epsilon, delta, 0.0, inherited.spent if inherited else ())
        ledger = accounting.calibrated(blank, rate, steps)
    _refuse_other_data(plan, ledger)
    affordable = accounting.affordable_steps(ledger, rate, max(steps, 0) + _MOST_UPDATES_PER_STEP)
    budget = Budget(ledger, rate, affordable, clip_norm)

    is_exhausted = not budget.covers(schedule(plan.blank.phases(plan.progress), plan.progress, 0)[0])
    if is_exhausted and not plan.earlier:
        if plan.folder and read_ledger(plan.folder):
            raise SteadyGANError(
                f"{plan.folder} used up its privacy budget before its first snapshot. "
                "To start a new run, which spends a budget of its own, leave out --resume."
            )
        raise SteadyGANError("The privacy budget does not cover this run's first step. Raise --kimg.")
    notes = [
        f"Private: epsilon {accounting.epsilon_spent(ledger):.3g} of {ledger.epsilon:g} spent, delta {ledger.delta:g}, "
        f"noise multiplier {ledger.noise_multiplier:.4g}, sampling rate {rate:.4g}, clip norm {clip_norm:g}.",
        "For privacy, fakes get uniform labels, and no real picture, real-side figure, time or memory is recorded. "
        "Snapshots follow --snap alone. What was guessed or lost in reading the data is shown only by --dry-run.",
    ]
    if budget.steps_left < steps and not is_exhausted:
        reach = (plan.progress.images + budget.steps_left * batch) / 1000
        warn(f"the budget lasts until about {reach:g} kimg, and the run will stop there.", public=True)
    return dataclasses.replace(plan.noting(*notes), budget=budget, is_exhausted=is_exhausted)


def _refuse_leaks(plan: Plan) -> None:
    given = {
        "--trace": plan.request.trace,
        "--profile": plan.request.profile,
        "--metrics": plan.execution.metrics,
        "--patience": plan.execution.patience,
        "--subset": plan.config.data.subset,
    }
    for flag in filter(given.get, given):
        plan.policy.require(flag)


def _refuse_other_data(plan: Plan, ledger: Ledger) -> None:
    """The snapshot tells only the pictures' count and shape. The rest is in a note that stays on this machine."""
    note, path = data_note_path(ledger), plan.data.dataset.path
    if note.is_file():
        if note.read_text(errors="replace").strip() != plan.data.dataset.fingerprint:
            raise SteadyGANError(
                f"{path} is not the data that this run trained on: {plan.policy.refusal('other data')}"
            )
    elif ledger.has_data_note and not plan.request.accept_data:
        raise SteadyGANError(
            f"{note} is missing, so it is unknown whether {path} holds the pictures that this private run trained on. "
            "Copy that file from the machine that last ran it. If you know that they are the same, add --accept-data."
        )
    elif plan.earlier and not ledger.has_data_note:
        warn(
            "an earlier release started this run, so only the count and shape of its pictures were checked.",
            public=True,
        )


def _inherited_ledger(path: Path, parent: Snapshot) -> Ledger:
    """Of the private run that is resumed, forked or transferred from."""
    if parent.run is None or parent.run.ledger is None:
        raise SteadyGANError(f"{path} holds no privacy ledger. Start from its run's folder or a snapshot.")
    ledger = latest_ledger(parent.run.ledger, path)
    if ledger is None:
        raise SteadyGANError(
            f"The run's {LEDGER_FILE} is neither beside {path} nor in {parent.run.ledger.folder}. "
            "It counts the steps that were taken after the snapshot: copy it next to the snapshot."
        )
    return dataclasses.replace(ledger, folder="")


def _refuse_open_weights(plan: Plan, parent: Snapshot | None) -> None:
    if parent and parent.run:
        record = parent.run.record
        accepted = [data["fingerprint"] for event in record.history for data in event.get("accepted_data", ())]
        if plan.data.dataset.fingerprint in (record.data.fingerprint, *accepted):
            raise SteadyGANError(
                f"{plan.weights} was trained on this very data without privacy, which nothing can undo. "
                "Start from weights that have seen public data only."
            )
