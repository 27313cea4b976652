"""Bounds on the true log Z, where theory gives them. docs/studies.md names the theorems."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bethe_opt.base.arrays import Ints
from bethe_opt.base.checks import positive, whole
from bethe_opt.base.errors import InputError
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.stop import Stop
from bethe_opt.model.classes import model_class
from bethe_opt.model.model import Model, require_model
from bethe_opt.search.solve import solve
from bethe_opt.studies.core import Core
from bethe_opt.studies.estimate import estimate

MOST_CLAMPED = 12


@dataclass(frozen=True)
class LogZBounds:
    """lower <= log Z <= upper. The lower end is -inf where the model stays frustrated."""

    lower: float
    upper: float
    clamped: tuple[int, ...]
    """The variables that were summed over exactly."""
    seconds: float


def log_z_bounds(
    model: Model, *, clamp: int = 0, eps: float = 1e-6, time_limit: float | None = 60
) -> LogZBounds:
    """Sum over the states of `clamp` strongly coupled variables, and bound each term of that sum:
    from below by its Bethe optimum unless it is frustrated, and from above by tree-reweighting."""
    require_model(model)
    if whole("clamp", clamp) > MOST_CLAMPED:
        raise InputError(f"clamp is limited to {MOST_CLAMPED}, as each variable doubles the work")
    eps, stop = positive("eps", eps), Stop(time_limit)
    chosen = _strongest(model, min(clamp, model.n))
    states = list(itertools.product((0, 1), repeat=len(chosen)))
    # The model itself goes last: clamping gives no promise of a lower tree-reweighted bound.
    pieces = (_clamped(model, chosen, state) for state in states) if len(chosen) else ()
    lowers, uppers = np.transpose(
        [
            _ends(piece, eps, stop.remaining / max(len(states) + bool(len(chosen)) - k, 1))
            for k, piece in enumerate(itertools.chain(pieces, [model]))
        ]
    )
    lower, upper = lowers[-1], uppers[-1]
    if len(chosen):
        lower = max(lower, _outward(float(logsumexp(lowers[:-1])), -1))
        upper = min(upper, _outward(float(logsumexp(uppers[:-1])), 1))
    return LogZBounds(float(lower), float(upper), tuple(chosen.tolist()), stop.elapsed)


def _ends(model: Model, eps: float, seconds: float) -> tuple[float, float]:
    core = Core(model, Stop())
    if core.infeasible:
        return -math.inf, -math.inf
    kind = model_class(core.model)
    upper = estimate(model, "trw", tolerance=1e-7, time_limit=seconds / 2).log_z
    if kind == "frustrated":
        return -math.inf, upper
    bethe = solve(model, eps=eps, time_limit=seconds / 2)
    return bethe.lower, min(upper, bethe.upper) if kind == "forest" else upper


def _strongest(model: Model, count: int) -> Ints:
    """Each time, the variable whose remaining edges have the greatest sum of tanh(|W| / 4)."""
    t00, t01, t10, t11 = model.tables.reshape(-1, 4).T
    with np.errstate(invalid="ignore"):
        strength = np.nan_to_num(np.tanh(np.abs((t00 - t01) + (t11 - t10)) / 4))
    chosen: list[int] = []
    for _ in range(count):
        totals = np.bincount(model.edges.ravel(), np.repeat(strength, 2), model.n).astype(float)
        totals[chosen] = -1.0
        chosen.append(int(totals.argmax()))
        strength[(model.edges == chosen[-1]).any(axis=1)] = 0.0
    return np.array(chosen, np.int64)


def _clamped(model: Model, variables: Ints, state: tuple[int, ...]) -> Model:
    unary = model.unary.copy()
    unary[variables, 1 - np.array(state)] = -np.inf
    return Model.from_log_tables(unary, model.edges, model.tables, model.offset)


def _outward(total: float, side: int) -> float:
    return total + side * ROUNDING * (abs(total) + MOST_CLAMPED) if math.isfinite(total) else total
