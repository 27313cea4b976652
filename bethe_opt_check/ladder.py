"""The ladder, a mesh whose edges share their tangent planes."""

import numpy as np

from bethe_opt_check.container import Record, require
from bethe_opt_check.dual import Energy, table_sizes
from bethe_opt_check.formulas import concave_share, guess_cavities, plane, softplus
from bethe_opt_check.interval import Array, Interval, down, up
from bethe_opt_check.mesh import Mesh, add_to, inferred
from bethe_opt_check.problem import BLOCK, Inference, Problem, blocks, starts
from bethe_opt_check.work import spend


def ladder_mesh(problem: Problem, step: Record) -> Inference:
    mesh = Mesh(problem, step)
    return inferred(mesh, _energy(mesh, step), step)


def _energy(mesh: Mesh, step: Record) -> Energy:
    problem, knots, middles = mesh.problem, step.floats("knots", None), step.floats("middles", None)
    edges, w = problem.edges[mesh.inner], problem.weights[mesh.inner]
    rungs = step.ints("rungs", len(mesh.ends), below=len(middles))
    require(len(knots) > 1 and (np.diff(knots) > 0).all(), "the knots are not in order")
    require((knots[0] <= w) & (w < knots[-1]), "a coupling is outside the knots")
    knot = np.searchsorted(knots, w, "right") - 1
    # Once rounded like this, the two weights sum to exactly 1.
    near = 1 - np.clip((w - knots[knot]) / np.diff(knots)[knot], 0.0, 1.0)

    def mixed(values: Array) -> Interval:
        mixture: Interval = Interval(values[knot]) * near + Interval(values[knot + 1]) * (1 - near)
        return mixture

    concave = concave_share(knots)
    taken = Interval(np.repeat(mixed(concave).lo, 2)).sums(edges, problem.free)
    unary = _unary(mesh, (taken - 1).lo, middles[rungs])
    index, planes = _planes(
        knots, concave, len(middles), float(np.max(mesh.q.hi - mesh.q.lo, initial=0)), step
    )
    tables = _tables(mesh, rungs, knot, near, index, planes)
    # The mixture's coupling is not quite W, and g moves by at most half as much as W does.
    errors = np.repeat(abs(mixed(knots) - w).hi, table_sizes(mesh.labels, edges))
    return Energy(mesh.labels, unary, edges, down(tables - errors))


def _unary(mesh: Mesh, excess: Array, middles: Array) -> Array:
    """Costs for -theta q + excess H and the edges to pins. In each cell, what is convex is above its
    tangent at the middle, and what is concave is above its chord."""
    problem, variable = mesh.problem, mesh.cells.variable
    convex = np.maximum(-excess, 0.0)[variable]
    constant = (-softplus(middles) * convex).lo
    slope = (Interval(middles) * convex - problem.theta[variable]).lo
    outer = np.flatnonzero(~mesh.inner)
    outer = outer[np.argsort(problem.edges[outer, 0], kind="stable")]
    first_cell, counts = starts(mesh.counts), mesh.counts[problem.edges[outer, 0]]
    spend(3 * counts.sum(dtype=float))
    for _, e, k in blocks(counts):
        (i, j), w = problem.edges[outer[e]].T, problem.weights[outer[e]]
        cell, pin = first_cell[i] + k, mesh.first[j]
        y = guess_cavities(w, middles[cell], mesh.z[pin])
        level, along, across = plane(Interval(w), *y, Interval(1.0), Interval(0.0))
        add_to(constant, cell, (level + across * mesh.q[pin] + mesh.h[pin]).lo, -1)
        add_to(slope, cell, along.lo, -1)
    ends, costs = mesh.ends.T, np.full(len(mesh.owner), np.inf)
    heights = mesh.q[ends] * slope + constant + mesh.h[ends] * np.maximum(excess, 0.0)[variable]
    np.minimum.at(costs, ends.ravel(), heights.lo.ravel())
    return costs


def _planes(
    knots: Array, concave: Array, rungs: int, error: float, step: Record
) -> tuple[Array, Array]:
    """Each key's row, or -1; and the rows, with a constant and two slopes for each triangle.

    The constants are lowered by more than `_tables` can err, if its q are within `error`: each term
    of a height there is rounded at most five times.
    """
    spend(float(len(knots)) * rungs**2 / 16)
    keys = step.ints("planes", None, below=len(knots) * rungs**2)
    cavities, knot = step.floats("cavities", len(keys), 2, 2), keys // max(rungs, 1) ** 2
    spend(6.0 * len(keys))
    index, planes = np.full((len(knots), rungs, rungs), -1), np.empty((len(keys), 2, 3))
    index.flat[keys] = np.arange(len(keys))
    for first in range(0, len(keys), BLOCK // 2):
        block = slice(first, first + BLOCK // 2)
        w, share = Interval(knots[knot[block], None]), 1 - Interval(concave[knot[block], None])
        terms = plane(w, cavities[block, :, 0], cavities[block, :, 1], share, share)
        planes[block] = np.stack([term.lo for term in terms], axis=-1)
    planes[..., 0] = down(planes[..., 0] - up((error + 2.0**-50) * (1 + abs(planes).sum(axis=-1))))
    return index, planes


def _tables(
    mesh: Mesh, rungs: Array, knot: Array, near: Array, index: Array, planes: Array
) -> Array:
    """Each entry is the least mixed plane of the triangles that have it as a corner."""
    edges, first_cell = mesh.problem.edges[mesh.inner], starts(mesh.counts)
    at, sizes = starts(table_sizes(mesh.labels, edges)), table_sizes(mesh.counts, edges)
    tables, on = np.full(at[-1], np.inf), mesh.q.lo[mesh.ends.T]
    labels = mesh.ends.T - mesh.first[mesh.cells.variable]
    for _, e, k in blocks(sizes):
        i, j = edges[e].T
        a, b = np.divmod(k, mesh.counts[j])
        a, b, t = first_cell[i] + a, first_cell[j] + b, near[e, None, None]
        below, above = (index[knot[e] + side, rungs[a], rungs[b]] for side in (0, 1))
        require((below >= 0) & (above >= 0), "a plane is missing")
        mixed = t * planes[below] + (1 - t) * planes[above]
        q_i, q_j, row, column = (
            on[:, a],
            on[:, b],
            at[e] + labels[:, a] * mesh.labels[j],
            labels[:, b],
        )
        for half in range(2):
            level, along, across = mixed[:, half].T
            for x, y in ((0, 0), (1, 1), (half, 1 - half)):
                np.minimum.at(tables, row[x] + column[y], level + along * q_i[x] + across * q_j[y])
    return tables
