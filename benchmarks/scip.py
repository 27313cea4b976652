"""The continuous problem in SCIP, with the entropy expression that it has its own estimators for."""

import tempfile
from pathlib import Path

import numpy as np

from bethe_opt import Model


def solve_continuous(model: Model, eps: float, time_limit: float) -> tuple[float, float, float]:
    """The lower and upper ends on log Z_B, and the seconds taken."""
    import pyscipopt

    scip = pyscipopt.Model()
    scip.hideOutput()
    with tempfile.TemporaryDirectory() as folder:
        # Only SCIP's own file format can name the entropy expression.
        (path := Path(folder, "bethe.cip")).write_text(_program(model))
        scip.readProblem(str(path))
    scip.setParams({"limits/absgap": eps, "limits/time": time_limit})
    scip.optimize()
    ends = scip.getPrimalbound(), scip.getDualbound()
    return model.constant + ends[0], model.constant + ends[1], scip.getSolvingTime()


def _program(model: Model) -> str:
    """Each entropy has a variable of its own, so that SCIP sees which terms are concave."""
    degrees = np.bincount(model.edges.ravel(), minlength=model.n)
    gains: dict[str, tuple[float, float]] = {}
    rules = []
    for i in range(model.n):
        gains |= {f"q{i}_{a}": (a * model.theta[i], 1.0 - degrees[i]) for a in (0, 1)}
        rules.append(f"[linear] <q{i}>: <q{i}_0>[C] + <q{i}_1>[C] == 1")
    for e, ((i, j), w) in enumerate(zip(model.edges, model.weights, strict=True)):
        gains |= {f"m{e}_{a}{b}": (w / 2 * (a == b), 1.0) for a, b in np.ndindex(2, 2)}
        for k, a in enumerate((0, 1, 1)):
            cells, end = ((f"{a}0", f"{a}1"), i) if k < 2 else (("01", "11"), j)
            total = " + ".join(f"<m{e}_{cell}>[C]" for cell in cells)
            rules.append(f"[linear] <e{e}_{k}>: {total} - <q{end}_{a}>[C] == 0")
    variables = []
    for name, (gain, count) in gains.items():
        for variable, objective in ((name, gain), (f"h{name}", count)):
            variables.append(f"[continuous] <{variable}>: obj={objective}, original bounds=[0,1]")
        side = ">=" if count > 0 else "<="
        rules.append(f"[nonlinear] <c{name}>: entropy(<{name}>) - <h{name}> {side} 0")
    header = [
        "STATISTICS",
        "  Problem name     : bethe",
        "OBJECTIVE",
        "  Sense            : maximize",
    ]
    body = ["VARIABLES", *(f"  {line}" for line in variables), "CONSTRAINTS"]
    return "\n".join([*header, *body, *(f"  {rule};" for rule in rules), "END", ""])
