"""`steadygan generate`."""

import numpy as np
import pytest
import torch

from tests.inference.networks import (
    CONDITIONAL_PICKLE,
    GREY_PICKLE,
    SHAPES,
    class_flags,
    generated,
    levels_apart,
    names_in,
    pixels,
    refusal,
    succeed,
    write_network,
)
from tests.support import REFERENCE
from training.data.shape import DataShape
from training.engine.folder import snapshots_in
from training.networks.stylegan2.generator import Generator

STYLEGAN3 = "(StyleGAN3)"


@pytest.mark.parametrize("pickle", [CONDITIONAL_PICKLE, GREY_PICKLE], ids=lambda path: path.stem)
def test_pickles_give_the_pixels_of_nvidias_code(pickle, tmp_path):
    for seed, expected in enumerate(np.load(pickle.with_suffix(".npz"))["pixels_psi07"]):
        flags = [f"--class={seed % 3}"] if pickle == CONDITIONAL_PICKLE else []
        assert levels_apart(generated(pickle, tmp_path, [seed], "--trunc=0.7", *flags)[0], expected) <= 1


def test_file_names_follow_the_seeds(networks, tmp_path):
    outdir = tmp_path / "new" / "folder"
    output = succeed("generate", f"--network={networks['rgb']}", f"--outdir={outdir}", "--seeds=7,10-11,123456")
    assert names_in(outdir) == ["seed0007.png", "seed0010.png", "seed0011.png", "seed123456.png"]
    assert "4 pictures" in output


@pytest.mark.parametrize("kind", SHAPES)
def test_pictures_and_their_grid_have_the_networks_shape(networks, kind, tmp_path):
    height, width, channels = SHAPES[kind].height, SHAPES[kind].width, SHAPES[kind].channels
    pictures = generated(networks[kind], tmp_path, range(5), "--grid", *class_flags(kind))
    assert pictures.shape == (5, height, width, channels)
    rows = [np.hstack(pictures[:3]), np.hstack([*pictures[3:], np.zeros_like(pictures[0])])]
    assert np.array_equal(pixels(tmp_path / "grid.png"), np.vstack(rows))


@pytest.mark.parametrize("mode", ["const", "random", "none"])
def test_a_picture_depends_on_its_own_seed_only(networks, mode, tmp_path):
    many = generated(networks["rgb"], tmp_path, range(70), f"--noise-mode={mode}")  # two batches
    few = generated(networks["rgb"], tmp_path, [69, 3], f"--noise-mode={mode}")
    assert levels_apart(many[[69, 3]], few) <= 1
    assert levels_apart(few[0], few[1]) > 20


def test_at_truncation_zero_only_random_noise_tells_seeds_apart(networks, tmp_path):
    const, random, none = (
        generated(networks["rgb"], tmp_path, [0, 1], "--trunc=0", f"--noise-mode={mode}")
        for mode in ("const", "random", "none")
    )
    assert levels_apart(*const) <= 1 and levels_apart(*none) <= 1
    assert min(levels_apart(*random), levels_apart(const, none), levels_apart(const, random)) > 5


def test_classes_go_by_number_or_name_and_a_name_wins(networks, tmp_path):
    made = {
        wanted: generated(networks["named"], tmp_path, [0], f"--class={wanted}")
        for wanted in ("cat", "dog", "0", "1", "2")
    }
    assert np.array_equal(made["dog"], made["1"]) and np.array_equal(made["0"], made["2"])
    assert min(levels_apart(made["cat"], made["dog"]), levels_apart(made["cat"], made["0"])) > 20


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("generate --seeds=0 --outdir=o --class=1", "--class does not apply"),
        ("mix --rows=0 --cols=1 --outdir=o --class=1", "--class does not apply"),
        ("video --seeds=0 --output=a.gif --class=1", "--class does not apply"),
        ("directions --output=d.npz --class=1", "--class does not apply"),
        ("generate --seeds=0 --outdir=o --translate=0.1,0", "--translate does not apply"),
        ("generate --seeds=0 --outdir=o --rotate=5", "--rotate does not apply"),
        ("generate --projected-w=w.npz --outdir=o --seeds=0", "takes the place of --seeds"),
        ("generate --projected-w=w.npz --outdir=o --trunc=0.5", "--trunc and --class do not apply"),
        (f"generate --seeds=0 --outdir=o --noise-mode=random {STYLEGAN3}", "--noise-mode does not apply"),
        (f"mix --rows=0 --cols=1 --outdir=o --noise-mode=none {STYLEGAN3}", "--noise-mode does not apply"),
    ],
    ids=range(10),
)
def test_a_flag_that_would_change_nothing_is_refused(networks, line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command, *flags = line.split()
    network = REFERENCE / "sg3r-rgb32.pkl" if STYLEGAN3 in flags else networks["rgb"]
    assert message in refusal(command, f"--network={network}", *(flag for flag in flags if flag != STYLEGAN3))
    assert names_in(tmp_path) == []


def test_flags_that_ask_for_no_change_pass_on_any_network(networks, tmp_path):
    flags = "--translate=0,0", "--rotate=0", "--noise-mode=const", "--trunc=1"
    for network in (networks["rgb"], REFERENCE / "sg3r-rgb32.pkl"):
        assert np.array_equal(generated(network, tmp_path, [0], *flags), generated(network, tmp_path, [0]))


def test_a_class_that_had_no_pictures_is_not_drawn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network = f"--network={write_network(tmp_path / 'g.safetensors', DataShape(16, 16, 3, 3, empty_classes=(0,)))}"
    for label in ("0", "0.5,0.5,0"):
        assert "Class 0 had no pictures" in refusal("generate", network, "--seeds=0", "--outdir=o", f"--class={label}")
    assert "2 frames" in succeed("video", network, "--seeds=0", "--classes=0-2", "--w-frames=1", "--output=a.gif")
    succeed("directions", network, "--output=d.npz", "--count=1")
    assert levels_apart(pixels("d.png")[-16:, -64:-48], generated(network[10:], tmp_path, [0], "--class=1")[0]) <= 1


def test_values_that_are_no_numbers_are_not_saved_as_black(networks, tmp_path, monkeypatch):
    monkeypatch.setattr(Generator, "map", lambda G, z, *_: torch.full((len(z), G.num_ws, G.w_dim), torch.nan))
    for line in (["generate", f"--outdir={tmp_path}"], ["video", f"--output={tmp_path / 'a.gif'}"]):
        assert "no numbers" in refusal(*line, f"--network={networks['rgb']}", "--seeds=0")
    assert names_in(tmp_path) == []


def test_a_run_folder_means_its_newest_snapshot(short_run, tmp_path):
    oldest, *_, newest = snapshots_in(short_run)
    of_folder = generated(short_run, tmp_path, [0], "--class=0")
    assert np.array_equal(of_folder, generated(newest, tmp_path, [0], "--class=0"))
    assert not np.array_equal(of_folder, generated(oldest, tmp_path, [0], "--class=0"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--seeds=0"], "classes 0 to 2 (cat, dog, 0)"),
        (["--seeds=0", "--class=3"], "no class '3'"),
        (["--seeds=0", "--class=dogs"], "Did you mean 'dog'?"),
        (["--class=1"], "--seeds"),
        (["--class=1", "--seeds=5-2"], "rising range"),
        (["--class=1", "--seeds=4294967296"], "rising range"),
        (["--class=1", "--seeds=0", "--trunc=nan"], "--trunc must be a number"),
        (["--class=1", "--seeds=0-1100000", "--grid"], "too large"),
        (["--class=1", "--seeds=0", "--network=absent.pkl"], "absent.pkl does not exist"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(networks, flags, message, tmp_path):
    assert message in refusal("generate", f"--network={networks['named']}", f"--outdir={tmp_path / 'out'}", *flags)
    assert names_in(tmp_path) == []


def test_a_file_in_place_of_the_folder_survives(networks, tmp_path):
    (tmp_path / "out").write_text("notes")
    assert "out" in refusal("generate", f"--network={networks['rgb']}", f"--outdir={tmp_path / 'out'}", "--seeds=0")
    assert (tmp_path / "out").read_text() == "notes"


@pytest.mark.parametrize(("stored", "typed"), [("e\u0301te\u0301", "\xe9t\xe9"), ("\xe9t\xe9", "e\u0301te\u0301")])
def test_a_class_is_found_under_either_form_of_its_accents(stored, typed, tmp_path):
    network = write_network(tmp_path / "g.safetensors", DataShape(16, 16, 3, 2, ("hiver", stored)))
    assert np.array_equal(*(generated(network, tmp_path, [0], f"--class={name}") for name in (typed, 1)))
