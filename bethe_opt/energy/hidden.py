"""Hidden variables, by which a pairwise energy holds larger factors.

A variable is hidden if it is the first end of all its edges, and each of them costs nothing and leaves
each of its labels one label of the neighbour at most. Each of its labels is then a tuple of its
neighbours' labels, so minimising over it leaves a factor on them. This is read off the costs, and so
it holds for any energy, whatever labels have been cut out of it.
"""

from typing import TYPE_CHECKING

import numpy as np

from bethe_opt.base.arrays import Bools, Ints, spans

if TYPE_CHECKING:
    from bethe_opt.energy.energy import Energy

_SPARSEST = 4
"""toulbar2 holds a table on three variables in full. One that would have more entries than this for
each entry of its edges is better left as a variable."""


def hidden_variables(energy: "Energy") -> Bools:
    n, (first, second) = energy.n, energy.edges.T
    degree = np.bincount(first, minlength=n)
    hidden: Bools = degree > 1
    hidden[second] = False
    edge, row, column = allowed_entries(energy, np.flatnonzero(hidden[first]))
    entry = energy.table_start[edge] + row * energy.labels[second[edge]] + column
    hidden[first[edge[energy.table_costs[entry] != 0]]] = False
    hidden[first[edge[1:][(np.diff(edge) == 0) & (np.diff(row) == 0)]]] = False
    pairs, repeats = np.unique((first * n + second)[hidden[first]], return_counts=True)
    hidden[pairs[repeats > 1] // n] = False
    bits = np.bincount(first, np.log2(energy.labels[second]), n)
    entries = np.bincount(first, np.diff(energy.table_start), n)
    hidden &= (degree > 3) | (bits <= np.log2(1 + _SPARSEST * entries))
    return hidden


def allowed_entries(energy: "Energy", edges: Ints) -> tuple[Ints, Ints, Ints]:
    """The edge, row and column of each entry of these edges that is not forbidden, in order."""
    start = energy.table_start
    entry = spans(start[edges], np.diff(start)[edges])
    entry = entry[energy.table_costs[entry] < np.inf]
    edge = np.searchsorted(start, entry, side="right") - 1
    return edge, *np.divmod(entry - start[edge], energy.labels[energy.edges[edge, 1]])
