"""Folders and archives as one thing: a list of files that can be read in any order."""

import abc
import os
import re
from collections import Counter
from pathlib import Path

from dnnlib.errors import SteadyGANError, describe_os_error
from dnnlib.files import PARTIAL_PREFIX
from training.data.formats import BadPictureError, check_file_size

HIDDEN = "hidden or system"
# The start of a path, up to its first part that is hidden or the system's.
HIDDEN_START = re.compile(
    r"(?:[^/]*/)*?(?:\.[^/]*|__macosx|(?:eh)?thumbs\.db|desktop\.ini|@eadir|\$recycle\.bin)(?=/|\Z)", re.IGNORECASE
)


class Container(abc.ABC):
    """Can be pickled, and read from several threads and forked processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: list[str] = []  # relative, with forward slashes
        self.sizes: list[int] = []
        self.ignored: Counter[str] = Counter()

    def read(self, member: int) -> bytes:
        check_file_size(self.sizes[member])
        return self.read_part(member, 0, self.sizes[member])

    def read_part(self, member: int, start: int, count: int) -> bytes:
        try:
            return self._read_part(member, start, count)
        except OSError as error:
            raise BadPictureError(f"it cannot be read ({error.strerror or error})") from None

    def is_seekable(self, member: int) -> bool:
        """Whether the end of a file can be read without the rest."""
        return True

    @abc.abstractmethod
    def on_disk(self, member: int, spare: Path) -> Path:
        """A path at which another program can read the file. It is copied to `spare` if it has none."""

    def _add(self, name: str, size: int) -> None:
        self.names.append(name)
        self.sizes.append(size)

    @abc.abstractmethod
    def _read_part(self, member: int, start: int, count: int) -> bytes: ...


class Folder(Container):
    """Follows symbolic links. Nothing at or under `leave_out`, a resolved path, is listed.

    With `only`, just that file is.
    """

    def __init__(self, path: Path, leave_out: Path | None = None, only: str | None = None) -> None:
        super().__init__(path)
        self._prefix = f"{path}{os.sep}"
        self._leave_out = leave_out
        self.links_left_out: list[str] = []
        try:
            if only is None:
                self._walk("", (path.resolve(),))
            else:
                self._add(only, (path / only).stat().st_size)
        except OSError as error:
            raise SteadyGANError(f"Cannot list {describe_os_error(error)}") from None

    def on_disk(self, member: int, spare: Path) -> Path:
        return self.path / self.names[member]

    def _walk(self, prefix: str, ancestors: tuple[Path, ...]) -> None:
        here = ancestors[-1]
        unwanted = self._leave_out.name if self._leave_out and self._leave_out.parent == here else None
        with os.scandir(here) as entries:
            for entry in entries:
                if entry.name == unwanted or entry.name.startswith(PARTIAL_PREFIX):
                    continue
                if HIDDEN_START.match(entry.name):
                    self.ignored[HIDDEN] += 1
                    continue
                target = Path(os.path.realpath(entry.path)) if entry.is_symlink() else None
                name, found = prefix + entry.name, target or entry
                if target and self._leave_out and target.is_relative_to(self._leave_out):
                    self.links_left_out.append(name)
                elif target and any(ancestor.is_relative_to(target) for ancestor in ancestors):
                    self.ignored["circular links"] += 1
                elif found.is_dir():
                    self._walk(f"{name}/", (*ancestors, target or here / entry.name))
                elif found.is_file():
                    self._add(name, found.stat().st_size)
                elif target and not target.exists():
                    self._add(name, 0)  # if it is named as a picture, reading it reports the loss
                else:
                    self.ignored["pipes or devices"] += 1

    def _read_part(self, member: int, start: int, count: int) -> bytes:
        with open(self._prefix + self.names[member], "rb") as file:  # noqa: PTH123 (pathlib is slow for a million)
            file.seek(start)
            return file.read(count)
