"""`steadygan sweep`: one short run for each value of a setting, and the winner."""

import contextlib
import hashlib
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from dnnlib.distributed.group import ProcessGroup
from dnnlib.distributed.signals import StopFlag, catch_stop_signals
from dnnlib.errors import SteadyGANError
from dnnlib.files import lock_folder, write_text
from dnnlib.log import silenced, warn
from dnnlib.options import declared, user_path
from dnnlib.settings import as_settings
from dnnlib.shell import shell_line
from training.data.convert.options import PictureOptions
from training.engine.folder import Score, numbered_folders, read_options, snapshots_in
from training.engine.logs import show
from training.engine.model import SavedModel
from training.metrics.evaluator import Evaluator
from training.metrics.features import MetricGroup
from training.metrics.names import check_applicable, first_ranking, parse_metrics, with_ranking
from training.metrics.records import read_scores
from training.report.diagnosis import Finding
from training.report.page import COMPARISON_FILE, read_run, write_report
from training.report.summary import summarise
from training.runs.hardware import device_type
from training.runs.launch import make_plan
from training.runs.options import SETTING_FLAGS
from training.runs.plan import DEFAULT_OUTDIR, Plan
from training.runs.preset import DEFAULT_PRESET, load_preset, stated_config
from training.runs.request import flag_name, make_request
from training.runs.timed import planned_flags
from training.runs.timed.command import Command, as_text

Options = dict[str, Any]  # train's, by their Python names: text, and for `set` a list of it
FLAGS_FILE = "sweep.json"
_POLL_SECONDS = 0.1
_REFUSED = {
    **dict.fromkeys(("resume", "accept_data", "accept_plugin"), "the same command goes on where it was"),
    **dict.fromkeys(("dry_run", "trace", "profile"), "give it to `steadygan train`, with one value"),
}
_COMMON = (
    "time",
    "resolution",
    "kimg",
    "training.kimg",
    "metrics",
    "data",
    "data_b",
    "outdir",
    "desc",
    "set",
)  # to all values
_CHANCE = 0.25  # of the score; in short runs, seeds alone differ by about this much
# A trainer that outlived a killed sweep would keep its run from the next one.
_TRAINER = (
    "import runpy, sys; from dnnlib.distributed.signals import exit_with; exit_with(int(sys.argv.pop(1))); "
    "runpy.run_module('steadygan', run_name='__main__', alter_sys=True)"
)


def sweep(name: str | None, values: Sequence[str], train_options: Mapping[str, Any]) -> int:
    """`name` is a flag of `train`, or a key of --set. Gives the signal that stopped the sweep, or 0.

    Without `name` or `values`, the recipe suggests them.
    """
    given = _as_text(train_options)
    name = _usual_name(given) if name is None else name.strip().lower().lstrip("-").replace("-", "_")
    _check(name, values, given)
    for path in given.keys() & {"data", "data_b", "outdir"}:  # a restart may be from another folder
        given[path] = os.path.abspath(user_path(given[path]))  # noqa: PTH100 (it also takes out "..")
    # The values are no part of the name, so that more can be added later.
    digest = hashlib.sha256(json.dumps([name, given], sort_keys=True).encode()).hexdigest()[:8]
    folder = Path(given.get("outdir", DEFAULT_OUTDIR)) / f"sweep-{name}-{digest}"
    common = _stored_options(folder) or _common_options(name, _with_value(given, name, values[0]) if values else given)
    values = values or _usual_values(name, common)
    trials = {value: _with_value(common, name, value) for value in values}
    plans = _checked_plans(name, trials)

    folder.mkdir(parents=True, exist_ok=True)
    with lock_folder(folder, writer="sweep"):
        _reclaim_runs(folder)
        write_text(folder / FLAGS_FILE, json.dumps(common, indent=2) + "\n")
        # --resume=latest tells runs apart by --desc, and by few other settings.
        descs = {value: " ".join(filter(None, (common.get("desc"), f"{name}={value}"))) for value in values}
        own = {"outdir": str(folder), "resume": "latest"}
        jobs = {descs[value]: _flags(trials[value] | own | {"desc": descs[value]}) for value in values}
        finished, signal = _train_all(jobs, _cards(plans))
        if signal:
            show("The sweep was stopped. The same command goes on from here.")
            return signal
        found = {read_options(run).get("desc"): run for run in numbered_folders(folder)}
        runs = {value: found[desc] for value, desc in descs.items() if desc in found}
        results = {value: _result(runs[value], plans[value]) for value in runs if descs[value] in finished}
        page = write_report(list(runs.values()), folder / COMPARISON_FILE) if runs else None
    _announce(name, trials, results, page)
    return 0


def _usual_name(given: Options) -> str:
    """R1's weight, which most needs tuning, if the recipe uses it. Every recipe has a learning rate."""
    with_time, cfg = "time" in given, make_request({"cfg": given.get("cfg")}).cfg
    if cfg is None and with_time:  # which chooses the recipe
        return "glr"
    preset = load_preset(cfg or DEFAULT_PRESET)
    stated = as_settings(stated_config(preset.recipe, preset.settings))
    return "gamma" if stated.get("loss.gamma") else "glr"


def _usual_values(name: str, common: Options) -> list[str]:
    """The recipe's own value, a third of it, and three times as much."""
    with silenced():
        settings = make_plan(make_request(common)).settings
    value = next((settings[key] for key in SETTING_FLAGS.get(name, (name,)) if key in settings), None)
    if not isinstance(value, float) or value <= 0:
        raise SteadyGANError(f"Say which values of {name} to try, as in --values=1,2,4.")
    return [f"{value * factor:.2g}" for factor in (1 / 3, 1, 3)]


def _reclaim_runs(folder: Path) -> None:
    """Raises if a trainer is busy in one of them: its value would be taken for a failure."""
    for run in numbered_folders(folder):
        with lock_folder(run):
            pass
        with contextlib.suppress(OSError):
            run.rmdir()  # only one that a kill left empty


def _as_text(options: Mapping[str, Any]) -> Options:
    """Only those that were given."""
    settings = options.get("set") or ()
    if isinstance(settings, Mapping):
        settings = [f"{key}={as_text(value)}" for key, value in settings.items()]
    given = {
        name: value for name, value in options.items() if value not in (None, ()) and (value or name not in _REFUSED)
    }
    return {name: as_text(value) for name, value in given.items()} | {"set": list(settings)}


def _flags(options: Options) -> list[str]:
    flags = [f"{flag_name(name)}={value}" for name, value in options.items() if name != "set"]
    return flags + [f"--set={setting}" for setting in options["set"]]


def _key_of(setting: str) -> str:
    return setting.partition("=")[0].strip().lower()


def _with_value(options: Options, name: str, value: str) -> Options:
    if "." in name:
        return options | {"set": [*(each for each in options["set"] if _key_of(each) != name), f"{name}={value}"]}
    return options | {name: value}


def _check(name: str, values: Sequence[str], given: Options) -> None:
    def spelt(name: str) -> str:
        return name if "." in name else flag_name(name)

    named = {*given, *map(_key_of, given["set"])}
    if not re.fullmatch(r"[a-z0-9_.]{1,100}", name):
        raise SteadyGANError("--vary takes a flag of `train`, such as gamma, or a key of --set, such as loss.mixing.")
    for refused, reason in _REFUSED.items():
        if refused in {name, *named}:
            raise SteadyGANError(f"A sweep takes no {spelt(refused)}: {reason}.")
    if name in _COMMON or name in declared(PictureOptions):
        raise SteadyGANError(f"{spelt(name)} must be the same for all runs of a sweep, so it cannot vary.")
    if name in named:
        raise SteadyGANError(f"{spelt(name)} gets its values from --values. Leave it out.")
    if len(values) == 1 or not all(values) or len(set(values)) < len(values):
        raise SteadyGANError("--values takes two or more different values, as in --values=0.1,1,10.")
    if not named & {"time", "kimg", "training.kimg"}:
        raise SteadyGANError("Say how long each value trains, with --time or --kimg, as in --time=10m.")
    # What can be refused before --time converts any data.
    for options in [_with_value(given, name, value) for value in values] or [given]:
        Command.of(options).request.policy.require("sweep")


def _stored_options(folder: Path) -> Options | None:
    path = folder / FLAGS_FILE
    if not path.exists():
        return None
    try:
        return _as_text(json.loads(path.read_bytes()))
    except (ValueError, AttributeError, TypeError):
        raise SteadyGANError(f"{path} is damaged. Remove its folder to start the sweep again.") from None


def _common_options(name: str, given: Options) -> Options:
    """Plain flags, with a metric that ranks. --time is resolved once, so that all values get the same length."""
    if "time" in given:
        given = _as_text(planned_flags(given))
    names = list(with_ranking(make_request({"metrics": given.get("metrics")}).execution.get("metrics", ())))
    has_subset = "subset" in given or "data.subset" in map(_key_of, given["set"])
    if name.rpartition(".")[2] in ("mirror", "subset", *["seed"] * has_subset):  # these choose the reals of a score
        names = [re.sub(r"(?i)^\s*((?:fid|kid|fd|kd|pr)[0-9k]+)(?=:|\s*$)", r"\1_full", each) for each in names]
    return given | {"metrics": ",".join(dict.fromkeys(names))}


def _checked_plans(name: str, trials: Mapping[str, Options]) -> dict[str, Plan]:
    cpu, plans = torch.device("cpu"), dict[str, Plan]()
    for value, options in trials.items():
        try:
            with silenced():  # each run gives its own warnings
                plan = make_plan(make_request(options))
            plan.policy.require("sweep")
            model = SavedModel("a sweep", plan.recipe, plan.settings, plan.data.shape, plan.build_recipe(cpu).tensors())
            check_applicable(parse_metrics(plan.execution.metrics), model)
        except SteadyGANError as error:
            raise SteadyGANError(f"With {name}={value}: {error}") from None
        for other, earlier in plans.items():
            if (plan.recipe, plan.settings, plan.record) == (earlier.recipe, earlier.settings, earlier.record):
                raise SteadyGANError(f"{name}={other} and {name}={value} give the same run.")
        plans[value] = plan
    # Says what to install, and downloads the feature network once for all runs.
    Evaluator(parse_metrics(plan.execution.metrics), plan.data, MetricGroup(ProcessGroup(), cpu))
    return plans


def _cards(plans: Mapping[str, Plan]) -> Sequence[str | None]:
    """A value of CUDA_VISIBLE_DEVICES for each run that can go at once. None leaves it as it is."""
    takes_one = all(device_type(plan.execution) == "cuda" and plan.execution.gpus == 1 for plan in plans.values())
    count = torch.cuda.device_count() if takes_one else 0
    if count < 2:
        return [None]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [card.strip() for card in visible.split(",")][:count] if visible else list(map(str, range(count)))


def _start(flags: Sequence[str], card: str | None) -> "subprocess.Popen[bytes]":
    """In a process of its own, so that not even a crash ends the others. It finds the modules that this one found."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    if card is not None:
        environment["CUDA_VISIBLE_DEVICES"] = card
    lines = None if card is None else subprocess.DEVNULL  # those of several runs would mix; each has its log.txt
    command = [sys.executable, "-P", "-c", _TRAINER, str(os.getpid()), "train", *flags]
    return subprocess.Popen(command, env=environment, stdout=lines)


def _train_all(jobs: Mapping[str, Sequence[str]], cards: Sequence[str | None]) -> tuple[set[str], int]:
    """The jobs that finished, and the signal that stopped the rest, or 0."""
    waiting, finished, stop = list(jobs), set(), StopFlag(has_progress=True)
    running: dict[str | None, tuple[str, subprocess.Popen[bytes]]] = {}
    try:
        with catch_stop_signals(stop):
            while (waiting or running) and not stop.value:
                for card in [card for card in cards if card not in running][: len(waiting)]:
                    job, place = waiting.pop(0), "" if card is None else f", on GPU {card}"
                    show(f"Sweep, {len(jobs) - len(waiting)} of {len(jobs)}{place}: {job}")
                    running[card] = job, _start(jobs[job], card)
                time.sleep(_POLL_SECONDS)
                for card, (job, process) in list(running.items()):
                    if process.poll() is not None and not stop.value:
                        del running[card]
                        if process.returncode:
                            warn(f"{job} failed, with status {process.returncode}. The sweep goes on.")
                        else:
                            finished.add(job)
            for _, process in running.values():
                if sys.platform != "win32":  # there it would skip the save, and Ctrl-C reaches every process anyway
                    process.terminate()
            for _, process in running.values():
                process.wait()
    finally:
        for _, process in running.values():  # after a second Ctrl-C, or an error here
            process.kill()
            process.wait()
    return finished, stop.value


class _Result(NamedTuple):
    score: Score | None  # of the last snapshot: a value that peaks and then collapses is a poor choice for a longer run
    ruin: Finding | None


def _result(run: Path, plan: Plan) -> _Result:
    metric, last = first_ranking(parse_metrics(plan.execution.metrics)), snapshots_in(run)[-1]
    assert metric is not None
    score = next((score for score in read_scores(run, metric) if score.snapshot == last), None)
    summary = summarise(read_run(run))
    return _Result(score, summary if summary and summary.is_ruined else None)


def _announce(name: str, trials: Mapping[str, Options], results: Mapping[str, _Result], page: Path | None) -> None:
    ranked = sorted((score, value) for value, (score, ruin) in results.items() if score and not ruin)
    rows = {value: str(score) for score, value in ranked}
    for value, (score, ruin) in results.items():
        rows.setdefault(value, f"{score or 'no score'}" + (f", but ruined: {ruin.title.lower()}" if ruin else ""))
    rows |= {value: "failed" for value in trials if value not in rows}
    width = max(map(len, rows))
    show("\n".join(["", *(f"  {name}={value:<{width}}  {outcome}" for value, outcome in rows.items())]))
    if page:
        show(f"The comparison: {page}")
    if not ranked and (ruin := next((result.ruin for result in results.values() if result.ruin), None)):
        raise SteadyGANError(f"No value wins, since none gave a sound run. Of the first: {ruin.evidence} {ruin.advice}")
    if not ranked:
        raise SteadyGANError("No value finished with a score. The same command tries them again.")
    if len({score.conditions for score, _ in ranked}) > 1:
        warn("these scores compare with different real pictures, so their order may mislead.")
    (best, value), *others = ranked
    show(f"The winner is {name}={value} ({best.direction}), in {best.snapshot.parent}")
    if close := [each for score, each in others if abs(score.value - best.value) <= _CHANCE * abs(score.value)]:
        show(
            f"Its lead over {name}={', '.join(close)} may be chance: it is under {_CHANCE:.0%}, and each value had one "
            "seed. --vary=seed --values=0,1,2 shows how much seeds alone differ."
        )
    command = shell_line(["steadygan", "train", *_flags(trials[value])])
    show(f"Its command; raise --kimg to train for longer:\n  {command}")
