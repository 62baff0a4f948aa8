"""A command with `--time`, and the plain flags that it comes to."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dnnlib.errors import SteadyGANError
from dnnlib.options import converted, declared, from_flags, user_path
from dnnlib.settings import Settings
from training.data.convert.options import ConvertOptions, PictureOptions, parse_resolution
from training.data.geometry import Size
from training.data.wording import command_line
from training.runs.plan import DEFAULT_OUTDIR
from training.runs.request import Request, flag_name, make_request
from training.runs.timed.duration import Clock
from training.runs.timed.pictures import Pictures

Options = dict[str, Any]  # train's, by their Python names
_NEED_TIME = ("resolution", *declared(PictureOptions))
_NOT_PRINTED = ("dry_run", "profile", "set")


@dataclass(frozen=True)
class Command:
    plain: Options  # those that were given, but for --time and the flags that need it
    request: Request  # of `plain`
    clock: Clock | None
    size: Size | None  # of --resolution
    picture_flags: Settings  # those of PictureOptions that were given

    @classmethod
    def of(cls, options: Mapping[str, Any], started: float | None = None) -> "Command":
        plain = {name: value for name, value in options.items() if value is not None}
        duration, timed = plain.pop("time", None), {name: plain.pop(name) for name in _NEED_TIME if name in plain}
        if timed and duration is None:
            raise SteadyGANError(
                f"{flag_name(next(iter(timed)))} needs --time. "
                "Without it, convert the pictures with `steadygan dataset`."
            )
        clock, size = None if duration is None else Clock.of(duration, started), _size(timed.pop("resolution", None))
        if isinstance(timed.get("label_column"), str):
            timed["label_column"] = [timed["label_column"]]
        picture_flags = {name: getattr(from_flags(PictureOptions, timed), name) for name in timed}
        labels = picture_flags.get("labels")
        if labels not in (None, "none", "folders"):  # the run may go on from another folder
            picture_flags["labels"] = str(user_path(labels).absolute())
        if labels != "none" and picture_flags.keys() & {"labels", "label_column"}:
            plain.setdefault("cond", True)
        return cls(plain, make_request(plain), clock, size, picture_flags)

    def with_flags(self, plain: Options) -> "Command":
        return dataclasses.replace(self, plain=plain, request=make_request(plain))

    @property
    def has_length(self) -> bool:
        return "kimg" in self.request.flags or "training.kimg" in self.request.overrides

    @property
    def outdir(self) -> Path:
        return (self.request.outdir or DEFAULT_OUTDIR).absolute()


@dataclass(frozen=True)
class Choice:
    flags: Options
    summary: Sequence[str] = ()  # the plan, for people
    notes: Sequence[str] = ()
    event: Settings = field(default_factory=dict)  # for the run's history
    conversion: ConvertOptions | None = None  # as a real run makes it
    pictures: Pictures | None = None  # the originals of a run that goes on, if they are at hand
    unsaved: Path | None = None  # the folder that this command made before, and was killed in

    def after(self, flags: Options, *notes: str) -> "Choice":
        """With other flags and notes before its own."""
        return dataclasses.replace(self, flags=flags | self.flags, notes=[*notes, *self.notes])

    def recorded(self, event: Settings) -> "Choice":
        """With the plain commands, in the notes and in the history."""
        commands = [train_command(self.flags)]
        if self.conversion:
            commands = [self.conversion.command(), train_command(self.flags | {"data": self.conversion.dest})]
        notes = [*self.notes, "The same run, on any machine:", *(f"  {command}" for command in commands)]
        return dataclasses.replace(self, notes=notes, event=event | {"commands": commands})


def train_command(options: Options) -> str:
    flags = [f"{flag_name(name)}={as_text(value)}" for name, value in options.items() if name not in _NOT_PRINTED]
    flags += [f"--set={key}={as_text(value)}" for key, value in make_request(options).overrides.items()]
    return command_line("train.py", "train", flags)


def as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return "auto" if value is None else str(value)


def _size(resolution: Any) -> Size | None:
    if isinstance(resolution, list | tuple):
        resolution = "x".join(map(str, resolution))
    return None if resolution is None else parse_resolution(converted("--resolution", resolution, str))
