"""Where tasks run, and how they are fed to any `concurrent.futures` executor."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import TypeVar

from bethe_opt.base.errors import InputError
from bethe_opt.bench.launch import abandon

Label = TypeVar("Label")
Value = TypeVar("Value")

IN_FLIGHT = 1024
"""Tasks carry their instances, so no more than this many are handed over at a time."""


def completed(
    tasks: Iterable[Label], submit: Callable[[Label], Future[Value]]
) -> Generator[tuple[Label, Future[Value]]]:
    """Yield each task with its future as it ends. Closing this cancels those not yet begun."""
    waiting = iter(tasks)
    pending: dict[Future[Value], Label] = {}
    try:
        while True:
            for task in itertools.islice(waiting, IN_FLIGHT - len(pending)):
                pending[_submitted(submit, task)] = task
            if not pending:
                return
            # With a time-out, Ctrl-C is noticed whichever thread the signal reaches.
            wait(pending, timeout=0.5, return_when=FIRST_COMPLETED)
            for future in [future for future in pending if future.done()]:
                yield pending.pop(future), future
    finally:
        for future in pending:
            future.cancel()


def _submitted(submit: Callable[[Label], Future[Value]], task: Label) -> Future[Value]:
    """A broken executor fails the task, and so does not cost the results that are still due."""
    try:
        return submit(task)
    except Exception as error:
        failed: Future[Value] = Future()
        failed.set_exception(error)
        return failed


def check_executor(executor: object) -> None:
    if not isinstance(executor, Executor | None):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not a {type(executor).__name__}; "
            "for Dask, pass client.get_executor(pure=False)"
        )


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
