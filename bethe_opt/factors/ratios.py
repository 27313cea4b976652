"""Interval BP on the ratio of every two states, for factors on two variables.

A box lets states vary apart even where the tables treat them alike. A matrix of ratios does not.
"""

import math
from typing import NamedTuple

import numpy as np

from bethe_opt.base.arrays import Bools, Floats, Ints, starts
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import charge
from bethe_opt.factors.boxes import Box, up
from bethe_opt.factors.core import Core
from bethe_opt.factors.layout import Layout

_FEWEST_LABELS, _MOST_LABELS = 5, 32
"""With fewer, a box has few ratios to miss. A message's work grows with their fourth power."""
_HALVINGS = 7
_FAINT = 300.0
"""A log ratio above this is as good as infinite."""
_MARGIN = 1e-9
"""Far more than the relative rounding error of a message or a marginal."""


class Ratios(NamedTuple):
    start: Ints
    matrices: Floats
    """For each slot without too many states, more than log m(s) / m(t) at [s, t]."""
    limits: Floats
    """(2, states): what they have shown of the marginals."""

    def copy(self) -> "Ratios":
        return Ratios(self.start, self.matrices.copy(), self.limits.copy())


def suits(core: Core) -> Ints:
    """The variables for which ratios can say more than a box."""
    layout = core.layout
    pairs = np.bincount(layout.member, np.diff(layout.slot_start)[layout.factor] == 2)
    fits = (layout.labels >= _FEWEST_LABELS) & (layout.labels <= _MOST_LABELS)
    return np.flatnonzero((pairs > 0) & fits)


def no_ratios(core: Core) -> Ratios:
    labels = core.layout.labels[core.layout.member]
    start = starts(np.where(labels <= _MOST_LABELS, labels**2, 0))
    return Ratios(start, np.full(start[-1], np.inf), np.outer([0.0, 1.0], np.ones(len(core.unary))))


def compare(core: Core, box: Box, ratios: Ratios, variables: Ints, stop: Stop) -> bool:
    """Each variable in turn narrows its belief, its marginal, and its messages to the others.

    The box must be finite. Gives whether it may still hold a fixed point.
    """
    is_listed = np.bincount(variables, minlength=core.n) > 0
    for i in variables.tolist():
        if stop():
            break
        work = _compare(core.layout, core.unary, core.soft, box, ratios, is_listed, i)
        if work < 0:
            return False
        charge(2e4 + work)
    return True


@kernel
def _compare(
    layout: Layout, unary: Floats, soft: Floats, box: Box, ratios: Ratios, is_listed: Bools, i: int
) -> float:
    """Gives the work done, or -1 if the box is empty."""
    slots = layout.around[layout.around_start[i] : layout.around_start[i + 1]]
    first, labels = layout.state_start[i], layout.labels[i]
    whole, size = np.empty((labels, labels)), 0.0
    for s in range(labels):
        for t in range(labels):
            whole[s, t] = unary[first + s] - unary[first + t]
            size = max(size, abs(whole[s, t]))
    for slot in slots:
        own, most = _message(layout, box, ratios, slot), 0.0
        for s in range(labels):
            for t in range(labels):
                whole[s, t], most = whole[s, t] + own[s, t], max(most, abs(own[s, t]))
        size += most
    for s in range(labels):
        for t in range(labels):
            whole[s, t] += ROUNDING * (len(slots) + 4) * size
    belief = _closed(_within(whole.copy(), box.belief, first))
    for s in range(labels):
        if belief[s, s] < -_MARGIN:
            return -1.0
    _meet(box.belief, first, belief, box.reference[i])
    _limit(ratios.limits, first, belief)
    box.news[i], least, work = np.inf, np.empty((labels, labels)), 40.0 * labels**2
    for slot in slots:
        own, a = _message(layout, box, ratios, slot), layout.factor[slot]
        _meet(box.message, layout.message_start[slot], own, box.reference[i])
        other = layout.slot_start[a] + (slot == layout.slot_start[a])
        if (
            layout.slot_start[a + 1] > layout.slot_start[a] + 2
            or not is_listed[layout.member[other]]
        ):
            continue
        sent = _message(layout, box, ratios, other)
        columns = np.empty((labels, len(sent)))
        for s in range(labels):
            for t in range(labels):
                least[s, t] = _least(min(whole[s, t] - own[s, t], up(belief[s, t] + own[t, s])))
            for u in range(len(sent)):
                entry = s * layout.stride[slot] + u * layout.stride[other]
                columns[s, u] = soft[layout.table_start[a] + entry]
        _narrow(sent, columns, least)
        work += sent.size * (60 + _HALVINGS * labels * (1 + labels / 8))
    return float(work)


@kernel(inline="always")
def _least(rise: float) -> float:
    """About the least that a weight can be, over one whose log is at most so much greater."""
    return math.exp(-max(rise, -_FAINT)) if rise < _FAINT else 0.0


@kernel
def _message(layout: Layout, box: Box, ratios: Ratios, slot: int) -> Floats:
    labels = layout.labels[layout.member[slot]]
    matrix = ratios.matrices[ratios.start[slot] : ratios.start[slot + 1]].reshape(labels, labels)
    return _within(matrix, box.message, layout.message_start[slot])


@kernel
def _within(matrix: Floats, ends: Floats, first: int) -> Floats:
    """Lower the matrix to a box's differences."""
    for s in range(len(matrix)):
        for t in range(len(matrix)):
            rise = 0.0 if s == t else up(ends[1, first + s] - ends[0, first + t])
            matrix[s, t] = min(matrix[s, t], rise)
    return matrix


@kernel
def _closed(matrix: Floats) -> Floats:
    closed = matrix.copy()
    for s in range(len(matrix)):
        for k in range(len(matrix)):
            for t in range(len(matrix)):
                closed[s, t] = min(closed[s, t], matrix[s, k] + matrix[k, t])
        for t in range(len(matrix)):
            closed[s, t] = up(closed[s, t])
    return closed


@kernel
def _meet(ends: Floats, first: int, matrix: Floats, reference: int) -> None:
    """The reference's row and column are a box."""
    for s in range(len(matrix)):
        if s != reference:
            ends[0, first + s] = max(ends[0, first + s], -matrix[reference, s])
            ends[1, first + s] = min(ends[1, first + s], matrix[s, reference])


@kernel
def _limit(limits: Floats, first: int, belief: Floats) -> None:
    for s in range(len(belief)):
        fewest = most = 0.0
        for t in range(len(belief)):
            fewest, most = fewest + _least(belief[s, t]), most + 1 / _least(belief[t, s])
        limits[0, first + s] = max(limits[0, first + s], (1 - _MARGIN) / most)
        limits[1, first + s] = min(limits[1, first + s], (1 + _MARGIN) / fewest)


@kernel(fastmath={"contract"})
def _narrow(matrix: Floats, columns: Floats, least: Floats) -> None:
    """Bisect for each log (w . columns[:, u]) / (w . columns[:, v]), given w[t] >= least[s, t] w[s].

    The pairs (u, v) go side by side, so that the loops are vectorised.
    """
    count, labels, pairs = len(least), len(matrix), matrix.size
    tops, bottoms, deficit = (
        np.empty((count, pairs)),
        np.empty((count, pairs)),
        np.empty((count, pairs)),
    )
    ratio, step, trial = np.empty(pairs), np.empty(pairs), np.empty(pairs)
    cover, total, is_proved = np.empty(pairs), np.empty(pairs), np.zeros(pairs, np.bool_)
    for u in range(labels):
        for v in range(labels):
            high, low = (
                min(max(matrix[u, v], -_FAINT), _FAINT),
                min(max(-matrix[v, u], -_FAINT), _FAINT),
            )
            ratio[u * labels + v], step[u * labels + v] = (
                math.exp(high),
                math.exp(max(high - low, 0.0)),
            )
            for s in range(count):
                tops[s, u * labels + v], bottoms[s, u * labels + v] = columns[s, u], columns[s, v]
    for _ in range(_HALVINGS):
        for p in range(pairs):
            step[p] = math.sqrt(step[p])
            trial[p], total[p] = ratio[p] / step[p], 0.0
        for s in range(count):
            for p in range(pairs):
                deficit[s, p] = max(trial[p] * bottoms[s, p] - tops[s, p], 0.0)
        for s in range(count):
            _cover(cover, least[s], deficit)
            for p in range(pairs):
                total[p] += max(tops[s, p] - trial[p] * bottoms[s, p], 0.0) / cover[p]
        for p in range(pairs):
            ratio[p] = trial[p] if total[p] <= 1 else ratio[p]
            is_proved[p] |= total[p] <= 1
    for p in range(pairs):
        if is_proved[p]:  # The extra leaves the checker's own bisection room to do as well.
            rise = math.log(ratio[p]) + math.log(step[p]) / 8 + _MARGIN
            matrix[p // labels, p % labels] = min(matrix[p // labels, p % labels], rise)


@kernel(inline="always")
def _cover(cover: Floats, least: Floats, deficit: Floats) -> None:
    """least @ deficit, four rows at a time. The floor is below the rounding of any excess."""
    whole = len(least) // 4 * 4
    for p in range(len(cover)):
        cover[p] = 1e-200
    for t in range(0, whole, 4):
        a, b, c, d = least[t], least[t + 1], least[t + 2], least[t + 3]
        for p in range(len(cover)):
            cover[p] += (a * deficit[t, p] + b * deficit[t + 1, p]) + (
                c * deficit[t + 2, p] + d * deficit[t + 3, p]
            )
    for t in range(whole, len(least)):
        for p in range(len(cover)):
            cover[p] += least[t] * deficit[t, p]
