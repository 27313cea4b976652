"""Chord meshes that `sdp` solves. It sees a network's spectrum, where `mplp` sees its short cycles."""

import math
from functools import cached_property

import numpy as np

from bethe_opt.base.arrays import Floats, owners
from bethe_opt.energy.backend import Start
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.mesh.cells import spans, subdivide, whole_cells
from bethe_opt.mesh.tabulate import shape_of
from bethe_opt.methods.common.mesh_step import MeshStep, chord_relaxation
from bethe_opt.methods.common.method import Method
from bethe_opt.methods.common.rounds import Round, point_of, remembered, solve_mesh
from bethe_opt.methods.common.solver import Solver
from bethe_opt.methods.common.task import Notes
from bethe_opt.methods.common.turn import Turn
from bethe_opt.methods.common.view import NodeView
from bethe_opt.model.network import Network

_FIRST_CELLS, _FINE, _MOST_LABELS = 12, 32, 128
_STEPS = 180
"""A round's effort, in steps of the backend. After that, branching pays better."""
_MOST_EIGENVALUES = 1000
_SOLVED = 0.3
"""A mesh is as good as solved if its best labelling is within this share of the gap of its bound."""
_STALLED = 0.95
_SHARE, _SLACK = 0.25, 0.5
"""A round aims at penalties of this share of the mesh's loss, plus this share of a cell's own slack."""


class Semidefinite(Method):
    name = "semidefinite bound"
    step = "mesh"
    is_exact_on_small_boxes = True

    @property
    def reason(self) -> str:
        why = "as asked" if self.plan.backend else "for a part that short cycles cannot close"
        return f"chord mesh, {why}"

    def applies(self) -> bool:
        plan, free = self.plan, self.network.free
        if plan.sufficient_mesh or plan.backend:
            return plan.names("sdp") and not plan.sufficient_mesh
        if self.task.attractive:  # A minimum cut solves its meshes exactly.
            return False
        shape = shape_of(self.network, np.full(free, _FIRST_CELLS))
        is_left_to_auto = plan.policy is None or plan.policy.for_energy(shape, math.inf) == "auto"
        return is_left_to_auto and (self.task.is_small or not plan.builtin("sdp")[1].refusal(shape))

    def describe(self) -> str:
        return "chord mesh on sdp"

    def cost(self, notes: Notes) -> float | None:
        last: Round | None = notes.states.get(self.name)
        labels = 1 + len(last.cells.low) / self.network.free if last else _FIRST_CELLS
        return 3e6 + 60 * _step_work(self.network, self.task.arcs * labels**2 / 2)

    def hope(self, notes: Notes) -> float:
        if self.plan.backend or self._suits:
            return PARAMETERS.favourite
        if self.task.is_small:
            return PARAMETERS.unlikely
        return PARAMETERS.likely * min(1.0, PARAMETERS.quick_spectrum / self.network.free)

    @cached_property
    def _suits(self) -> bool:
        """Whether the network has long cycles, or is dense and far from balanced: the couplings'
        greatest eigenvalue is then well below that of their sizes. With few variables, triangles
        see as much."""
        network, free = self.network, self.network.free
        weights, (i, j) = network.weights[network.inner], network.edges[network.inner].T
        if free <= 20:
            return False
        if not self.task.is_dense or free > _MOST_EIGENVALUES:
            return self.task.has_long_cycles
        matrix = np.zeros((free, free))
        matrix[i, j] = matrix[j, i] = weights
        return bool(np.linalg.eigvalsh(matrix)[-1] < 0.8 * np.linalg.eigvalsh(np.abs(matrix))[-1])

    def run(self, turn: Turn) -> None:
        task, last = self.task, turn.state
        step = _solve(turn.view, last, turn.solver("mesh", None if self.plan.backend else "sdp"))
        turn.offer(point_of(step))
        beliefs = getattr(step.solved.answer.state, "beliefs", None)
        penalty = 0.0 if beliefs is None else float(beliefs @ step.relaxation.grid.penalties)
        penalty = max(penalty, task.value - step.solved.value)
        # A finer mesh pays if the penalties are the obstacle, and not the relaxation. The finer it is
        # already, the dearer it makes each branch, so the more of the gap they must be.
        labels, gap = step.relaxation.grid.labels.mean(), task.value - step.bound
        coarse = penalty > min(labels / _FINE, 1.0) * gap / 2 and labels < _MOST_LABELS
        view = turn.view if self.plan.persistency else turn.view._replace(cutoff=math.inf)
        turn.state = _next_round(view, step, min(gap, 1.5 * penalty) if coarse else math.inf)
        turn.apply(step)
        if turn.state.refined:  # The next round should win back about three quarters of them.
            turn.approach(turn.node.bound, step.bound + 0.75 * penalty)
        elif task.branched or (
            last and task.value - step.bound > _STALLED * (task.value - last.bound)
        ):
            turn.rest()  # A node's halves go on from its state.
        if beliefs is not None:
            turn.suggest(step.bound, *_widest_mixture(step, beliefs))


def _step_work(network: Network, entries: float) -> float:
    return 3 * entries + 500 * len(network.edges) + 1000 * network.free + 1e5


def _solve(view: NodeView, last: Round | None, solver: Solver) -> MeshStep:
    box, free = view.box, view.network.free
    cells = last.cells.within(box) if last else whole_cells(box, free)
    if last is None:
        widest = np.full(free, spans(cells.low, cells.high).max() / _FIRST_CELLS)
        cells = subdivide(cells, widest, *np.empty((2, 0, free)))
    solver.admit(shape_of(view.network, np.bincount(cells.variable) + 1))
    relaxation = chord_relaxation(view.domain, cells, view.stop)
    effort = _STEPS * _step_work(view.network, relaxation.energy.shape.entries)
    start = Start(state=last and last.state, effort=effort)
    return solve_mesh(view, relaxation, view.budget / 8, start, solver)


def _next_round(view: NodeView, step: MeshStep, loss: float) -> Round:
    """Drop the dead cells and split the loose ones. All variables can move at once along the matrix's
    soft modes, so only the slack that the matrix leaves can pay for a penalty."""
    cells, bounds, free = step.relaxation.cells, step.cell_bounds, view.network.free
    if bounds is None:  # It was stopped.
        return remembered(cells, step, False)
    assert step.relaxation.gaps is not None
    gap = max(view.value - step.bound, view.budget)
    slack = getattr(step.solved.answer.state, "slack", None)
    room = 0.0 if slack is None else _SLACK * slack[step.relaxation.ends].min(axis=1)
    # A penalty goes by the square of a cell's span. If the mesh is all that is left, cut it in four.
    pieces = 4 if step.solved.value - step.solved.answer.lower_bound < _SOLVED * gap else 2
    allowed = max(_SHARE * loss * 4 / pieces**2, view.budget / 3) / free + room
    excess = np.sqrt(step.relaxation.gaps / allowed)
    alive, parts = bounds <= view.cutoff, np.where(excess > 2, pieces, 2)
    widest = np.where(excess > 1, 1.52 / parts * spans(cells.low, cells.high), math.inf)
    cells = subdivide(cells.select(alive), widest[alive], *np.empty((2, 0, free)))
    return remembered(cells, step, len(cells.low) > alive.sum())


def _widest_mixture(step: MeshStep, beliefs: Floats) -> tuple[Floats, Floats]:
    """Scores and cuts: at the mean of a variable that varies much, and whose neighbours do."""
    grid, network = step.relaxation.grid, step.domain.network
    m, first = np.tanh(grid.points / 2), grid.label_start[:-1]
    mean = np.add.reduceat(beliefs * m, first)
    variance = np.zeros(network.size)
    variance[: network.free] = np.maximum(np.add.reduceat(beliefs * m**2, first) - mean**2, 0.0)
    pulls = network.coupling**2 * variance[network.neighbour]
    scores = variance * np.sqrt(1e-3 + np.bincount(owners(network.start), pulls, network.size))
    return scores[: network.free], grid.at(grid.nearest(2 * np.arctanh(mean * (1 - 1e-12))))


METHODS = [Semidefinite]
