"""Going back after a collapse, as part of a run's definition. docs/stops.md describes the rule."""

import zlib
from collections.abc import Mapping

import torch
from torch import Tensor

from dnnlib.log import warn
from training.engine.model import restore
from training.engine.resemblance import Resemblance

SETBACKS = "Progress/setbacks"  # the statistic
_SLOWING = 0.5  # of all learning rates, at each setback


class Recovery:
    """Keeps the state of the last two checks that found the run sound, and goes back to the older.

    Previews come from an average that lags, so the newer may hold a generator that is ruined already. Progress never
    goes back: the steps that follow have other draws, and lower rates, than those that led to the collapse.
    """

    def __init__(self, live: Mapping[str, Tensor], images_between_checks: int) -> None:
        self._interval = images_between_checks
        # "images" is when a copy was made, and 0 while there is none.
        self._older, self._newer = (
            {name: torch.zeros_like(tensor) for name, tensor in live.items()} | {"images": _counter()} for _ in range(2)
        )
        self._checked, self._setbacks, self._data = _counter(), _counter(), _counter()

    def tensors(self) -> dict[str, Tensor]:
        copies = {"older": self._older, "newer": self._newer}
        tensors = {f"{age}.{name}": tensor for age, copy in copies.items() for name, tensor in copy.items()}
        tensors |= {"checked": self._checked, "setbacks": self._setbacks, "data": self._data}
        return {f"recovery.{name}": tensor for name, tensor in tensors.items()}

    @property
    def setbacks(self) -> int:
        return int(self._setbacks)

    @property
    def lr_scale(self) -> float:
        return _SLOWING**self.setbacks

    def is_due(self, images: int) -> bool:
        return images // self._interval > int(self._checked) // self._interval

    def check(self, seen: Resemblance | None, live: Mapping[str, Tensor], images: int, fingerprint: str) -> None:
        """On every process, with the same figures. `live` is the run's state, and may be overwritten."""
        if (data := zlib.crc32(fingerprint.encode())) != self._data:  # the copies are of other pictures
            self._older["images"].zero_()
            self._newer["images"].zero_()
            self._data.fill_(data)
        if seen and seen.is_sound:
            current = {**live, "images": torch.tensor(images)}
            restore(self._older, self._newer if self._newer["images"] else current)
            restore(self._newer, current)
        elif seen and seen.is_ruined and self._older["images"]:
            restore(live, self._older)
            restore(self._newer, self._older)
            self._setbacks += 1
            warn(
                f"the generator had collapsed by {images / 1000:.10g} kimg. The run goes on from its state of "
                f"{int(self._older['images']) / 1000:.10g} kimg, at {self.lr_scale:g} times its learning rates."
            )
        self._checked.fill_(images)


def _counter() -> Tensor:
    return torch.zeros((), dtype=torch.int64, device="cpu")
