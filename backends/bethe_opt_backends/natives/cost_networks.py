"""toulbar2, through pytoulbar2. It holds the GIL, so its reports are read from its log."""

import contextlib
import itertools
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytoulbar2

from bethe_opt.base.errors import InputError
from bethe_opt_backends.natives.problem import LOG, Found, Problem

_OF_THE_CONSTRUCTOR = "vac", "vns"
_ON_FACTORS = {"elimDegree_preprocessing": 8, "elimSpaceMaxMB": 8}
"""Its bound is weak on larger factors that overlap. Eliminating some variables first merges them."""


def check(options: dict[str, Any]) -> None:
    _network(options)


def solve(problem: Problem) -> Found:
    costs = np.concatenate((problem.unary_costs, problem.table_costs))
    term_start = np.append(problem.label_start[:-1], problem.label_start[-1] + problem.table_start)
    dearest = np.maximum.reduceat(np.where(costs < math.inf, costs, 0.0), term_start[:-1])
    factors = list(problem.factors())
    most = dearest.sum() + sum(max({0, *f.costs.values()} - {math.inf}) for f in factors)
    top = math.ceil(min(problem.ceiling, 1 + 1.000001 * most))
    costs, ends = np.minimum(costs, top), term_start.tolist()
    n = len(problem.label_start) - 1
    with _printing_to(problem.folder / LOG):
        options = (_ON_FACTORS if factors else {}) | problem.options
        network = _network(options, ubinit=top, seed=problem.seed + 1, verbose=0)
        terms = network.CFN.wcsp
        try:
            for i, row in enumerate(problem.rows()):
                network.AddVariable(f"x{i}", range(len(row)))
                terms.postUnaryConstraint(i, costs[ends[i] : ends[i + 1]].tolist())
            # A run of tables of one shape goes in as one array.
            shapes = np.diff(problem.label_start)[problem.edges]
            runs = np.flatnonzero(np.diff(shapes, axis=0, prepend=0, append=0).any(axis=1))
            for first, last in itertools.pairwise(runs.tolist()):
                tables = costs[ends[n + first] : ends[n + last]].reshape(-1, *shapes[first])
                terms.postMultBinaryVecConstraints(problem.edges[first:last], tables)
            for scope, table, default in factors:
                number = terms.postNaryConstraintBegin(scope, int(min(default, top)), len(table))
                for key, cost in table.items():
                    terms.postNaryConstraintTuple(number, key, int(min(cost, top)))
                terms.postNaryConstraintEnd(number)
        except network.Contradiction:
            return Found(None, math.inf, True)
        # Its limit counts whole CPU seconds. The SIGINT that comes at the deadline keeps the real one.
        solution = network.Solve(showSolutions=1, timeLimit=math.ceil(problem.seconds))
        network.CFN.timerStop()
        labels, cost, _ = solution or (None, math.inf, 0)
        # The bound of a stopped search is in the log.
        return Found(labels) if network.Option.limited else Found(labels, cost, True)


def _network(options: dict[str, Any], **settings: Any) -> Any:
    """toulbar2's options are global, and it changes some itself: after a problem with no room
    between its bounds, it would keep weak propagation for good. Only `init` puts them all back."""
    pytoulbar2.pytb2.init()
    first = {k: v for k, v in options.items() if k in _OF_THE_CONSTRUCTOR and isinstance(v, int)}
    network = pytoulbar2.CFN(**settings, **first)
    for key, value in options.items():
        try:
            if key not in first:
                getattr(network.Option, key)  # Setting a name that it lacks would pass.
                setattr(network.Option, key, value)
        except (AttributeError, TypeError):
            raise InputError(f"toulbar2 has no option {key} that can be {value!r}") from None
    return network


@contextlib.contextmanager
def _printing_to(path: os.PathLike[str]) -> Iterator[None]:
    with open(path, "ab") as log:
        os.dup2(log.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(2, 1)
