"""Tree-reweighted messages, passed one variable at a time. Nothing here is trusted."""

import math

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.kernels import kernel
from bethe_opt.model.edge import message
from bethe_opt.model.network import Network
from bethe_opt.model.variable import entropy, states

SWEEP_WORK = 50
"""For each arc."""


@kernel
def sweep(
    network: Network,
    weights: Floats,
    messages: Floats,
    z: Floats,
    steps: Floats,
    pending: Floats,
    pace: float,
    quiet: float,
    margin: float,
    first: int,
    end: int,
) -> tuple[float, int]:
    """Each variable in turn gathers its messages, forwards and backwards on alternate sweeps. Gives
    the greatest move that the last sweep asked of a belief, and the arcs that were visited.

    A belief comes back to its owner through each strong edge, times the edge's weight, so a full
    step makes a hub swing for ever. A step of 1 / (its total weight) is a proximal one, as in the
    inner loop of Heskes, Albers and Kappen. As in BP, nothing comes back through an edge of
    weight 1 from a neighbour that takes full steps.

    A variable is skipped while the moves `pending` around it are below `quiet`. A belief that is too
    near 0 costs the dual value little in a deep well, and one that is too far costs its whole error.
    So a deep belief aims `margin` too near, and may be off by that much more.
    """
    largest, visited = 0.0, 0
    for turn in range(first, end):
        largest, before = 0.0, visited
        for k in range(len(z)):
            i = len(z) - 1 - k if turn % 2 else k
            spared = margin * min(max(abs(z[i]) - 3, 0.0) / 4, 1.0)
            if pending[i] < quiet + spared:
                continue
            gathered = echo = moved = 0.0
            for arc in range(network.start[i], network.start[i + 1]):
                j, weight = network.neighbour[arc], weights[arc]
                cavity = z[j] - messages[network.reverse[arc]]
                sent = message(network.coupling[arc] / weight, cavity)
                moved = max(moved, weight * abs(sent - messages[arc]))
                messages[arc] = sent
                gathered += weight * sent
                echo += min(weight, 4 * (1 - weight * steps[j]))
            if i < len(network.theta):
                change = network.theta[i] + gathered - z[i] - math.copysign(spared, z[i])
                steps[i] = pace * 1.5 / max(1.5, echo)
                z[i] += steps[i] * change
                moved = max(moved, abs(change))
            pending[i], largest = moved, max(largest, moved)
            for arc in range(network.start[i], network.start[i + 1]):
                pending[network.neighbour[arc]] += weights[arc] * moved
                visited += 1
        if visited == before:
            break
    return largest, visited


@kernel
def information_of(network: Network, weights: Floats, messages: Floats, z: Floats) -> Floats:
    """The mutual information in the table that the messages give to each arc's edge."""
    information = np.empty(len(messages))
    for i in range(len(z)):
        for arc in range(network.start[i], network.start[i + 1]):
            j, back = network.neighbour[arc], network.reverse[arc]
            if i < j:
                w = network.coupling[arc] / weights[arc]
                y_i, y_j = z[i] - messages[arc], z[j] - messages[back]
                off, on = states(y_j + message(w, y_i))
                given = off * entropy(y_i - w / 2) + on * entropy(y_i + w / 2)
                information[arc] = max(entropy(y_i + message(w, y_j)) - given, 0.0)
                information[back] = information[arc]
    return information
