"""One network as a file describes it, whichever flavour the file is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.restricted_pickle import DamagedPickle, as_array, as_scalar, expect, show
from dnnlib.settings import Settings
from training.data.shape import DataShape, is_trainable_size

FILTER_TAPS = (1, 3, 3, 1)
MOST_ENTRIES, DEEPEST = 10_000, 8  # of the modules and tensors in one network; they bound the walk of a cyclic file
LARGEST_SIDE = 2**16
NOISE = (".noise_const", ".noise_strength")
FILTER = np.outer(FILTER_TAPS, FILTER_TAPS) / sum(FILTER_TAPS) ** 2


@dataclass(frozen=True)
class Network:
    """What a file states. The sizes that it leaves out are measured from the arrays."""

    settings: Settings  # of its own section, without the section's name
    arrays: dict[str, np.ndarray]  # named and laid out as ours, but still views of the file
    optional: tuple[str, ...] = ()  # ends of the names of arrays that are zero if absent
    alias_free: DataShape | None = None  # the pictures of a StyleGAN3 generator, which its arrays do not tell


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
        self.arrays: dict[str, np.ndarray] = {}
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


def check_filter(array: np.ndarray, name: str, gain: float = 1.0) -> None:
    if not np.array_equal(array, FILTER * gain):
        raise Unsupported(f"{name} is not the filter {list(FILTER_TAPS)}")


def without_filters(arrays: dict[str, np.ndarray], owner: str) -> dict[str, np.ndarray]:
    """StyleGAN2's one filter is built in, so we store none."""
    filters = {name for name in arrays if name.endswith(".resample_filter")}
    for name in sorted(filters):
        check_filter(arrays[name], f"{owner}.{name}")
    return {name: array for name, array in arrays.items() if name not in filters}


def square_shape(side: int, channels: int, label_dim: int) -> DataShape:
    if side.bit_count() != 1 or side > LARGEST_SIDE or not is_trainable_size(side, side):
        raise Unsupported(f"its resolution is {side}, not a power of two from 8 to {LARGEST_SIDE}")
    if channels < 1:
        raise DamagedPickle("its pictures have no channels")
    return DataShape(side, side, channels, label_dim)
