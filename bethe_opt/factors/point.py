"""The lower end: a point of the local polytope in whole numbers, and its Bethe value.

Beliefs agree only to rounding, and with zeros no nearby point need exist. So they are rounded to
whole numbers, mended until they agree exactly, and only then evaluated.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import block_array, csc_array, csgraph
from scipy.special import xlogy

from bethe_opt.base.arrays import Bools, Floats, Ints, best_states, owners, starts
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import EXACT, ROUNDING
from bethe_opt.base.work import charge
from bethe_opt.factors.core import Core, Point
from bethe_opt.factors.layout import peaks

_GRAIN = 720.0
"""Masses begin as multiples of this, so that dividing by a small determinant leaves them whole."""
TOTAL = _GRAIN * 2.0**43
"""What each distribution adds up to. It is below 2^53, so that sums are exact."""
_MOST_ROWS = 4000
_NEAR = 1e-3
"""Beliefs that disagree by more than this are not worth fitting jointly."""
_NIL = 1e-7


def estimate(core: Core, point: Point) -> float:
    """The Bethe value, if the point's tables agree with its marginals."""
    return float(_terms(core, point).sum())


def total_of(core: Core, whole: Point) -> float:
    return float(whole.states[: core.layout.labels[0]].sum())


def shows_no_point(core: Core, prices: Floats) -> bool:
    """At any point, the factors pay what the variables earn. So the most of both cannot be below 0."""
    layout, paid = core.layout, np.asarray(prices @ core.margins)
    paid[core.logs == -np.inf] = -np.inf
    earned = np.bincount(core.message_states, prices).astype(float)
    most = np.append(peaks(paid, layout.table_start), peaks(-earned, layout.state_start))
    longest = core.degree.max() + core.scopes.arity.max()
    return bool(math.fsum(most) + ROUNDING * longest * np.abs(prices).sum() < 0)


def attained(core: Core, whole: Point) -> float:
    """A lower bound on log Z_B from whole masses: -inf unless they are exactly consistent."""
    masses, total = np.concatenate(whole), total_of(core, whole)
    if not (
        0 < total < EXACT
        and ((masses >= 0) & (masses == np.rint(masses))).all()
        and (np.add.reduceat(whole.states, core.layout.state_start[:-1]) == total).all()
        and not _disagreement(core, whole).any()
    ):
        return -math.inf
    terms = _terms(core, Point(whole.states / total, whole.tables / total))
    error = ROUNDING * float(np.abs(terms).sum() + 2 * core.degree.sum())
    return math.fsum(terms[terms != 0]) - error


def mend(core: Core, point: Point) -> Point:
    """Masses out of TOTAL near the point. They agree, unless no way was found.

    Each table is first fitted to the marginals alone. Those that cannot be, for their zeros, are
    fitted together with their variables' marginals.
    """
    layout, start = core.layout, core.layout.state_start
    states, tables = (_GRAIN * np.rint(mass * (TOTAL / _GRAIN)) for mass in point)
    states[start[:-1] + best_states(states, start)] += TOTAL - np.add.reduceat(states, start[:-1])
    whole, owner = Point(states, tables), owners(layout.table_start)
    row_factor = layout.factor[owners(layout.message_start)]
    is_joint, row_start = (
        np.zeros(len(core.peaks), np.bool_),
        layout.message_start[layout.slot_start],
    )
    is_near = np.abs(_disagreement(core, point)).max() < _NEAR
    while True:
        charge(40 * len(tables) + 5e5)
        unused = (states[core.message_states] == 0) @ core.margins > 0
        tables[unused] = 0.0
        residual = _disagreement(core, whole)
        is_off = np.bincount(row_factor, residual != 0) > 0
        entries = np.flatnonzero(is_off[owner] & (core.logs > -np.inf) & ~unused)
        tables[entries] = _fit(
            core.margins[:, entries], tables[entries], residual, owner[entries], row_start
        )
        is_off = np.bincount(row_factor, _disagreement(core, whole) != 0) > 0
        if not (is_near and (is_off & ~is_joint).any()):
            return whole
        is_joint |= is_off
        # A neighbour with zeros would most likely be the next to fail, so it joins if there is room.
        touched = np.bincount(layout.member, is_joint[layout.factor]) > 0
        is_beside = np.bincount(layout.factor, touched[layout.member]) > 0
        is_beside &= np.bincount(owner, (core.logs == -np.inf) & ~unused) > 0
        if (is_joint | is_beside)[row_factor].sum() <= _MOST_ROWS:
            is_joint |= is_beside
        _fit_jointly(core, whole, is_joint[row_factor], is_joint[owner] & (core.logs > -np.inf))


def _terms(core: Core, point: Point) -> Floats:
    count = np.repeat(core.degree - 1.0, core.layout.labels)
    entries = np.flatnonzero(point.tables)
    mass, q = point.tables[entries], point.states
    return np.concatenate(
        (mass * core.logs[entries], -xlogy(mass, mass), q * core.unary, count * xlogy(q, q))
    )


def _disagreement(core: Core, whole: Point) -> Floats:
    residual: Floats = whole.states[core.message_states] - core.margins @ whole.tables
    return residual


def constraints(core: Core, rows: Ints, entries: Ints) -> tuple["csc_array[np.float64]", Ints]:
    """The matrix of these rows of agreement and then of their variables' sums, and their states.

    Its columns are the entries and then those states.
    """
    states, column = np.unique(core.message_states[rows], return_inverse=True)
    _, variable = np.unique(owners(core.layout.state_start)[states], return_inverse=True)
    copies = csc_array((-np.ones(len(rows)), (np.arange(len(rows)), column)))
    sums = csc_array((np.ones(len(states)), (variable, np.arange(len(states)))))
    blocks: Any = [[core.margins[:, entries][rows], copies], [None, sums]]
    return csc_array(block_array(blocks)), states


def _fit_jointly(core: Core, whole: Point, in_rows: Bools, in_entries: Bools) -> None:
    rows, entries = np.flatnonzero(in_rows), np.flatnonzero(in_entries)
    matrix, states = constraints(core, rows, entries)
    residual = np.append(_disagreement(core, whole)[rows], np.zeros(matrix.shape[0] - len(rows)))
    charge(200 * len(entries) + 2e6)
    _, part = csgraph.connected_components(abs(matrix) @ abs(matrix).T)
    order, masses = np.argsort(part), np.concatenate((whole.tables[entries], whole.states[states]))
    block = part[matrix.indices[matrix.indptr[:-1]]].astype(np.int64)
    masses = _fit(matrix[order], masses, residual[order], block, starts(np.bincount(part)))
    whole.tables[entries], whole.states[states] = np.split(masses, [len(entries)])


def _fit(
    matrix: "csc_array[np.float64]", masses: Floats, residual: Floats, block: Ints, row_start: Ints
) -> Floats:
    """Masses, none negative, that the block-diagonal matrix takes `residual` further."""
    order = np.lexsort((-masses, block))
    column_start = starts(np.bincount(block, minlength=len(row_start) - 1))
    sparse = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data
    charge(_pivot(*sparse, masses, residual, order, column_start, row_start) + 300 * len(masses))
    return masses


@kernel
def _pivot(
    start: Ints,
    rows: Ints,
    values: Floats,
    masses: Floats,
    residual: Floats,
    order: Ints,
    column_start: Ints,
    row_start: Ints,
) -> float:
    """The criss-cross method on each block. A row's residual, or a mass that has gone negative, is
    handed to the heaviest column that can take it. A block that fails is left as it was."""
    work = 0.0
    for block in range(len(row_start) - 1):
        first, size = row_start[block], row_start[block + 1] - row_start[block]
        columns = order[column_start[block] : column_start[block + 1]]
        if size > _MOST_ROWS or not len(columns):
            continue
        inverse, basis, along = np.eye(size), np.full(size, -1), np.empty(size)
        level, new = residual[first : first + size].copy(), masses[columns]
        for _ in range(10 * size):
            p = entering = -1
            for r in range(size):
                is_wrong = level[r] < -0.25 or (basis[r] < 0 and level[r] > 0.25)
                p = r if is_wrong and (p < 0 or basis[r] < basis[p]) else p  # Bland's rule
            if p < 0:
                for r in range(size):
                    if basis[r] >= 0:
                        new[basis[r]] = level[r]
                for k, j in enumerate(columns):
                    masses[j] = abs(np.rint(new[k]))
                break
            for k, j in enumerate(columns):
                slope = 0.0
                for entry in range(start[j], start[j + 1]):
                    slope += inverse[p, rows[entry] - first] * values[entry]
                if k != basis[p] and abs(slope) > _NIL and (slope * level[p] > 0 or new[k] > 0):
                    entering, work = k, work + 5 * k + 15 * size
                    break
            if entering < 0:
                break
            j = columns[entering]
            for r in range(size):
                along[r] = 0.0
                for entry in range(start[j], start[j + 1]):
                    along[r] += inverse[r, rows[entry] - first] * values[entry]
            step = level[p] / along[p]
            for c in range(size):
                inverse[p, c] /= along[p]
            for r in range(size):
                if r != p and abs(along[r]) > _NIL:
                    level[r], work = level[r] - step * along[r], work + size / 2
                    for c in range(size):
                        inverse[r, c] -= along[r] * inverse[p, c]
            level[p], basis[p], new[entering] = new[entering] + step, entering, 0.0
    return work
