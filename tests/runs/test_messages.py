"""What a run says before it starts: once, in a dry run too, and only what is true."""

import shutil

import pytest

from dnnlib.errors import SteadyGANError
from tests.recipes.cases import all_cases
from tests.runs.test_changed_data import GAN, pictures, plan, refusal
from tests.support import as_flags, cli, largest_difference, run, tiny_options
from training.engine.folder import snapshots_in
from training.runs import plan as planning
from training.runs.hardware import settle_execution
from training.runs.summary import exactness

CASES = {case.cfg: case for case in reversed(all_cases())}


def said(options, *more):
    result = cli("train", *as_flags(options), *more)
    assert result.exit_code == 0, result.output
    return result.output


def tiny(cfg, folder, **options):
    return CASES[cfg].flags(CASES[cfg].data(folder), folder / "runs", **options)


@pytest.fixture
def remarkable(monkeypatch):
    """Every data set has labels, and a note that names it."""
    plain = planning.open_layout

    def open_layout(*arguments):
        dataset = plain(*arguments)
        dataset.has_labels, dataset.notes = True, (f"A guess about {dataset.name}.",)
        return dataset

    monkeypatch.setattr(planning, "open_layout", open_layout)


@pytest.mark.parametrize(
    ("cfg", "kimg", "text"),
    [("dpgan", 0.012, "is not private"), ("pggan", 0.028, "will end while fading"), ("singan", 0.012, "ends before")],
)
def test_a_recipes_caveat_comes_once_before_the_first_tick(cfg, kimg, text, tmp_path):
    flags = tiny(cfg, tmp_path, kimg=kimg, tick=0.001)
    assert said(flags, "-n").count(text) == 1
    before, after = said(flags).split("tick 0", 1)
    assert (before.count(text), after.count(text)) == (1, 0)


def test_the_datas_notes_are_said_for_both_sets(remarkable, tmp_path):
    flags = tiny("classifier", tmp_path, kimg=0.008)
    flags["val_data"] = shutil.copy(flags["data"], tmp_path / "held.zip")
    for output in (said(flags, "-n"), said(flags).split("tick 0")[0]):
        assert output.count("A guess about tiny.") == output.count("In --val-data: A guess about held.") == 1


def test_unused_labels_are_said_only_where_cond_would_help(remarkable, tmp_path):
    flags, text = tiny("dcgan", tmp_path, cond=None, kimg=0.001), "does not use them"
    assert text in said(flags, "-n") and text in said(flags)
    assert text not in said(flags, "-n", "--cond=1") + said(flags, "-n", "--cond=0")
    assert text not in said(flags | {"resume": "latest", "kimg": 1}, "-n") + said(tiny("pix2pix", tmp_path), "-n")


def test_a_private_run_keeps_the_datas_notes_out_of_its_folder(remarkable, tmp_path):
    pytest.importorskip("opacus")
    flags = GAN | {"data": pictures(tmp_path / "data"), "outdir": tmp_path / "runs", "kimg": 0.008, "dp_epsilon": 10}
    assert "A guess about data." in said(flags, "-n")
    output = said(flags)
    assert "A guess" not in output and "shown only by --dry-run" in output


@pytest.mark.parametrize(
    ("idle", "remedied", "name"),
    [
        ("--set=augment.p=0.5", "--p=0.5 --aug=fixed", "--p"),
        ("--aug=fixed --set=augment.speed_kimg=5", "--aug=ada --set=augment.speed_kimg=5", "augment.speed_kimg"),
        ("--aug=noaug --set=augment.pipe=bg", "--aug=fixed --augpipe=bg", "--augpipe"),
        ("--gamma=0 --set=loss.r1_interval=2", "--gamma=1 --set=loss.r1_interval=2", "loss.r1_interval"),
        ("--set=loss.pl_weight=0 --set=loss.pl_rate=1", "--set=loss.pl_rate=1", "loss.pl_rate"),
        ("--cfg=dcgan --set=ema.ramp=1", "--cfg=dcgan --set=ema.ramp=1 --set=ema.half_life_kimg=1", "ema.ramp"),
        (
            "--cfg=dpgan --set=discriminator.needs_privacy=0 --set=norm.group=2",
            "--cfg=dcgan --set=norm.group=2",
            "norm.group",
        ),
        ("--cfg=pggan --batch=8 --set=growth.batches=4", "--cfg=pggan --batch=0 --set=growth.batches=4", "batches"),
        ("--set=privacy.clip_norm=2", "", "privacy.clip_norm"),
        ("--cfg=dcgan --kernels=fused", "--kernels=fused", "--kernels=fused"),
        ("--accept-plugin", "", "--accept-plugin"),
        ("--accept-data", "--accept-data --resume=latest", "--accept-data"),
    ],
)
def test_a_flag_without_effect_is_refused(idle, remedied, name, tiny_zip, tmp_path):
    flags = {"data": tiny_zip, "outdir": tmp_path, "device": "cpu"}
    refused = cli("train", *as_flags(flags), *idle.split())
    assert (refused.exit_code, f"{name} has no effect" in refused.output, list(tmp_path.iterdir())) == (1, True, [])
    assert "has no effect" not in said(flags, "-n", *remedied.split())


def test_what_scripts_for_other_trainers_and_machines_give_only_gets_a_warning(tiny_zip, tmp_path):
    flags = "--aug=noaug --p=0.5 --target=0.5 --augpipe=bg --allow-tf32=1 --nobench=1 --gamma=1 --set=loss.gamma=2"
    output = said({"data": tiny_zip, "outdir": tmp_path, "device": "cpu"}, "-n", *flags.split())
    names = ("--p", "--target", "--augpipe", "--allow-tf32", "--nobench", "--gamma")
    assert [output.count(f"Warning: {name} has no effect") for name in names] == [1] * 6


def test_gpus_must_agree_with_torchrun():
    assert settle_execution({"gpus": 2, "device": "cpu"}, {}, launched=2).gpus == 2
    with pytest.raises(SteadyGANError, match="started 3 processes, not --gpus=2"):
        settle_execution({"gpus": 2, "device": "cpu"}, {}, launched=3)


@pytest.fixture(scope="module")
def begun(tiny_zip, tmp_path_factory):
    return run(**tiny_options(tiny_zip, tmp_path_factory.mktemp("begun"), 1))


def test_flags_without_effect_on_a_resumed_run(begun, tmp_path):
    assert "--outdir has no effect" in said({"resume": begun, "kimg": 1, "outdir": tmp_path}, "-n")
    assert "start_p has no effect in a resumed run" in refusal(resume=begun, kimg=1, set={"augment.start_p": 0.1})
    as_started = {"resume": begun, "kimg": 1, "outdir": begun.parent, "set": {"augment.start_p": 0.5}}
    assert "has no effect" not in said(as_started, "-n")


def test_the_flag_to_leave_out_is_one_that_was_given(begun):
    assert "Leave --cfg out" in refusal(resume=begun, cfg="paper256")
    assert "Leave it out" in refusal(resume=begun, cmax=4)
    assert "needs the whole command" in refusal(resume="latest")


def test_a_lost_second_held_out_set_is_asked_for_by_its_own_flag(tmp_path):
    flags = tiny("cyclegan", tmp_path, kimg=0.003)
    held = shutil.copy(flags["data_b"], tmp_path / "held.zip")
    folder = run(**flags, val_data=flags["data"], val_data_b=held)
    held.unlink()
    assert "with --val-data-b" in refusal(resume=folder, kimg=1)
    assert plan(resume=folder, kimg=1, val_data_b=flags["data_b"]).held_out
    assert not plan(resume=folder, kimg=1, val_data="none").held_out


@pytest.mark.parametrize(
    ("cfg", "settings", "moves"),
    [
        ("cyclegan", {"schedule.decay_share": 1}, True),
        ("cyclegan", {"schedule.decay_share": 1, "schedule.end_kimg": 0.009}, False),
        ("cyclegan", {"schedule.decay_share": 0}, False),
        ("classifier", {}, True),
        ("dpgan", {}, False),
    ],
)
def test_no_trace_is_promised_after_a_higher_kimg_only_if_there_is_none(cfg, settings, moves, tmp_path):
    flags = tiny(cfg, tmp_path, batch=3, kimg=0.009, set=settings)
    whole, parted = run(**flags), run(**flags | {"kimg": 0.006})
    output = said({"resume": parted, "kimg": 0.009})
    assert (largest_difference(whole, parted) > 0) == ("--kimg has moved" in output) == moves
    assert ("leaves no trace" in output) != moves


def test_no_trace_is_not_promised_after_a_changed_setting(begun, tmp_path):
    copy = shutil.copy(snapshots_in(begun)[-1], tmp_path)
    output = said({"resume": copy, "outdir": tmp_path, "kimg": 0.016, "glr": 0.001})
    assert "generator.lr has changed" in output and "no trace" not in output


def test_only_what_both_set_ups_know_is_compared():
    text = exactness({"device": "cpu", "threads": 2}, {"device": "cuda", "card": "A", "deterministic": True})
    assert text.endswith(": device was cpu, is cuda.")


def test_a_private_run_that_is_too_short_is_told_what_helps(tmp_path):
    pytest.importorskip("opacus")
    flags = GAN | {"data": pictures(tmp_path / "data"), "dp_epsilon": 10, "set": {"discriminator.updates": 5}}
    assert refusal(**flags, kimg=0.008).endswith("Raise --kimg.")
    assert not plan(**flags, kimg=0.02).is_exhausted


def test_a_private_run_that_spent_all_before_saving_is_told_what_helps(tmp_path):
    pytest.importorskip("opacus")
    flags = GAN | {"data": pictures(tmp_path / "data"), "outdir": tmp_path / "runs", "kimg": 0.008, "dp_epsilon": 10}
    for snapshot in snapshots_in(run(**flags)):
        snapshot.unlink()
    assert "leave out --resume" in refusal(**flags, resume="latest")
    assert not plan(**flags).is_exhausted
