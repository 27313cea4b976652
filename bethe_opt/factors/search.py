"""The state that the methods share, and the first point and bound."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from bethe_opt.base.arrays import Floats, best_states
from bethe_opt.base.stop import Stop
from bethe_opt.factors.boxes import whole_box
from bethe_opt.factors.core import Core
from bethe_opt.factors.messages import Messages, leaning, propagate
from bethe_opt.factors.region import Incumbent, Region, Step
from bethe_opt.factors.relaxation import better_claims, chords, reweighted
from bethe_opt.factors.starts import ascend, centre, labelling
from bethe_opt.proof.step import Unsound

SETTLED = 3e-3
"""Interval BP has done most of what it can once no variable has more news than this."""


@dataclass(eq=False)
class Search:
    """What the methods share."""

    core: Core
    root: Region
    best: Incumbent
    claims: Floats
    """Each factor's claim on its variables' entropy, as of the best bound that they gave."""
    eps: float
    stop: Stop
    seed: int
    first_run: Iterator[int]
    """The rest of BP's run from its first start."""
    proof: list[Step]
    """The steps on the first box. The root's own begin after its last slice."""
    is_full: bool = False
    """Whether branching has run out of memory."""

    @classmethod
    def begun(
        cls, core: Core, eps: float, stop: Stop, seed: int, recording: bool, hint: Floats | None
    ) -> Self:
        """With a first point and a first bound, which are found even if the stop has come."""
        best = Incumbent(core, stop)
        if hint is not None:
            next(ascend(core, leaning(core, hint), best, stop), None)
        messages = leaning(core, core.unary)
        run = ascend(core, messages, best, stop)
        next(run, None)
        if best.whole is None:
            best.offer_point(labelling(core, messages))
        if best.whole is None and not stop():
            next(run, None)
        if best.whole is None:
            best.offer_point(centre(core, stop))
        if best.whole is None:
            best.offer_vertex(min(max(stop.remaining, 1.0), 10.0))
        box = whole_box(core, best_states(best.messages.belief, core.layout.state_start))
        proof: list[Step] = []
        root = Region(core, box, proof if recording else None)
        root.relax(chords(core, root.ends), best.messages)
        return cls(core, root, best, np.ones(len(core.peaks)), eps, stop, seed, run, proof)

    def polish(self) -> None:
        """The gap may close before the best run of BP has converged."""
        run = ascend(self.core, self.best.messages.copy(), self.best, self.stop)
        for _ in range(8):
            if self.best.is_converged or self.stop() or next(run, None) is None:
                return

    @property
    def gap(self) -> float:
        return self.upper - self.best.lower if self.upper > -math.inf else 0.0

    @property
    def upper(self) -> float:
        if self.best.prices is not None:
            return -math.inf
        if (upper := max(self.root.bound, self.root.peeled)) < self.best.lower:
            raise Unsound(f"the upper end {upper} is below the lower, {self.best.lower}")
        return upper if upper >= self.core.least_value else -math.inf

    def is_closed(self, region: Region) -> bool:
        return region.bound == -math.inf or region.bound - self.best.lower <= self.eps

    @property
    def is_settled(self) -> bool:
        return bool(self.root.box.news.max() <= SETTLED)

    @property
    def openness(self) -> float:
        return float(np.sum(self.root.ends[1] - self.root.ends[0]))

    def reweight(self, messages: Messages, claims: Floats, root: int | None = None) -> Floats:
        """One round on the whole box, which confines the root if there is one. Gives new claims."""
        before = self.root.bound
        relaxation = reweighted(self.core, self.root.ends, claims, root)
        propagate(self.core, messages, relaxation.terms, self.stop, sweeps=40, tolerance=1e-5)
        self.root.relax(relaxation, messages)
        if root is None and self.root.bound < before:
            self.claims = claims
        if root is not None:
            self.root.confine(root, relaxation, messages, self.best.lower)
        return better_claims(self.core, claims, relaxation, messages)
