"""Persistency, given corners that are wrong by a little or by a whole well."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from bethe_opt import Stop, generate
from bethe_opt.base import threads
from bethe_opt.energy.backend import Answer, Start
from bethe_opt.energy.solved import Solved
from bethe_opt.methods.common.cover import double_cover, top_of
from bethe_opt.methods.persistency.step import CornerTest, Cover, PersistencyStep
from bethe_opt.model.bethe import value
from bethe_opt.model.box import Box, first_box
from bethe_opt.proof.fixing import subnetwork
from bethe_opt.proof.step import Domain, Unsound
from bethe_opt_backends.cuts.graph import cut_graph
from tests.proof.cases import built, clique, optima_within_error, optimum, seeded
from tests.proof.steps import holds, solver

WELLS = clique([0.01] * 4, 5.0)
DOMAIN = Domain(WELLS, first_box(WELLS))


def corner_test(domain, low, high, step=0.02, margin=1e-7):
    """The test of whether [low, high] holds the minimisers."""
    free = domain.network.free
    corner = np.minimum(top_of(Box(low, high), free), top_of(domain.box, free))
    return CornerTest(Cover(domain), domain, corner, step, margin, Stop())


def box_from(test, solved=None):
    solved = solved or solver("flow")(test.energy, test.margin / 4, Start())
    claim = PersistencyStep(test.domain, test, solved).verify(np.inf, Stop())
    assert claim.box is None or claim.assumption == solved.assumption
    return claim.box or test.domain.box


def test_a_corner_just_short_of_the_optimum_is_not_proved_and_one_beyond_it_is():
    """F dips inside the first cell, and is back above the corner's value at the cell's end."""
    for _, rng in seeded(8):
        network = clique(rng.normal(size=3), rng.normal(0, 0.1, 3))
        best = optimum(network)
        domain = Domain(network, Box(best - 2, best + 2))
        for side in (-1, 1):
            near = best + side * 0.3
            near[0] = best[0] - side * 0.01
            ends = np.sort([near, best - side * 0.5], axis=0)
            assert holds(box_from(corner_test(domain, *ends, step=0.1)), best, 0.0)
        proved = box_from(corner_test(domain, best - 0.3, best + 0.4))
        assert np.array_equal(proved, (best - 0.3, best + 0.4))


def test_every_point_beyond_the_corner_rounds_to_less_than_its_value_and_the_margin():
    for _, rng in seeded(20):
        network = built(rng.normal(size=1), [(0, 1)], rng.choice([0.01, 3, -30]), [rng.normal()])
        domain = Domain(network, Box(network.with_fixed([-3.0]), network.with_fixed([3.0])))
        test = corner_test(domain, *np.sort(rng.normal(size=(2, 1)), axis=0), 0.3, margin=0.01)
        cover, points = test.cover.network, test.grid.points[: test.grid.labels[0]]
        assert points[[0, -1]].tolist() == [test.corner[0], 3.0]
        for cell in range(len(points) - 1):
            for up in (0.0, 0.01, 0.5, 1.0):
                shares, labels = np.array([1 - up, up]), np.array([cell, cell + 1])
                mean = shares @ [test.energy.evaluate(np.array([k, 0])) for k in labels]
                q = shares @ expit(points[labels])
                z = cover.with_fixed(np.array([np.log(q / (1 - q)), test.corner[1]]))
                assert mean + 0.01 * shares @ (labels > 0) <= value(cover, z) + 1e-12


def test_the_cover_is_twice_f_with_each_field_and_each_fixed_variable_at_its_highest():
    for _, rng in seeded(10):
        edges, z = [(0, 1), (0, 2), (1, 2), (1, 3)], rng.normal(size=4)
        network = built(rng.normal(size=2), edges, rng.normal(0, 3, 4), z[2:], error=0.25)
        cover = double_cover(network, Box(z, z))
        excess = [
            value(cover, cover.with_fixed(np.append(x, -x)))
            - 2 * value(network, network.with_fixed(x))
            for x in rng.normal(size=(2, 2))
        ]
        assert excess[0] == pytest.approx(excess[1])
        assert cover.theta - np.append(network.theta, -network.theta) == pytest.approx(0.25)
        assert (double_cover(network, Box(z - 1, z + 1)).fixed > cover.fixed).all()


def test_a_cut_that_has_not_finished_proves_nothing():
    wrong = -optimum(WELLS)
    test = corner_test(DOMAIN, wrong - 1, wrong + 1)
    labels = np.zeros(8, np.int64)
    true = solver("flow")(test.energy, 1e-9, Start()).answer.lower_bound
    for answer in (Answer("feasible", labels, true), Answer("unknown", None, np.inf)):
        assert (
            box_from(test, Solved(answer, test.energy.evaluate(labels), "flow", test.energy))
            is DOMAIN.box
        )
    assert holds(box_from(test), optimum(WELLS))


def test_the_margin_must_exceed_the_gap_of_the_cut_and_the_rounding():
    best, rounding = optimum(WELLS), 4 * WELLS.allowance()
    answer = Answer("optimal", np.zeros(8, np.int64), -2 * rounding)
    for margin, proved in ((2.9 * rounding, False), (3.1 * rounding, True)):
        test = corner_test(DOMAIN, best - 1, best + 1, margin=margin)
        assert (
            box_from(test, Solved(answer, 0.0, "flow", test.energy)) is not DOMAIN.box
        ) == proved


def test_a_component_is_proved_only_if_none_of_it_moved():
    network = built([0.01] * 4 + [0.0], WELLS.edges, 5.0)
    domain, best = Domain(network, Box(np.full(5, -9.0), np.full(5, 9.0))), optimum(network)
    test = corner_test(domain, -best - 1, -best + 1)
    answer = Answer("optimal", np.array([1] + [0] * 9), 0.0)
    assert box_from(test, Solved(answer, 0.0, "flow", test.energy)).high == pytest.approx(
        [9, 9, 9, 9, 1]
    )


def test_a_corner_that_does_not_fit_its_domain_is_refused():
    best = optimum(WELLS)
    good, out = corner_test(DOMAIN, best - 1, best + 1), np.eye(8)[0] * 30
    solved = Solved(Answer("unknown"), np.inf, "flow", good.energy)
    for test in (
        replace(good, corner=good.corner + out),
        replace(good, corner=good.corner - out),
        replace(good, domain=replace(DOMAIN)),
        replace(good, cover=Cover(Domain(clique(np.zeros(4), 1.0), DOMAIN.box))),
    ):
        with pytest.raises(Unsound):
            PersistencyStep(DOMAIN, test, solved).verify(np.inf, Stop())


def test_a_cover_whose_fixed_variables_do_not_pull_hard_enough_is_refused():
    network, z = built([0.0], [(0, 1)], 2.0, [0.0]), np.zeros(2)
    test = corner_test(Domain(network, Box(z - 1, z + 1)), z - 0.5, z + 0.5)
    with pytest.raises(Unsound):
        box_from(replace(test, cover=Cover(Domain(network, Box(z - 1, z)))))


def closest_box(domain, centre):
    """Each end is brought in for as long as a cut proves it."""
    box, free = domain.box, domain.network.free
    for reach in 0.8 * 0.7 ** np.arange(8):
        test = corner_test(domain, centre[:free] - reach, centre[:free] + reach, step=0.005)
        box = box.intersect(box_from(test))
    return box


def test_persistency_keeps_the_optimum_for_every_field_within_the_error():
    for _, rng in seeded(4):
        network = clique(rng.normal(size=3), rng.normal(0, 0.5, 3), error=0.2)
        best = optimum(network)
        box = closest_box(Domain(network, Box(best - 1, best + 1)), best)
        assert all(holds(box, z, 0.0) for z in optima_within_error(network))
        assert (box.high - box.low).max() < 1.2


@pytest.mark.parametrize("coupling", [2.0, -2.0])
@pytest.mark.parametrize("side", [-1, 1])
def test_persistency_keeps_the_optimum_wherever_a_fixed_neighbour_really_is(coupling, side):
    whole = built([0.2, -0.3, 0.1], [(0, 1), (1, 2)], [-1.0, coupling])
    best = optimum(whole)
    piece, _ = subnetwork(whole, np.arange(2), fixed := best + side * 0.6)
    box = Box(np.minimum(best, fixed) - [1, 1, 0], np.maximum(best, fixed) + np.array([1, 1, 0]))
    box = closest_box(Domain(piece, box), optimum(piece))
    assert holds(box, best, 0.0)
    assert (box.high - box.low).max() < 1.2


@pytest.mark.parametrize("count", [2, 7])
def test_threads_build_the_same_corner_test_and_the_same_graph(count, monkeypatch):
    monkeypatch.setattr(threads, "_LEAST_WORK", 1.0)
    network = generate("denoising:size=5,W=3,noise=2")._network
    domain = Domain(network, first_box(network))
    cover = Cover(domain)
    corner = np.where(np.arange(50) % 3, 0.0, cover.top(domain)).clip(max=cover.top(domain))
    one, many = (CornerTest(cover, domain, corner, 0.1, 1e-6, Stop(), k).energy for k in (1, count))
    assert np.array_equal(one.unary_costs, many.unary_costs)
    assert np.array_equal(one.table_costs, many.table_costs)
    alone, shared = cut_graph(one, Stop()), cut_graph(one, Stop(), count)
    assert alone.room.any()
    assert all(map(np.array_equal, vars(alone).values(), vars(shared).values()))
