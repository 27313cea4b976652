"""The chord mesh: F at the ends of cells, less a penalty that covers what lies between them."""

import math

import numpy as np

from bethe_opt.base.arrays import Bools, Floats, Ints, owners, starts
from bethe_opt.base.kernels import kernel
from bethe_opt.base.stop import Stop
from bethe_opt.base.threads import in_strips
from bethe_opt.base.work import charge
from bethe_opt.mesh.cells import Cells, cells_between, ends_of, spans
from bethe_opt.mesh.grid import Grid
from bethe_opt.model.box import Box
from bethe_opt.model.edge import greatest_stiffness, is_moderate, moderate_stiffness
from bethe_opt.model.network import Network
from bethe_opt.model.variable import angle, chord_gap, divergence, from_angle, states, width

_ARCS_PER_CALL = 500_000


@kernel
def box_ends(low: Floats, high: Floats) -> Floats:
    """For each variable: its interval's two log-odds, then 1 - q and q at each."""
    ends = np.empty((len(low), 6))
    for i in range(len(low)):
        ends[i, 0], ends[i, 1] = low[i], high[i]
        ends[i, 2], ends[i, 3] = states(low[i])
        ends[i, 4], ends[i, 5] = states(high[i])
    return ends


@kernel(forceinline=True)
def gap(network: Network, ends: Floats, i: int, a: float, b: float, one_sided: bool) -> float:
    """How far F can lie below its chord along variable i over the cell [a, b], within the box.

    A one-sided gap holds in proportion: a share t of the way from a, F is within t times it.
    """
    bend = divergence(b, a) if one_sided else chord_gap(a, b)
    reach = width(a, b) if one_sided else width(a, b) / 4
    total, first, last = bend, states(a), states(b)
    for arc in range(network.start[i], network.start[i + 1]):
        j, w = network.neighbour[arc], network.coupling[arc]
        if is_moderate(w, a, b, ends[j, 0], ends[j, 1]):
            stiff = moderate_stiffness(
                w, first, last, (ends[j, 2], ends[j, 3]), (ends[j, 4], ends[j, 5])
            )
        else:
            stiff = greatest_stiffness(w, a, b, ends[j, 0], ends[j, 1])
        # The edge bends at most so many times as much as H, and its slope spans at most |W|.
        by_curvature = bend * stiff
        total += by_curvature if bend > 0 and by_curvature < abs(w) * reach else abs(w) * reach
    return total * (1 + 1e-6)


def cell_gaps(
    network: Network,
    box: Box,
    cells: Cells,
    stop: Stop,
    one_sided: Bools | None = None,
    threads: int = 1,
) -> Floats:
    """The gap of each cell."""
    gaps, ends = np.zeros(len(cells.low)), box_ends(*box)
    sided = np.zeros(len(gaps), np.bool_) if one_sided is None else one_sided
    work = 400 + 40 * len(network.neighbour) / network.size
    charge(len(gaps) * work)

    def fill(done: int, last: int) -> None:
        while done < last:
            stop._check()
            done = _fill_gaps(gaps[:last], done, network, ends, cells, sided)

    in_strips(fill, starts(cells.low < cells.high), work, threads)
    return gaps


@kernel
def _fill_gaps(
    gaps: Floats, cell: int, network: Network, ends: Floats, cells: Cells, sided: Bools
) -> int:
    arcs = 0
    while cell < len(gaps) and arcs < _ARCS_PER_CALL:
        i, a, b = cells.variable[cell], cells.low[cell], cells.high[cell]
        if a < b:
            gaps[cell] = gap(network, ends, i, a, b, sided[cell])
        arcs += 1 + network.start[i + 1] - network.start[i]
        cell += 1
    return cell


def chord_grid(free: int, cells: Cells, gaps: Floats) -> tuple[Grid, Ints]:
    """The grid of the cells' ends, each penalised by its cells' larger gap; and each cell's labels."""
    label_start, columns, ends = ends_of(cells, gaps, free)
    points, reach_low, reach_high, penalties = columns[:, : label_start[-1]]
    return Grid(label_start, points, reach_low, reach_high, penalties, slack=0.0), ends


class ChordMesh:
    """The chord mesh laid in one go, evenly in angle, with penalties that add up to at most eps.

    The search does better by refining it round the optimum, but this needs no solver.
    """

    def sizes(self, network: Network, box: Box, eps: float) -> Floats:
        free = network.free
        steps = widest_angles(network, box.low, box.high, eps / max(free, 1))
        return np.maximum(1.0, np.ceil(spans(box.low[:free], box.high[:free]) / steps)) + 1

    def lay(self, network: Network, box: Box, eps: float) -> Grid:
        start = starts(self.sizes(network, box, eps).astype(np.int64))
        cells = cells_between(owners(start), _even_points(start, box.low, box.high))
        return chord_grid(network.free, cells, cell_gaps(network, box, cells, Stop()))[0]


@kernel
def widest_angles(network: Network, low: Floats, high: Floats, allowed: float) -> Floats:
    """For each free variable, an angle t such that no cell that narrow has a gap above `allowed`.

    It guides meshes and proves nothing. Such a cell has width <= t/2 and chord gap about t^2/8.
    """
    angles = np.empty(len(network.theta))
    stiff = np.empty(len(network.neighbour))
    for i in range(len(angles)):
        arcs = range(network.start[i], network.start[i + 1])
        for arc in arcs:
            j = network.neighbour[arc]
            stiff[arc] = greatest_stiffness(network.coupling[arc], low[i], high[i], low[j], high[j])
        t = math.sqrt(7.5 * allowed)
        for _ in range(30):  # The gap grows between linearly and quadratically in t.
            total = t * t
            for arc in arcs:
                total += t * min(t * stiff[arc], abs(network.coupling[arc]))
            if total <= 7.6 * allowed:
                break
            t *= math.sqrt(7.5 * allowed / total)
        angles[i] = t
    return angles


@kernel
def _even_points(start: Ints, low: Floats, high: Floats) -> Floats:
    points = np.empty(start[-1])
    for i in range(len(start) - 1):
        first, last, count = angle(low[i]), angle(high[i]), start[i + 1] - start[i] - 1
        points[start[i]], points[start[i] + count] = low[i], high[i]
        for k in range(1, count):
            z = from_angle(first + (last - first) * k / count)
            points[start[i] + k] = min(max(z, points[start[i] + k - 1]), high[i])
    return points
