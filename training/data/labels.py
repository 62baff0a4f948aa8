"""Labels: which picture each belongs to, and how their values become class numbers or vectors."""

import functools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from training.data.formats import is_picture_suffix, suffix_of
from training.data.listing import natural_order
from training.data.wording import counted, listed

MAX_CLASSES = 100_000

Label = int | str | tuple[float, ...]
_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,18})(?:[.,]0{1,2})?")  # 1.000 might be a thousand
_EXPONENT = re.compile(r"[+-]?[0-9](\.[0-9]+)?[eE]\+0[0-9]")
_PLAIN_DIGITS = str.maketrans("０１２３４５６７８９．−－", "0123456789.--")
_NUMBER = re.compile(r"[+-]?[0-9.,'’ ]*[0-9](?:[eE][+-]?[0-9]+)?")
_DECIMAL = re.compile(
    r"(?![+-]?[1-9][0-9]{0,2},[0-9]{3}$)[+-]?([0-9]+[.,]?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?"
)  # not 1,000
_TRUTH = {"true": 1, "yes": 1, "false": 0, "no": 0}
_BLANK = re.compile(r"|#?[Nn]/[Aa]|NaN|#[A-Z/0]+[!?]")  # as spreadsheets write a failed look-up
_BLANK_AMONG_NUMBERS = ("na", "nan", "null", "none", "-", "?", "inf", "-inf")
_BLANK_AMONG_NAMES = ("na", "nan", "null", "-", "?")  # "none" is a fair name for a class
_LIST = re.compile(r"[\[(][0-9eE+.,; -]+[\])]")
_MANY_CLASSES = 10
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_AMBIGUOUS = -1


@dataclass(frozen=True)
class Labels:
    values: np.ndarray  # int64 [N], or float32 [N, D]
    class_names: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # about names that may be mistakes; `settled` refuses or accepts them

    @property
    def dim(self) -> int:
        if self.values.ndim == 2:
            return self.values.shape[1]
        return len(self.class_names) or int(self.values.max()) + 1

    def select(self, indices: Sequence[int]) -> "Labels":
        return replace(self, values=self.values[list(indices)])

    def settled(self, label_names: str | None) -> "Labels":
        """`label_names` is that flag's value. Only the user knows whether `a` and `A` are one class or two."""
        if self.doubts and label_names is None:
            raise SteadyGANError(
                "\n".join(self.doubts) + "\nCorrect them, or convert the pictures with --label-names=exact, which "
                "makes a class of each name as it is written. --label-names=loose also joins names that look alike."
            )
        if label_names != "loose" or not self.class_names:
            return self
        names = [self.class_names[number] for number in self.values]
        commonest = {_look(name): name for name, _ in reversed(Counter(names).most_common())}
        is_split = len(set(map(_look, self.class_names))) < len(self.class_names)
        return _numbered([commonest[_look(name)] for name in names]) if is_split else self


def _parse_label(picture: str, value: Any, origin: str) -> Label | None:
    """One spelling for each label, and None for a blank."""
    if isinstance(value, str):
        text = tidy_name(value)
        if whole := _WHOLE_NUMBER.fullmatch(digits := text.translate(_PLAIN_DIGITS)):
            return int(whole[1])
        if _EXPONENT.fullmatch(digits) and float(digits).is_integer():  # as numpy.savetxt writes them
            return int(float(digits))
        return None if _BLANK.fullmatch(text) else text
    if value is None or (isinstance(value, float) and math.isnan(value)):  # NaN is how pandas writes a blank
        return None
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    if isinstance(value, float):
        fault = f"{value} is not a whole number; for a continuous label write [{value}]"
    elif not (isinstance(value, list | tuple) and value) or None in (numbers := list(map(_number, value))):
        fault = f"{value!r:.60} is not a class number, a class name or a list of numbers"
    elif not all(abs(item) <= _FLOAT32_MAX for item in numbers):
        fault = "a label vector must hold finite numbers"
    else:
        return tuple(map(float, numbers))
    raise SteadyGANError(f"{origin}: correct the label of {picture}: {fault}.")


def _number(item: Any) -> Any:
    """One value of a vector, which a table or another program may have written as text. None if it is no number."""
    if not isinstance(item, str):
        return item if isinstance(item, int | float) else None
    text = item.strip().lower().translate(_PLAIN_DIGITS)
    return float(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else _TRUTH.get(text)


def tidy_name(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def _odd_labels(pictures: Sequence[str], found: Sequence[Label], origin: str) -> Iterator[str]:
    """Of labels that become class names, and were perhaps meant as something else."""
    distinct = set(found)
    numbers = {label for label in distinct if not isinstance(label, str) or _NUMBER.fullmatch(label)}
    words = distinct - numbers

    def rows(labels: set[Any]) -> list[str]:
        return [f"{name}: {label!r:.60}" for name, label in zip(pictures, found, strict=True) if label in labels]

    if numbers and words:
        yield f"{origin} mixes numbers and words:{listed(min(rows(words), rows(numbers), key=len), 5)}"
    if blanks := rows({word for word in words if str(word).lower() in _BLANK_AMONG_NAMES}):
        yield f"{origin} has labels that may stand for a blank:{listed(blanks, 5)}"
    if lists := rows({word for word in words if _LIST.fullmatch(str(word))}):
        yield f"{origin} has lists written as text. A vector is a JSON list, or several columns:{listed(lists, 3)}"
    elif len(distinct) == len(found) >= _MANY_CLASSES:
        yield f"{origin} gives each picture a class of its own, as captions would:{listed(rows(words), 3)}"


def _look(name: str) -> str:
    """The same for names that differ only in case, width, spacing or punctuation."""
    return re.sub(r"[\s_.,-]", "", unicodedata.normalize("NFKC", name).casefold())


def _numbered(names: Sequence[str]) -> Labels:
    classes = sorted(set(names), key=natural_order)
    numbers = {name: number for number, name in enumerate(classes)}
    return Labels(np.array([numbers[name] for name in names], np.int64), tuple(classes))


def number_classes(names: Sequence[str], origin: str, doubts: Iterable[str] = ()) -> Labels:
    """Classes are numbered in the order of their names, with `9` before `10`, and case aside."""
    labels, by_look = _numbered(names), defaultdict(list)
    for name in labels.class_names:
        by_look[_look(name)].append(repr(name))
    if alike := [" and ".join(group) for group in by_look.values() if len(group) > 1]:
        doubts = [*doubts, f"{origin} has names that look alike:{listed(alike, 10)}"]
    return replace(labels, doubts=tuple(doubts))


def encode_labels(
    pictures: Sequence[str], values: Iterable[Any], origin: str, class_names: Sequence[str] = ()
) -> Labels:
    """`values` has the label of each of `pictures`, as it was written. `class_names`, if any, fix the numbering."""
    found = [_parse_label(name, value, origin) for name, value in zip(pictures, values, strict=True)]
    labels = [label for label in found if label is not None]
    if missing := [name for name, label in zip(pictures, found, strict=True) if label is None]:
        raise SteadyGANError(
            f"{origin} has no label for {len(missing):,} of {counted(len(pictures), 'picture')}:"
            f"{listed(missing)}\nLabel or remove them, or do without labels (--labels=none when converting)."
        )

    def refuse(wrong: set[Label], cause: str) -> None:
        if wrong:
            pairs = zip(pictures, labels, strict=True)
            lines = [f"{name}: {label!r:.60}" for name, label in pairs if label in wrong]
            raise SteadyGANError(f"{origin}: {cause}. Correct these labels:{listed(lines)}")

    distinct = set(labels)
    first_vector = next((label for label in labels if isinstance(label, tuple)), None)
    if first_vector is not None:
        length = len(first_vector)
        refuse(
            {label for label in distinct if not isinstance(label, tuple) or len(label) != length},
            f"one label is a list of {counted(length, 'number')}, so all must be",
        )
        return Labels(np.array(labels, np.float32))

    texts = {label for label in distinct if isinstance(label, str)}
    if class_names:
        numbers: dict[Label, int] = {number: number for number in range(len(class_names))}
        numbers.update({name: number for number, name in enumerate(class_names)})
        refuse(distinct - numbers.keys(), f"it names {counted(len(class_names), 'class', 'classes')} only")
        return Labels(np.array([numbers[label] for label in labels], np.int64), tuple(class_names))
    if not all(_NUMBER.fullmatch(text) or text.lower() in _BLANK_AMONG_NUMBERS for text in texts):
        return number_classes([str(label) for label in labels], origin, _odd_labels(pictures, labels, origin))
    refuse(set(texts), "class numbers must be whole, and written without separators")
    refuse(
        {label for label in distinct if isinstance(label, int) and not 0 <= label < MAX_CLASSES},
        f"class numbers must be from 0 to {MAX_CLASSES - 1:,}",
    )
    return Labels(np.array(labels, np.int64))


class Match(NamedTuple):
    looseness: int  # a picture takes the label of the line that names it most exactly
    picture: int


class PictureFinder:
    """Tries the path as written, then with more or fewer leading folders, in any case, and without extension.

    `bases` are the folders, as "a/b/", that paths may be relative to.
    """

    def __init__(self, pictures: Sequence[str], bases: Sequence[str] = ("",)) -> None:
        self.pictures = pictures
        self._bases = [_tidy(base + "x")[:-1] for base in dict.fromkeys(bases)]
        self._as_stored = {name: index for index, name in enumerate(pictures)}

    def find(self, written: str) -> Match | None:
        """The picture is negative if several fit."""
        if (index := self._as_stored.get(self._bases[0] + written)) is not None:
            return Match(0, index)
        name = _tidy(written)
        for rank, base in enumerate(self._bases):
            if (index := self._tidied.get(base + name)) is not None:
                return Match(rank, index)
        for rank, (spell, whole, endings) in enumerate(self._loose_spellings, start=len(self._bases)):
            key = spell(name)
            if key in endings:
                return Match(rank, endings[key])
            for ending in _endings(key):
                if ending in whole:
                    return Match(rank, whole[ending])
        return None

    @functools.cached_property
    def _tidied(self) -> dict[str, int]:
        return _index((_tidy(name), index) for index, name in enumerate(self.pictures))

    @functools.cached_property
    def _loose_spellings(self) -> list[tuple[Callable[[str], str], dict[str, int], dict[str, int]]]:
        base = max(self._bases, key=len)
        names = [_tidy(name).removeprefix(base) for name in self.pictures]
        folded = [name.casefold() for name in names]
        spellings: list[tuple[Callable[[str], str], list[str]]] = [
            (str, names),
            (str.casefold, folded),
            (_as_number_if_possible, [_as_number_if_possible(_stem(name)) for name in folded]),
        ]
        return [
            (
                spell,
                _index((key, index) for index, key in enumerate(keys)),
                _index((ending, index) for index, key in enumerate(keys) for ending in _endings(key)),
            )
            for spell, keys in spellings
        ]


def assign_labels(
    entries: Iterable[tuple[str, Any]],
    finder: PictureFinder,
    indices: Sequence[int],
    origin: str,
    class_names: Sequence[str] = (),
) -> Labels:
    """The labels of the pictures at `indices`, from pairs of a path and a label."""
    if class_names:  # a class may be called "7" and have another number
        numbers = {name: number for number, name in enumerate(class_names)}
        entries = [(path, numbers.get(tidy_name(it), it) if isinstance(it, str) else it) for path, it in entries]
    found = _match(entries, finder, origin)
    if not class_names and set(found) - {None} == {-1, 1}:  # no and yes, as in CelebA's lists
        found, class_names = [None if label is None else int(label == 1) for label in found], ("-1", "1")
    names, chosen = [finder.pictures[index] for index in indices], [found[index] for index in indices]
    return encode_labels(names, chosen, origin, class_names)


def _match(entries: Iterable[tuple[str, Any]], finder: PictureFinder, origin: str) -> list[Label | None]:
    """The label of each picture."""
    labels: list[Label | None] = [None] * len(finder.pictures)
    looseness = [0] * len(labels)
    conflicts: dict[int, list[Label | None]] = {}
    unknown: list[str] = []
    ambiguous: list[str] = []
    for written, value in entries:
        match = finder.find(written)
        if match is None or match.picture == _AMBIGUOUS:
            (unknown if match is None else ambiguous).append(written)
            continue
        label = _parse_label(written, value, origin)
        if label is None:
            continue
        rank, index = match
        if labels[index] is None or rank < looseness[index]:
            labels[index], looseness[index] = label, rank
            conflicts.pop(index, None)
        elif rank == looseness[index] and label != labels[index]:
            conflicts.setdefault(index, [labels[index]]).append(label)
    if conflicts:
        lines = [f"{finder.pictures[i]}: {' and '.join(map(repr, both))}" for i, both in conflicts.items()]
        raise SteadyGANError(
            f"{origin} gives conflicting labels to {counted(len(lines), 'picture')}:{listed(lines)}\n"
            "Keep one label for each."
        )
    if ambiguous and None in labels:
        raise SteadyGANError(
            f"{origin} has names that fit several pictures:{listed(ambiguous)}\n"
            "Write each with its folder and its extension."
        )
    if unknown and all(label is None for label in labels):
        raise SteadyGANError(
            f"{origin} names none of the pictures. It has names like {unknown[0]!r}, "
            f"and the pictures have names like {finder.pictures[0]!r}."
        )
    if unknown:
        warn(f"{origin} has {counted(len(unknown), 'name')} of no picture:{listed(unknown, 5)}")
    return labels


def _tidy(name: str) -> str:
    parts = unicodedata.normalize("NFC", name).strip().replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", "."))


def _stem(name: str) -> str:
    suffix = suffix_of(name)
    return name[: -len(suffix)] if is_picture_suffix(suffix) else name


def _as_number_if_possible(name: str) -> str:
    """A spreadsheet turns the name 007 into 7."""
    folder, slash, leaf = name.casefold().rpartition("/")
    return folder + slash + (leaf.lstrip("0") or "0" if leaf.isdecimal() else leaf)


def _endings(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.partition("/")[2]


def _index(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    table: dict[str, int] = {}
    for key, index in pairs:
        table[key] = _AMBIGUOUS if key in table else index
    return table
