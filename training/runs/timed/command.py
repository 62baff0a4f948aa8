"""A command with `--time`, on its way to plain flags."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from dnnlib.errors import SteadyGANError
from dnnlib.options import converted, declared, from_flags, shown, user_path
from dnnlib.settings import Settings
from training.data.convert.found import Found
from training.data.convert.options import ConvertOptions, PictureOptions, parse_resolution
from training.data.geometry import Size
from training.data.wording import command_line
from training.runs.plan import DEFAULT_OUTDIR
from training.runs.request import Options, Request, flag_name, make_request

_NEED_TIME = ("resolution", *declared(PictureOptions))
_NOT_PRINTED = ("dry_run", "profile", "set")
SHORTEST_SECONDS, LONGEST_DAYS = 10, 365
_UNITS = {"d(?:ays?)?": 86400, "h(?:ours?|rs?)?": 3600, "m(?:inutes?|ins?)?": 60, "s(?:econds?|ecs?)?": 1}
_DURATION = re.compile("".join(rf"(?:([0-9]{{0,12}}\.?[0-9]{{1,12}}) ?{unit} ?)?" for unit in _UNITS))


@dataclass(frozen=True)
class Clock:
    seconds: float
    started: float  # by time.monotonic, which all processes of a machine share

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        return self.seconds - self.elapsed


@dataclass(frozen=True)
class Command:
    """Each step of choosing gives a new one, until `plain` alone defines the run."""

    plain: Options  # all flags but --time and those that need it
    clock: Clock  # of no seconds, if there is no --time
    size: Size | None  # of --resolution
    picture_flags: Settings  # those of PictureOptions that were given
    scratch: Path = Path()
    home: Path = DEFAULT_OUTDIR  # where converted sets and grown runs go, if there is no --outdir
    found: Found | None = None  # the original pictures, once they are at hand
    conversion: ConvertOptions | None = None  # as a real run makes it
    warnings: Sequence[str] = ()  # of that conversion
    summary: Sequence[str] = ()  # the plan, for people
    notes: Sequence[str] = ()
    event: Settings = field(default_factory=dict)  # for the run's history
    unsaved: Path | None = None  # the folder that this command made before, and was killed in

    @classmethod
    def of(cls, options: Mapping[str, Any], started: float | None = None) -> "Command":
        plain = {name: value for name, value in options.items() if value is not None}
        duration, timed = plain.pop("time", None), {name: plain.pop(name) for name in _NEED_TIME if name in plain}
        if timed and duration is None:
            raise SteadyGANError(
                f"{flag_name(next(iter(timed)))} needs --time. "
                "Without it, convert the pictures with `steadygan dataset`."
            )
        seconds, size = 0 if duration is None else parse_duration(duration), _size(timed.pop("resolution", None))
        clock = Clock(seconds, time.monotonic() if started is None else started)
        picture_flags = {name: getattr(from_flags(PictureOptions, timed), name) for name in timed}
        labels = picture_flags.get("labels")
        if labels not in (None, "none", "folders"):  # the run may go on from another folder
            picture_flags["labels"] = str(user_path(labels).absolute())
        if labels != "none" and picture_flags.keys() & {"labels", "label_column"}:
            plain.setdefault("cond", True)
        return cls(plain, clock, size, picture_flags)

    @cached_property
    def request(self) -> Request:
        request = make_request(self.plain)
        return replace(request, summary=self.summary, notes=self.notes, origin=self.event, unsaved=self.unsaved)

    @property
    def has_length(self) -> bool:
        return "kimg" in self.request.flags or "training.kimg" in self.request.overrides

    @property
    def outdir(self) -> Path:
        return (self.request.outdir or self.home).absolute()

    def with_flags(self, **flags: Any) -> "Command":
        """None takes a flag away."""
        return replace(self, plain={name: value for name, value in (self.plain | flags).items() if value is not None})

    def noting(self, *notes: str) -> "Command":
        return replace(self, notes=[*self.notes, *notes])

    def recorded(self, event: Settings) -> "Command":
        """With the plain commands, in the notes and in the history."""
        plain = self.plain | {"data": self.conversion.dest} if self.conversion else self.plain
        flags = [f"{flag_name(name)}={as_text(value)}" for name, value in plain.items() if name not in _NOT_PRINTED]
        flags += [f"--set={key}={as_text(value)}" for key, value in self.request.overrides.items()]
        commands = [*([self.conversion.command()] if self.conversion else []), command_line("train", flags)]
        noted = self.noting("The same run, on any machine:", *(f"  {command}" for command in commands))
        return replace(noted, event=event | {"commands": commands})


def as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return "auto" if value is None else str(value)


def _size(resolution: Any) -> Size | None:
    return None if resolution is None else parse_resolution(converted("--resolution", as_text(resolution), str))


def parse_duration(value: object) -> float:
    """Seconds. A bare number is refused: it could mean minutes or hours as well."""
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, str) and (match := _DURATION.fullmatch(value.strip().lower())) and match[0]:
        seconds = sum(float(number or 0) * unit for number, unit in zip(match.groups(), _UNITS.values(), strict=True))
    else:
        raise SteadyGANError(f"--time is written like 90s, 15m, 2h, 1h30m, 1.5h or 2d, not {shown(value)}.")
    if not SHORTEST_SECONDS <= seconds <= LONGEST_DAYS * 86400:
        raise SteadyGANError(f"--time must be from {SHORTEST_SECONDS}s to {LONGEST_DAYS}d, not {value}.")
    return seconds
