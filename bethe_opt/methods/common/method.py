"""The interface of a method. A folder's `search.py` lists its own as `METHODS`."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, Self

from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.engine.scheduler import Bid
from bethe_opt.methods.common.task import Notes, Task
from bethe_opt.methods.common.turn import Turn

FIRST = math.inf
"""The hope of a cheap turn that the other methods build on."""


class Method(ABC):
    """One way to narrow the gap of one subproblem. It keeps its own state, and knows no other."""

    name: ClassVar[str]
    step: ClassVar[str | None] = None
    """What the route calls it, if not by its name."""
    replaces_mesh: ClassVar[bool] = False
    """If so, it does not run where the user named a backend or a mesh."""
    is_persistency: ClassVar[bool] = False
    """Whether it serves to shrink the box, which the user may turn off."""
    is_exact_on_small_boxes: ClassVar[bool] = False
    """Branching needs such a bound, if it is to end."""
    before_first_box: ClassVar[bool] = False
    """Whether it is faster than interval BP, and leaves that little to do."""
    fade: ClassVar[float] = 0.25
    """What each turn that gains nothing leaves of its hope."""

    def __init__(self, task: Task) -> None:
        self.task, self.plan, self.network = task, task.plan, task.network
        self.turns = self.idle = 0
        """Its turns so far, and how many of the last ones gained nothing."""

    @property
    @abstractmethod
    def reason(self) -> str:
        """Why it ran, for the result's route."""

    @property
    def fills_threads(self) -> bool:
        """Whether its own turn uses all the threads, so that no other method should start beside it."""
        return False

    @property
    def may_close_alone(self) -> bool:
        """Whether the first branch should wait for as long as this method gains on its own bound."""
        return False

    def applies(self) -> bool:
        """Whether its theorem holds for this subproblem, and its arrays fit in memory."""
        return True

    @abstractmethod
    def cost(self, notes: Notes) -> float | None:
        """About how much work its next turn on a node would be. None if it has nothing to do."""

    @abstractmethod
    def hope(self, notes: Notes) -> float:
        """The gain to expect from the model's features. This sets its place, and never bars it."""

    @abstractmethod
    def run(self, turn: Turn) -> None:
        """Take one turn: apply steps, offer points, and `charge` the work."""

    def inherit(self, whole: Self) -> None:  # noqa: B027
        """Take over what was learnt on the subproblem that this one was split from."""

    def describe(self) -> str:
        return self.name

    def is_allowed(self) -> bool:
        plan = self.plan
        return not (
            self.name in plan.without
            or (self.replaces_mesh and not plan.any_bound)
            or (self.is_persistency and not plan.persistency)
            or (plan.published and self.step != "mesh")
        )

    def bid(self, notes: Notes) -> Bid | None:
        if notes.is_resting(self.name, self.task) or (cost := self.cost(notes)) is None:
            return None
        return Bid(self.name, cost, self.hope(notes) * self.fade ** min(self.idle, 100))


def likely_if(suits: bool, hope: float = PARAMETERS.likely) -> float:
    return hope if suits else PARAMETERS.unlikely
