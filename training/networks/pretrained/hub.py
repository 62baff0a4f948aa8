"""Models named by a folder, or by their name on the Hugging Face hub."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from dnnlib.download import local_file
from dnnlib.errors import SteadyGANError, first_line, import_extra

_FILES = ("config.json", "model.safetensors")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def library(module: str) -> ModuleType:
    return import_extra(module, "metrics", "A pretrained feature network")


def model_folder(network: str) -> Path:
    """A folder wins over a hub name. A model that was downloaded before needs no connection."""
    folder = local_file(network)
    if folder.is_dir():
        return folder
    if folder.exists() or not _HUB_NAME.fullmatch(network):
        raise SteadyGANError(f"{network!r} is neither a folder nor a hub name such as timm/resnet18.a1_in1k.")
    hub = library("huggingface_hub")
    paths = [hub.try_to_load_from_cache(network, name) for name in _FILES]
    if not all(isinstance(path, str) for path in paths):
        try:
            paths = [hub.hf_hub_download(network, name) for name in _FILES]
        except Exception as error:  # the client's errors share no base class
            raise SteadyGANError(
                f"{network} is no folder, and cannot be downloaded from huggingface.co ({first_line(error)}). "
                f"Check the name, or name a folder that holds its {' and '.join(_FILES)}."
            ) from None
    return Path(paths[0]).parent


def read_config(folder: Path) -> dict[str, Any]:
    with loading(str(folder)):
        return dict(json.loads((folder / "config.json").read_text(encoding="utf-8")))


def timm_model(network: str, **options: Any) -> Any:
    """Frozen, on the CPU."""
    folder = model_folder(network)
    if "architecture" not in read_config(folder):
        raise SteadyGANError(f"{network} is no timm model: its config.json names no architecture.")
    timm = library("timm")
    with loading(network):
        return timm.create_model(f"local-dir:{folder}", pretrained=True, **options).eval().requires_grad_(False)


@contextlib.contextmanager
def loading(network: str) -> Iterator[None]:
    """Names the network in a library's errors, and undoes the library's draws from the global generator."""
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    except SteadyGANError:
        raise
    except Exception as error:
        raise SteadyGANError(f"Cannot load the feature network {network}: {first_line(error)}") from None
