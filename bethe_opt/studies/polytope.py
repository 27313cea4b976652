"""F as a function of all the tables, for the methods that do not keep each edge at its best."""

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.model.network import Network


class LocalPolytope:
    """A point y is every variable's two probabilities, then every edge's four.

    F(y) = costs . y + counts . (y log y).
    """

    def __init__(self, network: Network) -> None:
        self.n, self.edges = network.size, network.edges
        self.centre = np.repeat([0.5, 0.25], [2 * self.n, 4 * len(self.edges)])
        self._costs = -np.append(
            np.outer(network.theta, [0, 1]), np.outer(network.weights, [0.5, 0, 0, 0.5])
        )
        self._counts = np.append(
            np.repeat(1 - np.diff(network.start), 2), np.ones(4 * len(self.edges))
        )

    def terms(self, y: Floats) -> Floats:
        return self.gradient(y) * y

    def value(self, y: Floats) -> float:
        return float(self.gradient(y) @ y)

    def gradient(self, y: Floats) -> Floats:
        """Up to a constant in each table, which no direction within the polytope sees."""
        slopes: Floats = self._costs + self._counts * np.log(y)
        return slopes
