"""The standard weights are a large download, so these tests put random ones through the same loader."""

import hashlib

import pytest
import torch

from dnnlib.errors import SteadyGANError
from training.inference.sampling import to_images
from training.networks.pretrained import inception

fidelity = pytest.importorskip("torch_fidelity.feature_extractor_inceptionv3")
Extractor = fidelity.FeatureExtractorInceptionV3


@pytest.fixture(scope="module")
def random_weights(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fidelity, "load_state_dict_from_url", lambda *_, **__: None)
        patch.setattr(Extractor, "load_state_dict", lambda *_: None)
        weights = Extractor("blank", ["2048"]).state_dict()
    random = torch.Generator().manual_seed(0)
    for tensor in weights.values():
        if tensor.ndim > 1:
            torch.nn.init.kaiming_normal_(tensor, generator=random)
    path = tmp_path_factory.mktemp("inception") / fidelity.URL_INCEPTION_V3.rpartition("/")[2]
    torch.save(weights, path)
    return path


def test_the_checksum_is_the_one_that_the_published_file_is_named_after():
    assert fidelity.URL_INCEPTION_V3.endswith(f"-{inception.WEIGHTS_SHA256[:8]}.pth")


def test_other_weights_are_never_called_fid(random_weights):
    with pytest.raises(SteadyGANError, match="does not hold the standard Inception weights"):
        inception.load_inception(str(random_weights))
    with pytest.raises(SteadyGANError, match="does not exist"):
        inception.load_inception(str(random_weights.with_name("absent.pth")))


def test_features_and_logits_are_torch_fidelity_s(random_weights, monkeypatch):
    monkeypatch.setattr(inception, "WEIGHTS_SHA256", hashlib.sha256(random_weights.read_bytes()).hexdigest())
    network = inception.load_inception(str(random_weights.parent))
    pixels = torch.randint(256, (2, 16, 24, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    theirs = Extractor("theirs", ["2048", "logits_unbiased"], str(random_weights))
    features, logits = theirs(pixels.permute(0, 3, 1, 2))
    found = network.module(to_images(pixels.numpy(), torch.device("cpu")))
    assert not torch.allclose(features[0], features[1], rtol=1e-3)
    torch.testing.assert_close(found, features)
    torch.testing.assert_close(found @ network.classifier.T, logits)
