"""The search on a factor graph: presolve, and then the methods that suit its core."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.errors import for_lack_of_memory
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.stop import Stop
from bethe_opt.certificate.container import Fields
from bethe_opt.engine.scheduler import Scheduler
from bethe_opt.factors.core import Core, Point, require_room
from bethe_opt.factors.graph import FactorGraph
from bethe_opt.factors.methods import METHODS
from bethe_opt.factors.pairwise import as_model, point_at
from bethe_opt.factors.presolve import Presolved, presolve
from bethe_opt.factors.search import Search
from bethe_opt.factors.statement import core_statement, statement
from bethe_opt.methods.common.plan import Plan
from bethe_opt.methods.common.termination import OUT_OF_MEMORY, Termination
from bethe_opt.model.model import Model
from bethe_opt.search.factor_result import HasMarginals
from bethe_opt.search.finite import Prior
from bethe_opt.search.journal import Journal
from bethe_opt.search.outcome import Outcome, statement_of

Pairwise = Callable[[Model, float, Prior], Outcome]
"""The search on a binary pairwise model, to a given eps."""

PRESOLVE = "evidence and zeros are propagated, leaves summed out, and products split"
_INFEASIBLE: Termination = "infeasible", "the zeros and the evidence forbid every state"
_NO_BOX = np.empty(0)


class Found(NamedTuple):
    outcome: Outcome
    point: Point | None
    statement: Callable[[], Fields]


def search_graph(
    graph: FactorGraph,
    eps: float,
    plan: Plan,
    stop: Stop,
    journal: Journal,
    start: object,
    pairwise: Pairwise,
) -> Found:
    require_room(graph, stop.memory_limit, "the memory limit")
    hint, reduced = hint_of(graph, start), presolve(graph, eps)
    journal.ran("presolve", PRESOLVE, stop.elapsed)
    if reduced is None:
        nothing = Outcome(-math.inf, -math.inf, None, _NO_BOX, _NO_BOX, _INFEASIBLE)
        return Found(nothing, None, partial(statement, graph, None, dict))
    core, error = reduced.core, reduced.error + ROUNDING * abs(reduced.constant)
    journal.shift = reduced.constant - error, reduced.constant + error
    goal, hint = max(eps - 2.5 * error, eps / 2), None if hint is None else hint[reduced.states]
    if not core.n:
        journal.report(0.0, 0.0, "presolve")
        found = Found(Outcome(0.0, 0.0, None, _NO_BOX, _NO_BOX), Point(_NO_BOX, _NO_BOX), dict)
    elif core.is_binary_pairwise:
        found = _search_pairwise(core, goal, hint, pairwise)
    else:
        found = _search_core(core, goal, plan, stop, journal, hint)
    return _lifted(graph, reduced, found, journal, eps, stop)


def _lifted(
    graph: FactorGraph, reduced: Presolved, found: Found, journal: Journal, eps: float, stop: Stop
) -> Found:
    outcome = found.outcome
    lower, upper = outcome.lower + journal.shift[0], outcome.upper + journal.shift[1]
    termination = outcome.termination
    if not (termination or stop() or upper - lower <= eps):
        termination = "stalled", f"no method can narrow the width, {upper - lower:.2g}; raise eps"
    return Found(
        replace(outcome, lower=lower, upper=upper, termination=termination),
        None if found.point is None else reduced.lift(found.point),
        partial(statement, graph, reduced, found.statement, lower, upper),
    )


def _search_pairwise(core: Core, eps: float, hint: Floats | None, pairwise: Pairwise) -> Found:
    model, copied = as_model(core)
    odds = None if hint is None else hint[1::2] - hint[::2]
    outcome = pairwise(model, eps, Prior(None if odds is None else np.append(odds, odds[copied])))
    point = None if outcome.point is None else point_at(core, model, outcome.point)
    return Found(outcome, point, lambda: {"pairwise": statement_of(model, outcome)})


def _search_core(
    core: Core, eps: float, plan: Plan, stop: Stop, journal: Journal, hint: Floats | None
) -> Found:
    began = stop.elapsed
    search, scheduler = Search.begun(core, eps, stop, plan.seed, plan.certifying, hint), Scheduler()
    journal.ran("bp", "its fixed point gives the first lower end", stop.elapsed - began)
    journal.report(search.best.lower, search.upper, "bp")
    methods = {kind.name: kind(search) for kind in METHODS if kind.name not in plan.without}
    try:
        for name in scheduler.turns(methods.values(), lambda: search.gap, eps, stop):
            journal.report(search.best.lower, search.upper, name)
        search.polish()
    except Exception as error:
        if not for_lack_of_memory(error):
            raise
        search.is_full = True
    journal.report(search.best.lower, search.upper, journal.trace[-1].step)
    for name, account in scheduler.accounts.items():
        if account.turns:
            spent = account.turns, account.work, account.gain
            journal.ran(name, methods[name].reason, account.seconds, None, *spent)
    termination = OUT_OF_MEMORY if search.is_full and not stop() else None
    if search.upper == -math.inf:
        termination = _INFEASIBLE
    outcome = Outcome(search.best.lower, search.upper, None, _NO_BOX, _NO_BOX, termination)
    return Found(outcome, search.best.point, partial(core_statement, search))


def hint_of(graph: FactorGraph, start: Any) -> Floats | None:
    """The log of each state's marginal."""
    if isinstance(start, HasMarginals):
        start = start.marginals
    return None if start is None else np.log(graph._distributions("start", start) + 1e-12)
