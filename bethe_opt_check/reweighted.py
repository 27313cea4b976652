"""The tree-reweighted bound, and the box that follows from what it leaves over, also on a window."""

from dataclasses import replace

import numpy as np

from bethe_opt_check.container import Record, require
from bethe_opt_check.fixing import part
from bethe_opt_check.formulas import chance, entropy, plane, softplus
from bethe_opt_check.interval import (
    Array,
    Interval,
    down,
    group_totals,
    joined,
    log_add,
    positive_sums,
    up,
)
from bethe_opt_check.persistency import value_above
from bethe_opt_check.problem import BLOCK, NO_STRETCHES, Inference, Problem, Stretches, ranges
from bethe_opt_check.work import PASS, spend


def reweighted(problem: Problem, step: Record) -> Inference:
    free, edges, m = problem.free, problem.edges, len(problem.edges)
    weight, share = step.floats("chances", m), step.floats("shares", m)
    require((weight > 0) & (weight <= 1) & (share >= 0) & (share <= 1), "a chance is out of range")
    shares = Interval(share), 1 - Interval(share)
    y, w = step.floats("cavities", m, 2), Interval(problem.weights) / weight
    constant, *slopes = plane(w, y[:, 0], y[:, 1], *shares)
    slope = joined(*(x * weight for x in slopes)).sums(edges.T, problem.size)
    parents = joined(shares[1] * weight, shares[0] * weight)
    used = parents.sums(edges.T, problem.size)
    # The least of -field q - spare H(q) is -spare log(1 + e^(field / spare)), and falls with both.
    spare, field = np.maximum((1 - used[:free]).hi, 1e-100), (problem.theta - slope[:free]).hi
    roots = Interval(field) / spare
    alone = -up(spare * log_add(roots.hi, 0.0, 1))
    pins = slope[free:] * chance(problem.pins) + used[free:] * entropy(problem.pins)
    floor = joined(constant * weight, alone, pins).sum().lo
    if "box" not in step:
        return Inference(floor)

    _, edge, neighbour, reverse = problem.arcs
    end = (edges[edge, 0] != neighbour[reverse]).astype(np.int64)
    picks, unpicked = _chances(problem, step, parents.lo[end * m + edge], spare)
    given = Interval(y[edge, end]) + w[edge] * np.array([[-0.5], [0.5]])
    costs = _mean_costs(
        problem, step, picks, unpicked * _surprises(roots)[:, None], _surprises(given)
    )
    box, low, high, every = (
        problem.stated_box(step),
        problem.box.lo,
        problem.box.hi,
        np.arange(free),
    )
    dead = Stretches(every, low[:free], box.lo[:free]).plus(
        Stretches(every, box.hi[:free], high[:free])
    )
    # Beyond an end of the box, the state on that side has at least its chance at the end.
    paid = (chance(np.append(-box.lo[:free], box.hi[:free])) * costs.ravel()).lo
    cutoff = Interval(paid[dead.low < dead.high].min(initial=1e40)) + floor - softplus(np.zeros(()))
    return Inference(
        floor, max(floor, cutoff.lo), problem.without(dead.select(dead.low < dead.high), box)
    )


def window(problem: Problem, step: Record) -> Inference:
    """With all else at the top of the box, the larger of the minimiser and any point is no worse
    than that point. So it lies in the window's box. The same holds at the bottom."""
    members, forests = step.ints("members", None, below=problem.free), step.record("forests")
    require(0 < len(members) == len(np.unique(members)), "it has no members, or repeats one")
    lowers_top, low, high = (
        step.field("lowers_top", bool),
        problem.box.lo.copy(),
        problem.box.hi.copy(),
    )
    end = high if lowers_top else low
    pins = np.setdiff1d(problem.edges[np.isin(problem.edges, members).any(axis=1)], members)
    point = np.append(step.floats("point", len(members)), end[pins])
    far = end[np.append(members, pins)]
    between = Interval(point, far) if lowers_top else Interval(far, point)
    apart = replace(part(problem, end, members, pins), box=between, holes=NO_STRETCHES)
    require(apart.weights >= 0, "an edge repels")
    require(between.lo <= between.hi, "the point is beyond that end of the box")

    inner = forests.floats("box", 2, apart.size)[int(lowers_top), : len(members)]
    cutoff = reweighted(apart, forests).cutoff
    require(
        cutoff > value_above(apart, point), "what is left out is not proved worse than the point"
    )
    end[members] = (np.minimum if lowers_top else np.maximum)(inner, end[members])
    box = problem.stated_box(step)
    require(
        (box.lo <= low) & (high <= box.hi), "the new box leaves out points that are not ruled out"
    )
    return Inference(children=problem.within(box))


def _surprises(z: Interval) -> Array:
    """At most minus the log of each state's chance."""
    return np.asarray(np.maximum(log_add(np.stack((z.lo, -z.hi)), 0.0, -1), 0.0))


def _chances(problem: Problem, step: Record, parents: Array, spare: Array) -> tuple[Array, Array]:
    """In each order, the chances of each parent and of none. They are scaled down until they sum to
    at most 1, and their means are at most those of the bound."""
    picks, (start, _, neighbour, reverse) = step.floats("picks", None, len(parents)), problem.arcs
    require(len(picks) > 0 and (picks >= 0).all(), "there are no picks, or one is negative")
    spend(len(picks) * (PASS + 1.5 * len(parents) + problem.size))
    owner = neighbour[reverse]
    totals = np.array([group_totals(row, owner, len(start) - 1, 1) for row in picks])
    unpicked = np.maximum(down(1 - totals[:, : problem.free]), 0.0)
    return _within(down(picks / np.maximum(totals, 1.0)[:, owner]), parents), _within(
        unpicked, spare
    )


def _within(chances: Array, most: Array) -> Array:
    chances = np.maximum(chances, 0.0)
    mean = up(positive_sums(chances.T, 1) / len(chances))
    return np.asarray(np.maximum(down(chances * np.clip(down(most / mean), 0.0, 1.0)), 0.0))


def _mean_costs(problem: Problem, step: Record, picks: Array, own: Array, given: Array) -> Array:
    """For each state and free variable, at most the mean over the orders of -log b.

    `own` is the part of each order's cost that comes from having no parent. `given` holds the
    surprises of an arc's owner, by its state and then its parent's. A cost is 0 until it is reached.
    """
    start, _, neighbour, _ = problem.arcs
    levels = step.ints("levels", len(picks), problem.free, below=problem.free).ravel()
    sequence, costs = np.argsort(levels, kind="stable"), np.zeros((2, len(picks), problem.size))
    turns = np.union1d(
        np.flatnonzero(np.diff(levels[sequence])) + 1, range(BLOCK, len(levels), BLOCK)
    )
    spend(2 * PASS * len(turns))
    for level in np.split(sequence, turns.astype(np.int64)):
        order, i = np.divmod(level, problem.free)
        arcs, k = ranges(start[i], start[i + 1] - start[i])
        picked = np.flatnonzero(pick := picks[order[k], arcs])
        arcs, k, pick = arcs[picked], k[picked], pick[picked]
        paths = -down(given[:, :, arcs] + costs[:, order[k], neighbour[arcs]])
        passed = pick * np.maximum(-log_add(paths[:, 0], paths[:, 1], 1), 0.0)
        for state in range(2):
            terms = down(np.append(passed[state], own[state, order, i]))
            sums = group_totals(terms, np.append(k, np.arange(len(i))), len(i), -1)
            costs[state, order, i] = np.maximum(sums, 0.0)
    sums = positive_sums(np.moveaxis(costs[:, :, : problem.free], 1, -1), -1)
    return np.asarray(np.maximum(down(sums / len(picks)), 0.0))
