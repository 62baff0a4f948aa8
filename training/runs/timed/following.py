"""The pictures of a run that goes on: the folder may have changed since, and the converted set may be lost."""

import contextlib
from pathlib import Path

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from dnnlib.shell import shell_line
from training.data.convert.report import describe_changes
from training.data.dataset import open_dataset
from training.data.listing import user_path
from training.recipes.registry import recipe_class
from training.runs.timed.command import Choice, Command
from training.runs.timed.pictures import Pictures, is_converted, is_intact
from training.runs.timed.record import SavedRun


def follow(command: Command, run: SavedRun, scratch: Path, must_be_current: bool) -> Choice:
    """Gives --data, if the run needs it.

    Changed pictures need --accept-data. Without it, the run keeps its converted set, unless `must_be_current`.
    """
    request, model, asked, known = command.request, run.model, run.asked, Path(run.state.record.data.path)
    size, cond = (model.shape.width, model.shape.height), model.settings["data.cond"]
    if recipe_class(model.recipe).layout != "pictures":
        return Choice({})

    def read(data: str) -> Pictures:
        return Pictures(data, asked | command.picture_flags, cond, command.outdir, scratch, request.dry_run)

    was_converted = is_converted(known) and "data" in asked
    source = request.data or (asked["data"] if was_converted else str(known))
    if is_converted(source) or (not was_converted and not command.picture_flags and _is_data_set(source, size)):
        # Planning compares it with the run's. Its pictures are read only if the run may grow.
        flags = {"data": source} if request.data else {}
        return Choice(flags, pictures=read(source) if must_be_current and not is_converted(source) else None)

    kept = next((path for path in (known, command.outdir / known.name) if was_converted and is_intact(path)), None)
    try:
        if not user_path(source).exists():
            raise SteadyGANError(f"The run's pictures are no longer at {source}. Say where they are with --data.")
        pictures = read(source)
        current = pictures.at(size, model.shape.channels)
    except SteadyGANError as error:
        if kept is None or request.accept_data or (request.data and must_be_current):
            raise
        warn(f"the run goes on with {kept}, as it was converted. {error}")
        return Choice({"data": str(kept)})

    changes = describe_changes(kept, current.path) if kept and kept != Path(current.path) else ""
    if changes and not request.accept_data:
        text = f"{source} has changed since this run converted it: {changes}. To follow that, add --accept-data."
        if must_be_current:
            raise SteadyGANError(f"{text} To keep the earlier pictures, give {shell_line([f'--data={kept}'])}.")
        warn(f"{text} The run goes on with the earlier pictures.")
        return Choice({"data": str(kept)})
    current.announce()
    if kept and not changes:  # a copied folder has other dates, and so a set of another name
        return Choice({"data": str(kept)}, current.summary, pictures=pictures)
    notes = [f"{source} has changed: {changes}."] if changes else []
    return Choice({"data": current.path}, current.summary, notes, conversion=current.conversion, pictures=pictures)


def _is_data_set(path: str, size: tuple[int, int]) -> bool:
    with contextlib.suppress(SteadyGANError):
        shape = open_dataset(user_path(path), labels=False).shape
        return (shape.width, shape.height) == size
    return False
