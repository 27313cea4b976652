"""Proven bounds on the global optimum of the Bethe free energy of binary pairwise models."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass

# Names load on first use, so that `bethe-opt --help` does not wait for numba.
_HOMES = {
    "base.errors": ["BackendError", "BetheOptError", "InputError", "Interrupted"],
    "base.stop": ["Stop"],
    "energy.backend": ["Answer", "Backend", "Persistent", "Start"],
    "energy.energy": ["Energy", "Shape"],
    "energy.minimize": ["MapResult", "minimize"],
    "energy.registry": ["backends"],
    "model.free_energy": ["free_energy", "free_energy_gradient"],
    "formats.specs": ["generate"],
    "model.model": ["Model"],
    "search.build": ["build_energy", "mesh_size"],
    "search.inspection": ["inspect"],
    "search.result": ["Result"],
    "search.solve": ["solve"],
    "formats.adapters": [
        "from_dimod",
        "from_ising",
        "from_matrix",
        "from_networkx",
        "from_pgmpy",
        "from_tables",
    ],
    "formats.energies": ["export", "read_energy"],
    "formats.models": ["read", "write"],
    "studies.audit": ["audit"],
    "studies.cycles": ["cycle_relaxation"],
    "studies.estimate": ["estimate"],
    "studies.true_log_z": ["log_z_bounds"],
    "bench.compare": ["compare"],
    "bench.many": ["solve_many"],
    "bench.report": ["report"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> object:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
