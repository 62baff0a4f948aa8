"""The dataset tool: from any source to a data set of one size. Whatever can be checked first, is."""

import contextlib
import functools
import hashlib
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from dnnlib.errors import SteadyGANError, describe_os_error
from dnnlib.files import scratch_folder
from training.data.archives import Zip, is_npz, is_zip, starts_with
from training.data.colour import WHITE, Colour
from training.data.containers import Container, Folder
from training.data.convert import arrays, downloads, sources
from training.data.convert.destination import AddFile, Destination, encode_plain_png, format_manifest
from training.data.convert.options import ConvertOptions, parse_colour
from training.data.convert.report import Report
from training.data.convert.sources import Source
from training.data.decode import Header, channels_needed, decode, to_array
from training.data.formats import MAX_PIXELS, BadPictureError, Item, Result, attempt, decode_plain_png
from training.data.geometry import Fit, Size, apply_fit, canvas_size, plan_fit
from training.data.labels import Labels
from training.data.listing import MANIFEST, user_path
from training.data.shape import DataShape, is_trainable_size, nearest_trainable_size
from training.data.survey import describe_bad, describe_losses, describe_sizes, suitable_size
from training.data.wording import counted, listed, with_progress

_DECODED_OVER_TARGET = 2  # a JPEG is decoded at a reduced size only if that leaves twice the target
_BLANK_LEVELS = 4
_PIXELS_WORTH_A_THREAD = 96 * 96  # below this, threads only queue for the interpreter lock
_BATCH_PIXELS, _BATCH_TASKS = 1_000_000, 64  # handing over small pictures one by one costs a tenth more
_PIXELS_IN_FLIGHT = 400_000_000  # bounds the memory, however many threads there are


def convert(options: ConvertOptions, say: Callable[[str], None] | None = None) -> Report:
    """`say` gets the warnings that are known before the work starts. On failure the destination stays as it was."""
    path = user_path(options.source)
    try:
        if not path.exists():
            raise SteadyGANError(f"The source {path} does not exist. Check --source.")
        destination = Destination(user_path(options.dest), path, options.force)
        with scratch_folder(destination.home) as scratch:
            conversion = Conversion(options, open_source(path, destination.path, scratch))
            report = conversion.early_report()
            if say is not None:
                for warning in report.early_warnings():
                    say(f"Warning: {warning}")
                report.forewarned = True
            with destination.writer(scratch) as add:
                conversion.write(add, report)
            return report
    except MemoryError:
        raise SteadyGANError("Out of memory. Lower --resolution or --workers.") from None
    except OSError as error:
        raise SteadyGANError(f"Cannot write {options.dest}: {describe_os_error(error)}") from None


def open_source(path: Path, destination: Path, scratch: Path) -> Source:
    """Recognised by content. `destination`, a resolved path, is never read. `scratch` outlives the source."""
    container: Container
    if path.is_dir():
        if (path / "data.mdb").is_file():
            return downloads.Lsun(path)
        container = Folder(path, leave_out=destination)
        if container.links_left_out and not destination.is_relative_to(path.resolve()):
            raise SteadyGANError(
                f"The source has links that lead into the destination:{listed(container.links_left_out)}\n"
                "Choose another --dest."
            )
        if files := downloads.parquet_files(container):
            return downloads.Parquet(files)
    elif not path.is_file():
        raise SteadyGANError(f"The source {path} is a pipe or a device. Save it as a file first.")
    elif starts_with(path, b"PAR1"):
        return downloads.Parquet([path])
    elif starts_with(path, arrays.NPY_START):
        return arrays.NumpyFile(path)
    elif sources.is_tar(path):
        container = sources.Tar(path, scratch / "unpacked")
    elif is_zip(path):
        container = Zip(path)
        if is_npz(container):
            return arrays.NumpyFile(path)
    elif downloads.is_idx(path):
        return downloads.read_idx(path)
    else:
        sources.check_packed_start(path)
        raise SteadyGANError(
            f"{path} is not a source that can be read. --source takes a folder of pictures, a zip, a tar (plain, "
            "gzip, bzip2 or xz), a .npy or .npz file, IDX images, a Parquet file or an LMDB folder."
        )
    is_cifar = any(name.endswith(downloads.CIFAR_BATCHES[0]) for name in container.names)
    return downloads.read_cifar(container) if is_cifar else sources.PictureFiles(container)


class Conversion:
    """Creating one reads headers and labels, and decides everything. Pictures go by their source index."""

    def __init__(self, options: ConvertOptions, source: Source) -> None:
        self.options, self.source = options, source
        self.background: Colour = parse_colour(options.background)
        self.bad: dict[int, BadPictureError] = {}
        self.headers = self._read_headers()
        self._check_bad(any_left=bool(self.headers))
        target = self._target_size()
        plan = functools.cache(lambda size: plan_fit(size, target, options.transform))
        self.fits: dict[int, Fit] = {i: fit for i, header in self.headers.items() if (fit := plan(header[:2]))}
        if not self.fits:
            raise SteadyGANError(
                f"Every picture is too small or too flat for center-crop-wide at {target[0]}x{target[1]}. "
                f"Lower --resolution, or run:\n  {options.command(transform='pad', height=target[0])}"
            )
        self.canvas = canvas_size(target, options.transform)
        self.channels = options.channels or self._natural_channels()
        self.labels = self._read_labels(list(self.fits))
        self.scale = source.choose_scale({index: self.headers[index] for index in self.fits}, options.range)

    def early_report(self) -> Report:
        """The report, as far as it is known without the pixels."""
        names, headers = [self.source.names[index] for index in self.fits], [self.headers[index] for index in self.fits]
        fits = list(zip(names, self.fits.values(), strict=True))
        alpha_advice = self.source.alpha_advice if self.channels != 4 and self.background == WHITE else None
        return Report(
            dest=Path(self.options.dest).expanduser(),
            shape=DataShape(*self.canvas, self.channels),
            ignored=self.source.ignored,
            too_small=[self.source.names[index] for index in self.headers if index not in self.fits],
            enlarged=[name for name, fit in fits if fit.shrinkage < 1],
            stretched=[name for name, fit in fits if fit.stretched],
            warnings=self.source.warnings + describe_losses(names, headers, alpha_advice),
        )

    def write(self, add: AddFile, report: Report) -> None:
        """Also completes the report."""
        names = self.source.names
        written: list[int] = []  # places in self.fits
        members: list[str] = []
        first_with: dict[bytes, int] = {}
        tasks = zip(self.fits, self.source.contents(list(self.fits)), strict=True)
        results = map_in_order(self._render, tasks, lambda task: self._pixels(task[0]), self._workers())
        with contextlib.closing(results):
            shown = with_progress("Converting", results, len(self.fits))
            for place, (index, result) in enumerate(zip(self.fits, shown, strict=True)):
                if isinstance(result, BadPictureError):
                    self.bad[index] = result
                elif self.options.skip_bad or not self.bad:  # else go on only to name every bad picture
                    written.append(place)
                    members.append(f"{index // 1000:05d}/img{index:08d}.png")
                    data = encode_plain_png(result)
                    add(members[-1], data)
                    if result.max() - result.min() <= _BLANK_LEVELS:
                        report.blank.append(names[index])
                    first = first_with.setdefault(hashlib.sha256(data).digest(), index)
                    if first != index:
                        report.duplicates.append((names[index], names[first]))
        self._check_bad(any_left=any(index not in self.bad for index in self.fits))
        labels = self.labels.select(written) if self.labels else None
        kept = [index for index in self.fits if index not in self.bad]
        add(MANIFEST, format_manifest(members, labels, self.channels, self.source.source_names(kept)))
        report.count, report.bad = len(written), self._bad_by_name()
        if labels:
            report.shape = DataShape(*self.canvas, self.channels, labels.dim, labels.class_names)
            report.labels = labels.values

    def _render(self, task: tuple[int, bytes | BadPictureError]) -> np.ndarray | BadPictureError:
        return attempt(functools.partial(self._fitted, self.fits[task[0]]), task[1])

    def _fitted(self, fit: Fit, content: bytes) -> np.ndarray:
        if fit.crop[2:] == fit.size == fit.canvas:
            pixels = decode_plain_png(content, fit.size[1], fit.size[0], self.channels)
            if pixels is not None:
                return pixels
        decoded = decode(content, self.channels, self.background, fit.shrinkage / _DECODED_OVER_TARGET, self.scale)
        border = (*self.background, 0) if self.options.transform == "pad" else (0, 0, 0, 255)
        return to_array(apply_fit(decoded, fit, self.options.resize_filter, border))

    def _read_headers(self) -> dict[int, Header]:
        if not self.source.names:
            raise SteadyGANError(f"There are no pictures in {self.options.source}. Check --source.")
        count = min(len(self.source.names), self.options.max_images or len(self.source.names))
        headers = {}
        for index, header in enumerate(with_progress("Checking", self.source.headers(count), count)):
            if isinstance(header, BadPictureError):
                self.bad[index] = header
            else:
                headers[index] = header
        if self.bad and not self.options.skip_bad:
            self._find_more_bad(list(headers))
        return headers

    def _find_more_bad(self, indices: list[int]) -> None:
        """Decodes the others, so that one run names all the files that need mending."""
        contents = with_progress("Looking for more bad files", self.source.contents(indices), len(indices))
        for index, content in zip(indices, contents, strict=True):
            result = attempt(functools.partial(decode, channels=4, may_reduce_by=8), content)
            if isinstance(result, BadPictureError):
                self.bad[index] = result

    def _check_bad(self, any_left: bool) -> None:
        if not self.bad or (self.options.skip_bad and any_left):
            return
        fix = f"Replace or remove them, or leave them out:\n  {self.options.command(skip_bad=True)}"
        raise SteadyGANError(
            f"{counted(len(self.bad), 'picture')} cannot be read:{describe_bad(self._bad_by_name())}\n"
            + (fix if any_left else "That leaves none to convert.")
        )

    def _bad_by_name(self) -> dict[str, BadPictureError]:
        return {self.source.names[index]: self.bad[index] for index in sorted(self.bad)}

    def _target_size(self) -> Size:
        options = self.options
        sizes = [header[:2] for header in self.headers.values()]
        targets = {(options.width or width, options.height or height) for width, height in sizes}
        if len(targets) > 1:
            width, height = suitable_size(sizes)
            names = [self.source.names[index] for index in self.headers]
            raise SteadyGANError(
                f"The pictures differ in size:{describe_sizes(names, sizes)}\nFor one size, run:"
                f"\n  {options.command(transform='center-crop', width=width, height=height)}"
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
            command = options.command(transform=transform, width=width, height=band)
            raise SteadyGANError(
                f"The trainer cannot take {canvas[0]}x{canvas[1]} pictures. "
                f"The nearest size that it can take is {width}x{height}:\n  {command}"
            )
        return target

    def _natural_channels(self) -> int:
        headers = {self.headers[index] for index in self.fits}
        if any(header.transparent for header in headers) and self.source.stated_channels() == 4:
            return 4
        if self.options.transform == "pad":  # the background shows there too
            headers = {header._replace(transparent=True) for header in headers}
        return channels_needed(list(headers), self.background)

    def _read_labels(self, indices: Sequence[int]) -> Labels | None:
        source, choice, column = self.source, self.options.labels, self.options.label_column
        if choice is not None and choice not in ("none", "folders"):
            path = user_path(choice)
            if path.suffix.lower() == ".npy" and column is None:
                return arrays.read_npy_labels(path, source, indices)
            return sources.read_label_file(path, column, source, indices)
        if column is not None and not (choice is None and source.has_columns):
            raise SteadyGANError(
                "--label-column needs --labels=FILE.csv, or a source with columns: Parquet, .npz, or a folder "
                "with a metadata.csv or a metadata.jsonl."
            )
        if choice == "folders":
            return sources.labels_from_folders([source.names[index] for index in indices], source.wrapper)
        return None if choice == "none" else source.labels(indices, column)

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
