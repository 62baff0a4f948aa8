"""The snapshot file, as `docs/snapshots.md` specifies it."""

import contextlib
import dataclasses
import errno
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from pydantic import ConfigDict, TypeAdapter
from torch import Tensor

from dnnlib.errors import SteadyGANError, is_out_of_memory
from dnnlib.files import atomic_write
from dnnlib.options import explained
from dnnlib.settings import Settings
from dnnlib.signatures import HEAD_BYTES, kind_of_file
from training.data.shape import DataShape
from training.engine.model import UNRECORDED, SavedModel, sources_from
from training.engine.privacy.accounting import Ledger
from training.engine.progress import Health, Progress

FORMAT = 1
MALFORMED = ValueError, KeyError, TypeError, AttributeError, OverflowError  # from JSON of another shape


class DamagedSnapshotError(SteadyGANError):
    """The file is no whole snapshot, and no later version would read it."""


@dataclass(frozen=True)
class DataRecord:
    path: str
    name: str
    count: int
    fingerprint: str
    second_path: str | None = None


@dataclass(frozen=True)
class RunRecord:
    """Where a run comes from, and how it was last told to execute."""

    preset: str
    desc: str
    data: DataRecord
    execution: Settings
    history: list[dict[str, Any]] = field(default_factory=list)  # transfers, forks and changed settings

    @property
    def started_from(self) -> str | None:
        """The path of the network behind --init-from."""
        return next((event["init_from"] for event in self.history if "init_from" in event), None)


@dataclass
class Ticks:
    next: int = 0
    images: int = 0  # seen when the last tick ended
    grid_images: int = -1  # seen when the last grid was drawn
    seconds: float = 0.0  # of training, over all starts


@dataclass(frozen=True)
class RunState:
    """What a snapshot holds beside the model."""

    __pydantic_config__ = ConfigDict(extra="forbid")  # a later version's fields must not be dropped in silence

    record: RunRecord
    progress: Progress
    health: Health
    ticks: Ticks
    setup: Settings  # what must stay the same for a resumed run to be bit-identical
    reason: str  # "scheduled", "timed" or "stopped"
    ledger: Ledger | None = None  # of a run with a budget


@dataclass(frozen=True)
class Snapshot:
    model: SavedModel
    run: RunState | None  # None for an exported generator
    made_from: str = ""  # of an export: a digest of its source, by which commands know what they may replace


_RUN_STATE = TypeAdapter(RunState)


def write_snapshot(path: Path, snapshot: Snapshot) -> None:
    model = snapshot.model
    description = {
        "format": FORMAT,
        "recipe": model.recipe,
        "settings": model.settings,
        "shape": dataclasses.asdict(model.shape),
        "run": dataclasses.asdict(snapshot.run) if snapshot.run else None,
        "sources": [dataclasses.asdict(source) for source in model.sources],
    }
    text = json.dumps(description | ({"made_from": snapshot.made_from} if snapshot.made_from else {}))
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in model.tensors.items()}
    content = safetensors.torch.save(tensors, {"steadygan": text, "sha256": _checksum(text, tensors)})
    with atomic_write(path) as file:
        file.write(content)


def read_snapshot(path: Path, *, tensors: bool = True) -> Snapshot:
    """Without `tensors` only the header is read, which is quick, and the checksum is not verified."""
    with path.open("rb") as raw:  # raises the system's own error, which safetensors would blur
        if kind := kind_of_file(raw.read(HEAD_BYTES)):
            raise DamagedSnapshotError(f"{path} is no snapshot: it is {kind}.")
    with _reported_as_damage(path), _in_utf8(path) as name, safetensors.safe_open(name, "pt") as file:
        metadata = file.metadata() or {}
        if "steadygan" not in metadata and not any(text.startswith('{"format": ') for text in metadata.values()):
            raise DamagedSnapshotError(f"{path} is another program's safetensors file, and no SteadyGAN snapshot.")
        description = json.loads(metadata["steadygan"])
        if description["format"] > FORMAT:  # before the checksum, which a later format may compute differently
            raise SteadyGANError(
                f"{path} has format {description['format']}, and this version reads up to {FORMAT}. Upgrade SteadyGAN."
            )
        names = file.keys() if tensors else []
        found = {name: file.get_tensor(name) for name in names}
        if tensors and metadata["sha256"] != _checksum(metadata["steadygan"], found):
            raise ValueError("its content does not match its checksum")
    try:
        return _snapshot(description, found)
    except MALFORMED as error:
        if not tensors:
            return read_snapshot(path)  # only the checksum tells damage from a later version's fields
        cause = " ".join(explained(error)).strip() if isinstance(error, ValueError) else error
        raise SteadyGANError(
            f"{path} is intact, but this version does not understand it ({cause}). Upgrade SteadyGAN."
        ) from None


@contextlib.contextmanager
def _in_utf8(path: Path) -> Iterator[str]:
    """safetensors opens only names in UTF-8. A file under any other name is reached by its descriptor."""
    if not any("\udc80" <= letter <= "\udcff" for letter in str(path)):
        yield str(path)
        return
    with path.open("rb") as file:
        yield f"/dev/fd/{file.fileno()}"


def _snapshot(description: dict[str, Any], tensors: dict[str, Tensor]) -> Snapshot:
    shape = DataShape(**description["shape"] | {"class_names": tuple(description["shape"]["class_names"])})
    origin = f"SteadyGAN {'snapshot' if description['run'] else 'generator'}, format {description['format']}"
    run = _RUN_STATE.validate_python(description["run"]) if description["run"] else None
    if "sources" in description:
        sources = sources_from(description["sources"])
    else:  # from before they were recorded
        sources = () if run and run.record.started_from is None else (UNRECORDED,)
    model = SavedModel(origin, description["recipe"], dict(description["settings"]), shape, tensors, sources=sources)
    return Snapshot(model, run, str(description.get("made_from", "")))


def _checksum(text: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, str(tensor.dtype).removeprefix("torch."), list(tensor.shape)]).encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


@contextlib.contextmanager
def _reported_as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (safetensors.SafetensorError, RuntimeError, *MALFORMED) as error:
        if is_out_of_memory(error) or os.strerror(errno.ENOMEM) in str(error):  # the second, if it cannot be mapped
            raise MemoryError(str(error)) from None
        raise DamagedSnapshotError(f"{path} is damaged or cut short ({error}).") from None
