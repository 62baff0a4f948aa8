"""Writing the page, during a run or afterwards: one file with its style, its script, and the runs as JSON."""

import base64
import functools
import hashlib
import html
import json
import os
import time
from collections.abc import Sequence
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import quote

from pydantic import TypeAdapter

from dnnlib.errors import SteadyGANError
from dnnlib.files import write_text
from dnnlib.log import PREFIX, warn, warning_instead
from dnnlib.shell import shell_line
from training.engine.folder import OPTIONS_FILE, numbered_folders, takes_results
from training.engine.loop import Observer, Run
from training.inference.load import BEST
from training.inference.outputs import check_outputs
from training.recipes.plugins import plugin_file
from training.report.charts import facts_of, sections_of, settings_of, short_name
from training.report.diagnosis import diagnose
from training.report.gallery import MOST_GRIDS, WITHOUT_A_SET, Grid, grids_until, spread
from training.report.paths import relative, without_folders
from training.report.reader import KIMG, RunReader, RunView
from training.report.summary import memorisation, summarise

REPORT_FILE = "report.html"
_SIGNATURE = b'<meta name="generator" content="SteadyGAN">'
_DATA_START = '<script id="data" type="application/json">'
# A page costs more the more ticks it shows. So that quick ticks stay quick, it may lag by this much of a run,
# but in a run that may look at the clock, not by this long.
_LAG_SHARE, _LAG_SECONDS = 0.01, 10.0
COMPARISON_FILE = "comparison.html"
_MOST_WARNINGS = 100
_GRIDS = TypeAdapter(list[Grid])


def write_page(runs: Sequence[RunView], path: Path) -> None:
    most_grids = max(2, 3 * MOST_GRIDS // sum(1 + bool(run.held_out) for run in runs))  # they share the page's size
    data = {
        "runs": [_run_data(run, short_name(runs, number), most_grids, path) for number, run in enumerate(runs)],
        "sections": sections_of(runs),
        "settings": settings_of(runs),
    }
    style, script = _asset("page.css"), _asset("chart.js") + _asset("page.js")
    digests = f"style-src {_digest(style)}; script-src {_digest(script)}"
    page = Template(_asset("page.html")).substitute(
        title=html.escape(runs[0].name if len(runs) == 1 else f"{len(runs)} runs compared"),
        policy=f"default-src 'none'; img-src data: file: 'self'; {digests}",
        style=style,
        script=script,
        # With no "<" in it, no text can end the element that holds it.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )
    write_text(path, page)


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE in file.read(512)


def read_data(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8").partition(_DATA_START)[2].partition("</script>")[0])


def remembered_grids(folder: Path) -> list[Grid]:
    """Those in the folder's last report, which saves a resumed run from decoding them again."""
    try:
        (run,) = read_data(folder / REPORT_FILE)["runs"]
        best = (run.get("best") or {}).get("grid")
        return _GRIDS.validate_python(filter(None, [run["reals"], *run["fakes"], *run["held_out"], best]))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []


def _run_data(run: RunView, label: str, most_grids: int, page: Path) -> dict[str, Any]:
    total, kimg, place = run.number("total_kimg"), run.latest(KIMG) or 0, relative(run.folder, page.parent)
    warnings = dict.fromkeys(line.removeprefix(PREFIX) for line in run.log if line.startswith(PREFIX))

    def listed(grids: Sequence[Grid]) -> list[dict[str, Any]]:
        return [asdict(grids[position]) for position in spread(len(grids), most_grids)]

    return {
        "name": run.name,
        "label": label,
        "link": quote(os.fsencode(place)),
        "description": str(run.options.get("desc") or ""),
        "done": min(1.0, kimg / total) if total else None,
        "summary": (summary := summarise(run)) and asdict(summary),
        "best": _best_of(run),
        "commands": _commands_of(run, place),
        "facts": facts_of(run),
        "findings": [asdict(finding) for finding in diagnose(run)],
        "warnings": [without_folders(text, run) for text in list(warnings)[-_MOST_WARNINGS:]],
        "reals": run.reals and asdict(run.reals),
        "fakes": listed(run.fakes),
        "held_out": listed(run.held_out),
        "files": [name for stem in ("fakes", "val") for _, name in grids_until(run.files, stem, kimg)],
    }


def _best_of(run: RunView) -> dict[str, Any] | None:
    """What the page leads with."""
    if run.best is None:
        return None
    score = f"{run.best.metric} ({run.best.direction})", f"{run.best.value:.4g}"
    facts = [("Best snapshot", f"{run.best.kimg:.10g} kimg"), score]
    return {"facts": facts, "file": run.best.snapshot.name, "grid": run.best_grid and asdict(run.best_grid)}


def _commands_of(run: RunView, place: str) -> list[tuple[str, str]]:
    """What each is for, and the command. `place` leads from the page's folder to the run's."""
    recipe, _, plugin = str(run.options.get("recipe", "")).partition("+")
    has_metrics = recipe not in (*WITHOUT_A_SET, "classifier") and takes_results(run.folder)

    def line(command: str, suffix: str, *flags: str) -> str:
        needed = [f"--plugin={Path(file).name}"] if (file := plugin_file(plugin)) else []
        return shell_line(["steadygan", command, f"--network={place}{suffix}", *needed, *flags])

    commands = []
    if run.best:
        labels = ["--class=0"] if run.number("shape.label_dim") else []
        commands.append(("To generate from it:", line("generate", BEST, *labels, "--seeds=0-63", "--outdir=out")))
        if has_metrics and run.best.kimg not in memorisation(run):
            purpose = "To see the training pictures that are nearest to its own:"
            commands.append((purpose, line("metrics", BEST, "--metrics=mem1k")))
    elif has_metrics and recipe:  # NVIDIA's folders name no recipe, and --all does not read them
        commands.append(("No snapshot has a score yet. To find the best:", line("metrics", "", "--all")))
        if not memorisation(run):
            purpose = "To see the training pictures that are nearest to the newest snapshot's:"
            commands.append((purpose, line("metrics", "", "--metrics=mem1k")))
    return commands


@functools.cache
def _asset(name: str) -> str:
    return (resources.files("training.report") / "assets" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


class ReportWriter(Observer):
    """Keeps a run's page up to date."""

    def __init__(self) -> None:
        self._reader: RunReader | None = None
        self._has_warned = False
        self._ticks = self._ticks_shown = 0
        self._written_at = 0.0

    def on_tick(self, run: Run) -> None:
        self._ticks += 1
        lags = self._ticks - self._ticks_shown >= self._ticks * _LAG_SHARE
        if lags or (run.logs.policy.allows("times") and time.monotonic() - self._written_at > _LAG_SECONDS):
            self._write(run)

    def on_end(self, run: Run) -> None:
        self._write(run)

    def _write(self, run: Run) -> None:
        self._ticks_shown, self._written_at = self._ticks, time.monotonic()
        try:
            self._reader = self._reader or RunReader(run.folder, remembered_grids(run.folder))
            write_page([self._reader.read()], run.folder / REPORT_FILE)
        except Exception as error:  # no report is worth a run
            if not self._has_warned:
                self._has_warned = True
                cause = str(error) if isinstance(error, SteadyGANError) else repr(error)
                warn(
                    f"{REPORT_FILE} was not updated; training goes on. {cause}", public=True
                )  # it reads only the folder


def write_report(paths: Sequence[Path], output: Path | None, force: bool = False) -> Path:
    folders = list(dict.fromkeys(folder.resolve() for path in paths for folder in _runs_at(path)))
    own = len(folders) == 1 and takes_results(folders[0])
    output = output or (folders[0] / REPORT_FILE if own else Path(COMPARISON_FILE))
    if output.is_dir():
        raise SteadyGANError(f"{output} is a folder. Give --output a file's name, such as {output / COMPARISON_FILE}.")
    check_outputs([output], is_page, force)
    runs = [read_run(folder) for folder in folders]
    output.parent.mkdir(parents=True, exist_ok=True)
    write_page(runs, output)
    return output


def read_run(folder: Path) -> RunView:
    return RunReader(folder, remembered_grids(folder)).read()


def summary_lines(folder: Path) -> list[str]:
    """How the run in `folder` went, for the terminal."""
    lines = []
    with warning_instead("the run cannot be summed up ({}).", public=True):  # it reads only the folder
        run = read_run(folder)
        for each in filter(None, [summarise(run), *diagnose(run)]):
            lines += [f"{each.title}. {each.evidence}", f"  What to do: {each.advice}"]
    return lines


def _runs_at(path: Path) -> list[Path]:
    """The run itself, or the runs in an --outdir."""
    if not path.is_dir():
        raise SteadyGANError(f"{path} {'is no folder' if path.exists() else 'does not exist'}. Name a run's folder.")
    for candidates in ([path], numbered_folders(path)):
        if runs := [folder for folder in candidates if (folder / OPTIONS_FILE).is_file()]:
            return runs
    raise SteadyGANError(f"{path} is no run and holds none: there is no {OPTIONS_FILE}.")
