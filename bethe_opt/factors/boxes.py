"""Interval BP: boxes that hold the messages of every fixed point of the softened model.

Each variable has a reference state. A box bounds the log of each other state's weight over its.
"""

import math
from copy import copy
from typing import NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.work import charge
from bethe_opt.factors.core import DEEPEST, Core
from bethe_opt.factors.layout import Layout
from bethe_opt.factors.messages import scratch_for

_HIGHEST = 400.0
"""A cavity's log ratio above this is as good as infinite."""
_HIGHEST_LOW = _HIGHEST - DEEPEST - 70
"""Beside such a ratio, one below this changes no message by as much as rounding does."""
_WIDE, _WIDEST = 0.2, 60.0
"""A ball is tried on an interval that is wider than the first, and on a belief within the second."""
_MARGIN = 0.01
"""What a ball's bound is raised by, which is far more than its rounding error."""
_SWITCH = 0.5
"""A state becomes the reference when the middle of its interval is this far above 0."""


class Box(NamedTuple):
    reference: Ints
    cavity: Floats
    """(2, values of messages): the low and the high ends."""
    message: Floats
    belief: Floats
    """(2, states)."""
    centre: Floats
    radius: Floats
    """Each variable's KL(q || centre) is at most this."""
    held: Ints
    """1 for a variable that was branched on, which keeps its reference."""
    news: Floats
    """How far each variable's neighbours have moved since it was last updated."""

    def copy(self) -> "Box":
        return Box._make(map(copy, self))


def whole_box(core: Core, reference: Ints) -> Box:
    belief = np.repeat([[-np.inf], [np.inf]], len(core.unary), axis=1)
    belief[:, core.layout.state_start[:-1] + reference] = 0.0
    cavity = np.ascontiguousarray(belief[:, core.message_states])
    centre, held, far = (
        np.ones(len(core.unary)),
        np.zeros(core.n, np.int64),
        np.full(core.n, np.inf),
    )
    return Box(reference.copy(), cavity, cavity.copy(), belief, centre, far, held, far.copy())


def narrow(core: Core, box: Box, tolerance: float, most_work: float) -> tuple[bool, Ints]:
    """Update, in place, the variables with news above the tolerance, in sweeps.

    Gives whether the box may still hold a fixed point, and rows of each variable that was updated
    and the reference that it had then.
    """
    updates = np.empty((min(50 * core.n, 200_000 + core.n), 2), np.int64)
    arguments = core.layout, core.order, core.unary, core.soft, box, tolerance, most_work, updates
    is_open, count, work = _narrow(*arguments)
    charge(work)
    return is_open, updates[:count].copy()


def led_by(core: Core, box: Box, i: int, state: int) -> Box:
    """The part of the box where no state of i has a greater marginal than this one."""
    part, first = box.copy(), core.layout.state_start[i]
    _refer(core.layout, part, i, state)
    high = part.belief[1, first : first + core.layout.labels[i]]
    np.minimum(high, 0.0, out=high)
    part.held[i], part.news[i] = 1, np.inf
    return part


def halved(core: Core, box: Box, i: int, state: int, at: float, side: int) -> Box:
    """The part where the state's log ratio is at least `at` (side 0), or at most (side 1)."""
    part, place = box.copy(), core.layout.state_start[i] + state
    part.belief[side, place] = (max, min)[side](at, part.belief[side, place])
    part.held[i], part.news[i] = 1, np.inf
    return part


def confine(core: Core, box: Box, i: int, centre: Floats, radius: float) -> None:
    """Take note of a ball that holds the variable's marginal, and narrow its belief to it."""
    layout = core.layout
    box.centre[layout.state_start[i] : layout.state_start[i + 1]], box.radius[i] = centre, radius
    low, high = box.belief[:, layout.state_start[i] : layout.state_start[i + 1]]
    rows = np.ones((7, len(centre)))
    rows[3] = np.arange(len(centre)) == box.reference[i]
    for s in np.flatnonzero((high - low > _WIDE) & (np.abs([low, high]).max() < _WIDEST)):
        rows[2] = np.arange(len(centre)) == s
        high[s] = _ratio_in_ball(rows, 2, centre, radius, low[s], high[s])
        low[s] = -_ratio_in_ball(rows, 3, centre, radius, -high[s], -low[s])
    factors = layout.factor[layout.around[layout.around_start[i] : layout.around_start[i + 1]]]
    box.news[layout.member[np.isin(layout.factor, factors)]] = np.inf


@kernel(inline="always")
def down(x: float) -> float:
    return x - ROUNDING * abs(x)


@kernel(inline="always")
def up(x: float) -> float:
    return x + ROUNDING * abs(x)


@kernel
def _rebase(ends: Floats, first: int, labels: int, state: int) -> None:
    low, high = ends[0, first + state], ends[1, first + state]
    for s in range(first, first + labels):
        ends[0, s], ends[1, s] = down(ends[0, s] - high), up(ends[1, s] - low)
    ends[0, first + state] = ends[1, first + state] = 0.0


@kernel
def _refer(layout: Layout, box: Box, i: int, state: int) -> None:
    box.reference[i] = state
    _rebase(box.belief, layout.state_start[i], layout.labels[i], state)
    for k in range(layout.around_start[i], layout.around_start[i + 1]):
        _rebase(box.cavity, layout.message_start[layout.around[k]], layout.labels[i], state)
        _rebase(box.message, layout.message_start[layout.around[k]], layout.labels[i], state)


@kernel(inline="always")
def _greatest_ratio(rows: Floats, top: int, bottom: int, count: int, ratio: float) -> float:
    """The greater of `ratio` and the greatest (top . w) / (bottom . w), for w from row 0 to row 1.

    It is at most t exactly if it is so at the w that is high where top / bottom is above t.
    """
    while True:
        above = below = 0.0
        for j in range(count):
            w = rows[1, j] if rows[top, j] > ratio * rows[bottom, j] else rows[0, j]
            above, below = above + w * rows[top, j], below + w * rows[bottom, j]
        if above / below <= ratio:
            return ratio
        ratio = above / below * (1 + ROUNDING * count)


@kernel
def _is_beyond(centre: Floats, radius: float, slopes: Floats) -> bool:
    """Chernoff's test that slopes . q < 0 for every q in the ball."""
    least, most = 0.0, 1e100
    for s, slope in enumerate(slopes):
        most = min(most, -math.log(centre[s]) / slope) if slope > 0 else most
    for _ in range(10 if most > 0 else 0):
        tilt, total, rate = (least + most) / 2, 0.0, 0.0
        for s, slope in enumerate(slopes):
            term = centre[s] * math.exp(tilt * slope)
            total, rate = total + term, rate + term * slope
        if math.log(total + 1e-300) < -radius - 1e-6:
            return True
        least, most = (least, tilt) if rate > 0 else (tilt, most)
    return False


@kernel
def _ratio_in_ball(
    rows: Floats, top: int, centre: Floats, radius: float, least: float, most: float
) -> float:
    """A bound, up to `most`, on the log ratio of rows `top` and 5 - top against a cavity.

    The cavity is the marginal over the factor's own message, which is between rows 5 and 6.
    """
    slopes = np.empty(len(centre))
    for step in range(9):
        middle = (least + most) / 2 if step else most - _MARGIN
        ratio = math.exp(middle - _MARGIN)
        for s in range(len(centre)):
            difference = rows[top, s] - ratio * rows[5 - top, s]
            slopes[s] = difference / rows[5 if difference > 0 else 6, s]
        if _is_beyond(centre, radius, slopes):
            most = middle
        elif step:
            least = middle
        else:
            break
    return most


@kernel(inline="always")
def _message(
    layout: Layout,
    soft: Floats,
    box: Box,
    slot: int,
    rows: Floats,
    places: Ints,
) -> int:
    """Narrow the box on the factor's message to the slot. Gives the work done.

    Binary neighbours are taken at each corner of their boxes, and the rest in one joint box.
    """
    a, i = layout.factor[slot], layout.member[slot]
    size, corners, count = layout.table_start[a + 1] - layout.table_start[a], 1, 1
    for entry in range(size):
        rows[4, entry] = soft[layout.table_start[a] + entry]
    places[0, 0] = places[1, 0] = 0
    rows[0, 0] = rows[1, 0] = 0.0
    for other in range(layout.slot_start[a], layout.slot_start[a + 1]):
        begin, stride = layout.message_start[other], layout.stride[other]
        labels = layout.message_start[other + 1] - begin
        if other != slot and labels == 2:
            least = math.exp(min(box.cavity[0, begin + 1] - box.cavity[1, begin], 700.0))
            most = math.exp(min(box.cavity[1, begin + 1] - box.cavity[0, begin], 700.0))
            for row in range(0, size, 2 * stride):
                for entry in range(row, row + stride):
                    off, on = rows[4, entry], rows[4, entry + stride]
                    rows[4, entry] = (off + least * on) / (1 + least)
                    rows[4, entry + stride] = (off + most * on) / (1 + most)
            for c in range(corners):
                places[0, corners + c] = places[0, c] + stride
            corners *= 2
        elif other != slot:
            for s in range(labels - 1, -1, -1):
                for j in range(count):
                    places[1, s * count + j] = places[1, j] + s * stride
                    rows[0, s * count + j] = down(rows[0, j] + box.cavity[0, begin + s])
                    rows[1, s * count + j] = up(rows[1, j] + box.cavity[1, begin + s])
            count *= labels
    for j in range(count):
        rows[0, j] = math.exp(min(rows[0, j], _HIGHEST_LOW))
        rows[1, j] = math.exp(min(rows[1, j], _HIGHEST))
    arity = layout.slot_start[a + 1] - layout.slot_start[a]
    slack, work = 2 * ROUNDING * (count + arity), 14 * size + 60 * layout.labels[i] + 150
    other = layout.slot_start[a] + (slot == layout.slot_start[a])
    radius = box.radius[layout.member[other]] if arity == 2 and count > 1 else np.inf
    for j in range(count if radius < np.inf else 0):
        rows[5, j] = math.exp(box.message[0, layout.message_start[other] + j])
        rows[6, j] = math.exp(box.message[1, layout.message_start[other] + j])
    for s in range(layout.labels[i]):
        rise = fall = 0.0
        if s == box.reference[i]:
            continue
        for c in range(corners):
            own = places[0, c] + s * layout.stride[slot]
            base = places[0, c] + box.reference[i] * layout.stride[slot]
            for j in range(count):
                rows[2, j], rows[3, j] = rows[4, own + places[1, j]], rows[4, base + places[1, j]]
            rise = _greatest_ratio(rows, 2, 3, count, rise)
            fall = _greatest_ratio(rows, 3, 2, count, fall)
        rise, fall = up(math.log(rise) + slack), up(math.log(fall) + slack)
        if radius < np.inf and rise + fall > _WIDE:
            first = layout.state_start[layout.member[other]]
            centre, work = box.centre[first : first + count], work + 600 * count
            rise = _ratio_in_ball(rows, 2, centre, radius, -fall, rise)
            fall = _ratio_in_ball(rows, 3, centre, radius, -rise, fall)
        _meet(box.message, layout.message_start[slot] + s, -fall, rise)
    return int(work)


@kernel(inline="always")
def _meet(ends: Floats, place: int, low: float, high: float) -> float:
    """Intersect an interval with another. Gives the share of its width that went."""
    before = ends[1, place] - ends[0, place]
    ends[0, place], ends[1, place] = max(ends[0, place], low), min(ends[1, place], high)
    lost = before - (ends[1, place] - ends[0, place])
    # A state that is far below the reference matters little.
    return min(lost, 1.0) * math.exp(min(ends[1, place], 0.0) / 2) if lost > 0 else 0.0


@kernel
def _narrow(
    layout: Layout,
    order: Ints,
    unary: Floats,
    soft: Floats,
    box: Box,
    tolerance: float,
    most_work: float,
    updates: Ints,
) -> tuple[bool, int, float]:
    table = scratch_for(layout)[0]
    rows, places = np.empty((7, table)), np.empty((2, table), np.int64)
    count, work, before = 0, 0.0, -1
    while before < count <= len(updates) - len(layout.labels) and work < most_work:
        before = count
        for i in order:
            if box.news[i] <= tolerance:
                continue
            first, around, labels = layout.state_start[i], layout.around_start[i], layout.labels[i]
            degree, best, lead = layout.around_start[i + 1] - around, -1, 2 * _SWITCH
            for s in range(0 if box.held[i] else labels):
                if box.belief[0, first + s] + box.belief[1, first + s] > lead:
                    best, lead = s, box.belief[0, first + s] + box.belief[1, first + s]
            if best >= 0:
                _refer(layout, box, i, best)
            box.news[i], updates[count, 0], updates[count, 1] = 0.0, i, box.reference[i]
            count += 1
            for k in range(around, around + degree):
                work += _message(layout, soft, box, layout.around[k], rows, places)
            moved = 0.0
            for s in range(labels):
                low = high = unary[first + s] - unary[first + box.reference[i]]
                size = abs(low)
                for k in range(around, around + degree):
                    place = layout.message_start[layout.around[k]] + s
                    fall, rise = box.message[0, place], box.message[1, place]
                    low, high, size = low + fall, high + rise, size + abs(fall) + abs(rise)
                slack = ROUNDING * degree * size
                _meet(box.belief, first + s, low - slack, high + slack)
                least, greatest = box.belief[0, first + s], box.belief[1, first + s]
                if least > greatest:
                    return False, count, work
                for k in range(around, around + degree):
                    place = layout.message_start[layout.around[k]] + s
                    fall, rise = box.message[0, place], box.message[1, place]
                    ends = max(low - fall, least - rise), min(high - rise, greatest - fall)
                    moved = max(moved, _meet(box.cavity, place, ends[0] - slack, ends[1] + slack))
                    if box.cavity[0, place] > box.cavity[1, place]:
                        return False, count, work
            for k in range(around, around + degree):
                a = layout.factor[layout.around[k]]
                for other in range(layout.slot_start[a], layout.slot_start[a + 1]):
                    if layout.member[other] != i:
                        box.news[layout.member[other]] += moved
    return True, count, work
