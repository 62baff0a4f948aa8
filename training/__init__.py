"""The trainer's internals. Internal: use the `steadygan` package."""
