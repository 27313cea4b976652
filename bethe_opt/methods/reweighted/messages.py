"""The tree-reweighted bound of Wainwright, Jaakkola and Willsky, proven at every sweep.

Let each variable pick one neighbour as its parent, at random. Weighting each edge's mutual
information by its chance of being picked gives a convex function below F. If the picks always form
a forest, its least value is also at most the true -log Z. Messages give a dual value of it,
converged or not. docs/theory/convex-bounds.md has the proofs.
"""

from typing import NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import charge
from bethe_opt.local.propagation import UPDATES_PER_CALL, is_late
from bethe_opt.methods.reweighted.anderson import Anderson
from bethe_opt.methods.reweighted.dual import dual_value
from bethe_opt.methods.reweighted.parents import ORDERS, Parents
from bethe_opt.methods.reweighted.sweep import SWEEP_WORK, information_of, sweep
from bethe_opt.model.network import Network

LEAST_PASSES, _LAST_PASSES = 13, 7
"""In passes over the network: a run of one sweep, and what is left of it once that sweep begins."""
_BATCH = 10
"""The sweeps between two looks at the bound. It is even, so each batch is the same map."""
_REWEIGHTINGS = 20
_PATIENCE = 20
"""After so many batches with no better bound, the weights are final or the steps are shortened."""


class Reweighted(NamedTuple):
    bound: float
    """At most min F, with rounding charged. With forests and nothing fixed, at most -log Z too."""
    point: Floats
    """The beliefs, as log-odds. With `parents` and `messages`, they prove the bound."""
    parents: Floats
    messages: Floats
    converged: bool
    sweeps: int
    forests: tuple[Ints, Floats] | None
    """The orders, and the chances in each, of which `parents` is the mean."""


def tree_reweighted(
    network: Network,
    stop: Stop,
    *,
    forests: bool = True,
    damping: float = 0.0,
    tolerance: float = 1e-9,
    sweeps: int = 10_000,
) -> Reweighted:
    """Pass messages until none moves its belief by `tolerance`, and keep the best bound seen.

    The weights are improved during the first half of the sweeps at most. Without `forests` the
    bound is higher, but holds for F alone. `damping` shortens each step by that share.
    """
    choice = Parents(network, ORDERS if forests else 0, stop)
    run = _Run(network, choice, stop, 1.0 - damping, float(tolerance))
    reweightings = 0
    while reweightings < _REWEIGHTINGS and run.idle < _PATIENCE and run.advance(sweeps // 2):
        if stop() or (run.converged and run.idle) or is_late(network, stop, _LAST_PASSES):
            break
        if not run.idle:
            choice.favour(information_of(network, run.weights, run.messages, run.z))
            run.reweight(choice.chances(), choice.forests())
            reweightings += 1

    run.go_back()
    moving = run.state[: len(run.messages) + network.free]
    mixing, before = Anderson(len(moving), stop.memory_limit), moving.copy()
    while run.advance(sweeps) and not run.converged:
        if run.idle and run.idle % _PATIENCE == 0:
            run.pace = max(run.pace * 0.7, (1.0 - damping) / 4)
            mixing.forget()
        moving[:] = before = mixing.next(before, moving)
    return run.best._replace(converged=run.converged, sweeps=run.sweeps)


class _Run:
    """The messages and beliefs as they move, and the best of them so far."""

    def __init__(
        self, network: Network, choice: Parents, stop: Stop, pace: float, tolerance: float
    ) -> None:
        self._network, self._stop, self._tolerance, self.pace = network, stop, tolerance, pace
        parents, self._forests = choice.chances(), choice.forests()
        self.parents, self.weights = parents, parents + parents[network.reverse]
        self.state = np.concatenate((np.zeros(len(parents)), network.theta, network.fixed))
        self.messages, self.z = np.split(self.state, [len(parents)])
        self._steps, self._pending = np.ones((2, network.size))
        self.converged, self.sweeps = False, 0
        self.idle = 0
        """How many batches have passed since the best bound."""
        self.best = self._kept(dual_value(network, parents, self.messages, self.z))

    def advance(self, most: int) -> bool:
        """Run a batch, unless that many sweeps are done or the stop has come."""
        began, end = self.sweeps, min(most, self.sweeps + _BATCH)
        at_once = max(1, UPDATES_PER_CALL // len(self.state)) if len(self.state) else 1
        while self.sweeps < end and not self._stop():
            if is_late(self._network, self._stop, _LAST_PASSES):
                break
            first, self.sweeps = self.sweeps, min(end, self.sweeps + at_once)
            turns = first - began, self.sweeps - began
            state = self.weights, self.messages, self.z, self._steps, self._pending
            moved, _ = sweep(self._network, *state, self.pace, 0.0, 0.0, *turns)
            self.converged = moved <= self._tolerance
        if self.sweeps == began:
            return False
        charge(5e4 + (self.sweeps - began + 4) * SWEEP_WORK * len(self.messages))
        bound = dual_value(self._network, self.parents, self.messages, self.z)
        self.idle += 1
        if bound > self.best.bound:
            self.best, self.idle = self._kept(bound), 0
        return True

    def reweight(self, parents: Floats, forests: tuple[Ints, Floats] | None) -> None:
        """Each message keeps its part in its belief."""
        self._forests = forests
        self.messages *= self.weights
        self.parents, self.weights = parents, parents + parents[self._network.reverse]
        self.messages /= self.weights

    def go_back(self) -> None:
        self.reweight(self.best.parents, self.best.forests)
        self.messages[:], self.z[:] = self.best.messages, self.best.point
        self.converged, self.idle = False, 0

    def _kept(self, bound: float) -> Reweighted:
        z, messages = self.z.copy(), self.messages.copy()
        return Reweighted(bound, z, self.parents, messages, False, 0, self._forests)
