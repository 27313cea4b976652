"""Belief propagation with restarts, and the concave-convex procedure (CCCP)."""

from typing import Any, NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.kernels import kernel
from bethe_opt.base.stop import Stop
from bethe_opt.local.propagation import UPDATES_PER_CALL, Schedule, propagate
from bethe_opt.model.bethe import messages_at, value
from bethe_opt.model.edge import message
from bethe_opt.model.network import Network

_INNER_SHARE = 1e-3
"""CCCP's convex problems are solved to this share of the length of the step that they give."""


class Options(NamedTuple):
    """Those of `estimate`."""

    tolerance: float
    iterations: int
    damping: float
    schedule: Schedule
    restarts: int
    seed: int


class Estimated(NamedTuple):
    log_z: float
    point: Any
    """Log-odds, or a factor graph's `Point`; None if there is none."""
    converged: bool
    iterations: int


Descended = tuple[Floats, bool, int]
"""Where a local method ended, in log-odds; whether it converged; and its iterations."""


def belief_propagation(
    network: Network, start: Floats | None, options: Options, stop: Stop
) -> Descended:
    """The best of a run from the start or zero messages, and the restarts. Convergence wins."""
    rng = np.random.default_rng(options.seed)
    messages = np.zeros(len(network.neighbour)) if start is None else messages_at(network, start)
    total = 0
    best, best_rank = network.theta, (True, np.inf)
    for _ in range(1 + options.restarts):
        run = propagate(
            network,
            messages,
            stop,
            schedule=options.schedule,
            damping=options.damping,
            tolerance=options.tolerance,
            sweeps=options.iterations,
        )
        total += run.sweeps
        if (rank := (not run.converged, value(network, run.z))) < best_rank:
            best, best_rank = run.z, rank
        if stop():
            break
        # Independent messages would average out, and lead back to the well that zeros lead to.
        # These come from one random state, which leans to 0 or to 1 by a random amount.
        state = rng.random(network.size) < rng.random()
        messages = network.coupling * (state[network.neighbour] - 0.5)
    return best, not best_rank[0], total


def cccp(network: Network, start: Floats | None, options: Options, stop: Stop) -> Descended:
    """Yuille's double loop, from the start or q = 1/2. Each step minimises the convex function
    F(q) + sum_i d_i KL(q_i || the last q_i), so F never rises."""
    z = np.zeros(network.size) if start is None else start.copy()
    anchor = z.copy()
    cavities = np.zeros(len(network.neighbour))
    sweeps = max(1, UPDATES_PER_CALL // (len(cavities) + len(z) + 1))
    steps, converged, (tolerance, iterations, *_) = 0, False, options
    while not converged and steps < iterations and not stop():
        made, converged = _cccp_sweeps(
            network, cavities, z, anchor, tolerance, sweeps, min(sweeps, iterations - steps)
        )
        steps += made
    return anchor, converged, steps


@kernel
def _cccp_sweeps(
    network: Network,
    cavities: Floats,
    z: Floats,
    anchor: Floats,
    tolerance: float,
    sweeps: int,
    steps: int,
) -> tuple[int, bool]:
    """Coordinate ascent on the convex problem's dual; the anchor moves to each solution.

    An edge's table is held as its two cavity log-odds, and a variable's tables are all made to
    agree with it at once. There z_i - BP's belief = d_i (anchor_i - z_i).
    """
    made = 0
    for _ in range(sweeps):
        unsettled = length = 0.0
        for i in range(len(z)):
            begin, end = network.start[i], network.start[i + 1]
            total = network.theta[i] + (end - begin) * anchor[i]
            for arc in range(begin, end):
                incoming = message(network.coupling[arc], cavities[network.reverse[arc]])
                unsettled = max(unsettled, abs(z[i] - incoming - cavities[arc]))
                cavities[arc] = -incoming
                total += incoming
            z[i] = total / (1 + end - begin)
            length = max(length, (1 + end - begin) * abs(z[i] - anchor[i]))
            for arc in range(begin, end):
                cavities[arc] += z[i]
        if unsettled <= max(_INNER_SHARE * length, tolerance):
            for i in range(len(z)):
                anchor[i] = z[i]
            made += 1
            if length <= tolerance or made == steps:
                return made, length <= tolerance
    return made, False
