"""The input boundary: checks, names, precision and tracing."""
