"""What a general solver is given in its own process, and what it sends back."""

import itertools
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from bethe_opt.base.arrays import Bools, Floats, Ints
from bethe_opt.base.processes import tell
from bethe_opt.base.stop import _handled

LOG = "log"
"""The file in a Problem's folder to which a solver may print, for the parent to read."""


class Cuts(NamedTuple):
    """Inequalities that every labelling satisfies, in whole numbers: in each row, the weights of the
    table entries that the labelling uses sum to at least the floor. The rows are in order."""

    row: Ints = np.empty(0, np.int64)
    entry: Ints = np.empty(0, np.int64)
    weight: Ints = np.empty(0, np.int64)
    floors: Ints = np.empty(0, np.int64)

    def joined(self, more: Self) -> "Cuts":
        shifted = more._replace(row=more.row + len(self.floors))
        return Cuts(*map(np.concatenate, zip(self, shifted, strict=True)))

    def rows(self, keep: Bools) -> "Cuts":
        kept = keep[self.row]
        row = (np.cumsum(keep) - 1)[self.row[kept]]
        return Cuts(row, self.entry[kept], self.weight[kept], self.floors[keep])


class Factors(NamedTuple):
    """Tables on any number of variables, packed. They list tuples of allowed labels, with finite
    costs, and forbid the rest. A tuple that is listed twice has the lesser cost."""

    scope_start: Ints = np.zeros(1, np.int64)
    scopes: Ints = np.empty(0, np.int64)
    cost_start: Ints = np.zeros(1, np.int64)
    tuples: Ints = np.empty(0, np.int64)
    costs: Floats = np.empty(0)


class Factor(NamedTuple):
    scope: list[int]
    costs: dict[tuple[int, ...], float]
    default: float
    """The cost of any other tuple: +inf, or 0 if each listed tuple is a clause, hard or soft."""


class Problem(NamedTuple):
    """An energy, packed as `Energy` is, and larger factors. Costs are 0 or more; +inf forbids."""

    label_start: Ints
    unary_costs: Floats
    edges: Ints
    table_start: Ints
    table_costs: Floats
    larger: Factors
    cuts: Cuts
    ordered: bool
    """Whether the labels behave as a mesh's do, so that a search should split their ranges."""
    hint: Ints | None
    ceiling: float
    """Only labellings that cost less are of interest."""
    gap: float
    effort: float
    """As in a Start."""
    deadline: float
    """By `time.time()`."""
    seed: int
    threads: int
    options: dict[str, Any]
    folder: Path
    """For files. The parent removes it."""

    @property
    def seconds(self) -> float:
        return min(max(self.deadline - time.time(), 0.01), 1e6)

    def rows(self) -> Iterator[Floats]:
        for begin, end in zip(self.label_start[:-1], self.label_start[1:], strict=True):
            yield self.unary_costs[begin:end]

    def tables(self) -> Iterator[tuple[int, int, Floats]]:
        for e, (i, j) in enumerate(self.edges.tolist()):
            costs = self.table_costs[self.table_start[e] : self.table_start[e + 1]]
            yield i, j, costs.reshape(self.label_start[i + 1] - self.label_start[i], -1)

    def factors(self) -> Iterator[Factor]:
        """One with fewer tuples that cost anything than it has variables comes as clauses."""
        scope_start, scopes, cost_start, tuples, costs = (part.tolist() for part in self.larger)
        allowed = [np.flatnonzero(row < math.inf).tolist() for row in self.rows()] if scopes else []
        states = iter(tuples)
        for k in range(len(scope_start) - 1):
            scope = scopes[scope_start[k] : scope_start[k + 1]]
            table: dict[tuple[int, ...], float] = {}
            for cost in costs[cost_start[k] : cost_start[k + 1]]:
                key = tuple(itertools.islice(states, len(scope)))
                table[key] = min(cost, table.get(key, math.inf))
            domains = [allowed[i] for i in scope]
            if math.prod(map(len, domains)) - list(table.values()).count(0) < len(scope):
                dear = (key for key in itertools.product(*domains) if table.get(key) != 0)
                yield Factor(scope, {key: table.get(key, math.inf) for key in dear}, 0.0)
            else:
                yield Factor(scope, table, math.inf)

    def cost(self, labels: Ints) -> float:
        i, j = self.edges.T
        entries = self.table_start[:-1] + labels[i] * np.diff(self.label_start)[j] + labels[j]
        singles = self.unary_costs[self.label_start[:-1] + labels]
        larger = (costs.get(tuple(labels[scope]), rest) for scope, costs, rest in self.factors())
        return math.fsum([*singles, *self.table_costs[entries], *larger])


class Found(NamedTuple):
    """An answer, or with `tell` a report on the way to one."""

    labels: Ints | None = None
    bound: float = 0.0
    """No labelling under the ceiling costs less; +inf if the solver proved that there is none."""
    finished: bool = False
    cuts: Cuts | None = None
    """For the solver that comes next."""


class RisingBound:
    """Reports a solver's bound, at most a hundred times a second."""

    def __init__(self) -> None:
        self.bound, self._told, self._when = 0.0, 0.0, -math.inf

    def __call__(self, bound: float) -> None:
        if self.bound < bound < math.inf:
            self.bound = bound
        if self.bound > self._told and time.monotonic() > self._when + 0.01:
            self._told, self._when = self.bound, time.monotonic()
            tell(Found(bound=self.bound))


def when_stopped(cancel: Callable[[], None]) -> AbstractContextManager[None]:
    """The parent sends SIGINT to stop a call. A child that obeys in time is kept, solver and all."""
    return _handled(signal.SIGINT, lambda *_: cancel(), [signal.SIG_IGN])
