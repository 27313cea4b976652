"""The edge weights of the tree-reweighted bound, as each variable's chances of picking a parent.

A variable picks among the neighbours that an order puts before it, which draws a forest, and
several orders are averaged. A bound on F alone needs no forest, so there any neighbour will do.
"""

import numpy as np

from bethe_opt.base.arrays import Bools, Floats, Ints, owners
from bethe_opt.base.clock import clock
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import UNIT
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import charge
from bethe_opt.model.network import Network

ORDERS = 32
"""How many orders are averaged, unless they would hold more chances than `_MOST_CHANCES`."""
_MOST_CHANCES = 4_000_000
_LEAST_SHARE = 1 / 16
"""Of its first weight, what an edge always keeps. Messages settle slowly on a light edge."""


class Parents:
    """Each free variable's chances sum to at most 1, and so do the two of an edge. A fixed
    variable picks all of its neighbours: its entropy is a constant, so that costs nothing."""

    def __init__(self, network: Network, orders: int, stop: Stop) -> None:
        """With no orders, each variable may pick any neighbour."""
        self._network, self._stop = network, stop
        free = network.neighbour < network.free
        self._ranks, self._allowed = None, free[None]
        if orders:
            self._ranks, owner = _ranks(network, orders, stop), owners(network.start)
            self._allowed = np.array([r[network.neighbour] < r[owner] for r in self._ranks])
            self._allowed &= free
        self._shares = np.zeros(self._allowed.shape)
        self._shares[0, network.start[network.free] :] = 1.0
        self._rounded_down = 1 - 4 * UNIT * (2 * ORDERS + np.diff(network.start).max(initial=0))
        # A weak edge costs about W^2 / weight, so weights start in proportion to |W|.
        sizes = np.abs(network.coupling) + 1e-9
        _spread(network, self._allowed, self._shares, sizes)
        self._least = _LEAST_SHARE * self._weights()
        self._aim(sizes)

    def loosen(self, variables: Bools) -> None:
        """From now on these may pick any neighbour, which leaves a bound on F alone."""
        network = self._network
        self._allowed |= variables[owners(network.start)] & (network.neighbour < network.free)

    def chances(self) -> Floats:
        """For each arc, the chance that its owner picks that neighbour."""
        return np.asarray(self._shares.sum(axis=0) * self._rounded_down)

    def forests(self) -> tuple[Ints, Floats] | None:
        """Each order's ranks and its own chances, whose mean is `chances()`."""
        if self._ranks is None:
            return None
        return self._ranks, self._shares * (len(self._shares) * self._rounded_down)

    def _weights(self) -> Floats:
        """For each arc, the chance that its edge is drawn."""
        chances = self._shares.sum(axis=0)
        return np.asarray(chances + chances[self._network.reverse])

    def favour(self, information: Floats) -> None:
        """The bound's slope in an edge's weight is minus its mutual information. Model each edge's
        cost as b / weight with that slope: the best weights are then in proportion to sqrt(b)."""
        self._aim(self._weights() * np.sqrt(information + 1e-12))

    def _aim(self, targets: Floats) -> None:
        weights = self._weights()
        least = np.maximum(self._least, weights / 2)
        for allowed, shares in zip(self._allowed, self._shares, strict=True):
            if self._stop():
                return
            charge(2e4 + 40 * len(shares))
            _refill(self._network, allowed, shares, weights, targets, least, 1 / len(self._shares))


def _ranks(network: Network, orders: int, stop: Stop) -> Ints:
    """Each variable's place in each order.

    An order is by distance from a random root, so its forests span, and strong edges are short, so
    they tend to be among them. A huge network keeps the order that it came in.
    """
    arcs, size = len(network.neighbour), network.size
    orders = min(orders, _MOST_CHANCES // (arcs + size + 1)) if arcs else 0
    if orders < 2:
        return np.arange(size)[None]
    # These are slow to import, and `solve` has no use for them.
    with clock.paused():
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components, dijkstra

    sizes = np.abs(network.coupling) + 1e-9
    lengths = np.clip(sizes / sizes.mean(), 0.03, 30.0) ** -4
    graph = csr_array((lengths, network.neighbour, network.start), (size, size))
    _, components = connected_components(graph, directed=False)
    rng, ranks = np.random.default_rng(0), list[Ints]()
    while len(ranks) < orders and not (ranks and stop()):
        shuffled = rng.permutation(size)
        roots = shuffled[np.unique(components[shuffled], return_index=True)[1]]
        graph.data = lengths * rng.lognormal(size=arcs)
        rank = np.empty(size, np.int64)
        rank[np.argsort(dijkstra(graph, indices=roots, min_only=True))] = np.arange(size)
        ranks.append(rank)
    return np.array(ranks)


@kernel
def _spread(network: Network, allowed: Bools, shares: Floats, sizes: Floats) -> None:
    """Share out each variable's chances by size, cutting back any edge that would pass 1."""
    for order in range(len(shares)):
        for i in range(len(network.theta)):
            total = 0.0
            for arc in range(network.start[i], network.start[i + 1]):
                total += sizes[arc] * allowed[order, arc]
            for arc in range(network.start[i], network.start[i + 1]):
                if allowed[order, arc]:
                    back = network.reverse[arc]
                    shares[order, arc] = sizes[arc] / total / len(shares)
                    both = max(1.0, len(shares) * (shares[order, arc] + shares[order, back]))
                    shares[order, arc] /= both
                    shares[order, back] /= both


@kernel
def _refill(
    network: Network,
    allowed: Bools,
    shares: Floats,
    weights: Floats,
    targets: Floats,
    least: Floats,
    mass: float,
) -> None:
    """Each variable in turn takes back its shares, and pours them so that its edges' weights are
    one multiple of their targets, as far as they can stay between `least` and 1."""
    unsettled = allowed.copy()
    for i in range(len(network.theta)):
        first, last, left = network.start[i], network.start[i + 1], mass
        for arc in range(first, last):
            weights[arc] -= shares[arc]
        # Bitran and Hax: the side whose limits are broken by more is at its limits in the end.
        for _ in range(first, last):
            held = wanted = excess = 0.0
            for arc in range(first, last):
                if unsettled[arc]:
                    held, wanted = held + weights[arc], wanted + targets[arc]
            if wanted == 0.0:
                break
            level = (left + held) / wanted
            for arc in range(first, last):
                if unsettled[arc]:
                    weight = min(max(level * targets[arc], least[arc]), 1.0)
                    shares[arc] = max(weight - weights[arc], 0.0)
                    excess += shares[arc]
            excess -= left
            is_settled = True
            for arc in range(first, last):
                limited = weights[arc] + shares[arc] - level * targets[arc]
                if unsettled[arc] and limited * np.sign(excess) > 1e-15:
                    unsettled[arc], left, is_settled = False, left - shares[arc], False
            if is_settled:
                break
        total = 0.0
        for arc in range(first, last):
            total += shares[arc]
        scale, left = mass / max(total, mass), max(mass - total, 0.0)
        for arc in range(first, last):
            back = network.reverse[arc]
            shares[arc] *= scale
            weights[arc] = weights[back] = weights[arc] + shares[arc]
            # What is left over, since every edge is full, frees a neighbour's share.
            taken = min(left, shares[back]) * allowed[arc]
            shares[arc], shares[back], left = (
                shares[arc] + taken,
                shares[back] - taken,
                left - taken,
            )
