"""A bound by a tangent plane of a function that is convex on the box, and the termwise bound."""

import numpy as np

from bethe_opt_check.container import Record, require
from bethe_opt_check.definite import shortfall
from bethe_opt_check.formulas import (
    chance,
    divergence,
    edge_floor,
    entropy,
    greatest_correlation,
    least_correlation,
    message,
)
from bethe_opt_check.interval import Array, Interval, down, joined, log_add, total, up, where
from bethe_opt_check.problem import Inference, Problem, Stretches


def convex(problem: Problem, step: Record) -> Inference:
    free, edges, w = problem.free, problem.edges, problem.weights
    p, y = step.floats("point", free), step.floats("cavities", len(w), 2)
    z = np.concatenate((p, problem.pins))
    q, h = chance(z), entropy(z)

    # Each edge's tangent is taken where its cavities put the marginals, a little way from z.
    heard = message(w[:, None], Interval(y[:, ::-1]))
    touch = heard + y
    drift = abs(touch - z[edges]).hi.max(axis=1)
    require(drift <= 0.01, "the cavities are far from the point")
    held = joined(problem.box[:free], problem.pins)[edges]
    held = Interval(np.minimum(held.lo, touch.lo), np.maximum(held.hi, touch.hi))
    own, across = _edge_matrices(w, held[:, 0], held[:, 1], step)
    error = (abs(own).map(lambda x, _: x.max(axis=1)) + abs(across)) * drift
    errors = Interval(np.repeat(error.hi, 2)).sums(edges, problem.size)

    bend = step.floats("diagonal", free)
    inner = edges[:, 1] < free
    diagonal = own.sums(edges, problem.size)[:free] + 1 + bend
    bend = (errors[:free] * 3.1 + bend + shortfall(diagonal, edges[inner], across[inner])).hi
    slope = Interval(p) - problem.theta - heard.sums(edges, problem.size)[:free]
    value = joined(
        edge_floor(w, q[edges[:, 0]], q[edges[:, 1]], *y.T),
        h * np.diff(problem.arcs.start) - errors * 1.1 * q * (1 - q),
        -(q[:free] * problem.theta + h[:free]),
    ).sum()

    # Each variable's whole interval, and then the stretches that the new box leaves out.
    low, high, every = problem.box.lo[:free], problem.box.hi[:free], np.arange(free)
    box = problem.stated_box(step) if "box" in step else problem.box
    dead = Stretches(every, low, box.lo[:free]).plus(Stretches(every, box.hi[:free], high))
    dead = dead.select(dead.low < dead.high)
    i, a, b = Stretches(every, low, high).plus(dead)
    least = _least_rise(p[i], slope[i], bend[i], np.stack((a, b)))
    floor = value + Interval(least[:free]).sum()
    if "box" not in step:
        return Inference(floor.lo)
    cutoff = (floor - least[dead.variable] + least[free:]).lo.min(initial=np.inf)
    return Inference(floor.lo, cutoff, problem.without(dead, box))


def _edge_matrices(w: Array, i: Interval, j: Interval, step: Record) -> tuple[Interval, Interval]:
    """The diagonal and the other entry of a matrix below each edge's Hessian on its rectangle."""
    tilt, stated = step.floats("tilts", len(w)), step.floats("correlations", len(w), 2)
    require(abs(tilt) <= 1, "a tilt is out of range")
    least = Interval(np.clip(np.minimum(stated[:, 0], least_correlation(w, i, j)), 0, 0.999))
    most = Interval(np.clip(np.maximum(stated[:, 1], greatest_correlation(w, i, j)[0]), 1e-30, 1))
    lean = Interval(tilt[:, None] * [1.0, -1.0]) + 1
    level = lean[:, 0] * lean[:, 1]
    doubt = (most - least) / ((most + least) * 4 + level * (1 - least) * (1 - most) * 2)
    mutual = least / ((1 - least) * (1 + least))
    own = (least * mutual)[:, None] - doubt[:, None] * lean * lean
    return own, (mutual + doubt * level) * np.where(w < 0, 1.0, -1.0)


def _least_rise(p: Array, slope: Interval, bend: Array, ends: Array) -> Array:
    """At most slope (q - p) - bend KL(q || p) between two ends. If that is concave it is least at
    an end, and if it is convex it is above its tangent at any point."""
    is_convex = bend < 0
    at = np.where(is_convex, np.clip(p + slope.lo / np.minimum(bend, -1e-200), *ends), ends)
    there = chance(at)
    value = slope * (there - chance(p)) - divergence(at, p) * bend
    tangent = (slope - (Interval(at) - p) * bend) * (chance(ends) - there)
    return np.asarray((value + where(is_convex, tangent, 0.0)).lo.min(axis=0))


def termwise(problem: Problem, step: Record) -> Inference:
    """Each term at its own least, as information is never negative."""
    terms = log_add(problem.theta, 0.0, 1), up(np.maximum(problem.weights, 0) / 2)
    return Inference(down(-total(np.concatenate(terms), 1)))
