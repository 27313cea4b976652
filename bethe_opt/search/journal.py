"""The record of a run: what ran and why, and how the interval moved."""

import logging
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from bethe_opt.base.stop import Stop
from bethe_opt.energy.accounts import Programs, summed
from bethe_opt.methods.common.solver import Solver
from bethe_opt.methods.common.warm_states import WarmStates

_log = logging.getLogger("bethe_opt")


@dataclass(frozen=True)
class Stage:
    """All the runs of one step with one backend, for one reason."""

    step: str
    reason: str
    backend: str | None
    calls: int
    """Calls of the backend, or runs of the step if it has none."""
    seconds: float
    """In the backend, or in the step if it has none."""
    work: float = 0.0
    """The scheduler's count of effort, which is the same on every run. A unit is about a nanosecond."""
    gain: float = 0.0
    """The sum, over its turns, of the shares of a node's gap and box that they took away."""
    programs: Programs | None = field(default=None, hash=False)
    """What each program did for the backend."""


@dataclass(frozen=True)
class Event:
    """The interval on log Z_B at one moment, and the step that moved it or shrank the box."""

    seconds: float
    lower: float
    upper: float
    step: str


class Journal:
    def __init__(self, stop: Stop, callback: Callable[[Event], object] | None = None) -> None:
        self.trace: list[Event] = []
        self.warm_states = WarmStates()
        self.mesh_points = 0
        self.last_turn = "", 0.0
        """Its step and seconds."""
        self.first_size = 0.0
        self.cuts: list[tuple[float, float]] = []
        """The angles that the first box spans; and when some went, before any branching."""
        self.assumptions: dict[str, None] = {}
        """What the trace's upper ends take on trust, as an ordered set."""
        self.shift = 0.0, 0.0
        """What takes the ends of a factor graph's core to those of the whole."""
        self._stages: dict[tuple[str, str, str | None], Stage] = {}
        self._stop, self._callback = stop, callback
        self._lock = threading.Lock()

    @property
    def route(self) -> list[Stage]:
        return list(self._stages.values())

    @property
    def persistent_share(self) -> float:
        return self.cut_since(0.0)

    def cut_since(self, seconds: float) -> float:
        """The share of the box that it had then, which has gone since."""
        late = sum(size for time, size in self.cuts if time >= seconds)
        left = self.first_size - sum(size for time, size in self.cuts if time < seconds)
        return late / max(left, late) if late else 0.0

    def ran(
        self,
        step: str,
        reason: str,
        seconds: float,
        backend: str | None = None,
        calls: int = 1,
        work: float = 0.0,
        gain: float = 0.0,
        programs: Programs | None = None,
    ) -> None:
        key = step, reason, backend
        with self._lock:
            old = self._stages.get(key) or Stage(*key, 0, 0.0)
            sums = seconds + old.seconds, work + old.work, gain + old.gain
            self._stages[key] = Stage(
                *key, calls + old.calls, *sums, summed([old.programs, programs]) or None
            )

    def turn(
        self,
        step: str,
        reason: str,
        solvers: list[Solver],
        seconds: float,
        work: float,
        gain: float,
    ) -> None:
        """One turn of a method. Its work and gain go to the backend that had the last word."""
        self.last_turn = step, seconds
        uses = [(solver.step, *use) for solver in solvers[::-1] for use in solver.usage.items()]
        if not uses:
            self.ran(step, reason, seconds, None, 1, work, gain)
        for k, (purpose, backend, used) in enumerate(uses, 1):
            why = reason if purpose == step else f"for the {step}"
            share = (work, gain) if k == len(uses) else (0.0, 0.0)
            self.ran(purpose, why, used.seconds, backend, used.calls, *share, used.programs)
            if purpose == "mesh":
                self.mesh_points = max(self.mesh_points, used.points)

    def report(self, lower: float, upper: float, step: str) -> None:
        """Ends never move outwards. A report that says nothing new is dropped."""
        lower, upper = lower + self.shift[0], upper + self.shift[1]
        last = self.trace[-1] if self.trace else Event(0.0, -math.inf, math.inf, "")
        event = Event(self._stop.elapsed, max(lower, last.lower), min(upper, last.upper), step)
        if (event.lower, event.upper, step) == (last.lower, last.upper, last.step):
            return
        self.trace.append(event)
        _log.info("%.3f s: %.12g <= log Z_B <= %.12g (%s)", *vars(event).values())
        if self._callback:
            self._callback(event)
