"""Training from the browser. A project is a folder of dropped pictures, with the runs that `train` makes of them.

The trainer is a process of its own, and all that is known of it lies in files, so it outlives the page and the studio.
"""

import contextlib
import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from dnnlib.errors import SteadyGANError
from dnnlib.files import atomic_write, lock_folder, remove, write_text
from dnnlib.shell import shell_line
from training.data.decode import decode, to_array
from training.data.formats import BadPictureError, is_picture_suffix, suffix_of
from training.engine.folder import Ranking, numbered_folders, read_options, snapshots_in
from training.engine.grids import numbered_grids
from training.engine.logs import STATS_FILE
from training.inference.edit.work import WORK_FILE
from training.inference.load import BEST
from training.studio.messages import AskTraining, InProject, ProjectPicture
from training.studio.networks import Networks
from training.studio.studio import Studio

MOST_PICTURES, MOST_BYTES = 10_000, 20 << 30  # in one project
_SHOWN_PICTURES, _SHOWN_BYTES = 24, 1 << 14  # of the newest pictures, and of the end of the trainer's output
_STEADYGAN = (sys.executable, "-u", "-m", "steadygan")


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder, self.pictures, self._runs = folder, folder / "pictures", folder / "runs"
        self._record, self._output = folder / "training.json", folder / "training.txt"

    def add(self, name: str, content: bytes) -> bool:
        """False if it has this very file already."""
        if not is_picture_suffix(suffix := suffix_of(name)):
            raise SteadyGANError(f"{name} is not named as a picture is, such as .jpg or .png.")
        digest, present = hashlib.sha256(content).hexdigest()[:16], self._listed()
        if any(f"-{digest}." in entry.name for entry in present):
            return False
        if len(present) >= MOST_PICTURES or sum(entry.stat().st_size for entry in present) + len(content) > MOST_BYTES:
            raise SteadyGANError(
                f"A project holds up to {MOST_PICTURES:,} pictures and {MOST_BYTES >> 30} GiB. "
                "For more, give their folder to `steadygan train`."
            )
        try:
            decode(content, 3, may_reduce_by=8)
        except BadPictureError as error:
            raise SteadyGANError(f"Cannot read {name}: {error}.") from None
        self.pictures.mkdir(parents=True, exist_ok=True)
        stem = re.sub(r"[^\w-]+", "_", name[: -len(suffix)])[:50].strip("_-") or "picture"
        with atomic_write(self.pictures / f"{stem}-{digest}{suffix}") as file:
            file.write(content)
        return True

    def picture(self, name: str) -> Path:
        if name not in (entry.name for entry in self._listed()):
            raise SteadyGANError(f"This project has no picture {name!r:.80}.")
        return self.pictures / name

    def preview(self, name: str) -> np.ndarray:
        return to_array(decode(self.picture(name).read_bytes(), 3, may_reduce_by=4).image)

    def runs(self) -> list[Path]:
        """Those that have a network, oldest first."""
        return [run for run in numbered_folders(self._runs) if snapshots_in(run)]

    def grid(self) -> Path | None:
        """The newest pictures that the trainer has drawn."""
        for run in reversed(numbered_folders(self._runs)):
            if grids := numbered_grids((path.name for path in run.iterdir()), "fakes"):
                return run / grids[-1][1]
        return None

    def trainer(self) -> psutil.Process | None:
        record = self._read_record()
        with contextlib.suppress(psutil.Error, KeyError):
            process = psutil.Process(record["pid"])
            if process.cmdline()[-len(record["words"]) :] == record["words"]:  # its number may have a new owner
                return process
        return None

    def start(self, time: str, device: str) -> None:
        """Continues the newest run, if there is one."""
        if not self._listed():
            raise SteadyGANError("Drop some pictures first.")
        runs = self.runs()
        words = ["train", *([f"--resume={runs[-1]}", "--accept-data"] if runs else [f"--data={self.pictures}"])]
        words += [f"--time={time}", f"--outdir={self._runs}", *([] if device == "auto" else [f"--device={device}"])]
        with self._output.open("wb") as output:
            process = subprocess.Popen(
                [*_STEADYGAN, *words],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
                start_new_session=True,  # the studio's Ctrl-C must not reach it; the next line is that for Windows
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        threading.Thread(target=process.wait, daemon=True).start()
        try:
            write_text(self._record, json.dumps({"pid": process.pid, "words": words, "stopped": False}))
        except SteadyGANError:
            process.terminate()  # nothing could find it again
            raise

    def stop(self) -> None:
        """Asks once: the trainer takes a second signal as an order to skip its save."""
        record, trainer = self._read_record(), self.trainer()
        if trainer and not record["stopped"]:
            with contextlib.suppress(psutil.NoSuchProcess):
                trainer.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM))
            write_text(self._record, json.dumps(record | {"stopped": True}))

    def status(self) -> dict[str, Any]:
        is_running = self.trainer() is not None  # first, so that the output of one that has ended is whole
        record, output, progress, grid = self._read_record(), _end_of(self._output), self._progress(), self.grid()
        pictures = sorted(self._listed(), key=lambda entry: -entry.stat().st_mtime_ns)
        error = re.search(r"^(Error: |Traceback ).*", output, re.MULTILINE | re.DOTALL)
        if is_running:
            state = "stopping" if record["stopped"] else "training"
        elif not record or record["stopped"]:
            state = "stopped" if record else "new"
        else:
            state = "failed" if error else "finished" if progress >= 1 else "interrupted"
        return {
            "state": state,
            "count": len(pictures),
            "pictures": [entry.name for entry in pictures[:_SHOWN_PICTURES]],
            "command": shell_line(["steadygan", *record["words"]]) if record else "",
            "output": output,
            "error": error[0] if error and state == "failed" else "",
            "progress": progress,
            "grid": grid and f"{grid.parent.name}/{grid.name}",
            "runs": [run.name.partition("-")[0] for run in self.runs()],
        }

    def _listed(self) -> list[os.DirEntry[str]]:
        if not self.pictures.is_dir():
            return []
        return [each for each in os.scandir(self.pictures) if each.is_file() and not each.name.startswith(".")]

    def _read_record(self) -> dict[str, Any]:
        return dict(json.loads(self._record.read_bytes())) if self._record.exists() else {}

    def _progress(self) -> float:
        """Of the newest run, from 0 to 1."""
        with contextlib.suppress(IndexError, KeyError, ValueError, ZeroDivisionError):
            run = numbered_folders(self._runs)[-1]
            tick = json.loads(_end_of(run / STATS_FILE).split("\n")[-2])
            return float(min(tick["Progress/kimg"]["mean"] / read_options(run)["settings"]["training.kimg"], 1))
        return 0.0


def _end_of(path: Path) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        start = file.seek(max(path.stat().st_size - _SHOWN_BYTES, 0))
        text = file.read().decode(errors="replace")
    return text.partition("\n")[2] if start else text


class Projects:
    """Numbered from 1. The one after the last is empty, and gets its folder with its first picture."""

    def __init__(self, home: Path, device: str, features: str | None) -> None:
        self.home, self._device, self._features = home, device, features
        self._studios: dict[Path, Studio] = {}
        self._changing, self._closing = threading.Lock(), contextlib.ExitStack()

    def numbers(self) -> list[int]:
        names = (re.fullmatch(r"project-([0-9]{3,6})", path.name) for path in self.home.iterdir())
        return sorted(int(name[1]) for name in names if name)

    def at(self, number: int) -> Project:
        if number not in (*(numbers := self.numbers()), max(numbers, default=0) + 1):
            raise SteadyGANError(f"There is no project {number}.")
        return Project(self.home / f"project-{number:03d}")

    def training(self) -> list[int]:
        return [number for number in self.numbers() if self.at(number).trainer()]

    def status(self, asked: InProject) -> dict[str, Any]:
        return self.at(asked.project).status() | {"projects": self.numbers()}

    def add(self, asked: ProjectPicture, content: bytes) -> dict[str, bool]:
        with self._changing:
            return {"isNew": self._at_rest(asked.project).add(asked.name, content)}

    def discard(self, asked: ProjectPicture) -> None:
        with self._changing:
            remove(self._at_rest(asked.project).picture(asked.name))

    def start(self, asked: AskTraining) -> None:
        with self._changing:
            if busy := self.training():  # --time measures the machine, and plans with all of it
                raise SteadyGANError(f"Project {busy[0]} is training. Wait for it, or stop it.")
            self.at(asked.project).start(f"{asked.minutes:g}m", self._device)

    def stop(self, asked: InProject) -> None:
        with self._changing:
            self.at(asked.project).stop()

    def studio(self, name: str) -> Studio:
        """`name` is PROJECT-RUN. Each run has its own, since a network that has grown has another size."""
        number, _, run_number = name.partition("-")
        project = self.at(int(number))
        folder = project.folder / f"studio-{run_number}"
        if folder not in self._studios:
            run = next((run for run in project.runs() if run.name.partition("-")[0] == run_number), None)
            if run is None:
                raise SteadyGANError(f"Project {number} has no network {run_number} yet.")
            at_best = not (folder / WORK_FILE).exists() and not project.trainer() and Ranking(run).winner()
            networks = Networks(f"{run}{BEST}" if at_best else str(run), self._device)
            folder.mkdir(exist_ok=True)
            with contextlib.ExitStack() as stack:
                stack.enter_context(lock_folder(folder, writer="studio"))
                self._studios[folder] = studio = Studio(networks, folder, self._features)
                stack.callback(studio.close)
                self._closing.enter_context(stack.pop_all())
        return self._studios[folder]

    def close(self) -> None:
        self._closing.close()

    def _at_rest(self, number: int) -> Project:
        if (project := self.at(number)).trainer():
            raise SteadyGANError("These pictures are being trained on. Stop the run before you change them.")
        return project
