"""One call of a solver in its child process: costs scaled to its precision, and bounds scaled back."""

import math
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bethe_opt.base.arrays import Ints
from bethe_opt.base.clock import clock
from bethe_opt.base.rounding import ROUNDING, UNIT
from bethe_opt.base.stop import Stop
from bethe_opt.energy.energy import Energy, Shape
from bethe_opt.energy.isolation import isolated, prepare
from bethe_opt.energy.local_search import usable
from bethe_opt.energy.scaling import from_zero, has_whole_costs
from bethe_opt_backends.general.folding import Folding
from bethe_opt_backends.natives.problem import LOG, Found, Problem

_GRACE = 1.2
"""Seconds past the time limit in which a solver may hand in what it has proved."""
_TIE_BYTES = 100
"""For the copies of each entry of a hidden variable's edges, which are made before they are folded."""


class Native(NamedTuple):
    """A solver's module, with `solve(problem)` and `check(options)`, and what it can be given."""

    module: str
    largest_cost: float
    bytes_per_entry: float
    tolerance: float | None = None
    """What its bound may be off by for each term. None for a solver of whole costs."""
    small_core: float = 1000
    """With limited effort, it is called on cores of at most this many entries."""
    read_log: Callable[[Iterable[str]], Iterable[Found]] = lambda lines: ()
    """The reports in what the solver has printed."""
    safer: tuple[tuple[str, Any], ...] = ()
    """Options for a second try, if the solver dies on larger factors."""

    def memory(self, shape: Shape) -> float:
        """Of a hidden variable's edge, the solver gets one entry in each row."""
        rows, columns = shape.labels.astype(np.float64)[shape.edges.T]
        is_tie = (
            np.zeros(len(rows), np.bool_)
            if shape.hidden is None
            else shape.hidden[shape.edges[:, 0]]
        )
        entries = rows @ np.where(is_tie, 1.0, columns) + shape.labels.sum()
        return float(self.bytes_per_entry * entries + _TIE_BYTES * rows @ (columns * is_tie))


class Call:
    """The solver's costs are the energy's, less `offset` in all, in multiples of `unit`."""

    def __init__(
        self, native: Native, energy: Energy, hint: Ints | None, ceiling: float, gap: float
    ) -> None:
        shifted, offset = from_zero(energy)
        shifted = _clipped(shifted, 2 * (ceiling - offset + gap))
        unit = _unit(native, shifted, gap)
        costs = np.concatenate((shifted.unary_costs, shifted.table_costs)) / unit
        sizes = np.concatenate((shifted.labels, np.diff(shifted.table_start)))
        if native.tolerance is None:
            # Rounding down keeps every bound valid. The hint's own costs are raised to whole units
            # first, with their terms, so that it loses nothing and its neighbours little.
            paid = np.zeros(len(sizes)) if hint is None else shifted._paid(hint) / unit
            raised = -np.where(paid < math.inf, paid, 0.0) % 1
            costs = np.floor((costs + np.repeat(raised, sizes)) * (1 + 4 * UNIT))
            offset -= unit * math.fsum(raised) * (1 + ROUNDING)
        self.native, self.energy, self.hint, self.costs = native, energy, hint, costs
        self.unit, self.offset = unit, offset
        self.ceiling, self.gap = (ceiling - offset) / unit, gap / unit / 2
        self.allowance = int(np.count_nonzero(sizes > 1)) * (native.tolerance or 0.0)

    def proved(self, bound: float) -> float:
        """The solver's bound as a bound on the energy. It knows nothing above the ceiling."""
        above = self.unit * max(0.0, min(bound, self.ceiling) - self.allowance)
        return self.offset - ROUNDING * abs(self.offset) + above * (1 - ROUNDING)

    def run(self, stop: Stop, hear: Callable[[Found], None], **rest: Any) -> None:
        """`hear` gets each report, and the answer. `rest` is the rest of a Problem."""
        unary, tables = np.split(self.costs, [len(self.energy.unary_costs)])
        folding = Folding(self.energy._with_costs(unary, tables, 0.0), self.energy.shape.hidden)
        energy, function = folding.pairwise, f"{self.native.module}:solve"

        def unfold(found: Found) -> None:
            labels = usable(energy, found.labels)
            hear(found._replace(labels=None if labels is None else folding.unfolded(labels)))

        prepare(function, stop)  # before the deadline is read off the clock
        with (
            tempfile.TemporaryDirectory(prefix="bethe-opt-") as folder,
            open(Path(folder, LOG), "a+b") as log,
        ):

            def look() -> None:
                *lines, unfinished = log.read().split(b"\n")
                log.seek(-len(unfinished), 1)
                for report in self.native.read_log(line.decode("latin-1") for line in lines):
                    unfold(report)

            problem = Problem(
                *(energy.label_start, energy.unary_costs, energy.edges),
                table_start=energy.table_start,
                table_costs=energy.table_costs,
                larger=folding.factors,
                hint=None if self.hint is None else self.hint[folding.visible],
                ceiling=self.ceiling,
                gap=self.gap,
                deadline=time.time() + stop.remaining * clock.slowness(),
                folder=Path(folder),
                **rest,
            )
            found = isolated(function, problem, stop=stop, grace=_GRACE, hear=unfold, look=look)
            look()
        if found is not None:
            unfold(found)


def _clipped(shifted: Energy, cap: float) -> Energy:
    """Lowering a cost keeps every bound valid, and no labelling of interest pays one above the cap."""
    cap = 2.0 ** math.ceil(math.log2(cap)) if 0 < cap < 1e300 else math.inf
    unary, tables = (
        np.where(costs < math.inf, np.minimum(costs, cap), costs)
        for costs in (shifted.unary_costs, shifted.table_costs)
    )
    return shifted._with_costs(unary, tables, 0.0)


def _unit(native: Native, shifted: Energy, gap: float) -> float:
    """A power of two, so that dividing by it is exact. Small integers solve faster."""
    largest = max(
        costs.max(initial=1e-100, where=costs < math.inf)
        for costs in (shifted.unary_costs, shifted.table_costs)
    )
    finest = math.ldexp(1.0, math.frexp(largest / native.largest_cost)[1])
    if native.tolerance is not None:
        return finest
    if has_whole_costs(shifted):
        return max(finest, 1.0)
    enough = min(gap, largest) / (4 * (shifted.n + len(shifted.edges)))
    return max(finest, math.ldexp(1.0, math.frexp(enough)[1]) if enough else 0.0)
