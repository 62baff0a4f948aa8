"""What a few pictures show of a whole set: whether it is light artwork on transparency, or pixel art."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from PIL import Image

from training.data.colour import WHITE, Colour
from training.data.decode import Decoded, Header, decode
from training.data.formats import attempt
from training.data.inspection import Contents

_SAMPLE = 12
_FAINT = 32  # levels between artwork and its background, on average
_MOST_COLOURS, _MOST_GREYS, _GRID_SIDES = 64, 16, range(8, 257)
_LONGEST_SIDE = 2048  # of enlarged pixel art; a camera's pictures are then not decoded to find out
_FEWEST_EDGES = 0.08  # the share of a sprite's cells that differ from their neighbour; outlines and masks have fewer


def visible_background(headers: Mapping[int, Header], contents: Contents) -> Colour:
    """White, unless a quarter of the artwork would vanish on it. Then black, or grey if some would vanish on that."""
    distances = []  # of each picture: from white, and from black
    for image in _sample([index for index, header in headers.items() if header.transparent], contents):
        image.thumbnail((256, 256), Image.Resampling.NEAREST)
        colours, alpha = np.split(np.asarray(image).reshape(-1, 4), [3], axis=1)
        if alpha.min() < 128 and alpha.any():
            ends = np.column_stack([255 - colours.min(axis=1), colours.max(axis=1)])
            distances.append(np.average(ends, axis=0, weights=alpha[:, 0].astype(float)))
    light, dark = np.mean(np.array(distances) < _FAINT, axis=0) if distances else (0, 0)
    return WHITE if light < 1 / 4 else (128, 128, 128) if dark else (0, 0, 0)


def pixel_art_zoom(headers: Mapping[int, Header], contents: Contents) -> int | None:
    """The side in pixels of one cell of the art's grid, if three quarters of the pictures are pixel art."""
    if 4 * sum(max(header[:2]) > _LONGEST_SIDE for header in headers.values()) > len(headers):
        return None
    zooms, others = [], 0
    for image in _sample(list(headers), contents):
        if zoom := _zoom(image):
            zooms.append(zoom)
        elif (others := others + 1) > min(len(headers), _SAMPLE) // 4:
            return None
    return math.gcd(*zooms) or None


def _zoom(image: Image.Image) -> int | None:
    colours = image.getcolors(_MOST_COLOURS)
    if colours is None or (len(colours) > _MOST_GREYS and (np.ptp(np.asarray(image)[..., :3], axis=2) == 0).all()):
        return None
    pixels = np.asarray(image).view(np.uint32)[..., 0]
    across, down = pixels[:, 1:] != pixels[:, :-1], pixels[1:] != pixels[:-1]
    edges = [np.flatnonzero(across.any(axis=0)) + 1, np.flatnonzero(down.any(axis=1)) + 1, np.array(image.size)]
    zoom = int(np.gcd.reduce(np.concatenate(edges)))
    has_few_colours = len(colours) <= pixels.size / zoom**2 / 8  # a tiny photograph has few too, but one for each pixel
    is_detailed = min(across.mean(), down.mean()) * zoom >= _FEWEST_EDGES if min(image.size) > 1 else False
    return zoom if has_few_colours and is_detailed and all(side // zoom in _GRID_SIDES for side in image.size) else None


def _sample(indices: Sequence[int], contents: Contents) -> Iterator[Image.Image]:
    """In RGBA, from all over the set. Whoever decodes a bad picture in earnest reports it."""
    for content in contents(indices[:: math.ceil(len(indices) / _SAMPLE)]) if indices else ():
        if isinstance(decoded := attempt(lambda data: decode(data, 4, may_reduce_by=8), content), Decoded):
            yield decoded.image
