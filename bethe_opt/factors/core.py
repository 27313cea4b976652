"""The model that the search works on, and the points of its local polytope."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from bethe_opt.base.arrays import Floats, Ints, owners, starts
from bethe_opt.base.errors import InputError
from bethe_opt.base.rounding import ROUNDING, grouped_sum
from bethe_opt.base.sizes import format_bytes
from bethe_opt.base.stop import free_memory
from bethe_opt.energy.buckets import Scopes
from bethe_opt.factors.graph import FactorGraph
from bethe_opt.factors.layout import (
    Layout,
    colours,
    layout_of,
    margin_matrix,
    message_states,
    peaks,
)

DEEPEST = 250.0
"""No softened weight is further below its table's greatest, in nats. So no sum of them underflows."""
_DEPTH = 30.0
_ENTRY_BYTES, _SLOT_BYTES = 130, 50
"""The peak before any branching: for each entry of a table, and more for each of its variables."""
_SMALL = 1e8
"""The interpreter itself takes more bytes than this."""


class Point(NamedTuple):
    """Pseudo-marginals, packed as the states and as the tables."""

    states: Floats
    tables: Floats


@dataclass(frozen=True, eq=False)
class Core:
    """Log weights for each state and each entry. Every factor is on at least two variables."""

    layout: Layout
    unary: Floats
    logs: Floats

    @property
    def n(self) -> int:
        return len(self.layout.labels)

    @property
    def is_binary_pairwise(self) -> bool:
        return bool((self.layout.labels == 2).all() and (self.scopes.arity == 2).all())

    @property
    def scopes(self) -> Scopes:
        return Scopes(self.layout.labels, np.diff(self.layout.slot_start), self.layout.member)

    @cached_property
    def degree(self) -> Ints:
        return np.diff(self.layout.around_start)

    @cached_property
    def order(self) -> Ints:
        """Colour by colour, so that the checker can update many variables at a time."""
        return np.argsort(colours(self.layout), kind="stable")

    @cached_property
    def margins(self) -> "csc_array[np.float64]":
        return margin_matrix(self.layout)

    @cached_property
    def message_states(self) -> Ints:
        return message_states(self.layout)

    @cached_property
    def peaks(self) -> Floats:
        return peaks(self.logs, self.layout.table_start)

    @cached_property
    def weights(self) -> Floats:
        """Each table over its greatest entry."""
        return np.exp(self.logs - np.repeat(self.peaks, np.diff(self.layout.table_start)))

    @cached_property
    def floors(self) -> Floats:
        """The weight that stands for each table's zeros: too low for its variables to pay for."""
        layout, start = self.layout, self.layout.state_start
        finite = np.where(self.logs > -np.inf, -self.logs, -np.inf)
        spread = self.peaks + peaks(finite, layout.table_start)
        fields = peaks(self.unary, start) + peaks(-self.unary, start)
        depth = _DEPTH + spread + np.bincount(layout.factor, fields[layout.member])
        floors: Floats = np.exp(-np.minimum(depth, DEEPEST))
        return floors

    @cached_property
    def least_value(self) -> float:
        """Below the value of every point that the zeros allow."""
        layout, finite = self.layout, np.where(self.logs > -np.inf, -self.logs, -np.inf)
        costs = np.append(peaks(finite, layout.table_start), peaks(-self.unary, layout.state_start))
        return -float(costs.sum() + layout.message_start[-1] + 1 + 1e-9 * np.abs(costs).sum())

    @cached_property
    def soft(self) -> Floats:
        """Positive weights that are at least the exact `weights`, so that log Z_B is no less."""
        floors = np.repeat(self.floors, np.diff(self.layout.table_start))
        return np.maximum(self.weights * (1 + 8 * ROUNDING), floors)


class Merged(NamedTuple):
    """A graph with one factor for each set of variables, and its evidence imposed."""

    core: Core
    constant: float
    error: float
    """More than rounding has moved any labelling's log weight."""
    places: Ints
    """Where each of the graph's entries went, among the states, then the tables, then a constant."""


def require_room(graph: FactorGraph, memory: float, name: str) -> None:
    """A few lines of a sparse file can stand for a graph that would fill any machine."""
    needed = float(np.diff(graph._layout.table_start) @ (_ENTRY_BYTES + _SLOT_BYTES * graph.arity))
    if needed > max(memory, _SMALL):
        raise InputError(
            f"this factor graph needs about {format_bytes(needed)}, "
            f"and {name} is {format_bytes(memory)}"
        )


def merge(graph: FactorGraph) -> Merged:
    """A variable with one state leaves every scope, and scopes are sorted."""
    require_room(graph, free_memory(), "the free memory")
    given, labels = graph._layout, graph.labels
    slots = np.lexsort((given.member, given.factor))
    slots = slots[labels[given.member[slots]] > 1]
    arity = np.bincount(given.factor[slots], minlength=graph.m)
    first = starts(arity)[:-1]
    target, scopes = np.zeros(graph.m, np.int64), [np.empty((0, 0), np.int64)]
    for k in np.unique(arity[arity > 1]):
        alike = np.flatnonzero(arity == k)
        rows = given.member[slots[first[alike, None] + np.arange(k)]]
        distinct, which = np.unique(rows, axis=0, return_inverse=True)
        target[alike] = sum(map(len, scopes)) + which
        scopes.append(distinct)
    layout = layout_of(
        labels,
        np.concatenate([np.full(len(rows), rows.shape[1]) for rows in scopes]),
        np.concatenate([rows.ravel() for rows in scopes]),
    )

    states, entries = layout.state_start[-1], layout.table_start[-1]
    begins = np.where(arity > 1, states + layout.table_start[target], states + entries)
    begins[arity == 1] = layout.state_start[given.member[slots[first[arity == 1]]]]
    stride, factor = np.ones(len(given.member), np.int64), given.factor[slots]
    new_slots = layout.slot_start[target[factor]] + np.arange(len(slots)) - first[factor]
    stride[slots[arity[factor] > 1]] = layout.stride[new_slots[arity[factor] > 1]]
    slot = owners(given.message_start)
    steps = stride[slot] * (np.arange(len(slot)) - given.message_start[slot])
    places = np.repeat(begins, np.diff(given.table_start))
    places += (steps @ margin_matrix(given)).astype(np.int64)

    logs = grouped_sum(places, graph.logs.copy(), int(states + entries + 1))
    variables, seen = graph.evidence.T
    votes = np.bincount(layout.state_start[variables] + seen, minlength=states)
    logs[:states][votes < np.repeat(np.bincount(variables, minlength=graph.n), labels)] = -np.inf
    sizes = peaks(np.where(graph.logs > -np.inf, np.abs(graph.logs), 0.0), given.table_start)
    core = Core(layout, logs[:states], logs[states:-1])
    return Merged(core, float(logs[-1]), ROUNDING * float((1 + sizes).sum()), places)
