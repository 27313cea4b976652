"""The classical estimates on a binary pairwise model, whose zeros are softened."""

import math

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.stop import Halted, Stop
from bethe_opt.methods.reweighted.messages import tree_reweighted
from bethe_opt.model.free_energy import free_energy_at, rounding_allowance
from bethe_opt.model.model import LARGEST_LOG, Model
from bethe_opt.reduce.zeros import soften
from bethe_opt.studies.core import DEPTH, ModelCore
from bethe_opt.studies.exact import eliminated, scopes_of
from bethe_opt.studies.frank_wolfe import frank_wolfe
from bethe_opt.studies.local import Estimated, Options, belief_propagation, cccp

_DESCENTS = {"bp": belief_propagation, "cccp": cccp, "frank-wolfe": frank_wolfe}


def estimate_model(
    model: Model, method: str, start: Floats | None, options: Options, stop: Stop
) -> Estimated:
    """`start` and the answer's point are in log-odds."""
    core = ModelCore(model, stop)
    if core.infeasible:
        return Estimated(-math.inf, None, True, 0)
    if method == "exact":
        return _exact(core, stop)
    if method == "trw":
        return _upper_bound(core, options, stop)
    # Zeros are deepened for as long as the method gains by breaking them.
    start = None if start is None else np.clip(start[core.kept], -DEPTH, DEPTH)
    depth, total = DEPTH, 0
    while True:
        soft = _softened(core, depth)
        z, converged, iterations = _DESCENTS[method](soft._network, start, options, stop)
        point, total = core.feasible(z), total + iterations
        log_z = -free_energy_at(model, point)
        leaks = core.model.has_zeros and (
            core.shift - free_energy_at(soft, z) - log_z
            > max(options.tolerance, 1e-6) + core.allowance + rounding_allowance(soft)
        )
        if not (leaks and converged and depth < LARGEST_LOG):
            return Estimated(log_z, point, converged and not leaks, total)
        depth *= 4


def _exact(core: ModelCore, stop: Stop) -> Estimated:
    model = core.model
    try:
        elimination = eliminated(scopes_of(model), model.tables, stop)
        if (log_z := model.offset + elimination.forward(model.unary, stop)[0]) == -math.inf:
            return Estimated(log_z, None, True, model.n)
        with np.errstate(divide="ignore"):
            z = np.diff(np.log(elimination.backward(stop)).reshape(-1, 2))[:, 0]
    except Halted:
        return Estimated(math.nan, None, False, 0)
    return Estimated(core.shift + log_z, core.lift(z), True, model.n)


def _upper_bound(core: ModelCore, options: Options, stop: Stop) -> Estimated:
    """Softening the zeros can only raise log Z, so the bound holds at any depth."""
    soft, (tolerance, sweeps, damping, *_) = _softened(core, DEPTH), options
    run = tree_reweighted(
        soft._network, stop, forests=True, damping=damping, tolerance=tolerance, sweeps=sweeps
    )
    allowance = core.allowance + rounding_allowance(soft)
    bound = core.shift + soft.constant - run.bound + allowance
    return Estimated(bound, core.feasible(run.point), run.converged, run.sweeps)


def _softened(core: ModelCore, depth: float) -> Model:
    return soften(core.model, depth) if core.model.has_zeros else core.model
