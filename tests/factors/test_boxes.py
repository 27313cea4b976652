"""Each rule that narrows a box, in the solver and in the checker, against its definition."""

import itertools

import numpy as np
import pytest

from bethe_opt import Stop
from bethe_opt.factors.boxes import _is_beyond, confine, whole_box
from bethe_opt.factors.core import Core
from bethe_opt.factors.ratios import _narrow, no_ratios
from bethe_opt.factors.region import Region
from bethe_opt_check.container import Rejected
from bethe_opt_check.factors import boxes as checker
from bethe_opt_check.factors.ratios import _narrowed, compare
from bethe_opt_check.factors.soft import FAR
from bethe_opt_check.factors.steps import _parts
from tests.checker.records import record
from tests.factors.planted import (
    LONG,
    MIXED,
    PAIRS,
    assert_above,
    assert_encloses,
    box_around,
    bundle,
    factors_of,
    holds,
    planted,
    replay,
    slots_of,
    states_of,
    twins,
    values_of,
)


def updated(core, box, i):
    """One update of interval BP, by each of the two."""
    region, twin = twins(core, box)
    region.box.news[:], region.box.held[:] = np.where(np.arange(core.n) == i, np.inf, 0), 1
    region.narrow(1e300, 1.0)
    replay(region, twin)
    return region, twin


def met(*intervals):
    return np.array([np.max(intervals, axis=0)[0], np.min(intervals, axis=0)[1]])


def rows_of(core, weights, slot):
    """A row for each of the slot's states, and the factor's other slots."""
    slots, table = list(factors_of(core, weights.astype(LONG)))[core.layout.factor[slot]]
    table = np.moveaxis(table, slots.index(slot), 0)
    return table.reshape(len(table), -1), [other for other in slots if other != slot]


def message_range(core, weights, box, slot):
    """Over every corner of the other cavities. Also whether the rule reaches it."""
    (rows, others), cavities = rows_of(core, weights, slot), np.ones((1, 1), LONG)
    for other in others:
        ends = np.clip(box.cavity[:, values_of(core, other)], -2000, 2000).astype(LONG)
        corners = np.exp(list(itertools.product(*ends.T)))
        cavities = np.kron(cavities, corners)
    messages = cavities @ rows.T
    logs = np.log(messages / messages[:, [box.reference[core.layout.member[slot]]]])
    is_exact = (core.layout.labels[core.layout.member[others]] > 2).sum() < 2
    return np.array([logs.min(axis=0), logs.max(axis=0)]), is_exact


def assert_update(core, before, i, tolerance):
    region, twin = updated(core, before, i)
    own, slots = states_of(core, i), slots_of(core, i)
    field = core.unary[own].astype(LONG) - core.unary[own][before.reference[i]]
    for after, weights in (region.box, core.soft), (twin, twin.soft.weights):
        for slot in slots:
            exact, is_exact = message_range(core, weights, before, slot)
            old, new = (box.message[:, values_of(core, slot)] for box in (before, after))
            assert_encloses(new, met(old, exact), tolerance if is_exact else np.inf)
        messages = [after.message[:, values_of(core, slot)].astype(LONG) for slot in slots]
        whole, near = field + sum(messages), 1e-12 * (abs(field) + 500)
        assert_encloses(after.belief[:, own], met(before.belief[:, own], whole), near)
        for slot, message in zip(slots, messages, strict=True):
            old, new = (box.cavity[:, values_of(core, slot)] for box in (before, after))
            exact = met(old, whole - message, after.belief[:, own] - message[::-1])
            assert_encloses(new, exact, near)
    assert np.allclose(np.clip(region.box.message, -300, 300), np.clip(twin.message, -300, 300))
    assert region.bound > -np.inf
    assert not twin.is_empty


@pytest.mark.parametrize(("seed", "scale"), [(0, 0.3), (1, 3.0), (2, 20.0)])
def test_an_update_is_the_hull_of_the_corners(seed, scale):
    point = planted(seed, zeros=seed == 1)
    box = box_around(point, scale, np.random.default_rng(seed))
    for i in range(point.core.n):
        assert_update(point.core, box, i, 1e-11)


@pytest.mark.parametrize(("far", "width"), [(1e-3, 0), (3, 0), (500, 0), (500, 400), (0, np.inf)])
def test_an_update_is_rounded_outwards_however_far_the_cavities(far, width):
    random, core = np.random.default_rng(0), planted(0, strength=min(far, 30)).core
    fields = random.normal(size=len(core.unary)) * 1e9 ** random.integers(2, size=len(core.unary))
    core = Core(core.layout, fields, core.logs)
    for i in range(core.n):
        box = whole_box(core, random.integers(core.layout.labels))
        others = (core.layout.member != i).repeat(np.diff(core.layout.message_start))
        others &= box.cavity[1] > 0
        widths = [[-width], [width]] * random.random((2, others.sum()))
        box.cavity[:, others] = random.normal(0, far, others.sum()) + widths
        assert_update(core, box, i, 1e-11 if far < 80 else np.inf)


def test_a_ball_says_nothing_to_a_larger_factor_or_from_two_states():
    point = planted(0)
    box = box_around(point, 3.0, np.random.default_rng(0))
    box.centre[:], box.radius[:] = np.exp(point.belief), 1e-6
    for i in 0, 2:
        assert_update(point.core, box, i, 1e-11)


def test_both_forget_a_ball_when_the_solver_drops_it():
    point = planted(0, PAIRS)
    box = box_around(point, 1.0, np.random.default_rng(0))
    box.radius[1] = 0.1
    region, twin = twins(point.core, box)
    region.drop_balls()
    assert replay(region, twin) == region.box.radius.min() == twin.radius.min() == np.inf


def test_the_checkers_first_box_is_whole_and_a_copy_shares_nothing():
    core = planted(0).core
    whole = whole_box(core, np.zeros(4, int))
    box = checker.Box(twins(core, whole)[1].soft)
    part = box.copy()
    part.follow(np.array([[0, 1], [1, 0], [3, 0]]))
    compare(part, np.array([1, 3]))
    assert not box.ratios
    assert (box.limits == [[0], [1]]).all()
    for name in "reference", "message", "cavity", "belief":
        assert np.array_equal(getattr(box, name), np.clip(getattr(whole, name), -FAR, FAR))
    core = planted(0, ([33, 2], [(0, 1)])).core
    with pytest.raises(Rejected, match="too many states"):
        compare(twins(core, whole_box(core, np.zeros(2, int)))[1], np.array([0]))


@pytest.mark.parametrize("name", ["belief", "cavity"])
def test_a_box_is_empty_just_beyond_the_fixed_point(name):
    point = planted(0)
    for shift in -1e-6, 1e-6:
        box = box_around(point, 0.0, np.random.default_rng(0))
        getattr(box, name)[:, 1 - box.reference[0]] += shift
        region, twin = updated(point.core, box, 0)
        assert region.bound == -np.inf
        assert twin.is_empty


@pytest.mark.parametrize("scale", [0.5, np.inf])
def test_the_checker_follows_sweeps_that_change_references(scale):
    point, random = planted(4, strength=3.0), np.random.default_rng(0)
    box = whole_box(point.core, np.zeros(4, int))
    region, twin = twins(point.core, box if scale == np.inf else box_around(point, scale, random))
    before = twin.reference.copy()
    region.narrow(1e-3, 1.2e4)
    replay(region, twin)
    assert (region.box.reference == twin.reference).all()
    assert (twin.reference != before).any()
    assert holds(point, region.box)
    for name in "message", "cavity", "belief":
        assert np.allclose(getattr(region.box, name), getattr(twin, name), atol=1e-9, rtol=0)
    with pytest.raises(Rejected, match="not a state"):
        twin.follow(np.array([[0, 2]]))


def test_each_state_that_may_lead_gets_the_part_where_it_does():
    point, random, counts = planted(0, PAIRS), np.random.default_rng(0), set()
    core, own = point.core, states_of(point.core, 1)
    for scale in 0.01, 1.0, 9.0:
        region, twin = twins(core, box := box_around(point, scale, random))
        parts, step = region.split_by_leader(1), region.steps[-1]
        low, high = box.belief[:, own]
        assert step["states"].tolist() == [s for s in range(4) if (high[s] >= low).all()]
        counts.add(len(parts))
        for state, *both in zip(step["states"], parts, _parts(twin, record(**step)), strict=True):
            places = [("belief", own)]
            for slot in slots_of(core, 1):
                places += [("cavity", values_of(core, slot)), ("message", values_of(core, slot))]
            for (name, place), part in itertools.product(places, (both[0].box, both[1])):
                ends = getattr(box, name)[:, place].astype(LONG)
                exact = (ends - ends[::-1, [state]]) * (np.arange(4) != state)
                exact[1] = np.minimum(exact[1], 0 if name == "belief" else np.inf)
                assert_encloses(getattr(part, name)[:, place], exact, 1e-11)
                assert part.reference[1] == state
        for k in range(len(parts)):
            with pytest.raises(Rejected, match="left out"):
                list(_parts(twin, record(**step | {"states": np.delete(step["states"], k)})))
    assert len(counts) > 1


def test_a_cut_leaves_the_two_sides():
    point = planted(0, PAIRS)
    region, twin = twins(point.core, box := box_around(point, 1.0, np.random.default_rng(0)))
    state = (box.reference[1] + 1) % 4
    low, high = box.belief[:, 3 + state]
    for cut in low - 1, (low + high) / 2, high + 1:
        parts = [part.box for part in region.split_at(1, int(state), float(cut))]
        exact = np.array([box.belief, box.belief])
        exact[:, :, 3 + state] = [max(low, cut), high], [low, min(high, cut)]
        for both in parts, _parts(twin, record(**region.steps[-1])):
            assert np.array_equal([part.belief for part in both], exact)


def assert_ball_end(end, before, rows, message, centre, radius):
    """It is the old end, or Chernoff's bound proves it. That proves little more."""

    def is_proved(log_ratio):
        excess = rows[0] - np.exp(log_ratio) * rows[1]
        slopes = excess / np.exp(np.where(excess > 0, *message))
        powers = np.minimum(np.outer(np.geomspace(1e-3, 1e5, 600), slopes).astype(float), 99)
        return np.log(np.exp(powers) @ centre + 1e-300).min() < -radius + 1e-4

    assert end == pytest.approx(before, abs=1e-9) or is_proved(end)
    assert not is_proved(end - 0.06)
    return end < before - 0.1


@pytest.mark.parametrize(("i", "radius"), [(0, 0.02), (1, 0.1), (2, 0.005)])
def test_a_ball_narrows_a_belief_and_messages_as_far_as_it_proves(i, radius):
    point, helped = planted(i, PAIRS, strength=1.5), []
    core, own = point.core, states_of(point.core, i)
    before, centre = box_around(point, 0.05, np.random.default_rng(i)), np.exp(point.belief[own])
    for ends in before.belief, before.cavity:
        ends += [[-2.0], [3.0]] * (ends[1] > ends[0])
    region, twin = twins(core, before)
    confine(core, region.box, i, centre, radius)
    twin.centre[own], twin.radius[i] = centre, radius
    twin.enter_ball(i)

    def assert_ends(after, before, rows, reference, message):
        for s in set(range(len(rows))) - {reference}:
            for sign, side, pair in (1, 1, [s, reference]), (-1, 0, [reference, s]):
                ends = sign * after[side, s], sign * before[side, s]
                helped.append(assert_ball_end(*ends, rows[pair], message, centre, radius))

    unit = np.eye(len(centre)), before.reference[i], np.zeros((2, 1))
    for after in region.box, twin:
        assert_ends(after.belief[:, own], before.belief[:, own], *unit)
    for mine in slots_of(core, i):
        rows, [_] = rows_of(core, core.soft, slot := mine ^ 1)
        j, place, box = core.layout.member[slot], values_of(core, slot), region.box.copy()
        box.message[:, place] += [[-9.0], [9.0]] * (np.arange(len(rows)) != box.reference[j])
        plain = met(box.message[:, place], message_range(core, core.soft, box, slot)[0])
        solvers, checkers = updated(core, box, j)
        for after in solvers.box, checkers:
            sent = box.message[:, values_of(core, mine)]
            assert_ends(after.message[:, place], plain, rows, box.reference[j], sent)
    assert np.mean(helped) > 0.6


def test_chernoffs_test_fails_where_a_tiny_ball_just_reaches_the_plane():
    """The ball reaches 4e-4 along the slopes, and the plane is an eighth of that away."""
    centre, slopes = np.full(2, 0.5), np.array([1, -1.0001])
    assert not _is_beyond(centre, 1e-7, slopes)
    assert _is_beyond(centre, 1e-7, slopes - 0.1)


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


@pytest.mark.parametrize("rule", ["interval_bp", "ratios"])
@pytest.mark.parametrize(
    ("field", "ends"), [(1, (0, 0)), (0, (0, 1)), (0, (-1, 0)), (0, (-1, -1))], ids=str
)
def test_messages_that_vanish_in_a_long_sum_are_charged(rule, field, ends):
    core = bundle(900)
    core.logs[:], core.unary[1] = np.tile([200, 0, 0, 200], 900), 128 * field
    box = whole_box(core, np.zeros(2, int))
    box.message[:, 1::4] = 0.49 * np.spacing(128.0) * np.add(ends, field)[:, None]
    box.message[:, 1] += 128 * np.array(ends)
    exact = core.unary[1] + box.message[:, 1::4].sum(axis=1, dtype=LONG)
    box.news[1], box.held[:], region = 0, 1, Region(core, box, None)
    if rule == "ratios":
        region.compare(np.array([0]), Stop())
    else:
        region.narrow(1e300, 1.0)
    assert_encloses(box.belief[:, 1], exact, 1e-8)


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


def test_the_checker_does_not_believe_its_own_search_for_a_tilt(monkeypatch):
    def boastful(centre, slopes, best_tilts=checker._best_tilts):
        tilts, values = best_tilts(centre, slopes)
        return tilts, values - 0.09

    monkeypatch.setattr(checker, "_best_tilts", boastful)
    point = planted(0, PAIRS, strength=0.5)
    box = box_around(point, 0.0, np.random.default_rng(0))
    box.belief[:] += [[-3], [3]] * (box.belief[1] > box.belief[0])
    twin = twins(point.core, box)[1]
    twin.centre[:], twin.radius[:] = np.exp(point.belief), 0.1
    twin.enter_ball(0)
    assert np.array_equal(twin.belief, box.belief)
