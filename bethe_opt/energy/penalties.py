"""Penalties that were multiplied out, as in a QUBO, put back on the pairs that they forbid.

M (1 - x)(1 - y) is stored as M - M x - M y + M x y, in which no entry alone is beyond paying. Dual
ascent on the heavy edges finds messages that undo this. Moving costs along any messages changes no
labelling's energy, provided that every sum is exact.
"""

import functools
import math

import numpy as np

from bethe_opt.base.arrays import best_states, owners, starts
from bethe_opt.base.rounding import EXACT
from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Start
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.registry import load_backend
from bethe_opt.energy.scaling import is_exact_difference

_LARGE = 1e4
"""Smaller costs lose nothing that matters to rounding."""
_MOST_ENTRIES, _EFFORT = 200_000, 5e7


@functools.lru_cache(maxsize=1)
def gathered(energy: Energy) -> Energy:
    """An energy that is the same for every labelling; the very same one if none better is found."""
    tables, at = energy.table_costs, energy.table_start
    if not (0 < len(tables) <= _MOST_ENTRIES and energy.shape.finite):
        return energy
    spread = np.maximum.reduceat(tables, at[:-1]) - np.minimum.reduceat(tables, at[:-1])
    if spread.max() < _LARGE:
        return energy
    heavy, edge = spread >= spread.max() / 1e3, owners(at)
    core = Energy._packed(
        energy.label_start, energy.unary_costs, energy.edges[heavy], tables[heavy[edge]]
    )
    start = Start(effort=_EFFORT, wants_dual=True)
    dual = load_backend("mplp:triangles=0").solve(core, gap=0.0, stop=Stop(), start=start).dual
    assert dual is not None
    # On a coarse grid the messages lose their noise, and sum exactly.
    grid = 2.0 ** max(math.frexp(spread.max())[1] - 24, 0)
    messages = np.round(dual.messages.astype(np.float64) / grid) * grid
    row = starts(energy.labels[dual.pairs].ravel())
    end = owners(row)
    label = energy.label_start[dual.pairs.ravel()][end] + np.arange(len(end)) - row[end]
    # A variable's smallest cost has the finest digits, so it sends nothing.
    silent = best_states(-np.abs(energy.unary_costs), energy.label_start)
    messages -= messages[row[:-1] + silent[dual.pairs.ravel()]][end]
    sent = np.bincount(label, messages, len(energy.unary_costs))
    got = np.zeros(len(tables))
    edge_of = {tuple(sorted(energy.edges[e].tolist())): e for e in np.flatnonzero(heavy)}
    for p, (i, j) in enumerate(dual.pairs.tolist()):
        both = np.add.outer(*np.split(messages[row[2 * p] : row[2 * p + 2]], [energy.labels[i]]))
        e = edge_of[i, j]
        got[at[e] : at[e + 1]] = (both if energy.edges[e, 0] == i else both.T).ravel()
    exact = is_exact_difference(np.append(energy.unary_costs, tables), np.append(sent, -got)).all()
    if not (exact and np.abs(messages).sum() < EXACT * grid):
        return energy
    return energy._with_costs(energy.unary_costs - sent, tables + got, energy.constant)
