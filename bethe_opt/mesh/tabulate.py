"""F on a grid, as a discrete energy."""

import math

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, starts
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import add
from bethe_opt.base.stop import Stop
from bethe_opt.base.threads import in_strips
from bethe_opt.base.work import charge
from bethe_opt.energy.energy import Energy, Shape
from bethe_opt.mesh.grid import Grid
from bethe_opt.model.edge import BATCH, pair_energies, pair_energy
from bethe_opt.model.network import Network
from bethe_opt.model.variable import entropy, states

_ENTRIES_PER_CALL = 2_000_000


def shape_of(network: Network, labels: Ints) -> Shape:
    """The shape of the energy of a grid with so many points for each free variable."""
    return Shape(labels, network.edges[network.inner], submodular=network.is_attractive)


def tabulate(
    network: Network, grid: Grid, stop: Stop, constant: float = 0.0, threads: int = 1
) -> Energy:
    """F less the grid's penalties. Edges to fixed variables fold into the unary costs."""
    inner = network.inner
    edges, weights = network.edges[inner], network.weights[inner]
    unary, facts = unary_costs(network, grid.label_start, grid.points, grid.penalties)
    labels = grid.labels
    table_start = starts(labels[edges[:, 0]] * labels[edges[:, 1]])
    tables = np.empty(table_start[-1])
    charge(1e5 + 25 * len(tables) + 150 * len(unary) + 50 * len(network.neighbour))

    def fill(edge: int, last: int) -> None:
        strip, row, filled = tables[table_start[edge] : table_start[last]], 0, 0
        while filled < len(strip):
            stop._check()
            edge, row, filled = _fill(
                strip, edges, weights, grid.label_start, facts, edge, row, filled
            )

    in_strips(fill, table_start, 25, threads)
    return Energy._packed(grid.label_start, unary, edges, tables, constant, grid.positions)


@kernel
def unary_costs(
    network: Network, label_start: Ints, points: Floats, penalties: Floats
) -> tuple[Floats, Floats]:
    """The unary costs, and each point's 1 - q, q and H."""
    unary, facts = np.empty(len(points)), np.empty((3, len(points)))
    free = len(network.theta)
    for i in range(free):
        for k in range(label_start[i], label_start[i + 1]):
            off, on = states(points[k])
            h = entropy(points[k])
            facts[0, k], facts[1, k], facts[2, k] = off, on, h
            total, lost = -network.theta[i] * on - h, -penalties[k]
            for arc in range(network.start[i], network.start[i + 1]):
                if network.neighbour[arc] >= free:
                    w, pin = network.coupling[arc], network.fixed[network.neighbour[arc] - free]
                    pin_off, pin_on = states(pin)
                    pair = pair_energy(w, math.exp(-abs(w)), off, on, pin_off, pin_on)
                    total, lost = add(total, lost, pair + h + entropy(pin))
            unary[k] = total + lost
    return unary, facts


@kernel
def _fill(
    tables: Floats,
    edges: Ints,
    weights: Floats,
    label_start: Ints,
    facts: Floats,
    edge: int,
    row: int,
    filled: int,
) -> tuple[int, int, int]:
    """Go on filling the tables from a row of an edge, and say where to resume.

    Rows are short, so entries are gathered across them and computed in batches.
    """
    off, on, h = facts[0], facts[1], facts[2]
    enough = min(len(tables), filled + _ENTRIES_PER_CALL)
    batch = np.empty((7, BATCH))
    done, column = filled, 0
    while done < enough or column:
        count = 0
        while count < BATCH and (done + count < enough or column):
            i, j, w = edges[edge, 0], edges[edge, 1], weights[edge]
            a, first = label_start[i] + row, label_start[j]
            columns = label_start[j + 1] - first
            if row == 0 or count == 0:
                damped = math.exp(-abs(w))
            run = min(columns - column, BATCH - count)
            for step in range(run):
                k, b = np.uint64(count + step), np.uint64(first + column + step)
                batch[0, k], batch[1, k], batch[2, k], batch[3, k] = w, damped, off[a], on[a]
                batch[4, k], batch[5, k], batch[6, k] = off[b], on[b], h[a] + h[b]
            count, column = count + run, (column + run) % columns
            if not column:
                edge, row = (edge, row + 1) if a + 1 < label_start[i + 1] else (edge + 1, 0)
        pair_energies(batch, tables[done : done + count])
        done += count
    return edge, row, done
