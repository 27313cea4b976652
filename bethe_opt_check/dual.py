"""Bounds on a discrete energy from a dual, in exact integer arithmetic."""

from typing import NamedTuple

import numpy as np

from bethe_opt_check.container import Record, require
from bethe_opt_check.definite import shortfall
from bethe_opt_check.interval import Array, Interval, down, joined, total, up
from bethe_opt_check.probes import Terms, probed
from bethe_opt_check.problem import blocks, ranges, starts
from bethe_opt_check.work import PASS, spend

MOST_ENTRIES = 250_000_000
"""In the tables of one energy, and in the product of one triangle's labels."""


class Energy(NamedTuple):
    labels: Array
    """How many each variable has."""
    unary: Array
    edges: Array
    tables: Array
    """Edge by edge, and row by row."""


def table_sizes(labels: Array, pairs: Array) -> Array:
    sizes = labels[pairs[:, 0]] * labels[pairs[:, 1]]
    require(sizes.sum(dtype=float) <= MOST_ENTRIES, f"it has over {MOST_ENTRIES:,} table entries")
    return np.asarray(sizes)


def dual_work(labels: Array, pairs: Array, triangles: Array) -> float:
    """Sums of whole numbers are far cheaper than intervals."""
    entries, labellings = (labels[x].prod(axis=1, dtype=float).sum() for x in (pairs, triangles))
    return float(entries / 4 + labellings / 32 + len(triangles) * PASS / 4)


def bounds(
    energy: Energy, dual: Record, by_label: bool, probes: Record | None = None
) -> tuple[float, Array]:
    """At most the least energy; and if asked, at most the least with each label."""
    labels, n = energy.labels, len(energy.labels)
    pairs = dual.ints("pairs", None, 2, below=n)
    triangles = dual.ints("triangles", None, 3, below=n)
    require(np.diff(pairs) > 0, "a pair is not in order")
    require(np.diff(triangles) > 0, "a triangle is not in order")
    require(len(np.unique(triangles, axis=0)) == len(triangles), "a triangle is repeated")
    require(labels[triangles].prod(axis=1, dtype=float) <= MOST_ENTRIES, "a triangle is too large")
    spend(dual_work(labels, pairs, triangles))
    pair_of = _find(pairs, np.sort(energy.edges), n)
    sides = _find(pairs, triangles[:, [0, 1, 0, 2, 1, 2]].reshape(-1, 2), n)
    sizes, first = table_sizes(labels, pairs), starts(labels)
    at, row = starts(sizes), starts(labels[pairs].ravel())
    messages = dual.floats("messages", int(row[-1]))
    transfers = dual.floats("transfers", int(sizes[sides].sum()))
    unary, squares, constant = _less_square(energy, dual, pairs)

    # No sum below has more than `reach` numbers in it, so none overflows.
    around = 1 + sum(np.bincount(x.ravel(), minlength=n) for x in (energy.edges, pairs, triangles))
    reach = min(8 * (n + len(pair_of) + 3 * len(pairs) + len(sides)), 32 * int(np.max(around)) ** 2)
    numbers = unary, energy.tables, squares, messages, transfers
    largest = np.max([abs(x).max(initial=1.0) for x in numbers])
    require(largest < np.inf, "a cost is not finite")
    unit = 2.0 ** (int(np.frexp(largest * reach)[1]) - 62)

    def whole(x: Array) -> Array:
        return np.floor(x / unit).astype(np.int64)

    messages, transfers, single = whole(messages), whole(transfers), whole(unary)
    np.subtract.at(single, ranges(first[pairs].ravel(), labels[pairs].ravel())[0], messages)
    double = whole(squares) if len(squares) else np.zeros(at[-1], np.int64)
    for block, e, k in blocks(table_sizes(labels, energy.edges)):
        i, j = energy.edges[:, 0][e], energy.edges[:, 1][e]
        if (i > j).any():
            k = np.where(i < j, k, k % labels[j] * labels[i] + k // labels[j])
        np.add.at(double, at[pair_of[e]] + k, whole(energy.tables[block]))
    for block, p, k in blocks(sizes):
        a, b = np.divmod(k, labels[pairs[:, 1][p]])
        double[block] += messages[row[2 * p] + a] + messages[row[2 * p + 1] + b]
    for block, side, k in blocks(sizes[sides]):
        np.subtract.at(double, at[sides[side]] + k, transfers[block])
    pieces = np.split(transfers, starts(sizes[sides])[1:-1]) if len(sides) else []
    tables = [x.reshape(rows, -1) for x, rows in zip(pieces, labels[pairs[sides, 0]], strict=True)]
    triples = list(zip(tables[::3], tables[1::3], tables[2::3], strict=True))

    least = np.minimum.reduceat(single, first[:-1]), np.minimum.reduceat(double, at[:-1])
    floors = [int(((ij[:, :, None] + jk).min(axis=1) + ik).min()) for ij, ik, jk in triples]
    # The one is for quotients that underflow.
    floor = down(float(sum(least[0].tolist()) + sum(least[1].tolist()) + sum(floors) - 1) * unit)
    floor = down(floor + constant)
    if not by_label:
        return floor, np.empty(0)
    single -= np.repeat(least[0], labels)
    double -= np.repeat(least[1], sizes)
    if probes:
        return floor, down(floor + probed(Terms(labels, pairs, single, double, unit), probes))
    shifted = [(ij - low, ik, jk) for (ij, ik, jk), low in zip(triples, floors, strict=True)]
    slack = _label_slack(labels, pairs, sides.reshape(-1, 3), single, double, shifted)
    return floor, down(floor + down(slack * unit))


def _find(pairs: Array, wanted: Array, n: int) -> Array:
    keys, order = np.unique(pairs @ [n, 1], return_index=True)
    require(len(keys) == len(pairs), "a pair is repeated")
    place = np.searchsorted(keys, wanted @ [n, 1])
    require(
        np.append(keys, -1)[place] == wanted @ [n, 1], "an edge or a side is not among the pairs"
    )
    return np.asarray(order[place])


def _less_square(energy: Energy, dual: Record, pairs: Array) -> tuple[Array, Array, float]:
    """Take f^T S f out of the energy: the new unary costs, what each pair's entries gain, and a
    bound on any other terms. Each is rounded down."""
    if "factor" in dual:
        return _less_factor(energy, dual, pairs)
    if "features" not in dual:
        return energy.unary, np.empty(0), 0.0
    f, across = dual.floats("features", len(energy.unary)), dual.floats("across", len(pairs))
    diagonal = Interval(dual.floats("diagonal", len(energy.labels)))
    diagonal += shortfall(diagonal, pairs, Interval(across))
    unary = energy.unary - Interval(np.repeat(diagonal.hi, energy.labels)) * f * f
    return unary.lo, _products(energy.labels, pairs, Interval(-across), f), 0.0


def _products(labels: Array, pairs: Array, across: Interval, f: Array) -> Array:
    """At most 2 across f_i f_j, for each entry of each pair."""
    sizes, first = table_sizes(labels, pairs), starts(labels)
    products = np.empty(sizes.sum())
    for block, p, k in blocks(sizes):
        i, j = pairs[p].T
        a, b = np.divmod(k, labels[j])
        products[block] = (across[p] * (2 * f[first[i] + a]) * f[first[j] + b]).lo
    return products


def _less_factor(energy: Energy, dual: Record, pairs: Array) -> tuple[Array, Array, float]:
    """The same for |L^T (s, 1)|^2, which the certificates of version 0.2 hold."""
    labels, n = energy.labels, len(energy.labels)
    require(n * n <= MOST_ENTRIES // 10, "the matrix is too large")
    factor, s = dual.floats("factor", n + 1, None), dual.floats("positions", len(energy.unary))
    spend(n * n * (1 + factor.shape[1] / 1000))
    # A sum of k products, in any order, is within k 2^-52 of the sum of their sizes.
    error = up((factor.shape[1] + 2) * 2.0**-52 * (abs(factor) @ abs(factor).T))
    gram = -(Interval(-error, error) + factor @ factor.T)
    owner, first = np.repeat(np.arange(n), labels), starts(labels)
    unary = energy.unary + (gram[owner, owner] * s + gram[owner, n] * 2) * s
    squares = _products(labels, pairs, gram[pairs[:, 0], pairs[:, 1]], s)
    apart = np.triu(np.ones((n, n), bool), 1)
    apart[pairs[:, 0], pairs[:, 1]] = False
    i, j = np.nonzero(apart)
    spans = Interval(np.minimum.reduceat(s, first[:-1]), np.maximum.reduceat(s, first[:-1]))
    rest = joined(gram[i, j] * 2 * spans[i] * spans[j], gram[n, n:])
    return unary.lo, squares, total(rest.lo, -1)


def _label_slack(
    labels: Array,
    pairs: Array,
    sides: Array,
    single: Array,
    double: Array,
    triples: list[tuple[Array, Array, Array]],
) -> Array:
    """For each label of each variable i, at most the sum of the terms round i. All are now
    non-negative. The neighbours j of i are minimised out in order, and one that shares triangles
    with later neighbours k divides what it has gathered among them."""
    first, sizes = starts(labels), table_sizes(labels, pairs)
    at, row = starts(sizes), starts(labels[pairs].ravel())
    best = np.full(row[-1], 2**62)  # for each end of a pair and each of its labels
    for block, p, k in blocks(sizes):
        a, b = np.divmod(k, labels[pairs[:, 1][p]])
        np.minimum.at(best, row[2 * p] + a, double[block] + single[first[pairs[:, 1][p]] + b])
        np.minimum.at(best, row[2 * p + 1] + b, double[block] + single[first[pairs[:, 0][p]] + a])

    # End 2 p + s is pair p as its variable s sees it. The far sides need no such turning.
    gathered, far = {}, {}
    for p in np.unique(sides).tolist():
        i, j = pairs[p]
        far[p] = table = double[at[p] : at[p + 1]].reshape(labels[i], -1)
        gathered[2 * p] = table + single[first[j] : first[j + 1]]
        gathered[2 * p + 1] = table.T + single[first[i] : first[i + 1]]
    moves = []
    for (ij, ik, jk), (a, b, c) in zip(sides.tolist(), triples, strict=True):
        moves += [
            (2 * ij, 2 * ik, a, b, c + far[jk]),
            (2 * ij + 1, 2 * jk, a.T, c, b + far[ik]),
            (2 * ik + 1, 2 * jk + 1, b.T, c.T, a + far[ij]),
        ]
    neighbour = pairs[:, ::-1].ravel().tolist()
    ahead = np.bincount([move[0] for move in moves], minlength=len(neighbour)).tolist()
    for end, later, near, other, link in sorted(moves, key=lambda move: neighbour[move[0]]):
        given = near + gathered[end] // ahead[end]
        gathered[later] += (given[:, :, None] + link).min(axis=1) + other
    for end, table in gathered.items():
        best[row[end] : row[end + 1]] = 0 if ahead[end] else table.min(axis=1)
    slack = single.copy()
    np.add.at(slack, ranges(first[pairs].ravel(), labels[pairs].ravel())[0], best)
    return slack
