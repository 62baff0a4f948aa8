"""A page may be sent to someone, so it names no folder of this machine."""

import os
import re
from pathlib import Path
from typing import Any

from torch.utils._pytree import tree_leaves, tree_map_only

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
    return tree_map_only(str, lambda text: _shortened(text, run), value)


def _shortened(text: str, run: RunView) -> str:
    if not re.search(r"[/\\]", text):
        return text
    # A pattern cannot tell where a path with spaces ends, so those that the run names go first.
    known = [str(run.folder), *(v for v in tree_leaves(run.options) if isinstance(v, str) and re.match(_ROOT, v))]
    parents = {path[: found.end()] for path in known for found in re.finditer(r"(?<=.)[/\\](?=.)", path)}
    for parent in sorted(parents, key=len, reverse=True):
        text = re.sub(rf"{_START}{re.escape(parent)}", "/", text)
    return _FOLDERS.sub("", text)
