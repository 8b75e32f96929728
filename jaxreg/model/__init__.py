"""Penalties: the mathematics, with no loops and no I/O."""
