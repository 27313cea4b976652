"""The pairs' part of the bound, in float64 with rounding charged."""

import math
from typing import NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.kernels import inner_kernel, kernel
from bethe_opt.base.rounding import UNIT, add
from bethe_opt_backends.mplp.lanes import (
    LANES,
    Reals,
    least,
    lesser,
    like,
    load,
    padded,
    size_of,
    store,
)
from bethe_opt_backends.sdp.layout import LARGEST, Layout


class Settled(NamedTuple):
    """The pairs' terms, once the messages are in them and the matrix is out."""

    floor: float
    """At most the sum of their minima."""
    kept: Floats
    """At most each label's cost, less the messages that it sends."""
    shared: Floats
    """At most what holding the label adds to the minima of its pairs."""


@kernel
def settle(
    layout: Layout, messages: Floats, across: Floats, features: Floats, slack: Reals
) -> Settled:
    """Also fills `slack` for the sweeps."""
    start = layout.label_start
    kept, sizes, shared = layout.unary.copy(), np.abs(layout.unary), np.zeros(start[-1])
    widest = 0
    for i in range(len(start) - 1):
        widest = max(widest, padded(start[i + 1] - start[i]))
    terms, minima, spare = np.empty(widest * widest), np.empty((2, widest)), np.zeros((3, widest))
    total = lost = size = 0.0
    for p in range(len(layout.pairs)):
        floor = _terms(layout, messages, 2 * across[p], features, p, terms, minima, spare)
        for side in range(2):
            at, first = start[layout.pairs[p, side]], layout.message_start[2 * p + side]
            for a in range(layout.message_start[2 * p + side + 1] - first):
                label = np.uint64(at + a)
                kept[label] -= messages[np.uint64(first + a)]
                sizes[label] += abs(kept[label])
                shared[label] += minima[side, a] - floor
        _copy(layout, terms, floor, p, slack)
        total, lost = add(total, lost, floor)
        size += abs(floor)
    for k in range(len(kept)):
        kept[k] -= 2 * UNIT * sizes[k]
        shared[k] *= 1 - 4 * UNIT * len(start)
    return Settled(total + lost - 4 * UNIT * size, kept, shared)


@inner_kernel
def _terms(
    layout: Layout,
    messages: Floats,
    turn: float,
    features: Floats,
    p: int,
    terms: Floats,
    minima: Floats,
    spare: Floats,
) -> float:
    """Fill in a pair's term, in padded rows, and the minima of its rows and of its columns. Returns
    the least of all. The padding repeats the last column."""
    start, tables, i, j = layout.label_start, layout.tables, layout.pairs[p, 0], layout.pairs[p, 1]
    rows, columns = start[i + 1] - start[i], start[j + 1] - start[j]
    theirs, y, tail, by_column = spare[0], spare[1], spare[2], minima[1]
    width, floor = padded(columns), math.inf
    for b in range(width):
        column = min(b, columns - 1)
        theirs[b] = messages[np.uint64(layout.message_start[2 * p + 1] + column)]
        y[b], by_column[b] = features[np.uint64(start[j] + column)], math.inf
    for a in range(rows):
        mine = like(terms, messages[np.uint64(layout.message_start[2 * p] + a)])
        turned, low = like(terms, turn * features[np.uint64(start[i] + a)]), like(terms, math.inf)
        at = layout.table_start[p] + a * columns
        for b in range(LANES):
            tail[b] = tables[np.uint64(at + min(width - LANES + b, columns - 1))]
        for b in range(0, width, LANES):
            cost = load(tables, at + b) if b + LANES <= columns else load(tail, 0)
            product, sent = turned * load(y, b), load(theirs, b)
            error = size_of(cost) + size_of(mine) + size_of(sent) + size_of(product)
            term = cost + mine + sent - product - like(terms, 8 * UNIT) * error
            store(terms, a * width + b, term)
            store(by_column, b, lesser(term, load(by_column, b)))
            low = lesser(term, low)
        minima[0, a] = least(low)
        floor = min(floor, minima[0, a])
    return floor


@inner_kernel
def _copy(layout: Layout, terms: Floats, floor: float, p: int, slack: Reals) -> None:
    """Give each end its copy of the term less its minimum, in float32."""
    start, i, j = layout.label_start, layout.pairs[p, 0], layout.pairs[p, 1]
    rows, columns = start[i + 1] - start[i], start[j + 1] - start[j]
    first, second, width = layout.block[2 * p], layout.block[2 * p + 1], padded(columns)
    for b in range(0, width, LANES):
        for a in range(rows):
            term = lesser(load(terms, a * width + b) - like(terms, floor), like(terms, LARGEST))
            store(slack, second + b * rows + a * LANES, term)
    for a in range(0, padded(rows), LANES):
        for b in range(columns):
            source = second + (b & -LANES) * rows + (b & LANES - 1)
            for lane in range(LANES):
                term_at = np.uint64(source + min(a + lane, rows - 1) * LANES)
                slack[np.uint64(first + a * columns + b * LANES + lane)] = slack[term_at]
