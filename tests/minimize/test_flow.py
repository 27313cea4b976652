"""The compiled max-flow against enumeration, on energies that are small enough to interpret."""

from functools import cache

import numpy as np
import pytest

from bethe_opt import Energy, InputError, Start, Stop
from bethe_opt_backends.cuts.graph import INFINITE, cut_graph
from bethe_opt_backends.flow import Flow
from tests.minimize.energies import all_energies, grid, min_marginals, spin_glass


@cache
def submodular(seed, scale=1.0):
    """With single labels, parallel and reversed edges, and mixed differences of 0."""
    random = np.random.default_rng(seed)
    labels = random.integers(1 if seed % 3 == 0 else 3, 6, 5)
    edges, tables = [random.choice(5, 2, replace=False) for _ in range(7)], []
    for edge in edges:
        steps = random.exponential(0.5, labels[edge]) * (random.random(labels[edge]) < 0.7)
        table = steps.cumsum(0)[:, ::-1].cumsum(1)[:, ::-1]
        tables.append(scale * (table - table.mean(0) - table.mean(1)[:, None]))
    energy = Energy([scale * random.normal(size=k) for k in labels], edges, tables, 0.7)
    return energy, *min_marginals(energy)


@pytest.mark.parametrize("first", range(0, 24, 4))
def test_the_flow_meets_the_optimum_and_probes_keep_every_label_below_the_cutoff(first):
    ruled_out = 0
    for seed in range(first, first + 4):
        energy, least, with_label = submodular(seed)
        start = Start(cutoff=float(least) + 0.4 * (1 + seed % 4), wants_label_bounds=True)
        answer = Flow().solve(energy, gap=0, stop=Stop(), start=start)
        assert least - 1e-12 <= answer.lower_bound <= least
        assert energy.evaluate(answer.labels) == pytest.approx(float(least), abs=1e-12)
        assert (answer.label_bounds <= with_label).all()
        ruled_out += (answer.label_bounds > start.cutoff).sum()
    assert ruled_out


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e9])
def test_each_cut_is_just_below_its_labellings_energy(scale):
    for seed in range(3):
        energy = submodular(seed, scale)[0]
        graph, exact = cut_graph(energy, Stop()), all_energies(energy).ravel()
        tails, heads, capacities = graph.arcs()
        labels = np.indices(energy.labels).reshape(5, -1)
        side = np.concatenate(
            [labels[i] > np.arange(k - 1)[:, None] for i, k in enumerate(energy.labels)]
        )
        cuts = np.maximum(graph.supply, 0) @ ~side + np.maximum(-graph.supply, 0) @ side
        cuts += capacities @ (side[tails] & ~side[heads])
        assert (capacities == INFINITE).sum() == np.maximum(energy.labels - 2, 0).sum()
        bounds = np.array([graph.bound(cut) for cut in cuts[::7].tolist()])
        assert (bounds <= exact[::7]).all()
        assert (bounds >= exact[::7] - graph.error - 1e-13 * (1 + scale)).all()


def test_a_table_that_is_far_from_submodular_is_refused():
    with pytest.raises(InputError, match="submodular"):
        cut_graph(Energy([[0, 0]] * 2, [(0, 1)], [np.eye(2)]), Stop())


def test_the_flow_meets_its_own_cut_where_arcs_are_used_both_ways():
    for seed in range(4):
        energy = spin_glass(grid(4, torus=True), seed, labels=4, field=3)
        tables = [table * -np.sign(table[0, 0]) for table in map(energy.table, range(32))]
        energy = Energy([energy.unary(i) for i in range(16)], energy.edges, tables)
        answer = Flow().solve(energy, gap=0, stop=Stop())
        assert 0 <= energy.evaluate(answer.labels) - answer.lower_bound < 1e-12


@pytest.mark.parametrize("sign", [-1, 1])
def test_no_cost_overflows_and_a_table_that_is_lifted_is_charged(sign):
    for own, shared in (1e9, 1), (1, 1e9), (1, 1):
        table = sign * shared * np.array([[0, 0], [1, 1.0]]) + [[0, 0], [0, 1e-6]]
        energy = Energy([[0, sign * own], [0, 0]], [(0, 1)], [table])
        graph, exact = cut_graph(energy, Stop()), all_energies(energy)
        assert graph.room.min() >= 0
        for x in np.ndindex(2, 2):
            bound = graph.bound(int(np.maximum(np.where(x, -graph.supply, graph.supply), 0).sum()))
            assert exact[x] - graph.error - 1e-15 * (own + shared) <= bound <= exact[x]
