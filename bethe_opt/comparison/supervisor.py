"""Holding one run to its limits, and clearing up after it.

`supervise` is called in a child that serves one sweep, and the run is a child of that one. So a run
may hang without releasing the GIL, and the sweep may be killed without warning. On Linux a run is
a fork of its supervisor, which has our modules and kernels loaded already.
"""

import math
import os
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from bethe_opt.base.outputs import writing
from bethe_opt.base.processes import Child
from bethe_opt.base.sizes import format_bytes
from bethe_opt.comparison import runner
from bethe_opt.comparison.monitoring import Monitor, cpu_seconds
from bethe_opt.comparison.preload import preload, remember
from bethe_opt.comparison.provenance import machine
from bethe_opt.comparison.rows import Settings

PULSE = 0.05
"""Seconds between two looks at a run."""
PREPARATION = 300.0
"""Seconds allowed for all that is off the clock: imports, compilation, reading and building."""
STARVED = 20
"""A run that is limited by CPU time may take this many times as long by the wall."""

_FORKS = sys.platform == "linux"
_abandoned = threading.Event()


def hard_limit(time_limit: float | None) -> float:
    """When a run is killed. The margin lets a solver that heeds its limit hand in its answer."""
    return math.inf if time_limit is None else time_limit + max(2.0, time_limit / 4)


def supervise(job: dict[str, Any]) -> dict[str, Any] | None:
    """The fields of the job's row, or None if the sweep has gone."""
    for number in (signal.SIGTERM, *([signal.SIGIO] if _FORKS else [])):
        signal.signal(number, lambda *_: _abandoned.set())
    monitor = Monitor(settings := Settings(**job["settings"]))
    with (
        writing("a run's temporary files"),
        tempfile.TemporaryDirectory(prefix="bethe-opt-", ignore_cleanup_errors=True) as folder,
        tempfile.TemporaryFile() as log,
    ):
        (files := Path(folder, runner.FILES)).mkdir()
        for name, content in job.pop("files").items():
            (files / name).write_bytes(content)
        if _FORKS:
            preload()
        run = Child(log=log, fork=_FORKS)
        try:
            run.call(f"{runner.__name__}:main", job, Path(folder))
            hang, peak = _watch(run, monitor, settings)
            times = monitor.times(cpu_seconds(run.process))
        finally:
            run.end()
        run.poll(monitor.receive, 0.0)
        if "status" not in (outcome := monitor.outcome):
            message = hang or _exit_message(run.exit_status or 0, log)
            outcome.update(status="hung" if hang else "crashed", message=message)
    outcome["peak_memory"] = peak = max(peak, outcome.get("peak_memory", 0))
    if peak > (limit := settings.memory_limit or math.inf):
        message = f"its processes took more than {format_bytes(limit)}"
        outcome.update(status="out_of_memory", message=message)
    outcome.update(times, **machine(), load=psutil.getloadavg()[0])
    return None if _abandoned.is_set() else outcome


def _watch(run: Child, monitor: Monitor, settings: Settings) -> tuple[str | None, int]:
    """Wait until the run ends or must be ended. Give the cause if it hung, and its peak memory."""
    limit, peak = hard_limit(settings.time_limit), 0
    preparation = max(PREPARATION, limit)
    while not (ending := run.poll(monitor.receive, PULSE)) and run.is_alive():
        peak = max(peak, _memory(run))
        if peak > (settings.memory_limit or math.inf) or _abandoned.is_set():
            break
        if settings.cpu_time and monitor.cpu_solving(cpu_seconds(run.process)) > limit:
            return f"it had not answered after {limit:g} s of CPU time, and was killed", peak
        if monitor.solving > (waited := limit * (STARVED if settings.cpu_time else 1)):
            return f"it had not answered after {waited:g} s, and was killed", peak
        if monitor.preparing > preparation:
            return f"it spent {preparation:g} s loading or building, and was killed", peak
    if ending and ending[0] == "value":
        remember(ending[1])
    elif ending and ending[0] == "error":
        monitor.outcome = {"status": "crashed", "message": str(ending[1])} | monitor.outcome
    return None, peak


def _memory(run: Child) -> int:
    total = 0
    for member in run.family():
        with suppress(psutil.Error):
            total += member.memory_info().rss
    return total


def _exit_message(code: int, log: IO[bytes]) -> str:
    ending = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
    log.seek(max(0, log.seek(0, os.SEEK_END) - 300))
    words = " ".join(log.read().decode(errors="replace").split())
    return f"its process ended with {ending}" + (f", after printing: {words}" if words else "")
