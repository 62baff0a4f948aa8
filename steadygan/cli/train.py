"""`steadygan train`, which is also `train.py`."""

import sys
import time
from typing import Any

import click

from dnnlib.garbage import loading_for_good
from steadygan.cli.common import Command, flags, stacked
from training.data.convert.options import PictureOptions
from training.engine.execution import Speed, Watching
from training.runs.options import BudgetFlags, Launch, NvidiaFlags, SettingFlags, Subject

run_options = stacked(flags(Subject), flags(SettingFlags))
speed_options = stacked(flags(Speed), flags(NvidiaFlags))


@click.command("train", cls=Command)
@flags(Subject)
@flags(BudgetFlags)
@flags(Launch)
@flags(PictureOptions)
@flags(SettingFlags)
@speed_options
@flags(Watching)
def command(**options: Any) -> None:
    """Train a network.

    --batch and --seed define the run; --batch-gpu, --gpus, --workers and interruptions change only its speed.
    The flags from --transform to --film-fps are those of `steadygan dataset`, and need --time.
    """
    started = time.monotonic()  # loading PyTorch counts towards --time
    with loading_for_good():
        from training.runs.timed import train

    ending = train(options, started=started)
    if ending.signal:
        sys.exit(128 + ending.signal)
