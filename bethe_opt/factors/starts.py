"""The search for good points: where BP starts, and what is done when it does not converge."""

from collections.abc import Iterator

import numpy as np

from bethe_opt.base.arrays import best_states, owners
from bethe_opt.base.stop import Stop
from bethe_opt.factors.core import Core, Point
from bethe_opt.factors.messages import Messages, leaning, point_of, propagate, tangent
from bethe_opt.factors.region import Incumbent

CONVERGED = 1e-10
_RANDOM_STARTS = 200
_LEAN = 20.0


def starting_points(core: Core, seed: int) -> Iterator[tuple[Messages, bool]]:
    """Every variable leaning to one label, for each label; then at random.

    The flag asks for the double loop from the start, which is surer to keep clear of zeros.
    """
    start = core.layout.state_start
    label = np.arange(start[-1]) - start[owners(start)]
    yield leaning(core, np.zeros(start[-1])), True
    for k in range(min(core.layout.labels.max(), _RANDOM_STARTS)):
        yield leaning(core, core.unary + _LEAN * (label == k)), False
    random = np.random.default_rng(seed)
    for k in range(_RANDOM_STARTS):
        yield leaning(core, core.unary + (1 + k % 5) * random.gumbel(size=start[-1])), k % 8 == 7


def labelling(core: Core, messages: Messages) -> Point:
    """Each variable certain of its likeliest state."""
    layout, states = core.layout, np.zeros(len(core.unary))
    states[layout.state_start[:-1] + best_states(messages.belief, layout.state_start)] = 1.0
    return Point(states, np.where((1 - states[core.message_states]) @ core.margins == 0, 1.0, 0.0))


def centre(core: Core, stop: Stop) -> Point:
    """Where the tables' entropies are greatest, whatever their weights. It keeps far from the zeros."""
    support = Core(
        core.layout, np.zeros(len(core.unary)), np.where(core.logs > -np.inf, 0.0, -np.inf)
    )
    messages = leaning(support, support.unary)
    terms = tangent(support, (core.degree - 1).astype(float), support.unary)
    propagate(support, messages, terms, stop, sweeps=300, tolerance=CONVERGED)
    return point_of(support, messages)


def ascend(
    core: Core, messages: Messages, best: Incumbent, stop: Stop, is_convex: bool = False
) -> Iterator[int]:
    """Run to a fixed point, offering points on the way. Yields the sweeps that it would do next.

    BP is damped if it stops converging. If that fails too, Yuille's double loop takes over, in which
    each variable's convex term is replaced by its tangent.
    """
    plain, sweeps = tangent(core, np.zeros(core.n), messages.belief), 100
    for damping in () if is_convex else (0.0, 0.5):
        residual = np.inf
        while True:
            last = residual
            residual = propagate(
                core, messages, plain, stop, sweeps=sweeps, tolerance=CONVERGED, damping=damping
            )
            best.offer(messages, residual <= CONVERGED)
            if residual <= CONVERGED:
                return
            yield (sweeps := min(2 * sweeps, 1600))
            if residual > 0.7 * last:
                break
    for _ in range(4):
        for _ in range(20):
            terms = tangent(core, (core.degree - 1).astype(float), messages.belief)
            propagate(core, messages, terms, stop, sweeps=5, tolerance=CONVERGED)
        propagate(core, messages, terms, stop, sweeps=100, tolerance=CONVERGED)
        best.offer(messages)
        yield 200
    if is_convex:
        yield from ascend(core, messages, best, stop)
