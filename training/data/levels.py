"""From values of more than 8 bits to 256 levels, on one scale for a whole set."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dnnlib.log import warn

MAX_VALUE = 1e30  # beyond it lie only marks for "no data"
_LITTLE = 1 / 4  # of a range; 14 bits in 16 use just less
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
    """`chosen` serves every deep picture; `inferred` only those that state no white."""

    chosen: Range | None = None
    inferred: Range | None = None
    couples_pictures: bool = False  # whether some picture would look different without the others

    def range_for(self, values: np.ndarray, white: int | None) -> Range:
        if self.chosen:
            return self.chosen
        return Range(0, white) if white else self.inferred or infer_range(extent_of(values, white))


OWN_SCALE = Scale()  # each picture is a set of one


def to_8_bits(values: np.ndarray, shown: Range) -> np.ndarray:
    """Values outside the range are clipped, and NaN is black."""
    clipped = values.astype(np.float64).clip(shown.low, shown.high)
    return np.rint(np.nan_to_num((clipped - shown.low) / (shown.high - shown.low)) * 255).astype(np.uint8)


def extent_of(values: np.ndarray, white: int | None) -> Extent:
    floating = values.dtype.kind == "f"
    if floating:
        values = values[np.abs(values, dtype=np.float64) <= MAX_VALUE]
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


def choose_scale(stated: Iterable[Extent], unstated: Sequence[Extent], advice: str) -> Scale:
    """`advice` says how to give a range, which takes the place of `{range}`."""
    scale = Scale()

    def remark(finding: str, extent: Extent) -> None:
        own = Range(extent.low, extent.high if extent.high > extent.low else extent.low + 1)
        warn(f"{finding} {advice.replace('{range}', str(own))}")

    if unstated:
        extent = joined_extent(unstated)
        shown = infer_range(extent)
        scale = Scale(inferred=shown, couples_pictures=any(infer_range(one) != shown for one in unstated))
        finding = f"The pictures state no range. Their values run from {Range(*extent[:2]).in_words()}"
        finding += f", and black to white is taken to be {shown.in_words()}."
        if extent.low < shown.low or extent.high > shown.high:
            finding += " The rest is clipped."
        elif _uses_little(extent, shown):
            finding += " They use little of that range."
        remark(finding, extent)
    if (dull := _if_all_use_little(stated)) and dull.white:
        remark(
            f"The {dull.white.bit_length()}-bit pictures use little of their range, so they lose most of their "
            f"contrast: the values run from {Range(*dull[:2]).in_words()}, and {dull.white} is white.",
            dull,
        )
    return scale


def _if_all_use_little(extents: Iterable[Extent]) -> Extent | None:
    """Stops at the first proof of the opposite, since each extent costs a decoding."""
    joined = None
    for extent in extents:
        joined = joined_extent([joined or extent, extent])
        if not _uses_little(joined, Range(0, extent.white or 0)):
            return None
    return joined


def _uses_little(extent: Extent, shown: Range) -> bool:
    return extent.high - extent.low <= _LITTLE * (shown.high - shown.low)


def joined_extent(extents: Sequence[Extent]) -> Extent:
    lows, highs, floating, whites = zip(*extents, strict=True)
    return Extent(min(lows), max(highs), any(floating), whites[0])
