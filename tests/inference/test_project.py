"""`steadygan project`, and `generate --projected-w`."""

import re
import shutil
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.inference.networks import (
    CONDITIONAL_PICKLE,
    SHAPES,
    class_flags,
    generated,
    levels_apart,
    names_in,
    pixels,
    refusal,
    succeed,
)
from training.inference.project import results
from training.inference.project.search import jitter, learning_rate


@pytest.fixture
def pixel_loss(monkeypatch):
    """The search works with any embedding, and this one needs no download."""
    monkeypatch.setattr(results, "load_perceptual", lambda network, device: lambda images: images.flatten(1))


@pytest.fixture
def picture(networks, tmp_path):
    generated(networks["rgb"], tmp_path, [0])
    return tmp_path / "seed0000.png"


def project(network, target, outdir, steps, *flags):
    """Each picture's distances at the start and at the end."""
    given = [f"--network={network}", f"--target={target}", f"--outdir={outdir}", f"--num-steps={steps}"]
    output = succeed("project", *given, "--save-video=0", *flags)
    lines = re.findall(r"(?m)^(.+): distance (\S+) at the start, (\S+) at the end", output)
    return {name: (float(start), float(end)) for name, start, end in lines}


def styles(folder):
    return np.load(folder / "projected_w.npz")["w"]


def test_the_schedules_rise_hold_and_fall():
    assert [learning_rate(at) for at in (0, 0.025, 0.05, 0.75, 0.875, 1)] == pytest.approx([0, 0.05, 0.1, 0.1, 0.05, 0])
    assert [jitter(at) for at in (0, 0.375, 0.75, 1)] == pytest.approx([0.05, 0.0125, 0, 0])


@pytest.mark.usefixtures("pixel_loss")
@pytest.mark.parametrize("kind", SHAPES)
def test_a_generated_picture_is_found_again_and_can_be_redrawn(networks, kind, tmp_path):
    (target,) = generated(networks[kind], tmp_path, [1], *class_flags(kind))
    outdir = tmp_path / "out"
    start, end = project(networks[kind], tmp_path / "seed0001.png", outdir, 80)["seed0001.png"]
    assert end < start / 5
    assert names_in(outdir) == ["proj.png", "projected_w.npz", "target.png"]
    assert np.array_equal(pixels(outdir / "target.png"), target)
    assert np.square((pixels(outdir / "proj.png") - target) / 127.5).sum() < start / 5
    w = styles(outdir)
    assert (w.dtype, len(w), w.shape[2]) == (np.float32, 1, 8) and (w == w[:, :1]).all()
    succeed(
        "generate", f"--network={networks[kind]}", f"--projected-w={outdir / 'projected_w.npz'}", f"--outdir={outdir}"
    )
    assert np.array_equal(pixels(outdir / "proj00.png"), pixels(outdir / "proj.png"))


@pytest.mark.usefixtures("pixel_loss")
def test_w_plus_matches_what_one_style_cannot(networks, tmp_path):
    succeed("mix", f"--network={networks['rgb']}", "--rows=1", "--cols=2", f"--outdir={tmp_path}")
    shared, apart = (
        project(networks["rgb"], tmp_path / "1-2.png", tmp_path / space, 80, f"--space={space}")["1-2.png"][1]
        for space in ("w", "W+")
    )
    assert apart < shared / 2


@pytest.mark.usefixtures("pixel_loss")
def test_the_class_sets_the_start_and_the_seed_the_jitter(networks, picture, tmp_path):
    first, again, other_seed, other_class = (
        project(networks["named"], picture, tmp_path / "out", 3, *flags)[picture.name]
        for flags in ([], [], ["--seed=1"], ["--class=dog"])
    )
    assert first == again
    assert other_seed[0] == first[0] != other_class[0] and other_seed[1] != first[1]


@pytest.mark.usefixtures("pixel_loss")
def test_a_folder_gives_what_its_pictures_give_alone(networks, tmp_path, monkeypatch):
    monkeypatch.setattr("training.inference.project.search.MOST_AT_ONCE", 2)
    folder, outdir = tmp_path / "in", tmp_path / "in" / "out"
    (folder / "a10").mkdir(parents=True)
    names = ["a9.bmp", "a9.png", "a10/b.png"]  # numbers count by their value
    for name, drawn in zip(names, generated(networks["rgb"], tmp_path, range(3)), strict=True):
        Image.fromarray(drawn.astype(np.uint8)).save(folder / name)
    (folder / "notes.txt").write_text("no picture")
    for _ in range(2):  # the first results are not taken for pictures
        assert list(project(networks["rgb"], folder, outdir, 5)) == names
    assert np.load(outdir / "projected_w.npz")["names"].tolist() == names
    for row, (name, own_folder) in enumerate(zip(names, ["a9.bmp", "a9.png", "a10/b"], strict=True)):
        project(networks["rgb"], folder / name, tmp_path / f"alone-{row}", 5)
        assert np.array_equal(styles(outdir / own_folder)[0], styles(outdir)[row])
        assert np.allclose(styles(tmp_path / f"alone-{row}")[0], styles(outdir)[row], atol=1e-4)


@pytest.mark.usefixtures("pixel_loss")
def test_a_photograph_is_turned_cropped_and_converted(networks, tmp_path):
    upright = np.zeros((96, 48, 3), np.uint8)
    upright[32:64, :24], upright[32:64, 24:] = 100, 200  # the middle 3:2 part
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "photo.png", exif=exif)
    project(networks["wide-grey"], tmp_path / "photo.png", tmp_path, 1)
    target = pixels(tmp_path / "target.png")
    assert target.shape == (16, 24, 1) and (target[:, :8] == 100).all() and (target[:, 16:] == 200).all()


@pytest.mark.usefixtures("pixel_loss")
def test_the_video_has_the_target_on_the_left_and_a_frame_per_step(networks, picture, tmp_path):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    succeed(
        "project", f"--network={networks['wide-grey']}", f"--target={picture}", f"--outdir={tmp_path}", "--num-steps=7"
    )
    metadata, *frames = ffmpeg.read_frames(str(tmp_path / "proj.mp4"), pix_fmt="gray", bits_per_pixel=8)
    assert (metadata["size"], metadata["fps"], len(frames)) == ((48, 16), 10, 7)
    expected = np.hstack([pixels(tmp_path / "target.png"), pixels(tmp_path / "proj.png")])
    assert np.abs(np.frombuffer(frames[-1], np.uint8) - expected.flatten()).mean() < 5


@pytest.mark.usefixtures("pixel_loss")
def test_without_the_video_extra_the_rest_is_still_saved(networks, picture, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    given = [f"--network={networks['rgb']}", f"--target={picture}", f"--outdir={tmp_path / 'out'}", "--num-steps=1"]
    assert 'pip install ".[video]"' in succeed("project", *given)
    assert names_in(tmp_path / "out") == ["proj.png", "projected_w.npz", "target.png"]


@pytest.mark.slow
def test_projection_cuts_the_perceptual_distance_fivefold(tmp_path):
    pytest.importorskip("timm")
    generated(CONDITIONAL_PICKLE, tmp_path, [0], "--class=1")
    start, end = project(CONDITIONAL_PICKLE, tmp_path / "seed0000.png", tmp_path, 200)["seed0000.png"]
    assert end <= start / 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target=absent.png"], "absent.png does not exist"),
        (["--target=empty"], "no pictures in empty"),
        (["--target=in"], "broken.png: its content is not a picture"),
        (["--target=in", "--outdir=in"], "would mix with the pictures"),
        (["--outdir=in"], "would replace the input"),
        (["--class=bird"], "no class 'bird'"),
        (["--save-video=1"], 'pip install ".[video]"'),
        (["--save-video=0"], 'pip install ".[metrics]"'),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(networks, picture, flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for module in ("imageio_ffmpeg", "timm"):
        monkeypatch.setitem(sys.modules, module, None)
    for folder in ("in", "empty"):
        (tmp_path / folder).mkdir()
    shutil.copy(picture, "in/target.png")
    (tmp_path / "in" / "broken.png").write_text("text")
    before = sorted(tmp_path.rglob("*"))
    given = [f"--network={networks['named']}", "--target=in/target.png", "--outdir=out"]
    assert message in refusal("project", *given, *flags)
    assert sorted(tmp_path.rglob("*")) == before


def test_generate_draws_nvidias_styles_without_truncation(tmp_path):
    expected = np.load(CONDITIONAL_PICKLE.with_suffix(".npz"))
    np.savez(tmp_path / "w.npz", w=expected["ws"].astype(np.float64))
    given = [f"--network={CONDITIONAL_PICKLE}", f"--projected-w={tmp_path / 'w.npz'}", f"--outdir={tmp_path / 'out'}"]
    succeed("generate", *given, "--grid")
    names = ["proj00.png", "proj01.png", "proj02.png", "proj03.png"]
    assert names_in(tmp_path / "out") == ["grid.png", *names]
    drawn = np.stack([pixels(tmp_path / "out" / name) for name in names])
    assert levels_apart(drawn, (expected["image"].transpose(0, 2, 3, 1) * 127.5 + 128).clip(0, 255).astype(int)) <= 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"w": np.zeros((1, 8, 8))}, "has shape [1, 8, 8], and this network takes [N, 6, 8]"),
        ({"w": np.zeros((0, 6, 8))}, "has shape [0, 6, 8]"),
        ({"w": np.full((1, 6, 8), np.nan)}, "not finite"),
        ({"w": np.full((1, 6, 8), None)}, "no .npz file of numbers"),
        ({"z": np.zeros((1, 6))}, "no array named 'w'"),
        (b"text", "no .npz, .npy or .pt file"),
        (None, "No such file"),
    ],
)
def test_bad_styles_are_named(networks, content, message, tmp_path):
    path = tmp_path / "w.npz"
    if content is not None:
        path.write_bytes(content) if isinstance(content, bytes) else np.savez(path, **content)
    given = [f"--network={networks['rgb']}", f"--projected-w={path}", f"--outdir={tmp_path / 'out'}"]
    assert message in refusal("generate", *given)
    assert not (tmp_path / "out").exists()
