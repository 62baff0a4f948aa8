"""The pictures that `--time` is given, and the data sets that it keeps of them in --outdir.

A set's name says all that decides its content, so one that exists is used again. What its conversion said stays
beside it, in a JSON file, for the logs of later runs. When a run goes on, its folder of pictures may have changed
since, and its set may be lost.
"""

import contextlib
import json
import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from dnnlib.errors import SteadyGANError
from dnnlib.files import write_text
from dnnlib.log import silenced, warn
from dnnlib.settings import Settings
from dnnlib.shell import shell_line
from training.data.archives import DAMAGE, stamp_of
from training.data.convert.found import Found, data_set_at, survey
from training.data.convert.report import describe_changes, describe_counts, describe_fitting, summarise
from training.data.convert.tool import convert
from training.data.geometry import Size
from training.data.listing import user_path
from training.engine.logs import show
from training.recipes.registry import recipe_class
from training.runs.timed.command import Command
from training.runs.timed.record import SavedRun, is_converted


def with_data(command: Command, found: Found, size: Size, least_channels: int = 1) -> Command:
    """The pictures are converted only if they must be, and in a dry run only into the scratch folder."""
    channels = max(found.channels, least_channels)
    if channels == found.channels and (dataset := found.as_data_set(size)):
        summary = [describe_counts(len(dataset), Counter()), describe_fitting(None, []), *summarise(dataset)]
        return replace(command, found=found, summary=[*command.summary, *summary]).with_flags(data=str(found.path))
    conversion = found.conversion(size, channels, command.outdir)
    path = Path(conversion.dest)
    if not ((said := _read_report(path)) and _is_intact(path)):
        again = f", since {path} is damaged" if path.exists() and not _is_intact(path) else ""
        show(f"Converting {found.path} to {size[0]}x{size[1]}{again}.")
        path = command.scratch / path.name if command.request.dry_run else path
        with silenced():  # with force, since another command may be making the very same file
            report = convert(replace(conversion, dest=str(path), force=True))
        said = {"summary": report.summary, "warnings": report.warnings, "stamp": stamp_of(path)}
        write_text(path.with_suffix(".json"), json.dumps(said, indent=2) + "\n")
    command = replace(command, found=found, conversion=conversion, warnings=said["warnings"])
    return replace(command, summary=[*command.summary, *said["summary"]]).with_flags(data=str(path))


def follow(command: Command, run: SavedRun, must_be_current: bool) -> Command:
    """With --data, if the run needs it.

    Changed pictures need --accept-data. Without it, the run keeps its converted set, unless `must_be_current`.
    """
    request, model, asked, known = command.request, run.model, run.asked, Path(run.state.record.data.path)
    if recipe_class(model.recipe).layout != "pictures":
        return command
    was_converted = is_converted(known) and "data" in asked
    source = request.data or (asked["data"] if was_converted else str(known))

    def read() -> Found:
        return survey(source, asked | command.picture_flags, command.scratch, model.settings["data.cond"])

    # Planning compares a data set with the run's. Its pictures are read only if the run may grow.
    if is_converted(source):
        return command
    if not was_converted and not command.picture_flags and data_set_at(source, model.shape.size):
        return replace(command, found=read()) if must_be_current else command

    kept = next((path for path in (known, command.outdir / known.name) if was_converted and _is_intact(path)), None)
    try:
        if not user_path(source).exists():
            raise SteadyGANError(f"The run's pictures are no longer at {source}. Say where they are with --data.")
        current = with_data(command, read(), model.shape.size, model.shape.channels)
    except SteadyGANError as error:
        if kept is None or request.accept_data or (request.data and must_be_current):
            raise
        warn(f"the run goes on with {kept}, as it was converted. {error}")
        return command.with_flags(data=str(kept))

    if kept is None:
        return current
    changes = "" if str(kept) == current.request.data else describe_changes(kept, current.plain["data"])
    if not changes:  # a copied folder has other dates, and so a set of another name
        return replace(current, conversion=None).with_flags(data=str(kept))
    if request.accept_data:
        return current.noting(f"{source} has changed: {changes}.")
    text = f"{source} has changed since this run converted it: {changes}. To follow that, add --accept-data."
    if must_be_current:
        raise SteadyGANError(f"{text} To keep the earlier pictures, give {shell_line([f'--data={kept}'])}.")
    warn(f"{text} The run goes on with the earlier pictures.")
    return command.with_flags(data=str(kept))


def _is_intact(path: Path) -> bool:
    """A set is read through only if something has touched it since it was made."""
    with contextlib.suppress(OSError, ValueError, RuntimeError, *DAMAGE):
        if _read_report(path).get("stamp") == stamp_of(path):
            return True
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    return False


def _read_report(path: Path) -> Settings:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        said = json.loads(path.with_suffix(".json").read_bytes())
        return {key: said[key] for key in ("summary", "warnings", "stamp")}
    return {}
