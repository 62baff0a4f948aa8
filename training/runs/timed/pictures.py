"""The pictures that `--time` is given, and the data sets that it keeps of them in --outdir.

A set's name says all that decides its content, so one that exists is used again. What its conversion said stays
beside it, in a JSON file, for the logs of later runs.
"""

import contextlib
import dataclasses
import json
import re
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from dnnlib.files import write_text
from dnnlib.log import silenced, warn
from dnnlib.options import declared, from_flags
from dnnlib.settings import Settings
from training.data.convert.found import survey
from training.data.convert.options import ConvertOptions, PictureOptions
from training.data.convert.report import describe_counts, describe_fitting, summarise
from training.data.convert.tool import convert
from training.data.dataset import open_dataset
from training.data.geometry import Size
from training.engine.logs import show


@dataclass(frozen=True)
class PreparedSet:
    path: str
    summary: list[str]
    warnings: list[str]
    conversion: ConvertOptions | None  # None if the pictures are used as they are

    def announce(self) -> None:
        for text in self.warnings:
            warn(text)


class Pictures:
    """Making one reads headers and labels. `flags` may hold others beside those of PictureOptions."""

    def __init__(self, data: str, flags: Settings, cond: bool, outdir: Path, scratch: Path, dry_run: bool) -> None:
        options = from_flags(PictureOptions, {name: flags.get(name) for name in declared(PictureOptions)})
        self.found = survey(data, options, scratch, cond=cond)
        self._data, self._outdir = data, outdir
        self._home = scratch if dry_run else outdir

    def at(self, size: Size, least_channels: int = 1) -> PreparedSet:
        """Converted only if they must be, and in a dry run only into the scratch folder."""
        found, channels = self.found, max(self.found.channels, least_channels)
        if found.is_ready(size) and channels == found.channels:
            dataset = open_dataset(found.path, labels=found.labels is not None)
            summary = [describe_counts(len(dataset), Counter()), describe_fitting(None, []), *summarise(dataset)]
            return PreparedSet(self._data, summary, [], None)
        name = (found.path.name if found.path.is_dir() else found.path.stem)[:40]
        name += f"-{channels}ch" * (channels != found.channels)
        path = self._outdir / f"{name}-{size[0]}x{size[1]}-{found.digest}.zip"
        conversion = found.conversion(size, path)
        if channels != found.channels:
            conversion = dataclasses.replace(conversion, channels=channels)  # type: ignore[arg-type]
        if not ((said := _read_report(path)) and is_intact(path)):
            again = f", since {path} is damaged" if path.exists() and not is_intact(path) else ""
            show(f"Converting {found.path} to {size[0]}x{size[1]}{again}.")
            path = self._home / path.name
            with silenced():  # with force, since another command may be making the very same file
                report = convert(dataclasses.replace(conversion, dest=str(path), force=True))
            said = {"summary": report.summary, "warnings": report.warnings, "stamp": _stamp(path)}
            write_text(path.with_suffix(".json"), json.dumps(said, indent=2) + "\n")
        return PreparedSet(str(path), said["summary"], said["warnings"], conversion)


def is_converted(path: str | Path) -> bool:
    """Whether this is the name of a set that `Pictures` made."""
    return re.search(r"-\d+x\d+-[0-9a-f]{10}\.zip$", str(path)) is not None


def is_intact(path: Path) -> bool:
    """A set is read through only if something has touched it since it was made."""
    with contextlib.suppress(OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        if _read_report(path).get("stamp") == _stamp(path):
            return True
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    return False


def _stamp(path: Path) -> list[int]:
    return [(status := path.stat()).st_size, status.st_mtime_ns]


def _read_report(path: Path) -> Settings:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        said = json.loads(path.with_suffix(".json").read_bytes())
        return {key: said[key] for key in ("summary", "warnings", "stamp")}
    return {}
