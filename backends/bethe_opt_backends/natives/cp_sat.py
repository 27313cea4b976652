"""The order encoding: Booleans "label >= k", whose products cost the tables' mixed differences.

A larger factor is a few clauses, or else a table constraint with a Boolean for each allowed tuple.
"""

import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from ortools.sat.python import cp_model
from scipy import sparse

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.errors import InputError
from bethe_opt.base.processes import tell
from bethe_opt.energy.polytope import entry_labels
from bethe_opt_backends.natives.problem import Factor, Found, Problem, RisingBound, when_stopped

_EFFORT_A_SECOND = 1e8
"""For CP-SAT's deterministic time."""


class _Labellings(cp_model.CpSolverSolutionCallback):
    def __init__(self, steps: list[list[cp_model.IntVar]]) -> None:
        super().__init__()
        self._steps = steps

    def on_solution_callback(self) -> None:
        tell(Found(np.array([sum(map(self.boolean_value, chain)) for chain in self._steps])))


def check(options: dict[str, Any]) -> None:
    solver = cp_model.CpSolver()
    _set_options(solver, options)
    if solver.solve(cp_model.CpModel()) == cp_model.MODEL_INVALID:
        raise InputError(f"CP-SAT refuses the options: {solver.solution_info()}")


def solve(problem: Problem) -> Found:
    model = cp_model.CpModel()
    steps = [[model.new_bool_var("") for _ in row[1:]] for row in problem.rows()]
    _encode(model, steps, problem)
    if problem.hint is not None:
        for chain, label in zip(steps, problem.hint.tolist(), strict=True):
            for k, step in enumerate(chain):
                model.add_hint(step, k < label)

    solver = cp_model.CpSolver()
    settings = solver.parameters
    settings.linearization_level, settings.catch_sigint_signal = 2, False
    settings.num_workers, settings.random_seed = problem.threads, problem.seed
    settings.absolute_gap_limit, settings.max_time_in_seconds = problem.gap, problem.seconds
    settings.max_deterministic_time = problem.effort / _EFFORT_A_SECOND
    if problem.ordered and problem.hint is not None:  # A fixed order finds good labels late.
        _bisect(model, steps, solver)
    _set_options(solver, problem.options)
    solver.best_bound_callback = rising = RisingBound()
    # Python runs a handler only in the main thread, and so that must not be inside the solver.
    with when_stopped(solver.stop_search), ThreadPoolExecutor(1) as pool:
        status = pool.submit(solver.solve, model, _Labellings(steps)).result()
    if status == cp_model.INFEASIBLE:
        return Found(None, math.inf, True)
    if status == cp_model.UNKNOWN:  # Its final bound may be a placeholder.
        return Found(None, rising.bound)
    if status == cp_model.MODEL_INVALID:
        raise RuntimeError(solver.solution_info())
    labels = np.array([sum(map(solver.boolean_value, chain)) for chain in steps])
    return Found(labels, solver.best_objective_bound, status == cp_model.OPTIMAL)


def _set_options(solver: cp_model.CpSolver, options: dict[str, Any]) -> None:
    for key, value in options.items():
        if not any(
            solver.parameters.merge_text_format(f"{key}: {text}") for text in (value, f'"{value}"')
        ):
            raise InputError(f"CP-SAT has no parameter {key} that can be {value!r}")


def _bisect(
    model: cp_model.CpModel, steps: list[list[cp_model.IntVar]], solver: cp_model.CpSolver
) -> None:
    """Halve every variable's range in turn, and spend the time on the LP alone."""
    order = [(depth, step) for chain in steps for depth, step in _by_depth(chain, 0)]
    model.add_decision_strategy(
        [step for _, step in sorted(order, key=lambda pair: pair[0])],
        cp_model.CHOOSE_FIRST,
        cp_model.SELECT_MIN_VALUE,
    )
    settings = solver.parameters
    settings.search_branching = cp_model.FIXED_SEARCH
    settings.cp_model_presolve = settings.use_sat_inprocessing = False
    settings.cp_model_probing_level = settings.symmetry_level = settings.cut_level = 0
    settings.root_lp_iterations = 100_000


def _by_depth(chain: list[cp_model.IntVar], depth: int) -> Iterator[tuple[int, cp_model.IntVar]]:
    if chain:
        middle = len(chain) // 2
        yield depth, chain[middle]
        yield from _by_depth(chain[:middle], depth + 1)
        yield from _by_depth(chain[middle + 1 :], depth + 1)


def _encode(model: cp_model.CpModel, steps: list[list[cp_model.IntVar]], problem: Problem) -> None:
    start, cuts = problem.label_start, problem.cuts
    _, first, second = entry_labels(start, problem.edges, problem.table_start)
    reaches: list[Any] = [step for chain in steps for step in (None, *chain)]
    reaches.append(None)

    # Each label has literals of which exactly one is true, or none if it is chosen.
    is_not = [
        ([] if this is None else [~this]) + ([] if above is None else [above])
        for this, above in itertools.pairwise(reaches)
    ]
    for chain in steps:
        for lower, higher in itertools.pairwise(chain):
            model.add_implication(higher, lower)
    for label in np.flatnonzero(problem.unary_costs == math.inf).tolist():
        model.add_bool_or(is_not[label])
    for entry in np.flatnonzero(problem.table_costs == math.inf).tolist():
        model.add_bool_or(is_not[first[entry]] + is_not[second[entry]])
    by_variable = [is_not[begin:end] for begin, end in itertools.pairwise(start.tolist())]
    paid = [term for factor in problem.factors() for term in _post(model, factor, by_variable)]

    costs = _whole(np.concatenate((problem.unary_costs, problem.table_costs)))
    row = np.append(np.zeros(len(costs), np.int64), cuts.row + 1)
    column = np.append(np.arange(len(costs)), start[-1] + cuts.entry)
    shape = len(cuts.floors) + 1, len(costs)
    sums = sparse.csr_array((np.append(costs, cuts.weight), (row, column)), shape=shape)
    sums = sparse.csr_array(sums @ _indicators(problem, first, second))
    sums.eliminate_zeros()
    booleans = dict(enumerate(reaches[:-1]))
    for column in np.unique(sums.indices[sums.indices >= start[-1]]).tolist():
        # Half of these clauses would do, but then the search would branch on every product.
        one, other = (reaches[label[column - start[-1]]] for label in (first, second))
        booleans[column] = both = model.new_bool_var("")
        model.add_bool_or([~one, ~other, both])
        model.add_bool_and([one, other]).only_enforce_if(both)
    booleans[0] = 1

    def total(row: int) -> cp_model.LinearExpr:
        span = slice(*sums.indptr[row : row + 2])
        terms = [booleans[column] for column in sums.indices[span].tolist()]
        return cp_model.LinearExpr.weighted_sum(terms, sums.data[span].tolist())

    model.minimize(objective := total(0) + cp_model.LinearExpr.sum(paid))
    if problem.ceiling < 2**62:
        model.add(objective <= math.ceil(problem.ceiling) - 1)
    for cut, floor in enumerate(cuts.floors.tolist(), 1):
        model.add(total(cut) >= floor)


def _post(
    model: cp_model.CpModel, factor: Factor, is_not: list[list[list[Any]]]
) -> Iterator[cp_model.LinearExpr]:
    """Add the factor's constraints, and give the terms of its cost."""
    chosen = {key: model.new_bool_var("") for key, cost in factor.costs.items() if cost < math.inf}
    if factor.default == 0:
        for key in factor.costs:
            clause = [x for i, k in zip(factor.scope, key, strict=True) for x in is_not[i][k]]
            model.add_bool_or([*clause, chosen.get(key, False)])
    else:
        model.add_exactly_one(chosen.values())
        for place, i in enumerate(factor.scope):
            supports = [list(literals) for literals in is_not[i]]
            for key, boolean in chosen.items():
                supports[key[place]].append(boolean)
            for literals in supports:
                model.add_exactly_one(literals)
    return (int(factor.costs[key]) * boolean for key, boolean in chosen.items())


def _indicators(problem: Problem, first: Ints, second: Ints) -> sparse.csr_array:
    """Each label's and entry's indicator, in terms of "this label or above" and products of those.

    These take the column of their own label or entry. Column 0 stands for the constant 1.
    """
    start, table_start = problem.label_start, problem.table_start
    labels, entries = np.arange(start[-1]), start[-1] + np.arange(len(first))
    least, greatest = np.isin(labels, start), np.isin(labels + 1, start)
    reach = np.where(least, 0, labels)
    product = np.where(least[first], reach[second], np.where(least[second], first, entries))
    width = np.repeat(np.diff(start)[problem.edges[:, 1]], np.diff(table_start))
    down, across = np.flatnonzero(~greatest[first]), np.flatnonzero(~greatest[second])
    both = np.intersect1d(down, across)
    parts = [
        (labels, reach, 1),
        (labels[~greatest], labels[~greatest] + 1, -1),
        (entries, product, 1),
        (entries[down], product[down + width[down]], -1),
        (entries[across], product[across + 1], -1),
        (entries[both], product[both + width[both] + 1], 1),
    ]
    rows, columns, signs = zip(*parts, strict=True)
    weights = np.repeat(signs, [len(part) for part in rows])
    size = len(labels) + len(entries)
    return sparse.csr_array(
        (weights, (np.concatenate(rows), np.concatenate(columns))), shape=(size, size)
    )


def _whole(costs: Floats) -> Ints:
    """Forbidden entries have clauses of their own, so any cost will do for them."""
    return np.where(costs < math.inf, costs, 0).astype(np.int64)
