"""Every number has a limit, which docs/limits.md states."""

import re
import zipfile

import pytest

from dnnlib.errors import SteadyGANError
from dnnlib.memory import GIB
from dnnlib.options import SettingError
from dnnlib.settings import as_settings, build
from tests.support import ROOT, cli, tiny_options
from training.engine.execution import Execution
from training.recipes.registry import RECIPES
from training.runs import benchmark
from training.runs.launch import make_plan
from training.runs.request import make_request

NOT_NUMBERS = ("device", "precision", "kernels", "allow_tf32", "metrics", "val_data", "val_data_b", "critic.backbone")


@pytest.fixture
def plan(tiny_zip, tmp_path):
    return lambda **options: make_plan(make_request(tiny_options(tiny_zip, tmp_path, **options)))


@pytest.mark.parametrize("name", [*RECIPES, "execution"])
def test_every_number_has_a_stated_limit(name):
    config_class = RECIPES[name].config_class if name in RECIPES else Execution
    stated = re.findall(r"\d[\d,.]*\d|\d", (ROOT / "docs" / "limits.md").read_text(encoding="utf-8"))
    for key, default in as_settings(config_class()).items():
        if not isinstance(default, bool | str) and key not in NOT_NUMBERS:
            with pytest.raises(SettingError, match="must be at most") as refusal:
                build(config_class, {key: "1" + "0" * 30})
            limit = re.search(r"at most (\S+), not", str(refusal.value))[1]
            assert limit in stated or float(limit) <= 1, key


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--batch=1000000000", "--batch must be at most 1,048,576, not 1000000000"),
        ("--batch=" + "9" * 400, "--batch must be at most"),
        ("--seed=-" + "9" * 400, "--seed must be at least 0"),
        ("--kimg=1e308", "--kimg must be at most"),
        ("--map-depth=100000", "--map-depth must be at most 512"),
        ("--cfg=pggan --set=growth.batches=8,1000000000", "growth.batches must be at most 1,048,576"),
        ("--cfg=pggan --set=growth.batches=" + "8," * 64 + "8", "at most 64 values"),
        ("--cfg=ddpm --set=diffusion.steps=1000000000", "diffusion.steps must be at most"),
        ("--desc=" + "x" * 5000, "--desc must be at most 4,096 characters"),
        ("--gpus=100 --workers=100", "10,100 processes"),
    ],
    ids=range(10),
)
def test_a_dry_run_refuses_before_it_opens_the_data(flags, message):
    result = cli("train", "--data=absent.zip", "--device=cpu", "-n", *flags.split())
    assert result.exit_code == 1 and message in result.output and len(result.output) < 200


def test_rows_of_nines_still_mean_never(plan):
    never = dict.fromkeys(("kimg", "tick", "snap", "keep", "save_minutes", "timeout", "batch_gpu"), 999_999_999)
    planned = plan(**never, cmax=999_999, set={"loss.r1_interval": 999_999_999})
    assert planned.execution.timeout * 1000 < 2**31  # more would overflow a loader's wait


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cbase": 10**9, "cmax": 10**5}, "networks and their state need .* the limit is 256.0 GiB"),
        ({"batch": 10**6, "set": {"generator.z_dim": 65536}}, "inputs of a batch need"),
        ({"cfg": "mspie", "set": {"scales.grids": "2,8192", "scales.probabilities": "1,1", "scales.cell": 8}}, "batch"),
        ({"precision": "fp16", "set": {"generator.clamp": 1e6}}, "at most 65,504"),
    ],
)
def test_settings_that_cannot_work_together(plan, monkeypatch, options, message):
    monkeypatch.setattr("training.runs.plan.MAX_BATCH_BYTES", 16 * GIB)
    with pytest.raises(SteadyGANError, match=message):
        plan(dry_run=True, **options)


@pytest.mark.parametrize(
    ("options", "fix"),
    [({"cbase": 10**6, "cmax": 2048}, "--cbase"), ({"batch": 2**20}, "--batch"), ({"gpus": 20}, "--gpus")],
)
def test_a_run_that_exceeds_this_machine_is_refused_and_its_dry_run_is_not(plan, monkeypatch, options, fix):
    monkeypatch.setattr("training.runs.plan.capacity_bytes", lambda: GIB // 2)
    plan()
    plan(dry_run=True, **options)
    with pytest.raises(SteadyGANError, match=f"there is 0.5 GiB. Lower {fix}"):
        plan(**options)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("SMALL --seconds=nan", "--seconds must be from 0 to 1,000,000"),
        ("--resolution=10000", "at most 8,192 pixels a side"),
        ("small --batch=1000000000", "--batch must be at most"),
        ("small --cbase=1000000000 --cmax=100000", "the limit is 256.0 GiB"),
        ("small --set=loss.r1_interval=999999999", "at most 10,000"),
    ],
)
def test_the_benchmark_refuses_before_it_starts_a_process(monkeypatch, flags, message):
    monkeypatch.delattr("training.runs.benchmark.run_processes")
    assert message in cli("benchmark", "--device=cpu", *flags.split()).output


def test_large_made_up_pictures_are_fewer(tmp_path, monkeypatch):
    monkeypatch.setattr(benchmark, "_PIXELS", 3 * 16 * 16)
    with zipfile.ZipFile(benchmark.write_noise_pictures(tmp_path / "noise.zip", 16, 16)) as archive:
        assert len(archive.namelist()) == 3
