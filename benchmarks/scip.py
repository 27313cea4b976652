"""The continuous problem in SCIP, which turns each x log x into its own entropy expression."""

from typing import Any

import numpy as np

from bethe_opt import Model

_EDGE = 1e-8
"""Where an entropy may reach 0, its infinite slope ruins SCIP's linear programs."""


def solve_continuous(model: Model, eps: float, time_limit: float) -> tuple[float, float, float]:
    """The lower and upper ends on log Z_B, and the seconds taken."""
    scip = program(model)
    scip.setParams({"limits/absgap": eps, "limits/time": time_limit})
    scip.optimize()
    ends = scip.getPrimalbound(), scip.getDualbound()
    return model.constant + ends[0], model.constant + ends[1], scip.getSolvingTime()


def program(model: Model) -> Any:
    """Each entropy has a variable of its own, so that SCIP sees which terms are concave."""
    import pyscipopt

    scip = pyscipopt.Model()
    scip.hideOutput()
    scip.setMaximize()

    def mass(gain: float, count: float) -> Any:
        x, h = scip.addVar(lb=_EDGE, ub=1 - _EDGE, obj=gain), scip.addVar(ub=0.37, obj=count)
        excess = h + x * pyscipopt.log(x)
        scip.addCons(excess <= 0 if count > 0 else excess >= 0)
        return x

    counts = 1.0 - np.bincount(model.edges.ravel(), minlength=model.n)
    q = [
        (mass(0.0, count), mass(theta, count))
        for theta, count in zip(model.theta, counts, strict=True)
    ]
    for off, on in q:
        scip.addCons(off + on == 1)
    for (i, j), w in zip(model.edges, model.weights, strict=True):
        mu00, mu01, mu10, mu11 = (mass(gain, 1.0) for gain in (w / 2, 0.0, 0.0, w / 2))
        scip.addConss([mu00 + mu01 == q[i][0], mu10 + mu11 == q[i][1], mu01 + mu11 == q[j][1]])
    return scip
