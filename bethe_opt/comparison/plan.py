"""From sweeps to the list of their runs, each with the key by which a resumed sweep knows it."""

import itertools
import json
import math
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from bethe_opt.base.digests import fingerprint
from bethe_opt.base.errors import InputError
from bethe_opt.comparison.config import Sweep
from bethe_opt.comparison.instances import Instance, instances_of
from bethe_opt.comparison.provenance import code_of
from bethe_opt.comparison.rows import Settings
from bethe_opt.energy.backend import Backend
from bethe_opt.energy.policy import policy_of
from bethe_opt.energy.registry import (
    backend_name,
    backends,
    is_auto,
    load_backend,
    registered_spelling,
)
from bethe_opt.formats.energies import states_no_model
from bethe_opt.formats.specs import MOST_RUNS

DEFAULT_EPS = {"certify": 1e-3, "energy": 0.1}
"""A single energy is built on the first box, with no refinement, so its mesh is far larger."""


class PackedSolver(NamedTuple):
    name: str
    pickled: bytes | None
    """An instance or a policy, which its name would not bring back in another process."""
    code: str


@dataclass(frozen=True)
class Run:
    instance: Instance
    settings: Settings
    solver: PackedSolver
    copies: tuple[str, ...] = ()
    """The names of other instances with the same contents."""

    @cached_property
    def key(self) -> str:
        told = {name: value for name, value in vars(self.settings).items() if value is not None}
        return fingerprint(self.instance.digest.encode(), json.dumps(told, sort_keys=True).encode())

    def job(self) -> dict[str, Any]:
        """All that a worker needs, as plain values."""
        packed = dict(vars(self.instance))
        return {
            "files": packed.pop("files"),
            "instance": packed,
            "settings": dict(vars(self.settings)),
            "backend": self.solver.pickled,
        }


def plan(sweeps: Iterable[Sweep]) -> list[Run]:
    """A run that is asked for twice is listed once, with the other names of its instance."""
    runs: dict[str, Run] = {}
    for sweep in sweeps:
        for run in _runs(sweep):
            first, name = runs.setdefault(run.key, run), run.instance.name
            if name not in (first.instance.name, *first.copies):
                runs[run.key] = replace(first, copies=(*first.copies, name))
    return list(runs.values())


def _runs(sweep: Sweep) -> Iterator[Run]:
    certify = sweep.mode == "certify"
    if not certify and (sweep.published or not sweep.presolve or not sweep.persistency):
        raise InputError("presolve, persistency and published are for the mode certify")
    solvers = [_solver(backend) for backend in sweep.backends or _installed()]
    reading = {key: getattr(sweep, key) for key in ("format", "kind", "temperature", "maximise")}
    instances = [i for name, source in sweep.instances for i in instances_of(source, reading, name)]
    axes = instances, solvers, sweep.meshes, sweep.eps, sweep.seeds
    if (count := math.prod(len(axis) or 1 for axis in axes)) > MOST_RUNS:
        raise InputError(f"a sweep of {count:,} runs is beyond the limit of {MOST_RUNS:,}")
    for instance in instances:
        for meshing, seed, solver in itertools.product(
            _meshings(sweep, instance), sweep.seeds or [0], solvers
        ):
            settings = Settings(
                sweep=sweep.name,
                mode=sweep.mode,
                backend=solver.name,
                presolve=sweep.presolve if certify else None,
                persistency=sweep.persistency if certify else None,
                published=sweep.published if certify else None,
                gap=None if certify else sweep.gap,
                seed=seed,
                threads=sweep.threads,
                time_limit=sweep.time_limit,
                cpu_time=sweep.cpu_time or None,
                memory_limit=sweep.memory_limit,
                **meshing,
            )
            yield Run(instance, settings, solver)


def _installed() -> Iterator[str]:
    """Every backend, and the solvers that others help by default once more on their own."""
    yield "auto"
    for name in (record.name for record in backends() if record.installed):
        yield name
        if name in ("cpsat", "milp"):
            yield f"{name}:reduce=0,root=0"


def _meshings(sweep: Sweep, instance: Instance) -> list[dict[str, Any]]:
    if sweep.mode == "energy" and _is_energy(sweep, instance):
        return [{}]
    if instance.origin == "energy":
        raise InputError(f"{instance.name} has no Bethe value: compare it in the mode energy")
    # The published method has a default mesh of its own.
    default: list[str | None] = [None if sweep.published else "chord"]
    return [
        {"mesh": mesh, "eps": eps, "bounds": sweep.bounds}
        for mesh in sweep.meshes or default
        for eps in sweep.eps or [DEFAULT_EPS[sweep.mode]]
    ]


def _is_energy(sweep: Sweep, instance: Instance) -> bool:
    """A file is the energy that it states, unless a mesh is asked for and it can be a model."""
    if instance.origin != "file":
        return instance.origin == "energy"
    format, kind, temperature = (instance.reading[key] for key in ("format", "kind", "temperature"))
    if not (sweep.meshes or sweep.eps) or (kind in ("maxcut", "qubo") and temperature is None):
        return True
    try:
        return states_no_model(instance.name, format)
    except InputError:
        return True  # its rows will give the cause


def _solver(backend: str | Backend) -> PackedSolver:
    """It is loaded here, so that a mistake is refused now, and not in every run."""
    if policy := policy_of(backend):
        code = code_of(map(load_backend, policy.backends), *policy.choices)
        return PackedSolver(policy.name, pickle.dumps(policy), code)
    if isinstance(backend, str):
        if is_auto(backend):
            return PackedSolver("auto", None, code_of([]))
        return PackedSolver(registered_spelling(backend), None, code_of([load_backend(backend)]))
    name = backend_name(backend)
    advice = "as each run has a process of its own; define its class in a module"
    if type(backend).__module__ == "__main__":
        raise InputError(f"{name} must be importable, {advice}")
    try:
        pickled = pickle.dumps(backend)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(f"{name} must pickle, {advice} ({error})") from None
    options = ",".join(
        f"{key}={_option(value)}"
        for key, value in vars(backend).items()
        if key not in ("seed", "threads")
    )
    if options and not hasattr(backend, "_chosen"):  # those are part of the name already
        name = f"{name}:{options}"
    return PackedSolver(name, pickled, code_of([backend]))


def _option(value: object) -> object:
    plain = isinstance(value, str | int | float | None)
    return value if plain else f"#{fingerprint(pickle.dumps(value))[:8]}"
