"""`--init-from`: what a new run takes from a trained network, and how it says so."""

import dataclasses
import json
from collections.abc import Mapping

from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from dnnlib.settings import Settings, as_settings, build, tagged
from training.data.shape import DataShape
from training.engine.model import SavedModel
from training.engine.recipe import Recipe
from training.inference.load import lacks_of
from training.recipes.base import Generative
from training.recipes.registry import base_name, recipe_class
from training.runs.options import SETTING_FLAGS
from training.runs.preset import DEFAULT_PRESET, Preset, load_preset, preset_names
from training.runs.request import setting_name

_CLAMPS = ("generator.clamp", "discriminator.clamp")  # no tensor's shape depends on them
_FP16_CLAMP = 256.0
WIDTHS = SETTING_FLAGS["cbase"] + SETTING_FLAGS["cmax"]
StartValues = Mapping[str, Tensor | None]


def taken_settings(
    preset: Preset, source: SavedModel, given: Settings, precision: str | None
) -> tuple[Settings, list[str]]:
    """What replaces the preset's values, and notes on that. Refuses a source, or a flag, that does not fit."""
    if base_name(source.recipe) != base_name(preset.recipe):
        fitting = ", ".join(each.name for each in _presets_of(base_name(source.recipe)))
        raise SteadyGANError(
            f"The source's recipe is {base_name(source.recipe)}, and the preset {preset.name} trains {preset.recipe}. "
            + (f"For --cfg, give one that can start from it: {fitting}." if fitting else "No preset can start from it.")
        )
    recipe = recipe_class(preset.recipe)
    taken = recipe.transfer_settings(source)
    for key in tagged(recipe.config_class, "shape"):
        if key in given and key in taken and key not in _CLAMPS:
            wanted = as_settings(build(recipe.config_class, {key: given[key]}))[key]
            if wanted != taken[key] and not (key in WIDTHS and wanted > taken[key] and can_grow(preset.recipe)):
                raise SteadyGANError(
                    f"A transfer takes the architecture from the file, whose {key} is {taken[key]}, "
                    f"not {wanted}. Leave {setting_name(key)} out."
                )
    for lack in lacks_of(source):
        warn(lack, public=True)
    notes = _overruled(preset, taken, given)
    if precision == "fp16" and (unclamped := [key for key in _CLAMPS if taken.get(key) == 0 and key not in given]):
        taken = taken | dict.fromkeys(unclamped, _FP16_CLAMP)
        notes.append(
            f"The source network has no clamp, and fp16 may overflow without one, so this run sets "
            f"{' and '.join(unclamped)} to {_FP16_CLAMP:g}. --set chooses another value, or 0 for none."
        )
    return taken, notes


def can_grow(recipe_name: str) -> bool:
    recipe = recipe_class(recipe_name)
    return issubclass(recipe, Generative) and recipe.can_grow and not recipe.plugin.generator


def _overruled(preset: Preset, taken: Settings, given: Settings) -> list[str]:
    """A note, if the file's architecture is not the preset's: the run's name would suggest that it is."""
    config_class, stated = recipe_class(preset.recipe).config_class, preset.stated
    own, theirs = (as_settings(build(config_class, settings)) for settings in (stated, stated | taken))
    settled = {*_CLAMPS, *given, *(preset.settings.keys() - stated.keys())}  # the last are left to the data
    keys = [key for key in tagged(config_class, "shape") if key in taken and key not in settled]
    others = [f"{key}={json.dumps(theirs[key])}" for key in keys if theirs[key] != own[key]]
    return [f"The architecture is the file's, not that of --cfg={preset.name}: {', '.join(others)}."] if others else []


def preset_for(source: SavedModel, own: str = "") -> str:
    """For --cfg: the preset that can start from this network, and agrees most with its settings. `own` comes first."""
    base, _, plugin = source.recipe.partition("+")
    if plugin and (own or base == "plugin"):
        return plugin

    def disagreements(preset: Preset) -> tuple[bool, bool, int]:
        count = sum(source.settings.get(key, value) != value for key, value in preset.stated.items())
        return preset.name != own, preset.name != DEFAULT_PRESET, count  # the default adapts to the data

    if presets := _presets_of(base):
        return min(presets, key=disagreements).name
    raise SteadyGANError(f"No preset can start from a {source.recipe} network.")


def _presets_of(recipe: str) -> list[Preset]:
    return [preset for preset in map(load_preset, preset_names()) if preset.recipe == recipe]


def start_values(recipe: Recipe, shape: DataShape, source: SavedModel) -> tuple[StartValues, list[str]]:
    """Each tensor's value, or None where it starts afresh; and lines that say which. The recipe may be blank."""
    source = _with_both_copies(source)
    values = recipe.transfer_tensors(source)
    return values, [*_overview(recipe, shape, source, values), *_listing(values, source.tensors)]


def _with_both_copies(source: SavedModel) -> SavedModel:
    """A file may hold a network without its average, or the average alone. Either then serves as both."""
    networks, tensors = _networks_in(source), dict(source.tensors)
    for name, tensor in source.tensors.items():
        network, _, rest = name.partition(".")
        twin = network.removesuffix("_ema") if network.endswith("_ema") else f"{network}_ema"
        if twin not in networks:
            tensors[f"{twin}.{rest}"] = tensor
    return dataclasses.replace(source, tensors=tensors)


def _networks_in(source: SavedModel) -> set[str]:
    return {name.partition(".")[0] for name in source.tensors}


def _overview(recipe: Recipe, shape: DataShape, source: SavedModel, values: StartValues) -> list[str]:
    shares, lines = [], []
    for network, module in recipe.modules.items():
        sizes = {name: weight.numel() for name, weight in module.named_parameters(network) if name in values}
        if not sizes or network.endswith("_ema"):
            continue
        kept, total = sum(size for name, size in sizes.items() if values[name] is not None), sum(sizes.values())
        if kept:
            # Neither 0% nor 100% unless it is so.
            share = "all" if kept == total else f"{min(max(kept / total, 0.01), 0.99):.0%}"
            shares.append(f"{share} of {network}'{'s' * (not network.endswith('s'))} weights")
        elif network in _networks_in(source):
            warn(f"nothing of the source's {network} fits, so {network} starts afresh.", public=True)
        else:
            lines.append(f"The source gives no {network}, so {network} starts afresh.")
    change = f"at {shape}" if str(source.shape) == str(shape) else f"from {source.shape} to {shape}"
    return [f"Transfer {change}: keeps {' and '.join(shares) or 'no weights'}.", *lines]


def _listing(values: StartValues, source: Mapping[str, Tensor]) -> list[str]:
    originals = {id(tensor) for tensor in source.values()}
    fates = {
        name: "Initialised" if value is None else "Copied" if id(value) in originals else "Adapted"
        for name, value in values.items()
    }
    # An average is listed only where it fares otherwise than its network.
    listed = [name for name in fates if "_ema." not in name or fates.get(name.replace("_ema.", ".", 1)) != fates[name]]
    lines = []
    for fate in ("Copied", "Adapted", "Initialised"):
        if names := [name for name in listed if fates[name] == fate]:
            lines.append(f"{fate} {len(names)} tensors: {', '.join(_shortened(names, listed))}")
    return lines


def _shortened(names: list[str], everything: list[str]) -> list[str]:
    """Each name's shortest prefix that covers nothing outside `names`."""
    others = [f"{name}." for name in set(everything) - set(names)]
    prefixes = []
    for name in names:
        parts = name.split(".")
        candidates = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
        prefixes.append(next(c for c in candidates if not any(other.startswith(f"{c}.") for other in others)))
    return list(dict.fromkeys(prefixes))
