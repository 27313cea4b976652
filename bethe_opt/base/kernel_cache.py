"""The cache of compiled kernels, which cannot go stale and which processes fill side by side.

numba's own cache watches only a kernel's file, so after an edit to a kernel called from another
file it would run the old formula. Here each module's folder is named by a hash of its source, of
the constants and named tuples that it imports, and of the hashes of the kernels that it imports.
For that to hold, import those by name at the top of a module.
"""

import functools
import hashlib
import inspect
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, compiler, serialize, sigutils
from numba.core.dispatcher import Dispatcher

_PATIENCE = 60.0
"""Seconds to wait for another process to compile a kernel, as that process may be suspended."""


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One file for each signature of a kernel. A damaged file counts as absent."""

    def __init__(self, kernel: Any, folder: Path, options: object) -> None:
        self._kernel, self._folder, self._options = kernel, folder, options

    def _path(self, signature: Any) -> Path:
        arguments, _ = sigutils.normalize_signature(signature)
        function, machine = self._kernel.py_func, self._kernel.targetctx.codegen().magic_tuple()
        key = (
            [_described(kind) for kind in arguments],
            (function.__code__.co_firstlineno, self._options),
            (machine, numba.__version__, sys.implementation.cache_tag),
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return self._folder / f"{function.__name__}-{digest}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            contents = self._path(signature).read_bytes()
        except OSError:
            return None
        if contents[-32:] != hashlib.sha256(contents[:-32]).digest():
            return None
        context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(contents))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # the code holds addresses of this process
            return
        contents = serialize.dumps(compiled._reduce())
        with suppress(OSError), tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            (draft := Path(scratch, "draft")).write_bytes(
                contents + hashlib.sha256(contents).digest()
            )
            draft.replace(self._path(signature))

    @contextmanager
    def claimed(self, signature: Any, patience: float = _PATIENCE) -> Iterator[bool]:
        """Keep other processes from compiling this as well. It yields whether it is left to do."""
        path = self._path(signature)
        if path.is_file():
            yield False
        else:
            with locked(path.with_suffix(".lock"), patience) as is_mine:
                yield is_mine


def _described(kind: Any) -> object:
    """A type's name leaves out the names of a named tuple's fields, which give their order."""
    if isinstance(kind, numba.types.BaseTuple):
        return str(kind), getattr(kind, "fields", ()), [_described(member) for member in kind]
    return str(kind)


@contextmanager
def locked(path: Path, patience: float) -> Iterator[bool]:
    """Hold a lock between processes, if it can be had in this many seconds. It yields whether."""
    from filelock import FileLock  # slow to import, and a warm run locks nothing

    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, timeout=patience))
        except (OSError, NotImplementedError):  # the time ran out, or the file system has no locks
            is_held = False
        else:
            is_held = True
        yield is_held


def root() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("bethe-opt"))


def cache_for(kernel: Any, options: object) -> KernelCache | None:
    """None where nothing can be written, and for a closure, whose values no hash covers."""
    function: Callable[..., Any] = kernel.py_func
    folder = None if function.__closure__ else _folder(function.__module__)
    return KernelCache(kernel, folder, options) if folder else None


@functools.cache
def _folder(module: str) -> Path | None:
    folder = root() / f"{module}-{_fingerprint(module)}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


@functools.cache
def _fingerprint(module: str) -> str:
    digest = hashlib.sha256(Path(inspect.getfile(sys.modules[module])).read_bytes())
    for name, value in sorted(vars(sys.modules[module]).items()):
        if isinstance(value, Dispatcher):
            digest.update(_fingerprint(value.__module__).encode())
        elif isinstance(value, int | float):
            digest.update(f"{name}={value!r}".encode())
        elif isinstance(value, type) and issubclass(value, tuple):
            digest.update(f"{name}={getattr(value, '_fields', ())}".encode())
    return digest.hexdigest()[:16]
