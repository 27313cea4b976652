"""The attractive double cover of a network, and the mesh that tests a corner of its box."""

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.kernels import kernel
from bethe_opt.base.stop import Stop
from bethe_opt.box.box import Box
from bethe_opt.mesh.cells import Cells
from bethe_opt.mesh.chord import cell_gaps, chord_grid
from bethe_opt.mesh.grid import Grid
from bethe_opt.model.network import Network, network_of
from bethe_opt.model.variable import angle, from_angle

_GROWTH, _WIDEST = 1.8, 5.0


def double_cover(network: Network, box: Box) -> tuple[Network, Floats]:
    """The cover, and the top of its box.

    Its free variables are the q_i, then copies that stand for 1 - q_i. A repulsive edge joins each
    end to the other's copy, so every edge attracts. Pins and their copies sit at the top.
    """
    free, pins = network.free, len(network.pinned)
    own = np.concatenate((np.arange(free), 2 * free + np.arange(pins)))
    copy = own + np.where(own < free, free, pins)
    i, j = network.edges.T
    attracts = network.weights >= 0
    edges = np.stack(
        (
            np.concatenate((own[i], copy[i])),
            np.concatenate(
                (np.where(attracts, own[j], copy[j]), np.where(attracts, copy[j], own[j]))
            ),
        ),
        axis=1,
    )
    top = np.empty(2 * network.size)
    top[own], top[copy] = box.high, -box.low
    theta = np.concatenate((network.theta, -network.theta))
    return network_of(theta, edges, np.tile(np.abs(network.weights), 2), top[2 * free :]), top


def corner_grid(
    cover: Network, corner: Floats, top: Floats, step: float, margin: float, stop: Stop
) -> Grid:
    """A mesh of [corner, top] whose energy is least at the corner only if F is, strictly.

    The first point has no penalty, so the first cell needs its one-sided gap. The margin on every
    other point makes ties, and rounding, count against the corner.
    """
    cells = _graded(corner, top, step)
    first = cells.low == corner[cells.variable]
    gaps = cell_gaps(cover, Box(cover.with_pins(corner), top), cells, stop, first)
    grid, _ = chord_grid(cover.free, cells, gaps + margin)
    grid.penalties[grid.label_start[:-1]] = 0.0
    return grid


@kernel
def stepped(z: float, top: float, step: float) -> float:
    """An angle `step` above z, or the top if that is near."""
    target = angle(z) + step
    return top if target + step / 3 >= angle(top) else min(max(from_angle(target), z), top)


@kernel
def raised(corner: Floats, top: Floats, step: float) -> Floats:
    higher = np.empty(len(corner))
    for i in range(len(corner)):
        higher[i] = stepped(corner[i], top[i], step)
    return higher


@kernel
def _graded(corner: Floats, top: Floats, step: float) -> Cells:
    count = 0
    variable, low, high = np.empty(0, np.int64), np.empty(0), np.empty(0)
    for counting in (True, False):
        if not counting:
            variable, low, high = np.empty(count, np.int64), np.empty(count), np.empty(count)
        count = 0
        for i in range(len(corner)):
            a, size = corner[i], step
            while True:
                b = stepped(a, top[i], size)
                if not counting:
                    variable[count], low[count], high[count] = i, a, b
                count, a, size = count + 1, b, min(size * _GROWTH, step * _WIDEST)
                if b >= top[i]:
                    break
    return Cells(variable, low, high)
