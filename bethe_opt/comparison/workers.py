"""Where a sweep's runs go: threads, the user's executor, or a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from bethe_opt.base.errors import BetheOptError, InputError
from bethe_opt.base.processes import POLL, Child, end_idle

IDLE_SECONDS = 5.0
"""A supervisor waits this long for another run: a user's executor does not say when it is done."""

_GRACE = 1.0
"""Seconds in which a supervisor may clear up after a run that is abandoned."""
_THREAD_COUNTS = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
]

_abandoned: set[str] = set()
"""An executor cannot stop a task that has begun, so each task looks for its sweep here."""


def launch(job: dict[str, Any], sweep: str) -> dict[str, Any]:
    """An executor's task: the fields of the job's row. An error here is never the solver's fault.

    A supervisor serves one sweep, so that it never holds older code than the sweep began with.
    """
    if sweep in _abandoned:
        raise BetheOptError("the sweep has ended")
    threads, ending, patience = job["settings"]["threads"], None, _GRACE / POLL
    variables = dict.fromkeys(_THREAD_COUNTS, str(threads))
    supervisor = Child.idle_or_new((sweep, threads), variables=variables)
    try:
        supervisor.call("bethe_opt.comparison.supervisor:supervise", job)
        while patience > 0 and not (ending := supervisor.poll(print)):
            if sweep in _abandoned:
                supervisor.process.terminate()
                patience -= 1
    except BaseException:
        supervisor.end()
        raise
    match ending:
        case "value", dict(outcome):
            supervisor.keep(IDLE_SECONDS)
            return outcome
    supervisor.end()
    raise BetheOptError((ending and ending[1]) or "the run was stopped from outside")


def abandon(sweep: str) -> None:
    """Kill the runs that this process has started for a sweep, and any that it is about to."""
    _abandoned.add(sweep)
    end_idle(lambda purpose: isinstance(purpose, tuple) and purpose[0] == sweep)


@contextmanager
def launching(
    sweep: str, jobs: int | None, executor: Executor | None, scheduler: str | None
) -> Iterator[Executor]:
    """Yield the executor that the options name. On the way out, kill the runs that are left."""
    if scheduler is not None:
        with _dask(sweep, scheduler) as remote:
            yield remote
        return
    # Threads are enough here: each only waits for the process of its run.
    local = executor or ThreadPoolExecutor(jobs or 1)
    try:
        yield local
    finally:
        abandon(sweep)
        if executor is None:
            local.shutdown(cancel_futures=True)


@contextmanager
def _dask(sweep: str, address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "a scheduler needs Dask: install bethe-opt with its `dask` extra"
        ) from None
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            yield client.get_executor(pure=False)
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.run(abandon, sweep, on_error="ignore")
