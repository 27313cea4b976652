"""What a general solver is given in its own process, and what it sends back."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from bethe_opt.base.arrays import Floats, Ints


class Problem(NamedTuple):
    """An energy, packed as `Energy` is, whose costs are 0 or more; +inf forbids."""

    label_start: Ints
    unary_costs: Floats
    edges: Ints
    table_start: Ints
    table_costs: Floats
    ordered: bool
    """Whether the labels behave as a mesh's do, so that a search should split their ranges."""
    hint: Ints | None
    gap: float
    deadline: float
    """By `time.time()`."""
    seed: int
    threads: int
    options: dict[str, Any]

    @property
    def seconds(self) -> float:
        return min(max(self.deadline - time.time(), 0.01), 1e8)

    def rows(self) -> Iterator[Floats]:
        for begin, end in zip(self.label_start[:-1], self.label_start[1:], strict=True):
            yield self.unary_costs[begin:end]

    def tables(self) -> Iterator[tuple[int, int, Floats]]:
        for e, (i, j) in enumerate(self.edges.tolist()):
            costs = self.table_costs[self.table_start[e] : self.table_start[e + 1]]
            yield i, j, costs.reshape(self.label_start[i + 1] - self.label_start[i], -1)


class Found(NamedTuple):
    finished: bool
    labels: Sequence[int] | None
    bound: float
    """+inf if the solver proved that every labelling is forbidden."""
