"""What one step learned about a box."""

import math
from dataclasses import dataclass

from bethe_opt.base.arrays import Floats
from bethe_opt.box.box import Box


@dataclass(frozen=True, eq=False)
class Proof:
    """The claims are about any global minimiser q* that the box holds, and it may hold none."""

    floor: float = -math.inf
    """At most F(q*), with the step's rounding charged."""
    point: Floats | None = None
    """A promising point, in log-odds. Nothing is claimed of it."""
    box: Box | None = None
    """A smaller box that still holds q*."""
    blame: Floats | None = None
    """For each free variable, its share of the distance from the floor to F: where to branch."""
