"""The Bethe optimum over the cycle polytope, by Weller, Tang, Sontag and Jebara's dual decomposition.

Multipliers on the cycle inequalities change only the couplings, so `solve` bounds the dual at any of
them. docs/theory/cycle-polytope.md proves both ends.
"""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Literal, cast

import numpy as np
from scipy.optimize import minimize

from bethe_opt.base.arrays import Floats
from bethe_opt.base.checks import positive
from bethe_opt.base.errors import InputError, Interrupted
from bethe_opt.base.rounding import ROUNDING, UNIT
from bethe_opt.base.stop import Halted, Stop
from bethe_opt.energy.backend import Backend
from bethe_opt.model.free_energy import conversion_allowance
from bethe_opt.model.model import Model, require_model
from bethe_opt.search.interval import interval_text, text_table
from bethe_opt.search.result import Result
from bethe_opt.search.solve import solve
from bethe_opt.studies.cycle_polytope import CyclePolytope, Inequality

_ROUGH = 0.01
_MEANINGS = {
    "certified": "the width is within eps",
    "time_limit": "more time may narrow it",
    "stalled": "the dual can prove no more, which is usually a duality gap",
    "interrupted": "this is what had been proved",
}


@dataclass(frozen=True, eq=False)
class CycleResult:
    """lower <= log Z_cyc <= upper, whatever the status. `stalled` is usually a duality gap."""

    lower: float
    upper: float
    status: Literal["certified", "stalled", "time_limit", "interrupted"]
    marginals: Floats
    edge_marginals: Floats
    """With `marginals`, the point of the cycle polytope that attains `lower`."""
    inequalities: int
    solves: int
    seconds: float
    eps: float = 1e-3

    def to_dict(self) -> dict[str, object]:
        """What `bethe-opt cycles --json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        return text_table(
            [
                ("log Z_cyc", interval_text(self.lower, self.upper, self.eps)),
                (
                    "",
                    "the Bethe optimum over the cycle polytope in natural log, not the true log Z",
                ),
                ("status", f"{self.status}: {_MEANINGS[self.status]}"),
                ("work", f"{self.inequalities:,} cycle inequalities, {self.solves:,} solves"),
                ("time", f"{self.seconds:.3g} s"),
            ]
        )


def cycle_relaxation(
    model: Model,
    *,
    eps: float = 1e-3,
    backend: str | Backend = "auto",
    time_limit: float | None = 60,
) -> CycleResult:
    """Bound log Z_cyc, the greatest -F over tables that are consistent round every cycle."""
    require_model(model)
    if model.has_zeros:
        raise InputError("the cycle relaxation needs a model without zeros in its tables")
    stop = Stop(time_limit)
    dual = _Dual(model, positive("eps", eps), backend, stop)
    with stop.on_ctrl_c(), suppress(Halted):
        dual.run()
    tables = dual.polytope.tables(dual.point)
    result = CycleResult(
        dual.lower,
        dual.upper,
        "certified" if dual.upper - dual.lower <= eps else stop.reason or "stalled",
        dual.point[: model.n],
        tables[2 * model.n :].reshape(-1, 2, 2),
        len(dual.known),
        dual.solves,
        stop.elapsed,
        dual.eps,
    )
    if stop.interrupted:
        raise Interrupted(result)
    return result


class _Dual:
    """Inequality k is signs[k] @ s <= limits[k]."""

    def __init__(self, model: Model, eps: float, backend: str | Backend, stop: Stop) -> None:
        self.model, self.eps, self.backend, self.stop = model, eps, backend, stop
        self.polytope = CyclePolytope(model._network)
        self.known: set[Inequality] = set()
        self.wanted: set[Inequality] = set()
        self.signs, self.limits = np.empty((0, model.m)), np.empty(0)
        self.lower, self.upper, self.solves = -math.inf, math.inf, 0
        self.point = self.last = np.empty(0)

    def run(self) -> None:
        """Add the inequalities that were broken and descend, until neither end moves."""
        multipliers = np.empty(0)
        self._value(multipliers)
        while True:
            width, added = self.upper - self.lower, self._add_wanted()
            multipliers = np.append(multipliers, np.zeros(added))
            if len(multipliers):  # The dual is convex, and smooth except where wells tie.
                multipliers = minimize(
                    self._value,
                    multipliers,
                    jac=True,
                    method="L-BFGS-B",
                    bounds=[(0, 1e6)] * len(multipliers),
                    options={"maxfun": 40, "maxls": 8, "ftol": 1e-12, "gtol": 1e-9},
                ).x
            for start in (self.last, self.point):
                self._offer(self.polytope.polished(start, self.signs, self.limits))
            if self.upper - self.lower > width - self.eps / 10 and not (added and self.wanted):
                return

    def _add_wanted(self) -> int:
        new = sorted(map(sorted, self.wanted))
        signs = np.zeros((len(new), self.model.m))
        for row, inequality in zip(signs, new, strict=True):
            for edge, sign in inequality:
                row[edge] = sign
        self.signs = np.vstack((self.signs, signs))
        self.limits = (self.signs > 0).sum(axis=1) - 1.0
        self.known, self.wanted = self.known | self.wanted, set()
        return len(new)

    def _value(self, multipliers: Floats) -> tuple[float, Floats]:
        """The dual and a subgradient. Each call tightens both ends."""
        model, pulls = self.model, np.maximum(multipliers, 0.0)
        change = pulls @ self.signs
        shift = math.fsum([*(pulls * self.limits), *(-change)])
        sizes = pulls @ np.abs(self.signs).sum(axis=1) + np.abs(model.weights).sum()
        rounding = (ROUNDING + 4 * len(pulls) * UNIT) * sizes + conversion_allowance(model)
        pulled = Model(model.theta, model.edges, model.weights + 2 * change, model.constant)
        # A line search may overshoot to very strong couplings, where a rough value will do.
        for eps in max(self.eps / 100, _ROUGH), self.eps / 100:
            result = self._solve(pulled, eps)
            self.solves += 1
            overshot = result.lower + shift > self.upper + 10 * _ROUGH
            if overshot or result.width <= self.eps / 100 or result.status != "certified":
                break
        self.upper = min(self.upper, result.upper + shift + float(rounding))
        assert result.marginals is not None
        assert result.edge_marginals is not None
        self.last = np.append(result.marginals, result.edge_marginals[:, 1, 1])
        self._offer(self.last)
        return result.lower + shift, self.limits - self.signs @ (self.polytope.cut @ self.last)

    def _solve(self, model: Model, eps: float) -> Result:
        """An interrupted solve still has true ends."""
        try:
            return solve(model, eps=eps, backend=self.backend, time_limit=self.stop.remaining)
        except Interrupted as interruption:
            self.stop.interrupted = True
            return cast(Result, interruption.result)

    def _offer(self, x: Floats) -> None:
        self.wanted |= self.polytope.broken(x)[1] - self.known
        x, value = self.polytope.repaired(x)
        if (lower := self.model.constant - value - conversion_allowance(self.model)) > self.lower:
            self.lower, self.point = lower, x
        if self.upper - self.lower <= self.eps or self.stop():
            raise Halted
