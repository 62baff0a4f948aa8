"""Labels in a CSV file, however a spreadsheet saved it, or as one JSON object for each picture.

The separator and the column of file names are those that name the most pictures.
The header is a row above the first that names one.
"""

import contextlib
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from dnnlib.text import decode_text
from training.data.formats import is_picture_suffix, suffix_of
from training.data.labels import PictureFinder, tidy_name
from training.data.wording import listed

_SEPARATORS = ",;\t| "
MAX_KEYS = 1000
_EXAMPLE = '{"file_name": "cats/1.png", "label": "cat"}'
_RECORDS_START = re.compile(r"\s*(?:\[\s*\{|\{[^\r\n]*\},?[ \t]*[\r\n]\s*\{)")
_BETWEEN_RECORDS = re.compile(r"[\s,\x1a]*")  # \x1a ends a file on DOS
Row = list[str]
_FILE_TITLES = ("file", "filename", "file name", "file_name", "path", "image", "picture")
_ANY_FILE_TITLE = re.compile(r"#? ?(?:(?:file|f|image|img|picture|photo|name|path|id)s?[ _.-]?){1,3}", re.IGNORECASE)
_ROWS_TO_JUDGE_BY = 1000
LABEL_TITLES = ("label", "labels", "class", "category")


@contextlib.contextmanager
def label_text(data: bytes, origin: str) -> Iterator[str]:
    """If its encoding is a guess, an error within the block says so."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise SteadyGANError(f"{origin} is a workbook. Save the sheet as CSV, and name that file.")
    text, guess = decode_text(data, origin)
    doubt = (
        f"{origin} is not UTF-8, and was read as {guess}. If its names look wrong or match no picture, "
        "that encoding is the likely cause: save the file as UTF-8."
    )
    try:
        yield text
    except SteadyGANError as error:
        raise SteadyGANError(f"{error}\n{doubt}" if guess else str(error)) from None
    if guess:
        warn(doubt)


def parse_table(text: str, finder: PictureFinder, column: str | None, origin: str) -> list[tuple[str, Any]]:
    """The file name and the label of each row, which may be a JSON object too."""
    if origin.lower().endswith((".jsonl", ".ndjson")) or holds_records(text):
        return _parse_records(text, finder, column, origin)
    tables = (list(_rows(text, separator)) if separator in text else [] for separator in _SEPARATORS)
    readings = ((_find_file_column(rows, finder), rows) for rows in tables)
    ((matches, _), file_column), rows = max(readings, key=lambda reading: reading[0][0])
    if not matches:
        lines = [line[:100] for line in text.splitlines() if line.strip()]
        raise SteadyGANError(
            f"{origin} names none of the pictures. Each row needs a file name, such as "
            f"{finder.pictures[0]!r}, and a label. " + (f"It begins:{listed(lines, 3)}" if lines else "It is empty.")
        )

    def is_data(row: Row) -> bool:
        name = _cell_at(row, file_column)
        return is_picture_suffix(suffix_of(name)) or bool(name and finder.find(name))

    first = next(number for number, row in enumerate(rows) if is_data(row))
    header = _choose_header(rows[:first], column)
    body = [row for row in rows[first:] if _cell_at(row, file_column) and row != header]
    filled = [row for row in body if is_data(row)]
    titles = _aligned(header, filled, file_column, origin)
    _check_widths(titles, filled, column, origin)
    places = [_find_label_column(titles, filled, file_column, each, origin) for each in wanted_columns(column, titles)]
    if len(places) > 1:
        _check_decimal_marks([_cell_at(row, place) for row in filled for place in places], origin)
    return [(row[file_column], one_label([_cell_at(row, place) for place in places])) for row in body]


def _rows(text: str, separator: str) -> Iterator[Row]:
    try:
        for row in csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True):
            yield [cell.strip() for cell in row]
    except csv.Error:  # a wrong separator can turn the rest of the file into one huge cell
        return


def _choose_header(above: list[Row], column: str | None) -> Row:
    """Titles, a count of the rows, and a row of units or notes may stand there too."""
    wanted = (column or "").strip().casefold()
    several = [row for row in above if sum(map(bool, row)) > 1]
    candidates = (
        several if _are_numbers(wanted) else above + several
    )  # a lone title comes last; a lone number is a count
    for row in reversed(candidates):
        if wanted and {wanted, wanted.partition(",")[0].strip()} & set(map(str.casefold, row)):
            return row
    for row in reversed(several):
        if any(map(_is_file_title, row)) and any(cell.casefold() in LABEL_TITLES for cell in row):
            return row
    return max(reversed(several), key=lambda row: sum(map(bool, row)), default=[])


def _aligned(header: Row, body: list[Row], file_column: int, origin: str) -> Row:
    """The titles, each at the place of its column. CelebA's lists and R's tables leave one title out."""
    width = max(map(_width, body))
    if header[:1] == ["#"] and _width(header) > width:  # the header is written as a comment
        return header[1:]
    if not header or _is_file_title(_cell_at(header, file_column)):
        return header
    all_longer = all(len(row) > len(header) for row in body)
    if _width(header) != width - 1:
        if all_longer and _width(header) == width:
            warn(
                f"The rows of {origin} end in an empty cell with no title, and {_cell_at(header, file_column)!r} is "
                "taken as the title of the file names. If it is another column's, give the file names a title."
            )
        return header
    if not all_longer and 2 * sum(_width(row) == width for row in body) <= len(body):
        return header  # only some rows have a note, or a label with the separator in it
    numbered = [row[0] for row in body] == [str(number + 1) for number in range(len(body))]
    if file_column and (numbered or _is_file_title(_cell_at(header, file_column - 1))):
        return ["", *header]
    warn(
        f"The header of {origin} is one title short, so the file names are taken to have none. "
        f"{header[0]!r} is then column {1 if file_column else 2}."
    )
    return [*header[:file_column], "", *header[file_column:]]


def _check_widths(titles: Row, body: list[Row], column: str | None, origin: str) -> None:
    if titles and (longer := [row for row in body if _width(row) > len(titles)]):
        problem = f"{origin} has rows longer than its header:{listed([' | '.join(row)[:100] for row in longer], 5)}\n"
        fix = "Give each column a title, and put labels that contain the separator in double quotes."
        is_cut = column is not None and column.casefold() == titles[-1].casefold() and len(longer) < len(body)
        if column is None or is_cut:  # the rest of those rows is likely part of their labels
            raise SteadyGANError(problem + fix)
        if not _are_numbers(column):
            warn(problem + fix)
    elif column is not None and not _are_numbers(column) and _width(titles) > max(map(len, body)):
        warn(
            f"The header of {origin} has more titles than any row has cells, so {column!r} may be another column "
            "than you mean. Put titles that contain the separator in double quotes, or give the column's number."
        )


def _check_decimal_marks(cells: Sequence[str], origin: str) -> None:
    """Beside 0,5, the number 1.200 may mean more than a thousand."""
    point, comma = (next((cell for cell in cells if mark in cell), None) for mark in ".,")
    if point and comma:
        raise SteadyGANError(
            f"{origin} has both {point!r:.30} and {comma!r:.30}. Write numbers without thousands marks."
        )


def _are_numbers(column: str) -> bool:
    return column.replace(",", "").isdecimal()


def _width(row: Row) -> int:
    """Up to the last cell that is filled."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1]), 0)


def holds_records(text: str) -> bool:
    return bool(_RECORDS_START.match(text))


def _parse_records(text: str, finder: PictureFinder, column: str | None, origin: str) -> list[tuple[str, Any]]:
    """The file name and the label of each object. Keys are chosen as a table's columns are."""
    records = _records(text, origin)
    keys = list(dict.fromkeys(key for record in records for key in record))
    if len(keys) > MAX_KEYS:
        raise SteadyGANError(f"{origin} has more than {MAX_KEYS:,} different keys. Write each line like {_EXAMPLE}")
    rows = [["" if record.get(key) is None else str(record[key]) for key in keys] for record in records]
    (matches, _), file_column = _find_file_column([keys, *rows], finder)
    if not matches:
        raise SteadyGANError(
            f"{origin} names none of the pictures, which have names like {finder.pictures[0]!r}. "
            f"Each line needs a file name and a label, as in {_EXAMPLE}"
        )
    chosen = [keys[_find_label_column(keys, rows, file_column, each, origin)] for each in wanted_columns(column, keys)]
    pairs = zip(rows, records, strict=True)
    return [(row[file_column], one_label(list(map(record.get, chosen)))) for row, record in pairs if row[file_column]]


def _records(text: str, origin: str) -> list[dict[str, Any]]:
    decoder, records, end = json.JSONDecoder(), [], 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and (start := gap.end()) < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
            found = value if isinstance(value, list) else [value]
            if not all(isinstance(record, dict) for record in found):
                raise json.JSONDecodeError("Expecting an object", text, start)
        except (ValueError, RecursionError) as error:
            raise SteadyGANError(f"{origin} is not valid JSON lines ({error}). Write each like {_EXAMPLE}") from None
        records += found
    return records


def _is_file_title(cell: str) -> bool:
    return len(cell) > 1 and bool(_ANY_FILE_TITLE.fullmatch(cell))


def _find_file_column(rows: list[Row], finder: PictureFinder) -> tuple[tuple[int, int], int]:
    """The best column's score (the rows that name a picture, and how exactly), and its place."""
    usable = [row for row in rows if len(row) > 1]
    counts, looseness = _count_matches(usable[:: len(usable) // _ROWS_TO_JUDGE_BY + 1], finder)
    if not counts:  # the table may be of a far larger set of pictures
        counts, looseness = _count_matches(usable, finder)
    if not counts:
        return (0, 0), 0
    titled = {place for row in usable[:5] for place, cell in enumerate(row) if cell.lower() in _FILE_TITLES}
    suffixed = {place for row in usable for place in counts if is_picture_suffix(suffix_of(_cell_at(row, place)))}

    def merit(place: int) -> tuple[int, ...]:
        # A column of row numbers seems to name pictures too, if those are called 1.png, 2.png and so on.
        kind = 3 if place in suffixed else 2 if place in titled else int(bool(_cell_at(usable[0], place)))
        return kind, counts[place], -looseness[place], place in titled, -place

    best = max(counts, key=merit)
    found = [match for row in usable if (match := finder.find(_cell_at(row, best)))]
    return (len(found), -sum(match.looseness for match in found)), best


def _count_matches(rows: list[Row], finder: PictureFinder) -> tuple[Counter[int], Counter[int]]:
    """For each column: how many different pictures it names, and how loosely."""
    found = {(place, match) for row in rows for place, cell in enumerate(row) if cell and (match := finder.find(cell))}
    looseness: Counter[int] = Counter()
    for place, match in found:
        looseness[place] += match.looseness
    return Counter(place for place, _ in found), looseness


def _find_label_column(header: Row, body: list[Row], file_column: int, wanted: str | None, origin: str) -> int:
    filled = {place for row in body for place, cell in enumerate(row) if cell} - {file_column}
    if wanted is not None and re.fullmatch("[0-9]{1,9}", wanted) and wanted not in header and int(wanted) - 1 in filled:
        return int(wanted) - 1
    width = max(len(header), max(filled, default=0) + 1)  # an empty column of labels must not give way to another
    titles = ["" if place == file_column else _cell_at(header, place) for place in range(width)]
    place = find_column(titles, wanted, origin)
    if place is not None:
        return place
    if len(filled) > 1 and header and not header[0]:  # pandas and R write row numbers, untitled, in the first column
        filled.discard(0)
    if len(filled) == 1:
        return filled.pop()
    if not filled:
        raise SteadyGANError(f"{origin} has file names, but no labels beside them.")
    examples = {place: next(filter(None, (_cell_at(row, place) for row in body))) for place in sorted(filled)}
    choices = [f"{at + 1}: {titles[at] or 'untitled'}, such as {cell!r:.60}" for at, cell in examples.items()]
    raise SteadyGANError(
        f"{origin} has several columns that could hold the label:{listed(choices)}\n"
        "Choose one with --label-column, by its title or its number, or several for a vector, as in 2,3."
    )


def _cell_at(row: Row, place: int) -> str:
    return row[place] if place < len(row) else ""


def wanted_columns(column: str | None, titles: Sequence[str]) -> Sequence[str | None]:
    """Those that --label-column names. Commas part them, unless a title has the commas."""
    if column is None or column.casefold() in map(str.casefold, titles):
        return [column]
    return [part.strip() for part in column.split(",")]


def one_label(cells: Sequence[Any]) -> Any:
    """Several columns make a vector."""
    return cells[0] if len(cells) == 1 else list(cells)


def find_column(titles: Sequence[str], wanted: str | None, origin: str) -> int | None:
    """The column called `wanted`, or else the one whose title says that it holds labels."""
    folded = [tidy_name(title).casefold() for title in titles]
    if wanted is not None:
        if tidy_name(wanted).casefold() not in filter(None, folded):
            others = ", ".join(filter(None, titles)) or "none with a title; give a number, from 1"
            raise SteadyGANError(f"{origin} has no column {wanted!r}. For --label-column it has: {others}.")
        alike = [place for place, title in enumerate(folded) if title == tidy_name(wanted).casefold()]
        exact = [place for place in alike if titles[place] == wanted] or alike
        if len(exact) > 1:
            numbers = " and ".join(str(place + 1) for place in exact)
            raise SteadyGANError(f"{origin} calls columns {numbers} {wanted!r}. Give --label-column the number.")
        return exact[0]
    places = [place for place, title in enumerate(folded) if title in LABEL_TITLES]
    return places[0] if len(places) == 1 else None
