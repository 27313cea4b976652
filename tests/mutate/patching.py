"""Putting a mutant in place of a function, in a process that will be thrown away.

Compiling would take seconds for each mutant of a kernel. So the kernel, and the trusted kernels that
call it, are interpreted, as are those that they call and Python has not. The search's kernels keep
the true formulas.
"""

import ast
import copy
import math
import sys
from types import CodeType, FunctionType, SimpleNamespace

import numpy as np
from numba.core.dispatcher import Dispatcher

from tests.mutate.lanes import meanings_in

_IEEE = {name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "sinh")}
_MATH = SimpleNamespace(**vars(math) | _IEEE)
"""As in a kernel, these overflow to infinity and do not raise."""


def find(module, name):
    """The function or kernel behind a name such as `Class.method`."""
    found = module
    for part in name.split("."):
        found = vars(found)[part]
    for wrapped in ("fget", "func", "__func__", "__wrapped__"):
        if not isinstance(found, Dispatcher):
            found = getattr(found, wrapped, found)
    return found


def code_of(function):
    return getattr(function, "py_func", function).__code__


def with_callers(function, modules):
    """It first, and then the kernels of these modules that have it compiled in."""
    kernels = {k for module in modules for k in vars(module).values() if isinstance(k, Dispatcher)}
    found = [function]
    for callee in found:
        found += [kernel for kernel in kernels.difference(found) if callee in _callees(kernel)]
    return found


def _callees(kernel):
    named = map(kernel.py_func.__globals__.get, code_of(kernel).co_names)
    return [each for each in named if isinstance(each, Dispatcher)]


def install(definition, callers):
    function, kernels = callers[0], list(callers)
    code = _compiled(definition, code_of(function))
    np.empty = _spoiled
    if not isinstance(function, Dispatcher):
        function.__code__ = code
        return
    interpreted = {}
    for kernel in kernels:
        for callee in set(_callees(kernel)).difference(kernels):
            if not callee.signatures or callee.targetoptions.get("no_cpython_wrapper"):
                kernels.append(callee)
        known = kernel.py_func.__globals__ | {"math": _MATH}
        known |= meanings_in(known)
        body = code if kernel is function else code_of(kernel)
        interpreted[kernel] = FunctionType(body, known, None, kernel.py_func.__defaults__)
    ours = [vars(m) for name, m in sys.modules.items() if name.startswith(("bethe_opt", "tests"))]
    for known in [*ours, *(each.__globals__ for each in interpreted.values())]:
        for name, value in known.items():
            if isinstance(value, Dispatcher) and value in interpreted:
                known[name] = interpreted[value]
    np.seterr(all="ignore")


def _spoiled(*arguments, **options):
    """Fresh memory often holds the last run's results, which would hide a write that was skipped."""
    array = np.zeros(*arguments, **options)
    if array.dtype == np.float64:
        array.fill(0.123)
    return array


def _compiled(definition, old):
    """Within a class, and with the old closure, whether or not `super()` is still called."""
    tree = ast.parse("class Owner: pass")
    tree.body[0].body = [definition := copy.copy(definition)]
    definition.body = definition.body + ast.parse("\n".join(old.co_freevars)).body
    code = compile(tree, old.co_filename, "exec")
    for name in ("Owner", definition.name):
        code = next(c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == name)
    return code
