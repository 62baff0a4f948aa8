"""One network as a file describes it, whichever flavour the file is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.options import SettingError
from dnnlib.restricted_pickle import DamagedPickle, as_array, as_scalar, expect, show
from dnnlib.settings import Settings, build
from training.data.shape import DataShape, is_trainable_size

FILTER_TAPS = (1, 3, 3, 1)
MOST_ENTRIES, DEEPEST = 10_000, 8  # of the modules and tensors in one network; they bound the walk of a cyclic file
LARGEST_SIDE = 2**16
NOISE = (".noise_const", ".noise_strength")
FILTER = np.outer(FILTER_TAPS, FILTER_TAPS) / sum(FILTER_TAPS) ** 2

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Network:
    """What a file states. The sizes that it leaves out are measured from the arrays."""

    settings: Settings  # of its own section, without the section's name
    arrays: Arrays  # named and laid out as ours, but still views of the file
    optional: tuple[str, ...] = ()  # ends of the names of arrays that are zero if absent
    recipe: str = "stylegan2"
    shape: DataShape | None = None  # of its pictures; StyleGAN2's is left to be measured


class Entry(NamedTuple):
    """A tensor that another program names otherwise."""

    theirs: str
    ours: str | None = None  # None for a fixed filter
    units: tuple[int, ...] = ()  # further axes of size 1 that theirs has
    gain: float = 1.0  # of a filter


class Unsupported(SteadyGANError):
    def __init__(self, difference: str) -> None:
        super().__init__(f"SteadyGAN cannot build this network: {difference}.")


class Options:
    """The arguments or attributes of one network or layer, checked as they are read."""

    def __init__(self, values: Any, owner: str) -> None:
        self.values: dict[Any, Any] = expect(values, dict, f"the description of {owner}")
        self.owner = owner

    def get(self, key: str, default: Any = None) -> Any:
        return as_scalar(self.values.get(key, default), f"{key} of {self.owner}")

    def section(self, key: str) -> "Options":
        return Options(self.values.get(key, {}), self.owner)

    def whole(self, key: str, default: int | None = None) -> int:
        return int(self._number(key, default, lambda value: value == int(value)))

    def real(self, key: str, default: float | None = None) -> float:
        return float(self._number(key, default, lambda value: True))

    def clamp(self) -> float:
        """Our setting, in which 0 means no clamp."""
        if self.get("conv_clamp") is None:
            return 0.0
        return float(self._number("conv_clamp", None, lambda value: value > 0))

    def choice(self, key: str, *supported: Any) -> Any:
        """The value, which defaults to the first of those supported."""
        value = self.get(key, supported[0])
        if value not in supported:
            ours = " or ".join(map(repr, supported))
            raise Unsupported(f"{key} of {self.owner} is {show(value)}, not {ours}")
        return value

    def mbstd_group(self, key: str) -> Settings:
        # None means one process's share of the batch, which the file does not record.
        return {} if self.get(key) is None else {"mbstd_group": self.whole(key)}

    def _number(self, key: str, default: float | None, is_valid: Callable[[float], bool]) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 <= value < 2**31 or not is_valid(value):
            raise DamagedPickle(f"{key} of {self.owner} is {show(value)}")
        return value


class Tree:
    """A PyTorch network's modules and tensors by dotted name; the root module is ""."""

    def __init__(self, root: Any, name: str, attributes_of: Callable[[Any, str], Options]) -> None:
        self.name = name
        self.modules: dict[str, Options] = {}
        self.arrays: Arrays = {}
        pending, entries = [("", root)], 0
        while pending:
            path, value = pending.pop(0)
            module = self.modules[path] = attributes_of(value, f"{name}.{path}".rstrip("."))
            for table in ("_parameters", "_buffers", "_modules"):  # frozen layers keep their weights among the buffers
                for key, child in expect(module.get(table), dict, f"{table} of {module.owner}").items():
                    child_path, entries = f"{path}.{key}".lstrip("."), entries + 1
                    if not str(key).isidentifier() and not str(key).isdecimal():
                        raise DamagedPickle(f"{module.owner} has a part named {show(key)}")
                    if entries > MOST_ENTRIES or child_path.count(".") > DEEPEST:
                        raise Unsupported(f"{name} has too many layers")
                    if child is not None and table == "_modules":
                        pending.append((child_path, child))
                    elif child is not None:
                        self.arrays[child_path] = as_array(child, f"{name}.{child_path}")

    def module(self, path: str) -> Options:
        if path not in self.modules:
            raise Unsupported(f"{self.name} has no layer '{path}'")
        return self.modules[path]

    def having(self, attribute: str) -> dict[str, Options]:
        return {path: module for path, module in self.modules.items() if attribute in module.values}


def checked_config(config_class: type, settings: Settings) -> Any:
    try:
        return build(config_class, settings)
    except SettingError as error:
        raise Unsupported(str(error).rstrip(".")) from None


def renamed(arrays: Arrays, owner: str, entries: Iterable[Entry]) -> Arrays:
    """Under our names. The check of the layout names any that is needed and missing."""
    known, ours = {entry.theirs: entry for entry in entries}, {}
    for name, array in arrays.items():
        if (entry := known.get(name)) is None:
            raise Unsupported(f"{owner} has {show(name)}, which ours does not")
        if any(array.shape[axis : axis + 1] != (1,) for axis in entry.units):
            raise Unsupported(f"{owner}.{name} has shape {list(array.shape)}")
        if entry.ours is not None:
            ours[entry.ours] = array.squeeze(entry.units)
        elif not np.array_equal(array, FILTER * entry.gain):
            raise Unsupported(f"{owner}.{name} is not the filter {list(FILTER_TAPS)}")
    return ours


def shape_of(arrays: Arrays, owner: str, name: str, axes: int) -> tuple[int, ...]:
    if name not in arrays:
        raise Unsupported(f"{owner}.{name} is missing")
    shape = arrays[name].shape
    if len(shape) != axes or 0 in shape:
        raise Unsupported(f"{owner}.{name} has shape {list(shape)}")
    return shape


def without_filters(arrays: Arrays, owner: str) -> Arrays:
    """StyleGAN2's one filter is built in, so we store none."""
    entries = (Entry(name, None if name.endswith(".resample_filter") else name) for name in arrays)
    return renamed(arrays, owner, entries)


def square_shape(side: int, channels: int, label_dim: int) -> DataShape:
    if side.bit_count() != 1 or side > LARGEST_SIDE or not is_trainable_size(side, side):
        raise Unsupported(f"its resolution is {side}, not a power of two from 8 to {LARGEST_SIDE}")
    if channels < 1:
        raise DamagedPickle("its pictures have no channels")
    return DataShape(side, side, channels, label_dim)
