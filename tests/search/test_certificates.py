"""Whole solves, against everything else that is known of log Z_B."""

import re

import numpy as np
import pytest

from bethe_opt import Model, free_energy, generate, read
from tests.checker.solving import solve
from tests.formulas.draws import EFFORT
from tests.minimize.test_backends import installed
from tests.search.models import (
    BP_FAILS,
    awkward,
    bethe_values,
    complete,
    dense_search,
    log_z,
    overlap,
    table_of,
)

BARE = {"presolve": False, "persistency": False}


def certified(model, eps=1e-6, **options):
    result = solve(model, eps=eps, **options)
    assert result.status == "certified", result.message
    assert 0 <= result.upper - result.lower <= eps
    return result


@pytest.mark.parametrize("options", [{}, BARE, {**BARE, "backend": "mplp", "bounds": "none"}])
@pytest.mark.parametrize("seed", range(4))
def test_a_forest_gives_log_z(seed, options):
    model = generate(f"tree:n=9,W={3 * seed + 1},seed={seed}")
    result = certified(model, 1e-4, **options)
    assert result.lower <= log_z(model) <= result.upper
    assert result.model_class == "forest"


@pytest.mark.parametrize("seed", range(12 * EFFORT))
def test_no_point_of_a_dense_search_beats_the_upper_end(seed):
    model = awkward(seed, most=4)
    found = dense_search(model, 11)
    for options in ({}, BARE, {**BARE, "backend": "mplp"}, {"backend": "elimination"}):
        result = solve(model, eps=1e-3, time_limit=0.5, **options)
        assert found <= result.upper + 1e-12
        attained = bethe_values(model, result.marginals[None])[0]
        assert result.lower == pytest.approx(attained, abs=1e-8)


@pytest.mark.parametrize("tilt", [0, 1e-9, -1e-7, 1e-5, -1e-3, 0.02])
@pytest.mark.parametrize("options", [{}, {"backend": "graphcut"}, {**BARE, "backend": "qpbo"}])
def test_tied_and_nearly_tied_wells(tilt, options):
    model = complete([tilt] * 4, 3.0)
    q = np.linspace(1e-4, 1 - 1e-4, 20_001)  # By symmetry both wells lie on the diagonal.
    values = bethe_values(model, np.repeat(q[:, None], 4, axis=1))
    result = certified(model, **options)
    assert result.lower - 1e-6 <= values.max() <= result.upper
    low, high = result.box.T
    for well in [q[values.argmax()], *[1 - q[values.argmax()]] * (tilt == 0)]:
        assert (low <= well + 1e-4).all()
        assert (well - 1e-4 <= high).all()


@pytest.mark.parametrize("seed", range(25 * EFFORT))
def test_attractive_models_stay_below_log_z(seed):
    model = awkward(seed, attractive=True, most=9)
    assert certified(model).lower <= log_z(model)


@pytest.mark.parametrize("seed", range(25 * EFFORT))
def test_flips_and_renumbering_change_nothing(seed):
    model, rng = awkward(seed), np.random.default_rng(seed)
    order, flips = rng.permutation(model.n), rng.random(model.n) < 0.5
    cut = flips[model.edges].sum(axis=1) == 1
    twin = Model(
        np.where(flips, -model.theta, model.theta)[order],
        np.argsort(order)[model.edges],
        np.where(cut, -model.weights, model.weights),
        model.constant + model.theta[flips].sum() + model.weights[cut].sum() / 2,
    )
    first, second = certified(model), certified(twin)
    assert overlap(first, second)
    assert first.model_class.replace("balanced", "attractive") == second.model_class.replace(
        "balanced", "attractive"
    )


@pytest.mark.parametrize("seed", range(100, 100 + 25 * EFFORT))
def test_the_routes_agree_and_no_box_loses_the_optimum(seed):
    model = awkward(seed)
    exact = certified(model, 1e-9)
    for options in ({"backend": "mplp"}, {"backend": "qpbo"}, {**BARE, "backend": "mplp"}, BARE):
        result = solve(model, eps=1e-5, time_limit=0.3, **options)
        assert overlap(exact, result)
        assert (
            np.maximum(result.box, exact.box)[:, 0] <= np.minimum(result.box, exact.box)[:, 1]
        ).all()


@pytest.mark.parametrize("weights", [[19, -27.5, -19.7], [26.6, 21.6, 16.8], [30, 30, 30]])
def test_a_flat_valley_is_closed_by_branching(weights):
    """The fields pull against each other, or the rule for ferromagnets would do."""
    model = complete([1e-7, 0, -5e-7 * np.sign(weights[1])], weights)
    result = certified(model, 1e-8)
    assert "branching" in {stage.step for stage in result.route}
    assert dense_search(model, 11) <= result.upper


@pytest.mark.parametrize("name", BP_FAILS)
def test_the_models_where_bp_fails(name):
    model, expected = BP_FAILS[name]
    result = certified(model)
    assert result.lower == pytest.approx(expected, abs=2e-6)
    assert -free_energy(model, result.marginals) == pytest.approx(result.lower, abs=1e-9)
    assert result.edge_marginals.sum(axis=2)[:, 1] == pytest.approx(
        result.marginals[model.edges[:, 0]]
    )


@pytest.mark.parametrize("backend", ["graphcut", "pymaxflow", "qpbo", "flow"])
@pytest.mark.parametrize("seed", range(3))
def test_each_cut_certifies_by_the_mesh_alone(backend, seed):
    model = generate(f"complete:n=10,W=5,kind=attractive,seed={seed}")
    result = certified(model, backend=installed(backend), **BARE)
    assert overlap(result, certified(model))
    assert 20 < result.mesh_points < 1000
    assert {stage.backend for stage in result.route if stage.step == "mesh"} == {backend}
    assert not any("convex" in stage.step for stage in result.route)


@pytest.mark.parametrize("backend", ["cpsat", "milp", "mplp", "elimination", "toulbar2"])
def test_each_general_backend_certifies_a_frustrated_model(backend):
    if backend == "toulbar2":
        pytest.importorskip("pytoulbar2")
    model = generate("complete:n=5,W=5,seed=1")
    result = certified(model, 0.01, backend=backend, time_limit=None, **BARE)
    assert overlap(result, certified(model))
    assert {stage.backend for stage in result.route if stage.step == "mesh"} == {backend}


@pytest.mark.parametrize("seed", range(3))
def test_sparse_frustrated_graphs_with_long_cycles(seed):
    model = generate(f"regular:n=16,degree=3,W=10,seed={seed}")
    assert overlap(certified(model), certified(model, 0.1, backend="mplp"))


def test_the_reference_values(data):
    rows = table_of(data / "reference.tsv")
    assert len(rows) > 40
    for row in rows:
        name, least, most = row["model"], *map(float, list(row.values())[1:])
        if drawn := re.fullmatch(r"complete n=(\d+) W=(\d+) rng=(\d+)", name):
            model = generate("complete:n={},W={},seed={}".format(*drawn.groups()))
        else:
            model = read(data / name)
        if "Grids" in name:
            result = solve(model, time_limit=0.5)
        else:
            result = certified(model, 1e-3 if "triplets" in name else 1e-6)
        assert result.lower <= most, name
        assert least <= result.upper < np.inf, name


def test_persistency_settles_more_of_a_lightly_frustrated_model_than_mk(data):
    model = read(data / "binary" / "Segmentation_mmap_19.uai")
    weights = model.weights.copy()
    weights[np.random.default_rng(0).choice(model.m, 10, replace=False)] *= -1
    model = Model(model.theta, model.edges, weights)
    cut = certified(model, 0.1, backend="mplp")
    uncut = solve(model, eps=0.1, backend="mplp", persistency=False, time_limit=1)
    assert overlap(cut, uncut)
    assert np.ptp(cut.box, axis=1).sum() < np.ptp(uncut.box, axis=1).sum() / 2
    assert cut.mesh_points < uncut.mesh_points
    assert cut.persistent_share > 0.5
    assert uncut.persistent_share == 0
    assert any("smaller" in event.step for event in cut.trace)
