import gzip
import io
import json
import os
import pickle
import stat
import struct
import tarfile
import unicodedata
import zipfile

import numpy as np
import pytest

from dnnlib.errors import SteadyGANError
from tests.data.pictures import all_pixels, as_bytes, encoded, noise, run, told, tree, write_folder, write_zip
from training.data import formats
from training.data.convert import sources

FILES = {
    "ä/1.png": noise(0, 64, 64),
    "ä-b/猫.png": noise(1, 64, 64),
    "z/no extension": noise(2, 64, 64),
    "dataset.json": json.dumps({"labels": [["ä/1.png", 2], ["ä-b/猫.png", 0], ["z/no extension", 1]]}),
}


def wrapped(form="NFC"):
    files = {unicodedata.normalize(form, f"fotós/{name}"): content for name, content in FILES.items()}
    return files | {"__MACOSX/fotós/._1.png": b"junk"}


def write_tar(path, files, compression="", links=()):
    with tarfile.open(path, f"w:{compression}") as archive:
        for name, content in files.items():
            info, data = tarfile.TarInfo(f"./{name}"), as_bytes(content)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
        for name, kind, target in links:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            archive.addfile(info)
    return path


def zip_without_the_utf8_flag(path):
    stand_ins = {name: str(at) * len(name.encode()) for at, name in enumerate(wrapped("NFD"))}
    data = write_zip(path, {stand_ins[name]: content for name, content in wrapped("NFD").items()}).read_bytes()
    for name, stand_in in stand_ins.items():
        data = data.replace(stand_in.encode(), name.encode())
    path.write_bytes(data)
    return path


ARCHIVES = {
    "deflate": lambda path: write_zip(path, wrapped(), zipfile.ZIP_DEFLATED),
    "bzip2": lambda path: write_zip(path, wrapped(), zipfile.ZIP_BZIP2),
    "lzma": lambda path: write_zip(path, wrapped(), zipfile.ZIP_LZMA),
    "backslashes": lambda path: write_zip(path, {name.replace("/", "\\"): it for name, it in wrapped().items()}),
    "macOS": zip_without_the_utf8_flag,
    "tar": lambda path: write_tar(path, wrapped("NFD")),
    "tar.gz": lambda path: write_tar(path, wrapped(), "gz"),
    "tar.bz2": lambda path: write_tar(path, wrapped(), "bz2"),
    "tar.xz": lambda path: write_tar(path, wrapped(), "xz"),
}


@pytest.mark.parametrize("kind", ARCHIVES)
@pytest.mark.parametrize("labels", [None, "folders"])
def test_an_archive_converts_as_the_plain_folder(tmp_path, kind, labels):
    _, plain = run(write_folder(tmp_path / "plain", FILES), labels=labels)
    _, packed = run(ARCHIVES[kind](tmp_path / "archive"), labels=labels)
    assert len(plain) == 3 and plain.labels is not None
    assert packed.path.read_bytes() == plain.path.read_bytes()


@pytest.mark.parametrize("kind", ["deflate", "tar", "tar.gz", "tar.bz2", "tar.xz"])
def test_a_cut_archive_is_refused(tmp_path, kind):
    path = ARCHIVES[kind](tmp_path / "archive")
    path.write_bytes(path.read_bytes()[:20_000])
    before = tree(tmp_path)
    with pytest.raises(SteadyGANError, match="damaged"):
        run(path)
    assert tree(tmp_path) == before


def test_a_tar_cut_between_two_files_is_refused(tmp_path):
    path = write_tar(tmp_path / "a.tar", {"a.png": noise(0), "b.png": noise(1)})
    with tarfile.open(path) as archive:
        os.truncate(path, archive.getmembers()[1].offset)
    with pytest.raises(SteadyGANError, match="truncated"):
        run(path)


@pytest.mark.parametrize(("place", "value", "cause"), [(8, 1, "password"), (10, 9, "deflate64")])
def test_zips_that_python_cannot_read(tmp_path, place, value, cause):
    path = write_zip(tmp_path / "a.zip", {"a.png": noise(0)})
    data = bytearray(path.read_bytes())
    data[data.index(b"PK\x01\x02") + place] = value
    path.write_bytes(data)
    with pytest.raises(SteadyGANError, match=f"{cause}.*Unpack"):
        run(path)


@pytest.mark.parametrize("kind", ["deflate", "tar", "tar.gz"])
def test_an_oversized_member_is_refused(tmp_path, monkeypatch, kind):
    for module in (formats, sources):
        monkeypatch.setattr(module, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(SteadyGANError, match=r"1\.png.* limit for one file is 10,000"):
        run(ARCHIVES[kind](tmp_path / "archive"))


def test_links_on_disk_and_the_home_folder(tmp_path, monkeypatch):
    elsewhere = write_folder(tmp_path / "elsewhere", {"a.png": noise(1)})
    source = write_folder(tmp_path / "in", {"0.png": noise(0)})
    for name, target in {"1": elsewhere, "2.png": elsewhere / "a.png", "loop": source, "up": tmp_path}.items():
        (source / name).symlink_to(target)
    os.mkfifo(source / "pipe.png")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert np.array_equal(all_pixels(run("~/in", "~/out.zip")[1]), [noise(0), noise(1), noise(1)])
    assert (tmp_path / "out.zip").is_file()
    (source / "lost.png").symlink_to("nowhere")
    with pytest.raises(SteadyGANError, match=r"lost\.png: it cannot be read"):
        run(source)


def test_links_in_archives_stay_inside_them(tmp_path):
    outside = write_folder(tmp_path / "outside", {"a.png": noise(5)}) / "a.png"
    links = {"b/1.png": "../a/0.png", "c": "a", "d.png": str(outside)}
    files = {"a/0.png": noise(0), "../../escape.png": noise(1)}
    with zipfile.ZipFile(write_zip(tmp_path / "a.zip", files), "a") as archive:
        for name, target in links.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (stat.S_IFLNK | 0o777) << 16
            archive.writestr(info, target)
    kinds = [(name, tarfile.SYMTYPE, target) for name, target in links.items()]
    write_tar(tmp_path / "a.tgz", files, "gz", [*kinds, ("b/hard.png", tarfile.LNKTYPE, "./a/0.png")])
    for name, copies in (("a.zip", 3), ("a.tgz", 4)):
        report, dataset = run(tmp_path / name, skip_bad=True)
        assert np.array_equal(all_pixels(dataset), [noise(0)] * copies + [noise(1)])
        assert "1 picture left out, as unreadable:\n  d.png" in told(report)


def idx(array):
    return struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize(("suffix", "pack"), [(".gz", gzip.compress), ("", bytes)])
def test_idx(tmp_path, suffix, pack):
    images, labels = noise(0, 28, 3, 28), np.array([2, 0, 1], np.uint8)
    path, label_path = (tmp_path / f"t-{part}-ubyte{suffix}" for part in ("images-idx3", "labels-idx1"))
    path.write_bytes(pack(idx(images)))
    report, dataset = run(path)
    assert dataset.labels is None and "No IDX file of labels" in told(report)
    label_path.write_bytes(pack(idx(labels)))
    _, dataset = run(path, max_images=2)
    assert np.array_equal(all_pixels(dataset)[..., 0], np.pad(images[:2], [(0, 0), (2, 2), (2, 2)]))
    assert dataset.labels.tolist() == [2, 0]
    with pytest.raises(SteadyGANError, match="takes the file of images"):
        run(label_path)
    label_path.write_bytes(pack(idx(labels[:2])))
    with pytest.raises(SteadyGANError, match="2 labels"):
        run(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(SteadyGANError, match="truncated"):
        run(path)


def python2_batch(pixels, label):
    """Opcode for opcode as Python 2 pickled an array, which is what the real archive holds."""
    return (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x01M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R"
        b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00\x0c\x00\x00%btb"
        b"U\x06labels]K%baU\x0bbatch_labelU\x01xu."
    ) % (pixels.tobytes(), bytes([label]))


def cifar_files(images):
    planes = images.transpose(0, 3, 1, 2).reshape(5, 1, 3072).copy()
    batches = [python2_batch(planes[0], 0)]
    batches += [pickle.dumps({"data": planes[n], "labels": [n]}, protocol=n + 1) for n in range(1, 5)]
    files = {f"cifar-10-batches-py/data_batch_{n + 1}": batch for n, batch in enumerate(batches)}
    return files | {"cifar-10-batches-py/batches.meta": pickle.dumps({"label_names": list("vwxyz")})}


def test_cifar(tmp_path):
    images = np.stack([noise(seed, 32, 32) for seed in range(5)])
    files = cifar_files(images)
    for source in (write_tar(tmp_path / "c.tar.gz", files, "gz"), write_folder(tmp_path / "c", files)):
        _, dataset = run(source)
        assert np.array_equal(all_pixels(dataset), images)
        assert dataset.labels.tolist() == [0, 1, 2, 3, 4] and dataset.shape.class_names == tuple("vwxyz")


def test_cifar_pickles_run_no_code(tmp_path):
    files = cifar_files(np.zeros((5, 32, 32, 3), np.uint8))
    files["cifar-10-batches-py/data_batch_3"] = b"cos\nmkdir\n(V%b\ntR." % bytes(tmp_path / "ran")
    with pytest.raises(SteadyGANError, match=r"data_batch_3.*names 'os\.mkdir', which is not allowed"):
        run(write_tar(tmp_path / "c.tar.gz", files, "gz"))
    assert not (tmp_path / "ran").exists()


def test_lsun(tmp_path):
    lmdb = pytest.importorskip("lmdb")
    source = tmp_path / "cat_lmdb"
    with lmdb.open(str(source)) as database, database.begin(write=True) as transaction:
        for key, value in {b"b": encoded(noise(1)), b"a": encoded(noise(0), "BMP"), b"bad": b"?"}.items():
            transaction.put(key, value)
    before = tree(source)
    report, dataset = run(source, skip_bad=True)
    assert np.array_equal(all_pixels(dataset), [noise(0), noise(1)])
    assert "1 picture left out, as unreadable:\n  bad" in told(report)
    assert tree(source) == before
    os.truncate(source / "data.mdb", (source / "data.mdb").stat().st_size - 4096)
    with pytest.raises(SteadyGANError, match="Download or unpack it again"):
        run(source)


def test_parquet(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    features = {"info": {"features": {"label": {"names": ["zebra", "ant"], "_type": "ClassLabel"}}}}
    source = write_folder(tmp_path / "hub", {"README.md": "x"})
    for shard in range(2):
        seeds = range(70 * shard, 70 * shard + 70)
        columns = {
            "image": [{"bytes": encoded(noise(seed, 8, 8)), "path": None} for seed in seeds],
            "label": [seed % 2 for seed in seeds],
            "mood": ["sad" if seed else "glad" for seed in seeds],
        }
        table = arrow.table(columns, metadata={"huggingface": json.dumps(features)})
        parquet.write_table(table, source / f"train-{shard}.parquet")
    _, dataset = run(source, max_images=100)
    assert np.array_equal(all_pixels(dataset), [noise(seed, 8, 8) for seed in range(100)])
    assert dataset.labels.tolist() == [0, 1] * 50 and dataset.shape.class_names == ("zebra", "ant")
    _, dataset = run(source / "train-0.parquet", tmp_path / "one.zip", label_column="mood")
    assert dataset.labels.tolist() == [0] + [1] * 69 and dataset.shape.class_names == ("glad", "sad")

    parquet.write_table(arrow.table({"url": ["a.png"]}), tmp_path / "addresses.parquet")
    with pytest.raises(SteadyGANError, match="no column of picture files"):
        run(tmp_path / "addresses.parquet")
    os.truncate(source / "train-1.parquet", 1000)
    with pytest.raises(SteadyGANError, match=r"train-1\.parquet"):
        run(source)
