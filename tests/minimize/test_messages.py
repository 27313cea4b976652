"""The bounds that mplp and the flow take from messages, against exact arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Start
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.registry import load_backend
from bethe_opt_backends.mplp.relaxation import Relaxation
from tests.checker.test_duals import proved
from tests.minimize.energies import complete, min_marginals

exact = np.vectorize(Fraction, otypes=[object])


def least_with_each_label(energy):
    index = np.indices(tuple(energy.labels), sparse=True)
    total = Fraction(energy.constant) + sum(exact(energy.unary(i))[x] for i, x in enumerate(index))
    for e, (i, j) in enumerate(energy.edges):
        total = total + exact(energy.table(e))[index[i], index[j]]
    rows = [np.moveaxis(total, i, 0).reshape(k, -1).min(1) for i, k in enumerate(energy.labels)]
    return np.concatenate(rows)


def drawn(random, labels, edges, sizes):
    unary = [random.normal(0, sizes[0], k) for k in labels]
    tables = [random.normal(0, sizes[1], (labels[i], labels[j])) for i, j in edges]
    return Energy(unary, edges, tables, random.normal(0, sizes[2]))


def with_any_messages(random, energy, sizes):
    relaxation = Relaxation(energy, None)
    if energy.n > 2:
        relaxation.extend(np.array(list(itertools.combinations(range(energy.n), 3))))
    relaxation.double_precision()
    for part, size in zip(relaxation.messages, sizes, strict=True):
        part[:] = random.normal(0, size, len(part))
    return relaxation


@pytest.mark.parametrize("large", range(5))
def test_mplp_rounds_down_where_its_bounds_are_exact(large):
    """If only one variable has a choice, any messages prove the least with each of its labels."""
    sizes = np.where(np.arange(5) == large, 1e6, 1.0)
    for seed in range(8):
        random, labels = np.random.default_rng(seed), np.roll([1 + seed % 2, 1, 1], seed)
        energy = drawn(random, labels, [(0, 1), (2, 1), (1, 0)], sizes)
        relaxation, least = (
            with_any_messages(random, energy, sizes[3:]),
            least_with_each_label(energy),
        )
        assert relaxation.prove() <= least.min()
        bounds, own = relaxation.label_bounds(), np.repeat(labels == labels.max(), labels)
        assert (bounds <= least).all()
        assert (bounds >= least - 1e-6)[own].all()


@pytest.mark.parametrize("labels", [(3, 2, 1, 2, 2), (9, 10, 11), (17, 9)], ids=str)
def test_mplp_proves_from_any_messages_what_the_checker_does(labels):
    """Rows of more than eight labels take several vectors."""
    energy = drawn(random := np.random.default_rng(0), labels, complete(len(labels)), np.ones(3))
    relaxation = with_any_messages(random, energy, [0.3, 0.3])
    floor, by_label = proved(energy, relaxation.dual())
    assert relaxation.prove() == pytest.approx(floor, abs=1e-11)
    assert relaxation.label_bounds() == pytest.approx(by_label, abs=1e-11)
    assert (by_label <= min_marginals(energy)[1]).all()


@pytest.mark.parametrize("message", [np.nan, np.inf, -np.inf])
def test_messages_that_are_not_finite_are_cut_down(message):
    energy = drawn(random := np.random.default_rng(0), [2] * 3, complete(3), np.ones(3))
    relaxation = with_any_messages(random, energy, [1, 1])
    for part in relaxation.messages:
        part[0] = message
    assert -np.inf < relaxation.prove() <= least_with_each_label(energy).min()


def test_parallel_tables_are_summed_from_below():
    tables = np.random.default_rng(0).normal(size=(2, 8, 8))
    relaxation = Relaxation(Energy(np.zeros((2, 8)), [(0, 1)] * 2, tables), None)
    assert (relaxation.costs[16:] <= exact(tables).sum(axis=0).ravel()).all()


@pytest.mark.parametrize("large", range(3))
def test_a_flow_claims_no_more_than_its_messages_prove(large):
    sizes, edges = np.where(np.arange(3) == large, 1e6, 1.0), [(0, 1), (1, 0), (0, 1), (1, 2)]
    for seed in range(12):
        energy = drawn(np.random.default_rng(seed), [1, 1 + seed % 2, 1], edges, sizes)
        answer = load_backend("flow").solve(
            energy, gap=0.0, stop=Stop(), start=Start(wants_dual=True)
        )
        first, to_0, to_2, last = np.split(exact(answer.dual.messages), [1, 2 + seed % 2, -1])
        (a, b, c), table = (
            (exact(energy.unary(i)) for i in range(3)),
            [exact(energy.table(e)).ravel() for e in range(4)],
        )
        terms = (
            a - first,
            b - to_0 - to_2,
            c - last,
            sum(table[:3]) + first + to_0,
            table[3] + to_2 + last,
        )
        assert answer.lower_bound <= Fraction(energy.constant) + sum(map(min, terms))


@pytest.mark.parametrize("sign", [-1, 1])
def test_small_terms_are_not_lost_in_a_long_sum(sign):
    unary = np.full((100, 1), -0.4 * np.spacing(1.5))
    energy, start = Energy(unary, [], [], 1.5 * sign), Start(wants_dual=True)
    true = Fraction(energy.constant) + exact(unary).sum()
    assert Relaxation(energy, None).prove() <= true
    assert load_backend("flow").solve(energy, gap=0.0, stop=Stop(), start=start).lower_bound <= true
