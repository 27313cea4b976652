"""What every reader produces: factors with tables of costs."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, owners, spans, starts
from bethe_opt.base.rounding import grouped_sum
from bethe_opt.energy.energy import Energy
from bethe_opt.factors.graph import FactorGraph, Names
from bethe_opt.model.model import LARGEST_LOG, Model

ROUNDED_SUM = 0.02
"""How far from 1 a writer's rounding may leave a sum of probabilities."""


class FactorModel(Model):
    """A model that remembers which of its variables were declared with one state."""

    states: Ints


def states_of(model: Model) -> Ints:
    """The number of states of each variable, as it was declared."""
    return model.states if isinstance(model, FactorModel) else np.full(model.n, 2)


def observed(unary: Floats, evidence: Ints | None) -> Floats:
    """Unary log tables that forbid every state which the evidence rules out."""
    if evidence is not None:
        unary = unary.copy()
        unary[evidence[:, 0], 1 - evidence[:, 1]] = -np.inf
    return unary


@dataclass(frozen=True, eq=False)
class Factors:
    labels: Ints
    """The number of states of each variable."""
    arity: Ints
    members: Ints
    """The scopes, one after another."""
    costs: Floats
    """The tables one after another, last variable fastest: minus the log of each weight."""
    names: Sequence[Hashable] | None = None
    state_names: tuple[Names, ...] | None = None
    sense: int | None = None
    """For a quadratic objective, its value is `sense` times the energy."""
    convention: str | None = None
    """How the file was taken, in words, where there is more than one way."""
    ceiling: float = math.inf
    """A total of this much or more is forbidden."""
    first: int | None = 0
    """The number by which the file knows its first variable; None if it has only names."""

    @classmethod
    def of(cls, graph: FactorGraph) -> Self:
        arrays = graph.labels, graph.arity, graph.members, 0.0 - graph.logs
        return cls(*arrays, graph.names, graph.state_names)

    def reversed(self) -> Self:
        """The same entries, taken with each scope's first variable fastest."""
        start = starts(self.arity)
        mirror = np.repeat(start[:-1] + start[1:] - 1, self.arity) - np.arange(start[-1])
        return replace(self, members=self.members[mirror])

    @property
    def is_pairwise(self) -> bool:
        """Whether they make an `energy`, which has no place for the names of states."""
        return self.state_names is None and bool(self._free_arity.max(initial=0) <= 2)

    @property
    def is_model(self) -> bool:
        return self.is_pairwise and bool(self.labels.max(initial=0) <= 2)

    def graph(self, evidence: Ints | None) -> FactorGraph:
        """The factor graph, with the rows `variable state` of `evidence` imposed."""
        return FactorGraph._packed(
            *(self.labels, self.arity, self.members, 0.0 - self.costs),
            names=None if self.names is None else tuple(self.names),
            state_names=self.state_names,
            convention=self.convention,
        )._given(evidence)

    def energy(self) -> Energy:
        """The sum of pairwise factors, with unary ones and constants gathered."""
        entry_arity = np.repeat(self._free_arity.astype(np.int8), self.sizes)
        label_start, singles = starts(self.labels), self._free_members(1)
        slots = spans(label_start[singles], self.labels[singles])
        return Energy._packed(
            label_start,
            grouped_sum(slots, self.costs[entry_arity == 1], int(label_start[-1])),
            self._free_members(2).reshape(-1, 2),
            self.costs[entry_arity == 2],
            math.fsum(self.costs[entry_arity == 0]),
            ceiling=self.ceiling,
        )

    def model(self, evidence: Ints | None = None) -> Model:
        """The model of binary pairwise factors, with `evidence` as for `graph`."""
        energy = self.energy()
        unary = np.full((energy.n, 2), -np.inf)
        unary[np.arange(2) < self.labels[:, None]] = 0.0 - energy.unary_costs
        tables = 0.0 - energy.table_costs.reshape(-1, 2, 2)
        unary, offset = observed(unary, evidence), 0.0 - energy.constant
        terms = unary, energy.edges, tables, offset, self.names, self._gathered_magnitude()
        return FactorModel._of_factors(*terms, states=self.labels, convention=self.convention)

    def _gathered_magnitude(self) -> float:
        """The scale of the rounding errors in the entries that `energy` adds, which may cancel."""
        gathered, singles = self._free_arity == 0, self._free_members(1)
        gathered[self._free_arity == 1] = np.bincount(singles)[singles] > 1
        costs = self.costs[np.repeat(gathered, self.sizes)]
        return float(np.sum(1 + np.abs(costs[costs < np.inf])))

    @cached_property
    def sizes(self) -> Ints:
        return sizes_of(self.labels, self.arity, self.members).astype(np.int64)

    @cached_property
    def _free_arity(self) -> Ints:
        """A variable with one state has no say in a table's layout, so it leaves every scope."""
        factors = owners(starts(self.arity))[self.labels[self.members] > 1]
        return np.bincount(factors, minlength=len(self.arity))

    def _free_members(self, arity: int) -> Ints:
        """The scopes of the factors that are left with this many variables."""
        is_chosen = np.repeat(self._free_arity == arity, self.arity)
        members: Ints = self.members[is_chosen & (self.labels[self.members] > 1)]
        return members


def sizes_of(labels: Ints, arity: Ints, members: Ints) -> Floats:
    """The size of each table, as a double, since a file may claim any."""
    sizes = np.ones(len(arity))
    with np.errstate(over="ignore"):
        np.multiply.at(sizes, owners(starts(arity)), labels[members].astype(np.float64))
    return sizes


def largest_cost(binary: bool) -> float:
    """Larger costs could not be added up: for a model to a nat, for an energy at all."""
    return LARGEST_LOG if binary else 1e290
