"""What each address does. A handler that returns nothing answers 204."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any, ClassVar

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


@contextlib.contextmanager
def answering(
    site: Studio | Projects, turns: Turns, token: str, listener: socket.socket, osc: socket.socket | None = None
) -> Iterator[None]:
    """Serves from a thread of its own. The caller does `turns.work()`."""
    app, osc_address = guarded_application(token), "{}:{}".format(*osc.getsockname()) if osc else None
    opened: dict[str, _StudioRoutes] = {}

    async def in_studio(name: str, request: web.Request) -> Any:
        if (run := request.match_info.get("run", "")) not in opened:
            number, _, run_number = run.partition("-")
            if isinstance(site, Studio):
                studio = site
            else:
                studio = await turns.background(partial(site.studio, int(number), run_number))
            opened.setdefault(run, _StudioRoutes(studio, turns, osc_address, in_project=bool(run)))
        return await getattr(opened[run], name)(request)

    prefix = "/{token}" if isinstance(site, Studio) else "/{token}/{run:[0-9]{1,6}-[0-9]{1,9}}"
    for method, paths in _StudioRoutes.PATHS.items():
        for path in paths:
            app.router.add_route(method, f"{prefix}/{path}", partial(in_studio, path.partition("/")[0]))
    add_page(app, prefix, "index.html")
    if isinstance(site, Projects):
        for method, paths in _ProjectRoutes.PATHS.items():
            for path in paths:
                app.router.add_route(method, f"/{{token}}/{path}", getattr(_ProjectRoutes(site), path))
        add_page(app, "/{token}", "train.html")
    if osc:
        app.cleanup_ctx.append(partial(_receiving, osc, Receiver(lambda: [each.show for each in opened.values()])))
    with contextlib.closing(site), running(app, listener):
        yield


async def _receiving(osc: socket.socket, receiver: Receiver, _app: web.Application) -> AsyncIterator[None]:
    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: receiver, sock=osc)
    yield
    transport.close()


class _StudioRoutes:
    PATHS: ClassVar = {
        "GET": ["about", "preview", "files/{name}", "live"],
        "POST": [
            *("sync", "picture", "frame", "directions", "project", "render", "render_recording", "cancel"),
            *("delete", "restore", "empty"),
        ],
    }

    def __init__(self, studio: Studio, turns: Turns, osc_address: str | None, in_project: bool) -> None:
        self._studio, self._turns, self.show = studio, turns, Show(studio, turns)
        self._about = UPLOAD_LIMITS | {"osc": osc_address, "inProject": in_project}

    async def about(self, _request: web.Request) -> web.Response:
        return web.json_response(self._studio.about() | self._about)

    async def files(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(self._studio.file(request.match_info["name"]))

    async def sync(self, request: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self._studio.sync, await asked_for(messages.Sync, request)))

    async def picture(self, request: web.Request) -> web.Response:
        asked = await asked_for(messages.AskPicture, request)

        def draw() -> web.Response:
            pixels, command = self._studio.picture(asked.snapshot, asked.picture, asked.use == "download")
            return picture_response(pixels, asked.use, command)

        return await (self._turns.live(asked.page, draw) if asked.use == "live" else self._turns.background(draw))

    async def frame(self, request: web.Request) -> web.Response:
        asked = await asked_for(messages.AskFrame, request)
        return await self._turns.live(asked.page, lambda: picture_response(self._studio.frame(asked), "live"))

    async def preview(self, _request: web.Request) -> web.Response | None:
        if not (draw := self._studio.job and self._studio.job.preview):
            return None
        return await self._turns.background(lambda: picture_response(draw(), "thumbnail"))

    async def live(self, request: web.Request) -> web.WebSocketResponse:
        latent_sampler(self._studio.networks.first)
        connection = web.WebSocketResponse(compress=False, max_msg_size=_LARGEST_CUE)
        await connection.prepare(request)
        await self.show.attend(connection)
        return connection

    async def directions(self, request: web.Request) -> None:
        await self._turns.background(
            partial(self._studio.add_directions, await asked_for(messages.AskDirections, request))
        )

    async def project(self, request: web.Request) -> None:
        asked = await asked_for(messages.AskProjection, request)
        await self._turns.background(partial(self._studio.project, asked, await request.read()))

    async def render(self, request: web.Request) -> None:
        await self._turns.background(partial(self._studio.render, await asked_for(messages.AskFilm, request)))

    async def render_recording(self, request: web.Request) -> None:
        self._check_not_recording()
        await asyncio.to_thread(self._studio.render_recording, await asked_for(messages.AskRecordedFilm, request))

    async def cancel(self, _request: web.Request) -> None:
        if not self._studio.job:
            raise SteadyGANError("There is nothing to cancel.")
        self._studio.job.cancel()

    async def delete(self, request: web.Request) -> None:
        await asyncio.to_thread(trash.delete, self._studio.space, await asked_for(Deleted, request))

    async def restore(self, request: web.Request) -> None:
        await asyncio.to_thread(trash.restore, self._studio.space, await asked_for(Deleted, request))

    async def empty(self, _request: web.Request) -> None:
        self._check_not_recording()
        await asyncio.to_thread(self._studio.empty_trash)

    def _check_not_recording(self) -> None:
        if self.show.is_recording:
            raise SteadyGANError("A performance is being recorded. End the recording first.")


class _ProjectRoutes:
    PATHS: ClassVar = {"GET": ["about", "status", "thumbnail", "grid"], "POST": ["add", "discard", "start", "stop"]}

    def __init__(self, projects: Projects) -> None:
        self._projects = projects

    async def about(self, _request: web.Request) -> web.Response:
        limits = {"mostPictures": MOST_PICTURES, "mostBytes": MOST_BYTES}
        return web.json_response(UPLOAD_LIMITS | limits | {"projects": self._projects.numbers()})

    async def status(self, request: web.Request) -> web.Response:
        status = await asyncio.to_thread(
            self._projects.at((await asked_for(messages.InProject, request)).project).status
        )
        return web.json_response(status | {"projects": self._projects.numbers()})

    async def thumbnail(self, request: web.Request) -> web.Response:
        asked = await asked_for(messages.ProjectPicture, request)
        project = self._projects.at(asked.project)
        return await asyncio.to_thread(lambda: picture_response(project.preview(asked.name), "thumbnail"))

    async def grid(self, request: web.Request) -> web.FileResponse | None:
        path = self._projects.at((await asked_for(messages.InProject, request)).project).grid()
        return web.FileResponse(path) if path else None

    async def add(self, request: web.Request) -> web.Response:
        asked, content = await asked_for(messages.ProjectPicture, request), await request.read()
        is_new = await asyncio.to_thread(self._projects.add, asked.project, asked.name, content)
        return web.json_response({"isNew": is_new})

    async def discard(self, request: web.Request) -> None:
        asked = await asked_for(messages.ProjectPicture, request)
        await asyncio.to_thread(self._projects.discard, asked.project, asked.name)

    async def start(self, request: web.Request) -> None:
        asked = await asked_for(messages.AskTraining, request)
        await asyncio.to_thread(self._projects.start, asked.project, f"{asked.minutes:g}m")

    async def stop(self, request: web.Request) -> None:
        await asyncio.to_thread(self._projects.stop, (await asked_for(messages.InProject, request)).project)
