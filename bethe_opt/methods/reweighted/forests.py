"""What the tree-reweighted bound leaves between itself and the cutoff limits each variable.

F exceeds the dual value by a mean, over forests, of divergences from the tables that the messages give.
On a forest, that is at least any one marginal's divergence. docs/theory/large-models.md proves it.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, owners
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import ROUNDING, UNIT
from bethe_opt.base.stop import Stop
from bethe_opt.methods.reweighted.dual import dual_value
from bethe_opt.methods.reweighted.step import ReweightedStep
from bethe_opt.model.box import Box
from bethe_opt.model.network import Network
from bethe_opt.model.variable import softplus
from bethe_opt.proof.step import Claim, Step, Witness

_MOST_ORDERS = 60
"""A mean of so many rounds by less than the ROUNDING that `dual_value` adds to a root's chance."""
_ROOMIER = 1 + 1e-9
"""This covers the rounding in the mean of the costs, and in the logarithms that turn it into a box."""


@dataclass(frozen=True, eq=False)
class ForestStep(Step):
    name = "tree-reweighted box"
    ranks: Ints
    """(orders, variables): each variable's place in each order."""
    picks: Floats
    """(orders, arcs): the chance that the arc's owner picks that neighbour as its parent."""
    messages: Floats
    beliefs: Floats

    @cached_property
    def _dual(self) -> ReweightedStep:
        return ReweightedStep(self.domain, self.picks.mean(axis=0), self.messages, self.beliefs)

    def verify(self, cutoff: float, stop: Stop) -> Claim:
        network, free, picks = self.domain.network, self.domain.network.free, self.picks
        owner = owners(network.start)
        self._require(picks.shape[1:] == owner.shape)
        self._require(0 < len(picks) == len(self.ranks) <= _MOST_ORDERS)
        self._require(picks.dtype == np.float64 and (picks >= 0).all())
        self._require(all((np.bincount(owner, row)[:free] <= 1).all() for row in picks))
        parents, bound = self._dual.parents, self._dual.verify(cutoff, stop).bound
        if not math.isfinite(bound):
            return Claim()

        z, roots = network.with_fixed(self.beliefs[:free]), np.empty(free)
        dual_value(network, parents, self.messages, z, roots)
        costs = np.zeros((free, 2))
        for ranks, row in zip(self.ranks, picks, strict=True):
            stop._check()
            order = np.argsort(ranks[:free])
            costs -= _log_chances(network, order, row, parents, self.messages, z, roots)[:free]
        # The mean cost of a variable's state, less its entropy, fits between the bound and the cutoff.
        room = (max(cutoff - bound, 0.0) + math.log(2)) * _ROOMIER
        with np.errstate(divide="ignore", invalid="ignore"):
            most = math.log(room) - np.log(np.maximum(costs / len(picks) - room, 0.0))
        most[~np.isfinite(most)] = np.inf  # A cost that overflowed limits nothing.
        low, high = self.domain.box.low.copy(), self.domain.box.high.copy()
        low[:free], high[:free] = -most[:, 0], most[:, 1]
        return Claim(bound, Box(low, high))

    def witness(self, claim: Claim, cutoff: float) -> Witness:
        network = self.domain.network
        orders = zip(np.argsort(self.ranks[:, : network.free]), self.picks, strict=True)
        levels = np.array([_levels(network, order, row) for order, row in orders])
        return self._dual.witness(claim, cutoff) | {"levels": levels, "picks": self.picks}


@kernel
def _levels(network: Network, order: Ints, picks: Floats) -> Ints:
    """One more than any earlier parent's, so that the checker can take a level's variables at once."""
    levels = np.full(len(network.start) - 1, -1)
    for i in order:
        level = 0
        for arc in range(network.start[i], network.start[i + 1]):
            if picks[arc] > 0:
                level = max(level, levels[network.neighbour[arc]] + 1)
        levels[i] = level
    return levels[: len(order)]


@kernel
def _log_chances(
    network: Network,
    order: Ints,
    picks: Floats,
    parents: Floats,
    messages: Floats,
    z: Floats,
    roots: Floats,
) -> Floats:
    """At least log b_i(x), which passes down one order from the roots' beliefs through the tables."""
    logs = np.zeros((len(z), 2))
    for i in order:
        first, last = network.start[i], network.start[i + 1]
        rounding = ROUNDING + 2 * (last - first) * UNIT
        off = on = 0.0
        spare = 1 - rounding
        for arc in range(first, last):
            if picks[arc] > 0:
                half = network.coupling[arc] / (parents[arc] + parents[network.reverse[arc]]) / 2
                y, j = z[i] - messages[arc], network.neighbour[arc]
                error = ROUNDING * (1 + abs(y) + abs(half) - logs[j, 0] - logs[j, 1])
                to_off = logs[j, 0] - softplus(y - half), logs[j, 1] - softplus(y + half)
                to_on = logs[j, 0] - softplus(half - y), logs[j, 1] - softplus(-half - y)
                off += picks[arc] * min(np.logaddexp(to_off[0], to_off[1]) + error, 0.0)
                on += picks[arc] * min(np.logaddexp(to_on[0], to_on[1]) + error, 0.0)
                spare -= picks[arc]
        logs[i, 0] = (off - max(spare, 0.0) * softplus(roots[i])) * (1 - 2 * rounding)
        logs[i, 1] = (on - max(spare, 0.0) * softplus(-roots[i])) * (1 - 2 * rounding)
    return logs
