"""What the engine asks of an optimiser, and several that act as one."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from torch import Tensor


def new_moment(parameter: Tensor) -> Tensor:
    """Zeros in its layout. Runs are planned on the meta device, where `zeros_like` spends a second loading sympy."""
    return parameter.new_empty_strided(parameter.shape, parameter.stride()).zero_()


class Optimizer(Protocol):
    names: list[str]
    parameters: list[Tensor]

    def state(self) -> dict[str, Tensor]:
        """The live tensors, all there from the start: copy into them to restore."""

    def step(
        self,
        gradients: Sequence[Tensor],
        lr_scale: float = 1.0,
        betas: tuple[float, float] | None = None,
        eps: float | None = None,
    ) -> None:
        """One gradient for each of `parameters`. None keeps the optimiser's own value."""

    def reset(self) -> None:
        """As if newly made."""
        for tensor in self.state().values():
            tensor.zero_()


class Combined(Optimizer):
    """For a network whose weights need different methods or rates. Each part's state goes under its name."""

    def __init__(self, parts: Mapping[str, Optimizer]) -> None:
        self.parts = parts
        self.names = [name for part in parts.values() for name in part.names]
        self.parameters = [weight for part in parts.values() for weight in part.parameters]

    def state(self) -> dict[str, Tensor]:
        return {f"{key}.{name}": tensor for key, part in self.parts.items() for name, tensor in part.state().items()}

    def step(self, gradients: Sequence[Tensor], *args: Any, **kwargs: Any) -> None:
        remaining = iter(gradients)
        for part in self.parts.values():
            part.step(list(itertools.islice(remaining, len(part.parameters))), *args, **kwargs)
