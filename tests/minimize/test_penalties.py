"""`optimal` means it, whatever the penalties and the constant, and such energies are solved."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from bethe_opt import Answer, Backend, Energy, InputError, backends, compare, minimize
from bethe_opt.energy.penalties import gathered
from bethe_opt.energy.registry import load_backend
from bethe_opt.energy.rescaling import Rescaled
from tests.minimize.energies import complete, spin_glass
from tests.minimize.test_backends import installed

EXACT_BACKENDS = "auto", "elimination", "cpsat", "milp", "toulbar2", "flow", "graphcut", "pymaxflow"
PENALTIES = {
    "cover": [[1, 0], [0, 0]],
    "implication": [[0, 0], [1, 0]],  # It alone is submodular.
    "expanded cover": [[0, 0], [0, 1]],  # As a QUBO holds M (1 - x)(1 - y).
    "unavoidable": [[1, 0], [0, 1]],
}


def penalised(kind, penalty, constant, whole, seed, n=7):
    random = np.random.default_rng(seed)
    unary = random.uniform(-9 * (kind == "implication"), 9, (n, 2))
    unary = unary.round() if whole else unary
    edges = random.permutation(complete(n))[: 2 * n]
    if kind == "implication":
        edges = random.permuted(edges, axis=1)
    if kind == "expanded cover":
        unary[:, 1] -= penalty * np.bincount(edges.ravel(), minlength=n)
        constant += penalty * len(edges)
    return Energy(unary, edges, [penalty * np.array(PENALTIES[kind])] * len(edges), constant)


def exactly(energy, labels):
    return sum(map(Fraction, energy._paid(np.array(labels))), Fraction(energy.constant))


def every_energy(energy):
    return [exactly(energy, x) for x in itertools.product(*map(range, energy.labels))]


@pytest.mark.parametrize("name", ["auto", *(info.name for info in backends())])
def test_optimal_is_within_the_gap_and_penalties_are_solved(name):
    sizes = (1e4, 0.0), (1e10, -1e15), (1e15, 0.0), (10.0, 1e15)
    for seed, (kind, (penalty, constant)) in enumerate(itertools.product(PENALTIES, sizes)):
        whole = (seed + seed // 4) % 2
        energy = penalised(kind, penalty, constant, whole, seed)
        if name != "auto" and load_backend(installed(name)).refusal(energy.shape):
            continue
        result, least = minimize(energy, backend=name), min(every_energy(energy))
        case = kind, penalty, constant, whole, result.message
        assert result.lower_bound <= float(least), case
        assert "out of time" not in result.message, case
        if result.status == "optimal":
            exact = whole and abs(least) < 2**53
            rounding = 5 * math.ulp(float(least) - constant)
            assert exactly(energy, result.labels) - least <= (0 if exact else 1e-6 + rounding), case
            assert result.energy == result.lower_bound or not exact, case
        elif name == "auto" or (name in EXACT_BACKENDS and kind in ("cover", "implication")):
            pytest.fail(f"not solved: {case}")


@pytest.mark.parametrize("seed", range(8))
def test_rescaling_is_exact_up_to_the_known_labelling_and_never_above(seed):
    energy = penalised("cover", 1e13, 0.1 * seed, False, seed, n=6)
    energy = energy._with_costs(energy.unary_costs + 1e9 * (seed % 2), energy.table_costs, 0.3)
    scaled = Rescaled(energy).again(known := np.ones(6, np.int64))
    for old, new in zip(every_energy(energy), every_energy(scaled.energy), strict=True):
        assert new + scaled.offset == old or exactly(energy, known) <= new + scaled.offset < old
        assert scaled.original_bound(float(new)) <= Fraction(float(new)) + scaled.offset


@pytest.mark.parametrize("penalty", [1e6, 1e11 / 3, 1e13])
@pytest.mark.parametrize("whole", [False, True])
def test_penalties_that_were_multiplied_out_are_gathered_exactly(penalty, whole):
    energy = penalised("expanded cover", penalty, 0.0, whole, 0, n=6)
    assert every_energy(gathered(energy)) == every_energy(energy)
    energy = penalised("expanded cover", penalty, 0.0, whole, 0, n=40)
    assert Rescaled(energy).again(np.ones(40, np.int64)).energy.magnitude < 1e-2 * energy.magnitude


@pytest.mark.parametrize(
    ("file", "least"),
    [
        ("cover.lg", 30.998),
        ("cover.wcsp", 93),
        ("big-m.LG.xz", 13600048.49),
        ("big-offset.json", 999999999999977),
    ],
)
def test_files_with_large_costs(data, cli, file, least):
    found = cli("map", data / "faults" / file, "--json").json()
    assert found["status"] == "optimal"
    assert found["energy"] == pytest.approx(least, abs=0.006, rel=0)
    assert found["energy"] - found["lower_bound"] <= found["gap"] == 1e-6


def test_the_gap_is_the_users_to_set():
    energy = spin_glass(complete(8), 0)
    left = minimize(energy, backend="qpbo")
    gap = left.energy - left.lower_bound
    assert left.status == "feasible"
    assert f"a gap of {gap:.3g}" in left.message
    assert minimize(energy, backend="qpbo", gap=0.99 * gap).status == "feasible"
    assert minimize(energy, backend="qpbo", gap=1.01 * gap).status == "optimal"
    for bad in (-1, math.nan, math.inf, "wide"):
        with pytest.raises(InputError, match="gap"):
            minimize(energy, gap=bad)


@pytest.mark.parametrize("name", ["auto", "cpsat", "milp"])
def test_tiny_costs_beside_penalties_get_a_tiny_gap(name):
    energy = penalised("cover", 1e10, 0.0, False, 0)
    energy = energy._with_costs(1e-10 * energy.unary_costs, 1e-10 * energy.table_costs, 0.0)
    result = minimize(energy, backend=name)
    assert (result.status, result.energy) == ("optimal", float(min(every_energy(energy))))


class Coarse(Backend):
    """Its labelling is the worse of two, and its bound is true."""

    def solve(self, energy, *, gap, stop, start=None):
        return Answer("optimal", [1, 0], energy.constant - 50)


def test_compare_ranks_a_worse_labelling_as_neither_solved_nor_best():
    energy = Energy([[0, 1], [0, 1e15]], [], [], 1e14)
    found = compare(energy, mode="energy", backends=[f"{__name__}:Coarse", "elimination"])
    assert [row.status for row in found.rows] == ["feasible", "optimal"]
    assert [(s.solver == "elimination", s.solved, s.best) for s in found.standings] == [
        (True, 1, 1),
        (False, 0, 0),
    ]
