"""Moments of low rank, on the graph's own pattern. Nothing here proves anything.

A matrix is held as its *entries*: one for each pair, then the diagonal, and then the last row, which
multiplies the constant 1. Each variable has a vector, and the moments are their inner products. The
constant's vector is the first axis. This is Burer and Monteiro's form.
"""

import math
from typing import NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.kernels import kernel
from bethe_opt_backends.mplp.lanes import LANES, like, load, spread, store, total
from bethe_opt_backends.sdp.layout import Layout, rough_kernel

_PASSES, _OVERSHOOT = 4, 1.4
_FAINT, _NOISE = 1e-3, 2e-2
"""As shares of the mean variance: an axis that is not in use, and the noise that those get."""
_MOST_AXES = 128


class Arcs(NamedTuple):
    """The pairs' entries, in the order in which the variables read them."""

    start: Ints
    other: Ints
    wanted: Floats
    weights: Floats


def renewed(vectors: Floats, random: np.random.Generator) -> Floats:
    """The same moments but for a little noise, on the axes that they use and a few spare ones."""
    spread = vectors[:, 1:]
    variance, (values, axes) = np.square(spread).sum(axis=1), np.linalg.eigh(spread.T @ spread)
    used = min(int((values > _FAINT * values.mean()).sum()), _MOST_AXES)
    rank = LANES * math.ceil((1.25 * used + 3) / LANES)
    new = random.standard_normal((len(spread), rank))
    new *= np.sqrt(_NOISE * (variance + variance.mean()) / rank)[:, None]
    # Faint axes are kept too, as one that the matrix calls for may need several stages to grow.
    kept = min(len(values), rank - 1)
    new[:, 0], new[:, 1 : used + 1] = vectors[:, 0], 0.0
    new[:, 1 : kept + 1] += spread @ axes[:, ::-1][:, :kept]
    return new


@rough_kernel
def _dot(left: Floats, i: int, right: Floats, j: int) -> float:
    """The product of two rows. Every rank is a multiple of LANES."""
    rank, products = left.shape[1], like(left, 0.0)
    for d in range(0, rank, LANES):
        products = products + load(left, i * rank + d) * load(right, j * rank + d)
    return float(total(products))


@kernel
def moments_of(layout: Layout, vectors: Floats) -> Floats:
    n, m = len(vectors), len(layout.pairs)
    moments = np.empty(m + 2 * n)
    for p in range(m):
        moments[p] = _dot(vectors, layout.pairs[p, 0], vectors, layout.pairs[p, 1])
    for i in range(n):
        moments[m + i], moments[m + n + i] = _dot(vectors, i, vectors, i), vectors[i, 0]
    return moments


@kernel
def approach(layout: Layout, vectors: Floats, wanted: Floats, weights: Floats) -> None:
    """Lower the weighted squares of the moments less those wanted, one vector at a time.

    At the least of that, the weighted differences are a semidefinite matrix, if the rank suffices.
    """
    n, m, around = len(vectors), len(layout.pairs), layout.ends >> 1
    others, scratch = layout.pairs.ravel()[layout.ends ^ 1], np.empty((2, vectors.shape[1]))
    arcs = Arcs(layout.end_start, others, wanted[around], weights[around])
    for _ in range(_PASSES):
        _descend(arcs, vectors, wanted[m:], weights[m:], scratch)
        _turn(vectors, wanted[m + n :], weights[m + n :])


@rough_kernel
def _descend(arcs: Arcs, vectors: Floats, wanted: Floats, weights: Floats, scratch: Floats) -> None:
    """`wanted` and `weights` are those of the diagonal and the last row."""
    (n, rank), slope, way = vectors.shape, scratch[0], scratch[1]
    for i in range(n):
        first, last, weight = np.uint64(arcs.start[i]), np.uint64(arcs.start[i + 1]), weights[i]
        own = weight * (_dot(vectors, i, vectors, i) - wanted[i])
        for d in range(0, rank, LANES):
            x = load(vectors, i * rank + d)
            store(slope, d, like(way, own) * x)
            store(way, d, like(way, 2 * weight) * x * x)
        for k in range(first, last):
            j = arcs.other[k]
            entry = like(way, arcs.weights[k] * (_dot(vectors, i, vectors, j) - arcs.wanted[k]))
            for d in range(0, rank, LANES):
                y = load(vectors, j * rank + d)
                store(slope, d, load(slope, d) + entry * y)
                store(way, d, load(way, d) + spread(arcs.weights, k) * y * y)
        slope[0] += weights[n + i] * (vectors[i, 0] - wanted[n + i])
        way[0] += weights[n + i]
        # The sum is a quartic, and the cube root allows for its last term.
        firm = max(own, 0.0) + (weight * _dot(scratch, 0, scratch, 0)) ** (1 / 3) + 1e-100
        # Axes differ widely in how much the sum bends along them, so each has its own scale.
        for d in range(0, rank, LANES):
            store(way, d, load(slope, d) / (load(way, d) + like(way, firm)))
        bend = firm * _dot(scratch, 1, scratch, 1) + weights[n + i] * way[0] ** 2
        bend += 2 * weight * _dot(scratch, 1, vectors, i) ** 2
        for k in range(first, last):
            bend += arcs.weights[k] * _dot(scratch, 1, vectors, arcs.other[k]) ** 2
        step = like(way, _OVERSHOOT * _dot(scratch, 0, scratch, 1) / bend if bend > 0 else 0.0)
        for d in range(0, rank, LANES):
            store(vectors, i * rank + d, load(vectors, i * rank + d) - step * load(way, d))


@kernel(fastmath=True)
def _turn(vectors: Floats, wanted: Floats, weights: Floats) -> None:
    """The same step for the constant's vector. It stays the first axis, so all the others turn."""
    n, rank = vectors.shape
    slope, along = np.zeros(rank), np.zeros(n)
    for i in range(n):
        entry = weights[i] * (vectors[i, 0] - wanted[i])
        for d in range(rank):
            slope[d] += entry * vectors[i, d]
    bend, slope[0], square = max(-slope[0], 0.0), 0.0, 0.0
    for d in range(rank):
        square += slope[d] ** 2
    if not square > 0:
        return
    size = math.sqrt(square)
    for i in range(n):
        for d in range(rank):
            along[i] += slope[d] * vectors[i, d] / size
        bend += weights[i] * along[i] ** 2
    angle = size / (bend + size)
    cosine, sine = math.cos(angle), math.sin(angle)
    for i in range(n):
        change = ((cosine - 1) * along[i] + sine * vectors[i, 0]) / size
        vectors[i, 0] = cosine * vectors[i, 0] - sine * along[i]
        for d in range(rank):
            vectors[i, d] += change * slope[d]
