"""The tree-reweighted box, against the best points that have one variable out of its well."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from bethe_opt import Stop
from bethe_opt.base.arrays import owners
from bethe_opt.base.rounding import ROUNDING, UNIT
from bethe_opt.methods.reweighted.forests import ForestStep, _log_chances
from bethe_opt.methods.reweighted.messages import tree_reweighted
from bethe_opt.model.bethe import value
from bethe_opt.model.box import Box
from bethe_opt.proof.step import Domain, Unsound
from tests.formulas import exact
from tests.proof.cases import built, seeded
from tests.proof.steps import holds, wells


def step_on(network, loose=None, **options):
    far = np.full(network.free, 1e3)
    domain = Domain(network, Box(network.with_fixed(-far), network.with_fixed(far)))
    run = tree_reweighted(network, Stop(), **options)
    ranks, picks = run.forests
    if loose is not None:  # Their picks are moved to orders in which the parents may come later.
        picks = np.where(loose[owners(network.start)], np.roll(picks, 1, axis=0), picks)
    return ForestStep(domain, ranks, picks, run.messages, run.point)


def pulled(network, i, field):
    """The least point of F once one variable is pulled by an extra field."""
    return wells(network._replace(theta=network.theta + field * (np.arange(network.free) == i)))[0]


def test_on_a_tree_the_box_is_what_each_true_marginal_allows():
    """There the cost of a state is minus the log of its true chance."""
    for _, rng in seeded(4):
        network = built(rng.normal(0, 3, 4), [(0, 1), (1, 2), (1, 3)], rng.normal(0, 6, 3))
        best = wells(network)[0]
        box = step_on(network).verify(value(network, best) + 0.3, Stop()).box
        room = 0.3 + np.log(2)
        for end, state in ((box.high, best), (-box.low, -best)):
            allowed = np.minimum(room / np.logaddexp(0, -state), 1.0)
            assert expit(end) == pytest.approx(allowed, rel=1e-5)


def test_whatever_the_witness_every_point_below_the_cutoff_is_in_the_box():
    limited = 0
    for seed, rng in seeded(12):
        edges = [*itertools.combinations(range(3), 2), (0, 3), (2, 3)]
        weights = rng.uniform(-3 if seed % 2 else 2, 12, 5)
        network = built(rng.normal(2, 3, 3), edges, weights, [rng.normal(0, 4)])
        step = step_on(network, sweeps=[2, 200][seed % 3 > 0], loose=rng.random(4) < 0.3)
        spoilt = replace(
            step,
            ranks=rng.permuted(step.ranks, axis=1),
            messages=step.messages + rng.normal(0, 0.1, 10),
            picks=step.picks * rng.uniform(0.9, 1, step.picks.shape),
        )
        for i, field in itertools.product(range(3), (-14, -6, 6, 14)):
            point = pulled(network, i, field)
            for each in (step, spoilt):
                claim = each.verify(value(network, point), Stop())
                assert claim.bound <= value(network, point)
                assert holds(claim.box, point, 0.0)
                limited += np.isfinite(claim.box).sum() - 2
    assert limited > 100


@pytest.mark.parametrize(
    ("w", "y", "root"),
    [(0.0, 0.0, 0.0), *np.kron(np.eye(3), [[1e3], [-1e3]])],
)
def test_the_chances_that_pass_down_an_edge_have_the_allowance_for_rounding_to_spare(w, y, root):
    network, picks = built([0.0, 0.0], [(0, 1)], w), np.array([0.0, 1.0])
    witness = picks, picks, np.zeros(2), np.array([0.0, y]), np.array([root, 0.0])
    first, second = _log_chances(network, np.arange(2), *witness)
    for x, sign in enumerate((1, -1)):
        true = -exact.softplus(sign * root)
        assert first[x] - true >= -2.5 * ROUNDING * true or true > -1e-300
        paths = [first[k] - exact.softplus(sign * (exact.mpf(y) + (k - 0.5) * w)) for k in range(2)]
        true = exact.mp.log(sum(map(exact.mp.exp, paths)))
        spare = ROUNDING * (1 + abs(w) / 2 + abs(y) - first.sum() - 2 * true)
        assert second[x] >= min(true + 0.95 * spare, 0.0)


def test_a_hub_allows_for_its_long_sums_and_fixed_variables_keep_their_intervals():
    network = built([9.0], [(0, 1 + k) for k in range(500)], 1.0, np.zeros(500))
    none = np.zeros(1000)
    logs = _log_chances(network, np.arange(1), none, none, none, np.zeros(501), np.array([9.0]))
    assert 0 < 1 + logs[0, 0] / exact.softplus(9.0) - 3000 * UNIT < 1e-12
    box = Box(np.full(501, -1.0), np.full(501, 2.0))
    claim = replace(step_on(network), domain=Domain(network, box)).verify(0.0, Stop())
    assert np.array_equal(np.array(claim.box)[:, 1:], np.array(box)[:, 1:])


def test_the_box_is_a_little_wider_than_the_costs_allow():
    step = step_on(built([9.0], [], []))
    claim = step.verify(-9.0, Stop())
    room = -9 - exact.mpf(claim.bound) + exact.mp.log(2)
    assert 0.9e-9 < -claim.box.low[0] - exact.mp.log(room / (exact.softplus(9.0) - room)) < 2e-9
    assert step.domain.box.low[0] == -1e3


def test_picks_that_are_no_chances_are_refused_even_if_their_mean_is():
    good = step_on(built([1.0, 2.0, 3.0], [(0, 1), (1, 2), (0, 2)], 4.0))
    parents = good.picks.mean(axis=0)
    for share in (-0.1, 0.0):
        picks = np.stack((share * parents, (2 - share) * parents)) * (0.4 if share else 1)
        with pytest.raises(Unsound):
            replace(good, ranks=good.ranks[:2], picks=picks).verify(0.0, Stop())


def test_so_many_orders_that_their_mean_loses_a_chance_of_no_parent_are_refused():
    """Each order would charge for a root's belief that the bound gave no weight."""
    network = built([3.0], [(0, 1)], 1e-3, [0.0])
    best, domain = wells(network)[0], step_on(network).domain

    def claim(orders):
        ranks, picks = np.zeros((orders, 2), int), np.tile([1 - 2e-13, 0.0], (orders, 1))
        step = ForestStep(domain, ranks, picks, np.zeros(2), np.array([4.0, 0.0]))
        return step.verify(value(network, best), Stop())

    assert holds(claim(60).box, best)
    with pytest.raises(Unsound):
        claim(20_000)


def test_arrays_that_do_not_fit_are_refused():
    good = step_on(built([1.0, 2.0, 3.0], [(0, 1), (1, 2), (0, 2)], 4.0))
    for bad in (
        replace(good, messages=good.messages[:-1]),
        replace(good, beliefs=good.beliefs[:2]),
        replace(good, ranks=good.ranks[:-1]),
        replace(good, picks=(good.picks / 2).astype(np.float32)),
    ):
        with pytest.raises(Unsound):
            bad.verify(0.0, Stop())


@pytest.mark.parametrize("belief", [np.nan, np.inf, 1e300])
def test_beliefs_that_overflow_limit_nothing(belief):
    good = step_on(built([1.0, 2.0, 3.0], [(0, 1), (1, 2), (0, 2)], 4.0))
    step = replace(good, picks=np.full(good.picks.shape, 0.5), beliefs=np.full(3, belief))
    claim = step.verify(0.0, Stop())
    assert claim.bound < -1e299
    assert claim.box is None or holds(claim.box, np.zeros(3))
