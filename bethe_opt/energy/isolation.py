"""Native calls that cannot be interrupted, run in a child process that can be killed.

The child is a plain interpreter, not a `multiprocessing` one, so it can be started from threads and
from daemonic workers, and never imports the user's script. It imports only the called function's
module: keep numba out of that module, and out of this one.
"""

import atexit
import contextlib
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import psutil

from bethe_opt.base.clock import clock
from bethe_opt.base.errors import BackendError, BetheOptError

if TYPE_CHECKING:
    from bethe_opt.base.stop import Stop

POLL = 0.02
"""Seconds between looks at the stop token."""

CHILD_BYTES = 150e6
"""The memory of a child that has imported numpy and a solver."""

_KEEP_BELOW = 3 * CHILD_BYTES
"""A child that holds more memory than this is not kept for the next call."""

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _serve; _serve()"

_idle: list["subprocess.Popen[bytes]"] = []
_started: set[str] = set()


def isolated(function: str, *arguments: object, stop: "Stop", grace: float = 0.0) -> Any:
    """What the function `module:name` returns in a child process, or None if it was stopped.

    A function that watches the time itself gets `grace` seconds past the time limit to answer.
    """
    prepare(function, stop)
    return _call(function, arguments, stop, grace, wanted=True)


def prepare(function: str, stop: "Stop") -> None:
    """Have a child import the function. This is off the clock, once."""
    if function not in _started:
        _started.add(function)
        with clock.paused():
            _call("pkgutil:resolve_name", (function,), stop, 0.0, wanted=False)


def _call(
    function: str, arguments: tuple[object, ...], stop: "Stop", grace: float, wanted: bool
) -> Any:
    if stop():
        return None
    child = _child()
    replies: list[tuple[bool, Any]] = []
    talk = threading.Thread(target=_exchange, args=(child, (function, arguments, wanted), replies))
    keep = False
    talk.start()
    try:
        while talk.is_alive():
            if stop() and (stop.interrupted or stop.elapsed >= stop.time_limit + grace):
                return None
            talk.join(POLL)
        keep = bool(replies) and psutil.Process(child.pid).memory_info().rss < _KEEP_BELOW
    finally:
        if keep:
            _idle.append(child)
        else:
            _end(child, talk)
    if not replies:
        if stop():
            return None
        raise BackendError(f"the solver's process died with exit status {child.returncode}")
    failed, value = replies[0]
    if failed:
        raise value
    return value


def _child() -> "subprocess.Popen[bytes]":
    with contextlib.suppress(IndexError):
        while True:
            child = _idle.pop()  # atomic, so two threads never share a child
            if child.poll() is None:
                return child
            _end(child)
    return subprocess.Popen(
        [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def _exchange(child: Any, job: object, replies: list[tuple[bool, Any]]) -> None:
    with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):  # the child has died
        pickle.dump(job, child.stdin, protocol=5)
        child.stdin.flush()
        replies.append(pickle.load(child.stdout))


def _end(child: Any, talk: threading.Thread | None = None) -> None:
    child.kill()
    if talk:
        talk.join()
    with contextlib.suppress(BrokenPipeError), child:  # closes the pipes, and reaps
        pass


@atexit.register
def _end_idle() -> None:
    while _idle:
        _end(_idle.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle.clear)  # those children are the parent's


def _serve() -> None:
    """The child's loop. Whatever a solver prints goes nowhere."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    jobs = os.fdopen(0, "rb")
    while jobs.peek(1):
        pickle.dump(_run_one(jobs), replies, protocol=5)
        replies.flush()


def _run_one(jobs: BinaryIO) -> tuple[bool, object]:
    try:
        function, arguments, wanted = pickle.load(jobs)
        with _dying_with_parent():
            value = pkgutil.resolve_name(function)(*arguments)
        return False, value if wanted else None
    except (BetheOptError, MemoryError) as error:
        return True, error
    except Exception as error:
        return True, BackendError(f"the solver failed: {type(error).__name__}: {error}")


@contextlib.contextmanager
def _dying_with_parent() -> Iterator[None]:
    """Have Linux end this process, by SIGIO, if the parent's end of standard input closes.

    No thread could watch for that while a solver holds the GIL.
    """
    if sys.platform == "linux":
        import fcntl

        flags = fcntl.fcntl(0, fcntl.F_GETFL)
        fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(0, fcntl.F_SETFL, flags | os.O_ASYNC)
        try:
            yield
        finally:
            fcntl.fcntl(0, fcntl.F_SETFL, flags)
    else:
        yield
