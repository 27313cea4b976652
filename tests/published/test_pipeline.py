"""Weller and Jebara's four steps, end to end."""

import numpy as np
import pytest

from bethe_opt import InputError, build_energy, free_energy, generate, mesh_size, minimize, solve
from bethe_opt.mesh.catalogue import MESHES
from tests.search.models import complete, overlap


@pytest.mark.parametrize("mesh", MESHES)
@pytest.mark.parametrize(("kind", "backend"), [("attractive", "graphcut"), ("mixed", "mplp")])
@pytest.mark.parametrize("bounds", ["mk", "bbp", "none"])
def test_every_mesh_certifies_with_no_shortcut(mesh, kind, backend, bounds):
    model = generate(f"complete:n=4,W=2,theta=0.5,kind={kind},seed=3")
    eps = 0.5 if mesh.startswith("curv") else 0.05
    result = solve(model, eps=eps, mesh=mesh, bounds=bounds, backend=backend, published=True)
    assert result.status == "certified"
    assert overlap(result, solve(model, eps=1e-8))
    assert {stage.step for stage in result.route} <= {"first box", "mesh", "no mesh"}


@pytest.mark.parametrize("mesh", MESHES)
def test_the_unpolished_optimum_of_a_mesh_is_within_eps(mesh):
    model, eps = complete([0.1, -0.2, 0.05, 0.0], 2.5), 2.0 if mesh == "curv-orig" else 0.1
    built, optimum = build_energy(model, mesh=mesh, eps=eps), solve(model, eps=1e-8)
    best = minimize(built.energy, backend="flow")
    assert optimum.upper - eps <= -free_energy(model, built.marginals(best.labels)) <= optimum.upper
    assert optimum.lower <= built.slack - best.lower_bound <= optimum.upper + eps + 1e-9
    assert built.energy.labels.sum() == mesh_size(model, mesh=mesh, eps=eps).mesh_points


@pytest.mark.parametrize("backend", ["graphcut", "qpbo", "mplp"])
def test_step_4_keeps_the_well_that_the_mesh_optimum_is_not_in(backend):
    model = complete([-0.02] * 4, 3.0)
    built = build_energy(model, mesh="grad-adaptive-minsum", eps=1)
    assert built.marginals(minimize(built.energy).labels) == pytest.approx(0.968, abs=2e-3)
    coarse = solve(model, eps=1, published=True, backend=backend)
    assert (coarse.box[:, 0] <= 0.0295).all()
    fine = solve(model, eps=0.05, published=True, backend=backend, warm_start=coarse)
    assert fine.status == "certified"
    assert fine.upper >= 9.0675


def test_a_mesh_that_cannot_fit_is_sized_and_refused():
    model = generate("complete:n=10,seed=0")
    size = mesh_size(model, mesh="curv-orig", eps=0.01)
    assert size.mesh_points > 1e9
    result = solve(model, eps=0.01, mesh="curv-orig")
    assert result.status == "memory_limit"
    assert " PB" in result.message
    assert result.lower <= 20.0856648 <= result.upper < np.inf
    with pytest.raises(InputError, match="raise eps"):
        build_energy(model, mesh="curv-orig", eps=0.01)
