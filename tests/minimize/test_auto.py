"""`auto` for energies: each of its methods alone, and all of them in turns."""

import threading
from dataclasses import replace

import numpy as np
import psutil
import pytest

from bethe_opt import Energy, Persistent, Stop, minimize
from bethe_opt.base.work import metered
from bethe_opt.energy import auto
from bethe_opt.energy.annealing import anneal
from bethe_opt.energy.auto import branching
from bethe_opt.energy.auto.outside import Outside
from bethe_opt.energy.auto.search import Search
from bethe_opt.energy.incumbent import Incumbent
from bethe_opt.energy.isolation import isolated
from bethe_opt.energy.local_search import LocalSearch
from bethe_opt_backends.toulbar2 import Toulbar2
from tests.minimize.energies import all_energies, complete, grid, random_energy, spin_glass
from tests.minimize.test_backends import installed
from tests.minimize.test_general_solvers import with_one_forbidden_pair


@pytest.fixture
def only(monkeypatch):
    def choose(*methods, outside=()):
        monkeypatch.setattr(auto, "METHODS", methods)
        monkeypatch.setattr(auto, "OUTSIDE", outside)

    return choose


def assert_solves(energy, **options):
    result, least = minimize(energy, **options), float(all_energies(energy).min())
    assert result.status == ("optimal" if least < np.inf else "infeasible")
    assert result.energy == pytest.approx(least)
    assert result.lower_bound <= least + 1e-12
    return result


def max_cut(n, m):
    pairs = np.random.default_rng(0).permutation(np.column_stack(np.triu_indices(n, 1)))[:m]
    return Energy([[0, 0]] * n, pairs, [np.eye(2) - 1] * m)


@pytest.mark.parametrize("field", [0.0, 0.3])
@pytest.mark.parametrize(
    "methods", [[auto.OnCycles], [auto.OnSpins], [auto.OnCycles, auto.OnSpins, auto.Elimination]]
)
def test_branching_on_weak_bounds_reaches_the_optimum(methods, field, only, monkeypatch):
    only(*methods)
    monkeypatch.setattr(branching, "elimination_order", lambda labels, *_: (labels > 1).sum() < 7)
    for method in (auto.OnCycles, auto.OnSpins):
        monkeypatch.setattr(method, "efforts", lambda *_: (1.0, 1.0))
    assert_solves(spin_glass(complete(12), 0, field=field))


@pytest.mark.parametrize("method", [auto.OnCycles, auto.Elimination])
def test_a_method_alone_takes_any_shape_and_what_is_forbidden(method, only):
    only(method)
    for seed in range(40):
        assert_solves(random_energy(seed, whole=seed % 2, scale=10.0))


@pytest.mark.parametrize("whole", [False, True])
def test_qpbo_keeps_an_optimum_alive(whole):
    """Whole costs tie often, and so its intervals may leave out some of the optima."""
    shrunk = 0
    for seed in range(30):
        random, edges = np.random.default_rng(seed), grid(3)
        unary, tables = 2 * random.normal(size=(9, 2)), 2 * random.normal(size=(len(edges), 2, 2))
        energy = Energy(
            unary.round() if whole else unary, edges, tables.round() if whole else tables
        )
        search, least = Search(Incumbent(energy), Stop(), 0, 1), all_energies(energy).min()
        auto.Persistency(search).run()
        assert all_energies(search.part(search.alive).energy).min() == pytest.approx(least)
        assert search.best.proved <= least
        shrunk += not search.alive.all()
    assert shrunk > 20


def test_the_error_of_persistent_labels_is_taken_off_later_bounds():
    search = Search(Incumbent(Energy([[0.5, 0.25]], [], [], -9.0), gap=1.0), Stop(), 0, 1)
    first = np.zeros(1, np.int64)
    search.keep(Persistent(first, first, 0.25))
    assert search.alive.all()
    search.keep(Persistent(first + 1, first + 1, 2.0**-8))
    search.prove(0.0)
    assert (search.alive.tolist(), search.best.proved) == ([False, True], -(2.0**-8))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", auto.OUTSIDE)
def test_an_outside_solver_alone(name, threads, only):
    only(outside=[installed(name)])
    energy = (
        with_one_forbidden_pair(9) if name == "cpsat" else spin_glass(complete(9), 0, field=0.0)
    )
    assert assert_solves(energy, threads=threads).route == (name,)


@pytest.mark.parametrize("fault", ["absent", "dies"])
def test_the_rest_go_on_without_toulbar2(fault, only, monkeypatch, caplog):
    if fault == "absent":
        monkeypatch.setattr(Toulbar2, "requires", ("absent_module",))
    else:
        monkeypatch.setattr(
            Toulbar2, "solve", lambda *_, **__: isolated("os:_exit", 1, stop=Stop())
        )
    monkeypatch.setattr(auto.outside, "ENERGIES", replace(auto.outside.ENERGIES, favourite=1e9))
    only(auto.OnCycles, outside=[installed("toulbar2") if fault == "dies" else "toulbar2"])
    route = assert_solves(spin_glass(complete(15), 1)).route
    assert ("toulbar2" in route) == (fault == "dies")
    warning = "toulbar2 failed, and the other methods go on without it: "
    assert (warning in caplog.text and "exit status 1" in caplog.text) == (fault == "dies")


def test_an_outside_solver_is_suspended_between_turns_and_leaves_nothing_behind():
    def suspended():
        return psutil.STATUS_STOPPED in [child.status() for child in psutil.Process().children()]

    outside = Outside(Search(Incumbent(spin_glass(grid(30), 0)), Stop(), 0, 1), "milp")
    outside.run()
    assert any(suspended() or threading.Event().wait(0.01) for _ in range(500))
    outside.close()
    assert outside.bid() is None
    assert not suspended()


def test_with_no_memory_for_a_proof_it_anneals_and_ends():
    result = minimize(spin_glass(complete(30), 0), memory_limit=1000, time_limit=None)
    assert (result.status, result.route) == ("feasible", ())
    assert "memory" in result.message


def test_annealing_finds_what_descent_misses():
    energy = spin_glass(grid(6, torus=True), 0)
    search, zeros, random = LocalSearch(energy), np.zeros(36, np.int64), np.random.default_rng(0)
    found = min(search.descend(anneal(search.arcs, zeros, 1e6, random, Stop())) for _ in range(40))
    assert found == pytest.approx(minimize(energy, backend="elimination").energy)
    assert found < search.descend(zeros) - 1


def test_a_large_max_cut_is_bounded_closely_with_little_work(only):
    only(auto.Restarts, auto.OnCycles, auto.OnSpins)
    search = Search(Incumbent(max_cut(300, 6000)), Stop(), 0, 1)
    methods = [method(search) for method in auto.METHODS]
    with metered() as meter:
        for _ in auto.Scheduler().turns(methods, search.gap, 0.05 * 3700, search.stop):
            assert meter.work < 3e8
    assert search.best.value > search.best.bound > 1.05 * search.best.value
