"""Interval BP (Mooij and Kappen), replayed until it is inside the box that a step states.

Row 0 of each array holds minus the lower ends and row 1 the upper ends, so all rounding is upwards.
"""

import numpy as np

from bethe_opt_check.container import Record, Rejected
from bethe_opt_check.formulas import cavity, message, message_above
from bethe_opt_check.interval import Array, Interval, group_totals, up
from bethe_opt_check.problem import BLOCK, Inference, Problem, ranges
from bethe_opt_check.work import PASS, spend

MOST_SWEEPS = 50_000
_STRIDE = 7


def interval_bp(problem: Problem, step: Record) -> Inference:
    box = problem.stated_box(step)
    goal, messages = np.stack((-box.lo, box.hi)), _Messages(problem)
    z, into, news = messages.z, messages.into, messages.news
    if step.field("corners", bool):
        _narrow_to_corners(problem, into)
    # The order of the updates is a matter of speed alone: every end that is ever stored is valid.
    enough = np.maximum(box.hi - box.lo, 0.0) / 32
    for sweep in range(1, MOST_SWEEPS):
        if (z[0] + z[1] < 0).any() or (z <= goal).all():
            return Inference(children=problem.within(box))
        spend(problem.size / 32)
        if not news.any():
            break
        # Now and then all news is heard, or a cycle that creeps on could keep the least waiting.
        active = np.flatnonzero(news > (enough if sweep % 512 else 0.0))
        enough = enough if len(active) else enough / 4
        # Neighbours mostly send in different turns, and a few turns share a stretch of memory.
        turns = -(-len(active) * into.size // (2 * BLOCK * problem.size))
        stride = min(turns | 1, _STRIDE)
        for stretch in np.array_split(active, -(-turns // stride)) if turns else ():
            for turn in range(stride):
                messages.send(stretch[turn::stride])
    raise Rejected("interval BP does not reach the new box")


class _Messages:
    """The ends of the beliefs, and of the message into each arc's own end."""

    def __init__(self, problem: Problem) -> None:
        self.arcs, w = problem.arcs, problem.weights[problem.arcs.edge]
        self.degree, self.half, self.repels = np.diff(self.arcs.start), abs(w) / 2, w < 0
        self.z, self.into = (
            np.stack((-problem.box.lo, problem.box.hi)),
            np.tile(up(self.half), (2, 1)),
        )
        self.news = np.full(problem.size, np.inf)
        """By how much each variable's messages have narrowed since it last sent its own."""
        # No end of a message is larger than at first, so this covers a plain sum of them.
        sizes = group_totals(self.into[0], self.arcs.neighbour[self.arcs.reverse], problem.size, 1)
        errors = up(sizes * (self.degree * 2.0**-52))[: problem.free]
        self.fields = np.full((2, problem.size), np.inf)
        self.fields[:, : problem.free] = up(problem.theta * [[-1.0], [1.0]] + errors)

    def send(self, variables: Array) -> None:
        arcs, owner = ranges(self.arcs.start[variables], self.degree[variables])
        spend(PASS + len(arcs) / 2)
        heard, back = self.into.take(arcs, 1), self.arcs.reverse[arcs]
        sums = np.stack([np.bincount(owner, row, len(variables)) for row in heard])
        beliefs = up(sums + self.fields.take(variables, 1))
        ends = np.minimum(self.z.take(variables, 1), beliefs)
        # A cavity is the field plus the other messages, and it is also z less this message.
        cavities = up(np.minimum(beliefs.take(owner, 1) - heard, ends.take(owner, 1) + heard[::-1]))
        if (repels := self.repels[arcs]).any():
            cavities = np.where(repels, cavities[::-1], cavities)
        old = self.into.take(back, 1)
        new = np.minimum(old, message_above(self.half[arcs], cavities))
        for row in range(2):
            self.z[row][variables], self.into[row][back] = ends[row], new[row]
        self.news[variables], old = 0.0, old - new
        np.add.at(self.news, self.arcs.neighbour[arcs], old[0] + old[1])


def _narrow_to_corners(problem: Problem, into: Array) -> None:
    """A cavity is monotone in both marginals, so two corners of the box give its range."""
    _, edge, neighbour, reverse = problem.arcs
    ends = np.stack((problem.box.lo, problem.box.hi))
    for first in range(0, len(edge), BLOCK // 2):
        arcs = slice(first, first + BLOCK // 2)
        w, receiver = problem.weights[edge[arcs]], ends[:, neighbour[reverse[arcs]]]
        y = cavity(w, ends[:, neighbour[arcs]], np.where(w < 0, receiver, receiver[::-1]))
        sent = message(w, Interval(y.lo[0], y.hi[1]))
        into[:, arcs] = np.minimum(into[:, arcs], (-sent.lo, sent.hi))
