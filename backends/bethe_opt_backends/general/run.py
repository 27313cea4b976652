"""One call of a backend: dual ascent, and then the root LP and the solver on each core that is left."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bethe_opt.base.arrays import Bools, Floats, Ints, starts
from bethe_opt.base.clock import clock
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.stop import Stop
from bethe_opt.energy.accounts import Account, summed
from bethe_opt.energy.backend import Answer, AnswerStatus, Start
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.isolation import CHILD_BYTES, Died
from bethe_opt.energy.local_search import LocalSearch, usable
from bethe_opt.energy.restrict import restrict
from bethe_opt_backends.general.call import Call, Native
from bethe_opt_backends.general.cores import below, cores_of, termwise
from bethe_opt_backends.mplp import Mplp
from bethe_opt_backends.natives.problem import Cuts, Found

if TYPE_CHECKING:
    from bethe_opt_backends.general import GeneralSolver

_ROOT = Native("bethe_opt_backends.natives.root", 2.0**10, 1500, 0.0)


class Run:
    def __init__(
        self, backend: "GeneralSolver", energy: Energy, gap: float, stop: Stop, start: Start
    ) -> None:
        self.backend, self.energy, self.gap, self.stop = backend, energy, gap, stop
        self.start, self.cuts = start, Cuts()
        self.labels: Ints | None = None
        self.value, self.bound, self.finished = math.inf, -math.inf, False
        self.label_bounds: Floats | None = None
        self.state: object = None
        self.programs = {backend.solver: Account()}
        self.program = self.prover = self.finder = ""
        """The program that is running, and those that gave the bound and the labelling."""
        self._search = LocalSearch(energy) if backend.is_helped else None
        self._offer(usable(energy, start.labels))

    @property
    def ceiling(self) -> float:
        """A bound that reaches this ends the call."""
        return min(self.value, self.start.cutoff) - self.gap / 2

    @property
    def is_open(self) -> bool:
        return self.bound < self.ceiling - self.gap / 2 or self.bound == -math.inf

    def answer(self) -> Answer:
        if not self.energy.n:
            self._offer(np.empty(0, np.int64))
            self.bound = self.energy.constant
        if self.backend.reduce and self.is_open:
            self._ascend()
        if self.is_open and self.backend.is_helped:
            self._solve_cores()
        elif self.is_open:
            self._solve_exactly()
        credit = {self.prover: Account(bounds=1)}, {self.finder: Account(labellings=1)}
        programs = summed([self.programs, *credit])
        programs.pop("", None)
        if self.bound == math.inf:
            return Answer("infeasible", lower_bound=math.inf, programs=programs)
        bounds = None if self.label_bounds is None else np.maximum(self.label_bounds, self.bound)
        near = self.value - self.bound <= max(self.gap, ROUNDING * abs(self.value))
        solved = near or (self.finished and self.value <= self.start.cutoff)
        status: AnswerStatus = "optimal" if solved else "feasible"
        if self.labels is None:
            status = "unknown"
        return Answer(status, self.labels, self.bound, bounds, state=self.state, programs=programs)

    def _ascend(self) -> None:
        energy, effort = self.energy, self.start.effort
        if effort == math.inf:  # The ascent can creep on for long, and the solver must get a turn.
            size = len(energy.table_costs) + 100 * len(energy.edges)
            effort = max(1e8, 500 * size * float(energy.labels.mean()))
        start = replace(self.start, labels=self.labels, effort=effort)
        with self._running("mplp"):
            found = Mplp(seed=self.backend.seed).solve(
                energy, gap=self.gap, stop=self.stop, start=start
            )
            self.state, self.label_bounds = found.state, found.label_bounds
            self._offer(found.labels)
            self._raise(found.lower_bound)

    def _solve_cores(self) -> None:
        """A labelling either uses a label that is ruled out, or costs what it does in the cores."""
        keep, outside = np.ones(len(self.energy.unary_costs), np.bool_), math.inf
        if self.label_bounds is not None:
            keep = self.label_bounds < self.ceiling
            outside = float(self.label_bounds[~keep].min(initial=math.inf))
        if self.stop() or (self.backend.reduce and not self._is_worth(keep)):
            return
        left = restrict(self.energy, keep)
        cores, constant = cores_of(left.energy)
        bounds, labels = [termwise(core.energy) for core in cores], self._hint(keep)
        finished = 0

        def total() -> float:
            return below(math.fsum([constant, *bounds]))

        def hear(k: int, run: Run, found: Any, bound: float) -> None:
            self.program = run.program or self.program
            if found is not None:
                labels[cores[k].variables] = found
                self._offer(left.expand(labels))
            bounds[k] = max(bounds[k], bound)
            self._raise(min(outside, total()))

        for k, core in enumerate(cores):
            if self.stop() or total() == math.inf:
                break
            cutoff = self.start.cutoff - (total() - bounds[k])
            start = Start(labels[core.variables], cutoff=cutoff, effort=self.start.effort)
            run = Run(self.backend, core.energy, self.gap / len(cores), self.stop, start)
            with self.stop._listening(core.energy, partial(hear, k, run)):
                run._solve_exactly()
            hear(k, run, run.labels, run.bound)
            self.programs = summed([self.programs, run.programs])
            finished += run.finished or not run.is_open
        self._offer(left.expand(labels))
        self._raise(min(outside, total()))
        self.finished = finished == len(cores)

    def _is_worth(self, keep: Bools) -> bool:
        """A caller that limits the effort can refine or branch on the label bounds instead."""
        energy, native = self.energy, self.backend.native
        sizes = np.add.reduceat(keep, energy.label_start[:-1], dtype=np.int64)
        edges = energy.edges[sizes[energy.edges].min(axis=1) > 1]
        left = replace(energy.shape, labels=sizes * (sizes > 1), edges=edges)
        if CHILD_BYTES + native.memory(left) > self.stop.memory_limit:
            return False
        return self.start.effort == math.inf or left.entries <= native.small_core

    def _hint(self, keep: Bools) -> Ints:
        """The best labelling among the kept labels, with each of the others moved up to one."""
        first = self.energy.label_start
        places = first[:-1] + (0 if self.labels is None else self.labels)
        before = starts(keep)
        hint: Ints = np.minimum(before[places], before[first[1:]] - 1) - before[first[:-1]]
        return hint

    def _solve_exactly(self) -> None:
        """If the solver's precision leaves a gap, a better labelling may allow it a finer one."""
        backend, is_unlimited = self.backend, self.start.effort == math.inf
        # Cycle rows all but solve a sparse energy of two labels. On more, the LP is too slow.
        pays = is_unlimited and self.energy.labels.max() <= 2
        if pays if backend.root is None else backend.root:
            self._call("highs", _ROOT, {}, believed=True)
        while self.is_open:
            before = self.value
            self._call(backend.solver, backend.native, backend.options, not backend.doubt)
            if not (self.finished and self.value < before and is_unlimited):
                return

    def _call(self, program: str, native: Native, options: dict[str, Any], believed: bool) -> None:
        backend, call = self.backend, Call(native, self.energy, self.labels, self.ceiling, self.gap)
        self._raise(call.proved(0.0) if call.offset < math.inf else math.inf)
        self.finished = not call.ceiling > 0
        if self.finished or self.stop():
            return

        def hear(found: Found) -> None:
            self._offer(found.labels)
            self.cuts = found.cuts or self.cuts
            if believed:
                self._raise(call.proved(found.bound))
                self.finished = found.finished

        run = partial(
            call.run,
            self.stop,
            hear,
            cuts=self.cuts,
            ordered=is_ordered(self.energy),
            effort=self.start.effort if backend.reduce or native is _ROOT else math.inf,
            seed=backend.seed % 2**30,  # Some solvers add to it, within 32 bits.
            threads=backend.threads,
        )
        with self._running(program):
            try:
                run(options=options)
            except Died:
                safer, hidden = dict(native.safer) | options, self.energy.shape.hidden
                if safer == options or hidden is None or not hidden.any():
                    raise
                run(options=safer)

    @contextmanager
    def _running(self, program: str) -> Iterator[None]:
        """What follows is put down to this program, until another runs."""
        self.program, began = program, clock.now()
        yield
        self.programs = summed([self.programs, {program: Account(1, clock.now() - began)}])

    def _offer(self, labels: Ints | None) -> None:
        if labels is None:
            return
        value = self._search.descend(labels) if self._search else self.energy.evaluate(labels)
        if value < self.value:
            self.labels, self.value, self.finder = labels, value, self.program
            self.stop.report(self.energy, labels)

    def _raise(self, bound: float) -> None:
        if bound > self.bound:
            self.bound, self.prover = bound, self.program
            self.stop.report(self.energy, lower_bound=bound)


def is_ordered(energy: Energy) -> bool:
    """Whether there are many labels, and each table is close to submodular or supermodular."""
    if len(energy.unary_costs) < 4 * energy.n or not np.isfinite(energy.table_costs).all():
        return False
    sample = range(0, len(energy.edges), 1 + len(energy.edges) // 1000)  # It only steers a search.
    mixed = (np.diff(np.diff(energy.table(e), axis=0)) for e in sample)
    return all(np.abs(steps).sum() <= 1.5 * abs(steps.sum()) + 1e-6 for steps in mixed)
