"""A file that threads and forked processes read at once."""

import os
import threading
import weakref
from pathlib import Path
from typing import Any, BinaryIO, ClassVar


class SharedFile:
    """Opened anew in each process, because forked ones would share one position."""

    opened: ClassVar["weakref.WeakSet[SharedFile]"] = weakref.WeakSet()

    def __init__(self, path: Path) -> None:
        self.path = path
        self._owner: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFile, (self.path,)

    def open(self) -> None:
        self.stream: BinaryIO = self.path.open("rb")
        self._lock = threading.Lock()
        weakref.finalize(self, self.stream.close)
        self._owner = os.getpid()
        self.opened.add(self)

    def read(self, offset: int, count: int) -> bytes:
        if self._owner != os.getpid():
            self.open()
        with self._lock:
            self.stream.seek(offset)
            return self.stream.read(count)


def close_files_in(folder: Path) -> None:
    """Before deleting it: Windows refuses while a file is open, and a traceback keeps its readers alive."""
    for file in list(SharedFile.opened):
        if file.path.resolve().is_relative_to(folder.resolve()):
            file.stream.close()
