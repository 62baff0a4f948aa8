"""The studio's file, as `docs/studio.md` specifies it."""

import dataclasses
import functools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import pydantic

from dnnlib.errors import SteadyGANError
from dnnlib.files import write_text
from dnnlib.options import Option, explained
from dnnlib.text import decode_text
from training.inference.edit.spec import Bend, PictureSpec, Record
from training.inference.options import Easing, Fps, Name

T = TypeVar("T")
WORK_FILE = "studio.json"
FORMAT = 1
LARGEST_FILE = 1 << 24
FASTEST = 10  # seeds a second, of a performance's wandering
_adapter: Callable[[Any], Any] = functools.cache(pydantic.TypeAdapter)  # each takes milliseconds to build
_KEPT = ("format", "seed", "seconds", "easing", "fps")  # written even at their defaults


@dataclass(frozen=True)
class Favourite(Record):
    picture: PictureSpec
    snapshot: str | None = None  # at which it was chosen


@dataclass(frozen=True)
class KeyframeSpec(Record):
    picture: PictureSpec
    seconds: Annotated[float, Option(low=0.01, high=600)] = 2.0  # until the next one
    snapshot: str | None = None


@dataclass(frozen=True)
class TimelineSpec(Record):
    keyframes: tuple[KeyframeSpec, ...] = ()
    easing: Easing = "spline"
    fps: Fps = 30


Speed = Annotated[float, Option(low=0, high=FASTEST)]
_Seconds = Annotated[float, Option(low=0, high=600)]
_Value = Annotated[float, Option(low=-1000, high=1000)]


@dataclass(frozen=True)
class Control(Record):
    """Lets a signal, which runs from 0 to 1, drive its target from `low` to `high`."""

    source: Name  # as in "mic bass", "midi 1 cc 7", "midi 1 note 60" or "osc /fader"
    target: Literal["speed", "truncation", "class", "direction", "bend", "scene"]
    name: str = ""  # of the direction or the scene
    low: _Value = 0.0
    high: _Value = 1.0
    smoothing: _Seconds = 0.0  # in which 63% of a change arrives
    bend: Bend | None = None  # whose amount is driven

    def __post_init__(self) -> None:
        if (self.target == "bend") != (self.bend is not None):
            raise ValueError('must have the key "bend" if its target is "bend", and only then')


@dataclass(frozen=True)
class Scene(Record):
    name: Name
    picture: PictureSpec
    speed: Speed = 0.0
    snapshot: str | None = None


@dataclass(frozen=True)
class LiveSpec(Record):
    speed: Speed = 0.25
    fade: _Seconds = 2.0
    fps: Fps = 30
    controls: tuple[Control, ...] = ()
    scenes: tuple[Scene, ...] = ()


@dataclass(frozen=True)
class Recording(Record):
    file: str
    fps: Fps


@dataclass(frozen=True)
class Projection(Record):
    name: str  # the photograph's
    styles: str
    target: str
    snapshot: str | None = None


@dataclass(frozen=True)
class RenderedFilm(Record):
    file: str
    command: str
    snapshot: str | None = None


@dataclass(frozen=True)
class Origin(Record):
    """The snapshot in which a file of directions was found."""

    file: str
    snapshot: str


@dataclass(frozen=True)
class KeptGenerator(Record):
    """A copy of a snapshot's generator, which outlasts the snapshot."""

    snapshot: str
    file: str
    checksum: str  # of the snapshot, since another run may have one of the same name


@dataclass(frozen=True)
class Deleted(Record):
    """It stays listed, and its files stay, until the trash is emptied."""

    kind: Literal["film", "photograph", "direction", "recording"]
    name: str  # a direction's own; otherwise its file's


@dataclass(frozen=True)
class Work(Record):
    """Files are named from the folder of this one."""

    format: int = FORMAT
    network: str = ""
    snapshot: str | None = None  # None: the newest
    picture: PictureSpec = field(default_factory=PictureSpec)
    favourites: tuple[Favourite, ...] = ()
    timeline: TimelineSpec = field(default_factory=TimelineSpec)
    directions: tuple[str, ...] = ()
    projections: tuple[Projection, ...] = ()
    films: tuple[RenderedFilm, ...] = ()
    live: LiveSpec = LiveSpec()
    recordings: tuple[Recording, ...] = ()
    origins: tuple[Origin, ...] = ()
    generators: tuple[KeptGenerator, ...] = ()
    trash: tuple[Deleted, ...] = ()


def parsed(kind: type[T], text: str | bytes) -> T:
    """JSON as one of these records."""
    try:
        return _adapter(kind).validate_json(text)
    except pydantic.ValidationError as error:
        place, problem = explained(error)
        raise SteadyGANError(f"{place[:200] or 'Its content'} {problem}.") from None


def read_work(path: Path) -> Work:
    if path.stat().st_size > LARGEST_FILE:
        raise SteadyGANError(f"{path} is over {LARGEST_FILE >> 20} MiB, the limit for a studio's file.")
    text = decode_text(path.read_bytes(), str(path)).text
    # Before the rest, which a later format may have changed.
    if (stated := re.search(r'"format"\s*:\s*(\d{1,9})', text)) and int(stated[1]) > FORMAT:
        raise SteadyGANError(f"{path} has format {stated[1]}, and this version reads {FORMAT}. Upgrade SteadyGAN.")
    try:
        work = parsed(Work, text)
        json.loads(text, object_pairs_hook=_refuse_repeated_keys)
    except SteadyGANError as error:
        raise SteadyGANError(f"Cannot read {path} as a studio's file. {error}") from None
    return work


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> None:
    """A parser takes the last, and the next save would drop the others."""
    keys = [key for key, _ in pairs]
    if repeated := next((key for key in keys if keys.count(key) > 1), None):
        raise SteadyGANError(f"The key {repeated} stands twice in one place. Merge the two.")


def write_work(path: Path, work: Work) -> None:
    text = json.dumps(_without_defaults(work), indent=2, ensure_ascii=False)
    text = re.sub(r"\[\n[-+.\deE,\s]+\]", lambda numbers: json.dumps(json.loads(numbers[0])), text)  # each on one line
    if len(text.encode(errors="backslashreplace")) > LARGEST_FILE:
        raise SteadyGANError(f"The work is over {LARGEST_FILE >> 20} MiB. Remove some favourites or keyframes.")
    write_text(path, text + "\n")


def json_line(record: Record) -> str:
    return json.dumps(_without_defaults(record), separators=(",", ":")) + "\n"


def _without_defaults(value: Any) -> Any:
    """So that a picture reads as what was done to it."""
    if isinstance(value, tuple):
        return [_without_defaults(item) for item in value]
    if not dataclasses.is_dataclass(value):
        return value
    pairs = ((each, getattr(value, each.name)) for each in dataclasses.fields(value))
    return {each.name: _without_defaults(item) for each, item in pairs if item != each.default or each.name in _KEPT}
