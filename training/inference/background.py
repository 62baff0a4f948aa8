"""Saving pictures while the next ones are drawn."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from dnnlib.files import termination_as_interrupt

MOST_WAITING, MOST_WAITING_BYTES = 256, 1 << 26
PNG_THREADS = 4  # they mostly wait for the disk


def save_each(pictures: Iterable[np.ndarray], save: Callable[[int, np.ndarray], object], threads: int = 1) -> None:
    """Calls `save` with each picture's index and the picture. On one thread, the calls come in order.

    Drawing stays on the caller's thread, where it is fastest. However this ends, no file is left half written.
    """
    waiting: deque[Future[object]] = deque()
    with termination_as_interrupt(), ThreadPoolExecutor(threads) as pool:
        for index, picture in enumerate(pictures):
            waiting.append(pool.submit(save, index, picture))
            while waiting and (
                waiting[0].done() or len(waiting) > min(MOST_WAITING, MOST_WAITING_BYTES // picture.nbytes)
            ):
                waiting.popleft().result()
        for each in waiting:
            each.result()
