"""Read pickles as data: nothing that a file names is imported or called."""
# ruff: noqa: F401 (these are what the package offers)

from dnnlib.restricted_pickle.arrays import ARRAY_NAMES, as_array, as_scalar, is_tensor
from dnnlib.restricted_pickle.parser import parse
from dnnlib.restricted_pickle.torch_file import TorchFile, open_torch_file
from dnnlib.restricted_pickle.values import Call, DamagedPickle, ForbiddenName, UnusualPickle, expect, show
