"""Moved to `training.engine.policy`."""

from training.engine.policy import PrivateRunConfig

__all__ = ["PrivateRunConfig"]
