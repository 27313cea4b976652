"""What made a row: the code, the libraries and the machine."""

import ast
import functools
import json
import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path

from bethe_opt.base.digests import fingerprint
from bethe_opt.energy.backend import Backend

_OURS = ("bethe_opt", "bethe_opt_backends")
_UNINVOLVED = ("cli", "comparison", "studies", "testing")
"""Folders whose code has no part in what a run finds."""


def code_of(backends: Iterable[Backend], *settings: object) -> str:
    """A fingerprint that changes with our source, the backends' own, or their libraries' versions.

    It reads the files on disk, which are what a run imports, whatever this process has loaded.
    """
    sources: dict[str, bytes] = {}
    libraries: set[str] = set()
    for backend in backends:
        libraries.update(backend.requires)
        for kind in type(backend).__mro__:
            _follow(kind.__module__, _package(type(backend).__module__), sources, libraries)
    facts = json.dumps([_versions(libraries), repr(settings)]).encode()
    return fingerprint(facts, *_our_sources(), *(sources[name] for name in sorted(sources)))


def _our_sources() -> Iterator[bytes]:
    for spec in filter(None, map(find_spec, _OURS)):
        root = Path(str(spec.origin)).parent
        for path in sorted(root.rglob("*.py")):
            if path.relative_to(root).parts[0] not in _UNINVOLVED:
                yield path.read_bytes()


def _follow(module: str, home: str, sources: dict[str, bytes], libraries: set[str]) -> None:
    """Gather a module's source and that of all it imports. Installed libraries go by version."""
    package = _package(module)
    if module in sources or package in (*_OURS, *libraries) or package in sys.stdlib_module_names:
        return
    if package != home and _is_installed(package):
        libraries.add(package)
    elif (spec := _spec(module)) and spec.origin and os.path.isfile(spec.origin):
        sources[module] = Path(spec.origin).read_bytes()
        for imported in _imports(sources[module], spec):
            _follow(imported, home, sources, libraries)


def _imports(source: bytes, spec: ModuleSpec) -> Iterator[str]:
    """A name that follows `from x import` may be a module too."""
    with suppress(SyntaxError, ValueError, ImportError):  # a compiled module, or a broken one
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield (parent := resolve_name("." * node.level + (node.module or ""), spec.parent))
                yield from (f"{parent}.{alias.name}" for alias in node.names)


def _spec(module: str) -> ModuleSpec | None:
    try:
        return find_spec(module)
    except Exception:  # it imports the module's parents, which may raise anything
        return None


def _is_installed(package: str) -> bool:
    spec = _spec(package)
    places = [spec.origin, *(spec.submodule_search_locations or [])] if spec else []
    return any(re.search(r"\b(site|dist)-packages\b", place or "") for place in places)


def _package(module: str) -> str:
    return module.partition(".")[0]


def versions(backend: Backend | None) -> dict[str, str]:
    modules = [*backend.requires, type(backend).__module__] if backend else []
    return {**_versions(modules), "python": platform.python_version()}


def _versions(modules: Iterable[str]) -> dict[str, str]:
    names = {"bethe-opt", "numpy", "numba"}
    for package in set(map(_package, modules)) - {*_OURS, *names}:
        names.update(distributions().get(package, []))
    return {name: metadata.version(name) for name in sorted(names)}


@functools.cache
def distributions() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def machine() -> dict[str, object]:
    """The fields of a row that say where it ran."""
    cpu = platform.machine() if sys.platform == "linux" else platform.processor()
    with suppress(OSError):
        named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
        cpu = named[1] if named else cpu
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return {"cpu": cpu, "os": platform.platform(), "cores": cores}
