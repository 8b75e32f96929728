"""Which methods to use, in which order. Each takes over where the one before gives up."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from jaxreg.base.numerics import LANES
from jaxreg.design.support import DIRECT
from jaxreg.solvers import curved, proximal_newton
from jaxreg.solvers.admm import ADMM
from jaxreg.solvers.fista import fista, ista
from jaxreg.solvers.homotopy import homotopy
from jaxreg.solvers.matrix_free import impatient, matrix_free
from jaxreg.solvers.newton import fallback, newton
from jaxreg.solvers.plan import MOST_MOMENTS, Plan
from jaxreg.solvers.problem import Method
from jaxreg.solvers.splitting import Effort
from jaxreg.solvers.sweep import Stage


def stages(plan: Plan, design: Any, count: int) -> list[Stage]:
    """The stages for `count` lambdas."""
    n, p = design.shape
    return _Case(plan.replace(sparse=design.sparse), n, p, count).stages()


@dataclass
class _Case:
    """A plan, for a design of n rows and p columns."""

    plan: Plan
    n: int
    p: int
    count: int

    def stages(self) -> list[Stage]:
        plan = self.plan
        if plan.kind == "concave":  # short strides keep to one local minimum
            method = getattr(curved, "newton" if plan.solver == "auto" else plan.solver)
            method = method if plan.gaussian else proximal_newton.around(method)
            return self.ladder(method, self.p, 25, 0.8, last_resort=True, independent=plan.gaussian)
        if plan.solver in ("ista", "fista"):
            method = ista if plan.solver == "ista" else fista
            return self.ladder(method, self.p, 20, 0, last_resort=True)
        match plan.first_method(self.n, self.p, self.count):
            case "homotopy":
                return self.homotopy(self.newton())
            case "admm":
                return self.admm(self.newton())
            case "products":
                products = self.sparse_products if plan.sparse else self.dense_products
                return products(self.newton())
        return self.newton()

    def newton(self) -> list[Stage]:
        """The stages that are sure to finish. The methods below put quicker ones before them."""
        plan, flags = self.plan, {"exact": True, "last_resort": True}
        if not plan.gaussian:
            inner = curved.newton if plan.curved else fallback if plan.traced else newton
            return self.ladder(proximal_newton.around(inner), self.p, 10, 0.25, **flags)
        whole = plan.kind == "ridge" and not plan.bounded  # so its support has one size
        method = curved.newton if plan.curved else fallback if whole else newton
        return self.ladder(method, self.p, 25, 0.5, **flags)

    def homotopy(self, sure: list[Stage]) -> list[Stage]:
        plan, p = self.plan, self.p
        most = p if 3 * p <= 4 * self.snug else self.snug
        flags = {"exact": True, "independent": True, "last_resort": plan.solver == "homotopy"}
        exact = self.ladder(homotopy, most, self.count, 0, **flags)
        if plan.traced:  # a fallback is then compiled whether it is needed or not
            last = sure[-1].replace(method=fallback)
            if most < p or plan.solver == "homotopy":
                return [*exact, last]
            return [*exact[:-1], last.replace(opening=homotopy, block=self.count)]
        if plan.few(self.count) and len(exact) == 2 and p <= self.n:
            exact[0] = self.leaps(exact[1])[0]
        return exact + sure

    def admm(self, sure: list[Stage]) -> list[Stage]:
        """It gathers the columns in use by itself, so a roomy working set costs it little."""
        plan, n, p, count = self.plan, self.n, self.p, self.count
        tall = n > 20 * p and not plan.gaussian  # then a solve costs nothing beside a correlation
        heavy = max(2000, n // 4) < p <= 2 * n  # and then it costs as much
        shares: tuple[float, ...] = (0.15, 0.3, 0.42, 0.56, 0.75) if heavy else (0.15, 0.35, 0.6)
        effort = Effort(20, 1e-5) if tall else Effort(3 if heavy else 8, 0.25)
        shares, pinned = () if plan.dense else shares, plan.cpu and not plan.traced
        narrow = ADMM(LANES, False, shares, effort, pinned)
        cheap = not plan.cpu or (tall and n * p > 2**20)  # where memory binds, lanes cost little
        lanes = 20 if cheap and count >= 20 else LANES
        blocks = min(max(2**25 // (lanes * (n + p)), 1), -(-count // lanes))  # between reports
        whole = Stage(replace(narrow, lanes=lanes, whole=True), p, lanes * blocks, 0.7, exact=True)
        widths = [stage.width + min(stage.width, 512) for stage in sure]
        quick = [
            Stage(narrow, width, LANES, 0.9, exact=True) if 2 * max(width, n) < p else whole
            for width in widths
        ]
        return self.in_turn(quick, sure)

    def dense_products(self, sure: list[Stage]) -> list[Stage]:
        """Only a very wide X needs stops on the way, to find its working sets."""
        plan, n, p = self.plan, self.n, self.p
        if p > 4 * n and not plan.dense:
            quick = [Stage(matrix_free, stage.width, 1, 0.6, exact=True) for stage in sure]
            return self.in_turn(quick, sure)
        method = matrix_free if plan.gaussian or n < 8 * p else impatient
        on_moments = 2 * p <= n and p <= MOST_MOMENTS
        return self.straight(method, on_moments, sure)

    def sparse_products(self, sure: list[Stage]) -> list[Stage]:
        if self.plan.few(self.count):
            return self.straight(matrix_free, False, sure)
        quick = [
            Stage(matrix_free, 2 * stage.width, 10, 0.9, exact=True, fill=0.5)
            if 3 * stage.width < self.p
            else Stage(matrix_free, self.p, min(25, self.count), 0.5, exact=True)
            for stage in sure
        ]
        return self.in_turn(quick, sure)

    def straight(self, method: Method, on_moments: bool, sure: list[Stage]) -> list[Stage]:
        """With no stops on the way to each lambda."""
        plan, n, p, count = self.plan, self.n, self.p, self.count
        whole = Stage(method, p, count, exact=True, on_moments=on_moments, hands_over=True)
        if plan.traced or plan.dense:
            return [whole, sure[-1]]
        return [*([] if plan.uses_moments(n, p, count) else self.leaps(whole)), whole, *sure]

    def leaps(self, whole: Stage) -> list[Stage]:
        """The same on working sets that are far narrower."""
        dense, first = not self.plan.sparse, 256 if self.p >= 768 else 128 if self.p >= 384 else 64
        widths = (first, 1024, 4096) if dense else (2**11, 2**14, 2**17)
        return [
            whole.replace(width=x, on_moments=dense, leaps=True) for x in widths if 3 * x <= self.p
        ]

    def in_turn(self, quick: list[Stage], sure: list[Stage]) -> list[Stage]:
        """At each width, the quick method and then the sure one."""
        if self.plan.traced:
            return [*dict.fromkeys(quick), sure[-1]]
        return [*chain(*zip(quick, sure, strict=True))]

    def ladder(
        self, method: Method, most: int, block: int, stride: float, **flags: Any
    ) -> list[Stage]:
        """One method on ever wider working sets, up to `most` columns."""
        plan, n, p, count, widths = self.plan, self.n, self.p, self.count, [most]
        if not plan.dense and (n < p or p > (1024 if count > 1 else 512)):
            width = self.snug if self.snug <= 1024 else 512 if count > 1 else 256
            width = DIRECT if plan.sparse else width
            while 4 * width <= 3 * most and not (plan.traced and len(widths) > 1):
                widths.insert(-1, width)
                width = self.wider(width)
        squarish = max(DIRECT, 0 if plan.sparse else 3 * n)
        ahead = 8 if plan.kind == "concave" else 25  # its jumps soon leave any working set

        def stage(width: int) -> Stage:
            if width == p:
                return Stage(method, p, min(block, count), stride, **flags)
            fill = 0.8 if plan.sparse else max(0.8, 1 - 400 / width)
            return Stage(
                method, width, ahead, 0.9, on_moments=width <= squarish, fill=fill, **flags
            )

        return list(map(stage, widths))

    def wider(self, width: int) -> int:
        """The next working set. Each is compiled, which only the large ones are worth."""
        if self.plan.sparse:
            return width * (8 if width == DIRECT else 2)
        return min(4 * width, 2048) if width < 1450 else 64 * round(1.4 * width / 64)

    @property
    def snug(self) -> int:
        """Room for the largest lasso support, and for some candidates."""
        return 64 * -(-(13 * self.n + 500) // 640)
