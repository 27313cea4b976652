"""Cycle inequalities that a point of the local polytope violates.

One label is parted from the rest, as by Sontag and Jaakkola, and the partings are the nodes of
Barahona and Mahjoub's search.
"""

import itertools

import numpy as np
from scipy import sparse

from bethe_opt.base.arrays import Floats, Ints, owners, starts
from bethe_opt.energy.odd_cycles import Walk, odd_cycles
from bethe_opt_backends.natives.polytope import Polytope
from bethe_opt_backends.natives.problem import Cuts

_SHARE = 1e-3
"""Labels with a smaller share are not in the point's support."""
_VIOLATION = 0.02
_STEP = 1e-3
"""The cost of each edge of a path, which favours short cycles."""
_TABLE = 4_000_000
"""The most distances to hold, which limits the sources on a large graph."""


def violated_cycles(
    polytope: Polytope, point: Floats, most: int, random: np.random.Generator
) -> Cuts:
    sides = _partings(polytope, point[: polytope.labels])
    count, shares = len(sides), point[polytope.labels : polytope.pairwise]
    if not count:
        return Cuts()
    ends, edge, apart = _links(polytope, sides, shares)
    sources = random.permutation(count)[: 1 + _TABLE // (2 * count)]
    cycles: dict[frozenset[object], Walk] = {}
    for length, walk in itertools.islice(odd_cycles(ends, apart, count, sources, _STEP), 6 * most):
        if length > 1 - _VIOLATION or len(cycles) == most:
            break
        cycles.setdefault(frozenset(walk), walk)
    return _inequalities(polytope, sides, ends, edge, list(cycles.values()))


def _partings(polytope: Polytope, shares: Floats) -> Ints:
    """The labels that the point is unsure of. Each is parted from the rest of its variable's."""
    support, variable = np.flatnonzero(shares > _SHARE), polytope.variable
    follows = variable[support[1:]] == variable[support[:-1]]
    several = np.bincount(variable[support], minlength=polytope.n)[variable[support]] > 2
    return np.extract(np.append(False, follows) | several, support)


def _links(polytope: Polytope, sides: Ints, shares: Floats) -> tuple[Ints, Ints, Floats]:
    """Every two partings that an edge joins, that edge, and the share that they set apart.

    Of several edges between the same variables, the first serves.
    """
    edges, n = polytope.problem.edges, polytope.n
    firsts = np.unique(edges.min(axis=1) * n + edges.max(axis=1), return_index=True)[1]
    variable = polytope.variable[sides]
    owned = sparse.csr_array(
        (np.ones(len(variable)), (np.arange(len(variable)), variable)), shape=(len(variable), n)
    )
    numbered = sparse.csr_array((firsts + 1.0, tuple(edges[firsts].T)), shape=(n, n))
    links = sparse.coo_array(owned @ numbered @ owned.T)
    ends = np.array(links.coords, np.int64)
    if not links.nnz:
        return ends, np.empty(0, np.int64), np.empty(0)
    used = (shares > 1e-9) & np.isin(polytope.edge, firsts)
    joint = sparse.csr_array(
        (shares[used], (polytope.first[used], polytope.second[used])), shape=(polytope.labels,) * 2
    )
    both = np.ravel(joint[sides[ends[0]], sides[ends[1]]])
    some_edge: Floats = joint.sum(axis=0) + joint.sum(axis=1)
    degree = np.bincount(edges[firsts].ravel(), minlength=n)[variable].clip(1)
    alone = some_edge[sides] / degree
    return ends, links.data.astype(np.int64) - 1, alone[ends].sum(axis=0) - 2 * both


def _inequalities(
    polytope: Polytope, sides: Ints, ends: Ints, edge: Ints, walks: list[Walk]
) -> Cuts:
    """For each closed walk, the entries that disobey sum to at least 1."""
    if not walks:
        return Cuts()
    link, changes = np.array([step for walk in walks for step in walk], np.int64).T
    row = owners(starts([len(walk) for walk in walks]))
    assert (np.bincount(row, changes) % 2 == 1).all()
    table_start = polytope.problem.table_start
    step_start = starts(np.diff(table_start)[edge[link]])
    step = owners(step_start)
    entry = np.arange(len(step)) - step_start[step] + table_start[edge[link]][step]
    here = polytope.first[entry] == sides[ends[0, link[step]]]
    there = polytope.second[entry] == sides[ends[1, link[step]]]
    disobeys = (here != there) != changes[step]
    entries = table_start[-1]
    keys, weight = np.unique(row[step[disobeys]] * entries + entry[disobeys], return_counts=True)
    return Cuts(keys // entries, keys % entries, weight, np.ones(len(walks), np.int64))
