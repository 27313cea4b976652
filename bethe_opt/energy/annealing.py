"""Simulated annealing, for good labellings where no relaxation points to one."""

import math

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.kernels import kernel
from bethe_opt.base.stop import Stop
from bethe_opt.energy.local_search import Arcs, local_costs

_WORK_PER_CALL = 10_000_000


def anneal(view: Arcs, labels: Ints, work: float, random: np.random.Generator, stop: Stop) -> Ints:
    """Melt a labelling, wholly or in part, and cool it, reading about `work` table entries."""
    x, counts = labels.copy(), np.diff(view.label_start)
    cost = np.empty(counts.max(initial=0))
    sweep = float(counts @ (np.diff(view.start) + 5)) + 1
    margins = _margins(view, x, cost)
    margins = margins[(margins > 0) & (margins < 1e50)]
    hottest = (np.median(margins) if len(margins) else 1.0) * 10 ** random.uniform(-0.7, 0.3)
    sweeps = max(10, int(work / sweep))
    batch = max(1, int(_WORK_PER_CALL / sweep))
    for first in range(0, sweeps, batch):
        if stop():
            break
        temperatures = hottest * 0.03 ** (np.arange(first, min(first + batch, sweeps)) / sweeps)
        _sample(view, x, cost, temperatures, random.random((len(temperatures), len(x))))
    return x


@kernel
def _margins(view: Arcs, x: Ints, cost: Floats) -> Floats:
    """What each variable's cheapest change would cost."""
    margins = np.empty(len(x))
    for i in range(len(x)):
        margins[i] = math.inf
        for a in range(local_costs(view, x, i, cost)):
            if a != x[i]:
                margins[i] = min(margins[i], abs(cost[a] - cost[x[i]]))
    return margins


@kernel
def _sample(view: Arcs, x: Ints, cost: Floats, temperatures: Floats, uniform: Floats) -> None:
    """A Gibbs sweep at each temperature."""
    for sweep in range(len(temperatures)):
        for i in range(len(x)):
            labels, least, total = local_costs(view, x, i, cost), math.inf, 0.0
            for a in range(labels):
                least = min(least, cost[a])
            for a in range(labels):
                excess = (cost[a] - least) / temperatures[sweep]
                total += math.exp(-excess) if 0 < excess < 20 else excess <= 0
                cost[a] = total
            x[i] = 0
            while x[i] + 1 < labels and cost[x[i]] <= total * uniform[sweep, i]:
                x[i] += 1
