"""The studio over HTTP. Every address starts with the token."""

import asyncio
import contextlib
import hmac
import io
import re
import socket
import threading
from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import numpy as np
from aiohttp import web
from aiohttp.typedefs import Handler

from dnnlib.errors import SteadyGANError
from dnnlib.images import to_pillow
from training.inference.edit.work import Deleted, parsed
from training.studio import trash
from training.studio.drawing import StaleError, Turns
from training.studio.jobs import explain
from training.studio.messages import AskDirections, AskFilm, AskFrame, AskPicture, AskProjection, Sync
from training.studio.studio import Studio

T = TypeVar("T")
LARGEST_UPLOAD = 32 << 20
THUMBNAIL_SIDE = 192
TOO_LARGE = f"That is over {LARGEST_UPLOAD >> 20} MiB, the limit for an upload. Save a smaller copy."
_ASSETS = Path(str(files("training.studio") / "assets"))
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}  # Windows's own list is often wrong
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # any port, since a tunnel may change it
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@contextlib.contextmanager
def answering(studio: Studio, turns: Turns, token: str, listener: socket.socket) -> Iterator[None]:
    """Serves from a thread of its own. The caller does `turns.work()`."""
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(_application(studio, turns, token), handler_cancellation=True, shutdown_timeout=1)
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        asyncio.run_coroutine_threadsafe(web.SockSite(runner, listener).start(), loop).result()
        yield
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
        studio.close()


def _application(studio: Studio, turns: Turns, token: str) -> web.Application:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        _check_caller(request, token)
        if (request.content_length or 0) > LARGEST_UPLOAD:
            return web.Response(status=413, text=TOO_LARGE)
        try:
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            return web.Response(status=413, text=TOO_LARGE)
        except web.HTTPException:
            raise
        except StaleError:
            return web.Response(status=204)
        except Exception as error:
            return web.Response(status=400, body=explain(error).encode(errors="replace"), content_type="text/plain")

    async def add_headers(_request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    app, routes = web.Application(middlewares=[guarded], client_max_size=LARGEST_UPLOAD + 1), _Routes(studio, turns)
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/{token}", routes.to_page)
    for path, handler in {"about": routes.about, "preview": routes.preview, "files/{name}": routes.file}.items():
        app.router.add_get(f"/{{token}}/{path}", handler)
    app.router.add_get("/{token}/{name:[a-z.]*}", routes.asset)
    for name in ("sync", "picture", "frame", "directions", "project", "render", "cancel", "delete", "restore", "empty"):
        app.router.add_post(f"/{{token}}/{name}", getattr(routes, name))
    return app


def _check_caller(request: web.Request, token: str) -> None:
    host = request.headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host.lower()):
        raise web.HTTPForbidden(text="The studio answers only as 127.0.0.1 or localhost. From afar, use an SSH tunnel.")
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        raise web.HTTPForbidden(text="The studio does not answer other sites' pages.")
    if not hmac.compare_digest(request.raw_path.split("/")[1].encode(errors="replace"), token.encode()):
        raise web.HTTPForbidden(
            text="Open the whole address that `steadygan explore` printed. It is new at each start."
        )


async def _asked(kind: type[T], request: web.Request) -> T:
    return parsed(kind, await request.read())


def _picture_response(pixels: np.ndarray, use: str, command: str = "") -> web.Response:
    """A live picture is plain RGBA: at 1024 pixels, even a PNG that is not compressed takes 70 ms to write."""
    image = to_pillow(pixels)
    headers = {"Command": quote(command, errors="replace"), "Width": str(image.width)}
    if use == "live":
        return web.Response(body=image.convert("RGBA").tobytes(), headers=headers)
    if use == "thumbnail":
        image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    image.save(content := io.BytesIO(), "PNG")
    return web.Response(body=content.getvalue(), content_type="image/png", headers=headers)


class _Routes:
    def __init__(self, studio: Studio, turns: Turns) -> None:
        self._studio, self._turns = studio, turns

    async def to_page(self, request: web.Request) -> web.Response:
        raise web.HTTPFound(f"{request.path}/")

    async def asset(self, request: web.Request) -> web.Response:
        path = _ASSETS / (request.match_info["name"] or "index.html")
        if path.suffix not in _TYPES or not path.is_file():
            raise web.HTTPNotFound
        return web.Response(body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8")

    async def about(self, _request: web.Request) -> web.Response:
        return web.json_response(self._studio.about() | {"largestUpload": LARGEST_UPLOAD, "tooLarge": TOO_LARGE})

    async def file(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(self._studio.file(request.match_info["name"]))

    async def sync(self, request: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self._studio.sync, await _asked(Sync, request)))

    async def picture(self, request: web.Request) -> web.Response:
        asked = await _asked(AskPicture, request)

        def draw() -> web.Response:
            pixels, command = self._studio.picture(asked.snapshot, asked.picture)
            return _picture_response(pixels, asked.use, command)

        return await (self._turns.live(asked.page, draw) if asked.use == "live" else self._turns.background(draw))

    async def frame(self, request: web.Request) -> web.Response:
        asked = await _asked(AskFrame, request)
        return await self._turns.live(asked.page, lambda: _picture_response(self._studio.frame(asked), "live"))

    async def preview(self, _request: web.Request) -> web.Response:
        if not (draw := self._studio.job and self._studio.job.preview):
            return web.Response(status=204)
        return await self._turns.background(lambda: _picture_response(draw(), "thumbnail"))

    async def directions(self, request: web.Request) -> web.Response:
        await self._turns.background(partial(self._studio.add_directions, await _asked(AskDirections, request)))
        return web.Response(status=204)

    async def project(self, request: web.Request) -> web.Response:
        asked = parsed(AskProjection, request.query.get("asked", ""))
        await self._turns.background(partial(self._studio.project, asked, await request.read()))
        return web.Response(status=204)

    async def render(self, request: web.Request) -> web.Response:
        await self._turns.background(partial(self._studio.render, await _asked(AskFilm, request)))
        return web.Response(status=204)

    async def delete(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(trash.delete, self._studio.space, await _asked(Deleted, request))
        return web.Response(status=204)

    async def restore(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(trash.restore, self._studio.space, await _asked(Deleted, request))
        return web.Response(status=204)

    async def empty(self, _request: web.Request) -> web.Response:
        await asyncio.to_thread(self._studio.empty_trash)
        return web.Response(status=204)

    async def cancel(self, _request: web.Request) -> web.Response:
        if not self._studio.job:
            raise SteadyGANError("There is nothing to cancel.")
        self._studio.job.cancel()
        return web.Response(status=204)
