"""toulbar2's branch and bound on cost function networks."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from bethe_opt_backends.general import GeneralSolver, Native
from bethe_opt_backends.natives.problem import Found

_BOUND = re.compile(r"(?:Optimality gap: \[|Initial lower and upper bounds: \[|Dual bound: )(\d+)")


def _reports(lines: Iterable[str]) -> Iterator[Found]:
    for line in lines:
        if bound := _BOUND.match(line):
            yield Found(bound=float(bound[1]))
        elif re.fullmatch(r"( \d+)+", line):
            yield Found(np.array(line.split(), np.int64))


class Toulbar2(GeneralSolver):
    licence = "MIT (toulbar2)"
    requires = ("pytoulbar2",)
    extra = "toulbar2"

    solver = "toulbar2"
    defaults = False, False
    native = Native(
        "bethe_opt_backends.natives.cost_networks",
        largest_cost=2.0**36,
        bytes_per_entry=300,
        small_core=3000,
        read_log=_reports,
        safer=(("elimDegree_preprocessing", -1),),  # Elimination can fault in pytoulbar2 1.4.
    )
