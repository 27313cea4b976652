"""The checker proves from a backend's dual what the backend said, and never more than is true."""

import numpy as np
import pytest

from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Start
from bethe_opt.energy.check import checked_solve
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.registry import load_backend
from bethe_opt_check import dual as checker
from bethe_opt_check.container import Rejected
from tests.checker.records import record
from tests.minimize.energies import complete, min_marginals, random_energy, spin_glass


def answer_of(name, energy, **hints):
    start = Start(wants_dual=True, **hints)
    return checked_solve(load_backend(name), energy, gap=1e-9, stop=Stop(), start=start)[0]


def proved(energy, dual, **changes):
    fields = {"triangles": np.empty((0, 3), np.int64), "transfers": np.empty(0)}
    fields |= {name: value for name, value in vars(dual).items() if value is not None} | changes
    fields |= zip(("features", "across", "diagonal"), fields.pop("square", ()), strict=False)
    probes = record(**fields.pop("probes")._asdict()) if "probes" in fields else None
    plain = checker.Energy(energy.labels, energy.unary_costs, energy.edges, energy.table_costs)
    floor, by_label = checker.bounds(plain, record(**fields), True, probes)
    return floor + energy.constant, by_label + energy.constant


def finite_energy(seed):
    if seed % 3 == 0:
        return spin_glass(complete(6), seed, labels=3)
    return random_energy(seed, n=1 + seed % 6, forbidden=0)


def submodular_energy(seed):
    shape, random = finite_energy(seed), np.random.default_rng(seed)
    tables = [
        random.normal(size=(a, 1))
        + random.normal(size=b)
        - random.random((a, b)).cumsum(0).cumsum(1)
        for a, b in shape.labels[shape.edges]
    ]
    unary = [5 * shape.unary(i) + 2 * np.arange(shape.labels[i]) for i in range(shape.n)]
    return Energy(unary, shape.edges, tables, 1.5)


@pytest.mark.parametrize("seed", range(30))
def test_a_flow_is_a_dual_that_proves_the_optimum(seed):
    energy = submodular_energy(seed)
    answer, least = answer_of("flow", energy), min_marginals(energy)[0]
    assert least - 1e-10 <= answer.lower_bound <= least
    assert least - 1e-10 <= proved(energy, answer.dual)[0] <= least + 1e-14


def test_probes_prove_the_label_bounds_of_a_flow_and_any_others_give_true_bounds():
    moved = 0
    for seed in range(60):
        energy, random = submodular_energy(seed), np.random.default_rng(seed)
        least, with_label = min_marginals(energy)
        answer = answer_of(
            "flow", energy, cutoff=least + random.uniform(0.1, 6), wants_label_bounds=True
        )
        probes = answer.dual.probes
        assert (proved(energy, answer.dual)[1] >= answer.label_bounds - 1e-10).all()
        labels = random.integers(len(with_label), size=len(probes.labels))
        for other in (
            probes,
            probes._replace(amounts=probes.amounts * random.choice([-1, 0.5, 2, 1e30])),
            probes._replace(amounts=random.normal(probes.amounts), labels=probes.labels[::-1]),
            probes._replace(labels=np.column_stack((labels, labels))),
            probes._replace(places=random.permutation(probes.places)),
        ):
            assert (proved(energy, answer.dual, probes=other)[1] <= with_label + 1e-13).all()
        moved += np.count_nonzero(probes.counts)
    assert moved > 50


@pytest.mark.parametrize("seed", range(30))
def test_the_dual_of_mplp_proves_its_label_bounds(seed):
    energy = finite_energy(seed)
    answer = answer_of("mplp", energy)
    by_label = proved(energy, answer.dual)[1]
    floor = np.minimum.reduceat(by_label, energy.label_start[:-1]).max()
    assert floor >= answer.lower_bound - 1e-10
    assert (np.maximum(by_label, floor) >= answer.label_bounds - 1e-10).all()
    assert (by_label <= min_marginals(energy)[1] + 1e-14).all()


@pytest.mark.parametrize("seed", range(10))
def test_a_square_is_taken_out_only_if_its_matrix_is_definite(seed):
    energy, random = spin_glass(complete(6), seed, labels=3), np.random.default_rng(seed)
    dual, features = answer_of("mplp", energy).dual, random.normal(size=18)
    matrix, (i, j) = np.zeros((6, 6)), dual.pairs.T
    matrix[i, j] = matrix[j, i] = across = random.normal(0, 0.1, len(i))
    diagonal = np.full(6, -np.linalg.eigvalsh(matrix)[0])
    floor, by_label = proved(energy, dual, square=(features, across, diagonal + 1e-9))
    least, with_label = min_marginals(energy)
    assert floor <= least
    assert (by_label <= with_label).all()
    with pytest.raises(Rejected, match="not positive definite"):
        proved(energy, dual, square=(features, across, diagonal - 1e-9))


@pytest.mark.parametrize("seed", range(30))
def test_any_numbers_give_true_bounds(seed):
    energy, random = finite_energy(seed), np.random.default_rng(seed)
    dual, noise = answer_of("mplp", energy).dual, 10.0 ** random.integers(-3, 1)
    floor, by_label = proved(
        energy,
        dual,
        messages=random.normal(dual.messages, noise),
        transfers=random.normal(dual.transfers, noise),
        factor=random.normal(0, noise, (energy.n + 1, 2)),
        positions=random.normal(size=len(energy.unary_costs)),
    )
    least, with_label = min_marginals(energy)
    assert floor <= least
    assert (by_label <= with_label).all()
