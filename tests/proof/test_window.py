"""A window's step, and the patches from which windows are cut."""

from dataclasses import replace

import numpy as np
import pytest

from bethe_opt import Stop
from bethe_opt.certificate.recorder import LEEWAY
from bethe_opt.methods.reweighted.places import patches
from bethe_opt.model.bethe import value
from bethe_opt.model.box import Box
from bethe_opt.model.classes import components
from bethe_opt.model.network import network_of
from bethe_opt.proof.step import Domain, Unsound
from tests.proof.cases import built, clique, optima_within_error, optimum
from tests.proof.steps import holds, window_step
from tests.proof.test_ladder import grid_edges

NETWORK = clique([3.3, -0.2, -3.1], 0.5, error=0.01)
BEST = optimum(NETWORK)
DOMAIN = Domain(NETWORK, Box(BEST - 6, BEST + 6))


def step_for(lowers_top):
    return window_step(DOMAIN, np.array([2, 0]), BEST[[2, 0]], lowers_top)


@pytest.mark.parametrize("lowers_top", [True, False])
def test_a_window_brings_in_one_end_of_its_members_and_keeps_every_optimum(lowers_top):
    step = step_for(lowers_top)
    claim, piece = step.verify(np.inf, Stop()), step.window.domain.network
    assert all(holds(claim.box, z, 0.0) for z in optima_within_error(NETWORK))
    moved = np.array([claim.box.low > DOMAIN.box.low, claim.box.high < DOMAIN.box.high])
    assert (moved == [[not lowers_top, 0, 0], [0, 0, lowers_top]]).all()
    assert piece.fixed == DOMAIN.box[lowers_top][1]
    spare = step.window.cutoff - value(piece, piece.with_fixed(step.window.point))
    assert spare == pytest.approx(0.02 + LEEWAY * piece.allowance(), rel=0, abs=1e-15)
    silent = replace(step.forests, messages=step.forests.messages * np.nan)
    assert replace(step, forests=silent).verify(np.inf, Stop()).box is None


def test_a_window_that_does_not_fit_is_refused_even_with_forests_of_its_own():
    good, box = step_for(True), DOMAIN.box
    mixed = Domain(clique(NETWORK.theta, [1.5, 1.5, -1.5]), box)
    fixed = Domain(built([0, 0], NETWORK.edges, 1.5, [0.0]), box)
    for whole, window in (
        (replace(DOMAIN), good.window),
        (mixed, replace(good.window, whole=mixed)),
        (fixed, replace(good.window, whole=fixed)),
        (DOMAIN, replace(good.window, members=np.array([0, 0]))),
        (DOMAIN, replace(good.window, members=np.array([2, -1]))),
    ):
        vars(window)["domain"] = good.window.domain
        with pytest.raises(Unsound):
            replace(good, domain=whole, window=window).verify(np.inf, Stop())
    beyond = replace(good.window, point=BEST[[2, 0]] + 9)
    for forests in replace(good.forests, domain=beyond.domain), good.forests:
        with pytest.raises(Unsound):
            replace(good, window=beyond, forests=forests).verify(np.inf, Stop())
    with pytest.raises(Unsound):
        replace(good, forests=step_for(False).forests).verify(np.inf, Stop())


def test_a_patch_of_a_grid_is_a_rectangle():
    edges = grid_edges(30, 30)
    network = network_of(np.zeros(900), edges, np.ones(len(edges)))
    centres = np.append(centre := 15 * 31, np.arange(900))
    patch = components(network, patches(network, np.ones(900, np.bool_), centres, 100))
    rows, columns = np.divmod(np.flatnonzero(patch == patch[centre]), 30)
    assert 100 <= len(rows) == (np.ptp(rows) + 1) * (np.ptp(columns) + 1) <= 130
