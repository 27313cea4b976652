"""Cuts on ever finer shared meshes, and on windows of a large network."""

import math
from typing import Self

import numpy as np

from bethe_opt.base.arrays import Ints
from bethe_opt.energy.backend import Start
from bethe_opt.energy.energy import Shape
from bethe_opt.energy.solved import Solved
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.local.descent import propagated
from bethe_opt.mesh.cells import spans
from bethe_opt.methods.common.descent import best_of_corners
from bethe_opt.methods.common.mesh_step import MeshStep, Relaxation
from bethe_opt.methods.common.method import Method, likely_if
from bethe_opt.methods.common.rounds import point_of
from bethe_opt.methods.common.solver import Solver
from bethe_opt.methods.common.task import Notes, Task
from bethe_opt.methods.common.turn import Turn
from bethe_opt.methods.ladder.places import balls, by_promise
from bethe_opt.methods.ladder.tables import ladder, ladder_relaxation, rungs_of
from bethe_opt.methods.ladder.window import Window, WindowStep
from bethe_opt.model.box import Box
from bethe_opt.proof.fixing import subnetwork
from bethe_opt.proof.step import Domain

_STEPS = (2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64)
_FIRST_STEPS, _FIRST_ENTRIES = 8, 1e6
"""Coarser ladders than this are skipped, while the tables are no larger than this."""
_WIDE = PARAMETERS.narrow
_ENTRY_WORK = 250
"""About what a cut and its probes take, for each entry of the tables."""
_PROBING = 60
"""How many arcs the probes may visit, for each entry of the tables."""
_WINDOWS = ((700, 8), (2000, 6), (1200, 11), (5000, 6))
"""The sizes and steps of the windows that are tried in turn, until some pay."""


class Ladder(Method):
    """Each turn bounds the whole network on a finer ladder, unless the last one achieved much."""

    name = "ladder"
    reason = "cuts on a shared mesh bound F and drop cells"
    replaces_mesh = True
    fade = 0.6

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._steps, self._bound = 0, -math.inf

    def applies(self) -> bool:
        return self.task.attractive

    def inherit(self, whole: Self) -> None:
        self._steps = whole._steps

    def _next(self, notes: Notes) -> int:
        steps, *finer = (steps for steps in _STEPS if steps > self._steps)
        for more in finer:
            if more <= _FIRST_STEPS and self._entries(notes, more) <= _FIRST_ENTRIES:
                steps = more
        return steps

    def _entries(self, notes: Notes, steps: int) -> float:
        labels = 2 + 2 * steps * notes.spans / math.pi
        return self.task.arcs / 2 * float(labels @ labels) / len(labels)

    def cost(self, notes: Notes) -> float | None:
        if self._steps >= _STEPS[-1] or notes.spans.max() < _WIDE:
            return None
        return 5e6 + _ENTRY_WORK * self._entries(notes, self._next(notes))

    def hope(self, notes: Notes) -> float:
        hope = PARAMETERS.likely if self.task.is_huge else PARAMETERS.favourite
        return likely_if(self.task.suits_ladders, hope)

    def run(self, turn: Turn) -> None:
        task, domain, size, before = self.task, turn.node.domain, turn.notes.size, self.task.value
        steps, solver = self._next(turn.notes), turn.solver(self.name, "flow")
        step = MeshStep(domain, *_cut(domain, steps, task.subproblem.cutoff, solver))
        turn.offer(point_of(step))
        turn.apply(step)
        turn.approach(self._bound, step.bound)
        again = task.spans_of(turn.node.box).sum() < 0.75 * size
        again |= before - task.value > 0.3 * (before - step.bound)
        self._steps, self._bound = steps - int(again), step.bound


class Windows(Method):
    """Once a few windows are settled, interval BP often carries that far beyond them."""

    name = "windows"
    reason = "cuts on a small part of the network, with the rest at one end of the box"
    replaces_mesh = is_persistency = True
    fade = 0.6

    def applies(self) -> bool:
        return bool((self.network.weights >= 0).all())

    def _next(self, notes: Notes) -> tuple[int, int] | None:
        wide = int((notes.spans > _WIDE).sum())
        fitting = [(size, steps) for size, steps in _WINDOWS if 3 * size <= wide]
        return fitting[self.idle % len(fitting)] if fitting else None

    def cost(self, notes: Notes) -> float | None:
        if (window := self._next(notes)) is None:
            return None
        size, steps = window
        entries = size * self.task.arcs / self.network.size * (2 * steps) ** 2
        return 1000 * self.task.arcs + _ENTRY_WORK * entries / 2

    def hope(self, notes: Notes) -> float:
        return likely_if(
            self.task.suits_ladders, PARAMETERS.likely / (4 if self.task.is_huge else 1)
        )

    def run(self, turn: Turn) -> None:
        window, solver = self._next(turn.notes), turn.solver(self.name, "flow")
        assert window
        rng = np.random.default_rng([self.plan.seed, self.turns, self.network.free])
        for lowers_top in (True, False):
            _look(turn, solver, lowers_top, rng.permutation(self.network.free), *window)


def _look(
    turn: Turn, solver: Solver, lowers_top: bool, centres: Ints, size: int, steps: int
) -> None:
    """Part the network into balls, find by one cut where they would rather leave this end of the box
    for the incumbent, and prove the most promising of those places."""
    network, box = turn.task.network, turn.node.box
    end, best = box.high if lowers_top else box.low, box.clip(turn.view.point)
    is_open = np.abs(spans(best, end))[: network.free] > _WIDE
    members = np.flatnonzero(balls(network, is_open, centres, size))
    if 4 * len(members) < (turn.task.spans_of(box) > _WIDE).sum():
        return
    apart, own = subnetwork(network, members, end)
    corners = np.sort([apart.with_fixed(best[members]), end[own]], axis=0)
    if (point := best_of_corners(apart, Box(*corners), turn.budget, solver)) is None:
        return
    for chosen in by_promise(apart, end[own], point):
        if (size := size - len(chosen)) < -len(chosen) // 3:
            return
        part, _ = subnetwork(apart, chosen, end[own])
        v = propagated(part, part.with_fixed(point[chosen]), turn.stop, 0.0, 1e-3)[: part.free]
        v = np.clip(v, box.low[members[chosen]], box.high[members[chosen]])
        if not (far := np.abs(spans(v, end[members[chosen]])) > _WIDE / 2).any():
            continue
        window = Window(turn.node.domain, members[chosen[far]], v[far], lowers_top)
        witness = _cut(window.domain, steps, window.cutoff, solver)
        turn.apply(WindowStep(window.whole, window, *witness))


def _shape(domain: Domain, steps: int) -> Shape:
    network = domain.network
    counts = rungs_of(ladder(steps), domain.box, network.free)[1]
    return Shape(counts + 1, network.edges[network.inner], submodular=True)


def _cut(domain: Domain, steps: int, cutoff: float, solver: Solver) -> tuple[Relaxation, Solved]:
    solver.admit(shape := _shape(domain, steps))
    relaxation = ladder_relaxation(domain, ladder(steps), solver.stop)
    cutoff, effort = cutoff + 2 * relaxation.charge, _PROBING * shape.entries
    start = Start(cutoff=cutoff, effort=effort, wants_label_bounds=True)
    return relaxation, solver(relaxation.energy, 0.0, start)


METHODS = [Ladder, Windows]
