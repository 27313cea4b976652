"""Single steps, outside any search."""

import itertools

import numpy as np

from bethe_opt import Stop
from bethe_opt.energy.backend import Start
from bethe_opt.energy.registry import load_backend
from bethe_opt.local.newton import descend
from bethe_opt.methods.common.mesh_step import MeshStep
from bethe_opt.methods.common.solver import Solver
from bethe_opt.methods.common.view import NodeView
from bethe_opt.methods.convex.step import ConvexStep, Curvature
from bethe_opt.methods.interval_bp.bbp import BbpStep
from bethe_opt.methods.interval_bp.step import IntervalStep, first_interval_step
from bethe_opt.methods.ladder.tables import ladder, ladder_relaxation
from bethe_opt.methods.persistency.step import Cover
from bethe_opt.methods.reweighted.warm import forest_step
from bethe_opt.methods.reweighted.window import Window, WindowStep
from bethe_opt.methods.secant.messages import RisingCorner
from bethe_opt.methods.secant.step import SecantStep, concave_weights
from bethe_opt.model.bethe import value
from bethe_opt.model.box import first_box
from bethe_opt.model.cholesky import plan_factor
from bethe_opt.proof.step import Domain


def solver(name):
    return Solver(lambda _: (name, load_backend(name)), Stop(), 1e9)


def wells(network):
    """Local minimisers from the centre and every corner, the best first."""
    starts = [*itertools.product([-3.0, 3.0], repeat=network.free), np.full(network.free, 0.01)]
    found = [descend(network, network.with_fixed(np.array(z)), Stop()) for z in starts]
    return sorted(found, key=lambda z: value(network, z))


def view(domain, point, budget=1e-3):
    best, rounding = value(domain.network, point), domain.network.allowance()
    return NodeView(domain, point, best, best - 5, budget, rounding, best + 4 * rounding, Stop())


def convex_step(network, box, point, diagonal=0.0, tilts=0.0):
    domain, m = Domain(network, box), len(network.weights)
    witness = np.zeros(m) + tilts, np.zeros(network.free) + diagonal, point, np.zeros((m, 2))
    return ConvexStep(domain, Curvature(domain, plan_factor(network)), *witness)


def lowest_step(domain, point):
    cover = Cover(domain)
    network, top = cover.network, cover.top(domain)
    rising = RisingCorner(network, concave_weights(network), cover.both(point), top)
    rising.advance(3000, Stop())
    return SecantStep(domain, cover, rising.z[: network.free])


def ladder_step(domain, cutoff):
    relaxation = ladder_relaxation(domain, ladder(6), Stop())
    start = Start(cutoff=cutoff + 2 * relaxation.charge, wants_label_bounds=True, wants_dual=True)
    return MeshStep(domain, relaxation, solver("flow")(relaxation.energy, 0.0, start))


def window_step(domain, members, point, lowers_top):
    window = Window(domain, members, point, lowers_top)
    start = window.domain.network.with_fixed(point)
    return WindowStep(domain, window, forest_step(window.domain, start, window.cutoff, Stop()))


def holds(box, z, leeway=1e-6):
    return (box.low <= z + leeway).all() and (z - leeway <= box.high).all()


def first_mk_box(network, stop=None, **options):
    step = first_interval_step(Domain(network, first_box(network)), **options)
    return step.verify(np.inf, stop or Stop()).box


def contract(network, box, stop, **options):
    return IntervalStep(Domain(network, box), **options).verify(np.inf, stop).box


def bethe_bound_propagation(network, box, stop):
    return BbpStep(Domain(network, box)).verify(np.inf, stop).box
