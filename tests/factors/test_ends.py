"""How bounds on regions add up to the two ends, in the solver and in the checker."""

from functools import cache

import numpy as np
import pytest

from bethe_opt import FactorGraph, Stop, solve
from bethe_opt.factors.branching import Tree, shave
from bethe_opt.factors.core import Point
from bethe_opt.factors.presolve import presolve
from bethe_opt.factors.region import Incumbent
from bethe_opt.factors.relaxation import chords, reweighted
from bethe_opt.factors.search import Search
from bethe_opt.factors.statement import core_statement
from bethe_opt.proof.step import Unsound
from bethe_opt_check import check
from bethe_opt_check.container import Rejected
from bethe_opt_check.factors.boxes import Box
from bethe_opt_check.factors.soft import Soft
from bethe_opt_check.factors.steps import greatest
from tests.checker.records import load, record, save
from tests.factors.cases import bethe_value, no_point, potts
from tests.factors.planted import (
    PAIRS,
    box_around,
    checkers_core,
    marginals,
    planted,
    replay,
    twins,
)


def wells():
    return potts(1, n=4, strength=2.2)


@cache
def optimum():
    """The best of the three wells."""
    core = presolve(wells()).core
    hints = np.tile(9 * np.eye(3), 4)
    return max(Search.begun(core, 1e-3, Stop(), 0, False, hint).best.lower for hint in hints)


def begun(eps=1e-3):
    search = Search.begun(presolve(wells()).core, eps, Stop(), 0, True, None)
    search.root.narrow(1e-3, 1.0)
    return search


def proved(search, regions=None):
    fields = core_statement(search)
    stated = record(**fields | ({"regions": regions} if regions else {}))
    box = Box(Soft(checkers_core(search.core), stated))
    with np.errstate(all="ignore", invalid="raise"):
        return greatest(box, stated.records("regions"), search.best.lower)


@pytest.mark.parametrize("eps", [1e-3, 0.4])
def test_a_tree_keeps_the_optimum_and_the_checker_finds_its_bound(eps, monkeypatch):
    monkeypatch.setattr("bethe_opt.factors.branching.SETTLED", 1.0)  # for the checker's sake
    search = begun(eps)
    before, tree = search.root.bound, Tree(search)
    for _ in range(3):
        assert optimum() <= search.upper <= before
        if tree.can_grow():
            tree.grow()
    assert search.upper < before
    assert proved(search) == pytest.approx(search.upper, abs=1e-8)


def test_a_region_that_cannot_be_split_keeps_its_bound(monkeypatch):
    search = begun()
    tree = Tree(search)
    before = search.upper
    monkeypatch.setattr(Tree, "_split", lambda *_: [])
    while tree.can_grow():
        tree.grow()
    assert search.upper == before


def test_a_slice_is_cut_off_only_once_it_is_closed_and_its_bound_is_kept():
    graph = potts(1, n=4, states=2, strength=2.2)
    search = Search.begun(presolve(graph).core, 0.05, Stop(), 0, True, None)
    root = search.root
    root.narrow(1e-3, 1e7)
    box, ends, steps = root.box.copy(), root.ends, len(root.steps)
    state = 1 - int(box.reference[0])
    assert not root.peel(0, state, 0.0, 0, lambda _: False)
    np.testing.assert_equal((root.box, len(root.steps), root.peeled), (box, steps, -np.inf))
    before = root.bound
    for side, cut, bound in (0, 1.0, before - 1), (1, -1.0, before - 2):
        assert root.peel(0, state, cut, side, lambda part, b=bound: not setattr(part, "bound", b))
        assert root.box.belief[1 - side, state] == cut
        assert root.peeled == before - 1
    assert np.ptp(root.ends[:, 0]) < np.ptp(ends[:, 0])
    root.bound = search.best.lower
    assert search.upper == before - 1


def test_shaving_keeps_the_optimum_in_the_upper_end_and_the_checker_finds_its_bound():
    core = presolve(potts(1, n=4, states=2, strength=2.2)).core
    search = Search.begun(core, 0.05, Stop(), 0, True, None)
    search.polish()
    root = search.root
    root.narrow(1e-3, 1e7)
    taken = [shave(search, 0, side) for side in (0, 1) for _ in range(6)]
    assert any(taken)
    root.narrow(1e-3, 1e7)
    if root.bound > -np.inf:
        root.relax(chords(core, root.ends), search.best.messages)
    assert search.best.lower <= root.peeled <= search.best.lower + 0.05
    assert proved(search) == pytest.approx(search.upper, abs=1e-8)


def test_what_a_linear_program_gives_is_checked(monkeypatch):
    search = Search.begun(presolve(no_point()).core, 1e-3, Stop(), 0, True, None)
    assert search.upper == -np.inf
    core, prices = search.core, search.best.prices
    point = Point(np.full(len(core.unary), 0.5), np.full(len(core.logs), 0.25))
    for found in None, -prices, point:
        monkeypatch.setattr("bethe_opt.factors.region.vertex", lambda *_, found=found: found)
        (best := Incumbent(core, Stop())).offer_vertex(1.0)
        assert (best.prices, best.point, best.lower) == (None, None, -np.inf)


def test_a_ball_rests_on_the_gap_and_holds_the_optimum():
    search = Search.begun(presolve(potts(0, n=3, strength=0.8)).core, 1e-3, Stop(), 0, True, None)
    search.polish()
    root, q = search.root, search.best.point.states[:3]
    root.narrow(1e300, 1.0)
    root.box.belief[:] *= 9
    root._ends = None
    before = root.ends
    search.reweight(search.best.messages.copy(), search.claims, 0)
    assert 0 < q @ np.log(q / root.box.centre[:3]) <= root.box.radius[0] < 1
    assert np.ptp(root.ends[:, 0]) < np.ptp(before[:, 0])
    root.confine(1, reweighted(search.core, root.ends, search.claims), search.best.messages, 9.0)
    root.confine(1, chords(search.core, root.ends), search.best.messages, search.best.lower)
    assert root.box.radius[1] == np.inf, "only a root has entropy to spare"
    assert search.best.lower <= proved(search) <= search.upper + 1e-9


def test_a_part_has_its_own_ratios_and_limits():
    point = planted(0, PAIRS)
    region, twin = twins(point.core, box_around(point, 2.0, np.random.default_rng(0)))
    q = np.exp(point.belief)
    for _ in range(2):
        region.compare(np.arange(3), Stop())
        replay(region, twin)
        assert ((region.ends[0] <= q) & (q <= region.ends[1])).all()
        assert (region.ends[0] >= region.ratios.limits[0]).all()
        assert (region.ends[1] <= region.ratios.limits[1]).all()
    state = int(region.box.reference[0] + 1) % 3
    before = [array.copy() for array in region.ratios], twin.limits.copy(), twin.ratios.copy()
    part, twins_part = region.split_at(0, state, region.box.belief[1, state] - 0.01)[0], twin.copy()
    part.compare(np.arange(3), Stop())
    replay(part, twins_part)
    np.testing.assert_equal((list(region.ratios), twin.limits, twin.ratios), before)


def test_the_lower_end_is_the_best_value_that_was_attained():
    search = begun()
    lower, whole = search.best.lower, search.best.whole
    uniform = Point(*marginals(np.full((3,) * 4, 1 / 81), wells().scopes[:6]))
    assert not search.best.offer_point(uniform)
    assert search.best.whole is whole
    assert search.best.lower == lower <= optimum() + 1e-6
    search.root.bound = lower - 1e-9
    with pytest.raises(Unsound):
        _ = search.upper
    search.best.lower = -np.inf
    for shift in -1, 1:
        search.root.bound = search.core.least_value + shift
        assert search.upper == (search.root.bound if shift > 0 else -np.inf)


def test_the_checker_takes_a_bound_only_from_parts_that_are_all_there():
    search = begun()
    first = proved(search)
    root = core_statement(search)["regions"][0]["steps"]

    def cut(parts, at=0.0, **changes):
        step = {"rule": "cut", "variable": 0, "state": state, "cut": at, "parts": parts} | changes
        return [{"steps": [*root, step]}, {"steps": root[:1]}, {"steps": []}]

    state = int(search.root.box.reference[0] + 1) % 3
    assert proved(search, cut([1, 2])) == first
    assert proved(search, cut([2, 1], at=99.0)) < first
    assert proved(search, cut([1, 2], at=99.0)) == first
    nested = cut([2, 1], at=99.0)
    nested[2] = {"steps": [nested[0]["steps"][-1] | {"parts": [3, 4]}]}
    nested[0]["steps"][-1]["parts"] = [2, 5]
    nested += [{"steps": []}, {"steps": []}, nested[1]]
    assert proved(search, nested) == proved(search, cut([2, 1], at=99.0))
    for parts in [1, 1], [0, 1], [1, 3], [True, 2], [1, -1]:
        with pytest.raises(Rejected, match="later regions"):
            proved(search, cut(parts))
    for change in {"variable": -1}, {"state": 3}, {"state": -1}, {"rule": "halve"}:
        with pytest.raises(Rejected, match=r"out of range|unknown"):
            proved(search, cut([1, 2], **change))
    with pytest.raises(Rejected, match="unknown"):
        proved(search, [{"steps": [root[0] | {"rule": "guess"}]}])


def ring(states, offset):
    """On one cycle, log Z_B is the log of the greatest eigenvalue. Evidence leaves two on one pair."""
    table = np.random.default_rng(0).normal(0, 1.0, (states, states))
    factors = [((0, 1), table), ((0, 1, 2), np.stack((table, 0 * table), axis=2)), ((), offset)]
    graph = FactorGraph.from_log_tables([states, states, 2], factors).given({2: 0})
    return graph, np.longdouble(offset) + 2 * np.log(np.linalg.norm(np.exp(table), 2))


@pytest.mark.parametrize(("states", "offset"), [(2, 5.0), (3, -5.0), (3, 1e12 / 3)])
def test_the_ends_of_the_core_are_moved_outwards_to_the_graph(states, offset, tmp_path):
    graph, exact = ring(states, offset)
    result = solve(graph, eps=0.1 if offset > 9 else 1e-4, certificate=tmp_path / "proof")
    assert result.status == "certified"
    value = bethe_value(graph, result.marginals, result.factor_marginals)
    assert value == pytest.approx(result.lower, abs=1e-7, rel=1e-12)
    for ends in result, check(tmp_path / "proof", graph):
        assert exact - 0.1 <= ends.lower <= exact <= ends.upper <= exact + 0.1
    assert all(entry.lower <= exact <= entry.upper for entry in result.trace)
    fields = load(tmp_path / "proof")
    for name, shift in ("lower", 0.2), ("upper", -0.2):
        forged = save(tmp_path / "forged", fields | {name: fields[name] + shift})
        assert check(forged).status == "rejected"
    assert check(tmp_path / "proof", ring(states, 0.0)[0]).status == "rejected"


def test_every_turn_reports_a_true_interval_and_a_graph_with_a_point_is_feasible():
    result = solve(potts(0, n=3, strength=0.8), eps=1e-3)
    assert result.status == "certified"
    assert len({entry.step for entry in result.trace}) > 1
    assert all(each.lower <= result.lower <= result.upper <= each.upper for each in result.trace)
    assert solve(no_point()).status == "infeasible"


def test_a_split_that_is_off_widens_both_ends():
    for off in -4e-3, 4e-3:
        near = np.repeat([[[2.0], [1]], [[1], [off]]], 2, axis=2)
        factors = [((0, 1, 2), near), ((0, 1), np.diag([0.0, 40.0]))]
        result = solve(FactorGraph.from_log_tables([2] * 3, factors), eps=1.0)
        assert result.lower <= 40 + off + np.log(2) <= result.upper < result.lower + 0.01
