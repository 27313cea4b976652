"""The pairs and triangles of variables that the relaxation keeps consistent."""

from typing import NamedTuple

import numpy as np

from bethe_opt.base.arrays import Ints, starts


class Regions(NamedTuple):
    """It does not depend on the labels, so calls on similar energies share it."""

    pairs: Ints
    """(i, j) with i < j: the edges, parallel ones merged, and then the chords."""
    triangles: Ints
    """(i, j, k) with i < j < k."""
    sides: Ints
    """The pairs ij, ik and jk of each triangle. Side 3 t + s is `sides[t, s]`."""
    side_start: Ints
    pair_sides: Ints
    """Pair p is the sides pair_sides[side_start[p]:side_start[p + 1]]."""
    end_start: Ints
    ends: Ints
    """Variable i is the ends ends[end_start[i]:end_start[i + 1]], in the order of its neighbours.
    End 2 p + s is `pairs[p, s]`."""


def regions_of(n: int, edges: Ints) -> tuple[Regions, Ints]:
    """The regions without triangles, and the pair of each edge."""
    keys, pair_of = np.unique(edges.min(axis=1) * n + edges.max(axis=1), return_inverse=True)
    none = np.empty((0, 3), np.int64)
    return _indexed(n, np.column_stack(np.divmod(keys, max(n, 1))), none, none), pair_of


def unseen(regions: Regions, triangles: Ints) -> Ints:
    """The triangles that are not regions yet, once each and in their order."""
    known = len(regions.triangles)
    both = np.concatenate((regions.triangles, triangles))
    order = np.lexsort(both.T)
    first = np.ones(len(both), np.bool_)
    first[order[1:]] = (both[order[1:]] != both[order[:-1]]).any(axis=1)
    return triangles[first[known:]]


def with_triangles(regions: Regions, triangles: Ints) -> Regions:
    """Append unseen triangles and the chords they need. Existing regions keep their numbers."""
    n = len(regions.end_start) - 1
    wanted = triangles[:, [0, 0, 1]] * n + triangles[:, [1, 2, 2]]
    keys = regions.pairs[:, 0] * n + regions.pairs[:, 1]
    keys = np.concatenate((keys, np.setdiff1d(wanted, keys)))
    order = np.argsort(keys)
    sides = order[np.searchsorted(keys[order], wanted)]
    return _indexed(
        n,
        np.column_stack(np.divmod(keys, n)),
        np.concatenate((regions.triangles, triangles)),
        np.concatenate((regions.sides, sides)),
    )


def _indexed(n: int, pairs: Ints, triangles: Ints, sides: Ints) -> Regions:
    return Regions(
        pairs,
        np.ascontiguousarray(triangles),
        np.ascontiguousarray(sides),
        starts(np.bincount(sides.ravel(), minlength=len(pairs))),
        np.argsort(sides.ravel(), kind="stable"),
        starts(np.bincount(pairs.ravel(), minlength=n)),
        np.argsort((pairs * n + pairs[:, ::-1]).ravel()),
    )
