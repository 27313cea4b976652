"""A window's step, from the tightest answers that a backend could give."""

from dataclasses import replace

import numpy as np
import pytest

from bethe_opt import Stop
from bethe_opt.certificate.recorder import LEEWAY
from bethe_opt.energy.backend import Answer
from bethe_opt.methods.ladder.tables import ladder, ladder_relaxation
from bethe_opt.methods.ladder.window import Window, WindowStep
from bethe_opt.model.bethe import value
from bethe_opt.model.box import Box
from bethe_opt.proof.step import Domain, Unsound
from tests.proof.cases import built, clique, enumerated, optima_within_error, optimum
from tests.proof.steps import holds

NETWORK = clique([0.3, -0.2, 0.1], 0.5, error=0.01)
BEST = optimum(NETWORK)
DOMAIN = Domain(NETWORK, Box(BEST - 4, BEST + 4))


def step_for(lowers_top):
    window = Window(DOMAIN, np.array([2, 0]), BEST[[2, 0]], lowers_top)
    relaxation = ladder_relaxation(window.domain, ladder(24), Stop())
    assert relaxation.charge == 2 * window.domain.network.allowance()
    return WindowStep(DOMAIN, window, relaxation, enumerated(relaxation.energy))


@pytest.mark.parametrize("lowers_top", [True, False])
def test_a_window_brings_in_one_end_of_its_members_and_keeps_every_optimum(lowers_top):
    step = step_for(lowers_top)
    claim, piece = step.verify(np.inf, Stop()), step.window.domain.network
    assert all(holds(claim.box, z, 0.0) for z in optima_within_error(NETWORK))
    moved = np.array([claim.box.low > DOMAIN.box.low, claim.box.high < DOMAIN.box.high])
    assert (moved == np.outer([not lowers_top, lowers_top], [1, 0, 1])).all()
    assert piece.fixed == DOMAIN.box[lowers_top][1]
    spare = step.window.cutoff - value(piece, piece.with_fixed(step.window.point))
    assert spare == pytest.approx(0.02 + LEEWAY * piece.allowance(), rel=0, abs=1e-15)
    silent = replace(step, solved=step.solved._replace(answer=Answer("unknown")))
    assert silent.verify(np.inf, Stop()).box is None


def test_a_window_that_does_not_fit_is_refused_even_with_a_mesh_of_its_own():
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
    beyond = replace(good.window, point=BEST[:2] + 9)
    with pytest.raises(Unsound):
        replace(
            good, window=beyond, relaxation=replace(good.relaxation, domain=beyond.domain)
        ).verify(np.inf, Stop())
    with pytest.raises(Unsound):
        ladder_relaxation(mixed, ladder(4), Stop())
