"""`steadygan.train`."""

import contextlib
import signal
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from dnnlib import log
from dnnlib.files import scratch_folder
from training.data.convert.objects import saved_dataset
from training.runs import timed
from training.runs.plan import DEFAULT_OUTDIR
from training.runs.timed.command import Command

_DATA_OPTIONS = ("data", "data_b", "val_data", "val_data_b")


def _holds_pictures(value: object) -> bool:
    return (isinstance(value, Iterable) or hasattr(value, "__getitem__")) and not isinstance(value, str | bytes)


def train(data: Any = None, *, callbacks: Sequence[Any] | None = None, **options: Any) -> Path:
    """Train as `steadygan train` does, and give the run folder. Options are its flags, as in `batch_gpu=8`.

    `data` is a path, an array or a PyTorch `Dataset`. A callback is a function of each tick's statistics, or has
    `on_tick(stats)` or `on_snapshot(path)`. If it returns a true value, the run is saved and ends.

    After a stop signal it saves the run, then raises KeyboardInterrupt or SystemExit.
    """
    started, options["data"] = time.monotonic(), data
    objects = {name: options.pop(name) for name in _DATA_OPTIONS if _holds_pictures(options.get(name))}
    with log.holding(), contextlib.ExitStack() as stack:
        if objects:
            label_names = options.pop("label_names", None)
            request = Command.of(options).request
            request.policy.require("arrays")
            folder = stack.enter_context(scratch_folder()) if request.dry_run else request.outdir or DEFAULT_OUTDIR
            options |= {name: saved_dataset(each, folder, label_names) for name, each in objects.items()}
        ending = timed.train(options, () if callbacks is None else callbacks, started)
    if ending.signal:
        raise KeyboardInterrupt if ending.signal == signal.SIGINT else SystemExit(128 + ending.signal)
    return ending.folder
