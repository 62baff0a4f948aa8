"""Starting the studio, on loopback."""

import contextlib
import errno
import hashlib
import os
import re
import secrets
import signal
import socket
import sys
import threading
import webbrowser
from pathlib import Path

from dnnlib.errors import SteadyGANError, import_extra
from dnnlib.files import lock_folder
from training.inference.edit.work import WORK_FILE
from training.inference.outputs import check_outputs
from training.studio.drawing import Turns
from training.studio.networks import Networks
from training.studio.options import ExploreOptions
from training.studio.projects import Projects
from training.studio.studio import Studio


def serve(source: str | None, options: ExploreOptions) -> None:
    """Until Ctrl-C. Without a network, the page trains one."""
    import_extra("aiohttp.web", "studio", "The studio")
    import_extra("pythonosc", "studio", "The studio")
    from training.studio.routes import answering

    networks = None if source is None else Networks(source, options.device)
    folder = (options.outdir or (_default_folder(networks) if networks else Path("studio"))).absolute()
    check_outputs([folder / WORK_FILE], lambda _: True, force=False)  # reading it tells whether it is ours
    folder.mkdir(parents=True, exist_ok=True)
    with (
        lock_folder(folder, writer="studio or trainer"),
        _listen(options.port) as listener,
        _listen_for_osc(*options.osc) if options.osc else contextlib.nullcontext() as osc,
    ):
        site = (
            Studio(networks, folder, options.features)
            if networks
            else Projects(folder, options.device, options.features)
        )
        turns, token, port = Turns(), secrets.token_urlsafe(24), listener.getsockname()[1]
        address = f"http://127.0.0.1:{port}/{token}/"
        for number in (signal.SIGINT, signal.SIGTERM):  # a background job starts with the first ignored
            signal.signal(number, signal.default_int_handler)
        print(f"The studio is at {address}")
        print(f"From another machine, first run there: ssh -C -L {port}:127.0.0.1:{port} THIS-MACHINE")
        if osc:
            print("It listens for OSC on {}:{}.".format(*osc.getsockname()))
        print(f"Work is saved as you go, in {folder}. Ctrl-C ends the studio.", flush=True)
        if options.browser and _has_screen():
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        with answering(site, turns, token, listener, osc), contextlib.suppress(KeyboardInterrupt):
            turns.work()
        if isinstance(site, Projects) and site.training():
            print("The training goes on. To watch it or stop it, start the studio again in the same way.")


def _default_folder(networks: Networks) -> Path:
    """Many networks share a file name, and each needs a folder of its own."""
    name = re.sub(r"[^\w.-]", "_", networks.name)[:60]
    return Path("studio", f"{name}-{hashlib.sha256(os.fsencode(networks.source)).hexdigest()[:6]}")


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({os.strerror(error.errno or 0)})"
        raise SteadyGANError(f"Port {port} {reason}. Give another --port, or 0 for any free one.") from None


def _listen_for_osc(host: str, port: int) -> socket.socket:
    receiver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        receiver.bind((host, port))
    except (OSError, TypeError) as error:  # the second for a name that cannot be encoded
        receiver.close()
        raise SteadyGANError(f"Cannot listen for OSC on {host}:{port} ({error}). Give another --osc.") from None
    return receiver


def _has_screen() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
