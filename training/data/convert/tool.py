"""The dataset tool: from any source to a data set of one size. Whatever can be checked first, is."""

import contextlib
import functools
import hashlib
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from dnnlib.errors import SteadyGANError, describe_os_error
from dnnlib.files import scratch_folder
from dnnlib.log import warn
from training.data.convert.destination import AddFile, Destination, encode_plain_png, format_manifest
from training.data.convert.options import ConvertOptions
from training.data.convert.report import Report, describe_contents, warn_of
from training.data.convert.sources import Source
from training.data.convert.survey import Survey, open_source
from training.data.decode import decode, to_array
from training.data.formats import MAX_PIXELS, BadPictureError, Item, Result, attempt, decode_plain_png
from training.data.geometry import Fit, Size, apply_fit, canvas_size, plan_fit
from training.data.inspection import describe_sizes, suitable_size, warn_of_losses
from training.data.levels import Range
from training.data.listing import MANIFEST, user_path
from training.data.shape import DataShape, is_trainable_size, nearest_trainable_size
from training.data.wording import counted, held_warnings, listed, with_progress

_DECODED_OVER_TARGET = 2  # a JPEG is decoded at a reduced size only if that leaves twice the target
_BLANK_LEVELS = 4
_PIXELS_WORTH_A_THREAD = 96 * 96  # below this, threads only queue for the interpreter lock
_BATCH_PIXELS, _BATCH_TASKS = 1_000_000, 64  # handing over small pictures one by one costs a tenth more
_PIXELS_IN_FLIGHT = 400_000_000  # bounds the memory, however many threads there are


def convert(options: ConvertOptions) -> Report:
    """On failure the destination stays as it was."""
    path = user_path(options.source)
    try:
        if not path.exists():
            raise SteadyGANError(f"The source {path} does not exist. Check --source.")
        destination = Destination(user_path(options.dest), path, options.force)
        with scratch_folder(destination.home) as scratch:
            with held_warnings() as warnings:
                conversion = Conversion(options, open_source(path, destination.path, scratch))
            with destination.writer(scratch) as add:
                return conversion.write(add, warnings)
    except MemoryError:
        raise SteadyGANError("Out of memory. Lower --resolution or --workers.") from None
    except OSError as error:
        raise SteadyGANError(f"Cannot write {options.dest}: {describe_os_error(error)}") from None


class Conversion(Survey):
    """Making one decides everything, and warns of what it guesses or will lose."""

    options: ConvertOptions

    def __init__(self, options: ConvertOptions, source: Source) -> None:
        super().__init__(source, options)
        if not self.headers:
            self._check_bad(any_left=False)
            raise SteadyGANError(f"There are no pictures in {options.source}.")
        target = self._target_size()
        plan = functools.cache(lambda size: plan_fit(size, target, options.transform))
        self.fits: dict[int, Fit] = {i: fit for i, header in self.headers.items() if (fit := plan(header[:2]))}
        if not self.fits:
            raise SteadyGANError(
                f"Every picture is too small or too flat for center-crop-wide at {target[0]}x{target[1]}. "
                f"Lower --resolution, or run:\n  {options.command(transform='pad', resolution=(target[0],) * 2)}"
            )
        self.canvas = canvas_size(target, options.transform)
        self._labels = self.read_labels(list(self.fits))
        headers = {index: self.headers[index] for index in self.fits}
        self.scale = source.choose_scale(headers, Range(*options.range) if options.range else None)
        alpha_advice = None if self.channels == 4 or options.background else source.alpha_advice
        warn_of_losses(self._names(headers), list(headers.values()), alpha_advice)
        too_small = (index for index in self.headers if index not in self.fits)
        warn_of(self._names(too_small), "left out, as too small or too flat for center-crop-wide")
        enlarged = (index for index, fit in self.fits.items() if fit.shrinkage < 1)
        warn_of(self._names(enlarged), "enlarged, which blurs; a lower --resolution avoids it")
        stretched = (index for index, fit in self.fits.items() if fit.stretched)
        warn_of(self._names(stretched), "stretched; --transform=center-crop or --transform=pad avoids it")

    def write(self, add: AddFile, early_warnings: list[str]) -> Report:
        for text in early_warnings:
            warn(text)
        with held_warnings() as warnings:
            members = self._write_pictures(add)
            places = [place for place, index in enumerate(self.fits) if index in members]
            labels = self._labels.select(places) if self._labels else None
            names = self.source.source_names(list(members))
            add(MANIFEST, format_manifest(list(members.values()), labels, self.channels, names))
            shape = DataShape(*self.canvas, self.channels, *((labels.dim, labels.class_names) if labels else ()))
            summary = describe_contents(len(members), shape, labels.values if labels else None, self.source.ignored)
        for text in warnings:
            warn(text)
        return Report(len(members), labels is not None, summary, early_warnings + warnings)

    def _write_pictures(self, add: AddFile) -> dict[int, str]:
        """The name in the data set of each picture that was written."""
        names, members, blank, duplicates = self.source.names, {}, [], []
        first_with: dict[bytes, int] = {}
        tasks = zip(self.fits, self.source.contents(list(self.fits)), strict=True)
        results = map_in_order(self._render, tasks, lambda task: self._pixels(task[0]), self._workers())
        with contextlib.closing(results):
            for index, result in zip(self.fits, with_progress("Converting", results, len(self.fits)), strict=True):
                if isinstance(result, BadPictureError):
                    self.bad[index] = result
                elif self.options.skip_bad or not self.bad:  # else go on only to name every bad picture
                    members[index] = f"{index // 1000:05d}/img{index:08d}.png"
                    add(members[index], data := encode_plain_png(result))
                    if result.max() - result.min() <= _BLANK_LEVELS:
                        blank.append(names[index])
                    if (first := first_with.setdefault(hashlib.sha256(data).digest(), index)) != index:
                        duplicates.append(f"{names[index]} = {names[first]}")
        self._check_bad(any_left=any(index not in self.bad for index in self.fits))
        warn_of(blank, "kept, though blank or nearly so")
        warn_of(duplicates, "kept, though an exact duplicate")
        return members

    def _names(self, indices: Iterable[int]) -> list[str]:
        return [self.source.names[index] for index in indices]

    def _render(self, task: tuple[int, bytes | BadPictureError]) -> np.ndarray | BadPictureError:
        return attempt(functools.partial(self._fitted, self.fits[task[0]]), task[1])

    def _fitted(self, fit: Fit, content: bytes) -> np.ndarray:
        if fit.crop[2:] == fit.size == fit.canvas:
            pixels = decode_plain_png(content, fit.size[1], fit.size[0], self.channels)
            if pixels is not None:
                return pixels
        decoded = decode(content, self.channels, self.background, fit.shrinkage / _DECODED_OVER_TARGET, self.scale)
        border = (*self.background, 0) if self.options.transform == "pad" else (0, 0, 0, 255)
        return to_array(apply_fit(decoded, fit, self.options.resize_filter or "lanczos", border))

    def _check_bad(self, any_left: bool) -> None:
        causes = [f"{self.source.names[index]}: {self.bad[index]}" for index in sorted(self.bad)]
        if causes and not (self.options.skip_bad and any_left):
            fix = f"Replace or remove them, or leave them out:\n  {self.options.command(skip_bad=True)}"
            raise SteadyGANError(
                f"{counted(len(causes), 'picture')} cannot be read:{listed(causes)}\n"
                + (fix if any_left else "That leaves none to convert.")
            )
        warn_of(causes, "left out, as unreadable", most=len(causes))

    def _target_size(self) -> Size:
        options = self.options
        sizes = [header[:2] for header in self.headers.values()]
        targets = {(options.size[0] or width, options.size[1] or height) for width, height in sizes}
        if len(targets) > 1:
            raise SteadyGANError(
                f"The pictures differ in size:{describe_sizes(self._names(self.headers), sizes)}\nFor one size, run:"
                f"\n  {options.command(transform='center-crop', resolution=suitable_size(sizes))}"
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

    def _pixels(self, index: int) -> int:
        return self.headers[index].width * self.headers[index].height + self.canvas[0] * self.canvas[1]

    def _workers(self) -> int:
        small = sum(map(self._pixels, self.fits)) < _PIXELS_WORTH_A_THREAD * len(self.fits)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return self.options.workers or (1 if small else min(cores, 16))


def map_in_order(
    work: Callable[[Item], Result], tasks: Iterable[Item], pixels: Callable[[Item], int], workers: int
) -> Generator[Result, None, None]:
    """Takes from `tasks` only a little ahead of the results."""
    if workers == 1:
        yield from map(work, tasks)
        return
    pending: deque[tuple[Future[list[Result]], int]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for batch, size in _batches(tasks, pixels):
            while pending and (
                len(pending) >= 3 * workers or size + sum(held for _, held in pending) > _PIXELS_IN_FLIGHT
            ):
                yield from pending.popleft()[0].result()
            pending.append((pool.submit(list, map(work, batch)), size))
        while pending:
            yield from pending.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(tasks: Iterable[Item], pixels: Callable[[Item], int]) -> Iterator[tuple[list[Item], int]]:
    batch, size = [], 0
    for task in tasks:
        batch.append(task)
        size += pixels(task)
        if size >= _BATCH_PIXELS or len(batch) == _BATCH_TASKS:
            yield batch, size
            batch, size = [], 0
    if batch:
        yield batch, size
