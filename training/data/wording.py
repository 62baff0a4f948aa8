"""Pieces of the messages about pictures and data sets."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from dnnlib import log
from dnnlib.errors import SteadyGANError
from dnnlib.shell import shell_line

Item = TypeVar("Item")
_SCRIPTS = {"dataset": "dataset_tool.py", "train": "train.py"}


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def printable(text: str) -> str:
    """File names may hold control characters, and bytes that are not text."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def listed(lines: Sequence[str], most: int = 20) -> str:
    """Indented lines, to follow a colon."""
    shown = [printable(line) for line in lines[:most]]
    if len(lines) > most:
        shown.append(f"... and {len(lines) - most:,} more")
    return "".join(f"\n  {line}" for line in shown)


def tally(counts: Counter[str], most: int = 8, by_count: bool = True) -> str:
    pairs = counts.most_common(most) if by_count else list(counts.items())[:most]
    shown = [f"{printable(name)} ({count:,})" for name, count in pairs]
    return ", ".join(shown + ([f"and {len(counts) - most:,} more"] if len(counts) > most else []))


@contextlib.contextmanager
def collected_warnings(show: bool = False) -> Iterator[list[str]]:
    """Each different warning, once. Those that were not shown are shown after all if an error follows."""
    texts: list[str] = []

    def collect(message: log.Message) -> bool:
        if is_new := message.text not in texts:
            texts.append(message.text)
        return show and is_new

    try:
        with log.only(collect):
            yield texts
    except SteadyGANError:
        for text in () if show else texts:
            log.warn(text)
        raise


def command_line(subcommand: str, flags: Iterable[str]) -> str:
    """Spelled the way the user starts our programs: an installed package has no scripts."""
    running = Path(sys.argv[0] if sys.argv else "")
    if running.name in _SCRIPTS.values():
        return shell_line(["python", str(running.with_name(_SCRIPTS[subcommand])), *flags])
    return shell_line(["steadygan", subcommand, *flags])


def with_progress(
    title: str | None, items: Iterable[Item], total: int | None = None, unit: str = " pictures"
) -> Iterable[Item]:
    """Shown only on a terminal, and only when the work takes a while."""
    return tqdm(items, desc=title, total=total, unit=unit, unit_scale=True, delay=1, leave=False, disable=None)
