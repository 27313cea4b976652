"""QPBO persistency for the continuous problem: minimum cuts on the double cover shrink the box."""

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.bounds.proof import Proof, Question
from bethe_opt.bounds.solver import Solver
from bethe_opt.box.box import Box
from bethe_opt.energy.backend import Start
from bethe_opt.mesh.cells import spans, whole_cells
from bethe_opt.mesh.chord import chord_grid
from bethe_opt.mesh.cover import corner_grid, double_cover, raised
from bethe_opt.mesh.tabulate import shape_of, tabulate

_CUTS = 12
_LEAST_GAIN = 0.05
"""The search for a corner ends once it could remove no more than this share of the box."""


def best_of_corners(question: Question, solver: Solver) -> Floats:
    """The best point that has each variable at an end of its interval; one cut, if attractive."""
    network = question.network
    cells = whole_cells(question.box, network.free)
    grid, _ = chord_grid(network.free, cells, np.zeros(network.free))
    solver.admit(shape_of(network, grid.labels))
    labels = solver(tabulate(network, grid, solver.stop), question.budget, Start())[0].labels
    return question.point if labels is None else network.with_pins(grid.at(labels))


def persistency(question: Question, step: float, solver: Solver) -> Proof:
    """Push a corner u of the cover's box outwards from the best point, until a cut shows that
    every point beyond it is strictly worse. Then [1 - u', u] holds every global minimiser.

    `step` is the mesh's first step, as an angle.
    """
    network, box = question.network, question.box
    free = network.free
    cover, top = double_cover(network, box)
    inside = box.clip(question.point)[:free]
    corner = raised(np.concatenate((inside, -inside)), top, step)
    margin = 1e-3 * step**2 + 1000 * question.allowance
    least_gain = _LEAST_GAIN * spans(box.low[:free], box.high[:free]).sum()
    moved = None
    for _ in range(_CUTS):
        if spans(corner, top[: 2 * free]).sum() <= least_gain:
            break
        grid = corner_grid(cover, corner, top, step, margin, solver.stop)
        solver.admit(shape_of(cover, grid.labels))
        energy = tabulate(cover, grid, solver.stop)
        stay = np.zeros(2 * free, np.int64)
        answer, _ = solver(energy, margin / 4, Start(stay))
        # The cover has twice the terms, and both the corner's energy and its rival's are rounded.
        if answer.lower_bound - 4 * question.allowance > energy.evaluate(stay) - margin:
            return Proof(point=_rival(question, moved), box=_within(box, corner, free))
        if answer.labels is None or not answer.labels.any():
            break
        moved = grid.at(answer.labels)
        corner = np.where(answer.labels > 0, raised(moved, top, step), corner)
    return Proof(point=_rival(question, moved))


def _within(box: Box, corner: Floats, free: int) -> Box:
    """The corner began at the best point and its mirror image, so u + u' >= 1 and this is not empty."""
    low, high = box.low.copy(), box.high.copy()
    low[:free], high[:free] = -corner[free:], corner[:free]
    return Box(low, high)


def _rival(question: Question, moved: Floats | None) -> Floats | None:
    """The best point, with each variable taken to the side on which the cuts moved it further."""
    if moved is None:
        return None
    free = question.network.free
    here, up, down = question.point[:free], moved[:free], -moved[free:]
    return question.network.with_pins(np.where(spans(here, up) > spans(down, here), up, down))
