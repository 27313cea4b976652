"""The `sdp` backend against enumeration, against Clarabel, and against the checker."""

import itertools
import pickle

import numpy as np
import pytest

from bethe_opt import Energy, InputError, Start, Stop, minimize
from bethe_opt.base.arrays import owners
from bethe_opt.energy.energy import Shape
from bethe_opt.energy.registry import load_backend
from bethe_opt.energy.restrict import restrict
from bethe_opt_backends.sdp import definite
from bethe_opt_backends.sdp.relaxation import Relaxation
from bethe_opt_backends.sdp.triangles import Triangles
from bethe_opt_check import definite as checker
from bethe_opt_check.interval import Interval
from tests.checker.test_duals import proved
from tests.minimize.energies import complete, grid, min_marginals, random_energy, spin_glass


def solved(energy, name="sdp", gap=1e-6, **hints):
    return load_backend(name).solve(energy, gap=gap, stop=Stop(), start=Start(**hints))


def bowl(seed, edges=None, labels=5, depth=1.0):
    """Like a mesh of a spin glass: nearly quadratic in uneven positions."""
    random = np.random.default_rng(seed)
    edges = complete(6) if edges is None else edges
    x = np.sort(random.uniform(-1, 1, (np.max(edges) + 1, labels)))
    products = [np.outer(x[i], x[j]) for i, j in edges]
    tables = [random.normal() * product - 0.2 * product**2 for product in products]
    unary = depth * x**2 + random.normal(0, 0.2, (len(x), 1)) * x
    return Energy(unary, edges, tables, 0.5, positions=x)


def assert_true(energy, bound, *label_bounds):
    least, with_label = min_marginals(energy)
    assert bound <= least
    assert all((bounds <= with_label).all() for bounds in label_bounds)


@pytest.mark.parametrize("scale", [1e-300, 1e-6, 1.0, 1e9, 1e200])
@pytest.mark.parametrize("labels", [2, 4])
def test_bounds_hold_for_any_shape_and_scale(labels, scale):
    for seed in range(12):
        energy = random_energy(seed, most_labels=labels, forbidden=0, scale=scale)
        answer = solved(energy, gap=0.0, effort=1e7)
        assert_true(energy, answer.lower_bound, answer.label_bounds)
        assert answer.lower_bound > -np.inf or not 1e-10 < scale < 1e10


@pytest.mark.parametrize("seed", range(12))
def test_every_iterate_proves_true_bounds_even_when_it_is_spoilt(seed):
    random = np.random.default_rng(seed)
    energy = bowl(seed, None if seed % 2 else grid(2), depth=seed % 3)
    relaxation, spins = Relaxation(energy, Start()), spin_glass(complete(9), seed)
    for problem, solver in ((energy, relaxation), (spins, Triangles(spins, Start(), Stop()))):
        for stage in range(9):
            proof = solver.prove()
            joint = [proof.joint_label_bounds(spend) for spend in (1e-3, 0.1, 3.0)]
            assert_true(problem, proof.bound, proof.label_bounds(), *joint)
            solver.adjust(0.0)
            if stage == 6:
                solver.matrices = solver.matrices * random.uniform(0.5, 1.5, solver.matrices.shape)
            solver.ascend(Stop())


def nearly_singular(least, n=400):
    """A sparse matrix with this least eigenvalue, and its eigenvector."""
    random = np.random.default_rng(0)
    pairs = np.unique(random.integers(n // 2, size=(3 * n, 2)) + np.array([0, n // 2]), axis=0)
    matrix = definite.Symmetric(pairs, random.normal(size=len(pairs)), np.zeros(n))
    values, vectors = np.linalg.eigh(matrix.dense())
    return matrix._replace(diagonal=np.full(n, least - values[0])), vectors[:, 0]


def test_a_sparse_factor_tells_the_sign_of_the_least_eigenvalue():
    for least in (1e-9, -1e-9):
        matrix, vector = nearly_singular(least)
        assert (definite.shortfall(matrix, np.abs(vector)) < 1e-9) == (least > 0)


@pytest.mark.parametrize("seed", range(4))
def test_the_factor_of_another_matrix_is_charged_for(seed, monkeypatch):
    """One row is wrong, which may be among the sparse columns or in the dense block."""
    matrix, _ = nearly_singular(1e-6)
    options = {"SymmetricMode": True}
    lu = definite.linalg.splu(matrix.compressed(), "MMD_AT_PLUS_A", 0.0, options=options)
    monkeypatch.setattr(definite.linalg, "splu", lambda *_, **__: lu)
    row = np.argsort(lu.perm_c)[[20, 100, 300, -1][seed]]
    matrix.across[(matrix.pairs == row).any(axis=1)] *= 3
    matrix.diagonal[row] = -0.1
    values, vectors = np.linalg.eigh(matrix.dense())
    assert 0 < -values[0] <= definite.shortfall(matrix, np.abs(vectors[:, 0])) < np.inf
    added = checker.shortfall(Interval(matrix.diagonal), matrix.pairs, Interval(matrix.across))
    assert np.linalg.eigvalsh(matrix.dense() + np.diag(added))[0] >= 0


def test_a_wrong_eigenvalue_only_weakens_the_bound(monkeypatch):
    monkeypatch.setattr("bethe_opt_backends.sdp.bound.least_eigenvalue", lambda *_: (1.0, 0.0))
    for seed in range(6):
        energy = bowl(seed, depth=0.0)
        answer = solved(energy, effort=seed * 1e6)
        assert_true(energy, answer.lower_bound, answer.label_bounds)


def test_joint_label_bounds_beat_reduced_costs():
    energy = bowl(0, depth=2.0)
    least = min_marginals(energy)[0]
    plain, joint = (solved(energy, cutoff=float(least) + 0.05, wants_dual=flag) for flag in (1, 0))
    assert (joint.label_bounds - least).sum() > (plain.label_bounds - least).sum()


def relaxed_by_clarabel(energy, positions, triangles):
    """The primal: marginals that agree, whose moments form a semidefinite matrix."""
    cp = pytest.importorskip("cvxpy")
    n, x = energy.n, np.split(positions, energy.label_start[1:-1])
    moments, p = cp.Variable((n + 1, n + 1), PSD=True), [cp.Variable(len(row)) for row in x]
    cost, rules = energy.constant, [moments[n, n] == 1]
    for i in range(n):
        cost += energy.unary(i) @ p[i]
        rules += [
            cp.sum(p[i]) == 1,
            moments[i, n] == x[i] @ p[i],
            moments[i, i] == x[i] ** 2 @ p[i],
        ]
    for e, (i, j) in enumerate(energy.edges):
        pair = cp.Variable(energy.table(e).shape, nonneg=True)
        cost += cp.sum(cp.multiply(energy.table(e), pair))
        rules += [
            cp.sum(pair, 1) == p[i],
            cp.sum(pair, 0) == p[j],
            moments[i, j] == x[i] @ pair @ x[j],
        ]
    if triangles:
        i, j, k = np.array(list(itertools.combinations(range(n + 1), 3))).T
        for a, b in itertools.product((1, -1), repeat=2):
            rules.append(a * moments[i, j] + b * moments[i, k] + a * b * moments[j, k] >= -1)
    return cp.Problem(cp.Minimize(cost), rules).solve(solver="CLARABEL")


@pytest.mark.parametrize(
    ("energy", "triangles"),
    [
        (bowl(2, complete(8), labels=4, depth=0.0), False),
        (bowl(2, grid(3, torus=True), labels=4, depth=0.0), False),
        (spin_glass(complete(8), 0), False),
        (Energy([[0, 0]] * 7, complete(7), [np.eye(2)] * 21), True),
        (Energy([[0, 0.1]] * 9, complete(9), [np.eye(2) * (1 + k / 99) for k in range(36)]), True),
    ],
)
def test_the_bound_is_the_value_of_the_relaxation(energy, triangles):
    spins = np.tile([-1.0, 1.0], energy.n)
    value = relaxed_by_clarabel(
        energy, spins if energy.positions is None else energy.positions, triangles
    )
    answer = solved(energy, wants_dual=not triangles, effort=5e8)
    assert value < min_marginals(energy)[0] - 0.05, "the relaxation should not be tight"
    assert value - 5e-3 <= answer.lower_bound <= value + (5e-3 if triangles else 1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_the_checker_proves_the_same_from_the_dual(seed):
    whole = bowl(seed, None if seed % 2 else [*grid(3), (1, 0)])
    keep = np.random.default_rng(seed).random(len(whole.positions)) < 0.4
    keep[whole.label_start[:-1]] = True
    energy = restrict(whole, keep).energy
    answer = solved(energy, wants_dual=True, effort=2e7)
    floor, by_label = proved(energy, answer.dual)
    assert floor == pytest.approx(answer.lower_bound, abs=1e-9)
    assert (by_label >= answer.label_bounds - 1e-9).all()


@pytest.mark.parametrize("energy", [bowl(0, complete(12), 9, 0.5), spin_glass(complete(40), 0)])
def test_a_warm_start_is_ahead_and_is_left_unchanged(energy):
    cutoff = energy.evaluate(solved(energy, effort=1e7).labels)
    state, keep = solved(energy, cutoff=cutoff).state, np.ones(len(energy.unary_costs), bool)
    keep[[1, energy.label_start[3]]] = False
    part, before = restrict(energy, keep), pickle.dumps(state)
    warm = solved(part.energy, effort=0, state=state, old_labels=part.old_labels)
    assert warm.lower_bound > solved(part.energy, effort=0).lower_bound + 1
    assert pickle.dumps(state) == before


def test_a_stop_is_read_between_steps():
    class Counted(Stop):
        calls = 0

        def __call__(self):
            self.calls += 1
            return self.calls > 5

    energy, stop = bowl(0, depth=0.0), Counted()
    answer = load_backend("sdp").solve(energy, gap=0.0, stop=stop)
    assert stop.calls < 12
    assert -np.inf < answer.lower_bound < solved(energy).lower_bound


def test_refusals():
    with pytest.raises(InputError, match="forbidden"):
        minimize(Energy([[0, np.inf]], [], []), backend="sdp")
    edges = np.random.default_rng(0).integers(15_000, size=(90_000, 2)) * 2 + [0, 1]
    refusal = load_backend("sdp").refusal
    assert "too long to factorise" in refusal(Shape(np.full(30_000, 3), edges, False))
    assert not refusal(Shape(np.full(200**2, 3), np.array(grid(200)), False))
    with pytest.raises(InputError, match="true or false"):
        load_backend("sdp:triangles=7")


def test_positions_are_checked_restricted_and_optional():
    energy = Energy([[0, 1], [2, 3, 4]], [], [], positions=[[-1, 1], [0, 5, 6]])
    keep = owners(energy.label_start) != [1, 0, 0, 1, 0]
    assert restrict(energy, keep).energy.positions.tolist() == [-1, 0, 6]
    for positions in ([[0, 1]], [[0, 1], [0, 1]], [[0, 1], [0, 1, np.inf]]):
        with pytest.raises(InputError, match="positions"):
            Energy([[0, 1], [2, 3, 4]], [], [], positions=positions)
