"""The ladder, the flow's label bounds and windows against brute force, and solves that use them."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from bethe_opt import Energy, Model, Stop, generate, solve
from bethe_opt.energy.backend import Start
from bethe_opt.energy.registry import load_backend
from bethe_opt.local.propagation import propagate
from bethe_opt.methods.ladder import tables as ladder_module
from bethe_opt.methods.ladder.tables import ladder, ladder_relaxation
from bethe_opt.model.bethe import messages_at, value
from bethe_opt.model.box import Box, first_box
from bethe_opt.model.network import network_of
from bethe_opt.model.variable import entropy
from bethe_opt.proof.fixing import subnetwork
from bethe_opt.proof.step import Domain, Unsound
from bethe_opt_check import check
from tests.formulas import exact
from tests.formulas.draws import EFFORT
from tests.proof.cases import built, energies
from tests.proof.steps import holds, solver, window_step


def grid_edges(rows, columns):
    index = np.arange(rows * columns).reshape(rows, columns)
    pairs = [(index[:, :-1], index[:, 1:]), (index[:-1], index[1:])]
    return np.concatenate([np.column_stack((a.ravel(), b.ravel())) for a, b in pairs])


def mean_energy(relaxation, z):
    """The exact mean of the energy, when one threshold rounds every variable of a point."""
    grid, below, shares = relaxation.grid, [], []
    for i, (first, last) in enumerate(itertools.pairwise(grid.label_start)):
        points = grid.points[first:last]
        below.append(k := min(np.searchsorted(points, z[i], "right"), len(points) - 1) - 1)
        low, high, at = expit(np.array([points[k], points[k + 1], z[i]]) * (-1 if z[i] > 0 else 1))
        shares.append((at - low) / (high - low))
    return sum(
        (b - a) * relaxation.energy.evaluate(np.add(below, np.array(shares) > a))
        for a, b in itertools.pairwise(np.unique([0.0, *shares, 1.0]))
    )


@pytest.mark.parametrize("seed", range(40 * EFFORT))
def test_the_tables_are_submodular_and_their_mean_is_below_f(seed):
    rng = np.random.default_rng(seed)
    edges = np.array([(0, 1), (1, 2), (0, 2), (2, 3), (0, 3)])[: 1 + seed % 5]
    edges = np.repeat(edges, rng.choice([1, 8]), axis=0)  # Many edges leave a variable no slack.
    weights = rng.choice([0.01, 1, 5, 20, 300]) * rng.uniform(0, 1, len(edges))
    network = network_of(rng.normal(size=edges.max() + 1), edges, weights)
    if seed % 3 == 0:
        network, _ = subnetwork(network, np.arange(network.free - 1), rng.normal(size=network.free))
    ends = np.sort(rng.normal(size=(2, network.size)) * rng.choice([1, 30]), axis=0)
    box = Box(*ends) if seed % 2 else Box(-20 - np.abs(ends[0]), 20 + np.abs(ends[1]))
    relaxation = ladder_relaxation(Domain(network, box), ladder(rng.choice([2, 5, 16])), Stop())
    assert relaxation.energy.shape.submodular
    for k in range(60):
        z = 3 * rng.normal() + rng.normal(size=network.size) * rng.choice([0.01, 0.3, 3])
        if k % 2:  # Half of the points are at rungs, where only the planes' own error is left.
            z[: network.free] = relaxation.grid.at(relaxation.grid.nearest(z))
        z = network.with_fixed(box.clip(z)[: network.free])
        assert mean_energy(relaxation, z) <= value(network, z) + relaxation.charge + 1e-12


@pytest.mark.parametrize("w", [0.3, 3.0, 9.0, 40.0])
def test_the_tables_planes_and_their_concave_shares_are_below_the_edge_term(w, monkeypatch):
    """An entry is the least of several planes, which can hide one that is too high."""
    fill, calls = ladder_module._tables, []
    monkeypatch.setattr(ladder_module, "_tables", lambda *a: calls.append(a) or fill(*a))
    box = Box(np.full(2, -9.0), np.full(2, 9.0))
    ladder_relaxation(Domain(built([0, 0], [(0, 1)], w), box), ladder(2), Stop())
    *_, knots, shares, planes, known = calls[0]
    assert known.any()
    for k in np.unique(known.nonzero()[0]):
        network = built([0, 0], [(0, 1)], knots[k])
        for z in map(np.array, itertools.product([-9.0, -2.0, 0.0, 2.0, 9.0], repeat=2)):
            heights = planes[k][known[k]] @ [1, *expit(z)]
            assert heights.max() + (shares[k] - 1) * sum(map(entropy, z)) <= value(network, z)


@pytest.mark.parametrize("copies", [1, 8])
@pytest.mark.parametrize(("w", "most"), [(0.3, 0.002), (2.0, 0.002), (5.0, 0.003), (9.0, 0.015)])
def test_the_tables_of_a_fine_ladder_are_just_below_f_at_every_pair_of_points(w, most, copies):
    network = built([0.4, -0.7], [(0, 1)] * copies, w)
    for low in np.array([[-0.3, -0.2], [-1.5, 0.8], [1.0, -0.5]]):
        relaxation = ladder_relaxation(Domain(network, Box(low, low + 0.4)), ladder(32), Stop())
        for labels, found in np.ndenumerate(energies(relaxation.energy)):
            slack = value(network, relaxation.grid.at(np.array(labels))) - found
            assert 0 <= slack <= most * copies


def test_the_tables_tangent_to_the_entropy_is_rounded_down():
    rungs = ladder(12)
    for low, high in itertools.pairwise(rungs[1:-1]):
        if abs(low + high) > 2:  # Nearer to 0, the rounding is left to the mesh's charge.
            domain = Domain(built([0], [], []), Box(np.array([low]), np.array([high])))
            first, last = map(exact.mpf, ladder_relaxation(domain, rungs, Stop()).energy.unary(0))
            slope = (last - first) / exact.width(low, high)
            assert first - slope * exact.states(low)[1] <= -exact.softplus(slope)


def test_a_fine_ladder_is_tight_however_strong_the_couplings():
    for w in (1.0, 8.0, 200.0):
        model = Model([0.3, -0.1, 0.2, -0.2], grid_edges(2, 2), np.full(4, w))
        domain = Domain(model._network, first_box(model._network))
        energy = ladder_relaxation(domain, ladder(32), Stop()).energy
        bound = solver("flow")(energy, 0.0, Start()).answer.lower_bound
        assert 0 <= -solve(model, eps=0.01).lower - bound < 0.05


def test_probes_rule_out_the_labels_above_the_cutoff_and_no_others():
    found = possible = 0
    for seed in range(60 * EFFORT):
        rng, edges = np.random.default_rng(seed), grid_edges(2, 4)
        counts = rng.integers(1, 5, 8)
        steps = [rng.exponential(0.4, (counts[i], counts[j])) for i, j in edges]
        tables = [t.cumsum(0)[:, ::-1].cumsum(1)[:, ::-1] for t in steps]
        energy = Energy([2 * rng.normal(size=k) for k in counts], edges, tables)
        labels = np.indices(counts).reshape(8, -1)
        totals = sum(energy.unary(i)[labels[i]] for i in range(8))
        totals += sum(t[labels[i], labels[j]] for t, (i, j) in zip(tables, edges, strict=True))
        least = [[totals[labels[i] == k].min() for k in range(counts[i])] for i in range(8)]
        cutoff = totals.min() + rng.uniform(0.1, 4)
        start = Start(cutoff=cutoff, wants_label_bounds=True)
        bounds = load_backend("flow").solve(energy, gap=0, stop=Stop(), start=start).label_bounds
        assert (bounds <= np.concatenate(least) + 1e-12).all()
        found += (bounds > cutoff).sum()
        possible += (np.concatenate(least) > cutoff).sum()
    assert found > 0.3 * possible


def settled(network, z):
    return propagate(network, messages_at(network, z), Stop()).z


def test_a_window_keeps_the_optimum_whatever_its_point_and_does_shrink():
    shrunk = 0
    for seed in range(20 * EFFORT):
        rng, edges = np.random.default_rng(seed), grid_edges(3, 4)
        theta = rng.normal(size=12) * 1.5 + np.repeat([1.0, 0.0, -1.0], 4)
        network = network_of(theta, edges, rng.uniform(0, 9, len(edges)))
        starts = [np.full(12, 9.0), np.full(12, -9.0), *rng.choice([-9.0, 9.0], (30, 12))]
        wells = sorted((settled(network, z) for z in starts), key=lambda z: value(network, z))
        domain = Domain(network, box := first_box(network))
        for lowers_top, point in itertools.product((True, False), (*wells[::31], -wells[0])):
            members = rng.permutation(12)[: rng.integers(2, 13)]
            step = window_step(domain, members, box.clip(point)[members], lowers_top)
            claim = step.verify(np.inf, Stop())
            assert holds(claim.box, wells[0])
            shrunk += (expit(claim.box.high) - expit(claim.box.low) < 0.5).any()
    assert shrunk > 15 * EFFORT


def test_a_window_refuses_what_its_proof_does_not_cover():
    network = network_of(np.zeros(4), grid_edges(2, 2), np.array([3.0, 3.0, 3.0, -3.0]))
    with pytest.raises(Unsound):
        ladder_relaxation(domain := Domain(network, first_box(network)), ladder(4), Stop())
    with pytest.raises(Unsound):
        window_step(domain, np.array([0, 1]), np.zeros(2), True).verify(np.inf, Stop())
    domain = Domain(network_of(network.theta, network.edges, np.full(4, 3.0)), domain.box)
    step = window_step(domain, np.array([0, 1]), np.zeros(2), True)
    with pytest.raises(Unsound):
        replace(step, domain=Domain(domain.network, domain.box)).verify(np.inf, Stop())


def test_rough_fields_are_left_to_persistency():
    result = solve(generate("denoising:size=64,W=3,noise=2"), eps=1e-3, time_limit=None)
    steps = [stage.step for stage in result.route]
    assert "persistency" in steps
    assert "ladder" not in steps


def test_a_secant_corner_settles_a_firm_field_and_the_checker_agrees(tmp_path):
    rng, edges = np.random.default_rng(0), grid_edges(40, 40)
    theta = np.linspace(0.5, 3, 1600) + 0.1 * rng.normal(size=1600)
    theta[0] = -30.0
    model = Model(theta, edges, rng.uniform(15, 20, len(edges)))
    result = solve(model, eps=1e-3, time_limit=None, certificate=tmp_path / "proof.npz")
    assert "secant corner" in [stage.step for stage in result.route]
    assert (result.box[1:, 0] > 0.5).all()
    verdict = check(tmp_path / "proof.npz", model)
    assert verdict.status == "verified"
    assert verdict.upper - verdict.lower < 1e-3


OTHERS = "tree-reweighted bound", "ladder", "windows", "persistency", "chord mesh", "tangent tables"


def test_the_tree_reweighted_box_settles_a_field_too_weak_for_the_secant_corner():
    rng, edges = np.random.default_rng(0), grid_edges(60, 60)
    theta = 0.1 + 0.1 * rng.normal(size=3600)
    stroke = np.isin(np.arange(3600), [i * 61 + k for i in range(10, 50) for k in (0, 1)])
    theta[stroke] = -9.0
    weights = rng.uniform(15, 20, len(edges)) * np.where(stroke[edges].any(axis=1), 0.05, 1.0)
    result = solve(Model(theta, edges, weights), eps=0.1, time_limit=None, without=OTHERS)
    shrinks = [event.step for event in result.trace if "smaller" in event.step]
    assert any(step.startswith("tree-reweighted box") for step in shrinks)
    assert result.status == "certified"
    assert ((result.box[:, 0] > 0.5) != stroke).all()


@pytest.mark.parametrize("rule", ["ladder", "secant corner"])
def test_a_weak_field_decides_between_two_wide_wells(rule):
    without = ["tree-reweighted bound"] + ["secant corner"] * (rule == "ladder")
    rng, edges = np.random.default_rng(0), grid_edges(48, 48)
    theta = 0.3 + 0.1 * rng.normal(size=48 * 48)
    theta[0] = -8.0
    model = Model(theta, edges, rng.uniform(7, 10, len(edges)))
    result = solve(model, eps=0.1, time_limit=None, without=without)
    assert result.status == "certified"
    assert rule in [stage.step for stage in result.route]
    assert (result.box[1:, 0] > 0.5).all()
    best = model.constant - value(model._network, settled(model._network, np.full(48 * 48, 9.0)))
    assert result.lower - 0.1 <= best <= result.upper
