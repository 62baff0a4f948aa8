"""What a parsed pickle is made of, and how to look at it without trusting it.

Besides the classes here there are None, bool, int, float, str, tuple, list and dict. Bytes are
memoryviews, and sets are lists. Containers may be cyclic or share parts many times over, so
never print, hash or walk them whole.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

from dnnlib.errors import SteadyGANError

T = TypeVar("T")
LONGEST_SHOWN_TEXT = 80


class DamagedPickle(SteadyGANError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"The pickle is damaged: {problem}. Copy or download it again.")
        self.problem = problem


class UnusualPickle(DamagedPickle):
    """Python might read it, so it is not called damaged."""

    def __init__(self, problem: str) -> None:
        SteadyGANError.__init__(self, f"The pickle is not like those of the trainers that we know: {problem}.")
        self.problem = problem


class ForbiddenName(SteadyGANError):
    def __init__(self, name: str) -> None:
        super().__init__(f"The pickle names {show(name)}, which is not allowed. Nothing in it was run.")
        self.name = name


@dataclass(frozen=True)
class Name:
    """Stands for a function or class."""

    dotted: str


@dataclass(eq=False, repr=False)
class Call:
    """Stands for the result of a call that was never made."""

    name: str
    args: tuple[Any, ...]
    state: Any = None  # what `__setstate__` would have been given


def expect(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        raise DamagedPickle(f"{what} is {show(value)}")
    return value


def show(value: Any) -> str:
    """A short, printable description of any parsed value."""
    if isinstance(value, str):
        return ascii(value[:LONGEST_SHOWN_TEXT]) + ("..." if len(value) > LONGEST_SHOWN_TEXT else "")
    if value is None or isinstance(value, int | float):
        return repr(value)
    if isinstance(value, Call):
        return f"a {value.name}"
    if isinstance(value, list | tuple) and len(value) <= 8 and all(type(x) in (int, float) for x in value):
        return repr(list(value))
    return "raw bytes" if isinstance(value, memoryview) else f"a {type(value).__name__.lower()}"
