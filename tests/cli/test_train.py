import json
import os
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from steadygan.cli import COMMANDS
from tests.support import REFERENCE, ROOT, as_flags, cli, make_zip, read_lines, run_tiny, tiny_options
from training.runs.launch import make_plan
from training.runs.request import make_request


def settings_for(data, **options):
    return make_plan(make_request({"data": data, "device": "cpu"} | options)).settings


@pytest.fixture(scope="module")
def bad_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    (folder / "empty").mkdir()
    (folder / "mixed").mkdir()
    for side in (16, 32):
        Image.new("RGB", (side, side)).save(folder / "mixed" / f"{side}.png")
    make_zip(folder / "unlabelled.zip", count=4, classes=0)
    make_zip(folder / "odd.zip", count=4, size=(100, 100))
    (folder / "broken.toml").write_text("[loss\n")
    (folder / "empty.toml").touch()
    (folder / "typo.toml").write_text("[loss]\ngama = 1\n")
    return folder


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--bach=8", "--batch"),
        ("--batch=0", "--batch must be at least 1, not 0"),
        ("--batch=2.5", "--batch must be a whole number"),
        ("--gamma=nan", "--gamma must be a number"),
        ("--p=1.5", "--p must be at most 1"),
        ("--augpipe=bgx", "--augpipe must be one of blit"),
        ("--batch-gpu=2", "--batch-gpu=4 or more, or --mbstd-group=2"),
        ("--gpus=0", "--gpus must be at least 1"),
        ("--fp32=1 --precision=bf16", "contradicts"),
        ("--device=mps --precision=fp64", "no fp64"),
        ("--freezed=99", "--freezed=99 is more than the 7 layers"),
        ("--subset=51", "more than the 50 pictures"),
        ("--set=loss.gama=1", "Did you mean loss.gamma?"),
        ("--set=gamma", "section.key=value"),
        ("--cfg=paper", "paper256"),
        ("--cfg={bad}/broken.toml", "not valid TOML"),
        ("--cfg={bad}/empty.toml", "has no settings"),
        ("--cfg={bad}/typo.toml", "Did you mean loss.gamma?"),
        ("--metrics=nonsense", "metric"),
        ("--data={bad}/missing.zip", "does not exist"),
        ("--data={bad}/empty", "no pictures"),
        ("--data={bad}/mixed", "differ in size"),
        ("--data={bad}/odd.zip", "--resolution=96x96"),
        ("--data={bad}/unlabelled.zip --cond=1", "--cond needs labels"),
        ("--resume={bad}/empty", "has no snapshot"),
        ("--resume={bad}/missing", "does not exist"),
        ("--resume=ffhq128", "https"),
        ("--resume={bad} --init-from={bad}", "Give one"),
        ("--init-from={bad}/odd.zip", "odd.zip"),
        ("--trace={bad}/odd.zip", "which is no trace"),
        ("--trace={bad}/missing/trace.jsonl", "Cannot write"),
    ],
)
def test_a_mistake_gets_one_message_and_no_run_folder(tiny_zip, bad_data, tmp_path, flags, message):
    good = as_flags(tiny_options(tiny_zip, tmp_path / "runs", 1))
    result = cli("train", *good, *(flag.format(bad=bad_data) for flag in flags.split()))
    assert result.exit_code != 0
    assert result.output.count("Error:") == 1
    assert message in result.output
    assert not (tmp_path / "runs").exists()


def test_data_is_required():
    assert "--data is missing" in cli("train").output


def test_dry_run_shows_the_options_and_writes_nothing(tiny_zip, tmp_path):
    result = cli(
        "train", f"--data={tiny_zip}", f"--outdir={tmp_path / 'runs'}", "--batch", 16, "--mirror", "-n", "--p=0.5"
    )
    options, _ = json.JSONDecoder().raw_decode(result.stdout)
    assert (options["batch_size"], options["settings"]["data.mirror"]) == (16, True)
    assert options["run_dir"].endswith("00000-auto-tiny-gpus1-batch16-gamma0.0032")
    assert "--p has no effect with --aug=ada" in result.output
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("cfg", "expected"),
    [
        ("auto", (25000, 32, 4, 16384, 0.0025, 0.0002 * 256 / 32, 10, 0.05, 2)),
        ("stylegan2", (25000, 32, 4, 32768, 0.002, 10, 10, 0.05, 8)),
        ("paper256", (25000, 64, 8, 16384, 0.0025, 1, 20, 0, 8)),
        ("paper512", (25000, 64, 8, 32768, 0.0025, 0.5, 20, 0, 8)),
        ("paper1024", (25000, 32, 4, 32768, 0.002, 2, 10, 0, 8)),
        ("cifar", (100000, 64, 32, 32768, 0.0025, 0.01, 500, 0.05, 2)),
    ],
)
def test_presets(tiny_zip, cfg, expected):
    keys = "training.kimg training.batch discriminator.mbstd_group generator.cbase discriminator.lr loss.gamma"
    keys += " ema.half_life_kimg ema.ramp generator.map_depth"
    settings = settings_for(tiny_zip, cfg=cfg)
    assert tuple(settings[key] for key in keys.split()) == expected
    assert settings == settings_for(tiny_zip, cfg=cfg, gpus=2, batch_gpu=32)


def test_precedence_is_preset_then_flag_then_set(tiny_zip, tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text('\ufeffextends = "cifar"\r\n[loss]\r\ngamma = 2\r\n[generator]\r\nlr = 0.5\r\ncmax = 9\r\n')
    settings = settings_for(tiny_zip, cfg=str(file), gamma="3", glr="0.1", set=["loss.gamma=4"])
    assert [settings[key] for key in ("loss.gamma", "generator.lr", "generator.cmax", "loss.mixing")] == [4, 0.1, 9, 0]


def test_the_run_folder(tiny_zip, tmp_path):
    (tmp_path / "00041-older").mkdir()
    folder = run_tiny(tiny_zip, tmp_path, 40, tick=0.16, snap=2, cond=True, desc="a/b c")
    assert folder.name == "00042-auto-tiny-gpus1-batch8-gamma1-a_b c"
    assert {path.name for path in folder.iterdir()} >= {
        *("training_options.json", "log.txt", "stats.jsonl"),
        *("reals.png", "fakes_init.png", "fakes000000.png", "fakes000000_320.png"),
        *("network-snapshot-000000.008.safetensors", "network-snapshot-000000.320.safetensors"),
    }
    log = (folder / "log.txt").read_text()
    assert re.search(r"cpu.*fp32\n.*Gmain 1 x 8, Greg 1 x 4", log)
    assert "training will take about" in log
    assert re.search(r"^tick 1     kimg 0.168    time \d+s +sec/tick \S+ +sec/kimg .* augment 0.\d{3}$", log, re.M)

    ticks = read_lines(folder / "stats.jsonl")
    assert [tick["Progress/kimg"]["mean"] for tick in ticks] == [0.008, 0.168, 0.32]
    counts = {"Loss/D/loss": 160, "Loss/G/loss": 160, "Loss/scores/fake": 320, "Loss/pl_penalty": 20, "Loss/D/reg": 8}
    assert {name: ticks[1][name]["num"] for name in counts} == counts
    assert ticks[1]["Timing/sec_per_kimg"]["mean"] == pytest.approx(ticks[1]["Timing/sec_per_tick"]["mean"] / 0.16)

    # One class to a row: picture i has class i mod 3.
    with zipfile.ZipFile(tiny_zip) as archive:
        pictures = [np.asarray(Image.open(archive.open(name))).tobytes() for name in archive.namelist()[:-1]]
    cells = np.asarray(Image.open(folder / "reals.png")).reshape(6, 16, -1, 16, 3).swapaxes(1, 2)
    assert [{pictures.index(cell.tobytes()) % 3 for cell in row} for row in cells] == [{0}, {1}, {2}] * 2


def test_tensorboard_gets_the_means(tiny_zip, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    folder = run_tiny(tiny_zip, tmp_path, 1)
    (point,) = events.EventAccumulator(str(folder)).Reload().Scalars("Loss/G/loss")
    assert point.value == pytest.approx(read_lines(folder / "stats.jsonl")[0]["Loss/G/loss"]["mean"])


def test_a_terminal_gets_a_progress_bar(tiny_zip, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    folder = run_tiny(tiny_zip, tmp_path, 2)
    assert re.search(r"8/16 images, \S+ left", capsys.readouterr().out)
    assert " left" not in (folder / "log.txt").read_text()


def test_a_high_p_gets_one_warning(tiny_zip, tmp_path):
    folder = run_tiny(tiny_zip, tmp_path, 4, tick=0.008, set={"augment.start_p": 0.95})
    assert (folder / "log.txt").read_text().count("ADA's p stays above") == 1


def test_profile_names_the_phases(tiny_zip, tmp_path):
    folder = run_tiny(tiny_zip, tmp_path, 1, profile=True, aug="noaug")
    names = {event.get("name") for event in json.loads((folder / "profile.json").read_text())["traceEvents"]}
    assert {"Gmain", "Greg", "Dmain", "Dreg"} <= names


def test_inspect(trained):
    output = cli("inspect", trained()).output
    for fact in ("stylegan2", "16x16 RGB, 3 classes", "0.048 of 0.048 kimg, 6 steps", "generator.cmax = 8"):
        assert fact in output
    output = cli("inspect", REFERENCE / "ada-grey16.pkl").output
    assert "16x16 grey" in output
    assert "generator.map_depth = 8" in output


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    assert f"{command} [OPTIONS]" in cli(command, "--help").output


def test_a_shadowing_checkout_is_named(tmp_path):
    (tmp_path / "dnnlib").mkdir()
    (tmp_path / "dnnlib" / "__init__.py").touch()
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [sys.executable, "-c", "import steadygan"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert f"'dnnlib' is hidden by {tmp_path}" in result.stderr


def test_the_demo_accumulates_and_prints_its_grid(tmp_path):
    output = cli("demo", f"--outdir={tmp_path}", "--kimg=0.016", "--device=cpu").output
    assert "5000 pictures, 32x32 grey, 10 classes" in output
    assert "Dmain 2 x 16" in output
    assert Image.open(output.splitlines()[-1].split(": ")[-1]).mode == "L"
