"""Every preset trains on each device, and its snapshot makes the CPU's pictures there."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from tests.engine.privacy.families import FAMILIES, private_flags
from tests.inference.networks import levels_apart, names_in, pixels, succeed
from tests.pretend.setups import BF16, FP16, MPS, on_each
from tests.recipes.test_trajectories import CASES, FILE, OWN_CASES, projections
from tests.support import assert_identical, make_zip, run, run_tiny, state_of, tensors_of
from training.engine.folder import snapshots_in
from training.inference.load import read_network
from training.runs.launch import make_plan
from training.runs.request import make_request

# `make test` takes StyleGAN2 on every device, and the other representative recipes on one: batch norm on mps.
QUICK = {"auto": (BF16, FP16, MPS), "dcgan": (MPS,), "pix2pix": (FP16,)}
RUNS = [
    pytest.param(case, s, id=f"{case.cfg}-{s}", marks=() if s in QUICK.get(case.cfg, ()) else pytest.mark.slow)
    for case in CASES
    for s in (BF16, FP16, MPS)
]


def flags_of(case, folder, **options):
    return case.flags(case.data(folder), folder / "runs", **options)


def start_weights(flags):
    recipe = make_plan(make_request(flags)).build_recipe(torch.device("cpu"))
    recipe.initialise()
    return dict(recipe.modules.named_parameters())


def pictures(case, network, folder, device):
    if case.command == "translate":
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)).save(folder / "in.png")
        flags = [f"--source={folder / 'in.png'}"]
    else:
        flags = ["--seeds=0,1", "--class=1"] if read_network(network)[1].model.shape.label_dim else ["--seeds=0,1"]
    succeed(case.command, f"--network={network}", f"--outdir={folder / device}", f"--device={device}", *flags)
    return np.stack([pixels(folder / device / name) for name in names_in(folder / device)])


@pytest.mark.parametrize(("case", "setup"), RUNS)
def test_a_preset_trains_and_makes_pictures(case, setup, tmp_path, request):
    flags = flags_of(case, tmp_path, workers=0)
    if case.cfg == "r3gan" and setup is FP16:  # it takes fp16 only when asked
        flags["precision"] = "fp16"
    with setup.working():
        folder = run(**flags | {"device": "auto", "deterministic": setup is FP16})
    state, last = state_of(folder), tensors_of(folder)
    assert (state.setup["device"], state.setup["precision"], state.health.skipped) == (setup.kind, setup.precision, 0)
    assert all(tensor.isfinite().all() and tensor.dtype.itemsize != 2 for tensor in last.values())
    unmoved = [name for name, first in start_weights(flags).items() if torch.equal(first, last[name])]
    assert [name for name in unmoved if not name.startswith(case.frozen)] == []

    if case.command:
        request.getfixturevalue("host_noise")  # only now, so that training drew on the device
        with setup.working("fp32"):
            on_device = pictures(case, folder, tmp_path, setup.kind)
        assert on_device.std() > 0
        assert levels_apart(on_device, pictures(case, folder, tmp_path, "cpu")) <= 1


@pytest.mark.slow
@pytest.mark.usefixtures("host_noise")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.cfg)
def test_cuda_takes_the_steps_of_the_cpu(case, tmp_path, capsys):
    """The ops take other paths on a card: no sparsity, no Winograd, and a clamp. Rounds are replayed as graphs."""
    flags = flags_of(case, tmp_path, device="cuda", precision="fp64", workers=0, batch_gpu=64)
    with BF16.working("fp64") as card:
        folder = run(**flags)
    assert card.replays and "CUDA graph" not in "".join(capsys.readouterr())
    stored = json.loads(FILE.read_text())[case.cfg][-1]
    assert projections(snapshots_in(folder)[-1]) == pytest.approx(stored, rel=0, abs=1e-9)


@pytest.mark.slow
def test_fp16_keeps_the_small_gradients_of_diffusion(tmp_path):
    data = {"data": make_zip(tmp_path / "32.zip", count=8, size=(32, 32))}
    options = {
        "device": "cuda",
        "workers": 0,
        "cbase": 512,
        "cmax": 16,
        "kimg": 0.048,
        "set": {"diffusion.steps": 1000},
    }

    def mean_gradients(precision):
        with FP16.working(precision):
            folder = run(**OWN_CASES["ddpm"].flags(data, tmp_path, precision=precision, **options))
        return [tensor for name, tensor in sorted(tensors_of(folder).items()) if name.endswith(".exp_avg")]

    pairs = zip(mean_gradients("fp16"), mean_gradients("fp32"), strict=True)
    errors = torch.stack([(low - exact).norm() / exact.norm() for low, exact in pairs])
    assert errors.quantile(0.75) < 0.02


@on_each(FP16)
def test_a_resumed_run_is_bit_identical(setup, tiny_zip, tmp_path):
    """With the default loader workers, and every augmentation."""
    options = {"device": setup.kind, "precision": None, "deterministic": True, "cond": True, "augpipe": "bgcfnc"}
    with setup.working():
        whole = run_tiny(tiny_zip, tmp_path, 2, tick=0.008, snap=1, batch_gpu=8, **options)
    with setup.working():
        resumed = run(resume=snapshots_in(whole)[0], outdir=tmp_path / "resumed")
    assert_identical(resumed, whole)


@on_each()
def test_a_run_moves_to_the_device_and_back(setup, tiny_zip, tmp_path):
    folder = run_tiny(tiny_zip, tmp_path, 1)
    with setup.working():
        folder = run(resume=folder, kimg=0.016, device=setup.kind, precision=setup.precision, workers=0)
    there = tensors_of(folder)
    assert state_of(folder).setup["device"] == setup.kind
    folder = run(resume=folder, kimg=0.024, device="cpu", precision="fp32")
    assert (state_of(folder).setup["device"], state_of(folder).progress.step) == ("cpu", 3)
    assert all(tensor.isfinite().all() for tensor in tensors_of(folder).values())
    assert any(not torch.equal(tensor, there[name]) for name, tensor in tensors_of(folder).items())


@on_each()
@pytest.mark.parametrize("cfg", FAMILIES)
def test_a_private_run_trains(cfg, setup, tmp_path):
    pytest.importorskip("opacus")
    flags = private_flags(cfg, tmp_path, workers=0)
    with setup.working():
        folder = run(**flags | {"device": setup.kind})
    last = tensors_of(folder)
    assert state_of(folder).setup["precision"] == setup.precision
    assert all(tensor.isfinite().all() for tensor in last.values())
    first = start_weights(flags)
    for network in ("G.", "D."):
        assert any(not torch.equal(first[name], last[name]) for name in first if name.startswith(network))
