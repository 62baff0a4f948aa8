"""What the page sends."""

from dataclasses import dataclass
from typing import Annotated, Literal

from dnnlib.options import Option
from training.inference.edit.spec import PictureSpec, Record
from training.inference.edit.work import Favourite, LiveSpec, TimelineSpec
from training.inference.options import Fit, Name, Size
from training.inference.project.options import Space

Suffix = Literal["mp4", "mov", "webp", "gif"]


@dataclass(frozen=True)
class PagesWork(Record):
    """The part of the work that the page changes. The rest names files, and only the server adds to that."""

    snapshot: str | None
    picture: PictureSpec
    favourites: tuple[Favourite, ...]
    timeline: TimelineSpec
    live: LiveSpec | None = None


@dataclass(frozen=True)
class Sync(Record):
    revision: int  # the last that the page has seen
    work: PagesWork | None = None


@dataclass(frozen=True)
class AtSnapshot(Record):
    snapshot: str | None = None


@dataclass(frozen=True, kw_only=True)
class AskPicture(AtSnapshot):
    picture: PictureSpec
    use: Literal["live", "thumbnail", "download"] = "live"
    page: str = ""


@dataclass(frozen=True, kw_only=True)
class AskFrame(AtSnapshot):
    timeline: TimelineSpec
    frame: int
    page: str = ""


@dataclass(frozen=True, kw_only=True)
class AskFilm(AtSnapshot):
    timeline: TimelineSpec
    suffix: Suffix = "mp4"


@dataclass(frozen=True)
class AskRecordedFilm(Record):
    recording: str
    suffix: Suffix = "mp4"
    size: Size | None = None
    fit: Fit | None = None


@dataclass(frozen=True, kw_only=True)
class AskDirections(AtSnapshot):
    method: Literal["pca", "sefa", "sets"]
    name: str = ""
    start: tuple[PictureSpec, ...] = ()
    end: tuple[PictureSpec, ...] = ()


@dataclass(frozen=True, kw_only=True)
class AskProjection(AtSnapshot):
    name: Name
    steps: Annotated[int, Option(low=1, high=100_000)] = 300
    space: Space = "w"
    label: str | None = None


@dataclass(frozen=True, kw_only=True)
class Look(AtSnapshot):
    picture: PictureSpec
    live: LiveSpec
    afresh: bool = False  # fade to it, as to a scene


@dataclass(frozen=True)
class Signal(Record):
    source: Name
    value: Annotated[float, Option(low=0, high=1)]


@dataclass(frozen=True)
class Cue(Record):
    """What a page says during a performance. Sound comes apart from this, as bytes."""

    shown: bool = False  # a frame, so it can take another
    look: Look | None = None
    signal: Signal | None = None
    microphone: Literal[0] | Annotated[int, Option(low=8000, high=384_000)] | None = None  # samples a second; 0 for off
    record: bool | None = None


@dataclass(frozen=True)
class InProject(Record):
    project: int


@dataclass(frozen=True)
class ProjectPicture(InProject):
    name: Name


@dataclass(frozen=True)
class AskTraining(InProject):
    minutes: Annotated[float, Option(low=0.25, high=7 * 24 * 60)]
