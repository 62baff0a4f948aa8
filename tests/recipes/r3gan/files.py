"""R3GAN's reference pickles, opened and rewritten with Python's own pickler and none of the reader's code."""

import functools
import pickle
import sys
import tempfile
import types
from pathlib import Path
from unittest import mock

from tests.support import REFERENCE
from training.checkpoints.nvidia.reader import read_pickle

NEW, OLD = REFERENCE / "r3gan-cond-rgb32.pkl", REFERENCE / "r3gan-old-rgb16.pkl"
FOREIGN = ("R3GAN", "BaselineGAN", "training")


@functools.cache
def stand_in(module, name):
    return type(name, (), {"__module__": module})


class _Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if module.partition(".")[0] not in FOREIGN:
            return super().find_class(module, name)
        return stand_in(module, self.rename(name))


def opened(path, rename=str):
    """Its modules are plain objects, open to editing."""
    with path.open("rb") as file:
        unpickler = _Unpickler(file)
        unpickler.rename = rename
        return {name: value for name, value in unpickler.load().items() if not name.endswith("_opt_state")}


def at(network, path):
    return functools.reduce(lambda module, name: module._modules[name], f"Model.{path}".split("."), network)


def tensors_in(module, prefix=""):
    yield from ((prefix + name, value) for name, value in module._parameters.items() if value is not None)
    for name, child in module._modules.items():
        yield from tensors_in(child, f"{prefix}{name}.")


class _Classes(types.SimpleNamespace):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return stand_in(self.module, name)


def dumps(contents):
    parts = [f"{package}.{part}" for package in FOREIGN[:2] for part in ("Networks", "Resamplers", "FusedOperators")]
    modules = [*FOREIGN[:2], *parts, "training.networks", "training.networks_baseline"]
    with mock.patch.dict(sys.modules, {module: _Classes(module=module) for module in modules}):
        return pickle.dumps(contents, 4)


def read(data):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "r3gan.pkl")).write_bytes(data)
        return read_pickle(path)
