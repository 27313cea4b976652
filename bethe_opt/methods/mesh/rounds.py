"""The cells of each round of a mesh: drop those that are dead, and split those that are loose."""

import math

import numpy as np

from bethe_opt.base.arrays import Floats, owners
from bethe_opt.energy.backend import Start
from bethe_opt.mesh.cells import Cells, hull, shared_cells, spans, subdivide, whole_cells
from bethe_opt.mesh.chord import widest_angles
from bethe_opt.mesh.grid import Mesh
from bethe_opt.mesh.tabulate import shape_of
from bethe_opt.methods.common.mesh_step import (
    MeshStep,
    Relaxation,
    chord_relaxation,
    sufficient_relaxation,
    tangent_relaxation,
)
from bethe_opt.methods.common.rounds import Round, remembered, solve_mesh
from bethe_opt.methods.common.solver import Solver
from bethe_opt.methods.common.view import NodeView

_FIRST_ANGLE, _LAST_ANGLE = 1.001 * math.pi / 8, 1e-6
"""The widest cell of a first round, and the narrowest of a tangent mesh."""
FIRST_LABELS = 12
"""The most labels that a first round aims at, in the mean."""
_AHEAD = 4.0
"""Round the best point, a round aims at penalties this many times below the present gap."""
_PRECISION = 25.0
"""A backend is asked to close its own gap to this many times less than the present one."""
_SWEEPS = 45.0
"""A round's effort, in sweeps over the energy's triangles. After that, branching pays better."""


def chord_round(
    view: NodeView,
    last: Round | None,
    solver: Solver,
    pruner: Solver | None,
    shrink: bool,
    guide: Round | None = None,
) -> tuple[MeshStep, Round]:
    """The backend starts from its state in `guide`, or else in the last round."""
    network, box, free = view.network, view.box, view.network.free
    cells = last.cells.within(box) if last else whole_cells(box, free)
    aim = max(view.budget, view.gap / _AHEAD)
    widest = np.full(len(cells.low), math.inf if last else _FIRST_ANGLE)
    graded = _graded(view, cells, widest, view.point, aim)
    # Another method may have made the gap small. A coarse mesh then shows cheaply if this one can.
    while not last and len(graded.low) > FIRST_LABELS * free and aim < free:
        graded = _graded(view, cells, widest, view.point, aim := _AHEAD * aim)
    cells = graded

    solver.admit(shape_of(network, np.bincount(cells.variable) + 1))
    relaxation = chord_relaxation(view.domain, cells, view.stop)
    start = _start(guide or last, relaxation)
    step = solve_mesh(view, relaxation, _gap(view, guide), start, solver, pruner)

    count = len(cells.low)
    if step.cell_bounds is not None:
        alive = step.cell_bounds <= (view.cutoff if shrink else math.inf)
        widest, count = _allowed_angles(view, step)[alive], int(alive.sum())
        cells = subdivide(cells.select(alive), widest, *np.empty((2, 0, free)))
    elif step.solved.answer.labels is not None:
        cells = _split_at_minimiser(view, step)
    return step, remembered(cells, step, len(cells.low) > count)


def tangent_round(
    view: NodeView,
    last: Round | None,
    solver: Solver,
    shrink: bool = True,
    guide: Round | None = None,
) -> tuple[MeshStep, Round | None]:
    """A round for strong couplings, on a backend that bounds labels. All live cells are halved."""
    network, box, free = view.network, view.box, view.network.free
    widest = _FIRST_ANGLE * float(spans(box.low[:free], box.high[:free]).max()) / 2
    widest = min(widest, _FIRST_ANGLE)
    if last:
        halve = last.unsolved < 0.5 * view.gap
        span = float(spans(last.cells.low, last.cells.high).max(initial=0.0))
        widest = min(widest, span * (0.6 if halve else 1.0))
    cells = shared_cells(last.cells if last else None, box, free, max(widest, _LAST_ANGLE))

    solver.admit(shape_of(network, np.bincount(cells.variable) + 1))
    relaxation = tangent_relaxation(view.domain, cells, view.point, view.stop)
    start = _start(guide or last, relaxation)
    step = solve_mesh(view, relaxation, _gap(view, guide), start, solver)
    if step.cell_bounds is None:  # It was stopped.
        return step, last
    alive = cells.select(step.cell_bounds <= (view.cutoff if shrink else math.inf))
    return step, remembered(alive, step, widest > _LAST_ANGLE)


def sufficient_round(
    view: NodeView, mesh: Mesh, eps: float, solver: Solver, pruner: Solver | None
) -> MeshStep:
    """Weller and Jebara's steps 2 to 4: one mesh that is sufficient for eps."""
    sizes = np.minimum(mesh.sizes(view.network, view.box, eps), 1e18)
    solver.admit(shape_of(view.network, sizes.astype(np.int64)))
    relaxation = sufficient_relaxation(view.domain, mesh, eps, view.stop)
    return solve_mesh(view, relaxation, (view.budget - eps) / 2, Start(), solver, pruner)


def _gap(view: NodeView, guide: Round | None) -> float:
    """Along a series of models the backend's ascent adds up, so each call may do less."""
    return max(view.budget / 8, view.gap / _PRECISION * (5 if guide else 1))


def _start(last: Round | None, relaxation: Relaxation) -> Start:
    grid, energy = relaxation.grid, relaxation.energy
    sweep = energy.shape.entries * grid.labels.mean() * max(2.0, len(energy.edges) / energy.n)
    if last is None or last.state is None:
        return Start(effort=_SWEEPS * sweep)
    return Start(state=last.state, old_labels=last.grid.most_like(grid), effort=_SWEEPS * sweep)


def _graded(view: NodeView, cells: Cells, widest: Floats, centre: Floats, aim: float) -> Cells:
    """Cells that grow geometrically away from a point, at which the penalties add up to `aim`."""
    network, box, free = view.network, view.box, view.network.free
    finest = widest_angles(network, box.low, box.high, aim / free)
    return subdivide(cells, widest, centre[None, :free].copy(), finest[None])


def _allowed_angles(view: NodeView, step: MeshStep) -> Floats:
    """A cell is loose if it holds the bound down, and its gap is large against its ends' slack."""
    cells, gaps, bounds = step.relaxation.cells, step.relaxation.gaps, step.cell_bounds
    assert gaps is not None
    assert bounds is not None
    gap = max(view.value - step.bound, view.budget)
    allowed = 0.5 * np.maximum(bounds - step.bound, 0) + 0.3 * gap / view.network.free
    loose = (gaps > allowed) & (bounds < view.value - view.budget / 2)
    pieces = np.clip(np.sqrt(gaps / allowed), 1.2, 2.0)
    return np.where(loose, 1.01 * spans(cells.low, cells.high) / pieces, math.inf)


def _split_at_minimiser(view: NodeView, step: MeshStep) -> Cells:
    """Without label bounds, only the backend's labelling is known to hold the bound down."""
    (answer, least, *_), grid, cells = step.solved, step.relaxation.grid, step.relaxation.cells
    assert answer.labels is not None
    penalty = grid.penalties[grid.label_start[:-1] + answer.labels].sum()
    above_best = least + penalty - view.value
    # Penalties come out at about a third of the aim. They need to be below the point's excess.
    aim = max(above_best / 2, 1.5 * view.budget, penalty / 200)
    aim = max(min(aim, penalty / 2), view.budget / 8)
    return _graded(view, cells, np.full(len(cells.low), math.inf), grid.at(answer.labels), aim)


def where_to_branch(view: NodeView, step: MeshStep) -> tuple[Floats, Floats]:
    """Scores and cuts. The relaxation mixes the labels whose bounds are near the least, so cut
    across the widest mix."""
    network, free, grid = view.network, view.network.free, step.relaxation.grid
    answer = step.solved.answer
    assert answer.label_bounds is not None
    near = answer.label_bounds <= answer.lower_bound + 0.1 * (view.value - step.bound)
    points = Cells(owners(grid.label_start), grid.points, grid.points)
    mixed = view.box.intersect(hull(view.box, points.select(near), free))
    low, high = np.tanh(mixed.low / 2), np.tanh(mixed.high / 2)
    spread = np.maximum(high - low, 0.0)
    pull = np.abs(network.coupling) * spread[network.neighbour]
    scores = spread * (1 + np.bincount(owners(network.start), pull, network.size))
    middle = 2 * np.arctanh(np.clip((low + high) / 2, -1 + 1e-15, 1 - 1e-15))
    return scores[:free], grid.at(grid.nearest(middle))
