"""The second day: `--resume=RUN --time`, on the same pictures or others, at the same size or a larger one."""

import json
import os
import random
import re
import shlex
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from torch.nn.functional import avg_pool2d

import steadygan
from dnnlib.errors import SteadyGANError
from tests.cli.timed import SMALL, write_photos
from tests.runs.trainers import Trainer
from tests.support import as_flags, assert_identical, cli, read_lines, state_of, tensors_of
from training.engine.folder import numbered_folders, read_options, snapshots_in

FIRST_DAY = SMALL | {"time": "30s", "set": {"generator.z_dim": 8, "generator.w_dim": 8, "schedule.warmup_steps": 4}}


@pytest.fixture(scope="module")
def first_day(tmp_path_factory):
    """Gives a folder as the first day left it. It is always the same one, since a run records its pictures' path."""
    home, kept = (tmp_path_factory.mktemp("first") / name for name in ("home", "kept"))

    def restored():
        if kept.exists():
            shutil.rmtree(home)
            return shutil.copytree(kept, home)
        steadygan.train(write_photos(home), outdir=home / "runs", **FIRST_DAY)
        shutil.copytree(home, kept)
        return home

    return restored


@pytest.fixture
def run(machine, first_day):
    """Finished, after three steps of four pictures."""
    return numbered_folders(first_day() / "runs")[0]


@pytest.fixture
def folder(run):
    """The pictures of `run`."""
    return run.parents[1] / "my $photos"


def train(*flags, status=0):
    result = cli("train", *flags)
    assert result.exit_code == status, result.output
    return result.output


def printed_command(output, name):
    return shlex.split(re.findall(rf"^  steadygan ({name} .*)$", output, re.MULTILINE)[-1])


def add_pictures(folder, count, side=17):
    for index, pixels in enumerate(np.random.default_rng(1).integers(0, 256, (count, side, side, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"new{index}.png")


def at_first_tick(stats):
    return True


def test_it_trains_that_much_longer_with_a_new_warm_up_and_prints_plain_flags(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    train(f"--resume={run}", "--time=50s", "--tick=0.004")
    options = read_options(run)
    assert (state_of(run).progress.step, numbered_folders(run.parent)) == (8, [run])
    assert options["settings"]["ema.half_life_kimg"] == 0.032 / 25
    rates = {
        line["Progress/kimg"]["mean"]: line["Progress/lr_scale"]["mean"] for line in read_lines(run / "stats.jsonl")
    }
    one_long_run = [(32 - images) / (0.6 * 32) for images in (16, 20, 24, 28)]
    assert [rates[kimg] for kimg in (0.016, 0.02, 0.024, 0.028)] == pytest.approx(
        np.multiply(one_long_run, [0.5, 0.75, 1, 1])
    )

    command = options["history"][-1]["commands"][-1]
    assert "--time" not in command and command in (run / "log.txt").read_text()
    train(*shlex.split(command)[2:], f"--resume={copy}")
    assert_identical(copy, run)
    train(f"--resume={run}", "--time=50s")
    assert state_of(run).progress.step == 13


def test_a_stopped_run_gets_the_time_from_where_it_stands(machine, photos, tmp_path):
    run = steadygan.train(photos, outdir=tmp_path / "runs", callbacks=[at_first_tick], **FIRST_DAY | {"time": "1h"})
    assert state_of(steadygan.train(resume=run, time="20s")).progress.step == 3


def test_a_run_without_time_trains_on_too(machine, trained):
    run = trained("pix2pix")
    before = state_of(run).progress.step
    assert state_of(steadygan.train(resume=run, time="20s")).progress.step == before + 2


def test_the_same_command_finishes_a_second_day_that_was_cut_short(machine, run, tmp_path):
    whole = steadygan.train(resume=shutil.copytree(run, tmp_path / "whole"), time="40s")
    steadygan.train(resume=run, time="40s", callbacks=[at_first_tick])
    assert 3 < state_of(run).progress.step < 7
    machine.step, machine.trials = 1.0, 0
    assert "it finishes the 40s" in train(f"--resume={run}", "--time=40s")
    assert machine.trials == 0
    assert_identical(run, whole)

    # As after a kill between the last snapshot and the end.
    (run / "log.txt").write_text((run / "log.txt").read_text().rpartition("Finished")[0])
    assert "Finished 0.028 kimg" in train(f"--resume={run}", "--time=40s")
    assert "Timing" in train(f"--resume={run}", "--time=40s", "-n")


def test_the_best_snapshot_is_kept_and_can_be_gone_on_from(run):
    best = snapshots_in(run)[0]
    scores = [
        {"metric": "fd8", "results": {"fd8": 1.0 + (path != best)}, "snapshot_pkl": path.name, "kimg": 0.004}
        for path in snapshots_in(run)
    ]
    (run / "metric-fd8.jsonl").write_text("".join(json.dumps(score) + "\n" for score in scores))
    output = train(f"--resume={run}", "--time=20s", "--keep=1")
    assert len(snapshots_in(run)) == 2 and f"The best snapshot is {best.name}" in output

    fork = steadygan.train(resume=f"{run}:best", time="40s", callbacks=[at_first_tick])
    assert steadygan.train(resume=f"{run}:best", time="40s") == fork != run
    assert state_of(fork).progress.step == 5


def test_the_same_command_may_name_the_snapshot_that_was_the_newest(run):
    options = {"resume": snapshots_in(run)[-1], "time": "40s"}
    assert steadygan.train(callbacks=[at_first_tick], **options) == steadygan.train(**options) == run
    assert state_of(run).progress.step == 7


def test_the_commands_at_the_end_work(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = (run / "log.txt").read_text()
    assert snapshots_in(run)[-1].name in log.partition("Finished")[2]
    assert cli(*printed_command(log, "generate")).exit_code == 0
    assert cli(*printed_command(log, "video"), "--w-frames=1", "--output=film.gif").exit_code == 0
    for output in (log, train(f"--resume={run}")):
        assert "Resuming" in train(*printed_command(output, "train")[1:], "-n")


def test_a_higher_kimg_continues_the_run_that_the_command_started(machine, photos, tmp_path):
    options = FIRST_DAY | {"outdir": tmp_path / "runs", "resume": "latest"}
    run = steadygan.train(photos, kimg=0.004, mirror=True, **options)
    train(*as_flags(options), f"--data={photos}", "--kimg=0.008", "--mirror=true")
    assert (numbered_folders(run.parent), state_of(run).progress.step) == ([run], 2)


class TestPictures:
    def test_changes_are_named_and_followed_when_accepted(self, run, folder):
        add_pictures(folder, 3)
        (folder / "kind0" / "0.jpg").unlink()
        refusal = train(f"--resume={run}", "--time=20s", status=1)
        assert "3 pictures were added" in refusal and "1 picture was removed (kind0/0.jpg)" in refusal
        (kept,) = [word.rstrip(".") for word in shlex.split(refusal.rpartition(" give ")[2])]
        assert "6 pictures, 16x16" in train(f"--resume={run}", "--time=10s", kept)

        assert "8 pictures" in train(f"--resume={run}", "--time=20s", "--accept-data")
        assert (state_of(run).record.data.count, state_of(run).progress.step) == (8, 6)
        assert "changed since" not in train(f"--resume={run}", "--time=20s", "-n")

    def test_an_interrupted_run_keeps_its_pictures_and_says_so(self, run, folder):
        add_pictures(folder, 1)
        assert "Warning: " + str(folder) + " has changed" in train(f"--resume={run}", "--kimg=0.016")
        assert state_of(run).record.data.count == 6
        again = [*as_flags(FIRST_DAY), f"--data={folder}", f"--outdir={run.parent}", "--resume=latest", "--kimg=0.02"]
        train(*again, "--accept-data")
        assert state_of(run).record.data.count == 7

    def test_a_copy_of_the_folder_is_no_change_and_is_followed_from_then_on(self, run, folder, tmp_path):
        moved = shutil.copytree(folder, tmp_path / "moved", copy_function=shutil.copyfile)
        shutil.rmtree(folder)
        assert "no longer at" in train(f"--resume={run}", "--time=10s")
        assert "has changed since" not in train(f"--resume={run}", "--kimg=0.02", f"--data={moved}")
        add_pictures(moved, 1)
        assert "1 picture was added" in train(f"--resume={run}", "--time=20s", status=1)

    @pytest.mark.parametrize("flag", ["--time=10s", "--kimg=0.016"])
    def test_a_lost_or_damaged_set_is_made_again(self, run, flag):
        path = Path(state_of(run).record.data.path)
        whole = path.read_bytes()
        path.unlink() if "time" in flag else os.truncate(path, 100)
        train(f"--resume={run}", flag)
        assert (path.read_bytes(), state_of(run).progress.step) == (whole, 4)

    def test_the_flags_of_the_first_day_still_apply(self, machine, photos, tmp_path):
        run = steadygan.train(photos, outdir=tmp_path / "runs", channels=1, labels="folders", **FIRST_DAY)
        add_pictures(photos / "kind1", 1)
        assert "7 pictures, 16x16 grey, 2 classes" in train(f"--resume={run}", "--time=10s", "--accept-data", "-n")

    def test_a_folder_that_was_used_as_it_is_gets_converted_once_it_must(self, machine, tmp_path):
        (folder := tmp_path / "ready").mkdir()
        add_pictures(folder, 4, side=16)
        run = steadygan.train(folder, outdir=tmp_path / "runs", **FIRST_DAY)
        assert state_of(run).record.data.path == str(folder)
        Image.effect_noise((40, 30), 50).save(folder / "wide.png")
        assert "--accept-data" in train(f"--resume={run}", "--time=10s", status=1)
        assert state_of(steadygan.train(resume=run, time="10s", accept_data=True)).record.data.count == 5


class TestGrowing:
    def test_a_larger_resolution_starts_a_run_that_looks_like_the_old_one(self, run):
        before = {path: path.read_bytes() for path in snapshots_in(run)}
        grown = steadygan.train(resume=run, time="40s", resolution=32, callbacks=[at_first_tick])
        assert grown.parent == run.parent and {path: path.read_bytes() for path in snapshots_in(run)} == before
        old, new = read_options(run)["settings"], read_options(grown)["settings"]
        assert {key for key in old if old[key] != new[key]} == {"training.kimg", "ema.half_life_kimg"}
        small, large = (steadygan.load_generator(each, device="cpu").generate([0])[0] for each in (run, grown))
        assert large.shape == (3, 32, 32)
        assert (avg_pool2d(small, 4) - avg_pool2d(large, 8)).abs().mean() < 0.25 * avg_pool2d(small, 4).abs().mean()

        assert steadygan.train(resume=run, time="40s", resolution=32) == grown
        assert state_of(grown).progress.step == 4

    def test_the_same_command_uses_the_folder_that_it_was_killed_in(self, run):
        grown = steadygan.train(resume=run, time="10s", resolution=32)
        snapshots_in(grown)[0].unlink()
        assert steadygan.train(resume=run, time="10s", resolution=32) == grown

    def test_more_time_buys_size_and_width_unless_the_user_has_chosen_them(self, machine, photos, tmp_path):
        shutil.rmtree(photos)
        photos.mkdir()
        add_pictures(photos, 2, side=70)
        free = {name: value for name, value in FIRST_DAY.items() if name not in ("cbase", "cmax")} | {"time": "10s"}

        def second_day(**first):
            run = steadygan.train(photos, outdir=tmp_path / "runs", **free | first)
            assert "Resuming" in train(f"--resume={run}", "--time=1h", "-n")
            output = train(f"--resume={run}", "--time=3h", "-n")
            options = json.JSONDecoder().raw_decode(output[output.index("{") :])[0]
            return options["shape"]["width"], options["settings"]["generator.cbase"], "Growing" in output

        assert second_day() == (64, 512, True)
        assert second_day(resolution=32) == (32, 512, True)
        assert second_day(cbase=64) == (64, 64, True)
        assert second_day(resolution=16, cbase=64) == (16, 64, False)

    def test_settings_that_the_second_day_turns_off_are_not_carried_over(self, machine, trained):
        assert "Growing" in train(f"--resume={trained()}", "--time=1m", "--resolution=32", "--aug=noaug", "-n")

    def test_a_grown_run_is_checked_for_a_collapse_by_its_own_length(self, run):
        assert "--set=training.recovery_kimg=1.2" in train(f"--resume={run}", "--time=30000s", "--resolution=32", "-n")

    def test_a_wider_network_can_be_asked_for(self, run):
        grown = steadygan.train(resume=run, time="10s", cmax=12, cbase=64)
        assert tensors_of(grown)["G.synthesis.b4.const"].shape == (12, 4, 4)

    @pytest.mark.parametrize("resolution", ["8", "24", "32x16"])
    def test_only_doubling_is_possible(self, trained, resolution):
        with pytest.raises(SteadyGANError, match="--resolution=32x32"):
            steadygan.train(resume=trained(), time="1m", resolution=resolution)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="signals")
def test_after_kills_on_both_days_the_same_commands_finish_and_leave_nothing_hidden(photos, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    outdir, chance = tmp_path / "runs", random.Random(0)
    common = {"time": "20s", "outdir": outdir, "tick": 0.008, "snap": 1}

    def finish(options, moments):
        for moment in [*moments, None]:
            with Trainer(common | options, "slow-disk") as trainer:
                if moment is None:
                    status, output = trainer.finish()
                    assert status == 0, output
                elif any(moment in line for line in trainer.process.stdout):
                    time.sleep(chance.uniform(0, 0.1))

    finish(FIRST_DAY | common | {"data": photos, "resume": "latest", "kimg": 0.04}, ["Timing", "Run folder", "tick 1"])
    (run,) = numbered_folders(outdir)
    add_pictures(photos, 2)
    finish({"resume": run, "accept_data": True, "kimg": 0.08}, ["Converting", "tick 7"])
    assert (numbered_folders(outdir), state_of(run).progress.images, state_of(run).record.data.count) == ([run], 80, 8)
    assert [*outdir.rglob(".*"), *temporary.glob("steadygan-*")] == []
