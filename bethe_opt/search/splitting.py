"""Which variables are worth fixing, and how the rest and the budget are shared among pieces."""

import numpy as np

from bethe_opt.base.arrays import Bools, Floats, Ints
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.methods.common.plan import Plan
from bethe_opt.methods.common.task import Task
from bethe_opt.model.box import Box
from bethe_opt.model.classes import components
from bethe_opt.proof.tree import ProofTree

_MOST_PIECES = 16
"""Each piece costs Python time, so small components share one until it is split again."""
_WORTH_FIXING = 0.1


def collapsed(task: Task, box: Box, costs: Floats, plan: Plan) -> Bools:
    """The variables that are cheap enough to fix."""
    spare = _spare(task)
    if not plan.fixes or spare <= 0:
        return np.zeros(len(costs), np.bool_)
    fixed = costs <= spare
    if costs.sum() > spare:  # The cheapest are fixed, for a share of what there is to spend.
        rising = np.sort(costs[fixed])
        affordable = np.searchsorted(np.cumsum(rising), PARAMETERS.fixing * spare)
        fixed &= costs < (rising[affordable] if affordable < len(rising) else np.inf)
    if plan.locate is not None:
        fixed &= task.spans_of(box) <= plan.locate_in(task.network)
    return fixed


def _spare(task: Task) -> float:
    return task.budget - 8 * task.rounding


def split(tree: ProofTree, task: Task, plan: Plan) -> list[Task] | None:
    """Split a task that has one node, if that makes it much smaller."""
    network, box, per_variable = task.network, task.subproblem.hull(), _spare(task)

    def group(costs: Floats) -> list[Ints] | None:
        nonlocal per_variable
        fixed = collapsed(task, box, costs, plan)
        groups = [] if fixed.all() else _batches(components(network, ~fixed))
        per_variable -= float(costs[fixed].sum())
        per_variable /= max(1, network.free - int(fixed.sum()))
        return None if len(groups) == 1 and fixed.sum() < _WORTH_FIXING * network.free else groups

    if (
        _spare(task) <= 0
        or (pieces := tree.split(task.subproblem, task.point_for(box), group)) is None
    ):
        return None
    budgets = [per_variable * piece.network.free for piece in pieces]
    tasks = [Task(*own, plan, task.memory) for own in zip(pieces, budgets, strict=True)]
    for new in tasks:
        new.put(new.subproblem.nodes)
        new.is_smooth = task.is_smooth
    return tasks


def _batches(component: Ints) -> list[Ints]:
    """The members of each piece. Pieces are runs of components, of about equal size."""
    members = np.flatnonzero(component >= 0)
    members = members[np.argsort(component[members], kind="stable")]
    ends = np.cumsum(np.bincount(component[members]))
    if len(ends) > _MOST_PIECES:
        marks = np.linspace(0, len(members), _MOST_PIECES + 1)[1:]
        after = np.searchsorted(ends, marks)
        ends = np.unique(ends[np.concatenate((after, np.maximum(after - 1, 0)))])
    return np.split(members, ends[:-1])
