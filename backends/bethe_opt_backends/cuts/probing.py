"""Label bounds from a maximum flow. docs/theory/large-models.md has the proof.

A cut exceeds the flow by the room that it severs. So if a node can send a further `gap` to the sink,
every cut that has it on the source's side is that much dearer, and its label is ruled out with all
those above. The node may then stand in for the sink. Each probe stays in a small ball of variables.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, owners
from bethe_opt.base.kernels import kernel
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import charge
from bethe_opt.energy.backend import Start
from bethe_opt.energy.energy import Energy
from bethe_opt_backends.cuts.graph import INFINITE, CutGraph
from bethe_opt_backends.cuts.preflow import (
    ACROSS,
    ALONG,
    BLOCK,
    NEIGHBOUR,
    OWN,
    UNREACHED,
    VISIT_WORK,
    Residual,
    push,
    residual_of,
)
from bethe_opt_backends.natives.max_flows import Nodes

_BALLS = (6, 20, 60, 200, 700)
_WORK_PER_CALL = 20_000_000


class _Side(NamedTuple):
    """The probes above the best labelling."""

    best: Ints
    reach: Ints
    """How many labels each variable has left above it."""
    sent: Ints
    """The most that a variable's last failed probe could send."""
    in_ball: Ints
    room: Ints
    """A copy of the residual's, if the probes' flows are wanted."""


def label_bounds(
    energy: Energy,
    graph: CutGraph,
    residual: Residual,
    flow: int,
    labels: Ints,
    start: Start,
    stop: Stop,
) -> tuple[Floats, Ints]:
    """A bound just above the cutoff for the labels that are ruled out. It uses up the residual.

    If a dual is wanted, it also gives the flows that prove them. Each row has a node, a neighbour of
    its variable, and what it sent there. A probe begins with a row of its own node that sent 0.
    """
    bounds, flows = np.full(len(energy.unary_costs), graph.bound(flow)), [np.empty((0, 3), int)]
    excess = (start.cutoff - graph.bound(flow)) * (1 + 1e-6) + 4 * math.ulp(start.cutoff)
    if not 0 < excess / graph.unit < INFINITE / 8:
        return bounds, flows[0]
    gap, variable = math.ceil(excess / graph.unit), owners(energy.label_start)
    beyond = np.arange(len(bounds)) - (energy.label_start[:-1] + labels)[variable]
    above, below = energy.labels - 1 - labels, labels.copy()
    total = max(1, int(above.sum() + below.sum()))
    sides = [(residual, labels, above)] * bool(above.any())
    if below.any():
        sides.append((_mirrored(graph, residual), above[::-1].copy(), below[::-1].copy()))
    mirror = np.array([len(residual.excess) - 1, energy.n - 1, 0])
    for network, best, reach in sides:
        room = network.room[: None if start.wants_dual else 0].copy()
        side = _Side(best, reach, np.full(energy.n, gap), np.zeros(energy.n, np.int64), room)
        network.height[:] = UNREACHED
        for rows in _probe_side(network, side, gap, start.effort * reach.sum() / total, stop):
            flows.append(rows if network is residual else mirror - rows)
    below = sides[-1][2][::-1] if below.any() else below
    bounds[(beyond > above[variable]) | (-beyond > below[variable])] = graph.bound(flow + gap)
    return bounds, np.concatenate(flows)


def _mirrored(graph: CutGraph, residual: Residual) -> Residual:
    """The nodes in the opposite order, with the arcs reversed: the source and sink change places."""
    node_start, n = graph.node_start[-1] - graph.node_start[::-1], len(graph.node_start) - 1
    edges, room = n - 1 - graph.edges[::-1], residual.room[::-1].copy()
    climb = np.roll(residual.climb[::-1], -1)
    return residual_of(node_start, edges, room, climb, -residual.excess[::-1])


def _probe_side(
    residual: Residual, side: _Side, gap: int, effort: float, stop: Stop
) -> Iterator[Ints]:
    """Ever larger balls, for the variables that came near in the last. A size that seldom pays ends."""
    rng, whole = np.random.default_rng(0), side.reach.copy()
    for size in _BALLS:
        hopeful = (side.sent > gap // 4) & (side.reach > np.maximum(1, whole // 3))
        order, done, won, allowed = rng.permutation(np.flatnonzero(hopeful)), 0, 0, effort / 2
        while done < len(order) and allowed > 0 and 15 * won >= done - 2000 // size and not stop():
            tried, paid, work, flows = _probe(residual, side, order[done : done + 100], size, gap)
            charge(VISIT_WORK * work)
            yield flows.reshape(-1, 3)
            done, won, allowed, effort = done + tried, won + paid, allowed - work, effort - work
        if size >= len(whole):
            return


@kernel
def _probe(
    residual: Residual, side: _Side, variables: Ints, size: int, gap: int
) -> tuple[int, int, int, Ints]:
    """Probe variables for a while. Gives how many, how many paid, the work and the flows."""
    ball, paid, work, flows = np.empty(size, np.int64), 0, 0, [0][:0]
    for done in range(len(variables)):
        if work > _WORK_PER_CALL:
            return done, paid, work, np.array(flows)
        i = ball[0] = variables[done]
        count, seen, side.in_ball[i] = 1, 0, 1
        while seen < count < size:
            for end in range(residual.start[ball[seen]], residual.start[ball[seen] + 1]):
                j = residual.ends[end, NEIGHBOUR]
                if not side.in_ball[j] and count < size:
                    ball[count], side.in_ball[j], count = j, 1, count + 1
            seen += 1
        # Bisect, roughly, for the nearest label that can be ruled out.
        alive, before, origin = 0, side.reach[i], residual.node_start[i] + side.best[i]
        for _ in range(3):
            if side.reach[i] - alive <= before // 4:
                break
            step = (alive + side.reach[i] + 2) // 2
            sent, spent = _drain(residual, side, ball[:count], origin + step - 1, gap, flows)
            work += spent
            if sent >= gap:
                for k in range(step, side.reach[i] + 1):
                    residual.excess[origin + k - 1] = -2 * gap
                side.reach[i] = step - 1
            else:
                alive, side.sent[i] = step if 2 * sent > gap else side.reach[i], sent
        for j in ball[:count]:
            side.in_ball[j] = 0
        paid += 3 * side.reach[i] <= 2 * before
    return len(variables), paid, work, np.array(flows)


@kernel
def _drain(
    residual: Residual, side: _Side, ball: Ints, source: int, gap: int, flows: list[int]
) -> tuple[int, int]:
    """How much a node can send to the sink through these variables, up to about `gap`; and the work.

    It leaves the residual as it was.
    """
    node_start, excess, in_ball = residual.node_start, residual.excess, side.in_ball
    kept = np.empty(_copy(residual, ball, in_ball, np.empty(0, np.int64), False), np.int64)
    _copy(residual, ball, in_ball, kept, False)
    for i in ball:
        for v in range(node_start[i], node_start[i + 1]):
            excess[v] = min(excess[v], 0)
    sent = min(-excess[source], gap)
    excess[source] += gap + gap // 2  # With some to spare, the last drops need not arrive.
    _, more, visits = push(residual, ball, gap - sent, 2**62) if sent < gap else (True, 0, 0)
    if sent + more >= gap:
        flows.extend((source, 0, 0))
        if len(side.room):
            _note(residual, side, ball, flows)
    _copy(residual, ball, in_ball, kept, True)
    return sent + more, visits + len(kept) // 6


@kernel
def _note(residual: Residual, side: _Side, ball: Ints, flows: list[int]) -> None:
    """Add a row for each node of the ball and each neighbour to which it has sent anything."""
    node_start, ends, room, before = residual.node_start, residual.ends, residual.room, side.room
    for i in ball:
        for end in range(residual.start[i], residual.start[i + 1]):
            j = np.int64(ends[end, NEIGHBOUR])
            for a in range(node_start[i + 1] - node_start[i] if side.in_ball[j] else 0):
                sent = 0
                for b in range(node_start[j + 1] - node_start[j]):
                    arc = np.uint64(ends[end, BLOCK] + a * ends[end, ALONG] + b * ends[end, ACROSS])
                    sent += before[arc] - room[arc]
                if sent:
                    flows.extend((int(node_start[i] + a), int(j), sent))


@kernel(_nrt=False)
def _copy(residual: Residual, ball: Ints, in_ball: Ints, kept: Ints, restores: bool) -> int:
    """Keep or restore all that a flow within the ball can change. Gives how many numbers that is."""
    node_start, start, ends, highest, room, climb, excess, height, _, _ = residual
    at = 0
    for i in ball:
        first, size = node_start[i], node_start[i + 1] - node_start[i]
        at = _span(excess, first, size, kept, at, restores)
        at = _span(climb, first, size, kept, at, restores)
        for v in range(first, first + size):
            height[v] = UNREACHED
        for end in range(start[i], start[i + 1]):
            j = ends[end, NEIGHBOUR]
            at = _span(highest, ends[end, OWN], size, kept, at, restores)
            if in_ball[j] and ends[end, BLOCK] % 2 == 0:
                cells = size * (node_start[j + 1] - node_start[j])
                at = _span(room, ends[end, BLOCK], 2 * cells, kept, at, restores)
    return at


@kernel(inline="always")
def _span(array: Ints | Nodes, first: int, size: int, kept: Ints, at: int, restores: bool) -> int:
    if restores:
        for k in range(np.uint64(size)):
            array[np.uint64(first) + k] = kept[np.uint64(at) + k]
    elif len(kept):
        for k in range(np.uint64(size)):
            kept[np.uint64(at) + k] = array[np.uint64(first) + k]
    return at + size
