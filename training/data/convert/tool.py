"""The dataset tool: from any source to a data set of one size. Whatever can be checked first, is."""

import contextlib
import functools
import hashlib
import itertools
import math
import os
from collections import Counter
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from dnnlib.errors import SteadyGANError
from dnnlib.files import scratch_folder
from training.data.colour import with_channels
from training.data.convert.destination import AddFile, Destination, encode_plain_png, format_manifest, reporting_failure
from training.data.convert.films import frames_of, worth_keeping
from training.data.convert.options import ConvertOptions
from training.data.convert.report import Report, describe_contents, describe_counts, describe_fitting, warn_of
from training.data.convert.sources import Source
from training.data.convert.survey import Survey, open_source
from training.data.convert.threads import map_in_order
from training.data.decode import Decoded, decode, to_array
from training.data.formats import MAX_PIXELS, BadPictureError, attempt, decode_plain_png
from training.data.geometry import Fit, Size, apply_fit, canvas_size, plan_fit
from training.data.inspection import describe_sizes, suitable_size, warn_of_losses
from training.data.labels import Labels
from training.data.levels import Range
from training.data.listing import MANIFEST, user_path
from training.data.shape import DataShape, is_trainable_size, nearest_trainable_size
from training.data.wording import collected_warnings, with_progress

_DECODED_OVER_TARGET = 2  # a JPEG or a film is decoded at a reduced size only if that leaves twice the target
_BLANK_LEVELS = 4
_PIXELS_WORTH_A_THREAD = 96 * 96  # below this, threads only queue for the interpreter lock


class _Task(NamedTuple):
    origin: int  # the index of the picture or the film in the source
    frame: int | None
    fit: Fit
    content: bytes | Image.Image | BadPictureError


def convert(options: ConvertOptions) -> Report:
    """On failure the destination stays as it was."""
    path = user_path(options.source)
    with reporting_failure(options.dest), collected_warnings(show=True) as warnings:
        if not path.exists():
            raise SteadyGANError(f"The source {path} does not exist. Check --source.")
        destination = Destination(user_path(options.dest), path, options.force)
        with scratch_folder(destination.home) as scratch:
            conversion = Conversion(options, open_source(path, destination.path, scratch, options))
            with destination.writer(scratch) as add:
                summary = conversion.write(add)
    return Report(conversion.labels is not None, summary, warnings)


class Conversion(Survey):
    """Making one decides everything, and warns of what it guesses or will lose."""

    options: ConvertOptions

    def __init__(self, options: ConvertOptions, source: Source) -> None:
        super().__init__(source, options)
        self.target = target = self._target_size()
        plan = functools.cache(lambda size: plan_fit(size, target, options.transform, self.zoom))
        self.fits: dict[int, Fit] = {i: fit for i, header in self.headers.items() if (fit := plan(header[:2]))}
        if not self.fits:
            raise SteadyGANError(
                f"Every picture is too small or too flat for center-crop-wide at {target[0]}x{target[1]}. "
                f"Lower --resolution, or run:\n  {options.command(transform='pad', resolution=(target[0],) * 2)}"
            )
        self.canvas = canvas_size(target, options.transform)
        self._filter = options.resize_filter or ("nearest" if self.zoom else "lanczos")
        self._left_out: Counter[str] = Counter()
        self.labels = self.read_labels(list(self.fits))
        headers = {index: self.headers[index] for index in self.fits}
        self.scale = source.choose_scale(headers, Range(*options.range) if options.range else None)
        alpha_advice = None if self.channels == 4 or options.background else source.alpha_advice
        behind = {255: "white", 128: "grey, since some artwork is light", 0: "black, since the artwork is light"}
        warn_of_losses(self.names(headers), list(headers.values()), alpha_advice, behind.get(self.background[0], ""))
        too_small = self.names(index for index in self.headers if index not in self.fits)
        self._left_out["too small"] = len(too_small)
        warn_of(too_small, "left out, as too small or too flat for center-crop-wide")
        enlarged = (index for index, fit in self.fits.items() if fit.shrinkage < 1 and self._filter != "nearest")
        warn_of(self.names(enlarged), "enlarged, which blurs; a lower --resolution avoids it")

    def write(self, add: AddFile) -> list[str]:
        """Gives the summary."""
        members, origins, frames = zip(*self._write_pictures(add), strict=True)
        labels = self.labels and self.labels.select(np.searchsorted(list(self.fits), origins).tolist())
        known = self.source.original_names
        names = known and [_frame_name(known[origin], frame) for origin, frame in zip(origins, frames, strict=True)]
        add(MANIFEST, format_manifest(members, labels, self.channels, names, self.options.pair_by_position))
        return self._summary(origins, labels)

    def _write_pictures(self, add: AddFile) -> list[tuple[str, int, int | None]]:
        """Of each picture that was written: its name in the data set, its index in the source, and its frame."""
        written, blank, duplicates, blank_levels = [], [], [], set[int]()
        first_with: dict[bytes, str] = {}
        number, total = -1, sum(map(self.picture_count, self.fits))
        tasks = self._tasks()
        results = map_in_order(self._render, itertools.islice(tasks, self.options.max_images), _pixels, self._workers())
        with contextlib.closing(tasks), contextlib.closing(results):
            for index, frame, pixels in with_progress("Converting", results, total):
                number = max(number + 1, index)  # a skipped picture leaves a gap
                if isinstance(pixels, BadPictureError):
                    self.bad[index] = pixels
                elif self.options.skip_bad or not self.bad:  # else go on only to name every bad picture
                    written.append((f"{number // 1000:05d}/img{number:08d}.png", index, frame))
                    add(written[-1][0], data := encode_plain_png(pixels))
                    name = _frame_name(self.source.names[index], frame)
                    if pixels.max() - pixels.min() <= _BLANK_LEVELS:
                        blank.append(name)
                        blank_levels.add(int(pixels.max()))
                    if (first := first_with.setdefault(hashlib.sha256(data).digest(), name)) != name:
                        duplicates.append(f"{name} = {first}")
        self._check_bad(any_written=bool(written))
        if self.options.refuse_blank and len(blank) == len(written) and np.ptp(list(blank_levels)) <= _BLANK_LEVELS:
            raise SteadyGANError(
                "Every picture comes out blank, so there is nothing to learn. If the pictures are not blank, "
                "give another --background, --range or --transform."
            )
        warn_of(blank, "kept, though blank or nearly so")
        warn_of(duplicates, "kept, though an exact duplicate")
        return written

    def _tasks(self) -> Generator[_Task, None, None]:
        stills = self.source.contents([index for index in self.fits if index not in self.source.films])
        for index, fit in self.fits.items():
            if index not in self.source.films:
                yield _Task(index, None, fit, next(stills))
                continue
            film, reduction = self.source.films[index], max(1, fit.shrinkage / _DECODED_OVER_TARGET)
            size = math.ceil(film.size[0] / reduction), math.ceil(film.size[1] / reduction)
            fit = plan_fit(size, self.target, self.options.transform) or fit
            frames = frames_of(film, self.source.names[index], self.film_rate, size)
            try:
                for at, frame in worth_keeping(frames, fit.crop, self._left_out):
                    yield _Task(index, at, fit, frame)
            except BadPictureError as error:
                yield _Task(index, None, fit, error)

    def _render(self, task: _Task) -> tuple[int, int | None, np.ndarray | BadPictureError]:
        return task.origin, task.frame, attempt(functools.partial(self._fitted, task.fit), task.content)

    def _fitted(self, fit: Fit, content: bytes | Image.Image) -> np.ndarray:
        if isinstance(content, Image.Image):
            decoded = Decoded(with_channels(content, self.channels, self.background))
        elif fit.crop[2:] == fit.size == fit.canvas and (
            (pixels := decode_plain_png(content, fit.size[1], fit.size[0], self.channels)) is not None
        ):
            return pixels
        else:
            decoded = decode(content, self.channels, self.background, fit.shrinkage / _DECODED_OVER_TARGET, self.scale)
        border = (*self.background, 0) if self.options.transform == "pad" else (0, 0, 0, 255)
        return to_array(apply_fit(decoded, fit, self._filter, border))

    def _check_bad(self, any_written: bool) -> None:
        if self.bad and self.fits.keys() <= self.bad.keys() and not any_written:
            raise SteadyGANError(f"{self.describe_bad()}\nThat leaves none to convert.")
        if self.bad and not self.options.skip_bad:
            fix = f"Replace or remove them, or leave them out:\n  {self.options.command(skip_bad=True)}"
            raise SteadyGANError(f"{self.describe_bad()}\n{fix}")
        warn_of(self.causes_of_bad(), "left out, as unreadable", most=len(self.bad))
        self._left_out["unreadable"] = len(self.bad)
        if not any_written:
            raise SteadyGANError(f"Every frame of {self.options.source} is blank, so there is nothing to convert.")

    def _summary(self, origins: Sequence[int], labels: Labels | None) -> list[str]:
        losses = [self.fits[index].loss(self.headers[index][:2], self.options.transform) for index in origins]
        lines = [describe_counts(len(origins), +self._left_out)]
        if films := self.source.films.values():
            length = f"{sum(film.seconds for film in films):,.1f} s"
            lines.append(f"Films:    {len(films):,}, of {length} in all, at up to {self.film_rate:.3g} frames a second")
        lines.append(describe_fitting(self.options.transform, losses))
        if self.zoom:
            lines.append("          as pixel art, without smoothing; --resize-filter=lanczos smooths")
        shape = DataShape(*self.canvas, self.channels, *((labels.dim, labels.class_names) if labels else ()))
        return lines + describe_contents(len(origins), shape, labels.values if labels else None, self.source.ignored)

    def _target_size(self) -> Size:
        options = self.options
        sizes = [header[:2] for header in self.headers.values()]
        targets = {(options.size[0] or width, options.size[1] or height) for width, height in sizes}
        if len(targets) > 1:
            raise SteadyGANError(
                f"The pictures differ in size:{describe_sizes(self.names(self.headers), sizes)}\nFor one size, run:"
                f"\n  {options.command(transform=options.transform or 'center-crop', resolution=suitable_size(sizes))}"
            )
        (target,) = targets
        canvas = canvas_size(target, options.transform)
        if canvas[0] * canvas[1] > MAX_PIXELS:
            raise SteadyGANError(f"{canvas[0]}x{canvas[1]} is over the limit of {MAX_PIXELS:,} pixels.")
        if not is_trainable_size(*canvas):
            width, height = nearest_trainable_size(*canvas)
            band = min(max(1, round(height * target[1] / canvas[1])), height)
            transform = options.transform or "center-crop"
            if not any(plan_fit(size, (width, band), transform) for size in sizes):
                transform, band = "pad", height
            command = options.command(transform=transform, resolution=(width, band))
            raise SteadyGANError(
                f"The trainer cannot take {canvas[0]}x{canvas[1]} pictures. "
                f"The nearest size that it can take is {width}x{height}:\n  {command}"
            )
        return target

    def _workers(self) -> int:
        pixels = sum(math.prod(self.headers[index][:2]) + math.prod(self.canvas) for index in self.fits)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return self.options.workers or (1 if pixels < _PIXELS_WORTH_A_THREAD * len(self.fits) else min(cores, 16))


def _pixels(task: _Task) -> int:
    """About how many are in memory while it is rendered."""
    left, top, width, height = task.fit.crop
    return (width + 2 * left) * (height + 2 * top) + math.prod(task.fit.canvas)


def _frame_name(name: str, frame: int | None) -> str:
    return name if frame is None else f"{name}/{frame:06d}"
