"""The `kernel` decorator: numba compilation, with the cache of `kernel_cache`."""

import functools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast, overload

import numba
import numpy.ma  # noqa: F401 (numba would import it at the first call, on the clock)
from numba.core import event

from bethe_opt.base.clock import clock
from bethe_opt.base.compiler import short_cuts
from bethe_opt.base.kernel_cache import cache_for

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False}
"""Left unset, `fastmath` would be that of a kernel's first caller, and could undo a compensated sum."""
_NO_ENTRY = {"no_cpython_wrapper": True}
_decorating = threading.Lock()


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: object) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: object) -> Any:
    """Compile a function on first use. It releases the GIL, and should do bounded work a call."""
    if function is None:
        return lambda function: kernel(cast(Any, function), **options)
    compiled = _dispatcher(function, _OPTIONS | options)
    # Other kernels call a twin with no entry from Python, which needs no machine code of its own.
    twin = functools.cache(lambda: _dispatcher(function, _OPTIONS | options | _NO_ENTRY))
    compiled.get_call_template = lambda *call: twin().get_call_template(*call)
    compiled.get_overload = lambda signature: twin().get_overload(signature)
    return compiled


def inner_kernel(function: Function) -> Function:
    """One that only kernels call, and that allocates nothing. So it need not count references, which
    for a tuple of many arrays can cost more than its work."""
    return kernel(_nrt=False, **_NO_ENTRY)(function)


def _dispatcher(function: Any, options: dict[str, object]) -> Any:
    with _decorating, _jit.enabled():
        compiled = numba.njit(function, **options)
    key = _OPTIONS | _NO_ENTRY if _NO_ENTRY.keys() <= options.keys() else _OPTIONS
    if cache := cache_for(compiled, key):
        compiled._cache, compiled.compile = cache, functools.partial(_compile_once, compiled)
    return compiled


def _compile_once(compiled: Any, signature: Any) -> Any:
    """If another process is compiling this kernel, wait for it and load what it saves.

    A caller's lock is taken before its callee's, and numba's before both, so none can deadlock.
    """
    if (known := compiled.overloads.get(signature)) is not None:
        return known.entry_point
    with short_cuts(), compiled._cache.claimed(signature):
        return type(compiled).compile(compiled, signature)


class _EnableJit(event.Listener):  # type: ignore[misc]
    """NUMBA_DISABLE_JIT holds for the user's own functions, and is lifted while ours compile.

    Kernels rest on vector instructions and on IEEE 754's infinities, which Python's `math` lacks.
    """

    def __init__(self) -> None:
        self._settings: list[int] = []

    def on_start(self, _: object) -> None:
        self._settings.append(numba.config.DISABLE_JIT)
        numba.config.DISABLE_JIT = 0

    def on_end(self, _: object) -> None:
        numba.config.DISABLE_JIT = self._settings.pop()

    @contextmanager
    def enabled(self) -> Iterator[None]:
        self.on_start(None)
        try:
            yield
        finally:
            self.on_end(None)


class _StopTheClock(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        clock.pause()

    def on_end(self, _: object) -> None:
        clock.resume()


class _Announce(event.Listener):  # type: ignore[misc]
    """Log that compiling has begun, and then how it goes, every few seconds."""

    def __init__(self) -> None:
        self._count, self._next_word = 0, 0.0

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].__module__
        if not module.startswith("bethe_opt"):
            return
        self._count += 1
        if time.monotonic() >= self._next_word:
            self._next_word = time.monotonic() + 5
            logging.getLogger("bethe_opt.kernels").info(
                "Compiling kernels. This happens once; later runs load them from a cache."
                if self._count == 1
                else f"Compiling kernel {self._count}, in {module.partition('.')[2]}."
            )

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compiler_lock", _StopTheClock())  # held while compiling or loading the cache
event.register("numba:compile", _Announce())
event.register("numba:compiler_lock", _jit := _EnableJit())
