"""Native calls that cannot be interrupted, run in a child process that can be killed.

The child imports only the called function's module: keep numba out of that.
"""

import pkgutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import psutil

from bethe_opt.base.clock import clock
from bethe_opt.base.errors import BackendError
from bethe_opt.base.processes import POLL, Child, Message

if TYPE_CHECKING:
    from bethe_opt.base.stop import Stop

CHILD_BYTES = 150e6
"""The memory of a child that has imported numpy and a solver."""

_KEEP_BELOW = 3 * CHILD_BYTES
"""A child that holds more memory than this is not kept for the next call."""

meanwhile: ContextVar[Callable[[psutil.Process], None] | None] = ContextVar(
    "meanwhile", default=None
)
"""Other work, which is given the child's process again and again while a call is awaited."""


class Died(BackendError):
    """The child's process ended without an answer."""


def isolated(
    function: str,
    *arguments: object,
    stop: "Stop",
    grace: float = 0.0,
    hear: Callable[[Any], None] = lambda news: None,
    look: Callable[[], None] = lambda: None,
) -> Any:
    """What the function `module:name` returns in a child process, or None if it was stopped.

    It has `grace` seconds past the time limit to answer, in which it is sent SIGINT; that is
    ignored unless a solver has set a handler. Then it is killed, with any program that it started.
    `hear` gets whatever the function passes to `tell`, and `look` is called at every poll.
    """
    prepare(function, stop)
    if stop():
        return None
    patience = stop.time_limit + grace
    with _job(child := Child.idle_or_new(function=function), function, arguments, hear) as outcome:
        while not (ending := outcome()):
            look()
            if not stop():
                if other_work := meanwhile.get():
                    other_work(child.process)
                continue
            if stop.interrupted:
                patience = min(patience, stop.elapsed + min(grace, 5 * POLL))
            if stop.elapsed >= patience:
                return None
            if sys.platform != "win32":
                child.process.send_signal(signal.SIGINT)
    return _value(ending, child, stop)


def prepare(function: str, stop: "Stop") -> None:
    """Have a child import the function. This is off the clock, once for each child."""
    if stop():
        return
    child = Child.idle_or_new(function=function)
    if function in child.loaded:
        child.keep()
        return
    child.loaded.add(function)
    with clock.paused(), _job(child, f"{__name__}:_import", (function,), print) as outcome:
        while not (ending := outcome()):
            if stop():
                return
    _value(ending, child, stop)


def _import(function: str) -> None:
    pkgutil.resolve_name(function)


@contextmanager
def _job(
    child: Child, function: str, arguments: tuple[object, ...], hear: Callable[[Any], None]
) -> Iterator[Callable[[], Message | None]]:
    """Yields a function that waits one poll for the job's last message."""
    ending = None

    def outcome() -> Message | None:
        nonlocal ending
        ending = child.poll(hear)
        return ending

    try:
        child.call(function, *arguments)
        yield outcome
    finally:
        if ending and ending[0] != "died" and child.process.memory_info().rss < _KEEP_BELOW:
            child.keep()
        else:
            child.end()
            child.poll(hear, 0.0)


def _value(ending: Message, child: Child, stop: "Stop") -> Any:
    kind, value = ending
    if kind == "error":
        raise value
    if kind == "died" and not stop():
        raise Died(f"the solver's process died with exit status {child.exit_status}")
    return value
