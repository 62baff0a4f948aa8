"""The networks' and ops' own precautions against what real devices do."""

import pytest
import torch

from dnnlib.devices import Placement
from dnnlib.ops.modes import wants_fused_kernels
from tests.pretend import tensors
from tests.pretend.device import pretend
from tests.recipes.cases import all_cases, case_of, params_of
from tests.support import tiny_options
from training.engine.inputs import sample_inputs
from training.engine.rounds import Trainables, run_round
from training.runs import assemble
from training.runs.launch import make_plan
from training.runs.request import make_request

WEIGHT_AT = {torch.ops.aten.convolution: 1, torch.ops.aten.convolution_backward: 2}
LAYOUTS = (
    "auto",
    "dcgan",
    "lsgan",
    "r3gan",
    "fastgan_lite",
    "stylegan3-t",
    "pix2pix",
    "cyclegan",
    "ddpm",
    "singan",
    "prints",
)


@pytest.mark.parametrize("case", params_of([case for case in all_cases() if case.cfg in LAYOUTS]))
def test_convolutions_on_mps_get_contiguous_weights(case, tmp_path, monkeypatch):
    weights, check = [], tensors.check_kernel

    def noting(kind, op, args):
        if op.overloadpacket in WEIGHT_AT:
            weights.append(args[WEIGHT_AT[op.overloadpacket]].is_contiguous())
        check(kind, op, args)

    monkeypatch.setattr(tensors, "check_kernel", noting)
    plan = make_plan(make_request(case.flags(case.data(tmp_path), tmp_path, precision="fp32")))
    with pretend("mps"):
        placement = Placement(torch.device("mps"))
        recipe = plan.build_recipe(placement.device)
        trainables = Trainables(recipe.modules)
        for phase in recipe.phases(plan.progress):
            trainables.select(phase)
            run_round(phase, sample_inputs(phase, 2, plan.data, placement), torch.ones((), device="mps"))
    assert weights and all(weights)


@pytest.mark.parametrize(
    ("capability", "fused_seconds", "reason"),
    [((7, 5), 0.3, "300 ms with the fused kernels, and 200 ms"), ((7, 5), 0.21, None), ((8, 0), 0.3, None)],
)
def test_an_older_card_times_both_kinds_of_kernel(capability, fused_seconds, reason, tiny_zip, monkeypatch):
    clock = [0.0]

    def taking_time(phase, inputs, scale):
        assert inputs["z"].is_cuda
        clock[0] += (fused_seconds if wants_fused_kernels() else 0.2) + 60 * (not clock[0])  # the first compiles

    monkeypatch.setattr(assemble, "run_round", taking_time)
    monkeypatch.setattr(assemble, "perf_counter", lambda: clock[0])
    plan = make_plan(make_request(tiny_options(tiny_zip, None, precision="fp16")))
    with pretend("cuda", capability=capability):
        placement = Placement(torch.device("cuda", 0), "fp16")
        found = assemble.why_stock_is_faster(plan.build_recipe(placement.device), plan.data, placement)
    assert reason in found if reason else found is None
    assert bool(clock[0]) == (capability < (8, 0))


@pytest.mark.parametrize(
    ("cfg", "asked", "precision"), [("r3gan", "auto", "fp32"), ("r3gan", "fp16", "fp16"), ("dcgan", "auto", "fp16")]
)
def test_r3gan_gets_fp16_only_if_it_is_asked_for(cfg, asked, precision, tiny_zip):
    flags = case_of(cfg).flags({"data": tiny_zip}, None, device="cuda", precision=asked)
    with pretend("cuda", capability=(7, 5)):
        assert make_plan(make_request(flags)).execution.precision == precision
