"""Presolve, in the solver and in the checker, against enumeration in extended precision."""

import numpy as np
import pytest

from bethe_opt import FactorGraph
from bethe_opt.factors.core import Core, Point, merge
from bethe_opt.factors.energy import as_energy
from bethe_opt.factors.graph import ARRAYS
from bethe_opt.factors.pairwise import as_model
from bethe_opt.factors.point import estimate
from bethe_opt.factors.presolve import presolve
from bethe_opt_check.container import Rejected
from bethe_opt_check.factors import graph as checker
from bethe_opt_check.factors.graph import Reduction, read_graph
from tests.checker.records import record
from tests.factors.cases import bethe_value, margin, random_graph
from tests.factors.planted import LONG, checkers_core, factors_of, marginals, planted, states_of
from tests.minimize.energies import all_energies


def factors(graph):
    return [*zip(graph.scopes, graph.log_tables, strict=True)]


def log_weights(labels, factors, evidence=()):
    total, grid = np.zeros(labels, LONG), np.indices(labels)
    for scope, logs in factors:
        total = total + logs[tuple(grid[list(scope)])]
    for i, state in evidence:
        total = np.where(grid[i] == state, total, -np.inf)
    return total


def of_graph(graph):
    return log_weights(graph.labels, factors(graph), graph.evidence)


def core_factors(core):
    return [(core.layout.member[slots], table) for slots, table in factors_of(core, core.logs)]


def of_core(core):
    fields = [([i], core.unary[states_of(core, i)]) for i in range(core.n)]
    return log_weights(core.layout.labels, fields + core_factors(core))


def log_sum(logs):
    return np.logaddexp.reduce(np.ravel(logs))


def checkers_constant(graph, steps, unary, logs):
    reduction = Reduction(read_graph(record(**{name: getattr(graph, name) for name in ARRAYS})))
    assert reduction.is_feasible
    reduction.follow(steps)
    reduction.core(record(unary=unary, logs=logs))
    return reduction.constant


def assert_keeps_log_z(graph, width, eps=0.0):
    reduced = presolve(graph, eps)
    core, exact = reduced.core, log_sum(of_graph(graph)) - log_sum(of_core(reduced.core))
    assert abs(exact - reduced.constant) <= reduced.error < width
    constant = checkers_constant(graph, reduced.steps, core.unary, core.logs)
    assert constant.lo <= exact <= constant.hi < constant.lo + 2 * width
    return reduced


def awkward(seed, scale):
    """With a product, a scope twice, a variable of one state, a constant, and evidence."""
    random = np.random.default_rng(seed)
    graph = random_graph(seed, n=5, m=3 + seed % 5, strength=scale, zeros=0.15 * (seed % 4))
    labels, scope = [*graph.labels, 1, 3], graph.scopes[0][::-1]
    more = [(s, random.normal(0, scale, [labels[i] for i in s])) for s in (scope, (5, 1), (), (6,))]
    product = np.add.outer(*(random.normal(0, scale, labels[i]) for i in (6, 0)))
    graph = FactorGraph.from_log_tables(labels, [*factors(graph), *more, ((6, 0), product)])
    best = np.unravel_index(of_graph(graph).argmax(), labels)
    return graph.given({2: int(best[2])} if seed % 2 else {})


@pytest.mark.parametrize("scale", [1e-3, 2, 1e9])
def test_presolve_keeps_log_z_and_leaves_nothing_to_reduce(scale):
    for seed in range(5):
        core = assert_keeps_log_z(awkward(seed, scale), 1e-11 * (1 + scale)).core
        assert (core.degree > 1).all()
        assert (core.layout.labels > 1).all()
        for scope, table in core_factors(core):
            assert len(scope) > 1
            assert all(margin(table > -np.inf, axis).all() for axis in range(table.ndim))


@pytest.mark.parametrize("seed", range(6))
def test_the_cores_true_marginals_lift_to_the_graphs_and_keep_their_value(seed):
    graph = random_graph(seed, n=6, m=3 + seed, zeros=0.1 * seed).given({0: 1} if seed == 1 else {})
    reduced = presolve(graph)
    logs, point = of_core(reduced.core), Point(np.empty(0), np.empty(0))
    if reduced.core.n:
        scopes = [scope for scope, _ in core_factors(reduced.core)]
        point = Point(*marginals(np.exp(logs - log_sum(logs)).astype(float), scopes))
    states, tables = reduced.lift(point)
    logs = of_graph(graph)
    joint = np.exp(logs - log_sum(logs)).astype(float)
    exact = [np.einsum(joint, range(6), scope).ravel() for scope in graph.scopes]
    assert np.allclose(states, marginals(joint, [()])[0])
    assert np.allclose(tables, np.concatenate(exact))
    value = bethe_value(
        graph, np.split(states, np.cumsum(graph.labels))[:-1], graph._shaped(tables)
    )
    assert value == pytest.approx(reduced.constant + estimate(reduced.core, point), abs=1e-10)


@pytest.mark.parametrize("off", [-0.5, -4e-3, 4e-3, 0.5])
def test_a_table_near_a_product_is_split_only_within_its_share_of_eps_and_is_charged(off):
    """The other table puts all the weight on the entry that is off."""
    near = np.repeat([[[2.0], [1]], [[1], [off]]], 2, axis=2)
    pulls = np.diag([0.0, 40.0])
    graph = FactorGraph.from_log_tables([2] * 3, [((0, 1, 2), near), ((0, 1), pulls)])
    assert bool(assert_keeps_log_z(graph, 0.1, eps=1.0).core.n) == (abs(off) > 0.1)
    assert assert_keeps_log_z(graph, 1e-11).core.n


@pytest.mark.parametrize("size", [-1e9 / 3, 1e9 / 3])
def test_rounding_is_charged_where_large_logs_cancel(size):
    random = np.random.default_rng(0)
    for scopes in ([0], [0]), ([0, 1], [1, 0]), ([0, 1], [1, 2]), ([0, 1], [1]), ([0], [1]):
        tables = [
            k * size + random.normal(size=[2] * len(s))
            for k, s in zip((1, -1), scopes, strict=True)
        ]
        graph = FactorGraph.from_log_tables([2] * 3, zip(scopes, tables, strict=True))
        assert_keeps_log_z(graph, 1e-3)


@pytest.mark.parametrize(
    ("labels", "scopes", "size"),
    [
        ([1500], [], 0),
        ([1500, 2], [(0, 1)], 0),
        ([2] * 8, [range(8)], 1e9 / 3),
        ([2] * 12, [(i, i + 1) for i in range(11)], 1e9 / 3),
        ([2] * 12, [(0, i + 1) for i in range(11)], -1e9 / 3),
    ],
    ids=["alone", "wide", "many leaves", "chain", "star"],
)
def test_no_charge_shrinks_as_a_tree_grows(labels, scopes, size):
    random = np.random.default_rng(0)
    tables = [(list(s), size + random.normal(size=[labels[i] for i in s])) for s in scopes]
    assert_keeps_log_z(FactorGraph.from_log_tables(labels, tables), 1e-10 + 1e-11 * abs(size))


@pytest.mark.parametrize("large", [-1.5 * 2**30, 1.5 * 2**30])
def test_fields_that_vanish_in_a_long_sum_are_charged(large):
    """Each leaf hands the hub's likely state a field that is just under half a unit of its own."""
    count, table = 600, np.outer([0, 0.49 * 2.0**-22], [1, 1])
    leaves = [((0, i + 1), table) for i in range(count)]
    graph = FactorGraph.from_log_tables([2] * (count + 1), [([0], [large, large - 99]), *leaves])
    reduced = presolve(graph)
    assert abs(large + count * np.log(LONG(2)) - reduced.constant) <= reduced.error < 0.1


def test_zeros_that_leave_no_state_are_infeasible_however_far_they_must_travel():
    chain = [(pair, np.eye(2)) for pair in ((0, 3), (1, 3), (1, 2), (2, 4))]
    for more, evidence, is_feasible in [
        ([], {0: 0, 4: 1}, False),
        ([], {0: 0, 4: 0}, True),
        ([((), 0.0)], {}, False),
        ([((0,), [0, 1])], {0: 0}, False),
        ([((3, 0), 1 - np.eye(2))], {}, False),
    ]:
        graph = FactorGraph([2] * 6, chain + more).given(evidence)
        fields = record(**{name: getattr(graph, name) for name in ARRAYS})
        assert bool(presolve(graph)) == Reduction(read_graph(fields)).is_feasible == is_feasible


def test_the_checker_charges_for_any_other_core_and_any_other_split():
    graph = random_graph(0, n=3, m=4, zeros=0.1)
    core, none = presolve(graph).core, np.empty((0, 3), int)
    assert (core.logs == -np.inf).any()
    for shift in -1.0, 1.0:
        for unary, logs in (core.unary + shift, core.logs), (core.unary, core.logs + shift):
            constant = checkers_constant(graph, none, unary, logs)
            exact = -shift * (3 if unary is not core.unary else 4)
            assert exact - 1e-9 < constant.lo <= exact + 1e-12 < constant.hi + 2e-12
    for table in [[9.0, 0], [0, 8]], [[9.0, 8], [8, -9]]:
        graph = FactorGraph.from_log_tables([2, 2], [((0, 1), table)])
        constant = checkers_constant(graph, np.array([[0, 0, 0], [0, 1, 1]]), *np.empty((2, 0)))
        assert constant.lo <= log_sum(of_graph(graph)) <= constant.hi


def test_the_checker_refuses_a_reduction_that_changes_the_model():
    ring = [(pair, np.tril(np.ones((2, 2)))) for pair in ((0, 1), (1, 2), (0, 2))]
    graph, none = FactorGraph([2] * 3, ring), np.empty((0, 3), int)
    core = presolve(graph).core
    for reason, steps, logs in [
        ("another factor", np.array([[0, 0, 1]]), core.logs),
        ("do not split", np.array([[0, 0, 0]]), core.logs),
        ("other zeros", none, np.zeros(12)),
        ("do not fit", none, np.append(core.logs, 0.0)),
    ]:
        with pytest.raises(Rejected, match=reason):
            checkers_constant(graph, steps, core.unary, logs)
    fields = {name: getattr(graph, name) for name in ARRAYS}
    for reason, change in [
        ("twice", {"members": np.zeros(6, int)}),
        ("not there", {"evidence": np.array([[0, 2]])}),
    ]:
        with pytest.raises(Rejected, match=reason):
            Reduction(read_graph(record(**fields | change)))


@pytest.mark.parametrize("seed", range(3))
def test_a_labelling_has_the_same_weight_in_the_energy(seed):
    core = merge(random_graph(seed, n=3, m=3, zeros=0.3 * seed).given({0: 1})).core
    energies = all_energies(as_energy(core, 0.5))
    least = energies.min(axis=tuple(range(core.n, energies.ndim)))
    assert np.allclose(-least, of_core(core) + 0.5)


def test_a_factor_that_allows_nothing_forbids_every_labelling():
    core = merge(FactorGraph([2] * 3, [((0, 1, 2), np.zeros((2, 2, 2)))])).core
    assert (all_energies(as_energy(core)) == np.inf).all()


def test_the_rounding_of_a_weights_log_is_charged():
    for large, small in np.random.default_rng(0).uniform(1, 2, (8, 2)) * [1e300, 1e-300]:
        reduced = presolve(FactorGraph([], [((), large), ((), small)]))
        assert abs(reduced.constant - np.log(LONG(large) * small)) <= reduced.error


def test_a_core_is_binary_and_pairwise_only_if_every_part_is():
    for labels, last, expected in (2, (0, 2), True), (3, (0, 2), False), (2, (0, 1, 2), False):
        assert planted(0, ([2, 2, labels], [(0, 1), last])).core.is_binary_pairwise == expected


def test_each_later_factor_on_a_pair_goes_to_a_copy_of_its_own():
    core = planted(0, ([2] * 3, [(0, 1), (0, 1), (1, 2), (0, 1), (1, 2)])).core
    core = Core(core.layout, core.unary, np.where(np.arange(20) == 5, -np.inf, core.logs))
    for model in as_model(core)[0], checker.as_model(checkers_core(core)):
        assert len({*map(frozenset, model.edges.tolist())}) == 8
        fields = [([i], own) for i, own in enumerate(model.unary)]
        logs = log_weights([2] * 6, [*fields, *zip(model.edges, model.tables, strict=True)])
        assert np.allclose(np.exp(logs).sum(axis=(3, 4, 5)), np.exp(of_core(core)))
    with pytest.raises(Rejected, match="not binary"):
        checker.as_model(checkers_core(planted(0).core))
