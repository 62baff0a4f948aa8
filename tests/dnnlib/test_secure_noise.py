import math

import numpy as np
import pytest
import torch

from dnnlib import secure_noise
from dnnlib.secure_noise import add_noise, standard_normal


def noised(value, count, deviation=1.0, dtype=torch.float32):
    values = torch.full((count,), value, dtype=dtype)
    add_noise(values, deviation)
    return values


def test_it_is_gaussian_about_the_value():
    values = (noised(0.3, 1_200_000, 2.5).double() - 0.3) / 2.5
    for z in (-4, -2, -1, 0, 0.5, 3):
        share = (1 + math.erf(z / math.sqrt(2))) / 2
        allowed = 6 * math.sqrt(share * (1 - share) / len(values)) + 2**-9 * math.exp(-z * z / 2)  # chance, the grid
        assert float((values < z).double().mean()) == pytest.approx(share, abs=allowed)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_no_bit_pattern_near_zero_tells_two_values_apart(dtype):
    """Plain noise fails this: near 0, `1 + noise` is a multiple of 2^-24, and `0 + noise` seldom is."""
    patterns = []
    for value in (0.0, 1.0, 1 / 3):
        values = noised(value, 50_000, dtype=dtype)
        patterns.append({each.tobytes() for each in values[values.abs() < 0.25].numpy()})
    assert patterns[0] == patterns[1] == patterns[2] and len(patterns[0]) == 127


def test_the_tails_are_long_and_alike():
    lowest, highest = standard_normal(torch.tensor([-(2**63), 0])).tolist()
    assert -lowest == highest == pytest.approx(9.155, abs=0.001)


def test_only_the_cryptographic_generator_decides_it(monkeypatch):
    def seeded():
        torch.manual_seed(0)
        return noised(0.0, 100)

    assert not torch.equal(seeded(), seeded())
    monkeypatch.setattr(secure_noise.ssl, "RAND_bytes", lambda count: np.random.default_rng(0).bytes(count))
    assert torch.equal(noised(0.0, 100), noised(0.0, 100))
