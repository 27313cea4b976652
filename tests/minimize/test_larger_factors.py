"""The outside solvers take hidden variables as the factors that they stand for."""

import itertools
import math

import numpy as np
import pytest

from bethe_opt import BackendError, Energy, FactorGraph, Start, Stop, minimize, read
from bethe_opt.energy.isolation import isolated
from bethe_opt.energy.ordering import elimination_order
from bethe_opt.energy.registry import load_backend
from bethe_opt_backends.general import call
from bethe_opt_backends.general.folding import Folding
from bethe_opt_backends.natives.polytope import Polytope
from tests.factors.cases import log_weights, seeds
from tests.minimize.energies import all_energies
from tests.minimize.solvers import PROGRAMS, available

ALONE = "toulbar2", "cpsat:reduce=0", "milp:reduce=0"


def mixed_graph(seed):
    """Tables with zeros, and hard and soft clauses, on up to five variables. Some allow nothing."""
    random = np.random.default_rng(seed)
    labels, scale = random.integers(2, 4, 6), 10.0 ** random.integers(-3, 5)
    factors = []
    for arity in [1, 1, 1, 2, 2, 3, 3, 3, 3, 4, 4, 5]:
        scope = random.permutation(6)[:arity]
        logs = scale * random.normal(size=labels[scope])
        if arity > 2 and random.random() < 0.5:
            logs[...] = 0.0
            for states in random.integers(labels[scope], size=(random.integers(1, 3), arity)):
                logs[tuple(states)] = random.choice([-np.inf, -3 * scale * random.random()])
        else:
            logs[random.random(logs.shape) < 0.15 * (seed % 4)] = -np.inf
        factors.append((scope, logs))
    return FactorGraph.from_log_tables(labels, factors), scale


@pytest.mark.parametrize("spec", [*ALONE, "cpsat", "milp:reduce=0,root=1", "toulbar2:root=1"])
def test_each_solver_matches_enumeration(spec):
    backend, outcomes = load_backend(available(spec)), set()
    for seed in seeds(12):
        graph, scale = mixed_graph(seed)
        energy, least = graph.energy(), -log_weights(graph).max()
        cutoff = least + scale * (seed % 3 - 1) if seed % 5 == 4 else math.inf
        answer = backend.solve(energy, gap=1e-6 * scale, stop=Stop(), start=Start(cutoff=cutoff))
        assert min(least, cutoff) - 1e-5 * scale <= answer.lower_bound <= least + 1e-12 * scale
        if least < cutoff:
            assert energy.evaluate(answer.labels) == pytest.approx(least, abs=1e-5 * scale)
        outcomes.add(answer.status)
    assert outcomes >= {"optimal", "infeasible"}


def test_toulbar2_is_called_again_without_elimination_if_it_dies(monkeypatch):
    def dying(function, problem, **rest):
        if problem.options.get("elimDegree_preprocessing") != -1:
            return isolated("os:_exit", 1, stop=Stop())
        return isolated(function, problem, **rest)

    graph, backend = mixed_graph(1)[0], available("toulbar2")
    monkeypatch.setattr(call, "isolated", dying)
    result = minimize(graph.energy(), backend=backend)
    assert (result.status, result.energy) == ("optimal", pytest.approx(-log_weights(graph).max()))
    with pytest.raises(BackendError, match="died"):  # The user's own choice stands.
        minimize(graph.energy(), backend="toulbar2:elimDegree_preprocessing=4")


@pytest.mark.parametrize("name", PROGRAMS)
def test_any_milp_solver_takes_them(name):
    graph, scale = mixed_graph(1)
    result = minimize(graph.energy(), backend=available(f"milp:solver={name},reduce=0"))
    least = -log_weights(graph).max()
    assert least - 1e-4 * scale <= result.lower_bound <= least + 1e-12 * scale
    assert result.energy == pytest.approx(least)


@pytest.mark.parametrize("spec", ALONE)
def test_a_solver_sees_no_hidden_variable_and_a_clause_is_one_row(spec, calls):
    clause, parity = np.ones((2,) * 6), np.indices((2,) * 3).sum(axis=0) % 2
    clause[(0,) * 6] = 0
    fields = [([i], [1, 0.1 * (i + 1)]) for i in range(7)]
    graph = FactorGraph([2] * 7, [(range(6), clause), ([4, 5, 6], parity), *fields])
    result = minimize(graph.energy(), backend=available(spec))
    assert (result.status, result.labels[:7].tolist()) == ("optimal", [0, 0, 0, 0, 0, 1, 0])
    problem = calls[0][1]
    assert (len(problem.label_start) - 1, len(problem.edges)) == (7, 0)
    assert Polytope(problem).relaxation().rows.matrix.shape == (7 + 6 + 1, 14 + 4)


def nearly_hidden(seed):
    """Variable 0 has a tuple for each label, with repeats, in no order. Some seeds spoil an edge."""
    random = np.random.default_rng(seed)
    labels = [7, *random.integers(1, 4, 4)]
    edges = [(0, j) for j in 1 + random.permutation(4)[: 2 + seed % 3]] + [(1, 2)]
    tables = [
        np.where(np.eye(labels[j])[random.integers(labels[j], size=7)], 0, np.inf)
        for _, j in edges[:-1]
    ]
    tables.append(random.normal(size=labels[1:3]))
    tables[0][0] = random.choice([0, np.inf, np.inf, np.inf, 1], labels[edges[0][1]])
    if seed % 7 == 6:
        edges, tables = [*edges, edges[1]], [*tables, tables[1][::-1]]
    unary = [np.where(random.random(k) < 0.1, np.inf, random.normal(size=k)) for k in labels]
    return Energy(unary, edges, tables)


def test_folding_keeps_the_least_energy_of_every_labelling():
    folded = 0
    for seed in seeds(40):
        energy = nearly_hidden(seed)
        folding = Folding(energy, energy.shape.hidden)
        if not folding.visible[0]:
            folded, least = folded + 1, all_energies(energy).min(axis=0)
            for labels in np.ndindex(least.shape):
                whole = folding.unfolded(np.array(labels))
                assert energy.evaluate(whole) == pytest.approx(float(least[labels]))
    assert 0.3 < folded / len(seeds(40)) < 0.8


@pytest.mark.parametrize("spec", ALONE)
def test_a_variable_that_only_looks_hidden_gives_no_false_bound(spec):
    backend = load_backend(available(spec))
    for seed in seeds(21):
        energy = nearly_hidden(seed)
        least, answer = all_energies(energy).min(), backend.solve(energy, gap=1e-6, stop=Stop())
        assert least - 1e-5 <= answer.lower_bound <= least


def test_elimination_is_as_narrow_with_hidden_variables():
    index, table = np.arange(36).reshape(6, 6), np.ones((3,) * 4)
    squares = [
        index[i : i + 2, j : j + 2].ravel() for i, j in itertools.product(range(5), repeat=2)
    ]
    energy = FactorGraph([3] * 36, [(square, table) for square in squares]).energy()
    assert elimination_order(energy.labels, energy.edges, 1e7)


def test_toulbar2_proves_a_linkage_file(data):
    """CP-SAT proves the same optimum, in several times as long."""
    graph = read(data / "factor-graphs/linkage_24.uai.xz")
    result = minimize(graph.energy(), backend=available("toulbar2"))
    assert (result.status, result.energy) == ("optimal", pytest.approx(315.339592))
