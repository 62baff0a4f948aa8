"""Decoding on several threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from training.data.formats import Item, Result

_BATCH_PIXELS, _BATCH_TASKS = 1_000_000, 64  # handing over small pictures one by one costs a tenth more
_PIXELS_IN_FLIGHT = 400_000_000  # bounds the memory, however many threads there are


def map_in_order(
    work: Callable[[Item], Result], tasks: Iterable[Item], pixels: Callable[[Item], int], workers: int
) -> Generator[Result, None, None]:
    """Takes from `tasks` only a little ahead of the results."""
    if workers == 1:
        yield from map(work, tasks)
        return
    pending: deque[tuple[Future[list[Result]], int]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for batch, size in _batches(tasks, pixels):
            while pending and (
                len(pending) >= 3 * workers or size + sum(held for _, held in pending) > _PIXELS_IN_FLIGHT
            ):
                yield from pending.popleft()[0].result()
            pending.append((pool.submit(list, map(work, batch)), size))
        while pending:
            yield from pending.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(tasks: Iterable[Item], pixels: Callable[[Item], int]) -> Iterator[tuple[list[Item], int]]:
    batch, size = [], 0
    for task in tasks:
        batch.append(task)
        size += pixels(task)
        if size >= _BATCH_PIXELS or len(batch) == _BATCH_TASKS:
            yield batch, size
            batch, size = [], 0
    if batch:
        yield batch, size
