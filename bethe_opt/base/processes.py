"""Child processes that run functions, send updates as they go, and can be killed whole.

A child is a plain interpreter, not a `multiprocessing` one, so it can be started from threads and
from daemonic workers, and never imports the user's script. It imports only the called function's
module: keep numba out of this one.
"""

import atexit
import os
import pickle
import pkgutil
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any, Literal, NoReturn

import psutil

from bethe_opt.base.errors import BackendError, BetheOptError

POLL = 0.02
"""Seconds between two looks at a child."""

Message = tuple[Literal["update", "value", "error", "died"], Any]

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _serve; _serve()"

_idle: dict["Child", threading.Timer] = {}
_to_parent: list[IO[bytes]] = []
_sending = threading.Lock()


class Child:
    """It leads a process group, so Ctrl-C does not reach it, and its programs can end with it.

    What it prints goes to `log`, or nowhere. With `fork` it starts with all that this process has
    loaded, which is safe only on Linux, and only while no other thread is at work.
    """

    def __init__(
        self,
        purpose: object = None,
        *,
        variables: Mapping[str, str] | None = None,
        log: IO[bytes] | None = None,
        fork: bool = False,
    ) -> None:
        self.purpose = purpose
        self.loaded: set[str] = set()
        """The functions that it is known to have imported."""
        self.exit_status: int | None = None
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._talk: threading.Thread | None = None
        (its_jobs, jobs), (replies, its_replies) = os.pipe(), os.pipe()
        self._jobs, self._replies = os.fdopen(jobs, "wb"), os.fdopen(replies, "rb")
        try:
            if not fork:
                self.process: psutil.Process = psutil.Popen(
                    [sys.executable, "-c", _PROGRAM, *map(os.path.abspath, sys.path)],
                    stdin=its_jobs,
                    stdout=its_replies,
                    stderr=log or subprocess.DEVNULL,
                    env={**os.environ, **(variables or {})},
                    process_group=0,
                )
            elif pid := os.fork():
                self.process = psutil.Process(pid)
            else:
                self._serve_forked(its_jobs, its_replies, log.fileno() if log else 2)
        finally:
            os.close(its_jobs)
            os.close(its_replies)
        self._family = {self.process}

    def _serve_forked(self, *standard_streams: int) -> NoReturn:
        try:
            os.setpgid(0, 0)
            for number, descriptor in enumerate(standard_streams):
                os.dup2(descriptor, number)
            inherited: list[IO[bytes]] = [self._jobs, self._replies, *_to_parent]
            for stream in inherited:
                stream.close()
            _serve()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    @classmethod
    def idle_or_new(cls, purpose: object = None, function: str = "", **options: Any) -> "Child":
        """One that has imported the function comes first, and then the last to fall idle."""
        for child in sorted(_idle.copy(), key=lambda child: function in child.loaded)[::-1]:
            if child.purpose == purpose and (timer := _idle.pop(child, None)):  # pop is atomic
                timer.cancel()
                if child.is_alive():
                    return child
                child.end()
        return cls(purpose, **options)

    def keep(self, seconds: float | None = None) -> None:
        """Leave it idle for the next call with its purpose, for good or for this long."""
        _idle[self] = timer = threading.Timer(seconds or 0.0, self._retire)
        if seconds:
            timer.daemon = True
            timer.start()

    def _retire(self) -> None:
        if _idle.pop(self, None):
            self.end()

    def call(self, function: str, *arguments: object) -> None:
        """Have it begin on the function `module:name`."""
        self._talk = threading.Thread(target=self._exchange, args=[(function, arguments)])
        self._talk.start()

    def _exchange(self, job: object) -> None:
        try:
            pickle.dump(job, self._jobs, protocol=5)
            self._jobs.flush()
            while (message := pickle.load(self._replies))[0] == "update":
                self._messages.put(message)
        except (OSError, EOFError, pickle.UnpicklingError):
            message = "died", None
        self._messages.put(message)

    def poll(self, receive: Callable[[Any], None], wait: float = POLL) -> Message | None:
        """The call's last message, if it has come. `receive` gets what was passed to `tell`."""
        until = time.monotonic() + wait
        with suppress(queue.Empty):
            while True:
                kind, value = self._messages.get(timeout=max(until - time.monotonic(), 0))
                if kind != "update":
                    return kind, value
                receive(value)
        return None

    def is_alive(self) -> bool:
        with suppress(psutil.Error):
            return self.process.status() != psutil.STATUS_ZOMBIE
        return False

    def family(self) -> set[psutil.Process]:
        """It and its descendants, with those that it has orphaned since the last look."""
        found: set[psutil.Process] = set()
        for member in [self.process, *self._family]:
            if member not in found and member.is_running():
                with suppress(psutil.Error):
                    found |= {member, *member.children(recursive=True)}
        self._family = found
        return found

    def end(self) -> None:
        """Kill it, and any program that it started. Its updates so far can still be polled."""
        if self.exit_status is not None:
            return
        members = self.family()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        for member in members:
            with suppress(psutil.Error):
                member.kill()
        self.exit_status = int(self.process.wait() or 0)
        if self._talk:
            self._talk.join()
        self._replies.close()
        with suppress(OSError):
            self._jobs.close()


@atexit.register
def end_idle(chosen: Callable[[object], bool] = lambda purpose: True) -> None:
    """End the idle children whose purposes are chosen."""
    for child in list(_idle):
        if chosen(child.purpose):
            child._retire()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle.clear)  # those children are the parent's


def tell(update: object) -> None:
    """In a child, from any thread: pass something on now, so that a kill cannot lose it."""
    _send(("update", update))


def _send(message: Message) -> None:
    with _sending:
        for stream in _to_parent:
            pickle.dump(message, stream, protocol=5)
            stream.flush()


def _serve() -> None:
    """The child's loop. It keeps its pipes from whatever a solver reads or prints."""
    jobs, _to_parent[:] = os.fdopen(os.dup(0), "rb"), [os.fdopen(os.dup(1), "wb")]
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _leave_signals_to_parent()
    while jobs.peek(1):
        ending = _run_one(jobs)
        _leave_signals_to_parent()  # A solver may have left its own handlers behind.
        _send(ending)


def _leave_signals_to_parent() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def _run_one(jobs: IO[bytes]) -> Message:
    try:
        function, arguments = pickle.load(jobs)
        with _dying_with_parent(jobs):
            return "value", pkgutil.resolve_name(function)(*arguments)
    except (BetheOptError, MemoryError) as error:
        return "error", error
    except Exception as error:
        return "error", BackendError(f"the solver failed: {type(error).__name__}: {error}")


@contextmanager
def _dying_with_parent(jobs: IO[bytes]) -> Iterator[None]:
    """Have Linux end this process and its programs, by SIGIO, if the parent's pipe to it closes.

    No thread could watch for that while a solver holds the GIL.
    """
    if sys.platform == "linux":
        import fcntl

        signal.signal(signal.SIGIO, signal.SIG_DFL)
        flags = fcntl.fcntl(jobs, fcntl.F_GETFL)
        fcntl.fcntl(jobs, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(jobs, fcntl.F_SETFL, flags | os.O_ASYNC)
        try:
            yield
        finally:
            fcntl.fcntl(jobs, fcntl.F_SETFL, flags)
    else:
        yield
