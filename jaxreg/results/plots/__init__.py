"""Figures, from plain arrays. Results import these on demand, since they load matplotlib."""
