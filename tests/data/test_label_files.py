"""Whole label files: headers that do not line up, labels that raise doubts, JSON lines and encodings."""

import json
from types import SimpleNamespace

import pytest

from dnnlib.errors import SteadyGANError
from training.data.convert.sources import read_label_file
from training.data.wording import collected_warnings

PICTURES = [f"{index}.png" for index in range(4)]
HAT, SMILE = [-1, -1, 1, 1], [-1, 1, -1, 1]
RECORDS = [{"file_name": name, "text": "a photo", "label": index % 2} for index, name in enumerate(PICTURES)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.fixture
def read(tmp_path):
    def read(content, column=None, name="labels.txt", pictures=PICTURES, count=None, label_names=None):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        source = SimpleNamespace(names=pictures, wrapper="")
        with collected_warnings() as said:
            labels = read_label_file(tmp_path / name, column, source, range(count or len(pictures)))
        labels = labels.settled(label_names)
        return SimpleNamespace(values=labels.values.tolist(), names=labels.class_names, said="\n".join(said))

    return read


def table(header, row):
    cells = enumerate(zip(PICTURES, HAT, SMILE, strict=True), start=1)
    return header + "".join(row.format(n=n, file=file, hat=hat, smile=smile) + "\n" for n, (file, hat, smile) in cells)


def labelled(labels):
    return "".join(f"{index}.png;{label}\n" for index, label in enumerate(labels))


@pytest.mark.parametrize(
    ("header", "row", "is_guess"),
    [
        ("4\r\nhat smile \r\n", "{file} {hat:2} {smile:2}\r", True),  # CelebA
        ("hat,smile\n", "{file},{hat},{smile}", True),
        ("hat;smile;\n", "{file};{hat};{smile}", True),  # after a spreadsheet
        ("hat,smile\n", "{hat},{smile},{file}", True),
        ("hat,smile\n", "{hat},{file},{smile}", True),
        ('"hat" "smile" "source"\n', '"{n}" {hat} {smile} "{file}"', False),  # R
        ('"hat" "image" "smile"\n', '"row{n}" {hat} "{file}" {smile}', False),
        ("# file hat smile\n", "{file} {hat} {smile}", False),
        (",hat,smile\n", "{file},{hat},{smile}", False),  # pandas
        ("4\nimage_id hat smile\n", "{file} {hat} {smile}", False),
    ],
)
def test_each_title_gets_its_own_column(read, header, row, is_guess):
    hat, smile = (read(table(header, row), column) for column in ("hat", "smile"))
    assert (hat.values, smile.values) == ([0, 0, 1, 1], [0, 1, 0, 1])
    assert smile.names == ("-1", "1")
    assert ("one title short" in smile.said) == is_guess


@pytest.mark.parametrize(
    ("header", "row", "column"),
    [
        ("smile\n", "{file} {smile}", "smile"),
        (",smile\n", "{file},{smile}", "smile"),
        ("3\nhat smile\n", "{file} {hat} {smile}", "3"),
        ("hat label\n", "{file} {hat} {smile}", None),
        ("Made in the spring of 2024\nfile hat label\n", "{file} {hat} {smile}", None),
        ("file,Smile,smile\n", "{file},{hat},{smile}", "smile"),
    ],
)
def test_the_label_column_is_found(read, header, row, column):
    assert read(table(header, row), column).values == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("header", "row", "doubt"),
    [
        ("file,smile\n", "{file},{smile},{hat}", "rows longer than its header"),
        ("file name smile hat\n", "{file} {hat} {smile}", "more titles than any row has cells"),
        ("hat,smile\n", "{file},{smile},", "'hat' is taken as the title of the file names"),
    ],
)
def test_a_header_that_may_not_line_up_gets_a_warning(read, header, row, doubt):
    result = read(table(header, row), "smile")
    assert result.values == [0, 1, 0, 1] and doubt in result.said


@pytest.mark.parametrize(
    ("header", "row", "column", "cause"),
    [
        ("file,smile,smile\n", "{file},{hat},{smile}", "smile", "columns 2 and 3"),
        ("file,age,label\n", "{file},{n},", None, "no label for 4 of 4"),
        ("file,smile\n", "{file},{smile}", "9" * 5000, "has no column"),
    ],
    ids=["twice", "empty", "huge"],
)
def test_no_other_column_is_taken_in_silence(read, header, row, column, cause):
    with pytest.raises(SteadyGANError, match=cause):
        read(table(header, row), column)


def test_a_label_that_the_separator_cuts_in_two_is_refused(read):
    with pytest.raises(SteadyGANError, match="double quotes"):
        read("file;kind\n" + labelled(["cat", "cat; small", "dog", "dog"]), "kind")


def test_numbers_as_other_programs_and_keyboards_write_them(read):
    assert read(labelled(["２", "1.200000000000000000e+01", "0E+00", "\x1b[32m1\x1b[0m"])).values == [2, 12, 0, 1]
    with pytest.raises(SteadyGANError, match=r"0\.png: 'inf'"):
        read(labelled(["inf", 0, 1, 2]))
    with pytest.raises(SteadyGANError, match="thousands marks"):
        read(labelled(["0,5;1.200"] * 4), "2,3")


def test_minus_one_and_one_are_two_classes_and_nothing_else_is_negative(read):
    assert read(labelled(["−1", "+1", "-1.0", 1])).values == [0, 1, 0, 1]
    first_two = read(labelled(HAT), count=2)
    assert (first_two.values, first_two.names) == ([0, 0], ("-1", "1"))
    for labels in ([-1, 0, 1, 1], [-1] * 4):  # there, -1 is more likely a mark for no label
        with pytest.raises(SteadyGANError, match=r"0\.png: -1"):
            read(labelled(labels))


@pytest.mark.parametrize(
    ("labels", "doubt", "rows"),
    [
        ([0, 1, "about 1", 2], "mixes numbers and words", ["2.png"]),
        (["cat", 3, "dog", "cat"], "mixes numbers and words", ["1.png"]),
        (["cat", "dog", "cat", "NULL"], "may stand for a blank", ["3.png"]),
        (["[0.5, 1]", "cat", "cat", "cat"], "lists written as text", ["0.png"]),
    ],
)
def test_an_odd_label_is_refused_by_its_row_until_a_flag_accepts_it(read, labels, doubt, rows):
    with pytest.raises(SteadyGANError, match=f"(?s){doubt}.*--label-names=exact") as refusal:
        read(labelled(labels))
    assert [name for name in PICTURES if name in str(refusal.value)] == rows
    accepted = read(labelled(labels), label_names="exact")
    assert [accepted.names[value] for value in accepted.values] == list(map(str, labels))


def test_captions_are_refused_and_plain_labels_get_no_word(read):
    pictures = [f"{index}.png" for index in range(12)]
    with pytest.raises(SteadyGANError, match="captions"):
        read(labelled(f"a photo of {name}" for name in pictures), pictures=pictures)
    assert read(labelled(range(12)), pictures=pictures).said == read(labelled(["cat", "none"] * 2)).said == ""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.jsonl", LINES),
        ("m.NDJSON", LINES.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("m.jsonl", LINES.replace("file_name", "source").replace("label", "Class")),
        ("m.jsonl", "\n".join(json.dumps(record, indent=2) for record in RECORDS)),
        ("m.json", LINES),
        ("m.txt", LINES),
        ("m.json", json.dumps(RECORDS, indent=2)),
    ],
    ids=range(7),
)
def test_json_records(read, name, content):
    result = read(content, name=name)
    assert (result.values, result.said) == ([0, 1, 0, 1], "")


def test_a_key_of_json_lines_is_chosen_and_may_hold_vectors(read):
    lines = "".join(json.dumps(record | {"pose": [index, 0.5]}) + "\n" for index, record in enumerate(RECORDS))
    assert read(lines, "pose", "m.jsonl").values == [[index, 0.5] for index in range(4)]
    assert read(lines, "text", "m.jsonl").names == ("a photo",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "names none of the pictures"),
        (LINES + '{"file_name": ', "line 5"),
        (LINES + "7\n", "Expecting an object: line 5"),
        ("[" * 100_000, "not valid JSON lines"),
        (LINES.replace("label", "kind"), "--label-column"),
        (LINES.replace(', "label": 1', "", 1), r"(?s)no label for 1 of 4.*1\.png"),
        ("".join(f'{{"{index}.png": 0}}\n' for index in range(1001)), "more than 1,000 different keys"),
    ],
    ids=range(7),
)
def test_json_lines_that_are_refused_with_the_cause(read, content, cause):
    with pytest.raises(SteadyGANError, match=cause):
        read(content, name="m.jsonl")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ("Größe", "Käse")),
        ("cp1250", ("kočka", "kůň")),
        ("cp1251", ("кошка", "собака")),
        ("cp949", ("강아지", "고양이")),
        ("gbk", ("汽车", "飞机")),
    ],
)
def test_class_names_alone_settle_the_encoding_and_the_guess_is_said(read, encoding, names):
    result = read(labelled(names * 2).encode(encoding))
    assert result.names == names and "was read as" in result.said


def test_an_accent_late_in_a_long_file_is_read(read):
    assert read("\n" * 210_000 + labelled(["cat"] * 3 + ["crème"])).names == ("cat", "crème")


def test_a_refusal_says_which_encoding_was_guessed(read):
    with pytest.raises(SteadyGANError, match=r"(?s)names none of the pictures.*was read as cp1252"):
        read("café.png;crème\n".encode("cp1252"))


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["niño", "pájaro"]),
        ("mac-roman", ["Käse", "Größe"]),
        ("cp1250", ["żółw", "koń"]),
        ("cp932", ["猫", "犬"]),
        ("gbk", ["汽车", "飞机"]),
        ("cp850", ["crème", "café"]),
    ],
)
def test_few_words_are_read_rightly_or_the_encoding_is_blamed(read, encoding, words):
    pictures = ["plain.png", *(f"{word}.png" for word in words)]
    rows = zip(pictures, [words[0], *words], strict=True)
    try:
        result = read("".join(f"{name},{label}\r\n" for name, label in rows).encode(encoding), pictures=pictures)
    except SteadyGANError as error:
        assert "that encoding is the likely cause" in str(error)
    else:
        assert [result.names[value] for value in result.values] == [words[0], *words]


def test_bytes_that_are_no_text(read):
    with pytest.raises(SteadyGANError, match="Save it as UTF-8"):
        read(labelled("abcd").encode("utf-16")[:-1])
