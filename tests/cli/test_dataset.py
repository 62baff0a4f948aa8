import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from steadygan.cli.dataset import command
from tests.data.pictures import noise, tree, write_folder
from training.data.dataset import open_dataset

ROOT = Path(__file__).parents[2]
CONVERT = ["--source=Ann's photos", "--dest=my $set.zip"]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"cats/1.png": noise(0, 40, 32), "cats/2.png": noise(1, 32, 48), "犬/1.png": noise(2, 33, 33)}
    return write_folder(tmp_path / "Ann's photos", files)


def tool(*arguments, status=0):
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def last_command(output):
    return shlex.split(output.splitlines()[-1])


@pytest.mark.parametrize(
    ("flags", "size"),
    [
        (["--resolution=16"], (16, 16)),
        (["--resolution", "24x16", "--transform=center-crop", "--channels=1"], (24, 16)),
        (["--resolution=16,24", "--transform=pad", "--background=black", "--workers=2"], (16, 24)),
        (["--width=16", "--height=8", "--transform=center-crop-wide", "--resize-filter=box"], (16, 16)),
    ],
)
def test_sizes(flags, size):
    tool(*CONVERT, *flags)
    dataset = open_dataset("my $set.zip")
    assert (dataset.shape.width, dataset.shape.height, len(dataset)) == (*size, 3)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "40x32: 1 picture, such as cats/1.png"),
        (["--resolution=100"], "The nearest size that it can take is 96x96"),
        (["--resolution=100x50", "--transform=center-crop-wide"], "cannot take 100x100"),
        (["--resolution=30x16", "--transform=center-crop-wide"], "cannot take 30x30"),
        (["--resolution=64x50", "--transform=center-crop-wide"], "Every picture is too small"),
        (["--transform=pad"], "needs a resolution"),
        (["--transform=center-crop-wide", "--resolution=16x32"], "no taller than wide"),
        (["--resolution=16", "--max-images=4"], "z.png: the file is empty"),
    ],
)
def test_the_command_that_an_error_offers_works(photos, flags, cause):
    if "empty" in cause:
        write_folder(photos, {"cats/z.png": b""})
    output = tool(*CONVERT, "--labels=folders", *flags, status=1)
    assert cause in output and not Path("my $set.zip").exists()
    assert last_command(output)[:2] == ["steadygan", "dataset"]
    tool(*last_command(output)[2:])
    assert open_dataset("my $set.zip").shape.class_names == ("cats", "犬")


def test_the_command_that_a_mixed_folder_offers_works():
    tool(*last_command(tool("--describe=Ann's photos", status=1))[2:])
    assert len(open_dataset("Ann's photos-converted.zip")) == 3


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (CONVERT[:1], 2, "--dest"),
        ([*CONVERT, "--resolution=16", "--width=16"], 1, "either"),
        ([*CONVERT, "--describe=x"], 2, "converts nothing"),
        ([*CONVERT, "--channels=2"], 1, "--channels"),
        ([*CONVERT, "--resolution=big"], 1, "256"),
        ([*CONVERT, "--resolution=0"], 1, "256"),
        ([*CONVERT, "--resolution=65536"], 1, "limit"),
        ([*CONVERT, "--max-images=0"], 1, "at least 1"),
        ([*CONVERT, "--background=glass"], 1, "colour"),
        ([*CONVERT, "--resolution=16", "--labels=folder"], 1, "--labels takes folders"),
        ([*CONVERT, "--resolution=16", "--label-column=x"], 1, "--label-column needs"),
        ([*CONVERT, "--resolution=16", "--sheet=sheet.txt"], 1, ".png"),
        (["--describe=Ann's photos", "--sheet=Ann's photos/s.png"], 1, "outside"),
        ([*CONVERT, "--resolution=16", "--sheet=Ann's photos/s.png"], 1, "outside"),
        (["--source=absent", "--dest=a.zip"], 1, "does not exist"),
        (["--source=", "--dest=a.zip"], 1, "--source is empty"),
        (["--source=Ann's photos/cats/1.png", "--dest=a.zip"], 1, "takes a folder"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing(tmp_path, arguments, status, cause):
    before = tree(tmp_path)
    assert cause in tool(*arguments, status=status)
    assert tree(tmp_path) == before


def test_describing_and_the_contact_sheet():
    tool(*CONVERT, "--resolution=16", "--labels=folders")
    output = tool("--describe=my $set.zip", "--sheet=sheet.png")
    assert "3 pictures of 16x16 RGB" in output and "0 = cats (2), 1 = 犬 (1)" in output
    sheet, dataset = np.array(Image.open("sheet.png")), open_dataset("my $set.zip")
    assert np.array_equal(sheet[2:34:2, 36:68:2], dataset.read(1))  # a row for each class
    assert np.array_equal(sheet[36:68:2, 2:34:2], dataset.read(2))
    assert "--force" in tool("--describe=my $set.zip", "--sheet=sheet.png", status=1)


def test_the_script_needs_no_torch_nor_unicode_and_names_the_next_command():
    arguments = ["-X", "importtime", ROOT / "dataset_tool.py", *CONVERT, "--resolution=16", "--labels=folders"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported and "torch" not in imported
    assert last_command(result.stdout) == [
        "python",
        str(ROOT / "train.py"),
        "--data=my $set.zip",
        "--cond=1",
        "--time=1h",
    ]
