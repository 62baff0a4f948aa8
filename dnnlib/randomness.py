"""Random values that are pure functions of a key, so that no generator has state to share or save."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from dnnlib.devices import to_device

T = TypeVar("T")
Key = tuple[int | str, ...]
Inputs = Mapping[str, Tensor]  # one round's values; the first axis of each is the sample


def _digest(key: Key) -> int:
    text = "\0".join(str(part) for part in key)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=16).digest(), "little")


def generator(*key: int | str) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(_digest(key)))


@dataclass(frozen=True)
class Draws:
    """Small draws on the host, for a whole batch. Row i belongs to position i, whoever computes it."""

    key: Key
    count: int

    def normal(self, purpose: str, *shape: int) -> np.ndarray:
        return generator(*self.key, purpose).standard_normal((self.count, *shape))

    def uniform(self, purpose: str, *shape: int) -> np.ndarray:
        return generator(*self.key, purpose).random((self.count, *shape))

    def integers(self, purpose: str, low: int, high: int) -> np.ndarray:
        """From low to high − 1."""
        return low + (self.uniform(purpose) * (high - low)).astype(np.int64)

    def within(self, name: str) -> "Draws":
        return Draws((*self.key, name), self.count)


@dataclass(frozen=True)
class Noise:
    """A request for N(0, 1) values of this shape per sample: too many to draw for a whole batch at once."""

    shape: tuple[int, ...]

    def draw(self, key: Key, groups: Sequence[range], device: torch.device, dtype: torch.dtype) -> Tensor:
        """One flat draw for each group of positions. Only the last group may be smaller than the others."""
        sizes, keys = [len(group) for group in groups], [(*key, group.start) for group in groups]
        if device.type in ("cpu", "mps"):  # a Mac shares its memory with the host
            # In NumPy: torch's CPU generator keeps just 32 bits of a seed, and tracing takes an array for a constant.
            array = np.empty((sum(sizes), math.prod(self.shape)), str(dtype).removeprefix("torch."))
            for own, part in zip(keys, np.split(array, np.cumsum(sizes)[:-1]), strict=True):
                generator(*own).standard_normal(dtype=part.dtype, out=part)
            return torch.from_numpy(array).view(sum(sizes), *self.shape).to(device)
        values = counter_normal([_digest(own) for own in keys], sizes[0] * math.prod(self.shape), device, dtype)
        return values.view(len(sizes) * sizes[0], *self.shape)[: sum(sizes)]


_STEP, _FIRST, _SECOND = (n - 2**64 for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


def counter_bits(keys: Sequence[int], count: int, device: torch.device) -> Tensor:
    """int64 [keys, count], from keys of 128 bits. PyTorch's integers wrap around."""
    halves = np.array([(key % 2**64, (key >> 64) * _STEP % 2**64) for key in keys], np.uint64).view(np.int64)
    start, twist = to_device(torch.from_numpy(halves), device).split(1, 1)
    bits = _folded(start + torch.arange(count, device=device) * _STEP, 30).mul_(_FIRST).bitwise_xor_(twist)
    return _folded(_folded(bits, 27).mul_(_SECOND), 31)


def _folded(bits: Tensor, shift: int) -> Tensor:
    return bits.bitwise_xor_((bits >> shift).bitwise_and_(2 ** (64 - shift) - 1))  # the mask undoes the sign's spread


def counter_normal(keys: Sequence[int], count: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """[keys, count]. The tails end at 5.4 in fp32, and at 8.3 in fp64."""
    whole, digits = (torch.int64, 53) if dtype == torch.float64 else (torch.int32, 24)
    bits = counter_bits(keys, math.ceil(count * whole.itemsize / 8), device).view(whole)[:, :count]
    odd = (bits >> (8 * whole.itemsize - digits - 1)).bitwise_or_(1)  # each is exact as a float, and none is ±2^digits
    return odd.to(dtype).mul_(2.0**-digits).erfinv_().mul_(math.sqrt(2))


Drawn = dict[str, np.ndarray | Noise]


def prefixed(prefix: str, drawn: Mapping[str, T]) -> dict[str, T]:
    return {f"{prefix}/{name}": value for name, value in drawn.items()}


def under(prefix: str, inputs: Inputs) -> Inputs:
    """Undoes `prefixed`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): value for name, value in inputs.items() if name.startswith(start)}
