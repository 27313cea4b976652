"""What `solve` would do with a model: its first steps are run, and the first bids say the rest."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csgraph

from bethe_opt.base.arrays import best_states
from bethe_opt.base.checks import positive
from bethe_opt.base.stop import Stop
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.factors.boxes import whole_box
from bethe_opt.factors.graph import FactorGraph, require_any_model
from bethe_opt.factors.methods import METHODS
from bethe_opt.factors.pairwise import as_model
from bethe_opt.factors.presolve import presolve
from bethe_opt.factors.region import Region
from bethe_opt.factors.relaxation import looseness
from bethe_opt.methods.common.plan import make_plan
from bethe_opt.model.classes import components, model_class
from bethe_opt.model.model import Model
from bethe_opt.proof.fixing import fixing_costs
from bethe_opt.reduce.implications import Implications
from bethe_opt.reduce.zeros import simplify, soften
from bethe_opt.search.finite import Prior, begin
from bethe_opt.search.interval import text_table
from bethe_opt.search.journal import Journal
from bethe_opt.search.portfolio import Portfolio, method_names
from bethe_opt.search.splitting import collapsed

_DEPTH = 20.0
_ROUNDS = 50


@dataclass(frozen=True)
class Inspection:
    """A model's size and class, what the first steps leave of it, and the planned route."""

    variables: int
    edges: int
    """Or the factors of a factor graph."""
    model_class: str
    has_zeros: bool
    after_presolve: int
    """The variables that the exact reductions leave."""
    after_mk: int
    """Those of them whose intervals the first box leaves open."""
    components: int
    """How many pieces the open variables form."""
    route: list[str]

    def __str__(self) -> str:
        plural = "s" * (self.components != 1)
        terms = "factors" if self.model_class == "factor graph" else "edges"
        zeros = ", with zeros" if self.has_zeros else ""
        size = f"{self.variables:,} variables, {self.edges:,} {terms}"
        return text_table(
            [
                ("model", f"{self.model_class}{zeros}: {size}"),
                ("presolve", f"leaves {self.after_presolve:,} variables"),
                ("box", f"leaves {self.after_mk:,} open, in {self.components:,} component{plural}"),
                *(("" if k else "route", step) for k, step in enumerate(self.route)),
            ]
        )


def inspect(model: Model | FactorGraph, *, eps: float = 1e-3, **options: Any) -> Inspection:
    """The options are `solve`'s backend, mesh, bounds, presolve, persistency, published and without."""
    require_any_model(model)
    if isinstance(model, FactorGraph):
        return _inspect_graph(model, positive("eps", eps), options)
    without = method_names(options.pop("without", ()))
    plan, stop, soft = make_plan(model, without=without, **options), Stop(), model
    facts = model.n, model.m, model_class(model), model.has_zeros
    route = []
    if model.has_zeros:
        implications = Implications(model)
        if model.offset == -np.inf or implications.contradiction is not None:
            return Inspection(*facts, 0, 0, 0, ["none: the zeros forbid every state"])
        soft = soften(simplify(model, implications.certain, stop).core, _DEPTH)
        route.append("zeros are propagated, and any that remain are softened")
    journal = Journal(stop)
    search, _, _ = begin(soft, positive("eps", eps), plan, stop, journal, journal.report, Prior())
    (root,) = search.tasks
    box = root.subproblem.hull()
    costs = fixing_costs(root.network, *box, box.clip(root.point_for(box)))
    is_open = ~collapsed(root, box, costs, plan)
    pieces = int(components(root.network, is_open).max(initial=-1)) + 1
    search.first_split()
    tasks = [] if search.done else sorted(search.tasks, key=lambda task: -task.network.free)
    planned = Counter(_route(search.tasks[task]) for task in tasks)
    route += [text if count == 1 else f"{count} x {text}" for text, count in planned.items()]
    if not tasks:
        steps = " > ".join(stage.step for stage in journal.route)
        route.append(f"{steps} is the whole proof; no backend is needed")
    return Inspection(*facts, root.network.free, int(is_open.sum()), pieces, route)


def _inspect_graph(graph: FactorGraph, eps: float, options: dict[str, Any]) -> Inspection:
    facts, reduced = (graph.n, graph.m, "factor graph", graph.has_zeros), presolve(graph, eps)
    if reduced is None:
        return Inspection(*facts, 0, 0, 0, ["none: the zeros forbid every state"])
    if not (core := reduced.core).n:
        return Inspection(*facts, 0, 0, 0, ["presolve is the whole proof"])
    if core.is_binary_pairwise:
        rest = inspect(as_model(core)[0], eps=eps, **options)
        route = ["presolve leaves a binary pairwise core", *rest.route]
        return Inspection(*facts, rest.after_presolve, rest.after_mk, rest.components, route)
    without = method_names(options.get("without", ()))
    root = Region(core, whole_box(core, best_states(core.unary, core.layout.state_start)), None)
    for _ in range(_ROUNDS):
        root.narrow(1e-6, 1e8)
    is_open = looseness(core, root.ends) > eps / len(core.layout.member)
    if not is_open.any():
        return Inspection(*facts, core.n, 0, 0, ["presolve > bp > interval-bp is the whole proof"])
    slots = is_open[core.layout.member]
    places = core.layout.member[slots], core.n + core.layout.factor[slots]
    links = coo_array((np.ones(slots.sum()), places), shape=(core.n + len(core.peaks),) * 2)
    pieces = len(np.unique(csgraph.connected_components(links)[1][: core.n][is_open]))
    names = " > ".join(kind.name for kind in METHODS if kind.name not in without)
    return Inspection(*facts, core.n, int(is_open.sum()), pieces, [f"presolve > bp > {names}"])


def _route(portfolio: Portfolio) -> str:
    """The likely methods and one mesh, in the order of their first bids. Others may have turns too."""
    task, plan = portfolio.task, portfolio.task.plan
    bids = portfolio.ranked(task.subproblem.nodes[0].notes)
    mesh = next((method for _, method in bids if method.step == "mesh"), None)
    steps = [m.describe() for bid, m in bids if bid.hope >= PARAMETERS.likely or m is mesh]
    steps += ["branching if a gap is left"] * (not plan.published)
    return f"{task.kind}, {task.network.free:,} variables: {' > '.join(steps)}"
