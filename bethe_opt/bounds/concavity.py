"""How concave F can be on a box: a diagonal d with Hessian + diag(d_i / v_i) >= 0 throughout.

In units of sqrt(v), each edge's Hessian is above a constant 2 x 2 matrix, which can be *tilted* to
put its negative part on either end. Choosing the tilts and d at the least cost is a semidefinite
program. It is solved roughly, and a Cholesky factorisation then verifies the answer.
docs/convex-bounds.md has the proofs.
"""

import math

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import ROUNDING, UNIT
from bethe_opt.model.cholesky import Envelope, factorise
from bethe_opt.model.edge import cavity_ranges, stiffness
from bethe_opt.model.network import Network

TIGHTEST = 0.99
"""The least correlation is taken as no more than this, which bounds the matrices' entries."""
RANK = 4
"""The length of the vectors that stand for the semidefinite program's dual."""


@kernel
def leeway(w: float, low_i: float, high_i: float, low_j: float, high_j: float) -> float:
    """How far outside its rectangle, in log-odds, an edge's matrix is valid."""
    return 2e-8 + 8 * ROUNDING * (abs(w) + max(-low_i, high_i) + max(-low_j, high_j))


@kernel
def correlation_ranges(network: Network, low: Floats, high: Floats) -> Floats:
    """(m, 3): for each edge the least and the most |rho| on the padded box, and the padding."""
    free = len(network.theta)
    ranges = np.empty((len(network.weights), 3))
    for e in range(len(ranges)):
        i, j, w = network.edges[e, 0], network.edges[e, 1], network.weights[e]
        low_j, high_j = low[j], high[j]
        if j >= free:
            low_j = high_j = network.pinned[j - free]
        pad = leeway(w, low[i], high[i], low_j, high_j)
        near_i, far_i, near_j, far_j = cavity_ranges(
            w, low[i] - 2 * pad, high[i] + 2 * pad, low_j - 2 * pad, high_j + 2 * pad
        )
        error = 1 + ROUNDING * (2 + abs(w) + far_i + far_j)
        least = 1 / math.sqrt(1 + error / stiffness(w, far_i, far_j))
        most = 1 / math.sqrt(1 + 1 / (error * stiffness(w, near_i, near_j)))
        ranges[e, 0] = min(least * (1 - ROUNDING), TIGHTEST)
        ranges[e, 1], ranges[e, 2] = min(most + ROUNDING, 1.0), pad
    return ranges


@kernel
def edge_matrix(least: float, most: float, tilt: float) -> tuple[float, float, float]:
    """(B_ii, B_jj, B_ij), below the scaled Hessian of an attractive edge for every correlation in
    [least, most]. A tilt of 1 charges all the uncertainty to i, and one of -1 to j."""
    mutual = least / ((1 - least) * (1 + least))
    level = (1 - tilt) * (1 + tilt) * (1 - least) * (1 - most)
    doubt = (most - least) / (4 * (most + least) + 2 * level)
    return (
        least * mutual - doubt * (1 + tilt) ** 2,
        least * mutual - doubt * (1 - tilt) ** 2,
        -mutual - doubt * (1 + tilt) * (1 - tilt),
    )


@kernel
def matrix_norm(least: float) -> float:
    """At least the norm of `edge_matrix`, and the sum of the sizes of the terms in a row."""
    return 1.5 + least / (1 - least)


@kernel
def _best_tilt(least: float, most: float, x_ii: float, x_jj: float, x_ij: float) -> float:
    """The tilt that makes the edge's matrix greatest against the Gram matrix x."""
    wide, narrow = (1 + least) * (1 + most), (1 - least) * (1 - most)
    middle = wide * (x_ii + x_jj - 2 * x_ij) + narrow * (x_ii + x_jj + 2 * x_ij)
    lean = x_jj - x_ii
    root = math.sqrt(max(middle * middle - 4 * wide * narrow * lean * lean, 0.0))
    return min(max(2 * wide * lean / (middle + root + 1e-200), -1.0), 1.0)


@kernel
def concavity(
    network: Network, envelope: Envelope, ranges: Floats, price: Floats, sweeps: int, tries: int
) -> Floats:
    """A verified d that roughly minimises sum_i price_i max(d_i, 0); prices are in (0, 1]."""
    free, edges = len(price), len(ranges)
    tilt, across, factor = np.empty(edges), np.empty(edges), np.empty(envelope.entries)
    diagonal, pivots, wanted = np.empty(free), np.empty(free), np.empty(free)
    vectors, pulls, length = np.empty((free, RANK)), np.empty(RANK), np.empty(free)
    arc_entry, arc_of = np.empty(len(network.neighbour)), np.empty(edges, np.int64)
    filled = network.start.copy()
    seed = 1
    for i in range(free):
        length[i] = math.sqrt(price[i])
        for k in range(RANK):
            seed = seed * 48271 % 2147483647
            vectors[i, k] = length[i] * (seed / 2147483647 - 0.5)
    for e in range(edges):
        i, j = network.edges[e, 0], network.edges[e, 1]
        arc_of[e] = filled[i]
        filled[i] += 1
        filled[j] += 1
        tilt[e] = -1.0
        if j < free:
            x_ij = 0.5 * length[i] * length[j]
            tilt[e] = _best_tilt(ranges[e, 0], ranges[e, 1], price[i], price[j], x_ij)

    # The mixing method of Wang, Chang and Kolter: each vector in turn opposes its neighbours.
    for sweep in range(sweeps):
        if sweep % 2 == 0:
            for i in range(free):
                diagonal[i] = 1.0
            for e in range(edges):
                i, j = network.edges[e, 0], network.edges[e, 1]
                sign = -1.0 if network.weights[e] < 0 else 1.0
                if sweep > 0 and j < free:
                    x_ii = x_jj = x_ij = 0.0
                    for k in range(RANK):
                        x_ii += vectors[i, k] ** 2
                        x_jj += vectors[j, k] ** 2
                        x_ij += vectors[i, k] * vectors[j, k]
                    best = _best_tilt(ranges[e, 0], ranges[e, 1], x_ii, x_jj, sign * x_ij)
                    tilt[e] += (best - tilt[e]) / (1 + sweep / 2)
                b_ii, b_jj, b_ij = edge_matrix(ranges[e, 0], ranges[e, 1], tilt[e])
                across[e] = sign * b_ij
                arc_entry[arc_of[e]] = arc_entry[network.reverse[arc_of[e]]] = across[e]
                diagonal[i] += b_ii
                if j < free:
                    diagonal[j] += b_jj
        for i in range(free):
            for k in range(RANK):
                pulls[k] = 0.0
            for arc in range(network.start[i], network.start[i + 1]):
                j = network.neighbour[arc]
                if j < free:
                    for k in range(RANK):
                        pulls[k] += arc_entry[arc] * vectors[j, k]
            norm = 0.0
            for k in range(RANK):
                norm += pulls[k] ** 2
            pivot = max(math.sqrt(norm) / length[i], diagonal[i], 1e-9)
            wanted[i] = pivot - diagonal[i]
            for k in range(RANK):
                vectors[i, k] = -pulls[k] / pivot

    # Search for the least common shift that a factorisation accepts.
    good, bad, shift = math.inf, -1.0, 0.02
    for _ in range(tries + 60):
        for i in range(free):
            pivots[i] = diagonal[i] + _shifted(wanted[i], shift)
        if factorise(envelope, pivots, across, factor):
            good = shift
        else:
            bad = shift
        if good < math.inf:
            tries -= 1
            if tries <= 0:
                break
        shift = (
            3 * shift if good == math.inf else max((good + bad) / 2, good - 3 * abs(good) - 0.01)
        )
    for i in range(free):
        wanted[i] = _shifted(wanted[i], good)
        degree = network.start[i + 1] - network.start[i]
        sizes = 1 + abs(wanted[i]) + degree * matrix_norm(TIGHTEST)
        wanted[i] += (ROUNDING * (degree + 1) + 2 * UNIT * (free + 1) ** 2) * sizes
    return wanted


@kernel
def _shifted(wanted: float, shift: float) -> float:
    return wanted + shift * (1 + wanted)
