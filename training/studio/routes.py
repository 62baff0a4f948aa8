"""What each address does."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from dnnlib.errors import SteadyGANError
from training.inference.edit.pose import latent_sampler
from training.inference.edit.work import Deleted
from training.studio import messages, trash
from training.studio.drawing import Turns
from training.studio.live.osc import Receiver
from training.studio.live.show import Show
from training.studio.projects import MOST_BYTES, MOST_PICTURES, Projects
from training.studio.studio import Studio
from training.studio.web import UPLOAD_LIMITS, add_page, asked_for, guarded_application, picture_response, running

_LARGEST_CUE = 4 << 20
Handler = Callable[[web.Request], Awaitable[Any]]
Routes = dict[str, Handler]  # by method and name, as in "GET about"


@contextlib.contextmanager
def answering(
    site: Studio | Projects, turns: Turns, token: str, listener: socket.socket, osc: socket.socket | None = None
) -> Iterator[None]:
    """Serves from a thread of its own. The caller does `turns.work()`."""
    app = guarded_application(token)
    about = {"osc": "{}:{}".format(*osc.getsockname()) if osc else None, "inProject": isinstance(site, Projects)}
    shows: dict[str, Show] = {}  # of each studio that a page has opened, by its project and run

    async def in_studio(request: web.Request) -> Any:
        if (run := request.match_info.get("run", "")) not in shows:
            studio = site if isinstance(site, Studio) else await turns.background(partial(site.studio, run))
            shows.setdefault(run, Show(studio, turns))
        return await _answer(_studio_routes(shows[run], turns, about), request)

    if isinstance(site, Studio):
        add_page(app, "/{token}", "index.html", in_studio)
    else:
        add_page(app, "/{token}/{run:[0-9]{1,6}-[0-9]{1,9}}", "index.html", in_studio)
        add_page(app, "/{token}", "train.html", partial(_answer, _project_routes(site)))
    if osc:
        app.cleanup_ctx.append(partial(_receiving, osc, Receiver(shows.values)))
    with contextlib.closing(site), running(app, listener):
        yield


async def _receiving(osc: socket.socket, receiver: Receiver, _app: web.Application) -> AsyncIterator[None]:
    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: receiver, sock=osc)
    yield
    transport.close()


async def _answer(routes: Routes, request: web.Request) -> Any:
    if (handler := routes.get(f"{request.method} {request.match_info['action']}")) is None:
        raise web.HTTPNotFound
    return await handler(request)


def _calling(run: Callable[[Any], Awaitable[Any]], function: Callable[..., Any], *kinds: type) -> Handler:
    """`run` chooses the function's thread. It gets the request as each of `kinds`: a message, or bytes for a file."""

    async def handler(request: web.Request) -> Any:
        arguments = [await (request.read() if kind is bytes else asked_for(kind, request)) for kind in kinds]
        return await run(partial(function, *arguments))

    return handler


_on_thread = partial(_calling, asyncio.to_thread)


def _studio_routes(show: Show, turns: Turns, about: dict[str, Any]) -> Routes:
    studio, in_turn = show.studio, partial(_calling, turns.background)

    async def file(request: web.Request) -> Path:
        return studio.file(request.match_info["file"])

    async def picture(request: web.Request) -> web.Response:
        asked = await asked_for(messages.AskPicture, request)

        def draw() -> web.Response:
            pixels, command = studio.picture(asked.snapshot, asked.picture, asked.use == "download")
            return picture_response(pixels, asked.use, command)

        return await (turns.live(asked.page, draw) if asked.use == "live" else turns.background(draw))

    async def frame(request: web.Request) -> web.Response:
        asked = await asked_for(messages.AskFrame, request)
        return await turns.live(asked.page, lambda: picture_response(studio.frame(asked), "live"))

    def preview() -> web.Response | None:
        return picture_response(studio.job.preview(), "thumbnail") if studio.job and studio.job.preview else None

    async def live(request: web.Request) -> web.WebSocketResponse:
        latent_sampler(studio.networks.first)
        connection = web.WebSocketResponse(compress=False, max_msg_size=_LARGEST_CUE)
        await connection.prepare(request)
        await show.attend(connection)
        return connection

    def unless_recording(function: Callable[..., None], *arguments: object) -> None:
        if show.is_recording:
            raise SteadyGANError("A performance is being recorded. End the recording first.")
        function(*arguments)

    return {
        "GET about": _on_thread(lambda: studio.about() | UPLOAD_LIMITS | about),
        "GET files": file,
        "GET live": live,
        "GET preview": in_turn(preview),
        "POST picture": picture,
        "POST frame": frame,
        "POST directions": in_turn(studio.add_directions, messages.AskDirections),
        "POST project": in_turn(studio.project, messages.AskProjection, bytes),
        "POST render": in_turn(studio.render, messages.AskFilm),
        "POST render_recording": _on_thread(
            partial(unless_recording, studio.render_recording), messages.AskRecordedFilm
        ),
        "POST cancel": _on_thread(studio.cancel),
        "POST sync": _on_thread(studio.sync, messages.Sync),
        "POST delete": _on_thread(partial(trash.delete, studio.space), Deleted),
        "POST restore": _on_thread(partial(trash.restore, studio.space), Deleted),
        "POST empty": _on_thread(partial(unless_recording, studio.empty_trash)),
    }


def _project_routes(projects: Projects) -> Routes:
    limits = UPLOAD_LIMITS | {"mostPictures": MOST_PICTURES, "mostBytes": MOST_BYTES}

    def thumbnail(asked: messages.ProjectPicture) -> web.Response:
        return picture_response(projects.at(asked.project).preview(asked.name), "thumbnail")

    return {
        "GET about": _on_thread(lambda: limits | {"projects": projects.numbers()}),
        "GET status": _on_thread(projects.status, messages.InProject),
        "GET thumbnail": _on_thread(thumbnail, messages.ProjectPicture),
        "GET grid": _on_thread(lambda asked: projects.at(asked.project).grid(), messages.InProject),
        "POST add": _on_thread(projects.add, messages.ProjectPicture, bytes),
        "POST discard": _on_thread(projects.discard, messages.ProjectPicture),
        "POST start": _on_thread(projects.start, messages.AskTraining),
        "POST stop": _on_thread(projects.stop, messages.InProject),
    }
