"""Bounds on the ratios of every two states, in the solver and in the checker."""

import numpy as np
import pytest

from bethe_opt import Stop
from bethe_opt.factors.ratios import _narrow, no_ratios
from bethe_opt_check.factors.ratios import _narrowed
from tests.factors.planted import (
    LONG,
    MIXED,
    PAIRS,
    assert_above,
    assert_encloses,
    box_around,
    holds,
    planted,
    replay,
    rows_of,
    slots_of,
    states_of,
    twins,
    values_of,
)


def differences(ends):
    return np.subtract.outer(*ends[::-1].astype(LONG)) * (1 - np.eye(ends.shape[1]))


def least_ratios(rows, cavity):
    """The least log ratio of every two rows that the theory's test proves."""
    high, step = np.full((len(rows),) * 2, 256, LONG), 512.0
    while (step := step / 2) > 1e-11:
        excess = rows[:, None] - np.exp(high - step)[:, :, None] * rows
        cover = np.maximum(-excess, 0) @ np.exp(-cavity).T + LONG("1e-4000")
        high -= step * ((np.maximum(excess, 0) / cover).sum(axis=2) <= 1)
    return high


def matrices(region):
    parts = np.split(region.ratios.matrices, region.ratios.start[1:-1])
    return [part.reshape(round(len(part) ** 0.5), -1) for part in parts]


def with_ratios(point, box, scale, random):
    region, twin = twins(point.core, box)
    region.ratios = no_ratios(point.core)
    for slot in range(0, len(point.core.layout.member), 2):
        exact = differences(np.tile(point.message[values_of(point.core, slot)], (2, 1)))
        matrix = exact + (1e-9 + scale * random.random(exact.shape) ** 3) * (exact != 0)
        matrices(region)[slot][:] = twin.ratios[slot] = matrix.astype(float)
    return region, twin


@pytest.mark.parametrize(
    ("shape", "i", "j", "scale", "field"),
    [
        (PAIRS, 0, 1, 1.0, 0),
        (PAIRS, 1, 0, 4.0, 0),
        (PAIRS, 2, 1, 1e-4, 1e9),
        (PAIRS, 1, 2, 30.0, 400),
        (PAIRS, 1, 2, 1e-5, 0),
        (MIXED, 3, 1, 1.0, 0),
    ],
)
def test_ratios_narrow_a_belief_and_a_message_as_far_as_they_prove(shape, i, j, scale, field):
    point, random = planted(i, shape, 2.0 if scale > 1e-5 else 1e-4), np.random.default_rng(j)
    core, own, box = point.core, states_of(point.core, i), box_around(point, scale, random)
    if field:
        core.unary[own] += field * random.normal(size=core.layout.labels[i])
        box.belief[:, own] += [[-1e11], [1e11]] * (np.ptp(box.belief[:, own], axis=0) > 0)
    (region, twin), (sender, senders_twin) = (
        with_ratios(point, box, scale, np.random.default_rng(0)) for _ in range(2)
    )

    known = twin.ratios.copy()

    def message(slot):
        return np.minimum(differences(box.message[:, values_of(core, slot)]), known.get(slot, 1e9))

    def ends_of(matrix):
        return np.array([-matrix[box.reference[i]], matrix[:, box.reference[i]]])

    whole = differences(np.tile(core.unary[own], (2, 1))) + sum(map(message, slots_of(core, i)))
    belief = np.minimum(whole, differences(box.belief[:, own]))
    belief, near = (belief[:, :, None] + belief).min(axis=1), 1e-11 * (1 + field)
    weights = np.exp(np.clip(belief, -5000, 5000))
    region.compare(np.array([i]), Stop())
    replay(region, twin)
    for after, limits in (region.box, region.ratios.limits), (twin, twin.limits):
        assert_encloses(after.belief[:, own], ends_of(belief), near)
        assert_encloses(limits[:, own], [1 / weights.sum(0), 1 / (1 / weights).sum(1)], 1e-8 + near)
        for slot in slots_of(core, i):
            assert_encloses(after.message[:, values_of(core, slot)], ends_of(message(slot)), 1e-11)

    sender.compare(np.array([i, j]), Stop())
    replay(sender, senders_twin)
    pair = [sorted(scope) for scope in shape[1]].index(sorted((i, j)))
    mine, theirs = (2 * pair + (i > j), 2 * pair + (i < j))
    cavity = np.clip(np.minimum(whole - message(mine), belief + message(mine).T), -3000, 3000)
    exact = np.minimum(least_ratios(rows_of(core, core.soft, theirs)[0], cavity), message(theirs))
    width = message(theirs) + message(theirs).T
    for found in matrices(sender), senders_twin.ratios:
        assert_above(found[theirs], exact - 2e-11, np.inf if field else 1e-8 + width / 100)
    for slot in set(range(len(core.layout.member))) - {mine, theirs}:
        assert senders_twin.ratios.get(slot) is None or slot in known
        assert_above(matrices(sender)[slot], message(slot), np.inf)
    assert field or (holds(point, sender.box) and holds(point, senders_twin))
    assert field or (exact < message(theirs) - width / 20).any()


@pytest.mark.parametrize(("spread", "width"), [(3e-16, 1e-15), (1.0, 1e-12), (30.0, 1e-13)])
def test_a_ratio_is_rounded_up_where_the_cavity_is_known_exactly(spread, width):
    for seed in range(4):
        random = np.random.default_rng(seed)
        rows = random.random(2) * np.exp(-random.exponential(spread, (12, 2)))
        cavity = 2.0 ** random.integers(-2, 3, 2)
        sums, least = rows.astype(LONG) @ cavity, cavity / cavity[:, None]
        exact = np.log(sums[:, None] / sums)
        matrix = (exact + width * (1 + random.random(exact.shape))).astype(float)
        assert_above(_narrowed(rows, least, matrix), exact, 3 * width)
        _narrow(matrix, rows.T.copy(), least)
        assert_above(matrix, exact, 3 * width)


def test_ratios_that_contradict_each_other_leave_nothing():
    point = planted(0, PAIRS)
    for shift in 0, 1e-6:
        random = np.random.default_rng(0)
        region, twin = with_ratios(point, box_around(point, 0.0, random), 0.0, random)
        for matrix in matrices(region)[0], twin.ratios[0]:
            matrix[1, 2] -= shift
        region.compare(np.array([0]), Stop())
        replay(region, twin)
        assert (region.bound == -np.inf) == twin.is_empty == bool(shift)
