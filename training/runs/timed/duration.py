"""Durations as people write them, and what is left of one."""

import re
import time
from dataclasses import dataclass
from datetime import timedelta

from dnnlib.errors import SteadyGANError
from dnnlib.options import shown

SHORTEST_SECONDS, LONGEST_DAYS = 10, 365
_UNITS = {"d(?:ays?)?": 86400, "h(?:ours?|rs?)?": 3600, "m(?:inutes?|ins?)?": 60, "s(?:econds?|ecs?)?": 1}
_DURATION = re.compile("".join(rf"(?:([0-9]{{0,12}}\.?[0-9]{{1,12}}) ?{unit} ?)?" for unit in _UNITS))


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


@dataclass(frozen=True)
class Clock:
    seconds: float
    started: float  # by time.monotonic, which all processes of a machine share

    @classmethod
    def of(cls, duration: object, started: float | None = None) -> "Clock":
        seconds = 0 if duration is None else parse_duration(duration)
        return cls(seconds, time.monotonic() if started is None else started)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        return self.seconds - self.elapsed
