"""Dropping compiled programs."""

import jax
import numpy as np

import jaxreg
from jaxreg.base import programs
from tests.truth import A


def test_a_large_process_drops_many_programs_but_not_the_users(monkeypatch):
    traced = []
    ours = programs.jit(lambda x: traced.append("ours") or x)
    theirs = jax.jit(lambda x: traced.append("theirs") or x)
    expected = jaxreg.fit(*A, jaxreg.Ridge(), 1).coef

    def newly_traced(few, size):
        monkeypatch.setattr(programs, "_FEW", few)
        monkeypatch.setattr(programs, "_BYTES", size)
        traced.clear()
        np.testing.assert_array_equal(jaxreg.fit(*A, jaxreg.Ridge(), 1).coef, expected)
        ours(1), theirs(1)
        return traced

    assert newly_traced(np.inf, 0) == ["ours", "theirs"]
    assert newly_traced(np.inf, 0) == []
    assert newly_traced(1, 0) == ["ours"]
