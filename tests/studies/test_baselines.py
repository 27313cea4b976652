import numpy as np
import pytest

from bethe_opt import (
    InputError,
    Model,
    estimate,
    free_energy,
    free_energy_gradient,
    generate,
    read,
    solve,
)
from tests.search.models import BP_FAILS, awkward, log_z, table_of


@pytest.mark.parametrize("method", ["bp", "cccp", "frank-wolfe", "trw", "exact"])
def test_every_method_is_exact_on_a_tree(method):
    model = generate("tree:n=7,W=2,theta=1")
    found = estimate(model, method)
    assert found.converged
    assert found.log_z == pytest.approx(
        log_z(model), abs=1e-3 if method == "frank-wolfe" else 0.02 if method == "trw" else 1e-8
    )
    assert found.marginals == pytest.approx(solve(model).marginals, abs=0.02)


def test_bp_fails_in_three_ways_and_says_when_it_has_not_converged():
    assert estimate(BP_FAILS["saddle"][0]).log_z == pytest.approx(11.375274, abs=1e-6)
    wrong, optimum = BP_FAILS["wrong well"]
    for options in ({}, {"schedule": "parallel", "damping": 0.5}, {"schedule": "worklist"}):
        assert estimate(wrong, **options).log_z == pytest.approx(25.049131, abs=1e-6)
    assert estimate(wrong, restarts=10).log_z == pytest.approx(optimum, abs=1e-6)
    lost = estimate(BP_FAILS["no convergence"][0])
    assert (lost.converged, lost.status, lost.iterations) == (False, "iteration_limit", 3000)
    assert "unconverged" in lost.message


def test_cccp_never_rises_and_ends_stationary():
    model, optimum = BP_FAILS["no convergence"]
    values = [estimate(model, "cccp", max_iterations=k).log_z for k in range(1, 30)]
    assert (np.diff(values) >= -1e-9).all()
    found = estimate(model, "cccp")
    assert found.log_z == pytest.approx(optimum, abs=1e-6)
    assert np.abs(free_energy_gradient(model, found.marginals)).max() < 1e-6


@pytest.mark.parametrize("seed", range(15))
def test_each_method_is_on_its_side_of_the_optimum(seed):
    model = awkward(seed)
    optimum = solve(model)
    for method in ("bp", "cccp", "frank-wolfe"):
        found = estimate(model, method, max_iterations=30)
        assert found.log_z <= optimum.upper
        assert found.log_z == pytest.approx(-free_energy(model, found.marginals), abs=1e-6)
    assert estimate(model, "trw").log_z >= max(optimum.lower, log_z(model))


@pytest.mark.parametrize("seed", range(15))
def test_exact_marginals_are_ratios_of_partition_functions(seed):
    soft = awkward(seed, most=8)
    holes = np.random.default_rng(seed).random(soft.tables.shape) < 0.04 * (seed % 2)
    model = Model.from_log_tables(soft.unary, soft.edges, np.where(holes, -np.inf, soft.tables))
    found = estimate(model, "exact")
    assert found.log_z == pytest.approx(log_z(model), abs=1e-9)
    for i in range(model.n):
        unary = model.unary.copy()
        unary[i, 0] = -np.inf
        on = log_z(Model.from_log_tables(unary, model.edges, model.tables))
        assert found.marginals[i] == pytest.approx(np.exp(on - found.log_z), abs=1e-9)


@pytest.mark.parametrize("family", ["DBN", "Grids", "Segm", ""])
def test_exact_matches_the_public_values(data, family):
    rows = [row for row in table_of(data / "index.tsv") if row["path"].startswith("binary/")]
    others = ("DBN", "Grids", "Segm", "rela") if not family else ()
    names = {row["path"][7:]: row["ln_Z"] for row in rows if row["ln_Z"] != "-"}
    chosen = [name for name in names if name.startswith(family) and not name.startswith(others)]
    assert len(chosen) >= 6
    for name in chosen:
        found = estimate(read(data / "binary" / name), "exact", time_limit=None)
        assert found.log_z == pytest.approx(float(names[name]), abs=1e-7), name


def test_exact_refuses_what_cannot_fit():
    with pytest.raises(InputError, match="memory limit"):
        estimate(generate("complete:n=60"), "exact")
