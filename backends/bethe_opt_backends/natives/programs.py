"""The local polytope in Pyomo: an indicator for each label, and a continuous share for each pair."""

import itertools
import math
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression

from bethe_opt.base.errors import InputError
from bethe_opt_backends.natives.problem import Found, Problem

_NAMES = {
    "highs": ("mip_rel_gap", "mip_abs_gap", "random_seed", "threads"),
    "gurobi": ("MIPGap", "MIPGapAbs", "Seed", "Threads"),
    "cplex": ("mip_tolerances_mipgap", "mip_tolerances_absmipgap", "randomseed", "threads"),
    "cbc": ("ratioGap", "allowableGap", "randomCbcSeed", "threads"),
}
"""Each solver's relative gap, absolute gap, seed and threads. Others keep their defaults."""
_HIGHS_ON_MESHES = {
    "mip_pscost_minreliable": 0,
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}
"""The tree is small and each LP is dear, so strong branching and sub-MIPs cost more than they save."""


def open_solver(name: str, options: dict[str, Any]) -> Any:
    solver = pyo.SolverFactory(name)
    if not solver.available(exception_flag=False):
        raise InputError(f"Pyomo finds no solver {name!r} on this machine")
    if "highs" in name:
        _prepare_highs(options)
    return solver


def check(name: str, options: dict[str, Any]) -> None:
    open_solver(name, options)


def solve(problem: Problem) -> Found:
    options = dict(problem.options)
    name = options.pop("solver")
    names = next((names for family, names in _NAMES.items() if family in name), ())
    defaults = dict(zip(names, (0.0, problem.gap, problem.seed, problem.threads), strict=False))
    if "highs" in name and problem.ordered:
        defaults |= _HIGHS_ON_MESHES
    options = defaults | options
    solver = open_solver(name, options)
    model, choices = _program(problem)
    results = solver.solve(model, load_solutions=False, options=options, timelimit=problem.seconds)
    ending = str(results.solver.termination_condition)
    if ending in ("infeasible", "infeasibleOrUnbounded"):
        return Found(True, None, math.inf)
    bound = results.problem.lower_bound  # the dual bound, whatever the gap
    bound = float(bound) if bound is not None and math.isfinite(bound) else 0.0
    if not len(results.solution):
        return Found(False, None, bound)
    model.solutions.load_from(results)
    labels = [int(np.argmax([x.value or 0.0 for x in row])) for row in choices]
    return Found(ending == "optimal", labels, bound)


def _prepare_highs(options: dict[str, Any]) -> None:
    """HiGHS passes over a bad option in silence, and keeps the threads of its first run."""
    import highspy

    highspy.Highs.resetGlobalScheduler(True)
    highs = highspy.Highs()
    for key, value in options.items():
        if highs.setOptionValue(key, str(value).lower()) != highspy.HighsStatus.kOk:
            raise InputError(f"HiGHS has no option {key} that can be {value!r}")


def _program(problem: Problem) -> tuple[Any, list[list[Any]]]:
    model = pyo.ConcreteModel()
    labels = range(len(problem.unary_costs))
    model.x = pyo.Var(labels, domain=pyo.UnitInterval if problem.ordered else pyo.Binary)
    model.y = pyo.Var(range(len(problem.table_costs)), bounds=(0, 1))
    model.rows = pyo.ConstraintList()
    x, y = list(model.x.values()), list(model.y.values())
    costs = np.concatenate((problem.unary_costs, problem.table_costs))
    columns = x + y
    for k in np.flatnonzero(costs == math.inf):
        columns[k].setub(0)
    model.cost = pyo.Objective(
        expr=LinearExpression(
            constant=0.0,
            linear_coefs=np.where(costs < math.inf, costs, 0.0).tolist(),
            linear_vars=columns,
        )
    )
    start = problem.label_start.tolist()
    choices = [x[begin:end] for begin, end in itertools.pairwise(start)]
    for row in choices:
        model.rows.add(LinearExpression(row) == 1)
    if problem.ordered:  # Branching on "label >= k" splits a range, where "label = k" chips at it.
        model.steps = pyo.VarList(domain=pyo.Binary)
        for row in choices:
            for label in range(1, len(row)):
                model.rows.add(LinearExpression(row[label:]) == model.steps.add())
    for e, (i, j) in enumerate(problem.edges.tolist()):
        shares, width = y[problem.table_start[e] : problem.table_start[e + 1]], len(choices[j])
        for a, chosen in enumerate(choices[i]):
            model.rows.add(LinearExpression(shares[a * width : (a + 1) * width]) == chosen)
        for b, chosen in enumerate(choices[j]):
            model.rows.add(LinearExpression(shares[b::width]) == chosen)
    return model, choices
