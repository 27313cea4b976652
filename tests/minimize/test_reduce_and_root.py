"""What goes before an outside solver: dual ascent, its cores, and the root LP."""

import itertools
import math

import numpy as np
import pytest

from bethe_opt import Account, Energy, Start, Stop, generate, minimize, solve
from bethe_opt.energy.polytope import entry_labels
from bethe_opt.energy.registry import load_backend
from bethe_opt_backends.general import call, cores, run
from tests.minimize.energies import all_energies, complete, min_marginals, random_energy, spin_glass
from tests.minimize.solvers import available


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_the_root_proves_its_bound_from_the_multipliers(scale):
    backend, closed = load_backend("cpsat:reduce=0,root=1"), 0
    for seed in range(25):
        energy = random_energy(seed, scale=scale)
        answer = backend.solve(energy, gap=1e-6 * scale, stop=Stop())
        assert answer.lower_bound <= all_energies(energy).min()
        closed += answer.status == "optimal" and answer.programs.get("highs", Account()).bounds
    assert closed > 10


def holds_everywhere(cuts, label_start, edges, table_start):
    _, first, second = entry_labels(label_start, edges, table_start)
    for labels in itertools.product(*itertools.starmap(range, itertools.pairwise(label_start))):
        used = (np.isin(first, labels) & np.isin(second, labels))[cuts.entry]
        if (np.bincount(cuts.row, cuts.weight * used, len(cuts.floors)) < cuts.floors).any():
            return False
    return True


@pytest.mark.parametrize("labels", [2, 4])
def test_every_labelling_satisfies_the_cycle_rows(labels, monkeypatch):
    from bethe_opt_backends.natives import root

    checked, separate = [], root.violated_cycles

    def spy(polytope, *arguments):
        cuts, problem = separate(polytope, *arguments), polytope.problem
        assert holds_everywhere(cuts, problem.label_start, problem.edges, problem.table_start)
        checked.append(len(cuts.floors))
        return cuts

    monkeypatch.setattr(root, "violated_cycles", spy)
    monkeypatch.setattr(call, "isolated", lambda _, problem, **__: root.solve(problem))
    edges = [(0, 1), (2, 1), (2, 3), (3, 0), (0, 2), (1, 0), (3, 4), (4, 1)]
    for seed in range(4):
        energy = spin_glass(edges, seed, labels=labels, field=0.02)
        alone = run.Run(load_backend("milp"), energy, 1e-9, Stop(), Start())
        alone._call("highs", run._ROOT, {}, believed=True)
        assert alone.bound <= all_energies(energy).min()
    assert sum(checked)


@pytest.mark.parametrize("spec", ["cpsat", "milp"])
def test_the_reduction_keeps_its_bound_under_large_costs(spec):
    random, edges = np.random.default_rng(0), complete(7)
    energy = Energy(random.normal(size=(7, 3)), edges, 1e7 + random.normal(size=(len(edges), 3, 3)))
    result, least = minimize(energy, backend=spec), all_energies(energy).min()
    assert least - 1 <= result.lower_bound <= least


@pytest.mark.parametrize("spec", ["cpsat", "milp"])
def test_the_reduction_certifies_a_model_and_is_in_the_route(spec):
    model = generate("complete:n=12,W=5")
    result, reference = solve(model, eps=0.01, backend=spec), solve(model, eps=1e-4)
    assert result.status == "certified"
    assert result.lower <= reference.upper
    assert reference.lower <= result.upper
    (stage,) = (stage for stage in result.route if stage.backend == spec)
    own, ascent = stage.programs.values()
    assert (own, ascent.calls, ascent.bounds) == (Account(), stage.calls, stage.calls)
    assert "mesh (mplp)" in str(result)
    assert "never called" in str(result)


@pytest.mark.parametrize("seed", range(12))
def test_every_stage_keeps_its_bounds_under_a_cutoff(seed):
    """Tables that dislike equal labels leave a gap for each stage. Some entries are forbidden."""
    random = np.random.default_rng(seed)
    labels, edges = random.integers(2, 5, 6), [*complete(6), (1, 0)]
    scale = 10.0 ** random.integers(-3, 6)
    tables = [
        np.where(random.random(shape) < 0.1, np.inf, random.random(shape) / 2 + np.eye(*shape))
        for shape in map(tuple, labels[edges])
    ]
    energy = Energy([np.zeros(k) for k in labels], edges, [scale * table for table in tables])
    least, with_label = min_marginals(energy)
    cutoff = math.inf if seed % 2 else float(least) * random.uniform(0.95, 1.05)
    for spec in ("milp", "cpsat", "milp:reduce=0,root=1", "cpsat:root=1"):
        answer = load_backend(spec).solve(
            energy, gap=1e-7 * scale, stop=Stop(), start=Start(cutoff=cutoff)
        )
        assert min(least, cutoff) - 1e-5 * scale <= answer.lower_bound <= least
        assert answer.label_bounds is None or (answer.label_bounds <= with_label).all()


def knots(count, labels, seed):
    """Cliques whose members all repel, joined through a hub whose label is beyond doubt."""
    random, size = np.random.default_rng(seed), 2 * labels + 1
    unary = [random.random(labels) / 100 for _ in range(size * count)] + [[0, 1000]]
    edges = [(k * size + i, k * size + j) for k in range(count) for i, j in complete(size)]
    tables = [np.eye(labels) * random.uniform(1, 1.2) for _ in edges]
    spokes = [(size * count, k * size) for k in range(count)]
    energy = Energy(unary, edges + spokes, tables + [random.random((2, labels)) for _ in spokes])
    return energy, load_backend("elimination").solve(energy, gap=0, stop=Stop()).lower_bound


@pytest.mark.parametrize("spec", ["cpsat", "milp:root=0", "toulbar2:reduce=1"])
def test_each_core_is_solved_on_its_own_and_credited(spec, calls, monkeypatch):
    monkeypatch.setattr(cores, "_BATCH", 1)
    energy, least = knots(3, 2, seed=0)
    result = minimize(energy, backend=available(spec))
    assert result.status == "optimal"
    assert least - 1e-5 < result.lower_bound <= least + 1e-12
    solved = [problem for module, problem in calls if module != "root"]
    assert {len(problem.label_start) - 1 for problem in solved} == {5}
    own = next(iter(result.programs.values()))
    assert (own.calls, own.bounds) == (len(solved), 1)
    assert (result.programs["mplp"].calls, result.programs["mplp"].bounds) == (1, 0)


@pytest.mark.parametrize("shift", [-0.3, -0.01, 0.01])
def test_cores_keep_their_bounds_under_a_cutoff(shift, monkeypatch):
    monkeypatch.setattr(cores, "_BATCH", 1)
    energy, least = knots(3, 2, seed=1)
    start = Start(cutoff=least + shift)
    answer = load_backend("cpsat:root=0").solve(energy, gap=1e-6, stop=Stop(), start=start)
    assert min(least, start.cutoff) - 1e-5 <= answer.lower_bound <= least + 1e-12


@pytest.mark.parametrize("seed", range(20))
def test_the_cores_of_an_energy_sum_to_it(seed, monkeypatch):
    monkeypatch.setattr(cores, "_BATCH", 1)
    random = np.random.default_rng(seed)
    labels, edges = random.integers(1, 4, 7), [random.permutation(7)[:2] for _ in range(7)]
    tables = [random.normal(size=labels[edge]) for edge in edges]
    tables = [np.where(table > 1.8, np.inf, table) for table in tables]
    energy = Energy([random.normal(size=k) for k in labels], edges, tables, 5.0)
    found, constant = cores.cores_of(energy)
    for x in random.integers(labels, size=(20, 7)):
        total = constant + sum(part.energy.evaluate(x[part.variables]) for part in found)
        assert energy.evaluate(x) - 1e-12 <= total <= energy.evaluate(x)
