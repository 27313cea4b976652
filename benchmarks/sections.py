"""The measured sections of the docs, with the most important first."""

import pkgutil
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.common import Run


class Section(NamedTuple):
    function: str
    minutes: float
    """About how long it takes, once the kernels are compiled."""

    def lines(self, run: Run) -> Iterator[str]:
        yield from pkgutil.resolve_name(f"benchmarks.{self.function}")(run)


SECTIONS = {
    "machine": Section("machine:machine", 0.1),
    "start-up": Section("start_up:start_up", 1),
    "atlas": Section("atlas:atlas", 4.5),
    "sparse": Section("frontier:sparse", 2.5),
    "photographs": Section("photographs:photographs", 4),
    "factor-graphs": Section("factor_graphs:solving", 4),
    "methods": Section("methods:methods", 6.5),
    "threads": Section("methods:threads", 3),
    "max-cut": Section("max_cut:max_cut", 1),
    "certificates": Section("certificates:certificates", 1.5),
    "factor-map": Section("factor_graphs:minimising", 0.7),
    "pygms": Section("factor_graphs:beside_pygms", 0.3),
    "ratios": Section("speed:ratios", 0.8),
    "denoising": Section("speed:denoising", 0.6),
    "dense": Section("frontier:dense", 1),
    "frontier": Section("frontier:frontier", 2),
    "suite": Section("solvers:suite", 2),
    "classes": Section("solvers:classes", 1),
    "cuts": Section("solvers:cuts", 0.2),
    "ferromagnets": Section("ferromagnets:ferromagnets", 0.6),
    "logz": Section("true_log_z:logz", 0.7),
    "limits": Section("limits:limits", 0.8),
    "series": Section("series:series", 0.3),
    "fitting": Section("fitting:fitting", 0.2),
    "segmentation": Section("errors:segmentation", 0.1),
}
