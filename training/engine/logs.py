"""What a run tells: the terminal, `log.txt`, `stats.jsonl`, TensorBoard and the trace."""

import contextlib
import io
import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

from tqdm import tqdm

from dnnlib import log
from dnnlib.errors import SteadyGANError, describe_os_error
from dnnlib.files import once_released, write_text
from training.engine.policy import Policy
from training.engine.snapshot import MALFORMED
from training.engine.statistics import Summary

T = TypeVar("T")
Record = dict[str, Any]  # a line of JSON
LOG_FILE, STATS_FILE = "log.txt", "stats.jsonl"
CONTINUED = "    "  # in the log, before the further lines of a warning
_BAR = "{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} images, {remaining} left"


def format_duration(seconds: float) -> str:
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours:02d}h {minutes:02d}m"
    if hours:
        return f"{hours}h {minutes:02d}m {whole_seconds:02d}s"
    return f"{minutes}m {whole_seconds:02d}s" if minutes else f"{whole_seconds}s"


def tick_line(summary: Summary, in_line: Iterable[str]) -> str:
    def mean(name: str) -> float:
        return summary[name]["mean"]

    fields = [
        f"tick {int(mean('Progress/tick')):<5d}",
        f"kimg {mean('Progress/kimg'):<8.{1 if round(mean('Progress/kimg') * 1000) >= 10_000 else 3}f}",
    ]
    if "Timing/total_sec" in summary:
        fields.append(f"time {format_duration(mean('Timing/total_sec')):<12}")
    for label, name, layout in (
        ("sec/tick", "Timing/sec_per_tick", "<7.1f"),
        ("sec/kimg", "Timing/sec_per_kimg", "<7.2f"),
        ("maintenance", "Timing/maintenance_sec", "<6.1f"),
        ("cpumem", "Resources/cpu_mem_gb", "<6.2f"),
        ("gpumem", "Resources/peak_gpu_mem_gb", "<6.2f"),
        ("reserved", "Resources/peak_gpu_mem_reserved_gb", "<6.2f"),
        *((name.rpartition("/")[2], name, ".3f") for name in in_line),
    ):
        if name in summary:
            fields.append(f"{label} {mean(name):{layout}}")
    return " ".join(fields)


class _Withheld(io.TextIOBase):
    """Stands in for stdout while a run that may not print trains, so that a stray `print` gives nothing away."""

    def __init__(self) -> None:
        self.terminal = sys.stdout

    def write(self, text: str) -> int:
        return len(text)


def public_output() -> contextlib.AbstractContextManager[Any]:
    """What is printed or warned of inside reaches the terminal, whatever the run's policy."""
    if isinstance(sys.stdout, _Withheld):
        return contextlib.redirect_stdout(sys.stdout.terminal)
    return contextlib.nullcontext()


def show(text: str) -> None:
    log.write_line(text, sys.stdout)


def append_lines(path: Path, lines: Iterable[str]) -> None:
    try:
        with once_released(lambda: path.open("a", encoding="utf-8", errors="backslashreplace")) as file:
            file.writelines(f"{line}\n" for line in lines)
    except OSError as error:
        error.filename = str(path)
        raise SteadyGANError(f"Cannot write {describe_os_error(error)}") from None


def keep_lines(path: Path, wanted: Callable[[str], bool]) -> None:
    if path.is_file():
        text = once_released(lambda: path.read_text(encoding="utf-8", errors="replace"))
        kept = "".join(f"{line}\n" for line in text.splitlines() if wanted(line))
        if kept != text:
            write_text(path, kept)


def keep_records(path: Path, wanted: Callable[[Record], bool]) -> None:
    """In a file of JSON lines. A line that a kill has cut short goes too."""

    def is_wanted(line: str) -> bool:
        with contextlib.suppress(*MALFORMED):
            return wanted(json.loads(line))
        return False

    keep_lines(path, is_wanted)


class GrowingFile(Generic[T]):
    """A file of JSON lines, which `add` gathers in a collection. Reading again costs only what is new."""

    def __init__(self, path: Path, empty: Callable[[], T], add: Callable[[T, Record], None]) -> None:
        self._path, self._empty, self._add = path, empty, add
        self._offset, self._last_line, self._gathered = 0, b"", empty()

    def read(self) -> T:
        """Without damaged lines, and without those that were taken back, as a resumed run does."""
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._offset - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:
                self._offset, self._last_line, self._gathered = file.seek(0), b"", self._empty()
            for line in file:
                try:
                    self._add(self._gathered, {**json.loads(line)})
                except MALFORMED:
                    if not line.endswith(b"\n"):  # it is still being written
                        break
                self._offset, self._last_line = self._offset + len(line), line
        return self._gathered


class Logs:
    """All of it passes the run's policy. With no folder, as on all but the main process, it is silent."""

    def __init__(self, folder: Path | None, policy: Policy) -> None:
        self.folder, self.policy = folder, policy
        self.latest: dict[str, float] = {}  # the last tick's means, and the metrics since
        self._bar: tqdm[Any] | None = None
        self._tensorboard: Any = None

    @contextlib.contextmanager
    def training(self, next_tick: int, images: int, total_images: int) -> Iterator[None]:
        """Open for the length of the training. Forgets the ticks that a resumed run is about to repeat.

        The log gets the warnings that were held for it, and all that are raised inside.
        """
        with contextlib.ExitStack() as stack:
            if not self.policy.allows("printed text"):
                stack.enter_context(contextlib.redirect_stdout(_Withheld()))  # type: ignore[type-var]
                stack.enter_context(log.only(lambda message: message.public or not isinstance(sys.stdout, _Withheld)))
            if self.folder is not None:
                keep_records(self.folder / STATS_FILE, lambda record: record["Progress/tick"]["mean"] < next_tick)
                keep_lines(
                    self.folder / LOG_FILE,
                    lambda line: not (match := re.match(r"tick (\d+) ", line)) or int(match[1]) < next_tick,
                )
                for message in log.release():
                    self._keep(message)
                stack.enter_context(log.listening(self._keep))
                if self.policy.allows("times"):  # TensorBoard stamps each value, and the bar shows the speed
                    self._open_displays(stack, images, total_images)
            yield

    def _keep(self, warning: log.Message) -> None:
        if self.folder is not None and (warning.public or self.policy.allows("log lines")):
            with contextlib.suppress(SteadyGANError):  # on a full disk, the next line of the log says so
                append_lines(self.folder / LOG_FILE, [log.PREFIX + warning.text.replace("\n", "\n" + CONTINUED)])

    def _open_displays(self, stack: contextlib.ExitStack, images: int, total_images: int) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter

            writer = SummaryWriter(str(self.folder), purge_step=images // 1000 + 1 if images else None)
            self._tensorboard = stack.enter_context(writer)
        except ImportError:
            pass
        except UnicodeEncodeError:
            log.warn("TensorBoard cannot write under a path that is not UTF-8. stats.jsonl has the same figures.")
        if sys.stdout and not sys.stdout.closed and sys.stdout.isatty():
            bar = tqdm(
                total=total_images, initial=images, file=sys.stdout, bar_format=_BAR, smoothing=0.02, leave=False
            )
            self._bar = stack.enter_context(bar)

    def say(self, text: str, *, public: bool = False) -> None:
        """To the terminal and `log.txt`. `public` declares that neither the text nor its presence follows the data."""
        if self.folder is not None and (public or self.policy.allows("log lines")):
            with public_output():
                show(text)
            append_lines(self.folder / LOG_FILE, [text])

    def advance(self, images: int) -> None:
        if self._bar is not None:
            self._bar.update(min(images, self._bar.total or 0) - self._bar.n)

    def tick(self, summary: Summary, in_line: Iterable[str], images: int) -> None:
        """`in_line` names the statistics that the tick's line shows beside the usual ones."""
        if self.folder is not None:
            summary = {name: entry for name, entry in summary.items() if self.policy.allows(name)}
            self.say(tick_line(summary, in_line), public=True)
            stamp = {"timestamp": time.time()} if self.policy.allows("times") else {}
            append_lines(self.folder / STATS_FILE, [json.dumps({**summary, **stamp})])
            self.latest = {}
            self.scalars({name: entry["mean"] for name, entry in summary.items()}, images)

    def scalars(self, values: Mapping[str, float], images: int) -> None:
        values = {name: value for name, value in values.items() if self.policy.allows(name)}
        self.latest |= values
        if self._tensorboard is not None:
            for name, value in values.items():
                self._tensorboard.add_scalar(name, value, images // 1000)
            self._tensorboard.flush()
