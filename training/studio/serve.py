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
from dnnlib.switches import keep_freed_memory
from training.inference.outputs import check_outputs
from training.studio.drawing import Turns
from training.studio.networks import Networks
from training.studio.options import ExploreOptions
from training.studio.studio import Studio
from training.studio.workspace import WORK_FILE


def serve(source: str, options: ExploreOptions) -> None:
    """Until Ctrl-C."""
    import_extra("aiohttp.web", "studio", "The studio")
    from training.studio.routes import answering

    keep_freed_memory()
    networks = Networks(source, options.device)
    folder = (options.outdir or _default_folder(networks)).absolute()
    check_outputs([folder / WORK_FILE], lambda _: True, force=False)  # reading it tells whether it is ours
    folder.mkdir(parents=True, exist_ok=True)
    with lock_folder(folder, writer="studio or trainer"), _listen(options.port) as listener:
        studio, turns = Studio(networks, folder, options.features), Turns()
        token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
        address = f"http://127.0.0.1:{port}/{token}/"
        for number in (signal.SIGINT, signal.SIGTERM):  # a background job starts with the first ignored
            signal.signal(number, signal.default_int_handler)
        print(f"The studio is at {address}")
        print(f"From another machine, first run there: ssh -C -L {port}:127.0.0.1:{port} THIS-MACHINE")
        print(f"Work is saved as you go, in {folder / WORK_FILE}. Ctrl-C ends the studio.", flush=True)
        if options.browser and _has_screen():
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        with answering(studio, turns, token, listener), contextlib.suppress(KeyboardInterrupt):
            turns.work()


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


def _has_screen() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
