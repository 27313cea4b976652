"""The bound for binary variables, from cavities for each cell of a marginal's interval."""

import math

import numpy as np

from bethe_opt_check.container import Record, require
from bethe_opt_check.factors.bound import marginals
from bethe_opt_check.factors.boxes import Box
from bethe_opt_check.factors.soft import runs
from bethe_opt_check.interval import Interval, exp, group_totals, log, total, up
from bethe_opt_check.work import PASS, spend

_MOST_CHOICES = 2**24


def mesh_bound(box: Box, step: Record) -> float:
    soft, n = box.soft, len(box.soft.labels)
    require(soft.labels == 2, "a mesh needs binary variables")
    cells = step.ints("cells", n, least=1, below=_MOST_CHOICES)
    cuts = step.floats("cuts", int(cells.sum()) - n)
    cavity = step.floats("cavity", 2, int(cells[soft.member].sum()))
    require(cavity <= 0, "a cavity is above 0")
    spend(20 * PASS + 4 * cavity.size)
    low, high = (ends[:, 1] for ends in marginals(box, np.arange(2 * n).reshape(n, 2)))
    if (low > high).any():
        return -math.inf

    start, variable = np.append(0, np.cumsum(cells)), np.repeat(np.arange(n), cells)
    before, cell = start - np.arange(n + 1), runs(start, soft.member)
    off, on = (
        up(soft.unary[2 * variable + s] - group_totals(cavity[s], cell, len(variable), -1))
        for s in (0, 1)
    )
    terms = np.full(n, -math.inf)
    for ends in np.insert(cuts, before[:-1], low), np.insert(cuts, before[1:], high):
        q = Interval(np.clip(ends, low[variable], high[variable]))
        convex = _times_log(q) + _times_log(1.0 - q)
        own = (1.0 - q) * off + q * on + convex * (np.diff(soft.around_start)[variable] - 1.0)
        np.maximum.at(terms, variable, own.hi)

    weights = iter(np.split(exp(cavity, 1), np.cumsum(cells[soft.member]), axis=1))
    greatest = []
    for scope, sums in zip(
        soft.scopes, np.split(soft.weights, np.cumsum(soft.sizes)), strict=False
    ):
        choices = math.prod(np.maximum(cells[scope], 2).tolist())
        require(choices <= _MOST_CHOICES, "a factor has too many choices of cells")
        spend(len(scope) * (PASS + choices) / 50)
        for _ in scope:
            sums = sums.reshape(2, -1).T @ next(weights)
        # Each step rounds a product and a sum, and underflow is far below the 1e-200.
        greatest.append(sums.max() * (1 + 2.0**-50 * len(scope)) + 1e-200)
    return total(np.concatenate((terms, soft.peaks, log(np.array(greatest), 1))), 1)


def _times_log(q: Interval) -> Interval:
    """Its upper end is at least q log q."""
    return q * log(np.maximum(q.hi, 1e-300), 1)
