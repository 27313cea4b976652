"""The token that tells long work when to give up."""

import math
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import Literal, TypeVar

import psutil

from bethe_opt.base.checks import real, shown
from bethe_opt.base.clock import clock
from bethe_opt.base.errors import InputError

Value = TypeVar("Value")
Listener = Callable[[object, float], None]

_GRACE = 1.0
_ECHO = 5.0
"""Within this many seconds a SIGTERM repeats the first: `timeout` and Slurm send it more than once."""


class Halted(Exception):
    """Work was abandoned at a Stop. Whatever was proved before it still holds."""


def free_memory() -> float:
    return _free_memory(int(time.monotonic()))


@lru_cache(maxsize=1)
def _free_memory(second: int) -> float:
    """Asked once a second at most, as asking takes a good share of a small solve."""
    free = psutil.virtual_memory().available
    if sys.platform == "linux":  # `ulimit -v` may leave less
        process = psutil.Process()
        if (allowed := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            return max(1, min(free, allowed - process.memory_info().vms))
    return free


@contextmanager
def _handled(
    number: int, handler: Callable[..., None], replacing: Collection[object]
) -> Iterator[None]:
    """Other threads, and programs with a handler of their own, are left as they are."""
    earlier = signal.getsignal(number)
    ours = threading.current_thread() is threading.main_thread() and earlier in replacing
    if ours:
        signal.signal(number, handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(number, earlier)


class _Interrupt:
    """Ctrl-C's handler. It sets the tokens of all the nested calls; a second signal raises."""

    def __init__(self) -> None:
        self.stops: list[Stop] = []

    def __call__(self, *_: object) -> None:
        if any(stop.interrupted for stop in self.stops):
            raise KeyboardInterrupt
        for stop in self.stops:
            stop.interrupted = True


class _Terminate(_Interrupt):
    """SIGTERM's handler. As with Ctrl-C, a second signal raises at once."""

    def __init__(self) -> None:
        super().__init__()
        self._received = math.inf

    def __call__(self, *_: object) -> None:
        now = time.monotonic()
        since, self._received = now - self._received, min(now, self._received)
        for stop in self.stops:
            stop.interrupted = True
        if since > _ECHO or (since < 0 and not self.stops):
            raise KeyboardInterrupt


@contextmanager
def sigterm_as_ctrl_c(stop: "Stop | None" = None) -> Iterator[None]:
    """Make SIGTERM set the token, or raise KeyboardInterrupt where there is none.

    A pool's worker still dies of it, as its pool expects.
    """
    pool = sys.modules.get("multiprocessing")
    in_worker = pool is not None and pool.parent_process() is not None
    with (
        _handled(signal.SIGTERM, _Terminate(), () if in_worker else [signal.SIG_DFL]),
        _set_by(signal.SIGTERM, stop),
    ):
        yield


@contextmanager
def _set_by(number: int, stop: "Stop | None") -> Iterator[None]:
    """Add the token to those that the signal sets, if its handler is ours."""
    handler = signal.getsignal(number)
    main = threading.current_thread() is threading.main_thread()
    stops = handler.stops if main and isinstance(handler, _Interrupt) else []
    before = len(stops)
    stops.extend([stop] if stop else [])
    try:
        yield
    finally:
        del stops[before:]


class Batch:
    """Calls on other threads, which no signal reaches. `interrupt` is their Ctrl-C."""

    def __init__(self) -> None:
        self._stops: list[weakref.ref[Stop]] = []
        self._interrupted = False

    def __reduce__(self) -> tuple[object, ...]:
        return Batch, ()  # another process gets signals of its own

    def run(self, call: Callable[..., Value], /, *arguments: object, **options: object) -> Value:
        context = copy_context()
        context.run(_batch.set, self)
        return context.run(call, *arguments, **options)

    def add(self, stop: "Stop") -> None:
        self._stops.append(weakref.ref(stop))
        if self._interrupted:
            stop.interrupted = True

    def interrupt(self) -> None:
        self._interrupted = True
        for reference in self._stops:
            if stop := reference():
                stop.interrupted = True


_batch: ContextVar[Batch | None] = ContextVar("batch", default=None)


class Stop:
    """Call it to learn whether to stop. It also carries the memory that a run may allocate, and
    takes a backend's reports.

    `time_limit` is in seconds from now, or None. `memory_limit` is in bytes; by default it is half
    of what the machine has free.
    """

    def __init__(self, time_limit: float | None = None, memory_limit: float | None = None) -> None:
        if time_limit is not None and not real(time_limit) >= 0:
            raise InputError(
                f"time_limit must be 0 or more seconds, or None, not {shown(time_limit)}"
            )
        if memory_limit is not None and not real(memory_limit) > 0:
            raise InputError(
                f"memory_limit must be a positive size in bytes, not {shown(memory_limit)}"
            )
        self.time_limit = math.inf if time_limit is None else real(time_limit)
        self.memory_limit = real(memory_limit or free_memory() / 2)
        self.interrupted = False
        self._began = clock.now()
        self._listeners: list[tuple[object, Listener]] = []

    def __call__(self) -> bool:
        return self.interrupted or self.remaining <= 0

    def report(self, energy: object, labels: object = None, lower_bound: float = -math.inf) -> None:
        """Make known a labelling of this energy, a bound on it, or both, without ending the call.

        Reports are checked like answers. Only those about the very object that `solve` was given
        are heard, so a backend may hand its token to another with an energy of its own making.
        """
        for subject, listener in self._listeners.copy():
            if subject is energy:
                listener(labels, lower_bound)

    @contextmanager
    def _listening(self, energy: object, listener: Listener) -> Iterator[None]:
        self._listeners.append(entry := (energy, listener))
        try:
            yield
        finally:
            self._listeners.remove(entry)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_listeners": []}

    def _check(self) -> None:
        if self():
            raise Halted

    def _outlasts(self, seconds: float) -> bool:
        """Whether work that cannot be stopped would run well past the limit."""
        return self() or seconds > self.remaining + _GRACE

    def _wait_for(self, call: Callable[[], Value], otherwise: Value) -> Value:
        """The call's value, unless it outlasts the stop. It is then left to end in its own thread."""
        future: Future[Value] = Future()

        def work() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=copy_context().run, args=[work], daemon=True).start()
        while not (future.done() or self()):
            wait([future], timeout=0.05)
        return future.result() if wait([future], timeout=_GRACE).done else otherwise

    @property
    def elapsed(self) -> float:
        """Seconds since the token was made, leaving out compilation and imports."""
        return clock.now() - self._began

    @property
    def remaining(self) -> float:
        """Seconds left; infinite without a time limit."""
        return max(0.0, self.time_limit - self.elapsed)

    @property
    def reason(self) -> Literal["interrupted", "time_limit"] | None:
        """Why to stop, or None if work may go on."""
        return "interrupted" if self.interrupted else "time_limit" if self() else None

    @contextmanager
    def on_ctrl_c(self) -> Iterator[None]:
        """Make Ctrl-C and SIGTERM set this token, so that work ends with its proofs intact.

        A second Ctrl-C raises at once.
        """
        if batch := _batch.get():
            batch.add(self)
        with (
            _handled(signal.SIGINT, _Interrupt(), [signal.default_int_handler]),
            _set_by(signal.SIGINT, self),
            sigterm_as_ctrl_c(self),
        ):
            yield


class Cancellable(Stop):
    """The token of one part of a run. Setting `interrupted` stops that part alone."""

    def __init__(self, whole: Stop) -> None:
        vars(self).update(vars(whole), interrupted=False, _listeners=[])
        self._whole = whole

    def __call__(self) -> bool:
        return self.interrupted or self._whole()
