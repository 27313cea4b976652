"""What a search proved about one model."""

from dataclasses import dataclass
from typing import Literal

from bethe_opt.base.arrays import Floats

Obstacle = tuple[Literal["stalled", "memory_limit", "infeasible"], str]
"""A status, and a message that says what to change."""


@dataclass(frozen=True, eq=False)
class Outcome:
    lower: float
    upper: float
    """The ends of an interval on log Z_B, with rounding charged. Both are -inf if infeasible."""
    point: Floats | None
    """The log-odds of every variable where `lower` is attained: infinite for a variable that zeros
    fix, and None if the model is infeasible."""
    low: Floats
    high: Floats
    """A box of log-odds that holds every global minimiser. Its ends may be infinite."""
    obstacle: Obstacle | None = None
    """None if the interval is narrow enough, or if the search was merely told to stop."""


def rounding_obstacle(width: float) -> Obstacle:
    return "stalled", f"rounding keeps the interval {width:.2g} wide; ask for a larger eps"
