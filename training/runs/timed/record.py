"""What a run's history keeps of `--time`, so that the same command finds the run again, and a later one its pictures.

An event has "time", what was asked for, and "commands". In a run that has grown from another it also has "earlier",
what was asked of that one. A resume that names other pictures without `--time` adds "source".
"""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dnnlib.options import SettingError, converted
from dnnlib.settings import Settings
from training.data.listing import user_path
from training.engine.folder import numbered_folders, read_options
from training.runs.timed.command import Command, as_text
from training.runs.timed.pictures import is_converted

History = Sequence[Settings]


def asked_for(command: Command) -> Settings:
    """All but speed and watching, as JSON gives it back."""
    request = command.request
    settings = {name: as_text(value) for name, value in (request.flags | request.overrides).items()}
    asked = {
        "data": request.data and os.path.realpath(user_path(request.data)),
        "seconds": command.clock and command.clock.seconds,
        "resolution": command.size,
        "cfg": request.cfg,
        "desc": request.desc,
        "init_from": request.init_from,
    }
    if request.resume not in (None, "latest"):  # by name alone, since all runs may move together
        path = user_path(request.resume or "")
        asked["resume"] = f"{path.parent.name}/{path.name}" if path.suffix == ".safetensors" else path.name
    return dict(json.loads(json.dumps(asked | settings | command.picture_flags)))


def is_same(asked: Settings, event: Settings) -> bool:
    """Whether this command added the event. As with `--resume=latest`, another --kimg makes no other run."""

    def comparable(flags: Settings) -> Settings:
        return {name: _number(value) for name, value in flags.items() if name not in ("kimg", "training.kimg")}

    return "time" in event and comparable(event["time"]) == comparable(asked)


def _number(value: Any) -> Any:
    """So that 1, 1.0 and true are equal."""
    for kind in (float, bool):
        with contextlib.suppress(SettingError):
            return converted("", value, kind)
    return value


def all_asked(history: History) -> Settings:
    """Whatever any `--time` of this run or its parents was given, the latest value of each."""
    parts = [event.get(kind, {}) for event in history for kind in ("earlier", "time", "source")]
    given = [(name, value) for part in parts for name, value in part.items() if value is not None]
    return {name: value for name, value in given if name != "data" or not is_converted(value)}  # that is no source


def last_timed(history: History) -> Settings:
    return next((event for event in reversed(history) if "time" in event), {})


def folders_made_by(asked: Settings, outdir: Path) -> Iterator[Path]:
    """The runs that this command has started, grown or forked, newest first."""
    for folder in reversed(numbered_folders(outdir)):
        history = read_options(folder).get("history", ())
        # A fork copies its parent's history. A new run's own events are at 0 images.
        forks = [event for event in history if "forked_from" in event]
        if any(is_same(asked, event) for event in forks[-1:] or [each for each in history if not each["images"]]):
            yield folder
