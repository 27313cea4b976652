"""Whole solves on the semidefinite bound, and where `auto` takes it."""

import pytest

import bethe_opt_check
from bethe_opt import generate, inspect, solve


def backends_of(result):
    return {stage.backend for stage in result.route if stage.step == "mesh"}


@pytest.mark.parametrize("spec", ["sk:n=9,beta=1.5,field=0.2", "rbm:visible=6,hidden=4,W=6,seed=1"])
def test_it_agrees_with_the_other_bounds(spec):
    model = generate(spec)
    ours, theirs = (
        solve(model, eps=1e-3, backend=name, time_limit=None) for name in ("sdp", "auto")
    )
    assert (ours.status, theirs.status, backends_of(ours)) == ("certified", "certified", {"sdp"})
    assert "sdp" not in backends_of(theirs)
    assert max(ours.lower, theirs.lower) <= min(ours.upper, theirs.upper)


def test_it_leads_on_a_dense_model_and_its_certificate_is_verified(tmp_path):
    model, path = generate("sk:n=22,beta=1,field=0.1"), tmp_path / "proof.npz"
    result = solve(model, eps=0.05, certificate=path, time_limit=None)
    verdict = bethe_opt_check.check(path, model)
    assert (result.status, verdict.status, backends_of(result)) == (
        "certified",
        "verified",
        {"sdp"},
    )
    assert verdict.upper - verdict.lower <= 0.05


def test_it_closes_a_sparse_glass_and_its_certificate_is_verified(tmp_path):
    """The model is large enough for Lanczos' method, and for the checker's sparse factor."""
    model, path = generate("regular:n=320,degree=4,J=0.42,couplings=pm"), tmp_path / "proof.npz"
    result = solve(model, eps=1.0, certificate=path, time_limit=None)
    verdict = bethe_opt_check.check(path, model)
    assert (result.status, verdict.status) == ("certified", "verified")
    assert "sdp" in backends_of(result)
    assert verdict.upper - verdict.lower <= 1.0


@pytest.mark.parametrize(
    ("spec", "planned"),
    [
        ("sk:n=40", True),
        ("sk:n=12", False),
        ("torus:size=6", False),
        ("torus:size=8", True),
        ("regular:n=1200,degree=4,J=0.5,couplings=pm", True),
    ],
)
def test_the_plan(spec, planned):
    assert ("on sdp" in " ".join(inspect(generate(spec)).route)) == planned
