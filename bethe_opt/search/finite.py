"""A model without zeros, from presolve to an interval on log Z_B."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.clock import clock
from bethe_opt.base.sizes import format_bytes
from bethe_opt.base.stop import Stop
from bethe_opt.certificate.statement import evidence_of
from bethe_opt.energy.registry import require
from bethe_opt.local.propagation import is_late, propagate
from bethe_opt.mesh.tabulate import shape_of
from bethe_opt.methods.common.plan import Plan
from bethe_opt.methods.common.termination import held_by_rounding
from bethe_opt.model.bethe import messages_at, value
from bethe_opt.model.box import Box
from bethe_opt.model.model import Model
from bethe_opt.model.network import Network
from bethe_opt.proof.ends import Ends
from bethe_opt.proof.tree import Bounds
from bethe_opt.reduce.presolve import Reduction, presolve
from bethe_opt.search.driver import Search
from bethe_opt.search.journal import Journal
from bethe_opt.search.minima import other_wells
from bethe_opt.search.outcome import Outcome, Report

_BYTES_PER_TERM = 120
"""What presolve, MK and splitting allocate for each variable and edge."""
_WORTH_FINISHING = 100_000


@dataclass(frozen=True, eq=False)
class Prior:
    """What is known before a solve."""

    point: Floats | None = None
    """A hint, which is never trusted."""
    upper: float = math.inf
    box: Box | None = None
    """A warm start's, which are."""
    field_error: float = 0.0
    """How far the model's fields may be from those of the model that it stands for."""

    @property
    def is_trusted(self) -> bool:
        return self.upper < math.inf or self.box is not None


def begin(
    model: Model, eps: float, plan: Plan, stop: Stop, journal: Journal, report: Report, prior: Prior
) -> tuple[Search, Reduction, Ends]:
    """Presolve, and make the first box."""
    began, network, ends = clock.now(), model._network, Ends(model, prior.upper)
    if prior.field_error:
        network = network._replace(field_error=network.field_error + prior.field_error)
    reduction = presolve(network, eliminate=plan.eliminates)
    core = reduction.core
    if plan.presolve or reduction.flips.any():
        flipped = ", flipped to be attractive" if reduction.flips.any() else ""
        reason = f"{core.free} of {model.n} variables are left{flipped}"
        journal.ran("presolve", reason, clock.now() - began)
    if plan.backend:
        require(plan.backend[1], shape_of(core, np.ones(core.free, np.int64)))

    def narrow_enough(bounds: Bounds, step: str) -> bool:
        ends.take(bounds, reduction)
        journal.assumptions |= dict.fromkeys([*ends.assumptions, *tree.assumptions])
        report(ends.lower, ends.upper, step)
        return ends.width <= eps

    tree = plan.tree_for(core)
    budget = (eps - 2 * ends.rounding(reduction) - 4 * tree.root.rounding) * (1 - 1e-9)
    search = Search(tree, plan, stop, journal, budget, narrow_enough)
    search.first_box(
        None if prior.point is None else reduction.project(prior.point),
        prior.box and Box(*reduction.project_box(*prior.box)),
    )
    return search, reduction, ends


def solve_finite(
    model: Model, eps: float, plan: Plan, stop: Stop, journal: Journal, report: Report, prior: Prior
) -> Outcome:
    needed = _BYTES_PER_TERM * (model.n + model.m)
    if needed > stop.memory_limit:
        return _without_a_search(model, plan, needed, report)
    search, reduction, ends = begin(model, eps, plan, stop, journal, report, prior)
    search.first_split()
    search.run()
    core, tree = reduction.core, search.tree
    best, box = search.finish()
    ends.take(tree.bounds(), reduction)
    if not plan.published and len(core.edges) <= _WORTH_FINISHING:
        best = _finished(core, best, stop)
    # The tree's bounds allow for this point already, so evaluating it afresh can be left out.
    point, late = reduction.lift(best), is_late(core, stop)
    if not late:
        ends.offer(point)
    report(ends.lower, ends.upper, "final point")
    wells = partial(other_wells, model._network, reduction, best, search.local_wells, prior.point)
    return Outcome(
        ends.lower,
        ends.upper,
        point,
        *reduction.lift_box(*box),
        None if ends.width <= eps or stop() else search.termination or held_by_rounding(ends.width),
        [*ends.assumptions, *tree.assumptions],
        list if late else wells,
        evidence_of(tree, reduction),
    )


def _without_a_search(model: Model, plan: Plan, needed: float, report: Report) -> Outcome:
    """The interval that the root has before any step."""
    ends, reduction = Ends(model), presolve(model._network, eliminate=False)
    tree = plan.tree_for(reduction.core)
    tree.root.offer(reduction.core.theta)
    best, box = tree.finish()
    ends.take(tree.bounds(), reduction)
    ends.offer(point := reduction.lift(best))
    report(ends.lower, ends.upper, "first point")
    message = f"a model of this size needs {format_bytes(needed)}; raise the memory limit"
    return Outcome(
        ends.lower,
        ends.upper,
        point,
        *reduction.lift_box(*box),
        ("memory_limit", message),
        evidence=evidence_of(tree, reduction),
    )


def _finished(network: Network, point: Floats, stop: Stop) -> Floats:
    """A value within eps can leave marginals sqrt(eps) from a fixed point; BP closes that."""
    run = propagate(network, messages_at(network, point), stop, tolerance=1e-10, sweeps=100)
    if run.converged and value(network, run.z) <= value(network, point) + network.allowance() / 16:
        return run.z
    return point
