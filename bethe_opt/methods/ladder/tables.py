"""Submodular tangent tables for attractive networks. docs/theory/large-models.md has the proof.

Every variable takes its points from one ladder, so the crease of a strong edge runs between
triangles, and a triangle's plane depends on the edge only through W. An edge's term is concave in W,
so planes are computed at a few values of W and mixed. Entries are then lowered until the table is
submodular, which lets a minimum cut solve the mesh.
"""

import math
from functools import partial

import numpy as np

from bethe_opt.base.arrays import Bools, Floats, Ints, owners, starts
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import charge
from bethe_opt.energy.energy import Energy
from bethe_opt.mesh.cells import Cells
from bethe_opt.mesh.chord import chord_grid
from bethe_opt.mesh.tangent import concave_shares, plane
from bethe_opt.methods.common.mesh_step import Relaxation, covering
from bethe_opt.model.box import Box
from bethe_opt.model.edge import cavity
from bethe_opt.model.network import Network
from bethe_opt.model.variable import angle, entropy, from_angle, softplus, states
from bethe_opt.proof.step import Domain, Unsound, Witness

_KNOTS = 48
_ENTRIES_PER_CALL = 2_000_000


def ladder(steps: int) -> Floats:
    """Log-odds from -inf to inf, with `steps` cells and a sliver on each side of q = 1/2.

    The cells narrow towards the ends, where most variables of a deep well lie.
    """
    shares = np.concatenate(([0.25], np.arange(1, steps) ** 1.4)) / steps**1.4
    below = 2 * np.log(np.tan(shares * math.pi / 4))
    return np.concatenate(([-np.inf], below, [0.0], -below[::-1], [np.inf]))


def rungs_of(rungs: Floats, box: Box, free: int) -> tuple[Ints, Ints]:
    """The first of the ladder's cells that each free variable needs, and how many."""
    first = np.searchsorted(rungs, box.low[:free], "right") - 1
    return first, np.maximum(np.searchsorted(rungs, box.high[:free]) - first, 1)


def ladder_relaxation(domain: Domain, rungs: Floats, stop: Stop) -> Relaxation:
    network, box = domain.network, domain.box
    if not network.is_attractive:
        raise Unsound("a ladder needs an attractive network")
    free, inner = network.free, network.inner
    first, counts = rungs_of(rungs, box, free)
    variable = owners(cell_start := starts(counts))
    rung = np.arange(len(variable)) + (first - cell_start[:-1])[variable]
    low = np.where(rung == 0, np.minimum(box.low[variable], rungs[1] - 1), rungs[rung])
    top = np.maximum(box.high[variable], rungs[-2] + 1)
    cells = Cells(variable, low, np.where(rung == len(rungs) - 2, top, rungs[rung + 1]))
    grid, ends = chord_grid(free, cells, np.zeros(len(variable)))

    edges, weights = network.edges[inner], network.weights[inner]
    knots = -4 * np.log(np.linspace(1, 0, _KNOTS, endpoint=False))
    knots = np.append(knots, max(weights.max(initial=0.0), knots[-1]) + 1)
    shares = concave_shares(knots)
    taken = np.bincount(edges.ravel(), np.repeat(np.interp(weights, knots, shares), 2), free)
    excess = taken.astype(np.float64) - 1
    unary, on = _unary(network, rungs, first, grid.label_start, grid.points, excess)

    table_start = starts(grid.labels[edges[:, 0]] * grid.labels[edges[:, 1]])
    tables, size = np.full(table_start[-1], np.inf), (len(knots), len(rungs), len(rungs))
    planes, known, edge = np.empty((*size, 2, 3)), np.zeros(size, np.bool_), 0
    charge(1e6 + 25 * len(tables) + 400 * len(unary))
    while edge < len(edges):
        stop._check()
        edge = _tables(
            tables, table_start, edge, edges, weights, first, grid.label_start, on, rungs,
            knots, shares, planes, known,
        )  # fmt: skip
    energy = Energy._packed(grid.label_start, unary, edges, tables, 0.0, grid.positions)
    cells, touches = covering(domain, cells), partial(_witness, rungs, rung, knots, known)
    rounding = 2 * network.allowance()
    return Relaxation(domain, "ladder", grid, energy, rounding, cells, ends, planes=touches)


def _witness(rungs: Floats, rung: Ints, knots: Floats, known: Bools) -> Witness:
    planes = np.flatnonzero(known[:, :-1, :-1])
    return {
        "rungs": rung,
        "middles": np.array([_middle(rungs, k) for k in range(len(rungs) - 1)]),
        "knots": knots,
        "planes": planes,
        "cavities": _cavities(rungs, knots, planes),
    }


@kernel
def _cavities(rungs: Floats, knots: Floats, planes: Ints) -> Floats:
    cavities, cells = np.empty((len(planes), 2, 2)), len(rungs) - 1
    for k, key in enumerate(planes):
        w = knots[key // cells**2]
        for half in range(2):
            z_i, z_j = _touching(w, rungs, key // cells % cells, key % cells, half)
            cavities[k, half, 0], cavities[k, half, 1] = cavity(w, z_i, z_j), cavity(w, z_j, z_i)
    return cavities


@kernel
def _middle(rungs: Floats, rung: int) -> float:
    return from_angle((angle(rungs[rung]) + angle(rungs[rung + 1])) / 2)


@kernel
def _unary(
    network: Network, rungs: Floats, first: Ints, label_start: Ints, points: Floats, excess: Floats
) -> tuple[Floats, Floats]:
    """Costs for -theta q + excess H + the edges to fixed variables; and q at each point.

    What is convex lies above its tangent in the middle of a cell, and what is concave above its chord.
    """
    free = len(network.theta)
    costs, on, height = np.full(len(points), np.inf), np.empty(len(points)), np.empty(len(points))
    for k in range(len(points)):
        on[k], height[k] = states(points[k])[1], entropy(points[k])
    for i in range(free):
        convex, concave = max(-excess[i], 0.0), max(excess[i], 0.0)
        for k in range(label_start[i], label_start[i + 1] - 1):
            z = _middle(rungs, first[i] + k - label_start[i])
            constant, slope = -convex * softplus(z), convex * z - network.theta[i]
            for arc in range(network.start[i], network.start[i + 1]):
                if network.neighbour[arc] >= free:
                    pin = network.fixed[network.neighbour[arc] - free]
                    at_zero, along, across = plane(network.coupling[arc], 0.0, z, pin)
                    constant, slope = constant + at_zero + across * states(pin)[1], slope + along
            for end in (k, k + 1):
                cost = constant + slope * on[end] + concave * height[end]
                costs[end] = min(costs[end], cost - ROUNDING * abs(z))
    return costs, on


@kernel
def _touching(w: float, rungs: Floats, a: int, b: int, half: int) -> tuple[float, float]:
    """Where the plane of a triangle of cells a and b touches. Any choice is valid.

    In the triangle with `half` set, q_i is further up its cell than q_j.
    """
    if a == b and (a == 0 or a == len(rungs) - 2):  # Most edges end here, so next to none is lost.
        z = math.copysign(max(w + 1.5, 2 - rungs[1]), a - 0.5)
        return z, z
    i0, i1, j0, j1 = angle(rungs[a]), angle(rungs[a + 1]), angle(rungs[b]), angle(rungs[b + 1])
    # The slope across the crease is about asinh(distance / crease). Take the triangle's mean.
    apex = i1 - j0 if half else i0 - j1
    least, most = min(i0 - j0, i1 - j1, apex), max(i0 - j0, i1 - j1, apex)
    # A strong edge needs a steeper plane than its crease gives, or a wall would spread for nothing.
    crease = max(2 * math.exp(-w / 2), 0.45 * min(w / 20, 1.0) ** 2 * (most - least))
    across = crease * math.sinh((math.asinh(least / crease) + math.asinh(most / crease)) / 2)
    # That matters only as far as the two ends are correlated.
    apart = max(rungs[a] - rungs[b + 1], rungs[b] - rungs[a + 1], 0.0)
    correlation = min(1.5 * math.tanh(w / 4), math.exp(-apart / 4))
    shift = correlation * (across - (i0 + i1 - j0 - j1) / 2) / 2
    return (
        from_angle((i0 + i1) / 2 + min(max(shift, 0.45 * (i0 - i1)), 0.45 * (i1 - i0))),
        from_angle((j0 + j1) / 2 - min(max(shift, 0.45 * (j0 - j1)), 0.45 * (j1 - j0))),
    )


@kernel
def _tables(
    tables: Floats,
    table_start: Ints,
    edge: int,
    edges: Ints,
    weights: Floats,
    first: Ints,
    label_start: Ints,
    on: Floats,
    rungs: Floats,
    knots: Floats,
    shares: Floats,
    planes: Floats,
    known: Bools,
) -> int:
    """Fill in some tables from an edge on, and say where to resume. `planes` is a cache."""
    enough = table_start[edge] + _ENTRIES_PER_CALL
    while edge < len(edges) and table_start[edge] < enough:
        i, j, origin, knot = edges[edge, 0], edges[edge, 1], table_start[edge], 0
        while knots[knot + 1] <= weights[edge]:
            knot += 1
        t = (weights[edge] - knots[knot]) / (knots[knot + 1] - knots[knot])
        rows, columns = label_start[i + 1] - label_start[i], label_start[j + 1] - label_start[j]
        for row in range(rows - 1):
            for column in range(columns - 1):
                a, b = first[i] + row, first[j] + column
                for k in (knot, knot + 1):
                    if not known[k, a, b]:
                        for half in range(2):
                            z_i, z_j = _touching(knots[k], rungs, a, b, half)
                            found = plane(knots[k], shares[k], z_i, z_j)
                            for term in range(3):
                                planes[k, a, b, half, term] = found[term]
                        known[k, a, b] = True
                for half in range(2):
                    c = (1 - t) * planes[knot, a, b, half, 0] + t * planes[knot + 1, a, b, half, 0]
                    u = (1 - t) * planes[knot, a, b, half, 1] + t * planes[knot + 1, a, b, half, 1]
                    v = (1 - t) * planes[knot, a, b, half, 2] + t * planes[knot + 1, a, b, half, 2]
                    for up, right in ((0, 0), (1, 1), (half, 1 - half)):
                        x, y = label_start[i] + row + up, label_start[j] + column + right
                        at = origin + (row + up) * columns + column + right
                        cost = c + u * on[x] + v * on[y]
                        tables[at] = min(tables[at], cost)
        for row in range(1, rows):
            for at in range(origin + row * columns + 1, origin + (row + 1) * columns):
                level = tables[at - 1] + tables[at - columns] - tables[at - columns - 1]
                tables[at] = min(tables[at], level)
        edge += 1
    return edge
