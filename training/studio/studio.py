"""What the page can ask for, without HTTP."""

import dataclasses
import functools
import hashlib
import itertools
import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dnnlib.errors import SteadyGANError
from dnnlib.images import save_png
from training.data.formats import BadPictureError
from training.inference.arrays import write_styles
from training.inference.canvas import output_shape
from training.inference.edit.directions import direction_between, find_directions
from training.inference.edit.pose import draw_poses, file_within, image_of, latent_sampler, picture_of, pose_of
from training.inference.edit.spec import PictureSpec
from training.inference.edit.work import Projection, RenderedFilm, TimelineSpec, Work, write_work
from training.inference.labels import class_label
from training.inference.project.options import SEED
from training.inference.project.search import Search, Start
from training.inference.project.targets import fitted_target
from training.inference.sampling import required, sampling_options, to_canvas, to_images
from training.inference.video.encode import check_video, fastest_rate, write_video
from training.inference.video.film import Film
from training.inference.video.keyframes import keyframes_of, through_keyframes
from training.networks.interfaces import StyleSampler
from training.networks.pretrained.perceptual import load_perceptual
from training.studio import trash
from training.studio.commands import command_for, picture_command
from training.studio.jobs import Job
from training.studio.live.performance import Moment
from training.studio.live.recording import read_moments, sound_of
from training.studio.messages import AskDirections, AskFilm, AskFrame, AskProjection, AskRecordedFilm, Sync
from training.studio.networks import Networks
from training.studio.workspace import Workspace


class Studio:
    def __init__(self, networks: Networks, folder: Path, features: str | None = None) -> None:
        self.networks, self.space = networks, Workspace(folder, networks)
        self.job: Job | None = None
        self._job_numbers, self._starting = itertools.count(1), threading.Lock()
        self._perceptual = functools.cache(lambda: load_perceptual(features, networks.first.device))
        self._previewed = functools.lru_cache(1)(self._film)

    def about(self) -> dict[str, Any]:
        """`id` tells the browser whose unsaved work it holds."""
        return self.networks.features() | {"id": hashlib.sha256(bytes(self.space.folder)).hexdigest()[:16]}

    def sync(self, asked: Sync) -> dict[str, Any]:
        """Saves the page's work unless that has missed a change, and tells it what is new."""
        mine = asked.work
        saved = mine is not None and self.space.change(
            lambda work: vars(mine) | {"live": mine.live or work.live}, asked.revision
        )
        job = self.job and self.job.status()  # before the work, which has its result by the time that it is done
        revision, work = self.space.current
        return {
            "saved": saved,
            "revision": revision,
            "work": None if revision == asked.revision else dataclasses.asdict(work),
            "directions": [{"name": name, "file": file} for name, file in self.space.file_of.items()],
            "snapshots": self.networks.snapshots(),
            "newest": self.networks.newest(),
            "job": job,
        }

    def picture(self, snapshot: str | None, spec: PictureSpec, in_full: bool = False) -> tuple[np.ndarray, str]:
        """Its pixels, and its command."""
        self.check_known(spec)
        image = image_of(self.networks.at(snapshot), spec, self.space.directions, self.space.folder)
        pixels = next(to_canvas(image, spec.size)) if in_full else _for_screen(image, spec.size)
        return pixels, picture_command(self.networks, snapshot, self.space, spec)

    def frame(self, asked: AskFrame) -> np.ndarray:
        film = self._previewed(asked.snapshot, asked.timeline)
        return _for_screen(draw_poses(film.G, [film.pose(asked.frame % len(film), 0)]), film.canvas)

    def live_frame(self, moment: Moment) -> np.ndarray:
        return _for_screen(self._image_at(moment), moment.parts[0].picture.size)

    def add_directions(self, asked: AskDirections) -> None:
        G = required(StyleSampler, self.networks.at(asked.snapshot), "A direction")
        space, snapshot = self.space, self.networks.named(asked.snapshot)
        if asked.method != "sets":
            names = (asked.method + (str(number) if number > 1 else "") for number in itertools.count(1))
            name = next(name for name in names if not any(each.startswith(f"{name}-") for each in space.directions))
            space.add_directions(asked.method, find_directions(G, asked.method, name=name), snapshot)
            return
        if not asked.start or not asked.end:
            raise SteadyGANError("Mark at least one favourite that lacks the feature, and one that has it.")
        self.check_known(*asked.start, *asked.end)
        start, end = (
            torch.stack([pose_of(G, spec, space.directions, space.folder).point for spec in specs])
            for specs in (asked.start, asked.end)
        )
        space.add_directions("direction", direction_between(G, start, end, name=asked.name), snapshot)

    def project(self, asked: AskProjection, upload: bytes) -> None:
        G, space = required(StyleSampler, self.networks.at(asked.snapshot), "A projection"), self.space
        self.check_known(PictureSpec(label=asked.label))
        label = None if asked.label is None else class_label(G, asked.label)
        try:
            target = fitted_target(upload, G.shape)
        except BadPictureError as error:
            raise SteadyGANError(f"Cannot read {asked.name}: {error}.") from None

        def work(job: Job) -> str:
            search = Search(G, self._perceptual(), Start.measure(G, label), asked.space, asked.steps, SEED)
            for ws in job.counted(search.path(to_images(np.stack([target]), G.device))):
                job.preview = functools.partial(lambda ws: np.hstack([target, picture_of(G, ws)]), ws[0])
            stem = space.unused("photo")
            found = Projection(asked.name, f"{stem}.npz", f"{stem}.png", self.networks.named(asked.snapshot))
            save_png(target, space.folder / found.target)
            write_styles(space.folder / found.styles, ws, [asked.name])
            space.change(lambda work: {"projections": (*work.projections, found)})
            return found.styles

        self._start("projection", asked.steps + 1, work, asked.snapshot)

    def render(self, asked: AskFilm) -> None:
        film, space = self._film(asked.snapshot, asked.timeline), self.space
        _check_film(asked.suffix, len(film), film.size, asked.timeline.fps)

        def work(job: Job) -> str:
            stem = space.unused("film")
            name, keyframes = f"{stem}.{asked.suffix}", space.folder / f"{stem}.json"
            write_video(space.folder / name, job.counted(film), len(film), asked.timeline.fps)
            space.keep(snapshot := self.networks.named(asked.snapshot))
            # The timeline will change, so the command reads a copy.
            edits = (edit for each in asked.timeline.keyframes for edit in each.picture.edits)
            files = tuple(dict.fromkeys(space.file_of[edit.direction] for edit in edits))
            source = self.networks.source_at(snapshot)
            write_work(keyframes, Work(network=source, timeline=asked.timeline, directions=files))
            command = command_for("video", self.networks, snapshot, f"--keyframes={keyframes}", f"--output=out/{name}")
            space.change(lambda work: {"films": (*work.films, RenderedFilm(name, command, snapshot))})
            return name

        self._start("film", len(film), work, asked.snapshot)

    def render_recording(self, asked: AskRecordedFilm) -> None:
        """Every frame, also those that the live picture skipped."""
        space, G = self.space, self.networks.first
        shape = output_shape(G, sampling_options(G, asked.size, fit=asked.fit))
        recording = next((each for each in space.work.recordings if each.file == asked.recording), None)
        if recording is None:
            raise SteadyGANError(f"The studio has no recording {asked.recording!r:.80}.")
        path = file_within(space.folder, recording.file)
        if not (count := sum(1 for _ in read_moments(path))):
            raise SteadyGANError(f"{recording.file} holds no frame.")
        _check_film(asked.suffix, count, (shape.width, shape.height), recording.fps)
        sound = sound_of(path) if sound_of(path).is_file() and asked.suffix in ("mp4", "mov") else None

        def work(job: Job) -> str:
            name = f"{space.unused('film')}.{asked.suffix}"
            moments = (moment.on_canvas(asked.size, asked.fit) for moment in job.counted(read_moments(path)))
            frames = (next(to_canvas(self._image_at(each), asked.size)) for each in moments)
            write_video(space.folder / name, frames, count, recording.fps, sound)
            space.change(lambda work: {"films": (*work.films, RenderedFilm(name, ""))})
            return name

        self._start("film", count, work, None)

    def empty_trash(self) -> None:
        with self._starting:
            self._check_idle()  # a job may need what would go
            trash.empty(self.space)
            self._previewed.cache_clear()  # names may be given anew

    def file(self, name: str) -> Path:
        work = self.space.work
        if name not in (*(film.file for film in work.films), *(each.target for each in work.projections)):
            raise SteadyGANError(f"{name!r:.80} is none of the studio's films and photographs.")
        return file_within(self.space.folder, name)

    def cancel(self) -> None:
        if not self.job:
            raise SteadyGANError("There is nothing to cancel.")
        self.job.cancel()

    def close(self) -> None:
        if self.job:
            self.job.cancel()
            self.job.wait()

    def _start(self, kind: str, total: int, work: Callable[[Job], str], snapshot: str | None) -> None:
        with self._starting:
            self._check_idle()
            self._held = self.networks.load(snapshot)  # the trainer may remove it before the job keeps a copy
            self.job = Job(next(self._job_numbers), kind, total, work)

    def _check_idle(self) -> None:
        if self.job and self.job.is_running:
            raise SteadyGANError(f"The studio is busy with a {self.job.status()['kind']}. Wait, or cancel it.")

    def _film(self, snapshot: str | None, spec: TimelineSpec) -> Film:
        self.check_known(*(keyframe.picture for keyframe in spec.keyframes))
        G = latent_sampler(self.networks.at(snapshot))
        return through_keyframes(G, *keyframes_of(G, spec, self.space.directions, self.space.folder), spec.easing)

    def _image_at(self, moment: Moment) -> torch.Tensor:
        """[1, C, H, W]. Pictures blend as keyframes do. Two generators have nothing in between, so they dissolve."""
        weights: dict[str, float] = defaultdict(float)
        for part in moment.parts:
            weights[part.snapshot] += part.weight
        images = [weight * self._blend(moment, name) for name, weight in weights.items()]
        return torch.stack(images).sum(0) / sum(weights.values())

    def _blend(self, moment: Moment, snapshot: str) -> torch.Tensor:
        G = latent_sampler(self.networks.at(snapshot))
        pose, *others = (pose_of(G, part.picture, self.space.directions, self.space.folder) for part in moment.parts)
        total = moment.parts[0].weight
        for other, part in zip(others, moment.parts[1:], strict=True):
            total += part.weight
            pose = through_keyframes(G, [pose, other], [1, 1], "linear").pose(part.weight / total, 0)
        return draw_poses(G, [pose])

    def check_known(self, *specs: PictureSpec) -> None:
        """A page names only files that the studio made."""
        projections = {None, *(each.styles for each in self.space.work.projections)}
        for spec in specs:
            if spec.projection not in projections:
                raise SteadyGANError(f"The studio has made no projection {spec.projection!r:.80}.")
            if spec.label is not None and not self.networks.is_label(spec.label):
                raise SteadyGANError(f"This network has no class {spec.label!r:.80}, and that is no list of numbers.")


def _for_screen(image: torch.Tensor, size: tuple[int, int] | None) -> np.ndarray:
    """[1, C, H, W] to uint8 [H, W, C] of the canvas's shape. The browser does any enlarging."""
    if size:
        scale = min(1, image.shape[3] / size[0], image.shape[2] / size[1])
        size = max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)
    return next(to_canvas(image, size))


def _check_film(suffix: str, count: int, size: tuple[int, int], fps: float) -> None:
    check_video(path := Path(f"film.{suffix}"), count, *size)
    if fps > fastest_rate(path):
        raise SteadyGANError(
            f"A {suffix} file plays at most {fastest_rate(path)} frames a second. Choose another format."
        )
