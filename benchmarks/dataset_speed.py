"""Times the dataset tool on large photographs and on many small pictures, and our readers beside the libraries (Linux).

    python benchmarks/dataset_speed.py photos WORK [--other "python /path/to/another/dataset_tool.py"]
    python benchmarks/dataset_speed.py scaling WORK
    python benchmarks/dataset_speed.py readers WORK  (after scaling)

The inputs are made in the folder WORK on the first run, and kept.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from training.data.archives import Zip
from training.data.convert.destination import encode_plain_png
from training.data.decode import decode, to_array
from training.data.formats import decode_plain_png

ROOT = Path(__file__).resolve().parent.parent
OUR_TOOL = [sys.executable, str(ROOT / "dataset_tool.py"), "--force"]
OPEN_DATASET = "import sys; from training.data.dataset import open_dataset; open_dataset(sys.argv[1])"
PHOTOS, SMALL_COUNTS = 200, (20_000, 200_000)


def make_photos(folder: Path) -> None:
    """4000×3000, with detail at every scale and grain, so that the files are as large as a camera's."""
    random = np.random.default_rng(0)
    scene = random.normal(128, 3, (3000, 4000, 3)).astype(np.float32)
    for side, strength in ((6, 35), (24, 20), (100, 12), (400, 8), (1200, 5)):
        coarse = Image.fromarray(random.normal(128, strength, (side, side, 3)).clip(0, 255).astype(np.uint8))
        scene += np.asarray(coarse.resize((4000, 3000), Image.Resampling.BICUBIC), np.float32) - 128
    pixels = scene.clip(0, 255).astype(np.uint8)
    folder.mkdir(parents=True)
    for index in range(PHOTOS):
        Image.fromarray(np.roll(pixels, 13 * index, axis=0)).save(folder / f"{index:03d}.jpg", quality=92)


def make_small_pictures(folder: Path, count: int) -> None:
    """32×32 PNGs, with labels."""
    random = np.random.default_rng(0)
    labels = []
    for index in range(count):
        name = f"{index // 1000:03d}/{index:06d}.png"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 64, (32, 32, 3), np.uint8)).save(folder / name, compress_level=1)
        labels.append([name, index % 10])
    (folder / "dataset.json").write_text(json.dumps({"labels": labels}))


def measure(title: str, command: list[str], source: Path) -> None:
    for path in filter(Path.is_file, source.rglob("*") if source.is_dir() else [source]):
        with path.open("rb") as file:  # so that every job starts with its input in the page cache
            while file.read(1 << 20):
                pass
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {shlex.join(command)}")
    seconds, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{title:32} {seconds:6.1f} s {busy:6.1f} CPU s {usage.ru_maxrss / 1024:6.0f} MB", flush=True)


def time_reader(title: str, open_reader: Callable[[], Callable[[Any], object]], items: list[Any]) -> None:
    """What a forked loader worker spends on opening a reader, and on reading each item once."""
    if os.fork():
        os.wait()
        return
    memory, start = psutil.Process().memory_full_info().uss, time.process_time()
    read = open_reader()
    for item in items:
        read(item)
    rate, memory = len(items) / (time.process_time() - start), psutil.Process().memory_full_info().uss - memory
    print(f"{title:32} {rate:9,.0f} a CPU second {memory / 2**20:6.0f} MB", flush=True)
    os._exit(0)


def compare_readers(path: Path) -> None:
    ours, random = Zip(path), np.random.default_rng(0)
    members = random.permutation(len(ours.names)).tolist()
    time_reader("zip members, ours", lambda: ours.read, members)
    time_reader("zip members, zipfile", lambda: zipfile.ZipFile(path).read, [ours.names[at] for at in members])
    for side, count in ((32, 20_000), (256, 2000), (1024, 200)):
        files = [encode_plain_png(random.integers(0, 256, (side, side, 3), np.uint8))] * count
        time_reader(f"PNGs of {side}, ours", lambda n=side: lambda data: decode_plain_png(data, n, n, 3), files)
        time_reader(f"PNGs of {side}, Pillow", lambda: lambda data: to_array(decode(data, 3).image), files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=["photos", "scaling", "readers"])
    parser.add_argument("work", type=Path)
    parser.add_argument("--other", help="a command to compare with, on the photographs")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    jobs = {}
    if arguments.benchmark == "readers":
        compare_readers(work / f"small-{SMALL_COUNTS[-1]}.zip")
    elif arguments.benchmark == "photos":
        photos = work / "photos"
        if not photos.exists():
            make_photos(photos)
        flags = [f"--source={photos}", "--transform=center-crop", "--resolution=256x256"]
        jobs["ours"] = [*OUR_TOOL, *flags, f"--dest={work / 'ours.zip'}"], photos
        if arguments.other:
            jobs["other"] = [*shlex.split(arguments.other), *flags, f"--dest={work / 'other.zip'}"], photos
    else:
        for count in SMALL_COUNTS:
            folder, archive = work / f"small-{count}", work / f"small-{count}.zip"
            if not folder.exists():
                make_small_pictures(folder, count)
            jobs[f"convert {count:,}"] = [*OUR_TOOL, f"--source={folder}", f"--dest={archive}"], folder
            jobs[f"open the zip of {count:,}"] = [sys.executable, "-c", OPEN_DATASET, str(archive)], archive
            jobs[f"open the folder of {count:,}"] = [sys.executable, "-c", OPEN_DATASET, str(folder)], folder
    for title, (command, source) in jobs.items():
        measure(title, command, source)


if __name__ == "__main__":
    main()
