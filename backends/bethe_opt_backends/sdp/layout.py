"""An energy as the relaxation holds it: one table for each pair, seen from both its ends."""

from typing import NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, owners, starts
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import UNIT
from bethe_opt.energy.energy import Energy
from bethe_opt_backends.mplp.lanes import LANES

LARGEST = 1e30
"""What is held in float32 is cut down to this size."""

rough_kernel = kernel(fastmath=True, forceinline=True, _nrt=False, no_cpython_wrapper=True)
"""For the search's inner loops, which allocate nothing and prove nothing."""


class Layout(NamedTuple):
    """End 2 p + s is `pairs[p, s]`. Messages are packed end by end, as a Dual has them."""

    label_start: Ints
    unary: Floats
    pairs: Ints
    """(i, j) with i < j."""
    table_start: Ints
    tables: Floats
    message_start: Ints
    end_start: Ints
    ends: Ints
    """Variable i is the ends ends[end_start[i]:end_start[i + 1]]."""
    row: Ints
    """Where each end's message begins once rows are padded to whole vectors."""
    block: Ints
    """Where each end's copy of its table begins: for each vector of its own labels, one for each
    label of the other end."""


def padded(labels: Ints) -> Ints:
    return -(-labels // LANES) * LANES


def lay_out(energy: Energy) -> tuple[Layout, float]:
    """The layout, and a constant that with it makes at most the energy."""
    edges, labels, n = energy.edges, energy.labels, energy.n
    keys, pair_of = np.unique(edges.min(axis=1) * n + edges.max(axis=1), return_inverse=True)
    pairs = np.column_stack(np.divmod(keys, max(n, 1)))
    table_start = starts(labels[pairs].prod(axis=1))
    tables, constant = energy.table_costs, energy.constant
    if not np.array_equal(pairs, edges):
        tables = np.zeros(table_start[-1])
        _merge(tables, table_start[pair_of], energy.table_costs, labels, edges)
        constant -= 2 * UNIT * np.bincount(pair_of).max() * energy.magnitude
    owner = pairs.ravel()
    ends, widths = np.argsort(owner, kind="stable"), padded(labels[owner])
    # A variable's copies lie together, as a sweep reads them.
    block = np.empty(len(ends) + 1, np.int64)
    block[np.append(ends, len(ends))] = starts((widths * labels[pairs[:, ::-1].ravel()])[ends])
    layout = Layout(
        energy.label_start,
        energy.unary_costs,
        pairs,
        table_start,
        tables,
        starts(labels[owner]),
        starts(np.bincount(owner, minlength=n)),
        ends,
        starts(widths),
        block,
    )
    return layout, constant


def positions_of(energy: Energy) -> Floats:
    """The energy's own, or else evenly spaced from -1 to 1."""
    if energy.positions is not None:
        return energy.positions
    variable = owners(energy.label_start)
    rank = np.arange(len(variable)) - energy.label_start[variable]
    spaced: Floats = 2 * rank / np.maximum(energy.labels - 1, 1)[variable] - 1
    return spaced


def message_labels(layout: Layout) -> Ints:
    """The packed label that each entry of the messages is for."""
    first = layout.label_start[layout.pairs.ravel()] - layout.message_start[:-1]
    labels: Ints = np.repeat(first, np.diff(layout.message_start))
    return labels + np.arange(len(labels))


@kernel
def _merge(out: Floats, places: Ints, tables: Floats, labels: Ints, edges: Ints) -> None:
    k = 0
    for e in range(len(edges)):
        rows, columns = labels[edges[e, 0]], labels[edges[e, 1]]
        down, across = (columns, 1) if edges[e, 0] < edges[e, 1] else (1, rows)
        for a in range(rows):
            for b in range(columns):
                out[places[e] + a * down + b * across] += tables[k]
                k += 1


@kernel
def fit_products(layout: Layout, features: Floats, messages: Floats) -> tuple[Floats, Floats]:
    """Fit each table by a cost of its row, a cost of its column and a multiple of the product of
    the features, which have mean 0. Messages take out the first two. Returns the multiples, and the
    typical size of what those two leave."""
    start, pairs = layout.label_start, layout.pairs
    slopes, strengths = np.zeros(len(pairs)), np.zeros(len(pairs))
    for p in range(len(pairs)):
        i, j = pairs[p, 0], pairs[p, 1]
        rows, columns = start[i + 1] - start[i], start[j + 1] - start[j]
        mine, theirs = (
            messages[layout.message_start[2 * p] :],
            messages[layout.message_start[2 * p + 1] :],
        )
        table, x, y = (
            layout.tables[layout.table_start[p] :],
            features[start[i] :],
            features[start[j] :],
        )
        mean = along = norm = spread = 0.0
        for a in range(rows):
            for b in range(columns):
                cost = table[np.uint64(a * columns + b)]
                mine[a] -= cost / columns
                theirs[b] -= cost / rows
                mean += cost
        mean /= rows * columns
        for a in range(rows):
            mine[a] += mean
            for b in range(columns):
                left = table[np.uint64(a * columns + b)] + mine[a] + theirs[b]
                along, norm = along + left * x[a] * y[b], norm + (x[a] * y[b]) ** 2
                spread += left * left
        slopes[p], strengths[p] = along / (norm + 1e-300), (spread / (rows * columns)) ** 0.5
    return slopes, strengths
