"""Frozen, nested dataclasses, built from flat `section.key` mappings and checked once."""

import dataclasses
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar

from dnnlib.options import LARGEST, Option, SettingError, converted, declared, is_word, suggestion

T = TypeVar("T")
Settings = dict[str, Any]  # "section.key" to a plain value
DEEPEST = 8


def setting(default: T, *, low: float = -LARGEST, high: float = LARGEST, **tags: bool) -> T:
    """A dataclass field with inclusive bounds (for a list, of each value), and tags that `tagged` finds."""
    return dataclasses.field(default=default, metadata={"limits": Option(low=low, high=high), **tags})


def flatten(nested: Mapping[str, Any], prefix: str = "") -> Settings:
    if prefix.count(".") > DEEPEST:
        raise SettingError(prefix[:-1], f"is nested more than {DEEPEST} deep. A setting is written as section.key.")
    flat: Settings = {}
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def as_settings(config: Any) -> Settings:
    return flatten(dataclasses.asdict(config))


def keys_of(config_class: type) -> list[str]:
    return [key for key, _ in _leaves(config_class)]


def tagged(config_class: type, tag: str) -> list[str]:
    return [key for key, field in _leaves(config_class) if field.metadata.get(tag)]


def build(config_class: type[T], settings: Mapping[str, Any]) -> T:
    """Absent keys take their defaults. Text is converted, so values may come straight from a shell."""
    known = keys_of(config_class)
    for key in settings:
        if key not in known:
            raise SettingError(key, f"is not a setting. {suggestion(key, known, 'settings')}")
    return _build(config_class, settings, "")


def _build(config_class: Any, settings: Mapping[str, Any], prefix: str) -> Any:
    values = {}
    for field in dataclasses.fields(config_class):
        key, own = prefix + field.name, declared(config_class)[field.name]
        if dataclasses.is_dataclass(own.kind):
            values[field.name] = _build(own.kind, settings, f"{key}.")
        elif is_word(settings.get(key), "auto") and _takes_none(own.annotation):  # leaves the choice to the program
            values[field.name] = None
        elif key in settings:
            limits = field.metadata.get("limits", own.option)
            values[field.name] = converted(key, settings[key], Annotated[own.annotation, limits])
    return config_class(**values)


def _takes_none(annotation: Any) -> bool:
    return annotation is types.NoneType or any(map(_takes_none, typing.get_args(annotation)))


def _leaves(config_class: Any, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field[Any]]]:
    for field in dataclasses.fields(config_class):
        if dataclasses.is_dataclass(kind := declared(config_class)[field.name].kind):
            yield from _leaves(kind, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field
