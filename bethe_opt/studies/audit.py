"""Set local methods beside the certified optimum and the exact value, and split their error."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bethe_opt.base.checks import one_of
from bethe_opt.base.errors import InputError
from bethe_opt.base.stop import Stop
from bethe_opt.factors.graph import FactorGraph, require_any_model
from bethe_opt.formats.labels import labels_of, matched
from bethe_opt.model.free_energy import free_energy
from bethe_opt.model.model import Model
from bethe_opt.search.factor_result import FactorResult
from bethe_opt.search.interval import interval_text
from bethe_opt.search.result import Result
from bethe_opt.search.solve import solve
from bethe_opt.studies.estimate import Estimate, estimate
from bethe_opt.studies.exact import TooWide
from bethe_opt.studies.graphs import value_at

LOCAL_METHODS = ("bp", "cccp", "frank-wolfe")


@dataclass(frozen=True)
class Audited:
    """One method's answer. An error is an estimate less what it aims at; marginals are compared by
    their mean absolute difference. What needs the exact value is None without it."""

    method: str
    log_z: float
    converged: bool | None
    """None for marginals that the user gave."""
    optimiser_error: tuple[float, float]
    """A proven interval on log_z - log Z_B."""
    total_error: float | None
    """log_z - log Z: the optimiser's error plus the Bethe approximation's."""
    optimiser_marginal_error: float
    total_marginal_error: float | None


@dataclass(frozen=True, eq=False)
class Audit:
    """Each method's error, parted into its optimiser's and the Bethe approximation's."""

    optimum: Result | FactorResult
    exact_log_z: float | None
    """None if variable elimination did not fit the limits."""
    bethe_error: tuple[float, float] | None
    """An interval on log Z_B - log Z."""
    bethe_marginal_error: float | None
    methods: list[Audited]

    def to_dict(self) -> dict[str, object]:
        """One entry of what `bethe-opt audit --json` prints."""
        return {
            **vars(self),
            "optimum": self.optimum.to_dict(),
            "methods": [asdict(method) for method in self.methods],
        }

    def __str__(self) -> str:
        optimum = self.optimum
        ends = interval_text(optimum.lower, optimum.upper, optimum.eps)
        exact = "not found within the limits"
        if self.bethe_error is not None:
            exact = (
                f"{self.exact_log_z:.6f}; the Bethe approximation is off by "
                f"{_span(self.bethe_error)}, and its marginals by {self.bethe_marginal_error:.4f}"
            )
        row = "{:12} {:>14} {:>10} {:>20} {:>10} {:>10} {:>8}".format
        lines = [f"log Z_B  {ends} ({optimum.status})", f"log Z    {exact}"]
        lines.append(f"{'':39}{'error in log Z':>31}{'in marginals':>20}")
        lines.append(row("method", "log_z", "converged", *["optimiser", "total"] * 2))
        for m in self.methods:
            converged = {True: "yes", False: "NO", None: "-"}[m.converged]
            errors = m.total_error, m.optimiser_marginal_error, m.total_marginal_error
            cells = ("-" if error is None else f"{error:z.4f}" for error in errors)
            lines.append(
                row(m.method, f"{m.log_z:.6f}", converged, _span(m.optimiser_error), *cells)
            )
        return "\n".join(lines)


def audit(
    model: Model | FactorGraph,
    *,
    methods: Iterable[str] = LOCAL_METHODS,
    marginals: ArrayLike | Mapping[str, ArrayLike] | None = None,
    eps: float = 1e-6,
    time_limit: float | None = 60,
    memory_limit: float | None = None,
    seed: int = 0,
) -> Audit:
    """Run the methods as `estimate` does by default, and judge them and any given `marginals`.

    `marginals` are as a result has them, or a mapping from names to such. The time limit is for
    each run. A factor graph has no Frank-Wolfe.
    """
    require_any_model(model)
    if isinstance(model, FactorGraph) and methods is LOCAL_METHODS:
        methods = "bp", "cccp"
    listed = isinstance(methods, Iterable) and not isinstance(methods, str)
    methods = list(methods) if listed else [str(methods)]
    for method in methods:
        one_of("local method", method, LOCAL_METHODS)
    if not isinstance(marginals, Mapping):
        marginals = {} if marginals is None else {"yours": marginals}
    points = {str(name): _checked(model, q) for name, q in marginals.items()}

    optimum = solve(model, eps=eps, time_limit=time_limit, memory_limit=memory_limit, seed=seed)
    if optimum.marginals is None:
        raise InputError(f"there is nothing to audit: {optimum.message}")
    exact = _exact(model, time_limit, memory_limit)
    own = [(name, _value(model, q, time_limit), None, q) for name, q in points.items()]
    runs = [estimate(model, method, time_limit=time_limit, seed=seed) for method in methods]
    answers = [(run.method, run.log_z, run.converged, run.marginals) for run in runs]
    audited = [
        Audited(
            name,
            log_z,
            converged,
            (min(log_z - optimum.upper, 0.0), min(log_z - optimum.lower, 0.0)),
            log_z - exact.log_z if exact else None,
            _distance(q, optimum.marginals),
            _distance(q, exact.marginals) if exact else None,
        )
        for name, log_z, converged, q in [*answers, *own]
    ]
    return Audit(
        optimum,
        exact.log_z if exact else None,
        (optimum.lower - exact.log_z, optimum.upper - exact.log_z) if exact else None,
        _distance(optimum.marginals, exact.marginals) if exact else None,
        audited,
    )


def _in_order(model: Model, q: ArrayLike) -> ArrayLike:
    """A pandas Series goes by its labels, which must not contradict the variables' names."""
    if (labels := labels_of(q)) is None:
        return q
    return np.asarray(q)[
        matched("the marginals", labels, "the model", model.names or range(model.n))
    ]


def _checked(model: Model | FactorGraph, q: Any) -> Any:
    if isinstance(model, FactorGraph):
        return model._by_variable(model._distributions("marginals", q))
    free_energy(model, q := _in_order(model, q))
    return np.array(q, float)


def _value(model: Model | FactorGraph, q: Any, time_limit: float | None) -> float:
    if isinstance(model, FactorGraph):
        return value_at(model, np.concatenate(q), Stop(time_limit))
    return -free_energy(model, q)


def _exact(
    model: Model | FactorGraph, time_limit: float | None, memory_limit: float | None
) -> Estimate | None:
    try:
        exact = estimate(model, "exact", time_limit=time_limit, memory_limit=memory_limit)
    except TooWide:
        return None
    return exact if exact.marginals is not None else None


def _distance(a: Any, b: Any) -> float:
    """The mean total variation, which for two states is the difference in P(x = 1)."""
    gaps = np.concatenate([[], *map(np.subtract, a, b)]) / 2 if isinstance(a, list) else a - b
    return float(np.abs(gaps).sum()) / max(len(a), 1)


def _span(ends: tuple[float, float]) -> str:
    low, high = (f"{end:z.4f}" for end in ends)
    return low if low == high else f"{low} to {high}"
