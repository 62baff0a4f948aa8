"""SteadyGAN's public Python API. `docs/api.md` describes every name exported here."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from steadygan._shadowing import check_not_shadowed as _check_not_shadowed

__version__ = "0.2.0"
__all__ = ["AccumulatingOptimizer", "Generator", "SteadyGANError", "accumulate_step", "load_generator", "train"]
_HOMES = {  # the others are in _api
    "AccumulatingOptimizer": "dnnlib.large_batch",
    "accumulate_step": "dnnlib.large_batch",
    "SteadyGANError": "dnnlib.errors",
    "train": "steadygan._train",
}

_check_not_shadowed()

if TYPE_CHECKING:
    from dnnlib.errors import SteadyGANError
    from dnnlib.large_batch import AccumulatingOptimizer, accumulate_step
    from steadygan._api import Generator, load_generator
    from steadygan._train import train


def __getattr__(name: str) -> Any:
    # On first use, so that the commands that need no PyTorch start at once.
    if name not in __all__:
        raise AttributeError(f"module 'steadygan' has no attribute {name!r}")
    return getattr(_import_module(_HOMES.get(name, "steadygan._api")), name)
