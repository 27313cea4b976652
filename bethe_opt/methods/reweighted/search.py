"""Two uses of tree-reweighted messages: a bound, and a box that lets other methods start where the
fields are weak."""

import math

import numpy as np

from bethe_opt.base.stop import Stop
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.local.propagation import UPDATES_PER_CALL, is_late
from bethe_opt.methods.common.method import Method, likely_if
from bethe_opt.methods.common.task import Notes, Task
from bethe_opt.methods.common.turn import Turn
from bethe_opt.methods.reweighted.forests import ForestStep
from bethe_opt.methods.reweighted.messages import LEAST_PASSES, SWEEP_WORK, tree_reweighted
from bethe_opt.methods.reweighted.step import ReweightedStep
from bethe_opt.proof.step import Domain

_FIRST_SWEEPS, _MOST_SWEEPS, _FOREST_SWEEPS = 10, 10_000, 800
_SHALLOW, _ENOUGH, _HOPELESS = 0.6, 0.15, 8.0
"""As shares of a deep well's log-odds: where forests are not needed, a gap that is small enough, and
one that the sweeps will not close."""


class ReweightedBound(Method):
    """Each turn has four times the sweeps of the last. The bound takes no account of the box."""

    name = ReweightedStep.name
    reason = "a first bound, quickly"
    replaces_mesh = True

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._sweeps, self._bound = _FIRST_SWEEPS, -math.inf

    def cost(self, notes: Notes) -> float | None:
        if self.task.branched or self._sweeps > _MOST_SWEEPS:
            return None
        return 1e6 + 2 * SWEEP_WORK * self._sweeps * self.task.arcs

    def hope(self, notes: Notes) -> float:
        return likely_if(not (self.task.is_small or self.task.attractive or self.turns))

    def run(self, turn: Turn) -> None:
        if is_late(self.network, turn.stop, LEAST_PASSES):
            return turn.rest()
        step = reweighted_step(turn.node.domain, turn.stop, 1e-6, self._sweeps)
        bound = turn.apply(step).bound
        if not self.turns:
            self.task.subproblem.offer(step.beliefs)
        # Four times the sweeps gain about a quarter as much, so the rest is well within this.
        can_pass = bound + 2 * (bound - self._bound) > turn.node.bound + turn.budget / 8
        self._sweeps, self._bound = 4 * (self._sweeps if can_pass else _MOST_SWEEPS), bound


def reweighted_step(domain: Domain, stop: Stop, tolerance: float, sweeps: int) -> ReweightedStep:
    run = tree_reweighted(domain.network, stop, forests=False, tolerance=tolerance, sweeps=sweeps)
    return ReweightedStep(domain, run.parents, run.messages, run.point)


class ReweightedBox(Method):
    name = ForestStep.name
    reason = "the gap limits each variable"
    replaces_mesh = is_persistency = True

    def applies(self) -> bool:
        """Its orders cannot be stopped while they are drawn."""
        return self.task.arcs <= UPDATES_PER_CALL

    def cost(self, notes: Notes) -> float | None:
        if self.turns or self.task.branched:
            return None
        return 2e7 + _FOREST_SWEEPS / 3 * SWEEP_WORK * self.task.arcs

    def hope(self, notes: Notes) -> float:
        suits = self.task.suits_ladders and self.task.is_huge
        return PARAMETERS.favourite if suits else PARAMETERS.unlikely / 10

    def run(self, turn: Turn) -> None:
        task, depths = self.task, np.abs(turn.view.point)
        deep = float(np.quantile(depths[: self.network.free], 0.9))
        run = tree_reweighted(
            self.network,
            turn.stop,
            tolerance=1e-3,
            sweeps=_FOREST_SWEEPS,
            loose=depths < _SHALLOW * deep,
            enough=task.value - _ENOUGH * deep,
            hopeless=task.value - _HOPELESS * deep,
        )
        # The bound alone can still be verified once the stop has come.
        turn.apply(ReweightedStep(turn.node.domain, run.parents, run.messages, run.point))
        turn.offer(run.point)
        assert run.forests
        turn.apply(ForestStep(turn.node.domain, *run.forests, run.messages, run.point))


METHODS = [ReweightedBound, ReweightedBox]
