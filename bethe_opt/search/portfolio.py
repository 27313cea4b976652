"""The methods of one subproblem, and the choice among them. This is why a method runs.

Every method that applies bids, and `engine/scheduler.py` ranks the bids. The best one runs, unless
branching is expected to gain more for its work.
"""

import pkgutil
from collections.abc import Collection
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec

import bethe_opt.methods
from bethe_opt.base.checks import one_of
from bethe_opt.base.clock import clock
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.engine.scheduler import Bid, Scheduler
from bethe_opt.factors.methods import METHODS as FACTOR_METHODS
from bethe_opt.methods.common.method import Method
from bethe_opt.methods.common.task import Notes, Task


@cache
def all_methods() -> list[type[Method]]:
    """Those that the folders of `methods` list."""
    folders = pkgutil.iter_modules(bethe_opt.methods.__path__, "bethe_opt.methods.")
    with clock.paused():
        searches = [f"{folder.name}.search" for folder in folders if folder.ispkg]
        return [
            kind for name in filter(find_spec, searches) for kind in import_module(name).METHODS
        ]


def method_names(names: str | Collection[str]) -> list[str]:
    """The names, once they are known to be those of methods."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        known = [kind.name for kind in all_methods()] + [kind.name for kind in FACTOR_METHODS]
        one_of("method", name, dict.fromkeys(known))
    return names


class Portfolio:
    def __init__(self, task: Task, whole: "Portfolio | None" = None) -> None:
        """A piece of a split starts from what was learnt on the `whole`."""
        self.task, self.scheduler = task, Scheduler()
        self._allowed = [method for kind in all_methods() if (method := kind(task)).is_allowed()]
        if whole:
            self.scheduler = whole.scheduler.scaled(task.arcs / max(whole.task.arcs, 1))
            for method, earlier in zip(self._allowed, whole._allowed, strict=True):
                method.inherit(earlier)
            if 2 * task.arcs > whole.task.arcs:
                self._rest_as(whole.task)

    def _rest_as(self, whole: Task) -> None:
        """Most of a subproblem is much the same problem, so what could not shrink that box waits on."""
        old, new = (task.subproblem.nodes[0].notes for task in (whole, self.task))
        for method in self._allowed:
            if method.is_persistency and method.name in old.rests and old.size:
                size, value = old.rests[method.name]
                new.rests[method.name] = (
                    size * new.size / old.size,
                    value - whole.value + self.task.value,
                )

    @cached_property
    def methods(self) -> list[Method]:
        return [method for method in self._allowed if method.applies()]

    def before_first_box(self) -> list[Method]:
        return [method for method in self._allowed if method.before_first_box and method.applies()]

    def ranked(self, notes: Notes) -> list[tuple[Bid, Method]]:
        bids = [(bid, method) for method in self.methods if (bid := method.bid(notes))]
        return sorted(bids, key=lambda pair: (-self.scheduler.priority(pair[0]), -pair[0].hope))

    def choose(
        self, notes: Notes, branching: float, busy: Collection[Method] = ()
    ) -> tuple[Bid, Method] | None:
        """The next turn on a node, or None to branch. `branching` is its gain per unit of work."""
        bids = [pair for pair in self.ranked(notes) if pair[1] not in busy]
        if bids and self.scheduler.priority(bids[0][0]) > branching:
            return bids[0]
        due = self._due(bids, notes)
        return next((pair for pair in bids if pair[0].name in due), None)

    def _due(self, bids: list[tuple[Bid, Method]], notes: Notes) -> set[str | None]:
        """A branch cannot be undone, so each likely method has a turn before the first, and one that
        may close the gap alone goes on while it gains. A half seeks a bound of its own, from the
        method that proved the last one and from the cheapest, unless that would be more than all
        the work that the half has had."""
        due: set[str | None] = {
            bid.name
            for bid, method in bids
            if bid.hope >= PARAMETERS.likely and (not method.turns or method.may_close_alone)
        }
        if notes.tried is not None:
            exact = {method.name for method in self.methods if method.is_exact_on_small_boxes}
            bounding = [bid for bid, _ in bids if bid.name in exact]
            cheapest = min(bounding, key=self.scheduler.cost, default=None)
            if cheapest and (not exact & notes.tried or self.scheduler.cost(cheapest) < notes.work):
                due |= {cheapest.name} - notes.tried
            due |= {notes.holder} - notes.tried
        return due
