"""Turns at the generator: the live picture goes first, and one that is out of date is never drawn."""

import asyncio
import queue
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class StaleError(Exception):
    """The same page has asked for a newer picture."""


class Turns:
    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._waiting: dict[str, Future[Any]] = {}
        self._background = asyncio.Lock()

    def work(self) -> None:
        """Draws until `close`. For the main thread: on another, glibc maps each large tensor afresh, which is slow."""
        while True:
            try:
                turn = self._queue.get(timeout=0.5)  # on Windows, an endless wait would not notice Ctrl-C
            except queue.Empty:
                continue
            if turn is None:
                return
            future, draw = turn
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(draw())
                except Exception as error:
                    future.set_exception(error)

    def close(self) -> None:
        self._queue.put(None)

    async def live(self, page: str, draw: Callable[[], T]) -> T:
        if earlier := self._waiting.get(page):
            earlier.cancel()  # unless it has begun
        self._waiting[page] = future = self._submit(draw)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            if self._waiting.get(page) is future:  # the page has hung up
                raise
            raise StaleError from None
        finally:
            if self._waiting.get(page) is future:
                del self._waiting[page]

    async def background(self, draw: Callable[[], T]) -> T:
        """Only one of these is ever ahead of a live picture."""
        async with self._background:
            return await asyncio.wrap_future(self._submit(draw))

    def _submit(self, draw: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._queue.put((future, draw))
        return future
