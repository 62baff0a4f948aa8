"""`--time`: a duration becomes plain flags, before the run is planned as any other."""

import atexit
import contextlib
import dataclasses
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dnnlib import log
from dnnlib.distributed.torchrun import started_by_torchrun
from dnnlib.errors import SteadyGANError
from dnnlib.files import scratch_folder
from dnnlib.options import converted
from dnnlib.settings import Settings
from training.data.convert.options import parse_resolution
from training.data.geometry import Size
from training.data.shape import is_trainable_size, nearest_trainable_size
from training.engine.logs import show
from training.runs import launch
from training.runs.callbacks import Callbacks
from training.runs.options import SETTING_FLAGS
from training.runs.plan import DEFAULT_OUTDIR
from training.runs.request import make_request, naming_flags
from training.runs.timed import record, rule
from training.runs.timed.duration import parse_duration
from training.runs.timed.planner import Planner
from training.runs.worker import Ending

Options = dict[str, Any]


def without_time(options: Mapping[str, Any]) -> Options:
    """What `make_request` takes."""
    if options.get("time") is None and options.get("resolution") is not None:
        raise SteadyGANError("--resolution needs --time. Without it, convert the pictures with `steadygan dataset`.")
    return {name: value for name, value in options.items() if name not in ("time", "resolution")}


def planned_flags(options: Mapping[str, Any]) -> Options:
    """Train's options by their Python names, with plain flags in place of `time` and `resolution`.

    A dry run's converted data set is a temporary one, which lasts until this process ends.
    """
    if options.get("time") is None:
        return without_time(options)
    with contextlib.ExitStack() as stack:
        flags, notes, _ = _resolved(options, time.monotonic(), stack)
        show("\n".join(notes))
        if make_request(flags).dry_run:
            atexit.register(stack.pop_all().close)
    return flags


@log.holding()
def train(options: Mapping[str, Any], callbacks: Any = (), started: float | None = None) -> Ending:
    """Any run, with `time` or without. `started` is when the time began to count, by `time.monotonic`."""
    if options.get("time") is None:
        return launch.train(make_request(without_time(options)), callbacks)
    started = time.monotonic() if started is None else started
    Callbacks(callbacks)  # refuses wrong ones before anything is written
    given = make_request(without_time(options))
    if "kimg" not in given.flags and "training.kimg" not in given.overrides:
        callbacks = [*callbacks, _Deadline(started + rule.DEADLINE_SHARE * parse_duration(options["time"]))]
    with contextlib.ExitStack() as stack:
        flags, notes, event = _resolved(options, started, stack)
        request = dataclasses.replace(make_request(flags), notes=tuple(notes), origin=event)
        if not request.dry_run:
            stack.close()  # a run that is killed would leave the scratch folder behind
        return launch.train(request, callbacks)


@dataclasses.dataclass(frozen=True)
class _Deadline:
    """For a machine that has become slower since it was timed."""

    moment: float

    def on_tick(self, stats: object) -> bool:
        is_late = time.monotonic() > self.moment
        if is_late:
            show("The time is up.")
        return is_late


def _resolved(
    options: Mapping[str, Any], started: float, stack: contextlib.ExitStack
) -> tuple[Options, list[str], Settings]:
    """The plain options, what to say of them, and the event for the run's history."""
    seconds, size = parse_duration(options["time"]), _size(options.get("resolution"))
    plain = without_time(options)
    request = make_request(plain)
    if started_by_torchrun():
        raise SteadyGANError(
            "--time does not work under torchrun, whose processes would each choose for themselves. Run this "
            "command once without torchrun, with --gpus and --dry-run, and use the commands that it prints."
        )
    if request.resume not in (None, "latest"):
        raise SteadyGANError(
            "--time plans a new run, and a resumed run has its length already. Leave --time out, or give the "
            "command that started the run with --resume=latest."
        )
    scratch = stack.enter_context(scratch_folder())
    asked, outdir = record.asked_for(request, seconds, size), request.outdir or DEFAULT_OUTDIR

    if request.resume and (latest := record.latest_run(outdir, asked)):
        folder, recorded = latest
        # Its snapshot holds all that defines the run.
        defining = {"data", "cfg", "init_from", "set", *SETTING_FLAGS}
        flags = {name: value for name, value in plain.items() if name not in defining} | {"resume": str(folder)}
        if not Path(recorded["data"]["path"]).exists():
            shape = recorded["shape"]
            with naming_flags():
                planner = Planner(request, seconds, started, scratch)
            flags["data"] = str(planner.converted((shape["width"], shape["height"])))
        return flags, [f"This command started {folder.name}, so it keeps the flags that --time chose then."], {}

    with naming_flags():
        planner = Planner(request, seconds, started, scratch)
        choice = planner.choose(size)
    flags = {name: value for name, value in plain.items() if value is not None and name != "resume"}
    flags |= {"cfg": flags.get("cfg", rule.PRESET)} | choice.flags
    notes = [f"No saved run in {outdir} matches, so a new one starts."] if request.resume else []
    if "metrics" not in flags and flags.pop("patience", None) is not None:
        log.warn("--patience has no effect, since this run is not scored.")
    commands = [record.train_command(flags)]
    if choice.conversion:
        commands = [choice.conversion.command(), record.train_command(flags | {"data": choice.conversion.dest})]
    notes += [*choice.notes, "The same run, on any machine:", *(f"  {command}" for command in commands)]
    return flags, notes, {"time": asked, "commands": commands}


def _size(resolution: Any) -> Size | None:
    if resolution is None:
        return None
    if isinstance(resolution, list | tuple):
        resolution = "x".join(map(str, resolution))
    size = parse_resolution(converted("--resolution", resolution, str))
    if not is_trainable_size(*size):
        width, height = nearest_trainable_size(*size)
        raise SteadyGANError(
            f"The trainer cannot take {size[0]}x{size[1]}. The nearest is --resolution={width}x{height}."
        )
    return size
