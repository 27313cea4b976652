"""Write the list of kernels that a first solve compiles ahead: those of the README's example."""

import json
import sys
from typing import Any

from numba import types

import bethe_opt
from benchmarks.start_up import EXAMPLE
from bethe_opt.search.first_run import CALLS


def described(kind: Any) -> Any:
    """The inverse of `first_run.type_of`."""
    if isinstance(kind, types.BaseNamedTuple):
        owner = kind.instance_class
        return [f"{owner.__module__}:{owner.__name__}", *map(described, kind)]
    if isinstance(kind, types.Array):
        return ("" if kind.mutable else "const ") + described(kind.dtype) + "[]" * kind.ndim
    return "boolean" if kind == types.boolean else str(kind)


def main() -> None:
    calls: dict[str, list[Any]] = {}

    def watch(frame: Any, *_: object) -> None:
        """numba enters `_compile_for_args` when Python first calls a kernel with these types."""
        if frame.f_code.co_name == "_compile_for_args":
            kernel, arguments = frame.f_locals["self"], frame.f_locals["args"]
            kinds = [described(kernel.typeof_pyval(value)) for value in arguments]
            calls.setdefault(f"{kernel.__module__}:{kernel.__name__}", kinds)

    solve, model = bethe_opt.solve, bethe_opt.generate(EXAMPLE)
    sys.settrace(watch)
    solve(model, eps=1e-6)
    sys.settrace(None)
    CALLS.write_text("[\n" + ",\n".join(map(json.dumps, calls.items())) + "\n]\n")


if __name__ == "__main__":
    main()
