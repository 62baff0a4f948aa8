"""`--cfg`: a preset's name, a TOML file of the same form, or a plug-in's name."""

import re
import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dnnlib.errors import SteadyGANError
from dnnlib.options import SettingError, converted, is_word, user_path
from dnnlib.settings import Settings, as_settings, build, flatten
from dnnlib.text import decode_text
from training.data.shape import DataShape
from training.recipes.plugins import find_plugin, plugin_file
from training.recipes.registry import recipe_class

DEFAULT_PRESET = "auto"
DERIVED = "auto"  # as a value: the recipe works it out from the data and the other settings
MAX_TOML_BYTES = 2**16
_MOST_DOTS = 200  # in one line

_IN_WHEEL = Path(__file__).with_name("presets")
PRESET_FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "configs"


@dataclass(frozen=True)
class Preset:
    name: str
    recipe: str
    settings: Settings

    @property
    def stated(self) -> Settings:
        return {key: value for key, value in self.settings.items() if value != DERIVED}


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESET_FOLDER.glob("*.toml"))


def load_preset(cfg: str) -> Preset:
    path = PRESET_FOLDER / f"{cfg}.toml" if cfg in preset_names() else user_path(cfg)
    if (plugin_file(cfg) or not path.is_file()) and (plugin := find_plugin(cfg)):
        base = Preset("", "plugin", {}) if plugin.recipe else _extended(f"The plug-in {cfg}", plugin.extends)
        return Preset(cfg, f"{base.recipe}+{cfg}", base.settings | plain_settings(plugin.settings))
    if not path.is_file():
        raise SteadyGANError(
            f"--cfg={cfg} is neither a preset nor a file. The presets are: {', '.join(preset_names())}."
        )
    settings = flatten(tomllib.loads(path.read_text("utf-8"))) if cfg in preset_names() else _read_toml(path)
    if not settings:
        raise SteadyGANError(f'{path} has no settings. To start from a preset, write: extends = "auto"')
    base = _extended(str(path), settings.pop("extends")) if "extends" in settings else Preset("", "stylegan2", {})
    recipe = converted("recipe", settings.pop("recipe", base.recipe), str).strip().lower()
    return Preset(path.stem, recipe, base.settings | settings)


def _extended(origin: str, given: Any) -> Preset:
    name = converted("extends", given, str).strip().lower()
    if name not in preset_names():
        raise SteadyGANError(f"{origin}: `extends` must name one of {', '.join(preset_names())}; not {name!a:.60}.")
    return load_preset(name)


def _read_toml(path: Path) -> Settings:
    if path.stat().st_size > MAX_TOML_BYTES:
        raise SteadyGANError(f"{path} is over the limit of {MAX_TOML_BYTES:,} bytes for a file of settings.")
    lines = re.split(r"\r\n?|\n", decode_text(path.read_bytes(), str(path)).text)
    for number, line in enumerate(lines, start=1):
        if line.count(".") > _MOST_DOTS:  # tomllib's memory grows with the square of a key's depth
            raise SteadyGANError(f"{path}: line {number} has more than {_MOST_DOTS} dots. A key is section.key.")
    try:
        return plain_settings(tomllib.loads("\n".join(lines)))
    except RecursionError:
        raise SteadyGANError(f"{path} is nested too deeply. A setting is one value, or a plain list.") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+),", str(error))
        line = f"\n  {lines[int(place[1]) - 1]!a:.100}" if place else ""  # escaped, to show a no-break space
        raise SteadyGANError(f"{path} is not valid TOML: {error}{line}") from None
    except ValueError:
        raise SteadyGANError(f"{path} has a number of thousands of digits.") from None


def plain_settings(nested: Mapping[str, Any]) -> Settings:
    """Flat, and with keys in lower case."""
    flat = flatten(nested)
    settings = {key.lower(): plain_value(value) for key, value in flat.items()}
    if len(settings) < len(flat):
        twice = Counter(key.lower() for key in flat).most_common(1)[0][0]
        raise SettingError(twice, "is given twice, in different cases. Keep one.")
    return settings


def plain_value(value: Any) -> Any:
    """One that can be compared with DERIVED, which an array cannot."""
    if is_word(value, DERIVED):
        return DERIVED
    return value if value is None or isinstance(value, int | float | list | tuple | Mapping) else str(value)


def stated_config(recipe_name: str, settings: Settings) -> Any:
    """Checked, and with defaults in place of the values that the recipe derives."""
    return build(recipe_class(recipe_name).config_class, {key: v for key, v in settings.items() if v != DERIVED})


def resolve(recipe_name: str, settings: Settings, shape: DataShape, stated: Any = None) -> Settings:
    """Every setting of the recipe, with its final value. `stated` saves making the `stated_config` again."""
    recipe, config = recipe_class(recipe_name), stated or stated_config(recipe_name, settings)
    if open_keys := [key for key, value in settings.items() if value == DERIVED]:
        derived = recipe.derive(config, shape)
        config = build(recipe.config_class, settings | {key: derived[key] for key in open_keys if key in derived})
    return as_settings(config)
