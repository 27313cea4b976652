"""An upper bound for binary variables, from cavities that differ from one cell to the next.

In a cell, a variable's convex term is below its chord. Each factor takes the cells that suit it
best, and so does each variable. Any cuts and cavities give a true bound.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from bethe_opt.base.arrays import Floats, Ints, owners, starts
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.work import charge
from bethe_opt.factors.core import Core
from bethe_opt.factors.layout import Layout, layout_of, message_states, peaks


class Mesh(NamedTuple):
    cells: Ints
    """How many each variable has."""
    cuts: Floats
    """The marginal of state 1 where each cell meets its variable's next."""
    cavity: Floats
    """(2, each slot's cells): the log weights of the two states."""


def grid_of(core: Core, cells: Ints) -> Layout:
    """The same graph, with cells for states."""
    return layout_of(cells, np.diff(core.layout.slot_start), core.layout.member)


def cell_ends(mesh: Mesh, ends: Floats) -> Floats:
    """(2, cells). A variable's cells run from one end of its interval to the other."""
    start, (low, high) = starts(mesh.cells - 1), ends[:, 1::2]
    both = np.insert(mesh.cuts, start[:-1], low), np.insert(mesh.cuts, start[1:], high)
    return np.asarray(np.clip(both, *np.repeat([low, high], mesh.cells, axis=1)))


def own_terms(core: Core, variable: Ints, q: Floats, gain: Floats) -> Floats:
    """The variables' terms where state 1 has the marginal q, with these added to their weights."""
    off, on = core.unary.reshape(-1, 2)[variable].T + gain
    terms: Floats = off * (1 - q) + on * q - (core.degree[variable] - 1) * (entr(q) + entr(1 - q))
    return terms


def mesh_bound(core: Core, ends: Floats, mesh: Mesh) -> float:
    if not (mesh.cavity <= 0).all():
        return math.inf
    grid = grid_of(core, mesh.cells)
    charge(3e5 + 3 * grid.table_start[-1] + 100 * grid.message_start[-1])
    given = np.array([np.bincount(message_states(grid), logs) for logs in mesh.cavity], float)
    variable = owners(grid.state_start)
    terms = own_terms(core, variable, cell_ends(mesh, ends), -given).max(axis=0)
    size = core.degree[variable] + np.abs(core.unary).reshape(-1, 2).sum(axis=1)[variable]
    terms += ROUNDING * (size - core.degree[variable] * given.sum(axis=0))
    sums = _greatest_sums(core.layout, grid, core.soft, np.exp(mesh.cavity))
    parts = np.concatenate((peaks(terms, grid.state_start), np.log(sums), core.peaks))
    value = math.fsum(parts) + ROUNDING * float(np.abs(parts).sum() + len(grid.member))
    return math.inf if math.isnan(value) else value


@kernel
def summed(layout: Layout, grid: Layout, soft: Floats, weight: Floats, a: int, kept: int) -> Floats:
    """The table, summed against the cavities of all its slots but one, for each choice of their
    cells. There is a row for each state of the kept slot, or one row if that is -1."""
    sums, rows = soft[layout.table_start[a] : layout.table_start[a + 1]].copy(), 1
    for slot in range(layout.slot_start[a], layout.slot_start[a + 1]):
        if slot == kept:
            rows = 2
            continue
        first, cells = grid.message_start[slot], grid.labels[grid.member[slot]]
        half, new = len(sums) // (2 * rows), np.empty(len(sums) // 2 * cells)
        for row in range(rows):
            for j in range(half):
                off, on = sums[2 * row * half + j], sums[(2 * row + 1) * half + j]
                for k in range(cells):
                    at, cell = np.uint64((row * half + j) * cells + k), np.uint64(first + k)
                    new[at] = off * weight[0, cell] + on * weight[1, cell]
        sums = new
    return sums.reshape(rows, -1)


@kernel
def _greatest_sums(layout: Layout, grid: Layout, soft: Floats, weight: Floats) -> Floats:
    """Beside the least of them, underflow is less than rounding."""
    greatest = np.full(len(layout.slot_start) - 1, 1e-200)
    for a in range(len(greatest)):
        for total in summed(layout, grid, soft, weight, a, -1)[0]:
            greatest[a] = max(greatest[a], total)
    return greatest
