"""The search's own notes on a subproblem and its nodes. No proof reads them."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.work import charge
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.mesh.cells import spans
from bethe_opt.methods.common.features import is_smooth, stiffness
from bethe_opt.methods.common.minima import Minima
from bethe_opt.methods.common.plan import Plan
from bethe_opt.methods.common.termination import Termination
from bethe_opt.model.box import Box
from bethe_opt.model.cholesky import Envelope, plan_factor
from bethe_opt.model.classes import ModelClass, classify
from bethe_opt.proof.subproblem import Node, Subproblem


class Hint(NamedTuple):
    """Where a method would branch."""

    bound: float
    """That method's own bound, by which hints are ranked."""
    scores: Floats
    cuts: Floats | None
    """Each variable's share of the gap, and the log-odds at which to cut it."""


@dataclass(eq=False)
class Notes:
    """What the methods remember of one node."""

    spans: Floats
    """The angle that each free variable's interval spans."""
    states: dict[str, Any] = field(default_factory=dict)
    """Each method's warm start, which the node's halves inherit."""
    holder: str | None = None
    """The method that proved the node's bound."""
    tried: set[str] | None = None
    """For a half whose bound is still the one that it inherited, the methods that have had a turn."""
    rests: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The size of the box, or the incumbent's value, below which a method has work again."""
    hints: dict[str, Hint] = field(default_factory=dict)
    obstacle: Termination | None = None
    """What kept a mesh from going on."""
    work: float = 0.0

    @property
    def size(self) -> float:
        return float(self.spans.sum())

    def is_resting(self, name: str, task: "Task") -> bool:
        size, value = self.rests.get(name, (math.inf, math.inf))
        return task.value >= value and self.size >= size

    @property
    def bytes(self) -> int:
        held = sum(getattr(state, "nbytes", 0) for state in self.states.values())
        return 1000 + 40 * len(self.spans) + held


@dataclass(eq=False)
class Task:
    subproblem: Subproblem
    budget: float
    """Its share of eps."""
    plan: Plan
    memory: float
    """The bytes that the whole search may take."""
    termination: Termination | None = None
    branching_work: float = 0.0
    has_label_bounds: bool = False
    """Whether a backend that the user named has shown that it gives them."""
    visits: int = 0
    minima: Minima = field(default_factory=Minima)
    held: int = 0
    """The bytes that the waiting nodes take."""

    def __post_init__(self) -> None:
        self.network, self.rounding = self.subproblem.network, self.subproblem.rounding
        self.arcs = len(self.network.neighbour)

    @cached_property
    def kind(self) -> ModelClass:
        return classify(self.network)

    @cached_property
    def attractive(self) -> bool:
        return self.network.is_attractive

    @cached_property
    def stiffness(self) -> float:
        return stiffness(self.network)

    @property
    def is_stiff(self) -> bool:
        """Whether the couplings are so strong that tangent tables beat the chord mesh's penalties."""
        limit = PARAMETERS.stiff_attractive if self.attractive else PARAMETERS.stiff
        return self.stiffness > limit

    @property
    def suits_ladders(self) -> bool:
        """Whether the fields are too smooth, and the couplings too strong, for persistency's mesh."""
        return self.is_smooth and not self.is_small and self.stiffness > PARAMETERS.firm

    @cached_property
    def is_smooth(self) -> bool:
        """A piece takes this from the whole network, whose rough parts may all be in it."""
        return is_smooth(self.network)

    @property
    def branched(self) -> bool:
        return self.branching_work > 0

    @cached_property
    def is_dense(self) -> bool:
        return 2 * int(self.network.inner.sum()) >= PARAMETERS.dense * self.network.free

    @property
    def is_huge(self) -> bool:
        return self.network.free > PARAMETERS.huge

    @property
    def is_small(self) -> bool:
        return self.network.free <= PARAMETERS.small

    @cached_property
    def envelope(self) -> Envelope:
        return plan_factor(self.network)

    @property
    def has_long_cycles(self) -> bool:
        return self.envelope.work > PARAMETERS.wide * self.network.free**2

    def can_factor(self, flops: float) -> bool:
        """Whether a Cholesky factor takes no more than this, and fits in memory."""
        if len(self.network.edges) > PARAMETERS.factored_edges:
            return False
        return self.envelope.work <= flops and self.envelope.bytes <= self.memory / 4

    def spans_of(self, box: Box) -> Floats:
        """The angle that each free variable's interval spans."""
        charge(50 * self.network.free)
        return spans(box.low[: self.network.free], box.high[: self.network.free])

    @property
    def value(self) -> float:
        return self.subproblem.incumbent.value

    @property
    def gap(self) -> float:
        return self.value - self.subproblem.bound

    def point_for(self, box: Box) -> Floats:
        """The incumbent, or its mirror image if that is as good and nearer to the box."""
        point = self.subproblem.incumbent.point
        if self.subproblem.keeps_all or not self.network.is_even:
            return point
        return min(point, -point, key=lambda z: np.abs(z - box.clip(z)).sum())

    def take(self, node: Node) -> None:
        self.subproblem.take(node)
        self.held -= node.notes.bytes

    def put(self, nodes: list[Node]) -> None:
        for node in nodes:
            node.notes = node.notes or Notes(self.spans_of(node.box))
            if self.subproblem.put(node):
                self.held += node.notes.bytes

    def forget_states(self) -> None:
        """Give up the nodes' meshes and warm starts, to save memory."""
        waiting = self.subproblem.waiting
        for node in waiting:
            node.notes.states = {}
        self.held = sum(node.notes.bytes for node in waiting)
