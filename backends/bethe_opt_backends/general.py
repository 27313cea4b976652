"""What the backends on general solvers share: scaled costs, and a process that can be killed."""

import math
import time
from typing import Any, ClassVar

import numpy as np

from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Answer, Backend, Start
from bethe_opt.energy.energy import Energy, Shape
from bethe_opt.energy.isolation import CHILD_BYTES, isolated, prepare
from bethe_opt.energy.local_search import usable
from bethe_opt.energy.scaling import from_zero, has_whole_costs
from bethe_opt_backends.natives.problem import Found, Problem

_GRACE = 1.2
"""Seconds past the time limit in which a solver may hand in what it has proved."""


class GeneralSolver(Backend):
    proves = "the optimum, or a lower bound when stopped"

    function: ClassVar[str]
    """`module:name` of the function from a Problem to what was Found."""
    largest_cost: ClassVar[float]
    tolerance: ClassVar[float | None] = None
    """What the solver's bound may be off by for each term. None for a solver of whole costs."""
    bytes_per_entry: ClassVar[float]

    def memory(self, shape: Shape) -> float:
        return CHILD_BYTES + self.bytes_per_entry * (shape.entries + float(shape.labels.sum()))

    def solver_options(self) -> dict[str, Any]:
        return {}

    def solve(
        self, energy: Energy, *, gap: float, stop: Stop, start: Start | None = None
    ) -> Answer:
        shifted, offset = from_zero(energy)
        if offset == math.inf:
            return Answer("infeasible", lower_bound=math.inf)
        if not energy.n:
            return Answer("optimal", np.empty(0, np.int64), offset)
        unit, terms = self._unit(shifted, gap), energy.n + len(energy.edges)
        # Rounding costs down keeps every bound valid.
        unary, tables = (
            costs / unit if self.tolerance else np.floor(costs / unit)
            for costs in (shifted.unary_costs, shifted.table_costs)
        )
        prepare(self.function, stop)  # before the deadline is read off the clock
        problem = Problem(
            energy.label_start,
            unary,
            energy.edges,
            energy.table_start,
            tables,
            _is_ordered(energy),
            usable(energy, start.labels if start else None),
            gap / unit / 2,
            time.time() + stop.remaining,
            self.seed % 2**31,
            self.threads,
            self.solver_options(),
        )
        found = isolated(self.function, problem, stop=stop, grace=_GRACE) or Found(False, None, 0.0)
        if found.bound == math.inf:
            return Answer("infeasible", lower_bound=math.inf)
        proved = unit * max(0.0, found.bound - terms * (self.tolerance or 0.0))
        bound = offset + proved - ROUNDING * (abs(offset) + proved)
        if found.labels is None:
            return Answer("unknown", lower_bound=bound)
        labels = np.array(found.labels, np.int64)
        return Answer("optimal" if found.finished else "feasible", labels, bound)

    def _unit(self, shifted: Energy, gap: float) -> float:
        """A power of two, so that dividing by it is exact. Small integers solve faster."""
        largest = max(
            costs.max(initial=1e-100, where=costs < math.inf)
            for costs in (shifted.unary_costs, shifted.table_costs)
        )
        finest = math.ldexp(1.0, math.frexp(largest / self.largest_cost)[1])
        if self.tolerance:
            return finest
        if has_whole_costs(shifted):
            return max(finest, 1.0)
        enough = min(gap, largest) / (4 * (shifted.n + len(shifted.edges)))
        return max(finest, math.ldexp(1.0, math.frexp(enough)[1]) if enough else 0.0)


def _is_ordered(energy: Energy) -> bool:
    """Whether there are many labels, and each table is close to submodular or supermodular."""
    if energy.labels.mean() < 4 or not np.isfinite(energy.table_costs).all():
        return False
    sample = range(0, len(energy.edges), 1 + len(energy.edges) // 1000)  # It only steers a search.
    mixed = (np.diff(np.diff(energy.table(e), axis=0)) for e in sample)
    return all(np.abs(steps).sum() <= 1.5 * abs(steps.sum()) + 1e-6 for steps in mixed)
