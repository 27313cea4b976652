"""What a run tells its supervisor as it goes, so that what it proved survives it."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
import psutil

from bethe_opt.base.clock import clock
from bethe_opt.base.processes import tell
from bethe_opt.comparison.rows import Settings

_STALE = 0.1
"""Seconds after which a CPU clock looks at the run's child processes again."""


def ends(lower: float, upper: float) -> dict[str, float | None]:
    """An interval as a row holds it."""
    both = {"lower": lower, "upper": upper}
    return {name: float(end) if math.isfinite(end) else None for name, end in both.items()}


def cpu_seconds(leader: psutil.Process) -> float:
    """The CPU time of a process and its descendants, alive or not."""
    total = 0.0
    with suppress(psutil.Error):
        for process in [leader, *leader.children(recursive=True)]:
            with suppress(psutil.Error):
                user, system, *children = process.cpu_times()[:4]
                ours = process == psutil.Process()  # whose own clock is far finer
                total += sum(children) + (time.process_time() if ours else user + system)
    return total


class Reporter:
    """The run's end."""

    def __init__(self, settings: Settings) -> None:
        self._lock = threading.Lock()
        self._began = self._children = self._looking = self._looked = 0.0
        self._interval = -math.inf, math.inf
        if settings.cpu_time:
            clock.follow(self._cpu)

    def tell(self, **update: object) -> None:
        tell(msgspec.to_builtins(update, enc_hook=lambda value: value.item()))

    def event(self, lower: float, upper: float) -> None:
        """Tell the narrowest interval so far, if this narrows it."""
        with self._lock:
            interval = max(lower, self._interval[0]), min(upper, self._interval[1])
            if interval != self._interval:
                self._interval = interval
                self.tell(event=(clock.now() - self._began, *ends(*interval).values()))

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Tell each start and stop of the clock, so that the hard limit leaves out compilation."""
        with clock.paused():
            self._began, clock.listener = clock.now(), self._tell_clock
        try:
            yield
        finally:
            with clock.paused():
                clock.listener = None

    def _tell_clock(self, ticking: bool) -> None:
        self._looked = -math.inf
        self.tell(
            clock=clock.now() - self._began, cpu=self._cpu(), looking=self._looking, ticking=ticking
        )

    def _cpu(self) -> float:
        """With child processes. Finding those is slow, and is not the solver's work."""
        if time.monotonic() > self._looked + _STALE:
            before = time.thread_time()
            children = cpu_seconds(psutil.Process()) - time.process_time()
            self._children, self._looked = max(self._children, children), time.monotonic()
            self._looking += time.thread_time() - before
        return time.process_time() + self._children - self._looking


class Monitor:
    """The supervisor's end: what the run has told so far, and how much time it has used."""

    def __init__(self, settings: Settings) -> None:
        self.outcome: dict[str, Any] = {"trace": []}
        self._by_cpu = settings.cpu_time
        self._began = self._received = time.monotonic()
        self._wall, self._ticking = 0.0, False
        self._cpu_used = self._cpu_told = self._looking = 0.0

    def receive(self, update: dict[str, Any]) -> None:
        if "clock" in update:
            self._cpu_used += (update["cpu"] - self._cpu_told) * self._ticking
            self._wall = self.solving if self._by_cpu else update["clock"]
            self._cpu_told, self._looking = update["cpu"], update["looking"]
            self._ticking, self._received = update["ticking"], time.monotonic()
        elif "event" in update:
            self.outcome["trace"].append(tuple(update["event"]))
        else:
            self.outcome.update(update)

    @property
    def solving(self) -> float:
        """By the wall. The run tells only when its clock starts and stops, as it may hang."""
        return self._wall + (time.monotonic() - self._received) * self._ticking

    @property
    def preparing(self) -> float:
        return time.monotonic() - self._began - self.solving

    def cpu_solving(self, in_all: float) -> float:
        """The part of the run's CPU time so far that was spent on the clock."""
        return self._cpu_used + max(in_all - self._looking - self._cpu_told, 0.0) * self._ticking

    def times(self, cpu_in_all: float) -> dict[str, float | None]:
        cpu = self.cpu_solving(cpu_in_all) or None
        return {"seconds": cpu if self._by_cpu else self.solving or None, "cpu_seconds": cpu}
