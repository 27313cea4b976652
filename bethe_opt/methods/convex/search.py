"""The search for a convex bound's point and matrix."""

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.work import charge
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.local.newton import minimise, step_work
from bethe_opt.methods.common.method import Method, likely_if
from bethe_opt.methods.common.task import Notes
from bethe_opt.methods.common.turn import Turn
from bethe_opt.methods.common.view import NodeView
from bethe_opt.methods.convex.convexify import concavity, secants
from bethe_opt.methods.convex.step import ConvexStep, Curvature
from bethe_opt.model.bethe import value
from bethe_opt.model.cholesky import Envelope


class Convex(Method):
    name = ConvexStep.name
    reason = "cheap, and exact on small boxes"
    replaces_mesh = is_exact_on_small_boxes = True
    fade = 0.8

    def applies(self) -> bool:
        return self.task.can_factor(PARAMETERS.factored_flops)

    def cost(self, notes: Notes) -> float | None:
        return 1e5 + 20 * step_work(self.network, self.task.envelope)

    def hope(self, notes: Notes) -> float:
        if notes.spans.max() < PARAMETERS.narrow:
            return PARAMETERS.favourite
        return likely_if(not self.task.attractive)

    def run(self, turn: Turn) -> None:
        task, view = self.task, turn.view
        step = convex_step(view, task.envelope, view.point if turn.state is None else turn.state)
        claim = turn.apply(step)
        charge(12 * step_work(self.network, task.envelope))
        turn.state = step.point
        if claim.scores is not None:
            turn.suggest(claim.bound, claim.scores)
        if value(self.network, step.point) <= task.value - turn.budget / 8:
            turn.offer(step.point)
        turn.rest()


def convex_step(view: NodeView, envelope: Envelope, start: Floats) -> ConvexStep:
    """The point minimises F - sum_i max(d_i, 0) (H - its secant), to an eighth of the budget.

    `start` should be the point of the last step on a box around this one.
    """
    network, (low, high) = view.network, view.box
    curvature = Curvature(view.domain, envelope)
    z, top, price = secants(network, low, high, start, 0.3)
    tilts, diagonal = concavity(network, envelope, curvature.ranges, price, 10, 4)
    weight, enough = np.maximum(diagonal, 0.0), (view.cutoff, view.budget / 8)
    cavities = minimise(network, envelope, low, high, weight, top, z, *enough, 60, view.stop)
    return ConvexStep(view.domain, curvature, tilts, diagonal, z, cavities)


METHODS = [Convex]
