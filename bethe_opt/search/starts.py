"""What `solve` takes from a hint, which is never trusted, and from a warm start, which is."""

import math

import numpy as np
from numpy.typing import ArrayLike

from bethe_opt.base.arrays import Floats, as_floats, refuse
from bethe_opt.base.errors import InputError
from bethe_opt.methods.common.warm_states import WarmStates
from bethe_opt.model.box import Box
from bethe_opt.model.free_energy import log_odds
from bethe_opt.model.model import LARGEST_LOG, Model
from bethe_opt.search.finite import Prior
from bethe_opt.search.result import Result, fingerprint

_CERTAIN = 40.0
"""The log-odds that stands for a hinted marginal of 0 or 1."""


def prior_of(
    model: Model, start: ArrayLike | Result | None, warm_start: Result | None, reduction: str
) -> Prior:
    if warm_start is None:
        return Prior(point_of(model, start))
    if start is not None:
        raise InputError("give start or warm_start, not both")
    if not isinstance(warm_start, Result):
        raise InputError(f"warm_start must be a Result, not {type(warm_start).__name__}")
    solution = warm_start._solution
    if solution.fingerprint != fingerprint(model):
        raise InputError("warm_start is the result of another model; as a hint, give it as start")
    # Another presolve rounds differently, and could put the optimum a hair outside this box.
    box = Box(solution.low, solution.high) if solution.reduction == reduction else None
    if box and not (box.low.shape == box.high.shape == (model.n,) and (box.low <= box.high).all()):
        raise InputError("warm_start has a box that is empty, or not of this model's size")
    upper = math.inf if math.isnan(warm_start.upper) else warm_start.upper
    return Prior(point_of(model, warm_start), upper, box)


def warm_states_of(start: ArrayLike | Result | None) -> WarmStates:
    """A solve that is given a start is likely to be one of a series, so it keeps its rounds."""
    if isinstance(start, Result):
        return WarmStates(start._solution.rounds or {})
    return WarmStates(None if start is None else {})


def point_of(model: Model, start: ArrayLike | Result | None) -> Floats | None:
    if isinstance(start, Result):
        point, names = start._solution.point, start.names
        if point is not None and point.shape != (model.n,):
            raise InputError(f"start has {point.size} variables, and the model has {model.n}")
        if point is not None and names and model.names and names != model.names:
            place = {name: k for k, name in enumerate(names)}
            if place.keys() != set(model.names):
                raise InputError("start's variables have other names than the model's")
            point = point[[place[name] for name in model.names]]
    elif start is not None:
        marginals = as_floats("start", start, (model.n,))
        refuse("start", (marginals < 0) | (marginals > 1), "is not between 0 and 1")
        point = log_odds(model, marginals)
    if start is None or point is None:
        return None
    finite = np.nan_to_num(point, posinf=_CERTAIN, neginf=-_CERTAIN)
    return np.clip(finite, -LARGEST_LOG, LARGEST_LOG)
