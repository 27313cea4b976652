"""Branching on a variable; and fixing variables, so that the others fall into parts."""

import numpy as np

from bethe_opt_check.container import Record, require
from bethe_opt_check.formulas import (
    chance,
    edge_floor,
    entropy,
    guess_cavities,
    over_variance,
    width,
)
from bethe_opt_check.interval import Array, Interval, exp, group_totals, total, up
from bethe_opt_check.problem import BLOCK, NO_STRETCHES, Inference, Problem, Stretches, ranges
from bethe_opt_check.work import PASS, spend


def branch(problem: Problem, step: Record) -> Inference:
    i, cut, box = step.field("variable", int), step.number("cut"), problem.box
    require(0 <= i < problem.size and box.lo[i] <= cut <= box.hi[i], "the cut is outside the box")
    below, above = box.hi.copy(), box.lo.copy()
    below[i] = above[i] = cut
    halves = problem.within(Interval(box.lo, below)) + problem.within(Interval(above, box.hi))
    return Inference(children=halves)


def empty(problem: Problem, step: Record) -> Inference:
    require(problem.covered(NO_STRETCHES).any(), "the holes do not cover any variable's interval")
    return Inference(children=[])


def split(problem: Problem, step: Record) -> Inference:
    z = np.concatenate((step.floats("point", problem.free), problem.pins))
    parts = [
        (each.ints("free", None, below=problem.free), each.ints("pins", None, below=problem.size))
        for each in step.records("parts")
    ]
    members = np.concatenate([np.empty(0, np.int64), *(free for free, _ in parts)])
    fixed = np.ones(problem.size, bool)
    fixed[members] = False
    require(len(members) == (~fixed).sum(), "a variable is in two parts")
    require(all(len(free) and fixed[pins].all() for free, pins in parts), "a pin is not fixed")
    children = [part(problem, z, free, pins) for free, pins in parts]
    return Inference(children=children, constant=fixed_terms(problem, problem.box, z, fixed))


def settle(problem: Problem, step: Record) -> Inference:
    """Fix every variable."""
    z = np.concatenate((step.floats("point", problem.free), problem.pins))
    return Inference(fixed_terms(problem, problem.box, z, np.ones(problem.size, bool)))


def fixed_terms(problem: Problem, box: Interval, z: Array, fixed: Array) -> float:
    """At most the terms of the fixed variables at z, less the cost of moving them there."""
    q, h, moved = chance(z), entropy(z), np.flatnonzero(fixed[: problem.free])
    terms = [(-q[moved] * problem.theta[moved] - h[moved]).lo, -_costs(problem, box, z, moved)]
    among = np.flatnonzero(fixed[problem.edges].all(axis=1))
    terms.append((h * np.bincount(problem.edges[among].ravel(), minlength=len(z))).lo)
    for block in np.split(among, range(BLOCK, len(among), BLOCK)):
        w, (i, j) = problem.weights[block], problem.edges[block].T
        terms.append(edge_floor(w, q[i], q[j], *guess_cavities(w, z[i], z[j])))
    return total(np.concatenate(terms), -1)


def _costs(problem: Problem, box: Interval, z: Array, moved: Array) -> Array:
    half, ends = up(np.repeat(abs(problem.weights), 2) / 2), problem.edges.ravel()
    z = z[moved]
    box = Interval(np.minimum(box.lo[moved], z), np.maximum(box.hi[moved], z))
    move = np.maximum(width(box.lo, z), width(z, box.hi))
    slope = abs(box - problem.theta[moved]) + group_totals(half, ends, problem.size, 1)[moved]
    bend = group_totals(up(exp(np.minimum(half, 600), 1) - 1), ends, problem.size, 1)
    bend[ends[half > 600]] = np.inf
    second = up(over_variance(move, box.lo, box.hi) * up(0.5 + bend[moved] / 4))
    return np.asarray(np.minimum((slope * move).hi, second))


def part(problem: Problem, z: Array, free: Array, pins: Array) -> Problem:
    """Its edges are in order of their lower end, and then as they were."""
    start, edge, neighbour, _ = problem.arcs
    spend(PASS + (problem.size + len(problem.holes.variable)) / 500)
    own, number = np.concatenate((free, pins)), np.full(problem.size, -1)
    number[own] = np.arange(len(own))
    arcs, i = ranges(start[free], start[free + 1] - start[free])
    j = number[neighbour[arcs]]
    require(j >= 0, "a part has a neighbour that is not one of its pins")
    holes = Stretches(number[problem.holes.variable], *problem.holes[1:])
    return Problem(
        problem.theta[free],
        z[pins],
        np.stack((i, j), axis=1)[i < j],
        problem.weights[edge[arcs[i < j]]],
        problem.box[own],
        holes.select(holes.variable >= 0),
    )
