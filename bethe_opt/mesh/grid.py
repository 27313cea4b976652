"""What a mesh produces, and what every mesh offers."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.box.box import Box
from bethe_opt.model.network import Network


@dataclass(frozen=True, eq=False)
class Grid:
    """Points in log-odds, packed and increasing for each free variable.

    Let L be F on the grid less the penalties. If the box holds a global minimiser q*, then
    min L <= F(q*) + slack; and for each variable, the same holds of the least L among the labellings
    that use some one label whose reach holds q*_i.
    """

    label_start: Ints
    points: Floats
    reach_low: Floats
    reach_high: Floats
    penalties: Floats
    slack: float

    @property
    def labels(self) -> Ints:
        return np.diff(self.label_start)

    def at(self, labels: Ints) -> Floats:
        """The log-odds of the free variables at a labelling."""
        return self.points[self.label_start[:-1] + labels]


class Mesh(Protocol):
    """A rule for a grid whose best point is within eps of the least F."""

    def sizes(self, network: Network, box: Box, eps: float) -> Floats:
        """How many points each free variable would get, without laying them."""

    def lay(self, network: Network, box: Box, eps: float) -> Grid: ...
