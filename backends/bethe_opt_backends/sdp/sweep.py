"""The search for messages and matrix entries, on a smoothed dual. Nothing here proves anything.

Each minimum becomes a soft minimum at a temperature, and the matrix is drawn towards a target by
ADMM's quadratic. A sweep maximises that over one variable's messages and its row of the matrix at a
time. It works in float32, on the slack that the last proof left, so it holds only small changes.
"""

import math
from typing import NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.kernels import kernel
from bethe_opt_backends.mplp.lanes import (
    LANES,
    Reals,
    any_within,
    least,
    lesser,
    like,
    load,
    load_double,
    padded,
    root,
    spread,
    store,
    total,
)
from bethe_opt_backends.sdp.layout import LARGEST, Layout, rough_kernel

_OVERSHOOT, _MOMENTUM = 1.3, 0.6
_BOLDNESS = 0.8
"""At 1, a pair's step would take the messages to follow it fully; at 0, not at all."""
_NEAR, _SPARE = 16.0, 1
"""A band holds the labels within so many temperatures of a minimum, and so many more each side."""


class Work(NamedTuple):
    slack: Reals
    """Each end's copy of its pair's term, less the term's minimum."""
    moves: Reals
    """What the sweeps have added to the messages, in padded rows."""
    bands: Ints
    """For each vector of `moves`, the range of the other end's labels that its soft minima need."""
    settled: Floats
    """The pairs' entries of the matrix, as `slack` has them."""
    steps: Floats
    """The last step on each of those."""
    kept: Floats
    """The variables' costs less the messages as they were."""
    features: Floats
    rough: Reals
    """The same in float32."""
    warmth: Floats
    """Each pair's temperature, and then each variable's with those of its pairs."""
    beliefs: Floats


class Tether(NamedTuple):
    """Each entry of the matrix is held to its target, with the stiffness `pull`."""

    matrix: Floats
    target: Floats
    pull: Floats


class Scratch(NamedTuple):
    """For one variable, in padded rows. The first three have a row for each of its pairs."""

    soft: Reals
    """The soft minimum over the other end."""
    mean: Reals
    square: Reals
    """The mean and the mean square of that end's feature."""
    held: Reals
    own: Reals
    chance: Reals
    excess: Reals
    """The variable's features, beliefs and slack."""
    cost: Floats
    features: Floats
    weights: Floats


@kernel
def sweep(layout: Layout, work: Work, tether: Tether, scan: bool, first: int, last: int) -> float:
    """Visit a range of variables. With `scan`, look at whole tables, and find the bands afresh.

    Returns about what the steps on messages and on pairs gained.
    """
    widest = room = 0
    for i in range(len(layout.label_start) - 1):
        width = padded(layout.label_start[i + 1] - layout.label_start[i])
        widest = max(widest, width)
        room = max(room, width * (layout.end_start[i + 1] - layout.end_start[i]))
    by_pair, held = np.empty((3, room), np.float32), np.empty(LANES * widest, np.float32)
    rough, exact = np.empty((3, widest), np.float32), np.empty((3, widest))
    scratch = Scratch(
        by_pair[0], by_pair[1], by_pair[2], held,
        rough[0], rough[1], rough[2], exact[0], exact[1], exact[2],
    )  # fmt: skip
    gain = 0.0
    for i in range(first, last):
        gain += _visit(layout, work, tether, scratch, scan, i)
    return gain


@rough_kernel
def _visit(
    layout: Layout, work: Work, tether: Tether, scratch: Scratch, scan: bool, i: int
) -> float:
    soft, _, _, _, own, chance, excess, cost, features, weights = scratch
    first, n = layout.label_start[i], len(layout.label_start) - 1
    count, k = layout.label_start[i + 1] - first, len(layout.pairs) + i
    ends, width = layout.ends[layout.end_start[i] : layout.end_start[i + 1]], padded(count)
    for a in range(width):
        own[a] = features[a] = work.features[first + min(a, count - 1)]
        cost[a] = work.kept[first + a] if a < count else 1e100
    _soft_minima(layout, work, tether.matrix, scratch, ends, width, scan)
    _fit_variable(scratch, width, work.warmth[k], tether, k, n)
    for a in range(width):
        chance[a] = weights[a] if a < count else 0.0
    for a in range(count):
        work.beliefs[first + a] = weights[a]
    gain = _turn_pairs(work, tether, scratch, ends, width)

    # Each pair gets its share of all that the variable has gathered.
    low = like(cost, 1e100)
    for a in range(0, width, LANES):
        low = lesser(load(cost, a), low)
    for a in range(0, width, LANES):
        store(excess, a, lesser(load(cost, a) - like(cost, least(low)), like(cost, LARGEST)))
    for a in range(count, width):
        excess[a] = excess[count - 1]
    for e in range(len(ends)):
        heat, row = work.warmth[ends[e] >> 1], layout.row[ends[e]]
        share, shift, scatter = like(soft, heat / work.warmth[k]), like(soft, 0.0), like(soft, 0.0)
        for a in range(0, width, LANES):
            old = load(work.moves, row + a)
            change = load(excess, a) * share - load(soft, e * width + a) - old
            store(work.moves, row + a, old + change * like(soft, _OVERSHOOT))
            weighted = load(chance, a) * change
            shift, scatter = shift + weighted, scatter + weighted * change
        gain += (total(scatter) - total(shift) ** 2) / (2 * heat)
    return gain


@rough_kernel
def _soft_minima(
    layout: Layout, work: Work, matrix: Floats, scratch: Scratch, ends: Ints, width: int, scan: bool
) -> None:
    """Fill the rows of a variable's pairs, and add the soft minima to its cost."""
    soft, held, cost, bands = scratch.soft, scratch.held, scratch.cost, work.bands
    slack, moves, features, one = work.slack, work.moves, work.rough, like(soft, 1.0)
    for e in range(len(ends)):
        end = ends[e]
        p, j = end >> 1, layout.pairs[end >> 1, 1 - (end & 1)]
        other, theirs, block = layout.label_start[j], layout.row[end ^ 1], layout.block[end]
        rows, heat = layout.label_start[j + 1] - other, like(soft, work.warmth[p])
        turn, cold = like(soft, 2 * (matrix[p] - work.settled[p])), like(soft, 1 / 32) / heat
        for a in range(0, width, LANES):
            band = np.uint64((layout.row[end] + a) >> 3)
            lo, hi = (0, rows) if scan else (bands[band, 0], bands[band, 1])
            turned, low = load(scratch.own, a) * turn, like(soft, 10 * LARGEST)
            for b in range(lo, hi):
                term = load(slack, block + a * rows + b * LANES) + spread(moves, theirs + b)
                term = term - turned * spread(features, other + b)
                store(held, b * LANES, term)
                low = lesser(term, low)
            if scan:
                near = low + heat * like(soft, _NEAR)
                while lo < hi - 1 and not any_within(load(held, lo * LANES), near):
                    lo += 1
                while lo < hi - 1 and not any_within(load(held, (hi - 1) * LANES), near):
                    hi -= 1
                bands[band, 0], bands[band, 1] = max(lo - _SPARE, 0), min(hi + _SPARE, rows)
            zeroth = once = twice = like(soft, 0.0)
            for b in range(lo, hi):
                # About exp(-32 x), as the 32nd power of a parabola.
                x = lesser((load(held, b * LANES) - low) * cold, like(soft, 0.7))
                x = one + x * (x * like(soft, 0.5) - one)
                for _ in range(5):
                    x = x * x
                y = spread(features, other + b)
                zeroth, once, twice = zeroth + x, once + x * y, twice + x * y * y
            # About log(zeroth), as 8 atanh(t).
            fourth = root(root(zeroth))
            t = (fourth - one) / (fourth + one)
            series = like(soft, 8 / 3) + t * t * (like(soft, 8 / 5) + t * t * like(soft, 8 / 6))
            at = e * width + a
            store(soft, at, low - t * (like(soft, 8.0) + t * t * series) * heat)
            store(scratch.mean, at, once / zeroth)
            store(scratch.square, at, twice / zeroth)
            store(cost, a, load(cost, a) + load_double(soft, at))


@rough_kernel
def _turn_pairs(work: Work, tether: Tether, scratch: Scratch, ends: Ints, width: int) -> float:
    """A Newton step on each pair's entry, which changes its soft minima to second order."""
    soft, mean, square, _, own, chance, _, cost, _, _ = scratch
    (matrix, target, pull), gain = tether, 0.0
    for e in range(len(ends)):
        p = np.uint64(ends[e] >> 1)
        products = bends = sizes = like(soft, 0.0)
        for a in range(0, width, LANES):
            y, weighted = load(mean, e * width + a), load(chance, a) * load(own, a)
            varies = load(square, e * width + a) - y * y * like(soft, _BOLDNESS)
            products, bends = products + weighted * y, bends + weighted * load(own, a) * varies
            sizes = sizes + weighted * load(own, a) * load(square, e * width + a)
        slope = -(total(products) + pull[p] * (matrix[p] - target[p]))
        # The second term keeps a step from changing the pair's term by over a temperature.
        bend = 2 * (total(bends) + abs(slope) * math.sqrt(total(sizes))) / work.warmth[p]
        step = slope / (bend + pull[p])
        gain += slope * step
        # Where the pull dominates, the step is exact already.
        carried = _MOMENTUM * work.steps[p] * bend / (bend + pull[p])
        work.steps[p] = step = step + carried * (step * carried > 0)
        matrix[p] += step
        for a in range(0, width, LANES):
            at = e * width + a
            tilt, y = load(own, a) * like(soft, -2 * step), load(mean, at)
            curved = tilt * (load(square, at) - y * y) * like(soft, 0.5 / work.warmth[p])
            store(mean, at, tilt * (y - curved))
            store(soft, at, load(soft, at) + load(mean, at))
            store(cost, a, load(cost, a) + load_double(mean, at))
    return gain


@rough_kernel
def _fit_variable(
    scratch: Scratch, width: int, heat: float, tether: Tether, k: int, n: int
) -> None:
    """Damped Newton on the variable's diagonal and linear entries: k and k + n. Both leave its cost."""
    cost, features, weights = scratch.cost, scratch.features, scratch.weights
    matrix, target, pull = tether
    stiff, firm, one = pull[k], 2 * pull[k + n], like(cost, 1.0)
    bend, slope, best = matrix[k], matrix[k + n], -1e300
    by_bend = by_slope = 0.0
    for _ in range(40):
        d, s, low = bend + by_bend, slope + by_slope, like(cost, 1e300)
        for a in range(0, width, LANES):
            f = load(features, a)
            store(weights, a, load(cost, a) - f * (like(cost, d) * f + like(cost, 2 * s)))
            low = lesser(load(weights, a), low)
        floor = least(low)
        w0 = w1 = w2 = w3 = w4 = like(cost, 0.0)
        for a in range(0, width, LANES):
            # exp(-64 x), as the 64th power of a series.
            x = (load(weights, a) - like(cost, floor)) * like(cost, 1 / (64 * heat))
            x, w, f = lesser(x, like(cost, 0.6)), one, load(features, a)
            for order in (5, 4, 3, 2, 1):
                w = one - x * w * like(cost, 1 / order)
            for _ in range(6):
                w = w * w
            store(weights, a, w)
            g = f * f
            w0, w1, w2, w3, w4 = w0 + w, w1 + w * f, w2 + w * g, w3 + w * g * f, w4 + w * g * g
        m0 = total(w0)
        m1, m2, m3, m4 = total(w1) / m0, total(w2) / m0, total(w3) / m0, total(w4) / m0
        off_d, off_s = d - target[k], s - target[k + n]
        value = floor - heat * math.log(m0) - (stiff * off_d * off_d + firm * off_s * off_s) / 2
        if value < best:
            by_bend, by_slope = by_bend / 3, by_slope / 3
            continue
        bend, slope, best = d, s, value
        g_d, g_s = -m2 - stiff * off_d, -2 * m1 - firm * off_s
        h_dd, h_ss = max(m4 - m2 * m2, 0.0) / heat + stiff, 4 * max(m2 - m1 * m1, 0.0) / heat + firm
        h_ds = 1.9999 * (m3 - m1 * m2) / heat
        det = max(h_dd * h_ss - h_ds * h_ds, stiff * firm)
        by_bend, by_slope = (h_ss * g_d - h_ds * g_s) / det, (h_dd * g_s - h_ds * g_d) / det
        if by_bend * g_d + by_slope * g_s < 1e-5 * heat:
            break
    matrix[k], matrix[k + n] = bend, slope
    for a in range(0, width, LANES):
        f = load(features, a)
        store(cost, a, load(cost, a) - f * (like(cost, bend) * f + like(cost, 2 * slope)))
        store(weights, a, load(weights, a) * like(cost, 1 / m0))
