"""Whose networks went into a model, so that their licences can follow it, and what must not follow it."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dnnlib.errors import SteadyGANError
from training.checkpoints.mean_style import TRAINED_HERE, trained_clipped
from training.checkpoints.nvidia.parts import ForeignModel
from training.checkpoints.published import publication_of
from training.engine.model import UNRECORDED, SavedModel, Source, sources_from
from training.engine.policy import without_guarantee
from training.engine.snapshot import Snapshot, read_snapshot

FOREIGN = Source("a network from another trainer's file")
SHARED = "a network that was exported for a model hub"
_NOTE, _KIMG_NOTE, _CLIPPED_NOTE = "steadygan_sources", "steadygan_kimg", "steadygan_clipped"
# From a root, a home or a drive, perhaps after a scheme such as timm's local-dir:; or a file of weights.
_LOCAL_PATH = re.compile(r"(^|:)(~|\.{0,2}[/\\])|\.(safetensors|pth?|pkl|np[yz])$", re.IGNORECASE)
_WITHHELD = "(a local file)"


def derived(model: SavedModel, *parents: SavedModel) -> SavedModel:
    """`model`, made from `parents` by blending or tuning: it has their sources, and none's guarantee about its data."""
    sources = [source for each in (model, *parents) for source in each.sources]
    return with_sources(dataclasses.replace(model, settings=without_paths(without_guarantee(model.settings))), sources)


def without_paths(value: Any) -> Any:
    """For the settings of a file that may be shared."""
    if isinstance(value, dict):
        return {key: without_paths(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [without_paths(each) for each in value]
    return _WITHHELD if isinstance(value, str) and _LOCAL_PATH.search(value) else value


def with_sources(model: SavedModel, sources: Iterable[Source]) -> SavedModel:
    return dataclasses.replace(model, sources=tuple(dict.fromkeys(sources)))


def as_note(model: SavedModel) -> dict[str, object]:
    """Entries for a file in another trainer's format, if there is more to say than that format does."""
    records = [dataclasses.asdict(source) for source in model.sources if source != FOREIGN]
    note: dict[str, object] = {_NOTE: json.dumps(records)} if records else {}
    if model.shape.label_dim and TRAINED_HERE in model.settings:  # so that each label keeps its own mean style
        note |= {_KIMG_NOTE: float(model.settings[TRAINED_HERE]), _CLIPPED_NOTE: trained_clipped(model)}
    return note


def of_foreign_file(model: ForeignModel, contents: object) -> SavedModel:
    """A note does not make the file ours: other tools keep it while they change the weights."""
    noted: tuple[Source, ...] = ()
    if isinstance(contents, dict):
        with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
            noted = sources_from(json.loads(contents[_NOTE]))
        if isinstance(kimg := contents.get(_KIMG_NOTE), float):
            was_clipped = contents.get(_CLIPPED_NOTE) is True
            model = dataclasses.replace(model, settings=model.settings | {TRAINED_HERE: kimg}, was_clipped=was_clipped)
    return with_sources(model, [*noted, FOREIGN])


def traced(snapshot: Snapshot, path: Path, source: str | Path = "") -> Snapshot:
    """With what the file's place, and its run's history, add to its own record. `source` is the user's name for it."""
    sources = _recorded(snapshot, {path.absolute()})
    if published := publication_of(path, source):
        superseded = FOREIGN, Source(SHARED, published.licence)  # vaguer names for the same file
        sources = (*(each for each in sources if each not in superseded), published)
    return dataclasses.replace(snapshot, model=with_sources(snapshot.model, sources))


def _recorded(snapshot: Snapshot, seen: set[Path]) -> tuple[Source, ...]:
    """A snapshot from before sources were recorded has only the path that its run started from."""
    start = snapshot.run.record.started_from if snapshot.run else None
    if snapshot.model.sources != (UNRECORDED,) or start is None:
        return snapshot.model.sources
    path = Path(start)
    with contextlib.suppress(SteadyGANError, OSError):
        if published := publication_of(path):
            return (published,)
        if path.is_file() and path not in seen:
            return _recorded(read_snapshot(path, tensors=False), seen | {path})
    return (UNRECORDED,)
