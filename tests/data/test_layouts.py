"""Pairs, two sets and one picture: --data-b, --val-data and --val-data-b."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from tests.data.pictures import encoded, noise
from tests.recipes.cyclegan.tiny import CASE as CYCLEGAN
from tests.recipes.pix2pix.tiny import CASE as PIX2PIX
from tests.recipes.singan.tiny import CASE as SINGAN
from tests.support import as_flags, assert_identical, cli, read_lines, tiny_options
from training.data.layouts import open_layout
from training.engine.folder import snapshots_in
from training.inference.load import read_network, trained_of

NAMES = ("a.png", "b.png", "more/c.png")
BOTH = pytest.mark.parametrize(
    "case", [PIX2PIX, pytest.param(CYCLEGAN, marks=pytest.mark.slow)], ids=lambda case: case.cfg
)


def folder_of(path, first_seed, names=NAMES, **size):
    for seed, name in enumerate(names, first_seed):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(encoded(noise(seed, **size), name.rpartition(".")[2]))
    return path


@pytest.fixture
def data(tmp_path):
    return {"data": folder_of(tmp_path / "first", 0), "data_b": folder_of(tmp_path / "second", 10)}


@pytest.fixture
def held_out(tmp_path):
    return {"val_data": folder_of(tmp_path / "val", 20), "val_data_b": folder_of(tmp_path / "val-b", 30)}


def flags(case, data, outdir, **options):
    return as_flags(case.flags(data, outdir, **{"kimg": 0.006, "precision": "fp32"} | options))


def trained(case, data, outdir, **options):
    result = cli("train", *flags(case, data, outdir, **options))
    assert result.exit_code == 0, result.output
    return next(outdir.iterdir())


def refusal(*arguments):
    result = cli("train", *arguments)
    assert result.exit_code == 1, result.output
    return result.output


def test_pairs_are_matched_by_name_whatever_the_order_ending_or_top_folder(tmp_path):
    first = folder_of(tmp_path / "first", 0, ("x.png", "x.k.png"))  # sorted, x.k.png comes first here and last there
    folder_of(tmp_path / "second" / "top", 10, ("x.bmp", "x.k.bmp"), channels=1)
    second = shutil.make_archive(tmp_path / "maps", "zip", tmp_path / "second")
    pairs = open_layout("pairs", str(first), second, labels=False)
    assert str(pairs.shape) == "32x16 RGB"
    for index, seed in enumerate((1, 0)):
        assert np.array_equal(pairs.read(index), np.hstack([noise(seed), noise(seed + 10, channels=1).repeat(3, 2)]))


def test_two_folders_train_as_their_side_by_side_pairs_do(data, tmp_path):
    (tmp_path / "joined" / "more").mkdir(parents=True)
    for seed, name in enumerate(NAMES):
        Image.fromarray(np.hstack([noise(seed), noise(seed + 10)])).save(tmp_path / "joined" / name)
    joined = trained(PIX2PIX, {"data": tmp_path / "joined"}, tmp_path / "one")
    assert_identical(trained(PIX2PIX, data, tmp_path / "two"), joined)


def test_two_sets_may_differ_in_length_names_and_colour(data, tmp_path):
    second = folder_of(tmp_path / "grey", 10, ("only.png",), channels=1)
    folder = trained(CYCLEGAN, data | {"data_b": second}, tmp_path / "runs")
    strip = np.array(Image.open(folder / "fakes_init.png"))[:16]
    assert any(np.array_equal(strip[:, :16], noise(seed)) for seed in range(3))
    assert np.array_equal(strip[:, 48:64], noise(10, channels=1).repeat(3, 2))


@pytest.mark.parametrize(
    ("names", "size", "message"),
    [
        (NAMES[:2], {}, "no partner of the same name"),
        ((*NAMES, "extra.png"), {}, "  extra.png"),
        ((*NAMES, "a.bmp"), {}, "differ only in their endings"),
        (NAMES, {"width": 20}, "holds 20x16 RGB"),
    ],
)
def test_folders_that_do_not_match_are_refused(data, tmp_path, names, size, message):
    second = folder_of(tmp_path / "other", 10, names, **size)
    assert message in refusal(*flags(PIX2PIX, data | {"data_b": second}, tmp_path / "runs"))
    assert not (tmp_path / "runs").exists()


def test_data_of_the_wrong_layout_is_refused(data, held_out, tmp_path):
    first, runs, picture = {"data": data["data"]}, tmp_path / "runs", {"data": data["data"] / "a.png"}
    odd, wide = folder_of(tmp_path / "odd", 0, width=33), folder_of(tmp_path / "wide", 0, width=40)
    singan = {"set": {"pyramid.min_side": 16}}
    for message, arguments in [
        ("no side-by-side pairs", flags(PIX2PIX, {"data": odd}, runs)),
        ("Name the second with --data-b", flags(CYCLEGAN, first, runs)),
        ("Name the second with --val-data-b", flags(CYCLEGAN, data, runs, val_data=held_out["val_data"])),
        ("--val-data-b needs --val-data", flags(CYCLEGAN, data, runs, val_data_b=held_out["val_data_b"])),
        ("--val-data holds 40x16", flags(PIX2PIX, data, runs, val_data=wide)),
        ("--data-b does not apply", as_flags(tiny_options(data["data"], runs, 1, data_b=data["data_b"]))),
        ("--data-b does not apply", flags(SINGAN, data | picture, runs)),
        ("Name a picture file", flags(SINGAN, first, runs)),
        ("--val-data does not apply", flags(SINGAN, picture, runs, val_data=picture["data"], **singan)),
        ("--mirror does not apply", flags(PIX2PIX, data, runs, mirror=1)),
        ("--cond does not apply", flags(CYCLEGAN, data, runs, cond=1)),
        ("--subset does not apply", flags(CYCLEGAN, data, runs, subset=2)),
    ]:
        assert message in refusal(*arguments)
    assert not runs.exists()


@BOTH
def test_a_run_resumes_with_moved_data_and_not_with_changed_data(case, data, tmp_path):
    whole = trained(case, data, tmp_path / "whole", tick=0.001, snap=1)
    resume = [f"--resume={snapshots_in(whole)[0]}", f"--outdir={tmp_path / 'resumed'}"]
    moved = data["data_b"].rename(tmp_path / "moved")
    assert "Say where it is with --data-b" in refusal(*resume)
    assert "is not the data that this run trained on" in refusal(*resume, f"--data={moved}", f"--data-b={data['data']}")
    assert cli("train", *resume, f"--data-b={moved}").exit_code == 0
    assert_identical(next((tmp_path / "resumed").iterdir()), whole)
    folder_of(moved, 99, NAMES[:1])
    assert "is not the data that this run trained on" in refusal(*resume, f"--data-b={moved}")


@pytest.mark.slow
def test_one_picture_is_known_by_its_pixels(tmp_path):
    picture = folder_of(tmp_path, 0, ("one.png",)) / "one.png"
    resume = [f"--resume={trained(SINGAN, {'data': picture}, tmp_path / 'runs', kimg=0.004)}", "--kimg=0.008"]
    folder_of(tmp_path, 1, ("one.png",))
    assert "is not the data that this run trained on" in refusal(*resume)
    assert cli("train", *resume, f"--data={folder_of(tmp_path, 0, ('same.bmp',)) / 'same.bmp'}").exit_code == 0


@BOTH
def test_held_out_data_is_watched_and_changes_nothing(case, data, held_out, tmp_path):
    watched = trained(case, data | held_out, tmp_path / "watched", tick=0.001, snap=1)
    assert_identical(watched, trained(case, data, tmp_path / "plain"))
    records = read_lines(watched / "stats.jsonl")
    assert [record["Validation/l1" if case is PIX2PIX else "Validation/cycle_b"]["num"] for record in records] == [3, 3]
    previews = sorted(watched.glob("val*.png"))
    assert len(previews) == 2
    assert any(np.array_equal(np.array(Image.open(previews[0]))[:16, :16], noise(seed)) for seed in (20, 21, 22))


@pytest.mark.slow
def test_held_out_losses_cover_each_picture_once_without_jitter(data, held_out, tmp_path):
    folder = trained(CYCLEGAN, data | held_out, tmp_path / "runs", batch_gpu=2)
    G = trained_of(read_network(folder)[1].model, torch.device("cpu"))
    record = read_lines(folder / "stats.jsonl")[-1]
    for domain, first_seed, there, back in (("a", 20, G.a2b, G.b2a), ("b", 30, G.b2a, G.a2b)):
        reals = torch.from_numpy(np.stack([noise(first_seed + n) for n in range(3)])).permute(0, 3, 1, 2) / 127.5 - 1
        expected = float((back(there(reals)) - reals).abs().mean())
        assert record[f"Validation/cycle_{domain}"]["mean"] == pytest.approx(expected, rel=1e-5)


def test_a_resumed_run_keeps_its_held_out_data_until_told_otherwise(data, held_out, tmp_path):
    folder = trained(PIX2PIX, data | held_out, tmp_path / "runs", kimg=0.003)
    assert cli("train", f"--resume={folder}", "--kimg=0.006").exit_code == 0
    shutil.rmtree(held_out["val_data"])
    assert str(held_out["val_data"]) in refusal(f"--resume={folder}", "--kimg=0.009")
    assert cli("train", f"--resume={folder}", "--kimg=0.009", "--val-data=none").exit_code == 0
    assert ["Validation/l1" in record for record in read_lines(folder / "stats.jsonl")] == [True, True, False]
