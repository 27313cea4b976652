"""Bounds from a mesh: its energy is built from below, and a dual bounds that."""

import numpy as np

from bethe_opt_check.container import Record, require
from bethe_opt_check.dual import Energy, bounds, dual_work, table_sizes
from bethe_opt_check.formulas import (
    chance,
    concave_share,
    divergence,
    edge_floor,
    entropy,
    greatest_correlation,
    guess_cavities,
    over_variance,
    plane,
    width,
)
from bethe_opt_check.interval import Array, Interval, down, group_totals, up
from bethe_opt_check.problem import Inference, Problem, Stretches, blocks, starts
from bethe_opt_check.work import spend


class Mesh:
    """Cells that cover the domain. Their distinct ends are the labels, and the pins follow those."""

    def __init__(self, problem: Problem, step: Record) -> None:
        self.problem, free = problem, problem.free
        variable = step.ints("variables", None, below=free)
        ends = step.floats("cells", len(variable), 2)
        self.cells = Stretches(variable, *ends.T)
        self.counts = np.bincount(variable, minlength=free)
        owner, z = np.repeat(variable, 2), ends.ravel()
        turn, advance = np.diff(owner, prepend=-1), np.diff(z, prepend=0.0)
        require((turn > 0) | ((turn == 0) & (advance >= 0)), "the cells are not in order")
        require(self.counts > 0, "a variable has no cell")
        require(problem.covered(self.cells)[:free], "the cells leave a gap")
        new = (turn > 0) | (advance > 0)
        self.ends, self.owner = (np.cumsum(new) - 1).reshape(-1, 2), owner[new]
        self.labels = np.bincount(self.owner, minlength=free)
        self.first = starts(np.concatenate((self.labels, np.ones(len(problem.pins), np.int64))))
        self.z = np.concatenate((z[new], problem.pins))
        self.q, self.h = chance(self.z), entropy(self.z)
        self.inner = problem.edges[:, 1] < free
        spend(np.diff(self.first)[problem.edges].prod(axis=1, dtype=float).sum())
        spend(2 * float(self.counts @ np.diff(problem.arcs.start)[:free]))

    def gaps(
        self, own_share: Array | float, edges: Array, one_sided: Array | bool = False
    ) -> Array:
        """For each cell, how far a share of -H and the marked edges can lie below their chords."""
        variable, a, b = self.cells
        span = width(a, b)
        # H is below its tangent at any point. The best one is parallel to the chord.
        guess = np.clip((self.h.hi[self.ends] @ [1.0, -1.0]) / span, a, b)
        guess = np.where(one_sided, a, guess)
        bend = divergence(np.stack((a, b)), guess).hi.max(axis=0)
        bend = np.minimum(bend, up(over_variance(span, a, b) / np.where(one_sided, 2, 8)))
        span = up(span / np.where(one_sided, 1, 4))

        start, edge, neighbour, _ = self.problem.arcs
        arcs = np.flatnonzero(edges[edge])
        start = np.searchsorted(arcs, start)
        hull = Interval(self.z[self.first[:-1]], self.z[self.first[1:] - 1])
        gaps = up(bend * own_share)
        for _, cell, k in blocks(np.diff(start)[variable]):
            arc = arcs[start[variable[cell]] + k]
            w = self.problem.weights[edge[arc]]
            stiffness = greatest_correlation(w, Interval(a[cell], b[cell]), hull[neighbour[arc]])[1]
            add_to(gaps, cell, up(np.minimum(stiffness * bend[cell], abs(w) * span[cell])), 1)
        return np.asarray(gaps)

    def energy(self, gaps: Array, tables: Array, first_is_free: bool = False) -> Energy:
        """Each label is penalised by its cells' larger gap. Edges to pins join the unary costs."""
        problem, count = self.problem, len(self.owner)
        penalties = np.zeros(count)
        np.maximum.at(penalties, self.ends.ravel(), np.repeat(gaps, 2))
        if first_is_free:
            penalties[self.first[: problem.free]] = 0.0
        unary = (-(self.q[:count] * problem.theta[self.owner]) - self.h[:count] - penalties).lo
        outer = np.flatnonzero(~self.inner)
        outer = outer[np.argsort(problem.edges[outer, 0], kind="stable")]
        for _, e, k in blocks(self.labels[problem.edges[outer, 0]]):
            a, pin = self.first[problem.edges[outer[e]]].T
            add_to(unary, a + k, self._entries(problem.weights[outer[e]], a + k, pin), -1)
        return Energy(self.labels, unary, problem.edges[self.inner], tables)

    def chord_tables(self) -> Array:
        (i, j), w = self.problem.edges[self.inner].T, self.problem.weights[self.inner]
        sizes = table_sizes(self.labels, self.problem.edges[self.inner])
        tables = np.empty(sizes.sum())
        for block, e, k in blocks(sizes):
            a, b = np.divmod(k, self.labels[j[e]])
            tables[block] = self._entries(w[e], self.first[i[e]] + a, self.first[j[e]] + b)
        return tables

    def _entries(self, w: Array, a: Array, b: Array) -> Array:
        """At most g at pairs of labels."""
        floor = edge_floor(w, self.q[a], self.q[b], *guess_cavities(w, self.z[a], self.z[b]))
        return np.asarray(down(floor + down(self.h.lo[a] + self.h.lo[b])))

    def tangent_tables(self, concave: Array, step: Record) -> Array:
        """Each entry is the least plane of the triangles that have it as a corner."""
        edges, w = self.problem.edges[self.inner], self.problem.weights[self.inner]
        at, sizes = starts(table_sizes(self.labels, edges)), table_sizes(self.counts, edges)
        cavities = step.floats("cavities", int(sizes.sum()), 2, 2)
        upwards = self.cells.low + self.cells.high > 0
        corners, first_cell = np.where(upwards, self.ends.T, self.ends.T[::-1]), starts(self.counts)
        spend(4.0 * sizes.sum())
        tables = np.full(at[-1], np.inf)
        for block, e, k in blocks(sizes):
            i, j = edges[e].T
            a0, a1 = corners[:, first_cell[i] + k // self.counts[j]]
            b0, b1 = corners[:, first_cell[j] + k % self.counts[j]]
            share = 1 - Interval(concave[e])
            for half, apex in enumerate(((a0, b1), (a1, b0))):
                y_i, y_j = cavities[block, half].T
                level, *slope = plane(Interval(w[e]), y_i, y_j, share, share)
                for a, b in ((a0, b0), (a1, b1), apex):
                    height = down(level.lo + down(concave[e] * down(self.h.lo[a] + self.h.lo[b])))
                    for tilt, q in zip(slope, (self.q[a], self.q[b]), strict=True):
                        height = down(height + down(np.minimum(tilt.lo * q.lo, tilt.lo * q.hi)))
                    place = at[e] + (a - self.first[i]) * self.labels[j] + b - self.first[j]
                    np.minimum.at(tables, place, height)
        return tables


def add_to(sums: Array, index: Array, terms: Array, side: int) -> None:
    """sums[index] += terms, rounded to one side, for indices that lie close together."""
    low, high = index.min(), index.max() + 1
    groups = np.concatenate((index - low, np.arange(high - low)))
    sums[low:high] = group_totals(np.concatenate((terms, sums[low:high])), groups, high - low, side)


def least_work(step: Record) -> float:
    """For a step's dual, if each of its cells has one label."""
    dual, variables = step.record("dual"), step.ints("variables", None, below=2**31)
    labels = np.unique(variables, return_counts=True)[1]
    pairs = dual.ints("pairs", None, 2, below=len(labels))
    entries = labels[pairs].prod(axis=1, dtype=float).sum()
    return float(
        entries / 2 + dual_work(labels, pairs, dual.ints("triangles", None, 3, below=len(labels)))
    )


def chord_mesh(problem: Problem, step: Record) -> Inference:
    mesh = Mesh(problem, step)
    tables = mesh.chord_tables()
    return inferred(mesh, mesh.energy(mesh.gaps(1.0, np.ones_like(mesh.inner)), tables), step)


def tangent_mesh(problem: Problem, step: Record) -> Inference:
    mesh = Mesh(problem, step)
    concave = concave_share(problem.weights[mesh.inner])
    relief = Interval(np.repeat(concave, 2)).sums(problem.edges[mesh.inner], problem.free)
    gaps = mesh.gaps(np.maximum((1 - relief).hi, 0)[mesh.cells.variable], ~mesh.inner)
    return inferred(mesh, mesh.energy(gaps, mesh.tangent_tables(concave, step)), step)


def inferred(mesh: Mesh, energy: Energy, step: Record) -> Inference:
    if "box" not in step:
        floor, by_label = bounds(energy, step.record("dual"), step.field("by_label", bool))
        return Inference(_raised(floor, by_label, mesh))
    floor, cutoff, dead = dead_cells(mesh, energy, step)
    left = mesh.problem.without(mesh.cells.select(dead), mesh.problem.stated_box(step))
    return Inference(floor, cutoff, left)


def dead_cells(mesh: Mesh, energy: Energy, step: Record) -> tuple[float, float, Array]:
    """A bound on the whole domain, one on the points that have a dead cell, and those cells."""
    dead = step.ints("dead", None, below=len(mesh.ends))
    probes = step.record("probes") if "probes" in step else None
    floor, by_label = bounds(energy, step.record("dual"), True, probes)
    floor = _raised(floor, by_label, mesh)
    return floor, max(floor, by_label[mesh.ends[dead]].min(initial=np.inf)), dead


def _raised(floor: float, by_label: Array, mesh: Mesh) -> float:
    """Every labelling uses some label of each variable."""
    if not len(by_label):
        return floor
    return float(np.minimum.reduceat(by_label, starts(mesh.labels)[:-1]).max(initial=floor))
