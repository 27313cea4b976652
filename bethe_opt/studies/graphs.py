"""The classical estimates on a factor graph, and the Bethe value of given marginals."""

import math

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.stop import Halted, Stop
from bethe_opt.factors.core import Core, Point, merge
from bethe_opt.factors.graph import FactorGraph
from bethe_opt.factors.messages import Messages, leaning, point_of, propagate, tangent
from bethe_opt.factors.point import estimate
from bethe_opt.factors.presolve import presolve
from bethe_opt.factors.region import Incumbent
from bethe_opt.studies.exact import eliminated
from bethe_opt.studies.local import Estimated, Options


def estimate_graph(
    graph: FactorGraph, method: str, start: Floats | None, options: Options, stop: Stop
) -> Estimated:
    """`method` is bp, cccp or exact. `start` has the log of each state's marginal."""
    if (reduced := presolve(graph)) is None:
        return Estimated(-math.inf, None, True, 0)
    if not (core := reduced.core).n:
        answer = Estimated(0.0, Point(np.empty(0), np.empty(0)), True, 0)
    elif method == "exact":
        answer = _exact(core, stop)
    else:
        logs = core.unary if start is None else start[reduced.states]
        answer = _local(core, logs, method == "cccp", options, stop)
    point = None if answer.point is None else reduced.lift(answer.point)
    return answer._replace(log_z=reduced.constant + answer.log_z, point=point)


def value_at(graph: FactorGraph, states: Floats, stop: Stop) -> float:
    """The Bethe value with these marginals and the best tables, which proportional fitting finds.

    It is -inf if no tables that the zeros allow are found to agree with them.
    """
    merged = merge(graph)
    if (merged.core.unary[states > 0] == -np.inf).any():
        return -math.inf
    core = Core(merged.core.layout, np.where(states > 0, merged.core.unary, 0.0), merged.core.logs)
    logs = np.log(states + 1e-300)
    messages, terms = leaning(core, logs), tangent(core, np.zeros(core.n), logs)
    for _ in range(50):
        propagate(
            core, messages, terms._replace(low=logs, high=logs), stop, sweeps=40, tolerance=-1
        )
        point = point_of(core, messages)
        if np.abs(states[core.message_states] - core.margins @ point.tables).max(initial=0) < 1e-8:
            return merged.constant + estimate(core, point)
    return -math.inf


def _exact(core: Core, stop: Stop) -> Estimated:
    try:
        elimination = eliminated(core.scopes, core.logs, stop)
        if (log_z := elimination.forward(core.unary, stop)[0]) == -math.inf:
            return Estimated(log_z, None, True, core.n)
        masses = np.split(elimination.backward(stop, every_table=True), [len(core.unary)])
    except Halted:
        return Estimated(math.nan, None, False, 0)
    return Estimated(log_z, Point(*masses), True, core.n)


def _local(core: Core, logs: Floats, is_convex: bool, options: Options, stop: Stop) -> Estimated:
    best, random = Incumbent(core, Stop()), np.random.default_rng(options.seed)
    converged, total = False, 0
    for restart in range(1 + options.restarts):
        messages = leaning(
            core, core.unary + 3 * random.gumbel(size=len(logs)) if restart else logs
        )
        is_done, steps = _iterate(core, messages, is_convex, options, stop)
        lower, total = best.lower, total + steps
        if not is_done:  # The beliefs disagree, and one step of the double loop reconciles them.
            _convex_step(core, messages, 1e-9, Stop(1.0))
        best.offer(messages)
        converged = is_done if best.lower > lower else converged
        if stop():
            break
    if best.point is None:
        return Estimated(math.nan, point_of(core, messages), False, total)
    return Estimated(best.lower, best.point, converged, total)


def _iterate(
    core: Core, messages: Messages, is_convex: bool, options: Options, stop: Stop
) -> tuple[bool, int]:
    plain, moved = tangent(core, np.zeros(core.n), messages.belief), 1.0
    for step in range(options.iterations):
        if stop():
            return False, step
        if is_convex:
            before = np.exp(messages.belief)
            _convex_step(core, messages, moved / 10, stop)
            moved = np.abs(np.exp(messages.belief) - before).max()
        else:
            moved = propagate(
                core, messages, plain, stop, sweeps=1, tolerance=0, damping=options.damping
            )
        if moved <= options.tolerance and step:
            return True, step + 1
    return False, options.iterations


def _convex_step(core: Core, messages: Messages, tolerance: float, stop: Stop) -> None:
    terms = tangent(core, (core.degree - 1).astype(float), messages.belief)
    propagate(core, messages, terms, stop, sweeps=2000, tolerance=tolerance)
