"""Keeps a performance's time, and its pages in step with it, over a WebSocket each.

The clock lives here because browsers slow a hidden page's timers. It never waits for the generator: a slow one
skips moments, and a recording still has them all.
"""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from aiohttp import WSMsgType, web

from dnnlib.errors import SteadyGANError
from dnnlib.images import to_pillow
from training.inference.edit.work import Recording, Scene, Work, parsed
from training.studio.drawing import Turns
from training.studio.jobs import explain
from training.studio.live import microphone
from training.studio.live.performance import Moment, Performance
from training.studio.live.recording import LONGEST_SECONDS, Recorder
from training.studio.messages import Cue
from training.studio.studio import Studio

STATUS_SECONDS = 0.1
_FRAMES_UNDER_WAY = 2  # to one page; it gets no more until it has shown one
_LONGEST_STALL = 5  # seconds; after more, as when a laptop has slept, the clock does not catch up
_REPEAT_SECONDS = 10  # before the same notice is given again


@dataclass(eq=False)
class _Page:
    socket: web.WebSocketResponse
    has_controls: bool = False
    credit: int = _FRAMES_UNDER_WAY
    frame: bytes | None = None  # of both, only the newest waits, so a slow page holds up nobody
    status: dict[str, Any] | None = None
    has_news: asyncio.Event = field(default_factory=asyncio.Event)

    async def send(self) -> None:
        with contextlib.suppress(ConnectionError):
            while await self.has_news.wait():
                self.has_news.clear()
                if self.frame and self.credit:
                    frame, self.frame, self.credit = self.frame, None, self.credit - 1
                    await self.socket.send_bytes(frame)
                if self.status:
                    status, self.status = self.status, None
                    await self.socket.send_json(status)


class Show:
    """It runs while a page attends."""

    def __init__(self, studio: Studio, turns: Turns) -> None:
        self.studio, self._space, self._turns, features = studio, studio.space, turns, studio.networks.features()
        self._performance = Performance(features["classes"], features["truncation"], lambda: studio.space.directions)
        self._pages: list[_Page] = []
        self._running: list[asyncio.Task[None]] = []
        self._moments: asyncio.Queue[Moment] = asyncio.Queue(1)
        self._frame: bytes | None = None
        self._due = 0.0  # when the next moment is
        self._revision = -1  # of the work, when it was last followed
        self._microphone: tuple[_Page, microphone.Microphone] | None = None
        self._recorder: Recorder | None = None
        self._recorded_snapshots: set[str] = set()
        self._numbers = itertools.count(1)
        self._touched: tuple[int, str] = 0, ""  # the source that moved last, for a page that is learning
        self._notice: tuple[int, str] = 0, ""
        self._told_at = 0.0

    @property
    def is_recording(self) -> bool:
        return self._recorder is not None

    async def attend(self, socket: web.WebSocketResponse) -> None:
        page = _Page(socket, frame=self._frame)
        if not self._pages:
            self._follow_work()
            self._running = [asyncio.create_task(loop()) for loop in (self._keep_time, self._draw, self._report)]
        self._pages.append(page)
        sender = asyncio.create_task(page.send())
        try:
            async for message in socket:
                try:
                    if message.type is WSMsgType.TEXT:
                        await self._obey(page, parsed(Cue, message.data))
                    elif message.type is WSMsgType.BINARY:
                        self._listen(page, message.data)
                except Exception as error:
                    self.tell(explain(error))
        finally:
            sender.cancel()
            self._pages.remove(page)
            self._switch_microphone(page, 0)
            if not self._pages:
                for task in self._running:
                    task.cancel()
                self._frame, self._revision = None, -1
                self._stop_recording()

    def hear(self, source: str, value: float) -> None:
        if not self._pages:
            return
        if source not in microphone.SOURCES and self._performance.signals.get(source) != value:
            self._touched = next(self._numbers), source
        if scene := self._performance.hear(source, value):
            self._call_up(scene)

    def tell(self, text: str) -> None:
        if text != self._notice[1] or time.monotonic() - self._told_at > _REPEAT_SECONDS:
            self._notice, self._told_at = (next(self._numbers), text), time.monotonic()

    async def _obey(self, page: _Page, cue: Cue) -> None:
        if cue.shown:
            page.credit = min(page.credit + 1, _FRAMES_UNDER_WAY)
            page.has_news.set()
        if look := cue.look:
            page.has_controls = True
            self.studio.check_known(look.picture, *(scene.picture for scene in look.live.scenes))
            self._performance.show(look.picture, self.studio.networks.offered(look.snapshot), look.live, look.afresh)
        if cue.signal:
            self.hear(cue.signal.source, cue.signal.value)
        if cue.microphone is not None:
            self._switch_microphone(page, cue.microphone)
        if cue.record and not self._recorder:
            await self._start_recording()
        elif cue.record is False:
            self._stop_recording()

    def _follow_work(self) -> None:
        """While only output windows attend. A page with controls says what to show, sooner than it is saved."""
        revision, work = self._space.current
        if revision != self._revision and not any(page.has_controls for page in self._pages):
            self._revision = revision
            self._performance.show(work.picture, self.studio.networks.offered(work.snapshot), work.live)

    def _call_up(self, scene: Scene) -> None:
        live, shown = replace(self._performance.live, speed=scene.speed), self._performance.picture
        picture = replace(scene.picture, size=shown.size, fit=shown.fit)  # the projector keeps its shape
        self._performance.show(picture, self.studio.networks.offered(scene.snapshot), live, afresh=True)

        def fields(work: Work) -> dict[str, Any]:
            return {"picture": picture, "snapshot": scene.snapshot, "live": replace(work.live, speed=scene.speed)}

        self._meanwhile(partial(self._space.change, fields))  # the pages' sliders follow

    def _meanwhile(self, work: Callable[[], object]) -> None:
        """On a thread, since it writes files."""

        def ended(future: asyncio.Future[object]) -> None:
            if error := future.exception():
                self.tell(explain(error))

        asyncio.get_running_loop().run_in_executor(None, work).add_done_callback(ended)

    def _switch_microphone(self, page: _Page, rate: int) -> None:
        """The page that asked last is heard."""
        if not rate and not (self._microphone and self._microphone[0] is page):
            return
        self._microphone = (page, microphone.Microphone(rate)) if rate else None
        for source in microphone.SOURCES:  # what they drove returns to its slider's value
            self._performance.signals.pop(source, None)
        if self._recorder:
            self._recorder.pause_sound()

    def _listen(self, page: _Page, content: bytes) -> None:
        if not self._microphone or self._microphone[0] is not page:
            return
        if not content or len(content) % 4:
            raise SteadyGANError("Sound must come as pairs of 16-bit samples.")
        block, heard = np.frombuffer(content, "<i2").reshape(-1, 2), self._microphone[1]
        for source, value in heard.signals(block).items():
            self.hear(source, value)
        if self._recorder:
            self._record(partial(self._recorder.add_sound, block, heard.rate, time.monotonic() - self._due))

    async def _start_recording(self) -> None:
        entry = Recording(f"{self._space.unused('recording')}.jsonl", self._performance.live.fps)
        self._recorder, self._recorded_snapshots = Recorder(self._space.folder / entry.file, entry.fps), set()
        try:
            await asyncio.to_thread(self._space.change, lambda work: {"recordings": (*work.recordings, entry)})
        except Exception:
            self._stop_recording()
            raise

    def _record(self, write: Callable[[], None]) -> None:
        try:
            write()
        except OSError as error:
            self._stop_recording()
            self.tell(f"The recording has ended early: {explain(error)}")

    def _stop_recording(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            self._record(recorder.close)

    async def _keep_time(self) -> None:
        self._due = time.monotonic()
        while True:
            seconds = 1 / (self._recorder or self._performance.live).fps
            moment = self._performance.step(seconds)
            if self._moments.full():
                self._moments.get_nowait()
            self._moments.put_nowait(moment)
            if recorder := self._recorder:
                self._add_to(recorder, moment)
            self._due = self._due + seconds if time.monotonic() - self._due < _LONGEST_STALL else time.monotonic()
            await asyncio.sleep(self._due - time.monotonic())

    def _add_to(self, recorder: Recorder, moment: Moment) -> None:
        for snapshot in {part.snapshot for part in moment.parts} - self._recorded_snapshots:
            self._recorded_snapshots.add(snapshot)
            self._meanwhile(partial(self._space.keep, snapshot))
        self._record(partial(recorder.add, moment))
        if recorder.seconds >= LONGEST_SECONDS:
            self._stop_recording()
            self.tell(f"The recording has ended at its limit of {LONGEST_SECONDS // 60} minutes.")

    async def _draw(self) -> None:
        drawn = None
        while True:
            if (moment := await self._moments.get()) == drawn:
                continue
            drawn = moment
            try:
                self._frame = await self._turns.live(f"show {id(self)}", partial(self._encoded, moment))
            except Exception as error:  # the last frame stays
                self.tell(explain(error))
                await asyncio.sleep(1)
                continue
            for page in self._pages:
                page.frame = self._frame
                page.has_news.set()

    def _encoded(self, moment: Moment) -> bytes:
        """Its width in four bytes, and then RGBA."""
        image = to_pillow(self.studio.live_frame(moment))
        return image.width.to_bytes(4, "little") + image.convert("RGBA").tobytes()

    async def _report(self) -> None:
        while True:
            self._follow_work()
            signals, wanted = self._performance.signals, (each.source for each in self._performance.live.controls)
            status = {
                "signals": {source: signals[source] for source in (*microphone.SOURCES, *wanted) if source in signals},
                "touched": self._touched,
                "notice": self._notice,
                "drag": self._performance.picture.drag,
                "recording": self._recorder and {"file": self._recorder.path.name, "seconds": self._recorder.seconds},
                "revision": self._space.current[0],
            }
            for page in self._pages:
                page.status = status
                page.has_news.set()
            await asyncio.sleep(STATUS_SECONDS)
