"""Each rule that narrows a box, in the solver and in the checker, against its definition."""

import itertools

import numpy as np
import pytest

from bethe_opt import Stop
from bethe_opt.factors.boxes import _is_beyond, confine, whole_box
from bethe_opt.factors.core import Core
from bethe_opt.factors.region import Region
from bethe_opt_check.container import Rejected
from bethe_opt_check.factors import boxes as checker
from bethe_opt_check.factors.ratios import compare
from bethe_opt_check.factors.soft import FAR
from bethe_opt_check.factors.steps import _parts
from tests.checker.records import record
from tests.factors.planted import (
    LONG,
    PAIRS,
    assert_encloses,
    box_around,
    bundle,
    holds,
    planted,
    replay,
    rows_of,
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
