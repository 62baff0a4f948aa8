"""What a run's history keeps of `--time`, so that the same command finds the run again, and a later one its pictures.

An event has "time", what was asked for, and "commands". In a run that has grown from another it also has "earlier",
what was asked of that one. A resume that names other pictures without `--time` adds "source".
"""

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dnnlib.options import SettingError, converted
from dnnlib.settings import Settings, as_settings, build
from training.data.listing import user_path
from training.engine.folder import newest_intact, numbered_folders, read_options
from training.engine.model import SavedModel
from training.engine.snapshot import RunState, read_snapshot
from training.inference.load import is_safetensors
from training.recipes.registry import recipe_class
from training.runs.timed.command import Command, as_text


@dataclass(frozen=True)
class SavedRun:
    place: Path  # for --resume: a run's folder, or a snapshot
    snapshot: Path
    model: SavedModel
    state: RunState

    @classmethod
    def at(cls, place: Path) -> "SavedRun | None":
        """None for what holds no run of ours."""
        if not place.is_dir() and not (place.exists() and is_safetensors(place)):
            return None
        path, snapshot = newest_intact(place) if place.is_dir() else (place, read_snapshot(place))
        if snapshot.run is None:
            return None
        config = build(recipe_class(snapshot.model.recipe).config_class, snapshot.model.settings)
        model = dataclasses.replace(snapshot.model, settings=as_settings(config), tensors={})
        return cls(place, path, model, snapshot.run)

    @property
    def asked(self) -> Settings:
        """Whatever any `--time` of this run or its parents was given, the latest value of each."""
        parts = [event.get(kind, {}) for event in self.state.record.history for kind in ("earlier", "time", "source")]
        given = [(name, value) for part in parts for name, value in part.items() if value is not None]
        return {name: value for name, value in given if name != "data" or not is_converted(value)}  # that is no source

    def settings_of(self, command: Command) -> Settings:
        """Those that the command gives."""
        return command.request.settings(recipe_class(self.model.recipe).config_class)

    def metrics_for(self, command: Command) -> tuple[str, ...] | None:
        """Scores compare only by the same metric. None if `--time` left the run unscored, and may choose again."""
        kept = command.request.execution.get("metrics", tuple(self.state.record.execution["metrics"]))
        commands = [line for event in self.state.record.history for line in event.get("commands", ())]
        was_open = commands and not any("--metrics=" in line for line in commands)
        return None if was_open and not kept and "metrics" not in command.request.execution else kept


def asked_for(command: Command) -> Settings:
    """All but speed and watching, as JSON gives it back."""
    request = command.request
    settings = {name: as_text(value) for name, value in (request.flags | request.overrides).items()}
    asked = {
        "data": request.data and os.path.realpath(user_path(request.data)),
        "seconds": command.clock.seconds or None,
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


def is_converted(path: str | Path) -> bool:
    """Whether this is the name of a set that `--time` made."""
    return re.search(r"-\d+x\d+-[0-9a-f]{10}\.zip$", str(path)) is not None


def last_timed(history: Sequence[Settings]) -> Settings:
    return next((event for event in reversed(history) if "time" in event), {})


def folders_made_by(asked: Settings, outdir: Path) -> Iterator[Path]:
    """The runs that this command has started, grown or forked, newest first."""
    for folder in reversed(numbered_folders(outdir)):
        history = read_options(folder).get("history", ())
        # A fork copies its parent's history. A new run's own events are at 0 images.
        forks = [event for event in history if "forked_from" in event]
        if any(is_same(asked, event) for event in forks[-1:] or [each for each in history if not each["images"]]):
            yield folder
