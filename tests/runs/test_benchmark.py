import json

import pytest

from dnnlib.devices import choose_precision
from steadygan.cli.train import WORKLOADS as NAMES
from tests.support import as_flags, cli, tiny_options
from training.recipes.registry import recipe_class
from training.runs.benchmark import WORKLOADS, flops_per_step, workload_options
from training.runs.launch import make_plan
from training.runs.preset import load_preset, preset_names
from training.runs.request import make_request


@pytest.mark.slow
def test_it_times_whole_cycles_of_any_flags():
    flags = as_flags(tiny_options(None, None, resolution="24x16", aug="fixed"))
    result = json.loads(cli("benchmark", *flags, "--seconds=0", "--json").output)
    assert (result["shape"], result["steps"], result["batch"]) == ("24x16 RGB", 16, 8)
    phases = result["phase_ms"]
    step_ms = phases["Gmain"] + phases["Greg"] / 4 + phases["Dmain"] + phases["Dreg"] / 16
    assert 0.3 < step_ms / (result["sec_per_kimg"] * 8) < 2  # medians, on a machine that may be busy
    assert 0 < result["drawing_ms"] < phases["Gmain"]
    assert 0 < result["gflops"] < result["convolution_gflops"]
    assert 0.1 < result["peak_cpu_mem_gb"] < 4
    assert tuple(WORKLOADS) == NAMES


@pytest.mark.parametrize("cfg", preset_names())
def test_it_adds_augmentation_only_where_a_recipe_has_it(cfg):
    request = make_request(workload_options("custom", {"cfg": cfg}))
    settings = request.settings(recipe_class(load_preset(cfg).recipe).config_class)
    assert settings == ({} if cfg in ("ddpm", "classifier", "prints") else {"augment.mode": "fixed", "augment.p": 0.3})


def test_flops_agree_with_a_count_by_hand(tiny_zip):
    plain = {"aug": "noaug", "gamma": 0, "cbase": 8192, "cmax": 512, "set": {"loss.pl_weight": 0}}
    convolution = 2 * 9 * 512**2  # per output pixel
    G = convolution * (16 + 16 + 64 + 64 + 256)  # a transposed one counts by its input
    D = convolution * (256 + 64 + 64 + 16 + 16) + 2 * 512**2 * (64 + 16 + 16)
    flops = flops_per_step(make_plan(make_request(tiny_options(tiny_zip, None, **plain))))
    assert flops == pytest.approx(8 * (3 * G + 2 * D + G + 6 * D), rel=0.02)


@pytest.mark.parametrize(("capability", "precision"), [((9, 0), "bf16"), ((7, 5), "fp16"), ((6, 1), "fp32")])
def test_automatic_precision_follows_the_card(monkeypatch, capability, precision):
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda: capability)
    assert choose_precision("cuda") == precision
