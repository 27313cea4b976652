"""Each step's claim, on boxes and points that the search would rarely give it."""

import itertools

import numpy as np
import pytest
from scipy.special import expit

from bethe_opt import Model, Stop
from bethe_opt.mesh.cells import cells_between, spans
from bethe_opt.mesh.tangent import tangent_mesh
from bethe_opt.methods.common.plan import make_plan
from bethe_opt.methods.common.task import Task
from bethe_opt.methods.common.turn import Context, Turn
from bethe_opt.methods.common.warm_states import WarmStates
from bethe_opt.methods.convex.search import convex_step
from bethe_opt.methods.mesh.rounds import chord_round, tangent_round
from bethe_opt.methods.persistency.search import shrink
from bethe_opt.methods.reweighted.messages import tree_reweighted
from bethe_opt.model.bethe import value
from bethe_opt.model.box import Box, first_box
from bethe_opt.model.cholesky import plan_factor
from bethe_opt.model.network import network_of
from bethe_opt.proof.fixing import subnetwork
from bethe_opt.proof.step import Domain
from bethe_opt.proof.tree import ProofTree
from tests.formulas.draws import EFFORT
from tests.proof.steps import holds, solver, view, wells
from tests.published.networks import box_round, points_in
from tests.search.models import awkward, log_z

SEEDS = range(40 * EFFORT)


def convex_claim(network, box, start, cutoff, tolerance):
    asked = view(Domain(network, box), start, 8 * tolerance)._replace(cutoff=cutoff)
    return convex_step(asked, plan_factor(network), start).verify(cutoff, Stop())


def rounds_keep_the_optimum(network, box, found, next_round):
    """The best point is the worst well at first, so that the mesh is graded round the wrong place."""
    domain, last = Domain(network, box), None
    for turn in range(4):
        asked = view(domain, found[-1 if turn < 2 else 0])
        step, last = next_round(asked, last)
        claim = step.verify(asked.cutoff, Stop())
        assert claim.bound <= value(network, found[0])
        assert holds(claim.box, found[0])
        variable, low, high = claim.holes
        assert not ((low + 1e-6 < found[0][variable]) & (found[0][variable] < high - 1e-6)).any()
        domain = Domain(network, domain.box.intersect(claim.box), claim.holes)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_convex_floor_is_below_f_and_its_box_keeps_what_is_below_the_cutoff(seed):
    network, rng = awkward(seed)._network, np.random.default_rng(seed)
    if seed % 3 == 0:
        network, _ = subnetwork(network, np.arange(network.free - 1), rng.normal(size=network.free))
    for centre, reach in itertools.product(wells(network)[::9], (0.1, 1.0, 8.0)):
        box = box_round(centre, rng, reach)
        points = [network.with_fixed(z[: network.free]) for z in points_in(box, rng, 60)] + [centre]
        values = np.array([value(network, z) for z in points])
        cutoff = np.quantile(values, 0.2)
        proof = convex_claim(network, box, points[0], cutoff, 1e-9)
        assert proof.bound <= values.min()
        assert all(
            holds(proof.box, z, 0.0) for z, f in zip(points, values, strict=True) if f < cutoff
        )


def test_the_convex_floor_is_exact_on_a_small_box():
    network = awkward(1)._network
    best = wells(network)[0]
    box = Box(best - 0.01, best + 0.02)
    proof = convex_claim(network, box, box.low, np.inf, 1e-10)
    assert proof.bound == pytest.approx(value(network, best), abs=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
def test_mesh_rounds_stay_below_the_optimum_and_keep_it(seed):
    network, rng = awkward(seed)._network, np.random.default_rng(seed)
    found = wells(network)
    box = first_box(network) if seed % 2 else box_round(found[0], rng, 3.0)
    rounds_keep_the_optimum(
        network, box, found, lambda *a: chord_round(*a, solver("mplp"), None, True)
    )


@pytest.mark.parametrize("attractive", [True, False])
def test_persistency_keeps_every_optimum_from_any_start_and_does_shrink(attractive):
    shrunk = 0
    # The last two lose the optimum if each unmoved variable is proved, and not whole components.
    for seed in (*SEEDS, 5339, 6346):
        network, rng = awkward(seed, attractive=attractive)._network, np.random.default_rng(seed)
        found = wells(network)
        optima = [z for z in found if value(network, z) <= value(network, found[0]) + 1e-13]
        for start, step in (
            (found[0], 0.1),
            (found[-1], 0.03),
            (rng.normal(size=network.free), 0.3),
        ):
            tree, plan, stop = ProofTree(network), make_plan(), Stop()
            tree.root.offer(start)
            (node,) = tree.root.nodes
            task, context = Task(tree.root, 1e-3, plan, 1e9), Context(tree, WarmStates(), stop, 1e9)
            shrink(Turn("persistency", context, task, node, 1e-3), step, solver("flow"))
            shrunk += spans(*node.box).sum() < 0.9 * spans(*first_box(network)).sum()
            assert all(holds(node.box, z) for z in optima), seed
    assert shrunk > len(SEEDS) / 2


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("sweeps", [0, 3, 300])
def test_the_tree_reweighted_floor_holds_whether_or_not_it_has_converged(seed, sweeps):
    model = awkward(seed)
    floor = tree_reweighted(model._network, Stop(), sweeps=sweeps).bound
    assert floor <= model.constant - log_z(model)
    assert floor <= value(model._network, wells(model._network)[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_tangent_rounds_stay_below_the_optimum_and_keep_it(seed):
    network, rng = awkward(seed)._network, np.random.default_rng(seed)
    if seed % 3 == 0:
        network, _ = subnetwork(network, np.arange(network.free - 1), rng.normal(size=network.free))
    found = wells(network)
    box = box_round(found[0], rng, 30.0 if seed % 2 else 2.0)
    rounds_keep_the_optimum(network, box, found, lambda *a: tangent_round(*a, solver("mplp")))


@pytest.mark.parametrize("scale", [0.1, 1, 1000])
@pytest.mark.parametrize("seed", range(8 * EFFORT))
def test_the_mean_of_the_tangent_energy_over_a_rounding_is_below_f(seed, scale):
    """The cells are not shared here, as the proof does not need that."""
    model, rng = awkward(seed), np.random.default_rng(seed)
    network = network_of(model.theta, model.edges.copy(), scale * model.weights)
    points = np.sort(rng.logistic(size=(model.n, 5)) * rng.choice([0.1, 1, 10]), axis=1)
    if seed % 2:
        points[:] = np.sort(np.append(np.outer([-1, 1], np.abs(points[0, :2])), 0))
    cells = cells_between(np.repeat(np.arange(model.n), 5), points.ravel())
    box = Box(points[:, 0].copy(), points[:, -1].copy())
    *_, energy = tangent_mesh(network, box, cells, rng.normal(size=model.n), Stop())
    for _ in range(40):
        cell = rng.integers(0, 4, model.n)
        outward = rng.random(model.n) if rng.random() < 0.5 else np.full(model.n, rng.random())
        low, high = (points[np.arange(model.n), cell + k] for k in (0, 1))
        rises = low + high > 0
        up = np.where(rises, outward, 1 - outward)
        on, off = ((1 - up) * expit(side * low) + up * expit(side * high) for side in (1, -1))
        edges = np.concatenate(([0], np.sort(outward), [1]))
        mean = sum(
            (b - a) * energy.evaluate(cell + (((a + b) / 2 < outward) == rises))
            for a, b in itertools.pairwise(edges)
        )
        assert mean <= value(network, np.log(on / off)) + network.allowance()


def test_one_huge_tangent_table_can_be_stopped_between_its_rows(monkeypatch):
    network, checks = Model([0, 0], [(0, 1)], [20])._network, []
    monkeypatch.setattr(Stop, "_check", lambda _: checks.append(1))

    def table(count):
        points = np.linspace(-5, 5, count)
        cells = cells_between(np.repeat([0, 1], count), np.tile(points, 2))
        box = Box(np.full(2, -5.0), np.full(2, 5.0))
        checks.clear()
        return tangent_mesh(network, box, cells, np.zeros(2), Stop())[2].table(0), len(checks)

    (_, few), (huge, many) = table(5), table(701)
    assert many >= few + 2
    assert np.abs(huge - huge.T).max() < 1e-9
