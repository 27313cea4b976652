"""One turn of one method on one node: what the method may read, and what it may do."""

import math
from functools import partial
from typing import Any, NamedTuple

from bethe_opt.base.arrays import Floats
from bethe_opt.base.stop import Stop
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.engine.scheduler import gain_of
from bethe_opt.methods.common.descent import improve
from bethe_opt.methods.common.solver import Solver
from bethe_opt.methods.common.task import Hint, Notes, Task
from bethe_opt.methods.common.termination import Termination
from bethe_opt.methods.common.view import NodeView
from bethe_opt.methods.common.warm_states import WarmStates
from bethe_opt.proof.step import Claim, Step
from bethe_opt.proof.subproblem import Node
from bethe_opt.proof.tree import ProofTree


class Context(NamedTuple):
    """What a turn needs of the search around it."""

    tree: ProofTree
    warm_states: WarmStates
    stop: Stop
    memory: float
    """The bytes that it may allocate."""


class Turn:
    def __init__(self, name: str, context: Context, task: Task, node: Node, budget: float) -> None:
        self.name, self.task, self.node, self.budget = name, task, node, budget
        self._tree, self.warm_states, self.stop, self.memory = context
        self.notes: Notes = node.notes
        self.solvers: list[Solver] = []
        self.promise = 0.0
        """The gain that the method made on its own last bound, which may still be below the node's."""
        self.rest_share: float | None = None

    @property
    def gap(self) -> float:
        return self.task.value - self.node.bound

    @property
    def view(self) -> NodeView:
        task, node = self.task, self.node
        point, cutoff = task.point_for(node.box), task.subproblem.cutoff
        known = task.value, node.bound, self.budget, task.rounding, cutoff
        return NodeView(node.domain, point, *known, self.stop)

    @property
    def state(self) -> Any:
        """What this method left on this node, or on the one that it is a half of."""
        return self.notes.states.get(self.name)

    @state.setter
    def state(self, state: object) -> None:
        self.notes.states[self.name] = state

    def solver(self, step: str, builtin: str | None = None) -> Solver:
        """A built-in backend by name, or else the one that the plan has for this task's meshes."""
        plan = self.task.plan
        rest = self.stop, self.memory, plan.certifying, step, plan.on_call
        if builtin:
            solver = Solver(lambda _: plan.builtin(builtin), *rest)
        else:
            solver = Solver(partial(plan.backend_for, memory=self.memory), *rest)
        self.solvers.append(solver)
        return solver

    def apply(self, step: Step) -> Claim:
        task = self.task
        return self._tree.apply(task.subproblem, self.node, step, self.stop, task.plan.persistency)

    def offer(self, point: Floats | None) -> None:
        """Offer a point and, unless the published method is asked for, the well that it leads to."""
        if point is not None and self.task.plan.published:
            self.task.subproblem.offer(point)
        elif point is not None:
            improve(self.task, point, self.stop)

    def approach(self, before: float, after: float) -> None:
        """Say how the method's own bound moved."""
        value = self.task.value
        if before > -math.inf:
            self.promise = gain_of(value - before, value - after, self.budget)

    def suggest(self, bound: float, scores: Floats, cuts: Floats | None = None) -> None:
        self.notes.hints[self.name] = Hint(bound, scores, cuts)

    def rest(self, share: float = PARAMETERS.rest) -> None:
        """Bid no more on this node, until its box is down to this share or the incumbent improves."""
        self.rest_share = share

    def give_up(self, obstacle: Termination) -> None:
        """Rest, and say why the search should end if nothing else can close the gap."""
        self.notes.obstacle = obstacle
        self.rest()
