"""The Python API's errors, and its arguments that no flag has."""

import functools
import os
import re
from collections.abc import Callable
from typing import Annotated, Any, ParamSpec, TypeVar

import torch
from PIL import Image
from torch import Tensor

from dnnlib.errors import BadArgumentError, SteadyGANError, describe_memory_error, is_out_of_memory
from dnnlib.options import Option, checked
from training.inference.options import MOST_SEEDS, NOT_EMPTY, Truncation

P = ParamSpec("P")
T = TypeVar("T")
Many = Annotated[tuple[Any, ...], NOT_EMPTY, Option(most=MOST_SEEDS)]
_ARGUMENTS = {
    "--trunc": "truncation",
    "--size": "size",
    "--fit": "fit",
    "--steps": "steps",
    "--device=cpu": 'device="cpu"',
}


class OutOfMemoryError(SteadyGANError, torch.OutOfMemoryError, MemoryError):
    """Handlers for PyTorch's and Python's own errors catch it too."""


def explained(*remedies: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Running out of memory gets advice, and messages name arguments where the commands' name flags."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return function(*args, **kwargs)
            except SteadyGANError as error:
                error.args = (_without_flags(str(error)),)
                raise
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                raise OutOfMemoryError(_without_flags(describe_memory_error(error, remedies))) from error

        return call

    return decorate


def _without_flags(message: str) -> str:
    return re.sub(rf"(?<!\S)({'|'.join(_ARGUMENTS)})\b", lambda flag: _ARGUMENTS[flag[0]], message)


def pictures(given: Any) -> tuple[Any, ...]:
    kinds = str, os.PathLike, Image.Image
    listed = (given,) if isinstance(given, kinds) else checked("pictures", given, Many)
    if not all(isinstance(each, kinds) for each in listed):
        raise BadArgumentError("pictures must be one or more paths or Pillow images. to_pictures() converts tensors.")
    return listed


def truncation(given: Any, *shape: int) -> Any:
    """A number, or a tensor that broadcasts to `shape`."""
    if isinstance(given, Tensor) and given.ndim <= 2:
        pairs = zip(reversed(given.shape), reversed(shape), strict=False)
        if all(side in (1, wanted) for side, wanted in pairs):
            return given
    return checked("truncation", given, Truncation)


def tensor(name: str, values: Any) -> Tensor:
    try:
        return torch.as_tensor(values)
    except (TypeError, ValueError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        raise BadArgumentError(f"{name} must be a tensor or an array of numbers ({error}).") from None


def label_list(given: Any, count: int) -> list[Any]:
    """Of plain Python values, and not empty."""
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, int | str):
        return [given] * count
    return [given] if isinstance(given, float) else list(checked("labels", given, Many))
