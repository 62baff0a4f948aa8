"""From values of more than 8 bits to 256 levels, on one scale for a whole set."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn

MAX_VALUE = 1e30  # beyond it lie only marks for "no data"
_LITTLE = 1 / 4  # of a range; 14 bits in 16 use just less
_SENSOR_WHITES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1)  # of what is stored in 16 bits
_INTEGER_WHITES = (255, 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1)


class Range(NamedTuple):
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:.10g},{self.high:.10g}"

    def in_words(self) -> str:
        return str(self).replace(",", " to ")


class Extent(NamedTuple):
    """The lowest and the highest value of one picture, or of several."""

    low: float
    high: float
    floating: bool
    white: int | None = None  # only unsigned integers of up to 16 bits state one


class Scale(NamedTuple):
    """The ranges of a set's deep pictures."""

    chosen: Range | None = None  # by the user, for all of them
    inferred: Range | None = None  # for those that state no white
    found: Range | None = None  # for those that state one, and use little of it

    def range_for(self, white: int | None) -> Range:
        return self.chosen or (self.found if white else self.inferred) or Range(0, white or 1)


def to_8_bits(values: np.ndarray, shown: Range) -> np.ndarray:
    """Values outside the range are clipped, and NaN is black."""
    clipped = values.astype(np.float64).clip(shown.low, shown.high)
    return np.rint(np.nan_to_num((clipped - shown.low) / (shown.high - shown.low)) * 255).astype(np.uint8)


def extent_of(values: np.ndarray, white: int | None) -> Extent:
    floating = values.dtype.kind == "f"
    if floating:
        values = values[np.abs(values, dtype=np.float64) <= MAX_VALUE]
    if white == 65535 and values.any() and not (values % 257).any():  # 8 bits spread over 16, however dark it is
        return Extent(0, white, floating, white)
    if not values.size:
        return Extent(0, 0, floating, white)
    # Six digits spare the user a float32's noise in the range that we print.
    low, high = (float(f"{end:.6g}") if floating else int(end) for end in (values.min(), values.max()))
    return Extent(low, high, floating, white)


def infer_range(extent: Extent) -> Range:
    """The first customary range that suits the values, or else their own."""
    low, high = extent.low, extent.high
    return customary_range(extent) or (Range(low, high) if low < high else Range(min(low, 0), max(high, 1)))


def customary_range(extent: Extent) -> Range | None:
    low, high = extent.low, extent.high
    if extent.floating:  # filters and bright lights overshoot
        if low >= -max(high, 0.1) / 4:
            for white in (1, 255, 65535):
                if high <= 2 * white and (white == 1 or high > white * _LITTLE):
                    return Range(0, white)
        elif low >= -1.25 and high <= 1.25:
            return Range(-1, 1)
    elif low >= 0:
        for white in _INTEGER_WHITES:
            if white * _LITTLE < high <= white:
                return Range(0, white)
    return None


def choose_scale(stated: Iterable[Extent], unstated: Sequence[Extent], advice: str | None = None) -> Scale:
    """`advice` says how to give a range, which takes the place of `{range}`. Without it, nothing is said."""
    inferred = found = None

    def remark(finding: str, extent: Extent, shown: Range) -> None:
        finding += f" Their values run from {Range(*extent[:2]).in_words()}"
        finding += f", and black to white is taken to be {shown.in_words()}."
        if extent.low < shown.low or extent.high > shown.high:
            finding += " The rest is clipped."
        elif _uses_little(extent, shown):
            finding += " They use little of that range."
        own = Range(extent.low, extent.high if extent.high > extent.low else extent.low + 1)
        if advice is not None:
            warn(f"{finding} {advice.replace('{range}', str(own))}")

    if unstated:
        remark("The pictures state no range.", extent := joined_extent(unstated), inferred := infer_range(extent))
    seen = _enough_to_judge(stated)
    dim = [one for one in seen if one.white == 65535 and one.low < one.high < 4096]
    if seen and (dull := joined_extent(seen)).white and _uses_little(dull, Range(0, dull.white)):
        if dull.white > 255 and dull.low < dull.high:
            depths = (Range(0, white) for white in _SENSOR_WHITES if dull.high <= white)
            found = next((depth for depth in depths if not _uses_little(dull, depth)), Range(dull.low, dull.high))
        remark(f"The pictures do not fill their {dull.white.bit_length()} bits.", dull, found or Range(0, dull.white))
    elif advice and 2 * len(dim) > len(seen):
        raise SteadyGANError(
            f"{len(dim):,} of the 16-bit pictures have values of 12 bits or fewer, and others reach {dull.high}. "
            f"On one scale, most would be nearly black. {advice.replace('{range}', '0,4095')}"
        )
    return Scale(None, inferred, found)


def own_scale(extent: Extent) -> Scale:
    """Of a picture that is a set by itself."""
    return choose_scale([extent], []) if extent.white else choose_scale([], [extent])


def _enough_to_judge(extents: Iterable[Extent]) -> list[Extent]:
    """All, or as many as prove that the set fills its range, since each extent costs a decoding."""
    seen, filling = [], 0
    for extent in extents:
        seen.append(extent)
        filling += not _uses_little(extent, Range(0, extent.white or 0))
        if filling >= 3 and 2 * filling > len(seen):
            break
    return seen


def _uses_little(extent: Extent, shown: Range) -> bool:
    return extent.high - extent.low <= _LITTLE * (shown.high - shown.low)


def joined_extent(extents: Sequence[Extent]) -> Extent:
    lows, highs, floating, whites = zip(*extents, strict=True)
    return Extent(min(lows), max(highs), any(floating), whites[0])
