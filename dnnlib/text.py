"""Bytes as text, for the files that people write and save themselves."""

from typing import NamedTuple

from dnnlib.errors import SteadyGANError

# What editors and spreadsheets write. Among all that chardet knows, a few accents would often pick a rare one.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_LEGACY = ("cp1252", "mac-roman", "cp1250", "cp1251", "cp932", "gb18030", "cp949")


class Decoded(NamedTuple):
    text: str
    guess: str | None  # the encoding, unless it is Unicode's and so beyond doubt


def decode_text(data: bytes, origin: str) -> Decoded:
    import chardet  # only for users' own files, so that a plain run does not load it

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_UNICODE + _LEGACY, compat_names=False)
    encoding = found["encoding"] or "utf-8"
    try:
        text = data.decode(encoding).replace("\ufeff", "").replace("\0", "")
    except UnicodeError:
        raise SteadyGANError(f"{origin} is not text in any encoding that is known here. Save it as UTF-8.") from None
    return Decoded(text, None if encoding.startswith("utf") or text.isascii() else encoding)
