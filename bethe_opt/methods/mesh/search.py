"""The methods that lay a mesh and call a backend, and what the search makes of the outcome."""

import math

import numpy as np

from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.mesh.tabulate import shape_of
from bethe_opt.methods.common.mesh_step import MeshStep
from bethe_opt.methods.common.method import Method, likely_if
from bethe_opt.methods.common.rounds import Round, point_of
from bethe_opt.methods.common.solver import Solver
from bethe_opt.methods.common.task import Notes
from bethe_opt.methods.common.termination import Termination
from bethe_opt.methods.common.turn import Turn
from bethe_opt.methods.common.view import NodeView
from bethe_opt.methods.mesh.rounds import (
    FIRST_LABELS,
    chord_round,
    sufficient_round,
    tangent_round,
    where_to_branch,
)

_FINE = 48
"""With more labels to a variable, a tangent mesh gives way to branching unless it halves the gap."""
_STALLED = 0.97
"""A round that leaves this share of its own last gap has stalled, unless a finer mesh would help."""
_TRAILING = 0.6
"""A backend whose own gap is twice the node's must cut it to this share in a round, or rest."""
_NO_BOUND: Termination = "stalled", "the backend proves no bound; use one that does, or auto"
_UNSOLVED: Termination = (
    "stalled",
    "the backend could not solve this mesh; try another backend, a larger eps or the chord mesh",
)


class ChordMesh(Method):
    """Each round drops the dead cells, and splits the loose ones."""

    name = "chord mesh"
    step = "mesh"
    is_exact_on_small_boxes = True

    @property
    def reason(self) -> str:
        kind = self.task.kind.replace("forest", "a forest")
        why = "as asked" if self.plan.backend else f"for a part that is {kind}"
        return f"{self.plan.mesh_name} mesh, {why}"

    def applies(self) -> bool:
        return not (self.plan.sufficient_mesh or self.plan.names("sdp"))

    def describe(self) -> str:
        shape = shape_of(self.network, np.full(self.network.free, FIRST_LABELS))
        backend = self.plan.backend_for(shape)[0]
        return f"{self.plan.mesh_name} mesh on {backend}"

    def cost(self, notes: Notes) -> float | None:
        if self._is_crowded(notes):
            return None
        return self._work(notes, 1.0, self.task.attractive)

    def _is_crowded(self, notes: Notes) -> bool:
        """Between wells that tie no cell dies, and on triangles dual ascent costs the cube of the
        labels. A cut parts the wells, so each half has far fewer. A half first needs its own bound."""
        task, last = self.task, notes.states.get(ChordMesh.name)
        is_cubic = task.arcs > 4 * self.network.free and not (task.attractive or task.is_stiff)
        if not (last and is_cubic and task.is_small and self.plan.any_bound):
            return False
        return notes.tried is None and len(last.cells.low) > PARAMETERS.crowded * self.network.free

    def _work(self, notes: Notes, growth: float, is_cut: bool) -> float:
        """A cut's work goes by the tables, and dual ascent's by their triangles."""
        last: Round | None = notes.states.get(self.name)
        free, edges = self.network.free, self.task.arcs / 2
        labels = 1 + growth * len(last.cells.low) / free if last else FIRST_LABELS
        per_entry = 150 if is_cut else 200 + 15 * labels * max(2.0, edges / free)
        return 1e6 + per_entry * edges * labels**2

    def hope(self, notes: Notes) -> float:
        task = self.task
        if self.plan.backend and not (task.is_stiff and task.has_label_bounds):
            return PARAMETERS.likely
        if task.attractive:
            return likely_if(not (task.is_stiff or self.plan.persistency))
        # Triangles seldom close long cycles, so there it waits while the best bound is being raised.
        is_led = notes.holder not in (None, self.name) and not notes.is_resting(notes.holder, task)
        return self._hope(notes, not (task.is_stiff or (is_led and task.has_long_cycles)))

    @property
    def may_close_alone(self) -> bool:
        """Where all cycles are short, a bound that is far behind may lack only a finer mesh."""
        task = self.task
        if task.attractive or task.is_small or task.branched:
            return False
        return not (task.is_dense or task.has_long_cycles)

    def _hope(self, notes: Notes, suits: bool) -> float:
        """A large dense network has so many triangles that one turn of dual ascent is very long.
        Hope also falls as the method's own last bound falls behind the best."""
        task, last = self.task, notes.states.get(self.name)
        is_slow = task.is_dense and not (task.is_small or self.plan.backend)
        behind = (task.value - last.bound) / max(task.gap, task.budget) if last else 1.0
        hope = PARAMETERS.unlikely / 10 if is_slow else likely_if(suits)
        return hope / behind**2 if 1 < behind < math.inf and not self.may_close_alone else hope

    def run(self, turn: Turn) -> None:
        task, view, last = self.task, turn.view, turn.state
        guide = None if task.branched else turn.warm_states.guide(self.name, task.subproblem)
        step, done = self._round(turn, guide)
        turn.warm_states.keep(self.name, task.subproblem, None if task.branched else done)
        turn.offer(point_of(step))
        turn.apply(step)
        turn.state = done
        task.has_label_bounds |= step.cell_bounds is not None
        if done is None or turn.gap <= turn.budget or turn.stop():
            return
        before = last.bound if last else -math.inf
        if self.may_close_alone or step.bound > turn.node.bound - turn.gap:
            turn.approach(before, step.bound)
        if step.cell_bounds is not None:
            turn.suggest(step.bound, *where_to_branch(view, step))
        gap = task.value - step.bound
        # A finer mesh helps only where the penalties are the obstacle, and not the backend's own gap.
        is_coarse = done.refined and done.unsolved < turn.gap / 2
        if step.bound == -math.inf:
            turn.give_up(_NO_BOUND)
        elif self._is_futile(done, gap, view.gap):
            turn.state = None
            turn.rest()
        elif last and done.unsolved > max(2 * turn.gap, _TRAILING * last.unsolved):
            turn.rest()
        elif not (is_coarse or gap < _STALLED * (view.value - before)):
            turn.rest()
            if done.optimal and done.unsolved > turn.gap / 2:
                turn.give_up(_too_coarse(done.unsolved))

    def _round(self, turn: Turn, guide: Round | None) -> tuple[MeshStep, Round | None]:
        solver, last = turn.solver("mesh"), turn.state
        # Cutting an energy down would cost a backend its warm start.
        pruner = None if last and last.state is not None else self._pruner(turn)
        return chord_round(self._view(turn), last, solver, pruner, self.plan.persistency, guide)

    def _view(self, turn: Turn) -> NodeView:
        """Another method's bound would call for a finer mesh than this one's is ready for."""
        view, last = turn.view, turn.state
        if last and self.may_close_alone and last.bound > -math.inf:
            return view._replace(bound=last.bound)
        return view

    def _pruner(self, turn: Turn) -> Solver | None:
        """QPBO, to cut down each energy for a named backend. That would cost a certificate its dual."""
        plan = self.plan
        if not (plan.persistency and plan.backend) or plan.published or plan.certifying:
            return None
        return turn.solver("persistent labels", "qpbo")

    def _is_futile(self, done: Round, gap: float, before: float) -> bool:
        return False


class TangentMesh(ChordMesh):
    """Its error does not grow with the couplings. It needs label bounds, which a named backend shows
    on its first chord mesh if it gives them."""

    name = "tangent tables"

    @property
    def reason(self) -> str:
        return f"{super().reason}, with tangent tables for its strong couplings"

    def describe(self) -> str:
        backend = self.plan.backend[0] if self.plan.backend else "mplp"
        return f"chord mesh on {backend}, with tangent tables"

    def cost(self, notes: Notes) -> float | None:
        if (self.plan.backend and not self.task.has_label_bounds) or self._is_crowded(notes):
            return None
        return self._work(notes, 1.5, False)

    def hope(self, notes: Notes) -> float:
        return self._hope(notes, self.task.is_stiff)

    def _round(self, turn: Turn, guide: Round | None) -> tuple[MeshStep, Round | None]:
        solver = turn.solver("mesh", None if self.plan.backend else "mplp")
        return tangent_round(self._view(turn), turn.state, solver, self.plan.persistency, guide)

    def _is_futile(self, done: Round, gap: float, before: float) -> bool:
        """In a flat valley no cell dies, and planes cannot follow a crease narrower than the cells."""
        return self.task.is_small and done.grid.labels.mean() > _FINE and gap > before / 2


class UniformMesh(ChordMesh):
    """Weller and Jebara's: one mesh that is sufficient for eps. It leaves a sliver of the budget to
    the backend, and more if that was not enough."""

    name = "uniform mesh"

    def applies(self) -> bool:
        return self.plan.sufficient_mesh is not None

    def run(self, turn: Turn) -> None:
        assert self.plan.sufficient_mesh
        eps = (turn.budget - 8 * self.task.rounding) * (1 - 1e-4 * 70 ** min(self.turns, 2))
        solvers = turn.solver("mesh"), self._pruner(turn)
        step = sufficient_round(turn.view, self.plan.sufficient_mesh, eps, *solvers)
        turn.offer(point_of(step))
        turn.apply(step)
        answer, least, *_ = step.solved
        if turn.gap <= turn.budget or turn.stop():
            return
        if step.bound == -math.inf:
            turn.give_up(_NO_BOUND)
        elif answer.status != "optimal":
            turn.give_up(_UNSOLVED)
        elif self.turns >= 2:
            turn.give_up(_too_coarse(least - answer.lower_bound))


def _too_coarse(unsolved: float) -> Termination:
    advice = "ask for a larger eps, or use another backend"
    return "stalled", f"the backend's precision is only {unsolved:.2g}; {advice}"


METHODS = [ChordMesh, TangentMesh, UniformMesh]
