"""Three uses of tree-reweighted messages: a bound, a box that lets other methods start where the
fields are weak, and that box on windows of a large network."""

import math
from dataclasses import replace

import numpy as np

from bethe_opt.base.arrays import Ints
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import charge
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.local.descent import propagated
from bethe_opt.local.propagation import is_late
from bethe_opt.mesh.cells import spans
from bethe_opt.methods.common.descent import best_of_corners
from bethe_opt.methods.common.method import Method, likely_if
from bethe_opt.methods.common.solver import Solver
from bethe_opt.methods.common.task import Notes, Task
from bethe_opt.methods.common.turn import Turn
from bethe_opt.methods.reweighted.forests import ForestStep
from bethe_opt.methods.reweighted.messages import LEAST_PASSES, tree_reweighted
from bethe_opt.methods.reweighted.places import by_promise, patches
from bethe_opt.methods.reweighted.step import ReweightedStep
from bethe_opt.methods.reweighted.sweep import SWEEP_WORK
from bethe_opt.methods.reweighted.warm import USUAL_SWEEPS, forest_step
from bethe_opt.methods.reweighted.window import Window, WindowStep
from bethe_opt.model.box import Box
from bethe_opt.proof.fixing import subnetwork
from bethe_opt.proof.step import Domain

_FIRST_SWEEPS, _MOST_SWEEPS = 10, 10_000
_WIDE = PARAMETERS.narrow
_BYTES_PER_ARC = 250
_WINDOWS = (5000, 1200, 20_000)
"""The sizes of the patches that are tried in turn, until some pay."""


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
        return _BYTES_PER_ARC * self.task.arcs < self.task.memory

    def cost(self, notes: Notes) -> float | None:
        if self.turns or self.task.branched:
            return None
        return 2e7 + USUAL_SWEEPS * SWEEP_WORK * self.task.arcs

    def hope(self, notes: Notes) -> float:
        suits = self.task.suits_ladders and self.task.is_huge
        return PARAMETERS.favourite if suits else PARAMETERS.unlikely / 10

    def run(self, turn: Turn) -> None:
        if is_late(self.network, turn.stop, 30):
            return turn.rest()
        step = forest_step(turn.node.domain, turn.view.point, self.task.value, turn.stop)
        # The bound alone can still be verified once the stop has come.
        turn.apply(
            ReweightedStep(step.domain, step.picks.mean(axis=0), step.messages, step.beliefs)
        )
        turn.offer(step.beliefs)
        turn.apply(replace(step, domain=turn.node.domain))


class Windows(Method):
    """Once the insides of windows are settled, the secant corner often settles what is between them."""

    name = "windows"
    reason = "the gap of a small part limits it, with the rest at one end of the box"
    replaces_mesh = is_persistency = True
    fade = 0.6

    def applies(self) -> bool:
        return bool((self.network.weights >= 0).all())

    def cost(self, notes: Notes) -> float | None:
        if not (wide := float((notes.spans > _WIDE).mean())):
            return None
        return 2e7 + (1000 + wide * USUAL_SWEEPS / 4 * SWEEP_WORK) * self.task.arcs

    def hope(self, notes: Notes) -> float:
        return likely_if(self.task.suits_ladders, PARAMETERS.favourite)

    def run(self, turn: Turn) -> None:
        size = min(_WINDOWS[self.idle % len(_WINDOWS)], 1 + (turn.notes.spans > _WIDE).sum() // 3)
        solver = turn.solver(self.name, "flow")
        rng = np.random.default_rng([self.plan.seed, self.turns, self.network.free])
        for lowers_top in (True, False):
            _look(turn, solver, lowers_top, rng.permutation(self.network.free), int(size))


def _look(turn: Turn, solver: Solver, lowers_top: bool, centres: Ints, size: int) -> None:
    """Part the network into patches, find by one cut where they would rather leave this end of the
    box for the incumbent, and make windows of those places."""
    network, box = turn.task.network, turn.node.box
    end, best = box.high if lowers_top else box.low, box.clip(turn.view.point)
    is_open = np.abs(spans(best, end))[: network.free] > _WIDE
    members = np.flatnonzero(patches(network, is_open, centres, size))
    if not len(members):
        return
    apart, own = subnetwork(network, members, end)
    corners = np.sort([apart.with_fixed(best[members]), end[own]], axis=0)
    if (point := best_of_corners(apart, Box(*corners), turn.budget, solver)) is None:
        return
    for chosen in by_promise(apart, end[own], point):
        if len(chosen) < size / 20:
            continue
        turn.stop._check()
        part, _ = subnetwork(apart, chosen, end[own])
        v = propagated(part, part.with_fixed(point[chosen]), turn.stop, 0.0, 1e-3)[: part.free]
        v = np.clip(v, box.low[members[chosen]], box.high[members[chosen]])
        if not (far := np.abs(spans(v, end[members[chosen]])) > _WIDE / 2).any():
            continue
        window = Window(turn.node.domain, members[chosen[far]], v[far], lowers_top)
        start = window.domain.network.with_fixed(window.point)
        forests = forest_step(window.domain, start, window.cutoff, turn.stop)
        turn.apply(WindowStep(window.whole, window, forests))
        charge(20 * network.size)


METHODS = [ReweightedBound, ReweightedBox, Windows]
