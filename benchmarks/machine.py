"""What the figures were measured on."""

import platform
import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.common import Run

_PACKAGES = "numba", "numpy", "scipy", "ortools", "highspy", "pymaxflow", "pytoulbar2"
_PEERS = "pyscipopt", "dwave-samplers", "pygms"


def machine(_: Run) -> Iterator[str]:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor, memory = named[1] if named else platform.machine(), psutil.virtual_memory().total
    yield (
        f"The figures are for bethe-opt {version('bethe-opt')}, on Linux with {psutil.cpu_count()} "
        f"cores ({processor}) and {memory / 1e9:.0f} GB."
    )
    versions = ", ".join(f"{name} {version(name)}" for name in (*_PACKAGES, *_PEERS))
    yield f"The software is Python {platform.python_version()}, {versions}."
