"""Best-first branch and bound on the beliefs."""

import heapq
import itertools
import math

import numpy as np

from bethe_opt.factors.layout import peaks
from bethe_opt.factors.messages import Messages, propagate
from bethe_opt.factors.ratios import suits
from bethe_opt.factors.region import Region
from bethe_opt.factors.relaxation import chords, excess, looseness, reweighted
from bethe_opt.factors.search import SETTLED, Search
from bethe_opt.factors.starts import ascend

_MOST_COMPARED, _MOST_ROUNDS = 100, 12
"""These keep a turn short on a large graph."""
_STALLED = 0.93
"""Once a round leaves this share of a box, a split gains more than another round."""
_SLICE, _THINNEST = 0.2, 0.02
"""A slice is this share of an interval's angle, which must be above the second."""


def shave(search: Search, i: int, side: int) -> bool:
    """Try to close a slice at one end of a binary variable's interval: the high end for side 0."""
    root, state = search.root, 1 - int(search.root.box.reference[i])
    place = search.core.layout.state_start[i] + state
    low, high = np.arcsin(np.sqrt(root.ends[:, place]))
    cut = 2 * math.log(math.tan(low + (high - low) * (1 - _SLICE, _SLICE)[side]))

    def closes(part: Region) -> bool:
        openness, tolerance = search.openness, SETTLED
        while not search.stop():
            part.narrow(tolerance, 1e8)
            if part.bound > -math.inf:
                part.relax(chords(search.core, part.ends), search.best.messages)
            before, openness = openness, float(np.ptp(part.ends, axis=0).sum())
            if search.is_closed(part) or not openness < _STALLED * before:
                break
            tolerance /= 10
        return search.is_closed(part)

    return high - low > _THINNEST and root.peel(i, state, cut, side, closes)


class Tree:
    """A leaf is kept with the cavities of its two relaxations."""

    def __init__(self, search: Search) -> None:
        self._search, self._numbers = search, itertools.count()
        self._leaves: list[tuple[float, int, Region, Messages, Messages]] = []
        self._closed, self._visits = -math.inf, 0
        self._bytes = 2.0 * sum(array.nbytes for array in search.root.box)
        layout, self._suited = search.core.layout, suits(search.core)
        self._bytes += 8.0 * np.sum((search.core.degree * layout.labels**2)[self._suited])
        spans = peaks(-np.log(search.core.soft), layout.table_start)
        self._pull = np.bincount(layout.member, spans[layout.factor]) ** 2
        self._compare(search.root)
        messages = search.best.messages.copy()
        relaxation = chords(search.core, search.root.ends)
        propagate(search.core, messages, relaxation.terms, search.stop, sweeps=50, tolerance=1e-6)
        self._branch(search.root, messages, search.best.messages)

    def can_grow(self) -> bool:
        search = self._search
        held = len(self._leaves) + (0 if search.root.steps is None else self._visits / 4)
        search.is_full = held * self._bytes > search.stop.memory_limit
        return bool(self._leaves) and -self._leaves[0][0] > self._closed and not search.is_full

    def grow(self) -> None:
        self._branch(*heapq.heappop(self._leaves)[2:])

    def _branch(self, region: Region, whole: Messages, reweighted: Messages) -> None:
        parts = self._halve(region, reweighted) or self._split(region, whole)
        if not parts:
            self._closed = max(self._closed, region.bound)
        for part in parts:
            self._visit(part, whole.copy(), reweighted.copy())
        bound = max(self._closed, -self._leaves[0][0] if self._leaves else -math.inf)
        self._search.root.bound = min(self._search.root.bound, bound)

    def _halve(self, region: Region, messages: Messages) -> list[Region]:
        """Where ratios are at work, cut the wide and likely ratio that pulls hardest on others."""
        start, (low, high) = self._search.core.layout.state_start, region.box.belief
        scores = (high - low) * np.sqrt(region.ends[1] * np.exp(messages.belief))
        i = int((np.add.reduceat(scores, start[:-1]) * self._pull).argmax())
        place = start[i] + scores[start[i] : start[i + 1]].argmax()
        if not region.ratios or scores[place] < 1e-3:
            return []
        return region.split_at(i, int(place - start[i]), float(low[place] + high[place]) / 2)

    def _compare(self, region: Region) -> None:
        """Rounds of interval BP on the loosest variables' ratios, and then on the box."""
        search = self._search
        for _ in range(_MOST_ROUNDS if len(self._suited) else 0):
            if search.stop() or search.is_closed(region):
                return
            before = np.ptp(region.ends, axis=0).sum()
            loose = looseness(search.core, region.ends)[self._suited]
            order = np.argsort(-loose)[:_MOST_COMPARED]
            region.compare(
                self._suited[order[loose[order] >= min(0.03, loose.max() / 100)]], search.stop
            )
            if region.bound > -math.inf:
                region.narrow(SETTLED, 1.0)
            if region.bound == -math.inf or np.ptp(region.ends, axis=0).sum() > _STALLED * before:
                return

    def _split(self, region: Region, messages: Messages) -> list[Region]:
        """Where the chords are furthest off. No parts, if rounding is all that is left."""
        core, ends = self._search.core, region.ends
        start, spread = core.layout.state_start, (ends[1] - ends[0]) ** 2 / ends[1]
        scores = excess(chords(core, ends), ends, messages.belief) + 0.01 * spread
        i = int((np.add.reduceat(scores, start[:-1]) * (core.degree - 1)).argmax())
        if spread.max() < 1e-14:
            return []
        low, high = region.box.belief[:, start[i] : start[i + 1]]
        if high.max() > 0 and not region.box.held[i]:
            return region.split_by_leader(i)
        scores[start[i] + region.box.reference[i]] = -1.0
        state = int(scores[start[i] : start[i + 1]].argmax())
        cut = 2 * float(np.logaddexp(low[state] / 2, high[state] / 2) - math.log(2))
        return region.split_at(i, state, cut)

    def _visit(self, region: Region, whole: Messages, partial: Messages) -> None:
        search, core, stop = self._search, self._search.core, self._search.stop
        self._visits += 1
        if region.ratios:
            region.drop_balls()  # They take most of interval BP's time, and now add little.
        elif not stop():
            region.narrow(SETTLED, 1e8)
        self._compare(region)
        for messages in whole, partial:
            if stop() or search.is_closed(region):
                break
            ends = region.ends
            relaxation = (
                chords(core, ends) if messages is whole else reweighted(core, ends, search.claims)
            )
            propagate(core, messages, relaxation.terms, stop, sweeps=10, tolerance=1e-6)
            region.relax(relaxation, messages)
        if search.is_closed(region):
            self._closed = max(self._closed, region.bound)
            return
        heapq.heappush(self._leaves, (-region.bound, next(self._numbers), region, whole, partial))
        if math.isqrt(self._visits) ** 2 == self._visits:
            next(ascend(core, whole.copy(), search.best, stop), None)
