"""The one way to warn. A warning goes to the terminal, and to every other handler of the `steadygan` logger."""

import contextlib
import errno
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

from tqdm import tqdm

from dnnlib.errors import SteadyGANError, describe_os_error

LOGGER = logging.getLogger("steadygan")
PREFIX = "Warning: "


class Message(NamedTuple):
    text: str
    public: bool  # whether neither its text nor its presence follows from the training data


def warn(text: str, *, public: bool = False) -> None:
    # A name that is not valid Unicode must not break a handler that writes UTF-8.
    LOGGER.warning(text.encode(errors="backslashreplace").decode(), extra={"public": public})


@contextlib.contextmanager
def warning_instead(text: str, *, public: bool = False) -> Iterator[None]:
    """Around work with files that a command can do without. The cause of a failure takes the place of {} in `text`."""
    try:
        yield
    except (SteadyGANError, OSError) as error:
        cause = describe_os_error(error) if isinstance(error, OSError) else str(error)
        warn(text.format(cause.rstrip(".")), public=public)


def write_line(text: str, stream: TextIO | None) -> None:
    """Above any progress bar. The reader may be gone, as a `tee` is after Ctrl-C, and a run must not die of that."""
    if stream is None or stream.closed:
        return
    try:
        encoding = stream.encoding or "utf-8"
        tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)
        stream.flush()
    except OSError as error:
        if error.errno in (errno.EPIPE, errno.EIO):  # for good; Python's last flush would spoil the exit status
            with contextlib.suppress(OSError), Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        write_line(PREFIX + record.getMessage(), sys.stderr)


LOGGER.addHandler(_Terminal())
LOGGER.propagate = False  # or a notebook, whose root logger prints, would show each warning twice


@contextlib.contextmanager
def only(wanted: Callable[[Message], bool]) -> Iterator[None]:
    """Inside, other warnings go nowhere."""

    def passes(record: logging.LogRecord) -> bool:
        return wanted(Message(record.getMessage(), getattr(record, "public", False)))

    LOGGER.filters.insert(0, passes)  # the innermost decides first
    try:
        yield
    finally:
        LOGGER.removeFilter(passes)


def listening(hear: Callable[[Message], object]) -> contextlib.AbstractContextManager[None]:
    """Inside, warnings also go to `hear`."""

    def passes(message: Message) -> bool:
        hear(message)
        return True

    return only(passes)


def silenced() -> contextlib.AbstractContextManager[None]:
    """For trial work, whose warnings would not be true of the work that follows."""
    return only(lambda message: False)


_held: list[Message] | None = None


@contextlib.contextmanager
def holding(earlier: Iterable[Message] = ()) -> Iterator[None]:
    """Until `release`, warnings are kept for a log that is not open yet. One that is repeated is shown only once."""
    global _held

    def is_new(message: Message) -> bool:
        if _held is None:
            return True
        if message in _held:
            return False
        _held.append(message)
        return True

    outer, _held = _held, [*held(), *earlier]
    try:
        with only(is_new) if outer is None else contextlib.nullcontext():
            yield
    finally:
        _held = None if outer is None else _held


def held() -> list[Message]:
    return list(_held or ())


def release() -> list[Message]:
    """What was held. Later warnings are not."""
    global _held
    messages, _held = held(), None
    return messages
