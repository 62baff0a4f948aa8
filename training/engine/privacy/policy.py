"""Moved to `training.engine.policy`."""

from training.engine.policy import Policy

__all__ = ["Policy"]
