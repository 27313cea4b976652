"""The outside solvers: what each is believed on, their options, and how they stop."""

import logging
import math
import tempfile
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from bethe_opt import Energy, InputError, Start, Stop, minimize
from bethe_opt.energy import isolation
from bethe_opt.energy.check import checked_solve
from bethe_opt.energy.registry import backend_name, load_backend
from bethe_opt.formats.energies import read_problem
from bethe_opt.testing import check_backend
from bethe_opt_backends.cpsat import CpSat
from bethe_opt_backends.general import call
from bethe_opt_backends.natives import programs
from bethe_opt_backends.natives.problem import Found
from tests.minimize.energies import all_energies, complete, spin_glass
from tests.minimize.solvers import PROGRAMS, available


def with_one_forbidden_pair(n):
    """The all-zero labelling is forbidden, so it cannot refute a false "infeasible"."""
    energy = spin_glass(complete(n), 0)
    tables = [energy.table(e).copy() for e in range(len(energy.edges))]
    tables[0][0, 0] = np.inf
    return Energy([energy.unary(i) for i in range(n)], energy.edges, tables)


@pytest.mark.parametrize(
    "spec",
    [
        *(f"milp:solver={name},reduce=0,root=0" for name in ("highs", *PROGRAMS)),
        "cpsat:reduce=0,root=0",
        "cpsat:reduce=0,root=1",
        "toulbar2:reduce=1,vac=1",
        "mplp:triangles=0,sweeps=1",
    ],
)
def test_each_solver_conforms(spec):
    check_backend(available(spec), count=1)


@pytest.mark.parametrize(
    "spec",
    [
        *(f"milp:solver={name},reduce=0,root=0" for name in PROGRAMS),
        *(f"milp:solver={name}" for name in ("highs", *PROGRAMS)),
        *("cpsat", "cpsat:reduce=0", "milp:root=0", "toulbar2:reduce=1", "toulbar2:root=1"),
    ],
)
def test_the_solver_closes_a_gap_that_triangles_leave(spec, calls):
    """With every two spins opposed, triangles allow 2/3 of the edges to be cut."""
    random, edges = np.random.default_rng(0), complete(7)
    energy = Energy([[0, 0]] * 7, edges, [np.eye(2) * random.uniform(1, 1.2) for _ in edges])
    gap = 5e-5 if "cbc" in spec else None  # CBC's bound is charged a millionth of the cost.
    least = float(all_energies(energy).min())
    result = minimize(energy, backend=available(spec), gap=gap)
    assert (result.status, result.route) == ("optimal", (spec,))
    assert result.energy == pytest.approx(least)
    assert least - 1e-4 < result.lower_bound <= least + 1e-12
    module, problem = calls[-1]
    assert module != "root"
    assert bool(len(problem.cuts.floors)) == ("root=0" not in spec and spec != "toulbar2:reduce=1")


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_time_out_proves_nothing_false(name):
    energy, spec = with_one_forbidden_pair(16), available(f"milp:solver={name},reduce=0,root=0")
    least = float(all_energies(energy).min())
    for limit in np.linspace(0.02, 0.13, 12) if name == "cbc" else [0.3]:
        result = minimize(energy, backend=spec, time_limit=limit)
        assert result.status != "infeasible"
        assert result.lower_bound <= least + 1e-12


@pytest.mark.parametrize("seed", [3, 9])
def test_cbc_is_not_believed_on_a_near_tie(seed):
    """CBC 2.10 calls a labelling optimal here that is about a part in 10^8 above the best."""
    random, edges = np.random.default_rng(seed), complete(7)
    tables = np.eye(2) + 1e-7 * random.random((len(edges), 2, 2))
    energy = Energy(1e-7 * random.random((7, 2)), edges, tables)
    backend, least = (
        load_backend(available("milp:solver=cbc,reduce=0,root=0")),
        all_energies(energy).min(),
    )
    assert least - 1e-4 <= backend.solve(energy, gap=0, stop=Stop()).lower_bound <= least


def test_cbc_is_not_believed_when_its_limit_may_have_spoken(monkeypatch, calls):
    minimize(with_one_forbidden_pair(3), backend="milp:reduce=0,root=0")
    problem = calls[0][1]._replace(options={"solver": "cbc"})

    def cut_short(model, options, limit, folder, log):
        ending = "infeasible" if limit else "unknown"
        return SimpleNamespace(solver=SimpleNamespace(termination_condition=ending), solution=[])

    monkeypatch.setattr(programs, "_run", cut_short)
    assert programs.solve(problem) == Found()


@pytest.mark.parametrize(
    "spec",
    [
        "milp:solver=cbc,reduce=0,root=0,ratio=0.9",
        "milp:solver=glpk,reduce=0,root=0,mipgap=0.9",
        "milp:reduce=0,root=0,objective_bound=0",
        "cpsat:reduce=0,root=0,fix_variables_to_their_hinted_value=true",
        "cpsat:reduce=0,root=0,use_exact_lp_reason=false",
        "milp:reduce=0,root=0,user_objective_scale=3,mip_max_nodes=1",
        "milp:reduce=0,root=0,user_bound_scale=3",
        "milp:solver=scip,reduce=0,root=0,lp/checkdualfeas=false",
        "toulbar2:vns=-1",
    ],
)
def test_an_option_that_can_void_a_proof_leaves_the_labelling_alone(spec, caplog):
    energy = spin_glass(complete(7), 1)
    with caplog.at_level(logging.WARNING):
        backend = load_backend(available(spec))
    assert "but not its status or bound" in caplog.text
    start = Start(np.zeros(7, np.int64))
    answer, _ = checked_solve(backend, energy, gap=1e-6, stop=Stop(0.5), start=start)
    assert answer.status == "feasible"
    termwise = sum(energy.unary(i).min() for i in range(7))
    termwise += sum(energy.table(e).min() for e in range(21))
    assert answer.lower_bound <= termwise


def test_a_scaled_objective_gives_no_false_bound(data):
    problem = read_problem(data / "faults/highs-scale.txt", kind="ising")
    spec = "milp:reduce=0,root=0,user_objective_scale=3,mip_max_nodes=1"
    assert minimize(problem.energy, backend=spec).lower_bound <= -341


@pytest.mark.parametrize("name", ["cpsat", "milp", "toulbar2"])
def test_any_seed_will_do(name):
    energy, spec = spin_glass(complete(3), 0), available(f"{name}:reduce=0,root=0")
    assert minimize(energy, backend=spec, seed=2**32 - 1).status == "optimal"


@pytest.mark.parametrize(
    ("spec", "word"),
    [
        ("cpsat:linearisation=2", "linearisation"),
        ("cpsat:linearization_level=high", "high"),
        ("toulbar2:vacuum=1", "vacuum"),
        ("toulbar2:vac=yes", "yes"),
        ("milp:presolv=off", "presolv"),
        ("milp:reduce=2", "0 or 1"),
        ("milp:solver=cbc,bogus=1", "bogus"),
        ("milp:solver=cbc,cuts=perhaps", "cutsOnOff"),
        ("milp:solver=glpk,bogus=1", "bogus"),
        ("milp:solver=scip,limits/bogus=1", "bogus"),
        ("milp:solver=scip,limits/nodes=few", "few"),
        ("mplp:sweeps=0", "sweeps"),
    ],
)
def test_a_bad_option_is_refused(spec, word):
    with pytest.raises(InputError, match=word):
        load_backend(available(spec))


@pytest.mark.parametrize(
    ("plain", "option"),
    [
        ("toulbar2:root=0", "backtrackLimit=1"),
        ("cpsat:reduce=0,root=0", "stop_after_first_solution=true"),
        ("milp:reduce=0,root=0", "mip_max_nodes=0"),
        ("milp:solver=scip,reduce=0,root=0", "limits/solutions=1"),
        ("mplp:sweeps=4", "triangles=0"),
    ],
)
def test_an_option_reaches_its_solver_and_no_later_call(plain, option):
    energy = spin_glass(complete(8), 2)
    assert minimize(energy, backend=available(f"{plain},{option}")).status != "optimal"
    assert minimize(energy, backend=plain).status == "optimal"


def test_toulbar2_takes_the_same_course_whatever_it_solved_before():
    def bounds():
        seen = set()
        checked_solve(plain, energy, gap=0.0, stop=Stop(), watch=lambda bound, _: seen.add(bound))
        return seen

    plain, energy = load_backend(available("toulbar2")), spin_glass(complete(20), 0)
    minimize(energy, backend="toulbar2:backtrackLimit=1")
    before = bounds()
    check_backend(plain, count=0)  # On energies with no costs, it changes its own options.
    minimize(spin_glass(complete(7), 1), backend="toulbar2:vns=-1", time_limit=0.5)
    assert len(before) > 20
    assert bounds() == before


def test_an_instance_is_named_with_its_options():
    assert backend_name(CpSat(reduce=False, symmetry_level=0)) == "cpsat:reduce=0,symmetry_level=0"


@pytest.mark.parametrize(
    "spec",
    [
        "toulbar2",
        "cpsat:reduce=0,root=0",
        "milp:reduce=0,root=0",
        "milp:solver=scip,reduce=0,root=0",
    ],
)
def test_an_interrupted_solver_keeps_what_it_reported(spec):
    energy, stop, seen = spin_glass(complete(45), 0), Stop(60), []

    def watch(bound, value):
        seen.append((bound, value))
        stop.interrupted = bound > seen[0][0] and (value < math.inf or "scip" in spec)

    backend = load_backend(available(spec))
    answer, value = checked_solve(backend, energy, gap=0.0, stop=stop, watch=watch)
    assert stop.interrupted
    assert (answer.lower_bound, value) == seen[-1]
    assert seen[0][0] < answer.lower_bound < value


@pytest.mark.parametrize(
    "spec", ["cpsat:reduce=0,root=0", "milp:reduce=0,root=0", "milp:reduce=0,root=1"]
)
def test_a_stopped_solver_stays_loaded(spec, monkeypatch):
    """The patience is long, so that a slow machine does not kill a solver that obeys."""
    monkeypatch.setattr(isolation, "POLL", 4)
    monkeypatch.setattr(call, "_GRACE", 20)
    backend, stop, seen = load_backend(spec), Stop(None), []

    def watch(bound, value):
        seen.append(bound)
        stop.interrupted = len(seen) > 2

    checked_solve(backend, spin_glass(complete(45), 0), gap=0.0, stop=stop, watch=watch)
    children = set(psutil.Process().children())
    assert minimize(spin_glass(complete(3), 0), backend=spec).status == "optimal"
    assert set(psutil.Process().children()) == children


def test_a_killed_call_leaves_no_program_and_no_file(monkeypatch, tmp_path):
    backend, started = load_backend(available("milp:solver=cbc,reduce=0,root=0")), []
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    class UntilCbcRuns(Stop):
        def __call__(self):
            for process in psutil.Process().children(recursive=True):
                if "-solve" in process.as_dict(["cmdline"])["cmdline"] or ():
                    started.append(process)
                    self.interrupted = True
            return super().__call__()

    backend.solve(spin_glass(complete(45), 0), gap=0.0, stop=UntilCbcRuns(60))
    assert started
    _, alive = psutil.wait_procs(started, timeout=2)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert not list(tmp_path.iterdir())
