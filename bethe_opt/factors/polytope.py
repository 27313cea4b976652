"""Linear programs on the local polytope: a point that the zeros allow, or prices that show none."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.sparse import eye_array, hstack

from bethe_opt.base.arrays import Floats
from bethe_opt.base.clock import clock
from bethe_opt.base.rounding import EXACT
from bethe_opt.factors.core import Core, Point
from bethe_opt.factors.point import constraints

_NONZEROS_A_SECOND = 1e5
"""HiGHS overruns its time limit on a program that is much larger."""
_DENOMINATOR = 10**6


def vertex(core: Core, seconds: float, seed: int = 0) -> Point | Floats | None:
    """A point, or else a price for each value of a message; None if time runs out.

    With seed 0 the point has the greatest mean log weight, and with others it is a random vertex.
    """
    if core.margins.nnz > _NONZEROS_A_SECOND * seconds:
        return None
    with clock.paused():
        from scipy.optimize import linprog

    rows, entries = len(core.message_states), np.flatnonzero(core.logs > -np.inf)
    matrix: Any = constraints(core, np.arange(rows), entries)[0]
    sums, began = np.append(np.zeros(rows), np.ones(core.n)), clock.now()
    costs = -np.append(core.logs[entries], core.unary)
    costs = np.random.default_rng(seed).random(len(costs)) if seed else costs
    found = linprog(costs, A_eq=matrix, b_eq=sums, options={"time_limit": seconds})
    if found.x is not None:
        masses, tables = np.maximum(found.x, 0.0), np.zeros(len(core.logs))
        tables[entries] = masses[: len(entries)]
        return Point(masses[len(entries) :], tables)
    if (seconds := seconds - (clock.now() - began)) <= 0:
        return None
    # The duals of the least disagreement are Farkas's certificate.
    slack: Any = eye_array(len(sums), rows)
    matrix, costs = hstack((matrix, slack, -slack)), np.append(0 * costs, np.ones(2 * rows))
    least: Any = linprog(costs, A_eq=matrix, b_eq=sums, options={"time_limit": seconds})
    return None if least.x is None else np.asarray(least.eqlin.marginals[:rows])


def over_one_denominator(point: Point) -> Point | None:
    """A vertex is rational, and its denominator need not divide the usual total."""
    values, which = np.unique(np.concatenate(point).round(12), return_inverse=True)
    fractions, total = [Fraction(x).limit_denominator(_DENOMINATOR) for x in values.tolist()], 1
    for fraction in fractions:
        if (total := math.lcm(total, fraction.denominator)) >= EXACT:
            return None
    masses = np.array([float(fraction * total) for fraction in fractions])[which]
    return Point(*np.split(masses, [len(point.states)]))
