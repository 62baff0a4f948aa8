"""What a user asked for: the flags of `train.py`, sorted by what they affect."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dnnlib.errors import SteadyGANError
from dnnlib.options import SettingError, declared, from_flags, shown, user_path
from dnnlib.settings import Settings, build, keys_of
from training.checkpoints.published import address_of
from training.engine.config import RunConfig
from training.engine.execution import Execution
from training.engine.policy import EPSILON, Policy
from training.recipes.plugins import load_plugin
from training.runs.options import SETTING_FLAGS, Launch, NvidiaFlags, Subject
from training.runs.preset import plain_settings, plain_value, preset_names

Options = dict[str, Any]  # train's, by their Python names
_HELD_OUT = ("val_data", "val_data_b")
_NAMES = ("data", "data_b", "cfg", "plugin", "resume", "init_from", "outdir", "trace", *_HELD_OUT)


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def setting_name(key: str) -> str:
    """The flag that sets this key, or else the key."""
    flags = [flag for flag, keys in SETTING_FLAGS.items() if key in keys]
    return flag_name(flags[0] if flags else key) if flags or key in keys_of(Execution) else key


@contextlib.contextmanager
def naming_flags() -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise SteadyGANError(f"{setting_name(error.key)} {error.problem}") from None


@dataclass(frozen=True, kw_only=True)
class Request(Subject, Launch):
    """Only what was given: a resumed run takes the rest from its snapshot. A plug-in's file has become its name."""

    flags: Settings = field(default_factory=dict)  # names of SETTING_FLAGS
    overrides: Settings = field(default_factory=dict)  # from --set
    execution: Settings = field(default_factory=dict)
    # From --time:
    summary: Sequence[str] = ()  # the plan, for people
    notes: Sequence[str] = ()
    origin: Settings = field(default_factory=dict)  # for the run's history
    unsaved: Path | None = None  # for a new run: the folder in which the same command ended before its first snapshot

    @property
    def policy(self) -> Policy:
        """As far as the flags tell."""
        return Policy.of({EPSILON: self.overrides.get(EPSILON, self.flags.get("dp_epsilon"))})

    def settings(self, config_class: type[RunConfig]) -> Settings:
        known = keys_of(config_class)
        settings: Settings = {}
        for flag, value in self.flags.items():
            keys = [key for key in SETTING_FLAGS[flag] if key in known]
            if not keys:
                raise SteadyGANError(f"{flag_name(flag)} does not apply to this recipe.")
            settings |= dict.fromkeys(keys, value)
        return settings | self.overrides


def make_request(options: Mapping[str, Any]) -> Request:
    """From flags by their Python names. None stands for a flag that was not given."""
    given = {name: value for name, value in options.items() if value is not None}

    def take(names: Iterable[str]) -> Settings:
        return {name: given.pop(name) for name in names if name in given}

    with naming_flags():
        given |= {name: _name(name, value) for name, value in take(_NAMES).items()}
        flags = {name: plain_value(value) for name, value in take(SETTING_FLAGS).items()}
        execution = _execution(take(declared(Execution)), from_flags(NvidiaFlags, take(declared(NvidiaFlags))))
        overrides = _overrides(given.pop("set", ()))
        subject, launch = (from_flags(group, take(declared(group))) for group in (Subject, Launch))
    if given:
        raise SteadyGANError(f"There is no option {min(given)!r}. `steadygan train --help` lists them.")
    plain = vars(subject) | vars(launch)
    plain |= {name: resolve(plain[name]) for name, resolve in _RESOLVERS.items() if plain[name] is not None}
    return Request(**plain, flags=flags, overrides=overrides, execution=execution)


def _name(option: str, value: Any) -> str:
    name = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(name, str) or "\0" in name:
        raise SettingError(flag_name(option), f"must be a name or a path, not {shown(value)}.")
    return name


def _word_or_name(name: str, words: Collection[str]) -> str:
    """One of `words` may be in another case, unless a file has that name."""
    return name.lower() if name.lower() in words and not Path(name).exists() else name


def _resume(given: str) -> str | None:
    name = _word_or_name(given, ("latest", "noresume"))
    return None if name == "noresume" else address_of(name)


def _plugin(path: str) -> str:
    name = load_plugin(user_path(path)).name
    if name in preset_names():
        raise SteadyGANError(f"The plug-in in {path} has the name of the preset {name}. Give it another.")
    return name


def _cfg(given: str) -> str:
    name = _word_or_name(given, preset_names())
    return _plugin(name) if name.lower().endswith(".py") else name


# A published network becomes its address, so that all its names make the same request.
_RESOLVERS = {"cfg": _cfg, "plugin": _plugin, "resume": _resume, "init_from": address_of}


def _execution(stated: Settings, nvidia: NvidiaFlags) -> Settings:
    checked = build(Execution, stated)
    execution = {name: getattr(checked, name) for name in stated}
    for name in stated.keys() & _HELD_OUT:  # a resumed run may start in another folder
        path = _word_or_name(stated[name], ("none",))
        execution[name] = None if path == "none" else str(user_path(path).absolute())
    if "metrics" in execution:
        execution["metrics"] = tuple(name for name in checked.metrics if name.strip().lower() not in ("", "none"))
    if nvidia.fp32 and execution.setdefault("precision", "fp32") != "fp32":
        raise SteadyGANError(f"--fp32=1 contradicts --precision={checked.precision or 'auto'}. Give one of them.")
    return execution


def _overrides(given: Any) -> Settings:
    if isinstance(given, Mapping):
        return plain_settings(given)
    overrides = {}
    for text in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if not isinstance(text, str) or "=" not in text:
            raise SteadyGANError(f"--set takes section.key=value, as in --set=loss.mixing=0.5, not {shown(text)}.")
        key, _, value = text.partition("=")
        overrides[key.strip().lower()] = plain_value(value.strip())
    return overrides
