"""The chord mesh, round by round: drop the cells that are dead and split those that are loose."""

import math
from dataclasses import dataclass

import numpy as np

from bethe_opt.base.arrays import Floats, owners
from bethe_opt.bounds.mesh_bound import Solved, hull, solve_grid
from bethe_opt.bounds.proof import Proof, Question
from bethe_opt.bounds.solver import Solver
from bethe_opt.energy.backend import Start
from bethe_opt.mesh.cells import Cells, spans, subdivide, whole_cells
from bethe_opt.mesh.chord import cell_gaps, chord_grid, widest_angles
from bethe_opt.mesh.grid import Grid
from bethe_opt.mesh.tabulate import shape_of, tabulate

_FIRST_CELLS = 8
_AHEAD = 30.0
"""Round the best point, a round aims at penalties this many times below the present gap."""
_SWEEPS = 90.0
_MOST_PIECES = 4.0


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

    @property
    def bytes(self) -> int:
        return 64 * len(self.grid.points) + int(getattr(self.state, "nbytes", 0))


def mesh_round(
    question: Question, last: Round | None, solver: Solver, pruner: Solver | None, shrink: bool
) -> tuple[Proof, Round | None]:
    network, box, free = question.network, question.box, question.network.free
    cells = last.cells.within(box) if last else whole_cells(box, free)
    if np.bincount(cells.variable, minlength=free).min() == 0:
        return Proof(math.inf), None
    aim = max(question.budget / 2, question.gap / _AHEAD)
    widest = np.full(len(cells.low), math.inf if last else 1.001 * math.pi / _FIRST_CELLS)
    cells = _graded(question, cells, widest, question.point, aim)

    solver.admit(shape_of(network, np.bincount(cells.variable) + 1))
    gaps = cell_gaps(network, box, cells, solver.stop)
    grid, ends = chord_grid(free, cells, gaps)
    energy = tabulate(network, grid, solver.stop)
    labels = grid.labels.astype(np.float64)
    start = Start(
        state=last and last.state,
        old_labels=last.grid.most_like(grid) if last and last.state is not None else None,
        effort=_SWEEPS * energy.shape.entries * labels.mean() * max(2.0, len(energy.edges) / free),
    )
    solved = solve_grid(question, grid, energy, solver, aim / 4, start, pruner)

    count = len(cells.low)
    smaller = blame = cuts = None
    if solved.label_floors is not None:
        # F at a minimiser is at least the mean of L over its roundings, so at least the lower floor.
        floors = solved.label_floors[ends].min(axis=1)
        alive = floors <= question.cutoff if shrink else np.ones(count, np.bool_)
        smaller = hull(box, cells.variable, cells.low, cells.high, alive, free)
        widest = _allowed_angles(question, cells, gaps, floors, solved.floor)
        cells, count = cells.select(alive), int(alive.sum())
        cells = subdivide(cells, widest[alive], np.empty((0, free)), np.empty((0, free)))
        blame, cuts = _where_to_branch(question, grid, solved)
    elif solved.answer.labels is not None and solved.point is not None:
        cells = _split_at_minimiser(question, cells, grid, solved)
    unsolved = solved.least - solved.answer.lower_bound
    optimal = solved.answer.status == "optimal"
    memory = Round(cells, grid, solved.answer.state, len(cells.low) > count, unsolved, optimal)
    return Proof(solved.floor, solved.point, smaller, blame, cuts), memory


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
    allowed = 0.3 * np.maximum(floors - floor, 0) + 0.3 * gap / question.network.free
    loose = (gaps > allowed) & (floors < question.best - question.budget / 2)
    pieces = np.clip(np.sqrt(gaps / allowed), 1.2, _MOST_PIECES)
    return np.where(loose, 1.01 * spans(cells.low, cells.high) / pieces, math.inf)


def _split_at_minimiser(question: Question, cells: Cells, grid: Grid, solved: Solved) -> Cells:
    """Without label bounds, only the backend's labelling is known to hold the floor down."""
    assert solved.answer.labels is not None
    assert solved.point is not None
    penalty = grid.penalties[grid.label_start[:-1] + solved.answer.labels].sum()
    above_best = solved.least + penalty - question.best
    aim = min(max(above_best, 0.0) + question.budget, penalty) / 4
    aim = max(aim, penalty / _AHEAD, question.budget / 8)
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
