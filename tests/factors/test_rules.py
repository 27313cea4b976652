"""Each rule against points and fixed points that are found without it."""

import itertools

import numpy as np
import pytest
from scipy.optimize import root
from scipy.special import entr, logsumexp, rel_entr

from bethe_opt import FactorGraph, Stop
from bethe_opt.base.arrays import best_states
from bethe_opt.factors import boxes, ratios
from bethe_opt.factors.bound import ball, chances, upper_bound
from bethe_opt.factors.core import Point
from bethe_opt.factors.diffusion import one_cell
from bethe_opt.factors.layout import normalised
from bethe_opt.factors.mesh import Mesh, mesh_bound
from bethe_opt.factors.messages import leaning, point_of, propagate, tangent
from bethe_opt.factors.point import TOTAL, attained, estimate, mend, shows_no_point
from bethe_opt.factors.presolve import presolve
from bethe_opt.factors.relaxation import chords, reweighted
from bethe_opt.factors.search import Search
from tests.factors.cases import bethe_value, disagreement, potts, random_graph, seeds


def core_of(seed):
    graph = potts(seed) if seed % 3 == 0 else random_graph(seed, m=7, states=2 + seed % 2 * 2)
    return presolve(graph).core


def soft_logs(core):
    return np.log(core.soft) + np.repeat(core.peaks, np.diff(core.layout.table_start))


def fixed_points(core, seed, tries=3):
    """Of the softened model, saddles included: log messages, cavities and beliefs."""
    margins, states, logs = core.margins.toarray(), core.message_states, soft_logs(core)
    first = np.repeat(core.layout.message_start[:-1], np.diff(core.layout.message_start))

    def update(message):
        belief = core.unary + np.bincount(states, message)
        cavity = belief[states] - message
        new = logsumexp(np.where(margins, logs + cavity @ margins, -np.inf), axis=1) - cavity
        return new - new[first], cavity, belief

    random = np.random.default_rng(seed)
    for k in range(tries):
        message = random.normal(0, k, len(states))
        for _ in range(20 * (k > 0)):
            message = (message + update(message)[0]) / 2
        found = root(lambda m: update(m)[0] - m, message, tol=1e-14, options={"maxfev": 150})
        if abs(found.fun).max() < 1e-12:
            yield update(found.x)


def relative(core, box, values, states):
    """Log ratios to the box's references. `states` says which state each value is about."""
    base = np.repeat(core.layout.state_start[:-1] + box.reference, core.layout.labels)
    return values - values[np.arange(len(values)) + (base[states] - states)]


def box_around(core, point, random, scale):
    """Each interval has the fixed point at one of its ends, where a fault would lose it."""
    box = boxes.whole_box(core, random.integers(core.layout.labels))
    for ends, exact in pairs(core, box, point):
        width = scale * random.exponential(size=len(exact)) * (ends[1] > 0)
        side, slack = random.integers(2, size=len(exact)), 1e-9 * (ends[1] > 0)
        ends[:] = exact - width * side - slack, exact + width * (1 - side) + slack
    return box


def pairs(core, box, point):
    states = core.message_states, core.message_states, np.arange(len(core.unary))
    for ends, values, about in zip(
        (box.message, box.cavity, box.belief), point, states, strict=True
    ):
        yield ends, relative(core, box, values, about)


def holds(core, box, point):
    return all(((e[0] <= x + 1e-8) & (x - 1e-8 <= e[1])).all() for e, x in pairs(core, box, point))


def soft_point(core, point):
    _, cavity, belief = point
    q = normalised(belief, core.layout.state_start)
    tables = normalised(soft_logs(core) + cavity @ core.margins, core.layout.table_start)
    value = tables @ soft_logs(core) + entr(tables).sum() + q @ core.unary
    return q, value - np.repeat(core.degree - 1, core.layout.labels) @ entr(q)


@pytest.fixture(scope="module")
def cases():
    cores = [(core, seed) for seed in seeds(6) if (core := core_of(seed)).n]
    found = [(core, point) for core, seed in cores for point in fixed_points(core, seed)]
    assert len(found) > 8
    return found


def test_interval_bp_keeps_every_fixed_point_in_a_box_of_any_shape(cases):
    random = np.random.default_rng(0)
    for (core, point), scale in itertools.product(cases, (1e-4, 0.3, 5, 600, np.inf)):
        box = boxes.whole_box(core, random.integers(core.layout.labels))
        box = box if scale == np.inf else box_around(core, point, random, scale)
        assert boxes.narrow(core, box, 1e-9, 1e7)[0]
        assert holds(core, box, point)


def test_a_fixed_point_on_the_edge_of_its_balls_is_kept(cases):
    random, helped = np.random.default_rng(0), 0
    for core, point in cases * 3:
        q, start = soft_point(core, point)[0], core.layout.state_start
        box = boxes.whole_box(core, best_states(q, start))
        boxes.narrow(core, box, 1e-3, 1e7)
        before = np.ptp(box.belief, axis=0).sum()
        centres = normalised(point[2] + random.normal(0, 0.5, len(q)), start) + 1e-80
        for i, own in enumerate(itertools.starmap(slice, itertools.pairwise(start))):
            boxes.confine(core, box, i, centres[own], rel_entr(q[own], centres[own]).sum())
        assert boxes.narrow(core, box, 1e-4, 1e8)[0]
        assert holds(core, box, point)
        helped += np.ptp(box.belief, axis=0).sum() < 0.9 * before
    assert helped > 3


def test_ratios_keep_every_fixed_point_and_narrow_a_settled_box(cases):
    random, helped = np.random.default_rng(0), 0
    for (core, point), scale in itertools.product(cases, (1e-4, 0.3, 5, 600)):
        q, start = soft_point(core, point)[0], core.layout.message_start
        box, found = box_around(core, point, random, scale), ratios.no_ratios(core)
        if scale > 1:
            boxes.narrow(core, box, 1e-6, 1e7)
        before, limits = np.ptp(box.belief, axis=0).sum(), found.limits
        for _ in range(3):
            assert ratios.compare(core, box, found, np.arange(core.n), Stop())
        assert holds(core, box, point)
        assert ((limits[0] <= q) & (q <= limits[1])).all()
        for slot, matrix in enumerate(np.split(found.matrices, found.start[1:-1])):
            message = point[0][start[slot] : start[slot + 1]]
            assert (np.subtract.outer(message, message).ravel() <= matrix + 1e-10).all()
        helped += scale > 1 and np.ptp(box.belief, axis=0).sum() < 0.99 * before
    assert helped


def test_a_ratio_holds_for_every_cavity_that_the_matrix_allows():
    random = np.random.default_rng(0)
    for count, scale in itertools.product((2, 3, 6), (0.01, 1, 20)):
        rows, cavities = (
            np.exp(random.normal(0, 2, (4, count))),
            random.normal(0, scale, (2, count)),
        )
        least = np.exp(-(cavities[:, :, None] - cavities[:, None, :]).max(axis=0))
        matrix = np.full((4, 4), 30.0)
        for _ in range(6):
            ratios._narrow(matrix, rows.T.copy(), least)
        messages = np.log(np.exp(cavities) @ rows.T)
        reached = (messages[:, :, None] - messages[:, None, :]).max(axis=0)
        assert (reached <= matrix).all()
        assert count > 2 or (matrix - reached)[~np.eye(4, dtype=bool)].max() < 0.1


def test_some_part_of_every_split_keeps_a_fixed_point(cases):
    random = np.random.default_rng(0)
    for core, point in cases:
        box, i = box_around(core, point, random, 2.0), int(random.integers(core.n))
        own = point[2][slice(*core.layout.state_start[i : i + 2])]
        for state in range(len(own)):
            assert holds(core, boxes.led_by(core, box, i, state), point) == (state == own.argmax())
        state = (box.reference[i] + 1) % len(own)
        ratio = own[state] - own[box.reference[i]]
        for side, shift in itertools.product((0, 1), (-1e-6, 1e-6)):
            part = boxes.halved(core, box, i, state, ratio + shift, side)
            assert holds(core, part, point) == (side == (shift > 0))


def test_any_witness_bounds_the_value_of_a_point_in_its_box(cases):
    random = np.random.default_rng(0)
    for (core, point), scale in itertools.product(cases, (0.0, 1e-3, 0.3, 5, 900)):
        q, value = soft_point(core, point)
        ends = chances(core, box_around(core, point, random, scale).belief)
        assert ((ends[0] <= q) & (q <= ends[1])).all()
        claims, root = random.random(len(core.peaks)) + 0.1, int(random.integers(core.n))
        for relaxation in chords(core, ends), reweighted(core, ends, claims, root):
            messages = leaning(core, random.normal(size=len(q)))
            for sweeps in 1, 200:
                propagate(core, messages, relaxation.terms, Stop(), sweeps=sweeps, tolerance=0)
                witness = messages.cavity, relaxation.terms.appearance, relaxation.shares
                bound = upper_bound(core, ends, *witness)
                assert value <= bound.value + 1e-10
                if bound.counts[root] < -0.5:
                    centre, radius = ball(core, bound, root, value - 1e-10)
                    own = q[slice(*core.layout.state_start[root : root + 2])]
                    assert rel_entr(own, centre).sum() <= radius


def test_the_bound_meets_the_value_as_the_box_closes_on_a_fixed_point(cases):
    random = np.random.default_rng(0)
    for core, point in cases:
        ends = chances(core, box_around(core, point, random, 1e-5).belief)
        relaxation, start = chords(core, ends), core.layout.message_start
        cavity = point[1] - np.repeat(np.maximum.reduceat(point[1], start[:-1]), np.diff(start))
        bound = upper_bound(core, ends, cavity, relaxation.terms.appearance, relaxation.shares)
        assert bound.value == pytest.approx(soft_point(core, point)[1], abs=1e-7)
        for spoilt in (
            (cavity + 1, 1, 1),
            (cavity, 2, 1),
            (cavity, 0, 1),
            (cavity, 1, 9),
            (cavity, 1, -1),
        ):
            witness = spoilt[1] * relaxation.terms.appearance, spoilt[2] * relaxation.shares
            assert upper_bound(core, ends, spoilt[0], *witness).value == np.inf


def test_any_mesh_bounds_the_value_of_a_point_in_its_box_and_a_good_one_is_close(cases):
    random = np.random.default_rng(0)
    binary = [(core, point) for core, point in cases if (core.layout.labels == 2).all()]
    assert binary
    for (core, point), scale in itertools.product(binary, (1e-3, 0.3, 900)):
        value = soft_point(core, point)[1]
        ends = chances(core, box_around(core, point, random, scale).belief)
        diffusion = one_cell(core, ends, point[1] - point[1].max())
        for most in 3, 9:
            diffusion = diffusion.refined(ends, random.integers(1, most, core.n), 0.01)
            for squarings in range(30):
                diffusion.sweep(squarings // 2, Stop())
            cells, cuts, cavity = diffusion.mesh
            for own in cuts, cuts[::-1], random.normal(0.5, 1, len(cuts)):
                assert value <= mesh_bound(core, ends, Mesh(cells, own, cavity))
        assert scale > 1e-3 or mesh_bound(core, ends, diffusion.mesh) < value + 0.02
        assert mesh_bound(core, ends, Mesh(cells, cuts, cavity + 1)) == np.inf


def test_a_mesh_of_one_cell_has_the_bound_of_chords(cases):
    random = np.random.default_rng(0)
    for core, point in cases:
        if (core.layout.labels == 2).all():
            ends = chances(core, box_around(core, point, random, 0.5).belief)
            cavity, slots = -random.exponential(size=len(point[1])), len(core.layout.member)
            plain = upper_bound(core, ends, cavity, np.ones(len(core.peaks)), np.zeros(slots))
            mesh = one_cell(core, ends, cavity).mesh
            assert mesh_bound(core, ends, mesh) == pytest.approx(plain.value, abs=1e-9)


def test_no_prices_rule_out_a_graph_that_has_a_point(cases):
    random = np.random.default_rng(0)
    for core, _ in cases:
        for scale in 0.0, 1e-9, 1.0:  # Prices that are alike in each slot are the nearest miss.
            prices = np.repeat(
                random.normal(size=len(core.layout.member)), core.layout.labels[core.layout.member]
            )
            assert not shows_no_point(core, prices + scale * random.normal(size=len(prices)))


def test_a_ball_is_centred_on_the_relaxations_marginal_and_its_radius_is_the_gap():
    core = presolve(potts(0, n=3)).core
    ends = chances(core, boxes.whole_box(core, np.zeros(3, np.int64)).belief)
    relaxation, messages = reweighted(core, ends, np.ones(3), 0), leaning(core, core.unary)
    propagate(core, messages, relaxation.terms, Stop(), sweeps=3000, tolerance=1e-13)
    bound = upper_bound(core, ends, messages.cavity, relaxation.terms.appearance, relaxation.shares)
    centre, radius = ball(core, bound, 0, bound.value - 0.25)
    assert centre == pytest.approx(np.exp(messages.belief[:3]), abs=1e-6)
    assert radius == pytest.approx(0.25)


@pytest.mark.parametrize("seed", seeds(12))
def test_lifting_a_point_of_the_core_keeps_its_value(seed):
    graph = random_graph(seed, n=6, m=4 + seed % 4, zeros=0.1 * (seed % 5))
    reduced, point = presolve(graph), Point(np.empty(0), np.empty(0))
    if (core := reduced.core).n:
        point = Search.begun(core, 1e-3, Stop(), 0, False, None).best.point
    states, tables = reduced.lift(point)
    lifted = np.split(states, np.cumsum(graph.labels))[:-1], graph._shaped(tables)
    assert disagreement(graph, *lifted) < 1e-12
    value = reduced.constant + estimate(core, point)
    assert abs(bethe_value(graph, *lifted) - value) <= reduced.error < 1e-10


def test_only_masses_that_agree_exactly_and_break_no_zero_have_a_value():
    equal, free = np.eye(3), np.arange(1.0, 10).reshape(3, 3)
    core = presolve(FactorGraph([3] * 3, [((0, 1), equal), ((1, 2), equal), ((0, 2), free)])).core
    messages = leaning(core, core.unary)
    terms = tangent(core, core.degree - 1.0, messages.belief)
    propagate(core, messages, terms, Stop(), sweeps=500, tolerance=1e-6)
    point = point_of(core, messages)
    whole = mend(core, point)
    exact = Point(whole.states / TOTAL, whole.tables / TOTAL)
    assert estimate(core, point) == pytest.approx(attained(core, whole), abs=1e-3)
    assert 0 < estimate(core, exact) - attained(core, whole) < 1e-11
    cycle = np.zeros(27)
    cycle[[0, 1, 3, 4]] = -1, 1, 1, -1
    for states, tables in [
        (whole.states, whole.tables + np.eye(27)[0]),
        (whole.states, whole.tables + cycle),  # breaks a zero
        (whole.states, whole.tables + np.roll(cycle, 9) / 2),
        (whole.states, whole.tables + np.roll(cycle, 9) * TOTAL),
        (2 * whole.states, 2 * whole.tables),
    ]:
        assert attained(core, Point(states, tables)) == -np.inf
