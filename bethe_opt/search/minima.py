"""The wells of F other than the best one. They are found, and nothing is proved of them."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.stop import Stop
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.local.newton import descend
from bethe_opt.local.propagation import propagate
from bethe_opt.methods.common.minima import LocalWell, room_for
from bethe_opt.model.bethe import gradient, messages_at, value
from bethe_opt.model.network import Network
from bethe_opt.reduce.presolve import Reduction

_RESTARTS = 16
_NEWTON = 200
"""The most variables for a descent by Newton's method."""
_UPDATES = 20_000_000
"""The messages that BP may send for one listing, which is about a second's work."""
_APART, _FLAT = 1e-2, 1e-5


def other_wells(
    network: Network, reduction: Reduction, best: Floats, met: list[LocalWell], start: Floats | None
) -> list[Floats]:
    """The distinct local minima other than `best`, in order of F, as points of `network`.

    `best` and the wells that the search `met` are points of the reduction's core, and `start` is
    one of `network`.
    """
    core = reduction.core
    if not core.free:
        return []
    walker = _Walker(core)
    # A point that is within eps may still be on the side of a flat well, far from its bottom.
    bottom = None if _is_stationary(core, best) else walker.settled(best)
    own = [best] if bottom is None else [best, bottom]
    found: list[Floats] = []

    def add(z: Floats) -> None:
        spins = np.tanh(z / 2)
        if all(np.abs(spins - np.tanh(y / 2)).max() > _APART for y in own + found):
            found.append(z)

    if core.is_even:
        add(-own[-1])
    hinted = [] if start is None else [reduction.project(start)]
    for guess in chain(hinted, _guesses(network, reduction, walker, best, met)):
        if len(found) >= room_for(network.size + 4 * len(network.edges)):
            break
        if (z := walker.settled(guess)) is not None:
            add(z)
            if core.is_even:
                add(-z)
    return [reduction.lift(z) for z in sorted(found, key=lambda z: value(core, z))]


class _Walker:
    """Goes from points to the bottoms of their wells, within one allowance of work."""

    def __init__(self, core: Network) -> None:
        self._core, self._left, self.rng = core, _UPDATES, np.random.default_rng(0)

    def affords(self, network: Network) -> bool:
        return self._sweeps(network) >= 3

    def _sweeps(self, network: Network) -> int:
        return min(1000, self._left // (2 * len(network.neighbour) + 1))

    def propagated(self, network: Network, messages: Floats, damping: float = 0.0) -> Floats:
        sweeps = self._sweeps(network)
        run = propagate(network, messages, Stop(), damping=damping, tolerance=1e-7, sweeps=sweeps)
        self._left -= run.updates
        return run.z

    def settled(self, z: Floats) -> Floats | None:
        """None if no minimum was reached. With no work left, a point must be stationary already."""
        core = self._core
        if core.free <= _NEWTON:
            z = descend(core, self._nudged(z), Stop())
        elif self.affords(core):
            damping = 0.0 if core.is_attractive else 0.3
            z = self.propagated(core, messages_at(core, self._nudged(z)), damping)
        elif not z.any():  # Without fields this is stationary, whether or not it is a minimum.
            return None
        return z if _is_stationary(core, z) else None

    def _nudged(self, z: Floats) -> Floats:
        """A descent would stay on a saddle without this."""
        return z + self.rng.normal(0, 1e-3, len(z))


def _guesses(
    network: Network, reduction: Reduction, walker: _Walker, best: Floats, met: list[LocalWell]
) -> Iterator[Floats]:
    core = reduction.core
    if not core.is_even:
        yield -best
    if walker.affords(network):  # This is BP as a user would run it, without presolve.
        yield reduction.project(walker.propagated(network, np.zeros(len(network.neighbour))))
    for corner in -0.5, 0.5:
        if walker.affords(core):
            yield walker.propagated(core, corner * core.coupling)
    for _, variables, point in met[: room_for(len(core.neighbour))]:
        z = best.copy()
        z[variables] = point
        yield z
    if core.free <= PARAMETERS.small:  # A small network is proved with hardly any local search.
        yield from walker.rng.normal(0, 3, (_RESTARTS, core.free))


def _is_stationary(network: Network, z: Floats) -> bool:
    slopes = np.abs(gradient(network, z)) / np.cosh(np.clip(z, -99, 99) / 2)
    return bool(slopes.max() < _FLAT)
