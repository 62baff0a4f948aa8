import dataclasses
import json
import re
import shutil

import pytest

from dnnlib.settings import as_settings
from tests.support import (
    as_flags,
    assert_identical,
    cli,
    largest_difference,
    make_zip,
    read_lines,
    run,
    run_tiny,
    state_of,
    tensors_of,
    tiny_options,
)
from training.engine.folder import images_of, snapshots_in
from training.engine.snapshot import read_snapshot, write_snapshot
from training.inference.load import read_network
from training.recipes.registry import recipe_class

STEPS = 18  # past the second R1 update, and several epochs' ends
EVERY_STEP = {"tick": 0.008, "snap": 1, "cond": True, "mirror": True, "batch_gpu": 4}


@pytest.fixture(scope="module")
def unbroken(tiny_zip, tmp_path_factory):
    return run_tiny(tiny_zip, tmp_path_factory.mktemp("unbroken"), STEPS, **EVERY_STEP)


@pytest.fixture(scope="module")
def original_short(tiny_zip, tmp_path_factory):
    return run_tiny(tiny_zip, tmp_path_factory.mktemp("short"), 3, **EVERY_STEP)


@pytest.fixture
def short(original_short, tmp_path):
    """A finished run of 3 steps, with a snapshot after each."""
    return shutil.copytree(original_short, tmp_path / "runs" / original_short.name)


@pytest.fixture(scope="module")
def original_first(tiny_zip, tmp_path_factory):
    return run_tiny(tiny_zip, tmp_path_factory.mktemp("first"), 1)


@pytest.fixture
def first(original_first, tmp_path):
    """A finished run of one step, which `TestLatest.command` could have started."""
    return shutil.copytree(original_first, tmp_path / "runs" / original_first.name)


def content_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.slow
def test_resuming_after_every_step_changes_no_bit(unbroken, tiny_zip, tmp_path):
    folder = run_tiny(tiny_zip, tmp_path, 1, **EVERY_STEP)
    for step in range(2, STEPS + 1):
        assert run(resume=folder, kimg=step * 0.008) == folder
        assert_identical(folder, snapshots_in(unbroken)[step - 1])
    assert any(name.startswith("optimizer.D.") for name in tensors_of(folder))
    assert [line["Progress/tick"]["mean"] for line in read_lines(folder / "stats.jsonl")] == list(range(STEPS))
    assert "no longer bit-identical" not in (folder / "log.txt").read_text()


@pytest.mark.parametrize(("name", "place"), [("short", 0), pytest.param("unbroken", 13, marks=pytest.mark.slow)])
def test_an_older_snapshot_starts_a_new_folder_and_overwrites_nothing(request, name, place):
    whole = request.getfixturevalue(name)
    before = content_of(whole)
    fork = run(resume=snapshots_in(whole)[place])
    assert (fork.parent, fork.name[:5]) == (whole.parent, "00001")
    assert content_of(whole) == before
    assert_identical(fork, whole)


@pytest.mark.slow
@pytest.mark.parametrize(
    "watching", [{"tick": 4, "snap": 50}, {"workers": 2, "snap": 7}, {"save_minutes": 1e-6, "tick": 4}]
)
def test_watching_and_loading_change_no_weight(unbroken, tiny_zip, tmp_path, watching):
    assert_identical(run_tiny(tiny_zip, tmp_path, STEPS, **EVERY_STEP | watching), unbroken)


@pytest.mark.slow
@pytest.mark.usefixtures("fast_children")
def test_another_split_agrees_in_fp64_and_says_that_it_is_not_identical(tiny_zip, tmp_path):
    options = {"precision": "fp64", "cond": True, "batch": 16}
    whole = run_tiny(tiny_zip, tmp_path, 20, **options)
    split = run(resume=run_tiny(tiny_zip, tmp_path, 9, **options), kimg=0.32, gpus=2, batch_gpu=4)
    assert largest_difference(whole, split) < 1e-9
    assert re.search(
        "no longer bit-identical.*processes was 1, is 2.*round_size was 16, is 4", (split / "log.txt").read_text()
    )


def test_the_earlier_round_size_and_precision_are_reused(tiny_zip, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("training.engine.rounds.free_bytes", lambda *_: 0)
        folder = run_tiny(tiny_zip, tmp_path, 1, precision="bf16")
    setup = state_of(run(resume=folder, kimg=0.016)).setup
    assert (setup["round_size"], setup["precision"]) == (4, "bf16")
    assert state_of(run(resume=folder, kimg=0.024, batch_gpu="auto")).setup["round_size"] == 8


def test_ticks_after_the_snapshot_are_not_logged_twice(short, tmp_path):
    for later in snapshots_in(short)[1:]:
        later.unlink()
    with (short / "stats.jsonl").open("a") as file:
        file.write('{"cut short')
    assert run(resume=snapshots_in(short)[0]) == short
    assert [line["Progress/tick"]["mean"] for line in read_lines(short / "stats.jsonl")] == [0, 1, 2]
    assert re.findall(r"^tick (\d+)", (short / "log.txt").read_text(), re.MULTILINE) == ["0", "1", "2"]


def test_tuning_is_printed_and_recorded_and_derived_values_stay(tiny_zip, tmp_path):
    folder = run_tiny(tiny_zip, tmp_path, 1, gamma=None)
    flags = ["--batch=16", "--glr=0.001", "--aug=fixed", "--precision=fp64", "--kimg=0.024", "--cfg=auto"]
    result = cli("train", f"--resume={folder}", *flags)
    assert "training.batch from 8 to 16" in result.output
    assert "precision from fp32 to fp64" in result.output
    snapshot = read_network(folder)[1]
    assert snapshot.run.record.history[-1]["changes"]["generator.lr"] == [0.0025, 0.001]
    assert snapshot.model.settings["loss.gamma"] == 0.0002 * 16 * 16 / 8
    assert snapshot.run.progress.streams["Dmain/real"] == 8 + 16
    assert json.loads((folder / "training_options.json").read_text())["batch_size"] == 16


@pytest.mark.parametrize("flag", ["--cmax=16", "--map-depth=3", "--seed=1", "--cond=0", "--freezed=1"])
def test_a_change_of_shape_is_refused_by_name(short, flag):
    before = content_of(short)
    result = cli("train", f"--resume={short}", "--kimg=1", flag)
    assert result.exit_code == 1
    assert f"{flag.split('=')[0]} cannot change" in result.output
    assert content_of(short) == before


def test_moved_data_is_accepted_and_other_data_refused(tmp_path):
    data = make_zip(tmp_path / "here.zip")
    folder = run_tiny(data, tmp_path, 1)
    moved = data.rename(tmp_path / "there.zip")
    assert "--data" in cli("train", f"--resume={folder}", "--kimg=0.016").output
    refused = cli("train", f"--resume={folder}", "--kimg=0.016", f"--data={make_zip(data, seed=1)}")
    assert (refused.exit_code, "--init-from" in refused.output) == (1, True)
    run(resume=folder, kimg=0.016, data=moved)
    assert state_of(run(resume=folder, kimg=0.024)).record.data.path == str(moved)


def test_a_damaged_newest_snapshot_is_reported_and_the_one_before_used(short, original_short):
    newest = snapshots_in(short)[-1]
    damaged = newest.read_bytes()[:-100]
    newest.write_bytes(damaged)
    result = cli("train", f"--resume={short}")
    assert f"{newest} is damaged" in result.output
    assert newest.with_name(newest.name + ".damaged").read_bytes() == damaged
    assert_identical(newest, snapshots_in(original_short)[2])


def test_a_finished_run_exits_0_and_writes_nothing(short):
    before = content_of(short)
    result = cli("train", f"--resume={short}")
    assert (result.exit_code, "finished" in result.output) == (0, True)
    assert content_of(short) == before


def test_a_changed_plug_in_needs_a_flag_once_and_a_comment_is_no_change(tiny_zip, tmp_path):
    code = "from steadygan.plugins import Plugin\nPLUGIN = Plugin('mine', settings={'loss.mixing': 0.5})\n"
    (file := tmp_path / "mine.py").write_text(code)
    folder = run_tiny(tiny_zip, tmp_path / "runs", 1, cfg=file)
    again = ["train", f"--resume={folder}", f"--plugin={file}"]
    file.write_text(f"# A comment.\n{code}")
    assert cli(*again, "--kimg=1", "-n").exit_code == 0
    file.write_text(f"{code}SCALE = 2\n")
    refused = cli(*again, "--kimg=0.016")
    assert (refused.exit_code, "add --accept-plugin" in refused.output) == (1, True)
    assert "the plug-in has changed" in cli(*again, "--kimg=0.016", "--accept-plugin").output
    assert cli(*again, "--kimg=1", "-n").exit_code == 0


def test_keep_and_timed_saves(tiny_zip, tmp_path):
    kept = run_tiny(tiny_zip, tmp_path, 5, **EVERY_STEP, keep=2, aug="noaug")
    assert [images_of(path) for path in snapshots_in(kept)] == [32, 40]

    timed = run_tiny(tiny_zip, tmp_path, 5, save_minutes=1e-6, aug="noaug")
    assert [images_of(path) for path in snapshots_in(timed)] == [8, 40]


class TestLatest:
    def command(self, data, outdir, steps=2, **options):
        return cli("train", *as_flags(tiny_options(data, outdir, steps, resume="latest", **options)))

    def test_one_command_starts_continues_and_finishes(self, tiny_zip, tmp_path):
        assert "a new one starts" in self.command(tiny_zip, tmp_path).output
        (folder,) = tmp_path.iterdir()
        snapshots_in(folder)[-1].unlink()
        assert "Resuming" in self.command(tiny_zip, tmp_path).output
        again = self.command(tiny_zip, tmp_path)
        assert (again.exit_code, "finished" in again.output) == (0, True)
        assert list(tmp_path.iterdir()) == [folder]
        assert state_of(folder).progress.step == 2

    def test_it_says_how_other_runs_differ(self, first, tiny_zip):
        cases = {"training.seed is 0, not 1": {"seed": 1}, "--desc": {"desc": "b"}, "cmax is 8, not 4": {"cmax": 4}}
        for difference, options in cases.items():
            assert difference in self.command(tiny_zip, first.parent, 1, **options).output
        assert len(list(first.parent.iterdir())) == 4
        self.command(tiny_zip, first.parent)
        assert state_of(first).progress.step == 2

    def test_a_run_from_before_a_setting_existed_is_found_and_continued(self, first, tiny_zip, tmp_path):
        (path,), options_file = snapshots_in(first), first / "training_options.json"
        saved, defaults = read_snapshot(path), as_settings(recipe_class("stylegan2").config_class())
        older = {key: v for key, v in saved.model.settings.items() if json.dumps(v) != json.dumps(defaults[key])}
        assert not {"augment.mode", "training.seed", "privacy.epsilon", "generator.clamp"} & older.keys()
        write_snapshot(path, dataclasses.replace(saved, model=dataclasses.replace(saved.model, settings=older)))
        options_file.write_text(json.dumps(json.loads(options_file.read_text()) | {"settings": older}))

        output = self.command(tiny_zip, tmp_path / "runs").output
        assert re.findall(r"Changed: (\S+)", output) == ["training.kimg"]
        assert list(first.parent.iterdir()) == [first]
        assert_identical(first, run_tiny(tiny_zip, tmp_path / "unbroken", 2))

    def test_other_data_is_another_run(self, first, tmp_path):
        assert "other data" in self.command(make_zip(tmp_path / "tiny.zip", seed=1), first.parent, 1).output

    def test_init_from_applies_only_to_a_new_run(self, short, tiny_zip, tmp_path):
        options = {"init_from": short, "cbase": None, "cmax": None, "cfg": "paper256", "mbstd_group": 4}
        assert "Copied" in self.command(tiny_zip, tmp_path / "new", 1, **options).output
        shutil.rmtree(short)
        output = self.command(tiny_zip, tmp_path / "new", 2, **options).output
        assert "Resuming" in output
        assert "Copied" not in output

    def test_a_folder_that_a_kill_left_empty_is_used(self, first, tiny_zip):
        shutil.rmtree(first)
        first.mkdir()
        (first / ".lock").touch()
        self.command(tiny_zip, first.parent, 1)
        assert (list(first.parent.iterdir()), state_of(first).progress.step) == ([first], 1)

    def test_a_run_that_never_saved_starts_again_in_its_folder(self, first, tiny_zip):
        snapshots_in(first)[0].unlink()
        self.command(tiny_zip, first.parent)
        assert list(first.parent.iterdir()) == [first]
        assert len(read_lines(first / "stats.jsonl")) == 2
