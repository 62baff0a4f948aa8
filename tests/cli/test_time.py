import itertools
import os
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import steadygan
from dnnlib.errors import SteadyGANError
from tests.cli.timed import SMALL
from tests.metrics.standin import load_standin
from tests.pretend.setups import BF16
from tests.support import REFERENCE, as_flags, assert_identical, cli, state_of
from training.data.convert.tool import Conversion
from training.data.dataset import open_dataset
from training.engine.folder import numbered_folders, read_options, snapshots_in
from training.engine.step import Stepper
from training.networks.pretrained.backbone import Backbone
from training.runs import timed
from training.runs.timed import planned_flags, rule, trial
from training.runs.timed.command import Clock


def test_the_printed_commands_give_the_same_run(machine, photos, tmp_path):
    outdir = tmp_path / "runs"
    run = steadygan.train(photos, time="30s", outdir=outdir, set={"generator": {"z_dim": 8}}, **SMALL)
    options = read_options(run)
    assert (options["recipe"], options["total_kimg"], options["settings"]["data.mirror"]) == ("quick", 0.012, False)
    Path(options["data"]["path"]).unlink()
    for command in options["history"][0]["commands"]:
        assert command in (run / "log.txt").read_text()
        assert "--time" not in command
        assert cli(*shlex.split(command)[1:]).exit_code == 0
    assert_identical(run, numbered_folders(outdir)[1])


def test_a_late_run_is_saved_and_the_same_command_finishes_it(machine, photos, tmp_path):
    def slow_down(stats):
        machine.now += 20

    options = SMALL | {"time": "30s", "outdir": tmp_path / "runs", "resume": "latest"}
    run = steadygan.train(photos, callbacks=[slow_down], **options)
    assert state_of(run).progress.step == 2
    other = planned_flags(options | {"data": photos, "time": "40s"})
    assert "resume" not in other and other["kimg"] == 0.016

    machine.trials = 0
    Path(read_options(run)["data"]["path"]).unlink()
    assert steadygan.train(photos, **options) == run
    assert (state_of(run).progress.step, machine.trials, numbered_folders(run.parent)) == (3, 0, [run])

    source = {"data": photos, "time": "1d", "outdir": run.parent, "init_from": run}
    assert {"cbase", "cmax"}.isdisjoint(planned_flags(source))
    with pytest.raises(SteadyGANError, match="takes the size from the file"):
        planned_flags(source | {"resolution": 8})
    assert planned_flags(source | {"resolution": 64})["cbase"] >= 512


def test_pictures_are_converted_once_until_they_change(machine, photos):
    options = {"data": photos, "time": "1m", "outdir": photos}
    first = Path(planned_flags(options)["data"])
    written = first.stat().st_mtime_ns
    assert planned_flags(options)["data"] == str(first)
    os.utime(photos / "kind0" / "0.jpg", (1, 1))
    assert planned_flags(options)["data"] != str(first)
    assert first.stat().st_mtime_ns == written


def test_a_ready_data_set_is_used_as_it_is(machine, tiny_zip, tmp_path, capsys):
    flags = planned_flags({"data": tiny_zip, "time": "1h", "outdir": tmp_path / "runs", "patience": None})
    assert flags["data"] == str(tiny_zip)
    assert {"mirror", "metrics", "time"}.isdisjoint(flags)
    assert not (tmp_path / "runs").exists()
    said = capsys.readouterr().out
    assert 'Not scored: run: pip install ".[metrics]"' in said and "50 found, 50 used, 0 left out" in said


def test_flags_override_the_choice(machine, photos, tmp_path):
    given = {"cfg": "dcgan", "cmax": 16, "kimg": 3, "snap": 2, "mirror": False, "metrics": "none", "cond": True}
    options = {"data": photos, "time": "1h", "outdir": tmp_path, "resolution": 8, "set": ["training.batch=8"]}
    flags = planned_flags(options | given)
    assert flags.items() >= given.items()
    assert "batch" not in flags and "-8x8-" in flags["data"]


def test_a_long_run_is_checked_for_a_collapse_ten_times(machine, tiny_zip):
    def interval(**options):
        flags = planned_flags(SMALL | {"data": tiny_zip, "time": "20000s"} | options)
        return flags.get("set", {}).get("training.recovery_kimg")

    assert (interval(), interval(kimg=50), interval(set={"training.recovery_kimg": 0})) == (0.8, 5, 0)
    assert interval(time="19990s") is interval(cfg="dcgan") is None


def test_the_batch_shrinks_to_fit_in_memory(machine, tiny_zip):
    machine.largest_batch = 10
    assert planned_flags({"data": tiny_zip, "time": "1m"})["batch"] == 8


def test_scores_are_a_plain_flag_and_shorten_the_run(machine, tiny_zip, monkeypatch):
    monkeypatch.setattr(trial, "feature_seconds", lambda *_: 0.1)
    flags = planned_flags({"data": tiny_zip, "time": "1h"})
    assert (flags["metrics"], flags["kimg"]) == ("kd100", (3600 - 21 * 100 * 0.1) // 10 * 32 / 1000)
    assert planned_flags({"data": tiny_zip, "time": "1h", "metrics": "fd10k"})["kimg"] == 259 * 32 / 1000


def test_patience_is_refused_where_nothing_is_scored(machine, tiny_zip, tmp_path):
    with pytest.raises(SteadyGANError, match="--patience needs a metric"):
        steadygan.train(tiny_zip, time="1m", patience=2, outdir=tmp_path, resume="latest", accept_data=True, **SMALL)


def test_a_dry_run_writes_nothing(machine, photos, tmp_path):
    result = cli("train", f"--data={photos}", "--time=1m", f"--outdir={tmp_path / 'runs'}", "--dry-run")
    assert result.exit_code == 0
    assert f"steadygan train --data={tmp_path}" not in result.output  # the name needs quotes
    assert f"'--data={tmp_path / 'runs'}" in result.output
    assert list(tmp_path.iterdir()) == [photos]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--time=2", "written like 90s"),
        ("--resolution=100", "--resolution=96x96"),
        ("--data=missing", "does not exist"),
        ("--batch=0", "--batch must be at least 1"),
        ("--batch-gpu=2", "--batch-gpu=8 or more"),
        ("--subset=7", "more than the 6 pictures"),
        ("--metrics=nonsense", "no metric"),
        ("--metrics=fd1k", "pip install"),
        ("--resume=runs/00000", "does not exist"),
        ("--cfg=dpgan --dp-epsilon=10", "private run"),
        ("--cfg=pix2pix", "Give --kimg"),
        ("--cfg=pggan", "Give --kimg"),
        ("--cfg=ddpm", "Give --kimg"),
        ("--val-data=other.zip", "--val-data"),
        ("--accept-data", "no effect on a new run"),
    ],
)
def test_a_mistake_gets_one_message_before_anything_is_written(machine, photos, tmp_path, flags, message):
    result = cli("train", f"--data={photos}", "--time=1m", f"--outdir={tmp_path / 'runs'}", *flags.split())
    assert result.output.count("Error:") == 1
    assert message in result.output
    assert not (tmp_path / "runs").exists()


def test_the_plan_comes_first_and_every_run_keeps_what_the_conversion_said(machine, photos, tmp_path):
    Image.new("RGB", (64, 16), "red").save(photos / "banner.png")
    (photos / "cut.jpg").write_bytes((photos / "kind0" / "0.jpg").read_bytes()[:-200])
    for _ in range(2):
        run = steadygan.train(photos, time="10s", outdir=tmp_path / "runs", **SMALL)
        log = (run / "log.txt").read_text()
        plan = log.partition("Run folder:")[0]
        for fact in ("8 found, 7 used, 1 left out", "cropped", "75%", "16x16 pixels", "in 10s", "report.html"):
            assert fact in plan
        assert "cut.jpg" in log.partition("Warning: ")[2]
    assert len(list(run.parent.glob("*.zip"))) == 1


def test_it_takes_the_flags_of_the_dataset_tool(machine, photos, tmp_path):
    Image.new("L", (64, 16), 200).save(photos / "kind0" / "banner.png")
    flags = {"transform": "pad", "background": "black", "channels": 1, "labels": "folders", "resolution": 16}
    chosen = planned_flags({"data": photos, "time": "1m", "outdir": tmp_path / "runs"} | flags)
    assert cli("dataset", f"--source={photos}", f"--dest={tmp_path / 'own.zip'}", *as_flags(flags)).exit_code == 0
    assert Path(chosen["data"]).read_bytes() == (tmp_path / "own.zip").read_bytes() and chosen["cond"]
    assert "--background needs --time" in cli("train", f"--data={photos}", "--background=black").output


def test_pixel_art_keeps_its_palette(machine, tmp_path):
    palette, cells = (
        np.array([[20, 20, 40], [200, 50, 50]], np.uint8),
        np.random.default_rng(0).integers(0, 2, (15, 19)),
    )
    Image.fromarray(palette[cells]).save(tmp_path / "sprite.png")
    data = open_dataset(planned_flags({"data": tmp_path, "time": "1m", "outdir": tmp_path / "runs"})["data"])
    assert len(np.unique(data.read(0).reshape(-1, 3), axis=0)) <= 3  # with the padding


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:99] + b"?!" + data[101:]])
def test_a_damaged_set_is_made_again(machine, photos, tmp_path, damage):
    options = {"data": photos, "time": "1m", "outdir": tmp_path / "runs"}
    whole = (path := Path(planned_flags(options)["data"])).read_bytes()
    path.write_bytes(damage(whole))
    assert (planned_flags(options)["data"], path.read_bytes()) == (str(path), whole)


def test_a_twin_that_converts_at_the_same_time_does_no_harm(machine, photos, tmp_path, monkeypatch):
    options, plain, twins = {"data": photos, "time": "1m", "outdir": tmp_path / "runs"}, Conversion.write, []

    def overtaken(*arguments):
        monkeypatch.setattr(Conversion, "write", plain)
        twins.append(planned_flags(options))
        return plain(*arguments)

    monkeypatch.setattr(Conversion, "write", overtaken)
    assert [planned_flags(options)] == twins


def test_the_recipe_comes_from_the_file_of_a_transfer(machine, photos, tmp_path):
    options = {"data": photos, "time": "1m", "outdir": tmp_path}
    for how in ("init_from", "resume"):
        flags = planned_flags(options | {how: REFERENCE / "ada-grey16.pkl"})
        assert (flags["cfg"], str(flags["init_from"])) == ("auto", str(REFERENCE / "ada-grey16.pkl"))


def test_a_step_that_cannot_fit_is_refused_before_it_is_taken(tiny_zip, monkeypatch):
    batches = []

    def cost(plan, *_):
        batches.append(batch := plan.config.training.batch)
        return rule.Cost((16, 16), batch, step=batch / 1000)

    monkeypatch.setattr(trial, "_cost", cost)
    with pytest.raises(SteadyGANError, match="a step of this run takes too long"):
        planned_flags(SMALL | {"data": tiny_zip, "time": "5m", "batch": 2**20, "dry_run": True})
    assert batches == [256, 2048]


def test_a_trial_ends_in_mid_step_when_the_time_is_up(tiny_zip, monkeypatch):
    layers = itertools.count()
    monkeypatch.setattr(Clock, "elapsed", property(lambda clock: 20 * next(layers)))
    with pytest.raises(SteadyGANError, match="a step of this run takes too long"):
        planned_flags(SMALL | {"data": tiny_zip, "time": "1m"})
    assert next(layers) == 5


def test_a_step_that_reads_several_batches_counts_them_all(tiny_zip, monkeypatch):
    steps, plain = [], Stepper.step
    monkeypatch.setattr(Stepper, "step", lambda *arguments: steps.append(plain(*arguments)))
    monkeypatch.setattr(trial, "time", SimpleNamespace(perf_counter=lambda: len(steps), time=lambda: len(steps)))
    monkeypatch.setattr(Clock, "elapsed", 0)
    flags = planned_flags(SMALL | {"cfg": "wgan-gp", "data": tiny_zip, "time": "100s"})
    assert flags["kimg"] == pytest.approx(100 * 5 * 4 / 1000, abs=0.004)  # a second for each step, of five batches


@pytest.fixture
def chosen(machine, tmp_path, monkeypatch):
    """The flags for two large photographs, on a machine that has the backbone."""
    pytest.importorskip("timm")
    for index in range(2):
        Image.effect_noise((300, 300), 40 + index).convert("RGB").save(tmp_path / f"{index}.png")
    monkeypatch.setattr(Backbone, "load", lambda *_: None)
    usual = {"data": tmp_path, "time": "5m", "outdir": tmp_path / "runs", "device": "cpu"}
    return lambda **options: planned_flags(usual | options)


def test_large_photographs_get_prints(chosen):
    flags = chosen()
    assert (flags["cfg"], flags["batch"], flags["cbase"], "-256x256-" in flags["data"]) == ("prints", 8, 1024, True)
    assert "mirror" not in flags
    assert chosen(gpus=3, glr=0.01)["batch"] == 12


@pytest.mark.parametrize(
    "options",
    [
        {"time": "299s"},
        {"resolution": 128},
        {"channels": 4},
        {"dlr": 0.001},
        {"set": ["discriminator.noise=0"]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_what_does_not_suit_prints_gets_quick_without_a_word(chosen, options, capsys):
    assert chosen(**options)["cfg"] == "quick"
    assert "prints" not in capsys.readouterr().err


def test_without_the_backbone_it_trains_quick_and_says_why(chosen, monkeypatch, capsys):
    def offline(*_):
        raise SteadyGANError("There is no connection.")

    monkeypatch.setattr(Backbone, "load", offline)
    assert chosen()["cfg"] == "quick"
    assert "than prints. There is no connection." in capsys.readouterr().err


def test_a_large_quick_gets_half_of_its_discriminator(chosen):
    flags = chosen(cfg="quick", resolution=128)
    assert (flags["cbase"], flags["set"]) == (2048, {"discriminator.cbase": 1024, "discriminator.cmax": 64})
    assert chosen(cfg="quick", resolution=128, cbase=512)["set"] == {"discriminator.cmax": 64}


def test_more_mistakes(machine, photos, monkeypatch):
    with pytest.raises(SteadyGANError, match="--resolution needs --time"):
        steadygan.train(photos, resolution=16)
    shutil.rmtree(photos / "kind1")
    with pytest.raises(SteadyGANError, match="--cond needs labels"):
        steadygan.train(photos, time="1m", cond=True)
    monkeypatch.setattr(timed, "started_by_torchrun", lambda: True)
    with pytest.raises(SteadyGANError, match="use the commands that it prints"):
        steadygan.train(photos, time="1m")


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"cfg": "auto", "cond": True}, marks=pytest.mark.slow),
        pytest.param({"gpus": 2}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.usefixtures("fast_children")
def test_real_steps_are_timed(photos, tmp_path, monkeypatch, options):
    monkeypatch.setattr(rule, "LONGEST_TIER_SECONDS", 0)
    monkeypatch.setattr(rule, "LONGEST_TRIAL_SECONDS", 0)
    monkeypatch.setattr(rule, "TIERS", {name: tiers[:1] for name, tiers in rule.TIERS.items()})
    given = SMALL | options | {"time": "1d", "kimg": 0.008, "metrics": "none"}
    run = steadygan.train(photos, outdir=tmp_path / "runs", **given)
    assert "16x16 pixels, and 2 steps of 4 pictures at" in (run / "log.txt").read_text()
    assert len(snapshots_in(run)) == 2


@pytest.mark.slow
def test_steps_and_scores_are_timed_on_a_card(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(rule, "LONGEST_TIER_SECONDS", 0)
    monkeypatch.setattr(rule, "LONGEST_TRIAL_SECONDS", 0)
    monkeypatch.setattr(rule, "TIERS", {name: tiers[:1] for name, tiers in rule.TIERS.items()})
    monkeypatch.setattr(trial, "load_network", load_standin)
    with BF16.working("bf16"):
        flags = planned_flags({"data": photos, "time": "300d", "outdir": tmp_path, "batch": 4, "device": "cuda"})
    assert flags["metrics"] == "kd100"


def test_running_out_of_memory_in_a_trial_only_rules_it_out(tiny_zip, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(trial, "time_steps", exhausted)
    with pytest.raises(SteadyGANError, match="does not fit in memory"):
        planned_flags(SMALL | {"data": tiny_zip, "time": "1m"})
