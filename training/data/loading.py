"""Decoding pictures ahead of their use, in `DataLoader` workers."""

import contextlib
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from dnnlib.distributed.signals import follow_parent, stop_signals_held
from dnnlib.errors import SteadyGANError, describe_os_error
from training.data.training_set import TrainingSet

CHUNK_BYTES = 16 << 20  # bounds what waits in the queue, however large a batch is


class _Chunks(Dataset[Any]):
    def __init__(self, data: TrainingSet) -> None:
        self.data = data

    def __getitem__(self, items: np.ndarray) -> tuple[list[int], Tensor] | str:
        try:
            return items.tolist(), torch.from_numpy(self.data.pictures(items))
        except SteadyGANError as error:
            return str(error)  # raised in a worker, it would arrive wrapped in a traceback
        except OSError as error:
            return f"Cannot read the data set: {describe_os_error(error)}"


def _joined(parts: list[Tensor]) -> Tensor:
    """Pinned if they are, or the copy to the card would make the host wait."""
    first = parts[0]
    if len(parts) == 1:
        return first
    shape = (sum(map(len, parts)), *first.shape[1:])
    return torch.cat(parts, out=torch.empty(shape, dtype=first.dtype, pin_memory=first.is_pinned()))


def _start_worker(_number: int) -> None:
    follow_parent()


@contextlib.contextmanager
def explaining_dead_workers() -> Iterator[None]:
    """PyTorch reports a worker's death from a signal handler, wherever the main thread happens to be."""
    try:
        yield
    except RuntimeError as error:
        if not str(error).startswith("DataLoader worker"):
            raise
        raise _failure(error, has_workers=True) from None


def _failure(error: RuntimeError, has_workers: bool) -> SteadyGANError:
    advice = " A trainer can do without loader workers: --workers=0." if has_workers else ""
    return SteadyGANError(f"Loading pictures failed: {str(error).strip().rstrip('.')}.{advice}")


class PictureLoader:
    """`requests` foretells every later call of `take`, as arrays of item numbers. Empty ones are passed over."""

    def __init__(
        self,
        data: TrainingSet,
        requests: Iterable[np.ndarray],
        workers: int,
        pin: bool,
        timeout_seconds: float,
    ) -> None:
        limit = max(1, CHUNK_BYTES // (data.shape.width * data.shape.height * data.shape.channels))
        chunks = (items[start : start + limit] for items in requests for start in range(0, len(items) or 1, limit))
        with warnings.catch_warnings(), stop_signals_held():
            warnings.filterwarnings("ignore", "This DataLoader will create")
            loader = DataLoader(
                _Chunks(data),
                batch_size=None,
                sampler=chunks,
                num_workers=workers,
                pin_memory=pin,
                timeout=timeout_seconds if workers else 0,
                worker_init_fn=_start_worker,
                generator=torch.Generator(),  # or it would draw a seed from the global one
            )
            self._chunks: Iterator[Any] = iter(loader)

    def take(self, count: int) -> tuple[Tensor, Tensor]:
        """The next request's item numbers [N] and pictures, uint8 [N, H, W, C]."""
        items: list[int] = []
        parts = []
        while len(items) < count:
            try:
                chunk = next(self._chunks)
            except RuntimeError as error:
                raise _failure(error, hasattr(self._chunks, "_workers")) from None
            if isinstance(chunk, str):
                raise SteadyGANError(chunk)
            items += chunk[0]
            if chunk[0]:
                parts.append(chunk[1])
        return torch.tensor(items), _joined(parts)

    def close(self) -> None:
        # The workers ignore SIGTERM, which is all that DataLoader would send to one that is stuck.
        chunks: Any = self._chunks
        if hasattr(chunks, "_workers"):
            chunks._shutdown_workers()
            for worker in chunks._workers:
                worker.kill()
