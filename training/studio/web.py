"""The studio's web server, and the guards that every request passes. Every address starts with the token."""

import asyncio
import contextlib
import hmac
import io
import re
import socket
import threading
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np
from aiohttp import web
from aiohttp.typedefs import Handler

from dnnlib.images import to_pillow
from training.inference.edit.work import parsed
from training.studio.drawing import StaleError
from training.studio.jobs import explain

T = TypeVar("T")
LARGEST_UPLOAD = 32 << 20
THUMBNAIL_SIDE = 192
TOO_LARGE = f"That is over {LARGEST_UPLOAD >> 20} MiB, the limit for an upload. Save a smaller copy."
UPLOAD_LIMITS = {"largestUpload": LARGEST_UPLOAD, "tooLarge": TOO_LARGE}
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
def running(app: web.Application, listener: socket.socket) -> Iterator[None]:
    """On a thread of its own."""
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=1)
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        asyncio.run_coroutine_threadsafe(web.SockSite(runner, listener).start(), loop).result()
        yield
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        asyncio.run_coroutine_threadsafe(loop.shutdown_default_executor(), loop).result()  # it may be saving
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def guarded_application(token: str) -> web.Application:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        _check_caller(request, token)
        if (request.content_length or 0) > LARGEST_UPLOAD:
            return web.Response(status=413, text=TOO_LARGE)
        try:
            return _as_response(await handler(request))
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

    app = web.Application(middlewares=[guarded], client_max_size=LARGEST_UPLOAD + 1)
    app.on_response_prepare.append(add_headers)
    return app


def _as_response(result: Any) -> web.StreamResponse:
    if isinstance(result, dict):
        return web.json_response(result)
    if isinstance(result, Path):
        return web.FileResponse(result)
    return web.Response(status=204) if result is None else result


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


def add_page(app: web.Application, prefix: str, page: str, actions: Handler) -> None:
    """At `prefix/`, with its scripts and styles beside it. Names without a suffix go to `actions`."""

    async def to_page(request: web.Request) -> web.Response:
        raise web.HTTPFound(f"{request.path}/")

    async def asset(request: web.Request) -> web.Response:
        path = _ASSETS / (request.match_info["name"] or page)
        if path.suffix not in _TYPES or not path.is_file():
            raise web.HTTPNotFound
        return web.Response(body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8")

    app.router.add_get(prefix, to_page)
    app.router.add_route("*", prefix + "/{action:[a-z_]+}", actions)
    app.router.add_get(prefix + "/{action:files}/{file}", actions)
    app.router.add_get(prefix + "/{name:[a-z.]*}", asset)


async def asked_for(kind: type[T], request: web.Request) -> T:
    """A request whose body is a file, or that has none, says it in its address."""
    return parsed(kind, request.query.get("asked") or await request.read())


def picture_response(pixels: np.ndarray, use: str, command: str = "") -> web.Response:
    """A live picture is plain RGBA: at 1024 pixels, even a PNG that is not compressed takes 70 ms to write."""
    image = to_pillow(pixels)
    headers = {"Command": quote(command, errors="replace"), "Width": str(image.width)}
    if use == "live":
        return web.Response(body=image.convert("RGBA").tobytes(), headers=headers)
    if use == "thumbnail":
        image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    image.save(content := io.BytesIO(), "PNG")
    return web.Response(body=content.getvalue(), content_type="image/png", headers=headers)
