"""The methods for the true log Z of a factor graph's core."""

import math
from collections.abc import Iterator

import numpy as np

from bethe_opt.base.arrays import Ints, best_states, owners
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.stop import Stop
from bethe_opt.energy.buckets import WIDEST, Buckets, buckets_in_order, mini_buckets, narrow_part
from bethe_opt.energy.elimination import BYTES_PER_ENTRY, Elimination
from bethe_opt.energy.minimize import minimize
from bethe_opt.factors.core import Core
from bethe_opt.factors.energy import as_energy
from bethe_opt.factors.layout import log_sums, peaks
from bethe_opt.studies.partition.exact import whole_sum
from bethe_opt.studies.partition.mini_buckets import first_width, passes, widen
from bethe_opt.studies.partition.spins import Ends


class GraphMethods:
    def __init__(self, core: Core, stop: Stop, seed: int) -> None:
        self._core, self._stop, self._seed = core, stop, seed
        self._memory = stop.memory_limit / 3

    def at_once(self) -> Iterator[tuple[str, Ends]]:
        core = self._core
        terms = np.append(core.peaks, log_sums(core.unary, core.layout.state_start))
        error = ROUNDING * float(np.abs(terms).sum() + len(core.unary))
        yield (
            "each term's greatest value",
            Ends.around(0.0, 0.0) if not core.n else Ends(upper=math.fsum(terms) + error),
        )
        if core.n:
            best = best_states(core.unary, core.layout.state_start)
            yield "conditioning", self._conditioned(best, np.empty(0, np.int64), Stop())

    def long_runs(self) -> dict[str, Iterator[Ends]]:
        core, width = self._core, first_width(self._core.n, self._memory)
        return {
            "elimination": whole_sum(core.scopes, core.unary, core.logs, self._stop),
            "mini-buckets": widen(self._buckets, self._tighten, width, self._memory, self._stop),
            "conditioning": self._conditioning(width),
        }

    def _buckets(self, width: int) -> Buckets:
        spread = peaks(-np.log(self._core.soft), self._core.layout.table_start)
        return mini_buckets(self._core.scopes, np.abs(spread), width, self._stop)

    def _tighten(self, buckets: Buckets) -> Iterator[Ends]:
        """Zeros are softened, which can only raise log Z."""
        core = self._core
        logs = np.log(core.soft)
        error = ROUNDING * float(
            np.abs(core.peaks).sum() + peaks(np.abs(logs), core.layout.table_start).sum()
        )
        for ends in passes(buckets, core.unary, logs, self._stop):
            yield Ends(upper=ends.shifted(math.fsum(core.peaks), error).upper)

    def _conditioning(self, width: int) -> Iterator[Ends]:
        """Hold ever fewer variables at a good labelling, and sum over the rest."""
        core, stop, seconds = self._core, self._stop, min(self._stop.remaining / 30, 1.0)
        energy = as_energy(core)
        while (found := minimize(energy, time_limit=seconds, seed=self._seed)).labels is None:
            yield Ends(-math.inf, -math.inf) if found.status == "infeasible" else Ends()
            seconds = min(2 * seconds, stop.remaining)
        for bits in range(width, WIDEST, 2):
            if 2.0**bits * core.n * BYTES_PER_ENTRY > 4 * self._memory:
                return
            free = narrow_part(core.scopes, np.ones(core.n), bits, stop)
            yield self._conditioned(found.labels[: core.n], free, stop)

    def _conditioned(self, labelling: Ints, free: Ints, stop: Stop) -> Ends:
        """A variable that is held has one label."""
        core, start = self._core, self._core.layout.state_start
        is_free = np.isin(np.arange(core.n), free)
        stays = is_free[owners(start)]
        stays[start[:-1] + labelling] = True
        scopes = core.scopes._replace(labels=np.where(is_free, core.layout.labels, 1))
        buckets = buckets_in_order(scopes, np.append(np.flatnonzero(~is_free), free), stop)
        if BYTES_PER_ENTRY * buckets.entries > self._memory:
            return Ends()
        tables = core.logs[~stays[core.message_states] @ core.margins == 0]
        value, error = Elimination(buckets, tables).forward(core.unary[stays], stop, hurried=True)
        return Ends(lower=value - error)
