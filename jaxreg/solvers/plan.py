"""Which methods to use, in which order. Every choice by shape, penalty or device is made here."""

from itertools import chain
from typing import Literal

from jaxreg.base.tree import Record, static
from jaxreg.solvers import curved, proximal_newton
from jaxreg.solvers.fista import fista, ista
from jaxreg.solvers.homotopy import homotopy
from jaxreg.solvers.newton import fallback, newton
from jaxreg.solvers.problem import Method
from jaxreg.solvers.quasi_newton import LANES, quasi_newton
from jaxreg.solvers.sweep import Stage

Solver = Literal["auto", "ista", "fista", "svd", "homotopy", "newton"]
GENERAL_SOLVERS = ("auto", "ista", "fista")
Kind = Literal["ridge", "lasso", "elastic", "concave", "groups", "bridge", "custom"]

_BATCH_ENTRIES = 2**22  # the size that a batch's largest array may have


class Plan(Record):
    """What is known about a job before any arithmetic. `gaussian` is for plain least squares."""

    solver: Solver = static()
    kind: Kind = static()
    bounded: bool = static()
    traced: bool = static()
    cpu: bool = static()
    gaussian: bool = static()

    @property
    def general(self) -> bool:
        """Whether only the proximal map of the penalty is known."""
        return self.kind == "custom"

    @property
    def curved(self) -> bool:
        """Whether the penalty is `Curved`. The kind "bridge" stands for q > 1 only."""
        return self.kind in ("concave", "groups", "bridge")

    @property
    def dense(self) -> bool:
        """Whether the penalty sets no coefficient to zero."""
        return self.kind in ("ridge", "bridge")

    @property
    def closed_form(self) -> bool:
        """Whether one decomposition solves it."""
        plain = self.kind == "ridge" and self.gaussian and not self.bounded
        return plain and self.solver in ("auto", "svd")

    def uses_moments(self, n: int, p: int, count: int) -> bool:
        """Whether X'X is worth forming. One sparse fit is quicker on a few of many columns."""
        return self.gaussian and p <= n and (count > 1 or p <= 512 or self.dense)

    def small_factors(self, n: int, p: int) -> bool:
        """Whether small factorizations alternate with large products, and should yield cores."""
        newton = n < p and (self.curved or self.kind == "elastic")
        return (newton or not self.gaussian) and not self.traced

    def batch(self, entries: int) -> int:
        """How many folds or targets to advance together, when each holds this many numbers.

        On a CPU, the methods that branch at every step are quicker one to a core.
        """
        in_step = self.closed_form or self.general or self.solver in ("ista", "fista")
        return max(1, _BATCH_ENTRIES // entries) if in_step or not self.cpu else 1

    def stages(self, shape: tuple[int, int], count: int) -> list[Stage]:
        """The stages for `count` lambdas. Each takes over where the one before gives up."""
        n, p = shape
        snug = 64 * -(-(13 * n + 500) // 640)  # room for the largest lasso support, and candidates

        def ladder(
            method: Method, most: int, block: int, stride: float, **flags: bool
        ) -> list[Stage]:
            widths = [most]
            if not self.dense and (n < p or p > (1024 if count > 1 else 512)):
                width = snug if snug <= 1024 else 512 if count > 1 else 256
                while 4 * width <= 3 * most and not (self.traced and len(widths) > 1):
                    widths.insert(-1, width)
                    width *= 4
            return [
                Stage(method, p, min(block, count), stride, **flags)
                if width == p
                else Stage(method, width, 25, 0.9, **flags)
                for width in widths
            ]

        if self.kind == "concave":  # short strides keep to one local minimum
            method = getattr(curved, "newton" if self.solver == "auto" else self.solver)
            if not self.gaussian:
                return ladder(proximal_newton.around(method), p, 25, 0.8, last_resort=True)
            return ladder(method, p, 25, 0.8, last_resort=True, independent=True)
        if self.solver in ("ista", "fista"):
            return ladder(ista if self.solver == "ista" else fista, p, 20, 0, last_resort=True)
        if not self.gaussian:
            seldom = self.solver == "auto" and not self.curved and count >= LANES
            inner = curved.newton if self.curved else fallback if self.traced else newton
            sure = ladder(proximal_newton.around(inner), p, 10, 0.25, exact=True, last_resort=True)
            if not seldom:
                return sure
            block = LANES * min(max(2**18 // (LANES * (n + p)), 2), -(-count // LANES))
            quick = ladder(quasi_newton, p, count, 0.7, exact=True)
            # It gathers the columns in use by itself, so a roomy working set costs it little.
            quick = [
                x.replace(block=block if x.width == p else 2 * LANES, width=min(3 * x.width, p))
                for x in quick
            ]
            return [*quick, sure[-1]] if self.traced else [*chain(*zip(quick, sure, strict=True))]
        finish = ladder(
            curved.newton if self.curved else newton, p, 25, 0.5, exact=True, last_resort=True
        )
        by_default = self.solver == "auto" and self.kind == "lasso" and self.cpu
        if self.solver != "homotopy" and not by_default:
            return finish
        most = p if 3 * p <= 4 * snug else snug
        flags = {"exact": True, "independent": True, "last_resort": self.solver == "homotopy"}
        if self.traced:  # a fallback is then compiled whether it is needed or not
            finish = [finish[-1].replace(method=fallback)]
        return ladder(homotopy, most, count, 0, **flags) + finish
