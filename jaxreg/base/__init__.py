"""JAX plumbing that every layer uses. Nothing here knows about regression."""
