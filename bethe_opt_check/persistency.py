"""Persistency: a corner of the double cover's box that is better than every point beyond it."""

import numpy as np

from bethe_opt_check.container import Record, require
from bethe_opt_check.dual import bounds
from bethe_opt_check.formulas import cavity, chance, concave_share, divergence, entropy, partition
from bethe_opt_check.interval import Array, Interval, down, rise, total, up
from bethe_opt_check.mesh import Mesh
from bethe_opt_check.problem import BLOCK, Inference, Problem


def persistency(problem: Problem, step: Record) -> Inference:
    box, margin = problem.stated_box(step), step.number("margin")
    cover = _beyond_corner(problem, box)
    require(margin > 0, "the margin is not positive")
    mesh = Mesh(cover, step)
    require(mesh.z[mesh.first[:-1]] == cover.box.lo, "the mesh does not start at the corner")
    tables, at_corner = mesh.chord_tables(), mesh.cells.low == cover.box.lo[mesh.cells.variable]
    gaps = up(mesh.gaps(1.0, np.ones_like(mesh.inner), at_corner) + margin)
    floor = bounds(mesh.energy(gaps, tables, first_is_free=True), step.record("dual"), False)[0]
    require(
        (Interval(floor) + margin).lo > value_above(cover, cover.box.lo),
        "the dual does not show that the corner is best",
    )
    return Inference(children=problem.within(box))


def secant_corner(problem: Problem, step: Record) -> Inference:
    box = problem.stated_box(step)
    cover = _beyond_corner(problem, box)
    free, ends, z = cover.free, cover.edges.T, cover.box.lo
    messages, shares = np.empty((2, *ends.shape))
    for first in range(0, len(cover.edges), BLOCK // 2):
        block = slice(first, first + BLOCK // 2)
        w, own = cover.weights[block], z[ends[:, block]]
        messages[:, block] = up(own - cavity(w, own, own[::-1]).lo)
        shares[:, block] = np.where(ends[1, block] < free, concave_share(w), 0.0)
    belief, taken = (Interval(x.ravel()).sums(ends, cover.size)[:free] for x in (messages, shares))
    u, t = z[:free], cover.box.hi[:free]
    across = (chance(t) * chance(-u) * rise(down(t - u), -1)).lo
    ratio = up(divergence(t, u).hi / np.maximum(across, 1e-280))
    lag = np.where(across > 1e-280, np.minimum(ratio, up(t - u)), up(t - u))
    needed = up(np.maximum((taken - 1).hi, 0.0) * lag)
    require((u - belief - cover.theta).lo > needed, "F is too flat at the corner")
    return Inference(children=problem.within(box))


def _beyond_corner(problem: Problem, box: Interval) -> Problem:
    """The cover beyond the new box's corner: variables, then copies, and the open ones first."""
    require((problem.box.lo <= box.lo) & (box.hi <= problem.box.hi), "the box has grown")
    require(box.lo <= box.hi, "the corner is below its mirror image")
    corner, top = (np.concatenate((x.hi, -x.lo)) for x in (box, problem.box))
    is_open = corner < top
    require(~is_open.reshape(2, -1)[:, problem.free :], "a fixed variable's interval has changed")
    require(is_open.any(), "nothing is cut off")
    size, (i, j) = problem.size, problem.edges.T
    across = np.where(problem.weights < 0, size, 0)
    edges = np.stack((np.append(i, i + size), np.append(j + across, j + size - across)), axis=1)
    kept = is_open[edges].any(axis=1)
    order = np.concatenate((np.flatnonzero(is_open), np.unique(edges[kept][~is_open[edges[kept]]])))
    number, free = np.empty(2 * size, np.int64), is_open.sum()
    number[order] = np.arange(len(order))
    theta = np.concatenate((problem.theta, np.zeros(len(problem.pins))))
    return Problem(
        np.concatenate((theta, -theta))[is_open],
        top[order[free:]],
        np.sort(number[edges[kept]]),
        np.tile(abs(problem.weights), 2)[kept],
        Interval(corner[order], top[order]),
    )


def value_above(problem: Problem, z: Array) -> float:
    """At least F at a point. With the true cavities, an edge's floor is its value."""
    # Huge log-odds would cancel badly. Beyond 800, q moves by under 1e-347 and F by under 1e-200.
    z = np.clip(z, -800.0, 800.0)
    q, h, free = chance(z), entropy(z), problem.free
    terms = [(h * np.diff(problem.arcs.start)).hi, (-q[:free] * problem.theta - h[:free]).hi]
    for first in range(0, len(problem.edges), BLOCK // 2):
        block = slice(first, first + BLOCK // 2)
        w, ends = problem.weights[block], problem.edges[block].T
        y = cavity(w, z[ends], z[ends[::-1]])
        linear = y * q[ends]
        terms.append((linear[0] + linear[1] - partition(w, y.lo[0], y.lo[1], -1)).hi)
    return total(np.concatenate((*terms, [1e-200])), 1)
