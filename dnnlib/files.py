"""Files that are either whole or absent, scratch folders, and folders with a single writer.

Unfinished work is called `.partial-PID-START-RANDOM`, and its process holds a lock on it. The name shows that it is in
use to processes on this machine, and the lock to those on others. Whoever next writes to a folder removes the rest.
"""

import contextlib
import errno
import functools
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

import psutil

from dnnlib.distributed.signals import handling
from dnnlib.errors import SteadyGANError, describe_os_error
from dnnlib.log import warn
from dnnlib.shared_file import close_files_in

T = TypeVar("T")
PARTIAL_PREFIX = ".partial-"
_TEMPORARY_PREFIX = "steadygan-"
_UNFINISHED = re.compile(r"(?:\.partial-|steadygan-(?=\d+-))(?P<owner>(?P<pid>\d{1,9})-\d+-)?[0-9a-f]{12}")
_LOCK = ".lock"
_REMOVAL_SECONDS = 2.0  # short, since a file that stays does little harm


def cache_folder(purpose: str) -> Path:
    root = os.environ.get("STEADYGAN_CACHE")
    if not root:
        root = str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "steadygan")
    return Path(root).expanduser() / purpose


def once_released(action: Callable[..., T], *arguments: object, patience_seconds: float = 10.0) -> T:
    """On Windows a virus scanner or an indexer holds each new file for a moment, and others are refused."""
    deadline = time.monotonic() + patience_seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return action(*arguments)
        time.sleep(0.05)
    return action(*arguments)


def remove(path: Path) -> None:
    """Delete a file so that its space is freed."""
    with contextlib.suppress(FileNotFoundError):
        if is_on_drive(path.parent):  # renamed first, so that a kill leaves no emptied file under a real name
            path = path.rename(path.with_name(PARTIAL_PREFIX + os.urandom(6).hex()))
            empty_unless_shared(path)
        once_released(path.unlink, patience_seconds=_REMOVAL_SECONDS)


def remove_folder(folder: Path) -> None:
    """As much of it as can be removed."""
    try:
        once_released(shutil.rmtree, folder, patience_seconds=_REMOVAL_SECONDS)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)


def remove_leftovers(folder: Path) -> None:
    """Deletes the partial files and scratch folders of processes that were killed."""
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            with contextlib.suppress(OSError):
                if (name := _UNFINISHED.fullmatch(path.name)) and not _is_in_use(path, name):
                    (remove_folder if path.is_dir() else remove)(path)


_remove_leftovers_once = functools.lru_cache(maxsize=64)(remove_leftovers)  # a folder may get a million pictures


def _owner(process: psutil.Process) -> str:
    return f"{process.pid}-{process.create_time():.0f}-"  # the number alone may be given to another process


def _unfinished_name(prefix: str) -> str:
    return prefix + _owner(psutil.Process()) + os.urandom(6).hex()


def _is_in_use(path: Path, name: re.Match[str]) -> bool:
    with contextlib.suppress(psutil.Error):
        if name["pid"] and _owner(process := psutil.Process(int(name["pid"]))) == name["owner"]:
            return process.status() != psutil.STATUS_ZOMBIE
    with contextlib.suppress(FileNotFoundError), (path / _LOCK if path.is_dir() else path).open("r+b") as file:
        return _try_lock(file) is False
    return False


@contextlib.contextmanager
def _claimed(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        if sys.platform != "win32":  # there a lock would keep ffmpeg out, and an open file cannot be deleted anyway
            _try_lock(file)
        yield file


def termination_as_interrupt() -> contextlib.AbstractContextManager[None]:
    """So that `kill`, or closing the terminal, cleans up as Ctrl-C does. Handlers that are set already stay."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    untaken = (number for number in numbers if signal.getsignal(number) == signal.SIG_DFL)
    return handling(untaken, signal.default_int_handler)


@contextlib.contextmanager
def scratch_folder(home: Path | None = None) -> Iterator[Path]:
    """A hidden folder in `home`, or one among the system's temporary files. A `home` made only for it goes too."""
    prefix, home = (PARTIAL_PREFIX, home) if home else (_TEMPORARY_PREFIX, Path(tempfile.gettempdir()))
    created = [folder for folder in (home, *home.parents) if not folder.exists()]
    scratch = home / _unfinished_name(prefix)
    remove_leftovers(home)
    with termination_as_interrupt():
        try:
            scratch.mkdir(0o700, parents=True)
            with _claimed(scratch / _LOCK):
                yield scratch
        finally:
            close_files_in(scratch)
            remove_folder(scratch)
            for folder in created:
                with contextlib.suppress(OSError):
                    folder.rmdir()  # fails, as it should, if a result is inside


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, flush to disk, then rename. On failure `path` stays as it was."""
    partial = path.with_name(_unfinished_name(PARTIAL_PREFIX))
    _remove_leftovers_once(path.parent.absolute())
    with termination_as_interrupt():
        try:
            with _claimed(partial) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            once_released(partial.replace, path)
        except OSError as error:
            if error.filename in (None, str(partial)):
                error.filename = str(path)
            raise SteadyGANError(f"Cannot write {describe_os_error(error)}") from None
        finally:
            with contextlib.suppress(OSError):
                if partial.exists():
                    remove(partial)
    _flush_folder(path.parent)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def _flush_folder(folder: Path) -> None:
    # Makes the rename itself survive a power cut. Windows and some network mounts cannot do it.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def lock_folder(folder: Path, patience_seconds: float = 3.0, writer: str = "trainer") -> Iterator[None]:
    """Hold the folder against other processes. The system lets go when this one ends, however it ends."""
    path, deadline = folder / _LOCK, time.monotonic() + patience_seconds
    while not (file := _locked(path)):
        if time.monotonic() > deadline:
            raise SteadyGANError(f"Another {writer} is writing to {folder}. Stop it, or wait for it.")
        time.sleep(0.05)
    try:
        remove_leftovers(folder)
        yield
    finally:
        if sys.platform == "win32":  # it cannot delete an open file; elsewhere the lock must outlast its name
            file.close()
        with contextlib.suppress(OSError):
            path.unlink()
        file.close()


def _locked(path: Path) -> BinaryIO | None:
    file = path.open("ab")
    if (locked := _try_lock(file)) is None:
        warn(f"{path} cannot be locked; run one writer at a time.")
        return file
    with contextlib.suppress(FileNotFoundError):  # the last holder may have deleted it since it was opened
        if locked and os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return file
    file.close()
    return None


def _try_lock(file: BinaryIO) -> bool | None:
    """False if another process has the lock, and None if the file system has no locks."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            # Unlike flock, lockf is not inherited: a loader that outlives a killed trainer holds nothing.
            # The locked byte lies far beyond any content, since on an SMB share a lock keeps other writers out.
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 1 << 60)
    except OSError as error:
        return False if error.errno in (errno.EACCES, errno.EAGAIN) else None
    return True


def is_on_drive(folder: Path) -> bool:
    mounts = [mount.mountpoint for mount in psutil.disk_partitions(all=True) if mount.fstype == "fuse.drive"]
    return any(folder.resolve().is_relative_to(mount) for mount in mounts)


def empty_unless_shared(path: Path) -> None:
    """A link's other names, and a program that is reading the file, would lose its content too."""
    if not path.is_symlink() and path.stat().st_nlink == 1 and not _is_open(str(path.resolve())):
        os.truncate(path, 0)


def _is_open(name: str) -> bool:
    # Tensors that were read from a snapshot map its file, and hold no descriptor.
    kinds = ["open_files", "memory_maps"]
    processes = psutil.process_iter(kinds, ad_value=())
    return any(file.path == name for process in processes for kind in kinds for file in process.info[kind])
