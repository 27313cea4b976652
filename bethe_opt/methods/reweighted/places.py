"""Where to put windows: places in which one end of the box is far worse than the incumbent."""

import numpy as np

from bethe_opt.base.arrays import Bools, Floats, Ints
from bethe_opt.base.kernels import kernel
from bethe_opt.model.bethe import terms
from bethe_opt.model.classes import components
from bethe_opt.model.network import Network


@kernel
def patches(network: Network, is_open: Bools, centres: Ints, size: int) -> Bools:
    """The open variables, less those on borders that part them into patches of about this size.

    A variable with half of its neighbours in a patch adds nothing to the border, so it goes first.
    On a grid that makes rectangles, whose straight walls leave next to no gap.
    """
    unseen, inside = is_open.copy(), np.zeros_like(is_open)
    links, queues = np.zeros(len(is_open), np.int64), np.empty((2, len(is_open)), np.int64)
    for centre in centres:
        if not unseen[centre]:
            continue
        queues[0, 0], found, done, urgent, taken, count = centre, 1, 0, 0, 0, 0
        while (taken < urgent and count < 2 * size) or (done < found and count < size):
            if taken < urgent:
                i, taken = queues[1, taken], taken + 1
            else:
                i, done = queues[0, done], done + 1
            if inside[i]:
                continue
            inside[i], unseen[i], count = True, False, count + 1
            for j in network.neighbour[network.start[i] : network.start[i + 1]]:
                if j < len(unseen) and unseen[j]:
                    links[j] += 1
                    if links[j] == 1:
                        queues[0, found], found = j, found + 1
                    if links[j] == (network.start[j + 1] - network.start[j] + 1) // 2:
                        queues[1, urgent], urgent = j, urgent + 1
        for j in queues[0, :found]:
            unseen[j] = False
    return inside


def by_promise(network: Network, end: Floats, point: Floats) -> list[Ints]:
    """The connected sets in which a point differs from an end of the box. Those that gain most on it
    for their size come first."""
    component = components(network, (point != end)[: network.free])
    of = np.concatenate((component, np.full(len(network.fixed), -1))) + 1
    of_terms = np.concatenate((of, of[network.edges].max(axis=1)))
    gains = np.bincount(of_terms, terms(network, end) - terms(network, point))[1:]
    sizes = np.bincount(of)[1:]
    return [np.flatnonzero(component == k) for k in np.argsort(-gains / (sizes + 300))]
