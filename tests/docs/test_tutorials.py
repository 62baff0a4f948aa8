"""The tutorials' own commands, with shorter runs."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.docs.reader import follow, write_photographs
from tests.support import REFERENCE, ROOT, largest_difference, make_zip, read_lines, state_of, tensors_of
from training.inference.load import read_network

TUTORIALS = ROOT / "docs" / "tutorials"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def only(pattern):
    (path,) = Path().glob(pattern)
    return path


@pytest.mark.usefixtures("fast_children")
def test_moving_from_nvidias_trainer():
    shutil.copy(REFERENCE / "ada-grey16.pkl", "network.pkl")
    make_zip("paintings.zip", channels=1, classes=0)
    smaller = {
        "--kimg=1000": "--kimg=0.032 --device=cpu",
        "--kimg=2000": "--kimg=0.064",
        "--output=walk.webp": "--output=walk.webp --w-frames=3",
    }
    follow(TUTORIALS / "from-nvidia.md", smaller)
    assert len(list(Path("out").glob("seed*.png"))) == 16 and Path("mixed/grid.png").exists()
    run = only("runs/*")
    assert (state_of(run).progress.step, state_of(run).setup["processes"]) == (2, 2)
    with Image.open("walk.webp") as film:
        assert film.n_frames == 12
    name = "G_ema.synthesis.b4.const"
    source, trained, exported = (tensors_of(path)[name] for path in ("network.pkl", run, "paintings.pkl"))
    assert exported.equal(trained) and 0 < (trained - source).abs().max() < 0.1
    assert read_network("paintings.pkl")[1].model.shape.channels == 1


@pytest.mark.slow
def test_trying_a_new_loss():
    shutil.copytree(ROOT / "steadygan" / "demo_data", "steadygan/demo_data")
    smaller = {
        "--dest=all.zip": "--dest=all.zip --max-images=400",
        "--kimg=12": "--kimg=0.064",
        "--metrics=cas2k": "--metrics=cas20",
    }
    follow(TUTORIALS / "new-loss.md", smaller)
    whole, rounds = only("whole/*"), only("rounds/*")
    first, second = (read_lines(run / "stats.jsonl")[-1]["Loss/consistency_penalty"]["mean"] for run in (whole, rounds))
    assert first > 0 and second == pytest.approx(first, rel=1e-9)
    assert largest_difference(whole, rounds) < 1e-9

    plain, penalised = only("runs/*-plain"), only("runs/*-consistency")
    assert (plain / "fakes_init.png").read_bytes() == (penalised / "fakes_init.png").read_bytes()
    assert largest_difference(plain, penalised) > 1e-6
    page = Path("comparison.html").read_text(encoding="utf-8")
    assert all(word in page for word in ("other-seed", "Consistency penalty", "cas20"))


@pytest.mark.slow
def test_from_a_folder_to_a_print_and_a_film():
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    write_photographs(Path("photos"))
    smaller = {"--time=1h": "--time=10s --kimg=0.064 --device=cpu", "--w-frames=90": "--w-frames=1"}
    follow(TUTORIALS / "print-and-film.md", smaller)
    assert len(list(Path("sheet").glob("seed*.png"))) == 24 and Path("sheet/grid.png").exists()
    with Image.open("print/seed0006.png") as picture:
        assert picture.size == (1920, 1080)
        assert picture.width / picture.info["dpi"][0] == pytest.approx(12.8, abs=0.01)
    film, *frames = ffmpeg.read_frames("film.mp4")
    assert (film["size"], film["fps"], len(frames)) == ((1920, 1080), 30, 4)
