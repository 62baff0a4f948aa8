"""An option is declared once, as a field of a dataclass:

    fps: Annotated[float, Option("Frames per second.", low=1, high=240)] = 60

Its flag, the check of a Python argument or of JSON, and its row in the docs all follow from that. pydantic does the
checking. Nothing here imports PyTorch, so that `--help` is quick.
"""

import dataclasses
import difflib
import functools
import os
import reprlib
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import pydantic
from pydantic_core import core_schema

from dnnlib.errors import BadArgumentError, SteadyGANError

T = TypeVar("T")
LARGEST = 10**12  # for a number with no bounds of its own; people write a row of nines for "never"
LONGEST_LIST, LONGEST_TEXT = 64, 4096
_EXPECTED = {  # by the first word of the type of pydantic's error
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "string": "text",
    "path": "a path",
    "tuple": "a list",
}


class SettingError(SteadyGANError):
    def __init__(self, key: str, problem: str) -> None:
        self.key, self.problem = key[:100], problem
        super().__init__(f"{self.key} {problem}")


@dataclasses.dataclass(frozen=True)
class Option:
    """What an annotation says of a value, beside its type. The bounds are inclusive, and hold for each of a list."""

    help: str = ""
    _: dataclasses.KW_ONLY
    low: float = -LARGEST
    high: float = LARGEST
    most: int = LONGEST_LIST  # values in a list
    default: str = ""  # in words, where the field's own default does not say it
    flag: str = ""  # if that is not the field's name
    metavar: str = ""  # a switch has none, or BOOL if it needs a value, or [BOOL] if it may have one
    parse: Callable[[str], Any] | None = None  # reads a flag's text; its ValueError goes on after the flag's name
    repeatable: bool = False  # each use of the flag adds one value to the list

    def __get_pydantic_core_schema__(self, kind: Any, schema_of: Callable[[Any], Any]) -> Any:
        return core_schema.no_info_after_validator_function(self._within_limits, schema_of(kind))

    def _within_limits(self, value: Any) -> Any:
        values = _at_most(self.most, value) if isinstance(value, tuple) else [value]
        for number in values:
            if isinstance(number, int | float) and not self.low <= number <= self.high:
                rule = f"at least {self.low:,.13g}" if number < self.low else f"at most {self.high:,.13g}"
                raise ValueError(f"must be {rule}, not {shown(number).removesuffix('.0')}")
        return value


class Declared(NamedTuple):
    name: str
    annotation: Any
    kind: Any  # the bare type
    option: Option
    default: Any  # dataclasses.MISSING if it must be given

    @property
    def flag(self) -> str:
        return self.option.flag or "--" + self.name.replace("_", "-")

    @property
    def default_text(self) -> str:
        if self.option.default or self.kind is bool or self.default in (None, (), dataclasses.MISSING):
            return self.option.default
        values = self.default if isinstance(self.default, tuple) else [self.default]
        return ",".join(str(value).removesuffix(".0") for value in values)


def declared(options_class: type) -> dict[str, Declared]:
    """Its fields, by name."""
    return _declared(options_class)


@functools.cache
def _declared(options_class: Any) -> dict[str, Declared]:
    hints = typing.get_type_hints(options_class, include_extras=True)
    return {
        field.name: Declared(field.name, hints[field.name], *unwrapped(hints[field.name]), field.default)
        for field in dataclasses.fields(options_class)
    }


def unwrapped(annotation: Any) -> tuple[Any, Option]:
    """The type without its notes and without `| None`, and the outermost Option among the notes."""
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        kind, inner = unwrapped(members[0])
        return kind, next((note for note in reversed(members) if isinstance(note, Option)), inner)
    if origin in (types.UnionType, typing.Union) and members[1:] == (types.NoneType,):
        return unwrapped(members[0])
    return annotation, Option()


def from_flags(options_class: type[T], texts: Mapping[str, Any]) -> T:
    """From the text of each flag, by its field's name. None stands for a flag that was not given."""
    fields, given = declared(options_class), {name: text for name, text in texts.items() if text is not None}
    return options_class(**{name: converted(fields[name].flag, given[name], fields[name].annotation) for name in given})


def from_arguments(options_class: type[T], arguments: Mapping[str, Any]) -> T:
    """From a Python caller's keyword arguments. None stands for one that was not given."""
    fields, given = declared(options_class), {name: value for name, value in arguments.items() if value is not None}
    if unknown := arguments.keys() - fields.keys():
        raise BadArgumentError(f"There is no option {min(unknown)!r}. {suggestion(min(unknown), fields, 'options')}")
    return options_class(**{name: checked(name, given[name], fields[name].annotation) for name in given})


def converted(key: str, value: Any, annotation: Any) -> Any:
    """A value from a shell or a file, as the annotated type. Text is converted, and words may be in any case."""
    try:
        return _adapter(annotation).validate_python(_from_text(value, annotation))
    except ValueError as error:
        raise SettingError(key, f"{explained(error)[1]}.") from None


def checked(name: str, value: Any, annotation: Any) -> Any:
    """A Python argument, which must have the annotated type. Any iterable will do for a list, and NumPy's numbers."""
    try:
        if unwrapped(annotation)[1].repeatable:  # it takes what its flag does, or a list of that
            return _adapter(annotation).validate_python(_from_text(value, annotation))
        return _adapter(annotation).validate_python(_from_python(value, annotation), strict=True)
    except ValueError as error:
        raise BadArgumentError(f"{name} {explained(error)[1]}.") from None


def explained(error: ValueError) -> tuple[str, str]:
    """Where the first fault lies, as in `timeline.fps`, and the rest of a sentence about it."""
    if not isinstance(error, pydantic.ValidationError):
        return "", str(error)
    first = error.errors()[0]
    kind, context, given = first["type"], first.get("ctx", {}), shown(first["input"])
    if kind == "value_error":
        problem = str(context["error"])
    elif kind == "literal_error":
        choices = context["expected"].replace("'", "").replace(" or ", ", ")
        problem = f"must be one of {choices}, not {given}"
    elif kind == "is_instance_of":
        problem = f"must be {_EXPECTED.get(context['class'].lower(), 'a ' + context['class'])}, not {given}"
    elif expected := _EXPECTED.get(kind.partition("_")[0]):
        problem = f"must be {expected}, not {given}"
    else:
        problem = "is no known key" if kind == "unexpected_keyword_argument" else f"is wrong: {first['msg']}"
    return ".".join(map(str, first["loc"])), problem


def suggestion(wrong: str, known: Iterable[str], noun: str) -> str:
    close = difflib.get_close_matches(wrong[:100], known := list(known), n=1)
    return f"Did you mean {close[0]}?" if close else f"The {noun} are: {', '.join(known)}."


def is_word(value: Any, word: str) -> bool:
    return isinstance(value, str) and value.strip().lower() == word.lower()


def shown(value: Any) -> str:
    """Short enough for a message, whatever it is."""
    try:
        return reprlib.repr(value)
    except ValueError:  # Python does not print a number of thousands of digits
        return "a value that long"


def user_path(name: str | os.PathLike[str]) -> Path:
    """A shell leaves the ~ in `--flag=~/x` alone."""
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib fails on an unknown ~user)


@functools.cache
def _adapter(annotation: Any) -> pydantic.TypeAdapter[Any]:
    config = pydantic.ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    return pydantic.TypeAdapter(annotation, config=config)


def _from_text(value: Any, annotation: Any) -> Any:
    kind, option = unwrapped(annotation)
    if value is None:
        return None
    if option.repeatable:
        texts = _texts(value)
        return [option.parse(text) if option.parse else _from_text(text, typing.get_args(kind)[0]) for text in texts]
    if option.parse and isinstance(value, str):
        return option.parse(value)
    if typing.get_origin(kind) is tuple:
        items = value.split(",") if isinstance(value, str) else value
        if not isinstance(items, list | tuple):
            return value
        return [_from_text(item, typing.get_args(kind)[0]) for item in _at_most(option.most, items)]
    text = _as_text(value)  # so that True is no whole number
    if typing.get_origin(kind) is Literal:
        return next((choice for choice in typing.get_args(kind) if is_word(text, str(choice))), value)
    if kind is int and "." in text:  # pydantic would read 1.000 as one, and its writer may have meant a thousand
        raise ValueError(f"must be a whole number, not {shown(value)}")
    return user_path(text) if kind is Path else text.strip() if kind in (bool, int, float) else text


def _from_python(value: Any, annotation: Any) -> Any:
    kind, option = unwrapped(annotation)
    if kind is Path and isinstance(value, str | os.PathLike):
        return user_path(value)
    if typing.get_origin(kind) is tuple and isinstance(value := _plain(value), Iterable) and not isinstance(value, str):
        return tuple(map(_plain, _at_most(option.most, value)))
    return value if kind is Any else _plain(value)


def _texts(value: Any) -> list[str]:
    is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    texts = _at_most(LONGEST_TEXT, value) if is_list else [value]
    if not all(isinstance(text, str | os.PathLike) for text in texts):
        raise ValueError(f"must be text or a path, or a list of them; not {shown(value)}")
    return [os.fspath(text) for text in texts]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _at_most(most: int, values: Iterable[Any]) -> list[Any]:
    if len(first := list(islice(values, most + 1))) > most:
        raise ValueError(f"must have at most {most:,} values")
    return first


def _as_text(value: Any) -> str:
    try:
        if len(text := str(value)) <= LONGEST_TEXT:
            return text
    except (ValueError, RecursionError):
        pass
    raise ValueError(f"must be at most {LONGEST_TEXT:,} characters long")
