import numpy as np
import pytest
import torch
from PIL import Image

from tests.data.pictures import encoded, noise, orientation_tag
from tests.recipes.cyclegan.tiny import CASE as CYCLEGAN
from tests.recipes.pix2pix.tiny import CASE as PIX2PIX
from tests.support import cli, run
from training.inference.load import read_network, trained_of
from training.networks.pix2pix import UNet


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    def one_step(case, **options):
        folder = tmp_path_factory.mktemp(case.cfg)
        return run(**case.flags(case.data(folder), folder / "runs", kimg=0.003, precision="fp32", **options))

    return {"pix2pix": one_step(PIX2PIX, set={"pairs.source": "right"}), "cyclegan": one_step(CYCLEGAN)}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else encoded(content))
    return folder


def attempt(network, source, outdir, *flags):
    return cli("translate", f"--network={network}", f"--source={source}", f"--outdir={outdir}", "--device=cpu", *flags)


def results_in(outdir):
    return {path.relative_to(outdir).as_posix(): np.array(Image.open(path)) for path in outdir.rglob("*.png")}


def translated(network, source, outdir, *flags):
    result = attempt(network, source, outdir, *flags)
    assert result.exit_code == 0, result.output
    return results_in(outdir)


def refusal(*arguments):
    result = attempt(*arguments)
    assert result.exit_code == 1
    return result.output


@pytest.mark.parametrize("recipe", ["pix2pix", "cyclegan"])
def test_a_folder_of_any_formats_and_sizes_keeps_its_layout(runs, recipe, tmp_path):
    upright = noise(0, 37, 21)
    files = {
        "upright.png": upright,
        "deep/er/turned.png": encoded(np.rot90(upright), exif=orientation_tag(6)),
        "deep/grey.JPG": encoded(noise(1, 50, 3, 1), "JPEG"),
        "alpha.v2.webp": encoded(noise(2, 1, 1, 4), "WEBP"),
        "no.ending": noise(3),
        "notes.txt": b"no picture",
    }
    results = translated(runs[recipe], write(tmp_path / "in", files), tmp_path / "out")
    assert {name: picture.shape for name, picture in results.items()} == {
        "upright.png": (21, 37, 3),
        "deep/er/turned.png": (21, 37, 3),
        "deep/grey.png": (3, 50, 3),
        "alpha.v2.png": (1, 1, 3),
        "no.ending.png": (16, 16, 3),
    }
    assert np.array_equal(results["upright.png"], results["deep/er/turned.png"])
    alone = translated(runs[recipe], tmp_path / "in" / "upright.png", tmp_path / "alone")
    assert list(alone) == ["upright.png"] and np.array_equal(alone["upright.png"], results["upright.png"])


@pytest.mark.parametrize(("flags", "generator"), [((), "a2b"), (("--direction=b2a",), "b2a")])
def test_the_direction_picks_the_generator(runs, tmp_path, flags, generator):
    result = translated(runs["cyclegan"], write(tmp_path / "in", {"x.png": noise(0)}), tmp_path / "out", *flags)
    G = trained_of(read_network(runs["cyclegan"])[1].model, torch.device("cpu"))
    expected = getattr(G, generator)(torch.from_numpy(noise(0)).permute(2, 0, 1)[None] / 127.5 - 1)
    assert np.abs(result["x.png"] - (expected[0].permute(1, 2, 0).numpy() + 1) * 127.5).max() < 0.51


def test_pairs_give_their_source_half_and_the_seed_sets_the_dropout(runs, tmp_path):
    write(tmp_path, {"half/x.png": noise(1), "pair/x.png": np.hstack([noise(0), noise(1)]), "odd.png": noise(0, 33)})
    half = translated(runs["pix2pix"], tmp_path / "half", tmp_path / "1")["x.png"]
    assert np.array_equal(translated(runs["pix2pix"], tmp_path / "pair", tmp_path / "2", "--pairs")["x.png"], half)
    assert not np.array_equal(translated(runs["pix2pix"], tmp_path / "half", tmp_path / "3", "--seed=1")["x.png"], half)
    assert "add --pairs" in refusal(runs["pix2pix"], tmp_path / "pair", tmp_path / "4")
    assert translated(runs["pix2pix"], tmp_path / "pair", tmp_path / "4", "--pairs=0")["x.png"].shape[1] == 32
    assert "33 pixels wide" in refusal(runs["pix2pix"], tmp_path / "odd.png", tmp_path / "5", "--pairs")


def test_short_side_scales_first(runs, tmp_path):
    source = write(tmp_path / "in", {"x.png": noise(0, 90, 60)})
    assert translated(runs["cyclegan"], source, tmp_path / "out", "--short-side=20")["x.png"].shape == (20, 30, 3)


def test_names_that_differ_only_in_their_endings_keep_them(runs, tmp_path):
    source = write(tmp_path / "in", {"a.png": noise(0), "A.bmp": encoded(noise(1), "BMP"), "b.png": noise(2)})
    assert set(translated(runs["cyclegan"], source, tmp_path / "out")) == {"a.png.png", "A.bmp.png", "b.png"}
    write(source, {"a.png.png": noise(3)})
    assert "a.png and a.png.png could not be told apart" in refusal(runs["cyclegan"], source, tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_no_source_is_overwritten(runs, tmp_path):
    source = write(tmp_path / "in", {"x.png": noise(0), "in/x.png": noise(1)})
    (tmp_path / "link").symlink_to(source)
    for outdir in (source, source / "in", source / "new", tmp_path / "link"):
        assert "--outdir is within" in refusal(runs["cyclegan"], source, outdir)
    assert "would replace the input" in refusal(runs["cyclegan"], source, tmp_path)  # in/x.png is both
    assert "would replace the input" in refusal(runs["cyclegan"], source / "x.png", tmp_path / "link")
    left = results_in(source)
    assert left.keys() == {"x.png", "in/x.png"} and np.array_equal(left["x.png"], noise(0))


def test_a_bad_picture_is_named_and_the_others_are_written(runs, tmp_path):
    source = write(tmp_path / "in", {"a.png": encoded(noise(0))[:100], "b.png": noise(1)})
    (source / "c.png").symlink_to(tmp_path / "gone.png")
    output = refusal(runs["pix2pix"], source, tmp_path / "out")
    assert "2 of 3 pictures failed" in output and "a.png: it is truncated" in output and "c.png" in output
    assert list(results_in(tmp_path / "out")) == ["b.png"]


def test_running_out_of_memory_suggests_a_smaller_size(runs, tmp_path, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(UNet, "translate", exhausted)
    assert "--short-side=16" in refusal(runs["pix2pix"], write(tmp_path / "in", {"x.png": noise(0)}), tmp_path / "out")


def test_what_does_not_apply_says_so(runs, networks, tmp_path):
    source, outdir = write(tmp_path / "in", {"x.png": noise(0)}), tmp_path / "out"
    assert "has learned a2b only" in refusal(runs["pix2pix"], source, outdir, "--direction=b2a")
    assert "--pairs does not apply" in refusal(runs["cyclegan"], source, outdir, "--pairs")
    assert "--seed does not apply" in refusal(runs["cyclegan"], source, outdir, "--seed=1")
    assert "this network is not one" in refusal(next(iter(networks.values())), source, outdir)
    assert "does not exist" in refusal(runs["pix2pix"], tmp_path / "missing", outdir)
    assert "no pictures" in refusal(runs["pix2pix"], write(tmp_path / "text", {"a.txt": b"text"}), outdir)
    assert not outdir.exists()
