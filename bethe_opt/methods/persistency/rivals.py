"""Cheap cuts that show where a corner will fail. They prove nothing.

Labels that beat the corner on some of a grid's points would beat it on all of them.
"""

import numpy as np

from bethe_opt.base.arrays import Bools, Ints, owners, starts
from bethe_opt.energy.backend import Start
from bethe_opt.mesh.grid import Grid
from bethe_opt.mesh.tabulate import shape_of, tabulate
from bethe_opt.methods.common.solver import Solver
from bethe_opt.methods.persistency.step import CornerTest
from bethe_opt.model.network import Network

_WORTH_TRYING = 1e5
"""In entries of the whole grid's tables."""
_STRIDE, _HOPS = 3, 3
_FEW = 0.005
"""A rival that moves no more than this share of the variables is left for the whole cut to find."""


def cheap_rival(
    test: CornerTest, changed: Bools | None, solver: Solver
) -> tuple[Grid, Ints | None]:
    """Try the grid's two ends, and then a part of it. After a cut on the whole grid, that part is the
    surroundings of the variables whose corners have `changed`. Gives the whole grid if none fails."""
    cover, grid = test.cover.network, test.grid
    if (entries := shape_of(cover, grid.labels).entries) < _WORTH_TRYING:
        return grid, None
    variable = owners(grid.label_start)
    label = np.arange(len(variable)) - grid.label_start[variable]
    is_end = (label == 0) | (label == grid.labels[variable] - 1)
    few = _FEW * int((grid.labels > 1).sum())
    parts = [(is_end, few), (is_end | (label % _STRIDE == 0), few)]
    if changed is not None:
        near = (label == 0) | _surroundings(cover, changed)[variable]
        if shape_of(cover, np.bincount(variable[near])).entries < entries / 4:
            parts = [(near, 0.0)]
    for kept, ignored in parts:
        reach, start = (
            (grid.reach_low[kept], grid.reach_high[kept]),
            starts(np.bincount(variable[kept])),
        )
        part = Grid(start, grid.points[kept], *reach, grid.penalties[kept], slack=0.0)
        solver.admit(shape_of(cover, part.labels))
        energy = tabulate(cover, part, solver.stop, threads=test.threads)
        labels = solver(energy, test.margin / 4, Start()).answer.labels
        if labels is not None and np.count_nonzero(labels) > ignored:
            return part, labels
    return grid, None


def _surroundings(network: Network, members: Bools) -> Bools:
    near, edges = members.copy(), network.edges[network.inner]
    for _ in range(_HOPS):
        near[edges[near[edges].any(axis=1)]] = True
    return near
