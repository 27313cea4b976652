"""The ladder, the tree-reweighted box and its windows: the checker proves what the solver claims,
and from any other witness it proves nothing that a known point refutes."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import pytest

from bethe_opt import Energy, Model, Stop, solve
from bethe_opt.methods.ladder.tables import ladder, ladder_relaxation
from bethe_opt.model.bethe import value
from bethe_opt.model.box import Box
from bethe_opt.proof.step import Domain, witness_of_cells
from bethe_opt_check import check
from bethe_opt_check.container import Rejected
from bethe_opt_check.interval import Interval
from bethe_opt_check.ladder import _energy
from bethe_opt_check.mesh import Mesh
from bethe_opt_check.problem import Problem
from bethe_opt_check.proof import RULES, _checking
from tests.checker.records import load, record
from tests.checker.test_forgeries import mutate
from tests.proof.cases import built, seeded
from tests.proof.steps import holds, wells, window_step
from tests.proof.test_forests import pulled, step_on
from tests.proof.test_ladder import grid_edges, mean_energy


def problem_of(domain):
    network = domain.network
    return Problem(
        network.theta, network.fixed, network.edges, network.weights, Interval(*domain.box)
    )


def inferred(domain, witness, box):
    with _checking("the step"):
        fields = record(**witness | {"box": np.clip(box, -1e30, 1e30)})
        return RULES[witness["rule"]](problem_of(domain), fields)


def attractive(rng, strength):
    """Four free variables, two parallel edges and a pin."""
    edges = [*itertools.combinations(range(4), 2), (0, 1), (0, 4), (2, 4)]
    weights = strength * rng.uniform(0, 1, len(edges))
    network = built(rng.normal(0, 2, 4), edges, weights, [rng.normal(0, 3)])
    reach = 1 + np.bincount(network.edges.ravel(), np.repeat(weights, 2))[:4] / 2
    ends = (network.with_fixed(network.theta + side * reach) for side in (-1, 1))
    return Domain(network, Box(*ends))


def test_the_checkers_ladder_is_above_the_solvers_and_its_mean_is_below_f_whatever_the_planes():
    for seed, rng in seeded(16):
        domain = attractive(rng, [0.1, 3, 12, 300][seed % 4])
        network, relaxation = (
            domain.network,
            ladder_relaxation(domain, ladder(2 + seed % 7), Stop()),
        )
        own, fields = relaxation.energy, witness_of_cells(relaxation.cells) | relaxation.planes()
        for noise in (0.0, 0.05, 2.0):
            spoilt = {name: rng.normal(fields[name], noise) for name in ("cavities", "middles")}
            step = record(**fields | spoilt)
            found = _energy(Mesh(problem_of(domain), step), step)
            if not noise:
                assert (found.unary >= own.unary_costs - 1e-10).all()
                assert (found.tables >= own.table_costs - 1e-10).all()
            energy = Energy._packed(own.label_start, found.unary, own.edges, found.tables)
            for k in range(20):
                z = 3 * rng.normal() + rng.normal(size=5) * rng.choice([0.01, 0.3, 3])
                z = relaxation.grid.at(relaxation.grid.nearest(z)) if k % 2 else z
                z = network.with_fixed(np.clip(z[:4], domain.box.low[:4], domain.box.high[:4]))
                assert (
                    mean_energy(replace(relaxation, energy=energy), z) <= value(network, z) + 1e-11
                )


def test_a_window_is_accepted_and_no_change_to_it_loses_the_optimum():
    shrunk = accepted = refused = 0
    for seed, rng in seeded(36):
        domain = attractive(rng, [1, 4, 9, 40][seed % 4])
        found, lowers_top = wells(domain.network), bool(rng.integers(2))
        members = rng.permutation(4)[: rng.integers(2, 5)]
        point = domain.box.clip(found[-rng.integers(2)])[members]
        step = window_step(domain, members, point, lowers_top)
        claim = step.verify(np.inf, Stop())
        genuine = step.witness(claim, np.inf)
        assert inferred(domain, genuine, claim.box).children
        shrunk += not np.array_equal(claim.box, domain.box)
        for k in range(12):
            witness, box = copy.deepcopy(genuine), claim.box
            if k < len(members):  # The end comes in past the optimum.
                box, best = copy.deepcopy(box), found[0][members[k]]
                box[lowers_top][members[k]] = best - 1e-4 * (1 if lowers_top else -1)
                witness["forests"]["box"][int(lowers_top), k] = box[lowers_top][members[k]]
            else:
                mutate(witness, rng)
            try:
                (left,) = inferred(domain, witness | {"rule": "window"}, box).children
            except Rejected:
                refused += 1
                continue
            assert holds(Box(left.box.lo, left.box.hi), found[0])
            accepted += 1
    assert min(shrunk, accepted, refused) >= 8


def test_the_forests_bound_every_point_outside_a_box_as_the_solver_says_and_no_higher():
    raised = 0
    for seed, rng in seeded(6):
        edges = [*itertools.combinations(range(3), 2), (0, 3), (2, 3)]
        weights = rng.uniform(-3 if seed % 2 else 2, 12, 5)
        network = built(rng.normal(2, 3, 3), edges, weights, [rng.normal(0, 4)])
        step = step_on(network, sweeps=[2, 200][seed % 3 > 0], loose=rng.random(4) < 0.3)
        domain, cutoff = step.domain, value(network, wells(network)[0]) + 0.1
        claim = step.verify(cutoff, Stop())
        genuine = step.witness(claim, cutoff)
        found = inferred(domain, genuine, domain.box.intersect(claim.box))
        assert found.floor >= claim.bound - 1e-11
        assert found.cutoff >= cutoff
        spoilt = [
            genuine | {"levels": rng.integers(3, size=genuine["levels"].shape)},
            genuine | {"picks": np.ones((3, 10)), "levels": genuine["levels"][:3]},
            genuine | {"picks": 0 * genuine["picks"]},
            genuine | {"cavities": rng.normal(genuine["cavities"], 0.1)},
        ]
        for i, field in itertools.product(range(3), (-14, 14)):
            point, box = pulled(network, i, field), copy.deepcopy(domain.box)
            box[field > 0][i] = point[i]
            for witness in (genuine, *spoilt):
                found = inferred(domain, witness, box)
                assert found.cutoff <= value(network, point)
                raised += found.cutoff > found.floor + 1
    assert raised > 20


def stroke_on_a_weak_field():
    rng, edges = np.random.default_rng(0), grid_edges(60, 60)
    theta = 0.1 + 0.1 * rng.normal(size=3600)
    stroke = np.isin(np.arange(3600), [i * 61 + k for i in range(10, 50) for k in (0, 1)])
    theta[stroke] = -9.0
    weights = rng.uniform(15, 20, len(edges)) * np.where(stroke[edges].any(axis=1), 0.05, 1.0)
    return Model(theta, edges, weights)


def two_wide_wells():
    rng, edges = np.random.default_rng(0), grid_edges(24, 24)
    theta = 0.3 + 0.1 * rng.normal(size=24 * 24)
    theta[0] = -8.0
    return Model(theta, edges, rng.uniform(7, 10, len(edges)))


def test_a_certificate_with_windows_on_a_grid_is_verified(tmp_path):
    rng, edges = np.random.default_rng(1), grid_edges(40, 40)
    theta = np.where(np.arange(1600) % 40 < 20, 1.5, -1.5) + 0.1 * rng.normal(size=1600)
    model, path = Model(theta, edges, rng.uniform(7, 10, len(edges))), tmp_path / "proof.npz"
    without = {*RIVALS, "tree-reweighted box", "ladder"} - {"windows"}
    solve(model, eps=0.1, time_limit=None, without=sorted(without), certificate=path)
    assert any(step["rule"] == "window" for step in load(path)["steps"])
    assert check(path, model).status == "verified"


RIVALS = "tree-reweighted bound", "windows", "persistency", "chord mesh", "tangent tables"


@pytest.mark.parametrize(
    ("model", "without", "rule"),
    [
        (stroke_on_a_weak_field, "ladder", "reweighted"),
        (two_wide_wells, "secant corner", "ladder_mesh"),
    ],
)
def test_a_certifying_solve_takes_the_plain_route(model, without, rule, tmp_path):
    model, options = model(), {"eps": 0.1, "time_limit": None, "without": (*RIVALS, without)}
    plain = solve(model, **options)
    recorded = solve(model, certificate=(path := tmp_path / "proof.npz"), **options)
    assert [stage.step for stage in recorded.route] == [stage.step for stage in plain.route]
    assert any(step["rule"] == rule and "box" in step for step in load(path)["steps"])
    verdict = check(path, model)
    assert verdict.status == "verified"
    assert plain.lower - 1e-6 <= verdict.upper <= verdict.lower + 0.1
