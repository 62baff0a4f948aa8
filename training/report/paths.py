"""A page may be sent to someone, so it names no folder of this machine."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from training.report.reader import RunView

_START = r"""(?<![^\s=:,(\['"`])"""  # of a path in running text
_ROOT = r"(?:~?/(?!/)|[A-Za-z]:[/\\]|\\\\)"
_FOLDERS = re.compile(rf"{_START}{_ROOT}(?:[^\s/\\]+[/\\]+)*(?=[^\s/\\])")


def relative(folder: Path, start: Path) -> str:
    try:
        return Path(os.path.relpath(folder, start.resolve())).as_posix()
    except ValueError:  # on another drive
        return folder.name


def without_folders(value: Any, run: RunView) -> Any:
    """Text, or JSON that holds text, with only the last part of each absolute path."""
    if isinstance(value, dict):
        return {key: without_folders(each, run) for key, each in value.items()}
    if isinstance(value, list):
        return [without_folders(each, run) for each in value]
    if not isinstance(value, str) or not re.search(r"[/\\]", value):
        return value
    # A pattern cannot tell where a path with spaces ends, so those that the run names go first.
    known = [str(run.folder), *(text for text in _texts(run.options) if re.match(_ROOT, text))]
    parents = {path[: found.end()] for path in known for found in re.finditer(r"(?<=.)[/\\](?=.)", path)}
    for parent in sorted(parents, key=len, reverse=True):
        value = re.sub(rf"{_START}{re.escape(parent)}", "/", value)
    return _FOLDERS.sub("", value)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
