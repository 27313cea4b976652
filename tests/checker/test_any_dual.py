"""Duals and probes that no backend would write: their bounds are true, or they are refused."""

import itertools

import numpy as np
import pytest

from bethe_opt.energy.energy import Energy
from bethe_opt_check import dual, probes
from bethe_opt_check.container import Rejected
from tests.checker.records import record
from tests.minimize.energies import min_marginals


def bounds(labels, unary, edges, tables, pairs, triangles=(), probed=None, **numbers):
    edges, pairs = (np.array(x, int).reshape(-1, 2) for x in (edges, pairs))
    energy = dual.Energy(np.array(labels), np.array(unary, float), edges, np.array(tables, float))
    fields = {"messages": np.zeros(energy.labels[pairs].sum()), "transfers": np.empty(0)} | numbers
    fields |= {"pairs": pairs, "triangles": np.array(triangles, int).reshape(-1, 3)}
    return dual.bounds(energy, record(**fields), True, probed and record(**probed))


def clique(random):
    """An energy on four variables, as the arguments of `bounds`; and its least with each label."""
    labels, edges = random.integers(2, 4, 4), list(itertools.combinations(range(4), 2))
    unary = [random.normal(size=k) for k in labels]
    tables = [random.normal(size=shape) for shape in labels[edges]]
    given = labels, np.concatenate(unary), edges, np.concatenate(tables, None), edges
    return given, min_marginals(Energy(unary, edges, tables))[1]


def test_a_constant_that_moves_into_triangles_changes_no_bound():
    random, triangles = np.random.default_rng(0), list(itertools.combinations(range(4), 3))
    given, with_label = clique(random)
    size = 2 * len(given[3])  # each pair is in two triangles
    plain, moved = (bounds(*given, triangles, transfers=np.full(size, x))[1] for x in (0.0, 3.0))
    assert (moved <= with_label).all()
    assert moved == pytest.approx(plain, abs=1e-12)


def test_any_probes_give_true_bounds_in_batches_of_any_size(monkeypatch):
    for seed in range(12):
        given, with_label = clique(random := np.random.default_rng(seed))
        probed = {
            "labels": random.permutation(len(with_label))[:6, None].repeat(2, axis=1),
            "counts": np.full(6, 12),
            "places": random.integers(3 * len(with_label), size=72),
            "amounts": random.normal(0, 0.01, 72),
        }
        whole = bounds(*given, probed=probed)[1]
        assert (whole <= with_label).all()
        for block in 1, 3:
            with monkeypatch.context() as patch:
                patch.setattr(probes, "BLOCK", block)
                assert bounds(*given, probed=probed)[1] == pytest.approx(whole, abs=1e-12)


def star(leaves):
    edges = [(0, k + 1) for k in range(leaves)]
    return [2] * (leaves + 1), np.zeros(2 * leaves + 2), edges, np.zeros(4 * leaves), edges


def test_huge_probes_at_a_hub_do_not_overflow():
    probed = {"labels": np.array([[0, 0]]), "counts": np.array([6]), "places": 4 * np.arange(6)}
    assert (bounds(*star(6), probed=probed | {"amounts": np.full(6, 1e30)})[1] <= 0).all()


@pytest.mark.parametrize("size", [-1e9, 1e9])
def test_long_sums_of_large_numbers_do_not_overflow(size):
    at_the_hub = bounds(*star(2000), messages=np.tile([size, size, 0, 0], 2000))
    assert np.append(*at_the_hub) == pytest.approx(0, abs=0.1)
    parallel = bounds([1, 1], [0, 0], [(0, 1)] * 500, [size] * 500, [(0, 1)])
    assert np.append(*parallel) == pytest.approx(500 * size)


def test_a_cost_that_vanishes_beside_the_unit_is_charged():
    assert bounds([2], [-1e-280, 1e70], [], [], [])[0] <= -1e-280


SIDES = [(0, 1), (0, 2), (1, 2)]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"pairs": [*SIDES, (1, 0)]}, "pair is not in order"),
        ({"pairs": [*SIDES, (0, 1)]}, "pair is repeated"),
        ({"pairs": SIDES[1:]}, "not among the pairs"),
        ({"triangles": [(0, 2, 1)]}, "triangle is not in order"),
        ({"triangles": [(0, 1, 2)] * 2}, "triangle is repeated"),
        ({"triangles": [(0, 1, 2)], "labels": [1000] * 3}, "triangle is too large"),
        ({"labels": [10_000] * 3}, "table entries"),
        ({"labels": [1] * 5001, "unary": [0] * 5001, "factor": np.empty(0)}, "matrix is too large"),
        ({"unary": [0, np.inf, 0]}, "not finite"),
        ({"tables": [np.nan]}, "not finite"),
    ],
)
def test_a_dual_that_does_not_fit_is_refused(changes, reason):
    given = {"labels": [1] * 3, "unary": [0] * 3, "edges": [(0, 1)], "tables": [0], "pairs": SIDES}
    with pytest.raises(Rejected, match=reason):
        bounds(**given | changes)


@pytest.mark.parametrize("span", [(1, 0), (1, 2)])
def test_a_probe_holds_a_range_of_one_variables_labels(span):
    probed = {"labels": np.array([span]), "counts": np.zeros(1, int), "places": np.empty(0, int)}
    with pytest.raises(Rejected, match="not a range"):
        bounds(*star(1), probed=probed | {"amounts": np.empty(0)})
