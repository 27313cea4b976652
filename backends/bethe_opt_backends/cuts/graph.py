"""Schlesinger and Flach's graph, in integers. docs/theory/backends.md has the proofs.

Variable i has a node for each label k >= 1, on the source's side when its label is k or more. A
table is split along a staircase from its first entry to its last: the costs on the staircase go to
the two variables, and each mixed difference becomes an arc that is cut on its own side of it. The
textbook's staircase is the table's border; one that follows the valley leaves far less to flow.
"""

import math
from dataclasses import dataclass

import numpy as np

from bethe_opt.base.arrays import Bools, Floats, Ints, starts
from bethe_opt.base.errors import InputError
from bethe_opt.base.kernels import kernel
from bethe_opt.base.stop import Stop
from bethe_opt.base.threads import in_strips
from bethe_opt.energy.energy import Energy, Shape
from bethe_opt_backends.natives.max_flows import Nodes

INFINITE = 2**62
"""A capacity that no flow can fill. Costs are scaled so that all others stay below 2^61."""

SLICE = 2**22
"""Table entries handled between looks at the stop token."""

NOT_SUBMODULAR = "a minimum cut needs finite, submodular tables, as an attractive model has"


@dataclass(frozen=True, eq=False)
class CutGraph:
    """For every labelling, energy >= constant + unit * (offset + its cut), within `error`."""

    supply: Ints
    """For each node, the capacity of its arc from the source, less that of its arc to the sink."""
    edges: Ints
    """Those of the energy that have nodes at both ends."""
    room: Ints
    """For each edge (i, j), each node of i and each node of j: the capacities there and back."""
    climb: Ints
    """The capacity from each node to the next in its chain. That of the way down is infinite."""
    node_start: Ints
    constant: float
    unit: float
    offset: int
    error: float

    def bound(self, flow: int) -> float:
        """The lower bound that a flow of this value proves, rounded down."""
        scaled = math.nextafter(self.unit * (self.offset + flow), -math.inf)
        return math.nextafter(self.constant + scaled, -math.inf)

    def arcs(self) -> tuple[Nodes, Nodes, Ints]:
        """The tails, heads and capacities of all the arcs between nodes."""
        return _arcs(self.node_start, self.edges, self.room, self.climb)

    def labels(self, with_source: Bools) -> Ints:
        counts = np.concatenate(([0], np.cumsum(with_source)))[self.node_start]
        return counts[1:] - counts[:-1]


def refusal(shape: Shape) -> str | None:
    if not (shape.submodular and shape.finite):
        return NOT_SUBMODULAR
    return None


def graph_size(shape: Shape) -> tuple[float, float]:
    """At most how many nodes and arcs the graph has."""
    steps = shape.labels - 1.0
    nodes = float(steps.sum())
    return nodes, float(steps[shape.edges[:, 0]] @ steps[shape.edges[:, 1]]) + 2 * nodes


def cut_graph(energy: Energy, stop: Stop, threads: int = 1) -> CutGraph | None:
    """The graph of a submodular energy, or None if stopped."""
    arrays = (energy.label_start, energy.edges, energy.table_start, energy.table_costs)
    reach = _reach(energy.unary_costs, *arrays)
    if not reach + abs(energy.constant) < math.inf:
        raise InputError(NOT_SUBMODULAR)
    scale = math.ldexp(1.0, 59 - math.frexp(max(reach, 1.0))[1])
    unary = np.floor(energy.unary_costs * scale).astype(np.int64)
    nodes = energy.labels[energy.edges] - 1
    cells = nodes[:, 0] * nodes[:, 1]
    room_start = starts(2 * cells)
    room = np.empty(room_start[-1], np.int64)

    def add(edge: int, last: int) -> tuple[Ints, int] | None:
        """What these edges add to the variables' costs, and the sum of their lifts."""
        strip = energy.label_start, energy.edges[:last], *arrays[2:]
        costs, count, lifts = np.zeros_like(unary), int(room_start[edge]), 0
        while edge < last and lifts <= 2**56:
            if stop():
                return None
            edge, count, lift = _add_tables(*strip, scale, edge, count, costs, room)
            lifts += lift
        return costs, lifts

    lifts = 0
    for added in in_strips(add, energy.table_start, 10, threads):
        if added is None:
            return None
        unary, lifts = unary + added[0], lifts + added[1]
    if lifts > 2**56:
        raise InputError(NOT_SUBMODULAR)
    supply, climb = np.zeros((2, len(unary) - energy.n), np.int64)
    least = _add_variables(energy.label_start, unary, supply, climb)
    return CutGraph(
        supply,
        energy.edges[cells > 0],
        room,
        climb,
        node_start=energy.label_start - np.arange(energy.n + 1),
        constant=energy.constant,
        unit=1 / scale,
        offset=least - lifts - 1,  # the one is for products that underflow
        error=(energy.n + len(energy.edges) + lifts + 1) / scale,
    )


@kernel
def _reach(
    unary: Floats, label_start: Ints, edges: Ints, table_start: Ints, tables: Floats
) -> float:
    """The sum over the variables of the largest |cost| of each term that they are in."""
    total = 0.0
    for i in range(len(label_start) - 1):
        largest = 0.0
        for k in range(label_start[i], label_start[i + 1]):
            largest = max(largest, abs(unary[k]))
        total += largest
    for e in range(len(edges)):
        largest = 0.0
        for k in range(table_start[e], table_start[e + 1]):
            largest = max(largest, abs(tables[k]))
        total += 2 * largest
    return total


@kernel
def _add_tables(
    label_start: Ints,
    edges: Ints,
    table_start: Ints,
    tables: Floats,
    scale: float,
    first: int,
    count: int,
    unary: Ints,
    room: Ints,
) -> tuple[int, int, int]:
    """Add a slice of the tables. Returns the next edge, the arcs so far, and the sum of lifts."""
    last, size, lifts = first, 0, 0
    while last < len(edges) and table_start[last] - table_start[first] < SLICE:
        size = max(size, table_start[last + 1] - table_start[last])
        last += 1
    table = np.empty(size, np.int64)
    for e in range(first, last):
        i, j = edges[e, 0], edges[e, 1]
        rows, columns = label_start[i + 1] - label_start[i], label_start[j + 1] - label_start[j]
        for at in range(rows * columns):
            table[at] = math.floor(tables[table_start[e] + at] * scale)
        # Rounding can leave a mixed difference positive: lift entries just enough to undo that.
        lift = 0
        for row in range(1, rows):
            for at in range((row + 1) * columns - 2, row * columns - 1, -1):
                level = table[at + 1] + table[at - columns] - table[at - columns + 1]
                if level > table[at]:
                    lift = max(lift, level - math.floor(tables[table_start[e] + at] * scale))
                    table[at] = level
        lifts += lift
        if lift > 2**56 or lifts > 2**56:
            return last, count, 2**57
        column = to_i = 0
        to_j = table[0]
        unary[label_start[j]] += to_j
        for row in range(rows):
            at = row * columns
            if row:
                to_i += table[at + column] - table[at - columns + column]
                unary[label_start[i] + row] += to_i
                for step in range(1, columns):
                    k = at + step
                    capacity = table[k - 1] + table[k - columns] - table[k] - table[k - columns - 1]
                    room[count] = capacity * (step <= column)
                    room[count + 1] = capacity * (step > column)
                    count += 2
            while column + 1 < columns and (
                row + 1 == rows or table[at + column + 1] < table[at + columns + column]
            ):
                column += 1
                to_j += table[at + column] - table[at + column - 1]
                unary[label_start[j] + column] += to_j
    return last, count, lifts


@kernel
def _add_variables(label_start: Ints, unary: Ints, supply: Ints, climb: Ints) -> int:
    """Add each variable's chain. Returns the sum of the least costs.

    The running minima from both ends make one valley, whose slopes are supplies and demands. What a
    label costs above the valley is the capacity of the arc that leads up past it.
    """
    least = 0
    for i in range(len(label_start) - 1):
        begin, end = label_start[i], label_start[i + 1]
        best = begin
        for k in range(begin, end):
            if unary[k] < unary[best]:
                supply[k - i - 1] = unary[best] - unary[k]
                best = k
        least += unary[best]
        floor = unary[end - 1]
        for k in range(end - 2, best - 1, -1):
            if unary[k] < floor:
                supply[k - i] = unary[k] - floor
                floor = unary[k]
        floor = unary[begin]
        for k in range(begin + 1, end - 1):
            node = k - i - 1
            floor -= supply[node]
            climb[node] = unary[k] - floor
    return least


@kernel
def _arcs(node_start: Ints, edges: Ints, room: Ints, climb: Ints) -> tuple[Nodes, Nodes, Ints]:
    most = len(room) // 2 + 2 * len(climb)
    tails, heads, capacities = (
        np.empty(most, np.int32),
        np.empty(most, np.int32),
        np.empty(most, np.int64),
    )
    count = at = 0
    for e in range(len(edges)):
        for u in range(node_start[edges[e, 0]], node_start[edges[e, 0] + 1]):
            for v in range(node_start[edges[e, 1]], node_start[edges[e, 1] + 1]):
                tails[count], heads[count] = (u, v) if room[at] else (v, u)
                capacities[count] = room[at] + room[at + 1]
                count, at = count + (capacities[count] > 0), at + 2
    for i in range(len(node_start) - 1):
        for v in range(node_start[i], node_start[i + 1] - 1):
            tails[count], heads[count], capacities[count] = v + 1, v, INFINITE
            tails[count + 1], heads[count + 1], capacities[count + 1] = v, v + 1, climb[v]
            count += 1 + (climb[v] > 0)
    return tails[:count], heads[:count], capacities[:count]
