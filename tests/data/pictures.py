"""Pictures and archives for tests to make."""

import io
import struct
import zipfile
import zlib

import numpy as np
from PIL import Image

from dnnlib.options import from_arguments
from training.data.convert.options import ConvertOptions
from training.data.convert.tool import convert
from training.data.dataset import open_dataset


def noise(seed, width=16, height=16, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def scene(width, height):
    """Smooth enough for lossy formats, and unlike itself under every turn and flip."""
    coarse = Image.fromarray(noise(1, max(width // 16, 3), max(height // 16, 3)))
    return np.array(coarse.resize((width, height), Image.Resampling.BICUBIC))


def encoded(picture, format="PNG", **settings):
    if isinstance(picture, np.ndarray):
        picture = Image.fromarray(picture[..., 0] if picture.shape[2:] == (1,) else picture)
    stream = io.BytesIO()
    picture.save(stream, format, **settings)
    return stream.getvalue()


def orientation_tag(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return exif.tobytes()


def raw_png(width, height, depth, colour_type, rows, **chunks):
    """For the kinds of PNG that Pillow cannot write."""
    parts = {
        "IHDR": struct.pack(">IIBB3x", width, height, depth, colour_type),
        **chunks,
        "IDAT": zlib.compress(b"".join(b"\0" + row for row in rows)),
        "IEND": b"",
    }
    data = b"\x89PNG\r\n\x1a\n"
    for kind, body in parts.items():
        tagged = kind.encode() + body
        data += struct.pack(">I", len(body)) + tagged + struct.pack(">I", zlib.crc32(tagged))
    return data


def write_folder(folder, files):
    """`files` maps names to arrays, which become PNGs, or to bytes or text."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder


def write_zip(path, files, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, as_bytes(content))
    return path


def as_bytes(content):
    if isinstance(content, np.ndarray):
        return encoded(content)
    return content.encode() if isinstance(content, str) else content


def run(source, dest=None, **options):
    """Convert, and return the report and the data set."""
    dest = dest or source.parent / f"{source.name}-out.zip"
    return convert(
        from_arguments(ConvertOptions, {"source": source, "dest": dest, "force": True} | options)
    ), open_dataset(dest)


def told(report):
    return "\n".join([*report.warnings, *report.summary])


def all_pixels(dataset):
    return np.stack([dataset.read(index) for index in range(len(dataset))])


def distance(one, other):
    assert np.shape(one) == np.shape(other)
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


def tree(folder):
    """Everything under `folder`, hidden files too."""
    return {str(path): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
