"""--accept-data, and what --resume and --resume=latest do without it."""

import json
import shlex
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from dnnlib import log
from dnnlib.errors import SteadyGANError
from tests.recipes.classifier.tiny import tinted
from tests.recipes.cyclegan.tiny import CASE as CYCLEGAN
from tests.recipes.pix2pix.tiny import CASE as PIX2PIX
from tests.recipes.singan.tiny import CASE as SINGAN
from tests.recipes.singan.tiny import one_picture
from tests.support import as_flags, assert_identical, cli, read_lines, run, state_of, tensors_of
from training.engine.folder import snapshots_in
from training.runs.launch import make_plan
from training.runs.request import make_request

GAN = {"cfg": "dpgan", "cbase": 16, "cmax": 4, "batch": 4, "cond": False, "device": "cpu"}
GAN["set"] = {"discriminator.needs_privacy": False}


def pictures(folder, count=8, side=8, seed=0):
    folder.mkdir(exist_ok=True)
    for index, pixels in enumerate(np.random.default_rng(seed).integers(0, 256, (count, side, side, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"{index}.png")
    return folder


def plan(**options):
    return make_plan(make_request(options))


def warned(**options):
    """The plan, and the warnings of planning it."""
    texts = []
    with log.listening(lambda message: texts.append(message.text)):
        return plan(**options), " ".join(texts)


def refusal(**options):
    with pytest.raises(SteadyGANError) as caught:
        plan(**options)
    return str(caught.value)


@pytest.fixture
def flags(tmp_path):
    """Of a run on 8 pictures, with --kimg for two steps."""
    return GAN | {"data": pictures(tmp_path / "data"), "outdir": tmp_path / "runs", "kimg": 0.008}


@pytest.fixture
def begun(flags):
    """That run after one step, and one picture has gone since."""
    folder = run(**flags | {"kimg": 0.004})
    (flags["data"] / "0.png").unlink()
    return folder


def test_the_refusal_names_the_flag_and_the_change_is_recorded_once(begun):
    before = state_of(begun).record.data
    assert "add --accept-data" in refusal(resume=begun, kimg=0.008)
    result = cli("train", f"--resume={begun}", "--kimg=0.008", "--accept-data")
    assert "from data (8 pictures) to data (7 pictures)" in result.output
    assert "the data has changed" in result.output and "no trace" not in result.output
    record = state_of(run(resume=begun, kimg=0.012)).record
    (event,) = [event for event in record.history if "accepted_data" in event]
    assert event["images"] == 4
    assert [data["fingerprint"] for data in event["accepted_data"]] == [before.fingerprint, record.data.fingerprint]
    assert not plan(resume=begun, kimg=1, accept_data=True).has_new_data


def test_all_state_is_kept(flags):
    """Other files with the same pixels are changed data, and must give the unbroken run."""
    whole, parted = run(**flags), run(**flags | {"kimg": 0.004})
    for path in flags["data"].iterdir():
        Image.fromarray(np.array(Image.open(path))).save(path, compress_level=0)
    assert "--accept-data" in refusal(resume=parted, kimg=0.008)
    assert_identical(run(resume=parted, kimg=0.008, accept_data=True), whole)


def labelled_mirrored_subset(folder):
    data = tinted(folder / "data", [0, 1, 2] * 3)
    return GAN | {"data": data, "cond": True, "mirror": True, "subset": 5, "kimg": 0.016, "outdir": folder / "runs"}


def two_folders(case):
    def flags(folder):
        data = {"data": pictures(folder / "data", 5, 16), "data_b": pictures(folder / "b", 5, 16, seed=1)}
        return case.flags(data, folder / "runs", set={"schedule.decay_share": 0} if case is CYCLEGAN else {})

    return flags


@pytest.mark.parametrize(
    ("make", "lost"),
    [
        (labelled_mirrored_subset, ["data/0.png"]),
        (two_folders(PIX2PIX), ["data/0.png", "b/0.png"]),
        (two_folders(CYCLEGAN), ["b/0.png", "b/1.png"]),
    ],
    ids=["pictures", "pairs", "two sets"],
)
def test_a_run_on_accepted_data_still_resumes_exactly(make, lost, tmp_path):
    flags = make(tmp_path)
    step = flags["kimg"] / 4
    parted = run(**flags | {"kimg": step})
    whole = shutil.copytree(parted, tmp_path / "whole")
    for name in lost:
        (tmp_path / name).unlink()
    run(resume=whole, kimg=3 * step, accept_data=True)
    assert run(**flags | {"resume": "latest", "kimg": 2 * step, "accept_data": True}) == parted
    assert_identical(run(resume=parted, kimg=3 * step), whole)


@pytest.mark.parametrize("count", [3, 13])
def test_each_later_epoch_shows_every_picture_once(flags, count, tmp_path):
    folder = run(**flags | {"kimg": 0.004})
    shutil.rmtree(flags["data"])
    pictures(flags["data"], count)
    run(resume=folder, kimg=0.028, accept_data=True, trace=tmp_path / "trace")
    seen = [
        item for line in read_lines(tmp_path / "trace") if line["phase"] == "Dmain" for item in line["real_indices"]
    ]
    first = -4 % count  # the stream stood at 4
    assert len(set(seen[:first])) == first
    assert sorted(seen[first : first + count]) == list(range(count))


def test_singan_learns_the_new_picture_and_is_not_told_to_transfer(tmp_path):
    flags = SINGAN.flags(one_picture(tmp_path), tmp_path / "runs", kimg=0.004)
    folder = run(**flags)
    Image.new("RGB", (24, 20), "white").save(flags["data"])
    assert "--init-from" not in refusal(resume=folder, kimg=0.008) + refusal(resume=folder, seed=1)
    tensors = tensors_of(run(resume=folder, kimg=0.008, accept_data=True))
    for scale in range(3):
        torch.testing.assert_close(tensors[f"pyramid.scale{scale}.real"].min(), torch.tensor(1.0))


def test_a_subset_is_picked_again_and_may_outnumber_the_pictures(flags):
    few, every = (run(**flags | {"subset": subset, "kimg": 0.004}) for subset in (4, 8))
    (flags["data"] / "0.png").unlink()
    assert "now picks other ones: 4 of 7" in warned(resume=few, accept_data=True)[1]
    again = flags | {"subset": 8, "resume": "latest"}
    assert run(**again, accept_data=True) == every
    assert "uses all 7 pictures" in (every / "log.txt").read_text()
    assert plan(**again).folder == every
    assert "more than the 7 pictures" in refusal(**again, desc="new")


def test_another_shape_is_refused_with_advice_that_works(begun, flags):
    pictures(flags["data"], side=16)
    text = refusal(resume=begun, accept_data=True)
    assert "holds 16x16 RGB, and the networks are built for 8x8 RGB" in text and "--accept-data" not in text
    (advised,) = [word for word in shlex.split(text) if word.startswith("--init-from")]
    assert cli("train", *as_flags(flags), advised, "-n").exit_code == 0


def test_classes_may_be_renamed_but_not_renumbered(tmp_path):
    flags = labelled_mirrored_subset(tmp_path) | {"kimg": 0.004}
    folder = run(**flags)
    renamed, shifted = (tinted(tmp_path / names, [0, 1, 2] * 2, names) for names in ("abx", "bcx"))
    accepted, warnings = warned(resume=folder, data=renamed, accept_data=True)
    assert accepted.data.shape.class_names == ("a", "b", "x") and "'c' is now 'x'" in warnings
    assert "'b' is class 0 there" in refusal(resume=folder, data=shifted, accept_data=True)


class TestLatest:
    def test_it_does_not_abandon_a_run_whose_data_changed(self, begun, flags, tmp_path):
        assert "add --accept-data" in refusal(**flags, resume="latest")
        (tmp_path / "link").symlink_to(flags["data"])
        assert "add --accept-data" in refusal(**flags | {"data": tmp_path / "link"}, resume="latest")
        assert run(**flags, resume="latest", accept_data=True) == begun
        assert plan(**flags, resume="latest").is_complete

    def test_a_run_on_the_very_data_comes_first(self, flags):
        older = run(**flags | {"kimg": 0.004})
        run(**flags | {"kimg": 0.004, "data": pictures(flags["data"], seed=1)})
        pictures(flags["data"])
        assert plan(**flags, resume="latest", accept_data=True).folder == older

    def test_data_elsewhere_starts_anew_and_is_never_accepted_by_guess(self, begun, flags, tmp_path):
        other = flags | {"data": pictures(tmp_path / "other", seed=1), "resume": "latest"}
        anew = plan(**other)
        assert anew.folder is None and f"--resume={begun} --accept-data" in anew.notes[-1]
        assert "leave out --accept-data" in refusal(**other, accept_data=True)
        assert plan(**other | {"resume": begun}, accept_data=True).folder == begun

    @pytest.mark.parametrize(("side", "kimg", "cause"), [(16, 0.008, "another shape"), (8, 0.004, "is finished")])
    def test_a_run_that_cannot_or_need_not_go_on_is_left_with_a_warning(self, begun, flags, side, kimg, cause):
        pictures(flags["data"], side=side, seed=1)
        anew, warnings = warned(**flags | {"kimg": kimg}, resume="latest")
        assert anew.folder is None
        assert begun.name in warnings and cause in warnings


class TestPrivate:
    @pytest.fixture(autouse=True)
    def accountant(self):
        pytest.importorskip("opacus")

    def test_it_refuses_other_data_even_with_the_flag(self, flags):
        flags |= {"dp_epsilon": 10, "tick": 0.001, "snap": 1}
        folder = run(**flags)
        snapshots_in(folder)[-1].unlink()
        (flags["data"] / "0.png").unlink()
        options = json.loads((folder / "training_options.json").read_text())
        options["settings"]["privacy.delta"] = 9e-6  # as in a large set, where it follows the count
        (folder / "training_options.json").write_text(json.dumps(options))
        for how in ({"resume": folder}, flags | {"resume": "latest"}):
            for accept in (False, True):
                text = refusal(**how, accept_data=accept)
                assert "a private run goes on only" in text and "--accept-data" not in text

    def test_weights_that_ever_saw_the_data_openly_are_refused_and_not_advised(self, begun, flags):
        assert "--init-from" not in refusal(resume=begun, dp_epsilon=10)
        run(resume=begun, kimg=0.008, accept_data=True)
        pictures(flags["data"])
        assert "this very data" in refusal(**flags, init_from=begun, dp_epsilon=10)
