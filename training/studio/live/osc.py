"""Open Sound Control over UDP, as signals from 0 to 1."""

import asyncio
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pythonosc.osc_bundle import OscBundle
from pythonosc.osc_message import OscMessage, ParseError

from training.studio.live.show import Show

_ADDRESS = re.compile(r"/[^\x00-\x1f]{0,180}")  # so that it can be a control's source
_MOST_VALUES = 16  # of one message
_BUNDLE_HEAD = 16  # its mark and its time


class Receiver(asyncio.DatagramProtocol):
    def __init__(self, shows: Callable[[], Iterable[Show]]) -> None:
        self._shows = shows

    def datagram_received(self, data: bytes, addr: Any) -> None:
        for show in self._shows():
            try:
                for message in list(_messages(data)):
                    _take(show, message.address, message.params)
            except (ParseError, ValueError, RecursionError):
                show.tell(f"A malformed OSC packet from {addr[0]} was ignored.")


def _take(show: Show, address: str, values: list[Any]) -> None:
    numbers = {i: v for i, v in enumerate(values[:_MOST_VALUES]) if isinstance(v, int | float) and math.isfinite(v)}
    if not values:  # a button that only says that it was pressed
        show.hear(f"osc {address}", 1)
        show.hear(f"osc {address}", 0)
    elif not numbers:
        show.tell(f"The OSC message {address} holds no number, and was ignored.")
    for index, value in numbers.items():
        if not 0 <= value <= 1:
            show.tell(f"OSC values run from 0 to 1, and {address} sends others. They count as 0 or 1.")
        show.hear(f"osc {address} {index + 1}" if index else f"osc {address}", min(max(float(value), 0), 1))


def _messages(packet: bytes) -> Iterator[OscMessage]:
    """Bundles are opened here, since python-osc never ends on one that gives a negative size."""
    if not OscBundle.dgram_is_bundle(packet):
        message = OscMessage(packet)
        if not _ADDRESS.fullmatch(message.address):
            raise ValueError("no address")
        yield message
        return
    at = _BUNDLE_HEAD
    while at != len(packet):
        start, at = at + 4, at + 4 + int.from_bytes(packet[at : at + 4])
        if at > len(packet):
            raise ValueError("cut short")
        yield from _messages(packet[start:at])
