import csv
import io
import json
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dnnlib.errors import SteadyGANError
from training.data.convert.sources import labels_from_folders
from training.data.label_tables import label_text, parse_table
from training.data.labels import PictureFinder, assign_labels
from training.data.manifest import parse_manifest

PICTURES = ["a/café.png", "a/one 1.png", "b/007.jpg"]
CLASSES = ["crème", "cat", "crème"]
TABLE = "file,label\na/café.png,crème\na/one 1.png,cat\nb/007.jpg,crème\n"


def spelled_out(labels):
    values = labels.values.tolist()
    return [labels.class_names[value] for value in values] if labels.class_names else values


def from_table(data, pictures=PICTURES, column=None):
    finder = PictureFinder(pictures)
    with label_text(data.encode() if isinstance(data, str) else data, "l.csv") as text:
        entries = parse_table(text, finder, column, "l.csv")
        return spelled_out(assign_labels(entries, finder, range(len(pictures)), "l.csv"))


def from_json(data, pictures=PICTURES):
    with label_text(data if isinstance(data, bytes) else json.dumps(data).encode(), "l.json") as text:
        manifest = parse_manifest(text.encode(), "l.json")
    finder, indices = PictureFinder(pictures), range(len(pictures))
    return spelled_out(assign_labels(manifest.entries, finder, indices, "l.json", manifest.class_names))


def pairs(labels, names=PICTURES):
    return {"labels": list(zip(names, labels, strict=True))}


@pytest.mark.parametrize(
    "data",
    [
        TABLE,
        *(TABLE.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(TABLE.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252", "mac-roman")),
        *(TABLE.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",,\n,,,\n", "\0\n")),
        TABLE.partition("\n")[2],
        "My pictures, spring\n\n" + TABLE + "\nTotal,3\n",
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE + TABLE,
        unicodedata.normalize("NFD", TABLE),
        TABLE.replace("a/", "C:\\photos\\a\\").replace("b/", "./b/"),
        TABLE.replace("a/", "").replace(".png", ".PNG"),
        "id,label\ncafé,crème\none 1,cat\n7,crème",
        "kind,name\ncrème,a/café.png\ncat,a/one 1.png\ncrème,b/007.jpg",
        ",file,kind\n0,a/café.png,crème\n1,a/one 1.png,cat\n2,b/007.jpg,crème",
        "note,file,Class\nx,a/café.png,crème\ny,a/one 1.png,cat\n,b/007.jpg,crème",
    ],
)
def test_tables_as_spreadsheets_save_them(data):
    assert from_table(data) == CLASSES


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "empty"),
        ("file,label\nother.png,cat", "names none of the pictures"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
        (TABLE.replace("cat", ""), r"(?s)no label for 1 of 3.*a/one 1\.png"),
        (TABLE.replace("cat", "#N/A"), r"(?s)no label for 1 of 3.*a/one 1\.png"),
        (TABLE + "b/007.jpg,dog", r"b/007\.jpg: 'crème' and 'dog'"),
        (TABLE.replace("cat", "cat, small"), "double quotes"),
        ("a/café.png,1,x\na/one 1.png,2,y\nb/007.jpg,3,z", "--label-column"),
        *((f"a/café.png;1\na/one 1.png;{odd}\nb/007.jpg;0", "one 1") for odd in ("1,5", "1.000", "1 200", "NA", -1)),
    ],
)
def test_tables_that_are_refused_with_the_cause(data, cause):
    with pytest.raises(SteadyGANError, match=cause):
        from_table(data)


def test_a_column_is_chosen_by_title_or_number():
    table = "file,age,kind\na/café.png,1,x\na/one 1.png,2.0,y\nb/007.jpg,0,z"
    assert from_table(table, column="AGE") == [1, 2, 0]
    assert from_table(table, column="3") == ["x", "y", "z"]
    with pytest.raises(SteadyGANError, match="age, kind"):
        from_table(table, column="colour")


@pytest.mark.parametrize("table", [",name,label\n0,1,b\n1,0,a", "row,name,label\n0,1.png,b\n1,0.png,a"])
def test_row_numbers_are_not_taken_for_file_names(table):
    assert from_table(table, ["0.png", "1.png"]) == ["a", "b"]


def test_a_name_never_goes_to_a_picture_in_another_folder():
    assert from_table("test/1.png,a\ntrain/1.png,b", ["train/1.png"]) == ["b"]
    assert from_table("x/1.png,a\n1.png,b", ["1.png"]) == ["b"]
    with pytest.raises(SteadyGANError, match="fit several"):
        from_table("1.png,a", ["test/1.png", "train/1.png"])


@pytest.mark.parametrize(
    "data",
    [
        pairs(CLASSES),
        *(json.dumps(pairs(CLASSES), ensure_ascii=False).encode(code) for code in ("utf-8-sig", "utf-16", "cp1252")),
        pairs(CLASSES, [".\\" + name.replace("/", "\\") for name in PICTURES]),
        pairs(CLASSES, ["./" + unicodedata.normalize("NFD", name) for name in PICTURES]),
        {"labels": dict(zip(PICTURES, CLASSES, strict=True))},
        pairs([0, 1.0, "crème"]) | {"class_names": ["crème", "cat"]},
    ],
)
def test_json_in_its_spellings(data):
    assert from_json(data) == CLASSES


def test_json_numbers_and_vectors():
    assert from_json(pairs([2, "0", 1.0])) == [2, 0, 1]
    assert from_json(pairs([[0.5, 1], [0, 0], [2, -1]])) == [[0.5, 1], [0, 0], [2, -1]]
    assert from_json(pairs(["1", "2", 0]) | {"class_names": ["1", "2"]}) == ["1", "2", "1"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"labels": [],}', "line 1 column"),
        (b"[" * 100_000, "not valid JSON"),
        ([], 'no "labels"'),
        ({"labels": [0, 1]}, "pairs"),
        (b'{"labels": {"b/007.jpg": 1, "b/007.jpg": 2}}', r"007\.jpg: 1 and 2"),
        (pairs([0, None, 1]), "one 1"),
        (pairs([0, 0.5, 1]), "one 1"),
        (pairs([0, 10**9, 1]), "one 1"),
        (pairs([[0], [0, 1], [1]]), "one 1"),
        (pairs([[0], [float("nan")], [1]]), "one 1"),
        (pairs([0, 2, 1]) | {"class_names": ["a", "b"]}, "one 1"),
        (pairs([0, 1, 1]) | {"class_names": ["a", "a"]}, "different names"),
    ],
)
def test_json_that_is_refused_with_the_cause(data, cause):
    with pytest.raises(SteadyGANError, match=cause):
        from_json(data)


def test_folders_are_numbered_in_natural_order():
    labels = labels_from_folders(["all/10/x.png", "all/9/deep/x.png", "all/B/x.png", "all/a/x.png"], "all/")
    assert labels.class_names == ("9", "10", "a", "B")
    assert labels.values.tolist() == [1, 0, 3, 2] and labels.values.dtype == np.int64
    with pytest.raises(SteadyGANError, match=r"loose\.png"):
        labels_from_folders(["a/x.png", "loose.png"], "")


def test_names_that_look_alike_are_refused_kept_or_joined_under_the_commonest():
    folders = ["CAT", "cat", "cats", "cat.", "ｃａｔ", "cat", "sea lion", "sea_lion", "sea lion"]
    labels = labels_from_folders([f"{folder}/{n}.png" for n, folder in enumerate(folders)], "")
    with pytest.raises(
        SteadyGANError, match=r"(?s)'CAT' and 'cat' and 'cat\.' and 'ｃａｔ'.*'sea_lion'.*--label-names"
    ):
        labels.settled(None)
    assert spelled_out(labels.settled("exact")) == folders
    assert spelled_out(labels.settled("loose")) == ["cat", "cat", "cats", "cat", "cat", "cat", *["sea lion"] * 3]


words = st.text("abÉé猫 ,;|\"'", min_size=1, max_size=6).map(lambda text: " ".join(f"x{text}x".split()))
labelled = st.one_of(
    st.dictionaries(words.map("d/{}.png".format), labels, min_size=1, max_size=6)
    for labels in (words, st.integers(0, 999))
)


@settings(deadline=None)
@given(
    labelled,
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([[], [["name", "kind"]], [["A title"], [], ["file", "label"], ["", ""]]]),
    st.sampled_from([1, -1]),
)
def test_any_table_that_a_spreadsheet_writes_is_read_back(labels, separator, encoding, quoting, top, order):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(row[::order] for row in [*top, *labels.items()])
    pictures = sorted(labels)
    assert from_table(text.getvalue().encode(encoding), pictures) == [labels[name] for name in pictures]


@settings(deadline=None)
@given(labelled, st.sampled_from(["NFC", "NFD"]), st.sampled_from(["/", "\\"]), st.booleans())
def test_any_json_is_read_back(labels, form, slash, dotted):
    written = [unicodedata.normalize(form, "./" * dotted + name).replace("/", slash) for name in labels]
    pictures = sorted(labels)
    assert from_json(pairs(labels.values(), written), pictures) == [labels[name] for name in pictures]


any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=1), inner, max_size=2),
    max_leaves=4,
)
any_table = st.lists(
    st.sampled_from([b"a.png", b"label", b",", b";", b"\n", b'"', b"1", b" "]) | st.binary(max_size=3)
).map(b"".join)


@pytest.mark.slow
@settings(deadline=None)
@given(any_json, any_table)
def test_anything_gives_a_label_or_a_message(value, table):
    for read, data in ((from_json, pairs([value], ["a.png"])), (from_json, {"labels": value}), (from_table, table)):
        try:
            assert len(read(data, ["a.png"])) == 1
        except SteadyGANError as error:
            assert str(error).startswith(("l.json", "l.csv"))
