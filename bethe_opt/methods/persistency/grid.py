"""The mesh that tests a corner of the double cover's box."""

import math

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.kernels import kernel
from bethe_opt.base.stop import Stop
from bethe_opt.mesh.cells import Cells
from bethe_opt.mesh.chord import cell_gaps, chord_grid
from bethe_opt.mesh.grid import Grid
from bethe_opt.model.box import Box
from bethe_opt.model.network import Network
from bethe_opt.model.variable import angle, from_angle


def corner_grid(
    cover: Network,
    corner: Floats,
    top: Floats,
    step: float,
    margin: float,
    stop: Stop,
    threads: int = 1,
) -> Grid:
    """A mesh of [corner, top] whose energy is least at the corner only if F is, strictly.

    The first point has no penalty, so the first cell needs its one-sided gap. The margin on every
    other point makes ties, and rounding, count against the corner.
    """
    cells = _graded(corner, top, step)
    first = cells.low == corner[cells.variable]
    gaps = cell_gaps(
        cover, Box(cover.with_fixed(corner), cover.with_fixed(top)), cells, stop, first, threads
    )
    grid, _ = chord_grid(cover.free, cells, gaps + margin)
    grid.penalties[grid.label_start[:-1]] = 0.0
    return grid


@kernel
def raised(corner: Floats, top: Floats, step: float) -> Floats:
    """Each log-odds an angle `step` higher, or at the top if that is near."""
    higher = top.copy()
    for i in range(len(corner)):
        target = angle(corner[i]) + step
        if target + step / 3 < angle(top[i]):
            higher[i] = min(max(from_angle(target), corner[i]), top[i])
    return higher


@kernel
def _graded(corner: Floats, top: Floats, step: float) -> Cells:
    """Cells that widen away from both ends, as the top is usually a well too."""
    count, widest = 0, 0.95 * math.sqrt(step)
    variable, low, high = np.empty(0, np.int64), np.empty(0), np.empty(0)
    for counting in (True, False):
        if not counting:
            variable, low, high = np.empty(count, np.int64), np.empty(count), np.empty(count)
        count = 0
        for i in range(len(corner)):
            a, first, last = corner[i], angle(corner[i]), angle(top[i])
            at, is_last = first, False
            while not is_last:
                size = min(
                    0.5 * step + 0.6 * (at - first), max(1.5 * step, (last - at) / 2), widest
                )
                at, is_last = at + size, at + 1.33 * size >= last
                if not counting:
                    b = top[i] if is_last else min(max(from_angle(at), a), top[i])
                    variable[count], low[count], high[count], a = i, a, b, b
                count += 1
    return Cells(variable, low, high)
