"""The search for a tree-reweighted box around a good point.

The messages start from that point's, so only those near its walls have far to go.
"""

import numpy as np

from bethe_opt.base.arrays import Floats, owners
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import charge
from bethe_opt.local.propagation import UPDATES_PER_CALL, is_late
from bethe_opt.methods.reweighted.dual import dual_value
from bethe_opt.methods.reweighted.forests import ForestStep
from bethe_opt.methods.reweighted.parents import Parents
from bethe_opt.methods.reweighted.sweep import SWEEP_WORK, information_of, sweep
from bethe_opt.model.bethe import messages_at
from bethe_opt.proof.step import Domain

USUAL_SWEEPS = 200
"""About the work of a search, in whole sweeps."""
_BATCH, _REWEIGHTINGS, _BATCHES = 12, 8, 40
"""The work between two looks at the bound, in whole sweeps; and how many batches there may be."""
_ORDERS = 4
_QUIET, _MARGIN = 1e-3, 0.03
_SHALLOW, _ENOUGH, _HOPELESS = 0.25, 0.15, 0.8
"""As shares of a deep well's log-odds: where forests are not needed, a gap that is small enough, and
one that limits next to nothing."""


def forest_step(domain: Domain, point: Floats, value: float, stop: Stop) -> ForestStep:
    """`value` is F at the point."""
    network, arcs = domain.network, len(domain.network.neighbour)
    deep = float(np.quantile(np.abs(point[: network.free]), 0.9))
    choice = Parents(network, _ORDERS, stop)
    z, messages, weights = point.copy(), messages_at(network, point), np.ones(arcs)
    steps, pending, owner = *np.ones((2, network.size)), owners(network.start)
    gap, at_once = np.inf, 2 * max(1, UPDATES_PER_CALL // (2 * arcs + 1))
    for batch in range(_BATCHES):
        if batch <= _REWEIGHTINGS:
            choice.loosen(np.abs(z) < _SHALLOW * deep)
            choice.favour(information_of(network, weights, messages, z))
            parents, old = choice.chances(), weights
            weights = parents + parents[network.reverse]
            messages *= old / weights  # Each keeps its part in its belief.
            pending += 20 * np.bincount(owner, np.abs(weights / old - 1), network.size)
            charge(3 * SWEEP_WORK * arcs)
        state, work, visited = (weights, messages, z, steps, pending), 0, 1
        while visited and work < _BATCH * arcs and not (stop() or is_late(network, stop, 10)):
            _, visited = sweep(network, *state, 1.0, _QUIET, _MARGIN, 0, min(at_once, _BATCH))
            work += visited + min(at_once, _BATCH) * network.size // 25
        charge(5e4 + SWEEP_WORK * (work + 2 * arcs))
        last, gap = gap, value - dual_value(network, parents, messages, z)
        is_settled = batch > _REWEIGHTINGS and abs(last - gap) < 0.003 * gap
        # The gap falls by less at each batch.
        is_hopeless = batch > 2 and gap - 10 * abs(last - gap) > _HOPELESS * deep
        if not work or is_settled or is_hopeless or gap < _ENOUGH * deep:
            break
    forests = choice.forests()
    assert forests
    return ForestStep(domain, *forests, messages, z)
