"""The classical ways to estimate log Z, each saying what its answer is and is not."""

import math
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Literal, NamedTuple, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from bethe_opt.base.arrays import Floats
from bethe_opt.base.checks import one_of, positive, whole
from bethe_opt.base.errors import InputError, Interrupted
from bethe_opt.base.stop import Stop
from bethe_opt.factors.graph import FactorGraph, require_any_model
from bethe_opt.local.propagation import Schedule
from bethe_opt.model.free_energy import edge_marginals, probabilities
from bethe_opt.model.model import Model
from bethe_opt.search.factor_graphs import hint_of
from bethe_opt.search.result import Result
from bethe_opt.search.starts import point_of
from bethe_opt.studies.graphs import estimate_graph
from bethe_opt.studies.local import Options
from bethe_opt.studies.pairwise import estimate_model

Kind = Literal["local", "upper_bound", "exact"]
Status = Literal["converged", "iteration_limit", "time_limit", "interrupted", "infeasible"]


class _Method(NamedTuple):
    kind: Kind
    tolerance: float
    iterations: int


METHODS = {
    "bp": _Method("local", 1e-9, 3000),
    "cccp": _Method("local", 1e-9, 100_000),
    "frank-wolfe": _Method("local", 1e-3, 3000),
    "trw": _Method("upper_bound", 1e-9, 10_000),
    "exact": _Method("exact", 0.0, 0),
}
"""What each method gives, and its default tolerance and greatest number of iterations."""

_ON_GRAPHS_INSTEAD = {
    "frank-wolfe": "cccp also converges to a local optimum",
    "trw": "logz gives an upper bound on log Z, and solve gives one on log Z_B",
}
_MEANINGS = {
    ("local", True): "a local optimum of the Bethe approximation, or a saddle: it is at most "
    "log Z_B, and may be far below it",
    ("local", False): "the Bethe value of an unconverged point: it is at most log Z_B, but is "
    "not even a local optimum",
    ("upper_bound", True): "a proven upper bound on both log Z and log Z_B",
    ("upper_bound", False): "a proven upper bound on both log Z and log Z_B, though not the best "
    "that the method can give; the marginals are unconverged",
    ("exact", True): "the exact log Z",
    ("exact", False): "no value, as the elimination did not finish",
}
_SHOWN = 8
_ADVICE = {
    "iteration_limit": "; allow more iterations",
    "time_limit": "; raise the time limit",
}


@dataclass(frozen=True, eq=False)
class Estimate:
    """One method's answer. Logs are natural, and include the model's constant."""

    method: str
    kind: Kind
    """`local`: -F at the marginals, so at most log Z_B. `upper_bound`: at least log Z and log Z_B,
    converged or not. `exact`: log Z."""
    log_z: float
    """-inf if no state has any weight; NaN if an exact run was stopped, or if a local one ended
    far from any point that a factor graph's zeros allow."""
    marginals: Any
    """P(x_i = 1), or for a factor graph each variable's distribution; None if there are none."""
    converged: bool
    iterations: int
    """Sweeps (of all restarts), outer steps of CCCP, linear programs, or variables eliminated."""
    status: Status
    message: str
    seconds: float
    edge_marginals: Floats | None = None
    """(m, 2, 2): each edge's table at the marginals, from a `local` method."""
    factor_marginals: list[Floats] | None = None
    """Each factor's distribution, for a factor graph."""

    def to_dict(self) -> dict[str, object]:
        """What `bethe-opt estimate --json` prints."""
        return {
            name: value for name, value in vars(self).items() if not name.endswith("_marginals")
        }

    def __str__(self) -> str:

        status = self.status if self.converged else f"NOT CONVERGED ({self.status})"
        lines = [
            f"{self.method}: {status}, {self.iterations:,} iterations, {self.seconds:.3g} s",
            f"log_z      {self.log_z:.9f} (natural log)",
            f"meaning    {self.message}",
        ]
        if self.marginals is not None and len(self.marginals):
            count = max(1, _SHOWN // np.size(self.marginals[0]))
            more = " ... (--json gives all)" if len(self.marginals) > count else ""
            shown = ("/".join(f"{p:.4f}" for p in np.ravel(q)) for q in self.marginals[:count])
            lines.append(f"marginals  {' '.join(shown)}{more}")
        return "\n".join(lines)


def estimate(
    model: Model | FactorGraph,
    method: str = "bp",
    *,
    start: ArrayLike | Result | None = None,
    damping: float = 0.0,
    schedule: Schedule = "sequential",
    restarts: int = 0,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    time_limit: float | None = 60,
    memory_limit: float | None = None,
    seed: int = 0,
) -> Estimate:
    """Run "bp", "cccp", "frank-wolfe", "trw" or "exact". Only `solve` certifies log Z_B.

    BP and CCCP begin at `start`, which is marginals or a `Result`, or else at q = 1/2. BP
    then makes `restarts` runs from random messages. Each update keeps the share `damping` of the
    old message. `schedule` is "sequential", "parallel" or "worklist".
    TRW chooses its own edge weights and step lengths, and `damping` shortens the steps further.
    Ctrl-C raises `Interrupted`, with the estimate so far as its `result`.
    """
    require_any_model(model)
    one_of("method", method, METHODS)
    options = _options(method, tolerance, max_iterations, damping, schedule, restarts, seed)
    if start is not None and method not in ("bp", "cccp"):
        raise InputError(f"start is an option of bp and cccp, not of {method}")
    if isinstance(model, FactorGraph):
        if method in _ON_GRAPHS_INSTEAD:
            raise InputError(
                f"{method} needs a binary pairwise model, and this is a general factor graph; "
                + _ON_GRAPHS_INSTEAD[method]
            )
        if schedule != "sequential":
            raise InputError(f"on a factor graph the schedule of bp is sequential, not {schedule}")
        run = partial(estimate_graph, model, method, hint_of(model, start))
    else:
        run = partial(estimate_model, model, method, point_of(model, start))
    stop = Stop(time_limit, memory_limit)
    with stop.on_ctrl_c():
        found = run(options, stop)

    kind, status = METHODS[method].kind, cast(Status, stop.reason or "iteration_limit")
    if found.converged and not (restarts and stop()):
        status = "converged"
    message = _MEANINGS[kind, found.converged]
    if kind == "local" and math.isnan(found.log_z):
        message = "no value, as the beliefs are far from any point that the zeros allow"
    message += _ADVICE.get(status, "")
    if method == "bp" and status == "iteration_limit":
        message += ", damp it, or use cccp"
    if found.log_z == -math.inf:
        status, message = "infeasible", "no state has positive weight, so Z = 0"
    marginals, edges, factors = _marginals(model, found.point, kind)
    values = found.log_z, marginals, found.converged, found.iterations
    result = Estimate(method, kind, *values, status, message, stop.elapsed, edges, factors)
    if stop.interrupted:
        raise Interrupted(replace(result, status="interrupted"))
    return result


def _marginals(model: Model | FactorGraph, point: Any, kind: Kind) -> tuple[Any, Any, Any]:
    """Those of the variables, the edges and the factors."""
    if point is None:
        return None, None, None
    if isinstance(model, FactorGraph):
        return model._by_variable(point.states), None, model._shaped(point.tables)
    edges = edge_marginals(model, point) if kind == "local" else None
    return probabilities(point)[:, 1].copy(), edges, None


def _options(
    method: str,
    tolerance: float | None,
    iterations: int | None,
    damping: float,
    schedule: Schedule,
    restarts: int,
    seed: int,
) -> Options:
    if not (isinstance(damping, Real) and 0 <= damping < 1):
        raise InputError(f"damping must be at least 0 and below 1, not {damping!r}")
    one_of("schedule", schedule, get_args(Schedule))
    whole("restarts", restarts)
    if damping and method not in ("bp", "trw"):
        raise InputError(f"damping is an option of bp and trw, not of {method}")
    if method != "bp" and (restarts or schedule != "sequential"):
        raise InputError(f"schedule and restarts are options of bp, not of {method}")
    if method == "exact" and (tolerance is not None or iterations is not None):
        raise InputError("the method exact has no tolerance and no iterations to limit")
    usual = METHODS[method]
    tolerance = usual.tolerance if tolerance is None else positive("tolerance", tolerance)
    iterations = usual.iterations if iterations is None else whole("max_iterations", iterations, 1)
    return Options(tolerance, iterations, damping, schedule, restarts, whole("seed", seed))
