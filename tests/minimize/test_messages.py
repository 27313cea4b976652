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
from tests.checker.test_duals import proved, submodular_energy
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


def dual_value(energy, dual):
    """The constant, and the least of each variable's and each pair's term."""
    unary, sizes = [exact(energy.unary(i)) for i in range(energy.n)], energy.labels[dual.pairs]
    rows, tables = np.split(exact(dual.messages), np.cumsum(sizes)), {}
    for p, (i, j) in enumerate(dual.pairs):
        unary[i], unary[j] = unary[i] - rows[2 * p], unary[j] - rows[2 * p + 1]
        tables[i, j] = rows[2 * p][:, None] + rows[2 * p + 1]
    for e, (i, j) in enumerate(energy.edges):
        tables[min(i, j), max(i, j)] += exact(energy.table(e) if i < j else energy.table(e).T)
    return Fraction(energy.constant) + sum(term.min() for term in (*unary, *tables.values()))


def cancelling(seed, kind):
    """An energy whose large costs cancel: among parallel tables, or between tables and a variable."""
    random = np.random.default_rng(seed)
    large, small = random.normal(0, 1e6), random.normal(size=(6, 1, 1))
    if kind == "tables":
        return Energy(np.zeros((2, 1)), [(0, 1)] * 3, [[[large]], small[0], [[-large]]])
    if kind == "variable":
        tables = [[[large]], small[0], [[-large]]]
        return Energy(np.zeros((4, 1)), [(0, 1), (0, 2), (0, 3)], tables)
    return Energy(np.array([[large], [0.0]]), [(0, 1)], small[:1], -large)


@pytest.mark.parametrize("kind", ["tables", "variable", "constant", "submodular"])
def test_a_flow_claims_no_more_than_its_messages_prove(kind):
    for seed in range(8):
        energy = submodular_energy(seed) if kind == "submodular" else cancelling(seed, kind)
        start = Start(wants_dual=True)
        answer = load_backend("flow").solve(energy, gap=0.0, stop=Stop(), start=start)
        assert answer.lower_bound <= dual_value(energy, answer.dual)


@pytest.mark.parametrize("large", range(3))
def test_a_flow_rounds_down_whichever_costs_are_large(large):
    sizes, edges = np.where(np.arange(3) == large, 1e6, 1.0), [(0, 1), (1, 0), (0, 1), (1, 2)]
    for seed in range(12):
        energy = drawn(np.random.default_rng(seed), [1, 1 + seed % 2, 1], edges, sizes)
        start = Start(wants_dual=True)
        answer = load_backend("flow").solve(energy, gap=0.0, stop=Stop(), start=start)
        assert answer.lower_bound <= dual_value(energy, answer.dual)


@pytest.mark.parametrize("cancels", ["rows", "tables"])
def test_mplp_charges_for_large_messages_that_cancel(cancels):
    """They go round a triangle, and leave every term near 0."""
    energy = Energy(np.zeros((3, 1)), complete(3), np.zeros((3, 1, 1)))
    for seed in range(12):
        relaxation = with_any_messages(random := np.random.default_rng(seed), energy, [0, 0])
        (rows, tables), layout = relaxation.messages, relaxation.layout
        a, b, c = random.normal(0, [1e6, 1, 1e3])
        if cancels == "rows":
            rows[layout.row[:-1]] = a, b, -a, c, -b, -c
            tables[layout.table[:-1]] = a + b, c - a, -b - c
        else:
            tables[layout.table[:-1]] = a, -a - b, b
        bound, sides = relaxation.prove(), exact(tables[layout.table[:-1]])
        assert bound <= 0
        assert relaxation.floors[0] <= sides.sum()
        assert (relaxation.label_bounds() <= 0).all()


@pytest.mark.parametrize("sign", [-1, 1])
def test_small_terms_are_not_lost_in_a_long_sum(sign):
    unary = np.full((100, 1), -0.4 * np.spacing(1.5))
    energy, start = Energy(unary, [], [], 1.5 * sign), Start(wants_dual=True)
    true = Fraction(energy.constant) + exact(unary).sum()
    assert Relaxation(energy, None).prove() <= true
    assert load_backend("flow").solve(energy, gap=0.0, stop=Stop(), start=start).lower_bound <= true
