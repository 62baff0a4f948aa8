import contextlib
import io
import pickle
import pickletools
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dnnlib.errors import SteadyGANError
from tests.recipes.stylegan2.nvidia_files import ADA, SG3, dumps, foreign_class, tensorflow_contents
from training.checkpoints.nvidia.reader import read_pickle

ORIGINALS = {"ada": ADA.read_bytes(), "sg3": SG3.read_bytes(), "tf": dumps(tensorflow_contents(labels=2))}
flavours = st.sampled_from(list(ORIGINALS))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("pickles") / "network.pkl"

    def write_and_read(data):
        path.write_bytes(data)
        return read_pickle(path)

    return write_and_read


@pytest.fixture(scope="module")
def structure():
    """Where the instructions start: most other bytes are weights, and any value is valid there."""
    return {name: [at for _, _, at in pickletools.genops(data)] for name, data in ORIGINALS.items()}


@settings(max_examples=25, deadline=None)
@given(flavours, st.data())
def test_a_truncated_file_is_reported(read, flavour, data):
    original = ORIGINALS[flavour]
    with pytest.raises(SteadyGANError, match=r"network\.pkl: The pickle is damaged: it is cut short"):
        read(original[: data.draw(st.integers(1, len(original) - 1))])


@settings(max_examples=40, deadline=None)
@given(flavours, st.randoms(), st.binary(max_size=4), st.integers(0, 4))
def test_a_garbled_file_is_reported_or_still_holds_whole_networks(read, structure, flavour, random, new, cut):
    original = ORIGINALS[flavour]
    at = random.choice(structure[flavour]) + random.randrange(3)
    try:
        model = read(original[:at] + new + original[at + cut :])
    except SteadyGANError as error:
        assert "network.pkl: " in str(error)
        assert str(error).isprintable()
    else:
        held = {name.partition(".")[0] for name in model.tensors}
        assert model.tensors.keys() == {name for name in read(original).tensors if name.partition(".")[0] in held}
        assert all(lack.isprintable() for lack in model.lacks)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.binary(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


@pytest.mark.slow
@settings(max_examples=60, deadline=None)
@given(st.randoms(), values)
def test_any_value_in_any_field_raises_only_our_error(read, random, value):
    contents = tensorflow_contents(side=8, g_arguments={"mapping_layers": 1, "conv_clamp": 9})
    network = random.choice(contents)
    table = random.choice([vars(network), network.static_kwargs])
    table[random.choice(list(table))] = value
    with contextlib.suppress(SteadyGANError):
        assert read(dumps(contents)).recipe == "stylegan2"


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_another_callable_is_refused_before_it_runs(read, tmp_path):
    contents = tensorflow_contents()
    contents[1].unread_field = Touch(tmp_path / "touched")
    with pytest.raises(SteadyGANError, match=r"names '_?io\.open', which is not allowed"):
        read(dumps(contents))
    assert not (tmp_path / "touched").exists()


def archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        file.writestr("dataset.json", "{}")
    return buffer.getvalue()


def naming(dotted):
    cls = foreign_class(dotted)
    return dumps({"G": cls()}, classes=[cls])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "an empty file"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"\x89PNG\r\n", "not a binary pickle"),
        (b'\x80\x04\0\0\0\0\0\0{"G.w"', "not a binary pickle"),
        (archive(), "a zip archive"),
        (naming("pg_modules.networks_fastgan.Generator"), "Projected GAN or FastGAN"),
        (naming("dill._dill._create_type"), "written with dill"),
        (naming("tfutil.Network"), "Progressive GAN"),
        (pickle.dumps({"mean": 1, "cov": 2}), "unknown pickle: a dict with 'mean', 'cov'"),
        (pickle.dumps([1, "two", 3]), "unknown pickle that holds a list"),
        (pickle.dumps({"G_ema": None, "D": None}), "unknown pickle: a dict with 'G_ema', 'D'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_told_apart(read, data, message):
    with pytest.raises(SteadyGANError, match=message):
        read(data)


def test_a_missing_file(tmp_path):
    with pytest.raises(SteadyGANError, match=r"Cannot read .*absent\.pkl"):
        read_pickle(tmp_path / "absent.pkl")
