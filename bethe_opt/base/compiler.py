"""Short cuts in numba's compiler. None changes the code of a kernel's body.

- numba links each callee into its caller as LLVM IR, and yet makes machine code for the callee alone.
- It optimises the long wrapper that unpacks a kernel's arguments, which gains nothing.
- It gives each of its own helpers an entry from C, which nothing calls.
- It tries every template of an operator again, at each use and in each round of type inference.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.lowering import BaseLower
from numba.core.registry import cpu_target

_WRAPPER = "_ZN7cpython"
"""How the mangled name of a kernel's entry from Python begins."""


class _LazyLibrary(JITCodeLibrary):  # type: ignore[misc]
    """It makes machine code only once the address of one of its functions is asked for."""

    _is_waiting = False

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith(_WRAPPER) and not function.is_declaration:
                function.attributes.add("noinline")  # LLVM asks for it beside optnone
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _finalize_final_module(self) -> None:
        if self._shared_module is None:
            self._finalize_dynamic_globals()
            self._finalized = self._is_waiting = True
        else:  # it came from the cache, with its machine code
            super()._finalize_final_module()

    def get_pointer_to_function(self, name: str) -> Any:
        self._ensure_finalized()
        if self._is_waiting and any(name == own.name for own in self.get_defined_functions()):
            self._is_waiting = False
            super()._finalize_final_module()
        return super().get_pointer_to_function(name)

    def serialize_using_object_code(self) -> Any:
        if self._is_waiting:
            return self.serialize_using_bitcode()
        return super().serialize_using_object_code()


def _set_environment(name: str, environment: object) -> None:
    """Only machine code has a place for one."""
    codegen = cpu_target.target_context.codegen()
    if codegen._engine.get_global_value_address(name):
        type(codegen).set_env(codegen, name, environment)


_typed_afresh = types.Function.get_call_type
_signatures: dict[object, Any] = {}


def _typed_once(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
    """A function that numba overloads is typed afresh, as its code depends on the caller's flags."""
    call = function, context, tuple(arguments)
    if not keywords and call in _signatures:
        return _signatures[call]
    signature = _typed_afresh(function, context, arguments, keywords)
    if not keywords and signature and function.get_impl_key(signature) is function.typing_key:
        _signatures[call] = signature
    return signature


@contextmanager
def short_cuts() -> Iterator[None]:
    """They hold only inside the block, and no other thread can compile meanwhile."""
    codegen = cpu_target.target_context.codegen()
    with global_compiler_lock, ExitStack() as undo:
        for owner, name, value in (
            (codegen, "_library_class", _LazyLibrary),
            (codegen, "set_env", _set_environment),
            (BaseLower, "create_cfunc_wrapper", lambda _: None),
            (types.Function, "get_call_type", _typed_once),
        ):
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield
