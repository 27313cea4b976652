"""The chord mesh, round by round: drop the cells that are dead and split those that are loose."""

import math
from dataclasses import dataclass

import numpy as np

from bethe_opt.base.arrays import Bools, Floats, owners
from bethe_opt.bounds.mesh_bound import Solved, hull, solve_grid
from bethe_opt.bounds.proof import Proof, Question
from bethe_opt.bounds.solver import Solver
from bethe_opt.energy.backend import Start
from bethe_opt.energy.energy import Energy
from bethe_opt.mesh.cells import Cells, shared_cells, spans, subdivide, whole_cells
from bethe_opt.mesh.chord import cell_gaps, chord_grid, widest_angles
from bethe_opt.mesh.grid import Grid
from bethe_opt.mesh.tabulate import shape_of, tabulate
from bethe_opt.mesh.tangent import tangent_mesh

_FIRST_ANGLE, _LAST_ANGLE = 1.001 * math.pi / 8, 1e-6
"""The widest cell of a first round, and the narrowest of a tangent mesh."""
_AHEAD = 4.0
"""Round the best point, a round aims at penalties this many times below the present gap."""
_PRECISION = 25.0
"""A backend is asked to close its own gap to this many times less than the present one."""
_SWEEPS = 45.0
"""A round's effort, in sweeps over the energy's triangles. After that, branching pays better."""


@dataclass(frozen=True, eq=False)
class Round:
    """What one round leaves for the next. Branches share it."""

    cells: Cells
    """The live cells, with the loose ones split."""
    grid: Grid
    state: object
    refined: bool
    """Whether any cell was split."""
    unsolved: float
    """How far the backend's bound was from its own best labelling."""
    optimal: bool
    shared: bool
    """Whether all variables' cells come from one mesh, as tangent tables need."""

    @property
    def bytes(self) -> int:
        return 64 * len(self.grid.points) + int(getattr(self.state, "nbytes", 0))


def mesh_round(
    question: Question, last: Round | None, solver: Solver, pruner: Solver | None, shrink: bool
) -> tuple[Proof, Round | None]:
    network, box, free = question.network, question.box, question.network.free
    cells = last.cells.within(box) if last else whole_cells(box, free)
    if not _covers(cells, free):
        return Proof(math.inf), None
    aim = max(question.budget, question.gap / _AHEAD)
    widest = np.full(len(cells.low), math.inf if last else _FIRST_ANGLE)
    cells = _graded(question, cells, widest, question.point, aim)

    solver.admit(shape_of(network, np.bincount(cells.variable) + 1))
    gaps = cell_gaps(network, box, cells, solver.stop)
    grid, ends = chord_grid(free, cells, gaps)
    energy = tabulate(network, grid, solver.stop)
    solved = solve_grid(
        question, grid, energy, solver, _gap(question), _start(last, grid, energy), pruner
    )

    count, proof = len(cells.low), Proof(solved.floor, solved.point)
    if solved.label_floors is not None:
        floors = solved.label_floors[ends].min(axis=1)
        alive = floors <= (question.cutoff if shrink else math.inf)
        proof = _pruned(question, cells, alive, grid, solved)
        widest = _allowed_angles(question, cells, gaps, floors, solved.floor)
        cells, count = cells.select(alive), int(alive.sum())
        cells = subdivide(cells, widest[alive], *np.empty((2, 0, free)))
    elif solved.answer.labels is not None and solved.point is not None:
        cells = _split_at_minimiser(question, cells, grid, solved)
    return proof, _remembered(cells, grid, solved, len(cells.low) > count, False)


def tangent_round(
    question: Question, last: Round | None, solver: Solver
) -> tuple[Proof, Round | None]:
    """A round for strong couplings, on a backend that bounds labels. All live cells are halved."""
    network, box, free = question.network, question.box, question.network.free
    widest = _FIRST_ANGLE * float(spans(box.low[:free], box.high[:free]).max()) / 2
    widest, last = min(widest, _FIRST_ANGLE), last if last and last.shared else None
    if last:
        halve = last.unsolved < 0.5 * question.gap
        span = float(spans(last.cells.low, last.cells.high).max(initial=0.0))
        widest = min(widest, span * (0.6 if halve else 1.0))
    cells = shared_cells(last.cells if last else None, box, free, max(widest, _LAST_ANGLE))
    if not _covers(cells, free):
        return Proof(math.inf), None

    solver.admit(shape_of(network, np.bincount(cells.variable) + 1))
    grid, ends, energy = tangent_mesh(network, box, cells, question.point, solver.stop)
    solved = solve_grid(question, grid, energy, solver, _gap(question), _start(last, grid, energy))
    if solved.label_floors is None:  # It was stopped.
        return Proof(solved.floor, solved.point), last
    alive = solved.label_floors[ends].min(axis=1) <= question.cutoff
    memory = _remembered(cells.select(alive), grid, solved, widest > _LAST_ANGLE, True)
    return _pruned(question, cells, alive, grid, solved), memory


def _covers(cells: Cells, free: int) -> bool:
    return bool(np.bincount(cells.variable, minlength=free).all())


def _gap(question: Question) -> float:
    return max(question.budget / 8, question.gap / _PRECISION)


def _start(last: Round | None, grid: Grid, energy: Energy) -> Start:
    sweep = energy.shape.entries * grid.labels.mean() * max(2.0, len(energy.edges) / energy.n)
    if last is None or last.state is None:
        return Start(effort=_SWEEPS * sweep)
    return Start(state=last.state, old_labels=last.grid.most_like(grid), effort=_SWEEPS * sweep)


def _remembered(cells: Cells, grid: Grid, solved: Solved, refined: bool, shared: bool) -> Round:
    answer = solved.answer
    unsolved = solved.least - answer.lower_bound
    return Round(cells, grid, answer.state, refined, unsolved, answer.status == "optimal", shared)


def _pruned(question: Question, cells: Cells, alive: Bools, grid: Grid, solved: Solved) -> Proof:
    """F at a minimiser is at least the mean of L over its roundings. So a cell is dead if the floors
    of both its ends pass the cutoff."""
    box = hull(question.box, cells.variable, cells.low, cells.high, alive, question.network.free)
    return Proof(solved.floor, solved.point, box, *_where_to_branch(question, grid, solved))


def _graded(question: Question, cells: Cells, widest: Floats, centre: Floats, aim: float) -> Cells:
    """Cells that grow geometrically away from a point, at which the penalties add up to `aim`."""
    network, box, free = question.network, question.box, question.network.free
    finest = widest_angles(network, box.low, box.high, aim / free)
    return subdivide(cells, widest, centre[None, :free].copy(), finest[None])


def _allowed_angles(
    question: Question, cells: Cells, gaps: Floats, floors: Floats, floor: float
) -> Floats:
    """A cell is loose if it holds the floor down, and its gap is large against its ends' slack."""
    gap = max(question.best - floor, question.budget)
    allowed = 0.5 * np.maximum(floors - floor, 0) + 0.3 * gap / question.network.free
    loose = (gaps > allowed) & (floors < question.best - question.budget / 2)
    pieces = np.clip(np.sqrt(gaps / allowed), 1.2, 2.0)
    return np.where(loose, 1.01 * spans(cells.low, cells.high) / pieces, math.inf)


def _split_at_minimiser(question: Question, cells: Cells, grid: Grid, solved: Solved) -> Cells:
    """Without label bounds, only the backend's labelling is known to hold the floor down."""
    assert solved.answer.labels is not None
    assert solved.point is not None
    penalty = grid.penalties[grid.label_start[:-1] + solved.answer.labels].sum()
    above_best = solved.least + penalty - question.best
    # Penalties come out at about a third of the aim. They need to be below the point's excess.
    aim = max(above_best / 2, 1.5 * question.budget, penalty / 200)
    aim = max(min(aim, penalty / 2), question.budget / 8)
    return _graded(question, cells, np.full(len(cells.low), math.inf), solved.point, aim)


def _where_to_branch(question: Question, grid: Grid, solved: Solved) -> tuple[Floats, Floats]:
    """The relaxation mixes the labels whose floors are near the least. Cut across the widest mix."""
    assert solved.label_floors is not None
    network, free = question.network, question.network.free
    near = solved.label_floors <= solved.floor + 0.1 * (question.best - solved.floor)
    mixed = hull(question.box, owners(grid.label_start), grid.points, grid.points, near, free)
    low, high = np.tanh(mixed.low / 2), np.tanh(mixed.high / 2)
    spread = np.maximum(high - low, 0.0)
    pull = np.abs(network.coupling) * spread[network.neighbour]
    blame = spread * (1 + np.bincount(owners(network.start), pull, network.size))
    middle = 2 * np.arctanh(np.clip((low + high) / 2, -1 + 1e-15, 1 - 1e-15))
    return blame[:free], grid.at(grid.nearest(middle))
