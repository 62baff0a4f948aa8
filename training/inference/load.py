"""Finding a trained network by path, run folder, `RUN:best`, name or URL, in any format that we read."""

import os
import sys
from collections.abc import Collection
from pathlib import Path

import torch
from torch import Tensor, nn

from dnnlib.devices import choose_device
from dnnlib.errors import SteadyGANError
from dnnlib.marks import digest
from dnnlib.options import SettingError
from dnnlib.settings import build
from dnnlib.shell import shell_line
from training.checkpoints.lineage import traced
from training.checkpoints.mean_style import use_true_means
from training.checkpoints.nvidia.parts import EVERY_PART, GENERATOR_ONLY, ForeignModel
from training.checkpoints.nvidia.reader import is_torch_save, read_pickle
from training.checkpoints.published import HUB_GENERATOR, fetch
from training.checkpoints.state_dicts import read_state_dicts
from training.engine.folder import Ranking, newest_intact, snapshots_in, takes_results
from training.engine.model import SavedModel
from training.engine.snapshot import Snapshot, read_snapshot
from training.inference.sampling import required
from training.networks.interfaces import Sampler, StyleSampler
from training.recipes.registry import loader_of

BEST = ":best"


def is_safetensors(path: Path) -> bool:
    """By content where that tells (a header's length, then JSON), so that damage gets the right message."""
    with path.open("rb") as file:
        head = file.read(9)
    return head[4:] == b"\0\0\0\0{" or (path.suffix == ".safetensors" and not head.startswith(b"\x80"))


def locate(source: str | Path) -> Path:
    """The file or folder that `source` names. A folder for a model hub stands for its generator.

    `RUN:best` is a snapshot, unless something has that very name.
    """
    path = fetch(source)
    if (path / HUB_GENERATOR).is_file() and not snapshots_in(path):
        return path / HUB_GENERATOR
    if not path.name.endswith(BEST) or os.path.lexists(path):
        return path
    folder = Path(str(path).removesuffix(BEST))
    if not folder.is_dir():
        fault = "is no folder" if folder.exists() else "does not exist"
        raise SteadyGANError(f"{BEST} follows a run's folder, and {folder} {fault}.")
    if best := Ranking(folder).winner():
        print(f"The best snapshot is {best.snapshot}: {best} ({best.direction}).", file=sys.stderr)
        return best.snapshot
    newest = newest_intact(folder)[0]  # says so if the folder is no run
    command = shell_line(["steadygan", "metrics", f"--network={folder}", "--all"])
    advice = f" To score them: {command}" if takes_results(folder) else ""
    print(f"No snapshot has a score, so {BEST} stands for the newest, {newest}.{advice}", file=sys.stderr)
    return newest


def read_network(source: str | Path, parts: Collection[str] = EVERY_PART) -> tuple[Path, Snapshot]:
    """The file that `source` stands for, and its content. A run folder stands for its newest snapshot.

    Of another trainer's file, only `parts` are read, and `lacks_of` tells which of them had to be left out.
    """
    path, snapshot = _read(locate(source), parts)
    return path, traced(snapshot, path, source)


def read_generator(source: str | Path) -> SavedModel:
    return read_network(source, GENERATOR_ONLY)[1].model


def _read(path: Path, parts: Collection[str]) -> tuple[Path, Snapshot]:
    if path.is_dir():
        return newest_intact(path)
    if not path.exists():
        raise SteadyGANError(
            f"{path} does not exist. Name a snapshot, a run folder, a checkpoint, or one of `steadygan networks`."
        )
    if is_torch_save(path):
        return path, Snapshot(read_state_dicts(path, parts), None)
    return path, read_snapshot(path) if is_safetensors(path) else Snapshot(read_pickle(path, parts), None)


def lacks_of(model: SavedModel) -> tuple[str, ...]:
    """What a run that starts from this model should know, in sentences."""
    return model.lacks if isinstance(model, ForeignModel) else ()


def generator_tensors(model: SavedModel) -> dict[str, Tensor]:
    """Those that `trained_of` reads, in fp32."""
    prefix = "G_ema." if any(name.startswith("G_ema.") for name in model.tensors) else "G."
    own = {name: tensor for name, tensor in model.tensors.items() if name.startswith(prefix)}
    return {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in own.items()}


def weights_digest(model: SavedModel) -> str:
    """Stands for the generator in the mark of a result. It is the same for a snapshot and for its export."""
    tensors = sorted(generator_tensors(model).items())
    return digest(*(tensor.contiguous().numpy().tobytes() for _, tensor in tensors))


def trained_of(model: SavedModel, device: torch.device | str = "cpu") -> nn.Module:
    """Whatever the recipe has trained, frozen and in fp32. Raises SteadyGANError if that makes no pictures."""
    recipe = loader_of(model)
    try:
        config = build(recipe.config_class, model.settings)
    except SettingError as error:
        raise SteadyGANError(f"This network may be from a later SteadyGAN; if so, upgrade. Its {error}") from None
    network = recipe.load_generator(config, model)
    use_true_means(network, model)
    return network.requires_grad_(False).eval().to(device)


def sampler_of(model: SavedModel, device: torch.device, user: str = "This") -> Sampler:
    return required(Sampler, trained_of(model, device), user)


def torch_device(name: str | None) -> torch.device:
    return torch.device(choose_device(name))


def load_sampler(source: str | Path, device: str | None = None, user: str = "This") -> Sampler:
    return sampler_of(read_generator(source), torch_device(device), user)


def load_generator(source: str | Path, device: str | None = None, user: str = "This") -> StyleSampler:
    return required(StyleSampler, trained_of(read_generator(source), torch_device(device)), user)
