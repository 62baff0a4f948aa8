"""Gaussian noise that hides the values it is added to, also from someone who studies the result's last bits.

A floating-point sum `x + noise` can take only some values, and which ones depends on x (Mironov, 2012). Here the sum is
formed in fp64 and rounded to a grid that is far coarser than those gaps, and that does not depend on x. Every x can
then give every point of the grid, and the rounding is post-processing of the Gaussian mechanism.
"""

import math
import ssl

import torch
from torch import Tensor

_GRID_BITS = 8  # the grid's spacing is at most the deviation / 2^8, so rounding adds under 2e-6 to the variance
_CHUNK = 1 << 20  # values at a time, which bounds the memory


def random_words(count: int) -> Tensor:
    """int64 [count], from OpenSSL's cryptographic generator. It is ten times as fast as `os.urandom`."""
    return torch.frombuffer(bytearray(ssl.RAND_bytes(8 * count)), dtype=torch.int64)


def standard_normal(words: Tensor) -> Tensor:
    """fp64, by the inverse distribution function. One bit is the sign, so both tails have 63 and end at 9.2."""
    tail = (words & (2**63 - 1)).double().add_(0.5).mul_(2.0**-64)  # 0 … 1/2
    return torch.special.ndtri(tail).copysign_(words.sign().double())


def add_noise(values: Tensor, deviation: float) -> None:
    """In place, to a flat tensor. Nothing that is secret may be added to the result afterwards."""
    spacing = 2.0 ** (math.floor(math.log2(deviation)) - _GRID_BITS)
    device = values.device if values.is_cuda else torch.device("cpu")  # mps has no fp64
    for part in values.split(_CHUNK):
        noise = standard_normal(random_words(len(part)).to(device))
        noised = noise.mul_(deviation).add_(part.to(device).double())
        # Adding 0 turns −0 into 0, so that no bit is finer than the grid.
        part.copy_(noised.div_(spacing).round_().mul_(spacing).add_(0.0).to(values.dtype))
