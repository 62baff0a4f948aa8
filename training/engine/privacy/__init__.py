"""Clipping, noise and accounting, for any phase that has `Records`."""
