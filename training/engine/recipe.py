"""What the engine asks of a training method."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from dnnlib.devices import Placement
from dnnlib.errors import SteadyGANError
from dnnlib.optimizer import Optimizer
from dnnlib.settings import Settings, tagged
from training.data.layouts import Layout
from training.data.shape import DataShape
from training.data.training_set import TrainingSet
from training.engine.cells import Cells
from training.engine.config import RunConfig
from training.engine.model import SavedModel
from training.engine.phase import Phase
from training.engine.progress import Progress
from training.engine.recovery import Recovery


class Loadable(ABC):
    """A kind of network that snapshots or checkpoints hold. It need not be one that can be trained."""

    config_class: ClassVar[type[RunConfig]]
    layout: ClassVar[Layout] = "pictures"  # what --data holds

    @classmethod
    @abstractmethod
    def load_generator(cls, config: Any, model: SavedModel) -> nn.Module:
        """The trained network, on the CPU. Raises SteadyGANError if it makes no pictures."""


class Recipe(Loadable):
    """One run's networks, state and phases. It is built blank, then initialised or restored."""

    preview_passes = 1  # through the network, for one cell of a grid
    has_fused_ops = False  # whether --kernels matters to it
    has_filtered_ops = False  # and whether the filtered activation is among them, which is then checked too
    follows_length = False  # whether a schedule depends on --kimg
    modules: nn.ModuleDict  # networks and running state; a snapshot holds every tensor in it
    optimizers: dict[str, Optimizer]
    recovery: Recovery | None = None

    @abstractmethod
    def __init__(self, config: Any, shape: DataShape, placement: Placement) -> None:
        """Raises SteadyGANError if the config does not suit the data."""

    @classmethod
    def derive(cls, config: Any, shape: DataShape) -> Settings:
        """Values for the settings that a preset may leave at "auto"."""
        return {}

    @abstractmethod
    def initialise(self) -> None:
        """Start values, as a function of the seed."""

    def init_from_data(self, data: TrainingSet) -> None:
        """Take state from the data: in a new run after `initialise` and any transfer, and after --accept-data."""

    @abstractmethod
    def phases(self, progress: Progress) -> Sequence[Phase]:
        """In order. It must change nothing: the loader calls it for steps that lie ahead."""

    def every_phase(self) -> Sequence[Phase]:
        """The phases of all stages, for checking groups and measuring memory."""
        return self.phases(Progress())

    def steering(self) -> object:
        """The running state that the phases' `draw` reads. A GPU's draws are made early, and again if this changes."""
        return None

    def validation(self) -> Sequence[Phase]:
        """For --val-data. Each has one read, and runs over its whole set; only its statistics are used."""
        return ()

    def finish_step(self, before: Progress, after: Progress) -> None:
        """Once per step, after its phases."""

    @abstractmethod
    def preview(self, cells: Cells) -> Tensor | None:
        """Pictures [N, C, H, W] in −1 … 1, of any one size; None if the recipe makes none."""

    def progress_stats(self, progress: Progress) -> dict[str, float]:
        """Values of the running state and of schedules, for each tick's line and record."""
        return {}

    def caveats(self) -> list[str]:
        """What a user should know before the first step. It reads no tensor, since a dry run asks too."""
        return []

    def warnings(self) -> list[str]:
        """What a user should know of the running state, if it still holds at the next tick."""
        return []

    @classmethod
    def transfer_settings(cls, source: SavedModel) -> Settings:
        """What replaces the preset's values under --init-from."""
        return {key: source.settings[key] for key in tagged(cls.config_class, "shape") if key in source.settings}

    def transfer_tensors(self, source: SavedModel) -> dict[str, Tensor | None]:
        """For --init-from: each tensor of the networks, with its start value if the source gives one."""
        return {
            name: source.tensors[name] if name in source.tensors and source.tensors[name].shape == live.shape else None
            for name, live in self.modules.state_dict().items()
        }

    def with_recovery(self, kimg: float) -> Self:
        """Adds the state that `training.recovery_kimg` calls for, if any."""
        if kimg and self.layout != "pictures":
            raise SteadyGANError(f"training.recovery_kimg needs a set of pictures; this recipe takes {self.layout}.")
        self.recovery = Recovery(self.trained_tensors(), max(round(kimg * 1000), 1)) if kimg else None
        return self

    def tensors(self) -> dict[str, Tensor]:
        """Every live tensor of the run, by its name in a snapshot."""
        return self.trained_tensors() | (self.recovery.tensors() if self.recovery else {})

    def trained_tensors(self) -> dict[str, Tensor]:
        """Those of the networks, the running state and the optimisers."""
        tensors: Mapping[str, Tensor] = self.modules.state_dict()
        return dict(tensors) | {
            f"optimizer.{owner}.{name}": tensor
            for owner, optimizer in self.optimizers.items()
            for name, tensor in optimizer.state().items()
        }
