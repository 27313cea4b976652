"""toulbar2, through pytoulbar2."""

import math

import numpy as np
import pytoulbar2

from bethe_opt.base.arrays import Floats
from bethe_opt_backends.natives.problem import Found, Problem


def solve(problem: Problem) -> Found:
    terms = [([i], row) for i, row in enumerate(problem.rows())]
    terms += [([i, j], table.ravel()) for i, j, table in problem.tables()]
    top = 1 + sum(float(costs.max(initial=0, where=costs < math.inf)) for _, costs in terms)

    def listed(costs: Floats) -> list[float]:
        values: list[float] = np.minimum(costs, top).tolist()
        return values

    network = pytoulbar2.CFN(ubinit=top, seed=problem.seed + 1)
    try:
        for i, row in enumerate(problem.rows()):
            network.AddVariable(f"x{i}", range(len(row)))
        for scope, costs in terms:
            network.AddFunction(scope, listed(costs))
    except network.Contradiction:
        return Found(True, None, math.inf)
    solution = network.Solve(timeLimit=math.ceil(problem.seconds))  # in whole seconds
    network.CFN.timerStop()
    finished = not network.Option.limited
    if solution is None:
        return Found(finished, None, math.inf if finished else 0.0)
    labels, cost, _ = solution
    return Found(finished, labels, cost if finished else min(cost, network.GetDDualBound()))
