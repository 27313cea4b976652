"""The order encoding: Booleans "label >= k", whose products cost the tables' mixed differences."""

import math
from collections.abc import Iterator

import numpy as np
from ortools.sat.python import cp_model

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt_backends.natives.problem import Found, Problem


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
    if problem.ordered and problem.hint is not None:  # A fixed order finds good labels late.
        _bisect(model, steps, solver)
    status = solver.solve(model)
    if status == cp_model.INFEASIBLE:
        return Found(True, None, math.inf)
    if status == cp_model.UNKNOWN:  # Its bound may be a placeholder.
        return Found(False, None, 0.0)
    if status == cp_model.MODEL_INVALID:
        raise RuntimeError(model.validate())
    labels = [sum(map(solver.boolean_value, chain)) for chain in steps]
    return Found(status == cp_model.OPTIMAL, labels, solver.best_objective_bound)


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
    def is_not(i: int, label: int) -> list[cp_model.LiteralT]:
        return [*(~step for step in steps[i][:label][-1:]), *steps[i][label : label + 1]]

    rows = [_whole(row) for row in problem.rows()]
    for i, row in enumerate(problem.rows()):
        for lower, higher in zip(steps[i], steps[i][1:], strict=False):
            model.add_implication(higher, lower)
        for label in np.flatnonzero(row == math.inf).tolist():
            model.add_bool_or(is_not(i, label))
    terms: list[cp_model.IntVar] = []
    weights: list[int] = []
    for i, j, costs in problem.tables():
        for a, b in np.argwhere(costs == math.inf).tolist():
            model.add_bool_or(is_not(i, a) + is_not(j, b))
        table = _whole(costs)
        rows[i] += table[:, 0]
        rows[j] += table[0] - table[0, 0]
        mixed = np.diff(np.diff(table, axis=0), axis=1)
        for a, b in np.argwhere(mixed).tolist():
            # Half of these clauses would do, but then the search would branch on every product.
            both = model.new_bool_var("")
            model.add_bool_or([~steps[i][a], ~steps[j][b], both])
            model.add_implication(both, steps[i][a])
            model.add_implication(both, steps[j][b])
            terms.append(both)
            weights.append(int(mixed[a, b]))
    for chain, whole in zip(steps, rows, strict=True):
        terms += chain
        weights += np.diff(whole).tolist()
    constant = sum(int(whole[0]) for whole in rows)
    model.minimize(cp_model.LinearExpr.weighted_sum(terms, weights) + constant)


def _whole(costs: Floats) -> Ints:
    """Forbidden entries have clauses of their own, so any cost will do for them."""
    return np.where(costs < math.inf, costs, 0).astype(np.int64)
