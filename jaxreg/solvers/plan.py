"""Which methods to use, in which order. Every choice by shape, penalty or device is made here."""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Literal

from jaxreg.base.numerics import LANES
from jaxreg.base.tree import Record, static
from jaxreg.design.data import Data
from jaxreg.design.support import DIRECT
from jaxreg.solvers import curved, proximal_newton
from jaxreg.solvers.admm import ADMM
from jaxreg.solvers.fista import fista, ista
from jaxreg.solvers.homotopy import homotopy
from jaxreg.solvers.matrix_free import impatient, matrix_free
from jaxreg.solvers.newton import fallback, newton
from jaxreg.solvers.problem import Method
from jaxreg.solvers.splitting import Effort
from jaxreg.solvers.sweep import Stage

Solver = Literal["auto", "ista", "fista", "svd", "homotopy", "newton"]
GENERAL_SOLVERS = ("auto", "ista", "fista")
MOST_MOMENTS = 2048  # the columns of a sparse X whose Gram matrix is still worth forming
_FEW = 128  # rows or columns, up to which a factorization for each lambda is the quickest way
_MANY = 10  # lambdas, from which they can share factorizations
Kind = Literal["ridge", "lasso", "elastic", "concave", "groups", "bridge", "custom"]


class Plan(Record):
    """What is known about a job before any arithmetic.

    `gaussian` is for plain least squares. `singly` keeps folds and targets out of `vmap`.
    `room` is the number of entries that a batch's largest array may have. `sparse` is for a sparse
    X, which is `decomposable` only if a decomposition needs nothing large and dense.
    """

    solver: Solver = static()
    kind: Kind = static()
    bounded: bool = static()
    traced: bool = static()
    cpu: bool = static()
    gaussian: bool = static()
    room: int = static()
    sparse: bool = static()
    decomposable: bool = static()
    singly: bool = static(default=False)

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
        return plain and self.decomposable and self.solver in ("auto", "svd")

    def uses_moments(self, n: int, p: int, count: int) -> bool:
        """Whether X'X is worth forming. One sparse fit is quicker on a few of many columns."""
        most = min(n, MOST_MOMENTS) if self.sparse else n
        few = MOST_MOMENTS if self.curved else 512
        return self.gaussian and p <= most and (count > 1 or p <= few or self.dense)

    def solves_once(self, data: Data, count: int) -> bool:
        """Whether ridge's coefficients come much sooner by Cholesky than by its decomposition."""
        n, p = data.X.shape
        return self.closed_form and count == 1 and data.targets is None and _FEW < p <= n

    def iterates(self, shape: tuple[int, int], count: int) -> bool:
        """Whether the first method gains digits gradually, so that asking for fewer is quicker."""
        quick = self._by_admm(shape, count) or self._by_products(shape, count)
        return self.sparse or not self.gaussian or quick

    def copies(self, data: Data, count: int) -> tuple[str, ...]:
        """Those of `Rows.transposed` and `Rows.rough` that would pay."""
        (n, p), here = data.X.shape, self.cpu and not (self.traced or self.sparse or data.sharded)
        if not (here and 2**20 <= n * p <= 2**28):  # worth compiling, and with memory to spare
            return ()
        if p > 4 * n and self.kind in ("lasso", "elastic"):
            return ("rough",)
        by_admm = self._by_admm((n, p), count) and not (self.closed_form or self.general)
        by_rows = by_admm and p <= 4 * n and not self.uses_moments(n, p, count)
        return ("transposed",) if by_rows else ()

    def brief(self, data: Data) -> bool:
        """Whether an eager path on second moments is too quick to be worth a thread."""
        eager = self.cpu and not (self.traced or self.singly or data.targets or data.sparse)
        return eager and data.X.shape[1] <= 128 and self.kind == "lasso" and self.solver == "auto"

    def small_factors(self, n: int, p: int) -> bool:
        """Whether small factorizations alternate with large products, and should yield cores."""
        newton = not self.gaussian or (n < p and (self.curved or self.kind == "elastic"))
        middling = 128 <= min(n, p) <= 2048  # LAPACK wakes its threads, and gains little by them
        return not self.traced and (newton or (middling and not self.closed_form))

    def batch(self, entries: int, factored: int = 0) -> int:
        """How many folds or targets to advance together, when each holds this many numbers.

        The methods that branch at every step also hold a matrix of `factored` columns each. On a
        CPU, they are quicker one to a core.
        """
        in_step = self.closed_form or self.general or self.solver in ("ista", "fista")
        together = (in_step or not self.cpu) and not (self.singly or self.sparse)
        entries += 0 if in_step else factored**2
        return max(1, self.room // entries) if together else 1

    def stages(self, design: Any, count: int) -> list[Stage]:
        """The stages for `count` lambdas. Each takes over where the one before gives up."""
        return self.replace(sparse=design.sparse)._stages(design.shape, count)

    def _stages(self, shape: tuple[int, int], count: int) -> list[Stage]:
        (n, p), ladder = shape, partial(self._ladder, shape, count)
        if self.kind == "concave":  # short strides keep to one local minimum
            method = getattr(curved, "newton" if self.solver == "auto" else self.solver)
            method = method if self.gaussian else proximal_newton.around(method)
            return ladder(method, p, 25, 0.8, last_resort=True, independent=self.gaussian)
        if self.solver in ("ista", "fista"):
            return ladder(ista if self.solver == "ista" else fista, p, 20, 0, last_resort=True)
        if not self.gaussian:
            return self._nonlinear(shape, count)
        whole = self.kind == "ridge" and not self.bounded  # so its support has one size
        method = curved.newton if self.curved else fallback if whole else newton
        finish = ladder(method, p, 25, 0.5, exact=True, last_resort=True)
        if self.sparse and self.solver == "auto" and not self.curved:
            return self._matrix_free(p, count, finish)
        by_default = self.solver == "auto" and self.kind == "lasso"
        if self.solver != "homotopy" and not by_default:
            return self._before(finish, shape, count)
        most = p if 3 * p <= 4 * _snug(shape) else _snug(shape)
        flags = {"exact": True, "independent": True, "last_resort": self.solver == "homotopy"}
        if self.traced:  # a fallback is then compiled whether it is needed or not
            finish = [finish[-1].replace(method=fallback)]
        exact = ladder(homotopy, most, count, 0, **flags)
        if self._few(count) and not self.traced and len(exact) == 2 and p <= n:
            exact = [*_leaps(exact[-1])[:1], exact[-1]]
        return exact + finish

    def _before(self, sure: list[Stage], shape: tuple[int, int], count: int) -> list[Stage]:
        """The sure stages, behind those of a quicker method if one applies."""
        if self._by_admm(shape, count):
            return self._admm(shape, count, sure)
        return self._products(shape, count, sure) if self._by_products(shape, count) else sure

    def _few(self, count: int) -> bool:
        """Whether the lambdas are too few to share much work."""
        return self.solver == "auto" and count < _MANY and self.cpu and not self.sparse

    def _by_products(self, shape: tuple[int, int], count: int) -> bool:
        """Whether products with a dense X reach an answer sooner than factorizations do."""
        n, p = shape
        if self.gaussian:
            pays = self.kind != "lasso" and min(n, p) > _FEW and p <= 4 * n
        else:
            pays = n * p >= 2**16
        return pays and self._few(count) and not self.curved

    def _products(self, shape: tuple[int, int], count: int, sure: list[Stage]) -> list[Stage]:
        """Only a very wide X needs stops on the way, to find its working sets."""
        n, p = shape
        method = matrix_free if self.gaussian or n < 8 * p else impatient
        if p > 4 * n and not self.dense:
            quick = [Stage(method, stage.width, 1, 0.6, exact=True) for stage in sure]
            return self._quick_first(quick, sure)
        on_moments = 2 * p <= n and p <= MOST_MOMENTS
        whole = Stage(method, p, count, exact=True, on_moments=on_moments, hands_over=True)
        if self.traced or self.dense:
            return [whole, sure[-1]]
        return [*([] if self.uses_moments(n, p, count) else _leaps(whole)), whole, *sure]

    def _by_admm(self, shape: tuple[int, int], count: int) -> bool:
        """Whether lambdas are many enough to share their factorizations."""
        if (
            self.solver != "auto"
            or count < _MANY
            or self.sparse
            or self.kind in ("concave", "bridge")
        ):
            return False
        if self.gaussian and self.kind != "groups":
            return self.kind != "lasso" and (not self.cpu or min(shape) > _FEW)
        return True

    def _admm(self, shape: tuple[int, int], count: int, sure: list[Stage]) -> list[Stage]:
        """It gathers the columns in use by itself, so a roomy working set costs it little."""
        n, p = shape
        tall = n > 20 * p and not self.gaussian  # then a solve costs nothing beside a correlation
        heavy = max(2000, n // 4) < p <= 2 * n  # and then it costs as much
        shares: tuple[float, ...] = (0.15, 0.3, 0.42, 0.56, 0.75) if heavy else (0.15, 0.35, 0.6)
        effort = Effort(20, 1e-5) if tall else Effort(3 if heavy else 8, 0.25)
        shares, pinned = () if self.dense else shares, self.cpu and not self.traced
        narrow = ADMM(LANES, False, shares, effort, pinned)
        cheap = not self.cpu or (tall and n * p > 2**20)  # where memory binds, lanes cost little
        lanes = 20 if cheap and count >= 20 else LANES
        blocks = min(max(2**25 // (lanes * (n + p)), 1), -(-count // lanes))  # between reports
        whole = Stage(replace(narrow, lanes=lanes, whole=True), p, lanes * blocks, 0.7, exact=True)
        widths = [stage.width + min(stage.width, 512) for stage in sure]
        quick = [
            Stage(narrow, width, LANES, 0.9, exact=True) if 2 * max(width, n) < p else whole
            for width in widths
        ]
        return self._quick_first(quick, sure)

    def _nonlinear(self, shape: tuple[int, int], count: int) -> list[Stage]:
        """At each width, the quick method where it applies, and then the sure one."""
        p, ladder = shape[1], partial(self._ladder, shape, count)
        inner = curved.newton if self.curved else fallback if self.traced else newton
        sure = ladder(proximal_newton.around(inner), p, 10, 0.25, exact=True, last_resort=True)
        if self.solver == "auto" and self.sparse and not self.curved:
            return self._matrix_free(p, count, sure)
        return self._before(sure, shape, count)

    def _matrix_free(self, p: int, count: int, sure: list[Stage]) -> list[Stage]:
        quick = [
            Stage(matrix_free, 2 * stage.width, 10, 0.9, exact=True, fill=0.5)
            if 3 * stage.width < p
            else Stage(matrix_free, p, min(25, count), 0.5, exact=True)
            for stage in sure
        ]
        return self._quick_first(quick, sure)

    def _quick_first(self, quick: list[Stage], sure: list[Stage]) -> list[Stage]:
        if self.traced:
            return [*dict.fromkeys(quick), sure[-1]]
        return [*chain(*zip(quick, sure, strict=True))]

    def _ladder(
        self,
        shape: tuple[int, int],
        count: int,
        method: Method,
        most: int,
        block: int,
        stride: float,
        **flags: bool,
    ) -> list[Stage]:
        """One method on ever wider working sets, up to `most` columns."""
        (n, p), widths = shape, [most]
        if not self.dense and (n < p or p > (1024 if count > 1 else 512)):
            width = _snug(shape) if _snug(shape) <= 1024 else 512 if count > 1 else 256
            width = DIRECT if self.sparse else width
            while 4 * width <= 3 * most and not (self.traced and len(widths) > 1):
                widths.insert(-1, width)
                width = self._wider(width)
        squarish = max(DIRECT, 0 if self.sparse else 3 * n)
        ahead = 8 if self.kind == "concave" else 25  # its jumps soon leave any working set

        def stage(width: int) -> Stage:
            if width == p:
                return Stage(method, p, min(block, count), stride, **flags)
            fill = 0.8 if self.sparse else max(0.8, 1 - 400 / width)
            return Stage(
                method, width, ahead, 0.9, on_moments=width <= squarish, fill=fill, **flags
            )

        return list(map(stage, widths))

    def _wider(self, width: int) -> int:
        """The next working set. Each is compiled, which only the large ones are worth."""
        if self.sparse:
            return width * (8 if width == DIRECT else 2)
        return min(4 * width, 2048) if width < 1450 else 64 * round(1.4 * width / 64)


def _leaps(whole: Stage) -> list[Stage]:
    """The same on working sets that are far narrower."""
    first = 256 if whole.width >= 768 else 128 if whole.width >= 384 else 64
    widths = [width for width in (first, 1024, 4096) if 3 * width <= whole.width]
    return [whole.replace(width=width, on_moments=True, leaps=True) for width in widths]


def _snug(shape: tuple[int, int]) -> int:
    """Room for the largest lasso support, and for some candidates."""
    return 64 * -(-(13 * shape[0] + 500) // 640)
