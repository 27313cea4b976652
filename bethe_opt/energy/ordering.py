"""Orders in which to eliminate variables, and what each would cost."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bethe_opt.base.arrays import Ints
from bethe_opt.base.work import charge

Graph = list[set[int]]

_SAMPLE = 1000
"""The variables in the first sample of a large graph."""
_CHEAP = 500
"""Entries a variable, below which eliminating costs less than looking for a better order."""


@dataclass(frozen=True, eq=False)
class Order:
    variables: Ints
    """The first to be eliminated comes first."""
    scopes: list[set[int]]
    """At each step, the variable's remaining neighbours. Those with one label are left out."""
    entries: float
    """The total size of the tables, each over a variable and its scope."""
    width: int
    """The size of the largest scope."""


def elimination_order(
    labels: Ints, edges: Ints, limit: float, stop: Callable[[], bool] = lambda: False
) -> Order | None:
    """The cheapest order found, or None if each needs more than `limit` entries, or if stopped.

    Least fill suits irregular graphs. Sweeps suit grids, where it is far from the best.
    """
    n, limit = len(labels), min(limit, 1e300)
    edges = edges[(labels[edges] > 1).all(axis=1)]
    if not all(elimination_order(*part, limit, stop) for part in _sample(labels, edges)):
        return None
    keys = np.unique(edges.min(axis=1) * n + edges.max(axis=1))
    # Each pair is in some scope, so some table has at least 2^(1 + pairs / n) entries.
    if limit < n or len(keys) > n * math.log2(max(limit, 1)):
        return None
    charge(2000 * (n + len(keys)))
    sizes: list[int] = labels.tolist()
    graph: Graph = [set() for _ in range(n)]
    for i, j in zip((keys // max(n, 1)).tolist(), (keys % max(n, 1)).tolist(), strict=True):
        graph[i].add(j)
        graph[j].add(i)
    best = None
    for rule in (_least_fill, _sweep, _as_numbered):
        left = [set(neighbours) for neighbours in graph]
        best = _follow(rule(left, sizes, limit), left, sizes, limit, stop) or best
        if best:
            if best.entries <= _CHEAP * n or best.width + 1 == n:
                break
            limit = best.entries - 1
    return best


def _sample(labels: Ints, edges: Ints) -> Iterator[tuple[Ints, Ints]]:
    """A compact part of a large graph. If it is too wide, there is no need to look at the rest."""
    n = len(labels)
    if n < 2 * _SAMPLE or not len(edges):
        return
    from scipy.sparse import csgraph, csr_array

    matrix = csr_array((np.ones(len(edges)), (edges[:, 0], edges[:, 1])), shape=(n, n))
    busiest = int(np.bincount(edges.ravel()).argmax())
    near = csgraph.breadth_first_order(matrix, busiest, directed=False)[0]
    near = near[: max(_SAMPLE, n // 8)]
    number = np.full(n, -1)
    number[near] = np.arange(len(near))
    renamed = number[edges]
    yield labels[near], renamed[(renamed >= 0).all(axis=1)]


def _follow(
    order: Iterable[int], graph: Graph, sizes: list[int], limit: float, stop: Callable[[], bool]
) -> Order | None:
    """Eliminate the variables from `graph`, which `order` may read as it goes."""
    variables: list[int] = []
    entries = 0
    for i in order:
        charge(3000 + 1500 * len(graph[i]) + 40 * len(graph[i]) ** 2)
        entries += _table_size(graph, sizes, i, limit)
        if entries > limit or (len(variables) % 256 == 255 and stop()):
            return None
        variables.append(i)
        for j in graph[i]:
            graph[j] |= graph[i]
            graph[j] -= {i, j}
    scopes = [graph[i] for i in variables]
    width = max(map(len, scopes), default=0)
    return Order(np.array(variables, np.int64), scopes, float(entries), width)


def _table_size(graph: Graph, sizes: list[int], i: int, limit: float) -> int:
    """Exact up to `limit`."""
    size = sizes[i]
    for j in graph[i]:
        size *= sizes[j]
        if size > limit:
            break
    return size


def _least_fill(graph: Graph, sizes: list[int], limit: float) -> Iterator[int]:
    """Next, the variable whose neighbours lack the fewest edges; then, the smallest table.

    An edge counts as the size of a table on it.
    """
    weights = sizes if (is_uneven := len(set(sizes)) > 1) else [1] * len(sizes)
    weigh = (lambda some: sum([weights[k] for k in some])) if is_uneven else len

    def score(i: int) -> tuple[float, int, int]:
        size, around = _table_size(graph, sizes, i, limit), graph[i]
        if size > limit:
            return math.inf, 0, i
        return sum([weights[j] * (weigh(around - graph[j]) - weights[j]) for j in around]), size, i

    scores = {i: score(i) for i in range(len(graph))}
    heap = sorted(scores.values())
    while scores:
        entry = heapq.heappop(heap)
        if scores.get(i := entry[2]) != entry:
            continue
        del scores[i]
        yield i
        # Others may gain from the new edges too; rescoring them costs more than it finds.
        for j in graph[i]:
            scores[j] = score(j)
            heapq.heappush(heap, scores[j])


def _sweep(graph: Graph, sizes: list[int], limit: float) -> list[int]:
    """Reverse Cuthill-McKee: a front that crosses each component towards one of its far ends."""
    order: dict[int, None] = {}
    for i in range(len(graph)):
        if i not in order:
            far_end = _breadth_first(graph, i)[-1]
            order.update(dict.fromkeys(reversed(_breadth_first(graph, far_end))))
    return list(order)


def _breadth_first(graph: Graph, first: int) -> list[int]:
    found, seen = [first], {first}
    for i in found:
        found += sorted(graph[i] - seen, key=lambda j: (len(graph[j]), j))
        seen |= graph[i]
    return found


def _as_numbered(graph: Graph, sizes: list[int], limit: float) -> range:
    return range(len(graph))
