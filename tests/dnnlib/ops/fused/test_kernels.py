"""The Triton kernels against their stock twins: on a card, or else in Triton's interpreter."""

import os
import subprocess
import sys

import pytest
import torch

from dnnlib.errors import SteadyGANError
from dnnlib.ops.fused import activation, filtered, fir, launch, warp
from dnnlib.ops.fused.activation import Operands, activate
from dnnlib.ops.fused.check import cases, check, derivatives, filtered_cases
from dnnlib.ops.linear import linear
from dnnlib.ops.modes import fused_kernels
from tests.support import FUSED_DEVICES, ROOT
from training.augment.geometry import apply_geometry, move_pixels, warp_case

pytest.importorskip("triton")
NAMES = [case.name for case in cases()]
CUDA = torch.device("cuda")


def named(name, *sizes):
    return next(case for case in cases(*sizes) if case.name == name)


@pytest.mark.parametrize("device", FUSED_DEVICES)
@pytest.mark.parametrize("name", NAMES)
def test_odd_sizes_that_cross_every_edge_of_a_tile(name, device, monkeypatch):
    for constant, value in {"ROWS": 2, "TILE": 16, "LANES": 4}.items():
        monkeypatch.setattr(launch, constant, value)
    check(named(name, 2, 5, 3, 5), torch.device(device), torch.float64)


@pytest.mark.parametrize("device", FUSED_DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_every_precision(name, dtype, device):
    check(named(name, *((1, 16, 3, 9) if device == "cpu" else (3, 144, 37, 70))), torch.device(device), dtype)


@pytest.mark.parametrize("device", FUSED_DEVICES)
@pytest.mark.parametrize(("dtype", "height", "width"), [(torch.float64, 5, 19), (torch.float32, 8, 6)], ids=str)
def test_warp(dtype, height, width, device):
    check(warp_case(*((2, 1) if device == "cpu" else (16, 3)), height, width), torch.device(device), dtype)


@pytest.mark.parametrize("device", FUSED_DEVICES)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("index", range(2), ids=["separable", "radial"])
def test_filtered_activation(index, dtype, device, monkeypatch):
    """On a CPU, fp64 crosses the edges of tiles, and of a program's planes."""
    monkeypatch.setattr(filtered, "PLANES", 3)
    small = (2, 2, 7, 11) if index else (1, 2, 23, 24)
    sizes = (3, 20, 54, 86) if device != "cpu" else small if dtype == torch.float64 else (1, 2, 6, 5)
    check(filtered_cases(*sizes)[index], torch.device(device), dtype)


@pytest.mark.cuda
def test_warp_of_large_pictures():
    check(warp_case(16, 3, 256, 192), CUDA, torch.float64)


@pytest.mark.parametrize("device", FUSED_DEVICES)
def test_whole_pixel_moves_are_exact(device):
    images = torch.randn(2, 2, 6, 8, generator=torch.Generator().manual_seed(0)).to(device)
    source = torch.tensor([[[0.0, -1, 2], [1, 0, -1]], [[-1, 0, 0], [0, 1, 3]]], device=device)
    with fused_kernels():
        moved = apply_geometry(images, source, torch.zeros(2, dtype=torch.bool, device=device))
    assert torch.equal(moved, move_pixels(images, source))
    assert not warp.suits(images[..., 1:])


@pytest.mark.parametrize("device", FUSED_DEVICES)
def test_the_clamp_does_not_hide_a_nan(device):
    x = torch.tensor([float("nan"), float("inf"), -1e9, 3], device=device).view(1, 4, 1, 1)
    y = activate(Operands(x), 256.0, x.dtype)[0].flatten()
    assert y[0].isnan() and y[1:].tolist() == [256, -256, 3]


@pytest.mark.parametrize("device", FUSED_DEVICES)
def test_the_check_finds_a_wrong_derivative(device, monkeypatch):
    monkeypatch.setattr(
        fir, "linear", lambda forward, adjoint, x: linear(forward, lambda grad: 1.002 * adjoint(grad), x)
    )
    with pytest.raises(SteadyGANError, match="the blur kernel differs"):
        check(named("blur", 1, 2, 2, 2), torch.device(device), torch.float32)


@pytest.mark.cuda
@pytest.mark.parametrize("name", [*NAMES, "warp"])
def test_sums_have_a_fixed_order(name):
    case = warp_case(8, 3, 64, 64) if name == "warp" else named(name, 8, 128, 64, 64)
    inputs = [torch.randn(shape, device=CUDA) for shape in (*case.maps, *case.others)]
    with fused_kernels():
        first, second = (derivatives(case, inputs) for _ in range(2))
    assert all(map(torch.equal, first, second))


@pytest.mark.cuda
@pytest.mark.parametrize("blur", ["before", "after"])
def test_maps_of_over_two_billion_values(blur):
    """The last sample lies wholly beyond 2³¹, and must come out as it does alone."""
    if torch.cuda.mem_get_info()[0] < 36 << 30:
        pytest.skip("needs 36 GiB on the card")

    def results(x):
        bias = torch.linspace(-1, 1, 64, device=CUDA)
        y = fir.halve(activate(Operands(x.requires_grad_(), bias=bias), 4.0, x.dtype, blur=blur)[0])
        direction = torch.ones_like(y).requires_grad_()
        (first,) = torch.autograd.grad(y, x, direction, create_graph=True)
        return [result[-1].clone() for result in (y, first, *torch.autograd.grad(first, direction, x))]

    x = torch.empty(33, 64, 1025, 1025, dtype=torch.float16, device=CUDA, memory_format=torch.channels_last).normal_()
    assert x[:-1].numel() > 2**31
    assert all(map(torch.equal, results(x[-1:].clone()), results(x)))
    del x
    torch.cuda.empty_cache()


@pytest.mark.parametrize("device", FUSED_DEVICES[:1])
def test_offsets_beyond_two_billion_in_the_interpreter(device, monkeypatch):
    """Only the last sample's programs run, so the rest of each tensor never takes memory."""
    from triton.runtime.interpreter import interpreter_builder

    def results(count):
        def last_sample(kernel, programs, *arguments, **constants):
            first = programs - programs // count
            with monkeypatch.context() as patch:
                patch.setattr(
                    interpreter_builder,
                    "set_grid_idx",
                    lambda *at: setattr(interpreter_builder, "grid_idx", (first + at[0], 0, 0)),
                )
                plain_launch(kernel, programs // count, *arguments, **constants)

        monkeypatch.setattr(launch, "launch", last_sample)
        x = launch.empty_maps(sample, (count, *sample.shape))
        x[-1] = sample
        given = Operands(x)
        work = activation.Pass("backward", given, [x, None], Operands(x=True), None, False, 0.0, "none")
        second = work._replace(name="second", further=[x, None, *given], wanted=Operands(), dtype=x.dtype)
        ops = [
            lambda: fir.blur(x, 2),
            lambda: fir.halve(x),
            lambda: activate(given, 0.0, x.dtype, blur="before")[0],
            lambda: activation._by_triton(work)[0],
            lambda: activation._by_triton(second)[0],
        ]
        return [op()[-1].clone() for op in ops]

    sample, plain_launch = torch.randn(64, 4, 16, generator=torch.Generator().manual_seed(0)).half(), launch.launch
    assert all(map(torch.equal, results(2**31 // sample.numel() + 1), results(1)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("capability", "precision"), [(75, "fp16"), (75, "fp32"), (80, "bf16"), (90, "bf16"), (120, "bf16")]
)
def test_every_kernel_compiles_ahead_of_time_and_has_no_atomic(capability, precision, tmp_path):
    command = [sys.executable, "-m", "tests.dnnlib.ops.fused.compile_ahead", str(capability), precision]
    variables = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    output = subprocess.run(command, cwd=ROOT, env=variables, check=True, stdout=subprocess.PIPE, text=True).stdout
    names, sizes, orders = zip(*map(str.split, output.splitlines()), strict=True)
    assert set(names) == {
        "forward",
        "backward",
        "second",
        "blur",
        "resample",
        "sparse_product",
        "sample",
        "scatter",
    } | {
        "filtered",
        "filtered_backward",
    }
    assert min(map(int, sizes)) > 1000 and set(orders) == {"ordered"}
