"""The search for a mesh's cuts and cavities. No choice can make its bound false.

The bound is convex in the cavities. Each factor's maximum over cells is smoothed to a p-norm, and
one variable at a time makes its factors agree on the marginal and the worth of each of its cells.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from bethe_opt.base.arrays import Floats, Ints, owners
from bethe_opt.base.kernels import kernel
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import charge
from bethe_opt.factors.core import Core
from bethe_opt.factors.layout import Layout, message_states
from bethe_opt.factors.mesh import Mesh, cell_ends, grid_of, own_terms, summed

_FURTHEST, _STEEPEST, _LONGEST = 35.0, 150.0, 4.0
"""Limits on the log-odds of a cell's end, on those of a cavity, and on one step."""
_NEGLIGIBLE = 12.0
"""A choice of cells that weighs this many nats less than the best is left out of a p-norm."""
_WORK_PER_CALL, _MOST_CHOICES = 3e7, 2**22


class _Cells(NamedTuple):
    ends: Floats
    odds: Floats
    """(2, cells): the marginal and its log-odds at the two ends."""
    terms: Floats
    """The variable's own term there."""
    reach: Floats
    """The longest step that is trusted."""
    worth: Floats
    """What the variable and its factors can have with each cell, less the best cell's."""


class Diffusion:
    def __init__(self, core: Core, ends: Floats, mesh: Mesh) -> None:
        self._core, self.mesh, self._grid = core, mesh, grid_of(core, mesh.cells)
        q, variable = cell_ends(mesh, ends), owners(self._grid.state_start)
        terms = own_terms(core, variable, q, np.zeros(q.shape))
        odds = np.clip(logit(q), -_FURTHEST, _FURTHEST)
        self._cells = _Cells(q, odds, terms, np.ones(len(variable)), np.zeros(len(variable)))
        self._weight, self._order = np.exp(mesh.cavity), np.arange(core.n)
        self.work = diffusion_work(core, mesh.cells)

    def sweep(self, squarings: int, stop: Stop) -> None:
        """With p = 2^squarings. Sweeps go forwards and backwards in turn."""
        core, self._order = self._core, self._order[::-1].copy()
        for part in np.array_split(self._order, math.ceil(self.work / _WORK_PER_CALL)):
            if stop():
                return
            charge(self.work * len(part) / core.n)
            cavities = self.mesh.cavity, self._weight
            _sweep(core.layout, self._grid, core.soft, self._cells, *cavities, part, squarings)

    def refined(self, ends: Floats, cells: Ints, slack: float) -> "Diffusion":
        """A chord is off by the square of its cell's angle, which may be as much as the cell is
        worth less than the best, plus the slack. New cells take their cavities from the old."""
        old, grid = self._grid, grid_of(self._core, cells)
        low, high = np.arcsin(np.sqrt(self._cells.ends))
        live = np.arcsin(np.sqrt(ends[:, 1::2]))[:, owners(old.state_start)]
        low, high = np.clip((low, high), *live)
        needs = (high - low + 1e-9) / np.sqrt(slack - self._cells.worth)
        total = np.append(0.0, np.cumsum(needs))
        marks = np.interp(np.arange(grid.state_start[-1]), grid.state_start, total[old.state_start])
        cell = np.searchsorted(total, marks, side="right") - 1
        angles = low[cell] + (high - low)[cell] * (marks - total[cell]) / needs[cell]
        cuts = np.delete(np.sin(angles) ** 2, grid.state_start[:-1])

        middles = (marks + np.append(marks[1:], total[-1])) / 2
        place = np.interp(middles, total[:-1] + needs / 2, np.arange(len(needs)))
        place = place[message_states(grid)]
        slot = owners(grid.message_start)
        place = np.clip(
            place - old.state_start[grid.member[slot]], 0, old.labels[grid.member[slot]] - 1
        )
        place += old.message_start[slot]
        cavity = [np.interp(place, np.arange(len(logs)), logs) for logs in self.mesh.cavity]
        return Diffusion(self._core, ends, Mesh(cells, cuts, np.minimum(cavity, 0.0)))


def one_cell(core: Core, ends: Floats, cavity: Floats) -> Diffusion:
    logs = np.clip(cavity, -10.0, 0.0).reshape(-1, 2).T.copy()
    return Diffusion(core, ends, Mesh(np.ones(core.n, np.int64), np.empty(0), logs))


def cell_counts(core: Core, ends: Floats, size: float) -> Ints:
    """A variable that is wide open has `size` cells if its factors are on three variables. With k
    cells, its error goes as 1 / k^2 and the work of a factor on r variables as k^r."""
    layout, widest = core.layout, np.zeros(core.n)
    np.maximum.at(widest, layout.member, np.diff(layout.slot_start)[layout.factor])
    angles = np.ptp(np.arcsin(np.sqrt(ends[:, 1::2])), axis=0)
    cells = size ** (5 / (widest + 2)) * np.sqrt(angles / max(angles.max(), 1e-300))
    return np.asarray(np.maximum(np.rint(cells), 1), np.int64)


def diffusion_work(core: Core, cells: Ints) -> float:
    """Of one sweep. It is infinite if one factor alone would take too much memory."""
    layout = core.layout
    choices = np.multiply.reduceat(np.maximum(cells[layout.member], 2.0), layout.slot_start[:-1])
    if choices.max() > _MOST_CHOICES:
        return math.inf
    entries = 3 * choices + 2 * np.diff(layout.table_start)
    return float((entries[layout.factor] + 250 * cells[layout.member] + 500).sum())


@kernel(fastmath=True)
def _norm(message: Floats, odds: float, squarings: int, sums: Floats) -> tuple[float, float, float]:
    """The log of the p-norm, over the other variables' cells, of the factor's sum at this cavity;
    the log-odds of the marginal that it gives; and their slope."""
    ratio, power, top = math.exp(odds), 2.0**squarings, 1e-300
    for c in range(message.shape[1]):
        sums[c] = message[0, c] + ratio * message[1, c]
        top = max(top, sums[c])
    least, total, off, on, both = top * math.exp(-_NEGLIGIBLE / power), 1e-300, 1e-300, 1e-300, 0.0
    for c in range(message.shape[1]):
        if sums[c] > least:
            share, q = sums[c] / top, ratio * message[1, c] / sums[c]
            for _ in range(squarings):
                share *= share
            rest = share * message[0, c] / sums[c]
            total, off, on, both = total + share, off + rest, on + share * q, both + rest * q
    within = min(both / off * total / on, 1.0)
    return (
        math.log(top) + math.log(total) / power,
        math.log(on / off),
        within + power * (1 - within),
    )


@kernel
def _sweep(
    layout: Layout,
    grid: Layout,
    soft: Floats,
    cells: _Cells,
    cavity: Floats,
    weight: Floats,
    variables: Ints,
    squarings: int,
) -> None:
    for i in variables:
        slots = layout.around[layout.around_start[i] : layout.around_start[i + 1]]
        messages = [summed(layout, grid, soft, weight, layout.factor[slot], slot) for slot in slots]
        first, count, degree = grid.state_start[i], grid.labels[i], len(slots)
        sums, best = np.empty(max([message.shape[1] for message in messages])), -np.inf
        odds, norms, found = (
            np.empty((count, degree)),
            np.empty((count, degree)),
            np.empty((4, degree)),
        )
        for k in range(count):
            for a, slot in enumerate(slots):
                at = grid.message_start[slot] + k
                odds[k, a] = cavity[1, at] - cavity[0, at]
            _step(messages, cells, first + k, odds[k], norms[k], squarings, sums, found)
            best = max(best, cells.worth[first + k])
        for k in range(count):
            cells.worth[first + k] -= best
        for a, slot in enumerate(slots):
            begin, top = grid.message_start[slot], -np.inf
            for k in range(count):
                norms[k, a] -= cells.worth[first + k] / degree
                top = max(top, max(odds[k, a], 0.0) - norms[k, a])
            for k in range(count):
                for s in range(2):
                    cavity[s, begin + k] = s * odds[k, a] - norms[k, a] - top
                    weight[s, begin + k] = math.exp(cavity[s, begin + k])


@kernel(inline="always")
def _own(cells: _Cells, k: int, odds: float) -> float:
    low, high = cells.terms[0, k], cells.terms[1, k]
    return float(max(low - odds * cells.ends[0, k], high - odds * cells.ends[1, k]))


@kernel(inline="always")
def _step(
    messages: list[Floats],
    cells: _Cells,
    k: int,
    odds: Floats,
    norms: Floats,
    squarings: int,
    sums: Floats,
    found: Floats,
) -> None:
    """Newton's step on one cell's cavities, which is kept if it lowers the cell's worth."""
    given = pull = give = before = longest = 0.0
    for a, message in enumerate(messages):
        norms[a], found[0, a], found[1, a] = _norm(message, odds[a], squarings, sums)
        pull, give = pull + found[0, a] / found[1, a], give + 1 / found[1, a]
        given, before = given + odds[a], before + norms[a]
    before += _own(cells, k, given)
    width = max(cells.ends[1, k] - cells.ends[0, k], 1e-300)
    slope = (cells.terms[1, k] - cells.terms[0, k]) / width
    agreed = min(max((slope - given + pull) / give, cells.odds[0, k]), cells.odds[1, k])
    for a in range(len(odds)):
        found[2, a] = (agreed - found[0, a]) / found[1, a]
        longest = max(longest, abs(found[2, a]))
    length, given, after = min(longest, cells.reach[k]), 0.0, 0.0
    for a, message in enumerate(messages):
        moved = odds[a] + found[2, a] * length / max(longest, 1e-300)
        found[2, a] = min(max(moved, -_STEEPEST), _STEEPEST)
        found[3, a] = _norm(message, found[2, a], squarings, sums)[0]
        given, after = given + found[2, a], after + found[3, a]
    after += _own(cells, k, given)
    if after <= before + 1e-13:
        cells.worth[k], cells.reach[k] = after, min(max(cells.reach[k], 2 * length), _LONGEST)
        for a in range(len(odds)):
            odds[a], norms[a] = found[2, a], found[3, a]
    else:
        cells.worth[k], cells.reach[k] = before, max(length / 3, 1e-6)
