"""Frank-Wolfe on the local polytope, whose linear programs are minimum cuts."""

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.clock import clock
from bethe_opt.base.stop import Stop
from bethe_opt.energy.check import checked_solve
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.registry import load_backend
from bethe_opt.model.network import Network
from bethe_opt.studies.local import Descended, Options
from bethe_opt.studies.polytope import LocalPolytope

_LONGEST_STEP = 1 - 1e-9
"""A full step would reach the boundary, where the gradient is infinite."""
_TINY = 1e-300


def frank_wolfe(network: Network, _: Floats | None, options: Options, stop: Stop) -> Descended:
    """From uniform tables, until no vertex promises to lower F by the tolerance to first order."""
    polytope = _Steps(network)
    y = polytope.centre
    steps, converged = 0, False
    while steps < options.iterations and not stop():
        slopes = polytope.gradient(y)
        if (vertex := polytope.best_vertex(slopes, stop)) is None:
            break
        if converged := bool(slopes @ (y - vertex) <= options.tolerance):
            break
        y, steps = polytope.line_search(y, vertex), steps + 1
    logs = np.log(y[: 2 * network.size])
    return logs[1::2] - logs[::2], converged, steps


class _Steps(LocalPolytope):
    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._cut = load_backend("flow")

    def best_vertex(self, slopes: Floats, stop: Stop) -> Floats | None:
        """The point with the least slopes . y, or None if stopped.

        It is the mean of the two labellings in a minimum cut of the double cover (roof duality).
        The copy n + i stands for 1 - x_i, and each edge is routed so that it is submodular.
        """
        n, (i, j) = self.n, self.edges.T
        unary, tables = slopes[: 2 * n].reshape(-1, 2), slopes[2 * n :].reshape(-1, 2, 2)
        crosses = tables[:, 0, 0] - tables[:, 0, 1] > tables[:, 1, 0] - tables[:, 1, 1]
        tables = np.where(crosses[:, None, None], tables[:, :, ::-1], tables)
        edges = np.column_stack((i, j + n * crosses))
        edges = np.concatenate((edges, (edges + n) % max(2 * n, 1)))
        cover = Energy._packed(
            2 * np.arange(2 * n + 1),
            np.append(unary, unary[:, ::-1]),
            edges,
            np.append(tables, tables[:, ::-1, ::-1]),
        )
        answer, _ = checked_solve(self._cut, cover, gap=0.0, stop=stop)
        if answer.status != "optimal" or answer.labels is None:
            return None
        x = np.append(answer.labels[:n], 1 - answer.labels[n:])
        singles, pairs = np.eye(2)[x].reshape(2, n, 2), np.eye(4)[x[edges] @ [2, 1]]
        return np.append(singles.mean(axis=0), pairs.reshape(2, len(i), 4).mean(axis=0))

    def line_search(self, y: Floats, vertex: Floats) -> Floats:
        """A point towards the vertex at which F has stopped falling, and is no higher."""
        with clock.paused():
            from scipy.optimize import brentq

        direction = vertex - y

        def at(step: float) -> Floats:
            return np.maximum((1 - step) * y + step * vertex, _TINY)

        def slope(step: float) -> float:
            return float(self.gradient(at(step)) @ direction)

        step = _LONGEST_STEP
        if slope(0.0) < 0 < slope(step):
            step = brentq(slope, 0.0, step, xtol=1e-15, rtol=1e-6, disp=False)
        before = self.value(y)
        while step > 1e-15 and self.value(at(step)) > before:  # F is not convex
            step /= 2
        return at(step)
