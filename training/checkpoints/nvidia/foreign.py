"""Say what a file is when it is not a network that we read."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dnnlib.errors import SteadyGANError, describe_os_error
from dnnlib.restricted_pickle import ForbiddenName, show
from dnnlib.signatures import kind_of_file

_WANTED = "SteadyGAN reads StyleGAN2, StyleGAN3 and R3GAN pickles, and StyleGAN2's state dicts from torch.save."
_KINDS_BY_PACKAGE = {
    "pg_modules": "a Projected GAN or FastGAN network",
    "timm": "a network with a timm backbone, such as Projected GAN",
    "dill": "a pickle written with dill, such as Projected GAN's best_model.pkl",
    "tfutil": "a Progressive GAN network",
}


def check_is_pickle(head: bytes) -> None:
    """Judge by the first bytes, so that a large file of another kind is never read whole."""
    if head[:1] == b"\x80" and head[1:2] in b"\x02\x03\x04\x05" and head[8:10] != b'{"':
        return
    raise SteadyGANError(f"This is {kind_of_file(head) or 'not a binary pickle'}. {_WANTED}")


@contextlib.contextmanager
def errors_about(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SteadyGANError(f"Cannot read {describe_os_error(error)}") from None
    except ForbiddenName as error:
        kind = _KINDS_BY_PACKAGE.get(error.name.partition(".")[0])
        raise SteadyGANError(f"{path}: {f'This is {kind}. ' if kind else ''}{error} {_WANTED}") from None
    except SteadyGANError as error:
        raise SteadyGANError(f"{path}: {error}") from None


def explain_contents(contents: Any, file_kind: str = "pickle") -> SteadyGANError:
    if isinstance(contents, dict) and contents:
        keys = [show(key) for key, _ in zip(contents, range(6), strict=False)]
        kind = f"an unknown {file_kind}: a dict with {', '.join(keys)}{', ...' * (len(contents) > len(keys))}"
    else:
        kind = f"an unknown {file_kind} that holds {show(contents)}"
    return SteadyGANError(f"This is {kind}. {_WANTED}")
