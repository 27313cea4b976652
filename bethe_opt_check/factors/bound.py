"""The bound on a box from cavities, appearances and shares; and the ball that it leaves."""

from typing import NamedTuple

import numpy as np

from bethe_opt_check.container import Record, require
from bethe_opt_check.factors.boxes import Box
from bethe_opt_check.factors.soft import Soft
from bethe_opt_check.interval import (
    Array,
    Interval,
    exp,
    group_totals,
    log,
    positive_sums,
    rounded,
    total,
    up,
)
from bethe_opt_check.work import PASS, spend


class Bound(NamedTuple):
    value: float
    gain: Array
    """At least what each state's marginal is multiplied by."""
    spare: Array
    """At least what each variable's entropy is multiplied by."""
    terms: Array
    """Each variable's part of `value`."""


def bound(box: Box, step: Record) -> Bound:
    soft, n = box.soft, len(box.soft.labels)
    appearance = step.floats("appearance", len(soft.peaks))
    shares = step.floats("shares", len(soft.member))
    cavity = step.floats("cavity", len(soft.state))
    require((appearance >= 1e-9) & (appearance <= 1), "an appearance is not in (0, 1]")
    require(shares >= 0, "a share is negative")
    require(group_totals(shares, soft.factor, len(appearance), 1) <= 1, "shares add up to over 1")
    require(cavity <= 0, "a cavity is above 0")
    spend(20 * PASS + 4 * len(cavity) + len(soft.weights))

    weight = exp(cavity, 1)  # These are the cavities from here on.
    powers = up(log(soft.weights, 1) / np.repeat(appearance, soft.sizes))
    messages, sums = _messages(soft, exp(np.maximum(powers, -250.0), 1), weight)
    own, slot = Interval(weight).map(log), soft.slot
    beliefs = own + log(messages, 1) - sums.lo[soft.factor[slot]]
    gains = (beliefs * shares[slot] - own) * appearance[soft.factor[slot]]
    gain = up(soft.unary + group_totals(gains.hi, soft.state, len(soft.unary), 1))
    kept = (1.0 - Interval(shares)) * appearance[soft.factor]
    spare = up(1.0 - group_totals(kept.lo, soft.member, n, -1))

    terms = np.empty(n)
    for labels in np.unique(soft.labels):
        spend(20 * PASS)
        alike = np.flatnonzero(soft.labels == labels)
        states = soft.state_start[alike, None] + np.arange(labels)
        low, high = marginals(box, states)
        if (low > high).any():
            return Bound(-np.inf, gain, np.zeros(n), np.zeros(n))
        terms[alike] = _variables(gain[states], spare[alike], (low, high))
    value = total(np.concatenate((terms, soft.peaks, up(appearance * sums.hi))), 1)
    return Bound(value, gain, spare, terms)


def marginals(box: Box, states: Array) -> tuple[Array, Array]:
    """Their two ends. Each row has one variable's states."""
    low = np.maximum(_chances(box.belief[:, states], -1), box.limits[0, states])
    return low, np.minimum(_chances(box.belief[:, states], 1), box.limits[1, states])


def confine(box: Box, found: Bound, i: int, lower: float) -> None:
    """The optimum's value is at least `lower`, so its marginal is in this ball."""
    require(found.spare[i] > 1e-9, "the variable has no entropy to spare")
    states = slice(*box.soft.state_start[i : i + 2])
    logs = up(up(found.gain[states] - found.terms[i]) / found.spare[i])
    box.centre[states] = exp(np.maximum(logs, -200.0), 1)
    box.radius[i] = up(up(found.value - lower) / found.spare[i])
    box.enter_ball(i)


def _messages(soft: Soft, weights: Array, cavity: Array) -> tuple[Array, Interval]:
    """At least each factor's messages, and the log of its sum against all its cavities."""
    messages, least, most = np.empty(len(cavity)), *np.empty((2, len(soft.peaks)))
    for shape in soft.shapes:
        spend(PASS + shape.entries.size / 8)
        rest = np.ones((len(shape.slots), 1))
        for places in shape.others:
            rest = (rest[:, :, None] * cavity[places][:, None, :]).reshape(len(rest), -1)
        terms, products = weights[shape.entries] * rest[:, None, :], len(shape.others) + 2
        messages[shape.own] = positive_sums(terms, 1, products)
        terms = (terms * cavity[shape.own][:, :, None]).reshape(len(rest), -1)
        least[soft.factor[shape.slots]] = positive_sums(terms, -1, products)
        most[soft.factor[shape.slots]] = positive_sums(terms, 1, products)
    require(least > 0, "a table has no weight under its cavities")
    return messages, Interval(least, most).map(log)


def _chances(belief: Array, side: int) -> Array:
    """An end of each marginal: its own ratio is at that end, and the others' are at the other."""
    own, rivals = belief[::side][1], belief[::side][0]
    weights = exp(np.minimum(rivals, 600.0), -side)
    others = np.zeros(weights.shape)
    others[:, 1:] += np.cumsum(weights, axis=1)[:, :-1]
    others[:, :-1] += np.cumsum(weights[:, ::-1], axis=1)[:, -2::-1]
    weight = exp(np.minimum(own, 600.0), side)
    chance = rounded(weight / (weight + others) * (1 + side * 2.0**-51 * (own.shape[1] + 3)), side)
    if side > 0:
        return np.where(own < 600, np.minimum(chance, 1.0), 1.0)
    is_far = rivals >= 600
    return np.where(is_far.sum(axis=1, keepdims=True) > is_far, 0.0, np.maximum(chance, 0.0))


def _variables(gain: Array, spare: Array, ends: tuple[Array, Array]) -> Array:
    """At least gain . q + spare H(q), for each distribution in the box."""
    count, spare = np.maximum(-spare, 0.0)[:, None], np.maximum(spare, 1e-15)
    low, high = (((Interval(log(np.maximum(q, 1e-300), 1)) * count + gain) * q) for q in ends)
    slopes = (high.hi - low.hi) / np.maximum(ends[1] - ends[0], 1e-250)
    order = np.argsort(-slopes, axis=1)
    filled = np.cumsum(np.take_along_axis(ends[1] - ends[0], order, 1), axis=1)
    last = np.minimum(
        (filled < 1 - ends[0].sum(axis=1, keepdims=True)).sum(axis=1), gain.shape[1] - 1
    )
    price = np.take_along_axis(slopes, order, 1)[np.arange(len(gain)), last][:, None]
    best = np.maximum(
        *((end - Interval(q) * price).hi for end, q in zip((low, high), ends, strict=True))
    )
    entropy = up(spare * log(np.array(float(gain.shape[1])), 1))
    parts = np.column_stack((best, price, entropy))
    in_box = group_totals(
        parts.ravel(), np.repeat(np.arange(len(gain)), parts.shape[1]), len(gain), 1
    )
    top = gain.max(axis=1)
    sums = positive_sums(exp(up(up(gain - top[:, None]) / spare[:, None]), 1), 1)
    return np.asarray(np.minimum(in_box, up(top + up(spare * log(sums, 1)))))
