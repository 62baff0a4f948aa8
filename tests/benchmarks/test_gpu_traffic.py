import re

import pytest
import torch
from click.testing import CliRunner

from benchmarks import gpu_traffic
from dnnlib.ops.fused.activation import Operands, activate
from dnnlib.ops.modes import fused_kernels
from training.networks.stylegan3.config import bands_of
from training.runs.benchmark import plan_workload


def counted(*flags):
    last = CliRunner().invoke(gpu_traffic.main, flags, catch_exceptions=False).output.splitlines()[-1]
    launches, gigabytes = re.fullmatch(r"([\d,]+) launches, (\d+) GB", last).groups()
    return int(launches.replace(",", "")), int(gigabytes)


def test_views_are_free_and_a_kernel_counts_every_tensor():
    x, bias = torch.empty(2, 4, 4, 8, device="meta"), torch.empty(8, device="meta")
    with gpu_traffic.Traffic() as traffic:
        x = x.permute(0, 3, 1, 2)
        activate(Operands(x, bias=bias), 0.0, torch.float16, residual=x + x)
    assert traffic.launches == {"aten.add": 1, "steadygan.activation": 1}
    assert traffic.bytes == {"aten.add": 3 * 1024, "steadygan.activation": 2 * 1024 + 32 + 512}


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ["--precision=fp16"]], ids=str)
def test_a_step_at_256_pixels_stays_within_its_budget(flags):
    launches, gigabytes = counted(*flags)
    assert 1000 < launches <= 2000 and 40 < gigabytes <= 97


@pytest.mark.slow
@pytest.mark.parametrize("cfg", ["stylegan3-t", "stylegan3-r"])
def test_a_stylegan3_step_moves_little_more_than_its_maps(cfg, tmp_path):
    """The ideal G has its convolutions, and an activation that reads and writes each map once in each direction."""
    plan = plan_workload({"cfg": cfg, "resolution": "256", "device": "cpu", "precision": "bf16"}, tmp_path)
    step = sum(share * traffic.bytes.total() for share, traffic in gpu_traffic.count(plan, "bf16", True).values())
    G = plan.build_recipe(torch.device("meta")).G
    with fused_kernels(), gpu_traffic.Traffic() as forward:
        total = G.fakes({"z": torch.empty(32, 512, device="meta")}, None)[0].sum()
    with fused_kernels(), gpu_traffic.Traffic() as backward:
        total.backward()
    activation = forward.bytes["steadygan.filtered"]
    assert 1 < activation / sum(2 * 32 * band.width**2 * band.channels for band in bands_of(G.config, G.shape)) < 2.1
    excess = 2 * (forward.bytes.total() - forward.bytes["aten.convolution"] - activation)  # G runs in two phases
    excess += backward.bytes.total() - backward.bytes["aten.convolution_backward"] - activation
    assert 1 < step / (step - excess) <= 1.25
