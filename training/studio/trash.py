"""Deleting, with a way back. What another entry still needs is never removed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from dnnlib.errors import SteadyGANError
from dnnlib.files import remove
from training.inference.edit.direction_files import write_directions
from training.inference.edit.pose import file_within
from training.inference.edit.spec import PictureSpec
from training.inference.edit.work import Deleted, Recording, Work, read_work
from training.studio.live.recording import read_moments, sound_of
from training.studio.workspace import Workspace, chosen, snapshots_needed

_OWN_DIRECTIONS = re.compile(r"(pca|sefa|direction)-\d+\.npz")


def delete(space: Workspace, entry: Deleted) -> None:
    work = space.work
    names = {
        "film": [each.file for each in work.films],
        "photograph": [each.styles for each in work.projections],
        "direction": list(space.directions),
        "recording": [each.file for each in work.recordings],
    }
    if entry.name not in names[entry.kind]:
        raise SteadyGANError(f"The studio has no {entry.kind} {entry.name!r:.80}.")
    space.change(lambda work: {"trash": tuple(dict.fromkeys((*work.trash, entry)))})


def restore(space: Workspace, entry: Deleted) -> None:
    if entry not in space.work.trash:
        raise SteadyGANError(f"{entry.name!r:.80} is not in the trash. It has been restored, or the trash emptied.")
    space.change(lambda work: {"trash": tuple(each for each in work.trash if each != entry)})


def empty(space: Workspace) -> None:
    """Also removes the kept generators that nothing needs. Files go last, so that a failure leaves no dead entry."""
    with space.lock:
        before = space.work
        films = tuple(each for each in before.films if Deleted("film", each.file) not in before.trash)
        recordings = tuple(each for each in before.recordings if Deleted("recording", each.file) not in before.trash)
        recorded = set(_recorded(space, recordings))
        going = set(before.trash) - set(_in_use(space, replace(before, films=films))) - recorded
        projections = tuple(each for each in before.projections if Deleted("photograph", each.styles) not in going)
        left = {name: file for name, file in space.file_of.items() if Deleted("direction", name) not in going}
        # A file that its owner listed by hand is never rewritten, so it stays whole until all of it can go.
        whole = {file for file in left.values() if not _OWN_DIRECTIONS.fullmatch(file)}
        left |= {name: file for name, file in space.file_of.items() if file in whole}
        changed = {file for name, file in space.file_of.items() if name not in left}
        emptied = changed - set(left.values())
        going -= {Deleted("direction", name) for name in left}
        for file in changed - emptied:
            write_directions(space.folder / file, {name: space.directions[name] for name in left if left[name] == file})
        fields: dict = {
            "films": films,
            "recordings": recordings,
            "projections": projections,
            "directions": tuple(file for file in before.directions if file not in emptied),
            "origins": tuple(each for each in before.origins if each.file not in emptied),
            "trash": tuple(each for each in before.trash if each not in going),
        }
        needed = snapshots_needed(replace(before, **fields)) | {before.snapshot} | recorded
        space.change(lambda _: fields | {"generators": tuple(g for g in before.generators if g.snapshot in needed)})
        space.directions, space.file_of = {name: space.directions[name] for name in left}, left
        for file in _files(before) - _files(space.work):
            remove(file_within(space.folder, file))


def _files(work: Work) -> set[str]:
    files = {*work.directions, *(each.file for each in work.generators)}
    files |= {file for each in work.projections for file in (each.styles, each.target)}
    files |= {file for each in work.recordings for file in (each.file, str(sound_of(Path(each.file))))}
    return files | {file for each in work.films for file in (each.file, _timeline_of(each.file))}


def _timeline_of(film: str) -> str:
    return f"{film.rpartition('.')[0]}.json"


def _in_use(space: Workspace, work: Work) -> Iterator[Deleted]:
    pictures: list[PictureSpec] = [work.picture, *(each.picture for each in chosen(work))]
    for film in work.films:  # its command reads them
        if (path := file_within(space.folder, _timeline_of(film.file))).is_file():
            copy = read_work(path)
            pictures += (own := [each.picture for each in copy.timeline.keyframes])
            # With any edit, it opens every file that it lists, so none of those may go.
            if read := {space.file_of.get(edit.direction) for picture in own for edit in picture.edits}:
                idle = set(copy.directions) - read
                yield from (Deleted("direction", name) for name, file in space.file_of.items() if file in idle)
    yield from (Deleted("direction", each.name) for each in work.live.controls if each.target == "direction")
    for picture in pictures:
        yield from _used_by(picture)


def _recorded(space: Workspace, recordings: Iterable[Recording]) -> Iterator[Deleted | str]:
    """What their moments use, snapshots included."""
    for recording in recordings:
        if (path := file_within(space.folder, recording.file)).is_file():
            for part in (part for moment in read_moments(path) for part in moment.parts):
                yield part.snapshot
                yield from _used_by(part.picture)


def _used_by(picture: PictureSpec) -> Iterator[Deleted]:
    yield Deleted("photograph", picture.projection or "")
    yield from (Deleted("direction", edit.direction) for edit in picture.edits)
