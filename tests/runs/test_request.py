"""Options as people and programs give them."""

from pathlib import Path

import numpy as np
import pytest
import torch

import steadygan
from dnnlib.errors import SteadyGANError
from dnnlib.settings import build, keys_of
from training.engine.execution import Execution
from training.recipes.projected import ProjectedConfig
from training.runs.launch import make_plan
from training.runs.options import SETTING_FLAGS
from training.runs.preset import load_preset
from training.runs.request import make_request

PATHS = ("data", "data_b", "cfg", "resume", "init_from", "outdir", "trace", "val_data", "val_data_b")
SWITCHES = ("profile", "dry_run", "accept_data", "fp32", "nhwc")


@pytest.mark.parametrize("value", ["None", "NONE", "none", "", ["none"], []])
def test_no_metrics(value):
    assert make_request({"metrics": value}).execution == {"metrics": ()}


def test_words_in_any_case(tiny_zip):
    words = {"cfg": "StyleGAN2", "aug": "Fixed", "augpipe": "BGCF", "gamma": "Auto", "device": "CPU", "fp32": "On"}
    words |= {"precision": "FP32", "batch_gpu": "AUTO", "kernels": "Stock", "resume": "NoResume", "val_data": "None"}
    words |= {"metrics": "FID2k,", "set": ["Data.Mirror=T", "ema.half_life_kimg=AUTO"]}
    plan = make_plan(make_request({"data": tiny_zip} | words))
    keys = ("augment.mode", "augment.pipe", "loss.gamma", "data.mirror")
    assert [plan.settings[key] for key in keys] == ["fixed", "bgcf", 0.0002 * 256 / 32, True]
    assert (plan.record.preset, plan.request.execution["kernels"]) == ("stylegan2", "stock")
    assert (plan.execution.batch_gpu, plan.execution.val_data) == (None, None)
    assert make_request({"resume": "Latest"}).resume == "latest"
    config = build(ProjectedConfig, {"discriminator.backbone_weights": "Random"})
    assert config.discriminator.backbone_weights == "random"


def test_nvidia_s_source_networks_are_known_by_name_unless_a_file_has_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = make_request({"resume": "ffhq256"}).resume
    assert url.startswith("https://nvlabs-fi-cdn.nvidia.com/")
    assert url.endswith("/ffhq-res256-mirror-paper256-noaug.pkl")
    assert make_request({"init_from": "FFHQ256"}).init_from == url
    for name in ("ffhq256", "Latest"):
        Path(name).mkdir()
        assert make_request({"resume": name}).resume == name


def test_values_from_other_libraries_and_switches_as_text(tiny_zip):
    options = {"batch": np.int64(8), "gamma": np.float32(0.5), "device": torch.device("cpu"), "cond": np.True_}
    plan = make_plan(make_request({"data": tiny_zip, "dry_run": "no", "fp32": "0", "precision": "fp64"} | options))
    assert [plan.settings[key] for key in ("training.batch", "loss.gamma", "data.cond")] == [8, 0.5, True]
    assert (plan.request.dry_run, plan.execution.precision) == (False, "fp64")


@pytest.mark.parametrize("name", sorted({*PATHS, *SWITCHES, *SETTING_FLAGS, *keys_of(Execution), "set"}))
def test_a_value_of_the_wrong_type_is_refused(tiny_zip, name):
    for value in (object(), np.zeros(2), [[1]], {1: 2}, b"x", 10**5000, "a\0b"):
        with pytest.raises(SteadyGANError):
            steadygan.train(**{"data": tiny_zip, "device": "cpu", "dry_run": True, name: value})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_toml_as_editors_save_it(tmp_path, encoding, end):
    lines = ["# größer", 'Extends = "CIFAR"', "[Loss]", 'gamma = "Auto"', "mixing = 0.5"]
    (tmp_path / "a.toml").write_bytes(end.join(lines).encode(encoding))
    expected = load_preset("cifar").settings | {"loss.gamma": "auto", "loss.mixing": 0.5}
    assert load_preset(str(tmp_path / "a.toml")).settings == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[loss]\ngamma =\xa01", r"'gamma =\\xa01'"),
        ("[loss]\ngamma = 1\nGamma = 2", "--gamma is given twice"),
        ("extends = [1]", "must name one of"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("a = " + "{a = " * 5000, "nested too deeply"),
        ("a." * 20_000 + "a = 1", "more than 200 dots"),
        ("a." * 100 + "a = 1", "nested more than 8 deep"),
        ("loss.gamma = " + "9" * 5000, "thousands of digits"),
        ("training.batch = 0x" + "f" * 5000, "--batch must be at most"),
        ("#" * 70_000, "over the limit of 65,536 bytes"),
    ],
    ids=range(10),
)
def test_toml_that_is_refused_with_the_cause(tiny_zip, tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text, encoding="utf-8")
    with pytest.raises(SteadyGANError, match=cause):
        steadygan.train(tiny_zip, cfg=tmp_path / "a.toml", device="cpu", dry_run=True)
