"""Bends and canvases on the pretend devices."""

import pytest

from tests.inference.networks import SHAPES, generated, levels_apart, write_network
from tests.pretend.setups import BF16, MPS
from training.inference.edit.spec import BENDS


@pytest.mark.parametrize("setup", [BF16, MPS], ids=lambda setup: setup.kind)
def test_a_bent_and_extended_picture_is_the_cpus(setup, tmp_path):
    network = write_network(tmp_path / "g.safetensors", SHAPES["rgb"])
    flags = "--size=32x16", *(f"--bend={kind}=0.6@{index % 3}:0-4" for index, kind in enumerate(BENDS))
    with setup.working("fp32"):
        on_device = generated(network, tmp_path, [0, 1], *flags, f"--device={setup.kind}")
    assert levels_apart(on_device, generated(network, tmp_path, [0, 1], *flags, "--device=cpu")) <= 1
