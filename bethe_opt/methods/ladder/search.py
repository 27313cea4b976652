"""Cuts on ever finer shared meshes."""

import math
from typing import Self

from bethe_opt.energy.backend import Start
from bethe_opt.energy.energy import Shape
from bethe_opt.energy.solved import Solved
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.methods.common.mesh_step import MeshStep, Relaxation
from bethe_opt.methods.common.method import Method, likely_if
from bethe_opt.methods.common.rounds import point_of
from bethe_opt.methods.common.solver import Solver
from bethe_opt.methods.common.task import Notes, Task
from bethe_opt.methods.common.turn import Turn
from bethe_opt.methods.ladder.tables import ladder, ladder_relaxation, rungs_of
from bethe_opt.proof.step import Domain

_STEPS = (2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90, 128)
_FIRST_STEPS, _FIRST_ENTRIES = 8, 1e6
"""Coarser ladders than this are skipped, while the tables are no larger than this."""
_WIDE = PARAMETERS.narrow
_ENTRY_WORK = 250
"""About what a cut and its probes take, for each entry of the tables."""
_PROBING = 60
"""How many arcs the probes may visit, for each entry of the tables."""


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


METHODS = [Ladder]
