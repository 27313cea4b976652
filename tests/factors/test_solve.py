import itertools
import math
import pickle

import numpy as np
import pytest

import bethe_opt
from bethe_opt import FactorGraph, FactorResult, InputError, solve
from bethe_opt.factors.presolve import presolve
from bethe_opt_check import check
from tests.factors.cases import (
    best_of_many_starts,
    bethe_value,
    disagreement,
    log_z,
    no_point,
    potts,
    random_graph,
    seeds,
)


def assert_attained(graph, result):
    assert disagreement(graph, result.marginals, result.factor_marginals) < 1e-9
    value = bethe_value(graph, result.marginals, result.factor_marginals)
    assert result.lower <= value + 1e-12
    assert result.lower == pytest.approx(value, abs=1e-7)


@pytest.mark.parametrize("seed", seeds(10))
def test_the_interval_holds_the_best_of_many_starts_and_the_checker_agrees(seed, tmp_path):
    graph = random_graph(seed, m=3 + seed % 3, zeros=0.15 * (seed % 4), states=2 + seed % 2)
    result = solve(graph, time_limit=0.1, certificate=tmp_path / "proof")
    assert_attained(graph, result)
    best = best_of_many_starts(graph, 3)
    assert -np.inf < best <= result.upper + 1e-7
    verdict = check(tmp_path / "proof", graph)
    assert verdict.status == "verified", verdict.reason
    assert (verdict.lower, verdict.upper) == pytest.approx((result.lower, result.upper), abs=1e-6)


def test_branching_certifies_the_best_of_several_fixed_points():
    graph = potts(1, n=4, strength=3.0)
    result = solve(graph, without="balls")
    assert result.status == "certified"
    assert "branching" in [stage.step for stage in result.route]
    assert result.lower - 1e-3 <= best_of_many_starts(graph, 8) <= result.upper


@pytest.mark.parametrize("seed", seeds(3))
def test_cells_and_slices_hold_the_best_of_many_starts_and_the_checker_agrees(seed, tmp_path):
    graph = random_graph(seed, n=5, m=9, strength=2.5, zeros=0.1 * (seed % 3), states=2)
    best, path = best_of_many_starts(graph, 2), tmp_path / "proof"
    for other in "shaving", "cells":
        others = [other, "branching", "reweighted"]
        result = solve(graph, eps=0.05, time_limit=0.3, certificate=path, without=others)
        assert -np.inf < best <= result.upper + 1e-7
        assert check(path, graph).upper == pytest.approx(result.upper, abs=1e-6)


def cycle_of_copies(states, table):
    """Two equalities, so that the table's two marginals must be the same."""
    return FactorGraph(
        [states] * 3, [((0, 1), np.eye(states)), ((1, 2), np.eye(states)), ((0, 2), table)]
    )


def test_a_polytope_whose_one_point_is_in_sevenths_has_a_finite_interval(tmp_path):
    graph = cycle_of_copies(7, np.roll(np.eye(7), 1, axis=1))
    result = solve(graph, time_limit=0, certificate=tmp_path / "proof")
    assert result.lower == pytest.approx(0, abs=1e-9)
    assert_attained(graph, result)
    assert check(tmp_path / "proof", graph).lower == pytest.approx(0, abs=1e-6)


def test_zeros_that_only_a_linear_program_sees_through_are_infeasible(tmp_path):
    graph = no_point()
    assert presolve(graph) is not None
    assert solve(graph, time_limit=0, certificate=tmp_path / "proof").status == "infeasible"
    verdict = check(tmp_path / "proof", graph)
    assert (verdict.status, verdict.upper) == ("verified", -np.inf)


def test_the_checker_follows_ratios_where_states_are_alike(tmp_path):
    random = np.random.default_rng(0)
    spins = np.array([-1, -0.9, -0.8, 0.8, 0.9, 1])
    pairs = [(i, j) for j in range(4) for i in range(j)]
    factors = [(p, 0.8 * np.outer(spins, spins) + random.normal(0, 0.02, (6, 6))) for p in pairs]
    graph = FactorGraph.from_log_tables([6] * 4, [*factors, ([0], 0.3 * spins)])
    result = solve(graph, certificate=tmp_path / "proof", without="balls")
    assert result.status == "certified"
    assert b'"ratios"' in np.load(tmp_path / "proof")["proof"].tobytes()
    assert check(tmp_path / "proof", graph).status == "verified"


def test_a_tree_vanishes_in_presolve_and_is_exact():
    random = np.random.default_rng(0)
    scopes = [(2, 0, 1), (2, 3), (5, 3, 4), (1,), ()]
    labels = np.array([2, 3, 4, 1, 2, 3, 2])
    graph = FactorGraph(labels, [(s, random.random(labels[list(s)])) for s in scopes]).given({4: 1})
    result = solve(graph)
    assert [stage.step for stage in result.route] == ["presolve"]
    assert result.lower <= log_z(graph) <= result.upper < result.lower + 1e-11
    assert result.marginal(4) == {0: 0, 1: 1}


def test_factors_on_one_set_are_one_factor_but_evidence_merges_none(tmp_path):
    table, ones = np.array([[9.0, 1.0], [2.0, 7.0]]), np.ones((2, 2, 1))
    merged = FactorGraph([2, 2, 1], [((0, 1), table), ((1, 0, 2), table.T[..., None] * ones)])
    assert solve(merged).lower == pytest.approx(math.log((table**2).sum()))
    wider = np.stack((table, table[::-1]), axis=2)
    cycle = FactorGraph([2, 2, 2], [((0, 1), table), ((0, 1, 2), wider)]).given({2: 0})
    result = solve(cycle, eps=1e-6, certificate=tmp_path / "proof")
    assert result.lower == pytest.approx(2 * math.log(np.linalg.norm(table, 2)), abs=1e-6)
    assert result.upper < log_z(cycle) - 0.1
    assert check(tmp_path / "proof", cycle).status == "verified"


def test_a_binary_pairwise_graph_goes_to_the_methods_for_models():
    model = bethe_opt.generate("complete:n=6,W=4,seed=1")
    factors = [
        *zip(model.edges, model.tables, strict=True),
        *(([i], u) for i, u in enumerate(model.unary)),
    ]
    graph = FactorGraph.from_log_tables([2] * 6, factors)
    result, own = solve(graph), solve(model)
    assert result.lower == pytest.approx(own.lower, abs=1e-9)
    assert {stage.step for stage in result.route} == {stage.step for stage in own.route}
    assert result.trace[-1].upper == result.upper
    assert_attained(graph, result)


def test_an_optimum_on_the_boundary_is_bracketed():
    """Around a cycle of equalities all entropies cancel, so the best labelling is the optimum."""
    factors = [(pair, np.eye(3)) for pair in itertools.combinations(range(3), 2)]
    result = solve(FactorGraph([3] * 3, [*factors, ([0], [1, 5, 2])]))
    assert result.status == "certified"
    assert result.lower <= math.log(5) <= result.upper


@pytest.mark.parametrize("evidence", [{0: 0, 1: 1}, {0: 2}])
def test_evidence_that_the_zeros_forbid_is_infeasible(evidence, tmp_path):
    graph = FactorGraph([3, 3], [((0, 1), np.diag([1, 1, 0]))]).given(evidence)
    result = solve(graph, certificate=tmp_path / "proof")
    assert (result.status, result.upper, result.marginals) == ("infeasible", -np.inf, None)
    assert check(tmp_path / "proof", graph).upper == -np.inf
    result.save(tmp_path / "result.json")
    assert FactorResult.load(tmp_path / "result.json").to_dict() == result.to_dict()


@pytest.mark.parametrize("strength", [1, 30, 1e4, 1e12])
def test_with_no_time_the_interval_is_true_and_finite(strength):
    graph = random_graph(3, n=7, m=12, strength=strength, zeros=0.3)
    hasty, result = solve(graph, time_limit=0), solve(graph, time_limit=0.1)
    assert -np.inf < hasty.lower <= result.upper <= hasty.upper < np.inf


def test_a_code_that_bp_cannot_decode_has_a_point_at_once():
    result = solve(bethe_opt.generate("ldpc:n=300,row=10,noise=1"), time_limit=0)
    assert -np.inf < result.lower < result.upper < np.inf


def test_a_graph_beyond_the_memory_limit_is_refused_before_presolve():
    with pytest.raises(InputError, match="needs about"):
        solve(bethe_opt.generate("potts:size=20,states=40"), memory_limit=1e6)


def test_a_tree_vanishes_however_large_its_logs():
    random = np.random.default_rng(0)
    factors = [((i, i + 1), random.normal(0, 1e9, (4, 4))) for i in range(20)]
    assert not presolve(FactorGraph.from_log_tables([4] * 21, factors).given({7: 1})).core.n


def test_a_result_keeps_its_names_when_saved_or_pickled(tmp_path):
    states = {"sky": ["clear", "cloud", "rain"], ("lawn", 1): ["dry", "wet"]}
    graph = FactorGraph(states, [(["sky", ("lawn", 1)], [[9, 1], [8, 2], [1, 9]])])
    result = solve(graph.given({("lawn", 1): "wet"}))
    result.save(tmp_path / "result.json")
    for copy in FactorResult.load(tmp_path / "result.json"), pickle.loads(pickle.dumps(result)):
        assert copy.marginal("sky") == pytest.approx(
            {"clear": 1 / 12, "cloud": 2 / 12, "rain": 0.75}
        )
        assert copy.factor_marginals[0][:, 0].sum() == 0
        assert copy.to_dict() == result.to_dict()
    assert solve(graph, start=result).lower == pytest.approx(math.log(30))


@pytest.mark.parametrize(
    ("states", "factors", "cause"),
    [
        ([2, 0], [], "at least one"),
        ([2.5], [], "whole number"),
        ({"a": "xy"}, [], "whole number"),
        ({"a": ["x", "x"]}, [], "distinct"),
        ({"a": 2, "b": 2}, [("ab", np.ones((2, 2)))], "list or a tuple"),
        ([2, 2], [({0, 1}, np.ones((2, 2)))], "list or a tuple"),
        ([2, 3], [((0, 1), np.ones((3, 2)))], r"shape \(2, 3\)"),
        ([2, 2], [((0, 0), np.ones((2, 2)))], "twice"),
        ([2], [((-1,), [1, 1])], "no variable -1"),
        ([2], [((0,), [1, -1])], "negative"),
        ([2], [((0,), [1, np.nan])], "NaN"),
        ([2], [((0,), [1, np.inf])], "infinite"),
        ([2], [[0]], "pair"),
        ([2] * 40, [(range(40), 1.0)], "beyond the limit"),
        ([10**12], [], "beyond the limit"),
    ],
)
def test_a_faulty_graph_is_refused_with_its_cause(states, factors, cause):
    with pytest.raises(InputError, match=cause):
        FactorGraph(states, factors)


@pytest.mark.parametrize("states", [2, 4])
def test_huge_weights_beside_evidence_leave_no_table_on_one_variable(states, tmp_path):
    own = np.array([1e8 / 3, 0.1, -1e8 / 7, 0.7])[:states]
    seen = np.column_stack((np.zeros(states), own))
    ring = potts(0, n=3, states=states, strength=0.5)
    factors = [*zip(ring.scopes, ring.log_tables, strict=True)]
    for i in range(3):
        factors += [((i, 3), seen), ((i,), -own)]
    graph = FactorGraph.from_log_tables([states] * 3 + [2], factors).given({3: 1})
    result = solve(graph, certificate=tmp_path / "proof")
    assert result.lower <= solve(ring, eps=1e-8).lower <= result.upper < result.lower + 1e-3
    assert check(tmp_path / "proof", graph).status == "verified"
    bounds = bethe_opt.log_z_bounds(graph, eps=1e-3)
    assert bounds.lower <= log_z(ring) <= bounds.upper < bounds.lower + 1e-3
