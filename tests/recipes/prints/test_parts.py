import dataclasses

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import Draws
from training.augment.zoom import draw_zoom, zoom
from training.data.shape import DataShape
from training.networks.anchor import emptiness
from training.networks.codes import _directions, _kmeans
from training.networks.layers import init_weights
from training.networks.prints import PrintsGenerator, PrintsGeneratorConfig, Prior

CONFIG = PrintsGeneratorConfig(
    z_dim=8, w_dim=8, map_depth=1, cbase=64, cmax=8, code_dim=2, clusters=3, enlarge=4, enlarger_width=4
)


def generator(width, height):
    G = PrintsGenerator(CONFIG, DataShape(width, height, 3))
    init_weights(G, 0, "G")
    return G


@pytest.mark.parametrize(("size", "grid"), [((256, 256), (8, 8)), ((352, 256), (8, 11)), ((384, 256), (8, 12))])
def test_pictures_have_the_datas_shape_and_start_from_about_8_cells_a_side(size, grid):
    G = generator(*size)
    assert G.synthesis.blocks[0].const.shape[1:] == grid
    assert G(torch.randn(1, 8)).shape == (1, 3, size[1], size[0])


def test_style_layers_hold_every_tensor_but_the_mappings():
    G = generator(64, 64)
    held = [id(tensor) for layer in G.style_layers() for tensor in layer.tensors]
    assert sorted(held) == sorted(map(id, G.synthesis.state_dict(keep_vars=True).values()))


@pytest.mark.parametrize(("factor", "side"), [(3, 256), (4, 16)])
def test_a_factor_that_does_not_fit_is_refused(factor, side):
    with pytest.raises(SteadyGANError, match="must be 1, 2 or 4"):
        PrintsGenerator(dataclasses.replace(CONFIG, enlarge=factor), DataShape(side, side, 3))


def test_each_label_draws_the_clusters_as_often_as_its_pictures_fall_in_them():
    prior = Prior(CONFIG, 2)
    prior.centres.copy_(torch.tensor([[-10.0, 0], [0, 10], [10, 0]]))
    prior.shares.copy_(torch.tensor([[30.0, 10, 0], [0, 5, 15]]))
    z = torch.randn(4000, 8, generator=torch.Generator().manual_seed(0))
    for label, shares in zip(torch.eye(2), prior.shares, strict=True):
        nearest = torch.cdist(prior(z, label.expand(len(z), -1)), prior.centres).argmin(1)
        assert (nearest.bincount(minlength=3) / len(z)).tolist() == pytest.approx(shares / shares.sum(), abs=0.03)


def test_latents_spread_as_each_clusters_pictures_do():
    random = torch.Generator().manual_seed(0)
    along = torch.tensor([[3.0, 3.0], [2.0, -2.0]], dtype=torch.float64).repeat_interleave(500, 0)
    offsets = along * torch.randn(1000, 1, generator=random)
    members = F.one_hot(torch.arange(1000) // 500, 3).double()
    directions, left = _directions(offsets, members, 1)
    assert left.abs().max() < 1e-9
    prior = Prior(dataclasses.replace(CONFIG, directions=1), 3)
    prior.directions.copy_(directions), prior.shares.copy_(torch.eye(3)), prior.spread.zero_()
    z = torch.randn(4000, 8, generator=random)
    for label, own in zip(torch.eye(3), offsets.split(500), strict=False):
        assert torch.allclose(prior(z, label.expand(len(z), -1)).T.cov().double(), own.T.cov(), rtol=0.1)


def test_an_odd_picture_gets_no_cluster_of_its_own():
    """G would draw copies of it."""
    points = torch.randn(41, 2, generator=torch.Generator().manual_seed(0))
    points[0] += 50
    points[2::2] += 10
    clusters = _kmeans(points, 3)
    assert sorted(clusters.unique(return_counts=True)[1].tolist()) == [20, 21]


def test_the_enlarger_moves_with_its_input():
    """So its detail cannot stick to the screen in a film."""
    enlarger, small = generator(64, 64).synthesis.enlarger, torch.rand(1, 3, 24, 24)
    moved, still = enlarger(small.roll(1, 3)), enlarger(small).roll(4, 3)
    assert torch.allclose(moved[..., 40:-40], still[..., 40:-40], atol=1e-5)


def test_without_shift_or_zoom_a_view_is_a_bicubic_enlargement():
    images = torch.rand(2, 3, 8, 12, dtype=torch.float64)
    drawn = draw_zoom(Draws((0,), 2), 0, 0, DataShape(12, 8, 3), [16, 24])
    seen = zoom(images, {axis: torch.from_numpy(np.array(places)) for axis, places in drawn.items()})
    expected = F.interpolate(images, (16, 24), mode="bicubic")
    assert torch.allclose(seen[..., 3:-3, 3:-3], expected[..., 3:-3, 3:-3])


def test_crops_often_show_each_edge():
    """G leaves a frame where it is seldom judged."""
    for places in draw_zoom(Draws((0,), 2000), 0.125, 0.5, DataShape(128, 128, 3), [160, 160]).values():
        first, last = places.min(1), places.max(1)
        assert 63 < np.quantile(last - first, 0.1) < 72
        assert (first < 1).mean() > 0.2 and (last > 126).mean() > 0.2


def test_an_empty_fake_is_pulled_towards_its_real_and_one_with_contrast_is_left_alone():
    reals = torch.full((3, 3, 16, 16), 0.8)
    reals[:2, :, 4:12, 4:7] = -0.8
    fakes = torch.stack([reals[2], reals[1].flip(2), reals[2]]).requires_grad_()  # empty; misplaced; rightly empty
    values = emptiness(fakes, reals)
    (gradient,) = torch.autograd.grad(values.sum(), fakes)
    assert values[0] > 0.2 and values[1:].tolist() == pytest.approx([0, 0], abs=1e-9)
    assert torch.equal(gradient[0].sign(), (fakes - reals)[0].sign())


def test_a_busy_picture_is_not_pulled_towards_a_blur():
    reals = torch.rand(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    assert (emptiness(torch.zeros_like(reals), reals) < 1e-6).all()
