"""From a picture, its controls and their signals, to what each frame shows. It draws nothing, and has no clock."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from training.inference.edit.spec import Edit, PictureSpec, Record
from training.inference.edit.work import FASTEST, Control, LiveSpec, Scene
from training.inference.options import Fit, Size

MOST_SOURCES = 4096  # a sender may invent addresses without end
_MOST_FADING = 4  # each costs a pass through the mapping
_FARTHEST = 100_000  # seeds of wandering, after which it starts over; a drag has a limit


@dataclass(frozen=True)
class Part(Record):
    picture: PictureSpec
    snapshot: str
    weight: float = 1.0


@dataclass(frozen=True)
class Moment(Record):
    """A frame is a blend of pictures, whose weights add up to 1."""

    parts: tuple[Part, ...]

    def on_canvas(self, size: Size | None, fit: Fit | None) -> "Moment":
        return Moment(tuple(replace(part, picture=replace(part.picture, size=size, fit=fit)) for part in self.parts))


@dataclass
class _Track:
    picture: PictureSpec
    snapshot: str
    travelled: float = 0.0
    faded_in: float = 0.0  # from 0 to 1, over the tracks before it

    @property
    def drag(self) -> tuple[float, float]:
        """A drag's blend bends at each whole number, so x and y take turns, and each crosses those at rest."""
        x, y = self.picture.drag
        return round(x + _stairs(self.travelled), 5), round(y + _stairs(max(self.travelled - 0.5, 0)), 5)


def _stairs(t: float) -> float:
    whole, part = divmod(t, 1)
    return whole + part * part * (3 - 2 * part)


class Performance:
    def __init__(self, classes: Sequence[str], truncates: bool, directions: Callable[[], Collection[str]]) -> None:
        self._classes, self._truncates, self._directions = classes, truncates, directions
        self.live = LiveSpec()
        self.signals: dict[str, float] = {}  # each from 0 to 1
        self._smoothed: dict[tuple[str, float], float] = {}
        self._tracks: list[_Track] = []

    @property
    def picture(self) -> PictureSpec:
        """Where the wandering has led, without what the controls do to it."""
        return replace(self._tracks[-1].picture, drag=self._tracks[-1].drag)

    def show(self, picture: PictureSpec, snapshot: str, live: LiveSpec, afresh: bool = False) -> None:
        """A slider acts at once. What would be a jump fades in, and another seed also wanders from its own start."""
        self.live, last = live, self._tracks[-1] if self._tracks else None
        if last is None:
            self._tracks = [_Track(picture, snapshot, faded_in=1)]
        elif afresh or (picture.seed, picture.projection) != (last.picture.seed, last.picture.projection):
            self._tracks.append(_Track(picture, snapshot))
        elif (picture.label, snapshot) != (last.picture.label, last.snapshot):
            self._tracks.append(_Track(picture, snapshot, last.travelled))
        else:
            last.picture = picture
        if len(self._tracks) > _MOST_FADING:
            del self._tracks[min(range(1, _MOST_FADING), key=self._weights().__getitem__)]

    def hear(self, source: str, value: float) -> Scene | None:
        """Gives the scene that this calls up, if it has just risen through one half."""
        before = self.signals.pop(source, 0.0)
        self.signals[source] = value
        if len(self.signals) > MOST_SOURCES:
            del self.signals[next(iter(self.signals))]
        if not before < 0.5 <= value:
            return None
        names = [each.name for each in self.live.controls if (each.source, each.target) == (source, "scene")]
        return next((scene for scene in self.live.scenes if scene.name in names), None)

    def step(self, seconds: float) -> Moment:
        values = self._values(seconds)
        speed = next((value for control, value in reversed(values) if control.target == "speed"), self.live.speed)
        for track in self._tracks:
            track.travelled = (track.travelled + min(max(speed, 0), FASTEST) * seconds) % _FARTHEST
            track.faded_in = min(track.faded_in + seconds / self.live.fade, 1) if self.live.fade else 1
        del self._tracks[: max(index for index, track in enumerate(self._tracks) if track.faded_in == 1)]
        parts = []
        for track, weight in zip(self._tracks, self._weights(), strict=True):
            picture = replace(track.picture, drag=track.drag)
            for driven, share in self._driven(picture, values):
                parts.append(Part(driven, track.snapshot, round(weight * share, 5)))
        return Moment(tuple(part for part in parts if part.weight)).on_canvas(picture.size, picture.fit)

    def _weights(self) -> list[float]:
        weights: list[float] = []
        for track in self._tracks:
            share = _stairs(track.faded_in)
            weights = [*(weight * (1 - share) for weight in weights), share]
        return weights

    def _values(self, seconds: float) -> list[tuple[Control, float]]:
        """A control whose source has not been heard leaves the picture alone."""
        heard, smoothed = [each for each in self.live.controls if each.source in self.signals], {}
        for source, smoothing in {(each.source, each.smoothing) for each in heard}:
            signal = self.signals[source]
            lag = self._smoothed.get((source, smoothing), signal) - signal
            smoothed[source, smoothing] = signal + (lag * math.exp(-seconds / smoothing) if smoothing else 0)
        self._smoothed = smoothed
        return [(c, round(c.low + (c.high - c.low) * smoothed[c.source, c.smoothing], 4)) for c in heard]

    def _driven(self, picture: PictureSpec, values: list[tuple[Control, float]]) -> list[tuple[PictureSpec, float]]:
        """With its weight. Between two classes there are two."""
        position = None
        for control, value in values:
            if control.target == "truncation" and self._truncates:
                picture = replace(picture, trunc=value)
            elif control.target == "direction" and control.name in self._directions():
                own = next((edit for edit in picture.edits if edit.direction == control.name), Edit(control.name, 0))
                others = (edit for edit in picture.edits if edit is not own)
                picture = replace(picture, edits=(*others, replace(own, amount=value)))
            elif control.bend:
                still = control.bend.with_amount(control.bend.neutral)
                rest = (bend for bend in picture.bends if bend.with_amount(bend.neutral) != still)
                picture = replace(picture, bends=(*rest, still.with_amount(value)))
            elif control.target == "class" and self._classes:
                position = min(max(value, 0), len(self._classes) - 1)
        if position is None:
            return [(picture, 1.0)]
        shares = {math.ceil(position): position % 1, math.floor(position): 1 - position % 1}
        return [(replace(picture, label=self._classes[index]), share) for index, share in shares.items()]
