"""An outside solver as a method. Its child process is suspended between its turns.

The call waits in a thread, which runs only while the scheduler's own is waiting for it. Such a solver
counts no work, so it is charged its processor time, which a busy machine does not inflate.
"""

import copy
import logging
import math
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from threading import Semaphore
from typing import Any

import psutil

from bethe_opt.base.errors import BackendError
from bethe_opt.base.work import charge
from bethe_opt.energy.auto.search import Search
from bethe_opt.energy.backend import Start
from bethe_opt.energy.check import FalseClaim, checked_solve
from bethe_opt.energy.isolation import meanwhile
from bethe_opt.energy.local_search import usable
from bethe_opt.engine.parameters import ENERGIES
from bethe_opt.engine.scheduler import Bid

_SECOND = 1e9
_SHORTEST, _LONGEST = 0.03 * _SECOND, 0.5 * _SECOND
_ENTRY_WORK, _POLL_WORK = 300, 1e6
"""To hand one table entry over, and to look at the child once."""


class Outside:
    def __init__(self, search: Search, name: str) -> None:
        self._search, self._name, energy = search, name, search.energy
        sparse = (
            energy.labels.max(initial=0) <= 2 and len(energy.edges) <= ENERGIES.sparse * energy.n
        )
        order = ["milp", "toulbar2", "cpsat"] if sparse else ["toulbar2", "cpsat", "milp"]
        if energy.shape.finite:  # CP-SAT has been seen to win only with hard constraints.
            order.remove("cpsat")
        self._applies = name in order
        self._suits = name == order[0] or (name == "cpsat" and not sparse)
        self._beside = self._applies and search.threads > 1 + order.index(name)
        """Whether it has a thread to itself, and needs turns only to be heard."""
        self._stop = copy.copy(search.stop)
        self._go, self._paused = Semaphore(0), Semaphore(0)
        self._call: Future[None] | None = None
        self._bound, self._work, self._until = -math.inf, 0.0, 0.0
        self._seconds: dict[int, float] = {}

    def bid(self) -> Bid | None:
        search, hope = self._search, ENERGIES.favourite if self._suits else ENERGIES.unlikely
        if not self._applies:
            return None
        if self._call is None:
            work = ENERGIES.cpsat_work if self._name == "cpsat" else ENERGIES.child_work
            work += _ENTRY_WORK * len(search.energy.table_costs)
            return Bid(f"{self._name}'s start", work, hope)
        if self._call.done():
            return None
        if self._beside:
            return Bid(self._name, _SHORTEST, ENERGIES.unlikely)
        on_trial = ENERGIES.trial_work / (ENERGIES.trial_work + self._work)
        return Bid(self._name, self._turn, hope * max(search.standing(self._bound), on_trial))

    @property
    def _turn(self) -> float:
        return 0.0 if self._beside else min(max(self._work / 8, _SHORTEST), _LONGEST)

    def run(self) -> None:
        before, self._until = self._work, self._work + self._turn
        if self._call is None:
            pool = ThreadPoolExecutor(1)
            self._call = pool.submit(self._solve)
            self._call.add_done_callback(lambda _: self._paused.release())
            pool.shutdown(wait=False)
        else:
            self._go.release()
        self._paused.acquire()
        charge(_SHORTEST if self._beside else self._work - before)
        if self._call.done():
            self._call.result()

    def close(self) -> None:
        if self._call and not self._call.done():
            self._stop.interrupted = True
            self._go.release()
            self._call.result()

    def _solve(self) -> None:
        search, best = self._search, self._search.best
        if not (backend := search.backend(f"{self._name}:reduce=0", share=0.25)):
            return
        search.used[self._name] = None
        part, start = search.part(search.alive), Start(search.hint(search.alive), cutoff=best.value)

        def hear(labels: Any, bound: float) -> None:
            if (labels := usable(part.energy, labels)) is not None:
                search.offer(part.expand(labels))
            self._bound = max(self._bound, bound)
            search.prove(bound)

        meanwhile.set(self._poll)
        try:
            with self._stop._listening(part.energy, hear):
                answer, _ = checked_solve(
                    backend, part.energy, gap=best.backend_gap, stop=self._stop, start=start
                )
        except FalseClaim:
            raise
        except (BackendError, MemoryError) as error:  # Nobody asked for it, so it ends nothing.
            cause = "out of memory" if isinstance(error, MemoryError) else error
            logging.getLogger("bethe_opt.backends").warning(
                "%s failed, and the other methods go on without it: %s", self._name, cause
            )
            return
        hear(answer.labels, answer.lower_bound)

    def _poll(self, child: psutil.Process) -> None:
        with suppress(psutil.NoSuchProcess):
            seconds = sum(child.cpu_times()[:2])
            self._work += _SECOND * (seconds - self._seconds.get(child.pid, seconds)) + _POLL_WORK
            self._seconds[child.pid] = seconds
            if self._work < self._until and not (self._search.stop() or self._search.best.closed):
                return
            if not self._beside:
                child.suspend()
            self._paused.release()
            self._go.acquire()
            child.resume()
