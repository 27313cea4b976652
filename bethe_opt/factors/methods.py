"""The methods that narrow the interval on a core. Each takes turns on the shared scheduler."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from bethe_opt.base.work import charge
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.engine.scheduler import Bid
from bethe_opt.factors.branching import Tree, shave
from bethe_opt.factors.diffusion import cell_counts, diffusion_work, one_cell
from bethe_opt.factors.messages import propagate, sweep_work
from bethe_opt.factors.relaxation import chords, looseness
from bethe_opt.factors.search import Search
from bethe_opt.factors.starts import ascend, starting_points

_MOST_SLICES = 8
_MOST_WORK = 5e8
"""For one sweep over a mesh."""
_COOLING = (1, 4), (4, 5), (32, 2)
"""The power of the norm, over the square of the mesh's size, and how many turns it is kept."""


class FactorMethod:
    """`turns` yields the cost of its next turn, in sweeps of BP, or None while it has nothing to do."""

    name: ClassVar[str]
    reason: ClassVar[str]
    hope: float = PARAMETERS.likely

    def __init__(self, search: Search) -> None:
        self.search, self._turns = search, self.turns(search)
        self._sweep, self._sweeps = sweep_work(search.core), next(self._turns, None)

    def bid(self) -> Bid | None:
        if self._sweeps is None:
            self.run()
        return (
            None if self._sweeps is None else Bid(self.name, self._sweeps * self._sweep, self.hope)
        )

    def run(self) -> None:
        self._sweeps = next(self._turns, None)

    def turns(self, search: Search) -> Iterator[float | None]:
        raise NotImplementedError


class Restarts(FactorMethod):
    name, reason = "restarts", "BP from another start may reach a better fixed point"

    def turns(self, search: Search) -> Iterator[float | None]:
        yield 200
        yield from search.first_run
        for messages, is_convex in starting_points(search.core, search.seed):
            yield 50
            lower = search.best.lower
            yield from ascend(search.core, messages, search.best, search.stop, is_convex)
            self.hope = (
                PARAMETERS.likely if search.best.lower > lower else PARAMETERS.rest * self.hope
            )


class Feasibility(FactorMethod):
    name, reason = "feasibility", "a linear program finds a point, or shows that there is none"
    hope = PARAMETERS.favourite

    def turns(self, search: Search) -> Iterator[float | None]:
        """HiGHS cannot be interrupted, so its time is doubled from one try to the next."""
        for k in range(1, 13):
            if search.best.whole is None:
                yield 1000 * 2**k
            if search.best.whole is None:
                charge(1000 * 2**k * sweep_work(search.core))
                search.best.offer_vertex(min(10.0 * 2**k, search.stop.remaining), k)


class IntervalBp(FactorMethod):
    name, reason = "interval-bp", "boxes on the messages hold every fixed point"
    hope = PARAMETERS.favourite

    def turns(self, search: Search) -> Iterator[float | None]:
        root, sweeps, lower = search.root, 60.0, -math.inf
        while True:
            news = root.box.news.max()
            if news < 1e-12 and lower == search.best.lower:
                yield None
                continue
            yield sweeps
            root.narrow(
                max(min(news / 20, 1e-3), 1e-13), min(sweeps * sweep_work(search.core), 1e8)
            )
            if root.bound > -math.inf:
                root.relax(chords(search.core, root.ends), search.best.messages)
            sweeps, lower = min(1.3 * sweeps, 300), search.best.lower


class Reweighting(FactorMethod):
    name, reason = "reweighted", "a concave bound drops part of each factor's information"

    def turns(self, search: Search) -> Iterator[float | None]:
        core, root = search.core, search.root
        while True:
            openness, lower, claims = search.openness, search.best.lower, np.ones(len(core.peaks))
            messages, whole = search.best.messages.copy(), search.best.messages.copy()
            for _ in range(12):
                yield 80
                claims = search.reweight(messages, claims)
                relaxation = chords(core, root.ends)
                propagate(core, whole, relaxation.terms, search.stop, sweeps=30, tolerance=1e-6)
                root.relax(relaxation, whole)
                if search.best.lower > lower + search.eps:
                    break  # Passing messages is slow to leave the old point's well.
            while (
                search.openness >= PARAMETERS.rest * openness
                and search.best.lower <= lower + search.eps
            ):
                yield None


class Balls(FactorMethod):
    name, reason = "balls", "the concave bound confines each marginal, which helps interval BP"

    def turns(self, search: Search) -> Iterator[float | None]:
        core, last = search.core, math.inf
        pairs = np.diff(core.layout.slot_start) == 2
        edges = np.bincount(core.layout.member, pairs[core.layout.factor]) * (
            core.layout.labels > 2
        )
        while True:
            gap = search.gap
            if not (
                search.is_settled and gap < min(PARAMETERS.rest * last, PARAMETERS.widest_ball)
            ):
                yield None
                continue
            last, openness = gap, search.openness
            for i in np.argsort(-edges * looseness(core, search.root.ends)).tolist():
                if edges[i] and looseness(core, search.root.ends)[i] > PARAMETERS.loose:
                    yield 200
                    claims, messages = np.sqrt(search.claims), search.best.messages.copy()
                    for _ in range(4):
                        claims = search.reweight(messages, claims, i)
            has_paid = search.openness < PARAMETERS.rest * openness
            self.hope = PARAMETERS.likely if has_paid else PARAMETERS.unlikely


class Shaving(FactorMethod):
    name, reason = "shaving", "interval BP may settle a slice at one end of a belief's interval"

    def turns(self, search: Search) -> Iterator[float | None]:
        core, root, last = search.core, search.root, math.inf
        while True:
            while not search.is_settled or search.openness >= PARAMETERS.rest * last:
                yield None
            last, scores = search.openness, (core.degree - 1) * looseness(core, root.ends)
            for i in np.argsort(-scores)[: int((scores > PARAMETERS.loose).sum())].tolist():
                for side in (0, 1) if core.layout.labels[i] == 2 else ():
                    for _ in range(_MOST_SLICES):
                        yield 100
                        if not shave(search, i, side):
                            self.hope = max(PARAMETERS.rest * self.hope, PARAMETERS.unlikely)
                            break
                        self.hope = PARAMETERS.likely


class Meshing(FactorMethod):
    name, reason = "cells", "each cell of a marginal's interval has its own chord and cavities"

    def turns(self, search: Search) -> Iterator[float | None]:
        """Each round has more cells, and ends with a norm that is nearer to the maximum."""
        core, root, size, bound = search.core, search.root, 4.0, math.inf
        if (core.layout.labels > 2).any():
            return
        while not search.is_settled or search.openness < PARAMETERS.loose:
            yield None
        diffusion = one_cell(core, root.ends, search.best.messages.cavity)
        while diffusion_work(core, cells := cell_counts(core, root.ends, size)) < _MOST_WORK:
            before, openness = bound, search.openness
            for sharpness, turns in _COOLING:
                if sharpness < 32:
                    diffusion = diffusion.refined(root.ends, cells, 1 / size**2)
                for _ in range(turns):
                    yield 10 * diffusion.work / sweep_work(core)
                    for _ in range(10):
                        diffusion.sweep(round(math.log2(sharpness * size**2)), search.stop)
                    bound = root.relax_by_cells(diffusion.mesh)
            # The error falls by half each round, so about as much is to come as this one gained.
            is_closing = 2 * bound - before < search.best.lower + PARAMETERS.rest * search.gap
            size, self.hope = 1.4 * size, PARAMETERS.likely if is_closing else PARAMETERS.unlikely
            is_idle = before - bound < PARAMETERS.idle * search.gap
            while search.openness < PARAMETERS.loose or (
                is_idle and search.openness > PARAMETERS.rest * openness
            ):
                yield None


class Branching(FactorMethod):
    name, reason = "branching", "the box is split, and each part is narrowed and bounded"

    def turns(self, search: Search) -> Iterator[float | None]:
        """It begins afresh whenever the whole box has shrunk to half."""
        while True:
            while not search.is_settled:
                yield None
            yield 100
            openness, tree = search.openness, Tree(search)
            while search.openness >= openness / 2:
                if tree.can_grow():
                    yield 100
                    tree.grow()
                else:
                    yield None


METHODS = (IntervalBp, Restarts, Feasibility, Reweighting, Balls, Shaving, Meshing, Branching)
