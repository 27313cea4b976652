"""The root of a search: the LP, tightened by cycles.

HiGHS only proposes the multipliers. The bound is computed from them here, and holds for any.
"""

import math
import time

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.processes import tell
from bethe_opt_backends.natives import highs
from bethe_opt_backends.natives.cycles import violated_cycles
from bethe_opt_backends.natives.polytope import Polytope, Rows, stacked
from bethe_opt_backends.natives.problem import Cuts, Found, Problem

_EPSILON = float(np.finfo(float).eps)
_SLOW = 0.03
"""After three rounds in a row that close less than this share of the gap, branching pays better."""
_VISITS = 3.0
"""The entries that count against the effort, for each nonzero of the matrix and each pivot."""


def solve(problem: Problem) -> Found:
    """The bound, and the cuts that it needs."""
    polytope, cuts = Polytope(problem), Cuts()
    program, random = polytope.relaxation(), np.random.default_rng(problem.seed)
    rows, first_cut = program.rows, len(program.rows.low)
    lp = highs.loaded(program, {"presolve": "off", "threads": 1})
    # The solver keeps at least half of the time, unless the first LP takes it.
    halfway, effort = time.time() + problem.seconds / 2, problem.effort
    best = Found()
    ceiling, idle, seconds = problem.ceiling, 0, problem.seconds
    while True:
        lp.setOptionValue("time_limit", lp.getRunTime() + seconds)
        highs.run(lp, lp.cbSimplexInterrupt)
        solution = lp.getSolution()
        duals, point = np.array(solution.row_dual), np.array(solution.col_value)
        if len(duals) != len(rows.low) or not np.isfinite(duals).all():
            return best
        duals = np.where(rows.high == math.inf, duals.clip(0), duals)
        bound = _proved(polytope, rows, duals)
        labels, gain = polytope.rounded(point), bound - best.bound
        if gain >= 0:
            best = Found(bound=bound, cuts=cuts.rows(duals[first_cut:] > 0))
        tell(Found(labels, best.bound))
        ceiling = min(ceiling, problem.cost(labels) - problem.gap)
        idle = idle + 1 if gain < _SLOW * (ceiling - best.bound) else 0
        effort -= _VISITS * rows.matrix.nnz * lp.getInfo().simplex_iteration_count
        seconds = halfway - time.time()
        if best.bound >= ceiling or idle == 3 or min(effort, seconds) <= 0:
            return best
        if highs.ending(lp) != "kOptimal":
            return best
        more = violated_cycles(polytope, point, max(20, 2 * len(problem.edges)), random)
        if not len(more.floors):
            return best
        highs.add_rows(lp, added := polytope.rows_of(more))
        rows, cuts = stacked(rows, added), cuts.joined(more)


def _proved(polytope: Polytope, rows: Rows, duals: Floats) -> float:
    """A labelling costs at least duals . low plus the reduced costs of the columns that it uses,
    which are one from each pairwise term, and any of the larger factors'.

    Every sum is charged its worst rounding."""
    matrix, labels, problem = rows.matrix, polytope.labels, polytope.problem
    starts = np.concatenate((problem.label_start[:-1], labels + problem.table_start))
    allowed = polytope.costs < math.inf
    sizes = np.where(allowed, polytope.costs, 0.0) + abs(matrix).T @ np.abs(duals)
    error = (np.bincount(matrix.indices, minlength=len(sizes)) + 4) * _EPSILON * sizes
    reduced = polytope.costs - matrix.T @ duals - error
    least = np.minimum.reduceat(reduced[: polytope.pairwise], starts[:-1])
    least[least == math.inf] = 0.0
    terms = np.concatenate((duals * rows.low, least, reduced[polytope.pairwise :].clip(max=0)))
    return math.fsum(terms) - 4 * _EPSILON * float(np.abs(terms).sum())
