"""Products with a small sparse matrix along one axis of a tensor, on a CPU.

`embedding_bag` forms weighted sums of a table's rows in registers, with code made for the rows' length. That
pads, filters and reorders in one pass, at nearly the speed of a copy.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dnnlib.ops.linear import linear
from dnnlib.ops.modes import is_eager_cpu

_SUM = 0  # aten's code for the mode


@dataclass(frozen=True, eq=False)
class Matrix:
    """What is derived from one is cached by identity, so build each once."""

    shape: tuple[int, int]
    places: np.ndarray  # [2, entries] of rows and columns; entries in the same place add up
    values: np.ndarray  # [entries]

    def by_result(self, transposed: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each entry's result, source and value, in the order of the results."""
        results, sources = self.places[:: -1 if transposed else 1]
        order = results.argsort(kind="stable")
        return results[order], sources[order], self.values[order]


def suits(x: Tensor) -> bool:
    """Other devices, and 16-bit types, are better served by their libraries."""
    return is_eager_cpu(x) and x.dtype.itemsize > 2 and x.numel() > 0


def multiply(matrix: Matrix, x: Tensor, axis: int, transposed: bool = False) -> Tensor:
    """Along one axis. It is fastest when the later axes hold many values."""
    product = partial(_product, matrix, axis % x.ndim)
    return linear(partial(product, transposed), partial(product, not transposed), x)


def _sums(matrix: Matrix, copies: int, dtype: torch.dtype, transposed: bool) -> tuple[Tensor, ...]:
    """For a table of this many copies of the source: each term's row and weight, and where each sum's terms start."""
    size, source_size = matrix.shape[:: -1 if transposed else 1]
    results, sources, values = matrix.by_result(transposed)
    rows = (np.arange(copies)[:, None] * source_size + sources).astype(np.int32).ravel()
    bounds = np.append(0, np.tile(np.bincount(results, minlength=size), copies)).cumsum(dtype=np.int32)
    return torch.from_numpy(rows), torch.from_numpy(np.tile(values, copies)).to(dtype), torch.from_numpy(bounds)


# The sums of fewer copies are a prefix, so one entry serves batches of every size.
_longest: dict[tuple[Matrix, torch.dtype, bool], tuple[Tensor, ...]] = {}


def _product(matrix: Matrix, axis: int, transposed: bool, x: Tensor) -> Tensor:
    before, after, size = x.shape[:axis], x.shape[axis + 1 :], matrix.shape[transposed]
    copies = before.numel()
    key, terms = (matrix, x.dtype, transposed), copies * len(matrix.values)
    if key not in _longest or len(_longest[key][0]) < terms:
        _longest[key] = _sums(matrix, copies, x.dtype, transposed)
    (rows, weights, bounds), table = _longest[key], x.detach().reshape(-1, after.numel()).contiguous()
    bags = rows[:terms], bounds[: copies * size + 1]
    product = torch.embedding_bag(table, *bags, False, _SUM, False, weights[:terms], True)[0]
    return product.view(*before, size, *after).detach()  # or autograd would forbid changing it in place
