"""The two ends of a core, in the solver and in the checker, against their definitions."""

import numpy as np
import pytest

from bethe_opt.base.rounding import UNIT
from bethe_opt.factors import bound
from bethe_opt.factors.bound import ball, chances, upper_bound
from bethe_opt.factors.boxes import whole_box
from bethe_opt.factors.core import Core, Point
from bethe_opt.factors.point import TOTAL, attained, shows_no_point
from bethe_opt_check.container import Rejected
from bethe_opt_check.factors import bound as checker
from bethe_opt_check.factors.graph import attained_by_core, least_value, most_paid
from bethe_opt_check.factors.soft import Soft
from tests.checker.records import record
from tests.factors.planted import (
    LONG,
    MIXED,
    assert_above,
    assert_encloses,
    box_around,
    checkers_core,
    factors_of,
    flat,
    marginals,
    planted,
    slots_of,
    states_of,
    twins,
    values_of,
)


def scaled(core, fields, tables):
    """The same up to a constant, which is large enough for its rounding to show."""
    return Core(core.layout, core.unary + fields, core.logs + tables)


def marginal_range(belief):
    odds = np.exp(np.clip(belief[::-1, None, :] - belief[:, :, None].astype(LONG), -9000, 9000))
    return 1 / np.where(np.eye(belief.shape[1], dtype=bool), 1, odds).sum(axis=2)


def x_log_x(q):
    return q * np.log(np.where(q > 0, q, 1))


def variable_term(gain, count, ends):
    """The best price is the slope of some state's chord."""
    values = ends * gain + max(count, 0) * x_log_x(ends)
    prices = (values[1] - values[0]) / np.maximum(ends[1] - ends[0], LONG("1e-4000"))
    in_box = min(price + (values - price * ends).max(axis=0).sum() for price in prices)
    if count >= 0:
        return in_box
    softened = -count * np.logaddexp.reduce(gain / -count)
    return min(in_box - count * np.log(LONG(len(gain))), softened)


def exact_bound(core, ends, cavity, appearance, shares):
    """The value, each state's gain, and each variable's count and term."""
    gain, count = core.unary.astype(LONG), np.full(core.n, -1, LONG)
    value = core.peaks.sum(dtype=LONG)
    logs = core.logs.astype(LONG) - core.peaks.repeat(np.diff(core.layout.table_start))
    for a, (slots, table) in enumerate(factors_of(core, logs)):
        table = np.maximum(np.maximum(table, np.log(LONG(core.floors[a]))) / appearance[a], -250)
        table = table + sum(np.ix_(*(cavity[values_of(core, s)].astype(LONG) for s in slots)))
        total = np.logaddexp.reduce(table.ravel())
        value += appearance[a] * total
        for axis, slot in enumerate(slots):
            rows = np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1)
            i, belief = core.layout.member[slot], np.logaddexp.reduce(rows, axis=1) - total
            own = shares[slot] * belief - cavity[values_of(core, slot)]
            gain[states_of(core, i)] += appearance[a] * own
            count[i] += appearance[a] * (1 - LONG(shares[slot]))
    own = [states_of(core, i) for i in range(core.n)]
    terms = [variable_term(gain[s], c, ends[:, s]) for s, c in zip(own, count, strict=True)]
    return value + sum(terms), gain, count, terms


def witness_for(core, random, appearance, spread):
    shares, start = random.random(len(core.layout.member)), core.layout.message_start
    cavity = random.normal(0, spread, start[-1])
    return {
        "cavity": cavity - np.maximum.reduceat(cavity, start[:-1]).repeat(np.diff(start)),
        "appearance": appearance ** np.linspace(0, 1, len(core.peaks)),
        "shares": 0.99 * shares / np.bincount(core.layout.factor, shares)[core.layout.factor],
    }


def test_each_marginal_lies_between_the_corners_of_its_box():
    core, random = planted(0, ([3, 3], [(0, 1)])).core, np.random.default_rng(0)
    extremes = [(699, 711), (720, 705), (720, 699), (-740.3, 1), (-741.1, -730), (598, 603)]
    for middle in [*random.normal(0, [[0.01], [2], [2], [30], [400]], (5, 2)), *extremes]:
        for width in 0, 2, 800:
            belief = np.pad(middle + [[-width], [width]] * random.random((2, 2)), [(0, 0), (1, 0)])
            with np.errstate(over="ignore"):
                checkers = [checker._chances(belief[:, None], side)[0] for side in (-1, 1)]
            for ends in chances(core, np.tile(belief, 2))[:, 3:], checkers:
                near = 1e-12 if abs(belief).max() < 600 else 1
                assert_encloses(ends, marginal_range(belief), near)
                assert 0 <= min(ends[0]) <= max(ends[1]) <= 1
    assert chances(core, np.tile([[0.0, 0, 705], [0, 720, 705]], 2))[1, 1] == 1


@pytest.mark.parametrize(
    ("scale", "appearance", "spread", "offsets"),
    [
        (0.0, 1.0, 1, (0, 0)),
        (1.0, 1.0, 1, (0, 0)),
        (3.0, 0.1, 2, (0, 0)),
        (900.0, 0.3, 30, (0, 0)),
        (0.1, 0.01, 0.1, (0, 0)),
        (0.5, 0.5, 1, (-1e9 / 3, 0)),
        (0.5, 0.5, 1, (0, -1e9 / 3)),
    ],
)
def test_a_bound_and_its_balls_are_those_of_the_theory(scale, appearance, spread, offsets):
    for seed in range(3):
        point, random = planted(seed, zeros=seed == 1), np.random.default_rng(seed)
        core, box = scaled(point.core, *offsets), box_around(point, scale, random)
        witness, near = witness_for(core, random, appearance, spread), 1e-9 - 1e-11 * sum(offsets)
        ends = np.hstack([marginal_range(box.belief[:, states_of(core, i)]) for i in range(core.n)])
        value, gain, count, terms = exact_bound(core, ends, **witness)
        twin = twins(core, box)[1]
        with np.errstate(over="ignore"):
            both = (
                upper_bound(core, chances(core, box.belief), **witness),
                checker.bound(twin, record(**witness)),
            )
        assert_above(np.array([each.value for each in both]), value, near)
        for i in np.flatnonzero(count < -0.01).tolist():
            own, lower = states_of(core, i), float(value) - 0.5
            with np.errstate(all="ignore"):
                checker.confine(twin, both[1], i, lower)
            for centre, radius in ball(core, both[0], i, lower), (twin.centre[own], twin.radius[i]):
                logs = np.maximum((gain[own] - terms[i]) / -count[i], -200)
                exact = logs + (value - lower) / -count[i]
                assert_above(np.log(centre.astype(LONG)) + radius, exact, 3 * near / -count[i])
        for i in np.flatnonzero(count > 0).tolist():
            with pytest.raises(Rejected, match="no entropy"):
                checker.confine(twin, both[1], i, 0.0)


@pytest.mark.parametrize("appearance", [1.0, 0.01])
def test_rounding_is_charged_where_cavities_cancel_fields(appearance):
    for seed in range(4):
        point, random = planted(seed), np.random.default_rng(seed)
        core, witness = point.core, witness_for(point.core, random, appearance, 1e9)
        ends = chances(core, box_around(point, 1.0, random).belief)
        gain = exact_bound(core, ends, **witness)[1]
        core = Core(core.layout, core.unary - gain.astype(float), core.logs)
        exact = exact_bound(core, ends.astype(LONG), **witness)[0]
        assert_above(np.array(upper_bound(core, ends, **witness).value), exact, 0.01)


@pytest.mark.parametrize(
    ("labels", "pairs", "field"),
    [
        ([2] * 100, [(i, (i + 1) % 100) for i in range(100)], 0),
        ([2, 2], [(0, 1)] * 30, -1e9 / 3),
        ([100, 2], [(0, 1)] * 4, 0),
        ([100, 2], [(0, 1)] * 2, -1e9 / 3),
        ([40, 40], [(0, 1)] * 2, 0),
    ],
    ids=["long", "dense", "wide", "wide and low", "square"],
)
def test_no_charge_shrinks_as_a_core_grows(labels, pairs, field):
    random, core = np.random.default_rng(0), scaled(flat(labels, pairs), field, 0)
    witness = witness_for(core, random, 1.0, 0.1) | {"shares": np.zeros(2 * len(pairs))}
    ends = np.outer([0.999, 1.001], 1 / np.repeat(labels, labels))
    twin = twins(core, whole_box(core, np.zeros(core.n, int)))[1]
    twin.limits, exact = ends, exact_bound(core, ends.astype(LONG), **witness)[0]
    with np.errstate(all="ignore"):
        both = upper_bound(core, ends, **witness), checker.bound(twin, record(**witness))
    assert_above(np.array([each.value for each in both]), exact, 1e-8 - 1e-11 * field)


def assert_plain_bound(core, ends, cavity, tolerance):
    slots = len(core.layout.member)
    witness = cavity, np.ones(slots // 2), np.zeros(slots)
    exact = exact_bound(core, ends.astype(LONG), *witness)[0]
    assert_above(np.array(upper_bound(core, ends, *witness).value), exact, tolerance)


def test_terms_that_vanish_in_a_long_sum_are_charged():
    """First over a variable's factors, and then over its states."""
    large, small = 2.0**30, 0.49 * 2.0**-22
    cavity = np.zeros(4 * 700)
    cavity[::4] = -large, *[-small] * 699
    assert_plain_bound(flat([2, 2], [(0, 1)] * 700), np.outer([0.0, 1], np.ones(4)), cavity, 0.1)
    core, ends = flat([400, 2], [(0, 1)]), np.outer([0.0, 1], np.ones(402))
    core.unary[:400], ends[1, 1:400] = [large, *[large + 512 * small] * 399], 1 / 512
    assert_plain_bound(core, ends, np.zeros(402), 0.1)


@pytest.mark.parametrize(("first", "rest"), [(1e9 / 3, 0), (0, -1e9 / 3)])
def test_states_far_below_the_best_take_nothing_off_a_charge(first, rest):
    core = flat([9, 2], [(0, 1)])
    core.unary[:9] = first, *[rest] * 8
    assert_plain_bound(core, np.outer([0.0, 1], np.ones(11)), np.zeros(11), 1e-3)


def test_each_entry_of_a_table_is_charged_for_its_sum(monkeypatch):
    """Only a table of many thousand entries would need it, so the unit of rounding is made large."""
    point, random = planted(0), np.random.default_rng(0)
    core, witness = point.core, witness_for(point.core, random, 1.0, 1)
    ends, terms = chances(core, box_around(point, 1.0, random).belief), bound._terms
    before = upper_bound(core, ends, **witness).value

    def magnified(*arguments):
        *parts, error = terms(*arguments)
        return *parts, error / UNIT

    monkeypatch.setattr(bound, "_terms", magnified)
    assert upper_bound(core, ends, **witness).value > before + 64 * len(core.logs)


def test_the_checker_takes_the_limits_that_ratios_gave():
    point, random = planted(0), np.random.default_rng(0)
    core, witness = point.core, witness_for(point.core, random, 1.0, 1)
    box = box_around(point, 0.0, random)
    box.belief[:] += [[-50], [50]] * (box.belief[1] > box.belief[0])
    twin = twins(core, box)[1]
    twin.limits = np.exp(point.belief) * [[0.8], [1.1]]
    exact = exact_bound(core, twin.limits.astype(LONG), **witness)[0]
    assert_above(np.array(checker.bound(twin, record(**witness)).value), exact, 1e-9)
    twin.limits[0, 0] = 2 * twin.limits[1, 0]
    assert checker.bound(twin, record(**witness)).value == -np.inf


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cavity", 0.1),
        ("appearance", 0.0),
        ("appearance", -0.1),
        ("appearance", 1.1),
        ("shares", -0.1),
        ("shares", 0.999),
        ("cavity", [-800.0, -800.0]),
    ],
)
def test_a_witness_outside_the_theorem_proves_nothing(name, value):
    point, random = planted(0), np.random.default_rng(0)
    core, box = point.core, box_around(point, 1.0, random)
    witness = witness_for(core, random, 1.0, 1)
    witness[name][: np.size(value)] = value
    assert upper_bound(core, chances(core, box.belief), **witness).value == np.inf
    with pytest.raises(Rejected):
        checker.bound(twins(core, box)[1], record(**witness))
    witness = witness_for(core, random, 1.0, 1)
    witness["cavity"][:2] = -500  # The table's sum is near underflow.
    assert upper_bound(core, chances(core, box.belief), **witness).value == np.inf


@pytest.mark.parametrize("strength", [1, 40, 400])
def test_softened_weights_are_at_least_the_true_ones_and_never_underflow(strength):
    core = planted(0, zeros=True).core
    core = Core(core.layout, core.unary, strength * core.logs)
    sizes = np.diff(core.layout.table_start)
    exact = np.exp(core.logs.astype(LONG) - core.peaks.repeat(sizes))
    exact = np.maximum(exact, core.floors.repeat(sizes))
    assert ((np.exp(-250) <= core.floors) & (core.floors < 1e-13)).all()
    for weights in core.soft, Soft(checkers_core(core), record(floors=core.floors)).weights:
        assert_above(weights, exact, 1e-12 * exact)
    for floor in 1e-110, 1.1:
        with pytest.raises(Rejected, match="floor"):
            Soft(checkers_core(core), record(floors=np.full(len(sizes), floor)))


def whole_point(joint):
    masses = np.floor(joint * TOTAL)
    masses.flat[masses.argmax()] += TOTAL - masses.sum()
    return Point(*marginals(masses, MIXED[1]))


def checkers_value(core, whole, total=int(TOTAL)):
    states, tables = (masses.astype(np.int64) for masses in whole)
    return attained_by_core(checkers_core(core), record(total=total, states=states, tables=tables))


@pytest.mark.parametrize("offsets", [None, (0, 0), (-1e9 / 3, 0), (0, -1e9 / 3)])
def test_a_point_gives_just_under_its_value(offsets):
    for seed, strength in enumerate([0.1, 2, 2, 30, 30, 30, 30, 30]):
        point = planted(seed, strength=strength, zeros=seed % 2)
        core, whole = point.core, whole_point(point.joint)
        level = Core(core.layout, np.zeros(len(core.unary)), np.zeros(len(core.logs)))
        core = scaled(core, *offsets) if offsets else level
        q, tables = (masses.astype(LONG) / TOTAL for masses in whole)
        exact = q @ core.unary + tables @ np.where(tables > 0, core.logs, 0) - x_log_x(tables).sum()
        exact += (core.degree - 1).repeat(core.layout.labels) @ x_log_x(q)
        found = np.array([attained(core, whole), checkers_value(core, whole)])
        assert_above(-found, -exact, 1e-10 - 1e-12 * sum(offsets or ()))


def test_a_point_outside_the_polytope_gives_nothing():
    point = planted(0, zeros=True)
    (states, tables), cycle = whole_point(point.joint), np.zeros(len(point.core.logs))
    cycle[:4] = 1, -1, -1, 1
    for whole in [
        Point(states, tables + abs(cycle) * (tables > 0)),
        Point(states, tables - cycle),  # breaks a zero
        Point(states, tables + np.roll(cycle, 13) * TOTAL),
        Point(*(2 * masses for masses in whole_point(point.joint))),
    ]:
        assert attained(point.core, whole) == -np.inf
        with pytest.raises(Rejected):
            checkers_value(point.core, whole)
    assert attained(point.core, Point(states, tables + np.roll(cycle, 13) / 2)) == -np.inf
    half = Point(*marginals(np.floor(point.joint * TOTAL / 2), MIXED[1]))
    assert attained(point.core, half) == pytest.approx(attained(point.core, Point(states, tables)))
    with pytest.raises(Rejected, match="add up"):
        checkers_value(point.core, half)
    apart = planted(0, ([2] * 4, [(0, 1), (2, 3)])).core
    whole = Point(np.repeat([TOTAL / 2, TOTAL / 4], 4), np.repeat([TOTAL / 4, TOTAL / 8], 4))
    assert attained(apart, whole) == -np.inf
    with pytest.raises(Rejected, match="total"):
        checkers_value(point.core, Point(2 * states, 2 * tables), 2 * int(TOTAL))


@pytest.mark.parametrize("offsets", [(0, 0), (50, -70), (-70, 50)])
def test_the_least_value_is_below_a_point_with_far_more_entropy_to_pay_than_to_gain(offsets):
    """Every variable is a copy of the first, so the entropies of 15 tables offset those of 24."""
    scopes = [(i, j) for j in range(6) for i in range(j)]
    layout = planted(0, ([2] * 6, scopes)).core.layout
    logs = np.tile([0, -np.inf, 40, 0], 15)
    core = scaled(Core(layout, np.zeros(12), logs), *offsets)
    value = 6 * offsets[0] + 15 * offsets[1] - 9 * np.log(2)
    for least in core.least_value, least_value(checkers_core(core)):
        assert value - 100 < least < value
    core = Core(layout, np.tile([0.0, 900.0], 6), logs)
    assert max(core.least_value, least_value(checkers_core(core))) < 0


def test_the_least_value_is_rounded_down_however_large_the_weights():
    for field, log in np.random.default_rng(0).normal(0, 1e18, (8, 2)):
        core = scaled(flat([2, 2], [(0, 1)] * 3), field, log)
        value = 2 * LONG(field) + 3 * LONG(log)
        assert_above(-np.array([core.least_value, least_value(checkers_core(core))]), -value, 1e11)


def exactly_paid(core, prices):
    own = [prices[values_of(core, slot)].astype(LONG) for slot in range(len(core.layout.member))]
    paid = sum(
        sum(np.ix_(*(own[slot] for slot in slots)))[table > -np.inf].max()
        for slots, table in factors_of(core, core.logs)
    )
    return paid - sum(sum(own[slot] for slot in slots_of(core, i)).min() for i in range(core.n))


def test_prices_rule_out_every_point_only_if_the_factors_pay_less_than_the_variables_earn():
    """Tables that allow one entry each have no point, and some prices show it."""
    seen = set()
    for seed in range(24):
        core, random = planted(0).core, np.random.default_rng(seed)
        for _, table in factors_of(core, core.logs):
            table.flat[random.permutation(table.size)[1 + seed % 2 :]] = -np.inf
        prices = random.normal(0, 3, core.layout.message_start[-1])
        prices -= 9 * (seed % 3) * (core.margins @ (core.logs > -np.inf))
        exact = exactly_paid(core, prices)
        assert_above(np.array(most_paid(checkers_core(core), record(prices=prices))), exact, 1e-11)
        assert shows_no_point(core, prices) == (exact < 0)
        seen.add(exact < 0)
    assert len(seen) == 2


@pytest.mark.parametrize("first", [-(2.0**30), 2.0**30])
def test_prices_that_cancel_but_for_rounding_rule_out_nothing(first):
    """Each slot has one price for all its states, so exactly as much is paid as is earned."""
    core = flat([2] * 4, [(0, 1)] * 400 + [(2, 3)])
    for small in -0.49 * 2.0**-22, 0.51 * 2.0**-22:
        prices = np.zeros((401, 2, 2))
        prices[:400, 0], prices[0, 0] = small, first
        assert not shows_no_point(core, prices.ravel())
    core = planted(0).core
    for sizes in np.random.default_rng(0).normal(0, first**2, (6, len(core.layout.member))):
        prices = sizes.repeat(np.diff(core.layout.message_start))
        assert not shows_no_point(core, prices)
        assert most_paid(checkers_core(core), record(prices=prices)) >= 0


def test_the_checker_refuses_a_core_that_interval_bp_cannot_take():
    core = planted(0).core
    for reason, other in [
        ("too large", scaled(core, -1e35, 0)),
        ("not reduced", planted(0, ([2, 2], [(0, 1), (1,)])).core),
        ("not reduced", planted(0, ([2, 1], [(0, 1)])).core),
    ]:
        with pytest.raises(Rejected, match=reason):
            Soft(checkers_core(other), record(floors=other.floors))
