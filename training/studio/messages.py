"""What the page sends."""

from dataclasses import dataclass
from typing import Annotated, Literal

from dnnlib.options import Option
from training.inference.edit.spec import PictureSpec, Record
from training.inference.edit.work import Favourite, TimelineSpec
from training.inference.options import Name
from training.inference.project.options import Space


@dataclass(frozen=True)
class PagesWork(Record):
    """The part of the work that the page changes. The rest names files, and only the server adds to that."""

    snapshot: str | None
    picture: PictureSpec
    favourites: tuple[Favourite, ...]
    timeline: TimelineSpec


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
    suffix: Literal["mp4", "webp", "gif"] = "mp4"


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
