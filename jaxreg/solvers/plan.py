"""How to go about a job: the choices by shape, penalty or device. `stages` works out the rest."""

from typing import Literal

from jaxreg.base.tree import Record, static
from jaxreg.design.data import Data

Solver = Literal["auto", "ista", "fista", "svd", "homotopy", "newton"]
GENERAL_SOLVERS = ("auto", "ista", "fista")
MOST_MOMENTS = 2048  # columns, up to which a Gram matrix is worth forming where it is optional
_FEW = 128  # rows or columns, up to which a factorization for each lambda is the quickest way
_LARGE = 2**16  # entries of X, under which Newton steps cost little, and end at rounding error
_MANY = 10  # lambdas, from which they can share factorizations
Kind = Literal["ridge", "lasso", "elastic", "concave", "groups", "bridge", "custom"]
First = Literal["homotopy", "admm", "products"]


class Plan(Record):
    """What is known about a job before any arithmetic.

    `gaussian` is for plain least squares. `singly` keeps folds and targets out of `vmap`.
    `room` is the number of entries that a batch's largest array may have. `sparse` is for a sparse
    X, which is `decomposable` only if a decomposition needs nothing large and dense.
    `leaves_noise` says that least squares on all columns is within reach, and leaves a residual.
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
    leaves_noise: bool = static()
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
    def relaxable(self) -> bool:
        """Whether each answer has a support on which to refit least squares."""
        return self.gaussian and not (self.general or self.dense or self.bounded)

    @property
    def closed_form(self) -> bool:
        """Whether one decomposition solves it."""
        plain = self.kind == "ridge" and self.gaussian and not self.bounded
        return plain and self.decomposable and self.solver in ("auto", "svd")

    def uses_moments(self, n: int, p: int, count: int) -> bool:
        """Whether X'X is worth forming. One sparse fit is quicker on a few of many columns."""
        most = min(n, MOST_MOMENTS) if self.sparse else n
        for_one = MOST_MOMENTS if self.curved else 512
        return self.gaussian and p <= most and (count > 1 or p <= for_one or self.dense)

    def solves_once(self, data: Data, count: int) -> bool:
        """Whether ridge's coefficients come much sooner by Cholesky than by its decomposition."""
        n, p = data.X.shape
        return self.closed_form and count == 1 and data.targets is None and _FEW < p <= n

    def in_row_space(self, data: Data, count: int) -> bool:
        """Whether ridge with another loss is much quicker in the principal directions."""
        (n, p), plain = data.X.shape, self.kind == "ridge" and self.solver == "auto"
        plain &= not (self.gaussian or self.bounded) and data.layout.columns.free is None
        pays = count >= _MANY and p > 2 * n and n * p >= _LARGE
        return plain and pays and not (self.traced or self.sparse or data.sharded)

    def few(self, count: int) -> bool:
        """Whether the lambdas are too few to share much work."""
        return self.solver == "auto" and count < _MANY and self.cpu

    def first_method(self, n: int, p: int, count: int) -> First | None:
        """What to try before Newton steps, if anything."""
        if self.solver != "auto" or self.kind in ("concave", "bridge", "custom"):
            return "homotopy" if self.solver == "homotopy" else None
        if self.sparse:
            return "products" if n * p >= _LARGE else None
        if self.gaussian and self.kind == "lasso":
            return "homotopy"
        plain = self.gaussian and not self.curved
        if count >= _MANY:
            return None if plain and self.cpu and min(n, p) <= _FEW else "admm"
        pays = min(n, p) > _FEW and p <= 4 * n if plain else n * p >= _LARGE
        return "products" if pays and self.few(count) else None

    def iterates(self, shape: tuple[int, int], count: int) -> bool:
        """Whether the first method gains digits gradually, so that asking for fewer is quicker."""
        quick = self.first_method(*shape, count) in ("admm", "products")
        return self.sparse or not self.gaussian or quick

    def copies(self, data: Data, count: int) -> tuple[str, ...]:
        """Those of `Rows.transposed` and `Rows.rough` that would pay."""
        (n, p), here = data.X.shape, self.cpu and not (self.traced or self.sparse or data.sharded)
        if not (here and 2**20 <= n * p <= 2**28):  # worth compiling, and with memory to spare
            return ()
        if p > 4 * n and self.kind in ("lasso", "elastic"):
            return ("rough",)
        by_admm = self.first_method(n, p, count) == "admm" and not self.closed_form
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
