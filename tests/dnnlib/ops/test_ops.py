"""Each tuned op against a plain twin: its value, and its first and second derivatives."""

import contextlib

import pytest
import torch
import torch.nn.functional as F

from dnnlib.ops import bilinear, conv, fir, separable
from dnnlib.ops.activation import activate
from dnnlib.ops.cpu import patches
from dnnlib.ops.modes import fixed_shapes, input_gradient

pytestmark = pytest.mark.parametrize("path", ["cpu", "cpu-fixed-shapes", pytest.param("cuda", marks=pytest.mark.cuda)])


def normal(path, *shapes, dtype=torch.float64):
    random = torch.Generator().manual_seed(len(shapes))
    return [torch.randn(shape, dtype=dtype, generator=random).to(path.split("-")[0]) for shape in shapes]


def derivatives(function, inputs):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    value = function(*inputs)
    first = torch.autograd.grad(value.sin().sum(), inputs, create_graph=True)
    second = torch.autograd.grad(sum(part.square().sum() for part in first), inputs, retain_graph=True)
    as_in_training = torch.autograd.grad(value.sin().sum(), inputs)  # with no graph, other kernels are used
    penalty = input_gradient(function(*inputs).sin(), inputs[0]).square().sum()
    return value, *first, *second, *as_in_training, *torch.autograd.grad(penalty, inputs)


def assert_twins(path, tuned, plain, inputs, tolerance=1e-11):
    with fixed_shapes() if path == "cpu-fixed-shapes" else contextlib.nullcontext():
        ours = derivatives(tuned, inputs)
    for mine, theirs in zip(ours, derivatives(plain, inputs), strict=True):
        assert mine.shape == theirs.shape
        assert (mine - theirs).abs().max() < tolerance * theirs.abs().max()


def plain_filter(x, before, after, gain=1):
    x, taps = F.pad(x, (before, after, before, after)), torch.tensor([1, 3, 3, 1]).to(x) / 8
    return (x.unfold(2, 4, 1) @ taps).unfold(3, 4, 1) @ taps * gain


def with_zeros(x):
    return torch.kron(x.contiguous(), x.new_tensor([[1, 0], [0, 0]]))


@pytest.mark.parametrize(
    ("tuned", "plain"),
    [
        (lambda x: fir.blur(x, 1, gain=4), lambda x: plain_filter(x, 1, 1, 4)),
        (lambda x: fir.blur(x, 2), lambda x: plain_filter(x, 2, 2)),
        (fir.halve, lambda x: plain_filter(x, 1, 1)[..., ::2, ::2]),
        (fir.double, lambda x: plain_filter(with_zeros(x), 2, 1, 4)),
    ],
)
def test_fir(path, tuned, plain):
    for count in (2, 5, 1):  # the cached sums grow, and then serve a smaller batch
        assert_twins(path, tuned, plain, normal(path, (count, 3, 6, 8)))


def test_adding_a_doubled_picture(path):
    def plain(detail, picture):
        return detail + plain_filter(with_zeros(picture), 2, 1, 4)

    assert_twins(path, fir.add_doubled, plain, normal(path, (2, 3, 6, 10), (2, 3, 3, 5)))


@pytest.mark.parametrize("clamp", [0, 0.5, 100])
def test_activation(path, clamp):
    def plain(x, bias):
        y = F.leaky_relu(x + bias[:, None, None], 0.2)
        return y.clamp(-clamp, clamp) if clamp else y

    x, bias = normal(path, (2, 3, 5, 4), (3,))
    assert_twins(path, lambda x, bias: activate(x, bias, clamp), plain, [x * 2, bias])
    assert_twins(path, lambda x: activate(x, None, clamp), lambda x: plain(x, bias * 0), [x * 2])


@pytest.mark.parametrize("clamp", [0, 0.5])
@pytest.mark.parametrize(("pictures", "noises"), [(2, 2), (2, 1), (1, 1)])
def test_activation_with_scale_and_noise(path, clamp, pictures, noises):
    def tuned(x, scale, noise, bias):
        return activate(x, bias, clamp, scale=scale, noise=noise)

    def plain(x, scale, noise, bias):
        y = F.leaky_relu(x * scale + noise + bias[:, None, None], 0.2)
        return y.clamp(-clamp, clamp) if clamp else y

    assert_twins(path, tuned, plain, normal(path, (pictures, 3, 5, 4), (2, 3, 1, 1), (noises, 1, 5, 4), (3,)))


def test_activation_overwrites_its_input_only_if_allowed(path):
    (x,) = normal(path, (2, 3, 5, 4))
    before = x.clone()
    activate(x)
    assert torch.equal(x, before)
    assert_twins(path, lambda x: activate((x * 2).mT, overwrite=True), lambda x: F.leaky_relu(x.mT * 2, 0.2), [x])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_a_clamped_value_has_no_gradient_in_any_precision(path, dtype):
    x = torch.tensor([1e4, -1e4, 3], dtype=dtype, device=path.split("-")[0]).view(1, 3, 1, 1).requires_grad_()
    (gradient,) = torch.autograd.grad(activate(x, clamp=256 * 0.5**0.5).sum(), x)
    assert gradient.flatten().tolist() == [0, 0, 1]


@pytest.fixture(params=["library", "products"])
def kernels(request, monkeypatch):
    """With "products", layers of any size take the paths that are meant for large ones, in several bands."""
    if request.param == "products":
        monkeypatch.setattr(conv, "PATCH_CHANNELS", 1)
        monkeypatch.setattr(patches, "BAND_VALUES", 1)
        monkeypatch.setattr(patches, "FEWEST_PATCHES", 7)


@pytest.mark.parametrize(
    ("size", "kernel", "stride", "padding"),
    [
        ((12, 12), 3, 1, 1),
        ((4, 8), 3, 1, 1),
        ((6, 5), 3, 1, 1),
        ((9, 7), 3, 2, 0),
        ((4, 6), 1, 1, 0),
        ((13, 10), 3, 1, 1),
        ((1, 2), 3, 1, 1),
    ],
)
@pytest.mark.usefixtures("kernels")
def test_convolution(path, size, kernel, stride, padding):
    inputs = normal(path, (4, 3, *size), (5, 3, kernel, kernel), (5,))
    assert_twins(path, *(lambda *a, f=f: f(*a, stride, padding) for f in (conv.conv2d, F.conv2d)), inputs)


@pytest.mark.usefixtures("kernels")
def test_transposed_convolution(path):
    inputs = normal(path, (2, 3, 4, 5), (3, 5, 3, 3))
    assert_twins(path, *(lambda *a, f=f: f(*a, stride=2) for f in (conv.conv_transpose2d, F.conv_transpose2d)), inputs)


@pytest.mark.usefixtures("kernels")
def test_a_weight_gradient_alone(path):
    x, weight = normal(path, (2, 3, 8, 8), (5, 3, 3, 3))
    weight.requires_grad_()
    ours, plain = (torch.autograd.grad(f(x, weight, padding=1).sin().sum(), weight) for f in (conv.conv2d, F.conv2d))
    torch.testing.assert_close(ours, plain, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("channels", [(3, 8), (8, 3), (8, 6)])
def test_pointwise_convolution(path, channels):
    assert_twins(
        path, conv.conv2d, F.conv2d, normal(path, (2, channels[0], 4, 6), (*channels[::-1], 1, 1), channels[1:])
    )


@pytest.mark.usefixtures("kernels")
def test_results_may_be_changed_in_place(path):
    x, weight = (tensor.requires_grad_() for tensor in normal(path, (2, 3, 8, 8), (3, 3, 3, 3)))
    for y in (conv.conv2d(x, weight, padding=1), conv.conv2d(x, weight[..., :1, :1]), fir.halve(x)):
        y.mul_(2).sum().backward()


def test_an_input_gradient_computes_no_weight_gradient(path, monkeypatch):
    monkeypatch.delattr(conv, "_weight_gradient")
    x, weight = (tensor.requires_grad_() for tensor in normal(path, (2, 3, 4, 4), (5, 3, 3, 3)))
    assert input_gradient(conv.conv2d(x, weight, padding=1), x).requires_grad


def test_mix_channels(path):
    def plain(x, matrices, bias):
        return torch.einsum("nihw,nio->nohw", x, matrices) + bias[:, None, None]

    assert_twins(path, conv.mix_channels, plain, normal(path, (2, 5, 4, 6), (2, 5, 3), (3,)))


def reflected(x, margin):
    for _ in range(3):  # doubles the picture on both sides each time
        x = F.pad(x, (x.shape[3] - 1,) * 2 + (x.shape[2] - 1,) * 2, mode="reflect")
    return x[(..., *(slice(13 * (n - 1) // 27 - margin, 14 * (n - 1) // 27 + 1 + margin) for n in x.shape[2:]))]


@pytest.mark.parametrize(("up", "down", "offset", "size"), [(2, 1, 3, (37, 70)), (1, 2, 0, (5, 35)), (1, 1, 2, (9, 9))])
def test_separable_resampling(path, up, down, offset, size):
    taps = (0.3, -1.0, 2.0, 0.7, 0.1, -0.4)

    def plain(x):
        x = reflected(x, 70)
        x = (with_zeros(x) if up == 2 else x)[..., 70 * up - offset :, 70 * up - offset :]
        x = (x.unfold(2, 6, down) @ x.new_tensor(taps)).unfold(3, 6, down) @ x.new_tensor(taps)
        return x[..., : size[0], : size[1]]

    assert_twins(
        path, lambda x: separable.resample(x, taps, size, offset, up, down), plain, normal(path, (1, 2, 9, 12))
    )


def test_filtering_each_sample_with_a_kernel_longer_than_it(path):
    x, kernels = normal(path, (2, 2, 8, 40), (2, 43))

    def plain(x):
        rows = torch.einsum("nchwk,nk->nchw", reflected(x, 21).unfold(2, 43, 1), kernels)
        return torch.einsum("nchwk,nk->nchw", rows.unfold(3, 43, 1), kernels)

    assert_twins(path, lambda x: separable.filter_each(x, kernels), plain, [x])


def test_bilinear_sampling(path):
    x, grid = normal(path, (2, 3, 5, 7), (2, 4, 6, 2))

    def plain(x):
        across, down = (
            (1 - ((grid[..., axis, None] + 1) * (side - 1) / 2 - torch.arange(side).to(x)).abs()).relu()
            for axis, side in enumerate((7, 5))
        )
        return torch.einsum("ncyx,nhwy,nhwx->nchw", x, down, across)

    assert_twins(path, lambda x: bilinear.sample(x, grid), plain, [x])
    grad = plain(x).cos()
    (expected,) = torch.autograd.grad(plain(x.requires_grad_()), x, grad)
    assert (bilinear.scatter_by_index(grad, grid, x.shape) - expected).abs().max() < 1e-13
