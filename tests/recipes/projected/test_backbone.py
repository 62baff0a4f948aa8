import pytest
import torch

from dnnlib.ops.modes import fixed_shapes
from training.networks.pretrained.backbone import Backbone

pytest.importorskip("timm")


@pytest.mark.parametrize("name", ["mobilenetv3_small_050", "tf_efficientnet_lite0"])
def test_folded_norms_give_the_same_maps_and_gradients_and_follow_new_weights(name):
    backbone, random = Backbone(name).double().requires_grad_(False), torch.Generator().manual_seed(0)
    names = list(backbone.state_dict())
    images = torch.randn(1, 3, 32, 32, dtype=torch.float64, generator=random).requires_grad_()

    def results():
        maps = backbone(images, torch.float64)
        return *maps, torch.autograd.grad(sum(x.square().mean() for x in maps), images)[0]

    backbone.load("random", 0)
    results()
    for tensor in backbone.model.state_dict().values():
        if tensor.ndim == 1:
            tensor.uniform_(0.5, 1, generator=random)
    folded = results()
    with fixed_shapes():
        torch.testing.assert_close(folded, results(), rtol=1e-9, atol=1e-12)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in backbone._folded().modules())
    assert list(backbone.state_dict()) == names
