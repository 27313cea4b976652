"""A flow as a dual. What is left of a table's arcs is a non-negative table of its own, which differs
from the first by a cost of the row and a cost of the column. Those are the messages."""

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, owners, starts
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import UNIT, add
from bethe_opt.energy.backend import Dual, Probes
from bethe_opt.energy.energy import Energy
from bethe_opt_backends.cuts.graph import CutGraph
from bethe_opt_backends.cuts.preflow import ACROSS, ALONG, BLOCK, NEIGHBOUR, Residual


def dual_of(energy: Energy, graph: CutGraph, residual: Residual) -> tuple[Dual, float]:
    """The dual of any preflow, and the bound that it proves."""
    i, j = energy.edges.T
    keys = np.minimum(i, j) * energy.n + np.maximum(i, j)
    order = np.argsort(keys, kind="stable")
    distinct, first = np.unique(keys[order], return_index=True)
    pairs = np.column_stack(np.divmod(distinct, max(energy.n, 1)))
    row = starts(energy.labels[pairs].ravel())
    messages = _room_left(residual, pairs, row)
    arrays = energy.label_start, energy.unary_costs, energy.edges, energy.table_start
    bound = _complete(
        messages, graph.unit, row, pairs, order, np.append(first, len(order)),
        *arrays, energy.table_costs, float(energy.constant),
    )  # fmt: skip
    return Dual(pairs, messages), bound


def probes_of(energy: Energy, graph: CutGraph, dual: Dual, best: Ints, flows: Ints) -> Probes:
    """The flows of `label_bounds`, as changes to the dual of the flow that they began from."""
    node, j, sent = flows.T
    i, is_change, heads = owners(graph.node_start)[node], sent != 0, np.flatnonzero(sent == 0)
    # Node v of variable i stands between the packed labels v + i and v + i + 1.
    probed, first = i[heads], energy.label_start
    above = node[heads] + probed + 1
    is_up = above > first[probed] + best[probed]
    labels = np.where(is_up, (above, first[probed + 1] - 1), (first[probed], above - 1)).T
    keys = np.minimum(i, j) * energy.n + np.maximum(i, j)
    end = (2 * np.searchsorted(dual.pairs @ [energy.n, 1], keys) + (i > j))[is_change]
    label = (node - graph.node_start[i] + 1)[is_change]
    places = starts(energy.labels[dual.pairs].ravel())[end] + label
    counts = np.diff(heads, append=len(flows)) - 1
    return Probes(labels, counts, places, -graph.unit * sent[is_change])


@kernel
def _room_left(residual: Residual, pairs: Ints, row: Ints) -> Floats:
    """For each end of a pair and each label, the room on the arcs from its node to the other end."""
    node_start, ends = residual.node_start, residual.ends
    room, place, p = np.zeros(row[-1]), np.empty(len(node_start), np.int64), 0
    for i in range(len(node_start) - 1):
        while p < len(pairs) and pairs[p, 0] == i:
            place[pairs[p, 1]] = 2 * p
            p += 1
        for end in range(residual.start[i], residual.start[i + 1]):
            j = ends[end, NEIGHBOUR]
            for a in range(node_start[i + 1] - node_start[i] if j > i else 0):
                for b in range(node_start[j + 1] - node_start[j]):
                    arc = ends[end, BLOCK] + a * ends[end, ALONG] + b * ends[end, ACROSS]
                    room[row[place[j]] + 1 + a] += residual.room[arc]
                    room[row[place[j] + 1] + 1 + b] += residual.room[arc ^ 1]
    return room


@kernel
def _complete(
    messages: Floats,
    unit: float,
    row: Ints,
    pairs: Ints,
    order: Ints,
    first: Ints,
    label_start: Ints,
    unary: Floats,
    edges: Ints,
    table_start: Ints,
    tables: Floats,
    constant: float,
) -> float:
    """Turn the room into messages, and return their bound. The room gives the first column and row of
    the table that is left, and so the two messages. That of j also keeps each column from below 0."""
    left, size = unary.copy(), abs(constant)
    for p in range(len(pairs)):
        i, j, mine, theirs = pairs[p, 0], pairs[p, 1], row[2 * p], row[2 * p + 1]
        rows, columns, room, largest = theirs - mine, row[2 * p + 2] - theirs, 0.0, 0.0
        back = 0.0
        for a in range(rows):
            room += unit * messages[mine + a]
            for b in range(columns):
                cost = terms = 0.0
                for k in range(first[p], first[p + 1]):
                    at = a * columns + b if edges[order[k], 0] == i else b * rows + a
                    cost += tables[table_start[order[k]] + at]
                    terms += abs(tables[table_start[order[k]] + at])
                if b == 0:
                    messages[mine + a] = room - cost
                needed = -(cost + messages[mine + a])
                if a == 0:
                    back += unit * messages[theirs + b]
                    messages[theirs + b] = back + needed
                messages[theirs + b] = max(messages[theirs + b], needed)
                largest = max(largest, terms + abs(messages[mine + a]))
        size += largest * (1 + first[p + 1] - first[p])
        for end, at in ((i, mine), (j, theirs)):
            largest = 0.0
            for a in range(label_start[end], label_start[end + 1]):
                left[a] -= messages[at + a - label_start[end]]
                largest = max(largest, abs(left[a]))
            size += largest
    total, lost = constant, 0.0
    for i in range(len(label_start) - 1):
        least = np.inf
        for a in range(label_start[i], label_start[i + 1]):
            least = min(least, left[a])
        total, lost = add(total, lost, least)
        size += 2 * abs(least)
    return total + lost - 2 * UNIT * size
