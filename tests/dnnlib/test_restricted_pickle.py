import collections
import contextlib
import io
import os
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dnnlib.errors import SteadyGANError
from dnnlib.restricted_pickle import ARRAY_NAMES, DamagedPickle, ForbiddenName, as_array, parse, parser, show


def load(data):
    return parse(data, ARRAY_NAMES, ["collections.OrderedDict"])[0]


def load_array(value, protocol=4):
    return as_array(load(pickle.dumps(value, protocol)), "x")


class Reduced:
    def __init__(self, function, *args):
        self.reduced = function, args

    def __reduce__(self):
        return self.reduced


def storage_bytes(count):
    buffer = io.BytesIO()
    storage = torch.arange(float(count))._typed_storage()
    torch.save(storage, buffer, _use_new_zipfile_serialization=False)
    return buffer.getvalue()


def tensor(raw, offset, shape, strides):
    storage = Reduced(torch.storage._load_from_bytes, raw)
    return Reduced(torch._utils._rebuild_tensor_v2, storage, offset, shape, strides, False, {})


plain_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(max_size=9), inner),
    max_leaves=10,
)


@settings(max_examples=50, deadline=None)
@given(plain_values, st.sampled_from([3, 4, 5]))
def test_plain_values_equal_pythons(value, protocol):
    data = pickle.dumps([value, value], protocol)
    assert parse(data + b"more", ()) == ([value, value], len(data))


def test_containers_become_plain():
    value = [collections.OrderedDict(a=1, b=2), {3}, frozenset([4])]
    assert load(pickle.dumps(value, 4)) == [{"a": 1, "b": 2}, [3], [4]]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_nothing_is_called_whether_allowed_or_not(tmp_path, protocol):
    data = pickle.dumps(Reduced(os.mkdir, str(tmp_path / "made")), protocol)
    name = f"{os.mkdir.__module__}.mkdir"
    with pytest.raises(ForbiddenName, match=name):
        load(data)
    call, _ = parse(data, [name])
    assert (call.name, call.args) == (name, (str(tmp_path / "made"),))
    assert not (tmp_path / "made").exists()


def test_inner_pickles_are_restricted_too(tmp_path):
    inner = pickle.dumps(Reduced(os.mkdir, str(tmp_path / "made")), 2)
    with pytest.raises(ForbiddenName, match="mkdir"):
        load_array(tensor(inner, 0, (1,), (1,)))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "data",
    [
        b"(ios\ngetcwd\n.",  # INST and OBJ call a class without REDUCE
        b"\x80\x02(cnumpy\ndtype\no.",
        b"\x80\x02\x82\x01.",  # the extension registry names a function by number
        b"\x80\x02cnumpy\ndtype\n}b.",  # sets attributes of a class
        b"\x80\x02cnumpy\ndtype\n)R)R.",  # calls the result of a call
        b"\x80\x02}K\x01\x85Ns.",  # a tuple as a key
        b"\x80\x04\x8e" + struct.pack("<Q", 2**40),
        b"\x80\x04Nr\xff\xff\xff\x7fN.",  # Python's unpickler sizes its memo by this index
        b"\x80\x04\x8c\x01\xff.",
    ],
    ids=range(9),
)
def test_malformed_instructions_are_refused_in_little_memory(data):
    tracemalloc.start()
    try:
        with pytest.raises(DamagedPickle):
            load(data)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_the_number_of_instructions_is_bounded(monkeypatch):
    monkeypatch.setattr(parser, "MOST_OPCODES", 100)
    with pytest.raises(DamagedPickle, match="more than 100 instructions"):
        load(pickle.dumps(list(range(100))))


def test_deep_shared_and_long_values_are_described_briefly():
    assert show(load(b"\x80\x04N" + b"\x85" * 20_000 + b".")) == "a tuple"
    shared = []
    for _ in range(80):
        shared = [shared, shared]
    assert show(load(pickle.dumps(shared))) == "a list"
    assert show("\x1b" + "x" * 1000) == "'\\x1b" + "x" * 79 + "'..."


BLOCK = torch.arange(120.0).reshape(2, 3, 4, 5)


@pytest.mark.parametrize(
    "value",
    [
        BLOCK.to(memory_format=torch.channels_last),
        BLOCK[1, :, 1::2].transpose(0, 2),
        BLOCK[1, 2, 3, 4],
        BLOCK[:0],
        BLOCK.half(),
        BLOCK.long(),
        torch.nn.Parameter(BLOCK.double()),
    ],
)
def test_tensors(value):
    np.testing.assert_array_equal(load_array(value), value.detach().numpy(), strict=True)


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_numpy_arrays_and_scalars(protocol):
    block = BLOCK.numpy()
    for value in (block, np.asfortranarray(block), block[:, ::2], block.astype(">f8"), np.float32(2.5)):
        np.testing.assert_array_equal(load_array(value, protocol), value, strict=True)


def test_numpy_1_names():
    data = pickle.dumps(np.arange(3.0), 3).replace(b"numpy._core", b"numpy.core")
    assert as_array(load(data), "x").tolist() == [0, 1, 2]


def test_arrays_of_objects_are_refused():
    for value in (np.array([None]), np.array(["text"]), np.zeros(1, "f4,O")):
        with pytest.raises(DamagedPickle):
            load_array(value)


TWELVE = storage_bytes(12)


@pytest.mark.parametrize(
    ("offset", "shape", "strides"),
    [
        (1, (3, 4), (4, 1)),
        (0, (3, 4), (5, 1)),
        (11, (12,), (-1,)),
        (-1, (1,), (1,)),
        (12, (), ()),
        (0, (3, 4), (1,)),
        (0, (2**40,), (0,)),
        (0, (0, 2**40, 2**40), (1, 1, 1)),
        (0, (1,), (2**70,)),
        (0, (2.0,), (1,)),
    ],
)
def test_views_must_fit_their_storage(offset, shape, strides):
    assert load_array(tensor(TWELVE, 0, (3, 4), (4, 1)))[2, 3] == 11
    with pytest.raises(DamagedPickle):
        load_array(tensor(TWELVE, offset, shape, strides))


def test_a_storage_must_be_as_long_as_it_claims():
    for length in range(len(TWELVE)):
        with pytest.raises(DamagedPickle):
            load_array(tensor(TWELVE[:length], 0, (1,), (1,)))


SAMPLES = [pickle.dumps(BLOCK[0, 0, :2, :2].clone(), 4), *(pickle.dumps(np.eye(2), n) for n in (3, 5))]


@settings(max_examples=200, deadline=None)
@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=3))
@pytest.mark.filterwarnings("ignore:invalid .*escape")  # pickletools remarks on a garbled name
def test_garbled_arrays_raise_only_our_error(sample, changes):
    data = bytearray(sample)
    for position, byte in changes:
        data[position % len(data)] = byte
    with contextlib.suppress(SteadyGANError):
        assert as_array(load(bytes(data)), "x").copy().nbytes <= len(data)
