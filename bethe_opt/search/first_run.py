"""A first solve has the other cores compile the kernels that it is about to need.

`first_kernels.json` lists the calls of a typical small solve, in order, and
`python -m benchmarks.first_kernels` writes it. The solve meets them from the front, while child
processes compile them from the back into the cache. An outdated entry costs only time.
"""

import functools
import gc
import json
import pkgutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from bethe_opt.base import kernel_cache
from bethe_opt.base.compiler import short_cuts
from bethe_opt.base.processes import Child

CALLS = Path(__file__).with_name("first_kernels.json")

_MOST_CHILDREN = 5
"""With more, the slowest single kernel would set the pace."""

_solve: ContextVar[ExitStack | None] = ContextVar("solve", default=None)


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """The children start at the first listed kernel that the cache lacks, and end with the block."""
    with ExitStack() as children:
        children.callback(_solve.reset, _solve.set(children))
        yield


@functools.cache
def calls() -> dict[str, list[Any]]:
    return dict(json.loads(CALLS.read_bytes()))


def type_of(argument: Any) -> Any:
    """`float64` is a number, `const int64[][]` a read-only matrix, and a list a named tuple."""
    if isinstance(argument, list):
        name, *fields = argument
        return numba.types.BaseTuple.from_types(
            [type_of(field) for field in fields], pkgutil.resolve_name(name)
        )
    element = getattr(numba.types, argument.removeprefix("const ").rstrip("[]"))
    if dimensions := argument.count("[]"):
        return numba.types.Array(element, dimensions, "C", readonly=argument.startswith("const "))
    return element


def compile_from_the_back(listed: dict[str, list[Any]]) -> None:
    gc.disable()  # the compiler makes many objects and little garbage, and this process is brief
    for name, arguments in reversed(listed.items()):
        with suppress(Exception):  # if the solve needs this kernel, it will meet and report that
            kernel, signature = pkgutil.resolve_name(name), tuple(map(type_of, arguments))
            with short_cuts(), kernel._cache.claimed(signature, patience=0) as is_left:
                if is_left:
                    type(kernel).compile(kernel, signature)


class _StartChildren(event.Listener):  # type: ignore[misc]
    def on_start(self, compilation: Any) -> None:
        kernel, children = compilation.data["dispatcher"], _solve.get()
        if children is None or f"{kernel.__module__}:{kernel.__name__}" not in calls():
            return
        _solve.set(None)
        # One solve at a time has children, or each process of a pool would start its own.
        if children.enter_context(kernel_cache.locked(kernel_cache.root() / "children.lock", 0)):
            with suppress(OSError):  # without them the solve compiles everything itself
                for _ in range(min(numba.config.NUMBA_NUM_THREADS - 1, _MOST_CHILDREN)):
                    children.callback((child := Child()).end)
                    child.call(f"{__name__}:compile_from_the_back", calls())

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _StartChildren())
