"""The search for a corner that a cut can prove."""

import math
from typing import Self

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Start
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.local.descent import propagated
from bethe_opt.local.fusion import fuse
from bethe_opt.mesh.cells import spans
from bethe_opt.mesh.tabulate import shape_of
from bethe_opt.methods.common.cover import Cover, top_of
from bethe_opt.methods.common.method import Method, likely_if
from bethe_opt.methods.common.solver import Solver
from bethe_opt.methods.common.task import Notes, Task
from bethe_opt.methods.common.turn import Turn
from bethe_opt.methods.persistency.grid import raised
from bethe_opt.methods.persistency.rivals import cheap_rival
from bethe_opt.methods.persistency.step import CornerTest, PersistencyStep
from bethe_opt.model.box import Box
from bethe_opt.model.network import Network

_FIRST_STEP, _FINE_STEP = 0.05, 2e-3
"""The step is halved at each turn. Below the second it seldom parts wells, so hope falls with it."""
_CUTS = 20
_LEAST_GAIN = 0.05
"""The search for a corner ends once it could remove no more than this share of the box."""
_TILT = 6.5
"""The slope of F at a corner, per unit of step. Well above the penalties, one cut is often enough."""


class Persistency(Method):
    """It may show no gain for several turns, and then collapse the box."""

    name = PersistencyStep.name
    reason = "cuts on the double cover shrink the box"
    is_persistency = True

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._halvings = 0

    def inherit(self, whole: Self) -> None:
        self._halvings = whole._halvings

    @property
    def fills_threads(self) -> bool:
        """On an attractive network it does nearly all the work, so the threads serve it best."""
        return self.task.attractive

    def _step(self, notes: Notes) -> float:
        first = _FIRST_STEP * (4 if self.task.is_small else 1)
        return max(min(first / 2**self._halvings, float(notes.spans.max()) / 12), 1e-6)

    def cost(self, notes: Notes) -> float | None:
        labels = 2 + 1.3 * notes.size / self.network.free / math.sqrt(self._step(notes))
        return 2e6 + (2000 + 50 * labels**2) * self.task.arcs

    def hope(self, notes: Notes) -> float:
        task = self.task
        if not task.attractive:
            return likely_if(not task.is_small)
        is_steep = task.suits_ladders and task.stiffness > PARAMETERS.stiff
        if is_steep or task.is_stiff:
            return PARAMETERS.likely
        unfaded = PARAMETERS.favourite / self.fade ** min(self.idle, 100)
        return max(unfaded * min(self._step(notes) / _FINE_STEP, 1.0) ** 2, PARAMETERS.likely)

    def run(self, turn: Turn) -> None:
        task = self.task
        if task.attractive and task.is_small and not self._halvings:
            telling = _weigh_wells(task, turn.node.box)
            while self._halvings < 3 and self._step(turn.notes) > telling:
                self._halvings += 1
        step, most = self._step(turn.notes), 20 if task.attractive else 2
        if self._halvings == most:
            turn.rest()
        self._halvings = min(self._halvings + 1, most)
        turn.offer(shrink(turn, step, turn.solver(self.name, "flow")))


def _weigh_wells(task: Task, box: Box) -> float:
    """Offer the best of the box's two corners, and say what step should tell them apart.

    MK's corners are fixed points, and a small attractive network has few other wells. A mesh's
    penalties at a well come to about a third of the couplings' sum times the square of its step.
    """
    network, subproblem = task.network, task.subproblem
    ends = [network.with_fixed(end[: network.free]) for end in box]
    subproblem.offer(fuse(network, *ends))
    values = list(map(subproblem.offer, ends))
    for end, value in zip(ends, values, strict=True):
        task.minima.note(end, value)
    return math.sqrt(3 * (max(values) - task.value) / (1 + np.abs(network.weights).sum()))


def shrink(turn: Turn, step: float, solver: Solver) -> Floats | None:
    """Push a corner of the cover's box outwards from the incumbent, until a cut proves it.

    A smaller `step` tells closer wells apart. Gives a rival point, if the cuts found one.
    """
    view, stop = turn.view, turn.stop
    cover, free = Cover(view.domain), view.network.free
    highest = top = top_of(view.box, free)
    best = furthest = cover.both(view.box.clip(view.point))
    corner = _uphill(cover.network, best, raised(best, top, step), top, step, stop)
    least_gain = _LEAST_GAIN * spans(best, highest).sum()
    margin = 1e-3 * step**2 + 1000 * view.rounding
    tested: Floats | None = None
    for _ in range(_CUTS):
        if not (corner < top).any() or spans(corner, highest).sum() <= least_gain:
            break
        test = CornerTest(
            cover, turn.node.domain, corner, step, margin, stop, turn.task.plan.threads
        )
        changed = None if tested is None else spans(tested, corner) > step / 10
        grid, labels = cheap_rival(test, changed, solver)
        if labels is None:
            tested = corner
            solver.admit(shape_of(cover.network, grid.labels))
            solved = solver(test.energy, margin / 4, Start())
            claim = turn.apply(PersistencyStep(test.domain, test, solved))
            if claim.box is None or turn.node.bound == math.inf:
                break
            labels, top = solved.answer.labels, top_of(claim.box, free)
        if labels is None or not labels.any():
            break
        moved, rival = labels > 0, grid.at(labels)
        furthest = np.where(moved, rival, furthest)
        beyond = np.where(moved, raised(rival, top, step), corner)
        corner = _uphill(cover.network, rival, beyond, top, step, stop)
    if furthest is best:
        return None
    # Each variable goes to the side on which the cuts moved it further.
    here, up, down = view.point[:free], furthest[:free], -furthest[free:]
    return view.network.with_fixed(np.where(spans(here, up) > spans(down, here), up, down))


def _uphill(
    cover: Network, start: Floats, least: Floats, most: Floats, step: float, stop: Stop
) -> Floats:
    """A corner at which F rises along every variable: where BP goes once the fields are tilted."""
    tilted = cover._replace(theta=cover.theta + _TILT * step)
    z = propagated(tilted, cover.with_fixed(start), stop, 0.0, 0.15 * step)
    return np.clip(z[: cover.free], least, most)


METHODS = [Persistency]
