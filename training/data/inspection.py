"""What a set of picture files holds, and what reading it guesses or loses. The tool and training say it alike."""

import contextlib
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from dnnlib.log import warn
from training.data.containers import Container
from training.data.decode import Header, decode, read_extent, read_header
from training.data.formats import PNG_END, PNG_START, BadPictureError, attempt, check_file_size
from training.data.levels import Extent, Scale, choose_scale
from training.data.shape import is_trainable_size, nearest_trainable_size
from training.data.wording import counted, listed, printable, with_progress

HEAD_BYTES = 4096
_LONG_HEAD_BYTES = 1 << 18  # a camera's EXIF block, with its thumbnail and maker notes
_PNG_OR_JPEG, _JPEG_END = (PNG_START, b"\xff\xd8"), b"\xff\xd9"
Contents = Callable[[Sequence[int]], Iterable[bytes | BadPictureError]]


def member_header(container: Container, member: int, head: bytes | None = None) -> Header:
    """`head` is a start of the file, of any length, if the caller has read one already."""
    check_file_size(container.sizes[member])
    head = head or container.read_part(member, 0, HEAD_BYTES)
    if len(head) >= container.sizes[member]:
        return read_header(head)
    if head.startswith(_PNG_OR_JPEG):  # they say all before their pixels, and Pillow fails if that is cut off
        with contextlib.suppress(BadPictureError):
            return read_header(head)
        with contextlib.suppress(BadPictureError):
            return read_header(container.read_part(member, 0, _LONG_HEAD_BYTES))
    return read_header(container.read(member))


def check_picture(container: Container, member: int, read_all: bool) -> tuple[Header, int]:
    """The header, and a checksum of the bytes that were read: all, or both ends."""
    size, tail = container.sizes[member], b""
    read_all = read_all or size <= HEAD_BYTES
    head = container.read(member) if read_all else container.read_part(member, 0, HEAD_BYTES)
    header = member_header(container, member, head)
    if not read_all and container.is_seekable(member):
        tail = container.read_part(member, size - HEAD_BYTES, HEAD_BYTES)
    # PNG and JPEG files end with a mark. One without it may just have a trailer, so decoding decides.
    end = head if read_all else tail
    if end and head.startswith(_PNG_OR_JPEG) and not end.endswith((PNG_END, _JPEG_END)):
        decode(container.read(member), channels=1, may_reduce_by=8)
    return header, zlib.crc32(tail, zlib.crc32(head))


def describe_sizes(names: Sequence[str], sizes: Sequence[tuple[int, int]]) -> str:
    example = dict(zip(reversed(sizes), reversed(names), strict=True))
    lines = [
        f"{width}x{height}: {counted(count, 'picture')}, such as {example[width, height]}"
        for (width, height), count in Counter(sizes).most_common()
    ]
    return listed(lines, most=8)


def suitable_size(sizes: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """A trainable size to suggest for pictures of these sizes."""
    commonest, count = Counter(sizes).most_common(1)[0]
    if 2 * count > len(sizes) and max(commonest) <= 1024:
        return commonest if is_trainable_size(*commonest) else nearest_trainable_size(*commonest)
    typical_side = sorted(map(min, sizes))[len(sizes) // 2]
    side = min(max(1 << (typical_side.bit_length() - 1), 8), 256)
    return side, side


def measure_scale(headers: Mapping[int, Header], contents: Contents, advice: str) -> Scale:
    """`contents` gives the files at keys of `headers`."""
    stated = [index for index, header in headers.items() if header.depth == "stated"]
    unstated = [index for index, header in headers.items() if header.depth == "unstated"]
    return choose_scale(extents(contents, stated), list(extents(contents, unstated)), advice)


def warn_of_losses(
    names: Sequence[str], headers: Sequence[Header], alpha_advice: str | None, background: str = "white"
) -> None:
    """`alpha_advice` is None if transparency is kept, or the user has chosen what lies behind it."""
    transparent = [name for name, header in zip(names, headers, strict=True) if header.transparent]
    if transparent and alpha_advice is not None:
        warn(f"The alpha channel of {_some(transparent)} is flattened onto {background}. {alpha_advice}")
    if animated := [name for name, header in zip(names, headers, strict=True) if header.more_frames]:
        warn(f"Only the first frame or page of {_some(animated)} is used.")


def _some(names: Sequence[str]) -> str:
    return printable(names[0] if len(names) == 1 else f"{counted(len(names), 'picture')} (such as {names[0]})")


def extents(contents: Contents, places: Sequence[int]) -> Iterator[Extent]:
    if not places:
        return
    for content in with_progress("Measuring", contents(places), len(places)):
        if isinstance(extent := attempt(read_extent, content), Extent):  # whoever decodes a bad one reports it
            yield extent
