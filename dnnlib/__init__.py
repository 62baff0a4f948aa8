"""Building blocks that know nothing of GANs. Internal: use the `steadygan` package."""
