"""Pickled PyTorch tensors and NumPy arrays, as checked views of the file's bytes."""

import io
import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from dnnlib.restricted_pickle.parser import PERSISTENT_ID, parse
from dnnlib.restricted_pickle.values import Call, DamagedPickle, Name, UnusualPickle, expect, show

TORCH_MAGIC = 0x1950A86A20F9469CFC6C  # the first pickle of PyTorch's non-zip format
LONGEST_STORAGE_HEADER = 1024
MOST_AXES = 8
DICT_CLASSES = ("collections.OrderedDict",)

Storages = Callable[[str], bytes | memoryview]  # each one's bytes, by its key

_PARAMETER = "torch._utils._rebuild_parameter"
_TENSOR = "torch._utils._rebuild_tensor_v2"
_STORAGE = "torch.storage._load_from_bytes"
STORAGE_TYPES = {
    "torch.ByteStorage": "u1",
    "torch.HalfStorage": "<f2",
    "torch.FloatStorage": "<f4",
    "torch.DoubleStorage": "<f8",
    "torch.IntStorage": "<i4",
    "torch.LongStorage": "<i8",
}
_NUMPY_CORES = ("numpy.core", "numpy._core")  # NumPy 1 and 2
_NUMPY_SCALARS = {f"{core}.multiarray.scalar" for core in _NUMPY_CORES}
_NUMPY_ARRAYS = {f"{core}.multiarray._reconstruct" for core in _NUMPY_CORES}
_NUMPY_BUFFERS = {f"{core}.numeric._frombuffer" for core in _NUMPY_CORES}  # protocol 5
_NUMPY_TYPES = ("f2", "f4", "f8", "i4", "i8")

ARRAY_NAMES = frozenset(
    {_PARAMETER, _TENSOR, _STORAGE, "numpy.dtype", "numpy.ndarray"} | _NUMPY_SCALARS | _NUMPY_ARRAYS | _NUMPY_BUFFERS
)


def is_tensor(value: Any) -> bool:
    return isinstance(value, Call) and value.name in (_PARAMETER, _TENSOR)


def as_array(value: Any, what: str, storages: Storages | None = None) -> np.ndarray:
    """A view that copies nothing, and has no more elements than its storage.

    `storages` is for files that keep them outside the pickle.
    """
    call = expect(value, Call, what)
    if call.name == _PARAMETER and call.args:
        call = expect(call.args[0], Call, what)
    match call.args, call.state:
        case (storage, offset, shape, strides, *_), _ if call.name == _TENSOR:
            return _strided(_storage(storage, storages, what), offset, shape, strides, what)
        case (dtype, raw), _ if call.name in _NUMPY_SCALARS:
            return _packed(raw, dtype, (), False, what)
        case _, (1, shape, dtype, bool(is_fortran), raw) if call.name in _NUMPY_ARRAYS:
            return _packed(raw, dtype, shape, is_fortran, what)
        case (raw, dtype, shape, "C" | "F" as order), _ if call.name in _NUMPY_BUFFERS:
            return _packed(raw, dtype, shape, order == "F", what)
    raise DamagedPickle(f"{what} is not a well-formed array")


def as_scalar(value: Any, what: str) -> Any:
    """A NumPy scalar as a Python number; anything else as it is."""
    if isinstance(value, Call) and value.name in _NUMPY_SCALARS:
        return as_array(value, what).item()
    return value


def read_stream(data: memoryview, header: bytes, names: Collection[str]) -> tuple[Any, Storages]:
    """The contents and the storages of what `torch.save` wrote before it wrote zips.

    Five pickles, which `header` must hold, list the storages. Each of those is an 8-byte count, then its elements.
    """
    stream, references = io.BytesIO(header), list[Call]()
    magic, version, system, contents, keys = (parse(stream, names, DICT_CLASSES, references)[0] for _ in range(5))
    if (magic, version) != (TORCH_MAGIC, 1001) or expect(system, dict, "its header").get("little_endian") is not True:
        raise UnusualPickle("its header is not that of a little-endian torch.save file")

    item_sizes = {key: dtype.itemsize for key, dtype, _ in map(_described, references)}
    storages, start = {}, stream.tell()
    for key in expect(keys, list, "the list of storages"):
        if not isinstance(key, str) or key not in item_sizes:
            raise DamagedPickle(f"no tensor uses the storage {show(key)}")
        end = start + 8 + int.from_bytes(data[start : start + 8], "little") * item_sizes[key]
        if end > len(data):
            raise DamagedPickle(f"it is cut short after {len(data):,} bytes")
        storages[key], start = data[start + 8 : end], end
    return contents, lambda key: storages.get(key, b"")


def _storage(reference: Any, storages: Storages | None, what: str) -> np.ndarray:
    """In a plain pickle, each storage is a `torch.save` file of its own."""
    if storages is None:
        match reference:
            case Call(name, (memoryview() as raw,)) if name == _STORAGE:
                header = bytes(raw[:LONGEST_STORAGE_HEADER])
                reference, storages = read_stream(raw, header, {PERSISTENT_ID, *STORAGE_TYPES})
            case _:
                raise DamagedPickle(f"the storage of {what} is {show(reference)}")
    key, dtype, count = _described(reference)
    if len(content := storages(key)) != count * dtype.itemsize:
        raise DamagedPickle(f"the storage of {what} has {len(content):,} bytes for {count:,} values")
    return np.frombuffer(content, dtype)


def _described(reference: Any) -> tuple[str, np.dtype, int]:
    """A storage's key, type and length. The older format appends None, where PyTorch 0.3 described a view."""
    match reference:
        case Call(name, ("storage", Name(kind), str(key), _, int(count), *rest)):
            if name == PERSISTENT_ID and kind in STORAGE_TYPES and rest in ([], [None]):
                return key, np.dtype(STORAGE_TYPES[kind]), count
    raise DamagedPickle(f"a tensor's storage is {show(reference)}")


def _strided(storage: np.ndarray, offset: Any, shape: Any, strides: Any, what: str) -> np.ndarray:
    (offset,) = _counts((offset,), f"the offset of {what}")
    shape, strides = _counts(shape, f"the shape of {what}"), _counts(strides, f"the stride of {what}")
    if len(shape) != len(strides):
        raise DamagedPickle(f"{what} has shape {show(shape)} but strides {show(strides)}")
    if 0 in shape:
        return _empty(shape, storage.dtype, what)
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if last >= storage.size or math.prod(shape) > storage.size:
        raise DamagedPickle(f"{what} does not fit its storage of {storage.size} values")
    byte_strides = [stride * storage.itemsize for stride in strides]
    return np.ndarray(shape, storage.dtype, storage, offset * storage.itemsize, byte_strides)


def _packed(raw: Any, dtype: Any, shape: Any, is_fortran: bool, what: str) -> np.ndarray:
    match raw:
        case Call("_codecs.encode", (str(text), "latin1")):  # how Python 3 writes bytes for Python 2
            raw = memoryview(text.encode("latin-1", "replace"))
    raw, shape = expect(raw, memoryview, f"the data of {what}"), _counts(shape, f"the shape of {what}")
    dtype = _numpy_type(dtype, what)
    if math.prod(shape) * dtype.itemsize != len(raw):
        raise DamagedPickle(f"{what} has shape {show(shape)} but {len(raw)} bytes")
    if 0 in shape:
        return _empty(shape, dtype, what)
    return np.frombuffer(raw, dtype).reshape(shape, order="F" if is_fortran else "C")


def _empty(shape: tuple[int, ...], dtype: np.dtype, what: str) -> np.ndarray:
    try:
        return np.empty(shape, dtype)
    except ValueError:  # NumPy limits the other axes even when one is zero
        raise DamagedPickle(f"the shape of {what} is {show(shape)}") from None


def _numpy_type(value: Any, what: str) -> np.dtype:
    match value:
        case Call("numpy.dtype", (str(code), *_), (_, "<" | ">" as order, *_)) if code in _NUMPY_TYPES:
            return np.dtype(order + code)
        case Call("numpy.dtype", ("u1", *_)):
            return np.dtype("u1")
    raise DamagedPickle(f"{what} does not hold plain numbers")


def _counts(value: Any, what: str) -> tuple[int, ...]:
    counts = expect(value, tuple, what)
    if len(counts) > MOST_AXES or not all(type(count) is int and 0 <= count < 2**48 for count in counts):
        raise DamagedPickle(f"{what} is {show(counts)}")
    return counts
