"""The settings that define a run.

Tags: a resumed run cannot change a `fixed` or `shape` setting; `--init-from` copies `shape` settings.
"""

from dataclasses import dataclass

from dnnlib.settings import setting
from training.engine.limits import MAX_BATCH


@dataclass(frozen=True)
class TrainingConfig:
    batch: int = setting(32, low=1, high=MAX_BATCH)
    seed: int = setting(0, low=0, high=2**32 - 1, fixed=True)
    kimg: float = setting(25000.0, low=0.001)
    recovery_kimg: float = setting(0.0, low=0, fixed=True)  # between checks for a collapse; 0: none

    @property
    def total_images(self) -> int:
        return round(self.kimg * 1000)


@dataclass(frozen=True)
class DataConfig:
    cond: bool = setting(False, fixed=True)
    mirror: bool = False
    subset: int | None = setting(None, low=1, fixed=True)


@dataclass(frozen=True)
class RunConfig:
    """Each recipe extends this with sections of its own."""

    training: TrainingConfig = TrainingConfig()
    data: DataConfig = DataConfig()
